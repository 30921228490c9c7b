//! Key columns of any type, as words or bytes.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int32Type, Int64Type, UInt32Type, UInt64Type};
use arrow_array::{Array, ArrayRef, BinaryArray, Int64Array, StringArray, UInt32Array};
use arrow_buffer::OffsetBuffer;
use arrow_cast::cast;
use arrow_row::{RowConverter, SortField};
use arrow_schema::{DataType, SortOptions};
use arrow_select::take::take_arrays;

use super::KeyList;
use super::column::{Form, Keys, SHORT};
use super::repeats::{combinations, runs};
use crate::bail;
use crate::error::Result;

/// Turns key columns into [`Keys`], and a [`KeyList`] back into columns. Keys sort by value, with null last.
pub struct KeyCodec {
    types: Vec<DataType>,
    kind: Kind,
}

enum Kind {
    Unkeyed,
    /// One column whose values fit in 64 bits.
    Word,
    /// One column of text or bytes.
    Bytes,
    /// Anything else, in Arrow's row format.
    Composite(RowConverter),
}

impl KeyCodec {
    pub fn new(types: impl IntoIterator<Item = DataType>) -> Result<Self> {
        use DataType::*;
        let plain = |kind| if let Dictionary(_, values) = kind { *values } else { kind };
        let types: Vec<_> = types.into_iter().map(plain).collect();
        let kind = match &types[..] {
            [] => Kind::Unkeyed,
            [Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView] => Kind::Bytes,
            [Boolean | Date32 | Date64 | Timestamp(..) | Duration(_) | Float32 | Float64] => Kind::Word,
            [one] if one.is_integer() => Kind::Word,
            _ => {
                let nulls_last = SortOptions { descending: false, nulls_first: false };
                let fields = types.iter().map(|kind| SortField::new_with_options(kind.clone(), nulls_last));
                let Ok(converter) = RowConverter::new(fields.collect()) else {
                    let names: Vec<_> = types.iter().map(ToString::to_string).collect();
                    bail!(Plan, "a key cannot be of type {}; key by text, numbers or times instead", names.join(", "));
                };
                Kind::Composite(converter)
            }
        };
        Ok(Self { types, kind })
    }

    /// The types that [`decode`](Self::decode) gives: those of the input, without dictionaries.
    pub fn types(&self) -> &[DataType] {
        &self.types
    }

    pub(super) fn has_bytes(&self) -> bool {
        matches!(self.kind, Kind::Bytes | Kind::Composite(_))
    }

    pub fn encode(&self, columns: &[ArrayRef]) -> Result<Keys> {
        // Long keys are slow to hash and compare, so that is done once for each if they come in runs or are few.
        let (numbered, nulls) = match &self.kind {
            Kind::Bytes if is_long_text(&columns[0]) => (runs(columns), columns[0].logical_nulls()),
            Kind::Composite(_) => (runs(columns).or_else(|| combinations(columns)), None),
            _ => (None, None),
        };
        let Some((indices, rows)) = numbered else { return self.encode_each(columns) };
        let (size, values) = (rows.len(), take_arrays(columns, &UInt32Array::from(rows), None)?);
        Ok(Keys { form: Form::dictionary(indices.into(), self.encode_each(&values)?, size), nulls })
    }

    fn encode_each(&self, columns: &[ArrayRef]) -> Result<Keys> {
        match &self.kind {
            Kind::Unkeyed => Ok(Keys::none()),
            Kind::Word | Kind::Bytes => self.encode_one(&columns[0]),
            Kind::Composite(converter) => self.encode_rows(converter, columns),
        }
    }

    fn encode_rows(&self, converter: &RowConverter, columns: &[ArrayRef]) -> Result<Keys> {
        let plain = columns.iter().zip(&self.types).map(|(column, kind)| match kind.is_floating() {
            true => Ok(cast(&canonical(column)?, kind)?),
            false => Ok(cast(column, kind)?),
        });
        let rows = converter.convert_columns(&plain.collect::<Result<Vec<_>>>()?)?;
        Ok(Keys { form: Form::Bytes(rows.try_into_binary()?), nulls: None })
    }

