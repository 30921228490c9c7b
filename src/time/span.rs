//! Durations as users write them.

use std::fmt;
use std::time::Duration;

use super::TimeBase;
use crate::bail;
use crate::error::{Error, Result};

const MILLISECOND: i128 = 1_000_000;
const SECOND: i128 = 1_000 * MILLISECOND;
const MINUTE: i128 = 60 * SECOND;
const HOUR: i128 = 60 * MINUTE;
const DAY: i128 = 24 * HOUR;
const WEEK: i128 = 7 * DAY;

/// Each unit's length and spellings, longest first. The first spelling is the one shown.
const UNITS: [(Length, &[&str]); 11] = [
    (Length::Months(12), &["y", "yr", "yrs", "year", "years"]),
    (Length::Months(3), &["q", "quarter", "quarters"]),
    (Length::Months(1), &["mo", "mon", "month", "months"]),
    (Length::Weeks(1), &["w", "wk", "week", "weeks"]),
    (Length::Nanos(DAY), &["d", "day", "days"]),
    (Length::Nanos(HOUR), &["h", "hr", "hrs", "hour", "hours"]),
    (Length::Nanos(MINUTE), &["m", "min", "mins", "minute", "minutes"]),
    (Length::Nanos(SECOND), &["s", "sec", "secs", "second", "seconds"]),
    (Length::Nanos(MILLISECOND), &["ms", "milli", "millis", "millisecond", "milliseconds"]),
    (Length::Nanos(1_000), &["us", "µs", "μs", "micro", "micros", "microsecond", "microseconds"]),
    (Length::Nanos(1), &["ns", "nano", "nanos", "nanosecond", "nanoseconds"]),
];

/// A duration that remembers whether it was given in weeks, which start on Monday, or in months, which vary in length.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span(Length);

/// Zero is always `Nanos(0)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Length {
    Nanos(i128),
    Weeks(i64),
    Months(i64),
}

impl Default for Length {
    fn default() -> Self {
        Self::Nanos(0)
    }
}

impl Span {
    pub const ZERO: Self = Self::from_nanos(0);
    pub const DAY: Self = Self::from_nanos(DAY);

    pub const fn from_nanos(nanos: i128) -> Self {
        Self(Length::Nanos(nanos))
    }

    pub const fn days(days: i64) -> Self {
        Self::from_nanos(days as i128 * DAY)
    }

    pub const fn weeks(weeks: i64) -> Self {
        if weeks == 0 { Self::ZERO } else { Self(Length::Weeks(weeks)) }
    }

    pub const fn months(months: i64) -> Self {
        if months == 0 { Self::ZERO } else { Self(Length::Months(months)) }
    }

    /// Reads text such as `500ms`, `1h30m`, `1.5 hours`, `-8h` or `1mo`.
    pub fn parse(text: &str) -> Result<Self> {
        Self::read(text).map_err(|why| Error::Plan(format!("'{text}' is not a duration: {why}")))
    }

