//! The columns of a text input: first what they have held, then the types that they are read as.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Schema, SchemaRef};

use super::{Format, TextOptions};
use crate::bail;
use crate::error::{Error, Result};
use crate::flow::{Needs, State, Trait, Usage};
use crate::io::cell::{Column, Declared, Fit, Misfit, Notation, Tally, Value};

const MAX_COLUMNS: usize = 100_000;

/// A tally for each column, in the order in which they first appeared.
#[derive(Clone, Debug, Default)]
pub struct Tallies {
    columns: Vec<(String, Tally)>,
    places: HashMap<String, usize>,
    /// How many well-formed records were counted.
    pub rows: u64,
    /// Whether a header lists the columns, so that another file's may spell them in another letter case.
    headed: bool,
}

impl Tallies {
    pub fn blank(names: &[String]) -> Self {
        let mut tallies = Self { headed: true, ..Self::default() };
        names.iter().for_each(|name| _ = tallies.place(name));
        tallies
    }

    /// The position of the column `name`, which is added if it is new.
    pub fn place(&mut self, name: &str) -> usize {
        self.places.get(name).copied().unwrap_or_else(|| {
            self.places.insert(name.into(), self.columns.len());
            self.columns.push((name.into(), Tally::default()));
            self.columns.len() - 1
        })
    }

    pub fn at(&mut self, place: usize) -> &mut Tally {
        &mut self.columns[place].1
    }

    pub fn merge(&mut self, other: &Self) -> Result<()> {
        let known = self.columns.len();
        for (name, tally) in &other.columns {
            let is_respelt = |(own, _): &(String, Tally)| {
                !other.places.contains_key(own) && own.to_lowercase() == name.to_lowercase()
            };
            let is_new = other.headed && !self.places.contains_key(name);
            let respelt = is_new.then(|| self.columns[..known].iter().position(is_respelt)).flatten();
            let place = respelt.unwrap_or_else(|| self.place(name));
            self.at(place).merge(tally);
        }
        self.rows += other.rows;
        if self.columns.len() > MAX_COLUMNS {
            bail!(Data, "the input has more than {MAX_COLUMNS} columns, which is the limit");
        }
        Ok(())
    }

    pub fn has_columns(&self) -> bool {
        !self.columns.is_empty()
    }

    /// Whether a column that the job uses has shown no value yet.
    pub fn lacks(&self, needs: &Needs, declared: &Declared) -> bool {
        let blank = |(name, tally): &(String, Tally)| tally.is_blank() && declared.of(name).is_none();
        self.columns.iter().filter(|(name, _)| needs.usage(name).is_some()).any(blank)
    }

    /// Makes a column of each tally. A JSON object may leave a key out, so there `schema=` can add columns.
    fn columns(
        &self,
        options: &TextOptions,
        make: impl Fn(&Tally, &str, Option<&DataType>) -> Option<Column>,
    ) -> Result<Vec<Column>> {
        let mut all = self.clone();
        if options.format == Format::Jsonl {
            let unseen = |name: &&str| !self.columns.iter().any(|(seen, _)| seen.eq_ignore_ascii_case(name));
            options.declared.names().filter(unseen).for_each(|name| _ = all.place(name));
        }
        let declared = options.declared.among(&all.columns.iter().map(|(name, _)| name.clone()).collect::<Vec<_>>())?;
        Ok(all.columns.iter().filter_map(|(name, tally)| make(tally, name, declared.of(name))).collect())
    }
}

/// The columns that a run decodes.
pub struct Typed {
    pub columns: Vec<Column>,
    pub schema: SchemaRef,
    /// Whether the job looks at every column, so that one not listed here must not be passed over.
    pub closed: bool,
    /// While the types are a guess from the first rows, where to note that it was wrong.
    pub doubt: Option<Arc<AtomicBool>>,
}

