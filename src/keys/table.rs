//! Dense ids for keys.

use std::hint::select_unpredictable;

use arrow_buffer::BooleanBuffer;
use multiversion::multiversion;

use super::column::{Form, Keys};
use super::long::{have_bytes, same};
use super::order::{sort_by_rank, suits_ranks};
use super::{AHEAD, BLOCK, KeyCodec, KeyId, KeyList, NONE, Upcoming, missing, mix, prefetch};
use crate::flow::{Rows, set_rows};

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Entry {
    code: u64,
    id: KeyId,
}

const VACANT: Entry = Entry { code: u64::MAX, id: NONE };

/// Gives each key a small number, and gives that number to another key once a [sweep](Self::sweep) finds it unused.
///
/// A block of rows is looked up in two passes. The first tries each key's home entry and has no branches, so the
/// processor overlaps its cache misses; only what is left is probed one by one. A general table cannot split so.
pub struct KeyTable {
    entries: Vec<Entry>,
    keys: KeyList,
    null: KeyId,
    free: Vec<KeyId>,
    /// How many keys there may be before a sweep is worth its cost.
    sweep_at: usize,
    /// How many entries a key has while the table is small. With many, nearly every key is at home.
    spread: usize,
    /// Whether many of the last block's keys were new, so that the first pass would be in vain.
    churns: bool,
    /// Each key's place in sorted order. Empty when out of date.
    ranks: Vec<u32>,
}

impl KeyTable {
    const FEWEST_TO_SWEEP: usize = 4096;
    /// So many entries stay in cache.
    const CACHED: usize = 1 << 14;

    pub fn new(codec: &KeyCodec) -> Self {
        Self::with_capacity(codec, 0)
    }

    /// A table that has no need to grow for so many `keys`.
    pub fn with_capacity(codec: &KeyCodec, keys: usize) -> Self {
        Self::spread_out(codec, keys, 16)
    }

    /// The same for keys that are each looked up only a few times, which would not repay a nearly empty table.
    pub fn short_lived(codec: &KeyCodec, keys: usize) -> Self {
        let mut table = Self::spread_out(codec, keys, 4);
        table.keys.codes.reserve(keys + keys / 8);
        Self { churns: true, ..table }
    }

    fn spread_out(codec: &KeyCodec, keys: usize, spread: usize) -> Self {
        Self {
            entries: vec![VACANT; Self::size_for(keys, spread)],
            keys: KeyList::new(codec.has_bytes()),
            null: NONE,
            free: Vec::new(),
            sweep_at: Self::FEWEST_TO_SWEEP,
            spread,
            churns: false,
            ranks: Vec::new(),
        }
    }

    /// One more than the greatest id given out.
    pub fn capacity(&self) -> usize {
        self.keys.len()
    }

    /// Whether it has outgrown the cache.
    pub fn is_large(&self) -> bool {
        self.entries.len() > Self::CACHED
    }

    /// The keys, by id.
    pub fn keys(&self) -> &KeyList {
        &self.keys
    }

    pub fn into_keys(self) -> KeyList {
        self.keys
    }

    /// The id of each of `rows`.
    pub fn intern(&mut self, keys: &Keys, rows: &Rows) -> Vec<KeyId> {
        let (mut ids, mut known) = (vec![0; rows.len()], Vec::new());
        for (block, ids) in rows.blocks(BLOCK).zip(ids.chunks_mut(BLOCK)) {
            self.intern_block(keys, &block, &mut known, &Upcoming::default(), ids);
        }
        ids
    }

