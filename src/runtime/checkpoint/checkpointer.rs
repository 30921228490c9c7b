//! Takes a run's checkpoints, and writes the part files that they cover.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;

use super::keeper::{Keeper, PartsAt, Saved};
use crate::error::{Error, Result, in_file};
use crate::io::sink::{FileFormat, Sink};
use crate::plan::Plan;
use crate::runtime::run::cores;
use crate::runtime::{Counts, Options, Run, describe_job};

/// Where a job's results go. It is the job's last step.
pub enum Destination {
    /// Part files, exactly once.
    Parts { folder: PathBuf, format: FileFormat },
    /// Wherever this call sends them, at least once. They must have arrived before each [`Checkpointer::commit`].
    Elsewhere(String),
}

/// After an error it must be dropped: the next one picks up from the last checkpoint.
pub struct Checkpointer {
    /// The part being written.
    sink: Option<Box<dyn Sink>>,
    keeper: Keeper,
    /// The last checkpoint, on its way to the disk while the job goes on.
    storing: Option<JoinHandle<Result<()>>>,
    destination: Destination,
    /// What an earlier run left, until this one starts.
    saved: Option<Saved>,
    threads: usize,
    every: Duration,
    /// When the job went on after the last checkpoint, so that a job whose checkpoints are slow still gets time to work.
    last: Instant,
}

impl Checkpointer {
    /// Takes `folder` over, and reads what an earlier run of the job left in it.
    pub fn open(folder: &Path, every: Duration, plan: &Plan, to: Destination) -> Result<Self> {
        let (call, output) = match &to {
            Destination::Parts { folder, format } => {
                (format!("write_{}", format.extension()), Some(PartsAt { folder, extension: format.extension() }))
            }
            Destination::Elsewhere(call) => (call.clone(), None),
        };
        let (keeper, saved) = Keeper::open(folder, [describe_job(plan), vec![call]].concat(), output)?;
        Ok(Self { sink: None, keeper, storing: None, destination: to, saved, threads: 1, every, last: Instant::now() })
    }

    /// The job's counts, if an earlier run has finished it. Then there is nothing to start.
    pub fn finished(&self) -> Option<Counts> {
        if let Some(Saved::Finished(counts)) = self.saved { Some(counts) } else { None }
    }

    /// Resumes the job, or starts it with a first checkpoint, so that the next run knows that it is not the first.
    pub fn start(&mut self, plan: &Plan, options: Options) -> Result<Run> {
        let saved = if let Some(Saved::Running(states)) = self.saved.take() { Some(states) } else { None };
        let is_new = saved.is_none();
        self.threads = options.threads.unwrap_or_else(cores);
        let run = Run::new(plan, Options { saved, collecting: false, longest_burst: Some(self.every), ..options })?;
        if is_new {
            self.commit(&run)?;
            self.wait()?;
        }
        self.last = Instant::now();
        Ok(run)
    }

    /// Adds results to the part that the next checkpoint will publish.
    pub fn write(&mut self, batches: &[RecordBatch]) -> Result<()> {
        let Some(first) = batches.iter().find(|batch| batch.num_rows() > 0) else { return Ok(()) };
        self.begin_part(first.schema_ref())?;
        let written = self.sink.iter_mut().try_for_each(|sink| sink.write(batches));
        written.map_err(|error| self.in_part(error))
    }

    /// Whether to commit now. Raises if the last checkpoint has turned out not to be storable.
    pub fn is_due(&mut self, run: &Run, stopping: bool) -> Result<bool> {
        if self.storing.as_ref().is_some_and(JoinHandle::is_finished) {
            self.wait()?;
        }
        Ok(run.is_sound() && (stopping || run.is_finished() || self.last.elapsed() >= self.every))
    }

    /// Takes a checkpoint of `run`, all of whose results so far have been written. It is stored in the background.
    pub fn commit(&mut self, run: &Run) -> Result<()> {
        self.wait()?;
        let finished = run.is_sound() && run.is_finished();
        let saved = if finished { Saved::Finished(run.counts()) } else { Saved::Running(run.save()?) };
        // A job without results still tells its readers what the columns are.
        if let (Saved::Finished(Counts { rows_out: 0, .. }), Some(schema)) = (&saved, run.schema()) {
            self.begin_part(&schema)?;
        }
        self.sink.take().map(Sink::finish).transpose().map_err(|error| self.in_part(error))?;
        let commit = self.keeper.prepare(saved)?;
        self.storing = Some(thread::Builder::new().spawn(|| commit.store())?);
        self.last = Instant::now();
        Ok(())
    }

    /// Returns once every checkpoint has been stored and its part published.
    pub fn wait(&mut self) -> Result<()> {
        let Some(storing) = self.storing.take() else { return Ok(()) };
        storing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    fn begin_part(&mut self, schema: &SchemaRef) -> Result<()> {
        if let (None, Some(draft), Destination::Parts { format, .. }) =
            (&self.sink, self.keeper.draft(), &self.destination)
        {
            let file = File::create_new(&draft).map_err(in_file(&draft))?;
            self.sink = Some(format.sink(file, schema, false, self.threads).map_err(|error| self.in_part(error))?);
        }
        Ok(())
    }

    fn in_part(&self, error: Error) -> Error {
        match (error, self.keeper.draft()) {
            (Error::Io(cause), Some(draft)) => in_file(&draft)(cause),
            (error, _) => error,
        }
    }
}

/// The folders stay locked until the last checkpoint is stored, and the next run may start at once.
impl Drop for Checkpointer {
    fn drop(&mut self) {
        // Only a run that is already failing gets here without having waited.
        let _ = self.storing.take().map(JoinHandle::join);
    }
}
