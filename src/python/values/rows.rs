//! Python rows as Arrow batches.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::SchemaRef;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyDict, PyList, PyMapping, PyString, PyTuple};

use super::cells::{cell, with_plain};
use super::moments::Peek;
use crate::bail;
use crate::error::Result;
use crate::flow::{Needs, Origin, Usage};
use crate::io::Decoded;
use crate::io::cell::{Builder, Column, Declared, Fit, Misfit, Notation, Tally, assemble, schema_of};
use crate::keys::{AHEAD, prefetch_at};

/// Rows from which a long list's types are first guessed.
const SAMPLE: usize = 64;
const MAX_COLUMNS: usize = 10_000;

/// What the user said of the rows.
#[derive(Clone, Default)]
pub struct Typing {
    /// The columns of rows that are plain tuples or lists.
    pub names: Option<Vec<String>>,
    pub declared: Declared,
    /// The column for a row that is not a record. Without one, such a row is bad.
    pub lone: Option<String>,
    /// How the job uses the columns, if that is known.
    pub needs: Option<Needs>,
    /// Whether no rows follow the first call, so that a column of `None` needs no type.
    pub complete: bool,
}

/// Converts dicts, dataclasses, named tuples and tuples. The rows of the first call fix the columns and their types,
/// and a later row that does not fit them is rejected.
pub struct RowReader {
    source: Arc<str>,
    typing: Typing,
    notation: Notation,
    columns: Vec<Column>,
    schema: Option<SchemaRef>,
    done: u64,
}

impl RowReader {
    /// `source` names the rows in messages, such as "the list".
    pub fn new(source: &str, typing: Typing) -> Self {
        Self {
            source: source.into(),
            typing,
            notation: Notation::default(),
            columns: Vec::new(),
            schema: None,
            done: 0,
        }
    }

    /// Carries on with the columns of `schema`, after `done` rows.
    pub fn resume(&mut self, schema: &SchemaRef, done: u64) {
        let column = |field: &Arc<arrow_schema::Field>| {
            let used = self.typing.needs.as_ref().and_then(|needs| needs.usage(field.name()));
            let fit = match (self.typing.declared.of(field.name()), used) {
                (Some(_), _) => Fit::Declared,
                (None, Some(usage)) if usage >= Usage::Number => Fit::Loose,
                _ => Fit::Exact,
            };
            Column { name: field.name().clone(), data_type: field.data_type().clone(), fit }
        };
        self.columns = schema.fields().iter().map(column).collect();
        (self.schema, self.done) = (Some(schema.clone()), done);
    }

    /// How many rows have been read, good or bad.
    pub fn done(&self) -> u64 {
        self.done
    }

    /// The columns, once a row has fixed them.
    pub fn schema(&self) -> Option<SchemaRef> {
        self.schema.clone()
    }

    /// Whether a column mixes kinds of value, so that its type depends on how it is used.
    pub fn is_mixed(&self) -> bool {
        self.columns.iter().any(|column| column.fit == Fit::Loose)
    }

    pub fn read(&mut self, rows: &[Bound<PyAny>]) -> Result<Decoded> {
        let first = self.schema.is_none();
        if first {
            self.infer(&rows[..rows.len().min(SAMPLE)])?;
        }
        let guessed = first && rows.len() > SAMPLE;
        let mut built = self.build(rows, guessed)?;
        if guessed && (!built.1.is_empty() || self.is_mixed()) {
            self.infer(rows)?;
            built = self.build(rows, false)?;
        }
        let schema = self.schema.clone().unwrap_or_else(|| schema_of(&self.columns));
        let showed_nothing = rows.is_empty() || (self.columns.is_empty() && built.1.len() == rows.len());
        self.schema = (!first || !showed_nothing).then(|| schema.clone());
        let origin = Origin::rows(self.source.clone(), self.done);
        self.done += rows.len() as u64;
        let arrays = built.0.into_iter().map(Builder::finish).collect::<Result<_>>()?;
        assemble(schema, arrays, rows.len(), origin, built.1, |row| format!("{:?}", rows[row]))
    }

    fn infer(&mut self, rows: &[Bound<PyAny>]) -> Result<()> {
        let mut tallies: Vec<(String, Tally)> = Vec::new();
        let mut places = HashMap::new();
        let mut place = |name: &str, tallies: &mut Vec<_>| match places.get(name) {
            Some(&place) => place,
            None => {
                places.insert(name.to_owned(), tallies.len());
                tallies.push((name.to_owned(), Tally::default()));
                tallies.len() - 1
            }
        };
        self.typing.names.iter().flatten().for_each(|name| _ = place(name, &mut tallies));
        let peek = rows.first().map(|row| Peek::new(row.py())).transpose()?.flatten();
        for row in rows {
            let Ok(record) = self.record(row)? else { continue };
            for (name, value) in record.copy()? {
                let Ok(name) = name.extract::<&str>() else { continue };
                let place = place(name, &mut tallies);
                tallies[place].1.see(&cell(&value, peek)?, &self.notation);
            }
            if tallies.len() > MAX_COLUMNS {
                bail!(Data, "{} has more than {MAX_COLUMNS} different keys; each key is a column", self.source);
            }
        }
        self.typing.declared.names().for_each(|name| _ = place(name, &mut tallies));
        self.columns = tallies.iter().map(|(name, tally)| self.column(name, tally)).collect();
        Ok(())
    }

