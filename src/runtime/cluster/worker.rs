//! The tasks of a distributed run.

use std::time::Duration;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;

use super::layout::{Front, Split, group};
use super::{pack, pack_value, report, unpack, unpack_value};
use crate::bail;
use crate::error::Result;
use crate::flow::{Chunk, Marks, Needs, State};
use crate::io::{Poll, Reader, Request, Section, common_schema};
use crate::operator::window::remote::{self, Receiver, Sender};
use crate::operator::{BadRows, Turn};
use crate::plan::{Plan, WindowStep};
use crate::runtime::job::{Job, Taken, admit};
use crate::runtime::part::same_types;
use crate::runtime::pipeline::{Fed, Pipeline};
use crate::runtime::run::MORSEL_ROWS;
use crate::runtime::{Counts, Output};
use crate::time::{DAWN, END, wall_clock};

/// A split's rows are numbered from its own number, shifted by this.
const ROW_BITS: u32 = 40;
/// In a parcel and in what it fires, the steps of the watermark and its end.
const MARKS: &str = "marks";

/// The whole job, of which one task runs its part. The caller has one too, to plan with and to add up the reports.
pub struct Worker {
    job: Job,
    fronts: Vec<Front>,
    bad_rows: BadRows,
    turns: u64,
    receiver: Option<Receiver>,
    output: Output,
    /// The columns of the results, as the tasks have reported them.
    schema: Option<SchemaRef>,
}

/// What came of reading a split.
pub struct Read {
    /// The watermark that its own rows reach.
    pub reach: i64,
    /// The columns of its steps, for [`Worker::learn`].
    pub columns: Vec<u8>,
    pub parcels: Vec<Vec<u8>>,
}

impl Worker {
    /// Refuses a job that cannot be distributed.
    pub fn new(plan: &Plan, skips_bad_rows: bool) -> Result<Self> {
        let (job, bad_rows) = (Job::new(plan)?, if skips_bad_rows { BadRows::Skip } else { BadRows::StopAtFirst });
        Ok(Self {
            fronts: Front::all(&job)?,
            job,
            bad_rows,
            turns: 0,
            receiver: None,
            output: Output::default(),
            schema: None,
        })
    }

    /// For each source, whether its rows move a watermark, and whether they are dealt out by key.
    pub fn fronts(&self) -> Vec<(bool, bool)> {
        self.fronts.iter().map(|front| (front.clock.is_some(), front.window.is_some())).collect()
    }

    /// Whether no later step needs the results of several lanes, or of several splits if there are no lanes.
    pub fn is_separable(&self) -> bool {
        matches!(&self.fronts[..], [only] if self.job.pipeline.parts[only.end() + 1..].iter().all(|part| part.is_row_wise()))
    }

    /// The sections of about `count` splits of a source.
    pub fn splits(&self, source: usize, count: u64) -> Result<Vec<Vec<u8>>> {
        let sections = self.job.sources[source].divisible().map(|files| files.sections()).transpose()?;
        group(&sections.unwrap_or_default(), count).iter().map(pack_value).collect()
    }

    /// Reads all of a source to settle its types, after a split has failed with [`Retyped`](crate::error::Error::Retyped).
    pub fn survey(&self, source: usize) -> Result<Vec<u8>> {
        let needs = &self.job.pipeline.parts[self.job.pipeline.leaves[source]].wanted;
        let mut reader = self.job.sources[source].open(&request(needs, false, None))?;
        while reader.schema().is_none() && !matches!(reader.poll(Duration::ZERO)?, Poll::Ended) {}
        pack(reader.position()?)
    }

    /// The watermark that the last section of a split reaches: a quick guess at that of the whole.
    pub fn probe(&mut self, split: &Split) -> Result<i64> {
        let Some(clock) = self.fronts[split.source].clock else { return Ok(DAWN) };
        // Only the columns up to the time are decoded.
        self.job = Job::wanting(&self.job.pipeline.parts[clock].plan, Needs::default())?;
        (self.fronts, self.bad_rows) = (Front::all(&self.job)?, BadRows::Skip);
        let sections: Vec<Section> = unpack_value(split.sections)?;
        let last = pack_value(&Vec::from_iter(sections.last()))?;
        self.scan(&Split { source: 0, sections: &last, ..*split }, DAWN, |_, _, _| Ok(()))
    }

