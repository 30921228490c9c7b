//! The store with a pane for each key and window: assign, reject late rows, add, trigger, emit, purge, expire.
//!
//! Keys do not affect each other, so a key's timers need only fire before a row that they affect, or at the chunk's
//! end. [`fired`](super::fired) restores the order. Only when a user's function could tell are timers fired on the dot.

mod log;
mod sessions;
mod timers;

use std::sync::Arc;

use self::log::Pending;
use super::arena::{Arena, Slots};
use super::contents::{Contents, Firing};
use super::fired::{Cause, Order, Run};
use super::panes::{Pane, Panes};
use super::saved::{Facts, Saved, Saving};
use super::spec::{Assignment, Ending, Spec};
use super::store::{Outcome, Share, Store, Work};
use super::wakeups::Wakeups;
use crate::aggregate::{Op, Slot};
use crate::error::Result;
use crate::flow::{Rows, State};
use crate::keys::{AHEAD, BLOCK, KeyId, KeyList, KeyTable, NONE, missing, prefetch};
use crate::time::{DAWN, END};
use crate::window::{Judge, Moment, Trigger, Verdict, Window};

/// The log is replayed once it is this long, while it is still in cache.
const LOG_LENGTH: usize = 64 * 1024;

#[repr(align(64))]
struct KeyState {
    /// None of its timers fires before the watermark reaches this.
    wake: i64,
    panes: Panes,
}

/// What only some windows need to know of a pane.
#[derive(Clone, Copy, Default)]
struct History {
    firings: i64,
    latest: i64,
}

/// A row, as it arrives.
#[derive(Clone, Copy)]
struct Arrival {
    key: KeyId,
    row: usize,
    time: i64,
    mark: i64,
}

pub struct Lifecycle {
    spec: Arc<Spec>,
    keys: KeyTable,
    states: Vec<KeyState>,
    slots: Slots,
    /// By slot, if results show any of it.
    history: Option<Vec<History>>,
    judge: Option<Box<dyn Judge>>,
    contents: Box<dyn Contents>,
    by_watermark: Wakeups,
    by_clock: Wakeups,
    /// Whether a timer has been set for before its window starts, as only a user's trigger can do.
    has_early_timers: bool,
    /// The latest watermark short of the end of input.
    watermark: i64,
    now: i64,
    log: Pending,
    outcome: Outcome,
}

impl Lifecycle {
    pub fn new(spec: Arc<Spec>) -> Result<Self> {
        let mut contents = match &spec.function {
            Some(function) => function.start(&spec.setting)?,
            None => Box::new(Arena::new(&spec)),
        };
        if let Some(evictor) = &spec.evictor {
            contents = evictor.wrap(contents, &spec.setting)?;
        }
        Ok(Self {
            keys: KeyTable::new(&spec.codec),
            states: Vec::new(),
            slots: Slots::default(),
            history: (spec.counts_firings || !spec.has_bounds()).then(Vec::new),
            judge: spec.trigger.as_ref().map(|trigger| trigger.start(spec.base())).transpose()?,
            contents,
            by_watermark: Wakeups::default(),
            by_clock: Wakeups::default(),
            has_early_timers: false,
            watermark: DAWN,
            now: 0,
            log: Pending { in_bulk: spec.fires_once() && spec.is_native(), ..Pending::default() },
            outcome: Outcome::default(),
            spec,
        })
    }

    fn make_room_for_keys(&mut self) {
        self.states.resize_with(self.keys.capacity(), || KeyState { wake: END, panes: Panes::default() });
    }

    fn moment(&self, pane: &Pane, watermark: i64) -> Moment {
        // An empty pane emits nothing, so it need not be woken for each interval.
        Moment { pane: pane.slot, window: pane.window, watermark, now: self.now, catches_up: pane.filled }
    }

    fn take_rows(&mut self, work: &Work, share: &Share) -> Result<()> {
        let spec = self.spec.clone();
        let (chunk, punctual, mut blocks) = (&work.chunk, spec.calls_user(), share.interned(work));
        let (marks, mut ahead, mut behind) = (chunk.marks.each(), Vec::new(), Vec::new());
        let sortable =
            if let (Assignment::Session(gap), true) = (&spec.assignment, self.log.in_bulk) { Some(*gap) } else { None };
        while let Some((rows, ids)) = blocks.next(&mut self.keys) {
            self.make_room_for_keys();
            if spec.is_running() {
                self.take_running(work, &rows, ids)?;
                continue;
            }
            ids.iter().take(AHEAD).for_each(|&key| prefetch(&self.states, key as usize));
            for (position, (row, &key)) in rows.iter().zip(ids).enumerate() {
                ids.get(position + AHEAD).inspect(|&&key| prefetch(&self.states, key as usize));
                let mark = marks.map_or(chunk.marks.start(), |marks| marks[row]);
                let at = Arrival { key, row, time: chunk.times.get(row).copied().unwrap_or(0), mark };
                if sortable.is_none() || !self.states[key as usize].panes.are_many() {
                    if punctual {
                        self.wake_all(&chunk.marks, mark)?;
                    }
                    self.take_row(&spec, work, at)?;
                } else if at.time > mark.saturating_add(1) {
                    ahead.push((at.time, key, row as u32));
                } else {
                    behind.push(at);
                }
            }
        }
        sortable.map(|gap| self.take_sorted(work, ahead, gap)).transpose()?;
        behind.into_iter().try_for_each(|at| self.take_row(&spec, work, at))
    }

