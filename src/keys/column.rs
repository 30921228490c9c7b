//! The keys of a chunk's rows, and their codes.

use std::ops::Range;
use std::sync::OnceLock;

use arrow_array::{BinaryArray, BinaryViewArray, LargeBinaryArray};
use arrow_buffer::{ArrowNativeType, NullBuffer, ScalarBuffer};
use multiversion::multiversion;

use super::long::hash;
use super::{BLOCK, KeyList, Upcoming, prefetch};
use crate::flow::Rows;

/// The longest text that is its own code. The top byte holds its length.
pub(super) const SHORT: usize = 7;
/// Set in the code of a longer key.
pub(super) const LONG: u64 = 1 << 63;

/// A key for each row of a chunk, as [`KeyCodec::encode`](super::KeyCodec::encode) gives them.
pub struct Keys {
    pub(super) form: Form,
    pub(super) nulls: Option<NullBuffer>,
}

pub(super) enum Form {
    /// All rows have the same key.
    Same,
    Words(ScalarBuffer<i64>),
    Bytes(BinaryArray),
    LargeBytes(LargeBinaryArray),
    Views(BinaryViewArray),
    Listed(KeyList),
    /// `indices` are in bounds, even where the key is null.
    Dictionary {
        indices: ScalarBuffer<u32>,
        values: Box<Keys>,
        size: usize,
        /// The codes of `values`, once they are needed.
        codes: OnceLock<Vec<u64>>,
    },
}

impl Form {
    pub(super) fn dictionary(indices: ScalarBuffer<u32>, values: Keys, size: usize) -> Self {
        Self::Dictionary { indices, values: values.into(), size, codes: OnceLock::new() }
    }
}

impl From<KeyList> for Keys {
    fn from(list: KeyList) -> Self {
        Self { nulls: list.validity(), form: Form::Listed(list) }
    }
}

impl Keys {
    /// The keys of rows that have none.
    pub fn none() -> Self {
        Self { form: Form::Same, nulls: None }
    }

    /// Whether they are numbers in a dictionary that is small enough to be mapped as a whole.
    pub fn are_numbered(&self) -> bool {
        matches!(&self.form, Form::Dictionary { indices, size, .. } if *size <= indices.len())
    }

    pub(super) fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// The bytes of a key whose code is a hash.
    #[inline(always)]
    pub(super) fn bytes(&self, row: usize) -> &[u8] {
        let (form, row) = match &self.form {
            Form::Dictionary { indices, values, .. } => (&values.form, indices[row] as usize),
            form => (form, row),
        };
        match form {
            Form::Same | Form::Words(_) | Form::Dictionary { .. } => &[],
            Form::Bytes(array) => array.value(row),
            Form::LargeBytes(array) => array.value(row),
            Form::Views(array) => array.value(row),
            Form::Listed(list) => list.long(row),
        }
    }

    /// Notes where the keys of `rows` are.
    pub fn announce(&self, rows: Range<usize>, upcoming: &mut Upcoming) {
        fn bytes<O: ArrowNativeType>(offsets: &[O], data: &[u8], rows: Range<usize>, upcoming: &mut Upcoming) {
            // The block's own offsets are not in cache yet, so its bytes are taken to be as many as the last one's.
            let Some(start) = offsets.get(rows.start).map(|start| start.as_usize()) else { return };
            let before = offsets[rows.start.saturating_sub(rows.len())].as_usize();
            upcoming.add(offsets.get(rows));
            upcoming.add(data.get(start..2 * start - before));
        }
        match &self.form {
            Form::Same | Form::Listed(_) => {}
            Form::Words(words) => upcoming.add(words.get(rows)),
            Form::Bytes(array) => bytes(array.value_offsets(), array.value_data(), rows, upcoming),
            Form::LargeBytes(array) => bytes(array.value_offsets(), array.value_data(), rows, upcoming),
            Form::Views(array) => {
                upcoming.add(array.views().get(rows.start..rows.start.midpoint(rows.end)));
                upcoming.add(array.views().get(rows.start.midpoint(rows.end)..rows.end));
            }
            Form::Dictionary { indices, .. } => upcoming.add(indices.get(rows)),
        }
    }

