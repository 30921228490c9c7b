//! Picks out the rows of a chunk that have missed one of their aligned windows.

use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};

use super::slicing::Slicing;
use crate::flow::{Chunk, Rows};
use crate::keys::BLOCK;
use crate::time::{DAWN, END};
use crate::window::Grid;

/// A row that arrives before any of its windows has fired is *on time*, and can be added before the chunk's first
/// firing whatever its place. Nearly all rows are, and a block's oldest time mostly shows that all of it is.
#[derive(Default)]
pub struct Sorted {
    /// `None` for every row.
    pub on_time: Option<BooleanBuffer>,
    /// Rows that some window will still take.
    pub stragglers: Vec<u32>,
    pub late: Vec<u32>,
}

impl Sorted {
    pub fn all_on_time(chunk: &Chunk) -> Self {
        Self { on_time: chunk.mask.clone(), ..Self::default() }
    }
}

/// Slices the rows of `chunk`, of which there are some, and sorts them by how far behind they are.
pub fn sort_rows(chunk: &Chunk, grid: &Grid, lateness: i64) -> (Slicing, Sorted) {
    let times = &chunk.times[..];
    let first = grid.first_window(times[0]);
    let has_gaps = grid.next_window(first).start > first.end;
    let (mut oldest, mut newest, mut doubtful) = (END, DAWN, Vec::new());
    for (index, &(least, most)) in chunk.marks.extremes(times).iter().enumerate() {
        let (rows, before) = (index * BLOCK..times.len().min((index + 1) * BLOCK), newest);
        (oldest, newest) = (oldest.min(least), newest.max(most));
        let ceiling = chunk.marks.ceiling(times, rows.end - 1, newest);
        if least <= ceiling
            && (has_gaps || grid.first_window(least).last_tick() <= ceiling)
            && !chunk.marks.are_all_ahead(times, rows.clone(), before)
        {
            doubtful.push(rows);
        }
    }
    let slicing = Slicing::new(grid, times, oldest, newest);
    if doubtful.is_empty() {
        return (slicing, Sorted::all_on_time(chunk));
    }

    // For each slice, the watermarks at which its first window fires and its last expires.
    let limits = slicing.slices.iter().map(|slice| match grid.last_window(slice.start) {
        Some(last) => (grid.first_window(slice.start).last_tick(), Some(last.expiry(lateness))),
        None => (DAWN, None),
    });
    let (limits, mut numbers, mut sorted): (Vec<_>, _, _) = (limits.collect(), [0; BLOCK], Sorted::default());
    let marks = chunk.marks.each();
    for rows in doubtful {
        slicing.find(times, &Rows::Range(rows.clone()), &mut numbers[..rows.len()]);
        for (row, &number) in rows.zip(&numbers) {
            let (mark, (fires, expires)) =
                (marks.map_or(chunk.marks.start(), |marks| marks[row]), limits[number as usize]);
            if fires > mark || chunk.mask.as_ref().is_some_and(|mask| !mask.value(row)) {
                continue;
            }
            match expires {
                Some(expires) if expires > mark => sorted.stragglers.push(row as u32),
                _ if times[row].saturating_add(lateness) <= mark => sorted.late.push(row as u32),
                // In a gap between windows: its slice is dropped unread.
                _ => {}
            }
        }
    }
    if sorted.late.is_empty() && sorted.stragglers.is_empty() {
        return (slicing, Sorted::all_on_time(chunk));
    }
    let mut kept = BooleanBufferBuilder::new(times.len());
    match &chunk.mask {
        Some(mask) => kept.append_buffer(mask),
        None => kept.append_n(times.len(), true),
    }
    sorted.late.iter().chain(&sorted.stragglers).for_each(|&row| kept.set_bit(row as usize, false));
    sorted.on_time = Some(kept.finish());
    (slicing, sorted)
}
