//! Keys, a window and its function, as one step.

use std::fmt;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::Field;
use hashbrown::HashSet;

use super::{Bound, EventTime, Step};
use crate::aggregate::Call;
use crate::bail;
use crate::error::Result;
use crate::expr::Expr;
use crate::flow::{Bounds, Masks, Needs, Progress, Shape, Timing, Usage};
use crate::keys::KeyCodec;
use crate::operator::in_order;
use crate::operator::window::contents::{Evictor, Setting, UserFunction};
use crate::operator::window::{Assignment, CountEvictor, Ending, Fill, Gaps, Spec, WindowStage};
use crate::time::{Span, TimeBase};
use crate::window::{Alignment, Trigger};

/// A user's function that takes late rows.
pub type LateRows = Arc<dyn Fn(&RecordBatch) -> Result<()> + Send + Sync>;

/// Results have the keys, `window_start` and `window_end` (or, without bounds, the time column), the function's
/// columns, and `firing` if a window can fire again.
#[derive(Clone)]
pub struct WindowStep {
    /// Each key's name in the result, and its value.
    pub keys: Vec<(String, Expr)>,
    pub assigner: Assigner,
    pub function: WindowFunction,
    pub allowed_lateness: Span,
    pub on_late: Option<LateRows>,
    pub trigger: Option<Trigger>,
    pub evictor: Option<Arc<dyn Evictor>>,
    pub fill_empty: bool,
}

#[derive(Clone)]
pub enum Assigner {
    Aligned(Alignment),
    Session(Span),
    SessionBy(Arc<dyn Gaps>),
    Global,
    Count {
        size: u64,
        every: Option<u64>,
        partial: bool,
    },
    /// No window: a result for each row.
    Running,
}

#[derive(Clone)]
pub enum WindowFunction {
    Aggregates(Vec<Call>),
    User(Arc<dyn UserFunction>),
}

impl Assigner {
    pub fn check(&self) -> Result<()> {
        match self {
            Self::Aligned(alignment) => alignment.check(),
            Self::Session(gap) if !gap.is_positive() => bail!(Plan, "a session's gap must be positive, got {gap}"),
            Self::Session(gap) => gap.duration().map(drop),
            Self::Count { size: 0, .. } | Self::Count { every: Some(0), .. } => {
                bail!(Plan, "a count window's size and step must be positive, got {self}")
            }
            _ => Ok(()),
        }
    }

    pub fn has_bounds(&self) -> bool {
        matches!(self, Self::Aligned(_) | Self::Session(_) | Self::SessionBy(_))
    }

    fn merges(&self) -> bool {
        matches!(self, Self::Session(_) | Self::SessionBy(_))
    }

    fn goes_by_rows(&self) -> bool {
        matches!(self, Self::Count { .. } | Self::Running)
    }
}

impl fmt::Display for Assigner {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Aligned(alignment) => alignment.fmt(f),
            Self::Session(gap) => write!(f, "session({gap})"),
            Self::SessionBy(gaps) => write!(f, "session({})", gaps.describe()),
            Self::Global => f.write_str("global_window()"),
            Self::Count { size, every, partial } => {
                let every = every.map(|every| format!(", every={every}")).unwrap_or_default();
                write!(f, "count_window({size}{every}{})", if *partial { ", partial=True" } else { "" })
            }
            Self::Running => f.write_str("running"),
        }
    }
}

impl WindowStep {
    pub fn new(keys: Vec<(String, Expr)>, assigner: Assigner, function: WindowFunction) -> Self {
        Self {
            keys,
            assigner,
            function,
            allowed_lateness: Span::ZERO,
            on_late: None,
            trigger: None,
            evictor: None,
            fill_empty: false,
        }
    }

    fn calls(&self) -> &[Call] {
        if let WindowFunction::Aggregates(calls) = &self.function { calls } else { &[] }
    }

    pub fn goes_by_arrival(&self) -> bool {
        self.calls().iter().any(Call::is_order_sensitive)
    }

    pub fn can_refire(&self) -> bool {
        self.trigger.is_some() || !self.allowed_lateness.is_zero()
    }

