//! The store with a pane for each key and window: assign, reject late rows, add, trigger, emit, purge, expire.
//!
//! Keys do not affect each other, so a key's timers need only fire before a row that they affect, or at the chunk's end.
//! [`fired`](super::fired) restores the order. Only when a user's function could tell are timers fired on the dot.

use std::sync::Arc;

use super::arena::{Arena, Slots};
use super::contents::{Contents, Firing, Log};
use super::fired::{Cause, Fired, Order, Run};
use super::panes::{Pane, Panes};
use super::saved::{Facts, Saved, Saving};
use super::spec::{Assignment, Ending, Spec};
use super::store::{Outcome, Share, Store, Work};
use super::wakeups::Wakeups;
use crate::aggregate::{Op, Slot};
use crate::error::Result;
use crate::flow::{Marks, Rows, State};
use crate::keys::{AHEAD, BLOCK, KeyId, KeyList, KeyTable, NONE, missing, prefetch};
use crate::time::{DAWN, END};
use crate::window::{Domain, Judge, Moment, Trigger, Verdict, Window};

/// The latest time that a timer can have. [`END`] stands for none.
const LAST: i64 = END - 1;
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

#[derive(Default)]
struct Pending {
    /// Whether each pane fires once, as it closes, and its contents take rows in any order. Its rows are then
    /// listed apart from the ops and added before them, in a much tighter loop.
    in_bulk: bool,
    rows: Vec<u32>,
    slots: Vec<Slot>,
    /// Slots that can be used again once the ops have been carried out.
    closed: Vec<Slot>,
    ops: Vec<Op>,
    purges: Vec<usize>,
    firings: Vec<Firing>,
    runs: Vec<Run>,
    keys: Vec<KeyId>,
    counts: Vec<i64>,
}

impl Pending {
    #[inline]
    fn add(&mut self, row: usize, slot: Slot) {
        if self.in_bulk {
            self.rows.push(row as u32);
            self.slots.push(slot);
        } else {
            self.ops.push(Op::Add { row: row as u32, slot });
        }
    }

    fn len(&self) -> usize {
        self.rows.len() + self.ops.len()
    }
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

    /// Takes `rows`, each a time, key and number, of keys with many open sessions. All were ahead of the watermark, so
    /// none touches a session that fired before it arrived, and their order is free.
    fn take_sorted(&mut self, work: &Work, mut rows: Vec<(i64, KeyId, u32)>, gap: i64) -> Result<()> {
        let mark = work.chunk.marks.start();
        rows.sort_unstable_by_key(|&(time, key, _)| (i128::from(key) << 64) + i128::from(time));
        for rows in rows.chunk_by(|a, b| a.1 == b.1) {
            if self.states[rows[0].1 as usize].panes.count() <= 16 * rows.len() {
                self.sweep_sessions(rows, gap, mark);
                continue;
            }
            for &(time, key, row) in rows {
                self.join_sessions(work, Arrival { key, row: row as usize, time, mark }, gap)?;
            }
        }
        Ok(())
    }

