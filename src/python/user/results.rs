//! What a user's function returns, gathered into batches.
//!
//! The first results decide the columns. If only the job's reader follows, later ones may widen them: `None` to any
//! type, whole numbers to floats, or a further column. Otherwise a result that does not fit is a bad row.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyList, PyString, PyTuple};

use crate::aggregate::plain;
use crate::error::Result;
use crate::flow::{Needs, State, Usage};
use crate::io::Decoded;
use crate::io::cell::{Declared, unify};
use crate::python::values::{RowReader, Typing, copy, copy_dict, is_scalar, members};

const COLUMNS: &str = "result columns";
const DONE: &str = "results";

pub struct Results {
    source: String,
    declared: Declared,
    /// The function's input, whose types are the best guess for columns of the same name.
    input: SchemaRef,
    wanted: Needs,
    schema: Option<SchemaRef>,
    done: u64,
    rows: Vec<Py<PyDict>>,
}

impl Results {
    /// `wanted` is what the rest of the job uses of them.
    pub fn new(function: &str, declared: &Declared, input: &SchemaRef, wanted: &Needs) -> Self {
        let (source, declared) = (format!("the results of {function}"), declared.clone());
        Self { source, declared, input: input.clone(), wanted: wanted.clone(), schema: None, done: 0, rows: Vec::new() }
    }

    /// Fixes the columns for good.
    pub fn fix(&mut self, schema: &SchemaRef) {
        (self.schema, self.wanted.is_result) = (Some(schema.clone()), false);
    }

