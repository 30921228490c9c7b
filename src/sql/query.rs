//! A whole query: its tables, `WITH` and `UNION ALL`.

use arrow_cast::display::array_value_to_string;
use sqlparser::ast::{self, SetExpr, SetOperator, SetQuantifier};

use super::relation::{Relation, Steps};
use super::text::{Params, Place, Text};
use crate::error::Result;
use crate::plan::{Plan, Union};
use crate::runtime::deferred;

/// The plan for `text` over `tables`. If the columns of one are not known yet, only the syntax is checked at once.
pub fn query(text: &str, params: Params, tables: Vec<(String, Plan)>) -> Result<Plan> {
    let text = Text::new(text, params);
    let query = text.parse(|parser| parser.parse_query())?;
    let offered: Vec<_> = tables.iter().map(|(name, _)| name.clone()).collect();
    let (names, plans): (Vec<_>, Vec<_>) = tables.into_iter().filter(|(name, _)| text.mentions(name)).unzip();
    let is_shaped = plans.iter().all(Plan::is_always_shaped);
    let outline = (!is_shaped).then(|| describe(&text, &names).map(|line| (line, text.needs()))).transpose()?;
    let expand = move |plans: Vec<Plan>| {
        let steps = Steps::default();
        let tables = names.iter().zip(plans).map(|(name, plan)| Ok((name.clone(), Relation::table(&steps, plan)?)));
        let mut planner = Planner { text: &text, tables: tables.collect::<Result<_>>()?, offered: &offered };
        let result = planner.query(&query)?;
        result.finish(&result.names())
    };
    match outline {
        None => expand(plans),
        Some((description, needs)) => deferred(description, plans, needs, expand),
    }
}

/// The query on one line, with everything that decides its results.
fn describe(text: &Text, tables: &[String]) -> Result<String> {
    let mut parts = vec![text.on_one_line(), format!("tables={tables:?}")];
    for (name, values) in &text.params {
        let values = (0..values.len()).map(|index| array_value_to_string(values, index));
        parts.push(format!("{name}={:?}", values.collect::<Result<Vec<_>, _>>()?));
    }
    Ok(format!("sql({})", parts.join(", ")))
}

pub(super) struct Planner<'a> {
    pub text: &'a Text,
    /// Those that were given, then those of each enclosing `WITH`.
    pub tables: Vec<(String, Relation)>,
    /// The names of all that were given, used or not.
    pub offered: &'a [String],
}

impl Planner<'_> {
    /// Raises for the first of `clauses` that is present.
    pub fn refuse(&self, place: &impl Place, clauses: &[(bool, &str)]) -> Result<()> {
        match clauses.iter().find(|(present, _)| *present) {
            Some((_, clause)) => Err(self.text.error(place, format!("{clause} is not supported"))),
            None => Ok(()),
        }
    }

    pub fn query(&mut self, query: &ast::Query) -> Result<Relation> {
        self.check_query(query)?;
        let outer = self.tables.len();
        for cte in query.with.iter().flat_map(|with| &with.cte_tables) {
            self.refuse(&cte.alias.name, &[(cte.from.is_some() || cte.materialized.is_some(), "this form of WITH")])?;
            let relation = self.query(&cte.query)?;
            self.tables.push((cte.alias.name.value.clone(), self.aliased(relation, Some(&cte.alias))?));
        }
        let result = self.body(&query.body);
        self.tables.truncate(outer);
        self.text.at(query, result)
    }

    pub fn check_query(&self, query: &ast::Query) -> Result<()> {
        let ast::Query {
            with,
            body: _,
            order_by,
            limit_clause,
            fetch,
            locks,
            for_clause,
            settings,
            format_clause,
            pipe_operators,
        } = query;
        if order_by.is_some() || limit_clause.is_some() || fetch.is_some() {
            let clauses = if order_by.is_some() { &["ORDER"][..] } else { &["LIMIT", "FETCH", "OFFSET"] };
            let message = "a stream has no ORDER BY or LIMIT, as results come when their windows close; sort what \
                           collect() gives, or keep the first rows of each window with ROW_NUMBER()";
            return Err(self.text.error(&self.text.clause_after(query, clauses), message));
        }
        let other = settings.is_some() || format_clause.is_some() || !pipe_operators.is_empty();
        self.refuse(
            query,
            &[
                (with.as_ref().is_some_and(|with| with.recursive), "WITH RECURSIVE"),
                (!locks.is_empty() || for_clause.is_some(), "FOR"),
                (other, "what follows this query"),
            ],
        )
    }

    fn body(&mut self, body: &SetExpr) -> Result<Relation> {
        let (mut parts, mut rest) = (Vec::new(), vec![body]);
        while let Some(part) = rest.pop() {
            match part {
                SetExpr::Select(select) => parts.push((part, self.select(select)?)),
                SetExpr::Query(query) => parts.push((part, self.query(query)?)),
                SetExpr::SetOperation { op: SetOperator::Union, set_quantifier: SetQuantifier::All, left, right } => {
                    rest.extend([&**right, left]);
                }
                SetExpr::SetOperation { .. } => {
                    return Err(self.text.error(part, "queries can only be combined by UNION ALL"));
                }
                _ => {
                    return Err(self
                        .text
                        .error(part, "a query must be a SELECT; write its results with write_csv() or the like"));
                }
            }
        }
        let first = &parts[0].1;
        if parts.len() == 1 {
            return Ok(first.clone());
        }
        let names = first.names();
        if let Some((part, other)) = parts.iter().find(|(_, other)| other.columns.len() != names.len()) {
            let message = format!(
                "this has {} columns, but the first query of UNION ALL has {}",
                other.columns.len(),
                names.len()
            );
            return Err(self.text.error(*part, message));
        }
        let plans = parts.iter().map(|(_, part)| part.finish(&names)).collect::<Result<Vec<_>>>()?;
        Relation::table(&first.steps, first.steps.apply(&plans.iter().collect::<Vec<_>>(), Union)?)
    }
}
