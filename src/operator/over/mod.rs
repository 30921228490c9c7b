//! Aggregates over the rows that lead up to each row.
//!
//! Rows wait for the watermark and are then taken in order of time. A frame that has a beginning also takes a row that
//! is behind the watermark, unless its key has already had a result for that time or later. Such a row is due when the
//! watermark next moves.

mod frames;
mod stage;
mod tally;

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::SchemaRef;

use self::frames::{Frames, Log};
use self::stage::Ready;
use self::tally::Tally;
use super::Turn;
use super::chains::Keying;
use super::held::marks_before;
use super::late::set_aside;
use crate::aggregate::{Accumulators, Aggregate};
use crate::bail;
use crate::error::Result;
use crate::flow::{Chunk, State, batch_of};
use crate::keys::{KeyId, KeyTable};

/// How far back a frame reaches from its row. `None` is all the way.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Frame<Length> {
    Rows(Option<u64>),
    /// Rows of equal time share a frame.
    Range(Option<Length>),
}

impl<Length> Frame<Length> {
    pub fn is_bounded(&self) -> bool {
        matches!(self, Self::Rows(Some(_)) | Self::Range(Some(_)))
    }
}

/// The longest frame for an aggregate that keeps every value, whose memory grows with the square of the frame.
const MAX_LISTED: usize = 4096;
/// Rows are logged and aggregated about this many at a time, so that the log stays in cache.
const BLOCK: usize = 2048;

/// How one result column is computed.
pub enum Measure {
    Merged(Aggregate),
    /// A count of distinct values in a frame that has a beginning.
    Distinct(Keying),
}

enum Running {
    Merged(Aggregate, Box<dyn Accumulators>),
    Distinct(Tally),
}

/// The frames and their aggregates. It sees only the columns that are used.
pub struct Framing {
    partition: Keying,
    measures: Vec<Running>,
    /// Those columns, then one for each measure.
    schema: SchemaRef,
    nanos_per_tick: i64,
    table: KeyTable,
    frames: Frames,
    arrivals: u64,
}

impl Framing {
    pub fn new(frame: Frame<i64>, partition: Keying, measures: Vec<Measure>, schema: SchemaRef, tick: i64) -> Self {
        let start = |measure| match measure {
            Measure::Merged(aggregate) => {
                let accumulators = aggregate.create();
                Running::Merged(aggregate, accumulators)
            }
            Measure::Distinct(values) => Running::Distinct(Tally::new(values)),
        };
        Self {
            table: KeyTable::new(&partition.codec),
            partition,
            measures: measures.into_iter().map(start).collect(),
            schema,
            nanos_per_tick: tick,
            frames: Frames::new(frame),
            arrivals: 0,
        }
    }

    /// For a `RANGE` frame of some `length`: the rows of `chunk` that are not late, and when each one's key began its
    /// present life. `used` has the columns of the same rows that are used.
    fn arrive(&mut self, chunk: Chunk, used: &RecordBatch, length: i64, turn: &mut Turn) -> Result<(Chunk, Vec<i64>)> {
        let (keys, mut births, mut late) = (self.partition.ids(used, &mut self.table)?, Vec::new(), Vec::new());
        self.frames.grow(self.table.capacity());
        for (row, key) in keys.into_iter().enumerate() {
            match self.frames.arrive(key, chunk.times[row], chunk.marks.at(row), length) {
                Some(birth) => births.push(birth),
                None => late.push(row as u32),
            }
        }
        Ok((set_aside(chunk, &late, self.nanos_per_tick, turn)?, births))
    }

    fn emit(&mut self, ready: Ready, turn: &mut Turn, output: &mut Vec<Chunk>) -> Result<()> {
        let Ready { run, times, births, whole } = ready;
        let keys = self.partition.ids(&run.batch, &mut self.table)?;
        self.frames.grow(self.table.capacity());
        let mut start = 0;
        while start < run.len() {
            let last = run.dues[(start + BLOCK).min(run.len()) - 1];
            let count = run.dues[start..].partition_point(|&due| due <= last);
            let (dues, times) = (run.dues.slice(start, count), times.slice(start, count));
            let block = Chunk::new(run.batch.slice(start, count), times, marks_before(&dues));
            let whole = whole.as_ref().map(|whole| whole.slice(start, count));
            output.push(self.measure(block, whole, &dues, &keys[start..], &births[start..], turn)?);
            start += count;
        }
        Ok(())
    }

