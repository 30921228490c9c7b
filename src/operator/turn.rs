//! One thread's pass through a job, and the gate that keeps such passes in order.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use arrow_array::{ArrayRef, RecordBatch};

use crate::error::{Error, Result};
use crate::flow::{BadRow, Chunk, Partitions};

/// How often a thread that waits for another yields before it sleeps. Most waits are shorter than a wake-up would be.
pub(super) const YIELDS: u32 = 1_000;

/// What every stage knows of the present pass, and where it leaves the rows that it turns away.
#[derive(Default)]
pub struct Turn {
    /// Counts from 0 for each step, which runs once in every turn.
    pub number: u64,
    /// Counts from 0 for the whole job.
    pub sequence: u64,
    /// Which of how many threads is taking it.
    pub thread: usize,
    pub threads: usize,
    /// Processing time, in nanoseconds since the epoch.
    pub now: i64,
    /// Whether that is moved by hand, and is not the real clock.
    pub stepped: bool,
    pub failure: Arc<Failure>,
    /// Whether inputs are read at the job's own pace, so that a step may wait for the slowest.
    pub paced: bool,
    /// For how long the sources of the present step have been silent, and all of the job's.
    pub silent_for: Duration,
    pub all_silent_for: Duration,
    /// The partitions that the present step's rows come from, until a step has given them a watermark.
    pub partitions: Option<Partitions>,
    /// Times that the watermark is moved to by hand, one to an array.
    pub forced: Vec<ArrayRef>,
    pub bad_rows: BadRows,
    pub late: Vec<Late>,
    pub rejected: Vec<BadRow>,
}

/// Which rows of a chunk go on when some are bad.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum BadRows {
    /// All the good ones.
    Skip,
    /// Those before the first, so that the results due by then come out before the error.
    #[default]
    StopAtFirst,
    /// None, so that the job is as it was.
    RefuseAll,
}

/// The earliest turn that has failed. Later ones stop waiting for it.
pub struct Failure(AtomicU64);

impl Default for Failure {
    fn default() -> Self {
        Self(AtomicU64::new(u64::MAX))
    }
}

impl Failure {
    pub fn record(&self, sequence: u64) {
        self.0.fetch_min(sequence, Ordering::Release);
    }

    pub fn has_happened(&self) -> bool {
        self.precedes(u64::MAX)
    }

    fn precedes(&self, sequence: u64) -> bool {
        self.0.load(Ordering::Acquire) < sequence
    }
}

/// Rows that no window would still take.
pub struct Late {
    pub rows: RecordBatch,
    /// How much more delay would have kept them all.
    pub shortfall: Duration,
    /// Which part of the pipeline turned them away.
    pub part: usize,
    /// Whether the user has been handed them already.
    pub handled: bool,
}

impl Turn {
    /// Another turn of the same job.
    pub fn like(&self, number: u64, thread: usize, now: i64, all_silent_for: Duration) -> Self {
        let Self { threads, paced, bad_rows, .. } = *self;
        Self {
            number,
            sequence: number,
            thread,
            threads,
            now,
            failure: self.failure.clone(),
            paced,
            all_silent_for,
            bad_rows,
            ..Self::default()
        }
    }

    /// Reports the `bad` rows of `chunk`, which ascend, each with what is wrong in `column`. Gives those that go on.
    pub fn reject(&mut self, chunk: &Chunk, column: usize, mut bad: Vec<(u32, String)>) -> Result<Chunk> {
        let mut skipped = bad.iter().map(|(row, _)| *row).peekable();
        let kept: Vec<_> = match self.bad_rows {
            BadRows::Skip => (0..chunk.len() as u32).filter(|row| skipped.next_if_eq(row).is_none()).collect(),
            BadRows::StopAtFirst => (0..skipped.next().unwrap_or(chunk.len() as u32)).collect(),
            BadRows::RefuseAll => Vec::new(),
        };
        if self.bad_rows != BadRows::Skip {
            bad.truncate(1);
        }
        self.rejected.extend(bad.into_iter().map(|(row, reason)| chunk.bad_row(row as usize, column, reason)));
        chunk.take(&kept)
    }

    /// Puts all but the first `earlier` reports of late rows down to `part`.
    pub fn blame(&mut self, earlier: usize, part: usize) {
        self.late[earlier..].iter_mut().for_each(|late| late.part = part);
    }

    /// Reports `rows` of `chunk` as late.
    pub fn report_late(&mut self, chunk: &Chunk, rows: &[u32], nanos_per_tick: i64) -> Result<()> {
        let behind = rows.iter().map(|&row| chunk.marks.at(row as usize).abs_diff(chunk.times[row as usize]));
        if let Some(ticks) = behind.max() {
            let shortfall = Duration::from_nanos(ticks.saturating_add(1).saturating_mul(nanos_per_tick as u64));
            self.late.push(Late { rows: chunk.take(rows)?.batch, shortfall, part: 0, handled: false });
        }
        Ok(())
    }
}

/// State that turns use one at a time, in order. Every turn must [`pass`](Self::pass) exactly once.
pub struct Turnstile<T> {
    next: AtomicU64,
    state: Mutex<T>,
    /// How many threads wait on `moved`. It changes only under the lock.
    sleepers: AtomicU64,
    moved: Condvar,
}

impl<T> Turnstile<T> {
    pub fn new(state: T) -> Self {
        Self { next: AtomicU64::new(0), state: Mutex::new(state), sleepers: AtomicU64::new(0), moved: Condvar::new() }
    }

    /// Runs `work` once all earlier turns have passed.
    pub fn pass<R>(&self, turn: &mut Turn, work: impl FnOnce(&mut T, &mut Turn) -> Result<R>) -> Result<R> {
        let waiting = || self.next.load(Ordering::Acquire) != turn.number;
        (0..YIELDS).take_while(|_| waiting()).for_each(|_| std::thread::yield_now());
        let mut state = self.peek();
        while waiting() {
            if turn.failure.precedes(turn.sequence) {
                return Err(Error::Abandoned);
            }
            self.sleepers.fetch_add(1, Ordering::Relaxed);
            state = self.moved.wait_timeout(state, Duration::from_millis(5)).unwrap_or_else(PoisonError::into_inner).0;
            self.sleepers.fetch_sub(1, Ordering::Relaxed);
        }
        let result = work(&mut state, turn)?;
        self.next.fetch_add(1, Ordering::Release);
        if self.sleepers.load(Ordering::Relaxed) > 0 {
            self.moved.notify_all();
        }
        Ok(result)
    }

    /// The state as it is between turns.
    pub fn peek(&self) -> MutexGuard<'_, T> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
