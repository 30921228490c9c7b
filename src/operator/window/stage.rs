//! Takes a chunk through a window step: prepared on any thread, stored in order, and rendered on any thread again.

use std::sync::{Arc, OnceLock};

use super::behind::{Sorted, sort_rows};
use super::fired::assemble;
use super::lanes::{Dealing, Lanes};
use super::lifecycle::Lifecycle;
use super::partial::Partial;
use super::saved::Saved;
use super::slices::Slices;
use super::slicing::Slicing;
use super::spec::{Assignment, Spec};
use super::store::{Share, Store, Work};
use crate::aggregate::Aggregate;
use crate::error::Result;
use crate::flow::{Chunk, Rows, State, batch_of, set_rows};
use crate::keys::{BLOCK, KeyList, KeyTable, Keys, deal};
use crate::operator::{Outlook, Stage, Turn, Turnstile};
use crate::time::{DAWN, END, extremes};

/// Smaller chunks are not worth a second thread.
const LARGE: usize = 8 * 1024;

pub struct WindowStage {
    pub(super) spec: Arc<Spec>,
    /// How many rows have arrived, and the watermark after them.
    entry: Turnstile<(u64, i64)>,
    queueing: Turnstile<()>,
    /// Laid out when the first rows show how many keys there are.
    lanes: OnceLock<Lanes>,
    /// Waits here until the lanes are laid out.
    saved: OnceLock<State>,
}

impl WindowStage {
    pub fn new(spec: Arc<Spec>) -> Result<Self> {
        let stage = Self {
            spec,
            entry: Turnstile::new((0, DAWN)),
            queueing: Turnstile::new(()),
            lanes: OnceLock::new(),
            saved: OnceLock::new(),
        };
        // A trigger or evictor that does not suit the stream says so now.
        if stage.spec.shared_grid().is_some() { Ok(stage) } else { stage.store().map(|_| stage) }
    }

    pub(super) fn store(&self) -> Result<Box<dyn Store>> {
        Ok(match self.spec.shared_grid() {
            Some(grid) => Box::new(Slices::new(self.spec.clone(), grid.clone())),
            None => Box::new(Lifecycle::new(self.spec.clone())?),
        })
    }

    /// Few keys are best aggregated a chunk at a time. Rows are dealt out among the threads when that would save little.
    fn dealing_for(&self, work: &Work, threads: usize) -> Dealing {
        let (spec, rows, times) = (&self.spec, work.chunk.len(), &work.chunk.times);
        // To merge the lanes' running results, one for every row, costs more than a second lane saves.
        if rows < LARGE || spec.calls_user() || spec.is_running() {
            return Dealing::ByKey(1);
        }
        let mut sample = KeyTable::new(&spec.codec);
        sample.intern(&work.keys, &Rows::Range(0..rows.min(2 * LARGE)));
        let keys = sample.capacity();
        let Some(grid) = spec.shared_grid() else { return Dealing::ByKey(if keys >= threads { threads } else { 1 }) };
        if keys >= LARGE / 2 || keys >= 8 * threads && !spec.aggregates.iter().all(Aggregate::is_compact) {
            return Dealing::ByKey(threads.max(2));
        }
        let (oldest, newest) = extremes(times);
        let groups = keys * Slicing::new(grid, times, oldest, newest).slices.len();
        // With no watermark the slices may come in any order, and each row would then miss the cache in its lane.
        let many = if work.chunk.marks.end() > DAWN { rows / 2 } else { 2 * rows };
        if groups > many && !grid.overlaps() { Dealing::BySlice(threads) } else { Dealing::ByKey(1) }
    }

    fn lay_out(&self, dealing: Dealing, watermark: i64) -> Result<&Lanes> {
        if let Some(lanes) = self.lanes.get() {
            return Ok(lanes);
        }
        let mut stores = (0..dealing.lanes()).map(|_| self.store()).collect::<Result<Vec<_>>>()?;
        if let Some(state) = self.saved.get() {
            stores.iter_mut().try_for_each(|store| store.resume(state, watermark))?;
            for name in [Saved::SLICES, Saved::PANES] {
                for table in state.table(name) {
                    let saved = Saved::read(table, &self.spec)?;
                    let rows = Rows::Range(0..table.num_rows());
                    let hands = match dealing {
                        Dealing::ByKey(lanes) => saved.keys.deal(&rows, lanes),
                        Dealing::BySlice(lanes) => deal(&rows, lanes, |rows, codes| {
                            rows.fill(codes, |row| saved.window(row as u32).start as u64)
                        }),
                    };
                    stores.iter_mut().zip(hands).try_for_each(|(store, (rows, _))| store.load(name, &saved, &rows))?;
                }
            }
        }
        Ok(self.lanes.get_or_init(|| Lanes::new(stores, dealing)))
    }

