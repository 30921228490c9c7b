//! Functions of text. Positions count characters, from 1.

use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, Int32Array, StringViewArray};
use arrow_schema::DataType::{Boolean, Int32, Utf8};

use super::Typed;
use super::value::{Value, nulls_of, rows_of, shared};
use crate::bail;
use crate::error::Result;

/// The most characters that padding makes.
const MAX_PADDED: i64 = 1 << 16;

/// One row of a function's arguments.
pub(super) struct Row<'a> {
    values: &'a [Value],
    texts: &'a [Option<&'a StringViewArray>],
    row: usize,
}

impl<'a> Row<'a> {
    pub fn text(&self, argument: usize) -> &'a str {
        self.given_text(argument).unwrap_or_default()
    }

    fn given_text(&self, argument: usize) -> Option<&'a str> {
        let (texts, index) = ((*self.texts.get(argument)?)?, self.values[argument].index(self.row));
        texts.is_valid(index).then(|| texts.value(index))
    }

    fn number(&self, argument: usize) -> Option<i64> {
        let value = self.values.get(argument)?;
        Some(value.array.as_primitive::<Int64Type>().value(value.index(self.row)))
    }
}

/// Writes one row's result. `None` makes it null.
pub(super) type Writer = fn(&Row, &mut String) -> Result<Option<()>>;

/// Checks each argument against a letter of `kinds`, `t` for text and `n` for a whole number. The last one repeats.
fn checked(arguments: Vec<Typed>, kinds: &str) -> Result<Vec<Typed>> {
    let kinds = kinds.chars().chain(kinds.chars().last().into_iter().cycle());
    arguments.into_iter().zip(kinds).map(|(a, kind)| if kind == 'n' { a.whole_number() } else { a.text() }).collect()
}

/// Visits each row, with `None` for those at which one of the first `strict` values is null.
fn each_row(values: &[Value], strict: usize, mut visit: impl FnMut(Option<Row>) -> Result<()>) -> Result<()> {
    let texts: Vec<_> = values.iter().map(|value| value.array.as_string_view_opt()).collect();
    let rows = rows_of(values);
    let nulls = if strict == 1 { values[0].nulls(rows) } else { nulls_of(values) };
    let valid = |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
    (0..rows).try_for_each(|row| visit(valid(row).then_some(Row { values, texts: &texts, row })))
}

fn write_rows(values: &[Value], strict: usize, write: Writer) -> Result<ArrayRef> {
    let (mut results, mut text) = (StringBuilder::with_capacity(rows_of(values), 0), String::new());
    each_row(values, strict, |row| {
        text.clear();
        match row.map(|row| write(&row, &mut text)).transpose()?.flatten() {
            Some(()) if results.values_slice().len() + text.len() > i32::MAX as usize => {
                bail!(Data, "the results for one batch of rows exceed 2 GB of text")
            }
            Some(()) => results.append_value(&text),
            None => results.append_null(),
        }
        Ok(())
    })?;
    shared(results.finish())
}

/// A function that gives text, or null if any argument is.
pub(super) fn to_text(arguments: Vec<Typed>, kinds: &str, write: Writer) -> Result<Typed> {
    Ok(Typed::apply(Utf8, checked(arguments, kinds)?, move |values| write_rows(values, values.len(), write)))
}

pub(super) fn to_count(arguments: Vec<Typed>, count: fn(&Row) -> usize) -> Result<Typed> {
    Ok(Typed::apply(Int32, checked(arguments, "t")?, move |values| {
        let mut counts = Int32Array::builder(rows_of(values));
        each_row(values, values.len(), |row| {
            counts.append_option(row.and_then(|row| count(&row).try_into().ok()));
            Ok(())
        })?;
        shared(counts.finish())
    }))
}

pub(super) fn put(text: &str, out: &mut String) -> Result<Option<()>> {
    out.push_str(text);
    Ok(Some(()))
}

pub(super) fn change_case<const UPPER: bool>(row: &Row, out: &mut String) -> Result<Option<()>> {
    let text = row.text(0);
    out.push_str(text);
    match (text.is_ascii(), UPPER) {
        (true, true) => out.make_ascii_uppercase(),
        (true, false) => out.make_ascii_lowercase(),
        (false, true) => *out = text.to_uppercase(),
        (false, false) => *out = text.to_lowercase(),
    }
    Ok(Some(()))
}

pub(super) fn concat(row: &Row, out: &mut String) -> Result<Option<()>> {
    out.extend((0..row.values.len()).map(|argument| row.text(argument)));
    Ok(Some(()))
}

