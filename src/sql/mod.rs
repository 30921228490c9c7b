//! Flink's SQL, turned into the steps that the fluent API builds.
//!
//! `sqlparser` reads the text, and `lower` turns its expressions into ours. Each clause then adds steps to a
//! `Relation`: a plan, with the names that the query knows its columns by. Mistakes are raised with their place.

mod calls;
mod dialect;
mod fragment;
mod from;
mod group;
mod grouping_sets;
mod join;
mod literal;
mod lower;
mod over;
mod query;
mod relation;
mod scope;
mod select;
mod text;
mod windows;

pub use fragment::{parse_aggregate, parse_expr};
pub use literal::span_value;
pub use query::query;
pub use text::Params;
