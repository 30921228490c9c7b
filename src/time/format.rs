//! Times spelt by a `strptime` pattern.

use chrono::format::{Item, Parsed, StrftimeItems, parse, parse_and_remainder};
use chrono::{NaiveDateTime, ParseResult, Timelike};

use super::ParsedTime;
use super::parse::nanos_of;
use crate::bail;
use crate::error::Result;

#[derive(Clone, Debug)]
pub struct TimeFormat {
    pattern: String,
    head: Vec<Item<'static>>,
    /// What follows `%f`. chrono takes `%f` for a count of nanoseconds, where Python's users mean decimal places.
    tail: Option<Vec<Item<'static>>>,
}

impl TimeFormat {
    pub fn new(pattern: &str) -> Result<Self> {
        if pattern.contains("%Z") {
            bail!(
                Plan,
                "%Z is ambiguous, as zones share abbreviations; write the letters themselves and pass input_tz="
            )
        }
        let items = |part: &str| match StrftimeItems::new(&part.replace("%z", "%#z")).parse_to_owned() {
            Ok(items) if pattern.contains('%') => Ok(items),
            _ => bail!(Plan, "format=\"{pattern}\" is not a strptime pattern; write one such as \"%d/%m/%Y %H:%M:%S\""),
        };
        let (head, tail) = pattern.split_once("%f").map_or((pattern, None), |(head, tail)| (head, Some(tail)));
        Ok(Self { pattern: pattern.to_owned(), head: items(head)?, tail: tail.map(items).transpose()? })
    }

    /// Whether its times are instants, and not readings of some local clock.
    pub fn has_offset(&self) -> bool {
        ["%z", "%:z", "%#z", "%+", "%s"].iter().any(|code| self.pattern.contains(code))
    }

    pub fn parse(&self, text: &str) -> Result<ParsedTime, String> {
        let misfit = |why: &dyn std::fmt::Display| format!("it does not fit format=\"{}\" ({why})", self.pattern);
        let mut fields = Parsed::new();
        self.scan(&mut fields, text.trim()).map_err(|why| misfit(&why))?;
        if fields.year().is_some_and(|year| year < 100) {
            return Err(misfit(&"%Y is a year of four digits, and %y one of two"));
        }
        let date_only = fields.timestamp().is_none() && fields.hour_mod_12().is_none();
        let offset = fields.offset().or(fields.timestamp().map(|_| 0));
        let local = complete(fields, offset).map_err(|why| misfit(&why))?;
        // chrono keeps a leap second in the nanoseconds.
        let (leap, nanos) = (local.nanosecond() / 1_000_000_000, local.nanosecond() % 1_000_000_000);
        let digits = (0..9).find(|digits| nanos.is_multiple_of(10u32.pow(9 - digits))).unwrap_or(9) as u8;
        Ok(ParsedTime { seconds: local.and_utc().timestamp() + i64::from(leap), nanos, offset, digits, date_only })
    }

    fn scan(&self, fields: &mut Parsed, text: &str) -> ParseResult<()> {
        let Some(tail) = &self.tail else { return parse(fields, text, self.head.iter()) };
        let rest = parse_and_remainder(fields, text, self.head.iter())?;
        let (fraction, after) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
        fields.set_nanosecond(nanos_of(fraction.as_bytes()).map_or(-1, |(nanos, _)| nanos.into()))?;
        parse(fields, after, tail.iter())
    }
}

/// The time that `fields` give, taking the start of the month, day or hour where they stop short.
fn complete(mut fields: Parsed, offset: Option<i32>) -> ParseResult<NaiveDateTime> {
    if fields.timestamp().is_none() {
        if fields.month().is_some() && fields.day().is_none() {
            fields.set_day(1)?;
        }
        if fields.hour_mod_12().is_none() && fields.minute().is_none() {
            fields.set_hour(0)?;
        }
        if fields.minute().is_none() && fields.second().is_none() {
            fields.set_minute(0)?;
        }
    }
    fields.to_naive_datetime_with_offset(offset.unwrap_or(0))
}
