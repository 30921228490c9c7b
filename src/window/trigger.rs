//! When a window fires.
//!
//! A [`Trigger`] describes the rule. Firing when the watermark passes the window's end is the lifecycle's own work;
//! every other reason to fire is decided by a [`Judge`], which keeps its state by pane.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Window;
use crate::bail;
use crate::error::{Error, Result};
use crate::flow::Chunk;
use crate::time::{DAWN, END, Span, TimeBase};

#[derive(Clone)]
pub enum Trigger {
    /// After every so many rows, and never by time.
    Count(u64),
    /// At each multiple of an interval of event time, and at the window's end.
    Continuous(Span),
    /// At each multiple of an interval of the clock, and at the window's end.
    ProcessingTime(Span),
    /// Empties the window whenever the inner trigger fires.
    Purging(Box<Trigger>),
    Custom(Arc<dyn CustomTrigger>),
}

/// A trigger that a user wrote.
pub trait CustomTrigger: Send + Sync {
    fn describe(&self) -> String;

    /// Whether it knows what to do when sessions merge.
    fn merges(&self) -> bool;

    /// Runs `work`, which asks its judge many times, so that what each call needs is set up once.
    fn during(&self, work: &mut dyn FnMut());

    /// A judge with no panes yet. `base` is the unit of windows, watermarks and event-time timers.
    fn start(&self, base: &TimeBase) -> Result<Box<dyn Judge>>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Continue,
    Fire,
    Purge,
    FireAndPurge,
}

impl Verdict {
    pub fn of(fires: bool, purges: bool) -> Self {
        match (fires, purges) {
            (false, false) => Self::Continue,
            (true, false) => Self::Fire,
            (false, true) => Self::Purge,
            (true, true) => Self::FireAndPurge,
        }
    }

    pub fn fires(self) -> bool {
        matches!(self, Self::Fire | Self::FireAndPurge)
    }

    pub fn purges(self) -> bool {
        matches!(self, Self::Purge | Self::FireAndPurge)
    }
}

/// The two kinds of time that a timer can wait for. The clock counts nanoseconds since the epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Domain {
    Event,
    Clock,
}

/// The pane (one key's window) that a judge is asked about, and when.
#[derive(Clone, Copy)]
pub struct Moment {
    /// A small number that is reused once the pane has closed.
    pub pane: u32,
    pub window: Window,
    pub watermark: i64,
    pub now: i64,
    /// Whether a trigger that fires at intervals should do so for each that has passed, and not just once.
    pub catches_up: bool,
}

/// A running trigger. It owns each pane's timers, and the lifecycle asks for the next.
pub trait Judge: Send {
    /// Row `row` of `chunk` has just entered the pane, which may be new.
    fn on_element(&mut self, at: &Moment, chunk: &Chunk, row: usize) -> Result<Verdict>;

    /// Stands for [`on_element`](Self::on_element), and says so, if a further row of an unfinished window can neither
    /// fire the pane nor move its timers.
    fn lets_pass(&mut self, _pane: u32) -> bool {
        false
    }

    /// The timer that [`next_timer`](Self::next_timer) gave is due, and is forgotten.
    fn on_timer(&mut self, at: &Moment, domain: Domain, time: i64) -> Result<Verdict>;

    /// The pane's session has grown, and has swallowed the panes `merged`, if any. They are closed next.
    fn on_merge(&mut self, at: &Moment, merged: &[u32]) -> Result<()>;

    /// The pane's earliest timer, or [`END`] if it has none.
    fn next_timer(&self, pane: u32, domain: Domain) -> i64;

    /// The pane's latest event-time timer that should still fire in the global window at the end of input.
    fn last_timer(&self, _pane: u32) -> i64 {
        DAWN
    }

    /// Drops the pane's state and timers.
    fn close(&mut self, pane: u32);

    /// The pane's state and timers, in a form that later releases must still read.
    fn export(&self, pane: u32) -> Result<Vec<u8>>;

    fn import(&mut self, pane: u32, state: &[u8]) -> Result<()>;
}

impl Trigger {
    fn core(&self) -> &Self {
        if let Self::Purging(inner) = self { inner.core() } else { self }
    }

    pub fn purges(&self) -> bool {
        matches!(self, Self::Purging(_))
    }

    /// Whether windows also fire as they do with no trigger: at their end, and for each row after it.
    pub fn fires_at_end(&self) -> bool {
        matches!(self.core(), Self::Continuous(_) | Self::ProcessingTime(_))
    }

    pub fn goes_by_the_clock(&self) -> bool {
        matches!(self.core(), Self::ProcessingTime(_))
    }

    pub fn needs_event_time(&self) -> bool {
        matches!(self.core(), Self::Continuous(_))
    }

    /// As [`CustomTrigger::during`].
    pub fn during(&self, work: &mut dyn FnMut()) {
        if let Self::Custom(custom) = self.core() { custom.during(work) } else { work() }
    }

    pub fn merges(&self) -> bool {
        if let Self::Custom(custom) = self.core() { custom.merges() } else { true }
    }

    pub fn calls_user(&self) -> bool {
        matches!(self.core(), Self::Custom(_))
    }

