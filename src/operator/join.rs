//! Pairs of rows from the same window of two inputs.
//!
//! Rows wait, in input order, until both watermarks have passed their window. The pairing itself runs in parallel.

use arrow_array::{ArrayRef, RecordBatch, UInt32Array};
use arrow_schema::SchemaRef;
use arrow_select::take::take;
use serde::{Deserialize, Serialize};

use super::chains::{Chains, Keying, stretches};
use super::held::{Due, Held, Queue, Run};
use super::sorting::order_by;
use super::{Stage, Turn, Turnstile, drop_late, is_ahead};
use crate::error::Result;
use crate::expr::Typed;
use crate::flow::{Chunk, Marks, State, batch_of, set_rows};
use crate::keys::{KeyTable, NONE};
use crate::time::{DAWN, END};

/// How many pairs are tested, or handed on, at a time.
const PAIRS: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
    /// The left rows that have a match.
    Semi,
    /// The left rows that have none.
    Anti,
}

/// One input. A row's event time is the last tick of its window.
pub struct JoinSide {
    /// The places of the columns that the join uses, and those columns.
    pub used: Vec<usize>,
    pub schema: SchemaRef,
    pub keys: Keying,
    pub nanos_per_tick: i64,
    /// How many of the result's ticks one of its own is.
    pub scale: i64,
}

/// Columns drawn from both sides, each as its side and its position there.
pub struct Drawn {
    pub schema: SchemaRef,
    pub columns: Vec<(usize, usize)>,
}

pub struct Pairing {
    pub kind: JoinKind,
    pub sides: [JoinSide; 2],
    /// The keys in which a null matches nothing.
    pub strict: Vec<usize>,
    /// What a pair must meet besides equal keys.
    pub condition: Option<(Drawn, Typed)>,
    pub output: Drawn,
}

/// A row of each side, or [`NONE`].
type Pair = [u32; 2];

impl Drawn {
    fn gather(&self, runs: &[Run; 2], pairs: &[Pair]) -> Result<RecordBatch> {
        let rows = [0, 1].map(|side| match pairs.iter().any(|pair| pair[side] == NONE) {
            true => pairs.iter().map(|pair| (pair[side] != NONE).then_some(pair[side])).collect(),
            false => UInt32Array::from_iter_values(pairs.iter().map(|pair| pair[side])),
        });
        let column = |&(side, index): &(usize, usize)| take(runs[side].batch.column(index), &rows[side], None);
        let columns = self.columns.iter().map(column).collect::<Result<Vec<ArrayRef>, _>>()?;
        batch_of(self.schema.clone(), columns, pairs.len())
    }
}

impl JoinSide {
    fn gather(&self, due: Option<Due>) -> Result<Run> {
        let nothing = || Ok(Run { batch: RecordBatch::new_empty(self.schema.clone()), dues: Vec::new().into() });
        due.map_or_else(nothing, |due| due.gather(&self.used))
    }

    /// The same instant as the last of the result's ticks within one of this side's.
    fn scaled(&self, time: i64) -> i64 {
        if time == DAWN { DAWN } else { time.saturating_mul(self.scale).saturating_add(self.scale - 1) }
    }
}

impl Pairing {
    pub fn stage(self) -> Box<dyn Stage> {
        Box::new(Join { pairing: self, waiting: Turnstile::new(Waiting::default()) })
    }

    fn join(&self, runs: &[Run; 2], output: &mut Vec<Chunk>) -> Result<()> {
        let mut matched = runs.each_ref().map(|run| vec![false; run.len()]);
        let mut pairs = Vec::new();
        self.candidates(runs, |candidates| {
            if let Some((drawn, condition)) = &self.condition {
                let passed = condition.test(&drawn.gather(runs, candidates)?)?;
                *candidates = passed.set_indices().map(|index| candidates[index]).collect();
            }
            for &[left, right] in candidates.iter() {
                (matched[0][left as usize], matched[1][right as usize]) = (true, true);
            }
            if !self.only_tests() {
                pairs.append(candidates);
            }
            candidates.clear();
            Ok(())
        })?;
        let rows = |side: usize, wanted: bool| (0..).zip(&matched[side]).filter(move |(_, found)| **found == wanted);
        if !matches!(self.kind, JoinKind::Inner | JoinKind::Right) {
            pairs.extend(rows(0, self.kind == JoinKind::Semi).map(|(row, _)| [row, NONE]));
        }
        if matches!(self.kind, JoinKind::Right | JoinKind::Full) {
            pairs.extend(rows(1, false).map(|(row, _)| [NONE, row]));
        }
        let due = |&[left, right]: &Pair| {
            if left == NONE { runs[1].dues[right as usize] } else { runs[0].dues[left as usize] }
        };
        if let Some(order) = order_by(&pairs.iter().map(due).collect::<Vec<_>>()) {
            pairs = order.iter().map(|&index| pairs[index as usize]).collect();
        }
        for pairs in pairs.chunks(PAIRS) {
            output.push(
                Run { batch: self.output.gather(runs, pairs)?, dues: pairs.iter().map(due).collect() }.into_chunk(),
            );
        }
        Ok(())
    }

    fn only_tests(&self) -> bool {
        matches!(self.kind, JoinKind::Semi | JoinKind::Anti)
    }

