//! The files that paths, patterns and folders stand for.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::bail;
use crate::error::{Error, Result, in_file};

#[derive(Clone, Debug)]
pub struct Paths(Vec<PathBuf>);

impl Paths {
    pub fn new(patterns: Vec<PathBuf>) -> Result<Self> {
        if patterns.is_empty() {
            bail!(Plan, "the list of paths is empty; give at least one file");
        }
        Ok(Self(patterns))
    }

    /// The first pattern, for messages.
    pub fn name(&self) -> String {
        format!("{}{}", self.0[0].display(), if self.0.len() > 1 { ", ..." } else { "" })
    }

    /// The files that are there now, sorted. Each pattern must match one.
    pub fn files(&self) -> Result<Vec<PathBuf>> {
        let mut files = self.0.iter().map(|pattern| expand(pattern)).collect::<Result<Vec<_>>>()?.concat();
        files.sort();
        files.dedup();
        Ok(files)
    }
}

fn expand(pattern: &Path) -> Result<Vec<PathBuf>> {
    let text = pattern.to_string_lossy();
    let found: Vec<_> = match pattern.metadata() {
        Ok(kind) if kind.is_file() => return Ok(vec![pattern.into()]),
        Ok(kind) if kind.is_dir() => {
            let entries = pattern.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
            let mut entries: Vec<PathBuf> = entries.map_err(in_file(pattern))?;
            // Writers mark their unfinished files and their notes in these ways.
            entries.retain(|path| !path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(['.', '_'])));
            entries
        }
        Ok(_) => bail!(Plan, "{text} is not a regular file; save it to one, or pass its rows to stream()"),
        Err(error) if !text.contains(['*', '?', '[']) => return Err(in_file(pattern)(error)),
        Err(_) => {
            let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
            let matches = glob::glob_with(&text, options).map_err(|why| Error::Plan(format!("{text}: {why}")))?;
            matches.map(|path| path.map_err(|error| in_file(pattern)(error.into()))).collect::<Result<_>>()?
        }
    };
    let files: Vec<_> = found.into_iter().filter(|path| path.is_file()).collect();
    if files.is_empty() {
        return Err(in_file(pattern)(io::Error::new(ErrorKind::NotFound, "no file matches")));
    }
    Ok(files)
}

pub fn is_gzip(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
}

/// The error for an input that is not what a checkpoint had read.
pub fn replaced(path: &Path) -> Error {
    Error::Checkpoint(format!(
        "{} is not as it was when the checkpoint was taken; put the original back, or use a new checkpoint folder",
        path.display()
    ))
}
