//! ISO 8601 and its common spellings.

use arrow_schema::TimeUnit;
use chrono::NaiveDate;

use super::nanos_per;

const NOT_A_TIME: &str = "it is not a time such as 2024-03-04 15:30:00; if it is spelt another way, pass format=";
const YEAR_LAST: &str = "a date that does not start with its year is ambiguous; \
                         pass format=, such as format=\"%d/%m/%Y\" or format=\"%m/%d/%Y %H:%M\"";
const NO_SUCH_DATE: &str = "there is no such date in the calendar";
const NO_SUCH_TIME: &str = "there is no such time of day";
const UNKNOWN_ZONE: &str =
    "only Z, UTC or an offset such as +01:00 may follow the time; for anything else pass format= and input_tz=";

/// A time as it was written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ParsedTime {
    /// What the clock showed, in seconds from 1970-01-01 00:00 on that clock.
    pub seconds: i64,
    pub nanos: u32,
    /// How many seconds that clock was ahead of UTC, if the text says.
    pub offset: Option<i32>,
    /// How many digits of a second were written, up to 9.
    pub digits: u8,
    pub date_only: bool,
}

impl ParsedTime {
    /// The time in `unit`: UTC if it has an offset, else as written. `None` if `unit` cannot hold it exactly.
    #[inline]
    pub fn ticks(&self, unit: TimeUnit) -> Option<i64> {
        let seconds = self.seconds - i64::from(self.offset.unwrap_or(0));
        let count = |tick: u32| {
            let whole = seconds.checked_mul((1_000_000_000 / tick).into())?;
            whole.checked_add((self.nanos / tick).into()).filter(|_| self.nanos.is_multiple_of(tick))
        };
        // One arm for each unit makes the divisors constants.
        match unit {
            TimeUnit::Millisecond => count(1_000_000),
            TimeUnit::Microsecond => count(1_000),
            other => count(nanos_per(other) as u32),
        }
    }
}

/// Reads a year-first date, with or without a time and an offset. The error says why not, and what to do.
#[inline(always)]
pub fn parse_time(text: &[u8]) -> Result<ParsedTime, &'static str> {
    match canonical(text) {
        Some(time) => Ok(time),
        None => spelt_freely(text),
    }
}

/// `2023-11-14 22:13:20`, perhaps with `T`, a fraction, and `Z` or `+01:00`.
#[inline(always)]
fn canonical(text: &[u8]) -> Option<ParsedTime> {
    let head = text.first_chunk::<19>()?;
    let date = digit_pairs(head.first_chunk()?, b"0000-00-")?;
    let time = digit_pairs(head.last_chunk()?, b"00:00:00")?;
    let (tens, ones) = (head[8].wrapping_sub(b'0'), head[9].wrapping_sub(b'0'));
    if tens > 9 || ones > 9 || !matches!(head[10], b' ' | b'T') || time(0) > 23 || time(3) > 59 || time(6) > 59 {
        return None;
    }
    let days = days_of(date(0) * 100 + date(2), date(5), (tens * 10 + ones).into())?;
    let seconds = days * 86_400 + i64::from(time(0) * 3_600 + time(3) * 60 + time(6));
    let (text, offset) = match text {
        [rest @ .., b'Z'] => (rest, Some(0)),
        [rest @ .., sign @ (b'+' | b'-'), h1 @ b'0'..=b'1', h2, b':', m1 @ b'0'..=b'5', m2] => {
            let ahead = (number(&[*h1, *h2])? * 3_600 + number(&[*m1, *m2])? * 60) as i32;
            (rest, Some(if *sign == b'-' { -ahead } else { ahead }))
        }
        _ => (text, None),
    };
    let (nanos, digits) = match text.len() {
        19 => (0, 0),
        23 => digit_pairs(text.last_chunk()?, b"0:00.000")
            .map(|at| ((at(5) * 10 + u32::from(text[22] - b'0')) * 1_000_000, 3))?,
        26 => digit_pairs(text.last_chunk()?, b"0.000000")
            .map(|at| ((at(2) * 10_000 + at(4) * 100 + at(6)) * 1_000, 6))?,
        _ => nanos_of(text.get(19..)?.strip_prefix(b".")?)?,
    };
    Some(ParsedTime { seconds, nanos, offset, digits, date_only: false })
}

/// If `text` has a digit wherever `pattern` has `0`, and equals it elsewhere: the two-digit number at each place.
#[inline(always)]
fn digit_pairs(text: &[u8; 8], pattern: &[u8; 8]) -> Option<impl Fn(u32) -> u32> {
    let values = u64::from_le_bytes(*text) ^ u64::from_le_bytes(*pattern);
    // Adding this sets a byte's top bit if the byte is above 9 (a digit) or above 0 (a separator).
    let headroom = u64::from_le_bytes(pattern.map(|byte| if byte == b'0' { 0x76 } else { 0x7f }));
    let fits = (values.wrapping_add(headroom) | values) & 0x8080_8080_8080_8080 == 0;
    let pairs = values.wrapping_mul(10).wrapping_add(values >> 8);
    fits.then_some(move |place: u32| (pairs >> (8 * place)) as u32 & 0xff)
}

/// Days since 1970, for a year of at most four digits. chrono's own conversion would double the time of a parse.
#[inline(always)]
fn days_of(year: u32, month: u32, day: u32) -> Option<i64> {
    if !((1..=12).contains(&month) && (1..=28).contains(&day)) {
        NaiveDate::from_ymd_opt(year as i32, month, day)?;
    }
    // Years that start in March end with their leap day. Adding 400 keeps them positive.
    let (year, month) = if month > 2 { (year + 400, month - 3) } else { (year + 399, month + 9) };
    let days = year * 1_461 / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day;
    Some(i64::from(days) - 865_566)
}

