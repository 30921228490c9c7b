//! The store for windows that do not overlap and fire once, when their keys are many.
//!
//! Each window has a key table of its own, and a key's id there is its slot. So a row costs two lookups instead of
//! three, a window is read in one sequential pass, and dropping it forgets its keys.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_select::concat::concat_batches;

use super::arena::Arena;
use super::contents::Contents;
use super::fired::{Fired, READ_ROWS, Run};
use super::saved::{Facts, Saved, Saving};
use super::spec::Spec;
use super::store::{Outcome, Share, Store, Work};
use crate::error::Result;
use crate::flow::{Rows, State};
use crate::keys::{BLOCK, KeyId, KeyList, KeyTable, Upcoming};
use crate::window::{Grid, Window};

struct Table {
    keys: KeyTable,
    arena: Arena,
}

pub struct Tables {
    spec: Arc<Spec>,
    grid: Grid,
    open: BTreeMap<Window, Table>,
    /// How many keys the windows had that have fired. Each is the guess for one new window.
    sizes: Vec<usize>,
}

/// Results on their way out, joined into parts of a good size.
#[derive(Default)]
struct Leaving {
    runs: Vec<Run>,
    keys: KeyList,
    values: Vec<RecordBatch>,
    parts: Vec<Fired>,
}

impl Leaving {
    fn close_part(&mut self) -> Result<()> {
        let values = match &std::mem::take(&mut self.values)[..] {
            [] => return Ok(()),
            [only] => only.clone(),
            all => concat_batches(all[0].schema_ref(), all)?,
        };
        let (runs, keys) = (std::mem::take(&mut self.runs), std::mem::take(&mut self.keys));
        self.parts.push(Fired { runs, keys, values, firings: Vec::new(), sorted: true });
        Ok(())
    }
}

impl Tables {
    pub fn new(spec: Arc<Spec>, grid: Grid) -> Self {
        Self { spec, grid, open: BTreeMap::new(), sizes: Vec::new() }
    }

    /// The table of `slice`, for so many `rows`. `None` in a gap between windows.
    fn table(&mut self, slice: Window, rows: usize) -> Option<&mut Table> {
        let new = || Table {
            keys: KeyTable::short_lived(&self.spec.codec, self.sizes.pop().unwrap_or(rows.min(4 * BLOCK))),
            arena: Arena::new(&self.spec),
        };
        Some(self.open.entry(self.grid.last_window(slice.start)?).or_insert_with(new))
    }

    fn fire(&mut self, window: Window, Table { keys, mut arena }: Table, leaving: &mut Leaving) -> Result<()> {
        let keys = keys.into_keys();
        let mut ids = Vec::from_iter(0..keys.len() as KeyId);
        self.sizes.push(ids.len());
        if self.spec.sorts(ids.len()) {
            ids = keys.sorted(&ids, |id| *id);
        } else if ids.len() >= READ_ROWS / 4 && self.spec.is_compact() && keys.byte_count() <= i32::MAX as usize {
            leaving.close_part()?;
            (leaving.runs, leaving.keys) = (vec![Run::at_end(window, ids.len())], keys);
            leaving.values.extend(arena.settle(&ids)?);
            return leaving.close_part();
        }
        for ids in ids.chunks(if self.spec.always_sorts { ids.len() } else { READ_ROWS }) {
            if leaving.keys.len() + ids.len() > READ_ROWS {
                leaving.close_part()?;
            }
            leaving.runs.push(Run::at_end(window, ids.len()));
            leaving.keys.extend_from(&keys, ids.iter().copied());
            leaving.values.extend(arena.settle(ids)?);
        }
        Ok(())
    }
}

impl Store for Tables {
    fn push(&mut self, work: &Work, share: Share) -> Result<Outcome> {
        let (mut ids, mut leaving) = ([0; BLOCK], Leaving::default());
        let end = work.chunk.marks.end();
        for (slice, (rows, codes)) in share.by_slice {
            let Some(Table { keys, arena }) = self.table(slice, rows.len()) else { continue };
            for (rows, codes) in rows.chunks(BLOCK).zip(codes.chunks(BLOCK)) {
                let ids = &mut ids[..rows.len()];
                keys.intern_coded(&work.keys, &Rows::Picked(rows), codes, &Upcoming::default(), ids);
                arena.add_in_bulk(&work.inputs, rows, ids, keys.capacity())?;
            }
        }
        while let Some(first) = self.open.first_entry().filter(|first| first.key().last_tick() <= end) {
            let (window, table) = first.remove_entry();
            self.fire(window, table, &mut leaving)?;
        }
        leaving.close_part()?;
        Ok(Outcome { fired: leaving.parts, late: Vec::new() })
    }

    fn save(&self, state: &mut State) -> Result<()> {
        self.open.iter().try_for_each(|(&window, Table { keys, arena })| {
            let mut saving = Saving::default();
            (0..keys.capacity() as KeyId).for_each(|id| saving.push(id, id, window, Facts::default()));
            saving.finish(state, Saved::SLICES, &self.spec, keys, arena)
        })
    }

    fn load(&mut self, _name: &str, saved: &Saved, rows: &[u32]) -> Result<()> {
        for rows in rows.chunk_by(|&a, &b| saved.window(a) == saved.window(b)) {
            let Some(Table { keys, arena }) = self.table(saved.window(rows[0]), rows.len()) else { continue };
            arena.import(&saved.states, rows, &keys.intern(&saved.keys, &Rows::Picked(rows)))?;
        }
        Ok(())
    }

    fn resume(&mut self, _state: &State, _watermark: i64) -> Result<()> {
        Ok(())
    }

    fn open_windows(&self, visit: &mut dyn FnMut(&KeyList, KeyId, &[Window])) {
        for (&window, Table { keys, .. }) in &self.open {
            (0..keys.capacity() as KeyId).for_each(|id| visit(keys.keys(), id, &[window]));
        }
    }
}
