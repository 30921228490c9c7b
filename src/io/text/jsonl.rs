//! One JSON object on each line.

use std::collections::HashMap;

use arrow_schema::DataType;
use jiter::{Jiter, JiterError, Peek};

use super::typed::{Tallies, Typed};
use super::{Grammar, Piece};
use crate::error::Result;
use crate::flow::Needs;
use crate::io::Decoded;
use crate::io::cell::{Builder, Fit, Misfit, Notation, NullWords, Value, assemble};
use crate::time::parse_time;

pub struct Jsonl(pub NullWords);

/// Why a line is not a row.
struct Malformed(String);

impl From<JiterError> for Malformed {
    #[cold]
    fn from(error: JiterError) -> Self {
        let (why, place) = (error.error_type, error.index + 1);
        Self(format!("this is not valid JSON ({why}, at byte {place}); each line must be one whole object"))
    }
}

/// Finds a key's column. Objects mostly repeat their keys in one order, so the last object's are tried first.
#[derive(Default)]
struct Recent(Vec<(String, Option<usize>)>);

impl Recent {
    /// Calls `member` with the parser at the value of each key that `find` has a place for.
    #[inline(always)]
    fn walk(
        &mut self,
        line: &[u8],
        mut find: impl FnMut(&str) -> Result<Option<usize>, Malformed>,
        mut member: impl FnMut(usize, Peek, &mut Jiter) -> Result<(), Malformed>,
    ) -> Result<(), Malformed> {
        let mut json = Jiter::new(line).with_allow_inf_nan();
        if json.peek()? != Peek::Object {
            return Err(Malformed(
                "this is not a JSON object; write one object on each line, with no array around them".into(),
            ));
        }
        let (mut next, mut position) = (json.known_object()?, 0);
        while let Some(key) = next {
            if self.0.get(position).is_none_or(|(known, _)| known != key) {
                self.0.truncate(position);
                self.0.push((key.into(), find(key)?));
            }
            match (self.0[position].1, json.peek()?) {
                (Some(place), peek) => member(place, peek, &mut json)?,
                (None, peek) => json.known_skip(peek)?,
            }
            (next, position) = (json.next_key()?, position + 1);
        }
        Ok(json.finish()?)
    }
}

fn value(json: &mut Jiter, peek: Peek, depth: usize) -> Result<Value<'static>, Malformed> {
    Ok(match peek {
        Peek::Null => json.known_null().map(|()| Value::Null)?,
        Peek::True | Peek::False => Value::Bool(json.known_bool(peek)?),
        Peek::String => Value::Text(json.known_str()?.to_owned().into()),
        Peek::Array | Peek::Object if depth >= Value::MAX_DEPTH => {
            return Err(Malformed(format!("a value is nested more than {depth} deep, which is the limit")));
        }
        Peek::Array => {
            let (mut items, mut next) = (Vec::new(), json.known_array()?);
            while let Some(peek) = next {
                items.push(value(json, peek, depth + 1)?);
                next = json.array_step()?;
            }
            Value::List(items)
        }
        Peek::Object => {
            let (mut members, mut next) = (Vec::new(), json.known_object()?.map(str::to_owned));
            while let Some(key) = next {
                let peek = json.peek()?;
                members.push((key, value(json, peek, depth + 1)?));
                next = json.next_key()?.map(str::to_owned);
            }
            Value::Struct(members)
        }
        _ => {
            let token = json.known_number_bytes(peek)?;
            Notation::default().number(token).unwrap_or_else(|| Value::Text(token.escape_ascii().to_string().into()))
        }
    })
}

impl Jsonl {
    fn notation(&self) -> Notation {
        Notation { nulls: self.0.clone(), ..Notation::default() }
    }
}

/// The lines that are not blank, and their numbers.
fn records(piece: &Piece) -> (Vec<&[u8]>, Vec<u32>) {
    let lines = piece.lines().into_iter().map(|line| piece.bytes[line].trim_ascii()).zip(0..);
    lines.filter(|(line, _)| !line.is_empty()).unzip()
}

