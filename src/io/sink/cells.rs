//! Values as text.

use std::io::Write;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int64Type};
use arrow_array::{Array, ArrayAccessor, ArrayRef};
use arrow_cast::cast;
use arrow_schema::DataType;

use super::moment::Moments;
use crate::error::Result;
use crate::expr::java_text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Csv {
        escape_formulas: bool,
    },
    Json,
    /// As Flink prints rows.
    Flink,
}

/// Appends the value of a row.
pub type Cell = Box<dyn FnMut(usize, &mut Vec<u8>)>;

impl Style {
    pub fn cell(self, array: &ArrayRef) -> Result<Cell> {
        let Some(nulls) = array.logical_nulls().filter(|nulls| nulls.null_count() > 0) else {
            return self.value(array);
        };
        let (mut value, null) = (self.value(array)?, if matches!(self, Self::Csv { .. }) { "" } else { "null" });
        Ok(Box::new(move |row, out| if nulls.is_null(row) { put(out, null) } else { value(row, out) }))
    }

    fn value(self, array: &ArrayRef) -> Result<Cell> {
        use DataType::*;
        let through = |data_type: &DataType| self.value(&cast(array, data_type)?);
        Ok(match array.data_type() {
            Int64 => {
                let values = array.as_primitive::<Int64Type>().values().clone();
                Box::new(move |row, out| put(out, itoa::Buffer::new().format(values[row])))
            }
            Float64 => self.floats(array.as_primitive::<Float64Type>().values().clone(), java_text),
            Float32 => self.floats(array.as_primitive::<Float32Type>().values().clone(), java_text),
            Utf8 => self.texts(array.as_string::<i32>().clone()),
            LargeUtf8 => self.texts(array.as_string::<i64>().clone()),
            Utf8View => self.texts(array.as_string_view().clone()),
            Int8 | Int16 | Int32 | UInt8 | UInt16 | UInt32 => through(&Int64)?,
            Float16 => through(&Float32)?,
            Dictionary(_, values) => through(values)?,
            Timestamp(unit, zone) => {
                let ticks = cast(array, &Int64)?.as_primitive::<Int64Type>().values().clone();
                let (mut moments, quoted) = (Moments::new(self, *unit, zone.as_deref())?, self == Self::Json);
                Box::new(move |row, out| {
                    out.extend(quoted.then_some(b'"'));
                    moments.write(ticks[row], out);
                    out.extend(quoted.then_some(b'"'));
                })
            }
            nested if nested.is_nested() && matches!(self, Self::Csv { .. }) => {
                let (mut json, mut text) = (Self::Json.value(array)?, Vec::new());
                Box::new(move |row, out| {
                    text.clear();
                    json(row, &mut text);
                    self.text(&text, out);
                })
            }
            List(item) | FixedSizeList(item, _) | ListView(item) | LargeListView(item) => {
                through(&LargeList(item.clone()))?
            }
            LargeList(_) => self.lists(array.as_list::<i64>().value_offsets(), array.as_list::<i64>().values())?,
            Map(..) => {
                let offsets: Vec<_> = array.as_map().value_offsets().iter().map(|&offset| offset.into()).collect();
                self.lists(&offsets, &(std::sync::Arc::new(array.as_map().entries().clone()) as ArrayRef))?
            }
            Struct(fields) => self.record(fields, array.as_struct().columns())?,
            other => {
                let options = arrow_cast::display::FormatOptions::default();
                let shown = arrow_cast::display::ArrayFormatter::try_new(array, &options)?;
                let texts =
                    (0..array.len()).map(|row| shown.value(row).try_to_string()).collect::<Result<Vec<_>, _>>()?;
                let bare = other.is_numeric() || *other == Boolean;
                Box::new(
                    move |row, out| if bare { put(out, &texts[row]) } else { self.text(texts[row].as_bytes(), out) },
                )
            }
        })
    }

    /// Whole rows, without a newline.
    pub fn record(self, fields: &arrow_schema::Fields, arrays: &[ArrayRef]) -> Result<Cell> {
        let (open, between, close) = match self {
            Self::Csv { .. } => ("", ",", ""),
            Self::Json => ("{", ",", "}"),
            Self::Flink => ("+I[", ", ", "]"),
        };
        let mut cells = Vec::new();
        for (field, array) in fields.iter().zip(arrays) {
            let mut before = Vec::from(if cells.is_empty() { "" } else { between });
            if self == Self::Json {
                self.text(field.name().as_bytes(), &mut before);
                before.push(b':');
            }
            cells.push((before, self.cell(array)?));
        }
        Ok(Box::new(move |row, out| {
            put(out, open);
            for (before, cell) in &mut cells {
                match before[..] {
                    [] => {}
                    [only] => out.push(only),
                    _ => out.extend_from_slice(before),
                }
                cell(row, out);
            }
            put(out, close);
        }))
    }

