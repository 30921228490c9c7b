//! Time zones, in whole seconds. Everything here assumes that a zone's clocks change at most once in two days.

use chrono::{DateTime, Offset, TimeZone};

use crate::bail;
use crate::error::{Result, nearest};

const DAY: i64 = 86_400;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Zone {
    /// Always this many seconds ahead of UTC.
    Fixed(i32),
    Named(chrono_tz::Tz),
}

/// When a zone's clocks show a given time, as offsets from UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Showing {
    Once(i32),
    /// The clocks went back over it, so it was shown under both offsets.
    Twice {
        before: i32,
        after: i32,
    },
    /// The clocks jumped over it.
    Never {
        before: i32,
        after: i32,
    },
}

impl Zone {
    pub const UTC: Self = Self::Fixed(0);

    /// Reads an IANA name such as `Europe/Paris`, or an offset such as `+05:30`.
    pub fn parse(name: &str) -> Result<Self> {
        if let Ok(zone) = name.parse().map(Self::Named) {
            let fixed = name.starts_with("Etc/") || name == "UTC" || name == "GMT";
            return Ok(if fixed { Self::Fixed(zone.offset_at(0)) } else { zone });
        }
        // Arrow would take 62 minutes for an hour and two.
        let has_odd_minutes = name.len() > 3 && name.as_bytes()[name.len() - 2] > b'5';
        if !has_odd_minutes && let Ok(offset) = name.parse::<arrow_array::timezone::Tz>() {
            return Ok(Self::Fixed(offset_in(&offset, 0)));
        }
        let names = || chrono_tz::TZ_VARIANTS.iter().map(|zone| zone.name());
        let city = name.replace(' ', "_");
        let by_city = names().find(|known| known.rsplit('/').next().is_some_and(|end| end.eq_ignore_ascii_case(&city)));
        match by_city.or_else(|| nearest(name, names())) {
            Some(known) => bail!(Plan, "unknown time zone '{name}'; did you mean '{known}'?"),
            None => bail!(Plan, "unknown time zone '{name}'; use a name such as 'Europe/Paris', 'UTC' or '+05:30'"),
        }
    }

    /// How many seconds the clocks are ahead of UTC at `instant`.
    pub fn offset_at(&self, instant: i64) -> i32 {
        match self {
            Self::Fixed(offset) => *offset,
            Self::Named(zone) => offset_in(zone, instant),
        }
    }

    /// The offset under which every local time from `first` to `last`, at most a day apart, is shown, if there is one.
    pub fn steady_offset(&self, first: i64, last: i64) -> Option<i32> {
        let before = self.offset_at(first.saturating_sub(DAY));
        (before == self.offset_at(last.saturating_add(DAY))).then_some(before)
    }

    pub fn showing(&self, local: i64) -> Showing {
        let (before, after) = (self.offset_at(local.saturating_sub(DAY)), self.offset_at(local.saturating_add(DAY)));
        let holds = |offset: i32| self.offset_at(local.saturating_sub(offset.into())) == offset;
        match (before == after || holds(before), before != after && holds(after)) {
            (true, false) => Showing::Once(before),
            (false, true) => Showing::Once(after),
            (true, true) => Showing::Twice { before, after },
            (false, false) => Showing::Never { before, after },
        }
    }

    /// The first instant at which the clocks show `local` or later.
    pub fn first_reaching(&self, local: i64) -> i64 {
        match self.showing(local) {
            Showing::Once(offset) | Showing::Twice { before: offset, .. } => local.saturating_sub(offset.into()),
            Showing::Never { before, after } => self.change(local - i64::from(after), local - i64::from(before)),
        }
    }

    /// The instant at which the clocks change, given that they do so after `earlier` and no later than `later`.
    pub fn change(&self, mut earlier: i64, mut later: i64) -> i64 {
        let before = self.offset_at(earlier);
        while later - earlier > 1 {
            let middle = earlier.midpoint(later);
            if self.offset_at(middle) == before { earlier = middle } else { later = middle }
        }
        later
    }
}

fn offset_in(zone: &impl TimeZone, instant: i64) -> i32 {
    // No zone's rules reach 30,000 years either way.
    let instant = DateTime::from_timestamp(instant.clamp(-1 << 40, 1 << 40), 0).unwrap_or_default();
    zone.offset_from_utc_datetime(&instant.naive_utc()).fix().local_minus_utc()
}
