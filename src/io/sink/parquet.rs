//! Rows as Parquet.

use std::fs::File;
use std::io;
use std::panic::resume_unwind;
use std::sync::Arc;

use arrow_array::{ArrayRef, DictionaryArray, RecordBatch, UInt32Array};
use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef, TimeUnit};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::{Compression, Encoding};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::ColumnPath;

use super::Sink;
use crate::error::{Error, Result};
use crate::io::{conform, parallel};
use crate::keys::repeats;

/// The rows of a row group. Each thread encodes one at a time.
const ROWS: usize = 1 << 18;

pub struct ParquetSink {
    file: SerializedFileWriter<File>,
    factory: ArrowRowGroupWriterFactory,
    schema: SchemaRef,
    threads: usize,
    waiting: Vec<RecordBatch>,
    rows: usize,
    encoded: Vec<Vec<ArrowColumnChunk>>,
}

fn failure(error: ParquetError) -> Error {
    match error {
        ParquetError::External(cause) => match cause.downcast::<io::Error>() {
            Ok(cause) => Error::Io(*cause),
            Err(other) => Error::Data(other.to_string()),
        },
        other => Error::Data(format!("the results cannot be written as Parquet: {other}")),
    }
}

/// `field` in a type that Parquet has. Other programs would read these as bare numbers.
fn storable(field: &FieldRef) -> Field {
    let kind = match field.data_type() {
        DataType::Timestamp(TimeUnit::Second, zone) => DataType::Timestamp(TimeUnit::Millisecond, zone.clone()),
        DataType::Time32(TimeUnit::Second) => DataType::Time32(TimeUnit::Millisecond),
        DataType::Date64 => DataType::Date32,
        DataType::List(item) => DataType::List(storable(item).into()),
        DataType::LargeList(item) => DataType::LargeList(storable(item).into()),
        DataType::Struct(members) => DataType::Struct(members.iter().map(storable).collect()),
        other => other.clone(),
    };
    field.as_ref().clone().with_data_type(kind)
}

impl ParquetSink {
    pub fn new(file: File, schema: &SchemaRef, threads: usize) -> Result<Self> {
        let schema = Arc::new(Schema::new(Vec::from_iter(schema.fields().iter().map(storable))));
        let mut properties =
            WriterProperties::builder().set_compression(Compression::SNAPPY).set_write_batch_size(8192);
        // A dictionary of sums or times is slow to build, and rarely pays.
        for field in schema.fields().iter().filter(|field| field.data_type().is_primitive()) {
            let column = ColumnPath::new(vec![field.name().clone()]);
            if matches!(field.data_type(), DataType::Timestamp(..) | DataType::Int64) {
                properties = properties.set_column_encoding(column.clone(), Encoding::DELTA_BINARY_PACKED);
            }
            properties = properties.set_column_dictionary_enabled(column, false);
        }
        let writer = ArrowWriter::try_new(file, schema.clone(), Some(properties.build()));
        let (file, factory) = writer.and_then(ArrowWriter::into_serialized_writer).map_err(failure)?;
        Ok(Self { file, factory, schema, threads, waiting: Vec::new(), rows: 0, encoded: Vec::new() })
    }

    /// Encodes the waiting rows: `all` of them, or as many whole row groups as keep every thread busy. Those encoded last
    /// time are written meanwhile.
    fn drain(&mut self, all: bool) -> Result<()> {
        let mut groups = parallel::groups(&self.waiting, ROWS);
        let ready = if all { groups.len() } else { self.rows / ROWS / self.threads * self.threads };
        self.waiting = groups.split_off(ready).concat();
        self.rows = self.rows.saturating_sub(ready * ROWS);
        let Self { file, factory, schema, encoded, .. } = self;
        let numbered = groups.into_iter().zip(file.flushed_row_groups().len() + encoded.len()..).collect();
        let (written, next) = std::thread::scope(|scope| {
            let writer = (!encoded.is_empty())
                .then(|| scope.spawn(|| encoded.drain(..).try_for_each(|group| append(file, group))));
            let next = parallel::map(numbered, self.threads, |(rows, number)| {
                encode(factory, schema, number, &rows).map_err(failure)
            });
            (writer.map(|writer| writer.join().unwrap_or_else(|panic| resume_unwind(panic))), next)
        });
        written.transpose().map_err(failure)?;
        self.encoded = next?;
        Ok(())
    }
}

fn encode(
    factory: &ArrowRowGroupWriterFactory,
    schema: &Schema,
    number: usize,
    group: &[RecordBatch],
) -> Result<Vec<ArrowColumnChunk>, ParquetError> {
    let mut writers = factory.create_column_writers(number)?;
    for batch in group {
        let mut writers = writers.iter_mut();
        for (field, array) in schema.fields().iter().zip(batch.columns()) {
            compute_leaves(field, &coded(array).unwrap_or_else(|| array.clone()))?
                .iter()
                .zip(&mut writers)
                .try_for_each(|(leaf, it)| it.write(leaf))?;
        }
    }
    writers.into_iter().map(|writer| writer.close()).collect()
}

/// Text that repeats itself, as a dictionary. The key table finds its values several times faster than the library.
fn coded(array: &ArrayRef) -> Option<ArrayRef> {
    let (ids, values, codec) = Some(array).filter(|array| array.data_type().is_string()).and_then(repeats)?;
    let (ids, values) = (UInt32Array::new(ids.into(), array.nulls().cloned()), codec.decode(&values).ok()?.pop()?);
    Some(Arc::new(DictionaryArray::try_new(ids, values).ok()?))
}

fn append(file: &mut SerializedFileWriter<File>, chunks: Vec<ArrowColumnChunk>) -> Result<(), ParquetError> {
    let mut group = file.next_row_group()?;
    chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
    group.close().map(drop)
}

impl Sink for ParquetSink {
    fn write(&mut self, batches: &[RecordBatch]) -> Result<()> {
        // A user's function may widen its results, which a file that has begun cannot follow.
        for batch in batches.iter().filter(|batch| batch.num_rows() > 0) {
            self.waiting.push(conform(batch.clone(), &self.schema)?);
        }
        self.rows += batches.iter().map(RecordBatch::num_rows).sum::<usize>();
        if self.rows >= 2 * ROWS * self.threads { self.drain(false) } else { Ok(()) }
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.drain(true)?;
        self.encoded.drain(..).try_for_each(|group| append(&mut self.file, group)).map_err(failure)?;
        self.file.finish().map(drop).map_err(failure)
    }
}
