//! One cell, and the type that holds it.

use std::borrow::Cow;
use std::fmt;

use arrow_schema::{DataType, Field, Fields, TimeUnit};

#[derive(Clone, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    /// Digits and scale. Also a whole number too large for `Int`.
    Decimal(i128, i8),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    /// Since the epoch. `unit` is the one that a column of such values gets.
    Instant {
        seconds: i64,
        nanos: u32,
        unit: TimeUnit,
        zone: Option<Cow<'a, str>>,
    },
    /// Days since the epoch.
    Date(i32),
    /// Microseconds since midnight.
    Clock(i64),
    /// Microseconds.
    Span(i64),
    List(Vec<Value<'a>>),
    Struct(Vec<(String, Value<'a>)>),
    /// Something that no column can hold, described.
    Foreign(String),
}

impl Value<'_> {
    /// Lists and objects may be nested this deep.
    pub const MAX_DEPTH: usize = 64;

    /// A number such as `-12.50`, exactly.
    pub fn decimal(text: &str) -> Option<Self> {
        let (whole, fraction) = text.split_once(['.', ',']).unwrap_or((text, ""));
        let scale = i8::try_from(fraction.len()).ok().filter(|scale| *scale <= 38)?;
        Some(Self::Decimal(format!("{whole}{fraction}").parse().ok()?, scale))
    }

    /// The plainest type that holds this value, if one does.
    pub fn data_type(&self) -> Option<DataType> {
        Some(match self {
            Self::Null => DataType::Null,
            Self::Bool(_) => DataType::Boolean,
            Self::Int(_) => DataType::Int64,
            Self::Float(_) => DataType::Float64,
            Self::Decimal(_, scale) => DataType::Decimal128(38, *scale),
            Self::Text(_) => DataType::Utf8,
            Self::Bytes(_) => DataType::Binary,
            Self::Instant { unit, zone, .. } => DataType::Timestamp(*unit, zone.as_deref().map(Into::into)),
            Self::Date(_) => DataType::Date32,
            Self::Clock(_) => DataType::Time64(TimeUnit::Microsecond),
            Self::Span(_) => DataType::Duration(TimeUnit::Microsecond),
            Self::List(items) => {
                let item = items.iter().try_fold(DataType::Null, |known, item| unify(&known, &item.data_type()?))?;
                DataType::new_list(item, true)
            }
            Self::Struct(members) => {
                let fields = members.iter().map(|(name, value)| Some(Field::new(name, value.data_type()?, true)));
                DataType::Struct(fields.collect::<Option<Fields>>()?)
            }
            Self::Foreign(_) => return None,
        })
    }

    fn write_nested(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Text(text) => write!(f, "{text:?}"),
            other => write!(f, "{other}"),
        }
    }
}

/// The type that holds the values of both, if there is one.
pub fn unify(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Null, other) | (other, Null) => other.clone(),
        (Int64 | Decimal128(..), Float64) | (Float64, Int64 | Decimal128(..)) => Float64,
        (Int64, decimal @ Decimal128(..)) | (decimal @ Decimal128(..), Int64) => decimal.clone(),
        (Decimal128(_, a), Decimal128(_, b)) => Decimal128(38, *a.max(b)),
        (Date32, naive @ Timestamp(_, None)) | (naive @ Timestamp(_, None), Date32) => naive.clone(),
        (Timestamp(a, here), Timestamp(b, there)) if here.is_some() == there.is_some() => {
            Timestamp(*a.max(b), if here == there { here.clone() } else { Some("UTC".into()) })
        }
        (List(a), List(b)) => DataType::new_list(unify(a.data_type(), b.data_type())?, true),
        (Struct(a), Struct(b)) => {
            let mut fields: Vec<_> = a.iter().map(|field| field.as_ref().clone()).collect();
            for field in b {
                match fields.iter_mut().find(|known| known.name() == field.name()) {
                    Some(known) => known.set_data_type(unify(known.data_type(), field.data_type())?),
                    None => fields.push(field.as_ref().clone()),
                }
            }
            // Objects used as maps would otherwise grow a field for every key.
            (fields.len() <= 1000).then(|| Struct(fields.into()))?
        }
        _ => return None,
    })
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        use arrow_array::temporal_conversions::{date32_to_datetime, time64us_to_time};
        use arrow_array::types::{Decimal128Type, DecimalType};
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool(value) => write!(f, "{value}"),
            Self::Int(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value:?}"),
            Self::Decimal(digits, scale) => f.write_str(&Decimal128Type::format_decimal(*digits, 39, *scale)),
            Self::Text(text) => f.write_str(text),
            Self::Bytes(bytes) => write!(f, "{}", bytes.escape_ascii()),
            Self::Instant { seconds, nanos, zone, .. } => {
                let time = chrono::DateTime::from_timestamp(*seconds, *nanos).unwrap_or_default().naive_utc();
                write!(f, "{time:?}{}", if zone.is_some() { "Z" } else { "" })
            }
            Self::Date(days) => write!(f, "{}", date32_to_datetime(*days).unwrap_or_default().date()),
            Self::Clock(micros) => write!(f, "{}", time64us_to_time(*micros).unwrap_or_default()),
            Self::Span(micros) => write!(f, "{}", chrono::TimeDelta::microseconds(*micros)),
            Self::List(items) => {
                f.write_str("[")?;
                for (index, item) in items.iter().enumerate() {
                    f.write_str(if index > 0 { ", " } else { "" })?;
                    item.write_nested(f)?;
                }
                f.write_str("]")
            }
            Self::Struct(members) => {
                f.write_str("{")?;
                for (index, (name, value)) in members.iter().enumerate() {
                    write!(f, "{}{name:?}: ", if index > 0 { ", " } else { "" })?;
                    value.write_nested(f)?;
                }
                f.write_str("}")
            }
            Self::Foreign(description) => f.write_str(description),
        }
    }
}
