//! A partitioned log of messages as a source. The client that fetches them is given from outside.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow_schema::SchemaRef;

use super::reader::TextReader;
use super::{Grammar, Next, Piece, Pieces, TextOptions};
use crate::error::Result;
use crate::flow::{Origin, Partitions, State};
use crate::io::{Extent, Reader, Request, Source};

pub trait Client: Send + Sync + 'static {
    /// Starts to fetch from `offsets`, or else from where the user asked.
    fn connect(&self, offsets: Option<BTreeMap<u32, i64>>) -> Result<Box<dyn Consumer>>;
}

pub trait Consumer: Send {
    /// Hands `take` the partition, offset and value of each message that comes within `patience`.
    fn fetch(&mut self, patience: Duration, take: &mut dyn FnMut(u32, i64, &[u8])) -> Result<()>;

    /// Every partition, as of the last fetch.
    fn standings(&self) -> Result<Vec<Standing>>;
}

pub struct Standing {
    pub partition: u32,
    /// The offset that fetching began at, and the end of the partition at that moment.
    pub first: i64,
    pub end: i64,
    /// Every message before this offset has been fetched. Not every offset holds one.
    pub reached: i64,
    /// Whether the partition's broker is answering, and has nothing beyond `reached`.
    pub quiet: bool,
}

pub struct Topic {
    pub name: String,
    pub description: String,
    pub client: Box<dyn Client>,
    pub options: Arc<TextOptions>,
    /// Whether it ends where its partitions ended when it was first opened.
    pub bounded: bool,
}

impl Source for Topic {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn describe(&self) -> String {
        self.description.clone()
    }

    fn extent(&self) -> Extent {
        if self.bounded { Extent::Stored } else { Extent::Live }
    }

    fn schema(&self) -> Result<Option<SchemaRef>> {
        self.options.foreseen()
    }

    fn open(&self, request: &Request) -> Result<Box<dyn Reader>> {
        let saved: Option<BTreeMap<u32, (i64, i64)>> =
            request.position.map(|state| state.get("offsets")).transpose()?;
        let consumer =
            self.client.connect(saved.as_ref().map(|saved| saved.iter().map(|(id, at)| (*id, at.0)).collect()))?;
        let spans = match saved {
            Some(saved) => saved,
            None => consumer.standings()?.iter().map(|it| (it.partition, (it.first, it.end))).collect(),
        };
        let lane = |(id, (next, end))| (id, Lane::new(next, if self.bounded { end } else { i64::MAX }));
        let log = Log {
            name: self.name.clone(),
            options: self.options.clone(),
            consumer,
            bounded: self.bounded,
            grammar: None,
            lanes: spans.into_iter().map(lane).collect(),
            ready: VecDeque::new(),
            current: None,
        };
        Ok(Box::new(TextReader::new(Box::new(log), &self.options, request)?))
    }
}

struct Lane {
    first: i64,
    /// The offset after those that have been handed out.
    next: i64,
    end: i64,
    silent_since: Option<Instant>,
}

impl Lane {
    fn new(first: i64, end: i64) -> Self {
        Self { first, next: first, end, silent_since: None }
    }
}

/// Messages of one partition, each followed by a newline.
#[derive(Default)]
struct Run {
    bytes: Vec<u8>,
    ends: Vec<u32>,
    offsets: Vec<i64>,
}

struct Log {
    name: String,
    options: Arc<TextOptions>,
    consumer: Box<dyn Consumer>,
    bounded: bool,
    grammar: Option<Arc<dyn Grammar>>,
    lanes: BTreeMap<u32, Lane>,
    /// Fetched, and not yet handed out.
    ready: VecDeque<(u32, Run)>,
    current: Option<u32>,
}

impl Log {
    fn fetch(&mut self, patience: Duration) -> Result<()> {
        let (mut runs, mut full) = (BTreeMap::<u32, Run>::new(), Vec::new());
        self.consumer.fetch(patience, &mut |partition, offset, value| {
            if self.lanes.get(&partition).map_or(self.bounded, |lane| offset >= lane.end) {
                return;
            }
            let run = runs.entry(partition).or_default();
            // A piece counts its bytes and its offsets in 32 bits.
            if run.bytes.len() > 1 << 26 || run.offsets.first().is_some_and(|first| offset - first > u32::MAX.into()) {
                full.push((partition, std::mem::take(run)));
            }
            run.bytes.extend_from_slice(value);
            run.ends.push(run.bytes.len() as u32);
            run.bytes.push(b'\n');
            run.offsets.push(offset);
        })?;
        for Standing { partition, first, reached, quiet, .. } in self.consumer.standings()? {
            let lane =
                self.lanes.entry(partition).or_insert(Lane::new(first, if self.bounded { first } else { i64::MAX }));
            let drained = !runs.contains_key(&partition) && reached >= lane.next;
            if drained {
                lane.next = reached;
            }
            lane.silent_since = (drained && quiet).then(|| lane.silent_since.unwrap_or_else(Instant::now));
        }
        self.ready.extend(full.into_iter().chain(runs));
        Ok(())
    }

    fn piece(&mut self, partition: u32, Run { bytes, ends, offsets }: Run) -> Option<Piece> {
        let (first, last) = (*offsets.first()?, *offsets.last()?);
        self.lanes.get_mut(&partition)?.next = last + 1;
        if self.grammar.is_none() {
            self.grammar = self.options.opening(&bytes[..bytes.len().min(1 << 16)], true).map(|it| it.grammar);
        }
        let origin = Origin {
            source: format!("{}, partition {partition}", self.name).into(),
            counts: "offset",
            first: first as u64,
            offsets: Some(offsets.iter().map(|offset| (offset - first) as u32).collect()),
        };
        self.current = Some(partition);
        Some(Piece { bytes, ends: Some(ends), origin, grammar: self.grammar.clone()? })
    }

    fn open(&self) -> impl Iterator<Item = (&u32, &Lane)> {
        self.lanes.iter().filter(|(_, lane)| lane.next < lane.end)
    }
}

impl Pieces for Log {
    fn next(&mut self, _size: usize, patience: Duration) -> Result<Next> {
        self.current = None;
        if self.ready.is_empty() && self.open().next().is_some() {
            self.fetch(patience)?;
        }
        Ok(match self.ready.pop_front() {
            Some((partition, run)) => self.piece(partition, run).map_or(Next::Stalled, Next::Piece),
            None if self.open().next().is_none() => Next::Ended,
            None if self.open().all(|(_, lane)| lane.silent_since.is_some()) => Next::Silent,
            None => Next::Stalled,
        })
    }

    fn save(&self, state: &mut State) -> Result<()> {
        let offsets: BTreeMap<_, _> = self.lanes.iter().map(|(id, lane)| (id, (lane.next, lane.end))).collect();
        state.set("offsets", &offsets)
    }

    fn progress(&self) -> Option<f64> {
        let total =
            |to: fn(&Lane) -> i64| self.lanes.values().map(|lane| (to(lane) - lane.first).max(0) as f64).sum::<f64>();
        self.bounded.then(|| total(|lane| lane.next.min(lane.end)) / total(|lane| lane.end).max(1.0))
    }

    fn partitions(&self) -> Option<Partitions> {
        let silence = |lane: &Lane| lane.silent_since.map_or(Duration::ZERO, |since| since.elapsed());
        Some(Partitions { current: self.current, open: self.open().map(|(id, lane)| (*id, silence(lane))).collect() })
    }
}
