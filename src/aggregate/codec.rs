//! Values of any type, in one of two forms that keep their order: 64-bit words or strings of bytes.
//!
//! Aggregates that only compare and copy values are written once, over [`Value`].

use std::borrow::Borrow;
use std::hash::Hash;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type, UInt64Type};
use arrow_array::{Array, ArrayRef, BinaryViewArray, LargeBinaryArray, new_null_array};
use arrow_row::{RowConverter, Rows, SortField};
use arrow_schema::{DataType, Field};
use serde::Serialize;
use serde::de::DeserializeOwned;
use smallvec::SmallVec;

use super::bound::any_null;
use super::number::{column_of, convert, values};
use super::{Call, Input};
use crate::error::{Error, Result};

/// The type of the values themselves, however they are stored.
pub fn plain(kind: &DataType) -> DataType {
    match kind {
        DataType::Dictionary(_, values) => plain(values),
        DataType::RunEndEncoded(_, values) => plain(values.data_type()),
        other => other.clone(),
    }
}

/// An integer that sorts as `float` does. Every NaN gives the same one, above infinity's and below `i64::MAX`.
pub fn word_of_float(float: f64) -> i64 {
    const NAN: u64 = 0x7ff8 << 48;
    reflect(std::hint::select_unpredictable(float.is_nan(), NAN, float.to_bits()).cast_signed())
}

pub fn float_of_word(word: i64) -> f64 {
    f64::from_bits(reflect(word).cast_unsigned())
}

/// Reverses the order of the negative numbers.
fn reflect(bits: i64) -> i64 {
    bits ^ ((bits >> 63) & i64::MAX)
}

/// Short ones need no allocation. It is saved as a `Vec` is.
pub type Bytes = SmallVec<u8, 16>;

/// A word (`i64`) or a string of bytes (`[u8]`).
pub trait Value: Ord + Hash + Send + Sync + 'static {
    type Kept: Borrow<Self> + Clone + Ord + Hash + Send + Sync + Serialize + DeserializeOwned;
    type Column: ?Sized;

    fn keep(&self) -> Self::Kept;

    fn column(input: &Input) -> &Self::Column;

    fn at(column: &Self::Column, row: usize) -> &Self;

    /// What [`Codec::decode`] takes.
    fn gather(values: impl ExactSizeIterator<Item = Option<Self::Kept>>) -> ArrayRef;
}

impl Value for i64 {
    type Kept = i64;
    type Column = [i64];

    fn keep(&self) -> i64 {
        *self
    }

    fn column(input: &Input) -> &[i64] {
        values::<Int64Type>(input)
    }

    fn at(column: &[i64], row: usize) -> &i64 {
        &column[row]
    }

    fn gather(values: impl ExactSizeIterator<Item = Option<i64>>) -> ArrayRef {
        Arc::new(column_of::<Int64Type>(values))
    }
}

impl Value for [u8] {
    type Kept = Bytes;
    type Column = BinaryViewArray;

    fn keep(&self) -> Self::Kept {
        self.into()
    }

    fn column(input: &Input) -> &BinaryViewArray {
        input.arguments[0].as_binary_view()
    }

    fn at(column: &BinaryViewArray, row: usize) -> &[u8] {
        column.value(row)
    }

    fn gather(values: impl ExactSizeIterator<Item = Option<Self::Kept>>) -> ArrayRef {
        Arc::new(values.collect::<LargeBinaryArray>())
    }
}

/// Converts a column to and from its [`Value`]s.
#[derive(Clone)]
pub struct Codec {
    pub kind: DataType,
    form: Form,
}

#[derive(Clone)]
enum Form {
    /// Whatever is stored as an integer of this type.
    Signed(DataType),
    Unsigned,
    Float,
    Text,
    Other(Arc<RowCodec>),
}

impl Codec {
    pub fn new(call: &Call, argument: &Field) -> Result<Self> {
        use DataType::{Boolean, Date32, Date64, Duration, Int32, Int64, Null, Time32, Time64, Timestamp, UInt64};
        let kind = plain(argument.data_type());
        let form = match &kind {
            UInt64 => Form::Unsigned,
            Date32 | Time32(_) => Form::Signed(Int32),
            Null | Boolean | Date64 | Time64(_) | Timestamp(..) | Duration(_) => Form::Signed(Int64),
            kind if kind.is_integer() => Form::Signed(Int64),
            kind if kind.is_floating() => Form::Float,
            kind if kind.is_string() => Form::Text,
            _ => Form::Other(Arc::new(RowCodec::new(call, std::slice::from_ref(argument))?)),
        };
        Ok(Self { kind, form })
    }

    /// Whether the values are words, not bytes.
    pub fn has_words(&self) -> bool {
        !matches!(self.form, Form::Text | Form::Other(_))
    }

