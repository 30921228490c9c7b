//! The interface of a plan's steps.

use std::any::Any;

use crate::error::Result;
use crate::flow::{Masks, Needs, Shape};
use crate::operator::Stage;

/// One step of a job, as the user described it: columns go by name, and types are not yet known.
pub trait Step: Any + Send + Sync {
    /// The step in a line, such as `filter(money > 10)`. Checkpoints recognise a job by these lines, so they depend
    /// only on what the user asked for.
    fn describe(&self) -> String;

    /// Where it keeps its windows, for `explain()`.
    fn store(&self) -> Option<&'static str> {
        None
    }

    /// Raises what is wrong whatever the input.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// Checks the step against its inputs and builds its stages. `wanted` is what later steps use of its output; an
    /// input may lack columns that [`needs`](Self::needs) did not ask for.
    fn bind(&self, inputs: &[Shape], wanted: &Needs) -> Result<Bound>;

    /// What the step uses of input number `input`, when later steps use `wanted`.
    fn needs(&self, input: usize, wanted: &Needs) -> Needs;

    /// Whether it uses its input's event times, or passes them on to a step that does.
    fn needs_time(&self, _wanted: &Needs) -> bool {
        true
    }

    /// Whether it calls a user's function. Such a job runs on the calling thread, and never starts again.
    fn calls_user(&self) -> bool {
        false
    }

    /// Whether it takes each row by itself, so that any number of workers can share the rows.
    fn is_row_wise(&self) -> bool {
        false
    }

    /// Whether it only selects or filters. See [`Needs::only_shown`].
    fn only_shows(&self) -> bool {
        false
    }

    /// The input's columns that must be carried through the step, and its shape with only those.
    fn narrow(&self, input: &Shape, wanted: &Needs) -> Result<(Vec<usize>, Shape)> {
        let needs = if wanted.only_shown { self.needs(0, wanted) } else { Needs::everything() };
        let places = needs.places(&input.schema);
        let schema = input.schema.project(&places)?.into();
        Ok((places, if needs.all { input.clone() } else { input.clone().with_schema(schema) }))
    }

    /// Whether it skips the rows that a [mask](crate::flow::Chunk::mask) leaves out of `input`.
    fn masks(&self, _input: &Shape, wanted: &Needs) -> Masks {
        if self.only_shows() { wanted.masks.passed_on() } else { Masks::Refused }
    }

    /// Whether its results depend on the order of rows that fire together in a window before it.
    fn is_order_sensitive(&self) -> bool {
        self.calls_user()
    }
}

/// A step that is ready to run.
pub struct Bound {
    /// Run one after another. The first takes the step's inputs.
    pub stages: Vec<Box<dyn Stage>>,
    pub shape: Shape,
    /// Whether only the first row out will tell the columns. `shape.schema` is then only for a result with no rows.
    pub learns_schema: bool,
}

impl Bound {
    pub fn new(stage: Box<dyn Stage>, shape: Shape) -> Self {
        Self { stages: vec![stage], shape, learns_schema: false }
    }
}
