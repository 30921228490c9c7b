//! How a column is to be read as event time.

use std::fmt;
use std::str::FromStr;

use arrow_schema::{DataType, Field, TimeUnit};

use super::format::TimeFormat;
use super::reader::TimeReader;
use super::{TimeBase, Zone, nanos_per};
use crate::bail;
use crate::error::{Error, Result};

const UNITS: [(&str, TimeUnit); 4] = [
    ("s", TimeUnit::Second),
    ("ms", TimeUnit::Millisecond),
    ("us", TimeUnit::Microsecond),
    ("ns", TimeUnit::Nanosecond),
];

/// Reads the value of `unit=`.
pub fn parse_unit(name: &str) -> Result<TimeUnit> {
    match UNITS.iter().find(|(known, _)| *known == name) {
        Some((_, unit)) => Ok(*unit),
        None => bail!(Plan, "unit must be \"s\", \"ms\", \"us\" or \"ns\", got \"{name}\""),
    }
}

pub fn unit_name(unit: TimeUnit) -> &'static str {
    UNITS.iter().find(|(_, known)| *known == unit).map_or("", |(name, _)| name)
}

/// What to do with a local time that the clocks showed twice, or skipped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ambiguous {
    #[default]
    Raise,
    Earlier,
    Later,
}

impl FromStr for Ambiguous {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "raise" => Ok(Self::Raise),
            "earlier" => Ok(Self::Earlier),
            "later" => Ok(Self::Later),
            _ => bail!(Plan, "ambiguous must be \"raise\", \"earlier\" or \"later\", got \"{name}\""),
        }
    }
}

/// The options of `with_event_time` that say what a column's values mean.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TimeReading {
    pub unit: Option<TimeUnit>,
    pub format: Option<String>,
    pub tz: Option<String>,
    pub input_tz: Option<String>,
    pub ambiguous: Ambiguous,
}

impl TimeReading {
    /// Raises what is wrong whatever the column.
    pub fn check(&self) -> Result<()> {
        self.format.as_deref().map(TimeFormat::new).transpose()?;
        self.tz.iter().chain(&self.input_tz).try_for_each(|name| Zone::parse(name).map(drop))
    }

    pub fn bind(&self, field: &Field) -> Result<TimeReader> {
        self.check()?;
        let format = self.format.as_deref().map(TimeFormat::new).transpose()?;
        let input_zone = self.input_tz.as_deref().map(Zone::parse).transpose()?;
        let data_type = match field.data_type() {
            DataType::Dictionary(_, values) => values,
            plain => plain,
        };
        let name = field.name();
        // The unit, whether every value is known to be a local time, and the zone that the values bring.
        let (unit, naive, own_zone) = match data_type {
            DataType::Timestamp(unit, zone) => (*unit, zone.is_none(), zone.as_deref()),
            DataType::Date32 | DataType::Date64 => (TimeUnit::Millisecond, true, None),
            DataType::Null => (self.unit.unwrap_or(TimeUnit::Millisecond), false, None),
            spelt if spelt.is_string() || (spelt.is_integer() && format.is_some()) => {
                let has_offset = format.as_ref().map(TimeFormat::has_offset);
                (self.inexact_unit(), has_offset == Some(false), (has_offset == Some(true)).then_some("UTC"))
            }
            number if number.is_numeric() => (self.unit_of_numbers(name, number, input_zone)?, false, None),
            other => bail!(
                Plan,
                "column '{name}' holds {other}, which cannot be an event time; \
                 choose a column of timestamps, dates, text or numbers since the epoch"
            ),
        };
        if let (true, Some(tz), None) = (naive, &self.tz, input_zone) {
            bail!(
                Plan,
                "column '{name}' has no time zone, so tz=\"{tz}\" needs input_tz= to say where it was recorded: \
                 input_tz=\"UTC\", or input_tz=\"{tz}\" if it is local time already"
            )
        }
        let zone = self.tz.as_deref().or(own_zone).or(self.input_tz.as_deref());
        zone.map(Zone::parse).transpose()?;
        Ok(TimeReader {
            base: TimeBase { unit: unit.max(TimeUnit::Millisecond), zone: zone.map(Into::into) },
            unit: self.unit,
            format,
            input_zone,
            ambiguous: self.ambiguous,
        })
    }

    /// The unit for a type that does not tell how fine its values are. Microseconds reach from year 1 to 9999.
    fn inexact_unit(&self) -> TimeUnit {
        self.unit.map_or(TimeUnit::Microsecond, |unit| unit.max(TimeUnit::Microsecond))
    }

    fn unit_of_numbers(&self, name: &str, data_type: &DataType, input_zone: Option<Zone>) -> Result<TimeUnit> {
        let Some(unit) = self.unit else {
            bail!(
                Plan,
                "column '{name}' holds numbers, so say what they count since 1970: \
                 with_event_time(\"{name}\", unit=\"ms\"), or \"s\", \"us\" or \"ns\""
            )
        };
        if input_zone.is_some_and(|zone| zone != Zone::UTC) {
            bail!(Plan, "column '{name}' counts from the epoch, which is the same everywhere; use tz=, not input_tz=")
        }
        use DataType::{Decimal32, Decimal64, Decimal128, Decimal256};
        Ok(match data_type {
            Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) | Decimal256(_, scale) => {
                let step = nanos_per(unit) / 10i64.pow((*scale).clamp(0, 9) as u32);
                let mut units = UNITS.into_iter().map(|(_, unit)| unit);
                units.find(|unit| nanos_per(*unit) <= step).unwrap_or(TimeUnit::Nanosecond)
            }
            float if float.is_floating() => self.inexact_unit(),
            _ => unit,
        })
    }
}

/// The options that are set, as keyword arguments; nothing if none is.
impl fmt::Display for TimeReading {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let ambiguous = match self.ambiguous {
            Ambiguous::Raise => None,
            Ambiguous::Earlier => Some("earlier"),
            Ambiguous::Later => Some("later"),
        };
        let options = [
            ("unit", self.unit.map(unit_name)),
            ("format", self.format.as_deref()),
            ("tz", self.tz.as_deref()),
            ("input_tz", self.input_tz.as_deref()),
            ("ambiguous", ambiguous),
        ];
        let set = options.into_iter().filter_map(|(name, value)| Some(format!("{name}=\"{}\"", value?)));
        f.write_str(&set.collect::<Vec<_>>().join(", "))
    }
}
