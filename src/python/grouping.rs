//! A window step that is built up call by call, and the kinds of window.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};

use super::aggregate::PyAggregate;
use super::anchors::Anchors;
use super::plan::PyPlan;
use super::user;
use crate::aggregate::Call;
use crate::bail;
use crate::error::Result;
use crate::expr::Expr;
use crate::flow::find_column;
use crate::plan::{Assigner, Others, Plan, Select, Step, WindowFunction, WindowStep};
use crate::runtime::explain;
use crate::sql::parse_aggregate;
use crate::time::Span;
use crate::window::Alignment;

/// A window step that has no function yet, and its input.
#[pyclass(name = "Grouping", module = "ebbtide._core", frozen)]
pub struct PyGrouping {
    pub input: Plan,
    pub step: WindowStep,
    pub anchors: Anchors,
}

impl PyGrouping {
    pub fn new(PyPlan(input, anchors): &PyPlan, keys: Vec<String>) -> Result<Self> {
        if let Some(shape) = input.shape() {
            keys.iter().try_for_each(|key| find_column(&shape.schema, key).map(drop))?;
        }
        let keys = keys.into_iter().map(|key| (key.clone(), Expr::column(key))).collect();
        let step = WindowStep::new(keys, Assigner::Running, WindowFunction::Aggregates(Vec::new()));
        Ok(Self { input: input.clone(), step, anchors: anchors.clone() })
    }

    /// A copy with `change` made, if its options can go together.
    fn with(&self, change: impl FnOnce(&mut WindowStep)) -> Result<Self> {
        self.with_anchors(&Anchors::default(), change)
    }

    /// As `with`, for a change that brings in what `more` keeps.
    fn with_anchors(&self, more: &Anchors, change: impl FnOnce(&mut WindowStep)) -> Result<Self> {
        let mut step = self.step.clone();
        change(&mut step);
        step.check_options()?;
        Ok(Self { input: self.input.clone(), step, anchors: Anchors::of([&self.anchors, more]) })
    }

    fn finish(&self, function: WindowFunction, anchors: Anchors) -> Result<PyPlan> {
        Ok(PyPlan(self.input.then(WindowStep { function, ..self.step.clone() })?, anchors))
    }
}

#[pymethods]
impl PyGrouping {
    fn __traverse__(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        self.anchors.traverse(visit)
    }

    fn window(&self, assigner: &PyAssigner) -> Result<Self> {
        self.with_anchors(&assigner.1, |step| step.assigner = assigner.0.clone())
    }

    fn count_window(&self, size: u64, every: Option<u64>, partial: bool) -> Result<Self> {
        self.with(|step| step.assigner = Assigner::Count { size, every, partial })
    }

    fn allowed_lateness(&self, duration: Span) -> Result<Self> {
        self.with(|step| step.allowed_lateness = duration)
    }

    fn on_late(&self, function: &Bound<PyAny>) -> Result<Self> {
        let mut anchors = Anchors::default();
        let on_late = user::on_late(function, &mut anchors)?;
        self.with_anchors(&anchors, |step| step.on_late = Some(on_late))
    }

    fn trigger(&self, trigger: &Bound<PyAny>) -> Result<Self> {
        let mut anchors = Anchors::default();
        let trigger = user::trigger_of(trigger, &mut anchors)?;
        self.with_anchors(&anchors, |step| step.trigger = Some(trigger))
    }

    fn evictor(&self, evictor: &Bound<PyAny>) -> Result<Self> {
        let mut anchors = Anchors::default();
        let evictor = user::evictor_of(evictor, &mut anchors)?;
        self.with_anchors(&anchors, |step| step.evictor = Some(evictor))
    }

    /// `method` is `reduce`, `aggregate`, `apply` or `process`.
    fn call(&self, method: &str, function: &Bound<PyAny>, schema: Option<&Bound<PyAny>>) -> Result<PyPlan> {
        let mut anchors = self.anchors.clone();
        let function = user::PyFunction::new(method, function, schema, &mut anchors)?;
        self.finish(WindowFunction::User(Arc::new(function)), anchors)
    }

    fn fill_empty(&self) -> Result<Self> {
        self.with(|step| step.fill_empty = true)
    }

    fn aggregate(&self, named: Vec<(String, Bound<PyAny>)>) -> Result<PyPlan> {
        if named.is_empty() {
            bail!(Plan, "agg() needs at least one aggregate, as in agg(total=et.sum(\"money\"))");
        }
        let (mut calls, mut columns, mut spent) = (Vec::new(), Vec::new(), Vec::new());
        for (name, value) in named {
            let (parts, formula) = match (value.cast::<PyAggregate>(), value.extract::<&str>()) {
                (Ok(aggregate), _) => (vec![Call { name: name.clone(), ..aggregate.get().0.clone() }], None),
                (_, Ok(text)) => parse_aggregate(&name, text)?,
                _ => {
                    bail!(Plan, "{name}= takes an aggregate such as et.sum(\"money\") or \"SUM(money)\", got {value:?}")
                }
            };
            columns.extend(formula.map(|formula| (name, formula)));
            spent.extend(parts.iter().skip(1).map(|part| part.name.clone()));
            calls.extend(parts);
        }
        let plan = self.finish(WindowFunction::Aggregates(calls), self.anchors.clone())?;
        if columns.is_empty() { Ok(plan) } else { plan.then(Select { columns, others: Others::Except(spent) }) }
    }

    fn explain(&self) -> String {
        format!("{}\nthen {}", explain(&self.input), self.step.describe().trim_end_matches(".agg()"))
    }
}

/// A kind of window, as `et.tumbling` and the like give it.
#[pyclass(name = "Assigner", module = "ebbtide._core", frozen, dict)]
pub struct PyAssigner(Assigner, Anchors);

impl PyAssigner {
    fn checked(assigner: Assigner) -> Result<Self> {
        assigner.check().map(|()| Self(assigner, Anchors::default()))
    }
}

#[pymethods]
impl PyAssigner {
    fn __traverse__(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        self.1.traverse(visit)
    }

    #[staticmethod]
    fn tumbling(size: Span, offset: Span) -> Result<Self> {
        Self::checked(Assigner::Aligned(Alignment::Tumbling { size, offset }))
    }

    #[staticmethod]
    fn sliding(size: Span, every: Span, offset: Span) -> Result<Self> {
        Self::checked(Assigner::Aligned(Alignment::Sliding { size, every, offset }))
    }

    #[staticmethod]
    fn cumulating(size: Span, every: Span, offset: Span) -> Result<Self> {
        Self::checked(Assigner::Aligned(Alignment::Cumulating { size, every, offset }))
    }

    #[staticmethod]
    fn session(gap: &Bound<PyAny>) -> Result<Self> {
        if !gap.is_callable() {
            return Self::checked(Assigner::Session(gap.extract()?));
        }
        let mut anchors = Anchors::default();
        Ok(Self(Assigner::SessionBy(user::gaps(gap, &mut anchors)?), anchors))
    }

    #[staticmethod]
    fn global_window() -> Self {
        Self(Assigner::Global, Anchors::default())
    }

    fn __repr__(&self) -> String {
        self.0.to_string()
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<PyGrouping>()?;
    module.add_class::<PyAssigner>()
}