    pub fn encoder(&self) -> impl Fn(&ArrayRef) -> Result<ArrayRef> + use<> {
        let codec = self.clone();
        move |values| codec.encode(values)
    }

    pub fn encode(&self, values: &ArrayRef) -> Result<ArrayRef> {
        Ok(match &self.form {
            Form::Signed(stored) => convert(&convert(values, stored)?, &DataType::Int64)?,
            Form::Unsigned => {
                let values = convert(values, &DataType::UInt64)?;
                Arc::new(values.as_primitive::<UInt64Type>().unary::<_, Int64Type>(|n| n.cast_signed() ^ i64::MIN))
            }
            Form::Float => {
                let values = convert(values, &DataType::Float64)?;
                Arc::new(values.as_primitive::<Float64Type>().unary::<_, Int64Type>(word_of_float))
            }
            Form::Text => Arc::new(convert(values, &DataType::Utf8View)?.as_string_view().clone().to_binary_view()),
            Form::Other(rows) => rows.encode_complete(std::slice::from_ref(values))?,
        })
    }

    /// A column of the original type.
    pub fn decode<V: Value + ?Sized>(
        &self,
        values: impl ExactSizeIterator<Item = Option<V::Kept>>,
    ) -> Result<ArrayRef> {
        self.restore(V::gather(values))
    }

    fn restore(&self, values: ArrayRef) -> Result<ArrayRef> {
        let words = || values.as_primitive::<Int64Type>();
        let restored: ArrayRef = match &self.form {
            _ if self.kind == DataType::Null => new_null_array(&self.kind, values.len()),
            Form::Signed(stored) => convert(&values, stored)?,
            Form::Unsigned => Arc::new(words().unary::<_, UInt64Type>(|word| (word ^ i64::MIN).cast_unsigned())),
            Form::Float => Arc::new(words().unary::<_, Float64Type>(float_of_word)),
            Form::Text => convert(&values, &DataType::LargeUtf8)?,
            Form::Other(rows) => rows.decode(values.as_binary::<i64>().iter())?.swap_remove(0),
        };
        convert(&restored, &self.kind)
    }
}

/// Converts several columns to and from a string of bytes for each row.
pub struct RowCodec {
    converter: RowConverter,
    kinds: Vec<DataType>,
    /// One row, null in every column.
    nulls: Rows,
}

impl RowCodec {
    pub fn new(call: &Call, fields: &[Field]) -> Result<Self> {
        let kinds: Vec<_> = fields.iter().map(|field| plain(field.data_type())).collect();
        let converter = RowConverter::new(kinds.iter().cloned().map(SortField::new).collect()).map_err(|error| {
            Error::Plan(format!("{} cannot keep one of its columns; drop it with select() first: {error}", call.text()))
        })?;
        let nulls = converter.convert_columns(&kinds.iter().map(|kind| new_null_array(kind, 1)).collect::<Vec<_>>())?;
        Ok(Self { converter, kinds, nulls })
    }

    pub fn encode(&self, columns: &[ArrayRef]) -> Result<Rows> {
        Ok(self.converter.convert_columns(&self.conform(columns)?)?)
    }

    /// A column of `[u8]` values, null wherever one of `columns` is.
    pub fn encode_complete(&self, columns: &[ArrayRef]) -> Result<ArrayRef> {
        let (rows, nulls) = (self.encode(columns)?, any_null(columns));
        let complete = |index| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(index));
        let values = rows.iter().enumerate().map(|(index, row)| complete(index).then(|| row.data()));
        Ok(Arc::new(values.collect::<BinaryViewArray>()))
    }

    /// The columns of `rows`. A missing row is null in all of them.
    pub fn decode<'a>(&self, rows: impl Iterator<Item = Option<&'a [u8]>>) -> Result<Vec<ArrayRef>> {
        let parser = self.converter.parser();
        let rows = rows.map(|row| row.map_or_else(|| self.nulls.row(0), |bytes| parser.parse(bytes)));
        // Arrow panics on bytes that it did not write, which only a checkpoint can bring, and has no way to check them.
        let columns = catch_unwind(AssertUnwindSafe(|| self.converter.convert_rows(rows)));
        self.conform(&columns.map_err(|_| Error::Checkpoint("the saved values of an aggregate are damaged".into()))??)
    }

    fn conform(&self, columns: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        columns.iter().zip(&self.kinds).map(|(column, kind)| convert(column, kind)).collect()
    }
}

#[test]
fn bytes_are_saved_as_a_vec_is() {
    for bytes in [vec![], vec![200; 3], vec![7; 300]] {
        let saved = postcard::to_stdvec(&bytes).unwrap();
        assert_eq!(postcard::to_stdvec(&bytes[..].keep()).unwrap(), saved);
        assert_eq!(postcard::from_bytes::<Bytes>(&saved).unwrap()[..], bytes);
    }
}
