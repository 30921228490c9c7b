//! Windows whose bounds do not depend on the rows, as users describe them.

use std::fmt;

use super::calendar::{Calendar, CalendarSlide, Step};
use super::grid::{Even, Grid, Layout, Ruler};
use crate::bail;
use crate::error::Result;
use crate::time::{Span, TimeBase, Zone};

/// The most windows that one row may belong to.
pub const MAX_WINDOWS_PER_ROW: i128 = 1_000_000;

const DAY_NANOS: i128 = 86_400_000_000_000;
/// Longer windows than this many years would hold every time there is.
const MAX_YEARS: i128 = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alignment {
    Tumbling { size: Span, offset: Span },
    Sliding { size: Span, every: Span, offset: Span },
    Cumulating { size: Span, every: Span, offset: Span },
}

impl Alignment {
    /// Size, step and offset.
    fn spans(&self) -> (Span, Span, Span) {
        match *self {
            Self::Tumbling { size, offset } => (size, size, offset),
            Self::Sliding { size, every, offset } | Self::Cumulating { size, every, offset } => (size, every, offset),
        }
    }

    /// Raises what is wrong whatever the time base.
    pub fn check(&self) -> Result<()> {
        let (size, every, offset) = self.spans();
        for (name, span) in [("size", size), ("every", every)] {
            if !span.is_positive() {
                bail!(Plan, "a window's {name} must be positive, got {span}")
            }
        }
        if [size, every, offset]
            .iter()
            .any(|span| longest(*span).unsigned_abs() > (MAX_YEARS * 372 * DAY_NANOS) as u128)
        {
            bail!(Plan, "{self} spans more than {MAX_YEARS} years; for a window without bounds, use global_window()")
        }
        let cumulating = matches!(self, Self::Cumulating { .. });
        match (cumulating, size.as_months(), every.as_months()) {
            (false, Some(_), None) => {
                bail!(Plan, "{self} needs every= in months too, as months vary; or give the size in days")
            }
            (true, Some(_), None) if DAY_NANOS % longest(every) != 0 => {
                bail!(Plan, "{self} needs a step that fits every month: whole months, one day, or a part of a day")
            }
            (true, None, Some(_)) => bail!(Plan, "{self} needs its size in months too, as months vary"),
            (true, ..) if longest(size) % longest(every) != 0 => {
                bail!(Plan, "the size of {self} must be a whole multiple of every=")
            }
            _ => {}
        }
        if offset.as_months().is_some() && if cumulating { size } else { every }.as_months().is_none() {
            bail!(Plan, "{self} has an offset in months, which only windows of months can have; give it in days")
        }
        if longest(size) > MAX_WINDOWS_PER_ROW * longest(every) {
            bail!(Plan, "{self} puts a row in more than {MAX_WINDOWS_PER_ROW} windows, the limit; make every= longer")
        }
        Ok(())
    }

    pub fn bind(&self, base: &TimeBase) -> Result<Grid> {
        self.check()?;
        let (size, every, offset) = self.spans();
        // The span between starts decides where counting begins: weeks from Monday 5 January 1970.
        let weeks = if matches!(self, Self::Cumulating { .. }) { size } else { every }.is_weeks();
        let day = Span::DAY.ticks(base)?;
        let shift = if offset.as_months().is_some() { 0 } else { offset.ticks(base)? };
        let phase = i128::from(shift) + if weeks { 4 * i128::from(day) } else { 0 };
        let step =
            |span: Span| span.as_months().map_or_else(|| span.ticks(base).map(Step::Ticks), |n| Ok(Step::Months(n)));
        let (size, every) = (step(size)?, step(every)?);
        let (zone, second) = (base.clock()?, base.ticks_per_second().into());
        let calendar = |step| Calendar { step, phase, first_month: offset.as_months().unwrap_or(0), zone, second };
        let ruler = |step| match (step, zone) {
            (Step::Ticks(step), Zone::Fixed(ahead)) => Ruler::Even(Even::new(step, phase - i128::from(ahead) * second)),
            _ => Ruler::Calendar(calendar(step)),
        };
        Ok(Grid(match (self, ruler(every), size) {
            (_, ruler, _) if size == every => Layout::Tumbling(ruler),
            (Self::Cumulating { .. }, steps, _) => Layout::Cumulating { periods: ruler(size), steps },
            (_, Ruler::Even(starts), Step::Ticks(size)) => {
                Layout::Sliding { starts, ends: starts.later_by(size), size }
            }
            _ => Layout::CalendarSliding(CalendarSlide { starts: calendar(every), size }),
        }))
    }
}

/// The span in nanoseconds, with 31 days to a month.
fn longest(span: Span) -> i128 {
    span.as_nanos().unwrap_or_else(|| i128::from(span.as_months().unwrap_or(0)) * 31 * DAY_NANOS)
}

impl fmt::Display for Alignment {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (size, every, offset) = self.spans();
        match self {
            Self::Tumbling { .. } => write!(f, "tumbling({size}")?,
            Self::Sliding { .. } => write!(f, "sliding({size}, every={every}")?,
            Self::Cumulating { .. } => write!(f, "cumulating({size}, every={every}")?,
        }
        if offset.is_zero() { f.write_str(")") } else { write!(f, ", offset={offset})") }
    }
}