impl Typed {
    /// The schema before anything is known of the job.
    pub fn guess(tallies: &Tallies, options: &TextOptions) -> Result<SchemaRef> {
        let columns = tallies.columns(options, |tally, name, declared| Some(tally.column(name, declared, None)))?;
        let field = |field: &Arc<Field>| match tallies.places.get(field.name()) {
            Some(&place)
                if field.data_type().is_string()
                    && Trait::Inferred.of(field)
                    && tallies.columns[place].1.may_be_numbers() =>
            {
                Trait::MaybeNumbers.give(field.as_ref().clone())
            }
            _ => field.as_ref().clone(),
        };
        Ok(Arc::new(Schema::new(
            Self::of(columns, true, options).schema.fields().iter().map(field).collect::<Vec<_>>(),
        )))
    }

    /// With `live`, more rows follow those that were tallied.
    pub fn new(tallies: &Tallies, options: &TextOptions, needs: &Needs, live: bool) -> Result<Self> {
        // With a column missing, all the others are kept for the message that lists them.
        let is_there = |name: &str| tallies.columns.iter().any(|(seen, _)| seen.to_lowercase() == name.to_lowercase());
        let complete = needs.named.keys().all(|name| is_there(name) || options.declared.of(name).is_some());
        let columns = tallies.columns(options, |tally, name, declared| {
            let Some(usage) = needs.usage(name) else {
                return (!complete).then(|| Column { name: name.into(), data_type: DataType::Utf8, fit: Fit::Loose });
            };
            Some(match live {
                _ if usage == Usage::FormattedTime && declared.is_none() => {
                    Column { name: name.into(), data_type: DataType::Utf8, fit: Fit::Loose }
                }
                true => tally.live_column(name, declared, usage, options.format == Format::Csv),
                false => match tally.column(name, declared, Some(usage)) {
                    // As floats, `1.10` and `1.1` would be one key.
                    Column { name, data_type: DataType::Float64, fit: Fit::Exact }
                        if usage == Usage::Key && options.format == Format::Csv =>
                    {
                        Column { name, data_type: DataType::Utf8, fit: Fit::Loose }
                    }
                    column => column,
                },
            })
        })?;
        Ok(Self::of(columns, needs.all, options))
    }

    fn of(columns: Vec<Column>, closed: bool, options: &TextOptions) -> Self {
        let field = |column: &Column| {
            let field = Trait::AnyCase.give(Field::new(&column.name, column.data_type.clone(), true));
            let field = if options.format == Format::Jsonl { Trait::JsonKey.give(field) } else { field };
            if column.fit == Fit::Declared { field } else { Trait::Inferred.give(field) }
        };
        let schema = Arc::new(Schema::new(columns.iter().map(field).collect::<Vec<_>>()));
        Self { columns, schema, closed, doubt: None }
    }

    /// Describes a value that does not fit, or abandons the guess if a wider type might hold it.
    pub fn misfit(&self, column: usize, row: usize, value: &Value, notation: &Notation) -> Result<Misfit> {
        let column = &self.columns[column];
        let hopeless = matches!(value, Value::Text(text) if notation.parse(text.trim().as_bytes()).is_none());
        if column.fit == Fit::Exact || (column.fit == Fit::Loose && !hopeless) {
            self.abandon_guess()?;
        }
        Ok(column.misfit(row, value, notation))
    }

    /// Fails with [`Error::Retyped`] if the columns were only guessed.
    pub fn abandon_guess(&self) -> Result<()> {
        let Some(doubt) = &self.doubt else { return Ok(()) };
        doubt.store(true, Ordering::Relaxed);
        Err(Error::Retyped)
    }

    pub fn save(&self, state: &mut State) -> Result<()> {
        state.append("types", RecordBatch::new_empty(self.schema.clone()));
        state.set("fits", &self.columns.iter().map(|column| column.fit).collect::<Vec<_>>())
    }

    /// The columns that [`save`](Self::save) noted, if any were known by then.
    pub fn restore(state: &State, options: &TextOptions, needs: &Needs) -> Result<Option<Self>> {
        let Some(types) = state.table("types").first() else { return Ok(None) };
        let column = |(field, fit): (&Arc<Field>, Fit)| Column {
            name: field.name().clone(),
            data_type: field.data_type().clone(),
            fit,
        };
        let columns = types.schema_ref().fields().iter().zip(state.get::<Vec<Fit>>("fits")?).map(column).collect();
        Ok(Some(Self::of(columns, needs.all, options)))
    }
}
