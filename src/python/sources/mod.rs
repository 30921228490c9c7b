//! The functions that start a stream.

pub(super) mod arrow;
mod data;
mod feed;
mod iterator;
mod list;
mod relation;

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;

use self::data::Data;
pub use self::feed::Feed;
use self::iterator::Iterable;
use self::list::List;
use self::relation::Relation;
use super::anchors::Anchors;
use super::plan::PyPlan;
use super::values::{Typing, declared};
use crate::error::Result;
use crate::io::cell::NullWords;
use crate::io::{Format, Parquet, Paths, Socket, Source, Table, TextFiles, TextOptions};
use crate::plan::Plan;

#[pyfunction]
#[pyo3(signature = (data, names=None, schema=None))]
fn stream(data: &Bound<PyAny>, names: Option<Vec<String>>, schema: Option<&Bound<PyAny>>) -> Result<PyPlan> {
    let typing = Typing { names, declared: declared(schema)?, ..Typing::default() };
    let mut anchors = Anchors::default();
    let source: Arc<dyn Source> = match Data::of(data, &typing)? {
        Data::Batches(schema, batches) => Arc::new(Table::new(schema, batches)),
        Data::Rows(rows, names) => List::source(&rows, Typing { names, ..typing }, &mut anchors)?,
        Data::Lazy(object) if arrow::package(&object)? == "duckdb" => Arc::new(Relation::new(&object, typing)?),
        Data::Lazy(object) => Arc::new(Iterable::new(&object, typing, &mut anchors)?),
    };
    Ok(PyPlan(Plan::source(source)?, anchors))
}

/// The options that every source of text takes.
#[pyclass(name = "Text", module = "ebbtide._core", frozen)]
pub struct Text(pub TextOptions);

#[pymethods]
impl Text {
    #[new]
    #[pyo3(signature = (format, names, schema, null_values, delimiter=None, decimal=None, encoding="utf-8"))]
    fn new(
        format: &str,
        names: Option<Vec<String>>,
        schema: Option<&Bound<PyAny>>,
        null_values: Option<Vec<String>>,
        delimiter: Option<&str>,
        decimal: Option<&str>,
        encoding: &str,
    ) -> Result<Self> {
        let (format, declared) = (Format::named(format)?, declared(schema)?);
        let nulls = null_values.map_or_else(NullWords::default, NullWords::new);
        let options = TextOptions { format, names, declared, nulls, ..TextOptions::default() };
        options.with_dialect(delimiter, decimal, encoding).map(Self)
    }
}

fn plan(py: Python, source: impl Source) -> Result<PyPlan> {
    py.detach(|| Plan::source(Arc::new(source))).map(PyPlan::from)
}

#[pyfunction]
fn read_text(py: Python, paths: Vec<PathBuf>, text: &Text, follow: bool) -> Result<PyPlan> {
    plan(py, TextFiles::new(Paths::new(paths)?, text.0.clone(), follow))
}

#[pyfunction]
fn read_parquet(py: Python, paths: Vec<PathBuf>) -> Result<PyPlan> {
    plan(py, Parquet(Paths::new(paths)?))
}

#[pyfunction]
fn read_socket(py: Python, host: String, port: u16, text: &Text) -> Result<PyPlan> {
    plan(py, Socket::new(host, port, text.0.clone()))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Text>()?;
    module.add_function(wrap_pyfunction!(stream, module)?)?;
    module.add_function(wrap_pyfunction!(read_text, module)?)?;
    module.add_function(wrap_pyfunction!(read_parquet, module)?)?;
    module.add_function(wrap_pyfunction!(read_socket, module)?)
}
