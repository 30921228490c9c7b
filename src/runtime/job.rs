//! What a run and a driver have in common: a pipeline, its counts and its results.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{Schema, SchemaRef};
use serde::{Deserialize, Serialize};

use super::pipeline::{Fed, Pipeline};
use crate::bail;
use crate::error::{Error, Result};
use crate::flow::{BadRow, Chunk, Needs, State, Trait, batch_of};
use crate::io::{Decoded, Source};
use crate::operator::{BadRows, Late, Turn};
use crate::plan::{LateRows, Node, Plan, WindowStep};
use crate::time::{DAWN, END, TimeBase};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Counts {
    /// All rows read, among them the late and the rejected.
    pub rows_in: u64,
    pub rows_late: u64,
    pub rows_rejected: u64,
    pub rows_out: u64,
}

/// What has come of some input.
#[derive(Default)]
pub struct Output {
    /// None is empty.
    pub rows: Vec<RecordBatch>,
    pub late: Vec<Late>,
    pub rejected: Vec<BadRow>,
    /// Things that the user should be warned of.
    pub notices: Vec<String>,
}

impl Output {
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.late.is_empty() && self.rejected.is_empty() && self.notices.is_empty()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Status {
    pub counts: Counts,
    /// The unit and zone of the two times.
    pub base: Option<TimeBase>,
    /// The watermark that the first window step sees. `None` before there is one; [`END`] at the end of input.
    pub watermark: Option<i64>,
    pub next_window_end: Option<i64>,
    pub open_windows: usize,
    /// The input with the lowest watermark, until all have ended.
    pub held_back_by: Option<String>,
}

/// The result of one turn.
pub struct Taken {
    rows_in: usize,
    output: Output,
    /// The first bad row, unless they are skipped.
    pub refusal: Option<Error>,
}

impl Taken {
    /// The end of a turn that gave `chunks`.
    pub fn new(rows_in: usize, chunks: &[Chunk], mut turn: Turn) -> Result<Self> {
        let rows = chunks.iter().filter(|chunk| !chunk.is_empty()).map(|chunk| published(&chunk.batch));
        let late = turn.late.into_iter().map(|late| Ok(Late { rows: published(&late.rows)?, ..late }));
        turn.rejected.sort_by_key(|bad| bad.line);
        let refusal = turn.rejected.first().filter(|_| turn.bad_rows != BadRows::Skip);
        let refusal =
            refusal.map(|bad| Error::Data(format!("{bad}. To set such rows aside, pass on_bad_row=\"skip\"")));
        let rejected = if refusal.is_some() { Vec::new() } else { turn.rejected };
        let output = Output {
            rows: rows.collect::<Result<_>>()?,
            late: late.collect::<Result<_>>()?,
            rejected,
            notices: Vec::new(),
        };
        Ok(Self { rows_in, output, refusal })
    }

    fn rows_out(&self) -> usize {
        self.output.rows.iter().map(RecordBatch::num_rows).sum()
    }

    /// How many rows it has for the user: results, late or rejected.
    pub fn news(&self) -> usize {
        self.rows_out()
            + self.output.late.iter().map(|late| late.rows.num_rows()).sum::<usize>()
            + self.output.rejected.len()
    }
}

pub struct Job {
    pub pipeline: Pipeline,
    pub sources: Vec<Arc<dyn Source>>,
    pub counts: Counts,
}

impl Job {
    pub fn new(plan: &Plan) -> Result<Self> {
        Self::wanting(plan, Needs { is_result: true, only_shown: true, ..Needs::everything() })
    }

    /// A job of whose results only `wanted` is used.
    pub fn wanting(plan: &Plan, wanted: Needs) -> Result<Self> {
        let pipeline = Pipeline::new(plan, wanted);
        let source = |&leaf: &usize| match pipeline.parts[leaf].plan.node() {
            Node::Source(source) => Ok(source.clone()),
            _ => bail!(Plan, "this stream has no source to read"),
        };
        Ok(Self {
            sources: pipeline.leaves.iter().map(source).collect::<Result<_>>()?,
            pipeline,
            counts: Counts::default(),
        })
    }

    pub fn learn(&self, source: usize, schema: Option<SchemaRef>) {
        schema.inspect(|schema| self.pipeline.parts[self.pipeline.leaves[source]].learn(schema));
    }

    pub fn has_ended(&self, source: usize) -> bool {
        self.pipeline.parts[self.pipeline.leaves[source]].watermark() == END
    }

    /// The sources that have not ended, from the lowest watermark up.
    pub fn laggards(&self) -> Vec<usize> {
        let mut open: Vec<_> = (0..self.sources.len()).filter(|&source| !self.has_ended(source)).collect();
        open.sort_by_key(|&source| self.pipeline.watermark_of(source));
        open
    }

    pub fn schema(&self) -> Option<SchemaRef> {
        self.pipeline.root().shape.get().map(|shape| public(&shape.schema))
    }

