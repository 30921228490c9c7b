//! What has happened to panes, until their contents replay it.

use super::Lifecycle;
use crate::aggregate::{Op, Slot};
use crate::error::Result;
use crate::keys::KeyId;
use crate::operator::window::contents::{Firing, Log};
use crate::operator::window::fired::{Fired, Run};
use crate::operator::window::store::Work;

#[derive(Default)]
pub struct Pending {
    /// Whether each pane fires once, as it closes, and its contents take rows in any order. Its rows are then
    /// listed apart from the ops and added before them, in a much tighter loop.
    pub in_bulk: bool,
    pub rows: Vec<u32>,
    pub slots: Vec<Slot>,
    /// Slots that can be used again once the ops have been carried out.
    pub closed: Vec<Slot>,
    pub ops: Vec<Op>,
    pub purges: Vec<usize>,
    pub firings: Vec<Firing>,
    pub runs: Vec<Run>,
    pub keys: Vec<KeyId>,
    pub counts: Vec<i64>,
}

impl Pending {
    #[inline]
    pub fn add(&mut self, row: usize, slot: Slot) {
        if self.in_bulk {
            self.rows.push(row as u32);
            self.slots.push(slot);
        } else {
            self.ops.push(Op::Add { row: row as u32, slot });
        }
    }

    pub fn len(&self) -> usize {
        self.rows.len() + self.ops.len()
    }
}

impl Lifecycle {
    pub(super) fn replay(&mut self, work: &Work) -> Result<()> {
        if self.log.len() == 0 {
            return Ok(());
        }
        let Pending { rows, slots: row_slots, closed, ops, purges, firings, runs, keys, counts, .. } = &mut self.log;
        let key_columns = || self.spec.codec.decode(&self.keys.keys().picked(keys.iter().copied()));
        let (chunk, inputs, first_arrival, slots) =
            (&work.chunk, &work.inputs[..], work.first_arrival, self.slots.count());
        self.contents.add_in_bulk(inputs, rows, row_slots, slots)?;
        let emitted = self.contents.replay(&Log {
            chunk,
            inputs,
            first_arrival,
            slots,
            ops,
            purges,
            firings,
            keys: &key_columns,
        })?;
        if let Some(sources) = &emitted.firings {
            let same = sources.chunk_by(|a, b| a == b);
            *runs = same.map(|rows| Run { rows: rows.len() as u32, ..runs[rows[0] as usize] }).collect();
            *keys = sources.iter().map(|&firing| keys[firing as usize]).collect();
            *counts = sources.iter().filter_map(|&firing| counts.get(firing as usize).copied()).collect();
        }
        if let Some(values) = emitted.values.filter(|values| values.num_rows() > 0) {
            let keys = self.keys.keys().picked(keys.iter().copied());
            let runs = std::mem::replace(runs, Vec::with_capacity(runs.len()));
            self.outcome.fired.push(Fired { runs, keys, values, firings: counts.clone(), sorted: true });
        }
        closed.drain(..).for_each(|slot| self.slots.give_back(slot));
        rows.clear();
        row_slots.clear();
        ops.clear();
        purges.clear();
        firings.clear();
        runs.clear();
        keys.clear();
        counts.clear();
        Ok(())
    }
}