    /// Raises if the options given so far cannot go together, whatever is added later.
    pub fn check_options(&self) -> Result<()> {
        self.assigner.check()?;
        if self.allowed_lateness.is_negative() {
            bail!(Plan, "allowed lateness cannot be negative, got {}", self.allowed_lateness);
        }
        if !self.assigner.has_bounds() && !self.allowed_lateness.is_zero() {
            bail!(Plan, "{} has no end in time, so no row is late for it; leave out allowed_lateness()", self.assigner);
        }
        if self.assigner.goes_by_rows() && self.trigger.is_some() {
            bail!(Plan, "a count window has its own trigger; for another, use window(et.global_window()).trigger(...)");
        }
        if matches!(self.assigner, Assigner::Count { every: Some(_), .. }) && self.evictor.is_some() {
            bail!(
                Plan,
                "a sliding count window has its own evictor; for another, use window(et.global_window()) with a trigger"
            );
        }
        if let Some(trigger) = self.trigger.as_ref().filter(|trigger| self.assigner.merges() && !trigger.merges()) {
            bail!(Plan, "sessions merge, so the trigger {trigger} needs a method on_merge(window, context)");
        }
        if self.fill_empty && !matches!(self.assigner, Assigner::Aligned(_)) {
            bail!(
                Plan,
                "only rows make a window of {}, so none is empty; fill_empty() is for tumbling, sliding and cumulating windows",
                self.assigner
            );
        }
        if self.fill_empty && self.can_refire() {
            bail!(
                Plan,
                "fill_empty() cannot tell that a window is empty while it may still fire; leave out the trigger or allowed_lateness()"
            );
        }
        Ok(())
    }

    fn check_input(&self, input: &Shape) -> Result<()> {
        if input.refires {
            bail!(
                Plan,
                "these rows come from windows that fire more than once, so windowing them again would count rows twice; use a purging trigger, or drop the column 'firing' with select() if that is what you want"
            );
        }
        let needs_time = self.assigner.has_bounds() || self.trigger.as_ref().is_some_and(Trigger::needs_event_time);
        match input.timing.as_ref().map(|timing| timing.progress) {
            None if needs_time => match &EventTime::candidates(&input.schema)[..] {
                [] => bail!(
                    Plan,
                    "a window needs a time, and no column is a timestamp; call with_event_time(column, unit=...) first, or with_processing_time()"
                ),
                names => bail!(
                    Plan,
                    "several columns are timestamps ({}); choose one with with_event_time(column)",
                    names.join(", ")
                ),
            },
            Some(Progress::AtEnd) if needs_time && input.live => {
                bail!(
                    Plan,
                    "with no delay a window fires only when the input ends, and this one is live; say how late rows may be, as in with_event_time(..., delay=\"5s\")"
                )
            }
            Some(Progress::Clock) if !self.allowed_lateness.is_zero() => {
                bail!(Plan, "no row is late in processing time; leave out allowed_lateness()")
            }
            _ => Ok(()),
        }
    }

    /// The trigger, the evictor and the rule for a window's end. Count windows are made of these, as in Flink.
    fn firing(&self) -> (Option<Trigger>, Option<Arc<dyn Evictor>>, Ending) {
        let remainder = |partial| if partial { Ending::Remainder } else { Ending::Silent };
        let evictor = self.evictor.clone();
        match self.assigner {
            Assigner::Running => (Some(Trigger::Count(1)), evictor, Ending::Silent),
            Assigner::Count { size, every: None, partial } => {
                (Some(Trigger::Purging(Trigger::Count(size).into())), evictor, remainder(partial))
            }
            Assigner::Count { size, every: Some(every), partial } => {
                (Some(Trigger::Count(every)), Some(Arc::new(CountEvictor(size))), remainder(partial))
            }
            _ if self.trigger.as_ref().is_none_or(Trigger::fires_at_end) => {
                (self.trigger.clone(), evictor, Ending::Fires)
            }
            _ => (self.trigger.clone(), evictor, Ending::Silent),
        }
    }

