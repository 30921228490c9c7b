//! Takes rows through `OVER`: sorted on any thread, held in order, gathered on any thread, and framed in order again.

use arrow_array::RecordBatch;
use arrow_buffer::ScalarBuffer;

use super::{Frame, Framing};
use crate::error::Result;
use crate::flow::{Chunk, State};
use crate::operator::held::{Due, Held, Queue, Run, attach, detach};
use crate::operator::{Stage, Turn, Turnstile, drop_late, is_ahead};

struct Over {
    frame: Frame<i64>,
    nanos_per_tick: i64,
    /// The places of the columns that are used, among the input's `width`.
    used: Vec<usize>,
    width: usize,
    /// With two more columns: each row's time, and when its key's present life began.
    held: Turnstile<Held>,
    framing: Turnstile<Framing>,
}

/// Rows in the order in which they enter their frames.
pub(super) struct Ready {
    pub run: Run,
    pub times: ScalarBuffer<i64>,
    pub births: ScalarBuffer<i64>,
    /// With every column, if some may be late.
    pub whole: Option<RecordBatch>,
}

impl Framing {
    /// `used` has the places of the columns that it sees, among the input's `width`.
    pub fn stage(self, used: Vec<usize>, width: usize) -> Box<dyn Stage> {
        let (frame, nanos_per_tick, held) = (self.frames.frame, self.nanos_per_tick, Turnstile::new(Held::default()));
        Box::new(Over { frame, nanos_per_tick, used, width, held, framing: Turnstile::new(self) })
    }
}

fn queue(chunk: &Chunk, births: Vec<i64>) -> Result<Queue> {
    let due = |(row, &time): (usize, &i64)| time.max(chunk.marks.at(row).saturating_add(1));
    let dues = if is_ahead(chunk) { chunk.times.clone() } else { chunk.times.iter().enumerate().map(due).collect() };
    Ok(Queue::new(attach(&attach(&chunk.batch, chunk.times.clone())?, births.into())?, dues))
}

/// Takes in `queue`, and gives up the rows that are due at `mark`.
fn exchange(held: &mut Held, queue: Queue, mark: i64) -> Result<Vec<Due>> {
    held.push(queue)?;
    std::iter::from_fn(|| held.release(held.next_cut(mark)?).transpose()).collect()
}

impl Over {
    fn gather(&self, due: &Due) -> Result<Ready> {
        let mut run = due.gather(&[&self.used[..], &[self.width, self.width + 1]].concat())?;
        let times = detach(&mut run.batch.project(&[self.used.len()])?)?;
        let mut whole = (times != run.dues).then(|| due.gather(&Vec::from_iter(0..self.width))).transpose()?;
        if !times.is_sorted() {
            let mut order: Vec<_> = (0..run.len() as u32).collect();
            order.sort_by_key(|&row| (run.dues[row as usize], times[row as usize]));
            (run, whole) = (run.take(&order)?, whole.map(|whole| whole.take(&order)).transpose()?);
        }
        let (births, times) = (detach(&mut run.batch)?, detach(&mut run.batch)?);
        Ok(Ready { run, times, births, whole: whole.map(|whole| whole.batch) })
    }

    /// A `RANGE` frame of some `length` must see each row arrive, so all is done in order.
    fn run_in_order(&self, chunks: Vec<Chunk>, length: i64, turn: &mut Turn) -> Result<Vec<Chunk>> {
        self.framing.pass(turn, |framing, turn| {
            let (mut held, mut output) = (self.held.peek(), Vec::new());
            for mut chunk in chunks {
                let (after, mut births) = (watermark_after(&chunk), Vec::new());
                if !chunk.is_empty() {
                    let used = chunk.batch.project(&self.used)?;
                    (chunk, births) = framing.arrive(chunk, &used, length, turn)?;
                }
                for due in exchange(&mut held, queue(&chunk, births)?, after.marks.end())? {
                    framing.emit(self.gather(&due)?, turn, &mut output)?;
                }
                if framing.table.wants_sweep() {
                    framing.sweep(after.marks.end())?;
                }
                output.push(after);
            }
            Ok(output)
        })
    }
}

fn watermark_after(chunk: &Chunk) -> Chunk {
    Chunk { idle: chunk.idle, ..Chunk::watermark(chunk.marks.end()) }
}

impl Stage for Over {
    fn run(&self, inputs: Vec<Vec<Chunk>>, turn: &mut Turn) -> Result<Vec<Chunk>> {
        let mut chunks = inputs.concat();
        if let Frame::Range(Some(length)) = self.frame {
            return self.run_in_order(chunks, length, turn);
        } else if !self.frame.is_bounded() {
            let on_time = |chunk| drop_late(chunk, self.nanos_per_tick, turn, |_, _| true);
            chunks = chunks.into_iter().map(on_time).collect::<Result<_>>()?;
        }
        let queues = chunks.iter().map(|chunk| queue(chunk, vec![0; chunk.len()])).collect::<Result<Vec<_>>>()?;
        let released: Vec<_> = self.held.pass(turn, |held, _| {
            chunks.iter().zip(queues).map(|(chunk, queue)| exchange(held, queue, chunk.marks.end())).collect()
        })?;
        let gather = |dues: Vec<Due>| dues.iter().map(|due| self.gather(due)).collect::<Result<Vec<_>>>();
        let ready = released.into_iter().map(gather).collect::<Result<Vec<_>>>()?;
        self.framing.pass(turn, |framing, turn| {
            let mut output = Vec::new();
            for (chunk, ready) in chunks.iter().zip(ready) {
                ready.into_iter().try_for_each(|ready| framing.emit(ready, turn, &mut output))?;
                output.push(watermark_after(chunk));
            }
            Ok(output)
        })
    }

    fn save(&self) -> Result<State> {
        let mut state = self.framing.peek().save()?;
        self.held.peek().save("rows", &mut state)?;
        Ok(state)
    }

    fn load(&self, state: &State) -> Result<()> {
        *self.held.peek() = Held::load("rows", state)?;
        self.framing.peek().load(state)
    }
}
