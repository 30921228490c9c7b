//! Iterables and Arrow streams, which are read as the job goes.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use arrow_schema::SchemaRef;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyIterator, PyString};

use super::Feed;
use super::arrow::{self, Batches, is_arrow, nullable, package, retyped};
use crate::bail;
use crate::error::Result;
use crate::flow::{Origin, State};
use crate::io::{Decoded, Extent, Poll, Quiet, Reader, Request, Source, lost_since_checkpoint};
use crate::python::anchors::{Anchors, Lent};
use crate::python::values::{Peek, Typing, cell, snapshot};

const NAME: &str = "the iterator";
const USED_UP: &str =
    "this stream's iterator was used up by an earlier run; call stream() on a new one, or on a list of its rows";
/// How many rows are gathered when nobody is waiting. The first batch fixes the types, so no setting may change it.
const BATCH_ROWS: usize = 8192;

pub struct Iterable {
    object: Lent,
    typing: Typing,
    schema: Option<SchemaRef>,
    /// For an object that can be read only once, whether it has been.
    spent: Option<AtomicBool>,
    /// Whether a run has had rows from it. Not every object shows that it can be read only once.
    gave_rows: Arc<AtomicBool>,
}

impl Iterable {
    pub fn new(object: &Bound<PyAny>, typing: Typing, anchors: &mut Anchors) -> Result<Self> {
        let schema = match (is_arrow(object)?, package(object)?.as_str()) {
            (true, "pyarrow") => Some(object.getattr("schema")?.extract::<pyo3_arrow::PySchema>()?.into_inner()),
            _ => None,
        };
        let schema = schema.map(|schema| retyped(nullable(&schema), &typing)).transpose()?;
        let spent = object.hasattr("__next__")?.then(AtomicBool::default);
        Ok(Self { object: anchors.lend(object)?, typing, schema, spent, gave_rows: Arc::default() })
    }
}

impl Source for Iterable {
    fn name(&self) -> String {
        NAME.into()
    }

    fn describe(&self) -> String {
        "stream(an iterator)".into()
    }

    fn extent(&self) -> Extent {
        Extent::Iterator
    }

    fn schema(&self) -> Result<Option<SchemaRef>> {
        Ok(self.schema.clone())
    }

    fn open(&self, request: &Request) -> Result<Box<dyn Reader>> {
        if self.spent.as_ref().is_some_and(|spent| spent.swap(true, Ordering::Relaxed)) {
            bail!(Plan, "{USED_UP}");
        }
        let mut feed = Feed::new(NAME, Typing { needs: Some(request.needs.clone()), ..self.typing.clone() });
        request.position.map(|position| feed.restore(position)).transpose()?;
        let items = Python::attach(|py| -> Result<_> {
            let object = &self.object.get(py)?;
            Ok(if is_arrow(object)? {
                Items::Arrow(arrow::batches(object)?)
            } else {
                Items::Python(object.try_iter()?.unbind())
            })
        })?;
        let (gather, morsel_rows) = (if request.batching { BATCH_ROWS } else { 1 }, request.morsel_rows.max(1));
        let schema = self.schema.clone();
        Ok(Box::new(IterableReader {
            items,
            feed,
            schema,
            gather,
            quiet: None,
            morsel_rows,
            ready: VecDeque::new(),
            gave_rows: self.gave_rows.clone(),
            resumed: request.position.is_some(),
        }))
    }
}

enum Items {
    Python(Py<PyIterator>),
    Arrow(Batches),
    /// The iterator has raised, after rows that come first.
    Failed(PyErr),
    Ended,
}

struct IterableReader {
    items: Items,
    feed: Feed,
    schema: Option<SchemaRef>,
    gather: usize,
    /// Rows that may be gathered beyond that.
    quiet: Option<Quiet>,
    morsel_rows: usize,
    ready: VecDeque<Decoded>,
    gave_rows: Arc<AtomicBool>,
    resumed: bool,
}

