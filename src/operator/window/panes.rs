//! One key's open windows.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};

use crate::aggregate::Slot;
use crate::time::END;
use crate::window::Window;

/// One key's part of one window.
#[derive(Clone, Copy)]
pub struct Pane {
    pub window: Window,
    pub slot: Slot,
    /// Whether it has had a row since it was last purged.
    pub filled: bool,
    /// Whether it is still to fire at its end.
    pub armed: bool,
    /// Whether anything is due before it expires.
    pub busy: bool,
}

/// Panes in order of their windows. Most keys have a session and perhaps the one before, which fit in a cache line.
pub enum Panes {
    Few(u8, [Pane; 2]),
    /// With the windows of those that are busy.
    Many(BTreeMap<Window, Pane>, BTreeSet<Window>),
}

impl Default for Panes {
    fn default() -> Self {
        Self::Few(0, [Pane { window: Window::GLOBAL, slot: 0, filled: false, armed: false, busy: false }; 2])
    }
}

impl Panes {
    /// `panes` are in order, and there are some.
    pub fn of(panes: &[Pane]) -> Self {
        match *panes {
            [only] => Self::Few(1, [only; 2]),
            [first, second] => Self::Few(2, [first, second]),
            _ => Self::Many(
                panes.iter().map(|pane| (pane.window, *pane)).collect(),
                panes.iter().filter(|pane| pane.busy).map(|pane| pane.window).collect(),
            ),
        }
    }

    pub fn into_vec(self) -> Vec<Pane> {
        if let Self::Many(panes, _) = self { panes.into_values().collect() } else { self.iter().collect() }
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Few(count, _) => usize::from(*count),
            Self::Many(panes, _) => panes.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Few(0, _))
    }

    #[inline]
    pub fn are_many(&self) -> bool {
        matches!(self, Self::Many(..))
    }

    #[inline]
    pub fn is_single(&self) -> bool {
        matches!(self, Self::Few(1, _))
    }

    /// The latest pane, if its window may be changed in place.
    #[inline]
    pub fn latest(&mut self) -> Option<&mut Pane> {
        match self {
            Self::Few(count, panes) => panes.get_mut(usize::from(*count).wrapping_sub(1)),
            Self::Many(..) => None,
        }
    }

    #[inline]
    pub fn get(&self, window: Window) -> Option<Pane> {
        match self {
            Self::Few(count, panes) => panes[..usize::from(*count)].iter().find(|pane| pane.window == window).copied(),
            Self::Many(panes, _) => panes.get(&window).copied(),
        }
    }

    /// The first pane, or the one that follows `window`.
    #[inline]
    pub fn after(&self, window: Option<Window>) -> Option<Pane> {
        match self {
            Self::Few(count, panes) => {
                panes[..usize::from(*count)].iter().find(|pane| Some(pane.window) > window).copied()
            }
            Self::Many(panes, _) => {
                panes.range((window.map_or(Unbounded, Excluded), Unbounded)).next().map(|(_, pane)| *pane)
            }
        }
    }

    /// The first busy pane after `window`.
    #[inline]
    pub fn busy_after(&self, window: Window) -> Option<Pane> {
        match self {
            Self::Few(..) => self.after(Some(window)).filter(|pane| pane.busy),
            Self::Many(_, busy) => self.get(*busy.range((Excluded(window), Unbounded)).next()?),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Pane> {
        std::iter::successors(self.after(None), |pane| self.after(Some(pane.window)))
    }

    /// The latest session that overlaps or touches `window`.
    #[inline]
    pub fn touching(&self, window: Window) -> Option<Pane> {
        let latest = match self {
            Self::Few(count, panes) => {
                panes[..usize::from(*count)].iter().rfind(|pane| pane.window.start <= window.end)
            }
            Self::Many(panes, _) => {
                panes.range(..=Window { start: window.end, end: END }).next_back().map(|(_, pane)| pane)
            }
        };
        latest.filter(|pane| pane.window.end >= window.start).copied()
    }

    /// Adds `pane`, in place of any that has its window.
    #[inline]
    pub fn put(&mut self, pane: Pane) {
        match self {
            Self::Few(count, panes) => {
                let at = panes[..usize::from(*count)].iter().take_while(|other| other.window < pane.window).count();
                if at < usize::from(*count) && panes[at].window == pane.window {
                    panes[at] = pane;
                } else if *count < 2 {
                    panes[1] = panes[0];
                    panes[at] = pane;
                    *count += 1;
                } else {
                    *self = Self::of(&[panes[0], panes[1], pane]);
                }
            }
            Self::Many(panes, busy) => match (panes.insert(pane.window, pane).is_some_and(|old| old.busy), pane.busy) {
                (false, true) => _ = busy.insert(pane.window),
                (true, false) => _ = busy.remove(&pane.window),
                _ => {}
            },
        }
    }

    /// Removes the pane of `window`, if there is one.
    #[inline]
    pub fn remove(&mut self, window: Window) {
        match self {
            Self::Few(count, panes) => {
                if let Some(at) = panes[..usize::from(*count)].iter().position(|pane| pane.window == window) {
                    panes[at] = panes[1];
                    *count -= 1;
                }
            }
            Self::Many(panes, busy) => {
                panes.remove(&window);
                busy.remove(&window);
                if let (1, Some(&only)) = (panes.len(), panes.values().next()) {
                    *self = Self::of(&[only]);
                }
            }
        }
    }
}
