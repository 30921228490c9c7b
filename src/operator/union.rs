//! Merges streams, under the least of their watermarks.

use arrow_array::RecordBatch;
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::SchemaRef;
use arrow_select::interleave::interleave_record_batch;

use super::{Operator, Turn};
use crate::error::Result;
use crate::flow::{Chunk, Marks, State, batch_of};
use crate::keys::BLOCK;
use crate::time::{DAWN, END, extremes};

pub struct Merger {
    schema: SchemaRef,
    inputs: Vec<Tributary>,
    watermark: i64,
    /// The values that bounded inputs' watermarks have had, and that this one has yet to pass.
    steps: Vec<i64>,
    /// Whether rows that are ahead of the watermark may go on out of turn.
    any_order: bool,
}

pub struct Tributary {
    /// Where each output column is in this input.
    columns: Vec<usize>,
    /// How many output ticks make one of its ticks.
    scale: i64,
    watermark: i64,
    idle: bool,
    waiting: Vec<Chunk>,
}

impl Tributary {
    pub fn new(columns: Vec<usize>, scale: i64) -> Self {
        Self { columns, scale, watermark: DAWN, idle: false, waiting: Vec::new() }
    }

    /// `chunk` in the output's columns and ticks.
    fn conform(&self, mut chunk: Chunk, schema: &SchemaRef) -> Result<Chunk> {
        if !chunk.is_empty() {
            let exact = CastOptions { safe: false, ..CastOptions::default() };
            let columns = self.columns.iter().zip(schema.fields());
            let columns =
                columns.map(|(&index, field)| cast_with_options(chunk.batch.column(index), field.data_type(), &exact));
            chunk.batch = batch_of(schema.clone(), columns.collect::<Result<_, _>>()?, chunk.len())?;
        }
        if self.scale > 1 {
            let finer = |mark: i64| {
                if mark == DAWN { DAWN } else { mark.saturating_mul(self.scale).saturating_add(self.scale - 1) }
            };
            chunk.times = chunk.times.iter().map(|time| time.saturating_mul(self.scale)).collect();
            let steps = Marks::explicit(chunk.marks.steps().map(finer).collect::<Vec<_>>(), finer(chunk.marks.end()));
            chunk.marks = chunk.marks.map(chunk.len(), finer).within(&steps);
        }
        Ok(chunk)
    }
}

impl Merger {
    pub fn new(schema: SchemaRef, inputs: Vec<Tributary>, any_order: bool) -> Self {
        Self { schema, inputs, watermark: DAWN, steps: Vec::new(), any_order }
    }

    /// Rows of live inputs go on as they come. An idle input holds no other back.
    fn pass_on(&mut self, input: usize, chunk: Chunk) -> Chunk {
        let others = self.inputs.iter().enumerate().filter(|(index, other)| *index != input && !other.idle);
        let ceiling = others.map(|(_, other)| other.watermark).min().unwrap_or(END);
        let open = || self.inputs.iter().filter(|input| input.watermark < END);
        let active = open().filter(|input| !input.idle).map(|input| input.watermark).min();
        let end = active.or_else(|| open().map(|input| input.watermark).max()).unwrap_or(END).max(self.watermark);
        let marks = chunk.marks.map(chunk.len(), |mark| mark.min(ceiling).clamp(self.watermark, end)).raised_to(end);
        self.watermark = end;
        Chunk { marks: marks.within(&chunk.marks), idle: active.is_none(), ..chunk }
    }

    /// Takes the steps up to the watermark.
    fn passed(&mut self) -> Marks {
        self.steps.dedup();
        self.steps.sort();
        let ahead = self.steps.split_off(self.steps.partition_point(|&step| step <= self.watermark));
        Marks::explicit(std::mem::replace(&mut self.steps, ahead), self.watermark)
    }

