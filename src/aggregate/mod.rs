//! Aggregates over many groups at once.
//!
//! A group's state lives in a numbered [`Slot`]. Operators decide which rows go to which slots; an aggregate is then
//! called once for a whole column.

mod accumulators;

pub use accumulators::{Accumulators, Input, Op, Rows, Slot};
