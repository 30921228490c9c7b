//! [`Accumulators`], written once for every aggregate that can be put as a [`Fold`].

use std::any::Any;
use std::mem;
use std::sync::Arc;

use arrow_array::builder::LargeBinaryBuilder;
use arrow_array::{Array, ArrayRef, LargeBinaryArray};
use arrow_buffer::NullBuffer;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Accumulators, Input, Op, Rows, Slot};
use crate::bail;
use crate::error::{Error, Result};
use crate::keys::{AHEAD, prefetch};

/// One group's side of an aggregate. It never sees a row whose first argument is null.
pub trait Fold: Send + Sync + 'static {
    /// The default holds no rows. Its serialised form is in checkpoints, so it must not change.
    type State: Clone + Default + Send + Sync + Serialize + DeserializeOwned;
    /// The arguments, with their types resolved.
    type Column<'a>: Copy;
    /// What is kept of a state until a column of results is built.
    type Output;

    /// Whether a state stays small however many rows it holds.
    const COMPACT: bool = true;

    /// Whether a state has been given a row, if that is plain to see.
    const HAS_ROWS: Option<fn(&Self::State) -> bool> = None;

    fn column(input: &Input) -> Self::Column<'_>;

    fn add(state: &mut Self::State, column: Self::Column<'_>, row: usize, arrival: u64);

    fn merge(into: &mut Self::State, from: &Self::State);

    /// As [`merge`](Self::merge), free to use up `from`.
    fn merge_owned(into: &mut Self::State, from: Self::State) {
        Self::merge(into, &from);
    }

    fn output(&self, state: &Self::State) -> Self::Output;

    fn finish(&self, outputs: impl ExactSizeIterator<Item = Self::Output>) -> Result<Vec<ArrayRef>>;

    /// Called before `input` goes away, for states and outputs that still point into it.
    fn settle(
        &self,
        _input: &Input,
        _states: &mut [Self::State],
        _changed: impl Iterator<Item = Slot>,
        _outputs: &mut [Self::Output],
    ) -> Result<()> {
        Ok(())
    }
}

/// A [`Fold`] whose type is forgotten.
pub trait Factory: Send + Sync {
    fn create(self: Arc<Self>) -> Box<dyn Accumulators>;

    fn is_compact(&self) -> bool;
}

impl<F: Fold> Factory for F {
    fn create(self: Arc<Self>) -> Box<dyn Accumulators> {
        Box::new(Folded { fold: self, states: Vec::new() })
    }

    fn is_compact(&self) -> bool {
        F::COMPACT
    }
}

struct Folded<F: Fold> {
    fold: Arc<F>,
    states: Vec<F::State>,
}

fn skipped(input: &Input) -> Option<&NullBuffer> {
    input.arguments.first()?.nulls().filter(|nulls| nulls.null_count() > 0)
}

#[inline]
fn copy<F: Fold>(states: &mut [F::State], from: Slot, into: Slot) {
    if mem::needs_drop::<F::State>()
        && let Ok([from, into]) = states.get_disjoint_mut([from as usize, into as usize])
    {
        F::merge(into, from);
    } else {
        let from = states[from as usize].clone();
        F::merge(&mut states[into as usize], &from);
    }
}

impl<F: Fold> Accumulators for Folded<F> {
    fn grow(&mut self, slots: usize) {
        if slots > self.states.len() {
            self.states.resize_with(slots, F::State::default);
        }
    }

    fn add(&mut self, input: &Input, rows: Rows, slots: &[Slot]) -> Result<()> {
        if slots.is_empty() {
            return Ok(());
        }
        let (column, first, states) = (F::column(input), input.first_arrival, &mut self.states[..]);
        let add = |states: &mut [F::State], row: usize, slot: Slot| {
            F::add(&mut states[slot as usize], column, row, first + row as u64)
        };
        match (rows, skipped(input)) {
            (Rows::Range(rows), None) => rows.zip(slots).for_each(|(row, &slot)| add(states, row, slot)),
            // Rows are mostly picked because their keys are many.
            (Rows::Picked(rows), None) => {
                for (at, (&row, &slot)) in rows.iter().zip(slots).enumerate() {
                    slots.get(at + 2 * AHEAD).inspect(|&&far| prefetch(states, far as usize));
                    add(states, row as usize, slot);
                }
            }
            (Rows::Range(rows), Some(nulls)) => {
                let valid = nulls.inner().slice(rows.start, rows.len());
                valid.set_indices().for_each(|index| add(states, rows.start + index, slots[index]));
            }
            (Rows::Picked(rows), Some(nulls)) => {
                let valid = rows.iter().zip(slots).filter(|(row, _)| nulls.is_valid(**row as usize));
                valid.for_each(|(&row, &slot)| add(states, row as usize, slot));
            }
        }
        self.fold.settle(input, &mut self.states, slots.iter().copied(), &mut [])
    }

