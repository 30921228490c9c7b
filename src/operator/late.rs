//! Turning away rows that are behind the watermark.

use super::Turn;
use crate::error::Result;
use crate::flow::Chunk;
use crate::time::{DAWN, END};

/// Whether every row of `chunk` is ahead of the watermark that it meets.
pub fn is_ahead(chunk: &Chunk) -> bool {
    let (times, marks) = (&chunk.times[..], &chunk.marks);
    let cover = |(oldest, newest): (i64, i64), &(least, most): &(i64, i64)| (oldest.min(least), newest.max(most));
    let (oldest, newest) = marks.extremes(times).iter().fold((END, DAWN), cover);
    chunk.is_empty()
        || oldest > marks.ceiling(times, times.len() - 1, newest)
        || marks.are_all_ahead(times, 0..times.len(), DAWN)
        || marks.each().is_some_and(|each| times.iter().zip(each).fold(true, |all, (time, mark)| all & (time > mark)))
}

/// Reports the rows of `chunk` that are `late`, given their time and the watermark that they meet, and drops them.
pub fn drop_late(chunk: Chunk, tick: i64, turn: &mut Turn, late: impl Fn(i64, i64) -> bool) -> Result<Chunk> {
    if is_ahead(&chunk) {
        return Ok(chunk);
    }
    let is_late = |&row: &u32| {
        let (time, mark) = (chunk.times[row as usize], chunk.marks.at(row as usize));
        time <= mark && late(time, mark)
    };
    let late: Vec<_> = (0..chunk.len() as u32).filter(is_late).collect();
    set_aside(chunk, &late, tick, turn)
}

/// Reports the `late` rows of `chunk`, which ascend, and gives the others.
pub fn set_aside(chunk: Chunk, late: &[u32], tick: i64, turn: &mut Turn) -> Result<Chunk> {
    if late.is_empty() {
        return Ok(chunk);
    }
    turn.report_late(&chunk, late, tick)?;
    let mut late = late.iter().peekable();
    chunk.take(&(0..chunk.len() as u32).filter(|row| late.next_if_eq(&row).is_none()).collect::<Vec<_>>())
}
