//! A window table function that no aggregate follows: a copy of each row for each of its windows.

use arrow_buffer::ScalarBuffer;
use arrow_schema::{Field, SchemaRef};

use super::{Bound, Step};
use crate::error::Result;
use crate::flow::{Bounds, Chunk, Marks, Masks, Needs, Rows, Shape, batch_of};
use crate::operator::window::Slicing;
use crate::operator::{Stage, Turn, drop_late, is_ahead};
use crate::time::{TimeBase, extremes};
use crate::window::{Alignment, Grid, Window};

/// About how many copies go into one chunk.
const COPIES: usize = 1 << 17;

/// Each copy gets its window's bounds as columns, and the window's last tick as its event time.
#[derive(Clone)]
pub struct Assign {
    pub alignment: Alignment,
    pub bounds: Bounds,
    pub closed: Closed,
}

/// What becomes of a copy for a window that the watermark has passed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Closed {
    Kept,
    /// It is left out, and a row with no other copy is late.
    Dropped,
    /// As `Dropped` if inputs are read at the job's own pace. Otherwise a slower input may keep the window open.
    DroppedIfPaced,
}

/// Reports and drops the rows that no window of `grid` would still take.
pub(super) fn on_time(chunk: Chunk, grid: &Grid, base: &TimeBase, turn: &mut Turn) -> Result<Chunk> {
    let late = |time, mark| grid.last_window(time).is_none_or(|window| window.last_tick() <= mark);
    drop_late(chunk, base.nanos_per_tick(), turn, late)
}

impl Step for Assign {
    fn describe(&self) -> String {
        let closed = format!("{:?}", self.closed).to_lowercase();
        format!("assign({}, {}, {}, closed={closed})", self.alignment, self.bounds.start, self.bounds.end)
    }

    fn bind(&self, inputs: &[Shape], wanted: &Needs) -> Result<Bound> {
        let base = inputs[0].time_base()?.clone();
        let names = [&self.bounds.start, &self.bounds.end];
        let shown = names.map(|name| wanted.usage(name).is_some());
        let fields = names.iter().zip(shown).filter(|(_, shown)| *shown);
        let mut shape = inputs[0].with_fields(fields.map(|(name, _)| Field::new(*name, base.data_type(), false)));
        shape.bounds = (shown == [true; 2]).then(|| self.bounds.clone());
        shape.timing.iter_mut().for_each(|timing| timing.columns.clear());
        let grid = self.alignment.bind(&base)?;
        let copier = Copier { grid, base, shown, closed: self.closed, schema: shape.schema.clone() };
        Ok(Bound::new(Box::new(copier), shape))
    }

    fn needs(&self, _input: usize, wanted: &Needs) -> Needs {
        wanted.clone()
    }

    fn masks(&self, _input: &Shape, wanted: &Needs) -> Masks {
        wanted.masks.passed_on()
    }

    fn is_row_wise(&self) -> bool {
        true
    }
}

struct Copier {
    grid: Grid,
    base: TimeBase,
    /// Whether the start and the end are wanted.
    shown: [bool; 2],
    closed: Closed,
    schema: SchemaRef,
}

impl Copier {
    /// The windows of some rows and each row's number among them, if it is plain to see that each row has one.
    fn one_each(&self, chunk: &Chunk) -> Option<(Vec<Window>, Vec<u32>)> {
        if chunk.is_empty() || self.grid.overlaps() {
            return None;
        }
        let ((oldest, newest), mut numbers) = (extremes(&chunk.times), vec![0; chunk.len()]);
        let slicing = Slicing::new(&self.grid, &chunk.times, oldest, newest);
        slicing.find(&chunk.times, &Rows::Range(0..chunk.len()), &mut numbers);
        Some((slicing.slices.iter().map(|slice| self.grid.last_window(slice.start)).collect::<Option<_>>()?, numbers))
    }

    fn copy(&self, chunk: &Chunk, drops: bool, output: &mut Vec<Chunk>) -> Result<()> {
        let (mut slice, mut windows) = (Window { start: 0, end: 0 }, Vec::new());
        let (mut rows, mut copies) = (Vec::new(), Vec::new());
        for (row, &time) in chunk.times.iter().enumerate() {
            if !slice.contains(time) {
                slice = self.grid.slice(time);
                windows.clear();
                windows.extend(self.grid.windows_of(time));
            }
            for &window in windows.iter().filter(|window| !drops || window.last_tick() > chunk.marks.at(row)) {
                rows.push(row as u32);
                copies.push(window);
            }
            if rows.len() >= COPIES {
                let marks: Vec<_> = rows.iter().map(|&row| chunk.marks.at(row as usize)).collect();
                let marks = Marks::explicit(marks, chunk.marks.at(row));
                output.push(self.build(Chunk { marks, ..chunk.take(&rows)? }, &copies, None, drops)?);
                rows.clear();
                copies.clear();
            }
        }
        output.push(self.build(chunk.take(&rows)?, &copies, None, drops)?);
        Ok(())
    }

    /// Each row has the one of `windows` that `numbers` gives, or else the next.
    fn build(&self, chunk: Chunk, windows: &[Window], numbers: Option<&[u32]>, all_open: bool) -> Result<Chunk> {
        let ticks = |tick: fn(&Window) -> i64| -> ScalarBuffer<i64> {
            let each = Vec::from_iter(windows.iter().map(tick));
            numbers
                .map(|numbers| Vec::from_iter(numbers.iter().map(|&number| each[number as usize])))
                .unwrap_or(each)
                .into()
        };
        let mut columns = chunk.batch.columns().to_vec();
        columns.extend(self.shown[0].then(|| self.base.array(ticks(|window| window.start))));
        columns.extend(self.shown[1].then(|| self.base.array(ticks(|window| window.end))));
        let batch = batch_of(self.schema.clone(), columns, chunk.len())?;
        let times = ticks(Window::last_tick);
        // The step that waits for these windows need not look at each row's watermark again.
        let marks = if all_open { Marks::level(chunk.marks.start(), chunk.marks.end()) } else { chunk.marks };
        Ok(Chunk { batch, times, marks, ..chunk })
    }
}

impl Stage for Copier {
    fn run(&self, inputs: Vec<Vec<Chunk>>, turn: &mut Turn) -> Result<Vec<Chunk>> {
        let drops = self.closed == Closed::Dropped || (self.closed == Closed::DroppedIfPaced && turn.paced);
        let mut output = Vec::new();
        for mut chunk in inputs.into_iter().flatten() {
            if drops && !is_ahead(&chunk) {
                chunk = on_time(chunk.unmasked()?, &self.grid, &self.base, turn)?;
            }
            match self.one_each(&chunk) {
                _ if chunk.is_empty() => output.push(chunk),
                Some((windows, numbers)) => output.push(self.build(chunk, &windows, Some(&numbers), drops)?),
                None => self.copy(&chunk.unmasked()?, drops, &mut output)?,
            }
        }
        Ok(output)
    }
}
