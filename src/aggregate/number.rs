//! What the arithmetic aggregates share: reading numbers of any type, and writing results that may not fit.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, ArrowPrimitiveType, PrimitiveArray};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DECIMAL128_MAX_PRECISION, DataType, Field};

use super::codec::plain;
use super::{Call, Input};
use crate::error::{Error, Result};
use crate::flow::Trait;

/// The form in which a column's values are added up.
#[derive(Clone, Copy)]
pub enum Number {
    Float,
    /// Booleans, and integers that fit in an `i64`.
    Integer,
    /// Durations, as their count of units.
    Duration,
    /// Decimals and unsigned 64-bit integers, as `i128`.
    Wide {
        scale: i8,
    },
}

impl Number {
    pub fn of(call: &Call, argument: &Field) -> Result<Self> {
        use DataType::{Boolean, Decimal32, Decimal64, Decimal128, Decimal256, Duration, Null, UInt64};
        match plain(argument.data_type()) {
            UInt64 => Ok(Self::Wide { scale: 0 }),
            Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) | Decimal256(_, scale) => {
                Ok(Self::Wide { scale })
            }
            Duration(_) => Ok(Self::Duration),
            kind if kind.is_integer() || kind == Boolean => Ok(Self::Integer),
            kind if kind.is_floating() || kind == Null => Ok(Self::Float),
            _ => Err(not_a_number(call, argument)),
        }
    }

    /// Converts a column to this form.
    pub fn reader(self) -> impl Fn(&ArrayRef) -> Result<ArrayRef> {
        let form = match self {
            Self::Float => DataType::Float64,
            Self::Integer | Self::Duration => DataType::Int64,
            Self::Wide { scale } => DataType::Decimal128(DECIMAL128_MAX_PRECISION, scale),
        };
        move |values| convert(values, &form)
    }
}

pub fn not_a_number(call: &Call, argument: &Field) -> Error {
    let (text, kind) = (call.text(), plain(argument.data_type()));
    let name = call.arguments.first().map(|argument| argument.as_column().map_or(argument.to_string(), str::to_owned));
    let name = name.unwrap_or_default();
    Error::Plan(match kind.is_string() {
        true => format!(
            "{text} needs numbers, but '{name}' is text. If it holds numbers, give the source \
             schema={{\"{name}\": float}}, or write CAST({name} AS DOUBLE). To count rows, use count()"
        ),
        false => format!("{text} needs numbers, but '{name}' is {kind}. For any type there are count, min and max"),
    })
}

/// Whether Flink's SQL would truncate a mean or variance of `argument`.
pub fn truncates(call: &Call, argument: &Field) -> bool {
    call.sql_types && plain(argument.data_type()).is_integer() && !Trait::Inferred.of(argument)
}

/// The type of a float result.
pub fn float_type(call: &Call, argument: &Field) -> DataType {
    match plain(argument.data_type()) {
        DataType::Float32 if call.sql_types => DataType::Float32,
        _ => DataType::Float64,
    }
}

/// A cast that fails on a value that does not fit. It copies nothing if the type is right already.
pub fn convert(values: &ArrayRef, kind: &DataType) -> Result<ArrayRef> {
    if values.data_type() == kind {
        return Ok(values.clone());
    }
    Ok(cast_with_options(values, kind, &CastOptions { safe: false, ..CastOptions::default() })?)
}

pub fn values<T: ArrowPrimitiveType>(input: &Input) -> &[T::Native] {
    input.arguments[0].as_primitive::<T>().values()
}

/// A column of `results`. Nulls are rare, so they cost nothing until there is one.
pub fn column_of<T: ArrowPrimitiveType>(
    results: impl ExactSizeIterator<Item = Option<T::Native>>,
) -> PrimitiveArray<T> {
    let mut missing = Vec::new();
    let fill = |(index, result): (usize, Option<T::Native>)| {
        result.unwrap_or_else(|| {
            missing.push(index);
            T::Native::default()
        })
    };
    let values: Vec<_> = results.enumerate().map(fill).collect();
    let nulls = (!missing.is_empty()).then(|| {
        let mut missing = missing.iter().peekable();
        NullBuffer::new(BooleanBuffer::collect_bool(values.len(), |index| missing.next_if_eq(&&index).is_none()))
    });
    PrimitiveArray::new(values.into(), nulls)
}

/// The type of an arithmetic result.
pub struct Target {
    pub kind: DataType,
    call: String,
}

impl Target {
    pub fn new(call: &Call, kind: &DataType) -> Self {
        Self { kind: kind.clone(), call: call.text() }
    }

    pub fn overflow(&self) -> Error {
        let wider = if self.kind == DataType::Int32 { "BIGINT" } else { "DOUBLE" };
        Error::Data(format!("{} overflows {}; cast its argument to {wider} first", self.call, self.kind))
    }

    /// `results` in this type.
    pub fn write<T: ArrowPrimitiveType>(&self, results: PrimitiveArray<T>) -> Result<Vec<ArrayRef>> {
        Ok(vec![convert(&(Arc::new(results) as ArrayRef), &self.kind).map_err(|_| self.overflow())?])
    }

    /// As [`write`](Self::write), for integers that may not fit in `T`.
    pub fn narrow<T: ArrowPrimitiveType<Native: TryFrom<i128>>>(
        &self,
        results: impl ExactSizeIterator<Item = Option<i128>>,
    ) -> Result<Vec<ArrayRef>> {
        let mut fits = true;
        let narrowed = results.map(|result| T::Native::try_from(result?).inspect_err(|_| fits = false).ok());
        let narrowed = column_of::<T>(narrowed);
        if fits { self.write(narrowed) } else { Err(self.overflow()) }
    }
}
