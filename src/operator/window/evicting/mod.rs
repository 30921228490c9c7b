//! Contents from which rows can be taken out again.
//!
//! Nothing is ever subtracted from an aggregate. Each row gets a slot of its own in the inner contents, and a firing
//! combines those that survive. While rows leave oldest first, Two-Stacks makes that constant work for each row.

mod pane;
mod rules;

use std::cell::OnceCell;
use std::ops::Range;

use arrow_array::{ArrayRef, LargeBinaryArray, RecordBatch, UInt32Array};
use arrow_select::concat::concat_batches;
use arrow_select::take::take_arrays;

use self::pane::{Pane, Row, Script};
pub use self::rules::{CountEvictor, TimeEvictor};
use super::contents::{Contents, Emitted, Firing, Log};
use crate::aggregate::{Op, Slot};
use crate::error::{Error, Result};
use crate::flow::{Chunk, State, widen};
use crate::window::Window;

/// The inner log is replayed whenever it grows this long, since one chunk can make a very long one.
const PIECE: usize = 16_384;

/// Which rows a pane keeps.
pub trait Rule: Send + 'static {
    /// What it remembers of a row.
    type Tag: Clone + Send;

    /// A pane never keeps more than its newest so many rows.
    fn limit(&self) -> usize {
        usize::MAX
    }

    /// Runs `work`, which calls the rule many times, so that what each call needs is set up once.
    fn during<T>(work: impl FnOnce() -> T) -> T {
        work()
    }

    fn tags(&self, chunk: &Chunk, rows: Range<usize>) -> Result<Vec<Self::Tag>>;

    /// Whether to keep each of a pane's rows, which come in order of arrival. `None` keeps them all.
    fn sift<'a>(&self, rows: impl Iterator<Item = &'a Self::Tag> + Clone, window: Window) -> Result<Option<Vec<bool>>>;

    fn save(&self, tags: Vec<Self::Tag>) -> Result<Vec<u8>>;

    fn load(&self, saved: &[u8]) -> Result<Vec<Self::Tag>>;
}

pub fn evicting(rule: impl Rule, inner: Box<dyn Contents>) -> Box<dyn Contents> {
    Box::new(Evicting { rule, compact: inner.is_compact(), inner, panes: Vec::new(), script: Script::default() })
}

struct Evicting<R: Rule> {
    rule: R,
    inner: Box<dyn Contents>,
    compact: bool,
    panes: Vec<Option<Pane<R::Tag>>>,
    script: Script,
}

impl<R: Rule> Evicting<R> {
    fn follow(&mut self, log: &Log) -> Result<Emitted> {
        self.panes.resize_with(log.slots.max(self.panes.len()), || None);
        let added =
            log.ops.iter().filter_map(|op| if let Op::Add { row, .. } = op { Some(*row as usize) } else { None });
        let first = added.clone().min().unwrap_or(0);
        let tags = added.max().map(|last| self.rule.tags(log.chunk, first..last + 1)).transpose()?.unwrap_or_default();
        let tag = |row: u32| (log.first_arrival + u64::from(row), tags[row as usize - first].clone());
        let (keys, mut purges, mut fired) = (OnceCell::new(), log.purges.iter().peekable(), 0);
        let (mut pieces, mut firings) = (Vec::new(), Vec::new());
        for (position, &op) in log.ops.iter().enumerate() {
            if let Op::Emit { slot } = op {
                self.fire(slot, log.firings[fired as usize], fired)?;
                fired += 1;
            } else {
                self.translate(op, purges.next_if_eq(&&position).is_none(), tag);
            }
            if self.script.ops.len() >= PIECE || position + 1 == log.ops.len() {
                pieces.extend(self.flush(log, &keys, &mut firings)?);
            }
        }
        let join = |last: &RecordBatch| {
            let pieces = pieces.iter().map(|piece| widen(piece, last.schema_ref())).collect::<Result<Vec<_>>>()?;
            Ok::<_, Error>(concat_batches(last.schema_ref(), &pieces)?)
        };
        let values = pieces.last().map(join).transpose()?;
        Ok(Emitted { values, firings: (!firings.iter().copied().eq(0..fired)).then_some(firings) })
    }

    /// Writes the inner ops for anything but a firing. `tag` gives a row's arrival number and tag.
    fn translate(&mut self, op: Op, closes: bool, tag: impl Fn(u32) -> (u64, R::Tag)) {
        let (panes, script) = (&mut self.panes, &mut self.script);
        let pane = match op {
            Op::Add { row, slot } => {
                let pane = panes[slot as usize].get_or_insert_with(|| Pane::new(script));
                let (own, (arrival, tag)) = (script.slots.take(), tag(row));
                script.ops.push(Op::Add { row, slot: own });
                pane.rows.push_back(Row { slot: own, arrival, tag });
                pane.fresh += 1;
                pane
            }
            Op::Merge { from, into } => {
                let Some(from) = panes[from as usize].take() else { return };
                let pane = panes[into as usize].get_or_insert_with(|| Pane::new(script));
                pane.absorb(from, script);
                pane
            }
            Op::Clear { slot } => {
                let Some(pane) = &mut panes[slot as usize] else { return };
                pane.drop_stacks(script);
                pane.drop_oldest(pane.rows.len(), script);
                panes[slot as usize].take_if(|_| closes).into_iter().for_each(|pane| script.release(pane.result));
                return;
            }
            Op::Copy { .. } | Op::Emit { .. } => return,
        };
        if let Some(excess @ 1..) = pane.rows.len().checked_sub(self.rule.limit()) {
            pane.drop_oldest(excess, script);
        }
    }

