//! The first rows of each window and partition, in some order.
//!
//! The best of all rows are among the best of each part. So every chunk is thinned out on its own thread, and what
//! waits for a window's end is thinned out again whenever it has doubled.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use arrow_buffer::ScalarBuffer;
use arrow_cast::cast;
use arrow_ord::ord::make_comparator;
use arrow_schema::{DataType, SchemaRef, SortOptions};

use super::chains::{Chains, Keying, stretches};
use super::held::{Held, Run, drop_late, order_by};
use super::{Operator, Stage, Turn, in_order, stateless};
use crate::error::Result;
use crate::expr::Typed;
use crate::flow::{Chunk, Marks, State, batch_of};
use crate::keys::{KeyTable, ordered};
use crate::time::END;

/// A row's event time is the last tick of its window.
pub struct Ranking {
    pub partition: Keying,
    pub order: Vec<(Typed, SortOptions)>,
    pub limit: usize,
    /// Whether the later of two equal rows goes first.
    pub later_wins: bool,
    /// The input's columns, then the rank.
    pub schema: SchemaRef,
    pub nanos_per_tick: i64,
}

impl Ranking {
    pub fn stages(self) -> Vec<Box<dyn Stage>> {
        let ranking = Arc::new(self);
        let waiting = Waiting { ranking: ranking.clone(), held: Held::default(), thin_at: 0 };
        let thin = stateless(move |chunk, turn| {
            let chunk = drop_late(chunk, ranking.nanos_per_tick, turn, |_, _| true)?;
            let (best, _) = ranking.best(chunk.batch, chunk.times)?;
            let marks = Marks::level(chunk.marks.start(), chunk.marks.end());
            Ok(Chunk { idle: chunk.idle, ..Chunk::new(best.batch, best.dues, marks) })
        });
        vec![thin, in_order(waiting)]
    }

    /// The rows within the limit, and their ranks. Partitions come by window, then by their first rows.
    fn best(&self, batch: RecordBatch, times: ScalarBuffer<i64>) -> Result<(Run, Vec<i64>)> {
        let (mut comparators, mut leading) = (Vec::new(), None);
        for (value, options) in &self.order {
            let values = value.eval(&batch)?;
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
        let order = order_by(&times);
        let sorted = order.as_ref().map(|order| order.iter().map(|&row| times[row as usize]).collect::<Vec<_>>());
        let row_at = |position: usize| order.as_ref().map_or(position, |order| order[position] as usize);
        let windows = stretches(sorted.as_deref().unwrap_or(&times));

        let (mut rows, mut ranks) = (Vec::new(), Vec::new());
        if self.partition.values.is_empty() {
            windows.for_each(|window| self.choose(window.map(|at| row_at(at) as u32), compare, &mut rows, &mut ranks));
        } else {
            let mut table = KeyTable::new(&self.partition.codec);
            let keys = self.partition.ids(&batch, &mut table)?;
            let mut chains = Chains::new(table.capacity(), keys.len());
            for window in windows {
                chains.link(&keys, window.clone().map(row_at));
                for row in window.map(row_at).filter(|&row| chains.rows(keys[row]).next() == Some(row as u32)) {
                    self.choose(chains.rows(keys[row]), compare, &mut rows, &mut ranks);
                }
            }
        }
        Ok((Run { batch, dues: times }.take(&rows)?, ranks))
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

struct Waiting {
    ranking: Arc<Ranking>,
    held: Held,
    thin_at: usize,
}

impl Operator for Waiting {
    fn push(&mut self, _input: usize, chunk: Chunk, _turn: &mut Turn) -> Result<Vec<Chunk>> {
        let (mark, mut output) = (chunk.marks.end(), Vec::new());
        self.held.push(Run { batch: chunk.batch, dues: chunk.times });
        if let Some(due) = self.held.release(mark)? {
            let (best, ranks) = self.ranking.best(due.batch, due.dues)?;
            let mut columns = best.batch.columns().to_vec();
            columns.push(Arc::new(Int64Array::from(ranks)));
            output
                .push(Run { batch: batch_of(self.ranking.schema.clone(), columns, best.len())?, ..best }.into_chunk());
        }
        if self.held.rows() > self.thin_at
            && let Some(all) = self.held.release(END)?
        {
            self.held.push(self.ranking.best(all.batch, all.dues)?.0);
            self.thin_at = 2 * self.held.rows() + 256;
        }
        output.push(Chunk { idle: chunk.idle, ..Chunk::watermark(mark) });
        Ok(output)
    }

    fn save(&self) -> Result<State> {
        let mut state = State::default();
        self.held.save("rows", &mut state)?;
        Ok(state)
    }

    fn load(&mut self, state: &State) -> Result<()> {
        self.held = Held::load("rows", state)?;
        Ok(())
    }
}
