//! Stores for disjoint sets of keys or slices, which threads work on side by side.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, TryLockError};
use std::time::Duration;

use super::layout::Layout;
use super::store::{Outcome, Share, Store, Work};
use crate::error::{Error, Result};
use crate::operator::turn::YIELDS;

/// Each lane takes its tasks in order, but any thread may do them. So a thread that would wait for an earlier turn
/// helps it instead, and a large window fires on all cores.
pub struct Lanes {
    lanes: Vec<Lane>,
    pub layout: Layout,
}

struct Lane {
    store: Mutex<Box<dyn Store>>,
    tasks: Mutex<VecDeque<Task>>,
}

struct Task {
    work: Arc<Work>,
    share: Share,
    done: Ticket,
}

/// Where a lane will leave the outcome of a chunk.
pub type Ticket = Arc<Mutex<Option<Result<Outcome>>>>;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Lane {
    /// Does the next task, if there is one.
    fn serve(&self, store: &mut Box<dyn Store>) -> bool {
        let Some(task) = lock(&self.tasks).pop_front() else { return false };
        let outcome = store.push(&task.work, task.share);
        *lock(&task.done) = Some(outcome);
        true
    }
}

impl Lanes {
    pub fn new(stores: Vec<Box<dyn Store>>, layout: Layout) -> Self {
        Self {
            lanes: stores.into_iter().map(|store| Lane { store: Mutex::new(store), tasks: Mutex::default() }).collect(),
            layout,
        }
    }

    pub fn len(&self) -> usize {
        self.lanes.len()
    }

    pub fn stores(&self) -> impl Iterator<Item = MutexGuard<'_, Box<dyn Store>>> {
        self.lanes.iter().map(|lane| lock(&lane.store))
    }

    /// Queues a share of `work` for each lane. Chunks must be queued in input order.
    pub fn queue(&self, work: &Arc<Work>, shares: Vec<Share>) -> Vec<Ticket> {
        let queued = self.lanes.iter().zip(shares).map(|(lane, share)| {
            let ticket = Ticket::default();
            lock(&lane.tasks).push_back(Task { work: work.clone(), share, done: ticket.clone() });
            ticket
        });
        queued.collect()
    }

    /// Does every task queued so far, on `threads` threads.
    pub fn rush(&self, threads: usize) {
        let drain = |first: usize| {
            self.lanes.iter().skip(first).step_by(threads).for_each(|lane| while lane.serve(&mut lock(&lane.store)) {})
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
    pub fn finish(&self, tickets: Vec<Ticket>, favourite: usize) -> Result<Vec<Outcome>> {
        let order = || (0..self.len()).map(|step| (favourite + step) % self.len());
        let (is_open, mut idle) = (|&index: &usize| lock(&tickets[index]).is_none(), 0);
        while order().any(|index| is_open(&index)) {
            // While the lanes that it needs are busy, it does later turns' tasks in the others.
            let served =
                order().filter(is_open).chain(order()).find_map(|index| match self.lanes[index].store.try_lock() {
                    Ok(mut store) => self.lanes[index].serve(&mut store).then_some(Ok(())),
                    Err(TryLockError::WouldBlock) => None,
                    Err(TryLockError::Poisoned(_)) => Some(Err(Error::Abandoned)),
                });
            idle = if served.transpose()?.is_some() { 0 } else { idle + 1 };
            match idle {
                0 => {}
                1..YIELDS => std::thread::yield_now(),
                _ => std::thread::sleep(Duration::from_micros(100)),
            }
        }
        tickets.iter().filter_map(|ticket| lock(ticket).take()).collect()
    }
}
