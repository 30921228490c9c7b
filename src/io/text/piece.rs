//! Whole records of text, ready to be decoded.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::typed::{Tallies, Typed};
use crate::error::Result;
use crate::flow::{Needs, Origin, Partitions, State};
use crate::io::Decoded;

/// How the records of one input are written.
pub trait Grammar: Send + Sync {
    /// The length of the whole records that `bytes` starts with, and how many lines they take.
    fn cut(&self, bytes: &[u8]) -> (usize, u64) {
        cut_lines(bytes, self.newline())
    }

    fn newline(&self) -> u8 {
        b'\n'
    }

    /// Counts the values of the columns in `needs`, and lists the other columns.
    fn tally(&self, piece: &Piece, needs: &Needs) -> Result<Tallies>;

    fn decode(&self, piece: &Piece, typed: &Typed) -> Result<Decoded>;
}

pub fn cut_lines(bytes: &[u8], newline: u8) -> (usize, u64) {
    (memchr::memrchr(newline, bytes).map_or(0, |last| last + 1), memchr::memchr_iter(newline, bytes).count() as u64)
}

pub struct Piece {
    /// Ends with a newline, unless it is empty.
    pub bytes: Vec<u8>,
    /// Where each message's added newline is. Without it, lines end at every newline.
    pub ends: Option<Vec<u32>>,
    /// Numbers the lines or messages.
    pub origin: Origin,
    pub grammar: Arc<dyn Grammar>,
}

impl Piece {
    /// Each line or message, without its newline.
    pub fn lines(&self) -> Vec<Range<usize>> {
        let mut start = 0;
        let line = |end: usize| std::mem::replace(&mut start, end + 1)..end;
        match &self.ends {
            Some(ends) => ends.iter().map(|&end| end as usize).map(line).collect(),
            None => memchr::memchr_iter(self.grammar.newline(), &self.bytes).map(line).collect(),
        }
    }

    /// The origin of rows that were read from these lines.
    pub fn origin_of(&self, lines: &[u32]) -> Origin {
        let consecutive = lines.last().is_none_or(|&last| last as usize + 1 == lines.len());
        if consecutive { self.origin.clone() } else { self.origin.take(lines) }
    }

    pub fn tally(&self, needs: &Needs) -> Result<Tallies> {
        self.grammar.tally(self, needs)
    }
}

pub enum Next {
    Piece(Piece),
    Silent,
    Stalled,
    Ended,
}

/// An open input of text.
pub trait Pieces: Send {
    /// Whole records of about `size` bytes in all, or what has arrived within `patience`.
    fn next(&mut self, size: usize, patience: Duration) -> Result<Next>;

    /// Notes the place after the last piece.
    fn save(&self, _state: &mut State) -> Result<()> {
        Ok(())
    }

    fn partitions(&self) -> Option<Partitions> {
        None
    }

    fn progress(&self) -> Option<f64> {
        None
    }
}
