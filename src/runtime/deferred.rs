//! A part of a plan that can only be built once the columns of its inputs are known.

use std::sync::Arc;

use super::pipeline::{Fed, Pipeline};
use crate::bail;
use crate::error::Result;
use crate::flow::{Chunk, Needs, Shape, State};
use crate::operator::{Outlook, Stage, Turn};
use crate::plan::{Bound, Plan, Step};

/// A plan that `expand` builds on `tables` when their first rows have shown their columns. It `needs` at most this
/// much of each.
pub fn deferred(
    description: String,
    tables: Vec<Plan>,
    needs: Needs,
    expand: impl Fn(Vec<Plan>) -> Result<Plan> + Send + Sync + 'static,
) -> Result<Plan> {
    Plan::step(Arc::new(Deferred { description, needs, expand }), tables)
}

struct Deferred<F> {
    description: String,
    needs: Needs,
    expand: F,
}

impl<F: Fn(Vec<Plan>) -> Result<Plan> + Send + Sync + 'static> Step for Deferred<F> {
    fn describe(&self) -> String {
        self.description.clone()
    }

    fn bind(&self, inputs: &[Shape], wanted: &Needs) -> Result<Bound> {
        let tables: Vec<_> = inputs.iter().cloned().map(Plan::input).collect();
        // It must give every column, since its shape is declared before its parts are bound.
        let pipeline = Pipeline::new(&(self.expand)(tables.clone())?, Needs { all: true, ..wanted.clone() });
        let table_of = |&leaf: &usize| tables.iter().position(|table| table.is(&pipeline.parts[leaf].plan));
        let (Some(tables), Some(shape)) =
            (pipeline.leaves.iter().map(table_of).collect(), pipeline.root().plan.shape().cloned())
        else {
            bail!(Plan, "{} may only read the tables that it is given", self.description);
        };
        Ok(Bound::new(Box::new(Nested { pipeline, tables }), shape))
    }

    fn needs(&self, _input: usize, _wanted: &Needs) -> Needs {
        self.needs.clone()
    }

    fn is_order_sensitive(&self) -> bool {
        true
    }
}

/// Its parts are bound by their first turn, after any saved state has been loaded.
struct Nested {
    pipeline: Pipeline,
    /// The input that feeds each leaf.
    tables: Vec<usize>,
}

impl Stage for Nested {
    fn run(&self, mut inputs: Vec<Vec<Chunk>>, turn: &mut Turn) -> Result<Vec<Chunk>> {
        let fed = self.tables.iter().map(|&table| Fed {
            chunks: std::mem::take(&mut inputs[table]),
            silence: turn.silent_for,
            partitions: None,
        });
        self.pipeline.run(fed.collect(), turn)
    }

    fn save(&self) -> Result<State> {
        let mut state = State::default();
        self.pipeline.save()?.into_iter().enumerate().for_each(|(index, part)| state.nest(&index.to_string(), part));
        Ok(state)
    }

    fn load(&self, state: &State) -> Result<()> {
        self.pipeline.load((0..self.pipeline.parts.len()).map(|index| state.inner(&index.to_string())).collect())?;
        self.pipeline.bind()
    }

    fn outlook(&self, list: bool) -> Result<Option<Outlook>> {
        Ok(self.pipeline.outlook(list)?.map(|(_, outlook)| outlook))
    }
}
