//! `FROM` with its joins, and `WHERE`, whose subqueries are joins too.

use arrow_schema::Schema;
use sqlparser::ast::{self, JoinConstraint, JoinOperator};

use super::literal::truth;
use super::lower::{Lowering, shortened};
use super::query::Planner;
use super::relation::{Relation, Windows, is_one_of};
use super::scope::{Column, Reach, Scope, unused};
use super::select::{Item, all_of, conjuncts};
use crate::bail;
use crate::error::Result;
use crate::expr::Expr;
use crate::operator::JoinKind;
use crate::plan::{Closed, Join, JoinKey, Others, Select};

impl Planner<'_> {
    pub fn filtered_tables(&mut self, from: &[ast::TableWithJoins], conditions: Vec<&ast::Expr>) -> Result<Relation> {
        let (tests, mut plain): (Vec<_>, Vec<_>) =
            conditions.into_iter().partition(|condition| Test::of(condition).is_some());
        let mut relation = self.joins(&from[0])?;
        match &from[1..] {
            [] => {}
            [other] => {
                let sides = Sides::new(relation, self.joins(other)?)?;
                let conditions = sides.lower(self, &sides.columns(), &std::mem::take(&mut plain))?;
                relation = sides.join(JoinKind::Inner, conditions)?;
            }
            _ => bail!(Plan, "join more than two tables with JOIN ... ON"),
        }
        let mut lowering = Lowering::new(self.text, Some(relation.scope()), Some("in WHERE; use HAVING or QUALIFY"));
        let plain =
            plain.into_iter().map(|condition| Item::condition(&mut lowering, condition)).collect::<Result<_>>()?;
        relation = self.filter(relation, plain)?;
        for (condition, test) in tests.into_iter().filter_map(|condition| Some((condition, Test::of(condition)?))) {
            let tested = self.tested(relation, &test);
            relation = self.text.at(condition, tested)?;
        }
        Ok(relation)
    }

    pub fn joins(&mut self, tables: &ast::TableWithJoins) -> Result<Relation> {
        let mut left = self.table(&tables.relation)?;
        for join in &tables.joins {
            let (kind, constraint) = match &join.join_operator {
                _ if join.global => bail!(Plan, "GLOBAL JOIN is not supported"),
                JoinOperator::Join(on) | JoinOperator::Inner(on) => (JoinKind::Inner, on),
                JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => (JoinKind::Left, on),
                JoinOperator::Right(on) | JoinOperator::RightOuter(on) => (JoinKind::Right, on),
                JoinOperator::FullOuter(on) => (JoinKind::Full, on),
                _ => bail!(Plan, "a join is INNER, LEFT, RIGHT or FULL, not {}", shortened(join)),
            };
            let right = self.table(&join.relation)?;
            left = match constraint {
                JoinConstraint::On(condition) => {
                    let sides = self.text.at(condition, Sides::new(left, right))?;
                    let conditions = sides.lower(self, &sides.columns(), &conjuncts(Some(condition)))?;
                    self.text.at(condition, sides.join(kind, conditions))?
                }
                JoinConstraint::Using(names) => {
                    self.text.at(&names[0], Sides::new(left, right).and_then(|sides| sides.using(kind, names)))?
                }
                _ => bail!(Plan, "a join needs ON or USING"),
            };
        }
        Ok(left)
    }

    /// The rows of `outer` that pass `test`.
    fn tested(&mut self, outer: Relation, test: &Test) -> Result<Relation> {
        self.check_query(test.query)?;
        let is_grouped = |select: &ast::Select| !matches!(&select.group_by, ast::GroupByExpr::Expressions(keys, _) if keys.is_empty());
        let select = match &*test.query.body {
            ast::SetExpr::Select(select)
                if test.query.with.is_none()
                    && select.from.len() == 1
                    && !is_grouped(select)
                    && select.having.is_none()
                    && select.qualify.is_none() =>
            {
                select
            }
            _ => bail!(Plan, "this subquery may only have SELECT, FROM one table and WHERE; put the rest in its FROM"),
        };
        self.check_select(select)?;
        let sides = Sides::new(outer, self.joins(&select.from[0])?)?;
        let outer = sides.left.columns.iter().map(|column| Column { reach: Reach::Outer, ..column.clone() });
        let columns: Vec<_> = sides.right.columns.iter().cloned().chain(outer).collect();
        let conditions = sides.lower(self, &columns, &conjuncts(select.selection.as_ref()))?;
        let lower = |columns, value| {
            Lowering::new(self.text, Some(Scope { columns, schema: &sides.schema }), Some("in this subquery"))
                .lower(value)
        };
        let selected = select.projection.iter().map(|item| match item {
            ast::SelectItem::UnnamedExpr(value) | ast::SelectItem::ExprWithAlias { expr: value, .. } => {
                lower(&columns, value).map(Some)
            }
            _ => Ok(None),
        });
        let mut matches = match (test.value, &selected.collect::<Result<Vec<_>>>()?[..]) {
            (None, _) => vec![None],
            (Some(value), [Some(selected)]) => {
                let value = lower(&sides.left.columns, value)?;
                let is_null =
                    |value: &Expr| Expr::call("=", vec![Expr::call("IS NULL", vec![value.clone()])?, truth(true)]);
                // A null on either side might be equal, so it fails NOT IN too.
                vec![
                    Some(Expr::call("=", vec![value.clone(), selected.clone()])?),
                    Some(is_null(&value)?),
                    Some(is_null(selected)?),
                ]
            }
            _ => bail!(Plan, "the subquery of IN selects one value"),
        };
        matches.truncate(if test.negated { 3 } else { 1 });
        let kind = if test.negated { JoinKind::Anti } else { JoinKind::Semi };
        let sides = matches.into_iter().try_fold(sides, |sides, extra| -> Result<_> {
            Ok(Sides { left: sides.join(kind, conditions.iter().cloned().chain(extra).collect())?, ..sides })
        });
        Ok(sides?.left)
    }
}

