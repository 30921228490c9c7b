//! Arrow data from Python.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Float64Array, Int64Array, RecordBatch, RecordBatchReader};
use arrow_cast::cast;
use arrow_schema::{DataType, Field, Schema, SchemaRef, TimeUnit};
use arrow_select::concat::{concat, concat_batches};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};
use pyo3_arrow::input::{AnyArray, AnyRecordBatch};

use crate::bail;
use crate::error::{Error, Result};
use crate::flow::batch_of;
use crate::io::convert;
use crate::python::values::Typing;

pub type Batches = Box<dyn RecordBatchReader + Send>;

pub fn is_arrow(object: &Bound<PyAny>) -> PyResult<bool> {
    let py = object.py();
    Ok(object.hasattr(intern!(py, "__arrow_c_stream__"))? || object.hasattr(intern!(py, "__arrow_c_array__"))?)
}

/// The top package of the module that defines `object`'s class.
pub fn package(object: &Bound<PyAny>) -> PyResult<String> {
    let module = object.get_type().module()?;
    Ok(module.to_str()?.split('.').next().unwrap_or_default().trim_start_matches('_').to_owned())
}

pub fn batches(object: &Bound<PyAny>) -> Result<Batches> {
    let (py, kind) = (object.py(), object.get_type());
    let object = match package(object)?.as_str() {
        _ if kind.hasattr(intern!(py, "reset_index"))? => &with_index_as_columns(object)?,
        "polars" => &py.import("ebbtide._polars")?.call_method1("portable", (object,))?,
        _ => object,
    };
    object.extract::<AnyRecordBatch>().and_then(AnyRecordBatch::into_reader).map_err(|error| {
        if !(error.is_instance_of::<PyValueError>(py) || error.is_instance_of::<PyTypeError>(py)) {
            return error.into();
        }
        Error::Data(format!(
            "this {} cannot be read as a table ({}); give it named columns, each of one plain type",
            kind.name().map_or_else(|_| "object".into(), |name| name.to_string()),
            error.value(py)
        ))
    })
}

/// An index with a name or of times becomes columns. Row numbers are dropped.
fn with_index_as_columns<'py>(frame: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let frame = if frame.hasattr("columns")? { frame.clone() } else { frame.call_method0("to_frame")? };
    let (index, columns) = (frame.getattr("index")?, frame.getattr("columns")?);
    let mut meaningful = index.get_type().name()? == "DatetimeIndex";
    for name in index.getattr("names")?.try_iter()? {
        let name = name?;
        meaningful = !columns.contains(&name)? && (meaningful || !name.is_none());
    }
    let options = PyDict::new(frame.py());
    options.set_item("drop", !meaningful)?;
    frame.call_method("reset_index", (), Some(&options))
}

/// `schema` with the names and types that the user asked for.
pub fn retyped(schema: SchemaRef, typing: &Typing) -> Result<SchemaRef> {
    let own = || schema.fields().iter().map(|field| field.name());
    let names: Vec<_> = typing.names.as_ref().map_or_else(|| own().collect(), |names| names.iter().collect());
    if names.len() != schema.fields().len() {
        bail!(Plan, "names= has {} names, but the table has {} columns", names.len(), schema.fields().len());
    }
    let mut sorted = names.clone();
    sorted.sort_unstable();
    if let Some([name, _]) = sorted.array_windows().find(|[a, b]| a == b) {
        bail!(Plan, "several columns are called '{name}'; give them different names with names=");
    } else if typing.names.is_none() && typing.declared.0.is_empty() {
        return Ok(schema);
    }
    let names: Vec<_> = names.into_iter().cloned().collect();
    let declared = typing.declared.among(&names)?;
    let field = |(field, name): (&Arc<Field>, &String)| match (declared.of(name), field.data_type()) {
        (Some(DataType::Timestamp(TimeUnit::Microsecond, None)), own @ DataType::Timestamp(..)) | (None, own) => {
            Field::new(name, own.clone(), true)
        }
        (Some(declared), _) => Field::new(name, declared.clone(), true),
    };
    Ok(Arc::new(Schema::new(schema.fields().iter().zip(&names).map(field).collect::<Vec<_>>())))
}

/// `batch` with the names and types that the user asked for.
pub fn as_asked(batch: RecordBatch, typing: &Typing) -> Result<RecordBatch> {
    let schema = retyped(batch.schema(), typing)?;
    if schema == batch.schema() {
        return Ok(batch);
    }
    let columns = batch.columns().iter().zip(schema.fields()).map(|(array, field)| convert(array, field, true));
    batch_of(schema.clone(), columns.collect::<Result<_>>()?, batch.num_rows())
}

/// `schema`, letting every column hold nulls, as a later batch may.
pub fn nullable(schema: &Schema) -> SchemaRef {
    let fields = schema.fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

/// A column that Arrow or NumPy holds in a form that needs no look at each value.
pub fn column(name: &str, object: &Bound<PyAny>, typing: &Typing) -> Result<Option<ArrayRef>> {
    let array = if package(object)? == "polars" {
        let frame = batches(&object.call_method0("to_frame")?)?;
        let (schema, chunks) = (frame.schema(), frame.collect::<Result<Vec<_>, _>>()?);
        concat_batches(&schema, &chunks)?.column(0).clone()
    } else if is_arrow(object)? {
        let (chunks, field) = object.extract::<AnyArray>()?.into_chunked_array().map_err(PyErr::from)?.into_inner();
        match &chunks[..] {
            [] => arrow_array::new_empty_array(field.data_type()),
            chunks => concat(&chunks.iter().map(AsRef::as_ref).collect::<Vec<_>>())?,
        }
    } else if package(object)? == "numpy" && object.get_type().name()? == "ndarray" {
        let Some(array) = numpy(object)? else { return Ok(None) };
        array
    } else {
        return Ok(None);
    };
    let declared = typing.declared.of(name).filter(|it| !(it.is_temporal() && array.data_type().is_temporal()));
    declared
        .map_or(Ok(array.clone()), |declared| convert(&array, &Field::new(name, declared.clone(), true), true))
        .map(Some)
}

fn numpy(array: &Bound<PyAny>) -> Result<Option<ArrayRef>> {
    let kind: String = array.getattr("dtype")?.getattr("str")?.extract()?;
    let words = |kind: &str| -> PyResult<Vec<[u8; 8]>> {
        let bytes = array.call_method1("astype", (kind,))?.call_method0("tobytes")?;
        Ok(bytes.cast::<PyBytes>()?.as_bytes().as_chunks().0.to_vec())
    };
    let times = |kind: &str, unit| {
        let ticks = words(kind)?.into_iter().map(|word| Some(i64::from_ne_bytes(word)).filter(|it| *it != i64::MIN));
        Ok(Some(cast(&Int64Array::from_iter(ticks), &DataType::Timestamp(unit, None))?))
    };
    match &kind[1..] {
        _ if array.getattr("ndim")?.extract::<usize>()? != 1 => Ok(None),
        "f4" | "f8" => {
            Ok(Some(Arc::new(Float64Array::from_iter_values(words("f8")?.into_iter().map(f64::from_ne_bytes)))))
        }
        "i4" | "i8" => {
            Ok(Some(Arc::new(Int64Array::from_iter_values(words("i8")?.into_iter().map(i64::from_ne_bytes)))))
        }
        "M8[ns]" => times("M8[ns]", TimeUnit::Nanosecond),
        "M8[us]" => times("M8[us]", TimeUnit::Microsecond),
        other if other.starts_with("M8") => times("M8[ms]", TimeUnit::Millisecond),
        _ => Ok(None),
    }
}
