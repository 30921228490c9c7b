//! Which windows a row belongs to, and when they fire and expire.

mod alignment;
mod bounds;
mod calendar;
mod grid;
#[cfg(test)]
mod grid_tests;
mod trigger;

pub use alignment::{Alignment, MAX_WINDOWS_PER_ROW};
pub use bounds::Window;
pub use grid::Grid;
pub use trigger::{CustomTrigger, Domain, Judge, Moment, Trigger, Verdict};