    fn column(&self, name: &str, tally: &Tally) -> Column {
        let usage = self.typing.needs.as_ref().map(|needs| needs.usage(name).unwrap_or(Usage::Any));
        match self.typing.complete {
            true => tally.column(name, self.typing.declared.of(name), usage),
            false => tally.first_column(name, self.typing.declared.of(name), usage.unwrap_or(Usage::Any)),
        }
    }

    /// Fills a builder for each column. If `wary`, it gives up at the first misfit.
    fn build(&self, rows: &[Bound<PyAny>], wary: bool) -> Result<(Vec<Builder>, Vec<Misfit>)> {
        let builders = self.columns.iter().map(|column| Builder::new(column, &self.notation, rows.len()));
        let mut builders = builders.collect::<Result<Vec<_>>>()?;
        let mut misfits = Vec::new();
        let peek = rows.first().map(|row| Peek::new(row.py())).transpose()?.flatten();
        // Rows mostly share their key objects, in one order.
        let mut recent: Vec<Option<(Bound<PyAny>, usize)>> = vec![None; builders.len()];
        for (index, row) in rows.iter().enumerate() {
            rows.get(index + AHEAD).inspect(|far| prefetch_at(far.as_ptr().cast()));
            let mut filled = 0;
            let made;
            let record = if let Ok(dict) = row.cast_exact::<PyDict>() {
                dict
            } else {
                made = self
                    .record(row)?
                    .map_err(|reason| misfits.push(Misfit::of_row(index, reason)))
                    .unwrap_or_else(|()| PyDict::new(row.py()));
                &made
            };
            #[expect(unsafe_code, reason = "it takes a quarter off the time to read a list of dicts")]
            // SAFETY: Python code runs only once the key and the object have been given references of their own.
            let items = unsafe { borrowed_items(record) };
            for (position, [key, object]) in items.enumerate() {
                let held;
                let place = match recent.get(position) {
                    Some(Some((known, place))) if known.is(&*key) => *place,
                    _ => {
                        // Dropping a key can run Python code too, so these are held for the whole step.
                        held = (key.to_owned(), object.to_owned());
                        let Some(place) = self.place(&key, position) else {
                            misfits.extend(self.stray(index, &held.0, &held.1));
                            continue;
                        };
                        recent.get_mut(position).into_iter().for_each(|slot| *slot = Some((held.0.clone(), place)));
                        place
                    }
                };
                let builder = &mut builders[place];
                // A key comes twice if reading one of the row's values has changed the row.
                if builder.count() > index {
                    continue;
                }
                filled += 1;
                let fits = with_plain(
                    &object,
                    peek,
                    #[inline(always)]
                    |value| builder.push(&value),
                );
                if fits != Some(true) {
                    let object = object.to_owned();
                    let value = cell(&object, peek)?;
                    if !fits.unwrap_or_else(|| builder.push(&value)) && self.uses(&self.columns[place].name) {
                        misfits.push(self.columns[place].misfit(index, &value, &self.notation));
                    }
                }
            }
            if filled < builders.len() {
                builders.iter_mut().filter(|builder| builder.count() == index).for_each(Builder::push_null);
            }
            if wary && !misfits.is_empty() {
                break;
            }
        }
        Ok((builders, misfits))
    }

    fn uses(&self, name: &str) -> bool {
        self.typing.needs.as_ref().is_none_or(|needs| needs.usage(name).is_some())
    }

    fn place(&self, key: &Bound<PyAny>, likely: usize) -> Option<usize> {
        let name = key.cast::<PyString>().ok()?.to_str().ok()?;
        let is_it = |column: &Column| column.name == name;
        self.columns.get(likely).is_some_and(is_it).then_some(likely).or_else(|| self.columns.iter().position(is_it))
    }

    /// What is wrong with a key that is no column, unless the job does not look at it.
    fn stray(&self, row: usize, key: &Bound<PyAny>, value: &Bound<PyAny>) -> Option<Misfit> {
        let Ok(name) = key.extract::<&str>() else {
            return Some(Misfit::of_row(row, format!("the key {key:?} is not text, so it cannot name a column")));
        };
        let reason = "the first rows had no such column; declare it with schema=".into();
        self.uses(name).then(|| Misfit { row, column: Some(name.into()), value: Some(value.to_string()), reason })
    }

