//! CSV and JSON Lines files as a source.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use arrow_schema::SchemaRef;

use super::files::Files;
use super::reader::TextReader;
use super::typed::{Tallies, Typed};
use super::{Next, Pieces, TextOptions};
use crate::error::{Error, Result, in_file};
use crate::flow::Needs;
use crate::io::{Divisible, Extent, Paths, Reader, Request, Section, Source};

/// How many bytes the types are guessed from.
const SAMPLE: usize = 128 << 10;

pub struct TextFiles {
    paths: Paths,
    options: Arc<TextOptions>,
    follow: bool,
    /// Set once the first rows have given a wrong idea of the types.
    misleading: Arc<AtomicBool>,
}

impl TextFiles {
    pub fn new(paths: Paths, options: TextOptions, follow: bool) -> Self {
        Self { paths, options: options.into(), follow, misleading: Arc::default() }
    }

    fn files(&self) -> Result<Files> {
        Files::new(&self.paths, &self.options, false, false)
    }

    /// Tallies the first rows, and says whether they are all there are.
    fn sample(&self, needs: &Needs) -> Result<(Tallies, bool)> {
        let (mut files, mut tallies, mut bytes) = (self.files()?, Tallies::default(), 0);
        while bytes < SAMPLE / 2 || (tallies.rows < 100 && bytes < 16 * SAMPLE) {
            let Next::Piece(piece) = files.next(SAMPLE, Duration::ZERO)? else { return Ok((tallies, true)) };
            tallies.merge(&piece.tally(needs)?)?;
            bytes += piece.bytes.len();
        }
        Ok((tallies, false))
    }
}

impl Source for TextFiles {
    fn name(&self) -> String {
        self.paths.name()
    }

    fn describe(&self) -> String {
        let follow = if self.follow { ", follow=True" } else { "" };
        format!("read_{}({:?}{follow})", self.options.format.name(), self.paths.name())
    }

    fn extent(&self) -> Extent {
        if self.follow { Extent::Live } else { Extent::Stored }
    }

    fn schema(&self) -> Result<Option<SchemaRef>> {
        let (tallies, _) = self.sample(&Needs::everything())?;
        // A followed file may be in the middle of its first line, and JSON may yet show other keys.
        match tallies.has_columns() && (!self.follow || tallies.rows > 1) {
            true => Typed::guess(&tallies, &self.options).map(Some),
            false => self.options.foreseen(),
        }
    }

    fn schema_comes_and_goes(&self) -> bool {
        self.follow && !matches!(self.options.foreseen(), Ok(Some(_)))
    }

    fn open(&self, request: &Request) -> Result<Box<dyn Reader>> {
        let mut files = Files::new(&self.paths, &self.options, self.follow, !request.restartable)?;
        request.position.map(|state| files.restore(state)).transpose()?;
        Ok(Box::new(self.reader(files, request)?))
    }

    fn divisible(&self) -> Option<&dyn Divisible> {
        Some(self)
    }
}

impl Divisible for TextFiles {
    fn sections(&self) -> Result<Vec<Section>> {
        let section =
            |file: PathBuf| Ok(Section { bytes: file.metadata().map_err(in_file(&file))?.len(), rows: 0..0, file });
        self.paths.files()?.into_iter().map(section).collect()
    }

    fn open_sections(&self, request: &Request, sections: &[Section]) -> Result<Box<dyn Reader>> {
        let paths = Paths::new(sections.iter().map(|section| section.file.clone()).collect())?;
        let reader = self.reader(Files::new(&paths, &self.options, false, false)?, request)?;
        // The whole input is surveyed once, and not by each of its readers.
        if reader.survey.is_some() { Err(Error::Retyped) } else { Ok(Box::new(reader)) }
    }
}

impl TextFiles {
    /// Reads `files`, with the types of the whole input.
    fn reader(&self, files: Files, request: &Request) -> Result<TextReader> {
        let mut reader = TextReader::new(Box::new(files), &self.options, request)?;
        if reader.typed.is_some() || self.follow {
            return Ok(reader);
        }
        let (tallies, whole) = self.sample(request.needs)?;
        let trusted = request.restartable && !self.misleading.load(Ordering::Relaxed);
        if whole && !tallies.has_columns() {
            return Ok(reader);
        } else if whole || (trusted && !tallies.lacks(request.needs, &self.options.declared)) {
            let doubt = (!whole).then(|| self.misleading.clone());
            reader.typed = Some(Typed { doubt, ..Typed::new(&tallies, &self.options, request.needs, false)? }.into());
        } else {
            reader.survey = Some((Box::new(self.files()?), Tallies::default()));
        }
        Ok(reader)
    }
}
