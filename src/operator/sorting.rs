//! Putting rows in order of time.

use crate::time::extremes;

/// The stable order of `values`, unless they are in it already.
pub fn order_by(values: &[i64]) -> Option<Vec<u32>> {
    const DIGIT: u32 = 11;
    if values.is_sorted() {
        return None;
    }
    // Times lie close together and often end in zeros, so few of their bits need a look.
    let (least, mut order) = (extremes(values).0, Vec::from_iter(0..values.len() as u32));
    let differing = values.iter().fold(0, |all, value| all | value.abs_diff(least));
    let shifts = (differing.trailing_zeros()..=differing.ilog2()).step_by(DIGIT as usize);
    if values.len() < shifts.clone().count() << (DIGIT - 2) {
        order.sort_by_key(|&row| values[row as usize]);
        return Some(order);
    }
    let mut next = vec![0; order.len()];
    for shift in shifts {
        let digits = Vec::from_iter(order.iter().map(|&row| (values[row as usize].abs_diff(least) >> shift) as u16));
        let (mut starts, mut total) = ([0_u32; 1 << DIGIT], 0);
        digits.iter().for_each(|&digit| starts[usize::from(digit) % (1 << DIGIT)] += 1);
        starts.iter_mut().for_each(|start| (*start, total) = (total, total + *start));
        for (&row, &digit) in order.iter().zip(&digits) {
            let start = &mut starts[usize::from(digit) % (1 << DIGIT)];
            (next[*start as usize], *start) = (row, *start + 1);
        }
        std::mem::swap(&mut order, &mut next);
    }
    Some(order)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 48, ..Default::default() })]

        #[test]
        fn the_order_is_that_of_a_stable_sort(raw in prop::collection::vec(any::<i64>(), 0..4000), dropped in 0..64, zeros in 0..20) {
            let values = Vec::from_iter(raw.iter().map(|raw| raw >> dropped << zeros));
            let (unsorted, mut sorted) = (Vec::from_iter(0..values.len() as u32), Vec::from_iter(0..values.len() as u32));
            sorted.sort_by_key(|&row| values[row as usize]);
            prop_assert_eq!(super::order_by(&values).unwrap_or(unsorted), sorted);
        }
    }
}