/// `CONCAT_WS(separator, ...)`, which leaves out nulls.
pub(super) fn concat_with(arguments: Vec<Typed>) -> Result<Typed> {
    Ok(Typed::apply(Utf8, checked(arguments, "t")?, |values| {
        write_rows(values, 1, |row, out| {
            let parts: Vec<_> = (1..row.values.len()).filter_map(|argument| row.given_text(argument)).collect();
            put(&parts.join(row.text(0)), out)
        })
    }))
}

/// Splits `text` after `count` characters.
fn split(text: &str, count: i64) -> (&str, &str) {
    text.split_at(text.char_indices().nth(count.max(0) as usize).map_or(text.len(), |(index, _)| index))
}

fn length(text: &str) -> i64 {
    text.chars().count() as i64
}

/// A negative start counts from the end, and 0 is as 1.
pub(super) fn substring(row: &Row, out: &mut String) -> Result<Option<()>> {
    let (text, start, count) = (row.text(0), row.number(1).unwrap_or(1), row.number(2).unwrap_or(i64::MAX));
    let skipped = if start < 0 { length(text) + start } else { (start - 1).max(0) };
    match (skipped, count) {
        (_, ..0) => Ok(None),
        (..0, _) => Ok(Some(())),
        _ => put(split(split(text, skipped).1, count).0, out),
    }
}

pub(super) fn left(row: &Row, out: &mut String) -> Result<Option<()>> {
    put(split(row.text(0), row.number(1).unwrap_or(0)).0, out)
}

pub(super) fn right(row: &Row, out: &mut String) -> Result<Option<()>> {
    put(split(row.text(0), length(row.text(0)).saturating_sub(row.number(1).unwrap_or(0))).1, out)
}

/// Removes any of the characters of the second argument, or else spaces.
pub(super) fn trim<const START: bool, const END: bool>(row: &Row, out: &mut String) -> Result<Option<()>> {
    let unwanted = |character| row.given_text(1).unwrap_or(" ").contains(character);
    let text = if START { row.text(0).trim_start_matches(unwanted) } else { row.text(0) };
    put(if END { text.trim_end_matches(unwanted) } else { text }, out)
}

pub(super) fn pad<const START: bool>(row: &Row, out: &mut String) -> Result<Option<()>> {
    let (width, filler) = (row.number(1).unwrap_or(0), row.text(2));
    if width > MAX_PADDED {
        bail!(Data, "text is padded to at most {MAX_PADDED} characters, not {width}");
    }
    let text = split(row.text(0), width).0;
    let padding: String = filler.chars().cycle().take((width - length(text)).max(0) as usize).collect();
    out.extend(if START { [&padding, text] } else { [text, &padding] });
    Ok((width >= 0 && !filler.is_empty()).then_some(()))
}

/// `SPLIT_INDEX(text, separator, index)`, with the first part at 0.
pub(super) fn split_index(row: &Row, out: &mut String) -> Result<Option<()>> {
    let index = row.number(2).and_then(|index| index.try_into().ok()).filter(|_| !row.text(0).is_empty());
    Ok(index.and_then(|index| row.text(0).split(row.text(1)).nth(index)).map(|part| out.push_str(part)))
}

pub(super) fn position(row: &Row) -> usize {
    row.text(1).find(row.text(0)).map_or(0, |index| row.text(1)[..index].chars().count() + 1)
}

/// The size of Java's hash of a string.
pub(super) fn hash_code(row: &Row) -> usize {
    let hash = row.text(0).encode_utf16().fold(0_i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
    hash.unsigned_abs() as usize
}

/// `LIKE(text, pattern, escape)`. Without an escape character there is none.
pub(super) fn like(mut arguments: Vec<Typed>) -> Result<Typed> {
    let text = arguments.remove(0);
    let text = if text.kind().is_string() { text } else { text.text()? };
    let pattern = to_text(arguments, "t", arrow_pattern)?.to(text.kind())?;
    Ok(Typed::apply(Boolean, vec![text, pattern], |values| {
        Ok(Arc::new(arrow_string::like::like(&values[0], &values[1])?))
    }))
}

/// The same pattern with a backslash as its escape.
fn arrow_pattern(row: &Row, out: &mut String) -> Result<Option<()>> {
    if row.given_text(1).is_some_and(|escape| length(escape) != 1) {
        bail!(Data, "ESCAPE takes one character, got '{}'", row.text(1));
    }
    let (escape, mut characters) = (row.text(1).chars().next(), row.text(0).chars());
    while let Some(character) = characters.next() {
        match character {
            _ if Some(character) == escape => out.extend(['\\', characters.next().unwrap_or(character)]),
            '\\' => out.push_str("\\\\"),
            _ => out.push(character),
        }
    }
    Ok(Some(()))
}
