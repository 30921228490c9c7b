//! The one logical plan that the fluent API and SQL both build.

mod event_time;
mod filter;
mod node;
mod select;
mod step;
mod union;
mod window;

pub use event_time::{EventTime, MaxAhead, ProcessingTime};
pub use filter::Filter;
pub use node::{Node, Plan};
pub use select::Select;
pub use step::{Bound, Step};
pub use union::Union;
pub use window::{Assigner, WindowFunction, WindowStep};
