//! What a timeline shows: a sample of the rows with their watermarks, every window and every late row.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use arrow_cast::cast;
use arrow_schema::{DataType, Field, Schema, SchemaRef};

use super::{check_bounded, may_be_untimed, timed};
use crate::aggregate::{Call, Function};
use crate::bail;
use crate::error::Result;
use crate::expr::Expr;
use crate::flow::{Chunk, Needs, Shape, State, batch_of};
use crate::operator::{Operator, Turn, in_order};
use crate::plan::{Assigner, Bound, Plan, Step, WindowFunction, WindowStep};
use crate::time::{DAWN, END, TimeBase};

const MOST_SAMPLED: usize = 4_000;

/// A job that gives a window step's windows, each with `opened`, the arrival number of its first row. Its late rows
/// have the columns [`ARRIVAL`](Self::ARRIVAL), [`TIME`](Self::TIME) and [`WATERMARK`](Self::WATERMARK). Running it
/// also fills the sample.
pub struct Trace {
    pub plan: Plan,
    sample: Shared,
}

#[derive(Clone)]
struct Shared(Arc<Mutex<Sample>>);

/// Every `stride`th row of those seen. The stride doubles whenever that is too many.
struct Sample {
    base: TimeBase,
    seen: usize,
    stride: usize,
    /// A row's arrival number, its time, and the watermark after it.
    points: Vec<[i64; 3]>,
}

impl Trace {
    pub const ARRIVAL: &str = "timeline.arrival";
    pub const TIME: &str = "timeline.time";
    pub const WATERMARK: &str = "timeline.watermark";

    pub fn new(input: &Plan, window: &WindowStep) -> Result<Self> {
        check_bounded(input, "timeline()")?;
        let keys = match window.assigner {
            // Bounds and lateness are the same for every key.
            Assigner::Aligned(_) => Vec::new(),
            Assigner::Session(_) | Assigner::SessionBy(_) => window.keys.clone(),
            _ => bail!(Plan, "timeline() draws windows of time, and {} has no bounds to draw", window.assigner),
        };
        let opened = Call::new("opened", Function::Min, vec![Expr::column(Self::ARRIVAL)]);
        let windows = WindowStep::new(keys, window.assigner.clone(), WindowFunction::Aggregates(vec![opened]));
        let sample = Shared(Arc::new(Mutex::new(Sample::new(TimeBase::MILLISECONDS))));
        let numbered = input.then(Number { sample: sample.clone(), needs_all: may_be_untimed(input) })?;
        Ok(Self { plan: numbered.then(WindowStep { allowed_lateness: window.allowed_lateness, ..windows })?, sample })
    }

    pub fn rows(&self) -> usize {
        self.sample.lock().seen
    }

    /// The columns `arrival`, `time` and `watermark`.
    pub fn sample(&self) -> Result<RecordBatch> {
        let sample = self.sample.lock();
        let shown = |value: i64| Some(value).filter(|&value| value != DAWN && value != END);
        let column = |index: usize| sample.points.iter().map(|point| shown(point[index])).collect::<Int64Array>();
        let times = |index| cast(&column(index), &sample.base.data_type());
        let arrivals: ArrayRef = Arc::new(column(0));
        Ok(RecordBatch::try_from_iter([("arrival", arrivals), ("time", times(1)?), ("watermark", times(2)?)])?)
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Sample> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Sample {
    fn new(base: TimeBase) -> Self {
        Self { base, seen: 0, stride: 1, points: Vec::new() }
    }

    fn add(&mut self, chunk: &Chunk) {
        let first = self.seen;
        self.seen += chunk.len();
        while self.seen > MOST_SAMPLED * self.stride {
            self.stride *= 2;
            self.points = self.points.iter().step_by(2).copied().collect();
        }
        for row in (first.next_multiple_of(self.stride) - first..chunk.len()).step_by(self.stride) {
            let mark = if row + 1 < chunk.len() { chunk.marks.at(row + 1) } else { chunk.marks.end() };
            self.points.push([(first + row + 1) as i64, chunk.times[row], mark]);
        }
    }
}

/// The step that adds the three columns.
struct Number {
    sample: Shared,
    needs_all: bool,
}

impl Step for Number {
    fn describe(&self) -> String {
        "timeline()".into()
    }

    fn bind(&self, inputs: &[Shape], _wanted: &Needs) -> Result<Bound> {
        let (mut stages, input) = timed(&inputs[0], None)?;
        let base = input.time_base()?.clone();
        let time = |name| Field::new(name, base.data_type(), true);
        let added = [Field::new(Trace::ARRIVAL, DataType::Int64, true), time(Trace::TIME), time(Trace::WATERMARK)];
        let fields: Vec<_> = input.schema.fields().iter().cloned().chain(added.map(Arc::new)).collect();
        let schema = Arc::new(Schema::new(fields));
        *self.sample.lock() = Sample::new(base);
        stages.push(in_order(Numbering { sample: self.sample.clone(), schema: schema.clone() }));
        Ok(Bound { stages, shape: Shape { schema, ..input }, learns_schema: false })
    }

    fn needs(&self, _input: usize, wanted: &Needs) -> Needs {
        let mut needs = Needs { all: wanted.all || self.needs_all, ..wanted.clone() };
        needs.named.remove(Trace::ARRIVAL);
        needs
    }

    fn is_order_sensitive(&self) -> bool {
        true
    }
}

struct Numbering {
    sample: Shared,
    schema: SchemaRef,
}

impl Operator for Numbering {
    fn push(&mut self, _input: usize, chunk: Chunk, _turn: &mut Turn) -> Result<Vec<Chunk>> {
        if chunk.is_empty() {
            return Ok(vec![chunk]);
        }
        let mut sample = self.sample.lock();
        let arrivals = Int64Array::from_iter_values((1..=chunk.len()).map(|row| (sample.seen + row) as i64));
        sample.add(&chunk);
        let mut columns = chunk.batch.columns().to_vec();
        let marks: Vec<_> = (0..chunk.len()).map(|row| chunk.marks.at(row)).collect();
        columns.extend([Arc::new(arrivals), sample.base.array(chunk.times.clone()), sample.base.array(marks)]);
        Ok(vec![Chunk { batch: batch_of(self.schema.clone(), columns, chunk.len())?, ..chunk }])
    }

    fn save(&self) -> Result<State> {
        bail!(Checkpoint, "a timeline cannot be saved")
    }

    fn load(&mut self, _state: &State) -> Result<()> {
        bail!(Checkpoint, "a timeline cannot be resumed")
    }
}
