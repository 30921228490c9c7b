//! Gives rows their event time, and makes the watermark follow it.

use std::collections::BTreeMap;
use std::time::Duration;

use arrow_array::ArrayRef;
use arrow_schema::{DataType, Field, SchemaRef};

use super::{Stage, Turn, Turnstile};
use crate::bail;
use crate::error::Result;
use crate::flow::{Chunk, Extremes, Marks, State, batch_of, block_extremes};
use crate::time::{DAWN, END, Span, TimeBase, TimeReader, TimeReading, wall_clock};

pub struct Timestamps {
    pub reading: TimeReading,
    pub reader: TimeReader,
    /// The column that is read, and the place of the timestamp in `schema`.
    pub from: usize,
    pub to: usize,
    pub schema: SchemaRef,
    /// How far the watermark is behind the newest time. `None` if only the end of input moves it.
    pub lag: Option<i64>,
    pub max_ahead: Option<Span>,
    pub idle: Option<Duration>,
}

/// Times are read on any thread. Only the running maximum is taken in order, and that from one number a chunk.
pub struct EventTimeStage {
    timestamps: Timestamps,
    /// The watermark, what it was after the last row, and each partition's own.
    marks: Turnstile<(i64, i64, BTreeMap<u32, i64>)>,
}

impl EventTimeStage {
    pub fn new(timestamps: Timestamps) -> Self {
        Self { timestamps, marks: Turnstile::new((DAWN, DAWN, BTreeMap::new())) }
    }
}

impl Timestamps {
    fn base(&self) -> &TimeBase {
        self.reader.base()
    }

    fn ticks(&self, duration: Duration) -> i64 {
        (duration.as_nanos() / self.base().nanos_per_tick() as u128).try_into().unwrap_or(END)
    }

    /// The usable rows of `chunk` with their times, and the extremes of each block of those.
    fn stamp(&self, chunk: Chunk, turn: &mut Turn) -> Result<(Chunk, Extremes)> {
        if chunk.is_empty() {
            return Ok((chunk, Extremes::default()));
        }
        let (times, mut bad) = self.reader.read(chunk.batch.column(self.from))?;
        let (range, mut blocks) = (self.base().range(), block_extremes(&times));
        let now = wall_clock() / self.base().nanos_per_tick();
        let ahead = self
            .max_ahead
            .map_or(Ok(END), |ahead| ahead.duration().map(|ahead| now.saturating_add(self.ticks(ahead))))?;
        if blocks.iter().any(|&(oldest, newest)| oldest < *range.start() || newest > ahead.min(*range.end())) {
            let implausible = times.iter().zip(0..).filter_map(|(time, row)| match self.max_ahead {
                _ if !range.contains(time) => Some((row, "this time is outside the years that a timestamp can hold; check unit=".into())),
                Some(limit) if *time > ahead => {
                    let shown = self.base().show(*time);
                    Some((row, format!("{shown} is more than {limit} ahead of the clock and would make every other row late; check unit=, or raise max_ahead=")))
                }
                _ => None,
            });
            bad.extend(implausible);
            bad.sort_by_key(|(row, _)| *row);
            bad.dedup_by_key(|(row, _)| *row);
        }
        let mut chunk = Chunk { times, ..chunk };
        if !bad.is_empty() {
            chunk = turn.reject(&chunk, self.from, bad)?;
            blocks = block_extremes(&chunk.times);
        }
        let mut columns = chunk.batch.columns().to_vec();
        columns.splice(self.to..columns.len().min(self.to + 1), [self.base().array(chunk.times.clone())]);
        Ok((Chunk { batch: batch_of(self.schema.clone(), columns, chunk.len())?, ..chunk }, blocks))
    }