    /// Reads a split that starts at `watermark`, for so many `lanes`. With no window it gives one parcel.
    pub fn read(&mut self, split: &Split, watermark: i64, lanes: usize) -> Result<Read> {
        let (window, mut sender, mut rows) = (self.fronts[split.source].window, None, Vec::new());
        let (mut end, mut steps) = (watermark, Vec::new());
        let reach = self.scan(split, watermark, |pipeline, chunks, turn| {
            end = chunks.last().map_or(end, |last| last.marks.end());
            // Only a user's function can tell by which steps the watermark rose.
            if pipeline.calls_user() {
                steps.extend(chunks.iter().flat_map(|chunk| chunk.marks.steps()).map(|step| step.max(watermark)));
                steps.dedup();
            }
            let Some(part) = window.map(|window| &pipeline.parts[window]) else {
                return chunks.into_iter().try_for_each(|chunk| chunk.detached().map(|chunk| rows.push(chunk)));
            };
            part.bind(&pipeline.parts, turn.number)?;
            let Some((at, stage)) = part.window() else { return Ok(()) };
            let by_arrival = part.plan.last_step::<WindowStep>().is_some_and(WindowStep::goes_by_arrival);
            let sender = match &mut sender {
                Some(sender) => sender,
                None => sender.insert(Sender::new(stage, lanes, split.number << ROW_BITS, by_arrival)?),
            };
            let chunks = part.run_stages(0..at, vec![chunks], turn)?;
            chunks.into_iter().filter(|chunk| !chunk.is_empty()).try_for_each(|chunk| sender.push(stage, chunk, turn))
        })?;
        let (parts, mut columns) = (&self.job.pipeline.parts, State::default());
        for (index, part) in self.fronts[split.source].chain.iter().map(|&index| (index, &parts[index])) {
            let empty = part.shape.get().map(|shape| RecordBatch::new_empty(shape.schema.clone()));
            empty.into_iter().for_each(|empty| columns.append(&index.to_string(), empty));
        }
        let mut parcels = match sender.zip(window.and_then(|window| parts[window].window())) {
            Some((sender, (_, stage))) => sender.finish(stage)?,
            None => vec![State::default(); window.map_or(1, |_| lanes)],
        };
        parcels[0].set_chunks("unkeyed", &rows)?;
        let marks = (steps, if split.is_last { END } else { end });
        parcels.iter_mut().try_for_each(|parcel| parcel.set(MARKS, &marks))?;
        Ok(Read { reach, columns: pack(columns)?, parcels: parcels.into_iter().map(pack).collect::<Result<_>>()? })
    }

    /// Takes a split through its chain, hands the chunks to `take`, and gives the watermark that they reach.
    fn scan(
        &mut self,
        split: &Split,
        watermark: i64,
        mut take: impl FnMut(&Pipeline, Vec<Chunk>, &mut Turn) -> Result<()>,
    ) -> Result<i64> {
        let mut reader = self.open(split)?;
        self.job.learn(split.source, reader.schema());
        self.job.pipeline.bind()?;
        loop {
            let rows = match reader.poll(Duration::ZERO)? {
                Poll::Ready(morsel) => morsel()?,
                Poll::Ended => break,
                Poll::Silent | Poll::Stalled => continue,
            };
            let (mut turn, rows_in) = (self.turn(), rows.batch.num_rows() + rows.rejected.len());
            let (front, parts) = (&self.fronts[split.source], &self.job.pipeline.parts);
            let mut chunks = vec![admit(rows, &mut turn)];
            parts[front.chain[0]].observe(&chunks)?;
            for &index in &front.chain[1..] {
                chunks = parts[index].run(parts, vec![chunks], &mut turn)?;
                parts[index].observe(&chunks)?;
                if front.clock == Some(index) {
                    chunks.iter_mut().for_each(|chunk| chunk.marks = chunk.marks.after(watermark));
                }
            }
            take(&self.job.pipeline, chunks, &mut turn)?;
            turn.blame(0, front.end());
            self.record(Taken::new(rows_in, &[], turn)?)?;
        }
        Ok(self.fronts[split.source].clock.map_or(DAWN, |clock| self.job.pipeline.parts[clock].watermark()))
    }

    fn open(&self, split: &Split) -> Result<Box<dyn Reader>> {
        let (source, pipeline) = (&self.job.sources[split.source], &self.job.pipeline);
        let (needs, types) =
            (&pipeline.parts[pipeline.leaves[split.source]].wanted, split.types.map(unpack).transpose()?);
        match source.divisible() {
            Some(files) => {
                files.open_sections(&request(needs, true, types.as_ref()), &unpack_value::<Vec<_>>(split.sections)?)
            }
            None => source.open(&request(needs, false, None)),
        }
    }

    /// Takes up the columns that the splits were found to have.
    pub fn learn(&self, columns: &[&[u8]]) -> Result<()> {
        let (parts, found) =
            (&self.job.pipeline.parts, columns.iter().copied().map(unpack).collect::<Result<Vec<_>>>()?);
        for (index, part) in parts.iter().enumerate() {
            part.bind(parts, 0)?;
            let mut schemas =
                found.iter().flat_map(|state| state.table(&index.to_string())).map(RecordBatch::schema_ref);
            let Some(first) = schemas.next() else { continue };
            part.learn(first);
            if let Some(other) = schemas.find(|other| !same_types(first, other)) {
                bail!(Data, "one worker found the columns ({first}) and another ({other}); fix them with schema=");
            }
        }
        Ok(())
    }

