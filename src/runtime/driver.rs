//! Feeds a pipeline by hand.

use std::sync::Arc;
use std::time::Duration;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::SchemaRef;

use super::job::{Job, Output, Status};
use super::pipeline::Fed;
use crate::bail;
use crate::error::Result;
use crate::flow::{Needs, State};
use crate::io::{Decoded, Extent, Poll, Reader, Request, Source};
use crate::operator::{BadRows, Turn};
use crate::plan::Plan;
use crate::time::TimeBase;

/// An input whose rows are pushed into a [`Driver`].
pub struct Feed {
    pub name: String,
    /// `None` if the first rows will tell.
    pub schema: Option<SchemaRef>,
}

impl Source for Feed {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn describe(&self) -> String {
        "pushed rows".to_owned()
    }

    fn extent(&self) -> Extent {
        Extent::Iterator
    }

    fn schema(&self) -> Result<Option<SchemaRef>> {
        Ok(self.schema.clone())
    }

    fn open(&self, _request: &Request) -> Result<Box<dyn Reader>> {
        bail!(
            Plan,
            "'{}' gets its rows from a Driver; return the stream from the job's function and push() rows to it",
            self.name
        )
    }
}

/// Steps a job with no thread and no real clock. A push that has a bad row changes nothing, unless bad rows are
/// skipped. Any source other than the feeds is read whole, by the first step.
pub struct Driver {
    job: Job,
    /// The source that each feed is, if the job reads it.
    feeds: Vec<Option<usize>>,
    others: Vec<(usize, Box<dyn Reader>)>,
    bad_rows: BadRows,
    /// Processing time, in nanoseconds since the epoch.
    now: i64,
    /// The processing time of each source's latest rows.
    heard: Vec<i64>,
    /// Watermarks that were set before every step was bound, to be set again.
    forced: Vec<ArrayRef>,
    turns: u64,
    finished: bool,
    /// Set while a step runs, so it stays set if that fails halfway.
    broken: bool,
}

impl Driver {
    /// `saved` is what [`save`](Self::save) gave.
    pub fn new(plan: &Plan, feeds: &[Arc<Feed>], skips_bad_rows: bool, saved: Option<Vec<State>>) -> Result<Self> {
        let mut job = Job::new(plan)?;
        let place = |feed: &Arc<Feed>| {
            job.sources.iter().position(|source| std::ptr::addr_eq(Arc::as_ptr(source), Arc::as_ptr(feed)))
        };
        let (feeds, mut others): (Vec<_>, _) = (feeds.iter().map(place).collect(), Vec::new());
        for (index, (source, &leaf)) in job.sources.iter().zip(&job.pipeline.leaves).enumerate() {
            if feeds.contains(&Some(index)) {
                job.learn(index, source.schema()?);
                continue;
            }
            if source.extent() == Extent::Live {
                bail!(
                    Plan,
                    "a Driver cannot wait for {}; make it a parameter of the job's function and push() its rows",
                    source.name()
                );
            }
            let needs = &job.pipeline.parts[leaf].wanted;
            let reader = source.open(&Request {
                needs,
                restartable: false,
                batching: true,
                morsel_rows: 65_536,
                threads: 1,
                position: None,
            })?;
            job.learn(index, reader.schema());
            others.push((index, reader));
        }
        let header = saved.as_ref().and_then(|saved| saved.first());
        let (now, finished) = header.map_or(Ok((0, false)), |header| header.get("driver"))?;
        let mut heard: Vec<i64> = header.map_or(Ok(Vec::new()), |header| header.get("heard"))?;
        heard.resize(job.sources.len(), now);
        let forced =
            header.iter().flat_map(|header| header.table("forced")).flat_map(RecordBatch::columns).cloned().collect();
        job.start(saved)?;
        others.retain(|(source, _)| !job.has_ended(*source));
        let bad_rows = if skips_bad_rows { BadRows::Skip } else { BadRows::RefuseAll };
        Ok(Self { job, feeds, others, bad_rows, now, heard, forced, turns: 0, finished, broken: false })
    }

    /// How the job uses the columns of feed number `feed`.
    pub fn feed_needs(&self, feed: usize) -> Option<&Needs> {
        Some(&self.job.pipeline.parts[self.job.pipeline.leaves[self.feeds[feed]?]].wanted)
    }

    /// The columns of the results, once they are known.
    pub fn schema(&self) -> Option<SchemaRef> {
        self.job.schema()
    }

