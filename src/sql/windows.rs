//! `TUMBLE`, `HOP`, `CUMULATE` and `SESSION`: their arguments, and what they make as table functions.

use sqlparser::ast::{self, FunctionArg, FunctionArgExpr};

use super::calls::{name_of, plain_arguments, unnamed};
use super::dialect::TableArgument;
use super::literal::constant_span;
use super::lower::{Lowering, shortened};
use super::query::Planner;
use super::relation::{Assigned, Origin, Relation, Windows};
use super::scope::{Column, Reach};
use crate::aggregate::{Call, Function};
use crate::bail;
use crate::error::{Result, nearest};
use crate::expr::Expr;
use crate::flow::Bounds;
use crate::plan::{Assign, Assigner, Closed, ShowTime, Unnest, WindowFunction, WindowStep};
use crate::time::Span;
use crate::window::Alignment;

/// Each window's intervals, in order. Only `OFFSET` may be left out.
const INTERVALS: [(&str, &[&str]); 4] = [
    ("TUMBLE", &["SIZE", "OFFSET"]),
    ("HOP", &["SLIDE", "SIZE", "OFFSET"]),
    ("CUMULATE", &["STEP", "SIZE", "OFFSET"]),
    ("SESSION", &["GAP"]),
];

/// The window called `name` with these intervals.
pub(super) fn assigner(name: &str, intervals: &[Span]) -> Result<Assigner> {
    let offset = |rest: &[Span]| rest.first().copied().unwrap_or_default();
    let assigner = match (name, intervals) {
        ("TUMBLE", &[size, ref rest @ ..]) if rest.len() <= 1 => {
            Assigner::Aligned(Alignment::Tumbling { size, offset: offset(rest) })
        }
        ("HOP", &[every, size, ref rest @ ..]) if rest.len() <= 1 => {
            Assigner::Aligned(Alignment::Sliding { size, every, offset: offset(rest) })
        }
        ("CUMULATE", &[every, size, ref rest @ ..]) if rest.len() <= 1 => {
            Assigner::Aligned(Alignment::Cumulating { size, every, offset: offset(rest) })
        }
        ("SESSION", &[gap]) => Assigner::Session(gap),
        _ => {
            let wanted = INTERVALS.iter().find(|(known, _)| *known == name).map_or(&[][..], |(_, wanted)| wanted);
            let wanted = wanted.join(", ").to_lowercase().replace(", offset", ", and an offset if you like");
            bail!(Plan, "after the time, {name} takes these intervals: {wanted}")
        }
    };
    assigner.check()?;
    Ok(assigner)
}

/// The arguments of a table function in the order of `parameters`, however they were given.
fn in_order<'a>(name: &str, parameters: &[&str], arguments: &'a [FunctionArg]) -> Result<Vec<&'a ast::Expr>> {
    let mut values = vec![None; parameters.len()];
    for (position, argument) in arguments.iter().enumerate() {
        let (index, value) = match argument {
            FunctionArg::Named { name: parameter, arg: FunctionArgExpr::Expr(value), .. } => {
                (parameters.iter().position(|known| known.eq_ignore_ascii_case(&parameter.value)), value)
            }
            _ => (Some(position), unnamed(std::slice::from_ref(argument))?[0]),
        };
        match index.and_then(|index| values.get_mut(index)) {
            Some(place @ None) => *place = Some(value),
            _ => {
                bail!(Plan, "{name} takes {} once each, so {} is too much", parameters.join(", "), shortened(argument))
            }
        }
    }
    match parameters.iter().zip(&values).find(|(parameter, value)| value.is_none() && **parameter != "OFFSET") {
        Some((missing, _)) => bail!(Plan, "{name} takes {}, and {missing} is missing", parameters.join(", ")),
        None => Ok(values.into_iter().flatten().collect()),
    }
}

