//! An expression that is ready to run.

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::Field;

use crate::error::Result;

#[derive(Clone, Debug)]
pub struct Typed {
    pub(super) field: Field,
    pub(super) index: usize,
}

impl Typed {
    pub fn field(&self) -> &Field {
        &self.field
    }

    /// A value for each row of `batch`.
    pub fn eval(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        Ok(batch.column(self.index).clone())
    }
}