    pub fn push(&mut self, feed: usize, rows: Decoded) -> Result<Output> {
        let Some(source) = self.feeds[feed] else {
            bail!(Plan, "the job's function does not use this input, so its rows would be lost")
        };
        self.step(|this, output| this.turn(Some(source), Some(rows), output))
    }

    /// `time` holds one timestamp, or one number in the unit of the time column.
    pub fn advance_watermark(&mut self, time: ArrayRef) -> Result<Output> {
        self.step(|this, output| {
            this.forced.push(time);
            this.turn(None, None, output)
        })
    }

    pub fn advance_clock(&mut self, by: Duration) -> Result<Output> {
        let Some(now) = i64::try_from(by.as_nanos()).ok().and_then(|by| self.now.checked_add(by)) else {
            bail!(Plan, "the clock cannot go past the year 2262; advance it by less");
        };
        self.step(|this, output| {
            this.now = now;
            this.turn(None, None, output)
        })
    }

    /// Ends every input.
    pub fn finish(&mut self) -> Result<Output> {
        if self.finished {
            return Ok(Output::default());
        }
        let output = self.step(|this, output| {
            this.job.laggards().into_iter().try_for_each(|source| this.turn(Some(source), None, output))
        })?;
        self.finished = true;
        Ok(output)
    }

    /// The unit and value of the watermark. Unlike [`status`](Self::status), it takes no time.
    pub fn watermark(&self) -> Option<(TimeBase, i64)> {
        self.job.watermark()
    }

    pub fn status(&self) -> Result<Status> {
        self.job.status()
    }

    /// The keys and bounds of the first window step's open windows, by end and key.
    pub fn open_windows(&self) -> Result<Option<RecordBatch>> {
        Ok(self.job.pipeline.outlook(true)?.and_then(|(_, outlook)| outlook.listed))
    }

    pub fn save(&self) -> Result<Vec<State>> {
        self.check_sound()?;
        let mut header = State::default();
        header.set("driver", &(self.now, self.finished))?;
        header.set("heard", &self.heard)?;
        for time in &self.forced {
            header.append("forced", RecordBatch::try_from_iter([("time", time.clone())])?);
        }
        self.job.save(header)
    }

    fn check_sound(&self) -> Result<()> {
        if self.broken {
            bail!(
                Plan,
                "an earlier step of this Driver failed halfway, so its windows cannot be trusted; make a new Driver"
            );
        }
        Ok(())
    }

    fn step(&mut self, work: impl FnOnce(&mut Self, &mut Output) -> Result<()>) -> Result<Output> {
        self.check_sound()?;
        if self.finished {
            bail!(Plan, "this Driver has finished; make a new one to run the job again");
        }
        let mut output = Output::default();
        for (source, mut reader) in std::mem::take(&mut self.others) {
            while !self.job.has_ended(source) {
                self.broken = true;
                match reader.poll(Duration::ZERO)? {
                    Poll::Ready(morsel) => self.turn(Some(source), Some(morsel()?), &mut output)?,
                    Poll::Ended => self.turn(Some(source), None, &mut output)?,
                    Poll::Silent | Poll::Stalled => {}
                }
            }
        }
        work(self, &mut output).map(|()| output)
    }

    fn turn(&mut self, source: Option<usize>, rows: Option<Decoded>, output: &mut Output) -> Result<()> {
        let mut heard = self.heard.clone();
        source.into_iter().for_each(|source| heard[source] = self.now);
        let silence = |heard: i64| Duration::from_nanos(self.now.abs_diff(heard));
        let fed = heard.iter().map(|&heard| Fed { silence: silence(heard), ..Fed::default() }).collect();
        let turn = Turn {
            all_silent_for: heard.iter().copied().map(silence).min().unwrap_or_default(),
            number: self.turns,
            now: self.now,
            stepped: true,
            threads: 1,
            bad_rows: self.bad_rows,
            forced: self.forced.clone(),
            ..Turn::default()
        };
        self.broken = true;
        let mut taken = self.job.take(source, rows, fed, turn)?;
        (self.broken, self.turns) = (false, self.turns + 1);
        if self.job.pipeline.parts.iter().all(|part| part.outline().is_some()) {
            self.forced.clear();
        }
        match taken.refusal.take() {
            Some(refusal) => {
                self.broken = taken.news() > 0;
                Err(refusal)
            }
            None => {
                self.heard = heard;
                self.job.record(taken, output);
                Ok(())
            }
        }
    }
}
