//! A few pieces of work shared among threads.

use std::sync::{Mutex, PoisonError};

use arrow_array::RecordBatch;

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

/// The rows of `batches` in groups of `rows`, and then the rest. Nothing is copied.
pub fn groups(batches: &[RecordBatch], rows: usize) -> Vec<Vec<RecordBatch>> {
    let (mut groups, mut room): (Vec<Vec<RecordBatch>>, _) = (Vec::new(), 0);
    for batch in batches {
        let mut start = 0;
        while start < batch.num_rows() {
            if room == 0 {
                groups.push(Vec::new());
                room = rows;
            }
            let (length, last) = (room.min(batch.num_rows() - start), groups.len() - 1);
            groups[last].push(batch.slice(start, length));
            (start, room) = (start + length, room - length);
        }
    }
    groups
}
