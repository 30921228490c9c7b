//! What a part of a running job must remember to carry on elsewhere.

use std::collections::BTreeMap;

use arrow_array::RecordBatch;
use serde::Serialize;
use serde::de::DeserializeOwned;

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
        value.ok_or_else(|| Error::Checkpoint(format!("the saved state has no readable '{name}'; it is damaged")))
    }

    pub fn append(&mut self, name: &str, batch: RecordBatch) {
        self.tables.entry(name.to_owned()).or_default().push(batch);
    }

    pub fn table(&self, name: &str) -> &[RecordBatch] {
        self.tables.get(name).map_or(&[], Vec::as_slice)
    }
}
