//! An expression as it was written.

use std::fmt;

use arrow_array::{ArrayRef, new_null_array};
use arrow_cast::display::array_value_to_string;
use arrow_schema::{DataType, Schema};

use super::catalog::{Function, Operands};
use super::{Typed, type_name};
use crate::bail;
use crate::error::Result;
use crate::flow::{Needs, Usage, find_column};

/// Columns go by name, and types are settled only by [`bind`](Self::bind).
#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    Column(String),
    /// An array of one value.
    Literal(ArrayRef),
    Call(&'static Function, Vec<Expr>),
}

impl Expr {
    pub fn column(name: impl Into<String>) -> Self {
        Self::Column(name.into())
    }

    pub fn null(data_type: &DataType) -> Self {
        Self::Literal(new_null_array(data_type, 1))
    }

    /// Applies the function or operator called `name`.
    pub fn call(name: &str, arguments: Vec<Self>) -> Result<Self> {
        let function = Function::named(name)?;
        function.check_count(arguments.len())?;
        Ok(Self::Call(function, arguments))
    }

    pub fn as_column(&self) -> Option<&str> {
        if let Self::Column(name) = self { Some(name) } else { None }
    }

    pub fn arguments(&self) -> &[Self] {
        if let Self::Call(_, arguments) = self { arguments } else { &[] }
    }

    /// Whether `test` holds for this or any part of it.
    pub fn any(&self, test: &mut impl FnMut(&Self) -> bool) -> bool {
        test(self) || self.arguments().iter().any(|argument| argument.any(test))
    }

    /// Whether it reads a column whose name passes `test`.
    pub fn reads(&self, test: impl Fn(&str) -> bool) -> bool {
        self.any(&mut |part| part.as_column().is_some_and(&test))
    }

    /// Swaps the outermost parts for which `swap` has something.
    pub fn replace(&self, swap: &impl Fn(&Self) -> Option<Self>) -> Self {
        swap(self).unwrap_or_else(|| match self {
            Self::Call(function, parts) => Self::Call(function, parts.iter().map(|part| part.replace(swap)).collect()),
            leaf => leaf.clone(),
        })
    }

    /// Notes the columns that this reads, when its result is used as `usage`.
    pub fn needs(&self, needs: &mut Needs, usage: Usage) {
        match self {
            Self::Column(name) => needs.add(name, usage),
            Self::Literal(_) => {}
            Self::Call(function, arguments) => {
                let has_literal = |test: fn(&DataType) -> bool| {
                    let mut passes = |part: &Self| matches!(part, Self::Literal(value) if test(value.data_type()));
                    arguments.iter().any(&mut passes)
                };
                let numbers = match function.operands {
                    Operands::Numbers => !has_literal(|kind| !kind.is_numeric()),
                    Operands::Alike => has_literal(DataType::is_numeric),
                    Operands::Any => false,
                };
                let usage = if numbers { Usage::Number } else { Usage::Any };
                arguments.iter().for_each(|argument| argument.needs(needs, usage));
            }
        }
    }

    pub fn bind(&self, schema: &Schema) -> Result<Typed> {
        let typed = match self {
            Self::Column(name) => return Ok(Typed::column(schema, find_column(schema, name)?)),
            Self::Literal(value) => Typed::constant(value.clone()),
            Self::Call(function, _) if function.name == "." && schema.index_of(&self.to_string()).is_ok() => {
                bail!(Plan, "a name with a dot in it needs backticks: `{self}`")
            }
            Self::Call(function, arguments) => {
                function.bind(arguments.iter().map(|argument| argument.bind(schema)).collect::<Result<_>>()?)?
            }
        };
        Ok(typed.named(self.to_string()))
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Column(name) if name.chars().all(|c| c.is_alphanumeric() || "_$".contains(c)) => f.write_str(name),
            Self::Column(name) => write!(f, "`{}`", name.replace('`', "``")),
            Self::Literal(value) if value.logical_null_count() > 0 => f.write_str("NULL"),
            Self::Literal(value) => {
                let text = array_value_to_string(value, 0).unwrap_or_default();
                match value.data_type() {
                    kind if kind.is_numeric() || *kind == DataType::Boolean => f.write_str(&text),
                    kind if kind.is_string() => write!(f, "'{}'", text.replace('\'', "''")),
                    kind => write!(f, "{} '{text}'", type_name(kind)),
                }
            }
            Self::Call(function, arguments) => match (function.name, &arguments[..]) {
                (name @ ("CAST" | "TRY_CAST"), [value, Self::Literal(to)]) => {
                    write!(f, "{name}({value} AS {})", type_name(to.data_type()))
                }
                (".", [object, Self::Literal(name)]) => {
                    write!(f, "{object}.{}", Self::column(array_value_to_string(name, 0).unwrap_or_default()))
                }
                (name, [_, _, ..]) if function.is_infix() => {
                    let operands = arguments.iter().map(|operand| match operand {
                        Self::Call(inner, _) if inner.is_infix() && inner.name != "." => format!("({operand})"),
                        _ => operand.to_string(),
                    });
                    f.write_str(&operands.collect::<Vec<_>>().join(&format!(" {} ", name.trim_end_matches('.'))))
                }
                (name, _) => {
                    write!(f, "{name}({})", arguments.iter().map(Self::to_string).collect::<Vec<_>>().join(", "))
                }
            },
        }
    }
}
