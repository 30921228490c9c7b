//! The bytes of a checkpoint.
//!
//! | Part | Holds |
//! | --- | --- |
//! | 8 bytes | `EBBTIDE\n` |
//! | 4 bytes | The format's version, little-endian |
//! | Contents | In postcard: the job, each state's values, and the name of each Arrow stream to come |
//! | Streams | Arrow IPC, one for each run of batches that share a table and a schema |
//! | 4 bytes | The CRC-32 of all that went before, little-endian |
//!
//! Every version must keep the first two parts and the last, so that damage is never mistaken for a newer format.

use std::collections::BTreeMap;
use std::io::{self, Write};

use arrow_array::RecordBatch;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use serde::{Deserialize, Serialize};

use crate::bail;
use crate::error::{Error, Result};
use crate::flow::State;

const MAGIC: &[u8; 8] = b"EBBTIDE\n";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Contents {
    job: Vec<String>,
    values: Vec<BTreeMap<String, Vec<u8>>>,
    /// The state and table that each stream belongs to.
    streams: Vec<(usize, String)>,
}

/// Writes the states of the job that `job` describes.
pub fn write(job: &[String], states: &[State], into: impl Write) -> Result<()> {
    let mut streams = Vec::new();
    let mut runs: Vec<&[RecordBatch]> = Vec::new();
    for (index, state) in states.iter().enumerate() {
        for (name, batches) in &state.tables {
            runs.extend(batches.chunk_by(|a, b| a.schema_ref() == b.schema_ref()));
            streams.resize(runs.len(), (index, name.clone()));
        }
    }
    let contents = Contents { job: job.to_vec(), values: states.iter().map(|s| s.values.clone()).collect(), streams };
    let mut out = Summing { into, sum: crc32fast::Hasher::new() };
    out.write_all(MAGIC)?;
    out.write_all(&VERSION.to_le_bytes())?;
    out.write_all(&postcard::to_stdvec(&contents).map_err(io::Error::other)?)?;
    for run in runs {
        let mut stream = StreamWriter::try_new(&mut out, run[0].schema_ref())?;
        run.iter().try_for_each(|batch| stream.write(batch))?;
        stream.finish()?;
    }
    Ok(out.into.write_all(&out.sum.finalize().to_le_bytes())?)
}

/// The states in `bytes`, if they are whole and belong to `job`. An error's text continues "the checkpoint ...".
pub fn read(job: &[String], bytes: &[u8]) -> Result<Vec<State>> {
    let Some(rest) = bytes.strip_prefix(MAGIC) else { bail!(Checkpoint, "is damaged, or was not made by ebbtide") };
    let (version, rest) = rest.split_first_chunk().ok_or_else(damaged)?;
    let (body, sum) = rest.split_last_chunk().ok_or_else(damaged)?;
    if crc32fast::hash(&bytes[..bytes.len() - sum.len()]).to_le_bytes() != *sum {
        return Err(damaged());
    }
    let version = u32::from_le_bytes(*version);
    if version != VERSION {
        bail!(Checkpoint, "has format {version} and this release reads format {VERSION}, so it needs a newer ebbtide")
    }
    let (contents, mut body) = postcard::take_from_bytes::<Contents>(body).map_err(|_| damaged())?;
    require_same(&contents.job, job)?;
    let mut states: Vec<_> = contents.values.into_iter().map(|values| State { values, ..State::default() }).collect();
    for (index, name) in contents.streams {
        let state = states.get_mut(index).ok_or_else(damaged)?;
        for batch in StreamReader::try_new(&mut body, None).map_err(|_| damaged())? {
            state.append(&name, batch.map_err(|_| damaged())?);
        }
    }
    Ok(states)
}

fn damaged() -> Error {
    Error::Checkpoint("is damaged: it was cut short or changed after it was written".to_owned())
}

/// Names the first step that differs.
fn require_same(saved: &[String], job: &[String]) -> Result<()> {
    let same = saved.iter().zip(job).take_while(|(a, b)| a == b).count();
    let show = |steps: &[String]| steps.get(same).map_or("no more steps".to_owned(), |step| format!("`{step}`"));
    if saved != job {
        bail!(Checkpoint, "belongs to a different job: it has {} where this job has {}", show(saved), show(job))
    }
    Ok(())
}

struct Summing<W> {
    into: W,
    sum: crc32fast::Hasher,
}

impl<W: Write> Write for Summing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.into.write(bytes)?;
        self.sum.update(&bytes[..written]);
        Ok(written)
    }

    /// Arrow flushes after each stream, but only the whole is worth a wait for the disk.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
