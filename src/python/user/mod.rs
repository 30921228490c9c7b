//! Users' Python functions, behind the engine's traits.
//!
//! A job that has one runs on the calling thread. What a function raises crosses the engine as
//! [`Error::User`](crate::error::Error::User), and what it keeps is pickled.

mod batch_step;
mod callback;
mod clock;
mod contents;
mod evictor;
mod function;
mod hooks;
mod keys;
mod results;
mod row_steps;
mod rows;
mod rules;
mod trigger;

use pyo3::prelude::*;

pub use self::batch_step::BatchStep;
pub use self::contents::PyFunction;
pub use self::hooks::{gaps, on_late};
pub use self::row_steps::RowStep;
pub use self::rules::{evictor_of, trigger_of};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<rules::EvictorRule>()?;
    module.add_class::<rules::TriggerRule>()?;
    module.add_class::<trigger::TriggerContext>()
}