    /// As [`intern`](Self::intern), for at most a [`BLOCK`] of rows. `known` remembers a dictionary's ids from one
    /// block of `keys` to the next, and starts empty.
    pub fn intern_block(
        &mut self,
        keys: &Keys,
        rows: &Rows,
        known: &mut Vec<KeyId>,
        upcoming: &Upcoming,
        ids: &mut [KeyId],
    ) {
        match &keys.form {
            Form::Same if keys.nulls.is_none() && self.capacity() == 1 && self.free.is_empty() => ids.fill(0),
            Form::Dictionary { indices, values, size, .. } if keys.are_numbered() => {
                known.resize(*size, NONE);
                match (rows, &known[..]) {
                    (Rows::Range(rows), known) => {
                        upcoming.during(ids, &indices[rows.clone()], |id, index| *id = known[index as usize])
                    }
                    (_, known) => rows.gather(indices, ids, |index| known[index as usize]),
                }
                if ids.contains(&NONE) {
                    for &at in missing(ids, &mut [0; BLOCK]) {
                        let (row, mut code) = (rows.get(at.into()), [0]);
                        let index = indices[row] as usize;
                        if known[index] == NONE && !keys.is_null(row) {
                            values.codes(&Rows::Range(index..index + 1), &mut code);
                            known[index] = self.find_or_insert(code[0], Some(values.bytes(index)));
                        }
                        ids[usize::from(at)] = known[index];
                    }
                }
                self.mend_nulls(keys, rows, ids);
            }
            _ => {
                let codes = &mut [0; BLOCK][..ids.len()];
                keys.codes(rows, codes);
                self.intern_coded(keys, rows, codes, upcoming, ids);
            }
        }
    }

    /// As [`intern_block`](Self::intern_block), with the codes that [`Keys::deal`] gave.
    pub fn intern_coded(&mut self, keys: &Keys, rows: &Rows, codes: &[u64], upcoming: &Upcoming, ids: &mut [KeyId]) {
        // The first rows show whether the keys repeat.
        if self.keys.is_empty() && !self.churns && ids.len() > 64 {
            self.intern_coded(keys, &rows.slice(0..64), &codes[..64], upcoming, &mut ids[..64]);
        }
        let (mut found, known) = ([0; BLOCK], self.len());
        let any_long = self.keys.is_long(find_homes(codes, self.shift(), ids));
        let mut left = if self.churns || known == 0 {
            found.iter_mut().zip(0..ids.len() as u16).for_each(|(place, at)| *place = at);
            ids.len()
        } else {
            self.look_near_homes(codes, upcoming, ids, &mut found)
        };
        if keys.nulls.is_some() {
            for index in 0..std::mem::take(&mut left) {
                found[left] = found[index];
                left += usize::from(!keys.is_null(rows.get(found[index].into())));
            }
        }
        let mut rest = &mut found[..left];
        while !rest.is_empty() {
            let (done, added) = self.enter(codes, rest, ids);
            self.keys.set_each(&rest[..added], ids, codes, any_long.then_some((keys, rows)));
            self.make_room();
            rest = &mut rest[done..];
        }
        self.churns = 4 * (self.len() - known) > ids.len();
        if any_long && self.len() - known < ids.len() {
            self.compare_bytes(keys, rows, codes, ids);
        }
        self.mend_nulls(keys, rows, ids);
    }

    /// Turns homes into the ids of the codes that are there or just past. Lists the others in `left`, and counts them.
    #[inline(always)]
    fn look_near_homes(&self, codes: &[u64], upcoming: &Upcoming, ids: &mut [KeyId], left: &mut [u16; BLOCK]) -> usize {
        let (entries, shift, large) = (&self.entries[..], self.shift(), self.is_large());
        let at_home = |home: u32, code: u64| {
            let entry = entries[home as usize];
            select_unpredictable({ entry.code } == code, entry.id, NONE)
        };
        if large {
            for (at, &code) in codes.iter().enumerate() {
                ids.get(at + 2 * AHEAD).inspect(|&&home| prefetch(entries, home as usize));
                ids[at] = at_home(ids[at], code);
            }
        } else {
            upcoming.during(ids, codes, |id, code| *id = at_home(*id, code));
        }
        let mut count = missing(ids, left).len();
        for distance in 1..=1 + 2 * u32::from(large) {
            for index in 0..std::mem::take(&mut count) {
                let at = usize::from(left[index]);
                ids[at] =
                    at_home(((mix(codes[at]) >> shift) as u32 + distance) & (entries.len() as u32 - 1), codes[at]);
                left[count] = at as u16;
                count += usize::from(ids[at] == NONE);
            }
        }
        count
    }

