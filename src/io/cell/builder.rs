//! An Arrow column of a fixed type, built one value at a time.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, BinaryArray, BooleanArray, Decimal128Array, Float64Array, Int64Array, ListArray, NullArray,
    StringArray, StructArray,
};
use arrow_buffer::{BooleanBufferBuilder, NullBufferBuilder, OffsetBuffer};
use arrow_cast::cast;
use arrow_schema::{DataType, Field};

use super::column::Fit;
use super::convert::{digits, float, ticks};
use super::notation::is_padded;
use super::{Column, Notation, Value, plain};
use crate::bail;
use crate::error::Result;
use crate::time::{nanos_per, parse_time};

/// Every push adds exactly one value: a null, if it returns `false` because the value does not fit.
pub struct Builder {
    data_type: DataType,
    fit: Fit,
    notation: Notation,
    /// Whether a word for a missing value looks like a number or a time.
    cautious: bool,
    nulls: NullBufferBuilder,
    store: Store,
}

enum Store {
    Null,
    Bool(BooleanBufferBuilder),
    /// Whole numbers within a range.
    Int(Vec<i64>, i64, i64),
    Float(Vec<f64>),
    /// Digits within a range, at a scale.
    Decimal(Vec<i128>, i128, i128, i8),
    /// Dates, instants, times of day and durations, in ticks of so many nanoseconds.
    Ticks(Vec<i64>, i64),
    Text(Vec<i32>, Vec<u8>),
    Bytes(Vec<i32>, Vec<u8>),
    List(Vec<i32>, Box<Builder>),
    Struct(Vec<(String, Builder)>),
}

const DAY: i64 = 86_400_000_000_000;

/// Appends up to `count` values, for as long as there are any, and says how many.
#[inline(always)]
fn append<T>(values: &mut Vec<T>, count: usize, mut value: impl FnMut(usize) -> Option<T>) -> usize {
    for at in 0..count {
        let Some(value) = value(at) else { return at };
        values.push(value);
    }
    count
}

impl Builder {
    pub fn new(column: &Column, notation: &Notation, capacity: usize) -> Result<Self> {
        Self::of(&column.data_type, column.fit, notation, capacity)
    }

    fn of(data_type: &DataType, fit: Fit, notation: &Notation, capacity: usize) -> Result<Self> {
        use DataType::*;
        let int = |min, max| Store::Int(Vec::with_capacity(capacity), min, max);
        let offsets = || {
            let mut offsets = Vec::with_capacity(capacity + 1);
            offsets.push(0);
            offsets
        };
        let store = match data_type {
            Null => Store::Null,
            Boolean => Store::Bool(BooleanBufferBuilder::new(capacity)),
            Int8 | Int16 | Int32 | Int64 => {
                let max = i64::MAX >> (64 - 8 * data_type.primitive_width().unwrap_or(8));
                int(-max - 1, max)
            }
            UInt8 | UInt16 | UInt32 => int(0, (1 << (8 * data_type.primitive_width().unwrap_or(4))) - 1),
            UInt64 => Store::Decimal(Vec::new(), 0, u64::MAX.into(), 0),
            Float16 | Float32 | Float64 => Store::Float(Vec::with_capacity(capacity)),
            Decimal32(digits, scale) | Decimal64(digits, scale) | Decimal128(digits, scale) => {
                let max = 10_i128.pow((*digits).min(38).into()) - 1;
                Store::Decimal(Vec::new(), -max, max, *scale)
            }
            Date32 | Date64 => Store::Ticks(Vec::with_capacity(capacity), DAY),
            Timestamp(unit, _) | Duration(unit) | Time64(unit) => {
                Store::Ticks(Vec::with_capacity(capacity), nanos_per(*unit))
            }
            Utf8 | LargeUtf8 | Utf8View => Store::Text(offsets(), Vec::with_capacity(capacity * 8)),
            Binary | LargeBinary | BinaryView => Store::Bytes(offsets(), Vec::new()),
            Dictionary(_, values) => Self::of(values, fit, notation, capacity)?.store,
            List(item) | LargeList(item) => {
                Store::List(offsets(), Self::of(item.data_type(), fit, notation, 0)?.into())
            }
            Struct(fields) => {
                let member = |field: &Field| Ok((field.name().clone(), Self::of(field.data_type(), fit, notation, 0)?));
                Store::Struct(fields.iter().map(|field| member(field)).collect::<Result<_>>()?)
            }
            other => bail!(Plan, "schema= cannot ask for the type {other}; pass an Arrow table that has it instead"),
        };
        let (cautious, nulls) = (notation.nulls.hide_values(), NullBufferBuilder::new(capacity));
        Ok(Self { data_type: data_type.clone(), fit, notation: notation.clone(), cautious, nulls, store })
    }

