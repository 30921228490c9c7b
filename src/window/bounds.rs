//! A window's bounds, and when it expires.

use serde::{Deserialize, Serialize};

use crate::time::{DAWN, END};

/// The ticks from `start` up to but not including `end`. Windows sort by start, then by end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Window {
    pub start: i64,
    pub end: i64,
}

impl Window {
    pub const GLOBAL: Self = Self { start: DAWN, end: END };

    #[inline]
    pub fn contains(&self, time: i64) -> bool {
        self.start <= time && time < self.end
    }

    /// The watermark at which the window fires.
    #[inline]
    pub fn last_tick(&self) -> i64 {
        self.end.saturating_sub(1)
    }

    /// The watermark at which the window stops taking rows and is freed.
    #[inline]
    pub fn expiry(&self, lateness: i64) -> i64 {
        self.last_tick().saturating_add(lateness)
    }

    #[inline]
    pub fn is_expired(&self, lateness: i64, mark: i64) -> bool {
        self.expiry(lateness) <= mark
    }

    /// The ticks that both windows hold.
    #[inline]
    pub(super) fn within(self, other: Self) -> Self {
        Self { start: self.start.max(other.start), end: self.end.min(other.end) }
    }

    /// The least window that holds both.
    #[inline]
    pub fn cover(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    /// The part of `start..end` that `i64` can hold.
    pub(super) fn clipped(start: i128, end: i128) -> Self {
        let clip = |time: i128| time.clamp(DAWN.into(), END.into()) as i64;
        Self { start: clip(start), end: clip(end) }
    }
}
