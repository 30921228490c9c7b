//! `AND`, `OR`, `NOT`, `CASE` and `COALESCE`. An argument does not fail on rows that earlier ones have settled.

use arrow_arith::boolean::{self, and_kleene, is_not_null, or_kleene};
use arrow_array::cast::AsArray;
use arrow_array::{BooleanArray, StructArray};
use arrow_schema::DataType::{Boolean, Struct};
use arrow_schema::Fields;
use arrow_select::zip::zip;

use super::Typed;
use super::typed::Guard;
use super::types::{unified_type, unify};
use super::value::{Value, rows_of, shared};
use crate::error::Result;

fn conditions(operands: Vec<Typed>) -> Result<Vec<Typed>> {
    operands.into_iter().map(Typed::condition).collect()
}

/// `OR` if one true operand `settles` the result, `AND` if one false operand does.
pub(super) fn connect(settles: bool, operands: Vec<Typed>) -> Result<Typed> {
    let kernel = if settles { or_kleene } else { and_kleene };
    let connected = Typed::apply(Boolean, conditions(operands)?, move |values| {
        let rows = rows_of(values);
        let first: BooleanArray = values[0].spread(rows)?.as_boolean().clone();
        let join = |so_far, next: &Value| -> Result<_> { Ok(kernel(&so_far, next.spread(rows)?.as_boolean())?) };
        shared(values[1..].iter().try_fold(first, join)?)
    });
    Ok(connected.guarded(Guard::Truth(settles)))
}

pub(super) fn not(operands: Vec<Typed>) -> Result<Typed> {
    Ok(Typed::apply(Boolean, conditions(operands)?, |values| shared(boolean::not(values[0].array.as_boolean())?)))
}

/// `CASE(condition, result, ..., otherwise)`.
pub(super) fn case(arguments: Vec<Typed>) -> Result<Typed> {
    let last = arguments.len() - 1;
    let is_result = |index: usize| index % 2 == 1 || index == last;
    let results = arguments.iter().enumerate().filter(|(index, _)| is_result(*index));
    let common = unified_type(&results.map(|(_, result)| result.clone()).collect::<Vec<_>>())?;
    let prepare = |(index, part): (usize, Typed)| if is_result(index) { part.to(&common) } else { part.condition() };
    let arguments = arguments.into_iter().enumerate().map(prepare).collect::<Result<_>>()?;
    let chosen = Typed::apply(common, arguments, move |values| {
        let (rows, mut chosen) = (rows_of(values), values[last].clone());
        for [condition, result] in values.as_chunks().0.iter().rev() {
            chosen = Value { array: zip(condition.spread(rows)?.as_boolean(), result, &chosen)?, scalar: false };
        }
        Ok(chosen.array)
    });
    Ok(chosen.guarded(Guard::Case))
}

pub(super) fn coalesce(arguments: Vec<Typed>) -> Result<Typed> {
    let (common, arguments) = unify(arguments)?;
    let first = Typed::apply(common, arguments, |values| {
        let mut found = values[0].spread(rows_of(values))?;
        for next in &values[1..] {
            if found.logical_null_count() > 0 {
                found = zip(&is_not_null(&found)?, &found, next)?;
            }
        }
        Ok(found)
    });
    Ok(first.guarded(Guard::NotNull))
}

/// `ROW(value, ...)`: one struct, with the values' own names.
pub(super) fn row(arguments: Vec<Typed>) -> Result<Typed> {
    let plain = |value: Typed| {
        let kind = value.kind().clone();
        value.to(&kind)
    };
    let arguments = arguments.into_iter().map(plain).collect::<Result<Vec<_>>>()?;
    let fields: Fields = arguments.iter().map(|value| value.field().clone().with_nullable(true)).collect();
    Ok(Typed::apply(Struct(fields.clone()), arguments, move |values| {
        let columns = values.iter().map(|value| value.spread(rows_of(values))).collect::<Result<_>>()?;
        shared(StructArray::try_new(fields.clone(), columns, None)?)
    }))
}
