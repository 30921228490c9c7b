//! What a run or a driver has to tell Python: the outcome of a burst, and its status.

use std::sync::Arc;
use std::time::Duration;

use arrow_array::{ArrayRef, Int64Array, LargeStringArray, RecordBatch};
use pyo3::prelude::*;

use super::table::PyTable;
use super::values::to_values;
use crate::error::Result;
use crate::flow::BadRow;
use crate::plan::{Assigner, EventTime, Plan, ProcessingTime, WindowStep};
use crate::runtime::{Counts, Output, Status};
use crate::time::{END, Span, humane};

#[pyclass(module = "ebbtide._core", frozen, get_all)]
pub struct Burst {
    rows: Py<PyTable>,
    /// Those that no function of the user's has been given.
    late: Option<Py<PyTable>>,
    /// A delay that would have kept all such rows so far.
    delay_needed: Option<String>,
    rejected: Option<Py<PyTable>>,
    notices: Vec<String>,
    /// Whether the run has started again, so that earlier bursts are void.
    restarted: bool,
}

/// Makes the bursts of one plan.
pub struct Reporter {
    pub plan: Plan,
    shortfall: Duration,
}

impl Reporter {
    pub fn new(plan: &Plan) -> Self {
        Self { plan: plan.clone(), shortfall: Duration::ZERO }
    }

    pub fn burst(&mut self, py: Python, output: Output, restarted: bool) -> Result<Burst> {
        let unhandled = output.late.into_iter().filter(|late| !late.handled);
        let late: Vec<_> = unhandled
            .inspect(|late| self.shortfall = self.shortfall.max(late.shortfall))
            .map(|late| late.rows)
            .collect();
        let table = |batches| -> Result<_> { Ok(Py::new(py, PyTable::of(batches)?)?) };
        Ok(Burst {
            rows: table(output.rows)?,
            delay_needed: (!late.is_empty()).then(|| humane(self.delay().saturating_add(self.shortfall))),
            late: (!late.is_empty()).then(|| table(late)).transpose()?,
            rejected: (!output.rejected.is_empty()).then(|| table(vec![describe(&output.rejected)?])).transpose()?,
            notices: output.notices,
            restarted,
        })
    }

    /// The longest delay in the plan.
    fn delay(&self) -> Duration {
        let delay = |(plan, _): &(Plan, _)| plan.last_step::<EventTime>()?.delay?.duration().ok();
        self.plan.nodes().iter().filter_map(delay).max().unwrap_or_default()
    }

    pub fn standing(&self, py: Python, status: Status) -> Result<Standing> {
        let moment = |ticks: Option<i64>| -> Result<_> {
            let Some((base, ticks)) = status.base.as_ref().zip(ticks) else { return Ok(None) };
            let ticks = ticks.clamp(*base.range().start(), *base.range().end());
            Ok(to_values(py, &base.array(vec![ticks]))?.pop().map(Bound::unbind))
        };
        let (to_go, nodes) = (to_go(&status), self.plan.nodes());
        let window = nodes.iter().find_map(|(plan, _)| plan.last_step::<WindowStep>());
        Ok(Standing {
            counts: counts(status.counts),
            watermark: moment(status.watermark)?,
            next_window_end: moment(status.next_window_end.filter(|&end| end != END))?,
            open_windows: status.open_windows,
            to_go: to_go.map(|span| span.to_string()),
            held_back_by: status.held_back_by,
            inputs: nodes.iter().filter(|(_, inputs)| inputs.is_empty()).count(),
            by_clock: nodes.iter().any(|(plan, _)| plan.last_step::<ProcessingTime>().is_some()),
            by_rows: window.is_some_and(|window| matches!(window.assigner, Assigner::Count { .. })),
            trigger: window.and_then(|window| window.trigger.as_ref()).map(ToString::to_string),
        })
    }
}

#[pyclass(module = "ebbtide._core", frozen, get_all)]
pub struct Standing {
    counts: (u64, u64, u64, u64),
    watermark: Option<Py<PyAny>>,
    next_window_end: Option<Py<PyAny>>,
    open_windows: usize,
    /// How far the watermark must move for the next window to end, rounded up to a millisecond.
    to_go: Option<String>,
    held_back_by: Option<String>,
    inputs: usize,
    /// Whether the windows go by processing time, or by a number of rows.
    by_clock: bool,
    by_rows: bool,
    trigger: Option<String>,
}

fn to_go(status: &Status) -> Option<Span> {
    let ticks = i128::from(status.next_window_end?) - 1 - i128::from(status.watermark?);
    let nanos = ticks * i128::from(status.base.as_ref()?.nanos_per_tick());
    (ticks > 0).then(|| Span::from_nanos((nanos + 999_999) / 1_000_000 * 1_000_000))
}

pub fn counts(counts: Counts) -> (u64, u64, u64, u64) {
    (counts.rows_in, counts.rows_late, counts.rows_rejected, counts.rows_out)
}

fn describe(rows: &[BadRow]) -> Result<RecordBatch> {
    let text = |part: fn(&BadRow) -> Option<&String>| -> ArrayRef {
        Arc::new(rows.iter().map(part).collect::<LargeStringArray>())
    };
    let lines: Int64Array = rows.iter().map(|bad| bad.line.map(u64::cast_signed)).collect();
    let columns = [
        ("source", text(|bad| Some(&bad.source))),
        ("line", Arc::new(lines)),
        ("column", text(|bad| bad.column.as_ref())),
        ("value", text(|bad| bad.value.as_ref())),
        ("reason", text(|bad| Some(&bad.reason))),
        ("row", text(|bad| Some(&bad.row))),
    ];
    Ok(RecordBatch::try_from_iter_with_nullable(columns.map(|(name, column)| (name, column, true)))?)
}

/// The columns of rejected rows.
#[pyfunction]
fn no_bad_rows() -> Result<PyTable> {
    Ok(PyTable::empty(describe(&[])?.schema_ref()))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Burst>()?;
    module.add_class::<Standing>()?;
    module.add_function(wrap_pyfunction!(no_bad_rows, module)?)
}