    /// Finds or enters the codes at `positions` until the table is full, and moves the positions of the new ones to
    /// the front. Says how many it has done, and how many were new.
    fn enter(&mut self, codes: &[u64], positions: &mut [u16], ids: &mut [KeyId]) -> (usize, usize) {
        let (room, shift, fresh) = (self.limit() + 1 - self.len(), self.shift(), self.capacity());
        if positions.len() == ids.len() {
            find_homes(codes, shift, ids);
        } else {
            positions.iter().map(|&at| usize::from(at)).for_each(|at| ids[at] = (mix(codes[at]) >> shift) as u32);
        }
        let (entries, free) = (&mut self.entries[..], &self.free[..]);
        let (done, added) = match free.len() {
            0 => enter(entries, codes, positions, ids, room, |added| (fresh + added) as KeyId),
            top => enter(entries, codes, positions, ids, room.min(top), |added| free[top - 1 - added]),
        };
        self.free.truncate(self.free.len().saturating_sub(added));
        if added > 0 {
            self.ranks.clear();
        }
        (done, added)
    }

    /// Mends `ids` where a long key has only the same hash as another.
    fn compare_bytes(&mut self, keys: &Keys, rows: &Rows, codes: &[u64], ids: &mut [KeyId]) {
        const FEW: usize = 128;
        for (few, (codes, ids)) in rows.blocks(FEW).zip(codes.chunks(FEW).zip(ids.chunks_mut(FEW))) {
            if !have_bytes(&self.keys, keys, &few, codes, ids, self.is_large()) {
                for ((row, &code), id) in few.iter().zip(codes).zip(ids).filter(|((row, _), _)| !keys.is_null(*row)) {
                    *id = self.find_or_insert(code, Some(keys.bytes(row)));
                }
            }
        }
    }

    fn mend_nulls(&mut self, keys: &Keys, rows: &Rows, ids: &mut [KeyId]) {
        if keys.nulls.is_some() && rows.iter().any(|row| keys.is_null(row)) {
            let null = self.find_or_insert(0, None);
            rows.iter().zip(ids).for_each(|(row, id)| *id = if keys.is_null(row) { null } else { *id });
        }
    }

    fn shift(&self) -> u32 {
        64 - self.entries.len().trailing_zeros()
    }

    /// The place of the entry with `code` whose id `matches`, or else the vacant one where it would go.
    #[inline(always)]
    fn probe(&self, code: u64, matches: impl Fn(KeyId) -> bool) -> usize {
        let mut at = (mix(code) >> self.shift()) as usize;
        loop {
            let entry = self.entries[at];
            if entry.id == NONE || { entry.code } == code && matches(entry.id) {
                return at;
            }
            at = (at + 1) & (self.entries.len() - 1);
        }
    }

    #[inline(always)]
    fn find_or_insert(&mut self, code: u64, bytes: Option<&[u8]>) -> KeyId {
        let Some(bytes) = bytes else {
            if self.null == NONE {
                self.null = self.add(0, None);
                self.make_room();
            }
            return self.null;
        };
        let at = self.probe(code, |id| !self.keys.is_long(code) || same(self.keys.long(id as usize), bytes));
        if self.entries[at].id != NONE {
            return self.entries[at].id;
        }
        let id = self.add(code, Some(bytes));
        self.entries[at] = Entry { code, id };
        self.make_room();
        id
    }

    /// How many keys it has room for.
    fn limit(&self) -> usize {
        self.entries.len() / if self.entries.len() < Self::CACHED { self.spread } else { 2 }
    }

    fn make_room(&mut self) {
        if self.len() > self.limit() {
            self.rebuild(self.len() * if self.is_large() { 1 } else { 2 }, |id| id != NONE);
        }
    }

    fn len(&self) -> usize {
        self.capacity() - self.free.len()
    }

    #[inline(always)]
    fn add(&mut self, code: u64, bytes: Option<&[u8]>) -> KeyId {
        let id = self.free.pop().unwrap_or(self.keys.len() as KeyId);
        self.keys.set(id as usize, code, bytes);
        self.ranks.clear();
        id
    }

    fn size_for(keys: usize, spread: usize) -> usize {
        (keys * spread).min(Self::CACHED).max(keys * 2).max(16).next_power_of_two()
    }

