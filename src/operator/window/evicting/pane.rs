//! One pane's rows, each in a slot of the inner contents.

use std::collections::VecDeque;
use std::mem;

use crate::aggregate::{Op, Slot};
use crate::operator::window::arena::Slots;
use crate::operator::window::contents::Firing;

/// The log for the inner contents, and their slots.
#[derive(Default)]
pub struct Script {
    pub ops: Vec<Op>,
    pub purges: Vec<usize>,
    pub firings: Vec<Firing>,
    /// The outer firing behind each of `firings`.
    pub causes: Vec<u32>,
    pub slots: Slots,
}

impl Script {
    pub fn release(&mut self, slot: Slot) {
        self.ops.push(Op::Clear { slot });
        self.slots.give_back(slot);
    }

    pub fn copy(&mut self, from: Slot, into: Slot) {
        self.ops.push(Op::Copy { from, into });
    }
}

pub struct Row<T> {
    pub slot: Slot,
    pub arrival: u64,
    pub tag: T,
}

pub struct Pane<T> {
    /// Stands for the pane in the inner contents. It holds rows only while the pane fires.
    pub result: Slot,
    pub rows: VecDeque<Row<T>>,
    /// The front stack, over the oldest rows. Each slot combines one of them with the later ones; the oldest is on top.
    front: Vec<Slot>,
    /// The back stack: a slot that combines so many of the rows after those.
    back: Option<(Slot, usize)>,
    /// Rows added since the last firing.
    pub fresh: usize,
}

impl<T> Pane<T> {
    pub fn new(script: &mut Script) -> Self {
        Self { result: script.slots.take(), rows: VecDeque::new(), front: Vec::new(), back: None, fresh: 0 }
    }

    /// The inner slots that cannot be worked out again.
    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        [self.result].into_iter().chain(self.rows.iter().map(|row| row.slot))
    }

    pub fn drop_stacks(&mut self, script: &mut Script) {
        self.front.drain(..).chain(self.back.take().map(|(slot, _)| slot)).for_each(|slot| script.release(slot));
    }

    pub fn drop_oldest(&mut self, count: usize, script: &mut Script) {
        match self.front.len().checked_sub(count) {
            Some(left) => self.front.drain(left..).for_each(|slot| script.release(slot)),
            None => self.drop_stacks(script),
        }
        self.rows.drain(..count).for_each(|row| script.release(row.slot));
    }

    pub fn keep(&mut self, kept: &[bool], script: &mut Script) {
        let oldest = kept.iter().take_while(|&&kept| !kept).count();
        self.drop_oldest(oldest, script);
        if kept[oldest..].contains(&false) {
            self.drop_stacks(script);
            let mut kept = kept[oldest..].iter();
            self.rows.retain(|row| {
                let stays = kept.next() == Some(&true);
                if !stays {
                    script.release(row.slot);
                }
                stays
            });
        }
    }

    pub fn absorb(&mut self, mut other: Self, script: &mut Script) {
        other.drop_stacks(script);
        script.ops.push(Op::Merge { from: other.result, into: self.result });
        script.slots.give_back(other.result);
        if !other.rows.is_empty() {
            self.drop_stacks(script);
            self.rows.append(&mut other.rows);
            self.rows.make_contiguous().sort_by_key(|row| row.arrival);
        }
    }

    /// Fills `result` with all the rows.
    pub fn combine(&mut self, compact: bool, script: &mut Script) {
        // The stacks cost about four copies for each new row.
        if !compact || mem::take(&mut self.fresh) * 4 >= self.rows.len() {
            self.rows.iter().for_each(|row| script.copy(row.slot, self.result));
            return;
        }
        if self.front.is_empty() && self.back.is_none() {
            for row in self.rows.iter().rev() {
                let slot = script.slots.take();
                [row.slot].iter().chain(self.front.last()).for_each(|&from| script.copy(from, slot));
                self.front.push(slot);
            }
        }
        let (back, covered) = self.back.get_or_insert_with(|| (script.slots.take(), 0));
        self.rows.range(self.front.len() + *covered..).for_each(|row| script.copy(row.slot, *back));
        *covered = self.rows.len() - self.front.len();
        self.front.last().iter().for_each(|&&from| script.copy(from, self.result));
        script.copy(*back, self.result);
    }
}
