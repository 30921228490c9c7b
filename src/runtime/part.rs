//! One node of a plan, as it runs.

use std::any::Any;
use std::ops::Range;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};

use arrow_array::RecordBatch;
use arrow_schema::{Schema, SchemaRef};

use crate::bail;
use crate::error::Result;
use crate::flow::{Chunk, Needs, Shape, State};
use crate::operator::window::WindowStage;
use crate::operator::{Stage, Turn};
use crate::plan::{Node, Plan, Step, Union};
use crate::time::{DAWN, END};

/// A step is bound once the columns of its inputs are known, which only their first rows may tell.
pub struct Part {
    pub plan: Plan,
    /// The parts that it reads, all of them earlier.
    pub inputs: Vec<usize>,
    pub wanted: Needs,
    /// How many inputs of later parts it feeds.
    pub readers: usize,
    pub shape: OnceLock<Shape>,
    running: OnceLock<Running>,
    /// What each input has sent while another's columns were unknown.
    waiting: Mutex<Vec<Vec<Chunk>>>,
    /// To be loaded once it is bound.
    saved: OnceLock<State>,
    watermark: AtomicI64,
}

struct Running {
    stages: Vec<Box<dyn Stage>>,
    /// Its shape, but perhaps for the schema.
    outline: Shape,
    /// The turn that its stages count as 0.
    first_turn: u64,
}

impl Part {
    pub fn new(plan: Plan, inputs: Vec<usize>) -> Self {
        Self {
            plan,
            waiting: Mutex::new(vec![Vec::new(); inputs.len()]),
            inputs,
            wanted: Needs::default(),
            readers: 0,
            shape: OnceLock::new(),
            running: OnceLock::new(),
            saved: OnceLock::new(),
            watermark: AtomicI64::new(DAWN),
        }
    }

    pub fn step(&self) -> Option<&dyn Step> {
        if let Node::Step { step, .. } = self.plan.node() { Some(step.as_ref()) } else { None }
    }

    pub fn stages(&self) -> &[Box<dyn Stage>] {
        self.running.get().map_or(&[], |running| &running.stages)
    }

    /// The stage that holds its windows, and its place among the others.
    pub fn window(&self) -> Option<(usize, &WindowStage)> {
        self.stages()
            .iter()
            .enumerate()
            .find_map(|(at, stage)| Some((at, (stage.as_ref() as &dyn Any).downcast_ref()?)))
    }

    pub fn is_row_wise(&self) -> bool {
        self.step().is_some_and(Step::is_row_wise)
    }

    /// What is known of its output, with or without the columns.
    pub fn outline(&self) -> Option<&Shape> {
        self.shape.get().or_else(|| self.running.get().map(|running| &running.outline))
    }

    /// The watermark of its output.
    pub fn watermark(&self) -> i64 {
        self.watermark.load(Ordering::Relaxed)
    }

    /// Takes `schema` for its output, unless it has one.
    pub fn learn(&self, schema: &SchemaRef) {
        let outline = match self.plan.node() {
            Node::Source(source) => Some(Shape::untimed(schema.clone(), source.extent() == crate::io::Extent::Live)),
            _ => self.outline().cloned(),
        };
        if let Some(outline) = outline {
            self.shape.get_or_init(|| outline.with_schema(schema.clone()));
        }
    }

    /// Binds the step if it can now be, and says whether it is bound.
    pub fn bind(&self, parts: &[Part], first_turn: u64) -> Result<bool> {
        let Some(step) = self.step().filter(|_| self.running.get().is_none()) else { return Ok(true) };
        let inputs = || self.inputs.iter().map(|&input| &parts[input]);
        // An input that has ended without a row can join a union whatever its columns would have been.
        let sibling = inputs().find_map(|input| input.shape.get()).filter(|_| (step as &dyn Any).is::<Union>());
        let shapes = inputs().map(|input| input.shape.get().or(sibling.filter(|_| input.watermark() == END)).cloned());
        let Some(shapes) = shapes.collect::<Option<Vec<_>>>() else { return Ok(false) };
        let bound = step.bind(&shapes, &self.wanted)?;
        if !bound.learns_schema {
            self.shape.get_or_init(|| bound.shape.clone());
        }
        self.running.get_or_init(|| Running { stages: bound.stages, outline: bound.shape, first_turn });
        if let Some(saved) = self.saved.get().filter(|saved| saved.values.contains_key("bound")) {
            self.stages()
                .iter()
                .enumerate()
                .try_for_each(|(index, stage)| stage.load(&saved.inner(&index.to_string())))?;
            saved.table("columns").iter().for_each(|columns| self.learn(columns.schema_ref()));
        }
        Ok(true)
    }