    /// Hands `judge` the pairs with equal windows and keys, some at a time. It must empty the list.
    fn candidates(&self, runs: &[Run; 2], mut judge: impl FnMut(&mut Vec<Pair>) -> Result<()>) -> Result<()> {
        let [left, right] = runs;
        if left.len() == 0 || right.len() == 0 {
            return Ok(());
        }
        let mut table = KeyTable::short_lived(&self.sides[0].keys.codec, left.len().max(right.len()).min(PAIRS));
        let right_keys = self.sides[1].keys.ids(&right.batch, &mut table)?;
        let left_keys = self.sides[0].keys.ids(&left.batch, &mut table)?;
        let unmatchable = self.sides[1].keys.nulls(&right.batch, self.strict.iter().copied())?;
        let most = if self.only_tests() && self.condition.is_none() { 1 } else { usize::MAX };
        let (mut chains, mut pairs) = (Chains::new(table.capacity(), right.len()), Vec::new());
        for window in stretches(&right.dues) {
            let due = right.dues[window.start];
            chains
                .link(&right_keys, window.filter(|&row| unmatchable.as_ref().is_none_or(|nulls| nulls.is_valid(row))));
            let start = left.dues.partition_point(|&other| other < due);
            for (&key, row) in left_keys[start..left.dues.partition_point(|&other| other <= due)].iter().zip(start..) {
                pairs.extend(chains.rows(key).take(most).map(|other| [row as u32, other]));
                if pairs.len() >= PAIRS {
                    judge(&mut pairs)?;
                }
            }
        }
        judge(&mut pairs)
    }
}

struct Join {
    pairing: Pairing,
    waiting: Turnstile<Waiting>,
}

#[derive(Default)]
struct Waiting {
    held: [Held; 2],
    progress: Progress,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Progress {
    marks: [i64; 2],
    idle: [bool; 2],
    /// The join's own watermark.
    mark: i64,
}

impl Default for Progress {
    fn default() -> Self {
        Self { marks: [DAWN; 2], idle: [false; 2], mark: DAWN }
    }
}

impl Progress {
    fn is_idle(&self) -> bool {
        [0, 1].iter().all(|&side| self.idle[side] || self.marks[side] == END) && self.marks != [END; 2]
    }

    /// The watermark if that of `side` were `own`. An idle input holds none back that is still being read.
    fn given(&self, side: usize, own: i64) -> i64 {
        let other = self.marks[1 - side];
        let lowest = match (self.idle[side], self.idle[1 - side]) {
            (false, true) if own != END => own,
            (true, false) if other != END => other,
            _ => own.min(other),
        };
        lowest.max(self.mark)
    }
}

impl Join {
    /// Takes in a turn's rows, and gives up those whose windows have closed.
    fn exchange(
        &self,
        waiting: &mut Waiting,
        inputs: Vec<Vec<Chunk>>,
        turn: &mut Turn,
    ) -> Result<Vec<[Option<Due>; 2]>> {
        let (Waiting { held, progress }, sides) = (waiting, &self.pairing.sides);
        for (side, last) in inputs.iter().enumerate().filter_map(|(side, chunks)| Some((side, chunks.last()?))) {
            (progress.marks[side], progress.idle[side]) = (sides[side].scaled(last.marks.end()), last.idle);
        }
        for (index, (chunks, side)) in inputs.into_iter().zip(sides).enumerate() {
            // At the job's own pace a row is read only when its input is the slowest.
            let paced = turn.paced;
            let closed = |time, mark| paced || side.scaled(time) <= progress.given(index, side.scaled(mark));
            for chunk in chunks.into_iter().filter(|chunk| !chunk.is_empty()) {
                // While this input was idle, the other may have closed windows that its own watermark has not.
                let overtaken = progress.mark > side.scaled(chunk.marks.start());
                let mut chunk = match is_ahead(&chunk) && !overtaken {
                    true => chunk,
                    false => drop_late(chunk.unmasked()?, side.nanos_per_tick, turn, closed)?,
                };
                if progress.mark > side.scaled(chunk.marks.start()) {
                    let mark = (progress.mark.saturating_add(1).div_euclid(side.scale)).saturating_sub(1);
                    chunk.marks = Marks::level(mark, mark);
                    chunk = drop_late(chunk, side.nanos_per_tick, turn, |_, _| true)?;
                }
                let dues =
                    if side.scale == 1 { chunk.times } else { chunk.times.iter().map(|&t| side.scaled(t)).collect() };
                held[index].push(match &chunk.mask {
                    Some(mask) => Queue::among(chunk.batch, &dues, &set_rows(mask)),
                    None => Queue::new(chunk.batch, dues),
                })?;
            }
        }
        progress.mark = progress.given(0, progress.marks[0]);
        let mut released = Vec::new();
        while let Some(cut) = held.iter().filter_map(|held| held.next_cut(progress.mark)).max() {
            released.push([held[0].release(cut)?, held[1].release(cut)?]);
        }
        Ok(released)
    }
}

impl Stage for Join {
    fn run(&self, inputs: Vec<Vec<Chunk>>, turn: &mut Turn) -> Result<Vec<Chunk>> {
        let (released, progress) =
            self.waiting.pass(turn, |waiting, turn| Ok((self.exchange(waiting, inputs, turn)?, waiting.progress)))?;
        let mut output = Vec::new();
        for [left, right] in released {
            let sides = &self.pairing.sides;
            self.pairing.join(&[sides[0].gather(left)?, sides[1].gather(right)?], &mut output)?;
        }
        output.push(Chunk { idle: progress.is_idle(), ..Chunk::watermark(progress.mark) });
        Ok(output)
    }

    fn save(&self) -> Result<State> {
        let (waiting, mut state) = (self.waiting.peek(), State::default());
        waiting.held[0].save("left", &mut state)?;
        waiting.held[1].save("right", &mut state)?;
        state.set("progress", &waiting.progress)?;
        Ok(state)
    }

    fn load(&self, state: &State) -> Result<()> {
        let held = [Held::load("left", state)?, Held::load("right", state)?];
        *self.waiting.peek() = Waiting { held, progress: state.get("progress")? };
        Ok(())
    }
}
