//! The one logical plan that the fluent API and SQL both build.

mod filter;
mod node;
mod select;
mod step;

pub use filter::Filter;
pub use select::Select;
pub use node::{Node, Plan};
pub use step::{Bound, Step};
