//! The columns that a query can name.

use arrow_schema::{Field, Schema};

use crate::bail;
use crate::error::Result;
use crate::flow::find_column;

/// A column as the query sees it. Renaming one changes nothing in the plan.
#[derive(Clone)]
pub(super) struct Column {
    pub table: Option<String>,
    pub name: String,
    /// What the plan calls it.
    pub source: String,
    pub reach: Reach,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reach {
    Plain,
    /// Of an enclosing query: found only if no other column has its name.
    Outer,
    /// One side of a `USING` column: found only with its table's name.
    Qualified,
}

impl Column {
    pub fn new(name: impl Into<String>, source: impl Into<String>) -> Self {
        Self { table: None, name: name.into(), source: source.into(), reach: Reach::Plain }
    }
}

pub(super) struct Scope<'a> {
    pub columns: &'a [Column],
    /// Has each column's source.
    pub schema: &'a Schema,
}

impl<'a> Scope<'a> {
    /// The columns of `table`, or else all that need no table's name.
    pub fn columns_of(&self, table: Option<&str>) -> Result<Vec<&'a Column>> {
        let Some(table) = table else {
            return Ok(self.columns.iter().filter(|column| column.reach != Reach::Qualified).collect());
        };
        let columns: Vec<_> = self.columns.iter().filter(|column| column.table.as_deref() == Some(table)).collect();
        if columns.is_empty() {
            let mut tables: Vec<_> = self.columns.iter().filter_map(|column| column.table.as_deref()).collect();
            tables.dedup();
            bail!(Plan, "no table in FROM is called '{table}'; its tables are: {}", tables.join(", "));
        }
        Ok(columns)
    }

    pub fn find(&self, table: Option<&str>, name: &str) -> Result<&'a Column> {
        let mut columns = self.columns_of(table)?;
        if columns.iter().any(|column| column.name == name && column.reach != Reach::Outer) {
            columns.retain(|column| column.reach != Reach::Outer);
        }
        match columns.iter().filter(|column| column.name == name).collect::<Vec<_>>()[..] {
            [column] => return Ok(column),
            [] => {}
            [first, ..] => {
                let table = first.table.as_deref().unwrap_or("t");
                bail!(Plan, "several columns are called '{name}'; say whose is meant, as in {table}.{name}")
            }
        }
        let field = |column: &&Column| Ok(self.schema.field_with_name(&column.source)?.clone().with_name(&column.name));
        let fields = columns.iter().map(field).collect::<Result<Vec<Field>>>()?;
        Ok(columns[find_column(&Schema::new(fields), name)?])
    }
}

/// `name`, with a number after it if it is `taken`. Flink names repeated columns so.
pub(super) fn unused(name: &str, taken: impl Fn(&str) -> bool) -> String {
    let numbered = (0..).map(|number| format!("{name}{number}"));
    std::iter::once(name.to_owned()).chain(numbered).find(|name| !taken(name)).unwrap_or_default()
}
