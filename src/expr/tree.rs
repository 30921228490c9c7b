//! An expression as it was written.

use std::fmt;

use arrow_schema::Schema;

use super::Typed;
use crate::error::Result;
use crate::flow::{Needs, Usage, find_column};

/// Columns go by name, and types are settled only by [`bind`](Self::bind).
#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    Column(String),
}

impl Expr {
    pub fn column(name: impl Into<String>) -> Self {
        Self::Column(name.into())
    }

    pub fn as_column(&self) -> Option<&str> {
        let Self::Column(name) = self;
        Some(name)
    }

    /// Notes the columns that this reads, when its result is used as `usage`.
    pub fn needs(&self, needs: &mut Needs, usage: Usage) {
        let Self::Column(name) = self;
        needs.add(name, usage);
    }

    pub fn bind(&self, schema: &Schema) -> Result<Typed> {
        let Self::Column(name) = self;
        let index = find_column(schema, name)?;
        Ok(Typed { field: schema.field(index).clone(), index })
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self::Column(name) = self;
        f.write_str(name)
    }
}
