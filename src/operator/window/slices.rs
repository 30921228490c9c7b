//! The store for aligned windows of native aggregates.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use hashbrown::HashMap;

use super::arena::Arena;
use super::contents::Contents;
use super::fired::{Cause, Fired, Order, READ_ROWS, Run};
use super::partial::Partial;
use super::saved::{Facts, Saved, Saving};
use super::slice::Slice;
use super::spec::Spec;
use super::stacks::Stacks;
use super::store::{Outcome, Share, Store, Work};
use crate::aggregate::{Op, Slot};
use crate::error::Result;
use crate::flow::{Rows, State};
use crate::keys::{AHEAD, BLOCK, KeyId, KeyList, KeyTable, NONE, missing};
use crate::time::{DAWN, END};
use crate::window::{Grid, Window};

pub struct Slices {
    spec: Arc<Spec>,
    grid: Grid,
    keys: KeyTable,
    arena: Arena,
    /// The place in `pool` of each slice that a window yet to fire may need, by start.
    open: BTreeMap<i64, u32>,
    pool: Vec<Slice>,
    spare: Vec<u32>,
    stacks: Stacks,
    /// Windows that have fired and still allow late rows, by end and start.
    kept: BTreeMap<(i64, i64), Slice>,
    /// How often each slot of `kept` has fired.
    firings: Vec<i64>,
    /// Every window that ends here or before has fired.
    fired_to: i64,
    /// Firings whose results have yet to be read.
    runs: Vec<Run>,
    due: Vec<(KeyId, Slot)>,
    fired: Vec<Fired>,
}

impl Slices {
    pub fn new(spec: Arc<Spec>, grid: Grid) -> Self {
        Self {
            grid,
            keys: KeyTable::new(&spec.codec),
            arena: Arena::new(&spec),
            spec,
            open: BTreeMap::new(),
            pool: Vec::new(),
            spare: Vec::new(),
            stacks: Stacks::default(),
            kept: BTreeMap::new(),
            firings: Vec::new(),
            fired_to: DAWN,
            runs: Vec::new(),
            due: Vec::new(),
            fired: Vec::new(),
        }
    }

    /// The place in the pool of the slice that starts at `start`.
    fn place(&mut self, start: i64) -> u32 {
        *self.open.entry(start).or_insert_with(|| {
            self.spare.pop().unwrap_or_else(|| {
                self.pool.push(Slice::default());
                self.pool.len() as u32 - 1
            })
        })
    }

    /// The place of each of a chunk's slices, where a walk in step with them finds it, and otherwise [`NONE`].
    fn known_places(&self, slices: &[Window]) -> Vec<u32> {
        let mut open = self.open.range(slices.first().map_or(END, |first| first.start)..).peekable();
        let place =
            |slice: &Window| open.next_if(|(start, _)| **start == slice.start).map_or(NONE, |(_, place)| *place);
        slices.iter().map(place).collect()
    }

    fn slot(&mut self, start: i64, key: KeyId) -> Slot {
        let place = self.place(start);
        self.pool[place as usize].slot(key, self.keys.capacity(), &mut self.arena.slots)
    }

    fn absorb(&mut self, work: &Work, partial: &Partial, numbers: &[u32]) -> Result<()> {
        let ids = self.keys.intern(&partial.keys, &Rows::Range(0..partial.key_count));
        let (mut keys, mut from, mut into) = (Vec::new(), Vec::new(), Vec::new());
        let places = self.known_places(&work.slicing.slices);
        for (number, known) in numbers.iter().map(|&number| (number as usize, places[number as usize])) {
            partial.groups(number, &mut keys, &mut from);
            if !keys.is_empty() {
                let place = if known == NONE { self.place(work.slicing.slices[number].start) } else { known };
                let (slice, capacity) = (&mut self.pool[place as usize], self.keys.capacity());
                slice.expect(keys.len(), capacity);
                into.extend(keys.iter().map(|&key| slice.slot(ids[key as usize], capacity, &mut self.arena.slots)));
            }
        }
        self.arena.absorb(&partial.accumulators, &from, &into)
    }

