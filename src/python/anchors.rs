//! How a plan refers to the user's objects without hiding them from Python's garbage collector.
//!
//! Plans share their steps through `Arc`s, so none can report a step's references as its own, and a cycle such as
//! `self.stream = rows.map(self.parse)` would never be freed. A step therefore has only a weak reference, a [`Lent`].
//! Each Python class that holds steps holds the strong ones in [`Anchors`], and visits them in `__traverse__`.

use pyo3::exceptions::PyReferenceError;
use pyo3::prelude::*;
use pyo3::types::PyWeakrefReference;
use pyo3::{PyTraverseError, PyVisit};

/// Lets any object be weakly referenced.
#[pyclass(module = "ebbtide._core", frozen, weakref)]
struct Anchor(Py<PyAny>);

#[pymethods]
impl Anchor {
    fn __traverse__(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        visit.call(&self.0)
    }
}

#[derive(Default)]
pub struct Anchors(Vec<Py<Anchor>>);

impl Anchors {
    /// Keeps all that `sets` do, and each object once.
    pub fn of<'a>(sets: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut all: Vec<_> = sets.into_iter().flat_map(|set| &set.0).collect();
        all.sort_by_key(|anchor| anchor.as_ptr());
        all.dedup_by_key(|anchor| anchor.as_ptr());
        Self(Python::attach(|py| all.into_iter().map(|anchor| anchor.clone_ref(py)).collect()))
    }

    pub fn lend(&mut self, object: &Bound<PyAny>) -> PyResult<Lent> {
        let anchor = Bound::new(object.py(), Anchor(object.clone().unbind()))?;
        let lent = Lent(PyWeakrefReference::new(&anchor)?.unbind());
        self.0.push(anchor.unbind());
        Ok(lent)
    }

    pub fn traverse(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        self.0.iter().try_for_each(|anchor| visit.call(anchor))
    }
}

impl Clone for Anchors {
    fn clone(&self) -> Self {
        if self.0.is_empty() { Self::default() } else { Self::of([self]) }
    }
}

/// An object that lives as long as some [`Anchors`] have it.
pub struct Lent(Py<PyWeakrefReference>);

impl Lent {
    #[inline]
    pub fn get<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let anchor = self.0.bind(py).upgrade_as_exact::<Anchor>()?;
        let anchor = anchor.ok_or_else(|| PyReferenceError::new_err("this stream is being garbage-collected"))?;
        Ok(anchor.get().0.bind(py).clone())
    }
}
