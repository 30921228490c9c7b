//! Puts what the stores have fired in order, and makes chunks of it.

use std::iter::repeat_n;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Int64Array, RecordBatch};
use arrow_buffer::ScalarBuffer;
use arrow_select::interleave::interleave_record_batch;
use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use super::spec::Spec;
use crate::error::Result;
use crate::flow::{Chunk, Marks, State, batch_of, widen};
use crate::keys::KeyList;
use crate::window::Window;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Cause {
    Clock,
    Row,
    Timer,
}

/// When a firing happened, in terms that do not depend on where chunks end or on which lane saw it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Order {
    /// The watermark that its results meet. For a timer that is the tick before it, as if time never jumped.
    mark: i64,
    cause: Cause,
    /// The row's number, or the timer's time.
    at: i64,
    end: i64,
    start: i64,
}

impl Order {
    #[inline]
    pub fn new(mark: i64, cause: Cause, at: i64, window: Window) -> Self {
        Self { mark, cause, at, end: window.end, start: window.start }
    }
}

/// Result rows of one window that fired together.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Run {
    pub order: Order,
    pub rows: u32,
    /// Their event time.
    pub time: i64,
}

impl Run {
    #[inline]
    pub fn of(order: Order, rows: usize) -> Self {
        Self { order, rows: rows as u32, time: order.end.saturating_sub(1) }
    }
}

/// Runs of results, in any order, with a key and values for each of their rows.
pub struct Fired {
    pub runs: Vec<Run>,
    pub keys: KeyList,
    pub values: RecordBatch,
    /// How often each row's window had fired before. Empty if never.
    pub firings: Vec<i64>,
    /// Whether each run's keys are sorted wherever they must be.
    pub sorted: bool,
}

impl Fired {
    /// Has each firing that a row caused go by that row's entry in `numbers`, and not by its place in the chunk.
    pub fn renumber(&mut self, numbers: &[u64]) {
        for order in self.runs.iter_mut().map(|run| &mut run.order).filter(|order| order.cause == Cause::Row) {
            order.at = numbers[order.at as usize] as i64;
        }
    }

    pub fn save(parts: &[Self]) -> Result<State> {
        let mut state = State::default();
        parts.iter().for_each(|part| state.append("values", part.values.clone()));
        state.set("fired", &Vec::from_iter(parts.iter().map(|it| (&it.runs, &it.keys, &it.firings, it.sorted))))?;
        Ok(state)
    }

    pub fn load(state: &State) -> Result<Vec<Self>> {
        let parts = state.get::<Vec<_>>("fired")?.into_iter().zip(state.table("values").iter().cloned());
        Ok(parts.map(|((runs, keys, firings, sorted), values)| Self { runs, keys, values, firings, sorted }).collect())
    }
}

/// A run, as the part that has it and its rows there.
#[derive(Clone, Copy)]
struct Place<'a> {
    run: &'a Run,
    part: u32,
    first: u32,
}

impl Place<'_> {
    fn rows(&self) -> Range<usize> {
        self.first as usize..(self.first + self.run.rows) as usize
    }
}

/// The chunks for `parts`, after which the watermark is `end`.
pub fn assemble(spec: &Spec, mut parts: Vec<Fired>, end: i64) -> Result<Vec<Chunk>> {
    if let (Some(_), [earlier @ .., last]) = (&spec.function, &mut parts[..]) {
        for part in earlier {
            part.values = widen(&part.values, last.values.schema_ref())?;
        }
    }
    let runs = parts.iter().flat_map(|part| &part.runs);
    if !(parts.iter().all(|part| part.sorted) && runs.is_sorted_by(|a, b| a.order < b.order)) {
        parts = arrange(spec, parts)?;
    }
    let mut constants = Constants::default();
    let mut chunks = parts.iter().map(|part| render(spec, part, &mut constants)).collect::<Result<Vec<_>>>()?;
    let last = chunks.pop().unwrap_or_else(|| Chunk::watermark(end));
    chunks.push(Chunk { marks: last.marks.raised_to(end), ..last });
    Ok(chunks)
}

/// The same rows, in parts that are in order.
fn arrange(spec: &Spec, parts: Vec<Fired>) -> Result<Vec<Fired>> {
    let places = in_order(&parts);
    let windows = || places.chunk_by(|a, b| a.run.order == b.run.order);
    let must_sort = |window: &[Place]| match window {
        [one] => one.run.rows > 1 && !parts[one.part as usize].sorted,
        _ => spec.sorts(window.iter().map(|place| place.run.rows as usize).sum()),
    };
    let follows = |[a, b]: &[Place; 2]| if a.part == b.part { a.rows().end == b.rows().start } else { b.first == 0 };
    let are_whole = places.first().is_none_or(|place| place.first == 0) && places.array_windows().all(follows);
    if are_whole && !windows().any(must_sort) {
        let order = Vec::from_iter(places.iter().filter(|place| place.first == 0).map(|place| place.part as usize));
        let mut parts = Vec::from_iter(parts.into_iter().map(Some));
        return Ok(order.into_iter().filter_map(|part| parts[part].take()).collect());
    }
    let (mut rows, mut runs, mut keyed) = (Vec::new(), Vec::with_capacity(places.len()), Vec::new());
    for window in windows() {
        let each = window.iter().flat_map(|place| place.rows().map(|row| (place.part as usize, row, place.run.time)));
        if must_sort(window) {
            keyed.extend(each.map(|(part, row, time)| (parts[part].keys.prefix(row), part, row, time)));
            keyed.sort_by(|a, b| a.0.cmp(&b.0).then_with(|| parts[a.1].keys.break_tie(a.2, &parts[b.1].keys, b.2)));
            runs.extend(keyed.chunk_by(|a, b| a.3 == b.3).map(|same| Run {
                rows: same.len() as u32,
                time: same[0].3,
                ..*window[0].run
            }));
            rows.extend(keyed.drain(..).map(|(_, part, row, _)| (part, row)));
        } else {
            runs.extend(window.iter().map(|place| *place.run));
            rows.extend(each.map(|(part, row, _)| (part, row)));
        }
    }
    Ok(vec![gather(spec, &parts, runs, &rows)?])
}

