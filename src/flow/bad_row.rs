//! Where rows came from, and rows that cannot be used.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::ScalarBuffer;
use serde::{Deserialize, Serialize};

/// The places that a chunk's rows were read from, for messages.
#[derive(Clone, Debug)]
pub struct Origin {
    /// A path, an address, or a phrase such as "the table".
    pub source: Arc<str>,
    /// What is counted: "line", "row" or "offset".
    pub counts: &'static str,
    pub first: u64,
    /// Each row's distance from `first`, unless the rows are consecutive.
    pub offsets: Option<ScalarBuffer<u32>>,
}

impl Origin {
    /// Consecutive rows that follow `before` others. The first row of a source is row 1.
    pub fn rows(source: impl Into<Arc<str>>, before: u64) -> Self {
        Self { source: source.into(), counts: "row", first: before + 1, offsets: None }
    }

    pub fn number(&self, row: usize) -> u64 {
        self.first + self.offsets.as_ref().map_or(row as u64, |offsets| offsets[row].into())
    }

    /// Such as `orders.csv, line 7`.
    pub fn place(&self, row: usize) -> String {
        format!("{}, {} {}", self.source, self.counts, self.number(row))
    }

    pub fn slice(&self, rows: Range<usize>) -> Self {
        match &self.offsets {
            Some(offsets) => Self { offsets: Some(offsets.slice(rows.start, rows.len())), ..self.clone() },
            None => Self { first: self.first + rows.start as u64, ..self.clone() },
        }
    }

    pub fn take(&self, rows: &[u32]) -> Self {
        let offsets = rows.iter().map(|&row| self.offsets.as_ref().map_or(row, |offsets| offsets[row as usize]));
        Self { offsets: Some(offsets.collect()), ..self.clone() }
    }
}

/// A row that was set aside, and why.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BadRow {
    pub source: String,
    /// What `line` counts, as in [`Origin::counts`].
    #[serde(skip)]
    pub counts: &'static str,
    pub line: Option<u64>,
    pub column: Option<String>,
    pub value: Option<String>,
    /// The cause and the remedy.
    pub reason: String,
    /// The whole row as text, so that nothing is lost.
    pub row: String,
}

impl fmt::Display for BadRow {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.source)?;
        if let Some(line) = self.line {
            write!(f, ", {} {line}", self.counts)?;
        }
        if let Some(column) = &self.column {
            write!(f, ", column '{column}'")?;
        }
        if let Some(value) = &self.value {
            let shown = &value[..value.floor_char_boundary(80)];
            write!(f, ", value '{shown}{}'", if shown.len() < value.len() { "..." } else { "" })?;
        }
        write!(f, ": {}", self.reason)
    }
}