/// `EXISTS (query)`, or `value IN (query)`.
struct Test<'a> {
    value: Option<&'a ast::Expr>,
    query: &'a ast::Query,
    negated: bool,
}

impl<'a> Test<'a> {
    fn of(condition: &'a ast::Expr) -> Option<Self> {
        match condition {
            ast::Expr::Exists { subquery, negated } => Some(Self { value: None, query: subquery, negated: *negated }),
            ast::Expr::In { expr, target: ast::InTarget::Subquery(query), negated, global: false } => {
                Some(Self { value: Some(expr), query, negated: *negated })
            }
            _ => None,
        }
    }
}

/// Two windowed tables whose plans share no column name.
struct Sides {
    left: Relation,
    right: Relation,
    windows: [Windows; 2],
    schema: Schema,
}

impl Sides {
    fn new(left: Relation, right: Relation) -> Result<Self> {
        let (Some(left_windows), Some(mut right_windows)) = (left.windows.clone(), right.windows.clone()) else {
            bail!(
                Plan,
                "only rows in windows can be joined; select each side from a window table function such as TUMBLE"
            );
        };
        let (left, mut right) =
            (left.without_closed(Closed::DroppedIfPaced)?, right.without_closed(Closed::DroppedIfPaced)?);
        let mut columns: Vec<(String, Expr)> = Vec::new();
        for field in right.shape.schema.fields() {
            let name = unused(field.name(), |name| {
                left.unused(name) != name || columns.iter().any(|(other, _)| other == name)
            });
            columns.push((name, Expr::column(field.name())));
        }
        let sources = right.columns.iter_mut().map(|column| &mut column.source);
        for source in sources.chain(&mut right_windows.starts).chain(&mut right_windows.ends) {
            if let Some((name, _)) = columns.iter().find(|(_, old)| old.as_column() == Some(source)) {
                source.clone_from(name);
            }
        }
        let right = right.then(Select { columns, others: Others::None })?;
        let fields: Vec<_> = left.shape.schema.fields().iter().chain(right.shape.schema.fields()).cloned().collect();
        Ok(Self { left, right, windows: [left_windows, right_windows], schema: Schema::new(fields) })
    }

    fn columns(&self) -> Vec<Column> {
        [&self.left.columns[..], &self.right.columns].concat()
    }

