//! The native aggregates of a store, and the slots that they share.

use arrow_array::{LargeBinaryArray, RecordBatch};
use arrow_schema::SchemaRef;

use super::contents::{Contents, Emitted, Log};
use super::spec::Spec;
use crate::aggregate::{Accumulators, Aggregate, Input, Op, Slot};
use crate::error::Result;
use crate::flow::{Rows, batch_of};

/// Hands out slot numbers, and takes them back.
#[derive(Default)]
pub struct Slots {
    free: Vec<Slot>,
    count: Slot,
}

impl Slots {
    #[inline]
    pub fn take(&mut self) -> Slot {
        self.free.pop().unwrap_or_else(|| {
            self.count += 1;
            self.count - 1
        })
    }

    #[inline]
    pub fn give_back(&mut self, slot: Slot) {
        self.free.push(slot);
    }

    /// One more than the greatest slot handed out.
    pub fn count(&self) -> usize {
        self.count as usize
    }
}

/// Merges and releases are only noted, and done together by [`settle`](Self::settle): windows may be tiny, and an
/// aggregate should be called for many slots at once.
pub struct Arena {
    pub slots: Slots,
    accumulators: Vec<Box<dyn Accumulators>>,
    schema: SchemaRef,
    compact: bool,
    from: Vec<Slot>,
    into: Vec<Slot>,
    released: Vec<Slot>,
}

impl Arena {
    pub fn new(spec: &Spec) -> Self {
        let accumulators = spec.aggregates.iter().map(Aggregate::create).collect();
        Self {
            slots: Slots::default(),
            accumulators,
            schema: spec.values(),
            compact: spec.is_compact(),
            from: Vec::new(),
            into: Vec::new(),
            released: Vec::new(),
        }
    }

    fn grown(&mut self, slots: usize) -> impl Iterator<Item = &mut Box<dyn Accumulators>> {
        let slots = slots.max(self.slots.count());
        self.accumulators.iter_mut().for_each(|accumulators| accumulators.grow(slots));
        self.accumulators.iter_mut()
    }

    pub fn add(&mut self, inputs: &[Input], rows: &Rows, slots: &[Slot]) -> Result<()> {
        self.grown(0).zip(inputs).try_for_each(|(accumulators, input)| accumulators.add(input, rows.clone(), slots))
    }

    pub fn absorb(&mut self, others: &[Box<dyn Accumulators>], from: &[Slot], into: &[Slot]) -> Result<()> {
        self.grown(0).zip(others).try_for_each(|(accumulators, other)| accumulators.absorb(other.as_ref(), from, into))
    }

    #[inline]
    pub fn merge(&mut self, from: Slot, into: Slot) {
        self.from.push(from);
        self.into.push(into);
    }

    pub fn release(&mut self, slots: impl IntoIterator<Item = Slot>) {
        self.released.extend(slots);
    }

    /// Does the merges, reads `slots`, and then frees what has been released.
    pub fn settle(&mut self, slots: &[Slot]) -> Result<Option<RecordBatch>> {
        let mut columns = Vec::new();
        for accumulators in &mut self.accumulators {
            accumulators.grow(self.slots.count());
            accumulators.merge(&self.from, &self.into)?;
            if !slots.is_empty() {
                columns.extend(accumulators.read(slots)?);
            }
            accumulators.clear(&self.released);
        }
        self.slots.free.append(&mut self.released);
        self.from.clear();
        self.into.clear();
        (!slots.is_empty()).then(|| batch_of(self.schema.clone(), columns, slots.len())).transpose()
    }

    /// Carries out `ops` on slots below `slots`, and gives a row for each emit.
    pub fn play(&mut self, inputs: &[Input], ops: &[Op], slots: usize, emits: usize) -> Result<Option<RecordBatch>> {
        let (mut columns, nothing) = (Vec::new(), Input::default());
        for (index, accumulators) in self.grown(slots).enumerate() {
            columns.extend(accumulators.replay(inputs.get(index).unwrap_or(&nothing), ops)?);
        }
        (emits > 0).then(|| batch_of(self.schema.clone(), columns, emits)).transpose()
    }
}

impl Contents for Arena {
    fn replay(&mut self, log: &Log) -> Result<Emitted> {
        let emits = log.ops.iter().filter(|op| matches!(op, Op::Emit { .. })).count();
        Ok(Emitted { values: self.play(log.inputs, log.ops, log.slots, emits)?, firings: None })
    }

    fn is_compact(&self) -> bool {
        self.compact
    }

    fn add_in_bulk(&mut self, inputs: &[Input], rows: &[u32], into: &[Slot], slots: usize) -> Result<()> {
        self.grown(slots)
            .zip(inputs)
            .try_for_each(|(accumulators, input)| accumulators.add(input, Rows::Picked(rows), into))
    }

    fn export(&self, slots: &[Slot]) -> Result<Vec<LargeBinaryArray>> {
        self.accumulators.iter().map(|accumulators| accumulators.export(slots)).collect()
    }

    fn import(&mut self, states: &[LargeBinaryArray], rows: &[u32], slots: &[Slot]) -> Result<()> {
        let size = slots.iter().max().map_or(0, |&slot| slot as usize + 1);
        self.grown(size).zip(states).try_for_each(|(accumulators, states)| accumulators.import(states, rows, slots))
    }
}
