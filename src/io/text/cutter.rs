//! Cutting a stream of bytes into pieces.

use std::io::{ErrorKind, Read};
use std::path::Path;
use std::sync::Arc;

use super::reader::MAX_PIECE;
use super::{Grammar, Next, Piece, TextOptions};
use crate::bail;
use crate::error::{Error, Result, in_file};
use crate::flow::Origin;

/// The longest record.
const MAX_RECORD: usize = 64 << 20;
/// At least this much of a file decides its delimiter, header and decimal marks. A run's whole first piece does.
const HEAD: usize = 64 << 10;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub struct Cutter {
    input: Box<dyn Read + Send>,
    name: Arc<str>,
    options: Arc<TextOptions>,
    /// Whether records are single lines, to be handed on the moment they arrive.
    by_line: bool,
    grammar: Option<Arc<dyn Grammar>>,
    /// Read, and not yet handed out.
    pending: Vec<u8>,
    ended: bool,
    /// Whether a last line with no newline is only half written, and so no record.
    pub growing: bool,
    lines: u64,
    /// How many bytes have been handed out or skipped.
    pub offset: u64,
    /// Whether those bytes are added to `checksum`.
    pub summing: bool,
    checksum: crc32fast::Hasher,
}

impl Cutter {
    /// `input` says that nothing has arrived yet with `WouldBlock` or `TimedOut`.
    pub fn new(input: Box<dyn Read + Send>, name: &str, options: Arc<TextOptions>, by_line: bool) -> Self {
        let (name, pending, checksum) = (name.into(), Vec::new(), crc32fast::Hasher::new());
        Self {
            input,
            name,
            options,
            by_line,
            grammar: None,
            pending,
            ended: false,
            growing: false,
            lines: 0,
            offset: 0,
            summing: false,
            checksum,
        }
    }

    /// Takes the end of what has been read for the end of the input.
    pub fn end(&mut self) {
        (self.ended, self.growing) = (true, false);
    }

    /// Whether the last byte pending ends the last record.
    fn is_complete(&self) -> bool {
        self.ended && !self.growing
    }

    pub fn checksum(&self) -> u32 {
        self.checksum.clone().finalize()
    }

    /// Passes over the records before `offset`, or as many of them as there are.
    pub fn skip_to(&mut self, offset: u64) -> Result<()> {
        let mut wanted = MAX_PIECE;
        while offset > 0 && self.grammar.is_none() && wanted <= MAX_RECORD {
            let dry = self.fill(wanted)?;
            self.begin(wanted, dry);
            wanted *= 2;
        }
        while self.offset < offset
            && let Next::Piece(_) = self.next((offset - self.offset).min(MAX_PIECE as u64) as usize)?
        {}
        Ok(())
    }

    /// Whole records that fit in `size` bytes, or else the first one. The first piece may be empty.
    pub fn next(&mut self, size: usize) -> Result<Next> {
        let mut reach = size.max(1);
        loop {
            let wanted = if self.grammar.is_some() { reach } else { reach.max(HEAD) };
            let dry = self.fill(wanted)?;
            if let (None, false, Some(kind)) = (&self.grammar, self.by_line, self.options.kind()) {
                kind.require(Path::new(&*self.name), &self.pending)?;
            }
            let fresh = self.grammar.is_none() && self.begin(wanted, dry);
            if let Some(grammar) = self.grammar.clone() {
                let within = &self.pending[..reach.min(self.pending.len())];
                let (length, lines) = match self.is_complete() && within.len() == self.pending.len() {
                    true => (within.len(), grammar.cut(within).1),
                    false => grammar.cut(within),
                };
                if length > 0 || (fresh && self.ended && self.pending.is_empty()) {
                    let origin =
                        Origin { source: self.name.clone(), counts: "line", first: self.lines + 1, offsets: None };
                    let mut bytes = self.take(length, lines);
                    bytes
                        .extend(bytes.last().is_some_and(|&last| last != grammar.newline()).then(|| grammar.newline()));
                    return Ok(Next::Piece(Piece { bytes, ends: None, origin, grammar }));
                }
            }
            if reach.min(self.pending.len()) > MAX_RECORD {
                bail!(
                    Data,
                    "{}, line {}: this record is longer than the limit of 64 MiB; look for a quote that is never \
                     closed, or for missing line ends",
                    self.name,
                    self.lines + 1
                );
            } else if dry && reach >= self.pending.len() {
                return Ok(if self.ended { Next::Ended } else { Next::Silent });
            }
            reach = (reach * 2).max(self.pending.len().min(reach * 64)).min(MAX_RECORD + 1);
        }
    }

    /// Finds the grammar and passes the header, if enough has been read.
    fn begin(&mut self, wanted: usize, dry: bool) -> bool {
        // Files have been through a decoder, which removes it.
        if self.by_line && self.pending.starts_with(BYTE_ORDER_MARK) {
            self.take(BYTE_ORDER_MARK.len(), 0);
        }
        let head = &self.pending[..wanted.min(self.pending.len())];
        let whole = head.iter().rposition(|byte| b"\n\r".contains(byte)).map_or(0, |last| last + 1);
        let waiting = dry && !self.is_complete() && !head.contains(&b'\n');
        let head = if self.is_complete() && head.len() == self.pending.len() { head } else { &head[..whole] };
        let Some(opening) = self.options.opening(head, self.by_line).filter(|_| !waiting) else { return false };
        let lines = memchr::memchr_iter(opening.grammar.newline(), &head[..opening.skip]).count();
        self.take(opening.skip, lines as u64);
        self.grammar = Some(opening.grammar);
        true
    }

    fn take(&mut self, length: usize, lines: u64) -> Vec<u8> {
        let rest = self.pending.split_off(length);
        let taken = std::mem::replace(&mut self.pending, rest);
        if self.summing {
            self.checksum.update(&taken);
        }
        self.offset += length as u64;
        self.lines += lines;
        taken
    }

    /// Reads until `wanted` bytes are pending. Returns whether the input ran dry first.
    fn fill(&mut self, wanted: usize) -> Result<bool> {
        let mut filled = self.pending.len();
        if self.ended || filled >= wanted {
            return Ok(self.ended);
        }
        self.pending.resize(wanted, 0);
        let outcome = loop {
            match self.input.read(&mut self.pending[filled..]) {
                Ok(count) => {
                    (filled, self.ended) = (filled + count, count == 0);
                    if self.ended || self.by_line || filled == wanted {
                        break Ok(filled < wanted);
                    }
                }
                Err(error) if error.kind() == ErrorKind::Interrupted && !self.by_line => {}
                Err(error) => break self.failure(error),
            }
        };
        self.pending.truncate(filled);
        outcome
    }

    fn failure(&self, error: std::io::Error) -> Result<bool> {
        match (error.kind(), error.raw_os_error()) {
            (ErrorKind::WouldBlock | ErrorKind::Interrupted, _) => Ok(true),
            // Where `WouldBlock` says that a wait ran out, this says that the peer is gone.
            (ErrorKind::TimedOut, _) if cfg!(windows) => Ok(true),
            (ErrorKind::UnexpectedEof | ErrorKind::InvalidInput | ErrorKind::InvalidData, None) => {
                Err(Error::Data(format!("{} is cut short or damaged ({error}); fetch or write it again", self.name)))
            }
            _ => Err(in_file(&*self.name)(error)),
        }
    }
}
