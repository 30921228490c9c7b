//! How a plan refers to the user's objects without hiding them from Python's garbage collector.
//!
//! Plans share their steps through `Arc`s, so none can report a step's references as its own, and a cycle such as
//! `self.stream = rows.map(self.parse)` would never be freed. A step therefore has only a weak reference, a [`Lent`].
//! Each Python class that holds steps holds a [`Keeper`] with the strong ones, and visits it in `__traverse__`.

use pyo3::exceptions::PyReferenceError;
use pyo3::prelude::*;
use pyo3::types::PyWeakrefReference;
use pyo3::{PyTraverseError, PyVisit};

/// Lets any object be weakly referenced.
#[pyclass(module = "ebbtide._core", frozen, weakref)]
struct Kept(Py<PyAny>);

#[pymethods]
impl Kept {
    fn __traverse__(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        visit.call(&self.0)
    }
}

#[derive(Default)]
pub struct Keeper(Vec<Py<Kept>>);

impl Keeper {
    /// Keeps all that `keepers` do, and each object once.
    pub fn of<'a>(keepers: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut all: Vec<_> = keepers.into_iter().flat_map(|keeper| &keeper.0).collect();
        all.sort_by_key(|kept| kept.as_ptr());
        all.dedup_by_key(|kept| kept.as_ptr());
        Self(Python::attach(|py| all.into_iter().map(|kept| kept.clone_ref(py)).collect()))
    }

    pub fn lend(&mut self, object: &Bound<PyAny>) -> PyResult<Lent> {
        let kept = Bound::new(object.py(), Kept(object.clone().unbind()))?;
        let lent = Lent(PyWeakrefReference::new(&kept)?.unbind());
        self.0.push(kept.unbind());
        Ok(lent)
    }

    pub fn traverse(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        self.0.iter().try_for_each(|kept| visit.call(kept))
    }
}

impl Clone for Keeper {
    fn clone(&self) -> Self {
        Self::of([self])
    }
}

/// An object that lives as long as a [`Keeper`] has it.
pub struct Lent(Py<PyWeakrefReference>);

impl Lent {
    #[inline]
    pub fn get<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let kept = self.0.bind(py).upgrade_as_exact::<Kept>()?;
        let kept = kept.ok_or_else(|| PyReferenceError::new_err("this stream is being garbage-collected"))?;
        Ok(kept.get().0.bind(py).clone())
    }
}
