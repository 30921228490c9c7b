//! What the start of a CSV file shows: its delimiter, its header and its decimal marks.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::Csv;
use super::grid::Grid;
use super::scan::Dialect;
use crate::io::cell::{Mark, Notation, NullWords};
use crate::io::text::TextOptions;
use crate::io::text::options::Opening;

/// Of two that fit equally well, the later is taken: commas also occur within numbers.
const DELIMITERS: [u8; 4] = *b",|;\t";
/// How many records decide the delimiter and the header.
const LOOKED_AT: usize = 60;

/// The first records that are not blank, when split in one way.
struct Reading<'a> {
    dialect: Dialect,
    grid: Grid<'a>,
    /// Each record's number and cells.
    records: Vec<(usize, Vec<String>)>,
    /// The commonest number of cells, and how many records have it.
    width: (usize, usize),
}

enum Rivalry {
    Title,
    Unclear,
}

impl<'a> Reading<'a> {
    fn new(head: &'a [u8], dialect: Dialect) -> Self {
        let grid = Grid::new(head, dialect, None);
        let text = |cell| String::from_utf8_lossy(&grid.text(cell).unwrap_or_default()).trim().to_owned();
        let records = (0..grid.records()).map(|record| (record, grid.cells(record).map(text).collect::<Vec<_>>()));
        let records: Vec<_> = records.filter(|(_, cells)| filled(cells) > 0).take(LOOKED_AT).collect();
        let width = commonest(records.iter().map(|(_, cells)| cells.len()));
        Self { dialect, grid, records, width }
    }

    /// The place of the header in `records`. Those before it are a title.
    fn header(&self) -> usize {
        let rows = || self.records.iter().map(|(_, cells)| cells);
        let usual = commonest(rows().filter(|cells| cells.len() == self.width.0).map(|cells| used(cells))).0;
        let spans = |cells: &Vec<String>| used(cells) >= usual && filled(cells) * 2 >= usual;
        let first = rows().position(spans).unwrap_or(0);
        let fullest_before = |place: usize| rows().take(place).map(|cells| filled(cells)).max().unwrap_or(0);
        let words = rows().position(|cells| spans(cells) && is_words(cells));
        let place = words.filter(|&place| fullest_before(place) < filled(&self.records[place].1)).unwrap_or(first);
        match &self.records[place.saturating_sub(1)..] {
            // Taking a header that is too short for a title would make the first row the header, and lose it.
            [(above, names), (own, cells), ..]
                if place > 0
                    && above + 1 == *own
                    && is_words(names)
                    && !is_words(cells)
                    && (filled(names) > 1 || cells.iter().all(|cell| is_value(cell))) =>
            {
                place - 1
            }
            _ => place + usize::from(self.is_wide_title(place)),
        }
    }

    /// Whether a record that has as many cells as the rows is still a title: it is set apart from words that head a
    /// column of numbers or times.
    fn is_wide_title(&self, place: usize) -> bool {
        let [(own, title), (next, names), rows @ ..] = &self.records[place..] else { return false };
        let is_apart = title[0].starts_with('#') || own + 1 < *next;
        let heads_values = |(column, name): (usize, &String)| {
            !NullWords::default().contains(name.as_bytes())
                && rows.iter().all(|(_, cells)| cells.get(column).is_some_and(|cell| is_value(cell)))
        };
        let is_joined = rows.first().is_some_and(|(first, _)| next + 1 == *first);
        is_apart && is_joined && is_words(names) && names.iter().enumerate().any(heads_values)
    }

    /// Whether the record at `place` is a title, if the one right below it could also be the header.
    fn rivalry(&self, place: usize, nulls: &NullWords) -> Option<Rivalry> {
        let [(_, upper), (_, lower), rows @ ..] = &self.records[place..] else { return None };
        let (lower, mut seen) = (&lower[..used(lower)], HashSet::new());
        let is_name = |cell: &String| !nulls.contains(cell.as_bytes()) && !is_value(cell) && seen.insert(cell.clone());
        if lower.len() < used(upper) || upper.len() < lower.len() || !lower.iter().all(is_name) {
            return None;
        }
        let holds_values = |&column: &usize| {
            let cells = rows.iter().filter_map(|(_, cells)| cells.get(column));
            let mut cells = cells.filter(|cell| !nulls.contains(cell.as_bytes())).peekable();
            cells.peek().is_some() && cells.all(|cell| is_value(cell))
        };
        let headed: Vec<_> = (0..lower.len()).filter(holds_values).collect();
        // One stray word in a first row is common, and so are years as the names of columns.
        match (headed.len(), is_words(upper) && filled(upper) == lower.len()) {
            (0, _) | (1, true) => None,
            (2.., false) if headed.iter().any(|&column| !is_value(&upper[column])) => Some(Rivalry::Title),
            _ => Some(Rivalry::Unclear),
        }
    }

