//! A DuckDB relation, whose query each run starts afresh and reads as it goes.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use arrow_array::{RecordBatch, RecordBatchIterator};
use arrow_schema::SchemaRef;
use pyo3::prelude::*;

use super::arrow::{self, Batches, as_asked, nullable, retyped};
use crate::bail;
use crate::error::Result;
use crate::flow::{Origin, State};
use crate::io::sink::{Style, lines};
use crate::io::{Decoded, Extent, Poll, Reader, Request, Source, conform};
use crate::python::values::Typing;

const NAME: &str = "the DuckDB relation";

/// The results that runs are reading. A connection can have only one open.
static OPEN: Mutex<Vec<Weak<Mutex<Batches>>>> = Mutex::new(Vec::new());

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts the query. While its connection is busy, open results are moved into memory, the newest first.
fn start(relation: &Bound<PyAny>) -> Result<Batches> {
    loop {
        match arrow::batches(relation) {
            Err(error) if error.to_string().contains("open result") => {
                let Some(open) = lock(&OPEN).pop() else { return Err(error) };
                open.upgrade().map(|open| relation.py().detach(|| drain(&mut lock(&open)))).transpose()?;
            }
            started => return started,
        }
    }
}

fn drain(batches: &mut Batches) -> Result<()> {
    let (schema, mut rest) = (batches.schema(), Vec::new());
    let outcome = batches.by_ref().try_for_each(|batch| {
        rest.push(batch);
        Python::attach(|py| py.check_signals())
    });
    let unread = std::mem::replace(batches, Box::new(RecordBatchIterator::new([], schema.clone())));
    *batches = Box::new(RecordBatchIterator::new(rest.into_iter().chain(unread), schema));
    Ok(outcome?)
}

pub struct Relation {
    relation: Py<PyAny>,
    typing: Typing,
    schema: SchemaRef,
}

impl Relation {
    pub fn new(relation: &Bound<PyAny>, typing: Typing) -> Result<Self> {
        let schema = retyped(nullable(&start(&relation.call_method1("limit", (0,))?)?.schema()), &typing)?;
        Ok(Self { relation: relation.clone().unbind(), typing, schema })
    }
}

impl Source for Relation {
    fn name(&self) -> String {
        NAME.into()
    }

    fn describe(&self) -> String {
        "stream(a DuckDB relation)".into()
    }

    fn extent(&self) -> Extent {
        Extent::Iterator
    }

    fn schema(&self) -> Result<Option<SchemaRef>> {
        Ok(Some(self.schema.clone()))
    }

    fn open(&self, request: &Request) -> Result<Box<dyn Reader>> {
        let batches = Arc::new(Mutex::new(Python::attach(|py| start(self.relation.bind(py)))?));
        lock(&OPEN).retain(|open| open.strong_count() > 0);
        lock(&OPEN).push(Arc::downgrade(&batches));
        let empty = RecordBatch::new_empty(self.schema.clone());
        let (typing, morsel_rows) = (self.typing.clone(), request.morsel_rows.max(1));
        let mut reader = RelationReader { batches, typing, morsel_rows, rest: empty.clone(), last: empty, done: 0 };
        if let Some(position) = request.position {
            let (done, last): (usize, u32) = position.get("rows")?;
            while reader.done < done && reader.take(done - reader.done)?.is_some() {}
            if (reader.done, reader.last_sum()?) != (done, last) {
                bail!(
                    Checkpoint,
                    "{NAME} no longer gives the rows that it gave before the checkpoint, in the same order; use a new \
                     checkpoint folder, and a query with ORDER BY"
                );
            }
        }
        Ok(Box::new(reader))
    }
}

struct RelationReader {
    batches: Arc<Mutex<Batches>>,
    typing: Typing,
    morsel_rows: usize,
    /// Fetched, and not yet handed out.
    rest: RecordBatch,
    /// The last row handed out, by which a checkpoint recognises its place.
    last: RecordBatch,
    done: usize,
}

impl RelationReader {
    /// Up to `rows` rows, unless there are no more.
    fn take(&mut self, rows: usize) -> Result<Option<RecordBatch>> {
        while self.rest.num_rows() == 0 {
            let Some(batch) = lock(&self.batches).next() else { return Ok(None) };
            self.rest = conform(as_asked(batch?, &self.typing)?, self.rest.schema_ref())?;
        }
        let rows = rows.min(self.rest.num_rows());
        let taken = self.rest.slice(0, rows);
        (self.last, self.rest) = (taken.slice(rows - 1, 1), self.rest.slice(rows, self.rest.num_rows() - rows));
        self.done += rows;
        Ok(Some(taken))
    }

    fn last_sum(&self) -> Result<u32> {
        let mut text = Vec::new();
        lines(&self.last, Style::Flink, &mut text)?;
        Ok(crc32fast::hash(&text))
    }
}

impl Reader for RelationReader {
    fn schema(&self) -> Option<SchemaRef> {
        Some(self.rest.schema())
    }

    fn poll(&mut self, _patience: Duration) -> Result<Poll> {
        let origin = Origin::rows(NAME, self.done as u64);
        let Some(batch) = self.take(self.morsel_rows)? else { return Ok(Poll::Ended) };
        Ok(Poll::Ready(Box::new(move || Ok(Decoded::whole(batch, origin)))))
    }

    fn position(&self) -> Result<State> {
        let mut state = State::default();
        state.set("rows", &(self.done, self.last_sum()?))?;
        Ok(state)
    }
}
