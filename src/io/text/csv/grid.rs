//! The cells of some CSV records.

use std::borrow::Cow;
use std::ops::Range;

use multiversion::multiversion;

use super::scan::Dialect;

pub struct Grid<'a> {
    bytes: &'a [u8],
    dialect: Dialect,
    /// Where each cell starts. It ends one byte before the next starts.
    starts: Vec<u32>,
    /// Where each record's first cell is in `starts`, and where the next would be.
    firsts: Vec<u32>,
    /// The line of each record, if that is not simply its number.
    lines: Option<Vec<u32>>,
    /// The records in which a quote is never closed. Each is one cell.
    unclosed: Vec<usize>,
    /// Whether every quote is the first or last byte of its cell, or follows its closing one.
    simple_quotes: bool,
}

#[derive(Default)]
struct Found {
    starts: Vec<u32>,
    firsts: Vec<u32>,
    newlines: usize,
    odd_quotes: bool,
}

/// The length of the whole records at the start of `bytes`, and their lines.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"))]
pub fn cut(dialect: Dialect, bytes: &[u8]) -> (usize, u64) {
    let (mut length, mut newlines) = (0, 0);
    dialect.scan(
        bytes,
        #[inline(always)]
        |block| {
            newlines += u64::from(block.newlines.count_ones());
            if block.record_ends != 0 {
                length = block.start + 64 - block.record_ends.leading_zeros() as usize;
            }
        },
    );
    (length, newlines - memchr::memchr_iter(dialect.newline, &bytes[length..]).count() as u64)
}

/// Adds the cells and records of `bytes`, which are at `offset` in their piece.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"))]
fn find_cells(dialect: Dialect, bytes: &[u8], offset: usize, found: &mut Found) {
    let Found { starts, firsts, newlines, odd_quotes } = found;
    dialect.scan(
        bytes,
        #[inline(always)]
        |block| {
            let (next, before) = ((offset + block.start + 1) as u32, starts.len() as u32);
            spread(starts, block.cell_ends, |lowest| next + lowest.trailing_zeros(), [0; 8]);
            let cells_before = |lowest: u64| before + (block.cell_ends & lowest.wrapping_sub(1)).count_ones();
            spread(firsts, block.record_ends, cells_before, [0; 2]);
            *newlines += block.newlines.count_ones() as usize;
            *odd_quotes |= block.odd_quotes != 0;
        },
    );
}

/// Appends a number for each set bit. They go in groups, surplus and all, as a branch for each would be mispredicted.
#[inline(always)]
fn spread<const GROUP: usize>(
    list: &mut Vec<u32>,
    mut bits: u64,
    number: impl Fn(u64) -> u32,
    mut group: [u32; GROUP],
) {
    let length = list.len() + bits.count_ones() as usize;
    while bits != 0 {
        for slot in &mut group {
            *slot = number(bits.isolate_lowest_one());
            bits &= bits.wrapping_sub(1);
        }
        list.extend_from_slice(&group);
    }
    list.truncate(length);
}

impl<'a> Grid<'a> {
    /// Reads `bytes`, which end with a newline. No record reaches beyond one of `parts`, which cover them.
    pub fn new(bytes: &'a [u8], dialect: Dialect, parts: Option<Vec<Range<usize>>>) -> Self {
        let (mut found, mut unclosed) = (Found::default(), Vec::new());
        found.starts.reserve(bytes.len() / 8);
        found.firsts.reserve(bytes.len() / 24);
        found.starts.push(0);
        found.firsts.push(0);
        let (by_part, mut lines) = (parts.is_some(), Vec::new());
        let whole = || bytes.len().checked_sub(1).map(|end| 0..end).into_iter().collect();
        for (number, part) in parts.unwrap_or_else(whole).into_iter().enumerate() {
            find_cells(dialect, &bytes[part.start..=part.end], part.start, &mut found);
            let first = found.firsts[found.firsts.len() - 1];
            if found.starts[first as usize] as usize <= part.end {
                unclosed.push(found.firsts.len() - 1);
                found.starts.truncate(first as usize + 1);
                found.starts.push(part.end as u32 + 1);
                found.firsts.push(first + 1);
            }
            if by_part {
                lines.resize(found.firsts.len() - 1, number as u32);
            }
        }
        let Found { starts, firsts, newlines, odd_quotes } = found;
        let mut grid = Self { bytes, dialect, starts, firsts, lines: None, unclosed, simple_quotes: !odd_quotes };
        if !by_part && newlines != grid.records() {
            let mut line = 0;
            let height = |record| memchr::memchr_iter(dialect.newline, grid.record(record)).count() as u32 + 1;
            lines.extend((0..grid.records()).map(|record| (line, line += height(record)).0));
        }
        grid.lines = (!lines.is_empty()).then_some(lines);
        grid
    }