    pub(super) fn keys(&self, chunk: &Chunk) -> Result<Keys> {
        self.spec.codec.encode(&self.spec.keys.iter().map(|key| key.eval(&chunk.batch)).collect::<Result<Vec<_>>>()?)
    }

    pub(super) fn read(&self, chunk: Chunk, turn: &Turn) -> Result<Work> {
        let (spec, batch) = (&self.spec, &chunk.batch);
        let (mut keys, mut inputs, mut gaps) = (Keys::none(), Vec::new(), Vec::new());
        if !chunk.is_empty() {
            keys = self.keys(&chunk)?;
            inputs = spec.aggregates.iter().map(|aggregate| aggregate.input(batch, 0)).collect::<Result<_>>()?;
            if let Assignment::SessionBy(function) = &spec.assignment {
                gaps = function.gaps(batch, spec.base())?;
            }
        }
        Ok(Work {
            chunk,
            keys,
            inputs,
            first_arrival: 0,
            now: turn.now,
            stepped: turn.stepped,
            gaps,
            slicing: Slicing::default(),
        })
    }

    /// Each lane's share of `work`, and the rows that are plainly late.
    pub(super) fn share(&self, work: &mut Work, dealing: Dealing) -> Result<(Vec<Share>, Vec<u32>)> {
        let grid = self.spec.shared_grid().filter(|_| !work.chunk.is_empty());
        let sorted;
        (work.slicing, sorted) = match grid {
            Some(grid) => sort_rows(&work.chunk, grid, self.spec.lateness),
            None => (Slicing::default(), Sorted::all_on_time(&work.chunk)),
        };
        let (mask, stragglers) = (sorted.on_time.as_ref(), sorted.stragglers);
        if dealing.lanes() == 1 {
            let partial = grid
                .filter(|_| work.chunk.len() >= BLOCK / 2)
                .map(|_| Partial::new(&self.spec, work, mask))
                .transpose()?
                .flatten();
            let rows = mask.filter(|_| partial.is_none()).map(set_rows);
            return Ok((vec![Share { rows, codes: None, partial, stragglers }], sorted.late));
        }
        let picked = mask.map(set_rows);
        let rows =
            [picked.as_deref().map_or(Rows::Range(0..work.chunk.len()), Rows::Picked), Rows::Picked(&stragglers)];
        let [dealt, stragglers] = rows.map(|rows| match dealing {
            Dealing::ByKey(lanes) => work.keys.deal(&rows, lanes),
            Dealing::BySlice(lanes) => deal(&rows, lanes, |rows, codes| {
                let numbers = &mut [0; BLOCK][..rows.len()];
                work.slicing.find(&work.chunk.times, rows, numbers);
                Rows::Picked(numbers).gather(&work.slicing.slices, codes, |slice| slice.start as u64);
            }),
        });
        let share = |((rows, codes), (stragglers, _))| {
            let codes = matches!(dealing, Dealing::ByKey(_)).then_some(codes);
            Share { rows: Some(rows), codes, partial: None, stragglers }
        };
        Ok((dealt.into_iter().zip(stragglers).map(share).collect(), sorted.late))
    }

    /// A watermark short of which nothing fires, if all rows to come are ahead of the present one.
    pub fn next_firing(&self, watermark: i64) -> Option<i64> {
        match &self.spec.assignment {
            _ if self.spec.trigger.is_some() => None,
            Assignment::Aligned(grid) => Some(grid.first_window(watermark.saturating_add(1)).last_tick()),
            Assignment::Session(gap) => {
                self.lanes.get()?.stores().map(|store| store.next_timer().min(watermark.saturating_add(*gap))).min()
            }
            Assignment::SessionBy(_) | Assignment::Global => None,
        }
    }
}

