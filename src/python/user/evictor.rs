//! A function as an evictor.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

use super::callback::{Callback, pickle, unpickle};
use super::clock::Clock;
use super::rows::{Cursor, Layout, Record, values_of};
use crate::bail;
use crate::error::Result;
use crate::flow::Chunk;
use crate::operator::window::contents::{Contents, Evictor, Setting};
use crate::operator::window::{Rule, evicting};
use crate::time::TimeBase;
use crate::window::Window;

const OWNER: &str = "an evictor";

pub struct PyEvictor(pub Arc<Callback>);

impl Evictor for PyEvictor {
    fn describe(&self) -> String {
        self.0.name.clone()
    }

    fn calls_user(&self) -> bool {
        true
    }

    fn wrap(&self, inner: Box<dyn Contents>, setting: &Setting) -> Result<Box<dyn Contents>> {
        Python::attach(|py| {
            let clock = Clock::new(py, setting.base.clone().unwrap_or(TimeBase::MILLISECONDS))?;
            Ok(evicting(Chosen { function: self.0.clone(), layout: Layout::new(py, &setting.schema)?, clock }, inner))
        })
    }
}

struct Chosen {
    function: Arc<Callback>,
    layout: Layout,
    clock: Clock,
}

impl Chosen {
    /// Which of `offered` are in `answer`. A row is known by its identity, and a copy of one by its values.
    fn find(&self, offered: &[Bound<PyDict>], answer: &Bound<PyAny>) -> Result<Vec<bool>> {
        let name = &self.function.name;
        let Some(answer) = answer.try_iter().ok().filter(|_| !answer.is_instance_of::<PyDict>()) else {
            bail!(Plan, "the evictor {name} returned {answer:?}; return a list of the rows to keep");
        };
        let places: HashMap<_, _, foldhash::fast::RandomState> = offered.iter().map(Bound::as_ptr).zip(0..).collect();
        let (mut kept, mut next) = (vec![false; offered.len()], 0);
        for row in answer {
            let row = row?;
            let equal = |&place: &usize| !kept[place] && offered[place].eq(&row).unwrap_or(false);
            let Some(place) =
                places.get(&row.as_ptr()).copied().or_else(|| (next..kept.len()).chain(0..next).find(equal))
            else {
                bail!(Plan, "the evictor {name} returned {row:?}, which is none of its rows; change rows with map()");
            };
            (kept[place], next) = (true, place + 1);
        }
        Ok(kept)
    }
}

impl Rule for Chosen {
    type Tag = Record;

    fn during<T>(work: impl FnOnce() -> T) -> T {
        Python::attach(|_| work())
    }

    fn tags(&self, chunk: &Chunk, rows: Range<usize>) -> Result<Vec<Record>> {
        Python::attach(|py| {
            let mut cursor = Cursor::new(&chunk.batch);
            rows.map(|row| cursor.record(py, row)).collect()
        })
    }

    fn sift<'a>(&self, rows: impl Iterator<Item = &'a Record>, window: Window) -> Result<Option<Vec<bool>>> {
        Python::attach(|py| {
            let offered = rows.map(|row| self.layout.dict(py, row.iter())).collect::<PyResult<Vec<_>>>()?;
            if offered.is_empty() {
                return Ok(None);
            }
            let answer = self.function.call(py, (PyList::new(py, &offered)?, self.clock.window(py, window)?))?;
            self.find(&offered, &answer).map(Some)
        })
    }

    fn save(&self, rows: Vec<Record>) -> Result<Vec<u8>> {
        Python::attach(|py| pickle(py, rows.iter().map(|row| values_of(py, row)).collect::<Vec<_>>(), OWNER))
    }

    fn load(&self, saved: &[u8]) -> Result<Vec<Record>> {
        let rows: Vec<Vec<Py<PyAny>>> = Python::attach(|py| unpickle(py, saved, OWNER))?;
        Ok(rows.into_iter().map(Record::from).collect())
    }
}