    /// Goes once through one key's sorted `rows` and its sessions, which costs less than a search for each row.
    fn sweep_sessions(&mut self, rows: &[(i64, KeyId, u32)], gap: i64, mark: i64) {
        let (key, mut sessions) = (rows[0].1, Vec::<Pane>::new());
        let mut old = std::mem::take(&mut self.states[key as usize].panes).into_vec().into_iter().peekable();
        let keep = |sessions: &mut Vec<Pane>, log: &mut Pending, pane: Pane| match sessions.last_mut() {
            Some(last) if pane.window.start <= last.window.end => {
                last.window.end = last.window.end.max(pane.window.end);
                log.ops.push(Op::Merge { from: pane.slot, into: last.slot });
                log.closed.push(pane.slot);
            }
            _ => sessions.push(pane),
        };
        for &(time, _, row) in rows {
            let own = Window { start: time, end: time.saturating_add(gap) };
            while let Some(pane) = old.next_if(|pane| pane.window.start <= time) {
                keep(&mut sessions, &mut self.log, pane);
            }
            let mut pane = sessions
                .pop_if(|last| time <= last.window.end)
                .or_else(|| old.next_if(|next| next.window.start <= own.end))
                .unwrap_or_else(|| self.open(own, Facts { filled: true, armed: true, ..Facts::default() }));
            pane.window = pane.window.cover(own);
            self.log.add(row as usize, pane.slot);
            sessions.push(pane);
        }
        old.for_each(|pane| keep(&mut sessions, &mut self.log, pane));
        self.states[key as usize].panes = Panes::of(&sessions);
        self.store(key, sessions[0], mark);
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

    /// The usual case for sessions: the row falls in its key's latest, which has yet to fire.
    #[inline(always)]
    fn extend_session(&mut self, at: Arrival, gap: i64) -> bool {
        let KeyState { wake, panes } = &mut self.states[at.key as usize];
        let (alone, latest) = (panes.is_single(), panes.latest());
        let Some(pane) =
            latest.filter(|pane| pane.armed & (pane.window.start <= at.time) & (at.time <= pane.window.end))
        else {
            return false;
        };
        pane.window.end = pane.window.end.max(at.time.saturating_add(gap));
        *wake = if alone { pane.window.last_tick() } else { *wake };
        self.log.add(at.row, pane.slot);
        true
    }

    /// Merges the row's own session with all that it touches. Whether it is late is judged only then.
    fn join_sessions(&mut self, work: &Work, at: Arrival, gap: i64) -> Result<bool> {
        let own = Window { start: at.time, end: at.time.saturating_add(gap) };
        let Some(mut pane) = self.states[at.key as usize].panes.touching(own) else {
            return self.enter_window(work, at, own);
        };
        let (before, mut merged) = (pane.window, Vec::new());
        let panes = &mut self.states[at.key as usize].panes;
        panes.remove(before);
        pane.window = before.cover(own);
        while let Some(other) = panes.touching(own) {
            panes.remove(other.window);
            (pane.window, pane.filled) = (pane.window.cover(other.window), pane.filled | other.filled);
            self.log.ops.push(Op::Merge { from: other.slot, into: pane.slot });
            merged.push(other.slot);
        }
        let moment = self.moment(&pane, at.mark);
        if let Some(judge) = self.judge.as_mut().filter(|_| pane.window != before) {
            judge.on_merge(&moment, &merged)?;
            merged.iter().for_each(|&slot| judge.close(slot));
        }
        for slot in merged {
            if let Some(history) = &mut self.history {
                history[pane.slot as usize].firings =
                    history[pane.slot as usize].firings.max(history[slot as usize].firings);
            }
            self.log.closed.push(slot);
        }
        self.enter(work, at, pane).map(|()| true)
    }

    /// Says whether `window` still takes the row.
    fn enter_window(&mut self, work: &Work, at: Arrival, window: Window) -> Result<bool> {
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

    fn enter(&mut self, work: &Work, at: Arrival, mut pane: Pane) -> Result<()> {
        self.log.add(at.row, pane.slot);
        if let Some(history) = &mut self.history {
            history[pane.slot as usize].latest = at.time;
        }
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

    /// Keeps `pane`, and has its key woken for its timers. One that is in the past fires when the watermark next moves.
    fn store(&mut self, key: KeyId, pane: Pane, mark: i64) {
        let timer = self.next_due(&pane);
        let (due, busy) = (timer.max(mark.saturating_add(1)).min(LAST), timer < self.expiry(pane.window));
        self.has_early_timers |= timer < pane.window.start;
        let state = &mut self.states[key as usize];
        state.panes.put(Pane { busy, ..pane });
        if due < state.wake {
            state.wake = due;
            self.by_watermark.request_soon(key, due);
        }
        if let Some(time) =
            self.judge.as_ref().map(|judge| judge.next_timer(pane.slot, Domain::Clock)).filter(|&time| time < END)
        {
            self.by_clock.request(key, time);
        }
    }

    #[inline]
    fn expiry(&self, window: Window) -> i64 {
        window.expiry(self.spec.lateness).min(LAST)
    }

    #[inline]
    fn next_due(&self, pane: &Pane) -> i64 {
        let own = if pane.armed { pane.window.last_tick() } else { self.expiry(pane.window) };
        self.judge.as_ref().map_or(own, |judge| judge.next_timer(pane.slot, Domain::Event).min(own))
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

    /// Fires every key's timers up to `mark`, which is one of `marks`.
    #[inline]
    fn wake_all(&mut self, marks: &Marks, mark: i64) -> Result<()> {
        while self.by_watermark.earliest() <= mark.min(LAST) {
            let punctual = self.spec.calls_user();
            let limit = if punctual { self.by_watermark.earliest() } else { mark.min(LAST) };
            let reached = if punctual { marks.reaching(limit).min(mark) } else { mark };
            let mut keys = self.by_watermark.take_due(limit);
            if punctual {
                self.keys.sort(&mut keys, |key| *key);
            }
            for (position, &key) in keys.iter().enumerate() {
                keys.get(position + AHEAD).inspect(|&&key| prefetch(&self.states, key as usize));
                if self.states[key as usize].wake <= limit {
                    self.wake(key, limit, reached)?;
                }
                self.by_watermark.request(key, self.states[key as usize].wake);
            }
        }
        Ok(())
    }

    /// Fires one key's timers up to `limit`, now that the watermark is at `mark`.
    fn wake(&mut self, key: KeyId, limit: i64, mark: i64) -> Result<()> {
        let KeyState { wake: soonest, ref panes } = self.states[key as usize];
        let (mut next, mut coming) = (END, panes.after(None));
        while let Some(pane) = coming.filter(|pane| self.has_early_timers || pane.window.start < next) {
            let due = self.next_due(&pane);
            next = next.min(if due <= limit { self.run_timers(key, pane, soonest, limit, mark)? } else { due });
            // Panes expire in order, so after one that lives on only the busy ones need a visit.
            let panes = &self.states[key as usize].panes;
            coming = if next < END { panes.busy_after(pane.window) } else { panes.after(Some(pane.window)) };
        }
        self.states[key as usize].wake = next;
        Ok(())
    }

    /// Fires a pane's timers up to `limit`, none sooner than `soonest`, and gives the time of its next.
    fn run_timers(&mut self, key: KeyId, mut pane: Pane, soonest: i64, limit: i64, mark: i64) -> Result<i64> {
        let (global, expiry) = (pane.window == Window::GLOBAL, self.expiry(pane.window));
        let by_user = self.spec.trigger.as_ref().is_some_and(Trigger::calls_user);
        // The global window never ends, so at the end of input a timer that sets another would never stop.
        let ending = global && mark == END;
        let last_timer = self.judge.as_ref().filter(|_| ending).map_or(END, |judge| judge.last_timer(pane.slot));
        loop {
            let due = self.next_due(&pane);
            if due > limit && !ending {
                self.store(key, pane, limit);
                return Ok(due);
            }
            let (time, moment) = (if due > last_timer { expiry } else { due }, self.moment(&pane, mark));
            let verdict = match &mut self.judge {
                // As in Flink, a user's trigger also hears of the timer that expires its window.
                Some(judge)
                    if judge.next_timer(pane.slot, Domain::Event) == time || by_user && !global && time == expiry =>
                {
                    judge.on_timer(&moment, Domain::Event, time)?
                }
                _ => Verdict::Continue,
            };
            let ends = pane.armed && time == pane.window.last_tick();
            pane.armed &= !ends;
            let meets = if ending { self.watermark } else { time.max(soonest) - 1 };
            let order = Order::new(meets, Cause::Timer, time, pane.window);
            self.obey(key, &mut pane, verdict, ends, order, mark);
            if time == expiry {
                self.close(key, pane);
                return Ok(END);
            }
        }
    }

    /// Fires the timers that the clock has reached, before a chunk whose first row meets `mark`. A real clock runs on
    /// meanwhile, so a job that made up for each interval that it had missed could fall ever further behind.
    fn follow_clock(&mut self, mark: i64, stepped: bool) -> Result<()> {
        for key in self.by_clock.take_due(self.now.min(LAST)) {
            for mut pane in self.states[key as usize].panes.iter().collect::<Vec<_>>() {
                loop {
                    let moment = Moment { catches_up: stepped && pane.filled, ..self.moment(&pane, mark) };
                    let Some(judge) = &mut self.judge else { break };
                    let time = judge.next_timer(pane.slot, Domain::Clock);
                    if time > self.now {
                        break;
                    }
                    let (verdict, order) = (
                        judge.on_timer(&moment, Domain::Clock, time)?,
                        Order::new(mark, Cause::Clock, time, pane.window),
                    );
                    self.obey(key, &mut pane, verdict, false, order, mark);
                }
                self.store(key, pane, mark);
            }
        }
        Ok(())
    }

    fn replay(&mut self, work: &Work) -> Result<()> {
        if self.log.len() == 0 {
            return Ok(());
        }
        let Pending { rows, slots: row_slots, closed, ops, purges, firings, runs, keys, counts, .. } = &mut self.log;
        let key_columns = || self.spec.codec.decode(&self.keys.keys().picked(keys.iter().copied()));
        let (chunk, inputs, first_arrival, slots) =
            (&work.chunk, &work.inputs[..], work.first_arrival, self.slots.count());
        self.contents.add_in_bulk(inputs, rows, row_slots, slots)?;
        let emitted = self.contents.replay(&Log {
            chunk,
            inputs,
            first_arrival,
            slots,
            ops,
            purges,
            firings,
            keys: &key_columns,
        })?;
        if let Some(sources) = &emitted.firings {
            let same = sources.chunk_by(|a, b| a == b);
            *runs = same.map(|rows| Run { rows: rows.len() as u32, ..runs[rows[0] as usize] }).collect();
            *keys = sources.iter().map(|&firing| keys[firing as usize]).collect();
            *counts = sources.iter().filter_map(|&firing| counts.get(firing as usize).copied()).collect();
        }
        if let Some(values) = emitted.values.filter(|values| values.num_rows() > 0) {
            let keys = self.keys.keys().picked(keys.iter().copied());
            let runs = std::mem::replace(runs, Vec::with_capacity(runs.len()));
            self.outcome.fired.push(Fired { runs, keys, values, firings: counts.clone(), sorted: true });
        }
        closed.drain(..).for_each(|slot| self.slots.give_back(slot));
        rows.clear();
        row_slots.clear();
        ops.clear();
        purges.clear();
        firings.clear();
        runs.clear();
        keys.clear();
        counts.clear();
        Ok(())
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
