//! The interface of every input.

use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use arrow_array::RecordBatch;
use arrow_schema::{SchemaRef, TimeUnit};
use serde::{Deserialize, Serialize};

use super::cell::Value;
use crate::error::Result;
use crate::flow::{BadRow, Needs, Origin, Partitions, State};
use crate::time::parse_time;

/// A description of where rows come from. Each run opens it afresh.
pub trait Source: Send + Sync + 'static {
    /// A short name for messages, such as a path. It holds no secret.
    fn name(&self) -> String;

    /// The call that made it, for `explain()` and to recognise the job in a checkpoint.
    fn describe(&self) -> String;

    fn extent(&self) -> Extent;

    /// The columns, if they can be known cheaply and without using the input up. Types of text may be a first guess.
    fn schema(&self) -> Result<Option<SchemaRef>>;

    /// Whether one start of a job may find [`schema`](Self::schema) known and another not, as with a followed file.
    fn schema_comes_and_goes(&self) -> bool {
        false
    }

    fn open(&self, request: &Request) -> Result<Box<dyn Reader>>;

    fn divisible(&self) -> Option<&dyn Divisible> {
        None
    }
}

/// Files that several processes can read between them.
pub trait Divisible {
    /// All of the input, in order.
    fn sections(&self) -> Result<Vec<Section>>;

    /// Reads consecutive `sections` with the columns and types of the whole. Of a position, only the types count.
    fn open_sections(&self, request: &Request, sections: &[Section]) -> Result<Box<dyn Reader>>;
}

/// The least that can be read by itself: a file, or a row group of one.
#[derive(Serialize, Deserialize)]
pub struct Section {
    pub file: PathBuf,
    /// Unused where a section is a whole file.
    pub rows: Range<usize>,
    /// About how large it is once uncompressed.
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// Ends, and can be read again, on any thread.
    Stored,
    /// A user's iterator: read once, on the calling thread.
    Iterator,
    /// May never end.
    Live,
}

/// What a run asks of a source.
pub struct Request<'a> {
    /// Columns that are not needed may be left out.
    pub needs: &'a Needs,
    /// Whether the run can start again on [`Error::Retyped`](crate::error::Error::Retyped). If not, a stored source
    /// settles its types before it gives a row.
    pub restartable: bool,
    /// Whether nobody sees results before the end, so that an iterator's rows may be gathered into batches.
    pub batching: bool,
    /// About how many rows a morsel should have.
    pub morsel_rows: usize,
    pub threads: usize,
    /// Where to carry on from, as [`Reader::position`] gave it.
    pub position: Option<&'a State>,
}

/// An open source. It only cuts the input into morsels; decoding them is left to the run's threads.
pub trait Reader: Send {
    /// The schema of every batch to come, unless only the first row will tell.
    fn schema(&self) -> Option<SchemaRef>;

    /// The next morsel. A live source waits for one for at most `patience`.
    fn poll(&mut self, patience: Duration) -> Result<Poll>;

    /// Says which rows the next poll may keep waiting for others, if it would otherwise hand them over one by one.
    fn may_gather(&mut self, _rows: Option<Quiet>) {}

    /// The place just after the last morsel, and all else needed to read on from there.
    fn position(&self) -> Result<State>;

    /// How its partitions stand after the last poll, if each has a watermark of its own.
    fn partitions(&self) -> Option<Partitions> {
        None
    }

    /// What the user should be told as the run starts, such as that rows since a checkpoint cannot be read again.
    fn notice(&self) -> Option<String> {
        None
    }

    /// The share of the input handed out so far, if its size is known.
    fn progress(&self) -> Option<f64> {
        None
    }
}

/// Rows that can give no result yet, known by their times.
pub struct Quiet {
    pub column: String,
    /// For times that are numbers.
    pub nanos_per_unit: Option<i64>,
    /// In nanoseconds since the epoch.
    pub times: Range<i128>,
}

impl Quiet {
    pub fn has(&self, time: &Value) -> bool {
        let nanos = match time {
            Value::Int(count) => self.nanos_per_unit.map(|unit| i128::from(*count) * i128::from(unit)),
            // A float may be rounded either way, so both whole numbers beside it must do.
            Value::Float(count) if count.is_finite() => {
                return [count.floor(), count.ceil()].iter().all(|&whole| self.has(&Value::Int(whole as i64)));
            }
            Value::Instant { seconds, nanos, .. } => Some(i128::from(*seconds) * 1_000_000_000 + i128::from(*nanos)),
            Value::Text(text) if self.nanos_per_unit.is_none() => {
                parse_time(text.as_bytes()).ok().and_then(|time| time.ticks(TimeUnit::Nanosecond)).map(i128::from)
            }
            _ => None,
        };
        nanos.is_some_and(|nanos| self.times.contains(&nanos))
    }
}

pub enum Poll {
    Ready(Morsel),
    /// Connected and caught up, with nothing new.
    Silent,
    /// Nothing new, but rows may be waiting out of reach.
    Stalled,
    Ended,
}

/// Decodes a piece of input, on any thread.
pub type Morsel = Box<dyn FnOnce() -> Result<Decoded> + Send>;

pub struct Decoded {
    pub batch: RecordBatch,
    pub origin: Origin,
    /// Rows left out of `batch`. The run raises or sets them aside.
    pub rejected: Vec<BadRow>,
}

impl Decoded {
    /// A batch from which no row was left out.
    pub fn whole(batch: RecordBatch, origin: Origin) -> Self {
        Self { batch, origin, rejected: Vec::new() }
    }
}

/// The [`Reader::notice`] of a source that resumes, and cannot go back.
pub fn lost_since_checkpoint(name: &str) -> String {
    format!("{name} cannot be read again, so any rows that it gave after the checkpoint was taken are in no result")
}