    /// Fills `codes` with the codes of `rows`, at most a block of them. A null's code is 0.
    pub(super) fn codes(&self, rows: &Rows, codes: &mut [u64]) {
        match &self.form {
            Form::Same => codes.fill(0),
            Form::Listed(list) => rows.gather(&list.codes, codes, |code| code),
            Form::Words(words) => rows.gather(words, codes, |word| word as u64),
            Form::Bytes(array) => byte_codes(array.value_offsets(), array.value_data(), rows, codes),
            Form::LargeBytes(array) => byte_codes(array.value_offsets(), array.value_data(), rows, codes),
            Form::Views(array) if short_views(array.views(), rows, codes) => {}
            Form::Views(array) => rows.fill(codes, |row| {
                let view = array.views()[row];
                match view as u32 as usize {
                    length @ ..=SHORT => short_code((view >> 32) as u64, length),
                    _ => code(array.value(row)),
                }
            }),
            Form::Dictionary { indices, values, size, codes: own } if self.are_numbered() => {
                let own = own.get_or_init(|| {
                    let mut own = vec![0; *size];
                    let blocks = Rows::Range(0..*size).into_blocks(BLOCK).zip(own.chunks_mut(BLOCK));
                    blocks.for_each(|(block, codes)| values.codes(&block, codes));
                    own
                });
                rows.gather(indices, codes, |index| own[index as usize]);
            }
            Form::Dictionary { indices, values, .. } => {
                let picked = &mut [0; BLOCK][..codes.len()];
                rows.gather(indices, picked, |index| index);
                values.codes(&Rows::Picked(picked), codes);
            }
        }
        if let Some(nulls) = &self.nulls {
            rows.iter().zip(codes).for_each(|(row, code)| *code *= u64::from(nulls.is_valid(row)));
        }
    }
}

#[inline]
fn short_code(first_bytes: u64, length: usize) -> u64 {
    first_bytes & ((1 << (8 * length)) - 1) | (length as u64) << 56
}

#[inline(always)]
fn code(bytes: &[u8]) -> u64 {
    if bytes.len() > SHORT {
        return hash(bytes) | LONG;
    }
    let mut word = [0; 8];
    word[..bytes.len()].copy_from_slice(bytes);
    short_code(u64::from_le_bytes(word), bytes.len())
}

fn byte_codes<O: ArrowNativeType>(offsets: &[O], data: &[u8], rows: &Rows, codes: &mut [u64]) {
    #[inline(always)]
    fn code_of(data: &[u8], start: usize, end: usize) -> u64 {
        if end - start > SHORT {
            prefetch(data, end + 2048);
            return hash(&data[start..end]) | LONG;
        }
        // Reading past a short key and masking is far cheaper than copying its exact length.
        match data[start..].first_chunk() {
            Some(word) => short_code(u64::from_le_bytes(*word), end - start),
            None => code(&data[start..end]),
        }
    }
    match rows {
        Rows::Range(range) => {
            let offsets = &offsets[range.start..=range.end];
            let roomy = offsets[..codes.len()].iter().rposition(|start| start.as_usize() + 8 <= data.len());
            let done = roomy.map(|last| last + 1).filter(|&count| short_codes(offsets, data, &mut codes[..count]));
            let done = done.unwrap_or(0);
            for (code, [start, end]) in codes[done..].iter_mut().zip(offsets[done..].array_windows()) {
                *code = code_of(data, start.as_usize(), end.as_usize());
            }
        }
        Rows::Picked(_) => rows.fill(codes, |row| code_of(data, offsets[row].as_usize(), offsets[row + 1].as_usize())),
    }
}

/// Fills `codes` if all the keys are short, in passes so simple that most are vector code. Eight bytes of `data` must
/// follow the start of each.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw", "x86_64+avx2"))]
fn short_codes<O: ArrowNativeType>(offsets: &[O], data: &[u8], codes: &mut [u64]) -> bool {
    let offsets = &offsets[..=codes.len()];
    let lengths =
        || offsets.iter().zip(&offsets[1..]).map(|(start, end)| end.as_usize().wrapping_sub(start.as_usize()));
    if lengths().fold(0, |all, length| all | length) > SHORT {
        return false;
    }
    first_words(offsets, data, codes);
    codes.iter_mut().zip(lengths()).for_each(|(code, length)| *code = short_code(*code, length & SHORT));
    true
}

/// Fills `codes` if all the keys are short. A view then holds its length and its bytes.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw", "x86_64+avx2"))]
fn short_views(views: &[u128], rows: &Rows, codes: &mut [u64]) -> bool {
    let Rows::Range(rows) = rows else { return false };
    let views = &views[rows.clone()];
    let lengths = codes.iter_mut().zip(views).fold(0, |all, (code, &view)| {
        *code = short_code((view >> 32) as u64, view as usize & SHORT);
        all | view as u32
    });
    lengths as usize <= SHORT
}

/// Kept out of the vector code, whose gathers are slower than plain loads.
#[inline(never)]
fn first_words<O: ArrowNativeType>(offsets: &[O], data: &[u8], words: &mut [u64]) {
    let Some(last) = data.len().checked_sub(8) else { return };
    for (word, start) in words.iter_mut().zip(offsets) {
        *word = data[start.as_usize().min(last)..].first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes));
    }
}