    fn add(&mut self, work: &Work, share: &Share) -> Result<()> {
        let mut known = self.known_places(&work.slicing.slices);
        let (mut blocks, mut places, mut slots) = (share.interned(work), [0; BLOCK], [0; BLOCK]);
        while let Some((rows, ids)) = blocks.next(&mut self.keys) {
            let (places, slots) = (&mut places[..ids.len()], &mut slots[..ids.len()]);
            work.slicing.find(&work.chunk.times, &rows, places);
            for place in places.iter_mut() {
                let number = *place as usize;
                if known[number] == NONE {
                    known[number] = self.place(work.slicing.slices[number].start);
                }
                *place = known[number];
            }
            // As in the key table, a pass that decides nothing lets cache misses overlap.
            let (pool, large) = (&self.pool[..], self.keys.is_large());
            for (at, slot) in slots.iter_mut().enumerate() {
                if let (true, Some(&place), Some(&key)) = (large, places.get(at + 2 * AHEAD), ids.get(at + 2 * AHEAD)) {
                    pool[place as usize].prefetch(key);
                }
                *slot = pool[places[at] as usize].peek(ids[at]);
            }
            for at in missing(slots, &mut [0; BLOCK]).iter().map(|&at| usize::from(at)) {
                slots[at] = self.pool[places[at] as usize].slot(ids[at], self.keys.capacity(), &mut self.arena.slots);
            }
            self.arena.add(&work.inputs, &rows, slots)?;
        }
        Ok(())
    }

    /// Adds rows that all arrived between the same two firings to the windows that will still take them.
    fn add_stragglers(&mut self, work: &Work, rows: &[u32]) -> Result<()> {
        let ids = self.keys.intern(&work.keys, &Rows::Picked(rows));
        let (mut ops, mut runs, mut keys, mut firings) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let (next, mut numbers) = (self.grid.first_window(self.fired_to), vec![0; rows.len()]);
        work.slicing.find(&work.chunk.times, &Rows::Picked(rows), &mut numbers);
        let mut places = HashMap::new();
        for ((&row, key), number) in rows.iter().zip(ids).zip(numbers) {
            let (time, mark) = (work.chunk.times[row as usize], work.chunk.marks.at(row as usize));
            let oldest_kept = (self.spec.lateness > 0)
                .then(|| self.grid.first_window(time.max(mark.saturating_sub(self.spec.lateness).saturating_add(1))));
            let windows = std::iter::successors(oldest_kept, |window| Some(self.grid.next_window(*window)));
            for window in windows.take_while(|window| window.start <= time && window.last_tick() <= mark) {
                let kept = self.kept.entry((window.end, window.start)).or_default();
                let (known, slot) = (kept.entries.len(), kept.slot(key, self.keys.capacity(), &mut self.arena.slots));
                self.firings.resize(self.arena.slots.count(), 0);
                let count = &mut self.firings[slot as usize];
                *count = if kept.entries.len() > known { 1 } else { *count + 1 };
                ops.extend([Op::Add { row, slot }, Op::Emit { slot }]);
                runs.push(Run::of(Order::new(mark, Cause::Row, row.into(), window), 1));
                keys.push(key);
                firings.push(*count - 1);
            }
            if next.start <= time {
                let start = work.slicing.slices[number as usize].start;
                let place = *places.entry(number).or_insert_with(|| self.place(start));
                let slot = self.pool[place as usize].slot(key, self.keys.capacity(), &mut self.arena.slots);
                ops.push(Op::Add { row, slot });
                ops.extend(self.stacks.repair(key, start, &mut self.arena).map(|slot| Op::Add { row, slot }));
            }
        }
        if let Some(values) = self.arena.play(&work.inputs, &ops, 0, runs.len())? {
            self.fired.push(Fired { runs, keys: self.keys.keys().picked(keys), values, firings, sorted: true });
        }
        Ok(())
    }