    fn read(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let sign = if text.starts_with('-') { -1 } else { 1 };
        let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text).trim_start();
        if rest == "0" {
            return Ok(Self::ZERO);
        }
        let mut total = Self::ZERO;
        loop {
            let (number, tail) = split_while(rest, |c| c.is_ascii_digit() || c == '.');
            let (unit, tail) = split_while(tail.trim_start(), char::is_alphabetic);
            total = total.plus(Self::term(sign, number, unit)?)?;
            rest = tail.trim_start().trim_start_matches(", ").trim_start();
            if rest.is_empty() {
                return Ok(total);
            }
        }
    }

    fn term(sign: i128, number: &str, unit: &str) -> Result<Self, String> {
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if whole.len() + fraction.len() == 0 || fraction.contains('.') {
            return Err("write a number and a unit, such as \"500ms\", \"10s\", \"1h30m\", \"1d\" or \"1mo\"".into());
        }
        if unit.is_empty() {
            return Err(format!("{number} needs a unit, such as \"{number}s\" or \"{number}ms\""));
        }
        if unit == "M" || unit == "MS" {
            return Err(format!("'{unit}' is ambiguous; write mo for months, m for minutes or ms for milliseconds"));
        }
        let lowered = unit.to_lowercase();
        let Some((length, _)) = UNITS.iter().find(|(_, names)| names.contains(&lowered.as_str())) else {
            return Err(format!("'{unit}' is not a unit; use ns, us, ms, s, m, h, d, w, mo or y"));
        };
        let digits = sign * format!("{whole}{fraction}").parse::<i128>().map_err(|_| TOO_LONG)?;
        let scale = u32::try_from(fraction.len()).ok().and_then(|places| 10i128.checked_pow(places));
        let times = |each: i128, smallest: &str| match (digits.checked_mul(each), scale) {
            (Some(scaled), Some(scale)) if scaled % scale == 0 => Ok(scaled / scale),
            (Some(_), _) => Err(format!("it is not a whole number of {smallest}")),
            _ => Err(TOO_LONG.to_owned()),
        };
        let narrow = |count: i128| i64::try_from(count).map_err(|_| TOO_LONG);
        Ok(match *length {
            Length::Months(each) => Self::months(narrow(times(each.into(), "months")?)?),
            Length::Weeks(_) => match times(WEEK, "nanoseconds")? {
                nanos if nanos % WEEK == 0 => Self::weeks(narrow(nanos / WEEK)?),
                nanos => Self::from_nanos(nanos),
            },
            Length::Nanos(each) => Self::from_nanos(times(each, "nanoseconds")?),
        })
    }

    fn plus(self, other: Self) -> Result<Self, &'static str> {
        let sum = match (self.0, other.0) {
            (Length::Nanos(0), _) => Some(other),
            (_, Length::Nanos(0)) => Some(self),
            (Length::Months(a), Length::Months(b)) => a.checked_add(b).map(Self::months),
            _ => match self.as_nanos().zip(other.as_nanos()) {
                Some((a, b)) => a.checked_add(b).map(Self::from_nanos),
                None => return Err("months cannot be mixed with shorter units"),
            },
        };
        sum.ok_or(TOO_LONG)
    }

    pub fn is_zero(&self) -> bool {
        *self == Self::ZERO
    }

    pub fn is_negative(&self) -> bool {
        matches!(self.0, Length::Nanos(..0) | Length::Weeks(..0) | Length::Months(..0))
    }

    pub fn is_positive(&self) -> bool {
        !self.is_zero() && !self.is_negative()
    }

    pub fn is_weeks(&self) -> bool {
        matches!(self.0, Length::Weeks(_))
    }

    /// The length, unless it is in months.
    pub fn as_nanos(&self) -> Option<i128> {
        match self.0 {
            Length::Nanos(nanos) => Some(nanos),
            Length::Weeks(weeks) => Some(i128::from(weeks) * WEEK),
            Length::Months(_) => None,
        }
    }

    pub fn as_months(&self) -> Option<i64> {
        if let Length::Months(months) = self.0 { Some(months) } else { None }
    }

    fn fixed(&self) -> Result<i128> {
        let Some(nanos) = self.as_nanos() else {
            bail!(Plan, "{self} has no fixed length, as months vary; give it in days, such as \"30d\"")
        };
        Ok(nanos)
    }

    /// The exact length in ticks.
    pub fn ticks(&self, base: &TimeBase) -> Result<i64> {
        let tick = Self::from_nanos(base.nanos_per_tick().into());
        if self.fixed()? % tick.fixed()? != 0 {
            bail!(
                Plan,
                "{self} is finer than the event time, which counts in steps of {tick}; use a multiple of {tick}"
            )
        }
        self.ticks_ceil(base)
    }

    /// The length in ticks, rounded up.
    pub fn ticks_ceil(&self, base: &TimeBase) -> Result<i64> {
        let (nanos, tick) = (self.fixed()?, i128::from(base.nanos_per_tick()));
        let Ok(ticks) = i64::try_from(nanos / tick + i128::from(nanos % tick > 0)) else {
            let tick = Self::from_nanos(tick);
            bail!(Plan, "{self} is too long for an event time that counts in steps of {tick}; use a shorter duration")
        };
        Ok(ticks)
    }

    pub fn duration(&self) -> Result<Duration> {
        let nanos = self.fixed()?;
        if nanos < 0 {
            bail!(Plan, "a duration cannot be negative here, got {self}")
        }
        let Ok(seconds) = u64::try_from(nanos / SECOND) else {
            bail!(Plan, "{self} is too long; use a shorter duration")
        };
        Ok(Duration::new(seconds, (nanos % SECOND) as u32))
    }
}

const TOO_LONG: &str = "it is too long";

fn split_while(text: &str, keep: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !keep(c)).unwrap_or(text.len()))
}

/// The shortest spelling. Checkpoints recognise their job by it, so it must not change.
impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let nanos = match self.0 {
            Length::Months(months) => return write!(f, "{months}mo"),
            Length::Weeks(weeks) => return write!(f, "{weeks}w"),
            Length::Nanos(0) => return f.write_str("0s"),
            Length::Nanos(nanos) => nanos,
        };
        if nanos < 0 {
            f.write_str("-")?;
        }
        let mut left = nanos.unsigned_abs();
        for (length, names) in UNITS {
            let Length::Nanos(each) = length else { continue };
            let (whole, rest) = (left / each.unsigned_abs(), left % each.unsigned_abs());
            if whole > 0 && rest > 0 && each <= SECOND {
                let fraction = format!("{rest:0places$}", places = each.ilog10() as usize);
                return write!(f, "{whole}.{}{}", fraction.trim_end_matches('0'), names[0]);
            }
            if whole > 0 {
                write!(f, "{whole}{}", names[0])?;
            }
            left = rest;
        }
        Ok(())
    }
}

/// A round duration, at least as long as `duration` and at most a tenth longer once past 10 ms, for advice.
pub fn humane(duration: Duration) -> String {
    let nanos = duration.as_nanos();
    let steps = [DAY, HOUR, MINUTE, SECOND, 100 * MILLISECOND, 10 * MILLISECOND].map(i128::unsigned_abs);
    let step = steps.into_iter().find(|step| nanos >= 10 * step).unwrap_or(MILLISECOND.unsigned_abs());
    Span::from_nanos(nanos.next_multiple_of(step) as i128).to_string()
}
