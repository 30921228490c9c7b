//! A list of Python rows as a source.

use std::sync::Arc;
use std::time::Duration;

use arrow_schema::SchemaRef;
use pyo3::prelude::*;

use crate::error::Result;
use crate::flow::{BadRow, Origin, State};
use crate::io::{Decoded, Extent, Poll, Reader, Request, Source, Table};
use crate::python::values::{RowReader, Typing};

const NAME: &str = "the list";

/// Rows whose types, or which of them are bad, depend on how a job uses them. Each run converts them afresh.
pub struct List {
    rows: Vec<Py<PyAny>>,
    typing: Typing,
    /// The rows as they read with nothing known of the job.
    guess: Table,
    schema: Option<SchemaRef>,
}

impl List {
    /// A plain table, unless the rows are untidy.
    pub fn source(rows: &[Bound<PyAny>], typing: Typing) -> Result<Arc<dyn Source>> {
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
        let rows = rows.iter().map(|row| row.clone().unbind()).collect();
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
        let Decoded { batch, origin, mut rejected } =
            Python::attach(|py| reader.read(&self.rows.iter().map(|row| row.bind(py).clone()).collect::<Vec<_>>()))?;
        let table = Table::new(batch.schema(), [batch]).open(request)?;
        if request.position.is_some() {
            rejected.clear();
        }
        Ok(Box::new(ListReader { table, schema: reader.schema(), origin, rejected }))
    }
}

/// Reads the good rows as a table, under their own numbers. The bad ones come first.
struct ListReader {
    table: Box<dyn Reader>,
    schema: Option<SchemaRef>,
    origin: Origin,
    rejected: Vec<BadRow>,
}

impl Reader for ListReader {
    fn schema(&self) -> Option<SchemaRef> {
        self.schema.clone()
    }

    fn poll(&mut self, patience: Duration) -> Result<Poll> {
        let origin = self.origin.clone();
        if let Some(schema) = self.schema.clone().filter(|_| !self.rejected.is_empty()) {
            let (batch, rejected) = (arrow_array::RecordBatch::new_empty(schema), std::mem::take(&mut self.rejected));
            return Ok(Poll::Ready(Box::new(move || Ok(Decoded { batch, origin: origin.take(&[]), rejected }))));
        }
        let Poll::Ready(morsel) = self.table.poll(patience)? else { return Ok(Poll::Ended) };
        Ok(Poll::Ready(Box::new(move || {
            let Decoded { batch, origin: slice, .. } = morsel()?;
            let rows: Vec<_> = (0..batch.num_rows()).map(|row| slice.number(row) as u32 - 1).collect();
            Ok(Decoded::whole(batch, origin.take(&rows)))
        })))
    }

    fn position(&self) -> Result<State> {
        self.table.position()
    }
}
