//! A short stretch of a run, on several threads.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::input::{Inputs, Next};
use super::job::{Job, Taken};
use super::pipeline::Fed;
use crate::error::Result;
use crate::io::Extent;
use crate::operator::Turn;
use crate::time::wall_clock;

/// A burst takes no new morsel after this long, so that its caller can look for signals. Threads wait for
/// each other as it ends, so it is twice as long when nobody waits for results.
const TIME: Duration = Duration::from_millis(50);
/// Nor, when results are handed out as they come, once it has this many.
const ROWS: usize = 256 * 1024;
/// Of several stored sources it reads only the one that is furthest behind, and this many morsels a thread. A count,
/// unlike a time, interleaves them in the same way in every run.
const MORSELS: u64 = 4;

pub struct Burst<'a> {
    job: &'a Job,
    head: Mutex<Head<'a>>,
    /// A turn, but for its number and time.
    pattern: Turn,
    stored: bool,
}

/// What threads draw their turns from.
struct Head<'a> {
    inputs: &'a mut Inputs,
    /// The sources that have not ended, from the lowest watermark up.
    open: Vec<usize>,
    turns: u64,
    limit: Limit,
}

enum Limit {
    Time { deadline: Instant, rows: usize },
    Turn(u64),
    Reached,
}

/// A turn that has been given its input.
struct Ticket {
    next: Next,
    fed: Vec<Fed>,
    turn: Turn,
}

type Numbered<T> = (u64, Result<T>);

impl<'a> Burst<'a> {
    /// A burst whose first turn is `pattern`.
    pub fn new(job: &'a Job, inputs: &'a mut Inputs, pattern: Turn, collecting: bool, longest: Duration) -> Self {
        let (stored, open) = (job.sources.iter().all(|source| source.extent() == Extent::Stored), job.laggards());
        let deadline = Instant::now() + longest.min(if collecting && stored { 2 * TIME } else { TIME });
        let limit = match stored {
            true if open.len() > 1 => Limit::Turn(pattern.number + MORSELS * pattern.threads as u64),
            _ if collecting => Limit::Time { deadline, rows: usize::MAX },
            true => Limit::Time { deadline, rows: ROWS },
            false => Limit::Time { deadline, rows: 1 },
        };
        Self { job, head: Mutex::new(Head { inputs, open, turns: pattern.number, limit }), pattern, stored }
    }

    /// The results of its turns, in order. An input that fits in one morsel starts no thread.
    pub fn run(&self) -> Vec<Result<Taken>> {
        let first = self.draw(0);
        let more = self.head().inputs.readers.iter().any(|reader| reader.progress().is_none_or(|share| share < 1.0));
        let threads = if self.stored && more && self.job.pipeline.is_settled() { self.pattern.threads } else { 1 };
        let mut results = std::thread::scope(|scope| {
            let helpers: Vec<_> = (1..threads).map(|thread| scope.spawn(move || self.work(thread, None))).collect();
            let mut results = self.work(0, first);
            for helper in helpers {
                results.extend(helper.join().unwrap_or_else(|panic| resume_unwind(panic)));
            }
            results
        });
        results.sort_by_key(|(number, _)| *number);
        results.into_iter().map(|(_, result)| result).collect()
    }

    fn head(&self) -> MutexGuard<'_, Head<'a>> {
        self.head.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The next turn, unless the burst is over.
    fn draw(&self, thread: usize) -> Option<Numbered<Ticket>> {
        let head = &mut *self.head();
        if matches!(head.limit, Limit::Reached | Limit::Time { rows: 0, .. }) || self.pattern.failure.has_happened() {
            return None;
        }
        if !self.stored && head.open.len() > 1 {
            head.open = self.job.laggards();
        }
        let (number, next) = (head.turns, head.inputs.next(self.job, &head.open));
        head.turns += 1;
        let goes_on = match head.limit {
            Limit::Time { deadline, .. } => Instant::now() < deadline,
            Limit::Turn(last) => head.turns < last,
            Limit::Reached => false,
        };
        if !goes_on || matches!(next, Err(_) | Ok(Next::End(_))) {
            head.limit = Limit::Reached;
        }
        let fed = head.inputs.silences(self.job);
        let all_silent_for = fed.iter().map(|fed| fed.silence).min().unwrap_or_default();
        let turn = self.pattern.like(number, thread, wall_clock(), all_silent_for);
        Some((number, next.map(|next| Ticket { next, fed, turn })))
    }

    fn work(&self, thread: usize, first: Option<Numbered<Ticket>>) -> Vec<Numbered<Taken>> {
        let tickets = first.into_iter().chain(std::iter::from_fn(|| self.draw(thread)));
        let results = tickets.map(|(number, ticket)| {
            let result = catch_unwind(AssertUnwindSafe(|| self.take(ticket?)));
            match &result {
                Ok(Ok(taken)) if taken.refusal.is_none() => self.count(taken.news()),
                _ => self.pattern.failure.record(number),
            }
            (number, result.unwrap_or_else(|panic| resume_unwind(panic)))
        });
        results.collect()
    }

    fn take(&self, Ticket { next, fed, turn }: Ticket) -> Result<Taken> {
        match next {
            Next::Rows(source, morsel) => self.job.take(Some(source), Some(morsel()?), fed, turn),
            Next::End(source) => self.job.take(Some(source), None, fed, turn),
            Next::Tick => self.job.take(None, None, fed, turn),
        }
    }

    fn count(&self, news: usize) {
        if let Limit::Time { rows, .. } = &mut self.head().limit {
            *rows = rows.saturating_sub(news);
        }
    }
}
