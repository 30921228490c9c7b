//! Several streams as one.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema};

use super::{Bound, Step};
use crate::bail;
use crate::error::Result;
use crate::flow::{Needs, Progress, Shape, Timing, find_column, seek_column};
use crate::operator::{Merger, Tributary, in_order};

/// Columns are matched by name, and widened where that loses nothing that matters.
pub struct Union;

impl Step for Union {
    fn describe(&self) -> String {
        "union()".to_owned()
    }

    fn bind(&self, inputs: &[Shape], wanted: &Needs) -> Result<Bound> {
        let everywhere = |name: &str| inputs.iter().all(|input| seek_column(&input.schema, name).is_some());
        for field in inputs.iter().flat_map(|input| input.schema.fields()) {
            if !everywhere(field.name()) && wanted.usage(field.name()).is_some() {
                bail!(
                    Plan,
                    "only some streams of this union have the column '{}'; select() the same columns from each",
                    field.name()
                );
            }
        }
        let (mut fields, mut columns) = (Vec::new(), vec![Vec::new(); inputs.len()]);
        for first in inputs[0].schema.fields().iter().filter(|field| everywhere(field.name())) {
            let places =
                inputs.iter().map(|input| find_column(&input.schema, first.name())).collect::<Result<Vec<_>>>()?;
            let mut each = inputs.iter().zip(&places).map(|(input, &place)| input.schema.field(place));
            match each.try_fold(first.as_ref().clone(), common_field) {
                Ok(field) => fields.push(field),
                Err(_) if wanted.usage(first.name()).is_none() => continue,
                Err(error) => return Err(error),
            }
            columns.iter_mut().zip(places).for_each(|(columns, place)| columns.push(place));
        }
        let (schema, timing) = (Arc::new(Schema::new(fields)), common_timing(inputs)?);
        let tick = |timing: &Option<Timing>| timing.as_ref().map_or(1, |timing| timing.base.nanos_per_tick());
        let tributaries = inputs
            .iter()
            .zip(columns)
            .map(|(input, columns)| Tributary::new(columns, tick(&input.timing) / tick(&timing)));
        let stage = in_order(Merger::new(schema.clone(), tributaries.collect(), wanted.takes_any_order()));
        let bounds = inputs[0].bounds.clone().filter(|_| inputs.iter().all(|input| input.bounds == inputs[0].bounds));
        let (live, refires) = (inputs.iter().any(|input| input.live), inputs.iter().any(|input| input.refires));
        Ok(Bound::new(stage, Shape { schema, timing, bounds, live, refires }))
    }

    fn needs(&self, _input: usize, wanted: &Needs) -> Needs {
        wanted.clone()
    }
}

fn common_field(field: Field, other: &Field) -> Result<Field> {
    let plain = |kind: &DataType| {
        if let DataType::Dictionary(_, values) = kind { values.as_ref().clone() } else { kind.clone() }
    };
    let kind = match (plain(field.data_type()), plain(other.data_type())) {
        _ if field.data_type() == other.data_type() => return Ok(field.with_nullable(true)),
        (DataType::Null, kind) | (kind, DataType::Null) => kind,
        (a, b) if a == b => a,
        (a, b) if a.is_string() && b.is_string() => DataType::LargeUtf8,
        (a, b) if a.is_integer() && b.is_integer() => DataType::Int64,
        (a, b) if (a.is_integer() || a.is_floating()) && (b.is_integer() || b.is_floating()) => DataType::Float64,
        (DataType::Timestamp(a, zone), DataType::Timestamp(b, other)) if zone.is_some() == other.is_some() => {
            DataType::Timestamp(a.max(b), zone)
        }
        (a, b) => bail!(
            Plan,
            "the column '{}' is {a} in one stream of this union and {b} in another; CAST one of them",
            field.name()
        ),
    };
    Ok(field.with_data_type(kind).with_nullable(true))
}

fn common_timing(inputs: &[Shape]) -> Result<Option<Timing>> {
    let mut timings = inputs.iter().filter_map(|input| input.timing.as_ref());
    let Some(mut common) = timings.next().cloned() else { return Ok(None) };
    if inputs.iter().any(|input| input.timing.is_none()) {
        bail!(
            Plan,
            "only some streams of this union have a time; call with_event_time() on each, or only on the union"
        );
    }
    for timing in timings {
        if (timing.progress == Progress::Clock) != (common.progress == Progress::Clock) {
            bail!(Plan, "a union cannot mix event time with processing time; give its streams the same kind");
        }
        if timing.base.zone.is_some() != common.base.zone.is_some() {
            bail!(
                Plan,
                "only some streams of this union have a time zone; say where the others were recorded with input_tz="
            );
        }
        common.base.unit = common.base.unit.max(timing.base.unit);
        common.columns.retain(|column| timing.columns.contains(column));
    }
    // A bounded input with no delay holds the watermark only until it ends.
    let progress = |input: &Shape| input.timing.as_ref().map(|timing| timing.progress);
    if inputs.iter().any(|input| input.live && progress(input) == Some(Progress::AtEnd)) {
        common.progress = Progress::AtEnd;
    } else if inputs.iter().any(|input| progress(input) == Some(Progress::Rows)) {
        common.progress = Progress::Rows;
    }
    Ok(Some(common))
}
