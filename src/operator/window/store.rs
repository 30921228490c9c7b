//! What the window stage asks of a store.

use std::sync::Arc;

use arrow_buffer::Buffer;

use super::fired::Fired;
use super::partial::Partial;
use super::saved::Saved;
use super::slicing::Slicing;
use crate::aggregate::Input;
use crate::error::Result;
use crate::flow::{Chunk, Rows, State};
use crate::keys::{BLOCK, Hand, KeyId, KeyList, KeyTable, Keys, Upcoming};
use crate::time::END;
use crate::window::Window;

/// The open windows of one lane of keys.
pub trait Store: Send {
    /// Takes this lane's share of a chunk's rows, and follows the chunk's watermark to its end.
    fn push(&mut self, work: &Work, share: Share) -> Result<Outcome>;

    /// Appends to `state`, which all lanes share.
    fn save(&self, state: &mut State) -> Result<()>;

    /// Takes up the `rows` of a table that [`save`](Self::save) wrote under `name`.
    fn load(&mut self, name: &str, saved: &Saved, rows: &[u32]) -> Result<()>;

    /// Takes up all else. Windows up to `watermark` have fired.
    fn resume(&mut self, state: &State, watermark: i64) -> Result<()>;

    /// No timer that it has now is due before the watermark reaches this.
    fn next_timer(&self) -> i64 {
        END
    }

    /// Visits each key's windows that hold rows and have yet to close.
    fn open_windows(&self, visit: &mut dyn FnMut(&KeyList, KeyId, &[Window]));
}

/// A chunk, ready for every lane.
pub struct Work {
    pub chunk: Chunk,
    pub keys: Keys,
    pub inputs: Vec<Input>,
    pub first_arrival: u64,
    pub now: i64,
    /// As [`Turn::stepped`](crate::operator::Turn::stepped).
    pub stepped: bool,
    /// Each row's session gap, if a function gives them.
    pub gaps: Vec<i64>,
    pub slicing: Slicing,
}

impl Work {
    pub fn number(&mut self, first_arrival: u64) {
        self.first_arrival = first_arrival;
        self.inputs.iter_mut().for_each(|input| input.first_arrival = first_arrival);
    }
}

/// One lane's rows of a chunk.
#[derive(Default)]
pub struct Share {
    /// `None` for every row.
    pub rows: Option<Vec<u32>>,
    /// The key codes of `rows`, if dealing them out has given them.
    pub codes: Option<Vec<u64>>,
    /// Stands for `rows`, if they have been aggregated already. Lanes that share it each have some slices' numbers.
    pub partial: Option<(Arc<Partial>, Vec<u32>)>,
    /// Further rows, which arrived after some of their windows had fired.
    pub stragglers: Vec<u32>,
    /// Stands for all of the above, for a store that takes its rows a slice at a time.
    pub by_slice: Vec<(Window, Hand)>,
}

impl Share {
    pub fn rows(&self, chunk: &Chunk) -> Rows<'_> {
        self.rows.as_deref().map_or(Rows::Range(0..chunk.len()), Rows::Picked)
    }

    /// Walks the rows a block at a time, giving each block's key ids.
    pub fn interned<'a>(&'a self, work: &'a Work) -> Interned<'a, impl Iterator<Item = Rows<'a>>> {
        let rows = self.rows(&work.chunk);
        let (ids, mut columns) = (vec![0; rows.len().min(BLOCK)], Vec::<(Buffer, usize)>::new());
        for array in work.inputs.iter().filter(|_| rows.len() > BLOCK).filter_map(|input| input.arguments.first()) {
            let Some(width) = array.data_type().primitive_width() else { continue };
            let values = array.to_data().buffers()[0].clone();
            if columns.iter().all(|(known, _)| !known.ptr_eq(&values)) {
                columns.push((values, width));
            }
        }
        Interned {
            work,
            columns,
            blocks: rows.into_blocks(BLOCK),
            codes: self.codes.as_deref().filter(|_| !work.keys.are_numbered()),
            known: Vec::new(),
            ids,
        }
    }
}

pub struct Interned<'a, I> {
    work: &'a Work,
    /// The aggregates' arguments, each with its width.
    columns: Vec<(Buffer, usize)>,
    blocks: I,
    codes: Option<&'a [u64]>,
    known: Vec<KeyId>,
    ids: Vec<KeyId>,
}

impl<'a, I: Iterator<Item = Rows<'a>>> Interned<'a, I> {
    pub fn next(&mut self, table: &mut KeyTable) -> Option<(Rows<'a>, &[KeyId])> {
        let block = self.blocks.next()?;
        let (keys, ids, mut upcoming) = (&self.work.keys, &mut self.ids[..block.len()], Upcoming::default());
        let next = block.get(block.len() - 1) + 1..block.get(block.len() - 1) + 1 + BLOCK;
        if self.codes.is_none() && next.end <= self.work.chunk.len() {
            keys.announce(next.clone(), &mut upcoming);
            self.columns
                .iter()
                .for_each(|(values, width)| upcoming.add(values.get(next.start * width..next.end * width)));
            upcoming.add(self.work.chunk.times.get(next));
        }
        match self.codes.as_mut().and_then(|codes| codes.split_off(..block.len())) {
            Some(codes) => table.intern_coded(keys, &block, codes, &upcoming, ids),
            None => table.intern_block(keys, &block, &mut self.known, &upcoming, ids),
        }
        Some((block, ids))
    }
}

#[derive(Default)]
pub struct Outcome {
    pub fired: Vec<Fired>,
    /// Rows that no window would take.
    pub late: Vec<u32>,
}
