//! Dense ids for keys.

use arrow_buffer::BooleanBuffer;
use multiversion::multiversion;

use super::column::{Form, Keys};
use super::{AHEAD, BLOCK, KeyCodec, KeyId, KeyList, NONE, Upcoming, missing, mix, prefetch};
use crate::flow::{Rows, set_rows};

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Entry {
    code: u64,
    id: KeyId,
}

/// So many keys are sorted by counting the lesser ones.
const FEW: usize = 16;

const VACANT: Entry = Entry { code: 0, id: NONE };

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
    /// Each key's place in sorted order. Empty when out of date.
    ranks: Vec<u32>,
}

impl KeyTable {
    const FEWEST_TO_SWEEP: usize = 4096;
    /// So many entries stay in cache.
    const CACHED: usize = 1 << 14;

    pub fn new(codec: &KeyCodec) -> Self {
        let keys = KeyList::new(codec.has_bytes());
        Self {
            entries: vec![VACANT; 16],
            keys,
            null: NONE,
            free: Vec::new(),
            sweep_at: Self::FEWEST_TO_SWEEP,
            ranks: Vec::new(),
        }
    }

    /// A table that has no need to grow for so many `keys`.
    pub fn with_capacity(codec: &KeyCodec, keys: usize) -> Self {
        Self { entries: vec![VACANT; Self::room_for(keys).next_power_of_two()], ..Self::new(codec) }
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
            Form::Dictionary { indices, values, size } if *size <= indices.len() => {
                known.resize(*size, NONE);
                match (rows, &known[..]) {
                    (Rows::Range(rows), known) => {
                        upcoming.during(ids, &indices[rows.clone()], |id, index| *id = known[index as usize])
                    }
                    (_, known) => rows.gather(indices, ids, |index| known[index as usize]),
                }
                if ids.contains(&NONE) {
                    for &at in missing(ids, &mut [0; BLOCK]) {
                        let (index, mut code) = (indices[rows.get(at.into())] as usize, [0]);
                        values.codes(&Rows::Range(index..index + 1), &mut code);
                        known[index] = self.find_or_insert(code[0], Some(values.bytes(index)));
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
        // Of an empty table the quick passes would leave every row.
        if self.keys.is_empty() && ids.len() > 4 * FEW {
            self.intern_coded(keys, &rows.slice(0..4 * FEW), &codes[..4 * FEW], upcoming, &mut ids[..4 * FEW]);
        }
        let shift = self.shift();
        let any_long = self.keys.is_long(find_homes(codes, shift, ids));
        let (entries, large) = (&self.entries[..], self.is_large());
        let at_home = |home: u32, code: u64| {
            let entry = entries[home as usize];
            std::hint::select_unpredictable({ entry.code } == code, entry.id, NONE)
        };
        if large {
            for (at, &code) in codes.iter().enumerate() {
                ids.get(at + 2 * AHEAD).inspect(|&&home| prefetch(entries, home as usize));
                ids[at] = at_home(ids[at], code);
            }
        } else {
            upcoming.during(ids, codes, |id, code| *id = at_home(*id, code));
        }
        let mut found = [0; BLOCK];
        let mut left = missing(ids, &mut found).len();
        // Most other keys are just past their homes. Those entries too are tried with no branches.
        // If most rows are left, their keys are new, and that would be in vain.
        let tries = if 2 * left > ids.len() { 0 } else { 1 + 2 * u32::from(large) };
        for distance in 1..=tries {
            for index in 0..std::mem::take(&mut left) {
                let at = usize::from(found[index]);
                ids[at] =
                    at_home(((mix(codes[at]) >> shift) as u32 + distance) & (entries.len() as u32 - 1), codes[at]);
                found[left] = at as u16;
                left += usize::from(ids[at] == NONE);
            }
        }
        if any_long {
            keys.each_bytes(
                rows,
                #[inline(always)]
                |at, bytes| {
                    if large {
                        self.keys.prefetch_ahead(&ids[at..]);
                    }
                    if self.keys.is_long(codes[at]) && !same(self.keys.long(ids[at] as usize), bytes) {
                        ids[at] = NONE;
                    }
                },
            );
            left = missing(ids, &mut found).len();
        }
        for at in found[..left].iter().map(|&at| usize::from(at)) {
            ids[at] = self.find_or_insert(codes[at], Some(if any_long { keys.bytes(rows.get(at)) } else { &[] }));
        }
        self.mend_nulls(keys, rows, ids);
    }

    /// The id of each key in `list`.
    pub fn intern_list(&mut self, list: &KeyList) -> Vec<KeyId> {
        (0..list.len())
            .map(|id| self.find_or_insert(list.codes[id], (!list.is_null(id)).then(|| list.long(id))))
            .collect()
    }

    fn mend_nulls(&mut self, keys: &Keys, rows: &Rows, ids: &mut [KeyId]) {
        if keys.nulls.is_some() {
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
            }
            return self.null;
        };
        let at = self.probe(code, |id| !self.keys.is_long(code) || same(self.keys.long(id as usize), bytes));
        if self.entries[at].id != NONE {
            return self.entries[at].id;
        }
        let id = self.add(code, Some(bytes));
        self.entries[at] = Entry { code, id };
        if Self::room_for(self.len()) > self.entries.len() {
            self.rebuild(self.len(), |id| id != NONE);
        }
        id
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

    /// A small table is kept nearly empty, so that nearly every key is at home.
    fn room_for(keys: usize) -> usize {
        (keys * 16).min(Self::CACHED).max(keys * 2).max(16)
    }

    /// Moves the entries to `keep` to a table with room for so many `keys`.
    #[inline(never)]
    fn rebuild(&mut self, keys: usize, keep: impl Fn(KeyId) -> bool) {
        let size = Self::room_for(keys).next_power_of_two();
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
        let keys = &self.keys;
        let order = |a: usize, b: usize| keys.prefix(a).cmp(&keys.prefix(b)).then_with(|| keys.break_tie(a, keys, b));
        if self.ranks.is_empty() && self.free.is_empty() && keys.len() <= items.len() * 4 {
            let mut ids: Vec<_> = (0..keys.len()).collect();
            ids.sort_unstable_by(|&a, &b| order(a, b));
            self.ranks.resize(ids.len(), 0);
            ids.into_iter().zip(0..).for_each(|(id, rank)| self.ranks[id] = rank);
        }
        if self.ranks.is_empty() || items.len() > FEW && self.ranks.len() > items.len() * 64 {
            return items.sort_unstable_by(|a, b| order(key(a) as usize, key(b) as usize));
        }
        // The same keys come up window after window, so each is put straight in its place.
        if items.len() <= FEW {
            let (mut ranks, mut unsorted) = ([u32::MAX; FEW], [items[0]; FEW]);
            unsorted[..items.len()].copy_from_slice(items);
            ranks.iter_mut().zip(&*items).for_each(|(rank, item)| *rank = self.ranks[key(item) as usize]);
            for (item, rank) in unsorted.iter().zip(&ranks[..items.len()]) {
                items[ranks.iter().map(|other| u32::from(other < rank)).sum::<u32>() as usize] = *item;
            }
            return;
        }
        let (mut placed, mut taken) = (vec![items[0]; self.ranks.len()], vec![0_u64; self.ranks.len().div_ceil(64)]);
        for item in items.iter() {
            let rank = self.ranks[key(item) as usize] as usize;
            placed[rank] = *item;
            taken[rank / 64] |= 1 << (rank % 64);
        }
        let ranks = BooleanBuffer::new(taken.into(), 0, placed.len());
        items.iter_mut().zip(ranks.set_indices()).for_each(|(item, rank)| *item = placed[rank]);
    }
}

/// Compares keys of eight bytes or more, faster than a call to `memcmp` does.
#[inline(always)]
fn same(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len()
        && a.last_chunk::<8>() == b.last_chunk()
        && a.as_chunks::<8>().0.iter().zip(b.as_chunks().0).all(|(a, b): (_, &[u8; 8])| a == b)
}

/// Fills `homes` with the entry at which each code is first sought, and gives all the codes' bits together.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw", "x86_64+avx2"))]
fn find_homes(codes: &[u64], shift: u32, homes: &mut [u32]) -> u64 {
    homes.iter_mut().zip(codes).fold(0, |all, (home, &code)| {
        *home = (mix(code) >> shift) as u32;
        all | code
    })
}
