//! The first rows of each window and partition, in some order.
//!
//! The best of all rows are among the best of each part. So a chunk is thinned out on its own thread if that pays, and what
//! waits for a window's end is thinned out again whenever it has doubled.

use std::cmp::Ordering;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use arrow_buffer::ScalarBuffer;
use arrow_cast::cast;
use arrow_ord::ord::make_comparator;
use arrow_schema::{DataType, SchemaRef, SortOptions};

use super::chains::{Chains, Keying, stretches};
use super::held::{Due, Held, Queue, Run};
use super::sorting::order_by;
use super::{Stage, Turn, Turnstile, drop_late, stateless};
use crate::error::Result;
use crate::expr::Typed;
use crate::flow::{Chunk, State, batch_of};
use crate::keys::{KeyTable, ordered};
use crate::time::END;

/// A row's event time is the last tick of its window.
pub struct Ranking {
    /// The places of the input's columns that are used. Expressions see only those.
    pub used: Vec<usize>,
    pub partition: Keying,
    pub order: Vec<(Typed, SortOptions)>,
    pub limit: usize,
    /// Whether the later of two equal rows goes first.
    pub later_wins: bool,
    /// The columns that are used, then the rank.
    pub schema: SchemaRef,
    pub nanos_per_tick: i64,
    /// How many the last rows had, as a guess for the next.
    pub partitions: AtomicUsize,
}

impl Ranking {
    pub fn stages(self) -> Vec<Box<dyn Stage>> {
        let tick = self.nanos_per_tick;
        let on_time = stateless(move |chunk, turn| drop_late(chunk, tick, turn, |_, _| true));
        vec![on_time, Box::new(TopN { ranking: self, waiting: Turnstile::new(Waiting::default()), pays: true.into() })]
    }

    /// The rows of a batch of the input that are within the limit.
    fn thin(&self, batch: RecordBatch, times: &[i64]) -> Result<Queue> {
        let (rows, _) = self.best(&batch.project(&self.used)?, times)?;
        Ok(Queue::picked(batch, times, rows))
    }

    fn rank(&self, due: &Due) -> Result<Chunk> {
        let run = due.gather(&self.used)?;
        let (rows, ranks) = self.best(&run.batch, &run.dues)?;
        let best = run.take(&rows)?;
        let mut columns = best.batch.columns().to_vec();
        columns.push(Arc::new(Int64Array::from(ranks)));
        Ok(Run { batch: batch_of(self.schema.clone(), columns, best.len())?, ..best }.into_chunk())
    }

    /// The rows within the limit, and their ranks. Partitions come by window, then by their first rows.
    fn best(&self, batch: &RecordBatch, times: &[i64]) -> Result<(Vec<u32>, Vec<i64>)> {
        let (mut comparators, mut leading) = (Vec::new(), None);
        for (value, options) in &self.order {
            let values = value.eval(batch)?;
            if comparators.is_empty() {
                leading = as_numbers(&values)?.map(|numbers| (numbers, -i64::from(options.descending)));
            }
            comparators.push(make_comparator(&values, &values, *options)?);
        }
        let leading = leading.as_ref().map(|(numbers, flip)| (&numbers[..], *flip));
        let in_full = |a: &u32, b: &u32| {
            let mut orders = comparators.iter().map(|compare| compare(*a as usize, *b as usize));
            orders.find(|order| order.is_ne()).unwrap_or_else(|| if self.later_wins { b.cmp(a) } else { a.cmp(b) })
        };
        let compare = |a: &u32, b: &u32| {
            let first =
                leading.map(|(numbers, flip)| (numbers[*a as usize] ^ flip).cmp(&(numbers[*b as usize] ^ flip)));
            first.unwrap_or(Ordering::Equal).then_with(|| in_full(a, b))
        };
        let order = order_by(times);
        let sorted = order.as_ref().map(|order| order.iter().map(|&row| times[row as usize]).collect::<Vec<_>>());
        let row_at = |position: usize| order.as_ref().map_or(position, |order| order[position] as usize);
        let windows = stretches(sorted.as_deref().unwrap_or(times));

        let (mut rows, mut ranks) = (Vec::new(), Vec::new());
        if self.partition.values.is_empty() {
            windows.for_each(|window| self.choose(window.map(|at| row_at(at) as u32), compare, &mut rows, &mut ranks));
        } else {
            let mut table =
                KeyTable::short_lived(&self.partition.codec, self.partitions.load(Relaxed).min(times.len()));
            let keys = self.partition.ids(batch, &mut table)?;
            self.partitions.store(table.capacity(), Relaxed);
            let mut chains = Chains::new(table.capacity(), keys.len());
            for window in windows {
                if self.limit == 1 {
                    chains.least_of_each(&keys, window.map(row_at), compare, &mut rows);
                    ranks.resize(rows.len(), 1);
                    continue;
                }
                chains.link(&keys, window.clone().map(row_at));
                for row in window.map(row_at).filter(|&row| chains.rows(keys[row]).next() == Some(row as u32)) {
                    self.choose(chains.rows(keys[row]), compare, &mut rows, &mut ranks);
                }
            }
        }
        Ok((rows, ranks))
    }