impl IterableReader {
    fn read(&mut self) -> Result<()> {
        let (pieces, next) = match &mut self.items {
            Items::Ended => return Ok(()),
            Items::Failed(error) => return Err(Python::attach(|py| error.clone_ref(py)).into()),
            Items::Arrow(batches) => match batches.next() {
                Some(batch) => (vec![self.feed.batch(batch?)?], None),
                None => (Vec::new(), Some(Items::Ended)),
            },
            Items::Python(iterator) => {
                Python::attach(|py| gather(iterator.bind(py), self.gather, self.quiet.as_ref(), &mut self.feed))?
            }
        };
        self.ready.extend(pieces);
        if self.feed.done() > 0 {
            self.gave_rows.store(true, Ordering::Relaxed);
        } else if matches!(next, Some(Items::Ended)) && self.gave_rows.load(Ordering::Relaxed) {
            bail!(Plan, "{USED_UP}");
        }
        if let Some(next) = next {
            self.items = next;
        }
        Ok(())
    }
}

/// Takes `least` rows, and more while they are `quiet`, stopping after an Arrow object. Also says what has become of
/// the iterator, if it is over.
fn gather(
    iterator: &Bound<PyIterator>,
    least: usize,
    quiet: Option<&Quiet>,
    feed: &mut Feed,
) -> Result<(Vec<Decoded>, Option<Items>)> {
    let (py, mut rows) = (iterator.py(), Vec::new());
    let (quiet, peek) = (quiet.map(|quiet| (quiet, PyString::intern(py, &quiet.column))), Peek::new(py)?);
    let is_quiet = |row: &Bound<PyAny>| {
        let (quiet, column) = quiet.as_ref()?;
        Some(quiet.has(&cell(&row.cast::<PyDict>().ok()?.get_item(column).ok()??, peek).ok()?))
    };
    for item in iterator.clone() {
        let item = match item {
            Ok(item) => item,
            Err(error) => return Ok((feed.items(&rows)?, Some(Items::Failed(error)))),
        };
        if !item.is_instance_of::<PyDict>() && is_arrow(&item)? {
            let mut pieces = feed.items(&rows)?;
            pieces.extend(feed.items(&[item])?);
            return Ok((pieces, None));
        }
        rows.push(snapshot(item)?);
        if rows.len() >= BATCH_ROWS || rows.len() >= least && is_quiet(&rows[rows.len() - 1]) != Some(true) {
            return Ok((feed.items(&rows)?, None));
        }
    }
    Ok((feed.items(&rows)?, Some(Items::Ended)))
}

impl Reader for IterableReader {
    fn schema(&self) -> Option<SchemaRef> {
        self.feed.schema().or_else(|| self.schema.clone())
    }

    fn poll(&mut self, _patience: Duration) -> Result<Poll> {
        if self.ready.is_empty() {
            self.read()?;
        }
        let Some(mut piece) = self.ready.pop_front() else {
            return Ok(if matches!(self.items, Items::Ended) { Poll::Ended } else { Poll::Stalled });
        };
        let rest = piece.batch.num_rows().saturating_sub(self.morsel_rows);
        if rest > 0 && piece.origin.offsets.is_none() {
            let origin = Origin { first: piece.origin.number(self.morsel_rows), ..piece.origin.clone() };
            self.ready.push_front(Decoded::whole(piece.batch.slice(self.morsel_rows, rest), origin));
            piece.batch = piece.batch.slice(0, self.morsel_rows);
        }
        Ok(Poll::Ready(Box::new(move || Ok(piece))))
    }

    fn may_gather(&mut self, rows: Option<Quiet>) {
        self.quiet = rows;
    }

    fn notice(&self) -> Option<String> {
        self.resumed.then(|| lost_since_checkpoint(NAME))
    }

    fn position(&self) -> Result<State> {
        self.feed.save()
    }
}
