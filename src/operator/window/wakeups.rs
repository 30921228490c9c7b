//! Finds the keys whose timers may be due.

use crate::keys::{BLOCK, KeyId, prefetch};
use crate::time::END;

const FAN: usize = 16;

/// For each key, a time before which none of its timers is due, under a tree of minima.
///
/// A timer that moves later, as a session's does with every row, needs no update: its key is woken once in vain
/// instead. A heap would cost several cache misses for each.
pub struct Wakeups {
    /// The keys' own times first. The last level has one entry.
    levels: Vec<Vec<i64>>,
    /// Requests not yet entered, and the earliest of them. Entered together, their cache misses overlap.
    queued: Vec<(KeyId, i64)>,
    soonest: i64,
}

impl Default for Wakeups {
    fn default() -> Self {
        Self { levels: vec![vec![END]], queued: Vec::new(), soonest: END }
    }
}

impl Wakeups {
    /// No key is due before this.
    #[inline]
    pub fn earliest(&self) -> i64 {
        self.levels[self.levels.len() - 1][0].min(self.soonest)
    }

    /// As [`request`](Self::request), for a key whose entry is unlikely to be in cache.
    #[inline]
    pub fn request_soon(&mut self, key: KeyId, time: i64) {
        self.queued.push((key, time));
        self.soonest = self.soonest.min(time);
        if self.queued.len() >= BLOCK {
            self.enter_queued();
        }
    }

    fn enter_queued(&mut self) {
        self.queued.iter().for_each(|&(key, _)| prefetch(&self.levels[0], key as usize));
        while let Some((key, time)) = self.queued.pop() {
            self.request(key, time);
        }
        self.soonest = END;
    }

    /// Makes sure that `key` is woken by `time`.
    #[inline]
    pub fn request(&mut self, key: KeyId, time: i64) {
        let mut index = key as usize;
        if index >= self.levels[0].len() {
            self.grow(index + 1);
        }
        for level in &mut self.levels {
            if level[index] <= time {
                break;
            }
            level[index] = time;
            index /= FAN;
        }
    }

    fn grow(&mut self, keys: usize) {
        self.levels.truncate(1);
        self.levels[0].resize(keys.next_power_of_two(), END);
        while let Some(below) = self.levels.last().filter(|level| level.len() > 1) {
            self.levels.push(below.chunks(FAN).map(least).collect());
        }
    }

    /// The keys that asked to be woken by `time`, which is before [`END`]. Each must ask again.
    pub fn take_due(&mut self, time: i64) -> Vec<KeyId> {
        let mut due = Vec::new();
        self.enter_queued();
        if self.earliest() <= time {
            self.visit(self.levels.len() - 1, 0, time, &mut due);
        }
        due
    }

    fn visit(&mut self, level: usize, index: usize, time: i64, due: &mut Vec<KeyId>) {
        if level == 0 {
            due.push(index as KeyId);
            self.levels[0][index] = END;
            return;
        }
        let children = index * FAN..self.levels[level - 1].len().min((index + 1) * FAN);
        let marked = self.levels[level - 1][children.clone()].iter().enumerate();
        let mut marked = marked.fold(0_u32, |marked, (bit, &child)| marked | u32::from(child <= time) << bit);
        while marked != 0 {
            self.visit(level - 1, children.start + marked.trailing_zeros() as usize, time, due);
            marked &= marked - 1;
        }
        self.levels[level][index] = least(&self.levels[level - 1][children]);
    }
}

fn least(times: &[i64]) -> i64 {
    times.iter().copied().fold(END, i64::min)
}
