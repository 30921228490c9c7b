//! One `SELECT`, clause by clause.

use sqlparser::ast::{self, BinaryOperator, SelectItem, SelectItemQualifiedWildcardKind, WildcardAdditionalOptions};
use sqlparser::tokenizer::Location;

use super::calls::{Found, Special};
use super::grouping_sets::GroupBy;
use super::lower::{Lowering, operands, shortened};
use super::query::Planner;
use super::relation::Relation;
use super::text::Place;
use crate::bail;
use crate::error::Result;
use crate::expr::Expr;
use crate::plan::ProcessingTime;

/// An expression of the select list, or a condition.
pub(super) struct Item {
    pub name: String,
    pub value: Expr,
    pub place: Location,
}

impl Item {
    pub fn condition(lowering: &mut Lowering, written: &ast::Expr) -> Result<Self> {
        Ok(Self { name: String::new(), value: lowering.lower(written)?, place: written.place() })
    }
}

/// The conditions that `AND` joins.
pub(super) fn conjuncts(condition: Option<&ast::Expr>) -> Vec<&ast::Expr> {
    condition.map_or_else(Vec::new, |condition| operands(condition, &BinaryOperator::And))
}

fn conditions(lowering: &mut Lowering, condition: Option<&ast::Expr>) -> Result<Vec<Item>> {
    conjuncts(condition).into_iter().map(|part| Item::condition(lowering, part)).collect()
}

