//! Which aligned windows hold an instant.
//!
//! A grid's windows are totally ordered by end, and their starts never decrease. Bounds that `i64` cannot hold are
//! clipped to it; the first window to reach [`END`] is the last, and stands for all that would follow.

use super::Window;
use super::calendar::{Calendar, CalendarSlide};
use crate::time::END;

/// An [`Alignment`](super::Alignment) in the ticks and zone of one stream.
#[derive(Clone, Debug)]
pub struct Grid(pub(super) Layout);

#[derive(Clone, Debug)]
pub(super) enum Layout {
    Tumbling(Ruler),
    Sliding {
        starts: Even,
        ends: Even,
        size: i64,
    },
    CalendarSliding(CalendarSlide),
    /// Windows start with a period and end with each of its steps.
    Cumulating {
        periods: Ruler,
        steps: Ruler,
    },
}

impl Grid {
    /// The earliest window that ends after `time`. If `time` is in a gap, it starts after `time` too.
    #[inline]
    pub fn first_window(&self, time: i64) -> Window {
        let time = time.min(END - 1);
        match &self.0 {
            Layout::Tumbling(ruler) => ruler.cell(time),
            Layout::Sliding { ends, size, .. } => {
                let ahead = ends.step - ends.behind(time);
                Window { start: time.saturating_add(ahead - size), end: time.saturating_add(ahead) }
            }
            Layout::CalendarSliding(slide) => slide.first_window(time),
            Layout::Cumulating { periods, steps } => {
                let period = periods.cell(time);
                Window { end: period.end.min(steps.cell(time).end), ..period }
            }
        }
    }

    /// The window after `window`. One that ends at [`END`] is its own successor.
    #[inline]
    pub fn next_window(&self, window: Window) -> Window {
        self.first_window(window.end)
    }

    /// The latest window that holds `time`, or `None` in a gap between windows.
    #[inline]
    pub fn last_window(&self, time: i64) -> Option<Window> {
        let time = time.min(END - 1);
        let window = match &self.0 {
            Layout::Tumbling(periods) | Layout::Cumulating { periods, .. } => periods.cell(time),
            Layout::Sliding { starts, size, .. } => {
                let behind = starts.behind(time);
                match time.saturating_add(size - behind) {
                    END => self.first_window(END),
                    end => Window { start: time.saturating_sub(behind), end },
                }
            }
            Layout::CalendarSliding(slide) => self.first_window(slide.latest_end(time).saturating_sub(1)),
        };
        window.contains(time).then_some(window)
    }

    /// The windows that hold `time`, by end.
    pub fn windows_of(&self, time: i64) -> impl Iterator<Item = Window> {
        let next = |window: &Window| (window.end < END).then(|| self.next_window(*window));
        std::iter::successors(Some(self.first_window(time)), next).take_while(move |window| window.start <= time)
    }

    /// The largest span around `time` in which no window starts or ends. All its rows have the same windows.
    #[inline]
    pub fn slice(&self, time: i64) -> Window {
        let time = time.min(END - 1);
        match &self.0 {
            Layout::Tumbling(ruler) => ruler.cell(time),
            Layout::Sliding { starts, ends, .. } if starts.phase == ends.phase => starts.cell(time),
            Layout::Sliding { starts, ends, .. } => starts.cell(time).within(ends.cell(time)),
            Layout::CalendarSliding(slide) => slide.slice(time),
            Layout::Cumulating { periods: Ruler::Even(_), steps } => steps.cell(time),
            Layout::Cumulating { periods, steps } => periods.cell(time).within(steps.cell(time)),
        }
    }

    /// Whether a window may be more than one slice.
    pub fn overlaps(&self) -> bool {
        match &self.0 {
            Layout::Tumbling(_) => false,
            Layout::Sliding { starts, size, .. } => *size > starts.step,
            Layout::CalendarSliding(_) | Layout::Cumulating { .. } => true,
        }
    }
}

/// Boundaries that cut all time into cells.
#[derive(Clone, Debug)]
pub(super) enum Ruler {
    Even(Even),
    Calendar(Calendar),
}

impl Ruler {
    #[inline]
    fn cell(&self, time: i64) -> Window {
        match self {
            Self::Even(even) => even.cell(time),
            Self::Calendar(calendar) => {
                let (start, end) = calendar.cell(time.into());
                Window::clipped(start, end)
            }
        }
    }
}

/// A boundary at `phase`, and every `step` ticks before and after it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Even {
    step: i64,
    /// In `0..step`.
    phase: i64,
}

impl Even {
    pub(super) fn new(step: i64, phase: i128) -> Self {
        Self { step, phase: phase.rem_euclid(step.into()) as i64 }
    }

    pub(super) fn later_by(self, ticks: i64) -> Self {
        Self::new(self.step, i128::from(self.phase) + i128::from(ticks))
    }

    /// How far the last boundary is behind `time`.
    #[inline]
    fn behind(&self, time: i64) -> i64 {
        let behind = time.rem_euclid(self.step) - self.phase;
        if behind < 0 { behind + self.step } else { behind }
    }

    #[inline]
    fn cell(&self, time: i64) -> Window {
        let behind = self.behind(time);
        Window { start: time.saturating_sub(behind), end: time.saturating_add(self.step - behind) }
    }
}
