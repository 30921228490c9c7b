//! Scalar expressions on Arrow kernels.
//!
//! An [`Expr`] is a tree of names. Binding it to a schema gives a [`Typed`] tree of kernels, with Flink's result types.
//! Every operator and function is a row of one table, in `catalog`.

mod arithmetic;
mod cast;
mod catalog;
mod compare;
mod date_format;
mod decimal;
mod logic;
mod nested;
mod rounding;
mod temporal;
mod text;
mod tree;
mod typed;
mod types;
mod value;

pub use cast::java_text;
pub use catalog::{FLOAT_DIVIDE, Function};
pub use tree::Expr;
pub use typed::Typed;
pub use types::{common_type, type_name};
pub use value::trues;
