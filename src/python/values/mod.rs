//! Python values to Arrow columns, and back.

mod cells;
mod copy;
mod declared;
mod moments;
mod objects;
mod rows;

pub use cells::cell;
pub use copy::{copy, copy_dict, is_scalar, snapshot, struct_of};
pub use declared::declared;
pub use moments::{Peek, instant};
pub use objects::{datetime, part_name, to_rows, to_values, tzinfo};
pub use rows::{RowReader, Typing, is_column, members, read_column};
