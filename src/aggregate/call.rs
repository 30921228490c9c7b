//! An aggregate as the user asked for it.

use std::fmt;

use arrow_schema::Schema;

use super::Aggregate;
use crate::error::Result;
use crate::expr::Expr;
use crate::flow::{Needs, Usage};

/// Every function skips rows whose argument is null. In comparisons NaN is the greatest number.
#[derive(Clone, Debug, PartialEq)]
pub enum Function {
    Sum,
    /// The rows in which no argument is null: all rows, when it has none.
    Count,
    Min,
    Max,
    Mean,
    /// By arrival, as are `Last`, `CollectList` and `ListAgg`.
    First,
    Last,
    Variance {
        sample: bool,
    },
    Std {
        sample: bool,
    },
    /// Exact, and linear between neighbours.
    Quantile(f64),
    CollectList,
    /// `CollectList` for values that may be null. Each comes in a struct of one field, so that it is not skipped.
    ArrayAgg,
    ListAgg {
        separator: String,
    },
    /// The columns of the row with the least argument. The first to arrive wins a tie.
    MinBy,
    MaxBy,
}

impl Function {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Sum => "sum",
            Self::Count => "count",
            Self::Min => "min",
            Self::Max => "max",
            Self::Mean => "mean",
            Self::First => "first",
            Self::Last => "last",
            Self::Variance { sample: true } => "var",
            Self::Variance { sample: false } => "var_pop",
            Self::Std { sample: true } => "std",
            Self::Std { sample: false } => "std_pop",
            Self::Quantile(_) => "quantile",
            Self::CollectList => "collect_list",
            Self::ArrayAgg => "array_agg",
            Self::ListAgg { .. } => "listagg",
            Self::MinBy => "min_by",
            Self::MaxBy => "max_by",
        }
    }

    /// Whether its result is a whole row, not one column.
    pub fn picks_row(&self) -> bool {
        matches!(self, Self::MinBy | Self::MaxBy)
    }

    fn is_arithmetic(&self) -> bool {
        matches!(self, Self::Sum | Self::Mean | Self::Variance { .. } | Self::Std { .. } | Self::Quantile(_))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    /// The result column. `MinBy` and `MaxBy` keep the input's names.
    pub name: String,
    pub function: Function,
    pub arguments: Vec<Expr>,
    pub distinct: bool,
    pub filter: Option<Expr>,
    /// Whether results have Flink SQL's types: the mean, variance and deviation of integers are truncated integers,
    /// and the sum of 32-bit numbers has 32 bits.
    pub sql_types: bool,
}

impl Call {
    pub fn new(name: impl Into<String>, function: Function, arguments: Vec<Expr>) -> Self {
        Self { name: name.into(), function, arguments, distinct: false, filter: None, sql_types: false }
    }

    /// Adds the columns that it reads.
    pub fn needs(&self, needs: &mut Needs) {
        let usage = if self.function.is_arithmetic() { Usage::Number } else { Usage::Any };
        self.arguments.iter().for_each(|argument| argument.needs(needs, usage));
        self.filter.iter().for_each(|filter| filter.needs(needs, Usage::Any));
        needs.all |= self.function.picks_row();
    }

    /// Whether its result depends on the order in which rows arrive.
    pub fn is_order_sensitive(&self) -> bool {
        use Function::{ArrayAgg, CollectList, First, Last, ListAgg, MaxBy, MinBy};
        matches!(self.function, First | Last | CollectList | ArrayAgg | ListAgg { .. } | MinBy | MaxBy)
    }

    /// Checks the call against the columns. `MinBy` and `MaxBy` leave the `hidden` ones out of their result.
    pub fn bind(&self, schema: &Schema, hidden: &[String]) -> Result<Aggregate> {
        Aggregate::bind(self, schema, hidden)
    }

    /// The call without its result's name, for messages.
    pub(super) fn text(&self) -> String {
        let mut arguments: Vec<_> = self.arguments.iter().map(Expr::to_string).collect();
        match &self.function {
            Function::Quantile(share) => arguments.push(share.to_string()),
            Function::ListAgg { separator } => arguments.push(format!("{separator:?}")),
            _ => {}
        }
        let distinct = if self.distinct { "distinct " } else { "" };
        let filter = self.filter.as_ref().map(|filter| format!(" where {filter}")).unwrap_or_default();
        let name = if self.sql_types { self.function.name().to_uppercase() } else { self.function.name().to_owned() };
        format!("{name}({distinct}{}{filter})", arguments.join(", "))
    }
}

impl fmt::Display for Call {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.function.picks_row() {
            true => formatter.write_str(&self.text()),
            false => write!(formatter, "{}={}", self.name, self.text()),
        }
    }
}