impl Planner<'_> {
    pub fn select(&mut self, select: &ast::Select) -> Result<Relation> {
        self.check_select(select)?;
        let relation = self.clauses(select);
        self.text.at(&select.select_token.0.span.start, relation)
    }

    pub fn check_select(&self, select: &ast::Select) -> Result<()> {
        // Named in full, so that a clause that a later parser adds cannot be overlooked.
        let ast::Select {
            select_token,
            optimizer_hints: _,
            distinct,
            select_modifiers,
            top,
            top_before_distinct: _,
            projection: _,
            exclude,
            into,
            from,
            lateral_views,
            prewhere,
            selection: _,
            connect_by,
            group_by: _,
            cluster_by,
            distribute_by,
            sort_by,
            having: _,
            named_window: _,
            qualify: _,
            window_before_qualify: _,
            value_table_mode,
            flavor: _,
        } = select;
        let sorted = !cluster_by.is_empty() || !distribute_by.is_empty() || !sort_by.is_empty();
        let other = select_modifiers.is_some() || exclude.is_some() || prewhere.is_some() || value_table_mode.is_some();
        let clauses = [
            (from.is_empty(), "SELECT without FROM"),
            (matches!(distinct, Some(ast::Distinct::On(_))), "DISTINCT ON"),
            (top.is_some(), "TOP"),
            (into.is_some(), "INTO"),
            (!lateral_views.is_empty(), "LATERAL VIEW"),
            (!connect_by.is_empty(), "CONNECT BY"),
            (sorted, "CLUSTER, DISTRIBUTE or SORT BY"),
            (other, "this form of SELECT"),
        ];
        self.refuse(&select_token.0.span.start, &clauses)
    }

    fn clauses(&mut self, select: &ast::Select) -> Result<Relation> {
        let mut relation = self.filtered_tables(&select.from, conjuncts(select.selection.as_ref()))?;
        let mut lowering = Lowering::new(self.text, Some(relation.scope()), None);
        (lowering.windows, lowering.may_stamp) = (&select.named_window, true);
        let mut items = self.items(&mut lowering, &relation, &select.projection)?;
        let mut having = conditions(&mut lowering, select.having.as_ref())?;
        lowering.aliases = items.iter().map(|item| (item.name.clone(), item.value.clone())).collect();
        let mut qualify = conditions(&mut lowering, select.qualify.as_ref())?;
        (lowering.aliases, lowering.forbidden) = (Vec::new(), Some("in GROUP BY"));
        let group_by = GroupBy::read(&mut lowering, &select.group_by)?;
        let mut found = lowering.found;

        if let Some(index) = found.iter().position(|found| found.call == Special::ProcessingTime) {
            relation = relation.retimed(ProcessingTime { name: found.remove(index).name })?;
        }
        let is_over = |found: &Found| matches!(found.call, Special::Over(..));
        if group_by.is_some() || !having.is_empty() || !found.iter().all(is_over) {
            let items = items.iter_mut().chain(&mut having).chain(&mut qualify);
            relation = self.group(relation, &group_by.unwrap_or_default(), &mut found, items)?;
        }
        relation = self.filter(relation, having)?;
        relation = self.over(relation, found.into_iter().filter(is_over).collect())?;
        relation = self.filter(relation, qualify)?;
        for item in &items {
            self.text.at(&item.place, item.value.bind(&relation.shape.schema))?;
        }
        if select.distinct == Some(ast::Distinct::Distinct) {
            relation = relation.project(items.iter().map(|item| (item.name.clone(), item.value.clone())).collect())?;
            items
                .iter_mut()
                .zip(&relation.columns)
                .for_each(|(item, column)| item.value = Expr::column(&column.source));
            let group_by = GroupBy { sets: vec![items.iter().map(|item| item.value.clone()).collect()], window: None };
            relation = self.group(relation, &group_by, &mut [], items.iter_mut())?;
        }
        relation.project(items.into_iter().map(|item| (item.name, item.value)).collect())
    }

    fn items(&self, lowering: &mut Lowering, relation: &Relation, projection: &[SelectItem]) -> Result<Vec<Item>> {
        let mut items = Vec::new();
        for item in projection {
            let (written, name) = match item {
                SelectItem::ExprWithAlias { expr, alias } => (expr, alias.value.clone()),
                SelectItem::UnnamedExpr(expr) => {
                    (expr, own_name(expr).unwrap_or_else(|| format!("EXPR${}", items.len())))
                }
                SelectItem::Wildcard(options) => {
                    items.extend(self.star(relation, None, options)?);
                    continue;
                }
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), options) => {
                    items.extend(self.star(relation, Some(&table.to_string().replace('`', "")), options)?);
                    continue;
                }
                _ => bail!(Plan, "{} cannot be selected", shortened(item)),
            };
            items.push(Item { name, value: lowering.lower(written)?, place: written.place() });
        }
        Ok(items)
    }

    fn star(&self, relation: &Relation, table: Option<&str>, options: &WildcardAdditionalOptions) -> Result<Vec<Item>> {
        let place = options.wildcard_token.0.span.start;
        self.refuse(&place, &[(*options != WildcardAdditionalOptions::default(), "what follows this *")])?;
        let columns = self.text.at(&place, relation.scope().columns_of(table))?;
        Ok(columns
            .iter()
            .map(|column| Item { name: column.name.clone(), value: Expr::column(&column.source), place })
            .collect())
    }

    pub fn filter(&self, relation: Relation, conditions: Vec<Item>) -> Result<Relation> {
        for Item { value, place, .. } in &conditions {
            self.text.at(place, value.bind(&relation.shape.schema).and_then(|value| value.condition()))?;
        }
        match all_of(conditions.into_iter().map(|condition| condition.value).collect())? {
            Some(predicate) => relation.limited_by(&predicate)?.filter(predicate),
            None => Ok(relation),
        }
    }
}

pub(super) fn all_of(mut conditions: Vec<Expr>) -> Result<Option<Expr>> {
    if conditions.len() <= 1 { Ok(conditions.pop()) } else { Expr::call("AND", conditions).map(Some) }
}

/// The name of a column that is selected as it is.
fn own_name(written: &ast::Expr) -> Option<String> {
    match written {
        ast::Expr::Identifier(name) => Some(name.value.clone()),
        ast::Expr::CompoundIdentifier(names) => names.last().map(|name| name.value.clone()),
        ast::Expr::Nested(inner) => own_name(inner),
        _ => None,
    }
}
