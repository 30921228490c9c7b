//! The loops over Kafka messages. The client and its settings are in `ebbtide._kafka`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use pyo3::exceptions::PyBufferError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::plan::PyPlan;
use super::sources::Text;
use super::table::PyTable;
use crate::error::Result;
use crate::flow::find_column;
use crate::io::sink::Style;
use crate::io::{Client, Consumer, Standing, Topic};
use crate::plan::Plan;

/// A function from saved offsets to a `Subscription`.
struct Connect(Py<PyAny>);

impl Client for Connect {
    fn connect(&self, offsets: Option<BTreeMap<u32, i64>>) -> Result<Box<dyn Consumer>> {
        Ok(Box::new(Subscription(Python::attach(|py| self.0.call1(py, (offsets,)))?)))
    }
}

struct Subscription(Py<PyAny>);

impl Consumer for Subscription {
    fn fetch(&mut self, patience: Duration, take: &mut dyn FnMut(u32, i64, &[u8])) -> Result<()> {
        Ok(Python::attach(|py| {
            let subscription = self.0.bind(py);
            for message in subscription.call_method1(intern!(py, "fetch"), (patience.as_secs_f64(),))?.try_iter()? {
                let message = message?;
                if !message.call_method0(intern!(py, "error"))?.is_none() {
                    subscription.call_method1(intern!(py, "on_event"), (message,))?;
                    continue;
                }
                let partition = message.call_method0(intern!(py, "partition"))?.extract()?;
                let offset = message.call_method0(intern!(py, "offset"))?.extract()?;
                // A tombstone has no value, and is no row.
                if let Ok(value) = message.call_method0(intern!(py, "value"))?.cast::<PyBytes>() {
                    take(partition, offset, value.as_bytes());
                }
            }
            PyResult::Ok(())
        })?)
    }

    fn standings(&self) -> Result<Vec<Standing>> {
        let standings: Vec<_> = Python::attach(|py| self.0.bind(py).call_method0(intern!(py, "standings"))?.extract())?;
        let standing = |(partition, first, end, reached, quiet)| Standing { partition, first, end, reached, quiet };
        Ok(standings.into_iter().map(standing).collect())
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        Python::try_attach(|py| self.0.call_method0(py, "close").map_err(|error| error.write_unraisable(py, None)));
    }
}

#[pyfunction]
fn read_kafka(connect: Py<PyAny>, name: String, description: String, text: &Text, bounded: bool) -> Result<PyPlan> {
    let (client, options) = (Box::new(Connect(connect)), text.0.clone().into());
    Plan::source(Arc::new(Topic { name, description, client, options, bounded })).map(PyPlan::from)
}

/// Calls `produce(topic, row as JSON, key as text)` for each row, and `wait()` while the client's queue is full.
#[pyfunction]
fn produce_rows(
    table: &PyTable,
    key: Option<&str>,
    topic: &Bound<PyAny>,
    produce: &Bound<PyAny>,
    wait: &Bound<PyAny>,
) -> Result<()> {
    let (py, mut text) = (topic.py(), Vec::new());
    for batch in &table.batches {
        let keys = key.map(|key| find_column(&table.schema, key).map(|index| batch.column(index))).transpose()?;
        let nulls = keys.and_then(|keys| keys.logical_nulls());
        let mut key = keys.map(|keys| Style::Flink.cell(keys)).transpose()?;
        let mut value = Style::Json.record(table.schema.fields(), batch.columns())?;
        for row in 0..batch.num_rows() {
            let mut bytes = |cell: &mut dyn FnMut(usize, &mut Vec<u8>)| {
                text.clear();
                cell(row, &mut text);
                PyBytes::new(py, &text)
            };
            let key = key.as_mut().filter(|_| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)));
            let (key, value) = (key.map(|key| bytes(key)), bytes(&mut value));
            while let Err(error) = produce.call1((topic, &value, &key)) {
                if !error.is_instance_of::<PyBufferError>(py) {
                    return Err(error.into());
                }
                wait.call0()?;
            }
            py.check_signals()?;
        }
    }
    Ok(())
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(read_kafka, module)?)?;
    module.add_function(wrap_pyfunction!(produce_rows, module)?)
}
