//! What is known of a stream before it runs.

use std::sync::Arc;

use arrow_schema::{Field, Schema, SchemaRef};

use crate::bail;
use crate::error::Result;
use crate::time::TimeBase;

#[derive(Clone, Debug)]
pub struct Shape {
    pub schema: SchemaRef,
    pub timing: Option<Timing>,
    /// Set while each row belongs to one window, whose bounds are in the named columns.
    pub bounds: Option<Bounds>,
    /// Whether the input may never end.
    pub live: bool,
    /// Whether a row may repeat an earlier firing of its window, so that windowing again would count twice.
    pub refires: bool,
}

impl Shape {
    pub fn untimed(schema: SchemaRef, live: bool) -> Self {
        Self { schema, timing: None, bounds: None, live, refires: false }
    }

    /// The same with more columns at the end.
    pub fn with_fields(&self, added: impl IntoIterator<Item = Field>) -> Self {
        let fields: Vec<_> = self.schema.fields().iter().cloned().chain(added.into_iter().map(Arc::new)).collect();
        Self { schema: Arc::new(Schema::new(fields)), ..self.clone() }
    }

    pub fn time_base(&self) -> Result<&TimeBase> {
        let Some(timing) = &self.timing else { bail!(Plan, "these rows have no time; call with_event_time() first") };
        Ok(&timing.base)
    }

    /// With the columns that the first rows turned out to have. What was said of any that are gone no longer holds.
    pub fn with_schema(mut self, schema: SchemaRef) -> Self {
        let kind = self.timing.as_ref().map(|timing| timing.base.data_type());
        let is_time =
            |name: &String| schema.field_with_name(name).is_ok_and(|it| Some(it.data_type()) == kind.as_ref());
        self.timing.iter_mut().for_each(|timing| timing.columns.retain(is_time));
        self.bounds.take_if(|bounds| !is_time(&bounds.start) || !is_time(&bounds.end));
        Self { refires: self.refires && schema.index_of("firing").is_ok(), schema, ..self }
    }
}

/// A stream's event time.
#[derive(Clone, Debug)]
pub struct Timing {
    pub base: TimeBase,
    pub progress: Progress,
    /// The columns that hold it. Rows keep their event time even when none does.
    pub columns: Vec<String>,
}

/// What moves the watermark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Only the end of input, so no row is late.
    AtEnd,
    /// The rows' times, less a delay.
    Rows,
    /// The clock.
    Clock,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub start: String,
    pub end: String,
}