    /// Takes the next of one lane's parcels through the window of `source`, and gives what fired.
    pub fn fire(&mut self, source: usize, parcel: &[u8]) -> Result<Vec<u8>> {
        let (parcel, mut turn, index) = (unpack(parcel)?, self.turn(), self.fronts[source].end());
        let mut fired = State::default();
        if let Some((_, stage)) = self.job.pipeline.parts[index].window() {
            let receiver = match &mut self.receiver {
                Some(receiver) => receiver,
                None => self.receiver.insert(Receiver::new(stage)?),
            };
            fired = receiver.push(stage, &parcel, &marks(&parcel)?, &mut turn)?;
        }
        turn.blame(0, index);
        self.record(Taken::new(0, &[], turn)?)?;
        fired.values.extend(parcel.values.into_iter().filter(|(name, _)| name == MARKS));
        pack(fired)
    }

    /// Which of `sources` to carry on with, so that a step of several inputs has least to hold.
    pub fn furthest_behind(&self, sources: Vec<usize>) -> Option<usize> {
        sources.into_iter().min_by_key(|&source| self.job.pipeline.parts[self.fronts[source].end()].watermark())
    }

    /// Takes what each lane fired for the next split of `source`, or else its parcel, through the rest of the job.
    pub fn carry_on(&mut self, source: usize, lanes: &[&[u8]]) -> Result<()> {
        if self.turns == 0 {
            self.job
                .pipeline
                .cut_before(self.fronts.iter().flat_map(|front| front.chain.iter().copied().chain(front.window)));
        }
        let (lanes, mut turn) = (lanes.iter().copied().map(unpack).collect::<Result<Vec<_>>>()?, self.turn());
        let (pipeline, marks) = (&self.job.pipeline, marks(&lanes[0])?);
        let mut fed = Vec::new();
        for &leaf in &pipeline.leaves {
            let (part, is_fed) = (&pipeline.parts[leaf], leaf == self.fronts[source].end());
            let chunks = match part.window() {
                Some((at, stage)) => {
                    let fired =
                        if is_fed { remote::assemble(stage, &lanes, marks.end(), common_schema)? } else { Vec::new() };
                    part.run_stages(at + 1..part.stages().len(), vec![fired], &mut turn)?
                }
                None if is_fed => [lanes[0].chunks("unkeyed")?, vec![Chunk::watermark(marks.end())]].concat(),
                None => Vec::new(),
            };
            let chunks = chunks.into_iter().map(|chunk| Chunk { marks: chunk.marks.within(&marks), ..chunk }).collect();
            fed.push(Fed { chunks, ..Fed::default() });
        }
        let chunks = pipeline.run(fed, &mut turn)?;
        self.record(Taken::new(0, &chunks, turn)?)
    }

    fn turn(&mut self) -> Turn {
        self.turns += 1;
        let pattern = Turn { threads: 1, paced: true, bad_rows: self.bad_rows, ..Turn::default() };
        pattern.like(self.turns - 1, 0, wall_clock(), Duration::ZERO)
    }

    fn record(&mut self, mut taken: Taken) -> Result<()> {
        taken.refusal.take().map_or(Ok(()), Err)?;
        self.job.record(taken, &mut self.output);
        Ok(())
    }

    /// The results so far, for a task that writes them itself.
    pub fn take_rows(&mut self) -> Vec<RecordBatch> {
        std::mem::take(&mut self.output.rows)
    }

    /// The columns of the results, as far as they are known.
    pub fn schema(&self) -> Option<SchemaRef> {
        self.job.schema().or(self.schema.clone())
    }

    /// The task's report. Late rows go whole only if they are `wanted` or a function takes them; else as a count.
    pub fn report(&mut self, late_wanted: bool, rejected_wanted: bool) -> Result<Vec<u8>> {
        let mut output = std::mem::take(&mut self.output);
        for late in output.late.iter_mut().filter(|late| !late_wanted && self.job.on_late(late).is_none()) {
            late.rows = late.rows.project(&[])?;
        }
        output.rejected.retain(|_| rejected_wanted);
        let mut report = report::write(self.job.counts, output)?;
        self.schema().into_iter().for_each(|schema| report.append("columns", RecordBatch::new_empty(schema)));
        pack(report)
    }

    /// Counts a task's report, and hands its late rows to the functions that take them.
    pub fn accept(&mut self, report: &[u8]) -> Result<Output> {
        let report = unpack(report)?;
        self.schema = report.table("columns").first().map(RecordBatch::schema).or(self.schema.take());
        let mut output = report::read(&report, &mut self.job.counts)?;
        self.job.hand_over(&mut output.late)?;
        Ok(output)
    }

    pub fn counts(&self) -> Counts {
        self.job.counts
    }
}

fn marks(state: &State) -> Result<Marks> {
    let (steps, end): (Vec<i64>, i64) = state.get(MARKS)?;
    Ok(Marks::explicit(steps, end))
}

fn request<'a>(needs: &'a Needs, restartable: bool, position: Option<&'a State>) -> Request<'a> {
    Request { needs, restartable, batching: true, morsel_rows: MORSEL_ROWS, threads: 1, position }
}
