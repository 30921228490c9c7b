//! Which slice of time each row of a chunk falls in.

use hashbrown::HashMap;
use multiversion::multiversion;

use crate::flow::Rows;
use crate::window::{Grid, Window};

/// Numbers the slices that a chunk's rows may fall in.
#[derive(Default)]
pub struct Slicing {
    pub slices: Vec<Window>,
    finder: Finder,
}

#[derive(Default)]
enum Finder {
    /// The slices are consecutive.
    #[default]
    Search,
    /// They are of equal width too.
    Even(Divider),
    /// They lie far apart, and each row's number is listed.
    Listed(Vec<u32>),
}

impl Slicing {
    /// The slices of `times`, which lie from `oldest` to `newest`.
    pub fn new(grid: &Grid, times: &[i64], oldest: i64, newest: i64) -> Self {
        let (first, most) = (grid.slice(oldest), times.len() / 2 + 2);
        let width = first.end.abs_diff(first.start);
        let mut slices = vec![first];
        if newest.abs_diff(oldest) / width < most as u64 {
            while slices[slices.len() - 1].end <= newest && slices.len() <= most {
                slices.push(grid.slice(slices[slices.len() - 1].end));
            }
        }
        if slices[slices.len() - 1].end <= newest {
            return Self::listed(grid, times);
        }
        let even = slices.iter().all(|slice| slice.end.abs_diff(slice.start) == width);
        let divider = Divider::new(first.start, width, newest).filter(|_| even);
        Self { slices, finder: divider.map_or(Finder::Search, Finder::Even) }
    }

    fn listed(grid: &Grid, times: &[i64]) -> Self {
        let (mut slices, mut numbers, mut last) = (Vec::<Window>::new(), HashMap::new(), 0);
        let listed = times.iter().map(|&time| {
            if !slices.get(last as usize).is_some_and(|slice| slice.contains(time)) {
                let slice = grid.slice(time);
                last = *numbers.entry(slice.start).or_insert_with(|| {
                    slices.push(slice);
                    slices.len() as u32 - 1
                });
            }
            last
        });
        let finder = Finder::Listed(listed.collect());
        Self { slices, finder }
    }

    /// Fills `numbers` with the number of the slice of each of `rows`.
    pub fn find(&self, times: &[i64], rows: &Rows, numbers: &mut [u32]) {
        match &self.finder {
            _ if self.slices.len() == 1 => numbers.fill(0),
            Finder::Even(divider) => divide(*divider, times, rows, numbers),
            Finder::Search => {
                rows.gather(times, numbers, |time| self.slices.partition_point(|slice| slice.end <= time) as u32)
            }
            Finder::Listed(listed) => rows.gather(listed, numbers, |number| number),
        }
    }
}

/// Exact division in floating point, which vectorises where integer division does not.
#[derive(Clone, Copy)]
struct Divider {
    origin: i64,
    /// The power of two in the width is divided out first, so that years of nanoseconds still fit.
    shift: u32,
    inverse: f64,
}

impl Divider {
    /// Adding this to a small float leaves its rounded value in the low bits.
    const ROUND: f64 = (3_u64 << 51) as f64;

    fn new(origin: i64, width: u64, newest: i64) -> Option<Self> {
        let shift = width.trailing_zeros();
        // Below this, rounding errors are smaller than the half tick that `quotient` keeps from each boundary.
        let exact = newest.abs_diff(origin).max(width) >> shift < 1 << 48;
        exact.then(|| Self { origin, shift, inverse: 1.0 / (width >> shift) as f64 })
    }

    #[inline(always)]
    fn quotient(self, time: i64) -> u32 {
        let ticks = time.wrapping_sub(self.origin) as u64 >> self.shift;
        let ticks = f64::from_bits(Self::ROUND.to_bits() | ticks) - Self::ROUND;
        ((ticks + 0.5) * self.inverse - 0.5 + Self::ROUND).to_bits() as u32
    }
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq", "x86_64+avx2"))]
fn divide(divider: Divider, times: &[i64], rows: &Rows, numbers: &mut [u32]) {
    rows.gather(times, numbers, |time| divider.quotient(time));
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Divider;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 4096, ..Default::default() })]

        #[test]
        fn division_is_exact_on_both_sides_of_a_boundary(origin in -1_i64 << 60..1 << 60, bits in 0..48, raw: u64, count in 1..1_i64 << 20) {
            let width = (raw >> 16 >> bits) as i64 + 1;
            let count = count.min((1 << 60) / width);
            if let Some(divider) = Divider::new(origin, width as u64, origin + count * width) {
                prop_assert_eq!(divider.quotient(origin + count * width), count as u32);
                prop_assert_eq!(divider.quotient(origin + count * width - 1), count as u32 - 1);
            }
        }
    }
}