    fn measure(
        &mut self,
        mut block: Chunk,
        whole: Option<RecordBatch>,
        dues: &[i64],
        keys: &[KeyId],
        births: &[i64],
        turn: &mut Turn,
    ) -> Result<Chunk> {
        let mut log = self.log();
        let (mut kept, mut late) = (Vec::with_capacity(block.len()), Vec::new());
        let mut answered = 0;
        for row in 0..block.len() {
            let (time, due) = (block.times[row], dues[row]);
            match self.frames.enter(keys[row], (time, due), births[row], kept.len() as u32, &mut log) {
                true => kept.push(row as u32),
                false => late.push(row as u32),
            }
            let has_peer = || block.times.get(row + 1) == Some(&time) && dues[row + 1] == due;
            if matches!(self.frames.frame, Frame::Rows(_)) || !has_peer() {
                kept[answered..].iter().for_each(|&row| self.frames.answer(keys[row as usize], &mut log));
                answered = kept.len();
            }
        }
        if !late.is_empty() {
            let shown = Chunk { batch: whole.unwrap_or_else(|| block.batch.clone()), ..block.clone() };
            turn.report_late(&shown, &late, self.nanos_per_tick)?;
            block = block.take(&kept)?;
        }
        let mut columns = block.batch.columns().to_vec();
        columns.extend(self.replay(&block.batch, &log)?);
        Ok(Chunk { batch: batch_of(self.schema.clone(), columns, block.len())?, ..block })
    }

    fn log(&self) -> Log {
        Log::new(self.measures.iter().any(|measure| matches!(measure, Running::Distinct(_))))
    }

    fn replay(&mut self, batch: &RecordBatch, log: &Log) -> Result<Vec<ArrayRef>> {
        let mut columns = Vec::new();
        for measure in &mut self.measures {
            match measure {
                Running::Merged(aggregate, _) if !aggregate.is_compact() && log.longest > MAX_LISTED => {
                    let name = aggregate.fields()[0].name();
                    bail!(Data, "{name} keeps every value, so its frame may hold {MAX_LISTED} rows; shorten the frame")
                }
                Running::Merged(aggregate, accumulators) => {
                    accumulators.grow(self.frames.slots());
                    columns.extend(accumulators.replay(&aggregate.input(batch, None, self.arrivals)?, &log.ops)?);
                }
                Running::Distinct(tally) => columns.push(Arc::new(tally.replay(batch, log)?)),
            }
        }
        self.arrivals += batch.num_rows() as u64;
        Ok(columns)
    }

    /// Forgets the keys whose frames can hold no row any more.
    fn sweep(&mut self, mark: i64) -> Result<()> {
        let mut log = self.log();
        self.frames.expire(mark, &mut log);
        self.table.sweep(self.frames.keys());
        let inputs: Vec<_> = (0..self.schema.fields().len() - self.measures.len()).collect();
        self.replay(&RecordBatch::new_empty(self.schema.project(&inputs)?.into()), &log).map(drop)
    }

    fn save(&self) -> Result<State> {
        let (mut state, keys) = (State::default(), self.frames.keys().collect::<Vec<_>>());
        self.frames.save(&keys, &mut state)?;
        state.append("keys", self.partition.export(&self.table, &keys)?);
        state.set("arrivals", &self.arrivals)?;
        let (slots, entries): (Vec<_>, Vec<_>) = (self.frames.used_slots(&keys), self.frames.entries(&keys).collect());
        for (index, measure) in self.measures.iter().enumerate() {
            let saved = match measure {
                Running::Merged(_, accumulators) => {
                    RecordBatch::try_from_iter([("state", Arc::new(accumulators.export(&slots)?) as _)])?
                }
                Running::Distinct(tally) => tally.save(&entries)?,
            };
            state.append(&format!("measure{index}"), saved);
        }
        Ok(state)
    }

    fn load(&mut self, state: &State) -> Result<()> {
        let keys = self.partition.import(&mut self.table, state.table("keys"))?;
        self.frames.grow(self.table.capacity());
        self.frames.load(&keys, state)?;
        self.arrivals = state.get("arrivals")?;
        let (slots, entries): (Vec<_>, Vec<_>) = (self.frames.used_slots(&keys), self.frames.entries(&keys).collect());
        for (index, measure) in self.measures.iter_mut().enumerate() {
            match (measure, state.table(&format!("measure{index}"))) {
                (Running::Merged(_, accumulators), [saved])
                    if let [states] = saved.columns()
                        && let Some(states) = states.as_binary_opt()
                        && saved.num_rows() == slots.len() =>
                {
                    accumulators.grow(self.frames.slots());
                    let rows: Vec<_> = (0..slots.len() as u32).collect();
                    accumulators.import(states, &rows, &slots)?;
                }
                (Running::Distinct(tally), saved) => tally.load(saved, &entries)?,
                _ if slots.is_empty() => {}
                _ => bail!(Checkpoint, "the saved state of an OVER window is damaged"),
            }
        }
        Ok(())
    }
}
