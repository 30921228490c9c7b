//! The watermark at each row of a chunk.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow_buffer::ScalarBuffer;

use super::BLOCK;
use crate::time::{DAWN, END, extremes};

/// The watermark that each row of a chunk meets on arrival, and the one in force after the last.
///
/// Marks never fall. Most chunks are judged by [`start`](Self::start) and [`end`](Self::end) alone, so marks that
/// trail the rows' own times are only worked out when asked for.
#[derive(Clone, Debug)]
pub struct Marks {
    start: i64,
    end: i64,
    /// Times that the watermark follows, and by how much.
    trailing: Option<(ScalarBuffer<i64>, i64)>,
    /// The [extremes](Self::extremes) of those times, if they have been found already.
    blocks: Option<Extremes>,
    /// Unset when every row meets `start`, or while `trailing` has not been worked out.
    each: OnceLock<ScalarBuffer<i64>>,
    /// The marks from before rows were left out, which show every value that the watermark has had.
    whole: Option<Arc<Self>>,
}

impl Default for Marks {
    fn default() -> Self {
        Self::level(DAWN, DAWN)
    }
}

impl Marks {
    /// Every row meets `start`; then the watermark moves to `end`.
    pub fn level(start: i64, end: i64) -> Self {
        Self { start, end, trailing: None, blocks: None, each: OnceLock::new(), whole: None }
    }

    /// Row `i` meets `each[i]`; then the watermark moves to `end`.
    pub fn explicit(each: impl Into<ScalarBuffer<i64>>, end: i64) -> Self {
        let each = each.into();
        let start = each.first().copied().unwrap_or(end);
        Self { each: OnceLock::from(each), ..Self::level(start, end) }
    }

    /// After each row the watermark rises to its time less `lag`, from `start` to `end`.
    pub fn trailing(start: i64, times: ScalarBuffer<i64>, lag: i64, end: i64) -> Self {
        Self { trailing: Some((times, lag)), ..Self::level(start, end) }
    }

    /// The same marks, noting what [`block_extremes`] gave for the times that they trail.
    pub fn knowing(self, blocks: Extremes) -> Self {
        Self { blocks: Some(blocks), ..self }
    }

    /// As [`block_extremes`], which saves a pass if the marks trail these `times`.
    pub fn extremes(&self, times: &[i64]) -> Extremes {
        self.lag_behind(times).and(self.blocks.clone()).unwrap_or_else(|| block_extremes(times))
    }

    /// The watermark that the first row meets.
    pub fn start(&self) -> i64 {
        self.start
    }

    /// The watermark after the last row.
    pub fn end(&self) -> i64 {
        self.end
    }

    /// The watermark that row `row` meets.
    #[inline]
    pub fn at(&self, row: usize) -> i64 {
        self.each().map_or(self.start, |each| each[row])
    }

    /// Every row's watermark, or `None` if all meet [`start`](Self::start).
    #[inline]
    pub fn each(&self) -> Option<&[i64]> {
        let Some((times, lag)) = &self.trailing else { return self.each.get().map(|each| &each[..]) };
        Some(self.each.get_or_init(|| {
            let mut mark = self.start;
            let met = times.iter().map(|time| {
                let raised = mark.max(time.saturating_sub(*lag));
                std::mem::replace(&mut mark, raised)
            });
            met.collect::<Vec<_>>().into()
        }))
    }

    /// A watermark that no row up to `last` exceeds, given that none of them is newer than `newest`.
    pub fn ceiling(&self, times: &[i64], last: usize, newest: i64) -> i64 {
        self.lag_behind(times).map_or_else(|| self.at(last), |lag| self.start.max(newest.saturating_sub(lag)))
    }

    /// Whether it is plain that each of `rows` is ahead of its watermark. No earlier row is newer than `newest`.
    pub fn are_all_ahead(&self, times: &[i64], rows: Range<usize>, mut newest: i64) -> bool {
        let Some(lag) = self.lag_behind(times) else { return false };
        let mut behind = 0;
        for &time in &times[rows.clone()] {
            newest = newest.max(time);
            behind = behind.max(newest.wrapping_sub(time) as u64);
        }
        behind < lag as u64 && extremes(&times[rows]).0 > self.start
    }

    /// By how much the marks trail `times`, if they do.
    fn lag_behind(&self, times: &[i64]) -> Option<i64> {
        self.trailing.as_ref().filter(|(own, _)| std::ptr::eq(&own[..], times)).map(|(_, lag)| *lag)
    }

    /// The marks of `rows`, which ascend and may repeat. Rows left out have still moved the watermark.
    pub fn take(&self, rows: &[u32]) -> Self {
        match self.each() {
            Some(each) => {
                Self::explicit(rows.iter().map(|&row| each[row as usize]).collect::<Vec<_>>(), self.end).within(self)
            }
            None => self.clone(),
        }
    }

    /// The same marks, for rows that stand for only some of those of `earlier`.
    pub fn within(self, earlier: &Self) -> Self {
        Self { whole: Some(earlier.whole.clone().unwrap_or_else(|| Arc::new(earlier.clone()))), ..self }
    }

    /// The watermark's first value at or after `time`, even if the row that caused it is gone. [`END`] if not known.
    pub fn reaching(&self, time: i64) -> i64 {
        let whole = self.whole.as_deref().unwrap_or(self);
        let each = whole.each().unwrap_or_default();
        let later = each.get(each.partition_point(|&mark| mark < time)).copied();
        later.or((whole.end >= time).then_some(whole.end)).unwrap_or(END)
    }

    /// The marks of a chunk of `rows` rows, each changed by `change`, which keeps their order.
    pub fn map(&self, rows: usize, change: impl Fn(i64) -> i64) -> Self {
        match self.each().filter(|_| rows > 0) {
            Some(each) => Self::explicit(each.iter().map(|&mark| change(mark)).collect::<Vec<_>>(), change(self.end)),
            None => Self::level(change(self.start), change(self.end)),
        }
    }

    /// The marks of some consecutive `rows` of `count`. They end where the next row takes over.
    pub fn slice(&self, rows: Range<usize>, count: usize) -> Self {
        let end = if rows.end < count { self.at(rows.end) } else { self.end };
        match self.each().and(self.each.get()) {
            Some(each) => Self::explicit(each.slice(rows.start, rows.len()), end).within(self),
            None => Self::level(self.start, end),
        }
    }

    /// Every value that the watermark has had, in order, with repeats.
    pub fn steps(&self) -> impl Iterator<Item = i64> {
        let whole = self.whole.as_deref().unwrap_or(self);
        whole.each().unwrap_or_default().iter().copied().chain([whole.end])
    }

    /// The marks that these would have been, had the watermark begun at `floor`.
    pub fn after(&self, floor: i64) -> Self {
        match &self.trailing {
            Some((times, lag)) => Self::trailing(self.start.max(floor), times.clone(), *lag, self.end.max(floor)),
            None => self.map(1, |mark| mark.max(floor)),
        }
    }

    /// The same marks, moving on to `end` after the last row if that is later.
    pub fn raised_to(self, end: i64) -> Self {
        Self { end: self.end.max(end), ..self }
    }
}

/// The least and the greatest of each [`BLOCK`] of some times.
pub type Extremes = Arc<[(i64, i64)]>;

pub fn block_extremes(times: &[i64]) -> Extremes {
    times.chunks(BLOCK).map(extremes).collect()
}
