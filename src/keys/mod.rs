//! Key columns to dense ids, and back.
//!
//! Every key is summed up in a 64-bit *code*. A number, or text of up to seven bytes, is its own code, so it is found
//! without touching any other memory. A longer key's code is a hash, and its bytes are compared as well.

mod codec;
mod column;
mod deal;
mod list;
mod long;
mod order;
mod repeats;
mod table;
mod upcoming;

use multiversion::multiversion;

pub use codec::{KeyCodec, ordered};
pub use column::Keys;
pub use deal::{Hand, choose};
pub use list::KeyList;
pub use order::ascending;
pub use repeats::repeats;
pub use table::KeyTable;
pub use upcoming::Upcoming;

pub use crate::flow::BLOCK;

/// A key's place in a [`KeyTable`] or [`KeyList`].
pub type KeyId = u32;

/// No key, or no slot.
pub const NONE: u32 = u32::MAX;

/// Spreads a code over the high bits. It is fixed, so that the order of results is the same in every run.
#[inline(always)]
fn mix(code: u64) -> u64 {
    (code ^ code >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// Lists in `found` the positions in `values`, at most a block of them, that hold [`NONE`].
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw", "x86_64+avx2"))]
pub fn missing<'a>(values: &[u32], found: &'a mut [u16; BLOCK]) -> &'a [u16] {
    let mut count = 0;
    let mut note = |first: usize, values: &[u32]| {
        let mut bits =
            values.iter().enumerate().fold(0_u64, |bits, (at, &value)| bits | u64::from(value == NONE) << at);
        while bits != 0 {
            found[count] = first as u16 + bits.trailing_zeros() as u16;
            (count, bits) = (count + 1, bits & (bits - 1));
        }
    };
    let (runs, rest) = values.as_chunks::<64>();
    runs.iter().enumerate().for_each(|(run, values)| note(run * 64, values));
    note(runs.len() * 64, rest);
    &found[..count]
}

/// Starts to load `items[index]`, if there is one, and does not wait for it.
#[inline(always)]
pub fn prefetch<T>(items: &[T], index: usize) {
    prefetch_at(items.as_ptr().wrapping_add(index).cast());
}

#[inline(always)]
#[allow(unsafe_code, unused_variables, reason = "it halves the time for many long keys, and has no safe form yet")]
pub fn prefetch_at(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch of any address reads nothing and cannot fault.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
}

/// How many items ahead of a loop to [`prefetch`].
pub const AHEAD: usize = 24;