    fn fire(&mut self, slot: Slot, firing: Firing, number: u32) -> Result<()> {
        let (Some(pane), script) = (&mut self.panes[slot as usize], &mut self.script) else { return Ok(()) };
        if let Some(kept) = self.rule.sift(pane.rows.iter().map(|row| &row.tag), firing.window)? {
            pane.keep(&kept, script);
        }
        if !pane.rows.is_empty() {
            pane.combine(self.compact, script);
            script.ops.extend([Op::Emit { slot: pane.result }, Op::Clear { slot: pane.result }]);
            script.purges.push(script.ops.len() - 1);
            script.firings.push(Firing { pane: pane.result, ..firing });
            script.causes.push(number);
        }
        Ok(())
    }

    /// Replays the script so far, and adds the outer firing behind each result row to `firings`.
    fn flush(
        &mut self,
        log: &Log,
        all_keys: &OnceCell<Vec<ArrayRef>>,
        firings: &mut Vec<u32>,
    ) -> Result<Option<RecordBatch>> {
        let script = &mut self.script;
        let keys = || {
            let all = match all_keys.get() {
                Some(all) => all,
                None => (log.keys)().map(|all| all_keys.get_or_init(|| all))?,
            };
            Ok(take_arrays(all, &UInt32Array::from(script.causes.clone()), None)?)
        };
        let (slots, ops, purges) = (script.slots.count(), &script.ops[..], &script.purges[..]);
        let emitted = self.inner.replay(&Log { slots, ops, purges, firings: &script.firings, keys: &keys, ..*log })?;
        match emitted.firings {
            Some(inner) => firings.extend(inner.iter().map(|&firing| script.causes[firing as usize])),
            None => firings.extend(&script.causes),
        }
        script.ops.clear();
        script.purges.clear();
        script.firings.clear();
        script.causes.clear();
        Ok(emitted.values)
    }
}

impl<R: Rule> Contents for Evicting<R> {
    fn replay(&mut self, log: &Log) -> Result<Emitted> {
        R::during(|| self.follow(log))
    }

    /// The first column has the arrivals and tags. Each other packs one inner column, for `result` and then each row.
    fn export(&self, slots: &[Slot]) -> Result<Vec<LargeBinaryArray>> {
        let panes = || slots.iter().map(|&slot| self.panes.get(slot as usize).and_then(Option::as_ref));
        let describe = |pane: &Pane<R::Tag>| {
            let (arrivals, tags): (Vec<_>, _) = pane.rows.iter().map(|row| (row.arrival, row.tag.clone())).unzip();
            Ok::<_, Error>((arrivals, self.rule.save(tags)?))
        };
        let described = panes().map(|pane| postcard::to_stdvec(&pane.map(describe).transpose()?).map_err(damaged));
        let mut columns = vec![LargeBinaryArray::from_iter_values(described.collect::<Result<Vec<_>>>()?)];
        for column in self.inner.export(&panes().flatten().flat_map(Pane::slots).collect::<Vec<_>>())? {
            let mut states = column.iter();
            let packed = panes().map(|pane| {
                let states: Vec<_> = states.by_ref().take(pane.map_or(0, |pane| 1 + pane.rows.len())).collect();
                postcard::to_stdvec(&states).map_err(damaged)
            });
            columns.push(LargeBinaryArray::from_iter_values(packed.collect::<Result<Vec<_>>>()?));
        }
        Ok(columns)
    }

    fn import(&mut self, states: &[LargeBinaryArray], rows: &[u32], slots: &[Slot]) -> Result<()> {
        let (described, packed) = states.split_first().ok_or_else(|| damaged("it has no columns"))?;
        let mut held = Vec::new();
        for (&row, &slot) in rows.iter().zip(slots) {
            let saved: Option<(Vec<u64>, &[u8])> =
                postcard::from_bytes(described.value(row as usize)).map_err(damaged)?;
            let Some((arrivals, tags)) = saved else { continue };
            let mut pane = Pane::new(&mut self.script);
            let saved = arrivals.into_iter().zip(self.rule.load(tags)?);
            pane.rows.extend(saved.map(|(arrival, tag)| Row { slot: self.script.slots.take(), arrival, tag }));
            held.extend(pane.slots());
            self.panes.resize_with(self.panes.len().max(slot as usize + 1), || None);
            self.panes[slot as usize] = Some(pane);
        }
        let unpack = |column: &LargeBinaryArray| {
            let mut states: Vec<Option<&[u8]>> = Vec::with_capacity(held.len());
            for &row in rows {
                states.extend(postcard::from_bytes::<Vec<Option<&[u8]>>>(column.value(row as usize)).map_err(damaged)?);
            }
            if states.len() == held.len() { Ok(states.into()) } else { Err(damaged("some are missing")) }
        };
        let unpacked = packed.iter().map(unpack).collect::<Result<Vec<_>>>()?;
        self.inner.import(&unpacked, &Vec::from_iter(0..held.len() as u32), &held)
    }

    fn save_rest(&self, state: &mut State) -> Result<()> {
        self.inner.save_rest(state)
    }

    fn load_rest(&mut self, state: &State) -> Result<()> {
        self.inner.load_rest(state)
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::Checkpoint(format!("the saved rows of an evictor are damaged: {cause}"))
}
