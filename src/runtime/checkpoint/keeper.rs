//! Keeps a job's checkpoint and its output in step.

use std::path::{Path, PathBuf};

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
    folder: Folder,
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
        Ok((Self { folder, parts }, saved))
    }

    /// Where to write the next part, if the job writes files.
    pub fn draft(&self) -> Option<PathBuf> {
        self.parts.as_ref().map(Parts::draft)
    }

    /// Stores `saved`, and publishes the draft part if there is one. The draft must be complete, and hold every result
    /// since the last commit.
    pub fn commit(&mut self, saved: Saved) -> Result<()> {
        self.parts.iter_mut().try_for_each(Parts::seal)?;
        let (mut states, finished) = match saved {
            Saved::Running(states) => (states, None),
            Saved::Finished(counts) => (Vec::new(), Some(counts)),
        };
        let own = states.push_mut(State::default());
        own.set("finished", &finished)?;
        own.set("output", &self.parts.as_ref().map(Parts::tally).unwrap_or_default())?;
        self.folder.store(&states)?;
        self.parts.iter().try_for_each(Parts::publish)
    }
}
