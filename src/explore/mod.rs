//! The per-row work behind the ways to look at a stream: its lateness, its timeline, and its latest results.

mod lags;
mod latest;
mod trace;

pub use lags::Lags;
pub use latest::latest;
pub use trace::Trace;

use crate::bail;
use crate::error::Result;
use crate::flow::{Needs, Shape};
use crate::io::Extent;
use crate::operator::Stage;
use crate::plan::{EventTime, Node, Plan, Step};
use crate::time::Span;

fn check_bounded(plan: &Plan, call: &str) -> Result<()> {
    for (plan, _) in plan.nodes() {
        if let Node::Source(source) = plan.node()
            && source.extent() == Extent::Live
        {
            bail!(Plan, "{call} needs a bounded stream, and {} is live; try it on a saved sample", source.name());
        }
    }
    Ok(())
}

/// The stages that give `input` an event time with `delay`, if it has none, and its shape after them.
fn timed(input: &Shape, delay: Option<Span>) -> Result<(Vec<Box<dyn Stage>>, Shape)> {
    if input.timing.is_some() {
        return Ok((Vec::new(), input.clone()));
    }
    let [column] = EventTime::candidates(&input.schema)[..] else {
        bail!(Plan, "it is not clear which column holds the time; call with_event_time(column) first");
    };
    let step = EventTime { delay, strict: true, ..EventTime::of(column) };
    let bound = step.bind(std::slice::from_ref(input), &Needs::everything())?;
    Ok((bound.stages, bound.shape))
}

/// Whether `plan` may lack an event time, so that [`timed`] needs its columns to find one.
fn may_be_untimed(plan: &Plan) -> bool {
    plan.shape().is_none_or(|shape| shape.timing.is_none())
}
