//! Key columns to dense ids, and back.
//!
//! Every key is summed up in a 64-bit *code*. A number, or text of up to seven bytes, is its own code, so it is found
//! without touching any other memory. A longer key's code is a hash, and its bytes are compared as well.

mod codec;
mod column;
mod list;
mod table;

pub use codec::{KeyCodec, ordered};
pub use column::Keys;
pub use list::KeyList;
pub use table::KeyTable;

/// A key's place in a [`KeyTable`] or [`KeyList`].
pub type KeyId = u32;

/// No key, or no slot.
pub const NONE: u32 = u32::MAX;

/// Rows are worked on in blocks of this many, so that what is derived from them stays in the nearest cache.
pub const BLOCK: usize = 1024;

/// Spreads a code over all 64 bits. It is fixed, so that the order of results is the same in every run.
#[inline]
fn mix(code: u64) -> u64 {
    let product = u128::from(code ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
    (product >> 64) as u64 ^ product as u64
}

/// Lists in `found` the positions in `values` that hold [`NONE`], without a branch to mispredict.
#[inline]
pub fn missing<'a>(values: &[u32], found: &'a mut [u16; BLOCK + 1]) -> &'a [u16] {
    let mut count = 0;
    for (index, &value) in values.iter().enumerate() {
        found[count] = index as u16;
        count += usize::from(value == NONE);
    }
    &found[..count]
}