    pub fn records(&self) -> usize {
        self.firsts.len() - 1
    }

    pub fn line(&self, record: usize) -> u32 {
        self.lines.as_ref().map_or(record as u32, |lines| lines[record])
    }

    /// The numbers of a record's cells.
    #[inline]
    pub fn cells(&self, record: usize) -> Range<usize> {
        self.firsts[record] as usize..self.firsts[record + 1] as usize
    }

    /// Where the record after `record` starts.
    pub fn end(&self, record: usize) -> usize {
        self.starts[self.cells(record).end] as usize
    }

    pub fn record(&self, record: usize) -> &'a [u8] {
        &self.bytes[self.starts[self.cells(record).start] as usize..self.end(record) - 1]
    }

    pub fn is_unclosed(&self, record: usize) -> bool {
        self.unclosed.binary_search(&record).is_ok()
    }

    /// Whether every record has `width` cells and plainly holds something.
    pub fn is_regular(&self, width: usize) -> bool {
        let plain = |byte: u8| byte > b'"' && byte != self.dialect.delimiter && byte != 0xc2;
        let filled = |first: usize| match self.bytes[self.starts[first] as usize..] {
            [b'"', byte, ..] | [byte, ..] => plain(byte),
            [] => false,
        };
        let mut records = self.firsts.array_windows();
        self.unclosed.is_empty()
            && records.all(|&[first, next]| (next - first) as usize == width && filled(first as usize))
    }

    #[inline(always)]
    fn raw(&self, cell: usize) -> &'a [u8] {
        &self.bytes[self.starts[cell] as usize..self.starts[cell + 1] as usize - 1]
    }

    /// A cell's text, if finding it takes no more than a look at both ends.
    #[inline(always)]
    pub fn plain(&self, cell: usize) -> Option<&'a [u8]> {
        let raw = self.raw(cell);
        let text = match raw {
            [text @ .., b'\r'] => {
                // A branch is predicted, and does not hold up the reading of the cell.
                std::hint::cold_path();
                text
            }
            text => text,
        };
        match text {
            [b'"', inner @ .., b'"'] if self.simple_quotes => Some(inner),
            // A no-break space is C2 A0.
            text @ ([first, .., last] | [first @ last])
                if *first > b'"' && *first != 0xc2 && *last > b' ' && *last != 0xa0 =>
            {
                Some(text)
            }
            _ => None,
        }
    }

    /// A cell's text, without its padding and quotes. `None` if a stray quote has joined lines together.
    pub fn text(&self, cell: usize) -> Option<Cow<'a, [u8]>> {
        let raw = self.raw(cell);
        let raw = str::from_utf8(raw).map_or(raw.trim_ascii(), |text| text.trim().as_bytes());
        let quoted = raw.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\""));
        match quoted {
            Some(inner) if !inner.contains(&b'"') => Some(inner.into()),
            Some(inner) if let Some(text) = unescape(inner) => Some(text.into()),
            _ => (!raw.contains(&self.dialect.newline)).then_some(raw.into()),
        }
    }

    pub fn is_blank(&self, cell: usize) -> bool {
        self.text(cell).is_some_and(|text| text.trim_ascii().is_empty())
    }
}

/// `inner` with each pair of quotes made one, unless a quote is alone.
fn unescape(inner: &[u8]) -> Option<Vec<u8>> {
    let (mut text, mut bytes) = (Vec::with_capacity(inner.len()), inner.iter());
    while let Some(&byte) = bytes.next() {
        if byte == b'"' && bytes.next() != Some(&b'"') {
            return None;
        }
        text.push(byte);
    }
    Some(text)
}