fn in_order(parts: &[Fired]) -> Vec<Place<'_>> {
    let mut places = Vec::with_capacity(parts.iter().map(|part| part.runs.len()).sum());
    for (part, fired) in parts.iter().enumerate() {
        let mut next = 0;
        places.extend(fired.runs.iter().map(|run| {
            next += run.rows;
            Place { run, part: part as u32, first: next - run.rows }
        }));
    }
    // A few stretches that are each in order are merged faster than anything is sorted.
    if places.array_windows().filter(|[a, b]| a.run.order > b.run.order).nth(parts.len().max(4)).is_none() {
        places.sort_by_key(|place| place.run.order);
        return places;
    }
    // Sorting numbers is several times faster than sorting by whole orders, and mostly leaves nothing to do.
    let (least, bits) = (places.iter().map(|place| place.run.order.mark).min().unwrap_or(0), places.len().ilog2() + 1);
    let spread = places.iter().map(|place| place.run.order.mark.abs_diff(least)).max().unwrap_or(0);
    let coarse = bits.saturating_sub(spread.leading_zeros());
    let numbered =
        places.iter().zip(0..).map(|(place, index)| place.run.order.mark.abs_diff(least) >> coarse << bits | index);
    let mut numbers: Vec<u64> = numbered.collect();
    numbers.sort_unstable();
    let place = |number: &u64| places[(number & ((1 << bits) - 1)) as usize];
    numbers
        .chunk_by_mut(|a, b| a >> bits == b >> bits)
        .for_each(|tied| tied.sort_by_key(|number| place(number).run.order));
    numbers.iter().map(place).collect()
}

/// One part of the given `rows` of `parts`.
fn gather(spec: &Spec, parts: &[Fired], runs: Vec<Run>, rows: &[(usize, usize)]) -> Result<Fired> {
    let values = match parts[0].values.num_columns() {
        0 => batch_of(parts[0].values.schema(), Vec::new(), rows.len())?,
        _ => interleave_record_batch(&parts.iter().map(|part| &part.values).collect::<Vec<_>>(), rows)?,
    };
    let counted = if spec.counts_firings { rows } else { &[] };
    let firings = counted.iter().map(|&(part, row)| parts[part].firings.get(row).copied().unwrap_or(0)).collect();
    let keys = KeyList::interleave(&parts.iter().map(|part| &part.keys).collect::<Vec<_>>(), rows);
    Ok(Fired { runs, keys, values, firings, sorted: true })
}

/// Columns of one repeated value. The pieces of a large window share those of its bounds.
#[derive(Default)]
struct Constants(HashMap<i64, ScalarBuffer<i64>>);

impl Constants {
    fn column(&mut self, value: i64, rows: usize) -> ScalarBuffer<i64> {
        let column = self.0.entry(value).or_default();
        if column.len() < rows {
            *column = vec![value; rows].into();
        }
        column.slice(0, rows)
    }
}

fn render(spec: &Spec, fired: &Fired, constants: &mut Constants) -> Result<Chunk> {
    let (rows, values) = (fired.values.num_rows(), fired.values.schema_ref());
    let mut spread = |value: fn(&Run) -> i64| -> ScalarBuffer<i64> {
        if let [only] = &fired.runs[..] {
            return constants.column(value(only), rows);
        }
        if fired.runs.len() == rows {
            return fired.runs.iter().map(value).collect::<Vec<_>>().into();
        }
        let mut column = Vec::with_capacity(rows);
        fired.runs.iter().for_each(|run| column.extend(repeat_n(value(run), run.rows as usize)));
        column.into()
    };
    let added_time = spec.added_time(values).is_some();
    let timed = spec.setting.base.is_some() && (spec.feeds_time || added_time);
    let times = if timed { spread(|run| run.time) } else { Vec::new().into() };
    let mut columns = spec.codec.decode(&fired.keys)?;
    if spec.has_bounds() {
        columns
            .extend([spread(|run| run.order.start), spread(|run| run.order.end)].map(|ticks| spec.base().array(ticks)));
    }
    columns.extend(added_time.then(|| spec.base().array(times.clone())));
    columns.extend_from_slice(fired.values.columns());
    if spec.counts_firings {
        columns.push(Arc::new(Int64Array::from_iter_values(
            (0..rows).map(|row| fired.firings.get(row).copied().unwrap_or(0)),
        )));
    }
    let (start, end) = (fired.runs[0].order.mark, fired.runs[fired.runs.len() - 1].order.mark);
    let marks = if start == end || !spec.feeds_time {
        Marks::level(start, end)
    } else {
        Marks::explicit(spread(|run| run.order.mark), end)
    };
    Ok(Chunk::new(batch_of(spec.schema(values), columns, rows)?, times, marks))
}