    /// The decimal mark of each of `width` columns, judged by the records from `first` on.
    fn marks(&self, head: &[u8], first: usize, width: usize) -> Vec<Mark> {
        // With no comma in any cell there is nothing to decide, except between semicolons.
        let delimiters = self.grid.records().checked_sub(1).map_or(0, |last| self.grid.cells(last).end - last - 1);
        let expected = if self.dialect.delimiter == b',' { delimiters } else { 0 };
        if self.dialect.delimiter != b';' && memchr::memchr_iter(b',', head).count() == expected {
            return vec![Mark::LikelyPoint; width];
        }
        // For each column, the cells that show a point, that show a comma, and that hold both or several of one.
        let mut votes = vec![(0, 0, 0); width];
        for record in first..self.grid.records() {
            for (cell, (points, commas, grouped)) in self.grid.cells(record).zip(&mut votes) {
                let text = self.grid.plain(cell).map_or_else(|| self.grid.text(cell).unwrap_or_default(), Into::into);
                match text.iter().any(|byte| b".,".contains(byte)).then(|| Mark::shown_by(&text)).flatten() {
                    Some(Mark::Point) => {
                        (*points, *grouped) = (*points + 1, *grouped + usize::from(text.contains(&b',')))
                    }
                    Some(_) => *commas += 1,
                    None => {}
                }
            }
        }
        let (any_point, any_comma) = (votes.iter().any(|vote| vote.0 > 0), votes.iter().any(|vote| vote.1 > 0));
        let any_grouped = votes.iter().any(|vote| vote.2 > 0);
        let mark = |&(points, commas, grouped): &(usize, usize, usize)| match (points, commas) {
            _ if commas > points => Mark::Comma,
            _ if grouped > 0 || (any_grouped && !any_comma) => Mark::Point,
            (0, 0) if any_comma && !any_point && self.dialect.delimiter != b',' => Mark::Comma,
            (0, 0) if !any_point && self.dialect.delimiter == b';' => Mark::Unknown,
            _ => Mark::LikelyPoint,
        };
        votes.iter().map(mark).collect()
    }
}

fn is_value(cell: &str) -> bool {
    Notation::default().parse(cell.as_bytes()).is_some()
}

fn is_words(cells: &[String]) -> bool {
    !cells.iter().any(|cell| is_value(cell))
}

fn filled(cells: &[String]) -> usize {
    cells.iter().filter(|cell| !cell.is_empty()).count()
}

/// How many cells there are up to the last that is not empty.
fn used(cells: &[String]) -> usize {
    cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
}

/// The commonest number, the largest on a tie, and how often it occurs.
fn commonest(numbers: impl Iterator<Item = usize>) -> (usize, usize) {
    let mut counts = BTreeMap::new();
    numbers.for_each(|number| *counts.entry(number).or_insert(0) += 1);
    counts.into_iter().max_by_key(|&(_, count)| count).unwrap_or_default()
}

/// Makes the names of a header distinct, and names the columns that it leaves blank.
fn distinct(names: &[String]) -> Vec<String> {
    let mut taken: HashSet<_> = names.iter().cloned().collect();
    let mut seen = HashSet::new();
    let name = |(name, number): (&String, usize)| {
        if !name.is_empty() && seen.insert(name.clone()) {
            return name.clone();
        }
        let mut name = format!("{}_{number}", if name.is_empty() { "column" } else { name });
        while !taken.insert(name.clone()) {
            name.push('_');
        }
        name
    };
    names.iter().zip(1..).map(name).collect()
}

/// `head` holds whole lines, though the last may lack its newline.
pub fn opening(head: &[u8], options: &TextOptions, by_line: bool) -> Option<Opening> {
    let newline = if head.contains(&b'\r') && !head.contains(&b'\n') && !by_line { b'\r' } else { b'\n' };
    let (length, head) = (head.len(), &[head, &[newline]].concat());
    let readings = match options.delimiter {
        Some(delimiter) => vec![Reading::new(head, Dialect { delimiter, newline })],
        None => {
            let occurring = DELIMITERS.into_iter().filter(|&it| it == b',' || memchr::memchr(it, head).is_some());
            occurring.map(|delimiter| Reading::new(head, Dialect { delimiter, newline })).collect()
        }
    };
    let expected = options.names.as_ref().map(Vec::len);
    let score = |reading: &Reading| match reading.width {
        // On a live source, a first line that fits `names` in no way must not choose the delimiter for all the others.
        (width, _) if width <= 1 || expected.is_some_and(|named| named == 1 || (by_line && named != width)) => {
            (false, 0, 0, reading.dialect.delimiter == b',')
        }
        (width, count) => (expected == Some(width), count, width, false),
    };
    let reading = readings.into_iter().max_by_key(score)?;
    let (mut place, mut doubt) = (reading.header(), None);
    let (header, names) = match &options.names {
        Some(names) => {
            let repeats = |cells: &[String]| cells[..used(cells)].join("\n").eq_ignore_ascii_case(&names.join("\n"));
            reading.records.get(place)?;
            let header =
                reading.records[place..].iter().take(if by_line { 1 } else { 2 }).find(|(_, cells)| repeats(cells));
            (header.map(|(record, _)| *record), names.clone())
        }
        None => {
            match reading.rivalry(place, &options.nulls).filter(|_| !by_line) {
                Some(Rivalry::Title) => place += 1,
                Some(Rivalry::Unclear) => {
                    let [upper, lower] = [place, place + 1].map(|place| &reading.records[place].1);
                    let (upper, lower) = (&upper[..used(upper)], &lower[..used(lower)]);
                    doubt = Some(format!(
                        "two rows could be the header; pass names={lower:?} if the first is a title, or names={upper:?} \
                         if it is not"
                    ));
                }
                None => {}
            }
            let (record, cells) = reading.records.get(place)?;
            let reach = reading.records[place..].iter().map(|(_, cells)| used(cells)).max()?;
            (Some(*record), distinct(&cells[..reach.min(cells.len())]))
        }
    };
    let marks = match options.decimal {
        Some(mark) => vec![mark; names.len()],
        None => reading.marks(head, header.map_or(0, |record| record + 1), names.len()),
    };
    let grammar =
        Arc::new(Csv { dialect: reading.dialect, by_line, names, marks, nulls: options.nulls.clone(), doubt });
    Some(Opening { grammar, skip: header.map_or(0, |record| reading.grid.end(record).min(length)) })
}
