//! The two functions that a window calls with single rows: a session's gap, and `on_late`.

use std::sync::Arc;

use arrow_array::RecordBatch;
use pyo3::prelude::*;

use super::callback::Callback;
use super::rows::each_row;
use crate::bail;
use crate::error::Result;
use crate::operator::window::Gaps;
use crate::plan::LateRows;
use crate::python::anchors::Anchors;
use crate::time::{Span, TimeBase};

pub fn gaps(function: &Bound<PyAny>, anchors: &mut Anchors) -> Result<Arc<dyn Gaps>> {
    Ok(Arc::new(Callback::new(function, "session", anchors)?))
}

impl Gaps for Callback {
    fn describe(&self) -> String {
        self.name.clone()
    }

    fn gaps(&self, rows: &RecordBatch, base: &TimeBase) -> Result<Vec<i64>> {
        let mut gaps = Vec::with_capacity(rows.num_rows());
        Python::attach(|py| {
            // Most functions return one of a few constants.
            let mut last: Option<(Bound<PyAny>, i64)> = None;
            each_row(py, rows, |_, row| {
                let answer = self.call(py, (row,))?;
                let ticks = match &last {
                    Some((known, ticks)) if known.is(&answer) => *ticks,
                    _ => match answer.extract::<Span>()? {
                        gap if gap.is_positive() => gap.ticks_ceil(base)?,
                        gap => bail!(Data, "a session's gap must be positive, but {} returned {gap}", self.name),
                    },
                };
                gaps.push(last.insert((answer, ticks)).1);
                Ok(())
            })
        })?;
        Ok(gaps)
    }
}

pub fn on_late(function: &Bound<PyAny>, anchors: &mut Anchors) -> Result<LateRows> {
    let function = Callback::new(function, "on_late", anchors)?;
    Ok(Arc::new(move |rows| {
        Python::attach(|py| each_row(py, rows, |_, row| Ok(function.call(py, (row,)).map(drop)?)))
    }))
}
