//! Steps joined into a job.

use std::any::Any;
use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema};

use super::{EventTime, ProcessingTime, Step};
use crate::bail;
use crate::error::Result;
use crate::flow::{Needs, Shape, Trait};
use crate::io::{Extent, Source};

const MAX_DEPTH: usize = 1000;

/// An immutable description of a stream. Cloning is cheap, and a clone used twice in a job is read once.
#[derive(Clone)]
pub struct Plan(Arc<Checked>);

struct Checked {
    node: Node,
    shape: Option<Shape>,
    depth: usize,
}

pub enum Node {
    Source(Arc<dyn Source>),
    /// Rows that an enclosing job hands in.
    Input(Shape),
    Step {
        step: Arc<dyn Step>,
        inputs: Vec<Plan>,
    },
}

impl Plan {
    pub fn source(source: Arc<dyn Source>) -> Result<Self> {
        let shape = source.schema()?.map(|schema| Shape::untimed(schema, source.extent() == Extent::Live));
        Ok(Self(Arc::new(Checked { node: Node::Source(source), shape, depth: 0 })))
    }

    pub fn input(shape: Shape) -> Self {
        Self(Arc::new(Checked { node: Node::Input(shape.clone()), shape: Some(shape), depth: 0 }))
    }

    /// Applies `step` to `inputs`, and checks it at once if their columns are known.
    pub fn step(step: Arc<dyn Step>, inputs: Vec<Plan>) -> Result<Self> {
        step.check()?;
        let depth = inputs.iter().map(|input| input.0.depth + 1).max().unwrap_or(0);
        if depth > MAX_DEPTH {
            bail!(Plan, "a job can have at most {MAX_DEPTH} steps in a row; combine some, as in one filter() with AND");
        }
        let shapes: Option<Vec<_>> = inputs.iter().map(|input| input.shape().cloned()).collect();
        let bind = |shapes: &[Shape]| step.bind(shapes, &Needs::everything());
        let bound = shapes.map(|shapes| {
            bind(&shapes).or_else(|error| bind(&Vec::from_iter(shapes.iter().map(undecided))).map_err(|_| error))
        });
        let shape = bound.transpose()?.filter(|bound| !bound.learns_schema).map(|bound| bound.shape);
        Ok(Self(Arc::new(Checked { node: Node::Step { step, inputs }, shape, depth })))
    }

    pub fn then(&self, step: impl Step) -> Result<Self> {
        Self::step(Arc::new(step), vec![self.clone()])
    }

    pub fn node(&self) -> &Node {
        &self.0.node
    }

    /// The last step, if it is an `S`.
    pub fn last_step<S: Step>(&self) -> Option<&S> {
        let Node::Step { step, .. } = self.node() else { return None };
        (step.as_ref() as &dyn Any).downcast_ref()
    }

    /// `None` if only running will tell.
    pub fn shape(&self) -> Option<&Shape> {
        self.0.shape.as_ref()
    }

    /// Each node once, after its inputs and with their places in the list.
    pub fn nodes(&self) -> Vec<(Plan, Vec<usize>)> {
        fn visit(plan: &Plan, nodes: &mut Vec<(Plan, Vec<usize>)>) -> usize {
            nodes.iter().position(|(seen, _)| seen.is(plan)).unwrap_or_else(|| {
                let inputs = if let Node::Step { inputs, .. } = plan.node() { &inputs[..] } else { &[] };
                let inputs = inputs.iter().map(|input| visit(input, nodes)).collect();
                nodes.push((plan.clone(), inputs));
                nodes.len() - 1
            })
        }
        let mut nodes = Vec::new();
        visit(self, &mut nodes);
        nodes
    }

    /// Whether every start of the job knows its columns beforehand. What a checkpoint holds may depend only on this, and
    /// not on whether they happen to be known now.
    pub fn is_always_shaped(&self) -> bool {
        let varies = |plan: &Plan| matches!(plan.node(), Node::Source(source) if source.schema_comes_and_goes());
        self.shape().is_some() && !self.nodes().iter().any(|(plan, _)| varies(plan))
    }

    /// Whether some step gives the rows a time, even if their columns are not known yet.
    pub fn declares_time(&self) -> bool {
        self.nodes().iter().any(|(plan, _)| match plan.node() {
            Node::Step { step, .. } => {
                let step: &dyn Any = step.as_ref();
                step.is::<EventTime>() || step.is::<ProcessingTime>()
            }
            _ => false,
        })
    }

    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// `shape` with no type for the columns whose type depends on how the job uses them.
fn undecided(shape: &Shape) -> Shape {
    let field = |field: &Arc<Field>| match Trait::MaybeNumbers.of(field) {
        true => Arc::new(field.as_ref().clone().with_data_type(DataType::Null)),
        false => field.clone(),
    };
    Shape { schema: Arc::new(Schema::new(Vec::from_iter(shape.schema.fields().iter().map(field)))), ..shape.clone() }
}
