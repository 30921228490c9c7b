//! `map_batches`.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, RecordBatch};
use arrow_cast::cast;
use arrow_schema::{DataType, Schema, SchemaRef};
use arrow_select::concat::concat_batches;
use pyo3::prelude::*;
use pyo3::types::PyMapping;

use super::callback::Callback;
use crate::bail;
use crate::error::Result;
use crate::flow::{Chunk, Marks, Needs, Progress, Shape, State, Timing};
use crate::io::conform;
use crate::operator::{Operator, Turn, in_order};
use crate::plan::{self, Step};
use crate::python::anchors::Anchors;
use crate::python::sources::arrow::{batches, is_arrow, nullable};
use crate::python::table::PyTable;

const MOST_ROWS: usize = 65_536;
const COLUMNS: &str = "result columns";

pub struct BatchStep(Arc<Callback>);

impl BatchStep {
    pub fn new(function: &Bound<PyAny>, anchors: &mut Anchors) -> Result<Self> {
        Ok(Self(Callback::new(function, "map_batches", anchors)?.into()))
    }
}

impl Step for BatchStep {
    fn describe(&self) -> String {
        format!("map_batches({})", self.0.name)
    }

    fn bind(&self, inputs: &[Shape], wanted: &Needs) -> Result<plan::Bound> {
        let timing = inputs[0].timing.clone().filter(|_| wanted.time);
        let calling = Calling { function: self.0.clone(), timing, widens: wanted.is_result, schema: None };
        Ok(plan::Bound {
            learns_schema: true,
            ..plan::Bound::new(in_order(calling), Shape { schema: Schema::empty().into(), ..inputs[0].clone() })
        })
    }

    fn needs(&self, _: usize, _: &Needs) -> Needs {
        Needs::everything()
    }

    fn needs_time(&self, wanted: &Needs) -> bool {
        wanted.time
    }

    fn calls_user(&self) -> bool {
        true
    }

    fn is_row_wise(&self) -> bool {
        true
    }
}

struct Calling {
    function: Arc<Callback>,
    /// Set if a later step uses the event time.
    timing: Option<Timing>,
    /// Whether batches may differ in their columns, since only the job's reader follows.
    widens: bool,
    schema: Option<SchemaRef>,
}

impl Calling {
    fn call(&mut self, py: Python, batch: &RecordBatch) -> Result<RecordBatch> {
        let pyarrow = py.import("ebbtide._errors")?.call_method1("optional", ("pyarrow", "arrow"))?;
        let given = pyarrow.call_method1("table", (PyTable::of(vec![batch.clone()])?,))?;
        let mut answer = self.function.call(py, (given.call_method0("to_batches")?.get_item(0)?,))?;
        if answer.cast::<PyMapping>().is_ok() {
            answer = pyarrow.call_method1("table", (answer,))?;
        } else if !is_arrow(&answer)? {
            let (name, kind) = (&self.function.name, answer.get_type().name()?);
            bail!(Plan, "map_batches({name}) must return Arrow data, a DataFrame or a dict of columns, got {kind}");
        }
        let reader = batches(&answer)?;
        let own = nullable(&reader.schema());
        let result = concat_batches(&own, &reader.collect::<Result<Vec<_>, _>>()?)?;
        if self.widens || result.num_rows() == 0 {
            return Ok(result);
        }
        conform(result, self.schema.get_or_insert(own))
    }

    /// `result` in the place of `chunk`.
    fn place(&self, chunk: Chunk, result: RecordBatch) -> Result<Chunk> {
        let (level, idle) = (Marks::level(chunk.marks.start(), chunk.marks.end()), chunk.idle);
        let Some(timing) = &self.timing else { return Ok(Chunk { idle, ..Chunk::new(result, Vec::new(), level) }) };
        let (name, unhurried) = (&self.function.name, timing.progress == Progress::AtEnd);
        let shown = timing.columns.iter().filter_map(|column| result.column_by_name(column));
        let shown = shown.into_iter().find(|times| matches!(times.data_type(), DataType::Timestamp(..)));
        match shown {
            // With no watermark between them, rows may come back in any order and number.
            Some(times) if unhurried && times.null_count() == 0 => {
                let ticks = cast(&cast(times, &timing.base.data_type())?, &DataType::Int64)?;
                let ticks = ticks.as_primitive::<Int64Type>().values().clone();
                if let Some(&wild) = ticks.iter().find(|ticks| !timing.base.range().contains(ticks)) {
                    bail!(Data, "map_batches({name}) returned an event time out of range: {}", timing.base.show(wild));
                }
                Ok(Chunk { idle, ..Chunk::new(result, ticks, level) })
            }
            _ if result.num_rows() == chunk.len() => Ok(Chunk { batch: result, ..chunk }),
            _ => bail!(
                Plan,
                "map_batches({name}) returned {} rows for {}, so their event times are unknown to the window that \
                 follows; move the step before with_event_time, or use filter or flat_map",
                result.num_rows(),
                chunk.len()
            ),
        }
    }
}

impl Operator for Calling {
    fn push(&mut self, _: usize, chunk: Chunk, _: &mut Turn) -> Result<Vec<Chunk>> {
        if chunk.is_empty() {
            return Ok(vec![chunk]);
        }
        let pieces = (0..chunk.len()).step_by(MOST_ROWS).map(|start| {
            let rows = start..chunk.len().min(start + MOST_ROWS);
            let piece = if rows.len() == chunk.len() { chunk.clone() } else { chunk.slice(rows) };
            let result = Python::attach(|py| self.call(py, &piece.batch))?;
            self.place(piece, result)
        });
        pieces.collect()
    }

    fn save(&self) -> Result<State> {
        let mut state = State::default();
        self.schema.iter().for_each(|schema| state.append(COLUMNS, RecordBatch::new_empty(schema.clone())));
        Ok(state)
    }

    fn load(&mut self, state: &State) -> Result<()> {
        self.schema = state.table(COLUMNS).first().map(RecordBatch::schema);
        Ok(())
    }
}
