//! An aggregate that has yet to be given a name.

use pyo3::prelude::*;

use crate::aggregate::{Call, Function};
use crate::bail;
use crate::error::Result;
use crate::expr::Expr;

/// An aggregate for `agg`, as `et.sum` and the like give it.
#[pyclass(name = "Aggregate", module = "ebbtide._core", frozen, dict)]
pub struct PyAggregate(pub Call);

#[pymethods]
impl PyAggregate {
    #[new]
    fn new(function: &str, column: Option<&str>) -> Result<Self> {
        let known = match function {
            "sum" => Function::Sum,
            "min" => Function::Min,
            "max" => Function::Max,
            "mean" => Function::Mean,
            "count" | "count_distinct" => Function::Count,
            "first" => Function::First,
            "last" => Function::Last,
            "std" => Function::Std { sample: true },
            "var" => Function::Variance { sample: true },
            "collect_list" => Function::CollectList,
            "min_by" => Function::MinBy,
            "max_by" => Function::MaxBy,
            _ => bail!(Plan, "there is no aggregate '{function}'"),
        };
        if column.is_none() && function != "count" {
            bail!(Plan, "{function} takes the name of a column, got None");
        }
        let call = Call::new(function, known, column.into_iter().map(Expr::column).collect());
        Ok(Self(Call { distinct: function == "count_distinct", ..call }))
    }

    #[staticmethod]
    fn quantile(column: &str, q: f64) -> Result<Self> {
        if !(0.0..=1.0).contains(&q) {
            bail!(Plan, "a quantile is from 0 to 1, such as 0.95, got {q}");
        }
        Ok(Self(Call::new("quantile", Function::Quantile(q), vec![Expr::column(column)])))
    }

    fn __repr__(&self) -> String {
        self.0.to_string()
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<PyAggregate>()
}