impl Planner<'_> {
    pub fn table_function(&mut self, name: &ast::ObjectName, arguments: &[FunctionArg]) -> Result<Relation> {
        let relation = self.window_table(&name_of(name), arguments);
        self.text.at(name, relation)
    }

    fn window_table(&mut self, name: &str, arguments: &[FunctionArg]) -> Result<Relation> {
        let Some((_, intervals)) = INTERVALS.iter().find(|(known, _)| *known == name) else {
            let near = nearest(name, INTERVALS.map(|(known, _)| known)).map(|near| format!(" Did you mean {near}?"));
            bail!(Plan, "{name} is not TUMBLE, HOP, CUMULATE or SESSION.{}", near.unwrap_or_default());
        };
        let arguments = in_order(name, &[&["DATA", "TIMECOL"], *intervals].concat(), arguments)?;
        let TableArgument { table, partition_by } = TableArgument::of(arguments[0]);
        let input = match table {
            ast::Expr::Identifier(table) => self.text.at(table, self.named([table].into_iter()))?,
            ast::Expr::CompoundIdentifier(parts) => self.text.at(table, self.named(parts.iter()))?,
            ast::Expr::Subquery(query) => self.query(query)?,
            _ => return Err(self.text.error(table, format!("{name} first takes TABLE and a name, or a subquery"))),
        };
        if let [key, ..] = partition_by
            && name != "SESSION"
        {
            return Err(self.text.error(key, "only SESSION takes PARTITION BY; name the keys in GROUP BY"));
        }
        let column = match arguments[1] {
            ast::Expr::Function(function) if name_of(&function.name) == "DESCRIPTOR" => {
                unnamed(plain_arguments(function)?)?
            }
            _ => Vec::new(),
        };
        let [column] = column[..] else {
            return Err(self.text.error(arguments[1], "name the time column as DESCRIPTOR(column)"));
        };
        let mut lowering = Lowering::new(self.text, Some(input.scope()), Some("in a table function"));
        let (time, partition_by) = (lowering.lower(column)?, lowering.lower_all(partition_by)?);
        let intervals =
            arguments[2..].iter().map(|&interval| self.text.at(interval, constant_span(&lowering.lower(interval)?)));
        let assigner = assigner(name, &intervals.collect::<Result<Vec<_>>>()?)?;
        self.text.at(column, input.timed_by(&time))?.assigned(assigner, partition_by)
    }
}

impl Relation {
    /// Each row with the bounds of its windows. They replace those of earlier windows.
    fn assigned(mut self, assigner: Assigner, partition_by: Vec<Expr>) -> Result<Self> {
        const ADDED: [&str; 3] = ["window_start", "window_end", "window_time"];
        let [start, end, time] = ADDED.map(|name| self.unused(name));
        self.columns.retain(|column| !ADDED.contains(&column.name.as_str()) && column.reach == Reach::Plain);
        let (input, input_times) = (self.plan.clone(), self.times().to_vec());
        let added = ADDED
            .iter()
            .zip([&start, &end, &time])
            .map(|(name, source)| Column::new(*name, source))
            .collect::<Vec<_>>();
        let assigned = Assigned { input, assigner, partition_by, bounds: Bounds { start, end }, time, input_times };
        let mut relation = self.with_bounds(&assigned, Closed::Kept)?;
        relation.columns.extend(added);
        relation.windows = Some(Windows::new(&assigned.bounds, Some(&assigned.assigner)));
        relation.origin = Origin::Assigned(assigned);
        Ok(relation)
    }

    fn with_bounds(self, assigned: &Assigned, closed: Closed) -> Result<Self> {
        let bounds = assigned.bounds.clone();
        let bounded = if let Assigner::Aligned(alignment) = assigned.assigner {
            self.then(Assign { alignment, bounds, closed })?
        } else {
            // A session's bounds are known only when it closes, so the window collects its rows until then.
            let fields = self.shape.schema.fields().iter().map(|field| field.name());
            let shown = fields.filter(|&field| self.columns.iter().any(|column| column.source == *field));
            let rows =
                Call::new("rows", Function::CollectList, vec![Expr::call("ROW", shown.map(Expr::column).collect())?]);
            let keys = assigned.partition_by.iter().zip(0..).map(|(key, index)| (format!("key{index}"), key.clone()));
            let window =
                WindowStep::new(keys.collect(), assigned.assigner.clone(), WindowFunction::Aggregates(vec![rows]));
            self.then(window)?.then(Unnest { column: "rows".into(), bounds })?
        };
        bounded.then(ShowTime { name: assigned.time.clone() })
    }

    /// If the rows come from a table function, and nothing has used their windows yet: the same without the windows.
    pub fn unassigned(&self) -> Result<Option<(Self, &Assigned)>> {
        match &self.origin {
            Origin::Assigned(assigned) if !self.has_computed(|value| assigned.is_read_by(value)) => {
                Ok(Some((self.redo_on(assigned.input.clone())?, assigned)))
            }
            _ => Ok(None),
        }
    }

    /// The same, for a step that waits for each window's end. A row that some window takes is not late for it.
    pub fn without_closed(self, closed: Closed) -> Result<Self> {
        match (&self.origin, self.unassigned()?) {
            (Origin::Assigned(Assigned { assigner: Assigner::Aligned(_), .. }), Some((rows, assigned))) => {
                rows.with_bounds(assigned, closed)
            }
            (Origin::Assigned(assigned @ Assigned { assigner: Assigner::Aligned(_), .. }), None) => {
                self.redo_on(self.clone().on(assigned.input.clone())?.with_bounds(assigned, closed)?.plan)
            }
            _ => Ok(self),
        }
    }
}
