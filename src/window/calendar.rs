//! Boundaries that follow a calendar: months, or the clocks of a zone.
//!
//! A *mark* is a reading of the local clock that is a multiple of the step, plus the offset. It makes a boundary when
//! the clock shows it, or jumps over it. A mark shown twice makes two boundaries if the step is shorter than a day, and
//! otherwise only the first, so that a repeated midnight does not make a day of one hour.
//!
//! Times here are ticks in `i128`, in which nothing that starts from an `i64` overflows.

use chrono::{Datelike, NaiveDate};

use super::Window;
use crate::time::Zone;

/// The Gregorian calendar repeats after 400 years, which is this many days or months.
const CYCLE_DAYS: i128 = 146_097;
const CYCLE_MONTHS: i128 = 4_800;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Ticks(i64),
    Months(i64),
}

#[derive(Clone, Debug)]
pub(super) struct Calendar {
    pub step: Step,
    /// Ticks added to every mark.
    pub phase: i128,
    /// With a step in months, the month of mark 0, from January 1970.
    pub first_month: i64,
    pub zone: Zone,
    /// Ticks in a second.
    pub second: i128,
}

impl Calendar {
    /// The last boundary at or before `time`, and the first after it.
    pub(super) fn cell(&self, time: i128) -> (i128, i128) {
        if self.is_within_day() {
            return (self.boundary_before(time), self.boundary_after(time));
        }
        let index = self.last_reached(time);
        (self.boundary(index), self.boundary(index + 1))
    }

    fn is_within_day(&self) -> bool {
        matches!(self.step, Step::Ticks(step) if i128::from(step) < self.day())
    }

    fn day(&self) -> i128 {
        86_400 * self.second
    }

    fn mark(&self, index: i128) -> i128 {
        self.phase
            + match self.step {
                Step::Ticks(step) => index * i128::from(step),
                Step::Months(step) => first_day(index * i128::from(step) + i128::from(self.first_month)) * self.day(),
            }
    }

    /// The index of the last mark at or before `local`.
    fn index(&self, local: i128) -> i128 {
        match self.step {
            Step::Ticks(step) => (local - self.phase).div_euclid(step.into()),
            Step::Months(step) => {
                let month = month_of((local - self.phase).div_euclid(self.day()));
                (month - i128::from(self.first_month)).div_euclid(step.into())
            }
        }
    }

    /// The index of the last mark that the clock has reached by `time`. It may have gone back since.
    fn last_reached(&self, time: i128) -> i128 {
        let mut index = self.index(time + self.offset(time));
        while self.boundary(index + 1) <= time {
            index += 1;
        }
        index
    }

    /// Far beyond `i64` seconds nothing changes, so clamping gives the right offset.
    fn seconds(&self, time: i128) -> i64 {
        time.div_euclid(self.second).clamp(-1 << 60, 1 << 60) as i64
    }

    fn offset(&self, time: i128) -> i128 {
        i128::from(self.zone.offset_at(self.seconds(time))) * self.second
    }

    /// The first instant at which the clock shows mark number `index`, or later.
    fn boundary(&self, index: i128) -> i128 {
        let local = self.mark(index);
        let seconds = self.seconds(local);
        let reached = self.zone.first_reaching(seconds);
        let skipped = reached + i64::from(self.zone.offset_at(reached)) > seconds;
        if skipped { i128::from(reached) * self.second } else { local + i128::from(reached - seconds) * self.second }
    }

    /// When the clocks change between two instants, if they do.
    fn change(&self, earlier: i128, later: i128) -> Option<i128> {
        let changes = self.offset(earlier) != self.offset(later);
        changes.then(|| i128::from(self.zone.change(self.seconds(earlier), self.seconds(later))) * self.second)
    }

    fn boundary_before(&self, time: i128) -> i128 {
        let offset = self.offset(time);
        let mark = self.mark(self.index(time + offset));
        let Some(change) = self.change(mark - offset, time) else { return mark - offset };
        let old = self.offset(change - 1);
        if mark >= change + old { change } else { self.mark(self.index(change - 1 + old)) - old }
    }

    fn boundary_after(&self, time: i128) -> i128 {
        let offset = self.offset(time);
        let unchanged = self.mark(self.index(time + offset) + 1) - offset;
        let Some(change) = self.change(time, unchanged) else { return unchanged };
        let new = self.offset(change);
        change.max(self.mark(self.index(change + offset.min(new) - 1) + 1) - new)
    }
}

/// Sliding windows that start at a calendar's boundaries.
///
/// With a step of a day or more, the size is on the local clock too: a week ends at the hour at which it began. With a
/// shorter step it is elapsed time, so that the two windows that start in a repeated hour do not end together. Where
/// the clocks skip so much that windows are empty or share an end, only the first that is not empty counts.
#[derive(Clone, Debug)]
pub(super) struct CalendarSlide {
    pub starts: Calendar,
    pub size: Step,
}

impl CalendarSlide {
    pub(super) fn first_window(&self, time: i64) -> Window {
        let time = i128::from(time);
        if let Some(size) = self.elapsed() {
            let start = self.starts.boundary_after(time - size);
            return Window::clipped(start, start + size);
        }
        let mut index = self.ends().last_reached(time);
        loop {
            index += 1;
            let (start, end) = (self.starts.boundary(index), self.ends().boundary(index));
            if start < end {
                return Window::clipped(start, end);
            }
        }
    }

    /// The end of the last window to start by `time`.
    pub(super) fn latest_end(&self, time: i64) -> i64 {
        let end = match self.elapsed() {
            Some(size) => self.starts.boundary_before(time.into()) + size,
            None => self.ends().boundary(self.starts.last_reached(time.into())),
        };
        Window::clipped(end, end).end
    }

    pub(super) fn slice(&self, time: i64) -> Window {
        let time = i128::from(time);
        let between_ends = if let Some(size) = self.elapsed() {
            let (before, after) = self.starts.cell(time - size);
            Window::clipped(before + size, after + size)
        } else {
            let (before, after) = self.ends().cell(time);
            Window::clipped(before, after)
        };
        let (before, after) = self.starts.cell(time);
        between_ends.within(Window::clipped(before, after))
    }

    fn elapsed(&self) -> Option<i128> {
        match self.size {
            Step::Ticks(size) if self.starts.is_within_day() => Some(size.into()),
            _ => None,
        }
    }

    /// The calendar whose marks are the windows' ends on the local clock.
    fn ends(&self) -> Calendar {
        match self.size {
            Step::Ticks(size) => Calendar { phase: self.starts.phase + i128::from(size), ..self.starts },
            Step::Months(size) => Calendar { first_month: self.starts.first_month + size, ..self.starts },
        }
    }
}

/// The month that holds `day`, both counted from the start of 1970.
fn month_of(day: i128) -> i128 {
    let date = NaiveDate::from_epoch_days(day.rem_euclid(CYCLE_DAYS) as i32).unwrap_or_default();
    day.div_euclid(CYCLE_DAYS) * CYCLE_MONTHS + i128::from(date.year() - 1970) * 12 + i128::from(date.month0())
}

/// The first day of `month`, both counted from the start of 1970.
fn first_day(month: i128) -> i128 {
    let within = month.rem_euclid(CYCLE_MONTHS) as u32;
    let date = NaiveDate::from_ymd_opt(1970 + (within / 12) as i32, within % 12 + 1, 1).unwrap_or_default();
    month.div_euclid(CYCLE_MONTHS) * CYCLE_DAYS + i128::from(date.to_epoch_days())
}
