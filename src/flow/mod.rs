//! What flows between the steps of a job, and what is known of it before it runs.

mod bad_row;
mod chunk;
mod columns;
mod marks;
mod needs;
mod partitions;
mod rows;
mod shape;
mod state;
mod widen;

pub use bad_row::{BadRow, Origin};
pub use chunk::{Chunk, batch_of};
pub use columns::{Trait, find_column, seek_column};
pub use marks::{Extremes, Marks, block_extremes};
pub use needs::{Masks, Needs, Usage};
pub use partitions::Partitions;
pub use rows::{BLOCK, Rows, set_rows};
pub use shape::{Bounds, Progress, Shape, Timing};
pub use state::State;
pub use widen::widen;