    fn merge(&mut self, from: &[Slot], into: &[Slot]) -> Result<()> {
        let states = &mut self.states[..];
        from.iter().zip(into).for_each(|(&from, &into)| copy::<F>(states, from, into));
        Ok(())
    }

    fn absorb(&mut self, other: &dyn Accumulators, from: &[Slot], into: &[Slot]) -> Result<()> {
        let Some(other) = (other as &dyn Any).downcast_ref::<Self>() else {
            bail!(Plan, "the states of two different aggregates cannot be merged");
        };
        let (states, others) = (&mut self.states[..], &other.states[..]);
        from.iter().zip(into).for_each(|(&from, &into)| F::merge(&mut states[into as usize], &others[from as usize]));
        Ok(())
    }

    fn read(&self, slots: &[Slot]) -> Result<Vec<ArrayRef>> {
        let (fold, states) = (&*self.fold, &self.states[..]);
        fold.finish(slots.iter().map(|&slot| fold.output(&states[slot as usize])))
    }

    fn filled(&self, input: &Input) -> Option<Vec<bool>> {
        let has_rows = |state| F::HAS_ROWS.is_some_and(|has_rows| has_rows(state));
        (F::HAS_ROWS.is_some() && skipped(input).is_none()).then(|| self.states.iter().map(has_rows).collect())
    }

    fn clear(&mut self, slots: &[Slot]) {
        let states = &mut self.states[..];
        slots.iter().for_each(|&slot| states[slot as usize] = F::State::default());
    }

    fn replay(&mut self, input: &Input, ops: &[Op]) -> Result<Vec<ArrayRef>> {
        // With nothing to add, `input` need have no arguments.
        let column = ops.iter().any(|op| matches!(op, Op::Add { .. })).then(|| F::column(input));
        let (fold, nulls, states) = (&*self.fold, skipped(input), &mut self.states[..]);
        let mut outputs = Vec::new();
        for op in ops {
            match *op {
                Op::Add { row, slot } => {
                    if let Some(column) = column
                        && nulls.is_none_or(|nulls| nulls.is_valid(row as usize))
                    {
                        F::add(&mut states[slot as usize], column, row as usize, input.first_arrival + u64::from(row));
                    }
                }
                Op::Merge { from, into } => {
                    let from = mem::take(&mut states[from as usize]);
                    F::merge_owned(&mut states[into as usize], from);
                }
                Op::Copy { from, into } => copy::<F>(states, from, into),
                Op::Emit { slot } => outputs.push(fold.output(&states[slot as usize])),
                Op::Clear { slot } => states[slot as usize] = F::State::default(),
            }
        }
        let changed = ops.iter().filter_map(|op| match *op {
            Op::Add { slot, .. } | Op::Merge { into: slot, .. } | Op::Copy { into: slot, .. } => Some(slot),
            Op::Emit { .. } | Op::Clear { .. } => None,
        });
        fold.settle(input, states, changed, &mut outputs)?;
        fold.finish(outputs.into_iter())
    }

    fn export(&self, slots: &[Slot]) -> Result<LargeBinaryArray> {
        let mut states = LargeBinaryBuilder::with_capacity(slots.len(), slots.len() * size_of::<F::State>());
        for &slot in slots {
            postcard::to_io(&self.states[slot as usize], &mut states)
                .map_err(|error| Error::Checkpoint(format!("cannot save an aggregate: {error}")))?;
            states.append_value([]);
        }
        Ok(states.finish())
    }

    fn import(&mut self, states: &LargeBinaryArray, rows: &[u32], slots: &[Slot]) -> Result<()> {
        for (&row, &slot) in rows.iter().zip(slots) {
            let bytes = ((row as usize) < states.len()).then(|| states.value(row as usize));
            let Some(Ok((state, []))) = bytes.map(postcard::take_from_bytes) else {
                bail!(Checkpoint, "the saved state of an aggregate cannot be read; it is damaged");
            };
            F::merge_owned(&mut self.states[slot as usize], state);
        }
        Ok(())
    }
}