impl Stage for WindowStage {
    fn run(&self, inputs: Vec<Vec<Chunk>>, turn: &mut Turn) -> Result<Vec<Chunk>> {
        let mut works = inputs.into_iter().flatten().map(|chunk| self.read(chunk, turn)).collect::<Result<Vec<_>>>()?;
        let lanes = self.entry.pass(turn, |(arrived, watermark), turn| {
            if self.lanes.get().is_none() {
                let first = works.iter().find(|work| !work.chunk.is_empty());
                let dealing = first.map(|work| self.dealing_for(work, turn.threads));
                dealing
                    .or(self.saved.get().map(|_| Dealing::ByKey(1)))
                    .map(|dealing| self.lay_out(dealing, *watermark))
                    .transpose()?;
            }
            for work in &mut works {
                work.number(*arrived);
                (*arrived, *watermark) = (*arrived + work.chunk.len() as u64, work.chunk.marks.end());
            }
            Ok(self.lanes.get())
        })?;
        let Some(lanes) = lanes else {
            return self.queueing.pass(turn, |(), _| Ok(works.into_iter().map(|work| work.chunk).collect()));
        };
        let shared = works
            .into_iter()
            .map(|mut work| self.share(&mut work, lanes.dealing).map(|shares| (Arc::new(work), shares)));
        let shared = shared.collect::<Result<Vec<_>>>()?;
        let queue = |(work, (shares, late))| (lanes.queue(&work, shares), work, late);
        let queued: Vec<_> = self.queueing.pass(turn, |(), _| Ok(shared.into_iter().map(queue).collect()))?;

        let mut output = Vec::new();
        for (tickets, work, mut late) in queued {
            let end = work.chunk.marks.end();
            if end == END && lanes.len() > 1 {
                lanes.rush(turn.threads);
            }
            let mut fired = Vec::new();
            for outcome in lanes.finish(tickets, turn.thread * lanes.len() / turn.threads.max(1))? {
                fired.extend(outcome.fired);
                late.extend(outcome.late);
            }
            late.sort();
            turn.report_late(&work.chunk, &late, self.spec.base().nanos_per_tick())?;
            output.extend(assemble(&self.spec, fired, end)?.into_iter().map(|chunk| Chunk {
                idle: work.chunk.idle,
                marks: chunk.marks.within(&work.chunk.marks),
                ..chunk
            }));
        }
        Ok(output)
    }

    fn save(&self) -> Result<State> {
        let mut state = State::default();
        match self.lanes.get() {
            Some(lanes) => lanes.stores().try_for_each(|store| store.save(&mut state))?,
            None => state = self.saved.get().cloned().unwrap_or_default(),
        }
        if self.lanes.get().is_some() || self.saved.get().is_some() {
            state.set("started", &true)?;
        }
        state.set("entry", &*self.entry.peek())?;
        Ok(state)
    }

    fn load(&self, state: &State) -> Result<()> {
        *self.entry.peek() = state.get("entry")?;
        if state.values.contains_key("started") {
            self.saved.get_or_init(|| state.clone());
        }
        Ok(())
    }

    fn outlook(&self, list: bool) -> Result<Option<Outlook>> {
        let (mut outlook, mut keys, mut windows) = (Outlook::default(), Vec::new(), Vec::new());
        let (mut listed, watermark) = (KeyList::default(), self.entry.peek().1);
        let lanes = if self.saved.get().is_some() {
            Some(self.lay_out(Dealing::ByKey(1), watermark)?)
        } else {
            self.lanes.get()
        };
        for store in lanes.into_iter().flat_map(Lanes::stores) {
            store.open_windows(&mut |table, key, open| {
                outlook.open_windows += open.len();
                let next = open.first().map(|window| window.end).filter(|&end| end - 1 > watermark && end < END);
                outlook.next_window_end = outlook.next_window_end.into_iter().chain(next).min();
                if list {
                    listed.extend_from(table, std::iter::repeat_n(key, open.len()));
                    windows.extend_from_slice(open);
                }
            });
        }
        if list {
            keys.extend(0..windows.len());
            let rank = |&row: &usize| (windows[row].end, windows[row].start, listed.prefix(row));
            keys.sort_by(|a, b| rank(a).cmp(&rank(b)).then_with(|| listed.break_tie(*a, &listed, *b)));
            let mut columns = self.spec.codec.decode(&listed.picked(keys.iter().map(|&row| row as u32)))?;
            if self.spec.has_bounds() {
                let (starts, ends): (Vec<_>, Vec<_>) =
                    keys.iter().map(|&row| (windows[row].start, windows[row].end)).unzip();
                columns.extend([starts, ends].map(|ticks| self.spec.base().array(ticks)));
            }
            outlook.listed =
                Some(batch_of(Arc::new(arrow_schema::Schema::new(self.spec.head())), columns, keys.len())?);
        }
        Ok(Some(outlook))
    }
}
