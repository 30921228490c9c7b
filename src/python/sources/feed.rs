//! Rows and batches that arrive bit by bit, under one schema.

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::arrow::{self, as_asked, is_arrow, nullable};
use super::data::Data;
use crate::error::Result;
use crate::flow::{Needs, Origin, State};
use crate::io::{Decoded, conform};
use crate::python::values::{RowReader, Typing, is_column, snapshot};

/// The first rows fix the columns and their types.
pub struct Feed {
    name: String,
    typing: Typing,
    rows: RowReader,
}

impl Feed {
    /// `name` is for messages, such as "the iterator".
    pub fn new(name: &str, typing: Typing) -> Self {
        Self { name: name.into(), rows: RowReader::new(name, typing.clone()), typing }
    }

    /// Says how the job uses the columns.
    pub fn serve(&mut self, needs: Option<Needs>) {
        let (schema, done) = (self.schema(), self.rows.done());
        *self = Self::new(&self.name, Typing { needs, ..self.typing.clone() });
        schema.iter().for_each(|schema| self.rows.resume(schema, done));
    }

    pub fn schema(&self) -> Option<SchemaRef> {
        self.rows.schema()
    }

    /// How many rows have come so far.
    pub fn done(&self) -> u64 {
        self.rows.done()
    }

    /// Converts one dict, or anything that `et.stream` takes.
    pub fn push(&mut self, data: &Bound<PyAny>) -> Result<Vec<Decoded>> {
        if let Ok(dict) = data.cast::<PyDict>()
            && !dict.iter().try_fold(true, |all, (_, values)| PyResult::Ok(all && is_column(&values)?))?
        {
            return self.items(std::slice::from_ref(data));
        }
        // Names and types are given by `batch` and `items`.
        match Data::of(data, &Typing::default())? {
            Data::Batches(_, batches) => batches.into_iter().map(|batch| self.batch(batch)).collect(),
            Data::Rows(rows, _) => self.items(&rows),
            Data::Lazy(object) if is_arrow(&object)? => self.items(&[object]),
            Data::Lazy(items) => {
                let kept = |item| if is_arrow(&item)? { Ok(item) } else { snapshot(item) };
                self.items(&items.try_iter()?.map(|item| kept(item?)).collect::<PyResult<Vec<_>>>()?)
            }
        }
    }

    /// Converts rows, or else Arrow objects.
    pub fn items(&mut self, items: &[Bound<PyAny>]) -> Result<Vec<Decoded>> {
        match items.first() {
            None => Ok(Vec::new()),
            Some(first) if first.is_instance_of::<PyDict>() || !is_arrow(first)? => Ok(vec![self.rows.read(items)?]),
            Some(_) => {
                let readers = items.iter().map(arrow::batches).collect::<Result<Vec<_>>>()?;
                readers.into_iter().flatten().map(|batch| self.batch(batch?)).collect()
            }
        }
    }

    pub fn batch(&mut self, batch: RecordBatch) -> Result<Decoded> {
        let batch = as_asked(batch, &self.typing)?;
        let schema = self.schema().unwrap_or_else(|| nullable(&batch.schema()));
        let before = self.rows.done();
        self.rows.resume(&schema, before + batch.num_rows() as u64);
        Ok(Decoded::whole(conform(batch, &schema)?, Origin::rows(self.name.as_str(), before)))
    }

    /// The types and the count of rows so far.
    pub fn save(&self) -> Result<State> {
        let mut state = State::default();
        state.set("rows", &self.rows.done())?;
        self.schema().into_iter().for_each(|schema| state.append("types", RecordBatch::new_empty(schema)));
        Ok(state)
    }

    pub fn restore(&mut self, state: &State) -> Result<()> {
        let done = state.get("rows")?;
        state.table("types").iter().for_each(|types| self.rows.resume(&types.schema(), done));
        Ok(())
    }
}
