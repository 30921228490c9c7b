//! What windows hold, and what they give when they fire.

use arrow_array::{ArrayRef, LargeBinaryArray, RecordBatch};
use arrow_schema::{Field, SchemaRef};

use crate::aggregate::{Input, Op, Slot};
use crate::error::Result;
use crate::flow::{Chunk, Needs, State};
use crate::time::TimeBase;
use crate::window::Window;

/// The contents of many panes, by slot.
///
/// The lifecycle works through a chunk and only writes down what happens to each pane. The contents then replay that
/// log, so a native aggregate is still called once for the whole chunk.
pub trait Contents: Send {
    fn replay(&mut self, log: &Log) -> Result<Emitted>;

    /// Adds row `rows[i]` to `into[i]`, which is below `slots`. Only native aggregates are given rows in this way.
    fn add_in_bulk(&mut self, _inputs: &[Input], _rows: &[u32], _into: &[Slot], _slots: usize) -> Result<()> {
        Ok(())
    }

    /// Columns with a row for each of `slots`, in a form that later releases must still read.
    fn export(&self, slots: &[Slot]) -> Result<Vec<LargeBinaryArray>>;

    /// Puts row `rows[i]` of what [`export`](Self::export) gave into the empty slot `slots[i]`.
    fn import(&mut self, states: &[LargeBinaryArray], rows: &[u32], slots: &[Slot]) -> Result<()>;

    /// Whether a slot stays small however many rows it holds.
    fn is_compact(&self) -> bool {
        false
    }

    /// Saves whatever belongs to no pane, such as a user's state for each key.
    fn save_rest(&self, _state: &mut State) -> Result<()> {
        Ok(())
    }

    fn load_rest(&mut self, _state: &State) -> Result<()> {
        Ok(())
    }
}

/// What happened to the panes while one chunk went by.
#[derive(Clone, Copy)]
pub struct Log<'a> {
    /// The rows that [`Op::Add`] refers to. It may have none.
    pub chunk: &'a Chunk,
    /// The arguments of each native aggregate for those rows.
    pub inputs: &'a [Input],
    /// The arrival number of row 0.
    pub first_arrival: u64,
    /// Every slot in `ops` is below this.
    pub slots: usize,
    pub ops: &'a [Op],
    /// The positions in `ops` of each [`Op::Clear`] that only purges a pane. Any other closes it for good, as an
    /// [`Op::Merge`] closes `from`.
    pub purges: &'a [usize],
    /// One for each [`Op::Emit`]. Native aggregates do not need them, and may be given none.
    pub firings: &'a [Firing],
    /// The key columns, with a row for each firing.
    pub keys: &'a dyn Fn() -> Result<Vec<ArrayRef>>,
}

#[derive(Clone, Copy)]
pub struct Firing {
    pub pane: Slot,
    pub window: Window,
    /// The watermark at the moment of firing.
    pub watermark: i64,
}

/// The result rows of a log.
pub struct Emitted {
    /// The columns after the keys and bounds. `None` if there are no rows.
    pub values: Option<RecordBatch>,
    /// The firing that gave each row, ascending. `None` if each gave exactly one.
    pub firings: Option<Vec<u32>>,
}

/// What a window function or an evictor needs to know of its window.
#[derive(Clone)]
pub struct Setting {
    /// The input's columns.
    pub schema: SchemaRef,
    /// `None` if the rows have no event time, and so no `times`.
    pub base: Option<TimeBase>,
    pub keys: Vec<Field>,
    /// The names of the columns that the window adds itself, which its function's results must leave out.
    pub hidden: Vec<String>,
    /// Whether there is an evictor, so that the function's contents must follow [`Op::Copy`].
    pub evicts: bool,
    /// What later steps use of the results.
    pub wanted: Needs,
}

/// A window function that a user wrote. Its result columns are learnt from the first rows that it gives.
pub trait UserFunction: Send + Sync {
    /// Such as `apply(median)`.
    fn describe(&self) -> String;

    /// The result columns that are known beforehand.
    fn columns(&self, setting: &Setting) -> SchemaRef;

    /// Whether it needs a window's rows all at once.
    fn keeps_rows(&self) -> bool;

    /// Whether it can combine the contents of two sessions.
    fn merges(&self) -> bool;

    fn start(&self, setting: &Setting) -> Result<Box<dyn Contents>>;
}

/// Removes rows from a pane before its function runs.
pub trait Evictor: Send + Sync {
    /// Such as `count(3)`.
    fn describe(&self) -> String;

    fn calls_user(&self) -> bool {
        false
    }

    /// Contents that buffer rows, and give `inner` only those that are kept.
    fn wrap(&self, inner: Box<dyn Contents>, setting: &Setting) -> Result<Box<dyn Contents>>;
}
