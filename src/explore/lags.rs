//! How far behind the newest time so far each row arrives.

use std::sync::Arc;
use std::time::Duration;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_array::{RecordBatch, UInt64Array};
use arrow_schema::{DataType, Field, Schema};

use super::{check_bounded, may_be_untimed, timed};
use crate::bail;
use crate::error::Result;
use crate::flow::{Chunk, Needs, Shape, batch_of};
use crate::operator::stateless;
use crate::plan::{Bound, EventTime, Node, Plan, Step, WindowStep};
use crate::time::Span;

/// The lags of a stream's rows, in microseconds, rounded up.
pub struct Lags {
    rows: usize,
    /// Those above zero, ascending.
    behind: Vec<u64>,
}

impl Lags {
    /// A plan whose results [`new`](Self::new) takes.
    ///
    /// A row's lag is measured from the watermark that it would meet with no delay. So rows that a filter drops have
    /// moved it, and after a union it is the slowest input's, just as in the job whose delay is being chosen.
    pub fn plan(plan: &Plan) -> Result<Plan> {
        check_bounded(plan, "lateness()")?;
        without_delay(plan)?.then(Measure { needs_all: may_be_untimed(plan) })
    }

    pub fn new(results: &[RecordBatch]) -> Self {
        let all = results.iter().flat_map(|batch| batch.column(0).as_primitive::<UInt64Type>().values());
        let mut behind: Vec<_> = all.copied().filter(|&lag| lag > 0).collect();
        behind.sort_unstable();
        Self { rows: results.iter().map(RecordBatch::num_rows).sum(), behind }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn disordered(&self) -> usize {
        self.behind.len()
    }

    /// The smallest delay whose [`share_within`](Self::share_within) is at least `share`.
    pub fn delay_for(&self, share: f64) -> Result<Duration> {
        if !(0.0..=1.0).contains(&share) {
            bail!(Plan, "a share is from 0 to 1, such as 0.99, got {share}");
        }
        let enough = self.behind.partition_point(|&lag| self.share_within(Duration::from_micros(lag)) < share);
        let needs_none = self.share_within(Duration::ZERO) >= share;
        Ok(Duration::from_micros(if needs_none { 0 } else { self.behind[enough] }))
    }

    pub fn share_within(&self, delay: Duration) -> f64 {
        let beyond = self.behind.len() - self.behind.partition_point(|&lag| u128::from(lag) <= delay.as_micros());
        if beyond == 0 { 1.0 } else { (self.rows - beyond) as f64 / self.rows as f64 }
    }
}

/// `plan` with its watermark right at the newest time. Steps before a window stay, as they decide its results.
fn without_delay(plan: &Plan) -> Result<Plan> {
    let Node::Step { step, inputs } = plan.node() else { return Ok(plan.clone()) };
    if let Some(time) = plan.last_step::<EventTime>() {
        return inputs[0].then(EventTime { delay: Some(Span::ZERO), strict: true, idle: None, ..time.clone() });
    }
    match plan.last_step::<WindowStep>() {
        Some(_) => Ok(plan.clone()),
        None => Plan::step(step.clone(), inputs.iter().map(without_delay).collect::<Result<_>>()?),
    }
}

struct Measure {
    needs_all: bool,
}

impl Step for Measure {
    fn describe(&self) -> String {
        "lateness()".into()
    }

    fn bind(&self, inputs: &[Shape], _wanted: &Needs) -> Result<Bound> {
        let (mut stages, input) = timed(&inputs[0], Some(Span::ZERO))?;
        let schema = Arc::new(Schema::new(vec![Field::new("lag", DataType::UInt64, false)]));
        let (shape, tick) = (Shape::untimed(schema.clone(), false), input.time_base()?.nanos_per_tick() as u64);
        let micros = move |ticks: u64| if tick < 1_000 { ticks.div_ceil(1_000 / tick) } else { ticks * (tick / 1_000) };
        stages.push(stateless(move |chunk, _| {
            let lag = |(row, &time): (usize, &i64)| micros(chunk.marks.at(row).max(time).abs_diff(time));
            let lags = UInt64Array::from_iter_values(chunk.times.iter().enumerate().map(lag));
            Ok(Chunk { batch: batch_of(schema.clone(), vec![Arc::new(lags)], chunk.len())?, ..chunk })
        }));
        Ok(Bound { stages, shape, learns_schema: false })
    }

    fn needs(&self, _input: usize, _wanted: &Needs) -> Needs {
        Needs { all: self.needs_all, ..Needs::default() }
    }

    fn is_order_sensitive(&self) -> bool {
        true
    }
}
