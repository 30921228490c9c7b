//! A list of Python rows as a source.

use std::sync::Arc;
use std::time::Duration;

use arrow_schema::SchemaRef;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::error::Result;
use crate::flow::{BadRow, Origin, State};
use crate::io::cell::schema_of;
use crate::io::{Decoded, Extent, Poll, Reader, Request, Source, Table};
use crate::python::anchors::{Anchors, Lent};
use crate::python::values::{RowReader, Typing};

const NAME: &str = "the list";

/// Rows whose types, or which of them are bad, depend on how a job uses them. Each run converts them afresh.
pub struct List {
    /// A tuple.
    rows: Lent,
    typing: Typing,
    /// The rows as they read with nothing known of the job.
    guess: Table,
    schema: Option<SchemaRef>,
}

impl List {
    /// A plain table, unless the rows are untidy.
    pub fn source(rows: &[Bound<PyAny>], typing: Typing, anchors: &mut Anchors) -> Result<Arc<dyn Source>> {
        let typing = Typing { complete: true, ..typing };
        let mut reader = RowReader::new(NAME, typing.clone());
        let Decoded { batch, rejected, .. } = reader.read(rows)?;
        if batch.num_columns() == 0
            && let Some(first) = rejected.first()
        {
            crate::bail!(Plan, "{}", first.reason);
        }
        let schema = batch.schema();
        if rejected.is_empty() && !reader.is_mixed() && batch.num_columns() > 0 {
            return Ok(Arc::new(Table::new(schema, [batch])));
        }
        let rows = Python::attach(|py| anchors.lend(PyTuple::new(py, rows)?.as_any()))?;
        Ok(Arc::new(Self { rows, typing, guess: Table::new(schema, []), schema: reader.schema() }))
    }
}

impl Source for List {
    fn name(&self) -> String {
        NAME.into()
    }

    fn describe(&self) -> String {
        self.guess.describe()
    }

    fn extent(&self) -> Extent {
        Extent::Stored
    }

    fn schema(&self) -> Result<Option<SchemaRef>> {
        Ok(self.schema.clone())
    }

    fn open(&self, request: &Request) -> Result<Box<dyn Reader>> {
        let mut reader = RowReader::new(NAME, Typing { needs: Some(request.needs.clone()), ..self.typing.clone() });
        let Decoded { batch, origin, rejected } =
            Python::attach(|py| reader.read(&self.rows.get(py)?.extract::<Vec<_>>()?))?;
        let kept = batch.num_rows();
        let table = Table::new(batch.schema(), [batch]).open(request)?;
        let only_bad = kept == 0 && !rejected.is_empty() && request.position.is_none();
        Ok(Box::new(ListReader { table, schema: reader.schema(), origin, rejected: rejected.into(), kept, only_bad }))
    }
}

/// Reads the good rows as a table, under their own numbers. A bad row goes with the good one before it.
struct ListReader {
    table: Box<dyn Reader>,
    schema: Option<SchemaRef>,
    origin: Origin,
    rejected: Arc<[BadRow]>,
    kept: usize,
    /// Whether there are bad rows to report, and no good one to take them along.
    only_bad: bool,
}

impl Reader for ListReader {
    fn schema(&self) -> Option<SchemaRef> {
        self.schema.clone()
    }

    fn poll(&mut self, patience: Duration) -> Result<Poll> {
        let (origin, rejected, kept) = (self.origin.clone(), self.rejected.clone(), self.kept);
        if std::mem::take(&mut self.only_bad) {
            let batch = arrow_array::RecordBatch::new_empty(self.table.schema().unwrap_or_else(|| schema_of(&[])));
            return Ok(Poll::Ready(Box::new(move || Ok(Decoded { batch, origin, rejected: rejected.to_vec() }))));
        }
        let Poll::Ready(morsel) = self.table.poll(patience)? else { return Ok(Poll::Ended) };
        Ok(Poll::Ready(Box::new(move || {
            let Decoded { batch, origin: slice, .. } = morsel()?;
            let (start, end) = (slice.first as usize - 1, slice.first as usize - 1 + batch.num_rows());
            let bad_before = |row: usize| match row {
                0 => 0,
                _ if row == kept => rejected.len(),
                _ => origin.number(row) as usize - 1 - row,
            };
            let rejected = rejected[bad_before(start)..bad_before(end)].to_vec();
            Ok(Decoded { batch, origin: origin.take(&Vec::from_iter(start as u32..end as u32)), rejected })
        })))
    }

    fn position(&self) -> Result<State> {
        self.table.position()
    }
}
