//! Counts of distinct values in frames. Merging sets would cost as much as a frame is long; counting does not.

use arrow_array::{Int64Array, RecordBatch};
use hashbrown::HashMap;
use hashbrown::hash_map::Entry;

use super::frames::{Log, Move};
use crate::aggregate::Slot;
use crate::error::Result;
use crate::keys::{KeyId, KeyTable, NONE};
use crate::operator::chains::Keying;
use crate::operator::held::{attach, detach};

pub(super) struct Tally {
    values: Keying,
    table: KeyTable,
    /// The value of the row in each slot, or [`NONE`] if it is null.
    by_slot: Vec<KeyId>,
    /// How often each value is in each key's frame.
    times: HashMap<(KeyId, KeyId), u32>,
    by_key: Vec<i64>,
}

impl Tally {
    pub fn new(values: Keying) -> Self {
        let table = KeyTable::new(&values.codec);
        Self { values, table, by_slot: Vec::new(), times: HashMap::new(), by_key: Vec::new() }
    }

    pub fn replay(&mut self, batch: &RecordBatch, log: &Log) -> Result<Int64Array> {
        if self.table.wants_sweep() {
            self.table.sweep(self.by_slot.iter().copied().filter(|&value| value != NONE));
        }
        let values = self.values.ids(batch, &mut self.table)?;
        let nulls = self.values.nulls(batch, 0..self.values.values.len())?;
        let mut counts = Vec::with_capacity(batch.num_rows());
        for &change in log.moves.iter().flatten() {
            match change {
                Move::Enter { row, .. } if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row as usize)) => {}
                Move::Enter { key, slot, row } => self.enter(key, slot, values[row as usize]),
                Move::Leave { key, slot } => self.leave(key, slot),
                Move::Answer { key } => counts.push(self.by_key.get(key as usize).copied().unwrap_or(0)),
            }
        }
        Ok(counts.into())
    }

    fn enter(&mut self, key: KeyId, slot: Slot, value: KeyId) {
        self.by_slot.resize(self.by_slot.len().max(slot as usize + 1), NONE);
        self.by_key.resize(self.by_key.len().max(key as usize + 1), 0);
        self.by_slot[slot as usize] = value;
        let times = self.times.entry((key, value)).or_default();
        self.by_key[key as usize] += i64::from(*times == 0);
        *times += 1;
    }

    fn leave(&mut self, key: KeyId, slot: Slot) {
        let value = self.by_slot.get_mut(slot as usize).map_or(NONE, |value| std::mem::replace(value, NONE));
        if let Entry::Occupied(mut times) = self.times.entry((key, value)) {
            *times.get_mut() -= 1;
            if *times.get() == 0 {
                times.remove();
                self.by_key[key as usize] -= 1;
            }
        }
    }

    /// The values of those of `entries` that have one, each with its position among them.
    pub fn save(&self, entries: &[(KeyId, Slot)]) -> Result<RecordBatch> {
        let value = |slot: Slot| self.by_slot.get(slot as usize).copied().filter(|&value| value != NONE);
        let present = entries.iter().zip(0..).filter_map(|(&(_, slot), position)| Some((value(slot)?, position)));
        let (values, positions): (Vec<_>, Vec<i64>) = present.unzip();
        attach(&self.values.export(&self.table, &values)?, positions.into())
    }

    pub fn load(&mut self, saved: &[RecordBatch], entries: &[(KeyId, Slot)]) -> Result<()> {
        for mut batch in saved.iter().cloned() {
            let positions = detach(&mut batch)?;
            let values = self.values.import(&mut self.table, &[batch])?;
            let entries = positions.iter().filter_map(|&position| entries.get(position as usize));
            entries.zip(values).for_each(|(&(key, slot), value)| self.enter(key, slot, value));
        }
        Ok(())
    }
}
