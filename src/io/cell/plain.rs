//! Short cuts for the commonest spellings of numbers. Each gives what [`Notation`](super::Notation) gives, or nothing.

use arrow_schema::DataType;

use super::Mark;
use crate::time::parse_time;

const ONES: u64 = 0x0101_0101_0101_0101;
const POWERS: [f64; 8] = [1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7];

#[inline(always)]
pub(super) fn whole(token: &[u8]) -> Option<i64> {
    if matches!(token, [b'0', _, ..] | [b'-', b'0', ..]) {
        return None;
    }
    atoi_simd::parse::<i64, false, false>(token).ok()
}

#[inline(always)]
pub(super) fn float(token: &[u8], mark: Mark) -> Option<f64> {
    let (sign, digits) = token.strip_prefix(b"-").map_or((1.0, token), |digits| (-1.0, digits));
    if !matches!(digits, [b'1'..=b'9', ..] | [b'0'] | [b'0', b'.' | b',', ..]) || mark == Mark::Unknown {
        return None;
    }
    let value = match digits.len() {
        ..=8 => short(digits, if mark == Mark::Comma { b',' } else { b'.' })?,
        ..=38 if mark != Mark::Comma => fast_float2::parse(digits).ok().filter(|value: &f64| *value < 9e15)?,
        _ => return None,
    };
    Some(sign * value)
}

/// Reads one to eight digits and at most one `point`, all at once: a loop would mispredict where each number ends.
#[inline(always)]
fn short(text: &[u8], point: u8) -> Option<f64> {
    let length = text.len();
    let word = match (text.first_chunk(), text.last_chunk()) {
        (Some(&low), Some(&high)) => {
            u64::from(u32::from_le_bytes(low)) | u64::from(u32::from_le_bytes(high)) << (8 * (length - 4))
        }
        _ => [0, length / 2, length - 1].iter().fold(0, |word, &at| word | u64::from(text[at]) << (8 * at)),
    };
    // The last digit goes in the top byte, and zeros below the first.
    let values = (word ^ (ONES * u64::from(b'0'))) << (8 * (8 - length));
    let others = values ^ (ONES * u64::from(point ^ b'0'));
    let found = others.wrapping_sub(ONES) & !others & (ONES * 0x80);
    // Up to and including the point, bytes move up by one to close the gap.
    let below = (found ^ found.wrapping_sub(1)) & u64::from(found != 0).wrapping_neg();
    let values = (values & !below) | (values << 8 & below);
    if (values.wrapping_add(ONES * 0x76) | values) & (ONES * 0x80) != 0 {
        return None;
    }
    let pairs = (values * 10 + (values >> 8)) & 0x00ff_00ff_00ff_00ff;
    let quads = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    let digits = (quads.wrapping_mul(10_000) + (quads >> 32)) as u32;
    // Both are exact, so the quotient is correctly rounded.
    Some(f64::from(digits) / POWERS[below.leading_zeros() as usize / 8 % 8])
}

/// Whether `token` is plainly one more value of `data_type`.
#[inline]
pub(super) fn confirms(token: &[u8], data_type: &DataType, mark: Mark) -> bool {
    match data_type {
        DataType::Int64 => token.len() < 16 && whole(token).is_some(),
        DataType::Float64 => float(token, mark).is_some(),
        DataType::Timestamp(_, zone) => parse_time(token)
            .is_ok_and(|time| time.offset.is_some() == zone.is_some() && time.nanos.is_multiple_of(1_000_000)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::notation::is_padded;
    use super::super::{Notation, Value};
    use super::*;
    use crate::io::seeded;

    proptest! {
        #![proptest_config(seeded(5000))]

        #[test]
        fn a_short_cut_agrees_with_the_long_way(token in "-?[0-9]{0,9}[.,/e-]?[0-9.]{0,4}", comma: bool) {
            let mark = if comma { Mark::Comma } else { Mark::LikelyPoint };
            let (token, notation) = (token.as_bytes(), Notation { mark, ..Notation::default() });
            if let Some(quick) = whole(token) {
                prop_assert!(!is_padded(token));
                prop_assert_eq!(notation.number(token), Some(Value::Int(quick)));
            }
            if let Some(quick) = float(token, mark) {
                prop_assert!(!is_padded(token));
                let long = notation.number(token);
                prop_assert!(long == Some(Value::Float(quick)) || long == Some(Value::Int(quick as i64)), "{long:?}");
            }
        }
    }

    #[test]
    fn ordinary_numbers_take_the_short_cut() {
        for text in ["0", "7", "25", "2.5", "-0.25", "3124.25", "12345678", "1234567.", "123456.789"] {
            assert_eq!(float(text.as_bytes(), Mark::Point), text.parse().ok());
        }
    }
}
