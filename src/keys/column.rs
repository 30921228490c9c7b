//! The keys of a chunk's rows, and their codes.

use std::hash::BuildHasher;
use std::ops::Range;

use arrow_array::{BinaryArray, BinaryViewArray, LargeBinaryArray};
use arrow_buffer::{ArrowNativeType, NullBuffer, ScalarBuffer};
use foldhash::fast::FixedState;
use multiversion::multiversion;

use super::list::prefetch_bytes;
use super::{AHEAD, BLOCK, Hand, Upcoming, deal, prefetch};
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
    /// `indices` are in bounds, even where the key is null.
    Dictionary {
        indices: ScalarBuffer<u32>,
        values: Box<Keys>,
        size: usize,
    },
}

impl Keys {
    /// The keys of rows that have none.
    pub fn none() -> Self {
        Self { form: Form::Same, nulls: None }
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
            Form::Same => {}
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

    /// Calls `visit` with the position and the [`bytes`](Self::bytes) of each of `rows`.
    #[inline(always)]
    pub(super) fn each_bytes(&self, rows: &Rows, mut visit: impl FnMut(usize, &[u8])) {
        match (&self.form, rows) {
            (Form::Bytes(array), Rows::Range(rows)) => {
                let (data, offsets) = (array.value_data(), &array.value_offsets()[rows.start..=rows.end]);
                for (at, &[start, end]) in offsets.array_windows().enumerate() {
                    visit(at, &data[start as usize..end as usize]);
                }
            }
            (Form::Bytes(array), Rows::Picked(rows)) => {
                for (at, &row) in rows.iter().enumerate() {
                    rows.get(at + AHEAD).inspect(|&&far| prefetch_bytes(array.value(far as usize)));
                    visit(at, array.value(row as usize));
                }
            }
            _ => {
                for at in 0..rows.len() {
                    prefetch_bytes(self.bytes(rows.get((at + AHEAD).min(rows.len() - 1))));
                    visit(at, self.bytes(rows.get(at)));
                }
            }
        }
    }

    /// Fills `codes` with the codes of `rows`, at most a block of them. A null's code is 0.
    pub(super) fn codes(&self, rows: &Rows, codes: &mut [u64]) {
        match &self.form {
            Form::Same => codes.fill(0),
            Form::Words(words) => rows.gather(words, codes, |word| word as u64),
            Form::Bytes(array) => byte_codes(array.value_offsets(), array.value_data(), rows, codes),
            Form::LargeBytes(array) => byte_codes(array.value_offsets(), array.value_data(), rows, codes),
            Form::Views(array) => rows.fill(codes, |row| {
                let view = array.views()[row];
                match view as u32 as usize {
                    length @ ..=SHORT => short_code((view >> 32) as u64, length),
                    _ => code(array.value(row)),
                }
            }),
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

    /// Deals `rows` out among `lanes` so that a key always goes to the same one. Also gives the rows' codes.
    pub fn deal(&self, rows: &Rows, lanes: usize) -> Vec<Hand> {
        deal(rows, lanes, |block, codes| self.codes(block, codes))
    }
}

#[inline]
fn short_code(first_bytes: u64, length: usize) -> u64 {
    first_bytes & ((1 << (8 * length)) - 1) | (length as u64) << 56
}

#[inline(always)]
fn code(bytes: &[u8]) -> u64 {
    if bytes.len() > SHORT {
        return FixedState::default().hash_one(bytes) | LONG;
    }
    let mut word = [0; 8];
    word[..bytes.len()].copy_from_slice(bytes);
    short_code(u64::from_le_bytes(word), bytes.len())
}

fn byte_codes<O: ArrowNativeType>(offsets: &[O], data: &[u8], rows: &Rows, codes: &mut [u64]) {
    let code_of = |start: O, end: O| {
        let (start, end) = (start.as_usize(), end.as_usize());
        // Reading past a short key and masking is far cheaper than copying its exact length.
        match data.get(start..).and_then(<[u8]>::first_chunk) {
            Some(word) if end - start <= SHORT => short_code(u64::from_le_bytes(*word), end - start),
            _ => {
                prefetch(data, end + 2048);
                code(&data[start..end])
            }
        }
    };
    match rows {
        Rows::Range(range) => {
            let offsets = &offsets[range.start..=range.end];
            let roomy = offsets[..codes.len()].iter().rposition(|start| start.as_usize() + 8 <= data.len());
            let done = roomy.map(|last| last + 1).filter(|&count| short_codes(offsets, data, &mut codes[..count]));
            let rest = codes.iter_mut().zip(offsets.array_windows()).skip(done.unwrap_or(0));
            rest.for_each(|(code, &[start, end])| *code = code_of(start, end));
        }
        Rows::Picked(_) => rows.fill(codes, |row| code_of(offsets[row], offsets[row + 1])),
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

/// Kept out of the vector code, whose gathers are slower than plain loads.
#[inline(never)]
fn first_words<O: ArrowNativeType>(offsets: &[O], data: &[u8], words: &mut [u64]) {
    let Some(last) = data.len().checked_sub(8) else { return };
    for (word, start) in words.iter_mut().zip(offsets) {
        *word = data[start.as_usize().min(last)..].first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes));
    }
}
