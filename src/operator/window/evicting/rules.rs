//! The built-in evictors.

use std::ops::Range;

use super::{Rule, damaged, evicting};
use crate::bail;
use crate::error::Result;
use crate::flow::Chunk;
use crate::operator::window::contents::{Contents, Evictor, Setting};
use crate::time::Span;
use crate::window::Window;

/// Keeps the last so many rows to arrive.
#[derive(Clone, Copy)]
pub struct CountEvictor(pub u64);

impl Evictor for CountEvictor {
    fn describe(&self) -> String {
        format!("count({})", self.0)
    }

    fn wrap(&self, inner: Box<dyn Contents>, _: &Setting) -> Result<Box<dyn Contents>> {
        Ok(evicting(*self, inner))
    }
}

impl Rule for CountEvictor {
    type Tag = ();

    fn limit(&self) -> usize {
        self.0.try_into().unwrap_or(usize::MAX)
    }

    fn tags(&self, _: &Chunk, rows: Range<usize>) -> Result<Vec<()>> {
        Ok(vec![(); rows.len()])
    }

    fn sift<'a>(&self, _: impl Iterator<Item = &'a ()>, _: Window) -> Result<Option<Vec<bool>>> {
        Ok(None)
    }

    fn save(&self, tags: Vec<()>) -> Result<Vec<u8>> {
        postcard::to_stdvec(&tags).map_err(damaged)
    }

    fn load(&self, saved: &[u8]) -> Result<Vec<()>> {
        postcard::from_bytes(saved).map_err(damaged)
    }
}

/// Keeps the rows that are less than this much older than the pane's newest.
pub struct TimeEvictor(pub Span);

impl Evictor for TimeEvictor {
    fn describe(&self) -> String {
        format!("time({})", self.0)
    }

    fn wrap(&self, inner: Box<dyn Contents>, setting: &Setting) -> Result<Box<dyn Contents>> {
        let Some(base) = &setting.base else {
            bail!(Plan, "the evictor {} needs the rows' times; call with_event_time() first", self.describe());
        };
        Ok(evicting(Within(self.0.ticks_ceil(base)?.unsigned_abs()), inner))
    }
}

struct Within(u64);

impl Rule for Within {
    type Tag = i64;

    fn tags(&self, chunk: &Chunk, rows: Range<usize>) -> Result<Vec<i64>> {
        Ok(chunk.times[rows].to_vec())
    }

    fn sift<'a>(&self, times: impl Iterator<Item = &'a i64> + Clone, _: Window) -> Result<Option<Vec<bool>>> {
        Ok(times.clone().max().map(|newest| times.map(|&time| newest.abs_diff(time) < self.0).collect()))
    }

    fn save(&self, tags: Vec<i64>) -> Result<Vec<u8>> {
        postcard::to_stdvec(&tags).map_err(damaged)
    }

    fn load(&self, saved: &[u8]) -> Result<Vec<i64>> {
        postcard::from_bytes(saved).map_err(damaged)
    }
}