    /// How many values there are.
    #[inline]
    pub fn count(&self) -> usize {
        self.nulls.len()
    }

    #[inline(always)]
    pub fn push(&mut self, value: &Value) -> bool {
        match (&mut self.store, value) {
            (Store::Float(values), Value::Float(value)) => values.push(*value),
            (Store::Int(values, min, max), Value::Int(value)) if (*min..=*max).contains(value) => values.push(*value),
            (Store::Text(offsets, bytes), Value::Text(text)) => {
                bytes.extend_from_slice(text.as_bytes());
                offsets.push(bytes.len() as i32);
            }
            (
                Store::Ticks(values, 1_000),
                Value::Instant { seconds: seconds @ -0xff_ffff_ffff..0xff_ffff_ffff, nanos, zone, .. },
            ) if nanos % 1_000 == 0
                && matches!(&self.data_type, DataType::Timestamp(_, own) if own.is_some() == zone.is_some()) =>
            {
                values.push(seconds * 1_000_000 + i64::from(nanos / 1_000))
            }
            _ => return self.push_other(value),
        }
        self.nulls.append_non_null();
        true
    }

    /// Takes a token of valid UTF-8 if it is spelt in the commonest way. If not, it adds nothing.
    #[inline(always)]
    pub fn try_plain(&mut self, token: &[u8]) -> bool {
        self.extend_plain(
            1,
            #[inline(always)]
            |_| Some(token),
        ) == 1
    }

