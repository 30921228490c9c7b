//! A plan held by Python, and the steps that lead to another.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};

use super::anchors::Anchors;
use super::grouping::PyGrouping;
use super::table::PyTable;
use super::user::{BatchStep, RowStep};
use crate::error::Result;
use crate::expr::Expr;
use crate::plan::{EventTime, Filter, MaxAhead, Others, Plan, ProcessingTime, Select, Step, Union};
use crate::runtime::explain;
use crate::sql::parse_expr;
use crate::time::{Span, TimeReading, parse_unit};

#[pyclass(name = "Plan", module = "ebbtide._core", frozen)]
pub struct PyPlan(pub Plan, pub Anchors);

/// For a plan that has none of the user's objects.
impl From<Plan> for PyPlan {
    fn from(plan: Plan) -> Self {
        Self(plan, Anchors::default())
    }
}

impl PyPlan {
    pub fn then(&self, step: impl Step) -> Result<Self> {
        self.then_keeping(|_| Ok(step))
    }

    fn then_keeping<S: Step>(&self, step: impl FnOnce(&mut Anchors) -> Result<S>) -> Result<Self> {
        let mut anchors = self.1.clone();
        Ok(Self(self.0.then(step(&mut anchors)?)?, anchors))
    }
}

#[pymethods]
impl PyPlan {
    fn __traverse__(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        self.1.traverse(visit)
    }

    #[expect(clippy::too_many_arguments, reason = "they are the keywords of the Python method")]
    fn with_event_time(
        &self,
        column: String,
        delay: Option<Span>,
        unit: Option<&str>,
        format: Option<String>,
        tz: Option<String>,
        input_tz: Option<String>,
        ambiguous: &str,
        name: Option<String>,
        strict: bool,
        idle: Option<Span>,
        max_ahead: &Bound<PyAny>,
    ) -> Result<Self> {
        let unit = unit.map(parse_unit).transpose()?;
        let reading = TimeReading { unit, format, tz, input_tz, ambiguous: ambiguous.parse()? };
        let max_ahead = match max_ahead.extract::<&str>() {
            Ok("auto") => MaxAhead::Auto,
            _ => max_ahead.extract::<Option<Span>>()?.map_or(MaxAhead::Off, MaxAhead::Limit),
        };
        self.then(EventTime { column, reading, delay, strict, name, idle, max_ahead })
    }

    fn with_processing_time(&self, name: String) -> Result<Self> {
        self.then(ProcessingTime { name })
    }

    fn filter(&self, condition: &str) -> Result<Self> {
        self.then(Filter { predicate: parse_expr(condition)? })
    }

    fn select(&self, columns: Vec<String>, computed: Vec<(String, String)>, keep_others: bool) -> Result<Self> {
        let named = columns.into_iter().map(|name| Ok((name.clone(), Expr::column(name))));
        let computed = computed.into_iter().map(|(name, text)| Ok((name, parse_expr(&text)?)));
        self.then(Select {
            columns: named.chain(computed).collect::<Result<_>>()?,
            others: if keep_others { Others::ALL } else { Others::None },
        })
    }

    /// `method` is `map`, `flat_map`, `filter` or `key_by`.
    fn call(&self, method: &str, function: &Bound<PyAny>, schema: Option<&Bound<PyAny>>) -> Result<Self> {
        self.then_keeping(|anchors| RowStep::new(method, function, schema, anchors))
    }

    fn map_batches(&self, function: &Bound<PyAny>) -> Result<Self> {
        self.then_keeping(|anchors| BatchStep::new(function, anchors))
    }

    fn union(&self, others: Vec<PyRef<Self>>) -> Result<Self> {
        let inputs = [self].into_iter().chain(others.iter().map(|other| &**other));
        let plan = Plan::step(Arc::new(Union), inputs.clone().map(|input| input.0.clone()).collect())?;
        Ok(Self(plan, Anchors::of(inputs.map(|input| &input.1))))
    }

    fn key_by(&self, columns: Vec<String>) -> Result<PyGrouping> {
        PyGrouping::new(self, columns)
    }

    /// A table with no rows, if the columns are known.
    fn empty_table(&self) -> Option<PyTable> {
        self.0.shape().map(|shape| PyTable::empty(&shape.schema))
    }

    fn explain(&self) -> String {
        explain(&self.0)
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<PyPlan>()
}
