//! Scalar expressions on Arrow kernels.

mod tree;
mod typed;

pub use tree::Expr;
pub use typed::Typed;
