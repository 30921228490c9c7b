//! The interface of a running step, and the two easy ways to get one.

use std::any::Any;

use arrow_array::RecordBatch;

use super::{Turn, Turnstile};
use crate::error::Result;
use crate::flow::{Chunk, State};

/// A running step. Several threads call it at once, each with a different turn.
///
/// Most steps are written with [`stateless`] or as an [`Operator`]. Those that do part of their work in parallel
/// implement this directly. Results must not depend on where chunks begin and end.
pub trait Stage: Any + Send + Sync {
    /// Takes this turn's chunks from each input. An input's last chunk has the watermark [`END`](crate::time::END).
    fn run(&self, inputs: Vec<Vec<Chunk>>, turn: &mut Turn) -> Result<Vec<Chunk>>;

    /// Everything that decides later results. Called between turns, and changes nothing.
    fn save(&self) -> Result<State> {
        Ok(State::default())
    }

    /// Takes up what [`save`](Self::save) gave, before the first turn.
    fn load(&self, _state: &State) -> Result<()> {
        Ok(())
    }

    /// The windows that are waiting to fire; with `list`, a row for each.
    fn outlook(&self, _list: bool) -> Result<Option<Outlook>> {
        Ok(None)
    }
}

/// What a window step is waiting for.
#[derive(Default)]
pub struct Outlook {
    /// Pairs of key and window that hold rows and have yet to close.
    pub open_windows: usize,
    pub next_window_end: Option<i64>,
    /// Their keys and bounds, if asked for.
    pub listed: Option<RecordBatch>,
}

/// A step with state, which sees chunks one at a time in input order.
pub trait Operator: Send + 'static {
    /// Takes a chunk of input number `input`. Its output must carry the watermark on, with rows or without.
    fn push(&mut self, input: usize, chunk: Chunk, turn: &mut Turn) -> Result<Vec<Chunk>>;

    /// As [`Stage::save`].
    fn save(&self) -> Result<State>;

    /// As [`Stage::load`].
    fn load(&mut self, state: &State) -> Result<()>;
}

pub fn in_order(operator: impl Operator) -> Box<dyn Stage> {
    Box::new(Turnstile::new(operator))
}

impl<O: Operator> Stage for Turnstile<O> {
    fn run(&self, inputs: Vec<Vec<Chunk>>, turn: &mut Turn) -> Result<Vec<Chunk>> {
        self.pass(turn, |operator, turn| {
            let mut output = Vec::new();
            for (input, chunks) in inputs.into_iter().enumerate() {
                for chunk in chunks {
                    output.extend(operator.push(input, chunk, turn)?);
                }
            }
            Ok(output)
        })
    }

    fn save(&self) -> Result<State> {
        self.peek().save()
    }

    fn load(&self, state: &State) -> Result<()> {
        self.peek().load(state)
    }
}

/// A step that changes each chunk by itself, on any thread. Chunks with no rows pass by.
pub fn stateless(change: impl Fn(Chunk, &mut Turn) -> Result<Chunk> + Send + Sync + 'static) -> Box<dyn Stage> {
    Box::new(Stateless(change))
}

struct Stateless<F>(F);

impl<F: Fn(Chunk, &mut Turn) -> Result<Chunk> + Send + Sync + 'static> Stage for Stateless<F> {
    fn run(&self, inputs: Vec<Vec<Chunk>>, turn: &mut Turn) -> Result<Vec<Chunk>> {
        inputs
            .into_iter()
            .flatten()
            .map(|chunk| if chunk.is_empty() { Ok(chunk) } else { self.0(chunk, turn) })
            .collect()
    }
}
