//! One thread's pass through a job, and the gate that keeps such passes in order.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use arrow_array::RecordBatch;

use crate::error::{Error, Result};
use crate::flow::{BadRow, Chunk};

/// What every stage knows of the present pass, and where it leaves the rows that it turns away.
#[derive(Default)]
pub struct Turn {
    /// Counts from 0. Every stage runs once in every turn.
    pub number: u64,
    /// Processing time, in nanoseconds since the epoch.
    pub now: i64,
    /// Set when a turn has failed, so that later ones stop waiting for it.
    pub abandoned: Arc<AtomicBool>,
    /// Whether inputs are read at the job's own pace, so that a step may wait for the slowest.
    pub paced: bool,
    pub late: Vec<Late>,
    pub rejected: Vec<BadRow>,
}

/// Rows that no window would still take.
pub struct Late {
    pub rows: RecordBatch,
    /// How much more delay would have kept them all.
    pub shortfall: Duration,
    /// Whether the user has been handed them already.
    pub handled: bool,
}

impl Turn {
    /// Reports `rows` of `chunk` as late.
    pub fn report_late(&mut self, chunk: &Chunk, rows: &[u32], nanos_per_tick: i64) -> Result<()> {
        let behind = rows.iter().map(|&row| chunk.marks.at(row as usize).abs_diff(chunk.times[row as usize]));
        if let Some(ticks) = behind.max() {
            let shortfall = Duration::from_nanos(ticks.saturating_add(1).saturating_mul(nanos_per_tick as u64));
            self.late.push(Late { rows: chunk.take(rows)?.batch, shortfall, handled: false });
        }
        Ok(())
    }
}

/// State that turns use one at a time, in order. Every turn must [`pass`](Self::pass) exactly once.
pub struct Turnstile<T> {
    next: AtomicU64,
    state: Mutex<T>,
    moved: Condvar,
}

impl<T> Turnstile<T> {
    /// Waits are mostly shorter than a sleep and a wake-up would be.
    const SPINS: u32 = 2_000;

    /// A turnstile whose first turn is `first`.
    pub fn new(state: T, first: u64) -> Self {
        Self { next: AtomicU64::new(first), state: Mutex::new(state), moved: Condvar::new() }
    }

    /// Runs `work` once all earlier turns have passed.
    pub fn pass<R>(&self, turn: &mut Turn, work: impl FnOnce(&mut T, &mut Turn) -> Result<R>) -> Result<R> {
        let waiting = || self.next.load(Ordering::Acquire) != turn.number;
        (0..Self::SPINS).take_while(|_| waiting()).for_each(|_| std::hint::spin_loop());
        let mut state = self.peek();
        while waiting() {
            if turn.abandoned.load(Ordering::Acquire) {
                return Err(Error::Abandoned);
            }
            state = self.moved.wait_timeout(state, Duration::from_millis(5)).unwrap_or_else(PoisonError::into_inner).0;
        }
        let result = work(&mut state, turn)?;
        self.next.fetch_add(1, Ordering::Release);
        drop(state);
        self.moved.notify_all();
        Ok(result)
    }

    /// The state as it is between turns.
    pub fn peek(&self) -> MutexGuard<'_, T> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
