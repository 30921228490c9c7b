//! Window joins.

use arrow_schema::Schema;

use super::{Bound, Step, listed};
use crate::bail;
use crate::error::Result;
use crate::expr::{Expr, Typed};
use crate::flow::{Masks, Needs, Progress, Shape, Timing, Usage};
use crate::operator::{Drawn, JoinKind, JoinSide, Keying, Pairing};
use crate::time::TimeBase;

/// Pairs rows of the same window. A row's event time must be its window's last tick, and the inputs' columns must have
/// different names.
pub struct Join {
    pub kind: JoinKind,
    pub keys: Vec<JoinKey>,
    pub condition: Option<Expr>,
}

pub struct JoinKey {
    /// Of the left row, and of the right.
    pub values: [Expr; 2],
    pub nulls_match: bool,
}

/// The columns of `inputs` that are `needed`. Those of a side that `may_miss` can be null.
fn draw(inputs: &[Shape], needed: &Needs, may_miss: [bool; 2]) -> Drawn {
    let (mut fields, mut columns) = (Vec::new(), Vec::new());
    for (side, input) in inputs.iter().enumerate() {
        for (index, field) in input.schema.fields().iter().enumerate() {
            if needed.usage(field.name()).is_some() {
                fields.push(field.as_ref().clone().with_nullable(field.is_nullable() || may_miss[side]));
                columns.push((side, index));
            }
        }
    }
    Drawn { schema: Schema::new(fields).into(), columns }
}

impl Join {
    fn bind_keys(&self, inputs: &[Shape]) -> Result<[Keying; 2]> {
        let bind = |key: &JoinKey| {
            Typed::alike(key.values[0].bind(&inputs[0].schema)?, key.values[1].bind(&inputs[1].schema)?)
        };
        let (left, right) = self.keys.iter().map(bind).collect::<Result<_>>()?;
        Ok([Keying::new(left)?, Keying::new(right)?])
    }
}

impl Step for Join {
    fn describe(&self) -> String {
        let keys = self.keys.iter().map(|JoinKey { values: [left, right], nulls_match }| {
            format!("{left} {} {right}", if *nulls_match { "IS NOT DISTINCT FROM" } else { "=" })
        });
        let kind = format!("{:?}", self.kind).to_lowercase();
        format!("window_join({kind}, on=[{}])", listed(keys.chain(self.condition.iter().map(Expr::to_string))))
    }

    fn bind(&self, inputs: &[Shape], wanted: &Needs) -> Result<Bound> {
        let used = [0, 1].map(|side| self.needs(side, wanted).places(&inputs[side].schema));
        let narrowed = |(input, used): (&Shape, &Vec<_>)| {
            Ok(Shape { schema: input.schema.project(used)?.into(), ..input.clone() })
        };
        let inputs = &inputs.iter().zip(&used).map(narrowed).collect::<Result<Vec<_>>>()?;
        let bases = [inputs[0].time_base()?, inputs[1].time_base()?];
        if bases[0].zone.is_some() != bases[1].zone.is_some() {
            bail!(Plan, "only one side of the join has a time zone; give both one, with tz= in with_event_time");
        }
        let base = TimeBase { unit: bases[0].unit.max(bases[1].unit), zone: bases[0].zone.clone() };
        let timings: Vec<_> = inputs.iter().flat_map(|input| &input.timing).collect();
        let may_miss = [JoinKind::Right, JoinKind::Left].map(|kind| self.kind == kind || self.kind == JoinKind::Full);
        let shown = if matches!(self.kind, JoinKind::Semi | JoinKind::Anti) { &inputs[..1] } else { inputs };
        let output = draw(shown, wanted, may_miss);

        let timed = (0..shown.len()).filter(|&side| !may_miss[side] && *bases[side] == base);
        let columns = timed.flat_map(|side| &timings[side].columns).filter(|name| output.schema.index_of(name).is_ok());
        let progress = if timings[1].progress == Progress::AtEnd { Progress::AtEnd } else { timings[0].progress };
        let shape = Shape {
            timing: Some(Timing { base: base.clone(), progress, columns: columns.cloned().collect() }),
            refires: inputs.iter().any(|input| input.refires),
            ..Shape::untimed(output.schema.clone(), inputs.iter().any(|input| input.live))
        };

        let condition = self.condition.as_ref().map(|condition| -> Result<_> {
            let mut needed = Needs::default();
            condition.needs(&mut needed, Usage::Any);
            let drawn = draw(inputs, &needed, [false; 2]);
            let condition = condition.bind(&drawn.schema)?.condition()?;
            Ok((drawn, condition))
        });
        let side = |index: usize, keys| {
            let (schema, nanos_per_tick) = (inputs[index].schema.clone(), bases[index].nanos_per_tick());
            JoinSide {
                used: used[index].clone(),
                schema,
                keys,
                nanos_per_tick,
                scale: nanos_per_tick / base.nanos_per_tick(),
            }
        };
        let [left, right] = self.bind_keys(inputs)?;
        let pairing = Pairing {
            kind: self.kind,
            sides: [side(0, left), side(1, right)],
            strict: (0..self.keys.len()).filter(|&key| !self.keys[key].nulls_match).collect(),
            condition: condition.transpose()?,
            output,
        };
        Ok(Bound::new(pairing.stage(), shape))
    }

    fn masks(&self, _input: &Shape, _wanted: &Needs) -> Masks {
        Masks::Costly
    }

    fn needs(&self, input: usize, wanted: &Needs) -> Needs {
        let mut needs = wanted.clone();
        let keys = self.keys.iter().map(|key| &key.values[input]);
        keys.chain(&self.condition).for_each(|value| value.needs(&mut needs, Usage::Any));
        needs
    }
}