    /// Appends the best of one partition. Most candidates are compared once, with the worst that can still be chosen.
    fn choose(
        &self,
        candidates: impl Iterator<Item = u32>,
        compare: impl Fn(&u32, &u32) -> Ordering + Copy,
        rows: &mut Vec<u32>,
        ranks: &mut Vec<i64>,
    ) {
        let (start, mut worst) = (rows.len(), None);
        for candidate in candidates {
            if worst.is_none_or(|worst| compare(&candidate, &worst).is_lt()) {
                rows.push(candidate);
                if (rows.len() - start) / 2 == self.limit {
                    worst = Some(*rows[start..].select_nth_unstable_by(self.limit - 1, compare).1);
                    rows.truncate(start + self.limit);
                }
            }
        }
        rows[start..].sort_unstable_by(compare);
        rows.truncate(start.saturating_add(self.limit));
        ranks.extend(1..=(rows.len() - start) as i64);
    }
}

/// Integers in the order of `values`, where those come cheaply. They compare faster than Arrow's comparator does.
fn as_numbers(values: &ArrayRef) -> Result<Option<ScalarBuffer<i64>>> {
    Ok(match values.data_type() {
        _ if values.null_count() > 0 => None,
        DataType::Int32 | DataType::Int64 | DataType::Timestamp(..) => {
            Some(cast(values, &DataType::Int64)?.as_primitive::<Int64Type>().values().clone())
        }
        DataType::Float64 => Some(
            values.as_primitive::<Float64Type>().values().iter().map(|float| ordered(float.to_bits() as i64)).collect(),
        ),
        _ => None,
    })
}

struct TopN {
    ranking: Ranking,
    waiting: Turnstile<Waiting>,
    /// Whether thinning out a chunk removed a good part of it when that was last tried.
    pays: AtomicBool,
}

#[derive(Default)]
struct Waiting {
    held: Held,
    thin_at: usize,
}

impl TopN {
    fn queue(&self, chunk: &Chunk, turn: &Turn) -> Result<Option<Queue>> {
        if chunk.is_empty() {
            return Ok(None);
        } else if !self.pays.load(Relaxed) && !turn.number.is_multiple_of(16) {
            return Ok(Some(Queue::new(chunk.batch.clone(), chunk.times.clone())));
        }
        let queue = self.ranking.thin(chunk.batch.clone(), &chunk.times)?;
        self.pays.store(2 * queue.len() < chunk.len(), Relaxed);
        Ok(Some(queue))
    }
}

impl Stage for TopN {
    fn run(&self, inputs: Vec<Vec<Chunk>>, turn: &mut Turn) -> Result<Vec<Chunk>> {
        let chunks = inputs.concat();
        let queues = chunks.iter().map(|chunk| self.queue(chunk, turn)).collect::<Result<Vec<_>>>()?;
        let released = self.waiting.pass(turn, |Waiting { held, thin_at }, _| {
            let mut released = Vec::new();
            for (chunk, queue) in chunks.iter().zip(queues) {
                queue.map(|queue| held.push(queue)).transpose()?;
                released.push(held.release(chunk.marks.end())?);
            }
            if held.rows() > *thin_at
                && let Some(all) = held.release(END)?
            {
                let all = all.gather_all()?;
                held.push(self.ranking.thin(all.batch, &all.dues)?)?;
                *thin_at = 2 * held.rows() + 256;
            }
            Ok(released)
        })?;
        let mut output = Vec::new();
        for (chunk, due) in chunks.iter().zip(released) {
            output.extend(due.map(|due| self.ranking.rank(&due)).transpose()?);
            output.push(Chunk { idle: chunk.idle, ..Chunk::watermark(chunk.marks.end()) });
        }
        Ok(output)
    }

    fn save(&self) -> Result<State> {
        let mut state = State::default();
        self.waiting.peek().held.save("rows", &mut state)?;
        Ok(state)
    }

    fn load(&self, state: &State) -> Result<()> {
        self.waiting.peek().held = Held::load("rows", state)?;
        Ok(())
    }
}
