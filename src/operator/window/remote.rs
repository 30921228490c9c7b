//! A window step whose lanes are in other processes.
//!
//! A [`Sender`] takes a long stretch of input as the stage takes a chunk, and gives a *parcel* for each lane. Each
//! lane's [`Receiver`] takes its parcels in input order, and what they fire is assembled as that of local lanes is.

use arrow_array::{RecordBatch, UInt32Array};
use arrow_schema::SchemaRef;
use arrow_select::take::take_record_batch;

use super::fired::Fired;
use super::layout::Layout;
use super::saved::Saved;
use super::stage::WindowStage;
use super::store::Store;
use crate::error::Result;
use crate::flow::{Chunk, Marks, Rows, State, widen};
use crate::operator::Turn;

pub struct Sender {
    /// Holds the rows that are on time, if they can be aggregated here. It never fires.
    store: Option<Box<dyn Store>>,
    arrived: u64,
    lanes: Vec<Packing>,
}

#[derive(Clone, Default)]
struct Packing {
    chunks: Vec<Chunk>,
    /// For each chunk, its rows' numbers in the stream, if a row can fire a window.
    numbers: Vec<Vec<u64>>,
}

impl Sender {
    /// Rows are numbered from `first_arrival`. `by_arrival` says that the aggregates go by those numbers.
    pub fn new(stage: &WindowStage, lanes: usize, first_arrival: u64, by_arrival: bool) -> Result<Self> {
        let spec = &stage.spec;
        // A receiver numbers the rows that it is sent anew, so they cannot be merged by arrival with any from here.
        let mergeable = spec.shared_grid().is_some_and(|grid| !by_arrival || !grid.overlaps() && spec.fires_once());
        let store = mergeable.then(|| stage.store(Layout::SINGLE)).transpose()?;
        Ok(Self { store, arrived: first_arrival, lanes: vec![Packing::default(); lanes] })
    }

    pub fn push(&mut self, stage: &WindowStage, chunk: Chunk, turn: &mut Turn) -> Result<()> {
        let (first, whole) = (self.arrived, chunk.clone());
        self.arrived += chunk.len() as u64;
        let (keys, rows) = match &mut self.store {
            Some(store) => {
                let mut work = stage.read(chunk, turn)?;
                work.number(first);
                let (mut shares, late) = stage.share(&mut work, Layout::SINGLE)?;
                turn.report_late(&whole, &late, stage.spec.base().nanos_per_tick())?;
                let stragglers = std::mem::take(&mut shares[0].stragglers);
                work.chunk.marks = Marks::default();
                store.push(&work, shares.remove(0))?;
                (work.keys, stragglers)
            }
            None => (stage.keys(&chunk)?, chunk.unmasked_rows()),
        };
        let dealt = keys.deal(&Rows::Picked(&rows), self.lanes.len());
        for (lane, (rows, _)) in self.lanes.iter_mut().zip(dealt) {
            let numbered = if stage.spec.fires_once() { &[] } else { &rows[..] };
            if !rows.is_empty() {
                lane.chunks.push(whole.take(&rows)?.detached()?);
                lane.numbers.push(numbered.iter().map(|&row| first + u64::from(row)).collect());
            }
        }
        Ok(())
    }

    /// A parcel for each lane.
    pub fn finish(self, stage: &WindowStage) -> Result<Vec<State>> {
        let (mut parcels, mut stored) = (vec![State::default(); self.lanes.len()], State::default());
        self.store.iter().try_for_each(|store| store.save(&mut stored))?;
        for table in stored.table(Saved::SLICES) {
            let dealt = Saved::read(table, &stage.spec)?.keys.deal(&Rows::Range(0..table.num_rows()), parcels.len());
            for (parcel, (rows, _)) in parcels.iter_mut().zip(dealt) {
                parcel.append(Saved::SLICES, take_record_batch(table, &UInt32Array::from(rows))?);
            }
        }
        for (parcel, lane) in parcels.iter_mut().zip(self.lanes) {
            parcel.set_chunks("rows", &lane.chunks)?;
            parcel.set("numbers", &lane.numbers)?;
        }
        Ok(parcels)
    }
}

pub struct Receiver {
    store: Box<dyn Store>,
    arrived: u64,
}

impl Receiver {
    pub fn new(stage: &WindowStage) -> Result<Self> {
        Ok(Self { store: stage.store(Layout::SINGLE)?, arrived: 0 })
    }

    /// Takes the next parcel, over which the watermark goes through `marks`, and gives what fired for [`assemble`].
    pub fn push(&mut self, stage: &WindowStage, parcel: &State, marks: &Marks, turn: &mut Turn) -> Result<State> {
        for table in parcel.table(Saved::SLICES) {
            let rows = Vec::from_iter(0..table.num_rows() as u32);
            self.store.load(Saved::SLICES, &Saved::read(table, &stage.spec)?, &rows)?;
        }
        let (chunks, mut fired, end) = (parcel.chunks("rows")?, Vec::new(), marks.end());
        let numbers: Vec<Vec<u64>> = if chunks.is_empty() { Vec::new() } else { parcel.get("numbers")? };
        for (chunk, numbers) in chunks.into_iter().zip(numbers).chain([(Chunk::watermark(end), Vec::new())]) {
            let mut work = stage.read(Chunk { marks: chunk.marks.within(marks), ..chunk }, turn)?;
            work.number(self.arrived);
            self.arrived += work.chunk.len() as u64;
            let (mut shares, mut late) = stage.share(&mut work, Layout::SINGLE)?;
            let mut outcome = self.store.push(&work, shares.remove(0))?;
            late.append(&mut outcome.late);
            late.sort();
            turn.report_late(&work.chunk, &late, stage.spec.base().nanos_per_tick())?;
            outcome.fired.iter_mut().for_each(|part| part.renumber(&numbers));
            fired.append(&mut outcome.fired);
        }
        Fired::save(&fired)
    }
}

/// The results of what each lane's [`Receiver`] gave for the same stretch of input, which ends at the watermark `end`.
/// A user's function may give each lane other columns, and `common` says which hold them all.
pub fn assemble(
    stage: &WindowStage,
    lanes: &[State],
    end: i64,
    common: fn(&[RecordBatch]) -> SchemaRef,
) -> Result<Vec<Chunk>> {
    let mut parts = Vec::new();
    lanes.iter().try_for_each(|lane| Fired::load(lane).map(|fired| parts.extend(fired)))?;
    let schema = common(&Vec::from_iter(parts.iter().map(|part| part.values.clone())));
    for part in &mut parts {
        part.values = widen(&part.values, &schema)?;
    }
    super::fired::assemble(&stage.spec, parts, end)
}
