//! Delimited text.

mod grid;
mod layout;
mod scan;

use arrow_array::ArrayRef;
use multiversion::multiversion;

use self::grid::Grid;
pub(super) use self::layout::opening;
use self::scan::Dialect;
use super::piece::cut_lines;
use super::typed::{Tallies, Typed};
use super::{Grammar, Piece};
use crate::bail;
use crate::error::Result;
use crate::flow::Needs;
use crate::io::Decoded;
use crate::io::cell::{Builder, Mark, Misfit, Notation, NullWords, Value, assemble};

const UNCLOSED: &str =
    "a quote opens a cell here and is never closed; close it, and write a quote within a cell as two";
const NOT_UTF8: &str = "this is not UTF-8 text; say what it is, as in encoding='cp1252'";

struct Csv {
    dialect: Dialect,
    by_line: bool,
    names: Vec<String>,
    marks: Vec<Mark>,
    nulls: NullWords,
    /// Why the header is in doubt, if it is.
    doubt: Option<String>,
}

/// The records of a piece that are not blank.
struct Rows<'a> {
    grid: Grid<'a>,
    records: Vec<u32>,
    /// Each row's first cell, or [`MALFORMED`].
    firsts: Vec<u32>,
    misfits: Vec<Misfit>,
}

const MALFORMED: u32 = u32::MAX;

impl Csv {
    fn rows<'a>(&self, piece: &'a Piece) -> Result<Rows<'a>> {
        if self.names.iter().any(|name| name.contains(char::REPLACEMENT_CHARACTER)) {
            bail!(Data, "{}, in the header: {NOT_UTF8}", piece.origin.source);
        }
        if let Some(doubt) = &self.doubt {
            bail!(Data, "{}: {doubt}", piece.origin.source);
        }
        let grid = Grid::new(&piece.bytes, self.dialect, self.by_line.then(|| piece.lines()));
        let (width, count) = (self.names.len(), grid.records() as u32);
        if grid.is_regular(width) {
            let firsts = (0..count).map(|record| record * width as u32).collect();
            return Ok(Rows { grid, records: (0..count).collect(), firsts, misfits: Vec::new() });
        }
        let (mut records, mut firsts, mut misfits) = (Vec::new(), Vec::new(), Vec::new());
        for record in (0..grid.records()).filter(|&record| !grid.cells(record).all(|cell| grid.is_blank(cell))) {
            let cells = grid.cells(record);
            let fault = if grid.is_unclosed(record) {
                if !self.by_line && grid.record(record).trim_ascii().contains(&self.dialect.newline) {
                    bail!(Data, "{}: {UNCLOSED}", piece.origin.place(grid.line(record) as usize));
                }
                Some(UNCLOSED.into())
            } else if cells.len() < width || !cells.clone().skip(width).all(|cell| grid.is_blank(cell)) {
                let (found, delimiter) = (cells.len(), char::from(self.dialect.delimiter));
                let hint = if found > width {
                    format!("; put quotes around a value that holds {delimiter:?}")
                } else {
                    String::new()
                };
                Some(format!(
                    "this row has {found} cells, but there are {width} columns ({}){hint}",
                    self.names.join(", ")
                ))
            } else {
                None
            };
            firsts.push(if fault.is_some() { MALFORMED } else { cells.start as u32 });
            misfits.extend(fault.map(|reason| Misfit::of_row(records.len(), reason)));
            records.push(record as u32);
        }
        Ok(Rows { grid, records, firsts, misfits })
    }

    fn notation(&self, column: usize) -> Notation {
        Notation { nulls: self.nulls.clone(), mark: self.marks[column] }
    }

    /// Where each of the run's columns is in this file, which need not be the first.
    fn places(&self, piece: &Piece, typed: &Typed) -> Result<Vec<usize>> {
        let place = |(index, name): (usize, &String)| {
            let exact = self.names.get(index).filter(|own| *own == name).map(|_| index);
            let exact = exact.or_else(|| self.names.iter().position(|own| own == name));
            exact.or_else(|| self.names.iter().position(|own| own.to_lowercase() == name.to_lowercase()))
        };
        let wanted = || typed.columns.iter().map(|column| &column.name);
        match wanted().enumerate().map(place).collect::<Option<Vec<_>>>() {
            Some(places) if !typed.closed || places.len() >= self.names.len() => Ok(places),
            _ => bail!(
                Data,
                "{} has the columns {}, but the job reads {}; give every file the same columns",
                piece.origin.source,
                self.names.join(", "),
                wanted().map(String::as_str).collect::<Vec<_>>().join(", ")
            ),
        }
    }

    /// Decodes the run's column `index` from the cells at `place`. Short cuts need text that is known to be `valid`.
    fn column(&self, rows: &mut Rows, typed: &Typed, index: usize, place: usize, valid: bool) -> Result<ArrayRef> {
        let (column, notation) = (&typed.columns[index], self.notation(place));
        let mut builder = Builder::new(column, &notation, rows.firsts.len())?;
        loop {
            if valid {
                take_plain(&rows.grid, &rows.firsts[builder.count()..], place, &mut builder);
            }
            let row = builder.count();
            let text = match rows.firsts.get(row) {
                None => return builder.finish(),
                Some(&MALFORMED) => {
                    builder.push_null();
                    continue;
                }
                Some(&first) => rows.grid.text(first as usize + place),
            };
            let (shown, reason) = match text.as_deref().map(str::from_utf8) {
                Some(Ok(token)) if builder.push_token(token) => continue,
                Some(Ok(token)) => {
                    rows.misfits.push(typed.misfit(index, row, &Value::Text(token.into()), &notation)?);
                    continue;
                }
                Some(Err(_)) => (text.map(|text| String::from_utf8_lossy(&text).into_owned()), NOT_UTF8),
                None => (None, UNCLOSED),
            };
            builder.push_null();
            rows.misfits.push(Misfit { row, column: Some(column.name.clone()), value: shown, reason: reason.into() });
        }
    }
}

