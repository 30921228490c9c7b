//! Batches in memory as a source.

use std::sync::Arc;
use std::time::Duration;

use arrow_array::{RecordBatch, UInt64Array};
use arrow_schema::SchemaRef;
use arrow_select::concat::concat_batches;
use arrow_select::take::take_record_batch;

use super::sink::{Style, lines};
use super::{Decoded, Extent, Poll, Reader, Request, Source};
use crate::bail;
use crate::error::Result;
use crate::flow::{Origin, State};

/// Batches shorter than this cost more to run one by one than to copy together.
const SMALL: usize = 2048;
/// A checkpoint knows its table by at most this many rows.
const SAMPLE: usize = 4096;

#[derive(Clone)]
pub struct Table {
    schema: SchemaRef,
    batches: Arc<[RecordBatch]>,
}

impl Table {
    pub const NAME: &str = "the table";

    pub fn new(schema: SchemaRef, batches: impl IntoIterator<Item = RecordBatch>) -> Self {
        Self { schema, batches: batches.into_iter().filter(|batch| batch.num_rows() > 0).collect() }
    }

    /// A checksum of evenly spaced rows. It sums their text, which does not depend on how they are laid out.
    fn sample_sum(&self) -> Result<u32> {
        let step = self.batches.iter().map(RecordBatch::num_rows).sum::<usize>().div_ceil(SAMPLE).max(1);
        let (mut text, mut before) = (Vec::new(), 0_usize);
        for batch in self.batches.iter() {
            let rows = (before.next_multiple_of(step) - before..batch.num_rows()).step_by(step);
            let rows: UInt64Array = rows.map(|row| row as u64).collect();
            lines(&take_record_batch(batch, &rows)?, Style::Flink, &mut text)?;
            before += batch.num_rows();
        }
        Ok(crc32fast::hash(&text))
    }
}

impl Source for Table {
    fn name(&self) -> String {
        Self::NAME.into()
    }

    fn describe(&self) -> String {
        let names: Vec<_> = self.schema.fields().iter().map(|field| field.name().as_str()).collect();
        format!("stream({})", names.join(", "))
    }

    fn extent(&self) -> Extent {
        Extent::Stored
    }

    fn schema(&self) -> Result<Option<SchemaRef>> {
        Ok(Some(self.schema.clone()))
    }

    fn open(&self, request: &Request) -> Result<Box<dyn Reader>> {
        let total: usize = self.batches.iter().map(RecordBatch::num_rows).sum();
        // A table of middling size is still shared among the threads.
        let morsel_rows = request.morsel_rows.min(total.div_ceil(2 * request.threads).max(16 * SMALL)).max(1);
        let mut reader = TableReader { table: self.clone(), morsel_rows, total, done: 0, batch: 0, offset: 0 };
        if let Some(position) = request.position {
            let (done, saved_total): (usize, usize) = position.get("rows")?;
            if saved_total != total || done > total {
                bail!(
                    Checkpoint,
                    "the table had {saved_total} rows when the checkpoint was taken, and now has {total}; \
                     pass the same table, or use a new checkpoint folder"
                );
            }
            if position.get::<u32>("sample")? != self.sample_sum()? {
                bail!(
                    Checkpoint,
                    "the table's rows have changed since the checkpoint was taken; \
                     pass the same table, or use a new checkpoint folder"
                );
            }
            while reader.done < done {
                reader.take(done - reader.done);
            }
        }
        Ok(Box::new(reader))
    }
}

struct TableReader {
    table: Table,
    morsel_rows: usize,
    total: usize,
    done: usize,
    batch: usize,
    offset: usize,
}

impl TableReader {
    /// Up to `rows` rows of the current batch.
    fn take(&mut self, rows: usize) -> RecordBatch {
        let batch = &self.table.batches[self.batch];
        let slice = batch.slice(self.offset, rows.min(batch.num_rows() - self.offset));
        self.done += slice.num_rows();
        self.offset += slice.num_rows();
        if self.offset == batch.num_rows() {
            (self.batch, self.offset) = (self.batch + 1, 0);
        }
        slice
    }

    fn next_is_small(&self) -> bool {
        self.table.batches.get(self.batch).is_some_and(|batch| batch.num_rows() < SMALL)
    }
}

impl Reader for TableReader {
    fn schema(&self) -> Option<SchemaRef> {
        Some(self.table.schema.clone())
    }

    fn poll(&mut self, _patience: Duration) -> Result<Poll> {
        if self.done == self.total {
            return Ok(Poll::Ended);
        }
        let (start, gathering) = (self.done, self.next_is_small());
        let mut slices = vec![self.take(self.morsel_rows)];
        while gathering && self.next_is_small() && self.done - start < self.morsel_rows {
            slices.push(self.take(self.morsel_rows - (self.done - start)));
        }
        let schema = self.table.schema.clone();
        Ok(Poll::Ready(Box::new(move || {
            let batch = if slices.len() == 1 { slices.remove(0) } else { concat_batches(&schema, &slices)? };
            Ok(Decoded::whole(batch, Origin::rows(Table::NAME, start as u64)))
        })))
    }

    fn position(&self) -> Result<State> {
        let mut state = State::default();
        state.set("rows", &(self.done, self.total))?;
        state.set("sample", &self.table.sample_sum()?)?;
        Ok(state)
    }

    fn progress(&self) -> Option<f64> {
        Some(self.done as f64 / self.total.max(1) as f64)
    }
}
