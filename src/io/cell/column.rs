//! A column's settled type, and the rows that do not fit it.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use arrow_select::filter::filter_record_batch;
use serde::{Deserialize, Serialize};

use super::{Notation, Value};
use crate::bail;
use crate::error::{Result, nearest};
use crate::flow::{BadRow, Origin, batch_of};
use crate::io::Decoded;
use crate::time::parse_time;

/// The types that `schema=` gives to some columns.
#[derive(Clone, Debug, Default)]
pub struct Declared(pub Vec<(String, DataType)>);

impl Declared {
    pub fn of(&self, name: &str) -> Option<&DataType> {
        self.0.iter().find(|(declared, _)| declared == name).map(|(_, data_type)| data_type)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| name.as_str())
    }

    pub fn schema(&self) -> SchemaRef {
        Arc::new(Schema::new(Vec::from_iter(self.0.iter().map(|(name, kind)| Field::new(name, kind.clone(), true)))))
    }

    /// The same types under the spelling of `names`, each of which must be there in some letter case.
    pub fn among(&self, names: &[String]) -> Result<Self> {
        let spelt = |(name, data_type): &(String, DataType)| {
            let alike: Vec<_> = names.iter().filter(|other| other.to_lowercase() == name.to_lowercase()).collect();
            match alike[..] {
                _ if names.contains(name) => Ok((name.clone(), data_type.clone())),
                [only] => Ok((only.clone(), data_type.clone())),
                _ => {
                    let near = nearest(name, names.iter().map(String::as_str));
                    let hint = near.map(|near| format!(" Did you mean '{near}'?")).unwrap_or_default();
                    bail!(
                        Plan,
                        "schema= names '{name}', which is no column.{hint} The columns are: {}",
                        names.join(", ")
                    )
                }
            }
        };
        self.0.iter().map(spelt).collect::<Result<_>>().map(Self)
    }
}

/// Which values a column takes besides those of its own type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Fit {
    /// Those that lose nothing, not even their spelling.
    Exact,
    /// Also numbers however they are spelt, or in a text column anything at all.
    Loose,
    /// The user chose the type, so also `5.0` as a whole number.
    Declared,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub name: String,
    pub data_type: DataType,
    pub fit: Fit,
}

impl Column {
    /// Why `value`, at `row`, is not in this column.
    pub fn misfit(&self, row: usize, value: &Value, notation: &Notation) -> Misfit {
        let (name, text) = (&self.name, value.to_string());
        let read = if let Value::Text(text) = value { notation.parse(text.as_bytes()) } else { Some(value.clone()) };
        let kind = kind_of(&self.data_type);
        let reason = match (&self.data_type, &read) {
            (_, Some(Value::Foreign(_))) => "no column can hold this; convert it to a number, a time or text".into(),
            _ if notation.is_ambiguous(text.as_bytes()) && read.is_none() => {
                "this is ambiguous; pass decimal=',' if a comma starts the fraction, or decimal='.' if a point does"
                    .into()
            }
            (DataType::Timestamp(_, zone), Some(Value::Instant { zone: own, .. }))
                if zone.is_some() != own.is_some() =>
            {
                format!(
                    "times with and without a UTC offset are mixed; give all of them one, or read them with \
                     schema={{'{name}': str}} and pass input_tz= to with_event_time"
                )
            }
            (DataType::Timestamp(..) | DataType::Date32, None)
                if let (Fit::Loose | Fit::Declared, Err(why)) = (self.fit, parse_time(text.as_bytes())) =>
            {
                why.into()
            }
            _ if self.fit == Fit::Declared => format!("this is not {kind}, which schema= says that the column holds"),
            (own, None) if self.fit == Fit::Loose => format!(
                "this is not {}; correct it, list it in null_values=, or give the column another type with schema=",
                if own.is_numeric() { "a number" } else { &kind }
            ),
            _ => {
                let fraction = self.data_type.is_numeric() && matches!(read, Some(Value::Float(_)));
                let wider = if fraction { "float" } else { "str" };
                format!(
                    "this is not {kind}, as the rows before it were; declare the type, as in schema={{'{name}': {wider}}}"
                )
            }
        };
        Misfit { row, column: Some(name.clone()), value: Some(text), reason }
    }
}

fn kind_of(data_type: &DataType) -> String {
    match data_type {
        DataType::Int64 => "a 64-bit whole number".into(),
        DataType::Float64 => "a number".into(),
        DataType::Boolean => "true or false".into(),
        DataType::Utf8 => "text".into(),
        DataType::Date32 => "a date".into(),
        DataType::Timestamp(unit, _) => format!("a time in whole {}s", format!("{unit:?}").to_lowercase()),
        other => format!("of type {other}"),
    }
}

pub fn schema_of(columns: &[Column]) -> SchemaRef {
    let fields = columns.iter().map(|column| Field::new(&column.name, column.data_type.clone(), true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

/// What is wrong with one row of a batch being built.
#[derive(Clone, Debug)]
pub struct Misfit {
    pub row: usize,
    pub column: Option<String>,
    pub value: Option<String>,
    pub reason: String,
}

impl Misfit {
    /// A fault of the row as a whole.
    pub fn of_row(row: usize, reason: String) -> Self {
        Self { row, column: None, value: None, reason }
    }
}

/// Joins `arrays` of `rows` rows into a batch, without the rows of `misfits`. `text_of` gives a whole row as text.
pub fn assemble(
    schema: SchemaRef,
    arrays: Vec<ArrayRef>,
    rows: usize,
    origin: Origin,
    mut misfits: Vec<Misfit>,
    text_of: impl Fn(usize) -> String,
) -> Result<Decoded> {
    let batch = batch_of(schema, arrays, rows)?;
    if misfits.is_empty() {
        return Ok(Decoded::whole(batch, origin));
    }
    misfits.sort_by_key(|misfit| misfit.row);
    misfits.dedup_by_key(|misfit| misfit.row);
    let mut keep = vec![true; rows];
    let reject = |Misfit { row, column, value, reason }| {
        keep[row] = false;
        let (source, counts, line) = (origin.source.to_string(), origin.counts, Some(origin.number(row)));
        BadRow { source, counts, line, column, value, reason, row: text_of(row) }
    };
    let rejected = misfits.into_iter().map(reject).collect();
    let kept: Vec<_> = (0..rows as u32).filter(|&row| keep[row as usize]).collect();
    Ok(Decoded { batch: filter_record_batch(&batch, &BooleanArray::from(keep))?, origin: origin.take(&kept), rejected })
}
