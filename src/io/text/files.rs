//! Text files read one after another, and perhaps followed as they grow.

use std::collections::{BTreeMap, VecDeque};
use std::fs::{File, Metadata};
use std::io::{self, BufReader, ErrorKind, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use serde::{Deserialize, Serialize};

use super::cutter::Cutter;
use super::{Next, Pieces, TextOptions};
use crate::error::{Result, in_file};
use crate::flow::State;
use crate::io::paths::{Paths, is_gzip, replaced};

/// How long to wait before looking at a followed file again.
const PAUSE: Duration = Duration::from_millis(10);
/// A followed file is taken to have been rewritten if this many bytes before the place reached have changed.
const WITNESS: usize = 256;

pub struct Files {
    paths: Paths,
    options: Arc<TextOptions>,
    follow: bool,
    checksums: bool,
    waiting: VecDeque<PathBuf>,
    current: Option<Open>,
    finished: BTreeMap<PathBuf, Finished>,
    total: u64,
}

/// What a file was like when it had been read. One that has only been copied or touched since is known by its text.
#[derive(Serialize, Deserialize)]
struct Finished {
    size: u64,
    modified: Option<SystemTime>,
    place: Place,
}

/// An offset in a file's text, and the checksum of all before it.
type Place = (u64, u32);

struct Open {
    path: PathBuf,
    file: Arc<File>,
    cutter: Cutter,
    /// Whether the file is being read to its end for the last time, and whether its path is to be opened again.
    leaving: Option<bool>,
}

impl Files {
    /// Only with `checksums` can the place be saved.
    pub fn new(paths: &Paths, options: &Arc<TextOptions>, follow: bool, checksums: bool) -> Result<Self> {
        let waiting = VecDeque::from(paths.files()?);
        let (paths, options, total) = (paths.clone(), options.clone(), waiting.iter().map(|path| size(path)).sum());
        Ok(Self { paths, options, follow, checksums, waiting, current: None, finished: BTreeMap::new(), total })
    }

    /// Goes to the place that [`save`](Pieces::save) noted, checking that what came before it is unchanged.
    pub fn restore(&mut self, state: &State) -> Result<()> {
        self.finished = state.get("finished")?;
        for (path, was) in self.finished.iter().filter(|(path, _)| path.exists()) {
            if size(path) != was.size {
                return Err(replaced(path));
            }
            if modified(path.metadata()) != was.modified {
                self.reopen(path, was.place, false)?;
            }
        }
        self.waiting.retain(|path| !self.finished.contains_key(path));
        let Some((path, place)): Option<(PathBuf, Place)> = state.get("current")? else { return Ok(()) };
        self.waiting.retain(|waiting| *waiting != path);
        self.current = Some(self.reopen(&path, place, self.follow)?);
        Ok(())
    }

    fn reopen(&self, path: &Path, place: Place, follow: bool) -> Result<Open> {
        let mut open = self.open(path, follow).map_err(|_| replaced(path))?;
        open.cutter.skip_to(place.0)?;
        if open.place() == place { Ok(open) } else { Err(replaced(path)) }
    }

    fn open(&self, path: &Path, follow: bool) -> Result<Open> {
        let file = Arc::new(File::open(path).map_err(in_file(path))?);
        let bytes: Box<dyn Read + Send> = match (is_gzip(path), follow) {
            (true, _) => Box::new(MultiGzDecoder::new(BufReader::with_capacity(1 << 16, file.clone()))),
            (false, true) => Box::new(Growing { file: file.clone(), offset: 0, witness: Vec::new() }),
            (false, false) => Box::new(file.clone()),
        };
        let mut decoding = DecodeReaderBytesBuilder::new();
        let encoding = self.options.encoding;
        decoding.encoding(encoding).bom_override(true).strip_bom(true).utf8_passthru(encoding.is_none());
        let mut cutter =
            Cutter::new(Box::new(decoding.build(bytes)), &path.to_string_lossy(), self.options.clone(), false);
        (cutter.summing, cutter.growing) = (self.checksums, follow && !is_gzip(path));
        Ok(Open { path: path.into(), file, cutter, leaving: None })
    }

    /// Queues the files that have appeared. A pattern may match nothing for a moment while its file is rotated.
    fn look_for_more(&mut self) {
        let current = self.current.as_ref().map(|open| &open.path);
        let is_new = |path: &PathBuf| Some(path) != current && !self.finished.contains_key(path) && size(path) > 0;
        self.waiting = self.paths.files().unwrap_or_default().into_iter().filter(is_new).collect();
    }
}

impl Pieces for Files {
    fn next(&mut self, size: usize, patience: Duration) -> Result<Next> {
        let mut waited = Duration::ZERO;
        loop {
            match &mut self.current {
                Some(open) => match open.cutter.next(size)? {
                    Next::Ended => {
                        // A followed file ends only if it is left, or has been cut short and is being written again.
                        if open.leaving.unwrap_or(self.follow && !is_gzip(&open.path)) {
                            self.waiting.push_front(open.path.clone());
                        } else {
                            let (size, modified) = ((&*open.file).stream_position()?, modified(open.file.metadata()));
                            self.finished.insert(open.path.clone(), Finished { size, modified, place: open.place() });
                        }
                        self.current = None;
                        continue;
                    }
                    Next::Silent if open.leaving.is_some() => {
                        open.cutter.end();
                        continue;
                    }
                    Next::Silent => {
                        open.leaving = if open.is_rotated() { Some(true) } else { self.waiting.front().map(|_| false) };
                        if open.leaving.is_some() {
                            continue;
                        }
                    }
                    other => return Ok(other),
                },
                None if let Some(path) = self.waiting.pop_front() => {
                    self.current = Some(self.open(&path, self.follow)?);
                    continue;
                }
                None if !self.follow => return Ok(Next::Ended),
                None => {}
            }
            if waited.is_zero() {
                self.look_for_more();
            }
            if self.waiting.is_empty() {
                if waited >= patience {
                    return Ok(Next::Silent);
                }
                std::thread::sleep(PAUSE.min(patience));
                waited += PAUSE;
            }
        }
    }

    fn save(&self, state: &mut State) -> Result<()> {
        state.set("finished", &self.finished)?;
        state.set("current", &self.current.as_ref().map(|open| (&open.path, open.place())))
    }

    fn progress(&self) -> Option<f64> {
        let current = self.current.as_ref().and_then(|open| (&*open.file).stream_position().ok());
        let done = self.finished.values().map(|file| file.size).sum::<u64>() + current.unwrap_or(0);
        (!self.follow).then(|| (done as f64 / self.total.max(1) as f64).min(1.0))
    }
}

impl Open {
    fn place(&self) -> Place {
        (self.cutter.offset, self.cutter.checksum())
    }

    /// Whether the path now names another file, to which the writer has moved.
    fn is_rotated(&self) -> bool {
        match (self.file.metadata(), self.path.metadata()) {
            (Ok(held), Ok(named)) => identity(&held) != identity(&named) && named.len() > 0,
            _ => false,
        }
    }
}

#[cfg(unix)]
fn identity(file: &Metadata) -> impl PartialEq {
    use std::os::unix::fs::MetadataExt;
    (file.dev(), file.ino())
}

#[cfg(not(unix))]
fn identity(file: &Metadata) -> impl PartialEq {
    file.created().ok()
}

/// `None` before 1970 too, which could not be saved.
fn modified(file: io::Result<Metadata>) -> Option<SystemTime> {
    file.and_then(|file| file.modified()).ok().filter(|time| *time >= SystemTime::UNIX_EPOCH)
}

fn size(path: &Path) -> u64 {
    path.metadata().map_or(0, |file| file.len())
}

/// A file whose end is only the end so far. It ends when it is truncated.
struct Growing {
    file: Arc<File>,
    offset: u64,
    /// The last bytes read.
    witness: Vec<u8>,
}

impl Read for Growing {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // A byte-order mark is looked for once, in the first three bytes.
        if self.offset == 0 && self.file.metadata()?.len() < 3 {
            return Err(ErrorKind::WouldBlock.into());
        }
        let mut again = vec![0; self.witness.len()];
        self.file.seek(io::SeekFrom::Start(self.offset - again.len() as u64))?;
        if self.file.read(&mut again)? < again.len() || again != self.witness {
            return Ok(0);
        }
        let count = self.file.read(buffer)?;
        self.offset += count as u64;
        self.witness.extend_from_slice(&buffer[count.saturating_sub(WITNESS)..count]);
        self.witness.drain(..self.witness.len().saturating_sub(WITNESS));
        if count == 0 { Err(ErrorKind::WouldBlock.into()) } else { Ok(count) }
    }
}