    #[inline(always)]
    fn take_row(&mut self, spec: &Spec, work: &Work, at: Arrival) -> Result<()> {
        if self.states[at.key as usize].wake <= at.mark {
            self.wake(at.key, at.mark, at.mark)?;
        }
        let taken = match &spec.assignment {
            Assignment::Session(gap) if self.judge.is_none() && self.extend_session(at, *gap) => true,
            Assignment::Session(gap) => self.join_sessions(work, at, *gap)?,
            Assignment::SessionBy(_) => self.join_sessions(work, at, work.gaps[at.row])?,
            Assignment::Global => self.enter_window(work, at, Window::GLOBAL)?,
            Assignment::Aligned(grid) => grid
                .windows_of(at.time)
                .try_fold(false, |taken, window| self.enter_window(work, at, window).map(|took| took | taken))?,
        };
        if !taken && at.time.saturating_add(spec.lateness) <= at.mark {
            self.outcome.late.push(at.row as u32);
        }
        if self.log.len() >= LOG_LENGTH { self.replay(work) } else { Ok(()) }
    }

    /// No trigger need be asked about running aggregates, so a whole block is logged at once.
    fn take_running(&mut self, work: &Work, rows: &Rows, keys: &[KeyId]) -> Result<()> {
        let (chunk, window, slots) = (&work.chunk, Window::GLOBAL, &mut [0; BLOCK][..keys.len()]);
        for (slot, &key) in slots.iter_mut().zip(keys) {
            *slot = self.states[key as usize].panes.latest().map_or(NONE, |pane| pane.slot);
        }
        for at in missing(slots, &mut [0; BLOCK]).iter().map(|&at| usize::from(at)) {
            let pane = self.states[keys[at] as usize].panes.get(window);
            let pane = pane.unwrap_or_else(|| self.open(window, Facts { filled: true, ..Facts::default() }));
            self.store(keys[at], pane, chunk.marks.start());
            slots[at] = pane.slot;
        }
        let (log, marks) = (&mut self.log, chunk.marks.each());
        let ops = |(row, &slot)| [Op::Add { row: row as u32, slot }, Op::Emit { slot }];
        log.ops.extend_from_slice(Vec::from_iter(rows.iter().zip(&*slots).map(ops)).as_flattened());
        log.keys.extend_from_slice(keys);
        log.runs.extend(rows.iter().map(|row| Run {
            order: Order::new(marks.map_or(chunk.marks.start(), |marks| marks[row]), Cause::Row, row as i64, window),
            rows: 1,
            time: chunk.times.get(row).copied().unwrap_or(0),
        }));
        if self.log.len() >= LOG_LENGTH { self.replay(work) } else { Ok(()) }
    }

    /// Says whether `window` still takes the row.
    #[inline(always)]
    fn enter_window(&mut self, work: &Work, at: Arrival, window: Window) -> Result<bool> {
        // Most rows only add to a pane.
        if let Some(pane) = self.states[at.key as usize].panes.get(window)
            && pane.filled & (pane.armed == (self.spec.ending != Ending::Silent)) & (window.last_tick() > at.mark)
            && self.judge.as_mut().is_none_or(|judge| judge.lets_pass(pane.slot))
        {
            self.add(at, pane.slot);
            return Ok(true);
        }
        self.open_and_enter(work, at, window)
    }

    #[inline(never)]
    fn open_and_enter(&mut self, work: &Work, at: Arrival, window: Window) -> Result<bool> {
        if window != Window::GLOBAL && window.is_expired(self.spec.lateness, at.mark) {
            return Ok(false);
        }
        let pane =
            self.states[at.key as usize].panes.get(window).unwrap_or_else(|| self.open(window, Facts::default()));
        self.enter(work, at, pane).map(|()| true)
    }

    fn open(&mut self, window: Window, facts: Facts) -> Pane {
        let slot = self.slots.take();
        if let Some(history) = &mut self.history {
            history.resize(self.slots.count(), History::default());
            history[slot as usize] = History { firings: facts.firings, latest: facts.latest };
        }
        Pane { window, slot, filled: facts.filled, armed: facts.armed, busy: false }
    }

    #[inline(always)]
    fn add(&mut self, at: Arrival, slot: Slot) {
        self.log.add(at.row, slot);
        if let Some(history) = &mut self.history {
            history[slot as usize].latest = at.time;
        }
    }

