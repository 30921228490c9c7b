//! How many stores a window step has, of which kind, and which rows go to each.

use std::sync::Arc;

use arrow_buffer::BooleanBuffer;

use super::partial::Partial;
use super::slicing::Slicing;
use super::spec::Spec;
use super::store::{Share, Work};
use crate::error::Result;
use crate::flow::{Rows, set_rows};
use crate::keys::{BLOCK, Hand, KeyTable, Keys, Upcoming, choose};
use crate::time::{DAWN, extremes};
use crate::window::Window;

/// Smaller chunks are not worth a second thread.
const LARGE: usize = 8 * 1024;

/// It is chosen by the first rows. Any layout gives the same results, so a poor choice costs only time.
#[derive(Clone, Copy)]
pub struct Layout {
    pub lanes: usize,
    /// If set, a row's lane goes by the stretch of this many ticks in which its window starts, and not by its key.
    stretch: Option<i64>,
    /// Whether the stores are [`Tables`](super::tables::Tables).
    pub has_tables: bool,
    /// About how many keys the first rows had, if they were counted.
    keys: usize,
}

impl Layout {
    pub const SINGLE: Self = Self::by_key(1);

    const fn by_key(lanes: usize) -> Self {
        Self { lanes, stretch: None, has_tables: false, keys: 0 }
    }

    /// Few keys are best aggregated a chunk at a time. Rows are dealt out among the threads when that would save little.
    pub fn choose(spec: &Spec, work: &Work, threads: usize) -> Self {
        let (rows, times) = (work.chunk.len(), &work.chunk.times);
        // To merge the lanes' running results, one for every row, costs more than a second lane saves.
        if rows < LARGE || spec.calls_user() || spec.is_running() {
            return Self::SINGLE;
        }
        let Sample { keys, keep_coming, are_long } = Sample::of(spec, &work.keys, rows);
        let Some(grid) = spec.shared_grid() else { return Self::by_key(if keys >= threads { threads } else { 1 }) };
        let (oldest, newest) = extremes(times);
        let slices = Slicing::new(grid, times, oldest, newest).slices.len();
        let stretch = (!grid.overlaps() && slices >= 8 * threads)
            .then(|| (newest.abs_diff(oldest) / rows.div_ceil(4 * BLOCK) as u64).max(1) as i64);
        // To aggregate a chunk first pays less the more groups it has, and the more each costs to merge.
        let is_crowded = 4 * keys * slices > rows;
        let are_many =
            keys >= Sample::MOST || keys >= 4 * BLOCK && (are_long || is_crowded) || keep_coming && is_crowded;
        // Each window's table would copy the long keys of a dictionary, which one table for all maps only once.
        let suits_tables = rows >= 32 * slices && !(are_long && work.keys.are_numbered());
        if are_many && suits_tables && !grid.overlaps() && spec.fires_once() {
            return Self { lanes: threads, stretch, has_tables: true, keys };
        }
        // With no watermark the slices may come in any order, and each row would then miss the cache in its lane.
        let most_groups = if work.chunk.marks.end() > DAWN { rows / 2 } else { 2 * rows };
        if keys >= Sample::MOST || keys >= 8 * threads && !spec.is_compact() {
            Self::by_key(threads.max(2))
        } else if stretch.is_some() && keys * slices > most_groups {
            Self { lanes: threads, stretch, has_tables: false, keys }
        } else {
            Self { keys, ..Self::SINGLE }
        }
    }

    fn lanes_of(stretch: i64, lanes: usize, windows: impl Iterator<Item = Window>) -> Vec<u32> {
        let stretches = Vec::from_iter(windows.map(|window| window.start.div_euclid(stretch) as u64));
        let mut chosen = vec![0; stretches.len()];
        choose(&stretches, lanes, &mut chosen);
        chosen
    }

    /// Each lane's part of so many saved `rows`.
    pub fn deal_saved(self, keys: &Keys, rows: usize, window: impl Fn(u32) -> Window) -> Vec<Hand> {
        let Some(stretch) = self.stretch else { return keys.deal(&Rows::Range(0..rows), self.lanes) };
        let lanes = Self::lanes_of(stretch, self.lanes, (0..rows as u32).map(window));
        keys.deal_by(&Rows::Range(0..rows), self.lanes, |rows, _, piles| rows.gather(&lanes, piles, |lane| lane))
    }

