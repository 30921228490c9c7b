//! Writing results.

mod cells;
mod moment;
mod output;
mod parquet;
mod text;

use std::fs::File;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;

pub use self::cells::Style;
pub use self::output::Output;
pub use self::text::lines;
use crate::error::Result;

/// Encodes batches of one schema into one file.
pub trait Sink: Send {
    fn write(&mut self, batches: &[RecordBatch]) -> Result<()>;

    /// Completes the file. It is not synced.
    fn finish(self: Box<Self>) -> Result<()>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileFormat {
    Csv { escape_formulas: bool },
    Jsonl,
    Parquet,
}

impl FileFormat {
    pub fn extension(self) -> &'static str {
        match self {
            Self::Csv { .. } => "csv",
            Self::Jsonl => "jsonl",
            Self::Parquet => "parquet",
        }
    }

    /// Starts `file`. Text is in it when each `write` returns, and is compressed with `gzip`.
    pub fn sink(self, file: File, schema: &SchemaRef, gzip: bool, threads: usize) -> Result<Box<dyn Sink>> {
        let style = match self {
            Self::Csv { escape_formulas } => Style::Csv { escape_formulas },
            Self::Jsonl => Style::Json,
            Self::Parquet => return Ok(Box::new(parquet::ParquetSink::new(file, schema, threads)?)),
        };
        Ok(Box::new(text::TextSink::new(file, schema, style, gzip, threads)?))
    }
}
