//! The open sources of a run, and which to read next.

use std::time::{Duration, Instant};

use super::job::Job;
use super::pipeline::Fed;
use super::quiet::quiet_rows;
use crate::error::Result;
use crate::io::{Morsel, Poll, Reader};

/// How long to wait for a live source before the clock is looked at again.
const PATIENCE: Duration = Duration::from_millis(10);
/// An input that has held the watermark back for this long is named in a warning.
const HOLDING: Duration = Duration::from_secs(30);

pub struct Inputs {
    pub readers: Vec<Box<dyn Reader>>,
    /// Whether every source is bounded, so that they can be read in step.
    pub paced: bool,
    /// Whether the first is an iterator that may gather [quiet rows](quiet_rows).
    gathers: bool,
    watches: Vec<Watch>,
    /// The source that was read last.
    last: usize,
}

#[derive(Clone, Copy)]
struct Watch {
    /// Since when it has been connected, caught up and silent.
    silent: Option<Instant>,
    /// When it last gave rows.
    heard: Instant,
    warned: bool,
    /// Its watermark, and since when that has stood.
    mark: (i128, Instant),
}

pub enum Next {
    Rows(usize, Morsel),
    End(usize),
    /// No source has anything, but time has passed.
    Tick,
}

impl Inputs {
    pub fn new(readers: Vec<Box<dyn Reader>>, paced: bool, gathers: bool) -> Self {
        let watches = vec![
            Watch { silent: None, heard: Instant::now(), warned: false, mark: (0, Instant::now()) };
            readers.len()
        ];
        Self { readers, paced, gathers, watches, last: 0 }
    }

    /// Reads from one of the sources `open`, which are listed from the lowest watermark up.
    pub fn next(&mut self, job: &Job, open: &[usize]) -> Result<Next> {
        if self.gathers {
            self.readers[0].may_gather(quiet_rows(job));
        }
        let mut open = if self.paced { &open[..1] } else { open }.to_vec();
        open.sort_by_key(|&source| (source <= self.last, source));
        let patience = if open.len() == 1 { PATIENCE } else { PATIENCE / 20 };
        let tries = open.iter().map(|&source| (source, Duration::ZERO)).filter(|_| open.len() > 1);
        for (source, patience) in tries.chain(open.iter().map(|&source| (source, patience))) {
            let watch = &mut self.watches[source];
            match self.readers[source].poll(patience)? {
                Poll::Ready(morsel) => {
                    (watch.silent, watch.heard, self.last) = (None, Instant::now(), source);
                    return Ok(Next::Rows(source, morsel));
                }
                Poll::Ended => return Ok(Next::End(source)),
                Poll::Silent => _ = watch.silent.get_or_insert_with(Instant::now),
                Poll::Stalled => watch.silent = None,
            }
        }
        Ok(Next::Tick)
    }

    /// For each source, no chunks yet and how long it has been silent. One that has ended counts as silent for good.
    pub fn silences(&self, job: &Job) -> Vec<Fed> {
        let silence = |(source, watch): (usize, &Watch)| match job.has_ended(source) {
            _ if self.paced => Duration::ZERO,
            true => Duration::MAX,
            false => watch.silent.map_or(Duration::ZERO, |since| since.elapsed()),
        };
        let silences = self.watches.iter().enumerate().map(silence).zip(&self.readers);
        silences.map(|(silence, reader)| Fed { chunks: Vec::new(), silence, partitions: reader.partitions() }).collect()
    }

    /// Warnings of live inputs that keep windows from firing, one for each at most.
    pub fn notices(&mut self, job: &Job) -> impl Iterator<Item = String> {
        for (source, watch) in self.watches.iter_mut().enumerate() {
            let mark = job.pipeline.watermark_of(source);
            if mark != watch.mark.0 {
                watch.mark = (mark, Instant::now());
            }
        }
        let holding = (!self.paced).then(|| self.holding_notice(job)).flatten();
        holding.into_iter().chain(self.partition_notice(job))
    }

    /// When a silent partition has long kept its input's watermark still.
    fn partition_notice(&mut self, job: &Job) -> Option<String> {
        self.readers.iter().zip(&mut self.watches).enumerate().find_map(|(source, (reader, watch))| {
            let open = reader.partitions()?.open;
            let (partition, silence) = open.into_iter().max_by_key(|(_, silence)| *silence)?;
            let holds = silence.min(watch.mark.1.elapsed()) >= HOLDING && watch.heard.elapsed() < HOLDING;
            (holds && job.watermark().is_some() && !std::mem::replace(&mut watch.warned, true)).then(|| {
                let (name, seconds) = (job.sources[source].name(), HOLDING.as_secs());
                format!(
                    "partition {partition} of {name} has sent nothing for {seconds} s and holds the watermark back, \
                     so no window can fire; to go on without it, pass idle= to with_event_time()"
                )
            })
        })
    }

    /// When an input's watermark has long stood still before windows that others' rows have passed.
    fn holding_notice(&mut self, job: &Job) -> Option<String> {
        let [lowest, .., highest] = job.laggards()[..] else { return None };
        let (watch, own) = (&mut self.watches[lowest], job.pipeline.watermark_of(lowest));
        let seen = job.watermark().map(|(base, mark)| {
            if mark == i64::MIN { i128::MIN } else { i128::from(mark) * i128::from(base.nanos_per_tick()) }
        })?;
        let holds = seen <= own && own < job.pipeline.watermark_of(highest) && watch.mark.1.elapsed() >= HOLDING;
        (holds && !std::mem::replace(&mut watch.warned, true)).then(|| {
            let (name, seconds) = (job.sources[lowest].name(), HOLDING.as_secs());
            let (sent, remedy) = match watch.heard.elapsed() >= HOLDING / 2 {
                true => ("nothing new", "to go on without it, pass idle= to its with_event_time()"),
                false => ("no later time", "check its clock, and the column that its with_event_time() reads"),
            };
            format!(
                "{name} has sent {sent} for {seconds} s and holds the watermark back, so no window can fire; {remedy}"
            )
        })
    }
}