    /// Runs a turn in which `source` gives `rows`, or ends if it has none. Without a source only time passes.
    pub fn take(
        &self,
        source: Option<usize>,
        rows: Option<Decoded>,
        mut fed: Vec<Fed>,
        mut turn: Turn,
    ) -> Result<Taken> {
        let rows_in = rows.as_ref().map_or(0, |rows| rows.batch.num_rows() + rows.rejected.len());
        let mut chunk = rows.map(|rows| admit(rows, &mut turn));
        fed.resize_with(self.sources.len(), Fed::default);
        for (index, fed) in fed.iter_mut().enumerate() {
            match source == Some(index) {
                true => fed.chunks.push(chunk.take().unwrap_or_else(|| Chunk::watermark(END))),
                false if !self.has_ended(index) => fed.chunks.push(Chunk::watermark(DAWN)),
                false => {}
            }
        }
        let chunks = self.pipeline.run(fed, &mut turn)?;
        let mut taken = Taken::new(rows_in, &chunks, turn)?;
        self.hand_over(&mut taken.output.late)?;
        Ok(taken)
    }

    /// The user's function for these late rows, if there is one.
    pub fn on_late(&self, late: &Late) -> Option<&LateRows> {
        self.pipeline.parts[late.part].plan.last_step::<WindowStep>()?.on_late.as_ref()
    }

    pub fn hand_over(&self, late: &mut [Late]) -> Result<()> {
        for late in late {
            late.handled = self.on_late(late).map(|function| function(&late.rows)).transpose()?.is_some();
        }
        Ok(())
    }

    /// Counts a turn's rows, and adds them to `output`.
    pub fn record(&mut self, taken: Taken, output: &mut Output) {
        self.counts.rows_in += taken.rows_in as u64;
        self.counts.rows_out += taken.rows_out() as u64;
        self.counts.rows_late += taken.output.late.iter().map(|late| late.rows.num_rows() as u64).sum::<u64>();
        self.counts.rows_rejected += taken.output.rejected.len() as u64;
        output.rows.extend(taken.output.rows);
        output.late.extend(taken.output.late);
        output.rejected.extend(taken.output.rejected);
    }

    /// The unit and value of the watermark that the first window step sees, or else of the result's.
    pub fn watermark(&self) -> Option<(TimeBase, i64)> {
        let parts = &self.pipeline.parts;
        let timed = |part: &&super::part::Part| part.outline().is_some_and(|shape| shape.timing.is_some());
        let windowed = parts.iter().find(|part| part.outline().is_some_and(|shape| shape.bounds.is_some()));
        let part = windowed.or_else(|| parts.iter().rfind(timed))?;
        let seen = part.inputs.iter().map(|&input| &parts[input]).filter(timed).min_by_key(|input| input.watermark());
        let part = seen.filter(|_| windowed.is_some()).unwrap_or(part);
        Some((part.outline()?.timing.as_ref()?.base.clone(), part.watermark()))
    }

    pub fn status(&self) -> Result<Status> {
        let (base, watermark) = self.watermark().unzip();
        let outlook = self.pipeline.outlook(false)?.map(|(_, outlook)| outlook).unwrap_or_default();
        Ok(Status {
            counts: self.counts,
            base,
            watermark: watermark.filter(|&mark| mark > DAWN),
            next_window_end: outlook.next_window_end,
            open_windows: outlook.open_windows,
            held_back_by: self.laggards().first().map(|&source| self.sources[source].name()),
        })
    }

    /// `header` with the counts added, then a state for each part.
    pub fn save(&self, mut header: State) -> Result<Vec<State>> {
        header.set("counts", &self.counts)?;
        Ok([header].into_iter().chain(self.pipeline.save()?).collect())
    }

    /// Takes up what [`save`](Self::save) gave, if anything, and binds the pipeline.
    pub fn start(&mut self, saved: Option<Vec<State>>) -> Result<()> {
        if let Some(mut states) = saved.map(Vec::into_iter) {
            self.counts = states.next().unwrap_or_default().get("counts")?;
            self.pipeline.load(states.collect())?;
        }
        self.pipeline.bind()
    }
}

/// The decoded rows that may go on, given what is done about the bad ones among them.
pub fn admit(rows: Decoded, turn: &mut Turn) -> Chunk {
    let first_bad = rows.rejected.iter().map(|bad| bad.line.unwrap_or(0)).min();
    let kept = match (first_bad, turn.bad_rows) {
        (None, _) | (_, BadRows::Skip) => rows.batch.num_rows(),
        (Some(line), BadRows::StopAtFirst) => {
            (0..rows.batch.num_rows()).take_while(|&row| rows.origin.number(row) < line).count()
        }
        (Some(_), BadRows::RefuseAll) => 0,
    };
    turn.rejected = rows.rejected;
    let batch = if kept < rows.batch.num_rows() { rows.batch.slice(0, kept) } else { rows.batch };
    Chunk::untimed(batch, Some(rows.origin))
}

/// `schema` without the engine's notes on its columns.
fn public(schema: &SchemaRef) -> SchemaRef {
    if schema.fields().iter().all(|field| field.metadata().is_empty()) {
        return schema.clone();
    }
    Arc::new(Schema::new(schema.fields().iter().map(|field| Trait::strip(field)).collect::<Vec<_>>()))
}

fn published(batch: &RecordBatch) -> Result<RecordBatch> {
    batch_of(public(batch.schema_ref()), batch.columns().to_vec(), batch.num_rows())
}
