//! Where a job is cut, and where its input is.

use std::any::Any;

use crate::bail;
use crate::error::Result;
use crate::io::{Extent, Section};
use crate::plan::{EventTime, ProcessingTime, WindowStep};
use crate::runtime::job::Job;
use crate::runtime::part::Part;
use crate::window::Trigger;

/// A larger split would make a task's parcels large, and its repetition slow.
const SPLIT_BYTES: u64 = 256 << 20;

/// The steps after one source that many workers can share.
pub struct Front {
    /// The parts that each split goes through by itself, from the source on.
    pub chain: Vec<usize>,
    /// The one of them that moves the watermark.
    pub clock: Option<usize>,
    /// The window that follows them.
    pub window: Option<usize>,
}

impl Front {
    pub fn all(job: &Job) -> Result<Vec<Self>> {
        if let Some(source) = job.sources.iter().find(|source| source.extent() != Extent::Stored) {
            let name = source.name();
            bail!(
                Plan,
                "workers need input that they can read again, and {name} is not; write it to files, or leave out engine="
            );
        }
        if job.pipeline.parts.iter().any(goes_by_the_clock) {
            bail!(
                Plan,
                "workers share no clock, so they cannot go by processing time; use event time, or leave out engine="
            );
        }
        Ok(job.pipeline.leaves.iter().map(|&leaf| Self::after(&job.pipeline.parts, leaf)).collect())
    }

    fn after(parts: &[Part], leaf: usize) -> Self {
        let (mut front, mut timed) = (Self { chain: vec![leaf], clock: None, window: None }, false);
        while parts[front.end()].readers == 1
            && let Some(next) = parts.iter().position(|part| part.inputs == [front.end()])
        {
            match parts[next].plan.last_step::<EventTime>() {
                Some(time) if !std::mem::replace(&mut timed, true) => front.clock = time.delay.map(|_| next),
                None if parts[next].is_row_wise() => {}
                _ => return Self { window: parts[next].plan.last_step::<WindowStep>().map(|_| next), ..front },
            }
            front.chain.push(next);
        }
        front
    }

    /// Its last part.
    pub fn end(&self) -> usize {
        self.window.unwrap_or(self.chain[self.chain.len() - 1])
    }
}

fn goes_by_the_clock(part: &Part) -> bool {
    let trigger = part.plan.last_step::<WindowStep>().and_then(|window| window.trigger.as_ref());
    trigger.is_some_and(Trigger::goes_by_the_clock)
        || part.step().is_some_and(|step| (step as &dyn Any).is::<ProcessingTime>())
}

/// Consecutive sections of a source, for one task.
pub struct Split<'a> {
    pub source: usize,
    /// Its place among the source's splits.
    pub number: u64,
    pub is_last: bool,
    /// One of what [`Worker::splits`](super::Worker::splits) gave.
    pub sections: &'a [u8],
    /// What [`Worker::survey`](super::Worker::survey) gave, if the first rows have proved a poor guide to the types.
    pub types: Option<&'a [u8]>,
}

/// About `count` stretches of equal size, or more if they would be large. There is always one.
pub fn group(sections: &[Section], count: u64) -> Vec<&[Section]> {
    let size = sections.iter().map(|section| section.bytes).sum::<u64>().div_ceil(count).clamp(1, SPLIT_BYTES);
    let mut before = 0;
    let groups = sections.chunk_by(|section, _| {
        before += section.bytes;
        (before - section.bytes) / size == before / size
    });
    if sections.is_empty() { vec![sections] } else { groups.collect() }
}
