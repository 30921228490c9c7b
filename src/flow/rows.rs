//! A choice of rows from a chunk.

use std::ops::Range;

use arrow_buffer::BooleanBuffer;

/// Rows are worked on in blocks of this many, so that what is derived from them stays in the nearest cache.
pub const BLOCK: usize = 1024;

#[derive(Clone)]
pub enum Rows<'a> {
    Range(Range<usize>),
    Picked(&'a [u32]),
}

impl<'a> Rows<'a> {
    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::Range(range) => range.len(),
            Self::Picked(rows) => rows.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The row at `position` in the choice.
    #[inline]
    pub fn get(&self, position: usize) -> usize {
        match self {
            Self::Range(range) => range.start + position,
            Self::Picked(rows) => rows[position] as usize,
        }
    }

    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = usize> {
        (0..self.len()).map(|position| self.get(position))
    }

    /// The choice in pieces of at most `size` rows.
    pub fn blocks(&self, size: usize) -> impl Iterator<Item = Rows<'a>> + use<'a> {
        self.clone().into_blocks(size)
    }

    pub fn into_blocks(self, size: usize) -> impl Iterator<Item = Rows<'a>> {
        (0..self.len()).step_by(size).map(move |from| self.slice(from..self.len().min(from + size)))
    }

    /// The rows at some `positions` in the choice.
    pub fn slice(&self, positions: Range<usize>) -> Self {
        match self {
            Self::Range(range) => Self::Range(range.start + positions.start..range.start + positions.end),
            Self::Picked(rows) => Self::Picked(&rows[positions]),
        }
    }

    /// Fills `out` with `value` of each row.
    #[inline]
    pub fn fill<T>(&self, out: &mut [T], value: impl Fn(usize) -> T) {
        match self {
            Self::Range(range) => out.iter_mut().zip(range.clone()).for_each(|(out, row)| *out = value(row)),
            Self::Picked(rows) => out.iter_mut().zip(*rows).for_each(|(out, &row)| *out = value(row as usize)),
        }
    }

    /// Fills `out` with `map` of each row's entry in `column`.
    #[inline(always)]
    pub fn gather<V: Copy, T>(&self, column: &[V], out: &mut [T], map: impl Fn(V) -> T) {
        match self {
            Self::Range(range) => {
                out.iter_mut().zip(&column[range.clone()]).for_each(|(out, &value)| *out = map(value))
            }
            Self::Picked(rows) => out.iter_mut().zip(*rows).for_each(|(out, &row)| *out = map(column[row as usize])),
        }
    }
}

/// The rows that `mask` sets. Each byte's are copied from a table, so no branch depends on the data.
pub fn set_rows(mask: &BooleanBuffer) -> Vec<u32> {
    static BITS: [([u32; 8], usize); 256] = {
        let (mut table, mut at) = ([([0; 8], 0); 256], 0);
        while at < 256 * 8 {
            let (byte, bit) = (at / 8, at % 8);
            if byte >> bit & 1 == 1 {
                table[byte].0[table[byte].1] = bit as u32;
                table[byte].1 += 1;
            }
            at += 1;
        }
        table
    };
    let (mut rows, mut count) = (vec![0; mask.count_set_bits() + 8], 0);
    for (word, first) in mask.bit_chunks().iter_padded().zip((0..).step_by(64)).filter(|(word, _)| *word != 0) {
        for (byte, first) in word.to_le_bytes().into_iter().zip((first..).step_by(8)) {
            let (bits, set) = &BITS[usize::from(byte)];
            rows[count..count + 8].copy_from_slice(&bits.map(|bit| first + bit));
            count += set;
        }
    }
    rows.truncate(count);
    rows
}
