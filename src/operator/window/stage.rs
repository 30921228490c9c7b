//! Takes a chunk through a window step: prepared on any thread, stored in order, and rendered on any thread again.

use std::sync::{Arc, OnceLock};

use super::behind::{Sorted, sort_rows};
use super::fired::assemble;
use super::lanes::Lanes;
use super::layout::Layout;
use super::lifecycle::Lifecycle;
use super::saved::Saved;
use super::slices::Slices;
use super::slicing::Slicing;
use super::spec::{Assignment, Spec};
use super::store::{Share, Store, Work};
use super::tables::Tables;
use crate::error::Result;
use crate::flow::{Chunk, State, batch_of};
use crate::keys::{KeyList, Keys};
use crate::operator::{Outlook, Stage, Turn, Turnstile};
use crate::time::{DAWN, END};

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
        if stage.spec.shared_grid().is_some() { Ok(stage) } else { stage.store(Layout::SINGLE).map(|_| stage) }
    }

    pub(super) fn store(&self, layout: Layout) -> Result<Box<dyn Store>> {
        Ok(match self.spec.shared_grid() {
            Some(grid) if layout.has_tables => Box::new(Tables::new(self.spec.clone(), grid.clone())),
            Some(grid) => Box::new(Slices::new(self.spec.clone(), grid.clone())),
            None => Box::new(Lifecycle::new(self.spec.clone())?),
        })
    }

    fn lay_out(&self, layout: Layout, watermark: i64) -> Result<&Lanes> {
        if let Some(lanes) = self.lanes.get() {
            return Ok(lanes);
        }
        let mut stores = (0..layout.lanes).map(|_| self.store(layout)).collect::<Result<Vec<_>>>()?;
        if let Some(state) = self.saved.get() {
            stores.iter_mut().try_for_each(|store| store.resume(state, watermark))?;
            for name in [Saved::SLICES, Saved::PANES] {
                for table in state.table(name) {
                    let saved = Saved::read(table, &self.spec)?;
                    let hands = layout.deal_saved(&saved.keys, table.num_rows(), |row| saved.window(row));
                    stores.iter_mut().zip(hands).try_for_each(|(store, (rows, _))| store.load(name, &saved, &rows))?;
                }
            }
        }
        Ok(self.lanes.get_or_init(|| Lanes::new(stores, layout)))
    }

    pub(super) fn keys(&self, chunk: &Chunk) -> Result<Keys> {
        self.spec.codec.encode(
            &self
                .spec
                .keys
                .iter()
                .map(|key| key.eval_where(&chunk.batch, chunk.mask.as_ref()))
                .collect::<Result<Vec<_>>>()?,
        )
    }

    pub(super) fn read(&self, chunk: Chunk, turn: &Turn) -> Result<Work> {
        let (spec, batch) = (&self.spec, &chunk.batch);
        let (mut keys, mut inputs, mut gaps) = (Keys::none(), Vec::new(), Vec::new());
        if !chunk.is_empty() {
            keys = self.keys(&chunk)?;
            inputs = spec
                .aggregates
                .iter()
                .map(|aggregate| aggregate.input(batch, chunk.mask.as_ref(), 0))
                .collect::<Result<_>>()?;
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
    pub(super) fn share(&self, work: &mut Work, layout: Layout) -> Result<(Vec<Share>, Vec<u32>)> {
        let grid = self.spec.shared_grid().filter(|_| !work.chunk.is_empty());
        let sorted;
        (work.slicing, sorted) = match grid {
            Some(grid) => sort_rows(&work.chunk, grid, self.spec.lateness),
            None => (Slicing::default(), Sorted::all_on_time(&work.chunk)),
        };
        Ok((layout.deal(&self.spec, work, sorted.on_time.as_ref(), sorted.stragglers)?, sorted.late))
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
                let layout = first.map(|work| Layout::choose(&self.spec, work, turn.threads));
                layout
                    .or(self.saved.get().map(|_| Layout::SINGLE))
                    .map(|layout| self.lay_out(layout, *watermark))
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
            .map(|mut work| self.share(&mut work, lanes.layout).map(|shares| (Arc::new(work), shares)));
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
        let lanes =
            if self.saved.get().is_some() { Some(self.lay_out(Layout::SINGLE, watermark)?) } else { self.lanes.get() };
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
