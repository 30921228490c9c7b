//! Flink's SQL, turned into the steps that the fluent API builds.
//!
//! `sqlparser` reads the text. Expressions become [`Expr`](crate::expr::Expr) trees in `lower`.

mod calls;
mod dialect;
mod fragment;
mod literal;
mod lower;
mod scope;
mod text;

pub use fragment::{parse_aggregate, parse_expr};
