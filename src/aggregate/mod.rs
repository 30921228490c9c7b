//! Aggregates over many groups at once.
//!
//! A [`Call`] is what the user asked for. Bound to a schema it becomes an [`Aggregate`], which makes [`Accumulators`].
//! There a group's state lives in a numbered [`Slot`]. Operators decide which rows go to which slots; an aggregate is
//! then called once for a whole column.
//!
//! Rows and slots may be added and merged in any order. Only the last bits of a float result depend on it.

mod accumulators;
mod bound;
mod call;
mod codec;
mod distinct;
mod extreme;
mod fold;
mod list;
mod mean;
mod number;
mod quantile;
mod sum;
mod variance;
mod winner;

pub use accumulators::{Accumulators, Input, Op, Rows, Slot};
pub use bound::Aggregate;
pub use call::{Call, Function};
pub use codec::plain;

#[cfg(test)]
mod tests;
