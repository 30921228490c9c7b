//! What a query, or a table in it, has come to so far.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use arrow_schema::DataType;

use super::scope::{Column, Scope, unused};
use crate::bail;
use crate::error::Result;
use crate::expr::{Expr, type_name};
use crate::flow::{Bounds, Progress, Shape};
use crate::plan::{Assigner, EventTime, Filter, Others, Plan, RestoreTime, Select, Step, TopN};
use crate::window::Alignment;

const MAX_STEPS: usize = 500;

/// The steps of one query. A step that is asked for twice, as by a repeated subquery, is built and run once.
#[derive(Clone, Default)]
pub(super) struct Steps(Rc<RefCell<Vec<Built>>>);

/// A step's inputs, its description, and its result.
type Built = (Vec<Plan>, String, Plan);

impl Steps {
    pub fn apply(&self, inputs: &[&Plan], step: impl Step) -> Result<Plan> {
        let (mut built, description) = (self.0.borrow_mut(), step.describe());
        let same = |others: &[Plan]| others.len() == inputs.len() && others.iter().zip(inputs).all(|(a, b)| a.is(b));
        let inputs: Vec<_> = inputs.iter().map(|&input| input.clone()).collect();
        let plan = Plan::step(Arc::new(step), inputs.clone())?;
        let columns = |plan: &Plan| plan.shape().map(|shape| shape.schema.clone());
        let known = built
            .iter()
            .find(|(others, text, known)| same(others) && *text == description && columns(known) == columns(&plan));
        if let Some((.., known)) = known {
            return Ok(known.clone());
        }
        if built.len() == MAX_STEPS {
            bail!(Plan, "a query may have {MAX_STEPS} steps; split it up");
        }
        built.push((inputs, description, plan.clone()));
        Ok(plan)
    }
}

#[derive(Clone)]
pub(super) struct Relation {
    pub steps: Steps,
    pub plan: Plan,
    pub shape: Shape,
    /// The plan may have more.
    pub columns: Vec<Column>,
    /// Set while each row belongs to a window, and has its last tick as its event time.
    pub windows: Option<Windows>,
    pub origin: Origin,
    /// What has been done to the rows since the origin.
    since: Vec<RowStep>,
}

#[derive(Clone)]
pub(super) struct Windows {
    /// The plan's columns that hold the bounds. A join has two of each.
    pub starts: Vec<String>,
    pub ends: Vec<String>,
    pub alignment: Option<Alignment>,
}

impl Windows {
    pub fn new(bounds: &Bounds, assigner: Option<&Assigner>) -> Self {
        let alignment = if let Some(Assigner::Aligned(alignment)) = assigner { Some(*alignment) } else { None };
        Self { starts: vec![bounds.start.clone()], ends: vec![bounds.end.clone()], alignment }
    }

    /// Whether `keys` tell one window from another.
    pub fn are_among(&self, keys: &[Expr]) -> bool {
        [&self.starts, &self.ends].iter().all(|bounds| keys.iter().any(|key| is_one_of(key, bounds)))
    }
}

pub(super) fn is_one_of(value: &Expr, columns: &[String]) -> bool {
    value.as_column().is_some_and(|name| columns.iter().any(|column| column == name))
}

/// A step that a later clause may swap for a cheaper one.
#[derive(Clone)]
pub(super) enum Origin {
    Other,
    /// A window table function. An aggregate over it needs no copy of each row for each window.
    Assigned(Assigned),
    /// `ROW_NUMBER` in windows. With a limit on the number, few rows need be kept.
    Ranked {
        input: Plan,
        step: TopN,
        newest_first: bool,
    },
}

#[derive(Clone)]
pub(super) struct Assigned {
    pub input: Plan,
    pub assigner: Assigner,
    pub partition_by: Vec<Expr>,
    pub bounds: Bounds,
    /// The column for `window_time`.
    pub time: String,
    /// The columns that held the event time of the input.
    pub input_times: Vec<String>,
}

impl Assigned {
    pub fn is_read_by(&self, value: &Expr) -> bool {
        value.reads(|name| [&self.bounds.start, &self.bounds.end, &self.time].iter().any(|added| *added == name))
    }
}

#[derive(Clone)]
enum RowStep {
    Filter(Expr),
    Compute(Vec<(String, Expr)>),
}

fn shape_of(plan: &Plan) -> Result<Shape> {
    let Some(shape) = plan.shape() else { bail!(Plan, "a table's columns are not known; give it a schema=") };
    Ok(shape.clone())
}

impl Relation {
    pub fn table(steps: &Steps, plan: Plan) -> Result<Self> {
        let shape = shape_of(&plan)?;
        Ok(Self {
            steps: steps.clone(),
            columns: shape.schema.fields().iter().map(|field| Column::new(field.name(), field.name())).collect(),
            windows: shape.bounds.as_ref().map(|bounds| Windows::new(bounds, None)),
            plan,
            shape,
            origin: Origin::Other,
            since: Vec::new(),
        })
    }

