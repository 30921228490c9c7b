//! Stores for disjoint sets of keys, which threads work on side by side.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::store::{Outcome, Share, Store, Work};
use crate::error::{Error, Result};

/// Each lane takes its tasks in order, but any thread may do them. So a thread that would wait for an earlier turn
/// helps it instead, and a large window fires on all cores.
pub struct Lanes(Vec<Lane>);

struct Lane {
    store: Mutex<Box<dyn Store>>,
    tasks: Mutex<VecDeque<Task>>,
}

struct Task {
    work: Arc<Work>,
    share: Share,
    done: Sender<Result<Outcome>>,
}

/// Where each lane will leave the outcome of a chunk.
pub type Tickets = Vec<Receiver<Result<Outcome>>>;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Lane {
    /// Does the next task, if there is one.
    fn serve(&self, store: &mut Box<dyn Store>) -> bool {
        let Some(task) = lock(&self.tasks).pop_front() else { return false };
        // Its owner has only gone if the run has failed.
        task.done.send(store.push(&task.work, task.share)).ok();
        true
    }
}

impl Lanes {
    pub fn new(stores: Vec<Box<dyn Store>>) -> Self {
        Self(stores.into_iter().map(|store| Lane { store: Mutex::new(store), tasks: Mutex::default() }).collect())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn stores(&self) -> impl Iterator<Item = MutexGuard<'_, Box<dyn Store>>> {
        self.0.iter().map(|lane| lock(&lane.store))
    }

    /// Queues a share of `work` for each lane. Chunks must be queued in input order.
    pub fn queue(&self, work: &Arc<Work>, shares: Vec<Share>) -> Tickets {
        let queued = self.0.iter().zip(shares).map(|(lane, share)| {
            let (done, ticket) = channel();
            lock(&lane.tasks).push_back(Task { work: work.clone(), share, done });
            ticket
        });
        queued.collect()
    }

    /// Does every task queued so far, on `threads` threads.
    pub fn rush(&self, threads: usize) {
        let drain = |first: usize| {
            self.0.iter().skip(first).step_by(threads).for_each(|lane| while lane.serve(&mut lock(&lane.store)) {})
        };
        std::thread::scope(|scope| {
            for thread in 1..threads {
                scope.spawn(move || drain(thread));
            }
            drain(0);
        });
    }

    /// Works until every lane has done the task that `tickets` are for. Lane `favourite` is tried first, so that a
    /// thread tends to find its store still in cache.
    pub fn finish(&self, tickets: Tickets, favourite: usize) -> Result<Vec<Outcome>> {
        let mut outcomes: Vec<_> = tickets.iter().map(|_| None).collect();
        loop {
            let mut waiting = Vec::new();
            for index in (0..self.len()).map(|step| (favourite + step) % self.len()) {
                if outcomes[index].is_none() {
                    outcomes[index] = tickets[index].try_recv().ok().transpose()?;
                    waiting.extend(outcomes[index].is_none().then_some(index));
                }
            }
            let Some(&first) = waiting.first() else { return Ok(outcomes.into_iter().flatten().collect()) };
            let free = waiting.iter().find_map(|&index| Some((index, self.0[index].store.try_lock().ok()?)));
            let (index, mut store) = match free {
                Some(free) => free,
                None => (first, self.0[first].store.lock().map_err(|_| Error::Abandoned)?),
            };
            match tickets[index].try_recv() {
                Ok(outcome) => outcomes[index] = Some(outcome?),
                Err(_) => _ = self.0[index].serve(&mut store),
            }
        }
    }
}
