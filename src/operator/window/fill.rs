//! Adds the empty windows between a key's results.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, RecordBatch, UInt32Array};
use arrow_cast::cast;
use arrow_schema::DataType;
use arrow_select::concat::concat_batches;
use arrow_select::interleave::interleave;
use arrow_select::take::take;

use super::arena::Arena;
use super::spec::Spec;
use crate::bail;
use crate::error::Result;
use crate::flow::{Chunk, Marks, Rows, State, batch_of};
use crate::keys::{KeyId, KeyTable};
use crate::operator::{Operator, Turn};
use crate::time::{DAWN, END};
use crate::window::{Grid, Window};

/// The most empty windows that may lie between two results of one key.
const LONGEST_GAP: usize = 10_000_000;

/// A window is only known to lie between a key's rows once a later one fires, so it comes out just before that one.
/// By then the watermark is past it, so the output has none until the input ends. Every key is remembered.
pub struct Fill {
    spec: Arc<Spec>,
    grid: Grid,
    keys: KeyTable,
    /// By key, the end of its last window so far.
    ends: Vec<i64>,
    /// With no delay, all windows fire together and can be sorted as a whole. Until then they wait here.
    waiting: Option<Vec<RecordBatch>>,
}

/// A result: its window, the row that it comes out with, and whether it is that row or an empty window before it.
type Filled = (Window, u32, bool);

impl Fill {
    pub fn new(spec: Arc<Spec>, grid: Grid, all_at_once: bool) -> Self {
        Self { keys: KeyTable::new(&spec.codec), spec, grid, ends: Vec::new(), waiting: all_at_once.then(Vec::new) }
    }

    fn ids(&mut self, batch: &RecordBatch) -> Result<Vec<KeyId>> {
        let keys = self.spec.codec.encode(&batch.columns()[..self.spec.keys.len()])?;
        let ids = self.keys.intern(&keys, &Rows::Range(0..batch.num_rows()));
        self.ends.resize(self.keys.capacity(), END);
        Ok(ids)
    }

    fn fill(&mut self, batch: &RecordBatch) -> Result<Chunk> {
        let (ids, keys) = (self.ids(batch)?, self.spec.keys.len());
        let (starts, ends) = (ticks(batch.column(keys))?, ticks(batch.column(keys + 1))?);
        let mut rows: Vec<Filled> = Vec::new();
        for (row, &key) in ids.iter().enumerate() {
            let (own, before) = (Window { start: starts.value(row), end: ends.value(row) }, rows.len());
            let mut window = self.grid.first_window(std::mem::replace(&mut self.ends[key as usize], own.end));
            while window.end < own.end {
                if rows.len() - before >= LONGEST_GAP {
                    let (from, to) = (self.spec.base().show(rows[before].0.start), self.spec.base().show(own.start));
                    bail!(
                        Data,
                        "fill_empty() would add over {LONGEST_GAP} windows between {from} and {to}; use larger windows, or filter out the stray time"
                    );
                }
                rows.push((window, row as u32, false));
                window = self.grid.next_window(window);
            }
            rows.push((own, row as u32, true));
        }
        let (list, together) = (self.keys.keys(), self.waiting.is_some());
        let key = |row: u32| ids[row as usize] as usize;
        let rank = |&(window, row, _): &Filled| {
            (if together { DAWN } else { ends.value(row as usize) }, window.end, list.prefix(key(row)))
        };
        rows.sort_by(|a, b| rank(a).cmp(&rank(b)).then_with(|| list.break_tie(key(a.1), list, key(b.1))));
        self.render(batch, &rows)
    }

    fn render(&self, batch: &RecordBatch, rows: &[Filled]) -> Result<Chunk> {
        let (keys, rest) = batch.columns().split_at(self.spec.keys.len());
        let sources = UInt32Array::from_iter_values(rows.iter().map(|&(_, row, _)| row));
        let mut columns = keys.iter().map(|column| take(column, &sources, None)).collect::<Result<Vec<_>, _>>()?;
        let (starts, ends): (Vec<_>, Vec<_>) = rows.iter().map(|(window, ..)| (window.start, window.end)).unzip();
        let times: Vec<_> = ends.iter().map(|end| end - 1).collect();
        columns.extend([starts, ends].map(|ticks| self.spec.base().array(ticks)));
        let mut arena = Arena::new(&self.spec);
        let slot = arena.slots.take();
        let picks: Vec<_> = rows.iter().map(|&(_, row, real)| if real { (0, row as usize) } else { (1, 0) }).collect();
        for (values, empty) in rest[2..].iter().zip(arena.settle(&[slot])?.iter().flat_map(RecordBatch::columns)) {
            columns.push(interleave(&[values, empty], &picks)?);
        }
        Ok(Chunk::new(batch_of(batch.schema(), columns, rows.len())?, times, Marks::default()))
    }
}

fn ticks(column: &ArrayRef) -> Result<Int64Array> {
    Ok(cast(column, &DataType::Int64)?.as_primitive::<Int64Type>().clone())
}

impl Operator for Fill {
    fn push(&mut self, _input: usize, chunk: Chunk, _turn: &mut Turn) -> Result<Vec<Chunk>> {
        let ended = chunk.marks.end() == END;
        let mut ready = Vec::from_iter((!chunk.is_empty()).then_some(chunk.batch));
        if let Some(waiting) = &mut self.waiting {
            waiting.append(&mut ready);
            if ended && !waiting.is_empty() {
                ready.push(concat_batches(&waiting[0].schema(), &std::mem::take(waiting))?);
            }
        }
        let mut output = ready.iter().map(|batch| self.fill(batch)).collect::<Result<Vec<_>>>()?;
        output.push(Chunk::watermark(if ended { END } else { DAWN }));
        Ok(output)
    }

    fn save(&self) -> Result<State> {
        let mut state = State::default();
        let used: Vec<_> = (0..self.ends.len() as KeyId).filter(|&key| self.ends[key as usize] < END).collect();
        let mut columns = self.spec.codec.decode(&self.keys.keys().picked(used.iter().copied()))?;
        columns.push(Arc::new(Int64Array::from_iter_values(used.iter().map(|&key| self.ends[key as usize]))));
        state.append(
            "ends",
            RecordBatch::try_from_iter(
                columns.into_iter().enumerate().map(|(index, column)| (index.to_string(), column)),
            )?,
        );
        self.waiting.iter().flatten().for_each(|batch| state.append("waiting", batch.clone()));
        Ok(state)
    }

    fn load(&mut self, state: &State) -> Result<()> {
        for batch in state.table("ends") {
            let ends = ticks(batch.column(self.spec.keys.len()))?;
            for (key, &end) in self.ids(batch)?.into_iter().zip(ends.values()) {
                self.ends[key as usize] = end;
            }
        }
        self.waiting.iter_mut().for_each(|waiting| *waiting = state.table("waiting").to_vec());
        Ok(())
    }
}