    fn lower(&self, planner: &Planner, columns: &[Column], conditions: &[&ast::Expr]) -> Result<Vec<Expr>> {
        let mut lowering =
            Lowering::new(planner.text, Some(Scope { columns, schema: &self.schema }), Some("in a join's condition"));
        let lower = |&condition: &&ast::Expr| {
            let value = lowering.lower(condition)?;
            planner.text.at(condition, value.bind(&self.schema).and_then(|value| value.condition()))?;
            Ok(value)
        };
        conditions.iter().map(lower).collect()
    }

    /// `condition` as a key, if it equates something of one side with something of the other.
    fn key(&self, condition: &Expr) -> Option<JoinKey> {
        let Expr::Call(function, operands) = condition else { return None };
        let ("=" | "IS NOT DISTINCT FROM", [a, b]) = (function.name, &operands[..]) else { return None };
        let is_of = |side: &Relation, value: &Expr| !value.reads(|name| side.shape.schema.index_of(name).is_err());
        let [left, right] =
            [[a, b], [b, a]].into_iter().find(|[left, right]| is_of(&self.left, left) && is_of(&self.right, right))?;
        Some(JoinKey { values: [left.clone(), right.clone()], nulls_match: function.name != "=" })
    }

    fn join(&self, kind: JoinKind, mut conditions: Vec<Expr>) -> Result<Relation> {
        let mut keys: Vec<_> = conditions.iter().filter_map(|condition| self.key(condition)).collect();
        conditions.retain(|condition| self.key(condition).is_none());
        let [left, right] = &self.windows;
        let starts =
            |key: &JoinKey| is_one_of(&key.values[0], &left.starts) && is_one_of(&key.values[1], &right.starts);
        let ends = |key: &JoinKey| is_one_of(&key.values[0], &left.ends) && is_one_of(&key.values[1], &right.ends);
        if !keys.iter().any(starts) || !keys.iter().any(ends) {
            bail!(
                Plan,
                "a join must equate both bounds, as in ON a.window_start = b.window_start AND a.window_end = b.window_end"
            );
        }
        // Rows are paired by their windows' ends, and windows of one kind that end together start together.
        let zones = [&self.left, &self.right].map(|side| side.shape.timing.as_ref().map(|timing| &timing.base.zone));
        let alike = left.alignment.is_some() && left.alignment == right.alignment && zones[0] == zones[1];
        keys.retain(|key| !(ends(key) || (alike && starts(key))));
        let step = Join { kind, keys, condition: all_of(conditions)? };
        let mut joined = self.left.clone().on(self.left.steps.apply(&[&self.left.plan, &self.right.plan], step)?)?;
        if !matches!(kind, JoinKind::Semi | JoinKind::Anti) {
            joined.columns = self.columns();
        }
        joined.windows = match kind {
            JoinKind::Inner => Some(Windows {
                starts: [&left.starts[..], &right.starts].concat(),
                ends: [&left.ends[..], &right.ends].concat(),
                alignment: left.alignment,
            }),
            JoinKind::Left | JoinKind::Semi | JoinKind::Anti => Some(left.clone()),
            JoinKind::Right => Some(right.clone()),
            JoinKind::Full => None,
        };
        Ok(joined)
    }

    /// The columns of `USING` come first, and once.
    fn using(self, kind: JoinKind, names: &[ast::ObjectName]) -> Result<Relation> {
        let (mut conditions, mut shared) = (Vec::new(), Vec::new());
        for name in names.iter().map(|name| name.to_string().replace('`', "")) {
            let value = |side: &Relation| side.scope().find(None, &name).map(|column| Expr::column(&column.source));
            let pair = vec![value(&self.left)?, value(&self.right)?];
            shared.push(match kind {
                JoinKind::Full => (name, Expr::call("COALESCE", pair.clone())?),
                _ => (name, pair[usize::from(kind == JoinKind::Right)].clone()),
            });
            conditions.push(Expr::call("=", pair)?);
        }
        let is_shared = |column: &Column| conditions.iter().any(|equal| equal.reads(|name| name == column.source));
        let hide =
            |column: Column| if is_shared(&column) { Column { reach: Reach::Qualified, ..column } } else { column };
        let others: Vec<_> = self.columns().into_iter().map(hide).collect();
        let mut joined = self.join(kind, conditions)?.project(shared)?;
        joined.columns.extend(others);
        Ok(joined)
    }
}
