//! Sources and sinks.

mod source;

pub use source::{Decoded, Extent, Morsel, Poll, Reader, Request, Source};
