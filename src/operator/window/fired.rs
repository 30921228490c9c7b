//! Puts what the stores have fired in order, and makes chunks of it.

use std::iter::repeat_n;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use arrow_buffer::ScalarBuffer;
use arrow_select::interleave::interleave_record_batch;
use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use super::spec::Spec;
use crate::error::Result;
use crate::flow::{Chunk, Marks, State, batch_of, widen};
use crate::keys::{KeyList, ascending};
use crate::window::Window;

/// Results are read from the aggregates in parts of about this many, which stay in cache.
pub const READ_ROWS: usize = 16 * 1024;
/// Parts are cut into pieces if those have this many rows on average.
const SMALLEST_PIECE: usize = 1024;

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

    /// The firing at the end of `window`.
    #[inline]
    pub fn at_end(window: Window, rows: usize) -> Self {
        Self::of(Order::new(window.last_tick() - 1, Cause::Timer, window.last_tick(), window), rows)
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

/// A run, as the part that has it, its place among the runs there, and its first row.
#[derive(Clone, Copy)]
struct Place<'a> {
    run: &'a Run,
    part: u32,
    index: u32,
    first: u32,
}

impl Place<'_> {
    fn rows(&self) -> Range<usize> {
        self.first as usize..(self.first + self.run.rows) as usize
    }
}

/// Consecutive runs of a part, which become a chunk.
struct Piece {
    part: usize,
    runs: Range<usize>,
    rows: Range<usize>,
}

impl Piece {
    fn whole((part, fired): (usize, &Fired)) -> Self {
        Self { part, runs: 0..fired.runs.len(), rows: 0..fired.values.num_rows() }
    }

    /// Cuts up one large run, so that its pieces can share the columns of its bounds.
    fn split(self) -> impl Iterator<Item = Self> {
        let step = if self.runs.len() == 1 { READ_ROWS } else { self.rows.len().max(1) };
        let Self { part, runs, rows } = self;
        rows.clone().step_by(step).map(move |start| Self {
            part,
            runs: runs.clone(),
            rows: start..rows.end.min(start + step),
        })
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
    let pieces = match parts.iter().all(|part| part.sorted) && runs.is_sorted_by(|a, b| a.order < b.order) {
        true => parts.iter().enumerate().map(Piece::whole).collect(),
        false => arrange(spec, &mut parts)?,
    };
    let keys = parts.iter().map(|part| spec.codec.decode(&part.keys)).collect::<Result<Vec<_>>>()?;
    let mut constants = Constants::default();
    let pieces = pieces.into_iter().flat_map(Piece::split);
    let chunks = pieces.map(|piece| render(spec, &parts[piece.part], &keys[piece.part], &piece, &mut constants));
    let mut chunks = chunks.collect::<Result<Vec<_>>>()?;
    let last = chunks.pop().unwrap_or_else(|| Chunk::watermark(end));
    chunks.push(Chunk { marks: last.marks.raised_to(end), ..last });
    Ok(chunks)
}

/// The pieces of `parts`, in order. If those would be small, all rows are first gathered into one part.
fn arrange(spec: &Spec, parts: &mut Vec<Fired>) -> Result<Vec<Piece>> {
    let places = in_order(parts);
    let windows = || places.chunk_by(|a, b| a.run.order == b.run.order);
    let must_sort = |window: &[Place]| match window {
        [one] => one.run.rows > 1 && !parts[one.part as usize].sorted,
        _ => spec.sorts(window.iter().map(|place| place.run.rows as usize).sum()),
    };
    let stretches = || places.chunk_by(|a, b| a.part == b.part && a.index + 1 == b.index);
    let most = parts.len().max(parts.iter().map(|part| part.values.num_rows()).sum::<usize>() / SMALLEST_PIECE);
    if stretches().nth(most).is_none() && !windows().any(must_sort) {
        let piece = |stretch: &[Place]| Piece {
            part: stretch[0].part as usize,
            runs: stretch[0].index as usize..stretch[0].index as usize + stretch.len(),
            rows: stretch[0].rows().start..stretch[stretch.len() - 1].rows().end,
        };
        return Ok(stretches().map(piece).collect());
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
    *parts = vec![gather(spec, parts, runs, &rows)?];
    Ok(vec![Piece::whole((0, &parts[0]))])
}

fn in_order(parts: &[Fired]) -> Vec<Place<'_>> {
    let mut places = Vec::with_capacity(parts.iter().map(|part| part.runs.len()).sum());
    for (part, fired) in parts.iter().enumerate() {
        let mut next = 0;
        places.extend(fired.runs.iter().zip(0..).map(|(run, index)| {
            next += run.rows;
            Place { run, part: part as u32, index, first: next - run.rows }
        }));
    }
    // A few stretches that are each in order are merged faster than anything is sorted.
    if places.array_windows().filter(|[a, b]| a.run.order > b.run.order).nth(parts.len().max(4)).is_none() {
        places.sort_by_key(|place| place.run.order);
        return places;
    }
    let marks = places.iter().map(|place| place.run.order.mark.abs_diff(i64::MIN)).collect();
    let order = ascending(marks, |tied| tied.sort_by_key(|&index| places[index as usize].run.order));
    order.iter().map(|&index| places[index as usize]).collect()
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

fn render(spec: &Spec, fired: &Fired, keys: &[ArrayRef], piece: &Piece, constants: &mut Constants) -> Result<Chunk> {
    let (runs, rows, values) = (&fired.runs[piece.runs.clone()], piece.rows.len(), fired.values.schema_ref());
    let cut =
        |column: &ArrayRef| if column.len() == rows { column.clone() } else { column.slice(piece.rows.start, rows) };
    let mut spread = |value: fn(&Run) -> i64| -> ScalarBuffer<i64> {
        if let [only] = runs {
            return constants.column(value(only), rows);
        }
        if runs.len() == rows {
            return runs.iter().map(value).collect::<Vec<_>>().into();
        }
        let mut column = Vec::with_capacity(rows);
        runs.iter().for_each(|run| column.extend(repeat_n(value(run), run.rows as usize)));
        column.into()
    };
    let added_time = spec.added_time(values).is_some();
    let timed = spec.setting.base.is_some() && (spec.feeds_time || added_time);
    let times = if timed { spread(|run| run.time) } else { Vec::new().into() };
    let mut columns = Vec::from_iter(keys.iter().map(cut));
    if spec.has_bounds() {
        columns
            .extend([spread(|run| run.order.start), spread(|run| run.order.end)].map(|ticks| spec.base().array(ticks)));
    }
    columns.extend(added_time.then(|| spec.base().array(times.clone())));
    columns.extend(fired.values.columns().iter().map(cut));
    if spec.counts_firings {
        columns.push(Arc::new(Int64Array::from_iter_values(
            piece.rows.clone().map(|row| fired.firings.get(row).copied().unwrap_or(0)),
        )));
    }
    let (start, end) = (runs[0].order.mark, runs[runs.len() - 1].order.mark);
    let marks = if start == end || !spec.feeds_time {
        Marks::level(start, end)
    } else {
        Marks::explicit(spread(|run| run.order.mark), end)
    };
    Ok(Chunk::new(batch_of(spec.schema(values), columns, rows)?, times, marks))
}
