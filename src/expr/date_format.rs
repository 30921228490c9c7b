//! `DATE_FORMAT`, with Java's pattern letters.

use std::fmt::Write;

use arrow_array::builder::LargeStringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_schema::DataType::{LargeUtf8, Utf8};
use chrono::Timelike;
use chrono::format::{Item, StrftimeItems};

use super::Typed;
use super::temporal::{clock, constant_text, ticks};
use super::value::shared;
use crate::bail;
use crate::error::{Error, Result};

enum Piece {
    Items(Vec<Item<'static>>),
    /// So many digits of the second's fraction.
    Fraction(usize),
}

pub(super) fn date_format(mut arguments: Vec<Typed>) -> Result<Typed> {
    let (ticks, base) = ticks(arguments.remove(0))?;
    let (pieces, clock) = (pieces(&constant_text(arguments.remove(0))?)?, clock(&base)?);
    let texts = Typed::apply(LargeUtf8, vec![ticks], move |values| {
        let mut texts = LargeStringBuilder::new();
        for tick in values[0].array.as_primitive::<Int64Type>() {
            let Some(time) = tick.map(&clock).transpose()? else {
                texts.append_null();
                continue;
            };
            let written = pieces.iter().try_for_each(|piece| match *piece {
                Piece::Items(ref items) => time.format_with_items(items.iter()).write_to(&mut texts),
                Piece::Fraction(digits) => {
                    write!(texts, "{:0digits$}", time.nanosecond() / 10_u32.pow(9 - digits as u32))
                }
            });
            written.map_err(|_| Error::Data(format!("{time} cannot be written in this format")))?;
            texts.append_value("");
        }
        shared(texts.finish())
    });
    texts.to(&Utf8)
}

fn pieces(pattern: &str) -> Result<Vec<Piece>> {
    let literal = |text: &str| Piece::Items(vec![Item::OwnedLiteral(text.into())]);
    let (mut pieces, mut quoted, mut rest) = (Vec::new(), false, pattern);
    while let Some(letter) = rest.chars().next() {
        let (run, after) = rest.split_at(rest.len() - rest.trim_start_matches(letter).len());
        rest = after;
        let specifier = match (letter, run.len()) {
            ('\'', count) => {
                pieces.push(literal(&run[..count / 2]));
                quoted ^= count % 2 == 1;
                continue;
            }
            _ if quoted || !letter.is_ascii_alphabetic() => {
                pieces.push(literal(run));
                continue;
            }
            ('S', digits @ ..=9) => {
                pieces.push(Piece::Fraction(digits));
                continue;
            }
            ('y' | 'u', 2) => "%y",
            ('y' | 'u', _) => "%Y",
            ('M', 1) => "%-m",
            ('M', 2) => "%m",
            ('M', 3) => "%b",
            ('M', 4) => "%B",
            ('d', 1) => "%-d",
            ('d', 2) => "%d",
            ('D', 1) => "%-j",
            ('D', 3) => "%j",
            ('E', ..=3) => "%a",
            ('E', 4) => "%A",
            ('H', 1) => "%-H",
            ('H', 2) => "%H",
            ('h', 1) => "%-I",
            ('h', 2) => "%I",
            ('m', 1) => "%-M",
            ('m', 2) => "%M",
            ('s', 1) => "%-S",
            ('s', 2) => "%S",
            ('a', 1) => "%p",
            _ => bail!(Plan, "DATE_FORMAT has no '{run}'; write a pattern such as 'yyyy-MM-dd HH:mm:ss.SSS'"),
        };
        pieces.push(Piece::Items(StrftimeItems::new(specifier).collect()));
    }
    Ok(pieces)
}
