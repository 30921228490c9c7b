//! Loosely typed cells, from text or from Python, become Arrow columns.
//!
//! A [`Tally`] of the values seen decides a [`Column`]'s type. A [`Builder`] then takes the values that fit it, and
//! [`assemble`] sets aside the rows of those that did not.

mod builder;
mod column;
mod convert;
mod notation;
mod plain;
mod tally;
mod value;

pub use builder::Builder;
pub use column::{Column, Declared, Fit, Misfit, assemble, schema_of};
pub use notation::{Mark, Notation, NullWords};
pub use tally::Tally;
pub use value::{Value, unify};
