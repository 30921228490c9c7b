//! CSV, JSON Lines and plain lines, from files, sockets and messages.
//!
//! An input is cut into [`Piece`]s of whole records, in order. Each piece carries the [`Grammar`] that tallies or
//! decodes it, on any thread.

mod csv;
mod cutter;
mod files;
mod jsonl;
mod lines;
mod members;
mod options;
mod piece;
mod reader;
mod socket;
mod source;
#[cfg(test)]
mod tests;
mod topic;
mod typed;

pub use options::{Format, TextOptions};
use piece::{Grammar, Next, Piece, Pieces};
pub use socket::Socket;
pub use source::TextFiles;
pub use topic::{Client, Consumer, Standing, Topic};
