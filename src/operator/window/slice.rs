//! The keys that have rows in one span of time.

use hashbrown::HashMap;

use super::arena::Slots;
use crate::aggregate::Slot;
use crate::keys::{KeyId, NONE, prefetch};

/// A slot for each key. Low ids are looked up in an array, which is stretched over all ids once it would be well used.
#[derive(Default)]
pub struct Slice {
    pub entries: Vec<(KeyId, Slot)>,
    dense: Vec<Slot>,
    sparse: HashMap<KeyId, Slot>,
}

impl Slice {
    #[inline]
    pub fn prefetch(&self, key: KeyId) {
        prefetch(&self.dense, key as usize);
    }

    /// The key's slot if it is quick to find, else [`NONE`].
    #[inline]
    pub fn peek(&self, key: KeyId) -> Slot {
        self.dense.get(key as usize).copied().unwrap_or(NONE)
    }

    /// The key's slot, which is new if it had none. All ids are below `ids`.
    #[inline(always)]
    pub fn slot(&mut self, key: KeyId, ids: usize, slots: &mut Slots) -> Slot {
        self.slot_or(key, ids, || slots.take())
    }

    #[inline(always)]
    pub fn slot_or(&mut self, key: KeyId, ids: usize, new: impl FnOnce() -> Slot) -> Slot {
        if key as usize >= self.dense.len() {
            self.stretch(1, ids);
        }
        let slot = match self.dense.get_mut(key as usize) {
            Some(slot) => slot,
            None => entry(&mut self.sparse, key),
        };
        if *slot == NONE {
            *slot = new();
            self.entries.push((key, *slot));
        }
        *slot
    }

    /// Prepares for up to `more` new keys.
    pub fn expect(&mut self, more: usize, ids: usize) {
        self.entries.reserve(more.saturating_sub(self.entries.len()));
        self.stretch(more, ids);
    }

    fn stretch(&mut self, more: usize, ids: usize) {
        if self.dense.len() < ids && ids <= 16 * (self.entries.len() + more) {
            self.dense.resize(ids, NONE);
            for (key, slot) in self.sparse.drain() {
                self.dense[key as usize] = slot;
            }
        }
    }

    /// Forgets every key, and keeps the memory.
    pub fn clear(&mut self) {
        if self.entries.is_empty() {
            return;
        } else if self.dense.len() <= 16 * self.entries.len() {
            self.dense.fill(NONE);
        } else {
            self.dense.clear();
        }
        self.sparse.clear();
        self.entries.clear();
    }
}

#[inline(never)]
fn entry(sparse: &mut HashMap<KeyId, Slot>, key: KeyId) -> &mut Slot {
    sparse.entry(key).or_insert(NONE)
}