    /// Runs the step on `inputs`, or holds them until it can be bound.
    pub fn run(&self, parts: &[Part], mut inputs: Vec<Vec<Chunk>>, turn: &mut Turn) -> Result<Vec<Chunk>> {
        if self.running.get().is_none() {
            let mut waiting = self.waiting.lock().unwrap_or_else(PoisonError::into_inner);
            for (waiting, chunks) in waiting.iter_mut().zip(inputs) {
                for chunk in chunks {
                    waiting.pop_if(|last| last.is_empty());
                    waiting.push(chunk);
                }
            }
            if !self.bind(parts, turn.number)? {
                let ended = self.inputs.iter().all(|&input| parts[input].watermark() == END);
                if ended && waiting.iter().flatten().any(|chunk| !chunk.is_empty()) {
                    bail!(Plan, "one input gave no rows, so its columns are unknown; name them with schema=");
                }
                return Ok(vec![Chunk::watermark(if ended { END } else { DAWN })]);
            }
            inputs = std::mem::take(&mut waiting);
        }
        self.run_stages(0..self.stages().len(), inputs, turn)
    }

    /// Runs some `stages` of a step that is bound.
    pub fn run_stages(&self, stages: Range<usize>, inputs: Vec<Vec<Chunk>>, turn: &mut Turn) -> Result<Vec<Chunk>> {
        let number = turn.number;
        turn.number -= self.running.get().map_or(0, |running| running.first_turn);
        let output = self.stages()[stages]
            .iter()
            .try_fold(inputs, |inputs, stage| stage.run(inputs, turn).map(|output| vec![output]));
        turn.number = number;
        Ok(output?.pop().unwrap_or_default())
    }

    /// Takes note of what it has sent on.
    pub fn observe(&self, output: &[Chunk]) -> Result<()> {
        for schema in output.iter().filter(|chunk| !chunk.is_empty()).map(|chunk| chunk.batch.schema_ref()) {
            match self.shape.get().map(|shape| &shape.schema) {
                None => self.learn(schema),
                // A user's function may widen its columns if no step depends on them.
                Some(_) if self.wanted.is_result && self.step().is_some_and(Step::calls_user) => {}
                Some(known) if !same_types(known, schema) => {
                    bail!(
                        Data,
                        "the columns changed from ({known}) to ({schema}) while the job ran; fix them with schema="
                    )
                }
                Some(_) => {}
            }
        }
        if let Some(last) = output.last() {
            self.watermark.fetch_max(last.marks.end(), Ordering::Relaxed);
        }
        // A result that has ended without a row has the columns that were known beforehand.
        let ended = self.wanted.is_result && self.watermark() == END;
        self.outline().filter(|_| ended).inspect(|outline| self.learn(&outline.schema));
        Ok(())
    }

    pub fn save(&self) -> Result<State> {
        let mut state = State::default();
        state.set("watermark", &self.watermark())?;
        if self.running.get().is_some() {
            state.set("bound", &true)?;
        }
        self.shape
            .get()
            .into_iter()
            .for_each(|shape| state.append("columns", RecordBatch::new_empty(shape.schema.clone())));
        for (index, stage) in self.stages().iter().enumerate() {
            state.nest(&index.to_string(), stage.save()?);
        }
        for (index, chunks) in self.waiting.lock().unwrap_or_else(PoisonError::into_inner).iter().enumerate() {
            state.set_chunks(&format!("waiting {index}"), chunks)?;
        }
        Ok(state)
    }

    /// Takes up what [`save`](Self::save) gave, before it is bound.
    pub fn load(&self, state: State) -> Result<()> {
        self.watermark.store(state.get("watermark")?, Ordering::Relaxed);
        for (index, chunks) in self.waiting.lock().unwrap_or_else(PoisonError::into_inner).iter_mut().enumerate() {
            *chunks = state.chunks(&format!("waiting {index}"))?;
        }
        if let (Node::Source(_), [columns]) = (self.plan.node(), state.table("columns")) {
            self.learn(columns.schema_ref());
            if let Some(shape) = self.shape.get().filter(|shape| !same_types(&shape.schema, columns.schema_ref())) {
                bail!(
                    Checkpoint,
                    "the saved job read the columns ({}), and this one reads ({}); give it the same input, or start afresh",
                    columns.schema(),
                    shape.schema
                );
            }
        }
        self.saved.get_or_init(|| state);
        Ok(())
    }
}

pub fn same_types(a: &Schema, b: &Schema) -> bool {
    std::ptr::eq(a, b)
        || a.fields().iter().map(|field| field.data_type()).eq(b.fields().iter().map(|field| field.data_type()))
}
