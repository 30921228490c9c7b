//! Python values to Arrow columns, and back.

mod cells;
mod declared;
mod moments;
mod objects;
mod rows;

pub use declared::declared;
pub use objects::{to_rows, to_values};
pub use rows::{RowReader, Typing, read_column, snapshot};
