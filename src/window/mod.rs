//! Which windows a row belongs to, and when they fire and expire.

mod alignment;
mod bounds;
mod calendar;
mod grid;
#[cfg(test)]
mod grid_tests;

pub use alignment::{Alignment, MAX_WINDOWS_PER_ROW};
pub use bounds::Window;
pub use grid::Grid;