    /// Each lane's share of the `stragglers` of `work`, and of its rows in `mask`, or all.
    pub fn deal(
        self,
        spec: &Spec,
        work: &Work,
        mask: Option<&BooleanBuffer>,
        stragglers: Vec<u32>,
    ) -> Result<Vec<Share>> {
        let slices = &work.slicing.slices;
        let lanes = self.stretch.map(|stretch| Self::lanes_of(stretch, self.lanes, slices.iter().copied()));
        let keeps_slices_whole = !self.has_tables && (self.lanes == 1 || lanes.is_some());
        let partial =
            match keeps_slices_whole && !slices.is_empty() && work.chunk.len() >= (16 * self.keys).max(BLOCK / 2) {
                true => Partial::new(spec, work, mask, self.keys)?.map(Arc::new),
                false => None,
            };
        let own_slices = |lane: usize| {
            let is_own = |&number: &u32| lanes.as_ref().is_none_or(|lanes| lanes[number as usize] as usize == lane);
            partial.clone().map(|partial| (partial, (0..slices.len() as u32).filter(is_own).collect()))
        };
        let picked = mask.filter(|_| partial.is_none()).map(set_rows);
        if self.lanes == 1 && !self.has_tables {
            return Ok(vec![Share { rows: picked, partial: own_slices(0), stragglers, ..Share::default() }]);
        }
        let all = Rows::Range(0..if partial.is_some() { 0 } else { work.chunk.len() });
        let rows = picked.as_deref().map_or(all, Rows::Picked);
        if self.has_tables {
            return Ok(self.deal_by_slice(work, &rows, lanes.as_deref()));
        }
        let [hands, stragglers] = [rows, Rows::Picked(&stragglers)].map(|rows| match &lanes {
            None => work.keys.deal(&rows, self.lanes),
            Some(lanes) => work.keys.deal_by(&rows, self.lanes, |rows, _, piles| {
                work.slicing.find(&work.chunk.times, rows, piles);
                piles.iter_mut().for_each(|pile| *pile = lanes[*pile as usize]);
            }),
        });
        let share = |(lane, ((rows, codes), (stragglers, _)))| Share {
            rows: Some(rows),
            codes: Some(codes),
            partial: own_slices(lane),
            stragglers,
            by_slice: Vec::new(),
        };
        Ok(hands.into_iter().zip(stragglers).enumerate().map(share).collect())
    }

    /// `lanes` has each slice's lane, unless a slice is split among all of them.
    fn deal_by_slice(self, work: &Work, rows: &Rows, lanes: Option<&[u32]>) -> Vec<Share> {
        let (slices, split) = (&work.slicing.slices, if lanes.is_some() { 1 } else { self.lanes });
        let (mut shares, mut numbers) = (Vec::from_iter((0..self.lanes).map(|_| Share::default())), [0; BLOCK]);
        let hands = work.keys.deal_by(rows, slices.len().max(1) * split, |rows, codes, piles| {
            work.slicing.find(&work.chunk.times, rows, &mut numbers[..piles.len()]);
            choose(codes, split, piles);
            piles.iter_mut().zip(&numbers).for_each(|(pile, number)| *pile += number * split as u32);
        });
        for (pile, hand) in hands.into_iter().enumerate().filter(|(_, (rows, _))| !rows.is_empty()) {
            let lane = lanes.map_or(pile % split, |lanes| lanes[pile] as usize);
            shares[lane].by_slice.push((slices[pile / split], hand));
        }
        shares
    }
}

/// What a chunk's last rows show of the keys. A stream's very first are seldom typical.
struct Sample {
    keys: usize,
    keep_coming: bool,
    are_long: bool,
}

impl Sample {
    /// It stops at so many keys, or once new ones have become rare.
    const MOST: usize = 6 * BLOCK;

    fn of(spec: &Spec, keys: &Keys, rows: usize) -> Self {
        let (mut table, mut known, mut ids) = (KeyTable::new(&spec.codec), Vec::new(), [0; BLOCK]);
        let mut keep_coming = false;
        for block in Rows::Range(rows.saturating_sub(2 * LARGE)..rows).blocks(BLOCK) {
            let before = table.capacity();
            table.intern_block(keys, &block, &mut known, &Upcoming::default(), &mut ids[..block.len()]);
            keep_coming = 16 * (table.capacity() - before) >= block.len();
            if !keep_coming || table.capacity() >= Self::MOST {
                break;
            }
        }
        Self { keys: table.capacity(), keep_coming, are_long: table.keys().byte_count() > 8 * table.capacity() }
    }
}
