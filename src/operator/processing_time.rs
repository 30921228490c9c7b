//! Stamps rows with the clock, and makes the watermark follow it.

use arrow_schema::SchemaRef;

use super::{Operator, Turn};
use crate::error::Result;
use crate::flow::{Chunk, Marks, State, batch_of};
use crate::time::{END, TimeBase};

pub struct Stamper {
    /// The input's columns, then the time.
    pub schema: SchemaRef,
    /// The latest time given out. It stands still while the clock is set back.
    pub latest: i64,
}

impl Operator for Stamper {
    fn push(&mut self, _input: usize, chunk: Chunk, turn: &mut Turn) -> Result<Vec<Chunk>> {
        let base = TimeBase::MILLISECONDS;
        self.latest = self.latest.max(turn.now.div_euclid(base.nanos_per_tick()));
        let marks = Marks::level(self.latest - 1, if chunk.marks.end() == END { END } else { self.latest - 1 });
        let mut chunk = Chunk { times: vec![self.latest; chunk.len()].into(), marks, ..chunk };
        if !chunk.is_empty() {
            let columns = chunk.batch.columns().iter().cloned().chain([base.array(chunk.times.clone())]);
            chunk.batch = batch_of(self.schema.clone(), columns.collect(), chunk.len())?;
        }
        Ok(vec![chunk])
    }

    fn save(&self) -> Result<State> {
        let mut state = State::default();
        state.set("latest", &self.latest)?;
        Ok(state)
    }

    fn load(&mut self, state: &State) -> Result<()> {
        self.latest = state.get("latest")?;
        Ok(())
    }
}