    fn enter(&mut self, work: &Work, at: Arrival, mut pane: Pane) -> Result<()> {
        self.add(at, pane.slot);
        let (fires_at_end, ended) = (self.spec.ending != Ending::Silent, pane.window.last_tick() <= at.mark);
        (pane.filled, pane.armed) = (true, fires_at_end && !ended);
        let moment = self.moment(&pane, at.mark);
        let verdict = self
            .judge
            .as_mut()
            .map_or(Ok(Verdict::Continue), |judge| judge.on_element(&moment, &work.chunk, at.row))?;
        let order = Order::new(at.mark, Cause::Row, at.row as i64, pane.window);
        self.obey(at.key, &mut pane, verdict, fires_at_end && ended, order, at.mark);
        pane.armed &= !(verdict.fires() && self.spec.ending == Ending::Remainder);
        if self.spec.closes_on_purge && !pane.filled {
            self.close(at.key, pane);
        } else {
            self.store(at.key, pane, at.mark);
        }
        Ok(())
    }

    /// Carries out a verdict. `ending` says that the window's end fires it as well.
    #[inline]
    fn obey(&mut self, key: KeyId, pane: &mut Pane, verdict: Verdict, ending: bool, order: Order, watermark: i64) {
        let fires = verdict.fires() || ending;
        if fires && pane.filled {
            let mut run = Run::of(order, 1);
            if let Some(history) = self.history.as_mut().map(|history| &mut history[pane.slot as usize]) {
                run.time = if pane.window == Window::GLOBAL { history.latest } else { run.time };
                self.log.counts.push(history.firings);
                history.firings += 1;
            }
            self.log.ops.push(Op::Emit { slot: pane.slot });
            self.log.firings.push(Firing { pane: pane.slot, window: pane.window, watermark });
            self.log.runs.push(run);
            self.log.keys.push(key);
        }
        if verdict.purges() || fires && self.spec.trigger.as_ref().is_some_and(Trigger::purges) {
            self.log.purges.push(self.log.ops.len());
            self.log.ops.push(Op::Clear { slot: pane.slot });
            pane.filled = false;
        }
    }

    fn close(&mut self, key: KeyId, pane: Pane) {
        self.states[key as usize].panes.remove(pane.window);
        self.log.ops.push(Op::Clear { slot: pane.slot });
        self.judge.iter_mut().for_each(|judge| judge.close(pane.slot));
        self.log.closed.push(pane.slot);
    }

    fn follow(&mut self, work: &Work, share: &Share) -> Result<()> {
        let marks = &work.chunk.marks;
        self.now = work.now;
        self.follow_clock(self.watermark, work.stepped)?;
        self.take_rows(work, share)?;
        let last_met = work.chunk.len().checked_sub(1).map_or(DAWN, |row| marks.at(row));
        self.watermark = self.watermark.max(if marks.end() == END { last_met } else { marks.end() });
        self.wake_all(marks, marks.end())?;
        self.replay(work)
    }
}

impl Store for Lifecycle {
    fn push(&mut self, work: &Work, share: Share) -> Result<Outcome> {
        let mut followed = Ok(());
        match self.spec.clone().trigger.as_ref() {
            Some(trigger) => trigger.during(&mut || followed = self.follow(work, &share)),
            None => followed = self.follow(work, &share),
        }
        followed?;
        if self.keys.wants_sweep() {
            self.keys
                .sweep(self.states.iter().zip(0..).filter(|(state, _)| !state.panes.is_empty()).map(|(_, key)| key));
        }
        Ok(std::mem::take(&mut self.outcome))
    }

    fn save(&self, state: &mut State) -> Result<()> {
        let mut saving = Saving::default();
        for (own, key) in self.states.iter().zip(0..) {
            for Pane { window, slot, filled, armed, .. } in own.panes.iter() {
                let History { firings, latest } =
                    self.history.as_ref().map_or_else(History::default, |history| history[slot as usize]);
                saving.push(key, slot, window, Facts { firings, latest, filled, armed });
                saving.triggers.extend(self.judge.as_ref().map(|judge| judge.export(slot)).transpose()?);
            }
        }
        saving.finish(state, Saved::PANES, &self.spec, &self.keys, self.contents.as_ref())?;
        self.contents.save_rest(state)
    }

    fn load(&mut self, _name: &str, saved: &Saved, rows: &[u32]) -> Result<()> {
        let (ids, mut slots) = (self.keys.intern(&saved.keys, &Rows::Picked(rows)), Vec::new());
        self.make_room_for_keys();
        for (key, &row) in ids.into_iter().zip(rows) {
            let pane = self.open(saved.window(row), saved.facts(row));
            self.judge.iter_mut().try_for_each(|judge| judge.import(pane.slot, saved.triggers.value(row as usize)))?;
            self.store(key, pane, self.watermark);
            slots.push(pane.slot);
        }
        self.contents.import(&saved.states, rows, &slots)
    }

    fn resume(&mut self, state: &State, watermark: i64) -> Result<()> {
        self.watermark = watermark;
        self.contents.load_rest(state)
    }

    fn next_timer(&self) -> i64 {
        self.by_watermark.earliest()
    }

    fn open_windows(&self, visit: &mut dyn FnMut(&KeyList, KeyId, &[Window])) {
        for (state, key) in self.states.iter().zip(0..) {
            state.panes.iter().filter(|pane| pane.filled).for_each(|pane| visit(self.keys.keys(), key, &[pane.window]));
        }
    }
}
