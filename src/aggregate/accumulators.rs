//! The interface of every aggregate.

use std::any::Any;

use arrow_array::{ArrayRef, LargeBinaryArray};

use crate::error::Result;
pub use crate::flow::Rows;

pub type Slot = u32;

/// One aggregate's arguments for a chunk of rows.
#[derive(Clone, Default)]
pub struct Input {
    pub arguments: Vec<ArrayRef>,
    /// The arrival number of row 0. Aggregates that depend on order keep these, so rows may be added in any order.
    pub first_arrival: u64,
}

/// A step in a sequence whose order matters, as when a window fires and then takes more rows.
#[derive(Clone, Copy, Debug)]
pub enum Op {
    Add {
        row: u32,
        slot: Slot,
    },
    /// Moves all that `from` holds to `into`.
    Merge {
        from: Slot,
        into: Slot,
    },
    /// As `Merge`, but leaves `from` as it is. Only evictors ask for it.
    Copy {
        from: Slot,
        into: Slot,
    },
    /// Appends the slot's present result to the output.
    Emit {
        slot: Slot,
    },
    Clear {
        slot: Slot,
    },
}

/// The states of one aggregate, by slot. A new or cleared slot holds no rows.
pub trait Accumulators: Any + Send + Sync {
    /// Makes sure that there are at least `slots` slots.
    fn grow(&mut self, slots: usize);

    /// Adds the `i`th of `rows` to `slots[i]`.
    fn add(&mut self, input: &Input, rows: Rows, slots: &[Slot]) -> Result<()>;

    /// Combines `from[i]` into `into[i]`, one pair after another, and leaves `from[i]` as it is.
    fn merge(&mut self, from: &[Slot], into: &[Slot]) -> Result<()>;

    /// As [`merge`](Self::merge), from the slots of another instance of the same aggregate.
    fn absorb(&mut self, other: &dyn Accumulators, from: &[Slot], into: &[Slot]) -> Result<()>;

    /// The result columns, with a row for each of `slots`. Most aggregates have one column.
    fn read(&self, slots: &[Slot]) -> Result<Vec<ArrayRef>>;

    /// Which slots have been given a row of `input`, the only one added so far, if the states show that.
    fn filled(&self, _input: &Input) -> Option<Vec<bool>> {
        None
    }

    fn clear(&mut self, slots: &[Slot]);

    /// Carries out `ops` in order. The result columns have a row for each [`Op::Emit`].
    fn replay(&mut self, input: &Input, ops: &[Op]) -> Result<Vec<ArrayRef>>;

    /// The states of `slots`, in a form that later releases must still read.
    fn export(&self, slots: &[Slot]) -> Result<LargeBinaryArray>;

    /// Combines exported state number `rows[i]` into `slots[i]`.
    fn import(&mut self, states: &LargeBinaryArray, rows: &[u32], slots: &[Slot]) -> Result<()>;
}
