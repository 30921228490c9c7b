//! Instants as text.

use std::io::Write;

use arrow_array::timezone::Tz;
use arrow_schema::TimeUnit;
use chrono::{DateTime, Offset, TimeZone};

use super::Style;
use crate::error::Result;
use crate::time::nanos_per;

/// Writes the instants of one column.
pub struct Moments {
    style: Style,
    per_second: i64,
    zone: Option<Tz>,
    /// Neighbours mostly fall in one minute. This is the last one, on the local clock, and its text.
    minute: (i64, Vec<u8>),
}

impl Moments {
    pub fn new(style: Style, unit: TimeUnit, zone: Option<&str>) -> Result<Self> {
        let (per_second, zone) = (1_000_000_000 / nanos_per(unit), zone.map(str::parse).transpose()?);
        Ok(Self { style, per_second, zone, minute: (i64::MIN, Vec::new()) })
    }

    /// An instant that no calendar reaches is written as its count of ticks.
    pub fn write(&mut self, ticks: i64, out: &mut Vec<u8>) {
        let (utc, mut fraction) = (ticks.div_euclid(self.per_second), ticks.rem_euclid(self.per_second));
        let offset = self
            .zone
            .and_then(|zone| Some(zone.offset_from_utc_datetime(&DateTime::from_timestamp(utc, 0)?.naive_utc()).fix()));
        let local = utc.saturating_add(offset.map_or(0, |offset| offset.local_minus_utc().into()));
        let (minute, second) = (local.div_euclid(60), local.rem_euclid(60) as u8);
        if minute != self.minute.0 {
            let Some(time) = DateTime::from_timestamp(local, 0) else {
                return out.extend_from_slice(itoa::Buffer::new().format(ticks).as_bytes());
            };
            self.minute.0 = minute;
            self.start_minute(time.naive_utc());
        }
        out.extend_from_slice(&self.minute.1);
        let mut digits = self.per_second.ilog10() as usize;
        // Java leaves out what is zero, three digits at a time, and then the seconds.
        while self.style == Style::Flink && digits > 0 && fraction % 1000 == 0 {
            (digits, fraction) = (digits - 3, fraction / 1000);
        }
        if self.style != Style::Flink || second > 0 || digits > 0 {
            out.extend_from_slice(&[b':', b'0' + second / 10, b'0' + second % 10]);
        }
        if digits > 0 {
            let mut text = [b'.'; 10];
            for digit in text[1..=digits].iter_mut().rev() {
                (*digit, fraction) = (b'0' + (fraction % 10) as u8, fraction / 10);
            }
            out.extend_from_slice(&text[..=digits]);
        }
        match offset {
            Some(offset) if offset.local_minus_utc() == 0 => out.push(b'Z'),
            Some(offset) => _ = write!(out, "{offset}"),
            None => {}
        }
    }

    fn start_minute(&mut self, time: chrono::NaiveDateTime) {
        use chrono::{Datelike, Timelike};
        let text = &mut self.minute.1;
        let pair = |number: u32| [b'0' + (number / 10) as u8, b'0' + (number % 10) as u8];
        text.clear();
        match u32::try_from(time.year()) {
            Ok(year @ ..=9999) => text.extend([pair(year / 100), pair(year % 100)].as_flattened()),
            _ => _ = write!(text, "{:+05}", time.year()),
        }
        // Spreadsheets recognise a time only after a space.
        let between = if matches!(self.style, Style::Csv { .. }) { b' ' } else { b'T' };
        for (before, number) in
            [(b'-', time.month()), (b'-', time.day()), (between, time.hour()), (b':', time.minute())]
        {
            text.push(before);
            text.extend(pair(number));
        }
    }
}