    pub fn start(&self, base: &TimeBase) -> Result<Box<dyn Judge>> {
        let rule = match self {
            Self::Purging(inner) => return inner.start(base),
            Self::Custom(custom) => return custom.start(base),
            Self::Count(rows) => Rule::Count(*rows),
            Self::Continuous(interval) => Rule::Every(Domain::Event, interval.ticks(base)?),
            Self::ProcessingTime(interval) => Rule::Every(
                Domain::Clock,
                interval.ticks(&TimeBase { unit: arrow_schema::TimeUnit::Nanosecond, zone: None })?,
            ),
        };
        if let Rule::Count(0) | Rule::Every(_, ..=0) = rule {
            bail!(Plan, "a trigger's count or interval must be positive, got {self}");
        }
        Ok(Box::new(BuiltIn { rule, panes: Vec::new() }))
    }
}

impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Count(rows) => write!(f, "count({rows})"),
            Self::Continuous(interval) => write!(f, "continuous({interval})"),
            Self::ProcessingTime(interval) => write!(f, "processing_time({interval})"),
            Self::Purging(inner) => write!(f, "purging({inner})"),
            Self::Custom(custom) => f.write_str(&custom.describe()),
        }
    }
}

#[derive(Clone, Copy)]
enum Rule {
    Count(u64),
    Every(Domain, i64),
}

struct BuiltIn {
    rule: Rule,
    panes: Vec<Tally>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Tally {
    rows: u64,
    /// The next multiple of the interval. It outlives its timer at the window's end, in case a session grows.
    next: Option<i64>,
    armed: bool,
}

impl BuiltIn {
    fn tally(&mut self, pane: u32) -> &mut Tally {
        if self.panes.len() <= pane as usize {
            self.panes.resize(pane as usize + 1, Tally::default());
        }
        &mut self.panes[pane as usize]
    }

    fn arm(&mut self, at: &Moment, domain: Domain, time: i64) {
        let time = if domain == Domain::Event { time.min(at.window.last_tick()) } else { time };
        *self.tally(at.pane) = Tally { rows: 0, next: Some(time), armed: true };
    }
}

impl Judge for BuiltIn {
    fn on_element(&mut self, at: &Moment, chunk: &Chunk, row: usize) -> Result<Verdict> {
        let rule = self.rule;
        let tally = self.tally(at.pane);
        match rule {
            Rule::Count(rows) => {
                tally.rows = if tally.rows + 1 >= rows { 0 } else { tally.rows + 1 };
                return Ok(Verdict::of(tally.rows == 0, false));
            }
            Rule::Every(domain, interval) if tally.next.is_none() && at.window.last_tick() > at.watermark => {
                let time = if domain == Domain::Event { chunk.times[row] } else { at.now };
                // Flink rounds towards zero here.
                self.arm(at, domain, (time - time % interval).saturating_add(interval));
            }
            Rule::Every(..) => {}
        }
        Ok(Verdict::Continue)
    }

    fn lets_pass(&mut self, pane: u32) -> bool {
        match (self.rule, self.panes.get_mut(pane as usize)) {
            (Rule::Count(rows), Some(tally)) if tally.rows + 1 < rows => {
                tally.rows += 1;
                true
            }
            (Rule::Every(..), Some(tally)) => tally.next.is_some(),
            _ => false,
        }
    }

    fn on_timer(&mut self, at: &Moment, domain: Domain, time: i64) -> Result<Verdict> {
        let Rule::Every(_, interval) = self.rule else { return Ok(Verdict::Continue) };
        let reached = if domain == Domain::Event { at.watermark } else { at.now };
        let skipped = if at.catches_up { 0 } else { reached.saturating_sub(time).max(0) / interval * interval };
        if at.window.last_tick() <= if domain == Domain::Event { time } else { at.watermark } {
            self.tally(at.pane).armed = false;
            return Ok(Verdict::Continue);
        }
        self.arm(at, domain, time.saturating_add(skipped).saturating_add(interval));
        Ok(Verdict::Fire)
    }

    fn on_merge(&mut self, at: &Moment, merged: &[u32]) -> Result<()> {
        let mut sum = *self.tally(at.pane);
        for &pane in merged {
            let other = self.tally(pane);
            sum.rows += other.rows;
            sum.next = sum.next.into_iter().chain(other.next).min();
        }
        *self.tally(at.pane) = Tally { armed: sum.next.is_some(), ..sum };
        Ok(())
    }

    fn next_timer(&self, pane: u32, domain: Domain) -> i64 {
        match (self.rule, self.panes.get(pane as usize)) {
            (Rule::Every(own, _), Some(&Tally { next: Some(time), armed: true, .. })) if own == domain => time,
            _ => END,
        }
    }

    fn close(&mut self, pane: u32) {
        *self.tally(pane) = Tally::default();
    }

    fn export(&self, pane: u32) -> Result<Vec<u8>> {
        postcard::to_stdvec(&self.panes.get(pane as usize).copied().unwrap_or_default()).map_err(damaged)
    }

    fn import(&mut self, pane: u32, state: &[u8]) -> Result<()> {
        *self.tally(pane) = postcard::from_bytes(state).map_err(damaged)?;
        Ok(())
    }
}

fn damaged(error: postcard::Error) -> Error {
    Error::Checkpoint(format!("the state of a trigger is damaged: {error}"))
}
