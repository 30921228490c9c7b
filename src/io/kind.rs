//! Telling which reader a file was meant for, when it is given to another.

use std::path::Path;

use jiter::{Jiter, Peek};

use crate::bail;
use crate::error::Result;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Csv,
    Jsonl,
    Parquet,
}

impl Kind {
    /// What a file that starts with `head` plainly is, unless that is this kind.
    fn other(self, head: &[u8]) -> Option<Self> {
        let lines = || head.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| !line.is_empty());
        let is_object = |line| {
            let mut json = Jiter::new(line).with_allow_inf_nan();
            json.peek().is_ok_and(|peek| peek == Peek::Object) && json.next_skip().is_ok() && json.finish().is_ok()
        };
        let has_cells = |line: &[u8]| line.iter().any(|byte| b",;\t|".contains(byte));
        let is_text = |line: &[u8]| !line.contains(&0) && !b"{[".contains(&line[0]);
        let found = match lines().next()? {
            // A Thrift structure follows the magic word.
            _ if head.starts_with(b"PAR1\x15") => Some(Self::Parquet),
            first if is_object(first) => Some(Self::Jsonl),
            _ if self == Self::Csv => None,
            _ => (lines().all(is_text) && lines().filter(|line| has_cells(line)).count() > 1).then_some(Self::Csv),
        };
        found.filter(|found| *found != self)
    }

    /// Fails if the file at `path`, which starts with `head`, is plainly of another kind.
    pub fn require(self, path: &Path, head: &[u8]) -> Result<()> {
        let (kind, reader) = match self.other(head) {
            None => return Ok(()),
            Some(Self::Csv) => ("CSV", "read_csv"),
            Some(Self::Jsonl) => ("JSON Lines", "read_jsonl"),
            Some(Self::Parquet) => ("Parquet", "read_parquet"),
        };
        bail!(Data, "{} looks like {kind}; read it with {reader}", path.display())
    }
}
