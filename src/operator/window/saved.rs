//! The saved form of a window step, which is the same however its keys were dealt out.
//!
//! A table has a row for each key and span of time: the key columns, `start`, `end`, the [`Facts`], the trigger's
//! state, and then the contents' states. A column of numbers that are all 0, or of no trigger, has the null type and
//! takes no space.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, BooleanArray, Int64Array, LargeBinaryArray, NullArray, RecordBatch};

use super::contents::Contents;
use super::spec::Spec;
use crate::aggregate::Slot;
use crate::bail;
use crate::error::Result;
use crate::flow::State;
use crate::keys::{KeyId, KeyTable, Keys};
use crate::window::Window;

/// What the lifecycle knows of a pane.
#[derive(Clone, Copy, Default)]
pub struct Facts {
    pub firings: i64,
    /// The time of its latest row.
    pub latest: i64,
    pub filled: bool,
    pub armed: bool,
}

#[derive(Default)]
pub struct Saving {
    keys: Vec<KeyId>,
    slots: Vec<Slot>,
    windows: Vec<Window>,
    facts: Vec<Facts>,
    /// Empty if there is no trigger.
    pub triggers: Vec<Vec<u8>>,
}

impl Saving {
    pub fn push(&mut self, key: KeyId, slot: Slot, window: Window, facts: Facts) {
        self.keys.push(key);
        self.slots.push(slot);
        self.windows.push(window);
        self.facts.push(facts);
    }

    pub fn finish(
        self,
        state: &mut State,
        name: &str,
        spec: &Spec,
        table: &KeyTable,
        contents: &dyn Contents,
    ) -> Result<()> {
        if self.keys.is_empty() {
            return Ok(());
        }
        let rows = 0..self.keys.len();
        let blank = || Arc::new(NullArray::new(rows.len())) as ArrayRef;
        let numbers = |number: &dyn Fn(usize) -> i64| match rows.clone().all(|row| number(row) == 0) {
            true => blank(),
            false => Arc::new(Int64Array::from_iter_values(rows.clone().map(number))),
        };
        let flags = |flag: fn(&Facts) -> bool| {
            Arc::new(BooleanArray::new(self.facts.iter().map(flag).collect(), None)) as ArrayRef
        };
        let triggers = match self.triggers.is_empty() {
            true => blank(),
            false => Arc::new(LargeBinaryArray::from_iter_values(&self.triggers)),
        };
        let own = [
            ("start", numbers(&|row| self.windows[row].start)),
            ("end", numbers(&|row| self.windows[row].end)),
            ("firings", numbers(&|row| self.facts[row].firings)),
            ("latest", numbers(&|row| self.facts[row].latest)),
            ("filled", flags(|facts| facts.filled)),
            ("armed", flags(|facts| facts.armed)),
            ("trigger", triggers),
        ];
        let keys = spec.codec.decode(&table.keys().picked(self.keys.iter().copied()))?;
        let keys = keys.into_iter().enumerate().map(|(index, column)| (format!("key{index}"), column));
        let states = contents.export(&self.slots)?.into_iter().enumerate();
        let states = states.map(|(index, column)| (format!("state{index}"), Arc::new(column) as ArrayRef));
        let columns = keys.chain(own.map(|(name, column)| (name.to_owned(), column))).chain(states);
        state.append(name, RecordBatch::try_from_iter(columns)?);
        Ok(())
    }
}

pub struct Saved {
    pub keys: Keys,
    numbers: Vec<Int64Array>,
    flags: Vec<BooleanArray>,
    pub triggers: LargeBinaryArray,
    pub states: Vec<LargeBinaryArray>,
}

impl Saved {
    /// Rows that windows yet to fire share.
    pub const SLICES: &str = "slices";
    /// Rows that belong to one window.
    pub const PANES: &str = "panes";

    pub fn read(table: &RecordBatch, spec: &Spec) -> Result<Self> {
        let read = || {
            let (keys, rest) = table.columns().split_at_checked(spec.keys.len())?;
            let (numbers, rest) = rest.split_at_checked(4)?;
            let (flags, rest) = rest.split_at_checked(2)?;
            let states = rest.iter().map(|column| match column.data_type().is_null() {
                true => Some(LargeBinaryArray::new_null(column.len())),
                false => column.as_binary_opt().cloned(),
            });
            let mut states = states.collect::<Option<Vec<_>>>()?.into_iter();
            let numbers = numbers.iter().map(|column| match column.data_type().is_null() {
                true => Some(Int64Array::from_value(0, column.len())),
                false => column.as_primitive_opt::<Int64Type>().cloned(),
            });
            let numbers = numbers.collect::<Option<_>>()?;
            let flags = flags.iter().map(|column| column.as_boolean_opt().cloned()).collect::<Option<_>>()?;
            let same_keys = keys.iter().map(|column| column.data_type()).eq(spec.codec.types());
            same_keys.then_some((keys, numbers, flags, states.next()?, states.collect()))
        };
        let Some((keys, numbers, flags, triggers, states)) = read() else {
            bail!(
                Checkpoint,
                "the saved windows have other columns or types than this job's; run it on the same kind of input, or start afresh"
            );
        };
        Ok(Self { keys: spec.codec.encode(keys)?, numbers, flags, triggers, states })
    }

    pub fn window(&self, row: u32) -> Window {
        Window { start: self.numbers[0].value(row as usize), end: self.numbers[1].value(row as usize) }
    }

    pub fn facts(&self, row: u32) -> Facts {
        let (number, flag) = (
            |index: usize| self.numbers[index].value(row as usize),
            |index: usize| self.flags[index].value(row as usize),
        );
        Facts { firings: number(2), latest: number(3), filled: flag(0), armed: flag(1) }
    }
}
