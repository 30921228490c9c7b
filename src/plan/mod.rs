//! The one logical plan that the fluent API and SQL both build.

mod node;
mod step;

pub use node::{Node, Plan};
pub use step::{Bound, Step};
