//! Rows with their event times and watermarks.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions, UInt32Array};
use arrow_buffer::{BooleanBuffer, ScalarBuffer};
use arrow_cast::display::array_value_to_string;
use arrow_schema::{DataType, Schema, SchemaRef};
use arrow_select::dictionary::garbage_collect_any_dictionary;
use arrow_select::take::take_record_batch;

use super::{BadRow, Marks, Origin, set_rows};
use crate::error::Result;

/// Consecutive rows of a stream. One with no rows only moves the watermark, and its schema means nothing.
#[derive(Clone, Debug)]
pub struct Chunk {
    pub batch: RecordBatch,
    /// Each row's event time, whether or not a column shows it. Empty if the stream has none.
    pub times: ScalarBuffer<i64>,
    pub marks: Marks,
    /// Known until a step makes new rows.
    pub origin: Option<Origin>,
    /// Whether the stream has been silent for so long that it should hold no other back.
    pub idle: bool,
    /// If set, the other rows have been filtered out. Only a step that [asks](super::Masks) meets this.
    pub mask: Option<BooleanBuffer>,
}

impl Chunk {
    /// Rows that have no event time yet.
    pub fn untimed(batch: RecordBatch, origin: Option<Origin>) -> Self {
        Self { origin, ..Self::new(batch, Vec::new(), Marks::default()) }
    }

    pub fn new(batch: RecordBatch, times: impl Into<ScalarBuffer<i64>>, marks: Marks) -> Self {
        Self { batch, times: times.into(), marks, origin: None, idle: false, mask: None }
    }

    /// No rows, and the watermark at `mark`.
    pub fn watermark(mark: i64) -> Self {
        static NOTHING: LazyLock<Chunk> =
            LazyLock::new(|| Chunk::untimed(RecordBatch::new_empty(Schema::empty().into()), None));
        Self { marks: Marks::level(mark, mark), ..NOTHING.clone() }
    }

    pub fn len(&self) -> usize {
        self.batch.num_rows()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The rows at `rows`, which ascend and may repeat.
    pub fn take(&self, rows: &[u32]) -> Result<Self> {
        let batch = match self.batch.num_columns() {
            0 => batch_of(self.batch.schema(), Vec::new(), rows.len())?,
            _ => take_record_batch(&self.batch, &UInt32Array::from(rows.to_vec()))?,
        };
        Ok(self.derive(batch, rows))
    }

    /// The rows that its mask, if any, keeps.
    pub fn unmasked_rows(&self) -> Vec<u32> {
        self.mask.as_ref().map_or_else(|| (0..self.len() as u32).collect(), set_rows)
    }

    /// Only those rows, with no mask.
    pub fn unmasked(self) -> Result<Self> {
        if self.mask.is_some() { self.take(&self.unmasked_rows()) } else { Ok(self) }
    }

    /// The same rows, holding on to no other rows' values, so that they are cheap to send.
    pub fn detached(self) -> Result<Self> {
        let chunk = self.unmasked()?;
        let columns = chunk.batch.columns().iter().map(|column| -> Result<ArrayRef> {
            Ok(match column.data_type() {
                DataType::Dictionary(..) => garbage_collect_any_dictionary(column.as_any_dictionary())?,
                DataType::Utf8View => Arc::new(column.as_string_view().gc()),
                DataType::BinaryView => Arc::new(column.as_binary_view().gc()),
                _ => column.clone(),
            })
        });
        Ok(Self { batch: batch_of(chunk.batch.schema(), columns.collect::<Result<_>>()?, chunk.len())?, ..chunk })
    }

    /// Some consecutive rows, without a copy.
    pub fn slice(&self, rows: Range<usize>) -> Self {
        Self {
            batch: self.batch.slice(rows.start, rows.len()),
            times: if self.times.is_empty() { self.times.clone() } else { self.times.slice(rows.start, rows.len()) },
            marks: self.marks.slice(rows.clone(), self.len()),
            origin: self.origin.as_ref().map(|origin| origin.slice(rows.clone())),
            idle: self.idle,
            mask: self.mask.as_ref().map(|mask| mask.slice(rows.start, rows.len())),
        }
    }

    /// New rows, each in the place of the row of this chunk that `parents` names. Parents ascend and may repeat.
    pub fn derive(&self, batch: RecordBatch, parents: &[u32]) -> Self {
        let timed = if self.times.is_empty() { &[] } else { parents };
        Self {
            batch,
            times: timed.iter().map(|&row| self.times[row as usize]).collect::<Vec<_>>().into(),
            marks: self.marks.take(parents),
            origin: self.origin.as_ref().map(|origin| origin.take(parents)),
            idle: self.idle,
            mask: None,
        }
    }

    /// Describes `row` as bad because of its value in `column`.
    pub fn bad_row(&self, row: usize, column: usize, reason: String) -> BadRow {
        let text = |array: &ArrayRef| array_value_to_string(array, row).unwrap_or_else(|error| error.to_string());
        let fields = self.batch.schema_ref().fields();
        let cells =
            fields.iter().zip(self.batch.columns()).map(|(field, array)| format!("{}={}", field.name(), text(array)));
        let values = self.batch.column(column);
        BadRow {
            source: self.origin.as_ref().map_or_else(|| "a computed row".into(), |origin| origin.source.to_string()),
            counts: self.origin.as_ref().map_or("", |origin| origin.counts),
            line: self.origin.as_ref().map(|origin| origin.number(row)),
            column: Some(fields[column].name().clone()),
            value: values.is_valid(row).then(|| text(values)),
            reason,
            row: cells.collect::<Vec<_>>().join(", "),
        }
    }
}

/// A batch of `rows` rows, even if it has no columns.
pub fn batch_of(schema: SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    Ok(RecordBatch::try_new_with_options(schema, columns, &RecordBatchOptions::new().with_row_count(Some(rows)))?)
}