    fn spec(&self, input: &Shape, wanted: &Needs) -> Result<Spec> {
        let timing = input.timing.as_ref();
        let base = timing.map_or(&TimeBase::MILLISECONDS, |timing| &timing.base);
        let keys = self.keys.iter().map(|(_, key)| key.bind(&input.schema)).collect::<Result<Vec<_>>>()?;
        let codec = KeyCodec::new(keys.iter().map(|key| key.field().data_type().clone()))?;
        let named = self.keys.iter().zip(&keys).zip(codec.types());
        let fields = named.map(|(((name, _), key), kind)| {
            key.field().clone().with_name(name).with_data_type(kind.clone()).with_nullable(true)
        });
        let fields: Vec<Field> = fields.collect();
        let mut hidden: Vec<_> =
            fields.iter().chain(keys.iter().map(|key| key.field())).map(|field| field.name().clone()).collect();
        hidden.extend(
            ["window_start", "window_end"].into_iter().filter(|_| self.assigner.has_bounds()).map(String::from),
        );
        hidden.extend(self.can_refire().then(|| "firing".to_owned()));
        let (trigger, evictor, ending) = self.firing();
        Ok(Spec {
            aggregates: self.calls().iter().map(|call| call.bind(&input.schema, &hidden)).collect::<Result<_>>()?,
            setting: Setting {
                schema: input.schema.clone(),
                base: timing.map(|timing| timing.base.clone()),
                keys: fields,
                hidden,
                evicts: evictor.is_some(),
                wanted: wanted.clone(),
            },
            keys,
            codec,
            assignment: match &self.assigner {
                Assigner::Aligned(alignment) => Assignment::Aligned(alignment.bind(base)?),
                Assigner::Session(gap) => Assignment::Session(gap.ticks(base)?),
                Assigner::SessionBy(gaps) => Assignment::SessionBy(gaps.clone()),
                Assigner::Global | Assigner::Count { .. } | Assigner::Running => Assignment::Global,
            },
            lateness: self.allowed_lateness.ticks_ceil(base)?,
            trigger,
            ending,
            closes_on_purge: matches!(self.assigner, Assigner::Count { every: None, .. }),
            evictor,
            function: if let WindowFunction::User(function) = &self.function { Some(function.clone()) } else { None },
            time_column: timing
                .filter(|_| self.assigner.goes_by_rows())
                .and_then(|timing| timing.columns.first().cloned()),
            counts_firings: self.can_refire(),
            always_sorts: wanted.order,
            feeds_time: !wanted.only_shown || self.fill_empty,
            columns: Default::default(),
        })
    }
}

impl Step for WindowStep {
    fn describe(&self) -> String {
        let keys: Vec<_> = self.keys.iter().map(|(_, key)| key.to_string()).collect();
        let mut parts = Vec::from_iter((!keys.is_empty()).then(|| format!("key_by({})", keys.join(", "))));
        parts.extend(match &self.assigner {
            Assigner::Running => None,
            Assigner::Count { .. } => Some(self.assigner.to_string()),
            assigner => Some(format!("window{}({assigner})", if keys.is_empty() { "_all" } else { "" })),
        });
        parts
            .extend((!self.allowed_lateness.is_zero()).then(|| format!("allowed_lateness({})", self.allowed_lateness)));
        parts.extend(self.trigger.as_ref().map(|trigger| format!("trigger({trigger})")));
        parts.extend(self.evictor.as_ref().map(|evictor| format!("evictor({})", evictor.describe())));
        parts.extend(self.fill_empty.then(|| "fill_empty()".to_owned()));
        parts.push(match &self.function {
            WindowFunction::Aggregates(calls) => {
                format!("agg({})", calls.iter().map(Call::to_string).collect::<Vec<_>>().join(", "))
            }
            WindowFunction::User(function) => function.describe(),
        });
        parts.join(".")
    }

