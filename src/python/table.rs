//! Batches of results held by Python.

use std::sync::Arc;

use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{RecordBatch, RecordBatchIterator};
use arrow_schema::{DataType, Schema, SchemaRef};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};

use super::values::to_rows;
use crate::error::Result;
use crate::flow::{Trait, batch_of, widen};
use crate::io::common_schema;
use crate::time::unit_name;

#[pyclass(name = "Table", module = "ebbtide._core", frozen)]
pub struct PyTable {
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
}

impl PyTable {
    pub fn empty(schema: &Schema) -> Self {
        let fields: Vec<_> = schema.fields().iter().map(|field| Trait::strip(field)).collect();
        Self { schema: Arc::new(Schema::new(fields)), batches: Vec::new() }
    }

    /// A table of `batches` with every column that any has. Late rows of different windows need not be alike, and
    /// a user's function may widen its results.
    pub fn of(batches: Vec<RecordBatch>) -> Result<Self> {
        let (schema, alike) =
            (common_schema(&batches), batches.array_windows().all(|[a, b]| a.schema_ref() == b.schema_ref()));
        if alike && schema.metadata().is_empty() && schema.fields().iter().all(|field| field.metadata().is_empty()) {
            return Ok(Self { schema, batches });
        }
        let schema = Self::empty(&schema).schema;
        let conform = |batch: &RecordBatch| {
            if alike {
                batch_of(schema.clone(), batch.columns().to_vec(), batch.num_rows())
            } else {
                widen(batch, &schema)
            }
        };
        Ok(Self { batches: batches.iter().map(conform).collect::<Result<_>>()?, schema })
    }
}

#[pymethods]
impl PyTable {
    #[staticmethod]
    fn concat(py: Python, mut tables: Vec<Py<Self>>) -> PyResult<Py<Self>> {
        if tables.len() == 1 {
            return Ok(tables.swap_remove(0));
        }
        Py::new(py, Self::of(tables.iter().flat_map(|table| table.get().batches.clone()).collect())?)
    }

    /// Each column's name, and its type as pyarrow spells it.
    #[getter]
    fn columns(&self) -> Vec<(&str, String)> {
        self.schema.fields().iter().map(|field| (field.name().as_str(), spell(field.data_type()))).collect()
    }

    fn slice(&self, mut start: usize, mut length: usize) -> Self {
        let mut batches = Vec::new();
        for batch in &self.batches {
            let skipped = start.min(batch.num_rows());
            let taken = length.min(batch.num_rows() - skipped);
            batches.extend((taken > 0).then(|| batch.slice(skipped, taken)));
            (start, length) = (start - skipped, length - taken);
        }
        Self { schema: self.schema.clone(), batches }
    }

    fn to_list<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyDict>>> {
        let mut rows = Vec::with_capacity(self.__len__());
        for piece in self.pieces() {
            py.check_signals()?;
            rows.extend(to_rows(py, &piece)?);
        }
        Ok(rows)
    }

    /// The rows as dicts, made a few at a time.
    fn rows(&self) -> Dicts {
        Dicts { pieces: self.pieces().collect::<Vec<_>>().into_iter(), ready: Vec::new().into_iter() }
    }

    fn __len__(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        Ok(pyo3_arrow::ffi::to_schema_pycapsule(py, self.schema.as_ref())?)
    }

    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        // The protocol lets a producer ignore the request, and the consumer then casts.
        drop(requested_schema);
        let reader = RecordBatchIterator::new(self.batches.clone().into_iter().map(Ok), self.schema.clone());
        PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(reader)), c"arrow_array_stream")
    }
}

impl PyTable {
    fn pieces(&self) -> impl Iterator<Item = RecordBatch> {
        const ROWS: usize = 4096;
        self.batches.iter().flat_map(|batch| {
            (0..batch.num_rows()).step_by(ROWS).map(|start| batch.slice(start, ROWS.min(batch.num_rows() - start)))
        })
    }
}

#[pyclass(module = "ebbtide._core")]
struct Dicts {
    pieces: std::vec::IntoIter<RecordBatch>,
    ready: std::vec::IntoIter<Py<PyDict>>,
}

#[pymethods]
impl Dicts {
    fn __iter__(this: Bound<Self>) -> Bound<Self> {
        this
    }

    fn __next__(&mut self, py: Python) -> PyResult<Option<Py<PyDict>>> {
        if self.ready.len() == 0
            && let Some(piece) = self.pieces.next()
        {
            py.check_signals()?;
            self.ready = to_rows(py, &piece)?.into_iter().map(Bound::unbind).collect::<Vec<_>>().into_iter();
        }
        Ok(self.ready.next())
    }
}

fn spell(kind: &DataType) -> String {
    use DataType::*;
    match kind {
        Boolean => "bool".into(),
        Float32 => "float".into(),
        Float64 => "double".into(),
        Utf8 => "string".into(),
        LargeUtf8 => "large_string".into(),
        Utf8View => "string_view".into(),
        Timestamp(unit, None) => format!("timestamp[{}]", unit_name(*unit)),
        Timestamp(unit, Some(zone)) => format!("timestamp[{}, tz={zone}]", unit_name(*unit)),
        Duration(unit) => format!("duration[{}]", unit_name(*unit)),
        List(item) => format!("list<{}>", spell(item.data_type())),
        Dictionary(_, values) => format!("dictionary<{}>", spell(values)),
        other => other.to_string().to_lowercase(),
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<PyTable>()
}