    fn floats<F>(self, values: arrow_buffer::ScalarBuffer<F>, java: fn(F) -> String) -> Cell
    where
        F: arrow_buffer::ArrowNativeType + zmij::Float + Into<f64>,
    {
        Box::new(move |row, out| match (self, values[row]) {
            (Self::Flink, value) => put(out, &java(value)),
            // JSON has no way to write these.
            (Self::Json, value) if !value.into().is_finite() => put(out, "null"),
            (_, value) => put(out, zmij::Buffer::new().format(value)),
        })
    }

    fn texts<A: 'static>(self, array: A) -> Cell
    where
        for<'a> &'a A: ArrayAccessor<Item = &'a str>,
    {
        Box::new(move |row, out| self.text((&array).value(row).as_bytes(), out))
    }

    fn lists(self, offsets: &[i64], items: &ArrayRef) -> Result<Cell> {
        let starts: Vec<_> = offsets.iter().map(|offset| (offset - offsets[0]) as usize).collect();
        let mut item = self.cell(&items.slice(offsets[0] as usize, starts[starts.len() - 1]))?;
        let between = if self == Self::Json { "," } else { ", " };
        Ok(Box::new(move |row, out| {
            out.push(b'[');
            for index in starts[row]..starts[row + 1] {
                put(out, if index > starts[row] { between } else { "" });
                item(index, out);
            }
            out.push(b']');
        }))
    }

    /// Appends `text`, with the quotes and escapes that it needs.
    #[inline]
    pub fn text(self, text: &[u8], out: &mut Vec<u8>) {
        match self {
            Self::Flink => out.extend_from_slice(text),
            Self::Json => json_text(text, out),
            Self::Csv { escape_formulas } => csv_text(text, escape_formulas && is_formula(text), out),
        }
    }
}

#[inline(always)]
fn put(out: &mut Vec<u8>, text: &str) {
    if !text.is_empty() {
        out.extend_from_slice(text.as_bytes());
    }
}

fn json_text(text: &[u8], out: &mut Vec<u8>) {
    let special = |byte: u8| byte < b' ' || byte == b'"' || byte == b'\\';
    out.push(b'"');
    if text.iter().fold(false, |found, &byte| found | special(byte)) {
        for &byte in text {
            match byte {
                b'"' | b'\\' | b'\n' | b'\r' | b'\t' => out.extend(byte.escape_ascii()),
                _ if special(byte) => _ = write!(out, "\\u{byte:04x}"),
                _ => out.push(byte),
            }
        }
    } else {
        out.extend_from_slice(text);
    }
    out.push(b'"');
}

/// Other programs split at semicolons and tabs too, and trim padding.
fn csv_text(text: &[u8], defuse: bool, out: &mut Vec<u8>) {
    let special = text.iter().fold(false, |found, byte| found | matches!(byte, b',' | b';' | b'|' | b'"' | ..b' '));
    let padded = !matches!(text, [b'!'..=b'~', .., b'!'..=b'~'] | [b'!'..=b'~'])
        && str::from_utf8(text).is_ok_and(|text| text.is_empty() || text.trim().len() < text.len());
    if !(special || padded || defuse) {
        return out.extend_from_slice(text);
    }
    out.extend((special || padded).then_some(b'"'));
    out.extend(defuse.then_some(b'\''));
    text.iter().for_each(|&byte| out.extend(std::iter::repeat_n(byte, 1 + usize::from(byte == b'"'))));
    out.extend((special || padded).then_some(b'"'));
}

/// Whether a spreadsheet would run `text`. A signed number is only a number.
#[inline]
fn is_formula(text: &[u8]) -> bool {
    let is_number =
        |digits: &[u8]| matches!(digits, [b'0'..=b'9' | b'.', ..]) && fast_float2::parse::<f64, _>(digits).is_ok();
    match text.trim_ascii() {
        _ if matches!(text, [b'\t' | b'\r', ..]) => true,
        [b'=' | b'@', _, ..] => true,
        [b'+' | b'-', rest @ ..] => !rest.is_empty() && !is_number(rest),
        _ => false,
    }
}