    /// `row` as a dict, or why it is not a row.
    #[inline]
    fn record<'py>(&self, row: &Bound<'py, PyAny>) -> PyResult<Result<Bound<'py, PyDict>, String>> {
        if let Ok(dict) = row.cast_exact::<PyDict>() {
            return Ok(Ok(dict.clone()));
        }
        let plain = row.is_exact_instance_of::<PyTuple>() || row.is_exact_instance_of::<PyList>();
        if !plain && let Some(members) = members(row)? {
            return Ok(Ok(members));
        }
        let names: Vec<&str> = match (&self.typing.names, &self.typing.lone) {
            (Some(names), _) => names.iter().map(String::as_str).collect(),
            (None, Some(lone)) => vec![lone],
            (None, None) if plain => self.typing.declared.names().collect(),
            (None, None) => Vec::new(),
        };
        // Such as a row of a NumPy matrix.
        let listed = names.len() > 1 && is_column(row)?;
        let spread = listed || (plain && (self.typing.names.is_some() || self.typing.lone.is_none()));
        let values = if spread { row.try_iter()?.collect::<PyResult<_>>()? } else { vec![row.clone()] };
        if names.is_empty() {
            return Ok(Err(format!("{row:?} has no column names; pass names=[...], or use dicts as rows")));
        } else if names.len() != values.len() {
            return Ok(Err(format!("{row:?} has {} values, for the columns {}", values.len(), names.join(", "))));
        }
        let record = PyDict::new(row.py());
        names.iter().zip(values).try_for_each(|(name, value)| record.set_item(name, value))?;
        Ok(Ok(record))
    }
}

/// The keys and values of `dict`. The stable ABI makes a call of each change to a reference count, so none is counted.
///
/// # Safety
///
/// An item must not be used once Python code has run, which could have removed it.
#[expect(unsafe_code, reason = "PyO3 has no iterator that borrows")]
unsafe fn borrowed_items<'a, 'py>(dict: &'a Bound<'py, PyDict>) -> impl Iterator<Item = [Borrowed<'a, 'py, PyAny>; 2]> {
    let (mut at, mut key, mut value) = (0, std::ptr::null_mut(), std::ptr::null_mut());
    // SAFETY: `dict` is alive and the GIL is held. The call checks `at`, and on success sets both to live objects.
    std::iter::from_fn(move || unsafe {
        let found = pyo3::ffi::PyDict_Next(dict.as_ptr(), &mut at, &mut key, &mut value) != 0;
        found.then(|| [key, value].map(|object| Borrowed::from_ptr(dict.py(), object)))
    })
}

/// Whether `values` could be a column of a dict, as opposed to a value of a row.
pub fn is_column(values: &Bound<PyAny>) -> PyResult<bool> {
    let single = values.is_instance_of::<PyString>() || values.is_instance_of::<PyBytes>();
    Ok(!single && !values.is_instance_of::<PyDict>() && values.hasattr(intern!(values.py(), "__len__"))?)
}

/// The named parts of a mapping, a named tuple or a dataclass.
pub fn members<'py>(object: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyDict>>> {
    let py = object.py();
    if let Ok(dict) = object.cast::<PyDict>() {
        return Ok(Some(dict.clone()));
    }
    let record = PyDict::new(py);
    if let Ok(tuple) = object.cast::<PyTuple>() {
        let Some(names) = object.getattr_opt(intern!(py, "_fields"))? else { return Ok(None) };
        names.try_iter()?.zip(tuple).try_for_each(|(name, value)| record.set_item(name?, value))?;
    } else if let Some(fields) = object.get_type().getattr_opt(intern!(py, "__dataclass_fields__"))? {
        static FIELD: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        // The same dict lists the variables of the class.
        let own = FIELD.import(py, "dataclasses", "_FIELD")?;
        for (name, field) in fields.cast::<PyDict>()? {
            if !field.getattr(intern!(py, "_field_type"))?.is(own) {
                continue;
            }
            let name = name.cast_into::<PyString>()?;
            object.getattr_opt(&name)?.map(|value| record.set_item(name, value)).transpose()?;
        }
    } else if let Ok(mapping) = object.cast::<PyMapping>() {
        record.update(mapping)?;
    } else {
        return Ok(None);
    }
    Ok(Some(record))
}

/// The values of one column, if they all fit one type.
pub fn read_column(name: &str, objects: &[Bound<PyAny>], declared: &Declared) -> Result<Option<ArrayRef>> {
    let (notation, mut tally) = (Notation::default(), Tally::default());
    let peek = objects.first().map(|object| Peek::new(object.py())).transpose()?.flatten();
    let values = objects.iter().map(|object| cell(object, peek)).collect::<PyResult<Vec<_>>>()?;
    values.iter().for_each(|value| tally.see(value, &notation));
    let column = tally.column(name, declared.of(name), None);
    let mut builder = Builder::new(&column, &notation, values.len())?;
    let tidy = column.fit != Fit::Loose && values.iter().all(|value| builder.push(value));
    tidy.then(|| builder.finish()).transpose()
}
