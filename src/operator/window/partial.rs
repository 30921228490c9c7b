//! Aggregates a chunk by key and slice, on any thread.

use multiversion::multiversion;

use super::spec::Spec;
use super::store::{Share, Work};
use crate::aggregate::{Accumulators, Aggregate, Slot};
use crate::error::Result;
use crate::keys::{BLOCK, KeyId, KeyList, KeyTable};

/// A grid with a slot for each key and slice of a chunk. A row finds its slot by arithmetic, and the store has only
/// the filled slots to merge.
pub struct Partial {
    pub keys: KeyList,
    pub accumulators: Vec<Box<dyn Accumulators>>,
    slices: usize,
    filled: Vec<bool>,
}

impl Partial {
    /// `None` if the grid would have more slots than the rows can pay for.
    pub fn new(spec: &Spec, work: &Work, share: &Share) -> Result<Option<Self>> {
        let (slices, most) = (work.slicing.slices.len(), 2 * share.rows(&work.chunk).len());
        let mut accumulators: Vec<_> = spec.aggregates.iter().map(Aggregate::create).collect();
        let (mut table, mut filled, mut slots) = (KeyTable::roomy(&spec.codec), Vec::new(), [0; BLOCK]);
        let mut blocks = share.interned(work);
        while let Some((rows, ids)) = blocks.next(&mut table) {
            let (size, slots) = (table.capacity() * slices, &mut slots[..ids.len()]);
            if size > most || table.capacity() > most / 8 {
                return Ok(None);
            }
            work.slicing.find(&work.chunk.times, &rows, slots);
            filled.resize(size.next_power_of_two(), false);
            place(ids, slices as Slot, slots, &mut filled);
            for (accumulators, input) in accumulators.iter_mut().zip(&work.inputs) {
                accumulators.grow(size);
                accumulators.add(input, rows.clone(), slots)?;
            }
        }
        filled.truncate(table.capacity() * slices);
        Ok(Some(Self { keys: table.into_keys(), accumulators, slices, filled }))
    }

    /// Lists the keys that have rows in slice number `slice`, and their slots.
    pub fn groups(&self, slice: usize, keys: &mut Vec<KeyId>, slots: &mut Vec<Slot>) {
        keys.resize(self.keys.len() + 1, 0);
        let mut count = 0;
        for (key, &filled) in self.filled.iter().skip(slice).step_by(self.slices).enumerate() {
            keys[count] = key as KeyId;
            count += usize::from(filled);
        }
        keys.truncate(count);
        slots.extend(keys.iter().map(|key| key * self.slices as Slot + slice as Slot));
    }
}

/// Turns each row's slice number into its slot, and marks that in `filled`, whose length is a power of two.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw", "x86_64+avx2"))]
fn place(ids: &[KeyId], slices: Slot, slots: &mut [Slot], filled: &mut [bool]) {
    slots.iter_mut().zip(ids).for_each(|(slot, id)| *slot += id * slices);
    if let Some(mask) = filled.len().checked_sub(1) {
        slots.iter().for_each(|&slot| filled[slot as usize & mask] = true);
    }
}
