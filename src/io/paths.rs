//! The files that paths, patterns and folders stand for.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::hive;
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
        self.list(false)
    }

    /// The same, with the files of folders such as `day=2025-01-01`.
    pub fn partitioned_files(&self) -> Result<Vec<PathBuf>> {
        self.list(true)
    }

    fn list(&self, partitioned: bool) -> Result<Vec<PathBuf>> {
        let mut files = self.0.iter().map(|pattern| expand(pattern, partitioned)).collect::<Result<Vec<_>>>()?.concat();
        files.sort();
        files.dedup();
        Ok(files)
    }
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut entries: Vec<PathBuf> = entries.map_err(in_file(folder))?;
    // Writers mark their unfinished files and their notes in these ways.
    let is_marked = |path: &Path| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(['.', '_']));
    entries.retain(|path| !is_marked(path) || (path.is_dir() && hive::pair(path).is_some()));
    Ok(entries)
}

fn expand(pattern: &Path, partitioned: bool) -> Result<Vec<PathBuf>> {
    let text = pattern.to_string_lossy();
    let mut found: Vec<_> = match pattern.metadata() {
        Ok(kind) if kind.is_file() => return Ok(vec![pattern.into()]),
        Ok(kind) if kind.is_dir() => entries(pattern)?,
        Ok(_) => bail!(Plan, "{text} is not a regular file; save it to one, or pass its rows to stream()"),
        Err(error) if !text.contains(['*', '?', '[']) => return Err(in_file(pattern)(error)),
        Err(_) => {
            let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
            let matches = glob::glob_with(&text, options).map_err(|why| Error::Plan(format!("{text}: {why}")))?;
            matches.map(|path| path.map_err(|error| in_file(pattern)(error.into()))).collect::<Result<_>>()?
        }
    };
    let (mut files, mut why) = (Vec::new(), "no file matches");
    while let Some(path) = found.pop() {
        match hive::pair(&path) {
            _ if path.is_file() => files.push(path),
            Some(_) if !partitioned => {
                why = "no file matches, and only read_parquet makes columns of folders such as day=1; to read their \
                       files without those columns, end the pattern with /**/*";
            }
            // This also ends a loop of links.
            Some((name, _)) if hive::pairs(&path).any(|(outer, _)| outer == name) => {
                bail!(Data, "{} names the column '{name}' twice; rename or remove one folder", path.display())
            }
            Some(_) => found.extend(entries(&path)?),
            None => {}
        }
    }
    if files.is_empty() {
        return Err(in_file(pattern)(io::Error::new(ErrorKind::NotFound, why)));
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
