//! A window step with its types settled.

use std::sync::{Arc, OnceLock};

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Fields, Schema, SchemaRef};

use super::contents::{Evictor, Setting, UserFunction};
use crate::aggregate::Aggregate;
use crate::error::Result;
use crate::expr::Typed;
use crate::keys::KeyCodec;
use crate::time::TimeBase;
use crate::window::{Grid, Trigger};

/// A user's function that gives each row's session gap, in ticks.
pub trait Gaps: Send + Sync {
    fn describe(&self) -> String;

    fn gaps(&self, rows: &RecordBatch, base: &TimeBase) -> Result<Vec<i64>>;
}

pub enum Assignment {
    Aligned(Grid),
    Session(i64),
    SessionBy(Arc<dyn Gaps>),
    Global,
}

/// What the watermark does to a window when it reaches its end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// Fires it, as does each row allowed in after that.
    Fires,
    /// Fires it if it has had a row since it last fired.
    Remainder,
    /// Nothing: only the trigger fires it.
    Silent,
}

pub struct Spec {
    pub setting: Setting,
    pub keys: Vec<Typed>,
    pub codec: KeyCodec,
    pub assignment: Assignment,
    /// In ticks.
    pub lateness: i64,
    pub trigger: Option<Trigger>,
    pub ending: Ending,
    /// Whether a pane that has been purged has nothing left to remember, as with count windows.
    pub closes_on_purge: bool,
    pub evictor: Option<Arc<dyn Evictor>>,
    pub aggregates: Vec<Aggregate>,
    pub function: Option<Arc<dyn UserFunction>>,
    /// The column that shows the time of a pane's latest row, for windows without bounds.
    pub time_column: Option<String>,
    /// Whether results have the column `firing`.
    pub counts_firings: bool,
    /// Whether a window's keys are sorted however many there are.
    pub always_sorts: bool,
    /// Whether a later step may use the results' event times and watermarks.
    pub feeds_time: bool,
    /// The native aggregates' [`values`](Self::values), and the [`schema`](Self::schema) with them.
    pub columns: [OnceLock<SchemaRef>; 2],
}

impl Spec {
    /// A window's keys are sorted when it has no more than this many.
    const MOST_SORTED: usize = 1024;

    pub fn sorts(&self, keys: usize) -> bool {
        self.always_sorts || keys <= Self::MOST_SORTED
    }

    pub fn base(&self) -> &TimeBase {
        self.setting.base.as_ref().unwrap_or(&TimeBase::MILLISECONDS)
    }

    pub fn has_bounds(&self) -> bool {
        !matches!(self.assignment, Assignment::Global)
    }

    /// Whether a user's function sees the panes, so that they must be handled in order and on one thread.
    pub fn calls_user(&self) -> bool {
        self.function.is_some()
            || self.trigger.as_ref().is_some_and(Trigger::calls_user)
            || self.evictor.as_ref().is_some_and(|evictor| evictor.calls_user())
    }

    /// Whether a window holds only the states of native aggregates.
    pub fn is_native(&self) -> bool {
        self.evictor.is_none() && self.function.is_none()
    }

    /// Whether each aggregate's state stays small however many rows it holds.
    pub fn is_compact(&self) -> bool {
        self.aggregates.iter().all(Aggregate::is_compact)
    }

    pub fn fires_once(&self) -> bool {
        self.trigger.is_none() && self.lateness == 0
    }

    /// Whether these are running aggregates: each row fires its key's only pane, and nothing else does.
    pub fn is_running(&self) -> bool {
        matches!(self.trigger, Some(Trigger::Count(1)))
            && !self.has_bounds()
            && !self.counts_firings
            && self.is_native()
    }

    /// The grid, if windows can share slices of it.
    pub fn shared_grid(&self) -> Option<&Grid> {
        match &self.assignment {
            Assignment::Aligned(grid) if self.trigger.is_none() && self.is_native() => Some(grid),
            _ => None,
        }
    }

    /// The columns that the aggregates give, or those known of a user's function.
    pub fn values(&self) -> SchemaRef {
        if let Some(function) = &self.function {
            return function.columns(&self.setting);
        }
        let fields = || self.aggregates.iter().flat_map(Aggregate::fields).cloned().collect::<Fields>();
        self.columns[0].get_or_init(|| Schema::new(fields()).into()).clone()
    }

    /// The keys, then the bounds if there are any.
    pub fn head(&self) -> Vec<Field> {
        let bounds = ["window_start", "window_end"].into_iter().filter(|_| self.has_bounds());
        self.setting
            .keys
            .iter()
            .cloned()
            .chain(bounds.map(|name| Field::new(name, self.base().data_type(), true)))
            .collect()
    }

    /// The time column, unless the keys or the function's `values` have one of that name already.
    pub fn added_time(&self, values: &Schema) -> Option<&str> {
        let taken =
            |name: &str| values.index_of(name).is_ok() || self.setting.keys.iter().any(|key| key.name() == name);
        self.time_column.as_deref().filter(|name| !taken(name))
    }

    /// The columns of a result whose function gives `values`.
    pub fn schema(&self, values: &Schema) -> SchemaRef {
        match self.function {
            Some(_) => self.widened(values),
            None => self.columns[1].get_or_init(|| self.widened(values)).clone(),
        }
    }

    fn widened(&self, values: &Schema) -> SchemaRef {
        let mut fields = self.head();
        fields.extend(self.added_time(values).map(|name| Field::new(name, self.base().data_type(), true)));
        fields.extend(values.fields().iter().map(|field| field.as_ref().clone()));
        fields.extend(self.counts_firings.then(|| Field::new("firing", DataType::Int64, true)));
        Arc::new(Schema::new(fields))
    }
}
