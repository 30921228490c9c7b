//! The steps that give a stream its time.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema};

use super::{Bound, Step};
use crate::bail;
use crate::error::Result;
use crate::flow::{Needs, Progress, Shape, Timing, Usage, find_column};
use crate::operator::{EventTimeStage, Stamper, Timestamps, in_order};
use crate::time::{DAWN, Span, TimeBase, TimeReading};

#[derive(Clone, Debug, Default)]
pub struct EventTime {
    pub column: String,
    pub reading: TimeReading,
    /// `None` if only the end of input moves the watermark.
    pub delay: Option<Span>,
    /// Whether the watermark is exactly `delay` behind, and not a tick more.
    pub strict: bool,
    /// A new last column for the timestamp, instead of `column`.
    pub name: Option<String>,
    pub idle: Option<Span>,
    pub max_ahead: MaxAhead,
}

/// How far past the wall clock a row may be.
#[derive(Clone, Copy, Debug, Default)]
pub enum MaxAhead {
    /// A day on live sources, and a year elsewhere.
    #[default]
    Auto,
    Off,
    Limit(Span),
}

impl EventTime {
    /// The timestamps of `column`, with no delay.
    pub fn of(column: impl Into<String>) -> Self {
        Self { column: column.into(), ..Self::default() }
    }

    /// The names of the columns that a window could use with no event time declared.
    pub fn candidates(schema: &Schema) -> Vec<&str> {
        let timed = schema
            .fields()
            .iter()
            .filter(|field| matches!(field.data_type(), DataType::Timestamp(..) | DataType::Date32 | DataType::Date64));
        let (stamps, dates): (Vec<_>, Vec<_>) =
            timed.partition(|field| matches!(field.data_type(), DataType::Timestamp(..)));
        if stamps.is_empty() { dates } else { stamps }.into_iter().map(|field| field.name().as_str()).collect()
    }
}

impl Step for EventTime {
    fn describe(&self) -> String {
        let limit = match self.max_ahead {
            MaxAhead::Auto => None,
            MaxAhead::Off => Some("None".to_owned()),
            MaxAhead::Limit(limit) => Some(limit.to_string()),
        };
        let (delay, idle) = (self.delay.map(|delay| delay.to_string()), self.idle.map(|idle| idle.to_string()));
        let options = [
            ("delay", delay),
            ("strict", self.strict.then(|| "True".into())),
            ("name", self.name.clone()),
            ("idle", idle),
            ("max_ahead", limit),
        ];
        let options = options.into_iter().filter_map(|(name, value)| Some(format!("{name}={}", value?)));
        let arguments = [self.column.clone(), self.reading.to_string()].into_iter().chain(options);
        format!("with_event_time({})", arguments.filter(|text| !text.is_empty()).collect::<Vec<_>>().join(", "))
    }

    fn check(&self) -> Result<()> {
        let limit = if let MaxAhead::Limit(limit) = self.max_ahead { Some(limit) } else { None };
        for (name, span) in [("delay", self.delay), ("idle", self.idle), ("max_ahead", limit)] {
            match span {
                Some(span) if span.is_negative() => bail!(Plan, "{name} cannot be negative, got {span}"),
                Some(span) => _ = span.duration()?,
                None => {}
            }
        }
        if self.idle.is_some() && self.delay.is_none() {
            bail!(Plan, "idle= needs a watermark to move; give a delay= as well");
        }
        if self.idle.is_some_and(|idle| idle.is_zero()) {
            bail!(Plan, "idle must be positive; leave it out for inputs that always hold the watermark");
        }
        self.reading.check()
    }

    fn bind(&self, inputs: &[Shape], _wanted: &Needs) -> Result<Bound> {
        let input = &inputs[0];
        let from = find_column(&input.schema, &self.column)?;
        let reader = self.reading.bind(input.schema.field(from))?;
        let (base, mut fields) = (reader.base().clone(), input.schema.fields().to_vec());
        let to = match &self.name {
            Some(name) if name == fields[from].name() => from,
            Some(name) if input.schema.index_of(name).is_ok() => {
                bail!(Plan, "there is a column '{name}' already; choose another name=")
            }
            Some(_) => fields.len(),
            None => from,
        };
        let name = self.name.clone().unwrap_or_else(|| self.column.clone());
        fields.splice(to..fields.len().min(to + 1), [Arc::new(Field::new(&name, base.data_type(), true))]);
        let schema = Arc::new(Schema::new(fields));
        let max_ahead = match self.max_ahead {
            MaxAhead::Auto => Some(if input.live { Span::DAY } else { Span::days(365) }),
            MaxAhead::Off => None,
            MaxAhead::Limit(limit) => Some(limit),
        };
        let timestamps = Timestamps {
            reading: self.reading.clone(),
            reader,
            from,
            to,
            schema: schema.clone(),
            lag: self
                .delay
                .map(|delay| delay.ticks_ceil(&base))
                .transpose()?
                .map(|delay| delay.saturating_add((!self.strict).into())),
            max_ahead: self.delay.and(max_ahead),
            idle: self.idle.map(|idle| idle.duration()).transpose()?,
        };
        let progress = if self.delay.is_some() { Progress::Rows } else { Progress::AtEnd };
        let timing = Some(Timing { base, progress, columns: vec![name] });
        Ok(Bound::new(
            Box::new(EventTimeStage::new(timestamps)),
            Shape { schema, timing, bounds: None, ..input.clone() },
        ))
    }

    fn needs_time(&self, _wanted: &Needs) -> bool {
        false
    }

    fn needs(&self, _input: usize, wanted: &Needs) -> Needs {
        let mut needs = wanted.clone();
        needs.named.remove(self.name.as_ref().unwrap_or(&self.column));
        needs.add(&self.column, if self.reading.format.is_some() { Usage::FormattedTime } else { Usage::Time });
        needs
    }

    fn is_order_sensitive(&self) -> bool {
        self.delay.is_some()
    }
}

/// Adds a column with the clock's time.
pub struct ProcessingTime {
    pub name: String,
}

impl Step for ProcessingTime {
    fn describe(&self) -> String {
        format!("with_processing_time({})", self.name)
    }

    fn bind(&self, inputs: &[Shape], _wanted: &Needs) -> Result<Bound> {
        let (input, base) = (&inputs[0], TimeBase::MILLISECONDS);
        if input.schema.index_of(&self.name).is_ok() {
            bail!(Plan, "there is a column '{}' already; choose another name=", self.name);
        }
        let fields =
            input.schema.fields().iter().cloned().chain([Arc::new(Field::new(&self.name, base.data_type(), true))]);
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let timing = Some(Timing { base, progress: Progress::Clock, columns: vec![self.name.clone()] });
        Ok(Bound::new(
            in_order(Stamper { schema: schema.clone(), latest: DAWN }),
            Shape { schema, timing, bounds: None, ..input.clone() },
        ))
    }

    fn needs_time(&self, _wanted: &Needs) -> bool {
        false
    }

    fn needs(&self, _input: usize, wanted: &Needs) -> Needs {
        let mut needs = wanted.clone();
        needs.named.remove(&self.name);
        needs
    }
}
