//! What the user said about a text input.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use encoding_rs::Encoding;

use super::typed::{Tallies, Typed};
use super::{Grammar, csv, jsonl, lines};
use crate::bail;
use crate::error::Result;
use crate::flow::State;
use crate::io::cell::{Declared, Mark, NullWords};
use crate::io::kind::Kind;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Csv,
    Jsonl,
    /// One column, `line`.
    Text,
}

impl Format {
    pub fn named(name: &str) -> Result<Self> {
        match name {
            "csv" => Ok(Self::Csv),
            "jsonl" | "json" => Ok(Self::Jsonl),
            "text" => Ok(Self::Text),
            _ => bail!(Plan, "format must be 'csv', 'jsonl' or 'text', got '{name}'"),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Csv => "csv",
            Self::Jsonl => "jsonl",
            Self::Text => "text",
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct TextOptions {
    pub format: Format,
    /// The columns of CSV that has no header.
    pub names: Option<Vec<String>>,
    pub declared: Declared,
    pub nulls: NullWords,
    pub delimiter: Option<u8>,
    pub decimal: Option<Mark>,
    /// `None` is UTF-8. A byte-order mark overrides it.
    pub encoding: Option<&'static Encoding>,
}

/// How an input begins.
pub(super) struct Opening {
    pub grammar: Arc<dyn Grammar>,
    /// The length of what comes before the first record.
    pub skip: usize,
}

impl TextOptions {
    /// Notes the options, as rows read under others could not be added to the same state.
    pub(super) fn save(&self, state: &mut State) -> Result<()> {
        state.append("declared", RecordBatch::new_empty(self.declared.schema()));
        let encoding = self.encoding.map(Encoding::name);
        state.set("options", &(&self.names, self.nulls.chosen(), self.delimiter, self.decimal, encoding))
    }

    pub(super) fn require_as_saved(&self, saved: &State) -> Result<()> {
        let mut now = State::default();
        self.save(&mut now)?;
        if now.table("declared") != saved.table("declared") || now.values.get("options") != saved.values.get("options")
        {
            bail!(
                Checkpoint,
                "the checkpoint's input was read with another names=, schema=, null_values=, delimiter=, decimal= or \
                 encoding=; undo the change, or use a new checkpoint folder"
            );
        }
        Ok(())
    }

    /// Sets the options that only CSV has, from their spellings in Python.
    pub fn with_dialect(mut self, delimiter: Option<&str>, decimal: Option<&str>, encoding: &str) -> Result<Self> {
        self.delimiter = match delimiter.map(str::as_bytes) {
            None => None,
            Some(&[byte]) if !b"\"\r\n\0".contains(&byte) => Some(byte),
            _ => bail!(
                Plan,
                "delimiter must be one ASCII character, such as ';' or '\\t', got {:?}",
                delimiter.unwrap_or("")
            ),
        };
        self.decimal = match decimal {
            None => None,
            Some(".") => Some(Mark::Point),
            Some(",") => Some(Mark::Comma),
            Some(other) => bail!(Plan, "decimal must be '.' or ',', got '{other}'"),
        };
        let label = encoding.to_lowercase().replace('_', "-").replace("-sig", "");
        // Python's names for encodings that the web calls otherwise.
        let label = match label.as_str() {
            "cp932" => "shift_jis".into(),
            "cp936" => "gbk".into(),
            "cp950" => "big5".into(),
            "mac-roman" => "macintosh".into(),
            _ => label.replace("16-", "16"),
        };
        let Some(found) = [label.replace('-', ""), label.replace("cp", "windows-"), label, encoding.into()]
            .iter()
            .find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()))
        else {
            bail!(Plan, "the encoding '{encoding}' is not known; try 'utf-8', 'utf-16', 'cp1252', 'shift_jis' or 'gbk'")
        };
        self.encoding = (found != encoding_rs::UTF_8).then_some(found);
        Ok(self)
    }

    /// The kind of file that is expected, unless any text will do.
    pub(super) fn kind(&self) -> Option<Kind> {
        match self.format {
            Format::Csv if self.names.as_ref().is_none_or(|names| names.len() > 1) => Some(Kind::Csv),
            Format::Jsonl => Some(Kind::Jsonl),
            _ => None,
        }
    }

    /// Finds how to read an input that starts with `head`, unless that is too little to tell. With `by_line`, no
    /// record spans lines.
    pub(super) fn opening(&self, head: &[u8], by_line: bool) -> Option<Opening> {
        let plain = |grammar| Some(Opening { grammar, skip: 0 });
        match self.format {
            Format::Csv => csv::opening(head, self, by_line),
            Format::Jsonl => plain(Arc::new(jsonl::Jsonl(self.nulls.clone()))),
            Format::Text => plain(Arc::new(lines::Lines)),
        }
    }

    /// The columns, if they are known before any input is. Those with no declared type have the null type.
    pub(super) fn foreseen(&self) -> Result<Option<SchemaRef>> {
        let tallies = match (self.format, &self.names) {
            (Format::Text, _) => lines::tallies(),
            (Format::Csv, Some(names)) => Tallies::blank(names),
            _ => return Ok(None),
        };
        Typed::guess(&tallies, self).map(Some)
    }
}
