//! What a column's values have been, and the type that follows from it.

use arrow_schema::{DataType, TimeUnit};

use super::column::Fit;
use super::convert::FLOAT_EXACT;
use super::notation::is_padded;
use super::value::unify;
use super::{Column, Notation, Value, plain};
use crate::flow::Usage;

#[derive(Clone, Debug, Default)]
pub struct Tally {
    /// Types that have no common one, each with its number of values.
    kinds: Vec<(DataType, u64)>,
    /// Values that are only text.
    text: u64,
    /// Text that spells a number, where numbers have a form of their own.
    quoted: u64,
    /// Whether a number's spelling said more than its value.
    padded: bool,
    /// Whether a whole number was too large for a float.
    wide: bool,
}

impl Tally {
    /// Counts a value that has its own type.
    pub fn see(&mut self, value: &Value, notation: &Notation) {
        match value {
            Value::Null => {}
            Value::Text(text) if notation.nulls.contains(text.as_bytes()) => self.add(DataType::Null, 1),
            Value::Text(text) => match notation.number(text.as_bytes()) {
                Some(number) => {
                    self.quoted += 1;
                    self.see(&number, notation);
                }
                None => self.text += 1,
            },
            Value::Foreign(_) => {}
            _ => {
                self.wide |= matches!(value, Value::Int(whole) if whole.unsigned_abs() > FLOAT_EXACT);
                self.wide |= matches!(value, Value::Decimal(..));
                match value.data_type() {
                    Some(data_type) => self.add(data_type, 1),
                    None => self.text += 1,
                }
            }
        }
    }

    /// Counts a cell of a format in which everything is text.
    pub fn see_token(&mut self, token: &[u8], notation: &Notation) {
        if notation.nulls.contains(token) {
            return self.add(DataType::Null, u64::from(!token.is_empty()));
        }
        // Most cells of a long file only confirm what is known.
        if let [(known, count)] = &mut self.kinds[..]
            && plain::confirms(token, known, notation.mark)
        {
            return *count += 1;
        }
        match notation.parse(token) {
            Some(value) => {
                self.padded |=
                    matches!(value, Value::Int(_) | Value::Float(_) | Value::Decimal(..)) && is_padded(token);
                self.see(&value, notation);
            }
            // It counts as a number so that a sum of it is told what is in doubt.
            None if notation.is_ambiguous(token) => self.add(DataType::Float64, 1),
            None => self.text += 1,
        }
    }

    pub fn merge(&mut self, other: &Self) {
        other.kinds.iter().for_each(|(data_type, count)| self.add(data_type.clone(), *count));
        self.text += other.text;
        self.quoted += other.quoted;
        self.padded |= other.padded;
        self.wide |= other.wide;
    }

    /// Words for a missing value count as `Null`, which stays apart from the other kinds.
    fn add(&mut self, data_type: DataType, count: u64) {
        for (known, seen) in self.kinds.iter_mut().filter(|(known, _)| known.is_null() == data_type.is_null()) {
            if let Some(both) = unify(known, &data_type) {
                (*known, *seen) = (both, *seen + count);
                return;
            }
        }
        if count > 0 && self.kinds.len() < 16 {
            self.kinds.push((data_type, count));
        }
    }

    fn typed(&self) -> impl Iterator<Item = &(DataType, u64)> {
        self.kinds.iter().filter(|(data_type, _)| !data_type.is_null())
    }

    /// Whether the column has had nothing but missing values.
    pub fn is_blank(&self) -> bool {
        self.text == 0 && self.typed().next().is_none()
    }

    /// Whether a job that needs numbers here would find some, or only missing values.
    pub fn may_be_numbers(&self) -> bool {
        self.is_blank() || self.typed().any(|(data_type, _)| data_type.is_numeric())
    }

    /// The commonest kind of number or time, if it makes up at least half of the values.
    fn majority(&self) -> Option<&(DataType, u64)> {
        let total = self.text + self.typed().map(|(_, count)| count).sum::<u64>();
        let candidates = self.typed().filter(|(data_type, _)| data_type.is_numeric() || data_type.is_temporal());
        candidates.max_by_key(|(_, count)| count).filter(|(_, count)| count * 2 >= total)
    }

