//! Telling apart the kinds of thing that `et.stream` takes.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{Field, Schema, SchemaRef};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyMapping, PyString};

use super::arrow::{self, as_asked, is_arrow, package, retyped};
use crate::bail;
use crate::error::Result;
use crate::flow::batch_of;
use crate::io::{conform, widest};
use crate::python::values::{Typing, is_column, read_column, to_values};

pub enum Data<'py> {
    Batches(SchemaRef, Vec<RecordBatch>),
    /// With the names of the columns, for rows that are tuples.
    Rows(Vec<Bound<'py, PyAny>>, Option<Vec<String>>),
    /// An iterable or an Arrow stream that may be larger than memory.
    Lazy(Bound<'py, PyAny>),
}

impl<'py> Data<'py> {
    pub fn of(data: &Bound<'py, PyAny>, typing: &Typing) -> Result<Self> {
        let py = data.py();
        let sized = data.hasattr(intern!(py, "__len__"))?;
        if is_arrow(data)? {
            if !sized && package(data)? == "polars" && !is_standard(data) {
                // Its frames are then taken one by one, as each can be cast.
                return Ok(Self::Lazy(py.import("itertools")?.call_method1("chain", (data,))?));
            }
            // The length of a DuckDB relation is a query of its own.
            return if sized && package(data)? != "duckdb" {
                Self::tables(std::slice::from_ref(data), typing)
            } else {
                Ok(Self::Lazy(data.clone()))
            };
        } else if let Ok(columns) = data.cast::<PyMapping>() {
            return Self::columns(columns, typing);
        } else if data.is_instance_of::<PyString>() || data.hasattr(intern!(py, "__fspath__"))? {
            bail!(Plan, "stream() takes rows, not a path; use read_csv, read_jsonl or read_parquet for {data:?}");
        } else if !data.hasattr(intern!(py, "__iter__"))? || data.get_type().name()? == "LazyFrame" {
            let kind = data.get_type().name()?;
            let remedy = match kind.to_str()? {
                "LazyFrame" => "; pass its collect_batches(), or its collect()",
                "function" => "; call it, and pass what it gives",
                _ => "",
            };
            bail!(
                Plan,
                "stream() takes a DataFrame, an Arrow table, a dict of columns or an iterable of rows, got {kind}{remedy}"
            );
        } else if !sized {
            return Ok(Self::Lazy(data.clone()));
        }
        let items = items_of(data)?;
        match items.first() {
            Some(first) if is_arrow(first)? => Self::tables(&items, typing),
            _ => Ok(Self::Rows(items, typing.names.clone())),
        }
    }

    /// One or more Arrow objects.
    fn tables(tables: &[Bound<PyAny>], typing: &Typing) -> Result<Self> {
        let readers = tables.iter().map(arrow::batches).collect::<Result<Vec<_>>>()?;
        let mut schema = retyped(readers[0].schema(), typing)?;
        for reader in &readers[1..] {
            schema = widest(&schema, &*retyped(reader.schema(), typing)?).into();
        }
        let batches = readers.into_iter().flatten().map(|batch| conform(as_asked(batch?, typing)?, &schema));
        Ok(Self::Batches(schema.clone(), batches.collect::<Result<_>>()?))
    }

    fn columns(mapping: &Bound<'py, PyMapping>, typing: &Typing) -> Result<Self> {
        let Ok(columns) = mapping.items()?.extract::<Vec<(String, Bound<PyAny>)>>() else {
            bail!(Plan, "a dict's keys name its columns, so they must be text")
        };
        if typing.names.is_some() {
            bail!(Plan, "a dict's keys name its columns, so leave names= out");
        }
        let names: Vec<_> = columns.iter().map(|(name, _)| name.clone()).collect();
        let typing = &Typing { declared: typing.declared.among(&names)?, ..Typing::default() };
        let (mut arrays, mut rows) = (Vec::new(), 0);
        for (name, values) in &columns {
            if !is_column(values)? {
                bail!(
                    Plan,
                    "a dict gives a list of values for each column, but '{name}' is {values:?}; put rows in a list"
                );
            }
            rows = values.len()?;
            if rows != columns[0].1.len()? {
                bail!(Plan, "column '{name}' has {rows} values, but '{}' has {}", names[0], columns[0].1.len()?);
            }
            arrays.push(match arrow::column(name, values, typing)? {
                Some(array) => Some(array),
                None => read_column(name, &items_of(values)?, &typing.declared)?,
            });
        }
        if let Some(arrays) = arrays.iter().cloned().collect::<Option<Vec<_>>>() {
            let fields = names.iter().zip(&arrays).map(|(name, it)| Field::new(name, it.data_type().clone(), true));
            let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
            return Ok(Self::Batches(schema.clone(), vec![batch_of(schema, arrays, rows)?]));
        }
        // A column of mixed values gets its type from the job, as it does in a list of rows.
        let py = mapping.py();
        let records: Vec<_> = (0..rows).map(|_| PyDict::new(py)).collect();
        for ((name, values), array) in columns.iter().zip(&arrays) {
            let values = array.as_ref().map_or_else(|| Ok(items_of(values)?), |array| to_values(py, array))?;
            records.iter().zip(values).try_for_each(|(record, value)| record.set_item(name, value))?;
        }
        Ok(Self::Rows(records.into_iter().map(Bound::into_any).collect(), None))
    }
}

/// Whether a stream of Polars has only types that it exports as Arrow lays them out.
fn is_standard(stream: &Bound<PyAny>) -> bool {
    arrow::batches(stream)
        .is_ok_and(|it| !it.schema().flattened_fields().iter().any(|field| field.data_type().is_null()))
}

fn items_of<'py>(sized: &Bound<'py, PyAny>) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let mut items = Vec::with_capacity(sized.len()?);
    sized.try_iter()?.try_for_each(|item| item.map(|item| items.push(item)))?;
    Ok(items)
}
