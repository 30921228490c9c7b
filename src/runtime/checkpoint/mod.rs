//! Saving a running job, so that it can carry on after a crash or in another process.

mod checkpointer;
mod container;
mod disk;
mod folder;
mod keeper;
mod parts;
#[cfg(test)]
mod tests;

pub use checkpointer::{Checkpointer, Destination};

use crate::error::{Error, Result};
use crate::flow::State;

/// The states of the job that `job` describes, as bytes for [`thaw`].
pub fn freeze(job: &[String], states: &[State]) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    container::write(job, states, &mut bytes)?;
    Ok(bytes)
}

/// The states that [`freeze`] was given, if `bytes` are whole and were made for the same job.
pub fn thaw(job: &[String], bytes: &[u8]) -> Result<Vec<State>> {
    container::read(job, bytes).map_err(|why| {
        Error::Checkpoint(format!("the snapshot {why}. Pass what this job's snapshot() gave, or none to start afresh"))
    })
}
