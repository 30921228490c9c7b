//! Triggers and evictors held by Python.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};

use super::callback::Callback;
use super::evictor::PyEvictor;
use super::trigger::PyTrigger;
use crate::bail;
use crate::error::Result;
use crate::operator::window::contents::Evictor;
use crate::operator::window::{CountEvictor, TimeEvictor};
use crate::python::anchors::Anchors;
use crate::time::Span;
use crate::window::Trigger;

/// A built-in trigger.
#[pyclass(module = "ebbtide._core", frozen, dict)]
pub struct TriggerRule(Trigger, Anchors);

#[pymethods]
impl TriggerRule {
    fn __traverse__(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        self.1.traverse(visit)
    }

    #[staticmethod]
    fn count(n: &Bound<PyAny>) -> Result<Self> {
        Ok(Self(Trigger::Count(rows(n, "a trigger")?), Anchors::default()))
    }

    #[staticmethod]
    fn continuous(interval: Span) -> Result<Self> {
        Ok(Self(Trigger::Continuous(positive(interval, "a trigger's interval")?), Anchors::default()))
    }

    #[staticmethod]
    fn processing_time(interval: Span) -> Result<Self> {
        Ok(Self(Trigger::ProcessingTime(positive(interval, "a trigger's interval")?), Anchors::default()))
    }

    #[staticmethod]
    fn purging(trigger: &Bound<PyAny>) -> Result<Self> {
        let mut anchors = Anchors::default();
        let trigger = trigger_of(trigger, &mut anchors)?;
        Ok(Self(if trigger.purges() { trigger } else { Trigger::Purging(trigger.into()) }, anchors))
    }

    fn __repr__(&self) -> String {
        format!("triggers.{}", self.0)
    }
}

/// A built-in evictor.
#[pyclass(module = "ebbtide._core", frozen, dict)]
pub struct EvictorRule(Arc<dyn Evictor>);

#[pymethods]
impl EvictorRule {
    #[staticmethod]
    fn count(n: &Bound<PyAny>) -> Result<Self> {
        Ok(Self(Arc::new(CountEvictor(rows(n, "an evictor")?))))
    }

    #[staticmethod]
    fn time(size: Span) -> Result<Self> {
        Ok(Self(Arc::new(TimeEvictor(positive(size, "an evictor's size")?))))
    }

    fn __repr__(&self) -> String {
        format!("evictors.{}", self.0.describe())
    }
}

pub fn trigger_of(object: &Bound<PyAny>, anchors: &mut Anchors) -> Result<Trigger> {
    if let Ok(rule) = object.cast::<TriggerRule>() {
        *anchors = Anchors::of([&*anchors, &rule.get().1]);
        Ok(rule.get().0.clone())
    } else if object.is_instance(&object.py().import("ebbtide.triggers")?.getattr("Trigger")?)? {
        Ok(Trigger::Custom(Arc::new(PyTrigger::new(object, anchors)?)))
    } else {
        bail!(Plan, "a trigger comes from et.triggers, or is an instance of a subclass of et.Trigger, got {object:?}")
    }
}

pub fn evictor_of(object: &Bound<PyAny>, anchors: &mut Anchors) -> Result<Arc<dyn Evictor>> {
    match object.cast::<EvictorRule>() {
        Ok(rule) => Ok(rule.get().0.clone()),
        Err(_) if object.is_callable() => Ok(Arc::new(PyEvictor(Callback::new(object, "evictor", anchors)?.into()))),
        Err(_) => bail!(Plan, "an evictor comes from et.evictors, or is a function (rows, window), got {object:?}"),
    }
}

fn rows(count: &Bound<PyAny>, owner: &str) -> Result<u64> {
    match count.extract() {
        Ok(count @ 1..) => Ok(count),
        _ => bail!(Plan, "the count of {owner} is a number of rows, 1 or more, got {count:?}"),
    }
}

fn positive(span: Span, what: &str) -> Result<Span> {
    if span.is_positive() { Ok(span) } else { bail!(Plan, "{what} must be positive, got {span}") }
}