    fn encode_one(&self, column: &ArrayRef) -> Result<Keys> {
        let form = match column.data_type() {
            DataType::Dictionary(..) if column.null_count() == column.len() => Form::Same,
            DataType::Dictionary(_, values) if matches!(**values, DataType::Dictionary(..)) => {
                return self.encode_one(&cast(column, values)?);
            }
            DataType::Dictionary(..) => {
                let dictionary = column.as_any_dictionary();
                let size = dictionary.values().len();
                let indices = match dictionary.keys().null_count() {
                    0 if let Some(keys) = dictionary.keys().as_primitive_opt::<Int32Type>() => {
                        keys.values().inner().clone().into()
                    }
                    0 => cast(dictionary.keys(), &DataType::UInt32)?.as_primitive::<UInt32Type>().values().clone(),
                    _ => dictionary.normalized_keys().into_iter().map(|index| index as u32).collect(),
                };
                Form::dictionary(indices, self.encode_one(dictionary.values())?, size)
            }
            DataType::Utf8 => Form::Bytes(column.as_string::<i32>().clone().into()),
            DataType::LargeUtf8 => Form::LargeBytes(column.as_string::<i64>().clone().into()),
            DataType::Utf8View => Form::Views(column.as_string_view().clone().to_binary_view()),
            DataType::Binary => Form::Bytes(column.as_binary().clone()),
            DataType::LargeBinary => Form::LargeBytes(column.as_binary().clone()),
            DataType::BinaryView => Form::Views(column.as_binary_view().clone()),
            DataType::UInt64 => Form::Words(
                column.as_primitive::<UInt64Type>().values().iter().map(|&word| word as i64 ^ i64::MIN).collect(),
            ),
            kind if kind.is_floating() => {
                Form::Words(canonical(column)?.values().iter().map(|float| ordered(float.to_bits() as i64)).collect())
            }
            _ => Form::Words(cast(column, &DataType::Int64)?.as_primitive::<Int64Type>().values().clone()),
        };
        Ok(Keys { form, nulls: column.logical_nulls().filter(|nulls| nulls.null_count() > 0) })
    }

    pub fn decode(&self, list: &KeyList) -> Result<Vec<ArrayRef>> {
        let column: ArrayRef = match &self.kind {
            Kind::Unkeyed => return Ok(Vec::new()),
            Kind::Composite(converter) => {
                let (rows, parser) = (list.to_large_binary()?, converter.parser());
                let columns = converter.convert_rows(rows.iter().flatten().map(|row| parser.parse(row)))?;
                // A dictionary within a struct or list comes back unpacked.
                let restored = |(column, kind): (ArrayRef, &DataType)| match column.data_type() == kind {
                    true => Ok(column),
                    false => Ok(cast(&column, kind)?),
                };
                return columns.into_iter().zip(&self.types).map(restored).collect();
            }
            Kind::Bytes
                if matches!(self.types[0], DataType::Utf8 | DataType::Binary)
                    && list.byte_count() <= i32::MAX as usize =>
            {
                let (offsets, data) = list.concatenate(|end| end as i32);
                let offsets = OffsetBuffer::new(offsets.into());
                match self.types[0] {
                    DataType::Utf8 => Arc::new(StringArray::try_new(offsets, data, list.validity())?),
                    _ => Arc::new(BinaryArray::try_new(offsets, data, list.validity())?),
                }
            }
            Kind::Bytes if self.types[0].is_string() => cast(&list.to_large_binary()?, &DataType::LargeUtf8)?,
            Kind::Bytes => Arc::new(list.to_large_binary()?),
            Kind::Word => {
                let words = Int64Array::new(list.codes.iter().map(|&code| code as i64).collect(), list.validity());
                match &self.types[0] {
                    DataType::UInt64 => Arc::new(words.unary::<_, UInt64Type>(|word| (word ^ i64::MIN) as u64)),
                    kind if kind.is_floating() => {
                        Arc::new(words.unary::<_, Float64Type>(|word| f64::from_bits(ordered(word) as u64)))
                    }
                    _ => Arc::new(words),
                }
            }
        };
        Ok(vec![if *column.data_type() == self.types[0] { column } else { cast(&column, &self.types[0])? }])
    }
}

/// Whether the first value is text that is too long to be its own code.
fn is_long_text(column: &ArrayRef) -> bool {
    let first = match column.data_type() {
        _ if column.is_empty() => "",
        DataType::Utf8 => column.as_string::<i32>().value(0),
        DataType::LargeUtf8 => column.as_string::<i64>().value(0),
        DataType::Utf8View => column.as_string_view().value(0),
        _ => "",
    };
    first.len() > SHORT
}

/// Floats with one zero and one NaN, so that equal keys have equal bits.
fn canonical(column: &ArrayRef) -> Result<arrow_array::Float64Array> {
    let floats = cast(column, &DataType::Float64)?;
    Ok(floats.as_primitive::<Float64Type>().unary(|float| if float.is_nan() { f64::NAN } else { float + 0.0 }))
}

/// Maps a float's bits to a number that sorts as the float does, and back.
pub fn ordered(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}
