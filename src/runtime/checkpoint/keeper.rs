//! Keeps a job's checkpoint and its output in step.

use std::path::Path;

use super::folder::Folder;
use super::parts::{Parts, Tally};
use crate::bail;
use crate::error::Result;
use crate::flow::State;

/// Where a job's part files go.
#[derive(Clone, Copy)]
pub struct PartsAt<'a> {
    pub folder: &'a Path,
    pub extension: &'a str,
}

/// How far an earlier run came.
pub enum Earlier {
    NeverSaved,
    Stopped(Vec<State>),
    Finished,
}

/// A checkpoint folder, and the folder of part files that it covers, if any. After an error it must be opened again.
pub struct Keeper {
    folder: Folder,
    parts: Option<Parts>,
}

impl Keeper {
    /// Takes both folders over, and finishes or undoes what a crash interrupted.
    pub fn open(path: &Path, job: Vec<String>, output: Option<PartsAt>) -> Result<(Self, Earlier)> {
        let folder = Folder::open(path, job)?;
        let mut states = folder.load()?.unwrap_or_default();
        let (earlier, tally) = match states.pop() {
            Some(own) if own.get("finished")? => (Earlier::Finished, own.get("output")?),
            Some(own) => (Earlier::Stopped(states), own.get("output")?),
            None => (Earlier::NeverSaved, Tally::default()),
        };
        if output.is_some_and(|output| output.folder.canonicalize().is_ok_and(|output| output == folder.path())) {
            bail!(Checkpoint, "the checkpoint and the output cannot share '{}'; give each a folder", path.display())
        }
        let parts = output.map(|output| Parts::open(output.folder, output.extension, &tally)).transpose()?;
        Ok((Self { folder, parts }, earlier))
    }

    pub fn parts(&self) -> Option<&Parts> {
        self.parts.as_ref()
    }

    /// Stores `states`, or with `None` the fact that the job has finished, and publishes the draft part, if there is
    /// one. The draft must be complete, and hold every result since the last commit.
    pub fn commit(&mut self, states: Option<Vec<State>>) -> Result<()> {
        self.parts.iter_mut().try_for_each(Parts::seal)?;
        let mut own = State::default();
        own.set("finished", &states.is_none())?;
        own.set("output", &self.parts.as_ref().map(Parts::tally).unwrap_or_default())?;
        let mut states = states.unwrap_or_default();
        states.push(own);
        self.folder.store(&states)?;
        self.parts.iter().try_for_each(Parts::publish)
    }
}
