//! How a row finds, grows and merges its key's sessions.

use super::log::Pending;
use super::{Arrival, KeyState, Lifecycle};
use crate::aggregate::Op;
use crate::error::Result;
use crate::keys::KeyId;
use crate::operator::window::panes::{Pane, Panes};
use crate::operator::window::saved::Facts;
use crate::operator::window::store::Work;
use crate::window::Window;

impl Lifecycle {
    /// The usual case for sessions: the row falls in its key's latest, which has yet to fire.
    #[inline(always)]
    pub(super) fn extend_session(&mut self, at: Arrival, gap: i64) -> bool {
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
    pub(super) fn join_sessions(&mut self, work: &Work, at: Arrival, gap: i64) -> Result<bool> {
        let own = Window { start: at.time, end: at.time.saturating_add(gap) };
        let Some(mut pane) = self.states[at.key as usize].panes.touching(own) else {
            return self.open_and_enter(work, at, own);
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

    /// Takes `rows`, each a time, key and number, of keys with many open sessions. All were ahead of the watermark, so
    /// none touches a session that fired before it arrived, and their order is free.
    pub(super) fn take_sorted(&mut self, work: &Work, mut rows: Vec<(i64, KeyId, u32)>, gap: i64) -> Result<()> {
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
}
