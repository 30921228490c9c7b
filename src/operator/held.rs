//! Rows that wait for the watermark.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Int64Array, RecordBatch, UInt32Array};
use arrow_buffer::ScalarBuffer;
use arrow_schema::{DataType, Field, Schema};
use arrow_select::concat::concat_batches;
use arrow_select::take::take_arrays;

use super::Turn;
use crate::error::{Error, Result};
use crate::flow::{Chunk, Marks, State, batch_of};
use crate::time::extremes;

/// Rows in order of when they are due, and then of arrival.
#[derive(Clone)]
pub struct Run {
    pub batch: RecordBatch,
    /// The watermark that each row waits for.
    pub dues: ScalarBuffer<i64>,
}

impl Run {
    pub fn sorted(batch: RecordBatch, dues: ScalarBuffer<i64>) -> Result<Self> {
        let run = Self { batch, dues };
        order_by(&run.dues).map_or_else(|| Ok(run.clone()), |order| run.take(&order))
    }

    pub fn len(&self) -> usize {
        self.dues.len()
    }

    pub fn take(&self, rows: &[u32]) -> Result<Self> {
        Ok(Self {
            batch: take_rows(&self.batch, rows)?,
            dues: rows.iter().map(|&row| self.dues[row as usize]).collect(),
        })
    }

    fn slice(&self, rows: Range<usize>) -> Self {
        Self { batch: self.batch.slice(rows.start, rows.len()), dues: self.dues.slice(rows.start, rows.len()) }
    }

    /// The rows as results, with their dues as their times.
    pub fn into_chunk(self) -> Chunk {
        Chunk::new(self.batch, self.dues.clone(), marks_before(&self.dues))
    }
}

/// Each result meets the last watermark at which it was not yet due. More may follow for the last of `dues`.
pub fn marks_before(dues: &[i64]) -> Marks {
    let before = |due: &i64| due.saturating_sub(1);
    match dues {
        [first, .., last] if first != last => {
            Marks::explicit(dues.iter().map(before).collect::<Vec<_>>(), before(last))
        }
        [only, ..] => Marks::level(before(only), before(only)),
        [] => Marks::default(),
    }
}

/// The stable order of `values`, unless they are in it already.
pub fn order_by(values: &[i64]) -> Option<Vec<u32>> {
    (!values.is_sorted()).then(|| {
        let mut order: Vec<_> = (0..values.len() as u32).collect();
        order.sort_by_key(|&row| values[row as usize]);
        order
    })
}

pub fn take_rows(batch: &RecordBatch, rows: &[u32]) -> Result<RecordBatch> {
    batch_of(batch.schema(), take_arrays(batch.columns(), &UInt32Array::from(rows.to_vec()), None)?, rows.len())
}

/// `batch` with one more column.
pub fn attach(batch: &RecordBatch, numbers: ScalarBuffer<i64>) -> Result<RecordBatch> {
    let field = Arc::new(Field::new("", DataType::Int64, false));
    let fields: Vec<_> = batch.schema_ref().fields().iter().cloned().chain([field]).collect();
    let columns = batch.columns().iter().cloned().chain([Arc::new(Int64Array::new(numbers, None)) as _]).collect();
    batch_of(Schema::new(fields).into(), columns, batch.num_rows())
}

/// Takes back what [`attach`] added.
pub fn detach(batch: &mut RecordBatch) -> Result<ScalarBuffer<i64>> {
    let last = batch.num_columns().checked_sub(1).map(|last| batch.remove_column(last));
    let numbers = last.as_ref().and_then(|last| last.as_primitive_opt::<Int64Type>());
    Ok(numbers.ok_or_else(|| Error::Checkpoint("saved rows are damaged".into()))?.values().clone())
}

