//! Where a run without checkpoints puts its results.
//!
//! A bounded run writes a hidden file beside the target, and renames it at the end. A live run writes text straight to
//! the target. A Parquet file cannot be read until it is complete, so a live run writes a folder of them.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use tempfile::TempPath;

use super::{FileFormat, Sink};
use crate::error::{Error, Result, in_file};
use crate::io::paths::is_gzip;

/// A live run completes at most one Parquet file in this time.
const BETWEEN_PARTS: Duration = Duration::from_secs(1);

/// If it is dropped unfinished, the hidden file is removed.
pub struct Output {
    path: PathBuf,
    format: FileFormat,
    threads: usize,
    /// The file for the next rows, until their schema is known.
    blank: Option<File>,
    sink: Option<Box<dyn Sink>>,
    /// The hidden file, and the name that it will take.
    draft: Option<(TempPath, PathBuf)>,
    /// How many part files are complete, and when the next may be.
    parts: Option<(u64, Instant)>,
    live: bool,
}

impl Output {
    /// Fails at once if `path` cannot be written.
    pub fn create(path: &Path, format: FileFormat, live: bool, threads: usize) -> Result<Self> {
        let (path, threads) = (path.to_owned(), threads.max(1));
        let mut output = Self { path, format, threads, blank: None, sink: None, draft: None, parts: None, live };
        output.prepare().map_err(in_file(&output.path))?;
        Ok(output)
    }

    fn prepare(&mut self) -> io::Result<()> {
        if self.live && self.format == FileFormat::Parquet {
            if self.path.is_file() || self.path.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
                let why = "a live stream writes Parquet to a folder of part files; name a new or empty one";
                return Err(io::Error::new(io::ErrorKind::AlreadyExists, why));
            }
            self.parts = Some((0, Instant::now()));
            return fs::create_dir_all(&self.path);
        }
        // A device or a pipe cannot be replaced. A live run empties its file only once it has something to put there.
        let special = self.path.metadata().is_ok_and(|target| !target.is_file());
        self.blank = Some(match special || self.live {
            true => File::options().write(true).create(true).truncate(false).open(&self.path)?,
            false => self.draft(self.path.canonicalize().unwrap_or_else(|_| self.path.clone()))?,
        });
        Ok(())
    }

    fn draft(&mut self, target: PathBuf) -> io::Result<File> {
        let folder = target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let draft =
            tempfile::Builder::new().prefix(".").suffix(".draft").make_in(folder, |path| File::create_new(path))?;
        if let Ok(replaced) = target.metadata() {
            // Renaming would replace even a file that is read-only.
            File::options().write(true).open(&target)?;
            draft.as_file().set_permissions(replaced.permissions())?;
        }
        let (file, hidden) = draft.into_parts();
        self.draft = Some((hidden, target));
        Ok(file)
    }

    /// Takes the results of a moment, even if there are none.
    pub fn write(&mut self, batches: &[RecordBatch]) -> Result<()> {
        self.naming_the_file(|output| {
            if let Some(first) = batches.iter().find(|batch| batch.num_rows() > 0) {
                output.sink(first.schema_ref())?.write(batches)?;
            }
            if output.parts.is_some_and(|(_, due)| Instant::now() >= due) { output.complete() } else { Ok(()) }
        })
    }

    /// Completes the output. If there were no rows, it has the columns of `schema`.
    pub fn finish(mut self, schema: &SchemaRef) -> Result<()> {
        self.naming_the_file(|output| {
            if output.parts.is_none_or(|(count, _)| count == 0) {
                output.sink(schema)?;
            }
            output.complete()
        })
    }

    /// Ends a run that failed or was interrupted. A live one keeps the results that it has given.
    pub fn abandon(mut self) -> Result<()> {
        if self.live { self.naming_the_file(Self::complete) } else { Ok(()) }
    }

    fn sink(&mut self, schema: &SchemaRef) -> Result<&mut Box<dyn Sink>> {
        if let Some(sink) = self.sink.take() {
            return Ok(self.sink.insert(sink));
        }
        let number = self.parts.map_or(0, |(count, _)| count);
        let file = match self.blank.take() {
            Some(file) => file,
            None => self.draft(self.path.join(format!("part-{number:010}.parquet")))?,
        };
        if self.draft.is_none() && file.metadata()?.is_file() {
            file.set_len(0)?;
        }
        Ok(self.sink.insert(self.format.sink(file, schema, is_gzip(&self.path), self.threads)?))
    }

    fn complete(&mut self) -> Result<()> {
        let Some(sink) = self.sink.take() else { return Ok(()) };
        sink.finish()?;
        self.draft.take().map(|(hidden, target)| hidden.persist(target)).transpose().map_err(io::Error::from)?;
        self.parts = self.parts.map(|(count, _)| (count + 1, Instant::now() + BETWEEN_PARTS));
        Ok(())
    }

    fn naming_the_file(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        work(self).map_err(|error| if let Error::Io(cause) = error { in_file(&self.path)(cause) } else { error })
    }
}
