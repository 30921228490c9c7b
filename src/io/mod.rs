//! Sources and sinks.

pub mod cell;
mod source;
mod table;

pub use source::{Decoded, Extent, Morsel, Poll, Reader, Request, Source};
pub use table::Table;
