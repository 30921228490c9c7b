//! A folder of output files, each of which appears whole, and only once a checkpoint covers it.
//!
//! A part is written under a hidden name and synced; then the checkpoint that counts it is stored; then it is renamed.
//! After a crash, a hidden part that the checkpoint counts is renamed, and one that it does not count is removed.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::disk;
use crate::bail;
use crate::error::Result;

/// What a checkpoint remembers of the output.
#[derive(Default, Serialize, Deserialize)]
pub struct Tally {
    parts: u64,
    folder: String,
}

pub struct Parts {
    folder: PathBuf,
    extension: String,
    /// How many parts are complete.
    count: u64,
    _lock: Option<File>,
}

impl Parts {
    /// Brings `folder` to the state that `tally` records.
    pub fn open(folder: &Path, extension: &str, tally: &Tally) -> Result<Self> {
        let shown = folder.display();
        if folder.is_file() {
            bail!(Checkpoint, "with checkpoint=, output goes to a folder of part files, but '{shown}' is a file")
        }
        disk::make_folder(folder)?;
        // A lock file would confuse the folder's readers, and only Unix can lock a folder itself.
        let lock = cfg!(unix).then(|| disk::at(folder, || File::open(folder))).transpose()?;
        lock.iter().try_for_each(|lock| disk::lock(lock, folder))?;
        let parts =
            Self { folder: folder.canonicalize()?, extension: extension.into(), count: tally.parts, _lock: lock };
        for entry in disk::at(folder, || fs::read_dir(folder))? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            if number_of(&name).is_some_and(|number| number >= tally.parts) {
                bail!(
                    Checkpoint,
                    "'{shown}' already holds {name}, which the checkpoint does not cover, so rows would be repeated; \
                     use the checkpoint folder that it was written with, or an empty output folder"
                )
            }
        }
        parts.publish()?;
        // The last run may have died between a rename and its sync.
        disk::sync_folder(folder)?;
        // Readers may take parts away, so the last is only looked for to recognise a folder that has been moved.
        if let Some(last) = tally.parts.checked_sub(1)
            && parts.tally().folder != tally.folder
            && !folder.join(parts.name(last)).exists()
        {
            let earlier = &tally.folder;
            bail!(Checkpoint, "this job has been writing to '{earlier}', not '{shown}'; write there, or move its parts")
        }
        if parts.is_drafted()? {
            disk::at(folder, || fs::remove_file(parts.draft()))?;
        }
        Ok(parts)
    }

    /// Where to write the next part.
    pub fn draft(&self) -> PathBuf {
        self.folder.join(self.hidden_name(self.count))
    }

    fn is_drafted(&self) -> Result<bool> {
        Ok(self.draft().try_exists()?)
    }

    /// Makes the draft durable and counts it, if there is one.
    pub fn seal(&mut self) -> Result<()> {
        if self.is_drafted()? {
            disk::sync_file(&self.draft())?;
            disk::sync_folder(&self.folder)?;
            self.count += 1;
        }
        Ok(())
    }

    pub fn tally(&self) -> Tally {
        Tally { parts: self.count, folder: self.folder.to_string_lossy().into_owned() }
    }

    /// Shows the last sealed part, once a stored checkpoint counts it.
    pub fn publish(&self) -> Result<()> {
        if let Some(last) = self.count.checked_sub(1)
            && self.folder.join(self.hidden_name(last)).try_exists()?
        {
            disk::rename(&self.folder, &self.hidden_name(last), &self.name(last))?;
        }
        Ok(())
    }

    /// Names sort in the order of writing.
    fn name(&self, number: u64) -> String {
        format!("part-{number:010}.{}", self.extension)
    }

    fn hidden_name(&self, number: u64) -> String {
        format!(".{}.draft", self.name(number))
    }
}

fn number_of(name: &str) -> Option<u64> {
    name.strip_prefix("part-")?.split_once('.')?.0.parse().ok()
}
