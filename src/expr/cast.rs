//! `CAST`, and the conversions that need no asking. Arrow's kernel does all but those that Flink spells differently.

use std::fmt::{Display, LowerExp};

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, StringArray, StringViewArray};
use arrow_cast::display::{FormatOptions, array_value_to_string};
use arrow_cast::{CastOptions, can_cast_types, cast_with_options};
use arrow_schema::DataType::{self, *};

use super::rounding::round_half_away;
use super::value::shared;
use super::{Typed, type_name};
use crate::bail;
use crate::error::Result;
use crate::time::nanos_per;

/// `CAST(value, a null of the wanted type)`; a `lenient` one gives null where the other fails.
pub(super) fn cast(mut arguments: Vec<Typed>, lenient: bool) -> Result<Typed> {
    let (value, to) = (arguments.remove(0), arguments[0].kind());
    if (value.kind().is_temporal() && to.is_numeric()) || (value.kind().is_numeric() && to.is_temporal()) {
        let remedy = "use TO_TIMESTAMP_LTZ or EXTRACT(EPOCH FROM ...)";
        return Err(value.misfit(&format!("be cast to {}; {remedy}", type_name(to))));
    }
    let to = match (value.kind(), to) {
        (Timestamp(_, zone), Timestamp(unit, None)) => Timestamp(*unit, zone.clone()),
        _ => to.clone(),
    };
    Ok(convert(value, &to, lenient)?.inferred_if(false))
}

pub(super) fn convert(value: Typed, to: &DataType, lenient: bool) -> Result<Typed> {
    if value.field().data_type() == to {
        return Ok(value);
    }
    if !can_cast_types(value.kind(), to) {
        return Err(value.misfit(&format!("be cast to {}", type_name(to))));
    }
    let (from, to) = (value.kind().clone(), to.clone());
    Ok(Typed::apply(to.clone(), vec![value], move |values| {
        let plain = arrow_cast::cast(&values[0].array, &from)?;
        let converted = cast_array(&plain, &to)?;
        if !lenient && converted.logical_null_count() > plain.logical_null_count() {
            let row = (0..plain.len()).find(|&row| plain.is_valid(row) && converted.is_null(row)).unwrap_or(0);
            let value = array_value_to_string(&plain, row)?;
            bail!(Data, "'{value}' does not fit {}; TRY_CAST gives null for such values", type_name(&to));
        }
        Ok(converted)
    }))
}

/// Values that do not fit become null.
fn cast_array(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let mut format_options = FormatOptions::new();
    let prepared = match (array.data_type(), to) {
        (Float64, Utf8) => texts(array.as_primitive::<Float64Type>().iter().map(|value| value.map(java_text)))?,
        (Float32, Utf8) => texts(array.as_primitive::<Float32Type>().iter().map(|value| value.map(java_text)))?,
        (Boolean, Utf8) => {
            texts(array.as_boolean().iter().map(|value| value.map(|value| if value { "TRUE" } else { "FALSE" })))?
        }
        (Timestamp(unit, _), Utf8) => {
            let patterns = ["%F %T", "%F %T%.3f", "%F %T%.6f", "%F %T%.9f"];
            let pattern = Some(patterns[*unit as usize]);
            format_options = format_options.with_timestamp_format(pattern).with_timestamp_tz_format(pattern);
            array.clone()
        }
        // Arrow rounds toward 1970; a clock rounds down.
        (Timestamp(fine, zone), Timestamp(coarse, _)) if coarse < fine => {
            let ratio = nanos_per(*coarse) / nanos_per(*fine);
            let ticks = arrow_cast::cast(array, &Int64)?;
            let ticks = ticks.as_primitive::<Int64Type>().unary::<_, Int64Type>(|tick| tick.div_euclid(ratio));
            arrow_cast::cast(&ticks, &Timestamp(*coarse, zone.clone()))?
        }
        (Float64, Decimal128(_, scale)) => {
            let rounded = |value| round_half_away(value, (*scale).into());
            shared(array.as_primitive::<Float64Type>().unary::<_, Float64Type>(rounded))?
        }
        (from, to) if from.is_string() && !to.is_string() => {
            let views = arrow_cast::cast(array, &Utf8View)?;
            let trimmed = views.as_string_view().iter().map(|text| {
                let text = text?.trim();
                let fraction = text.split_once('.').filter(|(_, digits)| digits.bytes().all(|b| b.is_ascii_digit()));
                Some(fraction.filter(|_| to.is_integer()).map_or(text, |(whole, _)| whole))
            });
            shared(trimmed.collect::<StringViewArray>())?
        }
        _ => array.clone(),
    };
    Ok(cast_with_options(&prepared, to, &CastOptions { safe: true, format_options })?)
}

fn texts(values: impl Iterator<Item = Option<impl AsRef<str>>>) -> Result<ArrayRef> {
    shared(values.collect::<StringArray>())
}

/// A float as Java writes it: `2.0`, `1.5E7`, `Infinity`.
pub fn java_text<F: Copy + Display + LowerExp + Into<f64>>(value: F) -> String {
    let size = value.into().abs();
    let with_point = |digits: &str| if digits.contains('.') { digits.to_owned() } else { format!("{digits}.0") };
    if size == 0.0 || (1e-3..1e7).contains(&size) {
        return with_point(&value.to_string());
    }
    let text = format!("{value:e}");
    match text.split_once('e') {
        Some((digits, exponent)) => format!("{}E{exponent}", with_point(digits)),
        None => text.replace("inf", "Infinity"),
    }
}
