//! Rows that wait for the watermark.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Int64Array, RecordBatch, UInt32Array};
use arrow_buffer::ScalarBuffer;
use arrow_schema::{DataType, Field, Schema};
use arrow_select::concat::concat_batches;
use arrow_select::interleave::interleave;
use arrow_select::take::take_arrays;

use super::sorting::order_by;
use crate::error::{Error, Result};
use crate::flow::{Chunk, Marks, Rows, State, batch_of};

/// Rows in order of when they are due, and then of arrival.
#[derive(Clone)]
pub struct Run {
    pub batch: RecordBatch,
    /// The watermark that each row waits for.
    pub dues: ScalarBuffer<i64>,
}

impl Run {
    pub fn len(&self) -> usize {
        self.dues.len()
    }

    pub fn take(&self, rows: &[u32]) -> Result<Self> {
        Ok(Self {
            batch: take_rows(&self.batch, rows)?,
            dues: rows.iter().map(|&row| self.dues[row as usize]).collect(),
        })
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

/// Some rows of a batch, in order of when they are due, and then of arrival. They are copied only once they are due.
pub struct Queue {
    batch: RecordBatch,
    /// `None` for all, as they are.
    rows: Option<ScalarBuffer<u32>>,
    dues: ScalarBuffer<i64>,
    /// How many rows the buffers of `batch` keep alive.
    alive: usize,
}

impl Queue {
    pub fn new(batch: RecordBatch, dues: ScalarBuffer<i64>) -> Self {
        match order_by(&dues) {
            Some(rows) => Self::picked(batch, &dues, rows),
            None => Self { alive: dues.len(), batch, rows: None, dues },
        }
    }

    /// Only some `rows` of `batch`, which ascend.
    pub fn among(batch: RecordBatch, dues: &[i64], rows: &[u32]) -> Self {
        let order = order_by(&Vec::from_iter(rows.iter().map(|&row| dues[row as usize])));
        let sorted = order.map_or_else(|| rows.to_vec(), |order| order.iter().map(|&at| rows[at as usize]).collect());
        Self::picked(batch, dues, sorted)
    }

    /// The `rows` of `batch`, which are in order.
    pub fn picked(batch: RecordBatch, dues: &[i64], rows: Vec<u32>) -> Self {
        let own = rows.iter().map(|&row| dues[row as usize]).collect::<Vec<_>>().into();
        Self { batch, rows: Some(rows.into()), dues: own, alive: dues.len() }
    }

    pub fn len(&self) -> usize {
        self.dues.len()
    }

    fn slice(&self, start: usize, length: usize) -> Self {
        let batch = if self.rows.is_some() { self.batch.clone() } else { self.batch.slice(start, length) };
        let rows = self.rows.as_ref().map(|rows| rows.slice(start, length));
        Self { batch, rows, dues: self.dues.slice(start, length), alive: self.alive }
    }

    /// Its rows of `batch`, which has some of its columns.
    fn rows_of(&self, batch: RecordBatch) -> Result<RecordBatch> {
        self.rows.as_ref().map_or(Ok(batch.clone()), |rows| take_rows(&batch, rows))
    }

    /// A copy, if it would keep many other rows alive.
    fn compact(self) -> Result<Self> {
        if self.len() * 8 >= self.alive {
            return Ok(self);
        }
        let rows = self.rows.as_deref().map_or_else(|| (0..self.len() as u32).collect(), <[u32]>::to_vec);
        Ok(Self::new(take_rows(&self.batch, &rows)?, self.dues.to_vec().into()))
    }
}

/// Rows that have been released. Any thread may then gather them.
pub struct Due(Vec<Queue>);

impl Due {
    /// Its rows in order, with only `columns`.
    pub fn gather(&self, columns: &[usize]) -> Result<Run> {
        if let [only] = &self.0[..] {
            return Ok(Run { batch: only.rows_of(only.batch.project(columns)?)?, dues: only.dues.clone() });
        }
        let batches = self.0.iter().map(|queue| queue.batch.project(columns)).collect::<Result<Vec<_>, _>>()?;
        let (schema, dues) = (batches[0].schema(), Vec::from_iter(self.0.iter().map(|queue| &queue.dues[..])).concat());
        // Interleaving would copy a dictionary once for each batch that shares it.
        let has_dictionary =
            schema.flattened_fields().iter().any(|it| matches!(it.data_type(), DataType::Dictionary(..)));
        if has_dictionary || self.0.iter().all(|queue| queue.rows.is_none()) && dues.is_sorted() {
            let parts = self.0.iter().zip(batches).map(|(queue, batch)| queue.rows_of(batch));
            let run = Run { batch: concat_batches(&schema, &parts.collect::<Result<Vec<_>>>()?)?, dues: dues.into() };
            return order_by(&run.dues).map_or_else(|| Ok(run.clone()), |order| run.take(&order));
        }
        let mut picks = Vec::with_capacity(dues.len());
        for (queue, part) in self.0.iter().zip(0_u32..) {
            let rows = queue.rows.as_deref().map_or(Rows::Range(0..queue.len()), Rows::Picked);
            picks.extend(queue.dues.iter().zip(rows.iter()).map(|(&due, row)| (due, part, row as u32)));
        }
        // This only merges, since each part is in order.
        picks.sort_by_key(|&(due, ..)| due);
        let dues = Vec::from_iter(picks.iter().map(|&(due, ..)| due));
        let picks = Vec::from_iter(picks.into_iter().map(|(_, part, row)| (part as usize, row as usize)));
        let column = |index| interleave(&Vec::from_iter(batches.iter().map(|it| it.column(index).as_ref())), &picks);
        let columns = (0..columns.len()).map(column).collect::<Result<_, _>>()?;
        Ok(Run { batch: batch_of(schema, columns, dues.len())?, dues: dues.into() })
    }

    /// The same with every column.
    pub fn gather_all(&self) -> Result<Run> {
        self.gather(&Vec::from_iter(0..self.0[0].batch.num_columns()))
    }
}

/// Holding and releasing a row costs the same however many others wait.
#[derive(Default)]
pub struct Held {
    /// By first due and arrival.
    queues: BTreeMap<(i64, u64), Queue>,
    arrivals: u64,
    rows: usize,
}

impl Held {
    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn push(&mut self, queue: Queue) -> Result<()> {
        if let Some(&first) = queue.dues.first() {
            (self.rows, self.arrivals) = (self.rows + queue.len(), self.arrivals + 1);
            self.queues.insert((first, self.arrivals), queue.compact()?);
        }
        Ok(())
    }

    /// If rows are due at `mark`, a watermark up to it that releases some, and not needlessly many at once.
    pub fn next_cut(&self, mark: i64) -> Option<i64> {
        let (&(first, _), queue) = self.queues.first_key_value()?;
        (first <= mark).then(|| mark.min(queue.dues[queue.len() - 1]))
    }

    /// The rows that are due at `mark`, if any.
    pub fn release(&mut self, mark: i64) -> Result<Option<Due>> {
        let mut parts = Vec::new();
        while let Some(entry) = self.queues.first_entry().filter(|entry| entry.key().0 <= mark) {
            let ((_, arrival), queue) = entry.remove_entry();
            let count = queue.dues.partition_point(|&due| due <= mark);
            parts.push((arrival, queue.slice(0, count)));
            self.rows -= count;
            if let Some(&next) = queue.dues.get(count) {
                self.queues.insert((next, arrival), queue.slice(count, queue.len() - count).compact()?);
            }
        }
        parts.sort_by_key(|(arrival, _)| *arrival);
        Ok((!parts.is_empty()).then(|| Due(parts.into_iter().map(|(_, queue)| queue).collect())))
    }

    pub fn save(&self, name: &str, state: &mut State) -> Result<()> {
        let mut queues: Vec<_> = self.queues.iter().collect();
        queues.sort_by_key(|((_, arrival), _)| *arrival);
        for (_, queue) in queues {
            state.append(name, attach(&queue.rows_of(queue.batch.clone())?, queue.dues.clone())?);
        }
        Ok(())
    }

    pub fn load(name: &str, state: &State) -> Result<Self> {
        let mut held = Self::default();
        for mut batch in state.table(name).iter().cloned() {
            let dues = detach(&mut batch)?;
            held.push(Queue::new(batch, dues))?;
        }
        Ok(held)
    }
}
