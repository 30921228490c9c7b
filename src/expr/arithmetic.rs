//! `+`, `-`, `*`, `/`, `MOD`, and the functions of one or two floats.

use arrow_arith::numeric;
use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{ArrayRef, Datum, Int8Array};
use arrow_schema::ArrowError;
use arrow_schema::DataType::Float64;

use super::compare::Comparison;
use super::types::unify;
use super::value::{pairwise, shared};
use super::{Typed, compare, decimal, logic, temporal};
use crate::error::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Operator {
    pub fn run(self, left: &dyn Datum, right: &dyn Datum) -> Result<ArrayRef> {
        let kernel = match self {
            Self::Add => numeric::add,
            Self::Subtract => numeric::sub,
            Self::Multiply => numeric::mul,
            Self::Divide => numeric::div,
            Self::Remainder => numeric::rem,
        };
        kernel(left, right).map_err(explained)
    }

    pub fn bind(self, mut operands: Vec<Typed>) -> Result<Typed> {
        let (left, right) = (operands.remove(0), operands.remove(0));
        if left.kind().is_temporal() || right.kind().is_temporal() {
            return temporal::arithmetic(self, left, right);
        }
        let (left, right) = (left.number()?, right.number()?);
        let either = |test: fn(&Typed) -> bool| test(&left) || test(&right);
        let guessed = self == Self::Divide && either(|operand| operand.is_inferred() && operand.kind().is_integer());
        if guessed {
            return float_divide(vec![left, right]);
        }
        if either(|operand| operand.kind().is_decimal()) && !either(|operand| operand.kind().is_floating()) {
            return decimal::arithmetic(self, left, right);
        }
        let divisor = right.kind().clone();
        let (common, operands) = unify(vec![left, right])?;
        let result = Typed::apply(common, operands, move |values| self.run(&values[0], &values[1]));
        if self == Self::Remainder && result.kind().is_integer() { result.to(&divisor) } else { Ok(result) }
    }
}

pub(super) fn division_by_zero() -> Error {
    Error::Data("division by zero; divide by NULLIF(divisor, 0) to get null instead".into())
}

fn explained(error: ArrowError) -> Error {
    match error {
        ArrowError::DivideByZero => division_by_zero(),
        ArrowError::ArithmeticOverflow(what) => Error::Data(format!("{what}; CAST an operand to a wider type")),
        other => other.into(),
    }
}

fn floats(operands: Vec<Typed>) -> Result<Vec<Typed>> {
    operands.into_iter().map(|operand| operand.number()?.to(&Float64)).collect()
}

pub(super) fn float_divide(operands: Vec<Typed>) -> Result<Typed> {
    match operands[0].kind().is_temporal() {
        true => Operator::Divide.bind(operands),
        false => Operator::Divide.bind(floats(operands)?),
    }
}

pub(super) fn negate(mut operands: Vec<Typed>) -> Result<Typed> {
    let value = operands.remove(0);
    let value = if temporal::is_interval(value.kind()) { value } else { value.number()? };
    Ok(Typed::apply(value.kind().clone(), vec![value], |values| numeric::neg(&values[0].array).map_err(explained)))
}

pub(super) fn abs(mut arguments: Vec<Typed>) -> Result<Typed> {
    let value = arguments.remove(0).number()?;
    Ok(Typed::apply(value.kind().clone(), vec![value], |values| {
        let array = &values[0].array;
        let zero = arrow_array::Scalar::new(arrow_cast::cast(&Int8Array::from(vec![0]), array.data_type())?);
        let negated = numeric::neg(array).map_err(explained)?;
        Ok(arrow_select::zip::zip(&arrow_ord::cmp::lt(array, &zero)?, &negated, array)?)
    }))
}

pub(super) fn sign(mut arguments: Vec<Typed>) -> Result<Typed> {
    let value = arguments.remove(0).number()?;
    let constant = |number: i8| Typed::constant(shared(Int8Array::from(vec![number]))?).to(value.kind());
    let test = |comparison| compare::compare(comparison, vec![value.clone(), constant(0)?]);
    logic::case(vec![test(Comparison::Greater)?, constant(1)?, test(Comparison::Less)?, constant(-1)?, value.clone()])
}

pub(super) fn of_float(arguments: Vec<Typed>, function: fn(f64) -> f64) -> Result<Typed> {
    Ok(Typed::apply(Float64, floats(arguments)?, move |values| {
        shared(values[0].array.as_primitive::<Float64Type>().unary::<_, Float64Type>(function))
    }))
}

pub(super) fn of_floats(arguments: Vec<Typed>, function: fn(f64, f64) -> f64) -> Result<Typed> {
    Ok(Typed::apply(Float64, floats(arguments)?, move |values| {
        shared(pairwise::<Float64Type, Float64Type, Float64Type>(values, |a, b| Ok(function(a, b)))?)
    }))
}
