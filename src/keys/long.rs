//! Hashing and comparing keys of eight bytes or more.
//!
//! Up to 64 bytes, a key is taken as two ends of a fixed size, which may overlap. That needs no loop and no call.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use multiversion::multiversion;

use super::column::Form;
use super::{KeyId, KeyList, Keys, prefetch};
use crate::flow::Rows;

#[inline(always)]
pub(super) fn hash(bytes: &[u8]) -> u64 {
    let state = FixedState::with_seed(bytes.len() as u64);
    let word = |at: usize| bytes[at..].first_chunk().map_or(0, |word| u64::from_le_bytes(*word));
    let pair = |at: usize| bytes[at..].first_chunk().map_or(0, |pair| u128::from_le_bytes(*pair));
    match bytes.len() {
        length @ 8..=16 => state.hash_one((word(0), word(length - 8))),
        length @ 17..=32 => state.hash_one((pair(0), pair(length - 16))),
        length @ 33..=64 => state.hash_one((pair(0), pair(16), pair(length - 32), pair(length - 16))),
        _ => state.hash_one(bytes),
    }
}

#[inline(always)]
pub(super) fn same(a: &[u8], b: &[u8]) -> bool {
    #[inline(always)]
    fn same_ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        (a.first_chunk::<N>() == b.first_chunk()) & (a.last_chunk::<N>() == b.last_chunk())
    }
    match a.len() {
        length if length != b.len() => false,
        8..=16 => same_ends::<8>(a, b),
        17..=32 => same_ends::<16>(a, b),
        33..=64 => same_ends::<32>(a, b),
        _ => a == b,
    }
}

#[inline(always)]
pub(super) fn prefetch_bytes(bytes: &[u8]) {
    prefetch(bytes, 0);
    prefetch(bytes, bytes.len().wrapping_sub(1));
}

/// Whether each of `rows` that has a long key has the bytes of the one at its id in `list`, which may be `far` away.
#[multiversion(targets("x86_64+avx2"))]
pub(super) fn have_bytes(list: &KeyList, keys: &Keys, rows: &Rows, codes: &[u64], ids: &[KeyId], far: bool) -> bool {
    if far {
        ids.iter().for_each(|&id| prefetch_bytes(list.long(id as usize)));
    }
    match (&keys.form, rows) {
        (Form::Bytes(array), Rows::Range(rows)) => {
            let (data, offsets) = (array.value_data(), &array.value_offsets()[rows.start..=rows.end]);
            all_same(list, codes, ids, offsets.array_windows().map(|&[start, end]| &data[start as usize..end as usize]))
        }
        (Form::Bytes(array), Rows::Picked(rows)) => {
            rows.iter().for_each(|&row| prefetch_bytes(array.value(row as usize)));
            all_same(list, codes, ids, rows.iter().map(|&row| array.value(row as usize)))
        }
        _ => {
            rows.iter().for_each(|row| prefetch_bytes(keys.bytes(row)));
            all_same(list, codes, ids, rows.iter().map(|row| keys.bytes(row)))
        }
    }
}

#[inline(always)]
fn all_same<'a>(list: &KeyList, codes: &[u64], ids: &[KeyId], given: impl Iterator<Item = &'a [u8]>) -> bool {
    for ((&code, &id), given) in codes.iter().zip(ids).zip(given) {
        if list.is_long(code) && !same(given, list.long(id as usize)) {
            return false;
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::BinaryArray;
    use arrow_schema::DataType;

    use super::*;
    use crate::keys::{KeyCodec, KeyTable};

    #[test]
    fn keys_with_one_hash_stay_apart() {
        let key = |length: u8| [vec![length], vec![0; usize::from(length) - 1]].concat();
        assert_eq!(hash(&key(9)), hash(&key(10)));
        let codec = KeyCodec::new([DataType::Binary]).unwrap();
        let column = BinaryArray::from_iter((0..3000).map(|row| (row % 3 < 2).then(|| key(9 + (row % 3) as u8))));
        let keys = codec.encode(&[Arc::new(column)]).unwrap();
        for mut table in [KeyTable::new(&codec), KeyTable::short_lived(&codec, 0)] {
            let ids = table.intern(&keys, &Rows::Range(0..3000));
            assert!(ids.chunks(3).all(|ids| ids == [0, 1, 2]));
            assert_eq!(table.capacity(), 3);
        }
    }

    #[test]
    fn every_byte_of_every_length_counts() {
        for (length, at) in (8..80).flat_map(|length| (0..length).map(move |at| (length, at))) {
            let (plain, mut changed) = (vec![7; length], vec![7; length]);
            changed[at] = 8;
            assert!(same(&plain, &plain.clone()) && !same(&plain, &changed) && !same(&plain, &plain[1..]));
            assert_ne!(hash(&plain), hash(&changed));
        }
    }
}
