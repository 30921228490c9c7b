//! What the watermark and the clock do to panes.

use super::{KeyState, Lifecycle};
use crate::error::Result;
use crate::flow::Marks;
use crate::keys::{AHEAD, KeyId, prefetch};
use crate::operator::window::fired::{Cause, Order};
use crate::operator::window::panes::Pane;
use crate::time::END;
use crate::window::{Domain, Moment, Trigger, Verdict, Window};

/// The latest time that a timer can have. [`END`] stands for none.
const LAST: i64 = END - 1;

impl Lifecycle {
    /// Keeps `pane`, and has its key woken for its timers. One that is in the past fires when the watermark next moves.
    pub(super) fn store(&mut self, key: KeyId, pane: Pane, mark: i64) {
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

    /// Fires every key's timers up to `mark`, which is one of `marks`.
    #[inline]
    pub(super) fn wake_all(&mut self, marks: &Marks, mark: i64) -> Result<()> {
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
    pub(super) fn wake(&mut self, key: KeyId, limit: i64, mark: i64) -> Result<()> {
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
    pub(super) fn follow_clock(&mut self, mark: i64, stepped: bool) -> Result<()> {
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
}
