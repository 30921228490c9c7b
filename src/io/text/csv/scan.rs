//! Finding the delimiters and line ends that are outside quotes, 64 bytes at a time.
//!
//! A quote opens a quoted cell only at the start of a cell, padding aside. Anywhere else, as in `5" pipe`, it is text.

use wide::u8x16;

#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    pub delimiter: u8,
    pub newline: u8,
}

/// A bit for each of 64 bytes.
pub struct Block {
    pub start: usize,
    /// Those that end a cell.
    pub cell_ends: u64,
    /// Those that end a record.
    pub record_ends: u64,
    /// Every newline, quoted or not.
    pub newlines: u64,
    /// Quotes that are not simply the first or last byte of their cell.
    pub odd_quotes: u64,
}

impl Dialect {
    /// Visits `bytes`, which start a record, in order.
    #[inline(always)]
    pub fn scan(self, bytes: &[u8], mut visit: impl FnMut(Block)) {
        let (whole, rest) = bytes.as_chunks::<64>();
        let mut last = [0; 64];
        last[..rest.len()].copy_from_slice(rest);
        // What the byte before the block was: within quotes (all bits), a cell's end, a closing quote.
        let (mut was_quoted, mut was_end, mut was_closing) = (0_u64, 1_u64, 0_u64);
        for index in 0..whole.len() + usize::from(!rest.is_empty()) {
            let (block, start) = (whole.get(index).unwrap_or(&last), index * 64);
            let newlines = find(block, self.newline);
            let ends = newlines | find(block, self.delimiter);
            let all_quotes = find(block, b'"');
            let (mut quotes, mut quoted, mut padded) = (all_quotes, was_quoted, 0);
            while quotes != 0 {
                quoted = running_parity(quotes) ^ was_quoted;
                let suspects = quotes & quoted & !((ends | quotes) << 1 | was_end | was_closing) & !padded;
                if suspects == 0 {
                    break;
                }
                let first = suspects.isolate_lowest_one();
                if self.follows_padding(&bytes[..start + first.trailing_zeros() as usize]) {
                    padded |= first;
                } else {
                    (quotes, quoted) = (quotes & !first, was_quoted);
                }
            }
            let (cell_ends, closing) = (ends & !quoted, quotes & !quoted);
            let odd_quotes = (all_quotes ^ quotes) | (quotes & (closing << 1 | was_closing));
            visit(Block { start, cell_ends, record_ends: newlines & !quoted, newlines, odd_quotes });
            (was_quoted, was_end, was_closing) = ((quoted >> 63).wrapping_neg(), cell_ends >> 63, closing >> 63);
        }
    }

    /// Whether there is only padding between the start of a cell and the end of `before`.
    #[cold]
    fn follows_padding(self, before: &[u8]) -> bool {
        let is_end = |byte: u8| byte == self.delimiter || byte == self.newline;
        before.iter().rfind(|&&byte| is_end(byte) || !matches!(byte, b' ' | b'\t')).is_none_or(|&byte| is_end(byte))
    }
}

#[inline(always)]
fn find(block: &[u8; 64], byte: u8) -> u64 {
    let lanes = block.as_chunks::<16>().0.iter().enumerate();
    lanes.fold(0, |bits, (index, &lane)| {
        bits | u64::from(u8x16::from_array(lane).simd_eq(u8x16::splat(byte)).to_bitmask()) << (16 * index)
    })
}

/// Each bit says whether an odd number of `bits` are set at or below it.
#[inline(always)]
fn running_parity(bits: u64) -> u64 {
    [1, 2, 4, 8, 16, 32].into_iter().fold(bits, |bits, shift| bits ^ bits << shift)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::io::seeded;

    fn byte_by_byte(text: &[u8]) -> Vec<usize> {
        let (mut ends, mut quoted, mut may_open, mut closed) = (Vec::new(), false, true, false);
        for (index, &byte) in text.iter().enumerate() {
            let just_closed = std::mem::take(&mut closed);
            match byte {
                b'"' if quoted => (quoted, closed, may_open) = (false, true, false),
                _ if quoted => {}
                b'"' if may_open || just_closed => quoted = true,
                b',' | b'\n' => {
                    ends.push(index);
                    may_open = true;
                }
                b' ' => {}
                _ => may_open = false,
            }
        }
        ends
    }

    proptest! {
        #![proptest_config(seeded(2000))]

        #[test]
        fn blocks_agree_with_a_plain_state_machine(text in "[a\",\n ]{0,200}") {
            let mut ends = Vec::new();
            Dialect { delimiter: b',', newline: b'\n' }.scan(text.as_bytes(), |block| {
                ends.extend((0..64).filter(|bit| block.cell_ends >> bit & 1 == 1).map(|bit| block.start + bit));
            });
            prop_assert_eq!(ends, byte_by_byte(text.as_bytes()));
        }
    }
}