    /// Rows of bounded inputs go on as if each were read from the input with the lowest watermark, the first on a
    /// tie. So they are merged by the watermarks that they meet, once no input can still bring a lower one.
    fn merge(&mut self) -> Result<Chunk> {
        let lowest =
            self.inputs.iter().enumerate().map(|(index, input)| (input.watermark, index)).min().unwrap_or((END, 0));
        let mut ready = Vec::new();
        for (index, input) in self.inputs.iter_mut().enumerate() {
            let is_due = |chunk: &Chunk, row: usize| (chunk.marks.at(row), index) <= lowest || lowest.0 == END;
            let whole = input.waiting.iter().take_while(|chunk| is_due(chunk, chunk.len() - 1)).count();
            ready.extend(input.waiting.drain(..whole));
            if let Some(chunk) = input.waiting.first_mut().filter(|chunk| is_due(chunk, 0)) {
                let due = (0..chunk.len()).take_while(|&row| is_due(chunk, row)).count();
                ready.push(chunk.slice(0..due));
                *chunk = chunk.slice(due..chunk.len());
            }
        }
        self.watermark = lowest.0;
        if ready.len() <= 1 {
            let only = ready.pop().unwrap_or_else(|| Chunk::watermark(lowest.0));
            return Ok(Chunk {
                marks: only.marks.map(only.len(), |mark| mark.min(lowest.0)).raised_to(lowest.0),
                ..only
            });
        }
        // Rows that meet the same watermark stay together, so it is their stretches that are sorted.
        let mut stretches = Vec::new();
        for (part, chunk) in ready.iter().enumerate() {
            let mut end = 0;
            let lengths = chunk.marks.each().map(|each| each.chunk_by(i64::eq).map(<[i64]>::len).collect());
            for length in lengths.unwrap_or_else(|| vec![chunk.len()]) {
                stretches.push((chunk.marks.at(end), part, end..end + length));
                end += length;
            }
        }
        stretches.sort_by_key(|(mark, ..)| *mark);
        let total = ready.iter().map(Chunk::len).sum();
        let (mut rows, mut times, mut marks) =
            (Vec::with_capacity(total), Vec::with_capacity(total), Vec::with_capacity(total));
        for (mark, part, stretch) in stretches {
            times.extend_from_slice(ready[part].times.get(stretch.clone()).unwrap_or_default());
            marks.resize(marks.len() + stretch.len(), mark);
            rows.extend(stretch.map(|row| (part, row)));
        }
        let batch = match self.schema.fields().len() {
            0 => batch_of(self.schema.clone(), Vec::new(), rows.len())?,
            _ => {
                interleave_record_batch(&ready.iter().map(|chunk| &chunk.batch).collect::<Vec<&RecordBatch>>(), &rows)?
            }
        };
        Ok(Chunk::new(batch, times, Marks::explicit(marks, lowest.0)))
    }
}

/// Whether every row is so far ahead of its watermark that it touches no window that has fired, not even a session.
fn is_ahead(chunk: &Chunk) -> bool {
    let mut newest = DAWN;
    chunk.times.chunks(BLOCK).zip((0..).step_by(BLOCK)).all(|(times, first)| {
        let (least, most) = extremes(times);
        newest = newest.max(most);
        least > chunk.marks.ceiling(&chunk.times, first + times.len() - 1, newest).saturating_add(1)
            || times.iter().zip(first..).all(|(&time, row)| time > chunk.marks.at(row).saturating_add(1))
    })
}

impl Operator for Merger {
    fn push(&mut self, input: usize, chunk: Chunk, turn: &mut Turn) -> Result<Vec<Chunk>> {
        let tributary = &mut self.inputs[input];
        let chunk = tributary.conform(chunk, &self.schema)?;
        (tributary.watermark, tributary.idle) = (chunk.marks.end(), chunk.idle);
        if !turn.paced {
            return Ok(vec![self.pass_on(input, chunk)]);
        }
        let mut output = Vec::new();
        if self.any_order && is_ahead(&chunk) {
            let early = Chunk { marks: Marks::level(self.watermark, self.watermark), ..chunk };
            output.extend((!early.is_empty()).then_some(early));
        } else {
            self.steps.extend(chunk.marks.steps());
            tributary.waiting.extend((!chunk.is_empty()).then_some(chunk));
        }
        let merged = self.merge()?;
        output.push(Chunk { marks: merged.marks.within(&self.passed()), ..merged });
        Ok(output)
    }

    fn save(&self) -> Result<State> {
        let mut state = State::default();
        state.set("watermark", &self.watermark)?;
        state.set("steps", &self.steps)?;
        for (index, input) in self.inputs.iter().enumerate() {
            state.set(&format!("watermark {index}"), &input.watermark)?;
            state.set_chunks(&format!("waiting {index}"), &input.waiting)?;
        }
        Ok(state)
    }

    fn load(&mut self, state: &State) -> Result<()> {
        (self.watermark, self.steps) = (state.get("watermark")?, state.get("steps")?);
        for (index, input) in self.inputs.iter_mut().enumerate() {
            input.watermark = state.get(&format!("watermark {index}"))?;
            input.waiting = state.chunks(&format!("waiting {index}"))?;
        }
        Ok(())
    }
}
