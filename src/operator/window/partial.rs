//! Aggregates a chunk by key and slice, on any thread.

use arrow_buffer::BooleanBuffer;
use multiversion::multiversion;

use super::spec::Spec;
use super::store::{Share, Work};
use crate::aggregate::{Accumulators, Aggregate, Slot};
use crate::error::Result;
use crate::flow::set_rows;
use crate::keys::{BLOCK, KeyId, KeyTable, Keys};

/// A grid with a slot for each key and slice of a chunk. A row finds its slot by arithmetic, and the store has only
/// the filled slots to merge.
pub struct Partial {
    pub keys: Keys,
    pub key_count: usize,
    pub accumulators: Vec<Box<dyn Accumulators>>,
    /// A key has `copies` slots for each of `slices`.
    slices: usize,
    copies: usize,
    filled: Vec<bool>,
}

impl Partial {
    /// The rows in `mask`, or all, which are likely to have so many `keys`. `None` if the grid would have more slots
    /// than they can pay for.
    pub fn new(spec: &Spec, work: &Work, mask: Option<&BooleanBuffer>, keys: usize) -> Result<Option<Self>> {
        let count = mask.map_or(work.chunk.len(), BooleanBuffer::count_set_bits);
        let compact = spec.is_compact();
        // Rows are read much faster in a run, so unless most are left out, those go to a slice that is never read.
        let diverting = mask.filter(|_| 3 * count > work.chunk.len() && compact);
        let share = Share { rows: mask.filter(|_| diverting.is_none()).map(set_rows), ..Share::default() };
        let (slices, most) = (work.slicing.slices.len() + usize::from(diverting.is_some()), 2 * count);
        let words = diverting.map(|mask| Vec::from_iter(mask.bit_chunks().iter_padded()));
        let mut accumulators: Vec<_> = spec.aggregates.iter().map(Aggregate::create).collect();
        let (mut table, mut filled, mut slots) =
            (KeyTable::with_capacity(&spec.codec, keys.max(count / 64)), Vec::new(), [0; BLOCK]);
        let shown =
            |all: &[Box<dyn Accumulators>]| all.iter().zip(&work.inputs).find_map(|(it, input)| it.filled(input));
        let marks_slots = shown(&accumulators).is_none();
        let (mut blocks, mut copies) = (share.interned(work), 0);
        while let Some((rows, ids)) = blocks.next(&mut table) {
            // Each add to a slot waits for the one before, so the rows of very few keys take turns among several.
            if copies == 0 {
                copies = if compact && table.capacity() <= 2 && 64 * slices < count { 4 } else { 1 };
            }
            let (size, slots) = (table.capacity() * slices * copies, &mut slots[..ids.len()]);
            if size > most || table.capacity() > most / 8 {
                return Ok(None);
            }
            work.slicing.find(&work.chunk.times, &rows, slots);
            words.iter().for_each(|words| divert(&words[rows.get(0) / 64..], slices as Slot - 1, slots));
            filled.resize(if marks_slots { size.next_power_of_two() } else { 0 }, false);
            place(ids, slices as Slot, copies as Slot, slots, &mut filled);
            for (accumulators, input) in accumulators.iter_mut().zip(&work.inputs) {
                accumulators.grow(size);
                accumulators.add(input, rows.clone(), slots)?;
            }
        }
        let mut filled = shown(&accumulators).unwrap_or(filled);
        filled.truncate(table.capacity() * slices * copies);
        Ok(Some(Self {
            key_count: table.capacity(),
            keys: table.into_keys().into(),
            accumulators,
            slices,
            copies,
            filled,
        }))
    }

    /// Lists the keys that have rows in slice number `slice`, perhaps with repeats, and appends their slots.
    pub fn groups(&self, slice: usize, keys: &mut Vec<KeyId>, slots: &mut Vec<Slot>) {
        keys.resize(self.key_count * self.copies + 1, 0);
        let mut count = 0;
        for (copy, &filled) in self.filled.iter().skip(slice).step_by(self.slices).enumerate() {
            keys[count] = copy as KeyId;
            count += usize::from(filled);
        }
        keys.truncate(count);
        slots.extend(keys.iter().map(|copy| copy * self.slices as Slot + slice as Slot));
        keys.iter_mut().for_each(|copy| *copy >>= self.copies.trailing_zeros());
    }
}

/// Gives the slice number `aside` to each row whose bit in `kept` is clear.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw", "x86_64+avx2"))]
fn divert(kept: &[u64], aside: Slot, numbers: &mut [Slot]) {
    for (numbers, kept) in numbers.chunks_mut(32).zip(kept.iter().flat_map(|word| [*word as u32, (word >> 32) as u32]))
    {
        numbers
            .iter_mut()
            .zip(0..)
            .for_each(|(number, bit)| *number = if kept >> bit & 1 == 1 { *number } else { aside });
    }
}

/// Turns each row's slice number into its slot, and marks that in `filled`, whose length is a power of two or 0.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw", "x86_64+avx2"))]
fn place(ids: &[KeyId], slices: Slot, copies: Slot, slots: &mut [Slot], filled: &mut [bool]) {
    for (at, (slot, id)) in slots.iter_mut().zip(ids).enumerate() {
        *slot += (id << copies.trailing_zeros() | at as Slot & (copies - 1)) * slices;
    }
    if let Some(mask) = filled.len().checked_sub(1) {
        slots.iter().for_each(|&slot| filled[slot as usize & mask] = true);
    }
}
