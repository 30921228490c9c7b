//! `reduce`, `aggregate`, `apply` and `process`: what each does with one pane.

use std::mem;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyType};

use super::callback::{Callback, name_of};
use super::rows::{Layout, Record, values_of};
use crate::bail;
use crate::error::Result;
use crate::python::anchors::Anchors;

pub enum Function {
    Reduce(Callback),
    Aggregate { name: String, create: Callback, add: Callback, merge: Option<Callback>, result: Callback },
    Apply(Callback),
    Process(Callback),
}

impl Function {
    pub fn new(kind: &str, object: &Bound<PyAny>, anchors: &mut Anchors) -> Result<Self> {
        let mut callback = |function: &Bound<PyAny>| Callback::new(function, kind, anchors);
        let method = |name| match object.getattr_opt(name)? {
            Some(method) => Ok(method),
            None => bail!(
                Plan,
                "aggregate takes an object with the methods create, add, merge and result, but {object:?} has no \
                 {name}. For et.sum() and the like, use agg()"
            ),
        };
        Ok(match kind {
            "reduce" => Self::Reduce(callback(object)?),
            "apply" => Self::Apply(callback(object)?),
            "process" => Self::Process(callback(object)?),
            _ if object.is_instance_of::<PyType>() => {
                bail!(Plan, "aggregate takes an instance, not a class: write {}()", name_of(object)?)
            }
            _ => Self::Aggregate {
                name: name_of(object)?,
                create: callback(&method("create")?)?,
                add: callback(&method("add")?)?,
                merge: object.getattr_opt("merge")?.as_ref().map(&mut callback).transpose()?,
                result: callback(&method("result")?)?,
            },
        })
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Reduce(function) => format!("reduce({})", function.name),
            Self::Aggregate { name, .. } => format!("aggregate({name})"),
            Self::Apply(function) => format!("apply({})", function.name),
            Self::Process(function) => format!("process({})", function.name),
        }
    }

    /// Whether it can take rows one at a time, and so need not keep them.
    pub fn folds(&self) -> bool {
        matches!(self, Self::Reduce(_) | Self::Aggregate { .. })
    }

    /// Takes one more row into `held`. Only for a function that [`folds`](Self::folds).
    pub fn add<'py>(&self, held: Option<Py<PyAny>>, row: Bound<'py, PyDict>) -> Result<Bound<'py, PyAny>> {
        let py = row.py();
        match (self, held) {
            (Self::Aggregate { add, .. }, Some(held)) => Ok(add.call(py, (held, row))?),
            (Self::Aggregate { add, create, .. }, None) => Ok(add.call(py, (create.call(py, ())?, row))?),
            (_, Some(held)) => self.combine(held, row.into_any()),
            (_, None) => Ok(row.into_any()),
        }
        .and_then(|held| match held.is_none() && matches!(self, Self::Aggregate { .. }) {
            true => self.check_none(held),
            false => Ok(held),
        })
    }

    /// `None` is a fair accumulator only where `create` gives it too. Elsewhere a `return` is missing.
    #[cold]
    fn check_none<'py>(&self, none: Bound<'py, PyAny>) -> Result<Bound<'py, PyAny>> {
        match self {
            Self::Aggregate { name, create, .. } if !create.call(none.py(), ())?.is_none() => {
                bail!(Plan, "{name}.add or merge returned None; it must return the accumulator")
            }
            _ => Ok(none),
        }
    }

    fn combine<'py>(&self, earlier: Py<PyAny>, later: Bound<'py, PyAny>) -> Result<Bound<'py, PyAny>> {
        let py = later.py();
        match self {
            Self::Reduce(function) => match function.call(py, (earlier, later))? {
                row if row.is_instance_of::<PyDict>() => Ok(row),
                other => bail!(
                    Plan,
                    "{} returned {other:?}; it must return a row, such as {{**a, 'n': a['n'] + b['n']}}. For any \
                     other kind of result, use aggregate()",
                    self.describe()
                ),
            },
            Self::Aggregate { merge: Some(merge), .. } => match merge.call(py, (earlier, later))? {
                merged if merged.is_none() => self.check_none(merged),
                merged => Ok(merged),
            },
            _ => bail!(Plan, "{} cannot merge windows", self.describe()),
        }
    }
}

/// What one key's window holds.
#[derive(Default)]
pub struct Pane {
    /// The accumulator, with the arrival number of its first row.
    pub folded: Option<(u64, Py<PyAny>)>,
    /// Rows that are kept whole, with their arrival numbers.
    pub rows: Vec<(u64, Record)>,
    /// `window_state`, which outlives a purge.
    pub state: Option<Py<PyDict>>,
}

/// A [`Pane`] as it is pickled.
pub type Saved<Object> = (Option<(u64, Object)>, Vec<(u64, Vec<Object>)>, Option<Py<PyDict>>);

impl Pane {
    pub fn absorb(&mut self, py: Python, mut other: Self, function: &Function) -> Result<()> {
        self.folded = match (self.folded.take(), other.folded) {
            (Some(own), Some(other)) => {
                let (earlier, later) = if own.0 <= other.0 { (own, other) } else { (other, own) };
                Some((earlier.0, function.combine(earlier.1, later.1.into_bound(py))?.unbind()))
            }
            (own, other) => own.or(other),
        };
        if other.rows.len() > self.rows.len() {
            mem::swap(&mut self.rows, &mut other.rows);
        }
        self.rows.append(&mut other.rows);
        match (&self.state, other.state) {
            (Some(own), Some(other)) => own.bind(py).update_if_missing(other.bind(py).as_mapping())?,
            (None, other) => self.state = other,
            (Some(_), None) => {}
        }
        Ok(())
    }

    /// The kept rows in order of arrival.
    pub fn list<'py>(&mut self, py: Python<'py>, layout: &Layout) -> PyResult<Bound<'py, PyList>> {
        self.rows.sort_by_key(|(arrival, _)| *arrival);
        let rows = PyList::empty(py);
        self.rows.iter().try_for_each(|(_, row)| rows.append(layout.dict(py, row.iter())?))?;
        Ok(rows)
    }

    /// The accumulator of a function that folds. With an evictor, it is made afresh from the kept rows.
    pub fn accumulator(&mut self, py: Python, layout: &Layout, function: &Function) -> Result<Option<Py<PyAny>>> {
        if let Some((_, held)) = &self.folded {
            return Ok(Some(held.clone_ref(py)));
        }
        let add =
            |held, row: Bound<PyAny>| Ok(Some(function.add(held, row.cast_into().map_err(PyErr::from)?)?.unbind()));
        self.list(py, layout)?.iter().try_fold(None, add)
    }

    pub fn saved<'py>(&self, py: Python<'py>) -> Saved<Bound<'py, PyAny>> {
        (
            self.folded.as_ref().map(|(arrival, held)| (*arrival, held.bind(py).clone())),
            self.rows.iter().map(|(arrival, row)| (*arrival, values_of(py, row))).collect(),
            self.state.as_ref().map(|state| state.clone_ref(py)),
        )
    }

    pub fn restored((folded, rows, state): Saved<Py<PyAny>>) -> Self {
        Self { folded, rows: rows.into_iter().map(|(arrival, row)| (arrival, row.into())).collect(), state }
    }
}