/// Reports the rows of `chunk` that are `late`, given their time and the watermark that they meet, and drops them.
pub fn drop_late(chunk: Chunk, tick: i64, turn: &mut Turn, late: impl Fn(i64, i64) -> bool) -> Result<Chunk> {
    let (oldest, newest) = extremes(&chunk.times);
    if chunk.is_empty() || oldest > chunk.marks.ceiling(&chunk.times, chunk.len() - 1, newest) {
        return Ok(chunk);
    }
    let is_late = |&row: &u32| {
        let (time, mark) = (chunk.times[row as usize], chunk.marks.at(row as usize));
        time <= mark && late(time, mark)
    };
    let late: Vec<_> = (0..chunk.len() as u32).filter(is_late).collect();
    set_aside(chunk, &late, tick, turn)
}

/// Reports the `late` rows of `chunk`, which ascend, and gives the others.
pub fn set_aside(chunk: Chunk, late: &[u32], tick: i64, turn: &mut Turn) -> Result<Chunk> {
    if late.is_empty() {
        return Ok(chunk);
    }
    turn.report_late(&chunk, late, tick)?;
    let mut late = late.iter().peekable();
    chunk.take(&(0..chunk.len() as u32).filter(|row| late.next_if_eq(&row).is_none()).collect::<Vec<_>>())
}

/// Holding and releasing a row costs the same however many others wait.
#[derive(Default)]
pub struct Held {
    /// By first due and arrival. With each, how many rows its buffers keep alive.
    runs: BTreeMap<(i64, u64), (Run, usize)>,
    arrivals: u64,
    rows: usize,
}

impl Held {
    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn push(&mut self, run: Run) {
        if let Some(&first) = run.dues.first() {
            (self.rows, self.arrivals) = (self.rows + run.len(), self.arrivals + 1);
            let size = run.len();
            self.runs.insert((first, self.arrivals), (run, size));
        }
    }

    /// If rows are due at `mark`, a watermark up to it that releases some, and not needlessly many at once.
    pub fn next_cut(&self, mark: i64) -> Option<i64> {
        let (&(first, _), (run, _)) = self.runs.first_key_value()?;
        (first <= mark).then(|| mark.min(run.dues[run.len() - 1]))
    }

    /// The rows that are due at `mark`, if any.
    pub fn release(&mut self, mark: i64) -> Result<Option<Run>> {
        let mut parts = Vec::new();
        while let Some(entry) = self.runs.first_entry().filter(|entry| entry.key().0 <= mark) {
            let ((_, arrival), (run, size)) = entry.remove_entry();
            let count = run.dues.partition_point(|&due| due <= mark);
            parts.push((arrival, run.slice(0..count)));
            self.rows -= count;
            let rest = match run.len() - count {
                0 => continue,
                left if left * 8 < size => (run.take(&(count as u32..run.len() as u32).collect::<Vec<_>>())?, left),
                _ => (run.slice(count..run.len()), size),
            };
            self.runs.insert((rest.0.dues[0], arrival), rest);
        }
        if parts.len() <= 1 {
            return Ok(parts.pop().map(|(_, run)| run));
        }
        parts.sort_by_key(|(arrival, _)| *arrival);
        let dues: Vec<_> = parts.iter().map(|(_, run)| &run.dues[..]).collect();
        let batch = concat_batches(parts[0].1.batch.schema_ref(), parts.iter().map(|(_, run)| &run.batch))?;
        Run::sorted(batch, dues.concat().into()).map(Some)
    }

    pub fn save(&self, name: &str, state: &mut State) -> Result<()> {
        let mut runs: Vec<_> = self.runs.iter().collect();
        runs.sort_by_key(|((_, arrival), _)| *arrival);
        for (_, (run, _)) in runs {
            state.append(name, attach(&run.batch, run.dues.clone())?);
        }
        Ok(())
    }

    pub fn load(name: &str, state: &State) -> Result<Self> {
        let mut held = Self::default();
        for mut batch in state.table(name).iter().cloned() {
            let dues = detach(&mut batch)?;
            held.push(Run::sorted(batch, dues)?);
        }
        Ok(held)
    }
}
