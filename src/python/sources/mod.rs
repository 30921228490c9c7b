//! The functions that start a stream.

mod arrow;
mod data;
mod feed;
mod iterator;
mod list;

use std::sync::Arc;

use pyo3::prelude::*;

use self::data::Data;
pub use self::feed::Feed;
use self::iterator::Iterable;
use self::list::List;
use super::plan::PyPlan;
use super::values::{Typing, declared};
use crate::error::Result;
use crate::io::{Source, Table};
use crate::plan::Plan;

#[pyfunction]
#[pyo3(signature = (data, names=None, schema=None))]
fn stream(data: &Bound<PyAny>, names: Option<Vec<String>>, schema: Option<&Bound<PyAny>>) -> Result<PyPlan> {
    let typing = Typing { names, declared: declared(schema)?, ..Typing::default() };
    let source: Arc<dyn Source> = match Data::of(data, &typing)? {
        Data::Batches(schema, batches) => Arc::new(Table::new(schema, batches)),
        Data::Rows(rows, names) => List::source(&rows, Typing { names, ..typing })?,
        Data::Lazy(object) => Arc::new(Iterable::new(&object, typing)?),
    };
    Plan::source(source).map(PyPlan)
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(stream, module)?)
}