    pub fn scope(&self) -> Scope<'_> {
        Scope { columns: &self.columns, schema: &self.shape.schema }
    }

    /// `name`, or the like if the plan has such a column already.
    pub fn unused(&self, name: &str) -> String {
        unused(name, |name| {
            self.shape.schema.fields().iter().any(|field| field.name().to_lowercase() == name.to_lowercase())
        })
    }

    /// The columns that hold the event time.
    pub fn times(&self) -> &[String] {
        self.shape.timing.as_ref().map_or(&[], |timing| &timing.columns)
    }

    /// The same names for the columns of another plan.
    pub fn on(self, plan: Plan) -> Result<Self> {
        Ok(Self { shape: shape_of(&plan)?, plan, origin: Origin::Other, since: Vec::new(), ..self })
    }

    pub fn then(self, step: impl Step) -> Result<Self> {
        let plan = self.steps.apply(&[&self.plan], step)?;
        self.on(plan)
    }

    /// Applies a step that gives the rows another event time.
    pub fn retimed(self, step: impl Step) -> Result<Self> {
        Self { windows: None, ..self }.then(step)
    }

    fn row_step(mut self, step: RowStep) -> Result<Self> {
        self.plan = match step.clone() {
            RowStep::Filter(predicate) => self.steps.apply(&[&self.plan], Filter { predicate })?,
            RowStep::Compute(columns) => self.steps.apply(&[&self.plan], Select { columns, others: Others::ALL })?,
        };
        self.shape = shape_of(&self.plan)?;
        self.since.push(step);
        Ok(self)
    }

    pub fn filter(self, predicate: Expr) -> Result<Self> {
        self.row_step(RowStep::Filter(predicate))
    }

    /// Makes `items` the columns. Only those that are more than a new name cost a step.
    pub fn project(mut self, items: Vec<(String, Expr)>) -> Result<Self> {
        let mut computed: Vec<(String, Expr)> = Vec::new();
        let mut source = |name: &str, value: Expr| {
            value.as_column().map(String::from).unwrap_or_else(|| {
                let taken = |name: &str| self.unused(name) != name || computed.iter().any(|(other, _)| other == name);
                let source = unused(name, taken);
                computed.push((source.clone(), value));
                source
            })
        };
        self.columns = items.into_iter().map(|(name, value)| Column::new(&name, source(&name, value))).collect();
        if computed.is_empty() { Ok(self) } else { self.row_step(RowStep::Compute(computed)) }
    }

    /// The same, with `plan` in the place of the origin.
    pub fn redo_on(&self, plan: Plan) -> Result<Self> {
        self.since.iter().cloned().try_fold(self.clone().on(plan)?, Self::row_step)
    }

    /// Whether `test` holds for anything that has been computed since the origin.
    pub fn has_computed(&self, test: impl Fn(&Expr) -> bool) -> bool {
        self.since.iter().any(|step| match step {
            RowStep::Filter(predicate) => test(predicate),
            RowStep::Compute(columns) => columns.iter().any(|(_, value)| test(value)),
        })
    }

    /// The same, with `time` as the event time. Where no watermark is declared, any timestamp column can be.
    pub fn timed_by(self, time: &Expr) -> Result<Self> {
        if is_one_of(time, self.times()) {
            return Ok(self);
        }
        let kind = time.bind(&self.shape.schema)?.field().data_type().clone();
        let is_time = matches!(kind, DataType::Timestamp(..) | DataType::Date32 | DataType::Date64);
        let progress = self.shape.timing.as_ref().map(|timing| timing.progress);
        match (time.as_column(), &self.origin) {
            (Some(column), Origin::Assigned(Assigned { assigner: Assigner::Aligned(_), input_times, .. }))
                if is_one_of(time, input_times) =>
            {
                self.retimed(RestoreTime { column: column.into() })
            }
            (Some(column), _) if is_time && matches!(progress, None | Some(Progress::AtEnd)) => {
                self.retimed(EventTime::of(column))
            }
            _ => {
                let shown = |source: &str| {
                    self.columns.iter().find(|column| column.source == source).map(|column| column.name.clone())
                };
                let name = time.as_column().and_then(shown).unwrap_or_else(|| time.to_string());
                match self.times().iter().find_map(|source| shown(source)) {
                    Some(attribute) => bail!(Plan, "{name} is not the table's time attribute; use {attribute}"),
                    None if is_time && time.as_column().is_none() => {
                        bail!(Plan, "a window needs a column, not {name}; compute it in a subquery")
                    }
                    None if is_time => bail!(
                        Plan,
                        "{name} is not a time attribute; select the event time too, which after a window is \
                         window_time or TUMBLE_ROWTIME(...)"
                    ),
                    None => bail!(
                        Plan,
                        "{name} is {}, not a time; make it one with with_event_time(\"{name}\", unit=...)",
                        type_name(&kind)
                    ),
                }
            }
        }
    }

    /// The plan with just the query's columns, under `names`.
    pub fn finish(&self, names: &[String]) -> Result<Plan> {
        let columns = names.iter().cloned().zip(self.columns.iter().map(|column| Expr::column(&column.source)));
        self.steps.apply(&[&self.plan], Select { columns: columns.collect(), others: Others::None })
    }

    /// The columns' names, with repeats numbered.
    pub fn names(&self) -> Vec<String> {
        self.columns.iter().fold(Vec::new(), |mut names: Vec<String>, column| {
            names.push(unused(&column.name, |name| names.iter().any(|other| other == name)));
            names
        })
    }
}