    /// Takes up to `count` tokens, for as long as [`try_plain`](Self::try_plain) would, and says how many.
    #[inline(always)]
    pub fn extend_plain<'a>(&mut self, count: usize, token: impl Fn(usize) -> Option<&'a [u8]>) -> usize {
        let mark = self.notation.mark;
        let taken = match (&mut self.store, &self.data_type) {
            (Store::Text(offsets, bytes), _) => append(
                offsets,
                count,
                #[inline(always)]
                |at| {
                    bytes.extend_from_slice(token(at)?);
                    Some(bytes.len() as i32)
                },
            ),
            _ if self.cautious => 0,
            (Store::Float(values), _) => append(
                values,
                count,
                #[inline(always)]
                |at| plain::float(token(at)?, mark),
            ),
            (Store::Int(values, i64::MIN, _), _) => append(
                values,
                count,
                #[inline(always)]
                |at| plain::whole(token(at)?),
            ),
            (Store::Ticks(values, _), &DataType::Timestamp(unit, ref zone)) => append(
                values,
                count,
                #[inline(always)]
                |at| parse_time(token(at)?).ok().filter(|time| time.offset.is_some() == zone.is_some())?.ticks(unit),
            ),
            _ => 0,
        };
        self.nulls.append_n_non_nulls(taken);
        taken
    }

    /// Takes a cell of a format in which everything is text.
    pub fn push_token(&mut self, token: &str) -> bool {
        match self.store {
            Store::Text(..) | Store::Bytes(..) => self.push(&Value::Text(token.into())),
            _ if token.trim().len() < token.len() => self.push_token(token.trim()),
            Store::Null if !token.is_empty() => self.refuse(),
            _ if self.notation.nulls.contains(token.as_bytes()) => self.push(&Value::Null),
            _ => {
                let parsed = match (&self.store, self.notation.parse(token.as_bytes())) {
                    (Store::Ticks(..), parsed) => parsed,
                    _ if self.fit == Fit::Exact && is_padded(token.as_bytes()) => None,
                    (Store::Decimal(..), Some(float @ Value::Float(_))) => Value::decimal(token).or(Some(float)),
                    (Store::Bool(_), Some(Value::Int(bit @ (0 | 1)))) if self.fit == Fit::Declared => {
                        Some(Value::Bool(bit == 1))
                    }
                    (_, parsed) => parsed,
                };
                match parsed {
                    Some(value) => self.push(&value),
                    None => self.refuse(),
                }
            }
        }
    }

    pub fn push_null(&mut self) {
        match &mut self.store {
            Store::Null => {}
            Store::Bool(values) => values.append(false),
            Store::Int(values, ..) | Store::Ticks(values, _) => values.push(0),
            Store::Float(values) => values.push(0.0),
            Store::Decimal(values, ..) => values.push(0),
            Store::Text(offsets, _) | Store::Bytes(offsets, _) | Store::List(offsets, _) => {
                offsets.push(offsets[offsets.len() - 1]);
            }
            Store::Struct(members) => members.iter_mut().for_each(|(_, member)| member.push_null()),
        }
        self.nulls.append_null();
    }

    fn refuse(&mut self) -> bool {
        self.push_null();
        false
    }

    fn push_other(&mut self, value: &Value) -> bool {
        let (fit, mut fits) = (self.fit, true);
        let stored = match (&mut self.store, value) {
            (_, Value::Null) => {
                self.push_null();
                return true;
            }
            (Store::Ticks(values, tick), _) if let Some(ticks) = ticks(value, &self.data_type, *tick) => {
                values.push(ticks);
                Some(())
            }
            (_, Value::Foreign(_)) => None,
            (Store::Bytes(..), Value::Text(text)) if fit > Fit::Exact => {
                return self.push(&Value::Bytes(text.as_bytes().into()));
            }
            (Store::Bytes(offsets, bytes), Value::Bytes(value)) => {
                bytes.extend_from_slice(value);
                offsets.push(bytes.len() as i32);
                Some(())
            }
            // This is how pandas says that text is missing.
            (Store::Text(..), Value::Float(float)) if float.is_nan() => return self.push(&Value::Null),
            (Store::Text(..), _) if fit > Fit::Exact => return self.push(&Value::Text(value.to_string().into())),
            (Store::Bytes(..), _) => None,
            (store, Value::Text(text)) => {
                let read = fit > Fit::Exact || matches!(store, Store::Ticks(..));
                let missing = self.notation.nulls.contains(text.as_bytes()) && !matches!(store, Store::Null);
                return if read || missing { self.push_token(text) } else { self.refuse() };
            }
            (Store::Bool(values), Value::Bool(value)) => {
                values.append(*value);
                Some(())
            }
            (Store::Float(values), _) => float(value, fit).map(|value| values.push(value)),
            (Store::Int(values, min, max), _) => {
                let whole = digits(value, 0, fit).and_then(|whole| i64::try_from(whole).ok());
                whole.filter(|whole| (*min..=*max).contains(whole)).map(|whole| values.push(whole))
            }
            (Store::Decimal(values, min, max, scale), _) => {
                digits(value, *scale, fit).filter(|digits| (*min..=*max).contains(digits)).map(|it| values.push(it))
            }
            (Store::List(offsets, child), Value::List(items)) => {
                items.iter().for_each(|item| fits &= child.push(item));
                offsets.push(child.count() as i32);
                Some(())
            }
            (Store::Struct(children), Value::Struct(members)) => {
                let mut taken = 0;
                for (name, child) in children {
                    let member = members.iter().find(|(member, _)| member == name);
                    taken += usize::from(member.is_some());
                    fits &= child.push(member.map_or(&Value::Null, |(_, value)| value));
                }
                fits &= taken == members.len() || fit == Fit::Declared;
                Some(())
            }
            _ => None,
        };
        if stored.is_none() {
            return self.refuse();
        }
        self.nulls.append_non_null();
        fits
    }

    pub fn finish(mut self) -> Result<ArrayRef> {
        let (count, nulls) = (self.count(), self.nulls.finish());
        let offsets = |offsets: Vec<i32>, end: usize| match i32::try_from(end) {
            Ok(_) => Ok(OffsetBuffer::new(offsets.into())),
            Err(_) => bail!(Data, "one batch holds more than 2 GB of text; pass the rows as an Arrow table"),
        };
        let array: ArrayRef = match self.store {
            Store::Null => Arc::new(NullArray::new(count)),
            Store::Bool(mut values) => Arc::new(BooleanArray::new(values.finish(), nulls)),
            Store::Ticks(days, DAY) => {
                Arc::new(arrow_array::Date32Array::new(days.into_iter().map(|day| day as i32).collect(), nulls))
            }
            Store::Int(values, ..) | Store::Ticks(values, _) => Arc::new(Int64Array::new(values.into(), nulls)),
            Store::Float(values) => Arc::new(Float64Array::new(values.into(), nulls)),
            Store::Decimal(values, .., scale) => {
                Arc::new(Decimal128Array::new(values.into(), nulls).with_precision_and_scale(38, scale)?)
            }
            Store::Text(ends, bytes) => {
                Arc::new(StringArray::try_new(offsets(ends, bytes.len())?, bytes.into(), nulls)?)
            }
            Store::Bytes(ends, bytes) => {
                Arc::new(BinaryArray::try_new(offsets(ends, bytes.len())?, bytes.into(), nulls)?)
            }
            Store::List(ends, child) => {
                let items = child.finish()?;
                let field = Field::new_list_field(items.data_type().clone(), true).into();
                Arc::new(ListArray::try_new(field, offsets(ends, items.len())?, items, nulls)?)
            }
            Store::Struct(members) => {
                let field = |(name, member): &(String, Self)| Field::new(name, member.data_type.clone(), true);
                let fields = members.iter().map(field).collect();
                let arrays = members.into_iter().map(|(_, member)| member.finish()).collect::<Result<_>>()?;
                Arc::new(StructArray::try_new_with_length(fields, arrays, nulls, count)?)
            }
        };
        Ok(if *array.data_type() == self.data_type { array } else { cast(&array, &self.data_type)? })
    }
}