/// The value of up to nine digits.
#[inline]
fn number(digits: &[u8]) -> Option<u32> {
    digits.iter().try_fold(0, |value, byte| byte.is_ascii_digit().then(|| value * 10 + u32::from(byte - b'0')))
}

/// The digits after a decimal point as nanoseconds, and how many count.
#[inline]
pub(super) fn nanos_of(fraction: &[u8]) -> Option<(u32, u8)> {
    let (kept, beyond) = fraction.split_at(fraction.len().min(9));
    if kept.is_empty() || beyond.iter().any(|&byte| byte != b'0') {
        return None;
    }
    Some((number(kept)? * 10u32.pow(9 - kept.len() as u32), kept.len() as u8))
}

#[inline(never)]
fn spelt_freely(text: &[u8]) -> Result<ParsedTime, &'static str> {
    let mut text = Cursor(text.trim_ascii());
    let days = text.date()?;
    let mut time = ParsedTime { seconds: days * 86_400, date_only: text.0.is_empty(), ..ParsedTime::default() };
    if time.date_only {
        return Ok(time);
    }
    if !(text.skip(b"Tt_,") | text.spaces()) {
        return Err(NOT_A_TIME);
    }
    let (mut hour, minute, second) = text.clock().ok_or(NOT_A_TIME)?;
    if second.is_some() && text.skip(b".,") {
        (time.nanos, time.digits) = nanos_of(text.digits()).ok_or("a second can have one to nine decimal places")?;
    }
    text.spaces();
    let afternoon = text.word("pm");
    if afternoon || text.word("am") {
        if !(1..=12).contains(&hour) {
            return Err(NO_SUCH_TIME);
        }
        hour = hour % 12 + 12 * u32::from(afternoon);
    }
    // A leap second counts as the second after it, as it does in Unix time; 24:00 is the end of the day.
    let second = second.unwrap_or(0);
    if minute > 59 || second > 60 || (hour > 23 && (hour, minute, second, time.nanos) != (24, 0, 0, 0)) {
        return Err(NO_SUCH_TIME);
    }
    time.seconds += i64::from(hour * 3_600 + minute * 60 + second);
    if !text.0.is_empty() {
        time.offset = Some(text.offset().ok_or(UNKNOWN_ZONE)?);
    }
    Ok(time)
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn date(&mut self) -> Result<i64, &'static str> {
        let first = self.digits();
        let (year, month, day) = match (first.len(), self.0.first()) {
            (8, Some(b'T')) => (&first[..4], &first[4..6], &first[6..]),
            (4 | 1 | 2, Some(&separator @ (b'-' | b'/' | b'.'))) => {
                self.skip(&[separator]);
                let month = self.digits();
                if !self.skip(&[separator]) {
                    return Err(NOT_A_TIME);
                }
                if first.len() < 4 {
                    return Err(YEAR_LAST);
                }
                (first, month, self.digits())
            }
            _ => return Err(NOT_A_TIME),
        };
        let (year, (month, day)) = number(year).zip(field(month).zip(field(day))).ok_or(NOT_A_TIME)?;
        days_of(year, month, day).ok_or(NO_SUCH_DATE)
    }

    /// Hours, minutes and perhaps seconds, with colons or without.
    fn clock(&mut self) -> Option<(u32, u32, Option<u32>)> {
        let first = self.digits();
        if self.skip(b":") {
            let minute = field(self.digits())?;
            let second = if self.skip(b":") { Some(field(self.digits())?) } else { None };
            return Some((field(first)?, minute, second));
        }
        match first.len() {
            1 | 2 => Some((field(first)?, 0, None)),
            4 | 6 => Some((field(&first[..2])?, field(&first[2..4])?, field(&first[4..]))),
            _ => None,
        }
    }

    /// The rest of the text as seconds ahead of UTC.
    fn offset(&mut self) -> Option<i32> {
        self.spaces();
        if (self.word("z") || self.word("utc") || self.word("gmt")) && self.0.is_empty() {
            return Some(0);
        }
        let sign = if self.skip(b"-") { -1 } else { self.skip(b"+").then_some(1)? };
        let (hours, minutes, seconds) = self.clock()?;
        let seconds = seconds.unwrap_or(0);
        let ahead = sign * (hours * 3_600 + minutes * 60 + seconds) as i32;
        // A name after the offset, as in `+0100 CET` or `+01:00[Europe/Paris]`, adds nothing to it.
        let named = match self.0 {
            [] | [b'[', .., b']'] => true,
            [b' ', name @ ..] => name.iter().all(u8::is_ascii_uppercase),
            _ => false,
        };
        (named && hours < 24 && minutes < 60 && seconds < 60).then_some(ahead)
    }

    fn digits(&mut self) -> &'a [u8] {
        let digits;
        (digits, self.0) = self.0.split_at(self.0.iter().take_while(|byte| byte.is_ascii_digit()).count());
        digits
    }

    fn skip(&mut self, any_of: &[u8]) -> bool {
        self.0.first().is_some_and(|byte| any_of.contains(byte)) && self.0.split_off_first().is_some()
    }

    fn spaces(&mut self) -> bool {
        let before = self.0.len();
        self.0 = self.0.trim_ascii_start();
        self.0.len() < before
    }

    fn word(&mut self, word: &str) -> bool {
        let found = self.0.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()));
        found && self.0.split_off(..word.len()).is_some()
    }
}

/// A number of one or two digits.
fn field(digits: &[u8]) -> Option<u32> {
    if matches!(digits.len(), 1 | 2) { number(digits) } else { None }
}
