//! Keys that are held apart from the rows they came in.

use std::cmp::Ordering;

use arrow_array::LargeBinaryArray;
use arrow_buffer::{Buffer, NullBuffer, OffsetBuffer};
use serde::{Deserialize, Serialize};

use super::column::LONG;
use super::long::prefetch_bytes;
use super::{AHEAD, KeyId, Keys, prefetch};
use crate::error::Result;
use crate::flow::Rows;

/// A list of keys of one [`KeyCodec`](super::KeyCodec).
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct KeyList {
    /// Whether the keys are bytes. If not, each code is a number, and sorts as an `i64`.
    pub(super) bytes: bool,
    pub(super) codes: Vec<u64>,
    /// Where in `arena` each long key lies. May be shorter than `codes`.
    spans: Vec<(usize, usize)>,
    arena: Vec<u8>,
    /// May be shorter than `codes`.
    nulls: Vec<bool>,
}

impl KeyList {
    pub(super) fn new(bytes: bool) -> Self {
        Self { bytes, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.codes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.codes.is_empty()
    }

    #[inline]
    pub(super) fn is_long(&self, code: u64) -> bool {
        self.bytes && code & LONG != 0
    }

    #[inline]
    pub(super) fn is_null(&self, id: usize) -> bool {
        self.nulls.get(id).is_some_and(|null| *null)
    }

    /// The bytes of a long key.
    #[inline]
    pub(super) fn long(&self, id: usize) -> &[u8] {
        self.spans.get(id).map_or(&[], |&(start, end)| &self.arena[start..end])
    }

    /// Starts to load the long keys that a loop over `ids` will soon reach: first where they are, then their bytes.
    #[inline]
    fn prefetch_ahead(&self, ids: &[KeyId]) {
        if let Some(&far) = ids.get(AHEAD) {
            prefetch(&self.spans, far as usize);
        }
        if let Some(&near) = ids.get(AHEAD / 2) {
            prefetch_bytes(self.long(near as usize));
        }
    }

    /// Puts a key at `id`, which is in the list or just past it. `bytes` is `None` for the null key.
    #[inline(always)]
    pub(super) fn set(&mut self, id: usize, code: u64, bytes: Option<&[u8]>) {
        fn put<T: Clone + Default>(items: &mut Vec<T>, id: usize, item: T) {
            if id < items.len() {
                items[id] = item;
            } else {
                items.resize(id, T::default());
                items.push(item);
            }
        }
        put(&mut self.codes, id, code);
        match bytes {
            Some(bytes) if self.is_long(code) => {
                put(&mut self.spans, id, (self.arena.len(), self.arena.len() + bytes.len()));
                self.arena.extend_from_slice(bytes);
            }
            Some(_) => {}
            None => put(&mut self.nulls, id, true),
        }
    }

    /// Puts the keys at some `positions` of a block at their `ids`. `long` has the block's rows if any key is long.
    pub(super) fn set_each(&mut self, positions: &[u16], ids: &[KeyId], codes: &[u64], long: Option<(&Keys, &Rows)>) {
        let each = positions.iter().map(|&at| usize::from(at));
        let appends = positions.first().is_some_and(|&at| ids[usize::from(at)] as usize == self.len());
        let Some((keys, rows)) = long else {
            return match appends {
                true => self.codes.extend(each.map(|at| codes[at])),
                false => each.for_each(|at| self.set(ids[at] as usize, codes[at], Some(&[]))),
            };
        };
        let own = |at: usize| if self.is_long(codes[at]) { keys.bytes(rows.get(at)) } else { &[] };
        let bytes = Vec::from_iter(each.clone().map(own).inspect(|bytes| prefetch_bytes(bytes)));
        if !appends {
            return each.zip(bytes).for_each(|(at, bytes)| self.set(ids[at] as usize, codes[at], Some(bytes)));
        } else if self.arena.is_empty() {
            self.spans.reserve(self.codes.capacity());
            self.arena.reserve(self.codes.capacity() * bytes[0].len().min(64));
        }
        self.spans.resize(self.len(), (0, 0));
        self.codes.extend(each.map(|at| codes[at]));
        let arena = &mut self.arena;
        self.spans.extend(bytes.iter().map(|bytes| {
            arena.extend_from_slice(bytes);
            (arena.len() - bytes.len(), arena.len())
        }));
    }

    /// The keys `ids`, as a list of their own.
    pub fn picked(&self, ids: impl IntoIterator<Item = KeyId>) -> Self {
        let mut picked = Self::default();
        picked.extend_from(self, ids.into_iter());
        picked
    }

    /// For each of `picks`, that key of that one of `lists`.
    pub fn interleave(lists: &[&Self], picks: &[(usize, usize)]) -> Self {
        let mut keys = Self::new(lists.iter().any(|list| list.bytes));
        if lists.iter().all(|list| list.is_plain()) {
            keys.codes.extend(picks.iter().map(|&(list, id)| lists[list].codes[id]));
        } else {
            keys.reserve(lists[0], picks.len());
            picks.iter().for_each(|&(list, id)| keys.push_from(lists[list], id));
        }
        keys
    }

    /// Whether the codes say all.
    fn is_plain(&self) -> bool {
        self.arena.is_empty() && self.nulls.is_empty()
    }

    /// Makes room for `more` keys like those of `other`.
    fn reserve(&mut self, other: &Self, more: usize) {
        self.codes.reserve(more);
        self.spans.reserve(more);
        self.arena.reserve(more * other.arena.len().div_ceil(other.len().max(1)).min(64));
    }

    #[inline]
    fn push_from(&mut self, other: &Self, id: usize) {
        self.set(self.len(), other.codes[id], (!other.is_null(id)).then(|| other.long(id)));
    }

    /// Appends the keys `ids` of `other`.
    pub fn extend_from(&mut self, other: &Self, ids: impl Iterator<Item = KeyId>) {
        self.bytes = other.bytes;
        if other.is_plain() {
            return self.codes.extend(ids.map(|id| other.codes[id as usize]));
        }
        self.reserve(other, ids.size_hint().0);
        let ids: Vec<_> = ids.collect();
        for (at, &id) in ids.iter().enumerate() {
            other.prefetch_ahead(&ids[at..]);
            ids.get(at + AHEAD).inspect(|&&far| prefetch(&other.codes, far as usize));
            self.push_from(other, id as usize);
        }
    }

    /// Drops the bytes of the keys that are not `live`.
    pub(super) fn compact(&mut self, live: &[bool]) {
        let old = std::mem::take(&mut self.arena);
        for (span, &live) in self.spans.iter_mut().zip(live) {
            let start = self.arena.len();
            self.arena.extend_from_slice(if live { &old[span.0..span.1] } else { &[] });
            *span = (start, self.arena.len());
        }
    }

    /// A number that orders keys, but for ties. Null comes last.
    #[inline]
    pub fn prefix(&self, id: usize) -> u64 {
        match self.codes[id] {
            _ if self.is_null(id) => u64::MAX,
            code if !self.bytes => code ^ 1 << 63,
            code if code & LONG == 0 => code.swap_bytes(),
            // Seven bytes, then a "length" past that of any short key.
            _ => self.long(id).first_chunk().map_or(0, |first| u64::from_be_bytes(*first) & !0xff | 8),
        }
    }

    /// Orders key `id` and key `other_id` of `other`, given that their prefixes are equal.
    pub fn break_tie(&self, id: usize, other: &Self, other_id: usize) -> Ordering {
        let rest = |list: &'_ Self, id: usize| (list.is_null(id), list.is_long(list.codes[id]));
        match (rest(self, id), rest(other, other_id)) {
            ((_, true), (_, true)) => self.long(id).cmp(other.long(other_id)),
            (mine, theirs) => mine.cmp(&theirs),
        }
    }

    pub(super) fn validity(&self) -> Option<NullBuffer> {
        self.nulls.contains(&true).then(|| (0..self.len()).map(|id| !self.is_null(id)).collect())
    }

    /// The length of all keys together.
    pub fn byte_count(&self) -> usize {
        self.arena.len()
            + self.codes.iter().map(|code| if code & LONG == 0 { code >> 56 } else { 0 }).sum::<u64>() as usize
    }

    /// The keys one after another, and where each ends.
    pub(super) fn concatenate<O: Copy>(&self, offset: impl Fn(usize) -> O) -> (Vec<O>, Buffer) {
        let adjoin = |end, &(start, next): &(usize, usize)| (start == end && start < next).then_some(next);
        if self.spans.len() == self.len()
            && self.codes.iter().all(|code| code & LONG != 0)
            && self.spans.iter().try_fold(0, adjoin) == Some(self.arena.len())
        {
            let ends = std::iter::once(0).chain(self.spans.iter().map(|span| span.1));
            return (ends.map(offset).collect(), Buffer::from_vec(self.arena.clone()));
        }
        let (mut data, mut end) = (vec![0; self.byte_count() + 8], 0);
        let ends = self.codes.iter().enumerate().map(|(id, &code)| {
            if code & LONG == 0 {
                data[end..end + 8].copy_from_slice(&code.to_le_bytes());
                end += (code >> 56) as usize;
            } else {
                let bytes = self.long(id);
                data[end..end + bytes.len()].copy_from_slice(bytes);
                end += bytes.len();
            }
            offset(end)
        });
        let offsets = std::iter::once(offset(0)).chain(ends).collect();
        data.truncate(end);
        (offsets, Buffer::from_vec(data))
    }

    pub(super) fn to_large_binary(&self) -> Result<LargeBinaryArray> {
        let (offsets, data) = self.concatenate(|end| end as i64);
        Ok(LargeBinaryArray::try_new(OffsetBuffer::new(offsets.into()), data, self.validity())?)
    }
}
