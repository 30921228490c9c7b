//! What a part of a running job must remember to carry on elsewhere.

use std::collections::BTreeMap;

use arrow_array::RecordBatch;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Chunk, Marks};
use crate::error::{Error, Result};

/// Named Arrow tables, and named small values beside them.
#[derive(Clone, Debug, Default)]
pub struct State {
    pub tables: BTreeMap<String, Vec<RecordBatch>>,
    pub values: BTreeMap<String, Vec<u8>>,
}

impl State {
    pub fn set(&mut self, name: &str, value: &impl Serialize) -> Result<()> {
        let bytes =
            postcard::to_stdvec(value).map_err(|error| Error::Checkpoint(format!("cannot save {name}: {error}")))?;
        self.values.insert(name.to_owned(), bytes);
        Ok(())
    }

    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let value = self.values.get(name).and_then(|bytes| postcard::from_bytes(bytes).ok());
        value.ok_or_else(|| damaged(name))
    }

    pub fn append(&mut self, name: &str, batch: RecordBatch) {
        self.tables.entry(name.to_owned()).or_default().push(batch);
    }

    /// Saves whole chunks, with their times and watermarks.
    pub fn set_chunks(&mut self, name: &str, chunks: &[Chunk]) -> Result<()> {
        let timed = chunks.iter().map(|chunk| {
            let marks: Vec<_> = (0..chunk.len()).map(|row| chunk.marks.at(row)).collect();
            (&chunk.times[..], marks, chunk.marks.end())
        });
        chunks.iter().filter(|chunk| !chunk.is_empty()).for_each(|chunk| self.append(name, chunk.batch.clone()));
        if chunks.is_empty() { Ok(()) } else { self.set(name, &timed.collect::<Vec<_>>()) }
    }

    pub fn chunks(&self, name: &str) -> Result<Vec<Chunk>> {
        let timed: Vec<(Vec<i64>, Vec<i64>, i64)> =
            if self.values.contains_key(name) { self.get(name)? } else { Vec::new() };
        let mut batches = self.table(name).iter();
        let chunks = timed.into_iter().map(|(times, marks, end)| match marks.first().and_then(|_| batches.next()) {
            Some(batch) if [times.len(), marks.len()] != [batch.num_rows(); 2] => Err(damaged(name)),
            Some(batch) => Ok(Chunk::new(batch.clone(), times, Marks::explicit(marks, end))),
            None => Ok(Chunk::watermark(end)),
        });
        chunks.collect()
    }

    /// Takes in all of `inner`, under `name`.
    pub fn nest(&mut self, name: &str, inner: Self) {
        self.tables.extend(inner.tables.into_iter().map(|(key, table)| (format!("{name}/{key}"), table)));
        self.values.extend(inner.values.into_iter().map(|(key, value)| (format!("{name}/{key}"), value)));
    }

    /// What was [nested](Self::nest) under `name`.
    pub fn inner(&self, name: &str) -> Self {
        fn under<T: Clone>(items: &BTreeMap<String, T>, name: &str) -> BTreeMap<String, T> {
            items
                .iter()
                .filter_map(|(key, item)| Some((key.strip_prefix(name)?.strip_prefix('/')?.to_owned(), item.clone())))
                .collect()
        }
        Self { tables: under(&self.tables, name), values: under(&self.values, name) }
    }

    pub fn table(&self, name: &str) -> &[RecordBatch] {
        self.tables.get(name).map_or(&[], Vec::as_slice)
    }
}

fn damaged(name: &str) -> Error {
    Error::Checkpoint(format!("the saved state has no readable '{name}'; it is damaged"))
}