    /// The type that loses nothing.
    fn lossless(&self) -> (DataType, Fit) {
        let spelt = self.text > 0 || self.quoted > 0 || self.padded;
        match self.typed().collect::<Vec<_>>()[..] {
            [] if self.text == 0 && self.kinds.is_empty() => (DataType::Null, Fit::Exact),
            [] => (DataType::Utf8, Fit::Exact),
            [(DataType::Float64, _)] if self.wide => (DataType::Utf8, Fit::Loose),
            [(only, _)] if !spelt => (only.clone(), Fit::Exact),
            [(_, count)] if *count == self.quoted => (DataType::Utf8, Fit::Exact),
            _ => (DataType::Utf8, Fit::Loose),
        }
    }

    /// The column for a job that uses it as `usage`. With no usage yet, it is a number or a time if most values are.
    pub fn column(&self, name: &str, declared: Option<&DataType>, usage: Option<Usage>) -> Column {
        let loose = |(data_type, _): &(DataType, u64)| (data_type.clone(), Fit::Loose);
        let mostly = || self.majority().filter(|(_, count)| !self.padded && self.quoted * 2 <= *count).map(loose);
        let chosen = match (declared, usage) {
            (Some(declared), _) => Some((self.zoned(declared), Fit::Declared)),
            (None, Some(Usage::Number)) if self.is_blank() => Some((DataType::Float64, Fit::Loose)),
            (None, Some(Usage::Number)) => self.typed().find(|(data_type, _)| data_type.is_numeric()).map(loose),
            (None, Some(Usage::Time | Usage::FormattedTime)) => self.majority().map(loose),
            (None, Some(_)) => None,
            (None, None) => mostly().filter(|(data_type, _)| *data_type != self.lossless().0),
        };
        let (data_type, fit) = chosen.unwrap_or_else(|| self.lossless());
        Column { name: name.to_owned(), data_type, fit }
    }

    /// The column when later values cannot be seen, and these may be bad rows that say nothing of them.
    pub fn first_column(&self, name: &str, declared: Option<&DataType>, usage: Usage) -> Column {
        let column = self.column(name, declared, Some(usage));
        match (&column.data_type, usage) {
            _ if declared.is_some() => column,
            (DataType::Utf8, Usage::Number) => Column { data_type: DataType::Float64, fit: Fit::Loose, ..column },
            (DataType::Utf8 | DataType::Null, _) if usage >= Usage::Time => {
                Column { data_type: DataType::Utf8, fit: Fit::Loose, ..column }
            }
            (DataType::Null, _) => Column { data_type: DataType::Utf8, ..column },
            _ => column,
        }
    }

    /// The same for a source of text: wide enough for those that are likely to follow.
    pub fn live_column(&self, name: &str, declared: Option<&DataType>, usage: Usage, all_text: bool) -> Column {
        let column = self.first_column(name, declared, usage);
        let data_type = match (&column.data_type, usage) {
            _ if declared.is_some() => return column,
            (_, Usage::Key) if all_text => DataType::Utf8,
            (DataType::Int64, Usage::Any) if !self.wide => DataType::Float64,
            (other, Usage::Number) if !other.is_floating() && (all_text || other.is_numeric()) => DataType::Float64,
            (DataType::Date32, Usage::Time) => DataType::Timestamp(TimeUnit::Microsecond, None),
            (DataType::Timestamp(unit, zone), _) => DataType::Timestamp(TimeUnit::Microsecond.max(*unit), zone.clone()),
            _ => return column,
        };
        Column { data_type, fit: if usage >= Usage::Number { Fit::Loose } else { column.fit }, ..column }
    }

    /// A declared `datetime` has no zone of its own, and takes that of the values.
    fn zoned(&self, declared: &DataType) -> DataType {
        match (declared, self.majority()) {
            (DataType::Timestamp(unit @ TimeUnit::Microsecond, None), Some((DataType::Timestamp(_, zone), _))) => {
                DataType::Timestamp(*unit, zone.clone())
            }
            _ => declared.clone(),
        }
    }
}