    fn store(&self) -> Option<&'static str> {
        Some(match (self.firing(), &self.function) {
            ((_, Some(_evictor), _), _) => "buffered rows",
            (_, WindowFunction::User(function)) if function.keeps_rows() => "buffered rows",
            ((None, ..), WindowFunction::Aggregates(_)) if matches!(self.assigner, Assigner::Aligned(_)) => {
                "shared slices"
            }
            _ => "per-window state",
        })
    }

    fn check(&self) -> Result<()> {
        if matches!(self.assigner, Assigner::Global) && self.trigger.is_none() {
            bail!(
                Plan,
                "the global window never ends, so it needs a trigger, such as .trigger(et.triggers.count(100))"
            );
        }
        if self.fill_empty && matches!(self.function, WindowFunction::User(_)) {
            bail!(
                Plan,
                "fill_empty() cannot tell what a Python function gives for no rows; use it with built-in aggregates"
            );
        }
        if let WindowFunction::User(function) = &self.function
            && self.assigner.merges()
            && !function.merges()
        {
            bail!(Plan, "sessions merge, so {} needs a method merge(a, b)", function.describe());
        }
        self.check_options()
    }

    fn bind(&self, inputs: &[Shape], wanted: &Needs) -> Result<Bound> {
        let (mut input, mut stages) = (inputs[0].clone(), Vec::new());
        if let (None, [only]) = (&input.timing, &EventTime::candidates(&inputs[0].schema)[..]) {
            Bound { shape: input, stages, .. } = EventTime::of(*only).bind(inputs, wanted)?;
        }
        self.check_input(&input)?;
        let spec = Arc::new(self.spec(&input, wanted)?);
        let schema = spec.schema(&spec.values());
        let mut names = HashSet::new();
        if let Some(field) = schema.fields().iter().find(|field| !names.insert(field.name())) {
            bail!(
                Plan,
                "two columns of the result would be called '{}'; name the aggregate, as in agg(total=et.sum(...)), or rename the key",
                field.name()
            );
        }
        let columns = Vec::from_iter(spec.added_time(&spec.values()).map(String::from));
        let mut timing = input.timing.map(|timing| Timing { columns, ..timing });
        stages.push(Box::new(WindowStage::new(spec.clone())?));
        if let (true, Assignment::Aligned(grid), Some(timing)) = (self.fill_empty, &spec.assignment, &mut timing) {
            stages.push(in_order(Fill::new(spec.clone(), grid.clone(), timing.progress == Progress::AtEnd)));
            timing.progress = Progress::AtEnd;
        }
        let bounds = spec.has_bounds().then(|| Bounds { start: "window_start".into(), end: "window_end".into() });
        let refires = self.can_refire() && !self.trigger.as_ref().is_some_and(Trigger::purges);
        Ok(Bound {
            stages,
            shape: Shape { schema: schema.clone(), timing, bounds, live: input.live, refires },
            learns_schema: spec.function.is_some(),
        })
    }

    fn needs(&self, _input: usize, _wanted: &Needs) -> Needs {
        let mut needs = Needs { all: self.calls_user(), ..Needs::default() };
        self.keys.iter().for_each(|(_, key)| key.needs(&mut needs, Usage::Key));
        self.calls().iter().for_each(|call| call.needs(&mut needs));
        needs
    }

    fn calls_user(&self) -> bool {
        matches!(self.function, WindowFunction::User(_))
            || matches!(self.assigner, Assigner::SessionBy(_))
            || self.on_late.is_some()
            || self.trigger.as_ref().is_some_and(Trigger::calls_user)
            || self.evictor.as_ref().is_some_and(|evictor| evictor.calls_user())
    }

    fn masks(&self, input: &Shape, _wanted: &Needs) -> Masks {
        let arguments = self.calls().iter().flat_map(|call| call.arguments.iter().chain(&call.filter));
        let plain = self.keys.iter().map(|(_, key)| key).chain(arguments).all(|expr| expr.as_column().is_some());
        match plain {
            _ if input.timing.is_none() || self.calls_user() => Masks::Refused,
            true => Masks::Cheap,
            false => Masks::Costly,
        }
    }

    fn is_order_sensitive(&self) -> bool {
        self.calls_user()
            || self.assigner.goes_by_rows()
            || self.can_refire()
            || self.evictor.is_some()
            || self.goes_by_arrival()
    }
}
