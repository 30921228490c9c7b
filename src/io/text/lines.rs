//! Lines as they are, in one column.

use super::typed::{Tallies, Typed};
use super::{Grammar, Piece};
use crate::error::Result;
use crate::flow::Needs;
use crate::io::Decoded;
use crate::io::cell::{Builder, Misfit, Notation, Value, assemble};

pub struct Lines;

pub fn tallies() -> Tallies {
    let mut tallies = Tallies::blank(&["line".into()]);
    tallies.at(0).see(&Value::Text("text".into()), &Notation::default());
    tallies.rows = 1;
    tallies
}

impl Grammar for Lines {
    fn tally(&self, _piece: &Piece, _needs: &Needs) -> Result<Tallies> {
        Ok(tallies())
    }

    fn decode(&self, piece: &Piece, typed: &Typed) -> Result<Decoded> {
        let (lines, notation, mut misfits) = (piece.lines(), Notation::default(), Vec::new());
        let line = |row: usize| {
            piece.bytes[lines[row].clone()].strip_suffix(b"\r").unwrap_or(&piece.bytes[lines[row].clone()])
        };
        let mut arrays = Vec::new();
        if let Some(column) = typed.columns.first() {
            let mut builder = Builder::new(column, &notation, lines.len())?;
            for row in 0..lines.len() {
                match str::from_utf8(line(row)) {
                    Ok(text) if builder.push_token(text) => {}
                    Ok(text) => misfits.push(column.misfit(row, &Value::Text(text.into()), &notation)),
                    Err(_) => {
                        builder.push_null();
                        misfits.push(Misfit::of_row(row, "this line is not UTF-8 text".into()));
                    }
                }
            }
            arrays.push(builder.finish()?);
        }
        let text_of = |row| String::from_utf8_lossy(line(row)).into_owned();
        assemble(typed.schema.clone(), arrays, lines.len(), piece.origin.clone(), misfits, text_of)
    }
}