    /// Fires the windows that `mark` has reached, and frees what no later row can enter.
    fn advance(&mut self, mark: i64) -> Result<()> {
        while let Some((&start, &place)) = self.open.first_key_value() {
            let window = self.grid.first_window(start.max(self.fired_to));
            if window.start > start || self.fired_to == END {
                let slice = &mut self.pool[place as usize];
                self.arena.release(slice.entries.iter().map(|&(_, slot)| slot));
                slice.clear();
                self.spare.push(place);
                self.open.pop_first();
            } else if window.last_tick() <= mark {
                self.fire(window, place, !window.is_expired(self.spec.lateness, mark))?;
                self.fired_to = window.end;
            } else {
                break;
            }
        }
        self.fired_to = self.fired_to.max(mark.saturating_add(1));
        if self.open.is_empty() {
            self.stacks.reset(&mut self.arena);
        }
        let expired = |&(end, start): &(i64, i64)| Window { start, end }.is_expired(self.spec.lateness, mark);
        while let Some(kept) = self.kept.first_entry().filter(|kept| expired(kept.key())) {
            self.arena.release(kept.remove().entries.into_iter().map(|(_, slot)| slot));
        }
        self.read()
    }

    /// Fires `window`, whose oldest slice is at `place`.
    fn fire(&mut self, window: Window, place: u32, keeps: bool) -> Result<()> {
        let overlaps = self.grid.overlaps();
        if overlaps {
            let stacked = self.spec.is_compact() && self.grid.next_window(window).start > window.start;
            let slices = |from, to: i64| {
                self.open
                    .range(from..to.max(from))
                    .map(|(&start, &place)| (start, &self.pool[place as usize].entries[..]))
            };
            self.stacks.advance(window, stacked, self.keys.capacity(), &mut self.arena, slices);
        }
        let count = if overlaps { self.stacks.keys.len() } else { self.pool[place as usize].entries.len() };
        if self.spec.sorts(count) {
            match overlaps {
                true if std::mem::replace(&mut self.stacks.sorted, true) => {}
                true => self.keys.sort(&mut self.stacks.keys, |key| *key),
                false => self.keys.sort(&mut self.pool[place as usize].entries, |(key, _)| *key),
            }
            self.emit(window, place, 0..count, keeps);
        } else {
            // Read in pieces of its own, which stay in cache and need no interleaving with other lanes' pieces.
            for first in (0..count).step_by(READ_ROWS) {
                self.read()?;
                self.emit(window, place, first..count.min(first + READ_ROWS), keeps);
            }
        }
        if !overlaps {
            self.pool[place as usize].clear();
        }
        if self.spec.sorts(count) && self.due.len() < READ_ROWS { Ok(()) } else { self.read() }
    }

    /// Lists some of the firing window's `keys` to be read.
    fn emit(&mut self, window: Window, place: u32, keys: Range<usize>, keeps: bool) {
        let first = self.due.len();
        self.runs.push(Run::at_end(window, keys.len()));
        if self.grid.overlaps() {
            self.due
                .extend(self.stacks.keys[keys].iter().map(|&key| (key, self.stacks.combined(key, &mut self.arena))));
        } else {
            self.due.extend_from_slice(&self.pool[place as usize].entries[keys]);
        }
        if keeps {
            self.keep(window, first, 1);
        } else {
            self.arena.release(self.due[first..].iter().map(|&(_, slot)| slot));
        }
    }

    /// Holds the slots that are due, from `first` on, for late rows of `window`.
    fn keep(&mut self, window: Window, first: usize, firings: i64) {
        let (kept, ids) = (self.kept.entry((window.end, window.start)).or_default(), self.keys.capacity());
        kept.expect(self.due.len() - first, ids);
        self.firings.resize(self.arena.slots.count(), 0);
        for &(key, slot) in &self.due[first..] {
            kept.slot_or(key, ids, || slot);
            self.firings[slot as usize] = firings;
        }
    }

