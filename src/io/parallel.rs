//! A few pieces of work shared among threads.

use std::sync::{Mutex, PoisonError};

use crate::error::Result;

/// Applies `work` to each item on up to `threads` threads, the caller's included. Results keep the items' order.
pub fn map<T: Send, U: Send>(items: Vec<T>, threads: usize, work: impl Fn(T) -> Result<U> + Sync) -> Result<Vec<U>> {
    let helpers = threads.min(items.len()).saturating_sub(1);
    let mut results: Vec<_> = items.iter().map(|_| None).collect();
    let queue = Mutex::new(items.into_iter().zip(&mut results));
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    let drain = || std::iter::from_fn(next).for_each(|(item, result)| *result = Some(work(item)));
    std::thread::scope(|scope| {
        (0..helpers).for_each(|_| _ = scope.spawn(drain));
        drain();
    });
    drop(queue);
    results.into_iter().flatten().collect()
}
