//! `OVER` windows.

use arrow_schema::{DataType, Schema};

use super::{Bound, Step, listed};
use crate::aggregate::{Call, Function};
use crate::error::Result;
use crate::expr::Expr;
use crate::flow::{Needs, Progress, Shape, Usage};
use crate::operator::{Frame, Framing, Keying, Measure};
use crate::time::Span;

/// Adds to each row the aggregates of its frame, in order of event time.
pub struct OverStep {
    pub partition_by: Vec<Expr>,
    pub frame: Frame<Span>,
    pub calls: Vec<Call>,
}

/// The values that a distinct count sees: null where its filter fails.
fn counted(call: &Call, schema: &Schema) -> Result<Keying> {
    let mut values = call.arguments.clone();
    if let Some(filter) = &call.filter {
        values[0] = Expr::call("CASE", vec![filter.clone(), values[0].clone(), Expr::null(&DataType::Null)])?;
    }
    Keying::bind(&values, schema)
}

impl Step for OverStep {
    fn describe(&self) -> String {
        let frame = match self.frame {
            Frame::Rows(Some(count)) => format!("rows={count}"),
            Frame::Range(Some(length)) => format!("range={length}"),
            Frame::Rows(None) => "rows=all".into(),
            Frame::Range(None) => "range=all".into(),
        };
        format!("over(per=[{}], {frame}, {})", listed(&self.partition_by), listed(&self.calls))
    }

    fn bind(&self, inputs: &[Shape], wanted: &Needs) -> Result<Bound> {
        let ((used, input), base) = (self.narrow(&inputs[0], wanted)?, inputs[0].time_base()?);
        let frame = match self.frame {
            Frame::Rows(count) => Frame::Rows(count),
            // As in Flink, rows that arrive within one tick of the clock are not peers in an unbounded frame.
            Frame::Range(None) if input.timing.as_ref().is_some_and(|timing| timing.progress == Progress::Clock) => {
                Frame::Rows(None)
            }
            Frame::Range(length) => Frame::Range(length.map(|length| length.ticks(base)).transpose()?),
        };
        let (mut fields, mut measures) = (Vec::new(), Vec::new());
        for call in &self.calls {
            let aggregate = call.bind(&input.schema, &[])?;
            fields.extend_from_slice(aggregate.fields());
            measures.push(match call.distinct && call.function == Function::Count && frame.is_bounded() {
                true => Measure::Distinct(counted(call, &input.schema)?),
                false => Measure::Merged(aggregate),
            });
        }
        let (shape, partition) = (input.with_fields(fields), Keying::bind(&self.partition_by, &input.schema)?);
        let framing = Framing::new(frame, partition, measures, shape.schema.clone(), base.nanos_per_tick());
        Ok(Bound::new(framing.stage(used, inputs[0].schema.fields().len()), shape))
    }

    fn needs(&self, _input: usize, wanted: &Needs) -> Needs {
        let mut needs = wanted.clone();
        self.partition_by.iter().for_each(|key| key.needs(&mut needs, Usage::Key));
        self.calls.iter().for_each(|call| call.needs(&mut needs));
        needs
    }

    fn is_order_sensitive(&self) -> bool {
        true
    }
}
