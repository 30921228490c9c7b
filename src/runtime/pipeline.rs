//! A plan's nodes in running order.

use std::any::Any;
use std::time::Duration;

use super::part::Part;
use crate::error::Result;
use crate::flow::{Chunk, Masks, Needs, Partitions, State, Usage};
use crate::operator::{Outlook, Turn};
use crate::plan::{EventTime, Node, Plan, WindowStep};

/// Chunks go in at the leaves and come out at the root. Once [settled](Self::is_settled), several threads may run
/// turns at once.
pub struct Pipeline {
    /// Each comes after its inputs, and the root is last.
    pub parts: Vec<Part>,
    /// The parts that have no inputs.
    pub leaves: Vec<usize>,
}

/// A leaf's chunks for one turn.
#[derive(Default)]
pub struct Fed {
    pub chunks: Vec<Chunk>,
    /// For how long its source has been connected, caught up and silent.
    pub silence: Duration,
    pub partitions: Option<Partitions>,
}

impl Pipeline {
    /// Lays `plan` out, and works out what each node must give for the root to give `wanted`.
    pub fn new(plan: &Plan, wanted: Needs) -> Self {
        let mut parts: Vec<_> = plan.nodes().into_iter().map(|(plan, inputs)| Part::new(plan, inputs)).collect();
        parts.last_mut().into_iter().for_each(|root| root.wanted = Needs { masks: Masks::Refused, ..wanted.clone() });
        for index in (0..parts.len()).rev() {
            let (earlier, [part, ..]) = parts.split_at_mut(index) else { continue };
            let Some(step) = part.step() else { continue };
            for (position, &input) in part.inputs.iter().enumerate() {
                let input = &mut earlier[input];
                input.wanted.extend(&step.needs(position, &part.wanted));
                input.wanted.order |= part.wanted.order || step.is_order_sensitive();
                input.wanted.time |= step.needs_time(&part.wanted);
                input.readers += 1;
                input.wanted.only_shown = input.readers == 1 && part.wanted.only_shown && step.only_shows();
                let only_read = input.plan.shape().filter(|_| input.readers == 1);
                input.wanted.masks = only_read.map_or(Masks::Refused, |shape| step.masks(shape, &part.wanted));
                let shape = input.plan.shape().filter(|_| input.plan.is_always_shaped());
                match shape.filter(|_| (step as &dyn Any).is::<WindowStep>()) {
                    Some(shape) if shape.timing.is_none() => {
                        EventTime::candidates(&shape.schema)
                            .into_iter()
                            .for_each(|name| input.wanted.add(name, Usage::Time));
                    }
                    // Only the rows will tell which column is the time.
                    None if (step as &dyn Any).is::<WindowStep>() => input.wanted.all |= !input.plan.declares_time(),
                    _ => {}
                }
            }
        }
        for part in &parts {
            if let Node::Input(shape) = part.plan.node() {
                part.shape.get_or_init(|| shape.clone());
            }
        }
        Self { leaves: (0..parts.len()).filter(|&index| parts[index].inputs.is_empty()).collect(), parts }
    }

    /// Makes leaves of the parts `done`, whose work another process does.
    pub fn cut_before(&mut self, done: impl Iterator<Item = usize>) {
        done.for_each(|index| self.parts[index].inputs.clear());
        self.leaves = (0..self.parts.len()).filter(|&index| self.parts[index].inputs.is_empty()).collect();
    }

    pub fn root(&self) -> &Part {
        &self.parts[self.parts.len() - 1]
    }

    /// Binds every step whose columns are known, before the first turn.
    pub fn bind(&self) -> Result<()> {
        self.parts.iter().try_for_each(|part| part.bind(&self.parts, 0).map(drop))
    }

    /// Whether the columns of every part are known.
    pub fn is_settled(&self) -> bool {
        self.parts.iter().all(|part| part.shape.get().is_some())
    }

    pub fn calls_user(&self) -> bool {
        self.parts.iter().filter_map(Part::step).any(|step| step.calls_user())
    }

    /// Carries what each leaf is `fed` through to the root.
    pub fn run(&self, fed: Vec<Fed>, turn: &mut Turn) -> Result<Vec<Chunk>> {
        let mut fed = fed.into_iter();
        let mut outputs: Vec<(Fed, usize)> = Vec::with_capacity(self.parts.len());
        for (index, part) in self.parts.iter().enumerate() {
            let late = turn.late.len();
            let output = if part.inputs.is_empty() {
                fed.next().unwrap_or_default()
            } else {
                let silence = part.inputs.iter().map(|&input| outputs[input].0.silence).min().unwrap_or_default();
                turn.partitions = if let [only] = part.inputs[..] { outputs[only].0.partitions.clone() } else { None };
                let inputs = part.inputs.iter().map(|&input| {
                    let (output, readers) = &mut outputs[input];
                    *readers -= 1;
                    if *readers == 0 { std::mem::take(&mut output.chunks) } else { output.chunks.clone() }
                });
                turn.silent_for = silence;
                Fed {
                    chunks: part.run(&self.parts, inputs.collect(), turn)?,
                    silence,
                    partitions: turn.partitions.take(),
                }
            };
            turn.blame(late, index);
            part.observe(&output.chunks)?;
            outputs.push((output, part.readers));
        }
        Ok(outputs.pop().map(|(output, _)| output.chunks).unwrap_or_default())
    }

    /// The first part that has windows, and what it is waiting for.
    pub fn outlook(&self, list: bool) -> Result<Option<(&Part, Outlook)>> {
        let mut stages = self.parts.iter().flat_map(|part| part.stages().iter().map(move |stage| (part, stage)));
        stages
            .find_map(|(part, stage)| {
                stage.outlook(list).map(|outlook| outlook.map(|outlook| (part, outlook))).transpose()
            })
            .transpose()
    }

    /// The watermark of the first step that gives the rows of `leaf` a time, in nanoseconds.
    pub fn watermark_of(&self, leaf: usize) -> i128 {
        let mut at = self.leaves[leaf];
        loop {
            let part = &self.parts[at];
            if let Some(timing) =
                part.outline().and_then(|shape| shape.timing.as_ref()).filter(|_| part.watermark() > i64::MIN)
            {
                return i128::from(part.watermark()) * i128::from(timing.base.nanos_per_tick());
            }
            match self.parts.iter().position(|later| later.inputs == [at]) {
                Some(next) => at = next,
                None => return i128::MIN,
            }
        }
    }

    pub fn save(&self) -> Result<Vec<State>> {
        self.parts.iter().map(Part::save).collect()
    }

    /// Takes up what [`save`](Self::save) gave, before [`bind`](Self::bind).
    pub fn load(&self, states: Vec<State>) -> Result<()> {
        if states.len() != self.parts.len() {
            crate::bail!(Checkpoint, "the saved job has other steps than this one; run the same job, or start afresh");
        }
        self.parts.iter().zip(states).try_for_each(|(part, state)| part.load(state))
    }
}
