//! The folder that holds a job's latest checkpoint.
//!
//! There is only ever one. A new one is written beside it, synced and renamed over it, so a crash leaves one or the
//! other, whole. An older one would be of no use: output that the newer one covers has already been published.

use std::fs::{self, File};
use std::io::{BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use super::{container, disk};
use crate::bail;
use crate::error::{Error, Result};
use crate::flow::State;

const LATEST: &str = "checkpoint";
const DRAFT: &str = "checkpoint.draft";
/// Empty until the first checkpoint is complete, so that a lost checkpoint is not taken for a new job.
const LOCK: &str = "lock";

pub struct Folder {
    path: PathBuf,
    job: Vec<String>,
    lock: File,
}

impl Folder {
    /// Makes the folder if need be, and keeps other runs out of it.
    pub fn open(path: &Path, job: Vec<String>) -> Result<Self> {
        if path.is_file() {
            bail!(Checkpoint, "checkpoint= takes a folder, but '{}' is a file", path.display())
        }
        disk::make_folder(path)?;
        let lock = disk::at(path, || File::options().read(true).append(true).create(true).open(path.join(LOCK)))?;
        disk::lock(&lock, path)?;
        Ok(Self { path: path.canonicalize()?, job, lock })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The latest checkpoint, or `None` if there has never been one.
    pub fn load(&self) -> Result<Option<Vec<State>>> {
        let latest = self.path.join(LATEST);
        match disk::at(&latest, || fs::read(&latest)) {
            Ok(bytes) => {
                let states = container::read(&self.job, &bytes).map_err(|why| self.refusal(why))?;
                // The run that wrote it may have died before its name was durable.
                disk::sync_folder(&self.path)?;
                Ok(Some(states))
            }
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
            Err(_) if self.is_used()? => Err(self.refusal("has been removed")),
            Err(_) => Ok(None),
        }
    }

    pub fn store(&self, states: &[State]) -> Result<()> {
        let draft = self.path.join(DRAFT);
        let mut file = BufWriter::with_capacity(1 << 16, disk::Draft::create(&draft)?);
        container::write(&self.job, states, &mut file)?;
        file.flush()?;
        drop(file);
        disk::rename(&self.path, DRAFT, LATEST)?;
        if !self.is_used()? {
            disk::at(&self.path, || (&self.lock).write_all(b"This folder holds an ebbtide checkpoint.\n"))?;
        }
        Ok(())
    }

    fn is_used(&self) -> Result<bool> {
        Ok(self.lock.metadata()?.len() > 0)
    }

    fn refusal(&self, why: impl std::fmt::Display) -> Error {
        Error::Checkpoint(format!(
            "the checkpoint in '{}' {why}. To start afresh, remove that folder and the job's output, or use new ones",
            self.path.display()
        ))
    }
}
