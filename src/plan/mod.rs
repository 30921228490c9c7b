//! The one logical plan that the fluent API and SQL both build.

mod assign;
mod event_time;
mod expand;
mod filter;
mod join;
mod node;
mod over;
mod select;
mod step;
mod time_column;
mod top_n;
mod union;
mod unnest;
mod window;

pub use assign::{Assign, Closed};
pub use event_time::{EventTime, MaxAhead, ProcessingTime};
pub use expand::Expand;
pub use filter::Filter;
pub use join::{Join, JoinKey};
pub use node::{Node, Plan};
pub use over::OverStep;
pub use select::{Others, Select};
pub use step::{Bound, Step};
pub use time_column::{RestoreTime, ShowTime};
pub use top_n::TopN;
pub use union::Union;
pub use unnest::Unnest;
pub use window::{Assigner, LateRows, WindowFunction, WindowStep};

/// Parts of a step's description, with commas between them.
fn listed(parts: impl IntoIterator<Item = impl ToString>) -> String {
    parts.into_iter().map(|part| part.to_string()).collect::<Vec<_>>().join(", ")
}