/// Adds the cell at `place` in each of the rows that start at `firsts`, for as long as those are plain.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"))]
fn take_plain(grid: &Grid, firsts: &[u32], place: usize, builder: &mut Builder) {
    builder.extend_plain(
        firsts.len(),
        #[inline(always)]
        |row| if firsts[row] == MALFORMED { None } else { grid.plain(firsts[row] as usize + place) },
    );
}

impl Grammar for Csv {
    fn cut(&self, bytes: &[u8]) -> (usize, u64) {
        match !self.by_line && memchr::memchr(b'"', bytes).is_some() {
            true => grid::cut(self.dialect, bytes),
            false => cut_lines(bytes, self.dialect.newline),
        }
    }

    fn newline(&self) -> u8 {
        self.dialect.newline
    }

    fn tally(&self, piece: &Piece, needs: &Needs) -> Result<Tallies> {
        let (Rows { grid, mut firsts, .. }, mut tallies) = (self.rows(piece)?, Tallies::blank(&self.names));
        firsts.retain(|&first| first != MALFORMED);
        tallies.rows = firsts.len() as u64;
        for (place, name) in self.names.iter().enumerate().filter(|(_, name)| needs.usage(name).is_some()) {
            let (notation, own) = (self.notation(place), tallies.place(name));
            let tally = tallies.at(own);
            for cell in firsts.iter().map(|&first| first as usize + place) {
                let text = grid.plain(cell).map_or_else(|| grid.text(cell).unwrap_or_default(), Into::into);
                tally.see_token(text.trim_ascii(), &notation);
            }
        }
        Ok(tallies)
    }

    fn decode(&self, piece: &Piece, typed: &Typed) -> Result<Decoded> {
        let (mut rows, valid) = (self.rows(piece)?, simdutf8::basic::from_utf8(&piece.bytes).is_ok());
        let places = self.places(piece, typed)?.into_iter().enumerate();
        let arrays =
            places.map(|(index, place)| self.column(&mut rows, typed, index, place, valid)).collect::<Result<_>>()?;
        let Rows { grid, records, misfits, .. } = rows;
        let lines: Vec<_> = records.iter().map(|&record| grid.line(record as usize)).collect();
        let text_of =
            |row: usize| String::from_utf8_lossy(grid.record(records[row] as usize).trim_ascii()).into_owned();
        assemble(typed.schema.clone(), arrays, records.len(), piece.origin_of(&lines), misfits, text_of)
    }
}
