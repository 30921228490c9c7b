//! Feeds a pipeline from its sources.

use std::time::Duration;

use arrow_schema::SchemaRef;

use super::burst::Burst;
use super::input::Inputs;
use super::job::{Counts, Job, Output, Status};
use crate::error::{Error, Result};
use crate::flow::{Progress, State};
use crate::io::{Extent, Request};
use crate::operator::{BadRows, Turn};
use crate::plan::Plan;

/// Large enough to spread a morsel's fixed costs, and small enough for its time column to stay in cache.
pub(super) const MORSEL_ROWS: usize = 128 * 1024;

#[derive(Clone, Default)]
pub struct Options {
    /// `None` for all cores.
    pub threads: Option<usize>,
    /// Whether bad rows are handed back in [`Output::rejected`]. If not, the first one raises.
    pub skips_bad_rows: bool,
    /// Whether nobody sees results before the end. Only then may [`Run::advance`] raise [`Error::Retyped`], upon
    /// which the caller drops all that it has and starts a new run.
    pub collecting: bool,
    /// Whether nobody looks at the counts or the state meanwhile, so that an iterator's rows may wait until one can
    /// give a result.
    pub gathers: bool,
    /// Shortens bursts, for a caller that must act more often than they would end.
    pub longest_burst: Option<Duration>,
    /// What [`Run::save`] gave.
    pub saved: Option<Vec<State>>,
}

/// A job that goes forward in short bursts. Between them no thread runs and its state is whole.
pub struct Run {
    job: Job,
    inputs: Inputs,
    threads: usize,
    bad_rows: BadRows,
    collecting: bool,
    longest_burst: Duration,
    turns: u64,
    /// Raised once the results before it have been handed out.
    error: Option<Error>,
    failed: bool,
    notices: Vec<String>,
    warned_of_waiting: bool,
}

impl Run {
    pub fn new(plan: &Plan, options: Options) -> Result<Self> {
        let mut job = Job::new(plan)?;
        let threads = options.threads.unwrap_or_else(cores).max(1);
        let stored = job.sources.iter().all(|source| source.extent() == Extent::Stored);
        let restartable = options.collecting && stored && !job.pipeline.calls_user();
        let timing = plan.shape().and_then(|shape| shape.timing.as_ref());
        // With no watermark the rows may be in any order, and a morsel then needs more rows to fill its slices.
        let morsel_rows =
            MORSEL_ROWS * if timing.is_some_and(|timing| timing.progress == Progress::AtEnd) { 4 } else { 1 };
        let (mut readers, mut notices) = (Vec::new(), Vec::new());
        for (index, (source, &leaf)) in job.sources.iter().zip(&job.pipeline.leaves).enumerate() {
            let position = options
                .saved
                .iter()
                .flat_map(|saved| saved.first())
                .map(|header| header.inner(&format!("source {index}")))
                .next();
            let (needs, batching) = (&job.pipeline.parts[leaf].wanted, options.collecting);
            let reader = source.open(&Request {
                needs,
                restartable,
                batching,
                morsel_rows,
                threads,
                position: position.as_ref(),
            })?;
            notices.extend(reader.notice());
            job.learn(index, reader.schema());
            readers.push(reader);
        }
        job.start(options.saved)?;
        let gathers = options.gathers && !options.collecting && job.sources[0].extent() == Extent::Iterator;
        Ok(Self {
            inputs: Inputs::new(readers, job.sources.iter().all(|source| source.extent() != Extent::Live), gathers),
            threads: if job.pipeline.calls_user() { 1 } else { threads },
            job,
            bad_rows: if options.skips_bad_rows { BadRows::Skip } else { BadRows::StopAtFirst },
            collecting: options.collecting,
            longest_burst: options.longest_burst.unwrap_or(Duration::MAX),
            turns: 0,
            error: None,
            failed: false,
            notices,
            warned_of_waiting: false,
        })
    }

    /// The columns of the results, once they are known.
    pub fn schema(&self) -> Option<SchemaRef> {
        self.job.schema()
    }

    pub fn counts(&self) -> Counts {
        self.job.counts
    }

    /// Takes time in proportion to the open windows.
    pub fn status(&self) -> Result<Status> {
        self.job.status()
    }

    /// The share of the input that has been read, if its size is known.
    pub fn progress(&self) -> Option<f64> {
        self.inputs.readers.iter().map(|reader| Some(reader.progress()? / self.inputs.readers.len() as f64)).sum()
    }

    pub fn is_live(&self) -> bool {
        !self.inputs.paced
    }

    pub fn is_finished(&self) -> bool {
        (0..self.job.sources.len()).all(|source| self.job.has_ended(source))
    }

    /// Whether [`save`](Self::save) would give a state to resume from: not once a turn has failed.
    pub fn is_sound(&self) -> bool {
        !self.failed
    }

    /// Everything needed to go on from the end of the last burst.
    pub fn save(&self) -> Result<Vec<State>> {
        if self.failed {
            crate::bail!(Checkpoint, "a run that has failed cannot be saved");
        }
        let mut header = State::default();
        for (index, reader) in self.inputs.readers.iter().enumerate() {
            header.nest(&format!("source {index}"), reader.position()?);
        }
        self.job.save(header)
    }

    /// Runs a burst, which may have no results. `None` once the input has ended.
    pub fn advance(&mut self) -> Result<Option<Output>> {
        if let Some(error) = self.error.take() {
            return Err(error);
        }
        if self.failed || self.is_finished() {
            return Ok(None);
        }
        let mut output = Output { notices: std::mem::take(&mut self.notices), ..Output::default() };
        let (threads, paced, bad_rows) = (self.threads, self.inputs.paced, self.bad_rows);
        let pattern = Turn { number: self.turns, threads, paced, bad_rows, ..Turn::default() };
        let results = Burst::new(&self.job, &mut self.inputs, pattern, self.collecting, self.longest_burst).run();
        self.turns += results.len() as u64;
        for result in results {
            match result {
                Ok(mut taken) => {
                    self.error = taken.refusal.take();
                    self.job.record(taken, &mut output);
                }
                Err(error) => self.error = Some(error),
            }
            self.failed = self.error.is_some();
            if self.failed {
                break;
            }
        }
        output.notices.extend(self.waiting_notice());
        output.notices.extend(self.inputs.notices(&self.job));
        match self.error.take_if(|_| output.is_empty()) {
            Some(error) => Err(error),
            None => Ok(Some(output)),
        }
    }

    /// A warning, once, if a generator's windows are awaited one by one but can only fire at its end.
    fn waiting_notice(&mut self) -> Option<String> {
        let mut shapes = self.job.pipeline.parts.iter().filter_map(|part| part.outline());
        let waits = !self.collecting
            && !self.warned_of_waiting
            && self.job.sources.iter().any(|source| source.extent() == Extent::Iterator)
            && shapes.any(|shape| {
                shape.bounds.is_some() && shape.timing.as_ref().is_some_and(|timing| timing.progress == Progress::AtEnd)
            });
        self.warned_of_waiting |= waits;
        waits.then(|| "with no delay, no window fires until the iterator ends; to get results as they come, pass delay= to with_event_time()".to_owned())
    }
}

/// Asking the system takes longer than a small job, so it is asked once.
pub(super) fn cores() -> usize {
    static CORES: std::sync::LazyLock<usize> =
        std::sync::LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES
}
