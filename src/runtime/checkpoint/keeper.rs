//! Keeps a job's checkpoint and its output in step.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::folder::Folder;
use super::parts::{Parts, Tally};
use crate::bail;
use crate::error::Result;
use crate::flow::State;
use crate::runtime::Counts;

/// Where a job's part files go.
#[derive(Clone, Copy)]
pub struct PartsAt<'a> {
    pub folder: &'a Path,
    pub extension: &'a str,
}

/// How far a job has come.
pub enum Saved {
    Running(Vec<State>),
    Finished(Counts),
}

/// A checkpoint folder, and the folder of part files that it covers, if any. After an error it must be opened again.
pub struct Keeper {
    folder: Arc<Folder>,
    parts: Option<Parts>,
}

impl Keeper {
    /// Takes both folders over, and finishes or undoes what a crash interrupted.
    pub fn open(path: &Path, job: Vec<String>, output: Option<PartsAt>) -> Result<(Self, Option<Saved>)> {
        let folder = Folder::open(path, job)?;
        let mut states = folder.load()?.unwrap_or_default();
        let (saved, tally) = match states.pop() {
            Some(own) => {
                let finished: Option<Counts> = own.get("finished")?;
                (Some(finished.map_or(Saved::Running(states), Saved::Finished)), own.get("output")?)
            }
            None => (None, Tally::default()),
        };
        if output.is_some_and(|output| output.folder.canonicalize().is_ok_and(|output| output == folder.path())) {
            bail!(Checkpoint, "the checkpoint and the output cannot share '{}'; give each a folder", path.display())
        }
        let parts = output.map(|output| Parts::open(output.folder, output.extension, &tally)).transpose()?;
        Ok((Self { folder: folder.into(), parts }, saved))
    }

    /// Where to write the next part, if the job writes files.
    pub fn draft(&self) -> Option<PathBuf> {
        self.parts.as_ref().map(Parts::draft)
    }

    /// Counts the draft part, if there is one, so that the next can be begun at once. The draft must be complete, and
    /// hold every result since the last commit, which must have been stored.
    pub fn prepare(&mut self, saved: Saved) -> Result<Commit> {
        self.parts.iter_mut().try_for_each(Parts::count_draft)?;
        let (mut states, finished) = match saved {
            Saved::Running(states) => (states, None),
            Saved::Finished(counts) => (Vec::new(), Some(counts)),
        };
        let own = states.push_mut(State::default());
        own.set("finished", &finished)?;
        own.set("output", &self.parts.as_ref().map(Parts::tally).unwrap_or_default())?;
        Ok(Commit { folder: self.folder.clone(), parts: self.parts.clone(), states })
    }
}

/// A checkpoint that has yet to reach the disk. Any thread may take it there.
pub struct Commit {
    folder: Arc<Folder>,
    parts: Option<Parts>,
    states: Vec<State>,
}

impl Commit {
    pub fn store(self) -> Result<()> {
        self.parts.iter().try_for_each(Parts::sync)?;
        self.folder.store(&self.states)?;
        self.parts.iter().try_for_each(Parts::publish)
    }
}