    /// How many are waiting.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn row(&self, index: usize) -> &Py<PyDict> {
        &self.rows[index]
    }

    /// Takes one result. A record gives its columns, `None` a row of nulls, and anything else the column `value`.
    pub fn push(&mut self, result: &Bound<PyAny>) -> Result<()> {
        match if is_scalar(result) { None } else { members(result)? } {
            Some(record) => self.rows.push(copy_dict(&record)?.unbind()),
            None if result.is_none() => self.rows.push(PyDict::new(result.py()).unbind()),
            None if let Some(record) = self.spread(result)? => self.rows.push(copy_dict(&record)?.unbind()),
            None => self.push_as(intern!(result.py(), "value"), result)?,
        }
        Ok(())
    }

    /// A tuple that has a value for each declared column, as a record.
    fn spread<'py>(&self, result: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyDict>>> {
        let fits = |values: &&Bound<PyTuple>| values.len() > 1 && values.len() == self.declared.0.len();
        let values = result.cast_exact::<PyTuple>().ok().filter(fits);
        values.map(|values| self.declared.names().zip(values).into_py_dict(result.py())).transpose()
    }

    /// Takes a result that is one column, whatever it holds.
    pub fn push_as(&mut self, name: &Bound<PyString>, value: &Bound<PyAny>) -> Result<()> {
        let row = PyDict::new(value.py());
        row.set_item(name, copy(value)?)?;
        self.rows.push(row.unbind());
        Ok(())
    }

    /// Takes what a function yields or lists. `None` is no result, and a lone record or value is one.
    pub fn extend(&mut self, results: &Bound<PyAny>) -> Result<()> {
        let is_one = !results.is_exact_instance_of::<PyList>()
            && !results.get_type().hasattr(intern!(results.py(), "__next__"))?
            && (is_scalar(results) || members(results)?.is_some());
        match is_one {
            true if results.is_none() => Ok(()),
            true => self.push(results),
            false => results.try_iter()?.try_for_each(|result| self.push(&result?)),
        }
    }

    /// The results since the last call, if there are any. Their origin counts from the first of them.
    pub fn finish(&mut self, py: Python) -> Result<Option<Decoded>> {
        let rows: Vec<_> = self.rows.drain(..).map(|row| row.into_bound(py).into_any()).collect();
        if rows.is_empty() {
            return Ok(None);
        }
        let fitted = self.schema.as_ref().map(|schema| self.read(&rows, schema)).transpose()?;
        let decoded = match fitted {
            Some(fitted) if fitted.rejected.is_empty() || !self.wanted.is_result => fitted,
            _ => self.learn(&rows)?,
        };
        self.schema = Some(decoded.batch.schema());
        self.done += rows.len() as u64;
        Ok(Some(decoded))
    }

    fn reader(&self, needs: Needs) -> RowReader {
        let (declared, needs) = (self.declared.clone(), Some(needs));
        RowReader::new(&self.source, Typing { declared, needs, complete: true, ..Typing::default() })
    }

    fn read(&self, rows: &[Bound<PyAny>], schema: &SchemaRef) -> Result<Decoded> {
        let mut reader = self.reader(self.wanted.clone());
        reader.resume(schema, self.done);
        reader.read(rows)
    }

    /// Reads `rows` with the narrowest columns that hold them and all the results before.
    fn learn(&self, rows: &[Bound<PyAny>]) -> Result<Decoded> {
        let mut fields: Vec<_> = self.schema.iter().flat_map(|known| known.fields()).map(|it| (**it).clone()).collect();
        for field in self.columns_of(rows)? {
            match fields.iter_mut().find(|known| known.name() == field.name()) {
                Some(known) => {
                    unify(known.data_type(), field.data_type()).into_iter().for_each(|it| known.set_data_type(it))
                }
                None => fields.push(field),
            }
        }
        if fields.is_empty() {
            fields.push(Field::new("value", DataType::Null, true));
        }
        let attempt = |keep_times| {
            let fields: Vec<_> = fields.iter().map(|field| self.settle(field, keep_times)).collect();
            self.read(rows, &Arc::new(Schema::new(fields)))
        };
        match attempt(self.schema.is_none())? {
            decoded if decoded.rejected.is_empty() => Ok(decoded),
            _ => attempt(false),
        }
    }

    /// A source would make text of a column of mixed values. Here the first decides, as it would in a batch of its own.
    fn columns_of(&self, rows: &[Bound<PyAny>]) -> Result<Vec<Field>> {
        let infer =
            |rows: &[Bound<PyAny>]| Result::<_>::Ok(self.reader(Needs::everything()).read(rows)?.batch.schema());
        let decide = |field: &Arc<Field>| {
            let has_value = |row: &&Bound<PyAny>| row.get_item(field.name()).is_ok_and(|value| !value.is_none());
            match (field.data_type() == &DataType::Utf8).then(|| rows.iter().find(has_value)).flatten() {
                Some(first) => Ok(infer(std::slice::from_ref(first))?.field_with_name(field.name())?.clone()),
                None => Ok(field.as_ref().clone()),
            }
        };
        infer(rows)?.fields().iter().map(decide).collect()
    }

    /// Gives a type to a column that has none and will not get another chance. Times may keep the input's unit and zone.
    fn settle(&self, field: &Field, keep_times: bool) -> Field {
        use DataType::{Float64, Null, Timestamp, Utf8};
        let before = self.input.field_with_name(field.name()).ok().map(|before| plain(before.data_type()));
        let kind = match (field.data_type(), before) {
            (own, _) if self.declared.of(field.name()).is_some() => own.clone(),
            (Timestamp(_, own), Some(Timestamp(unit, zone))) if keep_times && *own == zone => Timestamp(unit, zone),
            (Null, _) if self.wanted.is_result => Null,
            (Null, Some(before)) if before.is_numeric() || before.is_temporal() || before == DataType::Boolean => {
                before
            }
            (Null, _) if self.wanted.usage(field.name()) == Some(Usage::Number) => Float64,
            (Null, _) => Utf8,
            (own, _) => own.clone(),
        };
        field.clone().with_data_type(kind)
    }

    pub fn save(&self, state: &mut State) -> Result<()> {
        self.schema.iter().for_each(|schema| state.append(COLUMNS, RecordBatch::new_empty(schema.clone())));
        state.set(DONE, &self.done)
    }

    pub fn load(&mut self, state: &State) -> Result<()> {
        (self.schema, self.done) = (state.table(COLUMNS).first().map(RecordBatch::schema), state.get(DONE)?);
        Ok(())
    }
}
