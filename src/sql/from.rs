//! The tables of `FROM`.

use sqlparser::ast::{self, TableFactor};

use super::calls::plain_arguments;
use super::lower::shortened;
use super::query::Planner;
use super::relation::Relation;
use super::scope::Reach;
use crate::bail;
use crate::error::{Result, nearest};

impl Planner<'_> {
    pub fn table(&mut self, factor: &TableFactor) -> Result<Relation> {
        let (relation, alias) = match factor {
            TableFactor::Table {
                name,
                alias,
                args,
                with_hints,
                version: None,
                with_ordinality: false,
                partitions,
                json_path: None,
                sample: None,
                index_directives,
                inheritance: None,
            } if with_hints.is_empty() && partitions.is_empty() && index_directives.is_empty() => match args {
                None => (self.text.at(name, self.named(name.0.iter().filter_map(|part| part.as_ident())))?, alias),
                Some(ast::TableFunctionArgs { args, settings: None }) => (self.table_function(name, args)?, alias),
                Some(_) => return Err(self.text.error(name, "SETTINGS is not supported")),
            },
            TableFactor::TableFunction { expr: ast::Expr::Function(function), alias } => {
                let arguments = self.text.at(&function.name, plain_arguments(function))?;
                (self.table_function(&function.name, arguments)?, alias)
            }
            TableFactor::Derived { lateral: false, subquery, alias, sample: None } => (self.query(subquery)?, alias),
            TableFactor::NestedJoin { table_with_joins, alias } => (self.joins(table_with_joins)?, alias),
            _ => bail!(Plan, "this kind of table is not supported: {}", shortened(factor)),
        };
        self.aliased(relation, alias.as_ref())
    }

    pub fn named<'n>(&self, name: impl Iterator<Item = &'n ast::Ident>) -> Result<Relation> {
        let name = name.map(|part| part.value.as_str()).collect::<Vec<_>>().join(".");
        let Some((_, relation)) = self.tables.iter().rfind(|(known, _)| *known == name) else {
            let known = self.offered.iter().chain(self.tables.iter().map(|(known, _)| known));
            match nearest(&name, known.map(String::as_str)) {
                Some(near) => bail!(Plan, "there is no table '{name}'. Did you mean '{near}'?"),
                None => bail!(Plan, "there is no table '{name}'; give it as et.sql(query, {name}=...)"),
            }
        };
        let mut relation = relation.clone();
        relation.columns.iter_mut().for_each(|column| column.table = Some(name.clone()));
        Ok(relation)
    }

    pub fn aliased(&self, mut relation: Relation, alias: Option<&ast::TableAlias>) -> Result<Relation> {
        let Some(ast::TableAlias { name, columns, at, explicit: _ }) = alias else { return Ok(relation) };
        let typed = columns.iter().any(|column| column.data_type.is_some());
        self.refuse(name, &[(at.is_some() || typed, "this form of alias")])?;
        relation.columns.retain(|column| column.reach != Reach::Qualified);
        if !columns.is_empty() && columns.len() != relation.columns.len() {
            let message = format!("{name} has {} columns, but {} are named", relation.columns.len(), columns.len());
            return Err(self.text.error(name, message));
        }
        relation.columns.iter_mut().for_each(|column| column.table = Some(name.value.clone()));
        relation.columns.iter_mut().zip(columns).for_each(|(column, new)| column.name.clone_from(&new.name.value));
        Ok(relation)
    }
}
