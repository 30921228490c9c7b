//! A folder of output files, each of which appears whole, and only once a checkpoint covers it.
//!
//! A part is written under a hidden name and synced; then the checkpoint that counts it is stored; then it is renamed.
//! After a crash, a hidden part that the checkpoint counts is renamed, and one that it does not count is removed.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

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

#[derive(Clone)]
pub struct Parts {
    folder: PathBuf,
    extension: String,
    /// How many parts are complete.
    count: u64,
    _lock: Option<Arc<File>>,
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
        let lock = cfg!(unix).then(|| disk::at(folder, || File::open(folder).map(Arc::new))).transpose()?;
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
        // One draft may have been waiting for its checkpoint while the next was being written.
        for draft in [parts.count, parts.count + 1].map(|number| folder.join(parts.hidden_name(number))) {
            if draft.try_exists()? {
                disk::at(&draft, || fs::remove_file(&draft))?;
            }
        }
        Ok(parts)
    }

    /// Where to write the next part.
    pub fn draft(&self) -> PathBuf {
        self.folder.join(self.hidden_name(self.count))
    }

    pub fn count_draft(&mut self) -> Result<()> {
        self.count += u64::from(self.draft().try_exists()?);
        Ok(())
    }

    pub fn tally(&self) -> Tally {
        Tally { parts: self.count, folder: self.folder.to_string_lossy().into_owned() }
    }

    /// The number of the last part that has been counted, if it is still hidden.
    fn unpublished(&self) -> Result<Option<u64>> {
        let Some(last) = self.count.checked_sub(1) else { return Ok(None) };
        Ok(self.folder.join(self.hidden_name(last)).try_exists()?.then_some(last))
    }

    /// Makes the last part durable, before a checkpoint counts it.
    pub fn sync(&self) -> Result<()> {
        let Some(last) = self.unpublished()? else { return Ok(()) };
        disk::sync_file(&self.folder.join(self.hidden_name(last)))?;
        Ok(disk::sync_folder(&self.folder)?)
    }

    /// Shows the last part, once a stored checkpoint counts it.
    pub fn publish(&self) -> Result<()> {
        let Some(last) = self.unpublished()? else { return Ok(()) };
        Ok(disk::rename(&self.folder, &self.hidden_name(last), &self.name(last))?)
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