    fn read(&mut self) -> Result<()> {
        let slots: Vec<_> = self.due.iter().map(|&(_, slot)| slot).collect();
        if let Some(values) = self.arena.settle(&slots)? {
            let keys = self.keys.keys().picked(self.due.drain(..).map(|(key, _)| key));
            self.fired.push(Fired {
                runs: std::mem::take(&mut self.runs),
                keys,
                values,
                firings: Vec::new(),
                sorted: true,
            });
        }
        Ok(())
    }
}

impl Store for Slices {
    fn push(&mut self, work: &Work, share: Share) -> Result<Outcome> {
        match &share.partial {
            Some((partial, numbers)) => self.absorb(work, partial, numbers)?,
            None => self.add(work, &share)?,
        }
        let (marks, mut stragglers) = (&work.chunk.marks, &share.stragglers[..]);
        while let Some(&row) = stragglers.first() {
            self.advance(marks.at(row as usize))?;
            let next_firing = self.grid.first_window(self.fired_to).last_tick();
            let (group, rest) =
                stragglers.split_at(stragglers.partition_point(|&row| marks.at(row as usize) < next_firing).max(1));
            self.add_stragglers(work, group)?;
            stragglers = rest;
        }
        self.advance(marks.end())?;
        if self.keys.wants_sweep() {
            let entries = self.pool.iter().chain(self.kept.values()).flat_map(|slice| &slice.entries);
            self.keys.sweep(entries.map(|&(key, _)| key).chain(self.stacks.keys.iter().copied()));
        }
        Ok(Outcome { fired: std::mem::take(&mut self.fired), late: Vec::new() })
    }

    fn save(&self, state: &mut State) -> Result<()> {
        let (mut slices, mut panes) = (Saving::default(), Saving::default());
        for (&start, &place) in &self.open {
            let span = self.grid.slice(start);
            self.pool[place as usize]
                .entries
                .iter()
                .for_each(|&(key, slot)| slices.push(key, slot, span, Facts::default()));
        }
        for (&(end, start), kept) in &self.kept {
            for &(key, slot) in &kept.entries {
                panes.push(
                    key,
                    slot,
                    Window { start, end },
                    Facts { firings: self.firings[slot as usize], filled: true, ..Facts::default() },
                );
            }
        }
        slices.finish(state, Saved::SLICES, &self.spec, &self.keys, &self.arena)?;
        panes.finish(state, Saved::PANES, &self.spec, &self.keys, &self.arena)
    }

    fn load(&mut self, name: &str, saved: &Saved, rows: &[u32]) -> Result<()> {
        let mut slots = Vec::new();
        for (key, &row) in self.keys.intern(&saved.keys, &Rows::Picked(rows)).into_iter().zip(rows) {
            let window = saved.window(row);
            let slot = if name == Saved::SLICES { self.slot(window.start, key) } else { self.arena.slots.take() };
            if name == Saved::PANES {
                self.due.push((key, slot));
                self.keep(window, 0, saved.facts(row).firings);
                self.due.clear();
            }
            slots.push(slot);
        }
        self.arena.import(&saved.states, rows, &slots)
    }

    fn resume(&mut self, _state: &State, watermark: i64) -> Result<()> {
        self.fired_to = watermark.saturating_add(1);
        Ok(())
    }

    fn open_windows(&self, visit: &mut dyn FnMut(&KeyList, KeyId, &[Window])) {
        for (&(end, start), kept) in &self.kept {
            kept.entries.iter().for_each(|&(key, _)| visit(self.keys.keys(), key, &[Window { start, end }]));
        }
        let mut seen_to = vec![self.fired_to; self.keys.capacity()];
        for (&start, &place) in &self.open {
            let windows: Vec<_> = self.grid.windows_of(start).collect();
            for &(key, _) in &self.pool[place as usize].entries {
                let unseen = &windows[windows.partition_point(|window| window.end <= seen_to[key as usize])..];
                seen_to[key as usize] = unseen.last().map_or(seen_to[key as usize], |window| window.end);
                visit(self.keys.keys(), key, unseen);
            }
        }
    }
}
