//! Rows as lines of text.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::sync::{Mutex, PoisonError};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use flate2::Compression;
use flate2::write::GzEncoder;

use super::{Sink, Style};
use crate::bail;
use crate::error::Result;
use crate::io::parallel;

/// Each thread encodes about this many values at a time, so that their text stays in its cache.
const CELLS: usize = 32 << 10;

/// Appends a line for each row of `batch`.
pub fn lines(batch: &RecordBatch, style: Style, out: &mut Vec<u8>) -> Result<()> {
    let mut record = style.record(batch.schema_ref().fields(), batch.columns())?;
    out.reserve(batch.num_rows() * batch.num_columns() * 16);
    for row in 0..batch.num_rows() {
        let start = out.len();
        record(row, out);
        // Readers pass over a blank line.
        if out.len() == start {
            out.extend_from_slice(b"\"\"");
        }
        out.push(b'\n');
    }
    Ok(())
}

pub struct TextSink {
    file: File,
    schema: SchemaRef,
    style: Style,
    gzip: bool,
    threads: usize,
}

impl TextSink {
    pub fn new(mut file: File, schema: &SchemaRef, style: Style, gzip: bool, threads: usize) -> Result<Self> {
        let mut header = Vec::new();
        for (field, number) in schema.fields().iter().zip(1..).filter(|_| style != Style::Json) {
            style.text(field.name().as_bytes(), &mut header);
            header.push(if number < schema.fields().len() { b',' } else { b'\n' });
        }
        file.write_all(&packed(header, gzip)?)?;
        Ok(Self { file, schema: schema.clone(), style, gzip, threads })
    }
}

/// A gzip file may be several joined end to end, so each piece is compressed alone.
fn packed(text: Vec<u8>, gzip: bool) -> Result<Vec<u8>> {
    if !gzip {
        return Ok(text);
    }
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(&text)?;
    Ok(encoder.finish()?)
}

impl Sink for TextSink {
    fn write(&mut self, batches: &[RecordBatch]) -> Result<()> {
        let fields = batches.iter().flat_map(|batch| batch.schema_ref().fields().iter().enumerate());
        let headed = |place: usize, name: &String| self.schema.fields().get(place).is_some_and(|it| it.name() == name);
        if let Some((_, new)) = fields.filter(|_| self.style != Style::Json).find(|(at, it)| !headed(*at, it.name())) {
            bail!(
                Data,
                "the column '{}' first appears after the header was written; declare it with schema=",
                new.name()
            );
        }
        let rows = (CELLS / batches.first().map_or(1, RecordBatch::num_columns).max(1)).max(1);
        // The next piece to write, and those that were ready before their turn.
        let order = Mutex::new((0, BTreeMap::new()));
        parallel::map(
            parallel::groups(batches, rows).into_iter().enumerate().collect(),
            self.threads,
            |(number, group)| {
                let mut text = Vec::new();
                group.iter().try_for_each(|batch| lines(batch, self.style, &mut text))?;
                let bytes = packed(text, self.gzip)?;
                let (next, early) = &mut *order.lock().unwrap_or_else(PoisonError::into_inner);
                early.insert(number, bytes);
                while let Some(bytes) = early.remove(next) {
                    (&self.file).write_all(&bytes)?;
                    *next += 1;
                }
                Ok(())
            },
        )?;
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}