    /// The tick of a time given by hand: a timestamp, or a number in the column's unit.
    fn tick_of(&self, time: &ArrayRef) -> Result<i64> {
        let (base, mut reading) =
            (self.base(), TimeReading { ambiguous: self.reading.ambiguous, ..TimeReading::default() });
        match time.data_type() {
            kind if kind.is_numeric() => reading.unit = self.reading.unit.or(Some(base.unit)),
            DataType::Timestamp(_, Some(_)) => {}
            _ => reading.input_tz = self.reading.input_tz.clone().or(base.zone.as_deref().map(str::to_owned)),
        }
        let reader = reading.bind(&Field::new("the watermark", time.data_type().clone(), true))?;
        let (ticks, bad) = reader.read(time)?;
        if let Some((_, reason)) = bad.first() {
            bail!(Data, "cannot move the watermark: {reason}");
        }
        let nanos = i128::from(ticks[0]) * i128::from(reader.base().nanos_per_tick());
        Ok(nanos.div_euclid(base.nanos_per_tick().into()).clamp(DAWN.into(), (END - 1).into()) as i64)
    }
}

impl Stage for EventTimeStage {
    fn run(&self, inputs: Vec<Vec<Chunk>>, turn: &mut Turn) -> Result<Vec<Chunk>> {
        let this = &self.timestamps;
        let stamped = inputs.into_iter().flatten().map(|chunk| this.stamp(chunk, turn)).collect::<Result<Vec<_>>>()?;
        let forced =
            turn.forced.iter().try_fold(DAWN, |latest, time| this.tick_of(time).map(|tick| tick.max(latest)))?;
        self.marks.pass(turn, |(mark, after_rows, lanes), turn| {
            let partitions = turn.partitions.take().unwrap_or_default();
            let idle_after = |silence: Duration| this.idle.is_some_and(|idle| silence >= idle);
            *mark = forced.max(*mark);
            if idle_after(turn.all_silent_for) && *after_rows > DAWN {
                *mark = after_rows.saturating_add(this.ticks(turn.all_silent_for)).min(END - 1).max(*mark);
            }
            let marked = stamped.into_iter().map(|(chunk, blocks)| {
                let (start, newest) = (*mark, blocks.iter().map(|&(_, newest)| newest).max().unwrap_or(DAWN));
                // Rows raise their partition's watermark, which counts only as far as the other partitions have come.
                let current = partitions.current.filter(|_| !chunk.is_empty());
                let others =
                    partitions.open.iter().filter(|(id, silence)| Some(*id) != current && !idle_after(*silence));
                let others = others.map(|(id, _)| lanes.get(id).copied().unwrap_or(DAWN)).min();
                let from = current.map_or(start, |id| lanes.get(&id).copied().unwrap_or(DAWN));
                let own = this.lag.map_or(from, |lag| newest.saturating_sub(lag).max(from));
                lanes.extend(current.map(|id| (id, own)));
                *mark = start.max(match others {
                    Some(others) if current.is_some() => own.min(others),
                    Some(others) => others,
                    None if current.is_some() => own,
                    None => lanes.values().copied().fold(own, i64::max),
                });
                *after_rows = if chunk.is_empty() { *after_rows } else { own.max(*mark).max(*after_rows) };
                *mark = if chunk.marks.end() == END { END } else { *mark };
                let marks = match this.lag.filter(|_| !chunk.is_empty()) {
                    Some(lag) if others.is_some_and(|others| others < own) => {
                        let limit = *mark;
                        Marks::trailing(from.max(start), chunk.times.clone(), lag, limit)
                            .map(chunk.len(), |met| met.min(limit))
                    }
                    Some(lag) => Marks::trailing(from.max(start), chunk.times.clone(), lag, *mark).knowing(blocks),
                    None => Marks::level(start, *mark),
                };
                Chunk { marks, idle: idle_after(turn.silent_for), ..chunk }
            });
            Ok(marked.collect())
        })
    }

    fn save(&self) -> Result<State> {
        let mut state = State::default();
        let (mark, _, lanes) = &*self.marks.peek();
        state.set("watermark", mark)?;
        state.set("partitions", lanes)?;
        Ok(state)
    }

    fn load(&self, state: &State) -> Result<()> {
        let mark = state.get("watermark")?;
        *self.marks.peek() = (mark, mark, state.get("partitions")?);
        Ok(())
    }
}
