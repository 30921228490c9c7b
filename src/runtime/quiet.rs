//! Which rows an iterator may hold back, because nobody could tell.

use std::any::Any;

use super::job::Job;
use super::part::Part;
use crate::flow::Progress;
use crate::io::Quiet;
use crate::plan::{Assign, EventTime, RestoreTime};
use crate::time::{DAWN, nanos_per};

/// The rows that can neither fire a window nor be late, if the job is one window over its source's own times.
pub fn quiet_rows(job: &Job) -> Option<Quiet> {
    let [_, clock, later @ ..] = &job.pipeline.parts[..] else { return None };
    let time = clock.plan.last_step::<EventTime>().filter(|time| time.reading.format.is_none())?;
    let retimes = |part: &Part| {
        part.step().is_some_and(|step| (step as &dyn Any).is::<Assign>() || (step as &dyn Any).is::<RestoreTime>())
    };
    let mut others = later.iter().filter(|part| !part.is_row_wise() || retimes(part));
    let (Some((_, window)), None) = (others.next()?.window(), others.next()) else { return None };
    let (timing, watermark) = (clock.outline()?.timing.as_ref()?, clock.watermark());
    let (due, nanos) =
        (window.next_firing(watermark)?, |ticks| i128::from(ticks) * i128::from(timing.base.nanos_per_tick()));
    let times = match timing.progress {
        Progress::AtEnd => i128::MIN..i128::MAX,
        _ if watermark == DAWN || time.reading.input_tz.is_some() => return None,
        _ => nanos(watermark + 1)..nanos(due) + time.delay?.duration().ok()?.as_nanos() as i128,
    };
    Some(Quiet { column: time.column.clone(), nanos_per_unit: time.reading.unit.map(nanos_per), times })
}