impl Grammar for Jsonl {
    fn tally(&self, piece: &Piece, needs: &Needs) -> Result<Tallies> {
        let (notation, mut recent) = (self.notation(), Recent::default());
        let tallies = std::cell::RefCell::new(Tallies::default());
        for line in records(piece).0 {
            let find = |key: &str| Ok(Some(tallies.borrow_mut().place(key)).filter(|_| needs.usage(key).is_some()));
            let outcome = recent.walk(line, find, |place, peek, json| {
                let mut tallies = tallies.borrow_mut();
                match peek {
                    Peek::String => match json.known_str()? {
                        time if parse_time(time.as_bytes()).is_ok() => {
                            tallies.at(place).see_token(time.as_bytes(), &notation)
                        }
                        text => tallies.at(place).see(&Value::Text(text.into()), &notation),
                    },
                    _ if peek.is_num() => tallies.at(place).see_token(json.known_number_bytes(peek)?, &notation),
                    _ => tallies.at(place).see(&value(json, peek, 0)?, &notation),
                }
                Ok(())
            });
            tallies.borrow_mut().rows += u64::from(outcome.is_ok());
        }
        Ok(tallies.into_inner())
    }

    fn decode(&self, piece: &Piece, typed: &Typed) -> Result<Decoded> {
        let ((lines, numbers), notation) = (records(piece), self.notation());
        let builders = typed.columns.iter().map(|column| Builder::new(column, &notation, lines.len()));
        let mut builders = builders.collect::<Result<Vec<_>>>()?;
        let places: HashMap<_, _> =
            typed.columns.iter().zip(0..).map(|(it, place)| (it.name.as_str(), place)).collect();
        let (mut recent, mut misfits, mut refused, mut strays) = (Recent::default(), Vec::new(), Vec::new(), false);
        for (row, line) in lines.iter().enumerate() {
            let find = |key: &str| match places.get(key) {
                None if typed.closed => {
                    strays = true;
                    Err(Malformed(format!("the first rows had no key '{key}'; declare it with schema=")))
                }
                place => Ok(place.copied()),
            };
            let outcome = recent.walk(line, find, |place, peek, json| {
                let (builder, column) = (&mut builders[place], &typed.columns[place]);
                if builder.count() > row {
                    return Err(Malformed(format!("the key '{}' appears twice", column.name)));
                }
                let misfit = match (peek, &column.data_type) {
                    (Peek::String, kind) => {
                        let text = json.known_str()?;
                        let quick = matches!(kind, DataType::Timestamp(..)) && builder.try_plain(text.as_bytes());
                        (!quick && !builder.push(&Value::Text(text.into())))
                            .then(|| Value::Text(text.to_owned().into()))
                    }
                    (_, kind) if peek.is_num() && (column.fit > Fit::Exact || kind.is_numeric()) => {
                        let token = json.known_number_bytes(peek)?;
                        let text = || String::from_utf8_lossy(token);
                        (!builder.try_plain(token) && !builder.push_token(&text()))
                            .then(|| Value::Text(text().into_owned().into()))
                    }
                    _ => Some(value(json, peek, 0)?).filter(|value| !builder.push(value)),
                };
                refused.extend(misfit.map(|value| (place, row, value)));
                Ok(())
            });
            misfits.extend(outcome.err().map(|why| Misfit::of_row(row, why.0)));
            builders.iter_mut().filter(|builder| builder.count() == row).for_each(Builder::push_null);
        }
        if strays {
            typed.abandon_guess()?;
        }
        for (place, row, value) in refused {
            misfits.push(typed.misfit(place, row, &value, &notation)?);
        }
        let arrays = builders.into_iter().map(Builder::finish).collect::<Result<_>>()?;
        let text_of = |row: usize| String::from_utf8_lossy(lines[row]).into_owned();
        assemble(typed.schema.clone(), arrays, lines.len(), piece.origin_of(&numbers), misfits, text_of)
    }
}
