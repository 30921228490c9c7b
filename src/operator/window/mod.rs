//! The window step: rows in, fired windows out.
//!
//! [`stage`] prepares a chunk on any thread and hands it to one store for each [lane](lanes), as its [`layout`] says.
//! There are three stores. [`slices`] serves aligned windows of native aggregates, and updates one slice per row however
//! many windows overlap it. [`tables`] takes its place for tumbling windows of many keys. [`lifecycle`] serves
//! everything else, with a pane for each key and window. [`fired`] puts what the stores emit in order.

mod arena;
mod behind;
pub mod contents;
mod evicting;
mod fill;
mod fired;
mod lanes;
mod layout;
mod lifecycle;
mod panes;
mod partial;
pub mod remote;
mod saved;
mod slice;
mod slices;
mod slicing;
mod spec;
mod stacks;
mod stage;
mod store;
mod tables;
mod wakeups;

pub use evicting::{CountEvictor, Rule, TimeEvictor, evicting};
pub use fill::Fill;
pub use slicing::Slicing;
pub use spec::{Assignment, Ending, Gaps, Spec};
pub use stage::WindowStage;
