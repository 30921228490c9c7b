//! Combines slices into overlapping windows, at a cost that does not grow with the overlap.

use std::collections::VecDeque;

use super::arena::Arena;
use crate::aggregate::Slot;
use crate::keys::{KeyId, NONE};
use crate::time::DAWN;
use crate::window::Window;

/// Two-Stacks for all keys at once. A window is cut at `middle`. For the slices before it, each key has the
/// combination from each slice up to the cut, so the oldest leaves by being dropped, and nothing is subtracted. The
/// slices after it are combined as they come. Once the window's start passes the cut, all is built anew.
///
/// The cut leaves the newest quarter of a window after it: a row that is a little late then costs one more add.
#[derive(Default)]
pub struct Stacks {
    /// By key: the combination before the cut and the one after it, or [`NONE`].
    halves: Vec<[Slot; 2]>,
    /// The keys that have either.
    pub keys: Vec<KeyId>,
    /// Whether `keys` has gained none since it was sorted.
    pub sorted: bool,
    /// For each slice before the cut, its start, and its keys with the combination that follows theirs.
    front: VecDeque<(i64, Vec<(KeyId, Slot)>)>,
    /// From the cut to the end of the last window. `None` if all must be built anew.
    back: Option<Window>,
}

type Entries<'a> = (i64, &'a [(KeyId, Slot)]);

impl Stacks {
    /// Moves on to `window`. `slices` gives the start and entries of each slice that starts in a span. With `stacked`
    /// off nothing is kept before the cut, as suits windows whose start stays put, and states that grow.
    pub fn advance<'a, I>(
        &mut self,
        window: Window,
        stacked: bool,
        ids: usize,
        arena: &mut Arena,
        slices: impl Fn(i64, i64) -> I,
    ) where
        I: DoubleEndedIterator<Item = Entries<'a>>,
    {
        self.halves.resize(ids.max(self.halves.len()), [NONE; 2]);
        let back = match self.back {
            Some(back) if window.start <= back.start => {
                self.evict(window.start, arena);
                back
            }
            _ => {
                self.reset(arena);
                let middle = if stacked {
                    window.end.saturating_sub_unsigned(window.end.abs_diff(window.start) / 4)
                } else {
                    window.start
                };
                slices(window.start, middle).rev().for_each(|slice| self.stack(slice, arena));
                Window { start: middle, end: middle }
            }
        };
        for &(key, slot) in slices(back.end, window.end).flat_map(|(_, entries)| entries) {
            let into = self.after_cut(key, arena);
            arena.merge(slot, into);
        }
        self.back = Some(Window { end: window.end, ..back });
    }

    fn stack(&mut self, (start, entries): Entries, arena: &mut Arena) {
        let stacked = entries.iter().map(|&(key, slot)| {
            let combined = arena.slots.take();
            let following = std::mem::replace(&mut self.halves[key as usize][0], combined);
            arena.merge(slot, combined);
            match following {
                NONE => self.keys.push(key),
                _ => arena.merge(following, combined),
            }
            (key, following)
        });
        let stacked = stacked.collect();
        self.front.push_front((start, stacked));
    }

    fn evict(&mut self, before: i64, arena: &mut Arena) {
        let mut emptied = false;
        while let Some((_, entries)) = self.front.pop_front_if(|(start, _)| *start < before) {
            arena.release(entries.into_iter().map(|(key, following)| {
                emptied |= following == NONE;
                std::mem::replace(&mut self.halves[key as usize][0], following)
            }));
        }
        if emptied {
            self.keys.retain(|&key| self.halves[key as usize] != [NONE; 2]);
        }
    }

    #[inline]
    fn after_cut(&mut self, key: KeyId, arena: &mut Arena) -> Slot {
        let halves = &mut self.halves[key as usize];
        if halves[1] == NONE {
            if halves[0] == NONE {
                self.keys.push(key);
                self.sorted = false;
            }
            halves[1] = arena.slots.take();
        }
        halves[1]
    }

    /// Gives up every combination.
    pub fn reset(&mut self, arena: &mut Arena) {
        self.evict(i64::MAX, arena);
        arena.release(self.keys.drain(..).map(|key| std::mem::replace(&mut self.halves[key as usize][1], NONE)));
        (self.back, self.sorted) = (None, false);
    }

    /// A new slot with all of `key`'s rows in the present window.
    #[inline]
    pub fn combined(&self, key: KeyId, arena: &mut Arena) -> Slot {
        let result = arena.slots.take();
        self.halves[key as usize].into_iter().filter(|&half| half != NONE).for_each(|half| arena.merge(half, result));
        result
    }

    /// The slot that must also take a row just added to the slice at `start`, if that slice is combined already.
    pub fn repair(&mut self, key: KeyId, start: i64, arena: &mut Arena) -> Option<Slot> {
        let back = self.back.unwrap_or(Window { start: DAWN, end: DAWN });
        if start < back.start {
            self.back = None;
        }
        self.halves.resize(self.halves.len().max(key as usize + 1), [NONE; 2]);
        back.contains(start).then(|| self.after_cut(key, arena))
    }
}
