//! The types that values are brought to without being asked.

use arrow_schema::DataType::{self, *};
use arrow_schema::TimeUnit;

use super::{Typed, cast, decimal};
use crate::bail;
use crate::error::{Error, Result};

/// A type as SQL writes it.
pub fn type_name(data_type: &DataType) -> String {
    match data_type {
        Int8 => "TINYINT".into(),
        Int16 => "SMALLINT".into(),
        Int32 => "INT".into(),
        Int64 => "BIGINT".into(),
        Float32 => "FLOAT".into(),
        Float64 => "DOUBLE".into(),
        Utf8 | LargeUtf8 | Utf8View => "STRING".into(),
        Date32 | Date64 => "DATE".into(),
        Time32(_) | Time64(_) => "TIME".into(),
        Duration(_) | Interval(_) => "INTERVAL".into(),
        Timestamp(unit, _) => format!("TIMESTAMP({})", 3 * *unit as u8),
        Decimal128(precision, scale) => format!("DECIMAL({precision}, {scale})"),
        Dictionary(_, values) => type_name(values),
        other => other.to_string().to_uppercase(),
    }
}

/// The type that holds values of both `a` and `b`.
pub fn common_type(a: &DataType, b: &DataType) -> Option<DataType> {
    Some(match (a, b) {
        (Dictionary(_, values), other) | (other, Dictionary(_, values)) => return common_type(values, other),
        _ if a == b => a.clone(),
        (Null, other) | (other, Null) => other.clone(),
        _ if a.is_string() && b.is_string() => [Utf8View, LargeUtf8].into_iter().find(|kind| kind == a || kind == b)?,
        (Float32, other) | (other, Float32) if other.is_integer() => Float32,
        _ if a.is_numeric() && b.is_numeric() && (a.is_floating() || b.is_floating()) => Float64,
        _ if a.is_integer() && b.is_integer() && *a != UInt64 && *b != UInt64 => {
            std::cmp::max_by_key(signed(a), signed(b), DataType::primitive_width)
        }
        _ if a.is_numeric() && b.is_numeric() => decimal::common(a, b),
        (Timestamp(unit, zone), Timestamp(other, elsewhere)) => {
            Timestamp(*unit.max(other), zone.clone().or(elsewhere.clone()))
        }
        (time @ Timestamp(..), Date32 | Date64) | (Date32 | Date64, time @ Timestamp(..)) => time.clone(),
        (Date32 | Date64, Date32 | Date64) => Date64,
        (Time32(_) | Time64(_), Time32(_) | Time64(_)) => Time64(TimeUnit::Nanosecond),
        (Duration(unit), Duration(other)) => Duration(*unit.max(other)),
        _ => return None,
    })
}

/// The type in which a number takes part in arithmetic.
pub(super) fn signed(number: &DataType) -> DataType {
    match number {
        UInt8 => Int16,
        UInt16 | Null => Int32,
        UInt32 | UInt64 => Int64,
        Float16 => Float32,
        _ if number.is_decimal() => decimal::common(number, number),
        other => other.clone(),
    }
}

/// Brings `values` to one type. Constant text takes the type of the others, as in `etime > '2024-01-01'`.
pub(super) fn unify(values: Vec<Typed>) -> Result<(DataType, Vec<Typed>)> {
    let common = unified_type(&values)?;
    let values = values.into_iter().map(|value| value.to(&common)).collect::<Result<_>>()?;
    Ok((common, values))
}

pub(super) fn unified_type(values: &[Typed]) -> Result<DataType> {
    let is_loose = |value: &&Typed| value.kind().is_string() && value.as_constant().is_some();
    let mut common = Null;
    for value in values.iter().filter(|value| !is_loose(value)) {
        common = common_type(&common, value.kind())
            .ok_or_else(|| value.misfit(&format!("go with {}; add a CAST", type_name(&common))))?;
    }
    for text in values.iter().filter(is_loose) {
        match &common {
            Null => common = Utf8,
            kind if kind.is_string() => {}
            kind if kind.is_temporal() => {
                if text.clone().to(kind)?.as_constant().is_none() {
                    bail!(Plan, "{} is not a {}", text.field().name(), type_name(kind));
                }
            }
            kind => {
                return Err(text.misfit(&format!("go with {}; leave out the quotes or add a CAST", type_name(kind))));
            }
        }
    }
    Ok(if common == Null { Boolean } else { common })
}

impl Typed {
    pub(super) fn misfit(&self, purpose: &str) -> Error {
        Error::Plan(format!("{} is {}, so it cannot {purpose}", self.field().name(), type_name(self.kind())))
    }

    pub(super) fn to(self, data_type: &DataType) -> Result<Self> {
        cast::convert(self, data_type, false)
    }

    /// Both in one type, so that equal values are the same.
    pub fn alike(left: Self, right: Self) -> Result<(Self, Self)> {
        let common = unified_type(&[left.clone(), right.clone()])?;
        Ok((left.to(&common)?, right.to(&common)?))
    }

    /// This as a boolean, if it is one.
    pub fn condition(self) -> Result<Self> {
        match self.kind() {
            Boolean | Null => self.to(&Boolean),
            _ => Err(self.misfit("be a condition; compare it with something")),
        }
    }

    pub(super) fn number(self) -> Result<Self> {
        match self.kind() {
            kind if kind.is_numeric() || *kind == Null => {
                let kind = signed(kind);
                self.to(&kind)
            }
            _ => Err(self.misfit("be used as a number; add a CAST")),
        }
    }

    pub(super) fn whole_number(self) -> Result<Self> {
        match self.kind() {
            kind if kind.is_integer() || *kind == Null => self.to(&Int64),
            _ => Err(self.misfit("be used as a whole number; add a CAST")),
        }
    }

    pub(super) fn text(self) -> Result<Self> {
        match self.kind() {
            kind if kind.is_string() || *kind == Null => self.to(&Utf8View),
            _ => Err(self.misfit("be used as text; add a CAST to STRING")),
        }
    }

    pub(super) fn timestamp(self) -> Result<Self> {
        match self.kind().clone() {
            kind @ Timestamp(..) => self.to(&kind),
            Date32 | Date64 | Null | Utf8 | LargeUtf8 | Utf8View => self.to(&Timestamp(TimeUnit::Millisecond, None)),
            _ => Err(self.misfit("be used as a time; convert it with TO_TIMESTAMP_LTZ")),
        }
    }
}