    /// Moves the entries to `keep` to a table with room for so many `keys`.
    #[inline(never)]
    fn rebuild(&mut self, keys: usize, keep: impl Fn(KeyId) -> bool) {
        let size = Self::size_for(keys, self.spread);
        let old = std::mem::replace(&mut self.entries, vec![VACANT; size]);
        let (shift, kept) = (self.shift(), BooleanBuffer::collect_bool(old.len(), |at| keep(old[at].id)));
        for entry in kept.set_indices().map(|at| old[at]) {
            let mut at = (mix(entry.code) >> shift) as usize;
            while self.entries[at].id != NONE {
                at = (at + 1) & (size - 1);
            }
            self.entries[at] = entry;
        }
    }

    /// Whether enough keys have been added since the last sweep to pay for another.
    pub fn wants_sweep(&self) -> bool {
        self.len() >= self.sweep_at
    }

    /// Forgets every key that is not in `used`, which may repeat itself.
    pub fn sweep(&mut self, used: impl Iterator<Item = KeyId>) {
        let (mut live, mut visits) = (vec![false; self.capacity()], 0);
        used.for_each(|id| (live[id as usize], visits) = (true, visits + 1));
        if let Some(null) = live.get_mut(self.null as usize) {
            *null = true;
        }
        let count = live.iter().filter(|live| **live).count();
        self.sweep_at = (count * 4).max(count + (visits + self.capacity()) / 4).max(Self::FEWEST_TO_SWEEP);
        if count * 2 <= self.len() {
            // New keys are likely to go on coming, so the room that they will need is kept.
            let (expected, vacant) = (self.len().min(self.sweep_at), live.len());
            self.free = set_rows(&BooleanBuffer::collect_bool(vacant, |id| !live[id]));
            self.free.reverse();
            self.keys.compact(&live);
            live.push(false);
            self.rebuild(expected, |id| live[vacant.min(id as usize)]);
            self.ranks.clear();
        }
    }

    /// Sorts `items` by their keys, which all differ.
    pub fn sort<T: Copy>(&mut self, items: &mut [T], key: impl Fn(&T) -> KeyId) {
        if items.len() < 2 {
            return;
        }
        // If the same keys come up window after window, they are ranked once.
        if self.ranks.is_empty() && self.free.is_empty() && self.capacity() <= items.len() * 4 {
            self.ranks = self.keys.ranks();
        }
        if !self.ranks.is_empty() && suits_ranks(items.len(), self.ranks.len()) {
            sort_by_rank(items, &self.ranks, key);
        } else {
            items.copy_from_slice(&self.keys.sorted(items, key));
        }
    }
}

/// The loop of [`KeyTable::enter`], in which only a collision costs a branch. `ids` hold homes at first.
#[inline(never)]
fn enter(
    entries: &mut [Entry],
    codes: &[u64],
    positions: &mut [u16],
    ids: &mut [KeyId],
    room: usize,
    next: impl Fn(usize) -> KeyId,
) -> (usize, usize) {
    let Some(mask) = entries.len().checked_sub(1) else { return (0, 0) };
    let (ids, mut done, mut added) = (&mut ids[..codes.len()], 0, 0);
    positions.iter().take(AHEAD).for_each(|&at| prefetch(entries, ids[usize::from(at)] as usize));
    while done < positions.len() && added < room {
        positions.get(done + AHEAD).inspect(|&&far| prefetch(entries, ids[usize::from(far)] as usize));
        let at = positions[done];
        let (code, mut place) = (codes[usize::from(at)], ids[usize::from(at)] as usize & mask);
        while (entries[place].code ^ code).min((!entries[place].id).into()) != 0 {
            place = (place + 1) & mask;
        }
        let is_new = entries[place].id == NONE;
        let id = select_unpredictable(is_new, next(added), entries[place].id);
        (entries[place], ids[usize::from(at)], positions[added]) = (Entry { code, id }, id, at);
        (done, added) = (done + 1, added + usize::from(is_new));
    }
    (done, added)
}

/// Fills `homes` with the entry at which each code is first sought, and gives all the codes' bits together.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw", "x86_64+avx2"))]
fn find_homes(codes: &[u64], shift: u32, homes: &mut [u32]) -> u64 {
    homes.iter_mut().zip(codes).fold(0, |all, (home, &code)| {
        *home = (mix(code) >> shift) as u32;
        all | code
    })
}
