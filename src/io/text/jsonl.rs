//! One JSON object on each line.

use std::collections::HashMap;
use std::ops::Range;

use arrow_schema::DataType;
use jiter::{Jiter, Peek};

use super::members::{Kind, Malformed, Member, Members, parser};
use super::typed::{Tallies, Typed};
use super::{Grammar, Piece};
use crate::error::Result;
use crate::flow::Needs;
use crate::io::Decoded;
use crate::io::cell::{Builder, Column, Fit, Misfit, Notation, NullWords, Value, assemble};
use crate::time::parse_time;

pub struct Jsonl(pub NullWords);

fn value(json: &mut Jiter, peek: Peek, depth: usize) -> Result<Value<'static>, Malformed> {
    Ok(match peek {
        Peek::Null => json.known_null().map(|()| Value::Null)?,
        Peek::True | Peek::False => Value::Bool(json.known_bool(peek)?),
        Peek::String => Value::Text(json.known_str()?.to_owned().into()),
        Peek::Array | Peek::Object if depth >= Value::MAX_DEPTH => {
            return Err(Malformed::too_deep());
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

fn read(line: &[u8], member: &Member) -> Result<Value<'static>, Malformed> {
    let parse = |text: &[u8]| {
        let mut json = parser(text);
        let peek = json.peek()?;
        value(&mut json, peek, 0)
    };
    // An error must name the place in the line, so the value is then read again behind as many blanks.
    let text = &line[member.value.clone()];
    parse(text).or_else(|_| parse(&[&vec![b' '; member.value.start], text].concat()))
}

/// Adds a member that is not spelt in the commonest way, and gives it back if it does not fit.
fn push(
    builder: &mut Builder,
    column: &Column,
    line: &[u8],
    member: &Member,
) -> Result<Option<Value<'static>>, Malformed> {
    if member.kind == Kind::Number && (column.fit > Fit::Exact || column.data_type.is_numeric()) {
        let text = String::from_utf8_lossy(&line[member.value.clone()]);
        return Ok((!builder.push_token(&text)).then(|| Value::Text(text.into_owned().into())));
    }
    Ok(Some(read(line, member)?).filter(|value| !builder.push(value)))
}

impl Jsonl {
    fn notation(&self) -> Notation {
        Notation { nulls: self.0.clone(), ..Notation::default() }
    }
}

/// The lines that are not blank, and their numbers.
fn records(piece: &Piece) -> (Vec<Range<usize>>, Vec<u32>) {
    let trimmed = |line: Range<usize>| {
        let rest = piece.bytes[line.clone()].trim_ascii_start();
        line.end - rest.len()..line.end - rest.len() + rest.trim_ascii_end().len()
    };
    let lines = piece.lines().into_iter().map(trimmed).zip(0..);
    lines.filter(|(line, _)| !line.is_empty()).unzip()
}

impl Grammar for Jsonl {
    fn tally(&self, piece: &Piece, needs: &Needs) -> Result<Tallies> {
        let (notation, mut recent) = (self.notation(), Members::default());
        let mut tallies = Tallies::default();
        for (line, length) in records(piece).0.into_iter().map(|line| (&piece.bytes[line.start..], line.len())) {
            let find = |key: &str| Ok(needs.usage(key).and(Some(tallies.place(key))));
            let Ok(members) = recent.of(line, length, find) else { continue };
            let outcome: Result<_, Malformed> = members.iter().try_for_each(|member| {
                let Some(tally) = member.place.map(|place| tallies.at(place)) else { return Ok(()) };
                let (token, held) = (
                    &line[member.value.clone()],
                    (member.kind == Kind::Other).then(|| read(line, member)).transpose()?,
                );
                let text = match &held {
                    None if member.kind == Kind::PlainText => Some(String::from_utf8_lossy(&token[1..token.len() - 1])),
                    Some(Value::Text(text)) => Some(text.as_ref().into()),
                    _ => None,
                };
                match (text, &held) {
                    (Some(text), _) if parse_time(text.as_bytes()).is_ok() => {
                        tally.see_token(text.as_bytes(), &notation)
                    }
                    (Some(text), _) => tally.see(&Value::Text(text), &notation),
                    (None, Some(other)) => tally.see(other, &notation),
                    (None, None) => tally.see_token(token, &notation),
                }
                Ok(())
            });
            tallies.rows += u64::from(outcome.is_ok());
        }
        Ok(tallies)
    }

    fn decode(&self, piece: &Piece, typed: &Typed) -> Result<Decoded> {
        let ((lines, numbers), notation) = (records(piece), self.notation());
        let builders = typed.columns.iter().map(|column| Builder::new(column, &notation, lines.len()));
        let mut builders = builders.collect::<Result<Vec<_>>>()?;
        let places: HashMap<_, _> =
            typed.columns.iter().zip(0..).map(|(it, place)| (it.name.as_str(), place)).collect();
        let (mut recent, mut misfits, mut refused, mut strays) = (Members::default(), Vec::new(), Vec::new(), false);
        for (row, (line, length)) in lines.iter().map(|line| (&piece.bytes[line.start..], line.len())).enumerate() {
            let mut filled = 0;
            let find = |key: &str| match places.get(key) {
                None if typed.closed => {
                    strays = true;
                    Err(Malformed(format!("the first rows had no key '{key}'; declare it with schema=")))
                }
                place => Ok(place.copied()),
            };
            let outcome = recent.of(line, length, find).and_then(|members| {
                for (member, place) in members.iter().filter_map(|member| Some((member, member.place?))) {
                    let (builder, column, token) =
                        (&mut builders[place], &typed.columns[place], &line[member.value.clone()]);
                    let plain = match (member.kind, &column.data_type) {
                        (Kind::PlainText, DataType::Utf8 | DataType::Timestamp(..)) => Some(&token[1..token.len() - 1]),
                        (Kind::Number, kind) if column.fit > Fit::Exact || kind.is_numeric() => Some(token),
                        _ => None,
                    };
                    if !plain.is_some_and(|token| builder.try_plain(token)) {
                        refused.extend(push(builder, column, line, member)?.map(|value| (place, row, value)));
                    }
                    filled += 1;
                }
                Ok(())
            });
            if let Err(why) = outcome {
                misfits.push(Misfit::of_row(row, why.0));
            }
            if filled < builders.len() {
                builders.iter_mut().filter(|builder| builder.count() == row).for_each(Builder::push_null);
            }
        }
        if strays {
            typed.abandon_guess()?;
        }
        for (place, row, value) in refused {
            misfits.push(typed.misfit(place, row, &value, &notation)?);
        }
        let arrays = builders.into_iter().map(Builder::finish).collect::<Result<_>>()?;
        let text_of = |row: usize| String::from_utf8_lossy(&piece.bytes[lines[row].clone()]).into_owned();
        assemble(typed.schema.clone(), arrays, lines.len(), piece.origin_of(&numbers), misfits, text_of)
    }
}
