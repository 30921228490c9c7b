//! Window Top-N and deduplication.

use arrow_schema::{DataType, Field, SortOptions};

use super::{Bound, Step, listed};
use crate::error::Result;
use crate::expr::Expr;
use crate::flow::{Needs, Shape, Usage};
use crate::operator::{Keying, Ranking};

/// Numbers the rows of each window and partition, and keeps the first. A row's event time must be its window's last tick.
#[derive(Clone)]
pub struct TopN {
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<(Expr, SortOptions)>,
    /// At least 1.
    pub limit: usize,
    /// Whether the later of two equal rows goes first.
    pub later_wins: bool,
    /// The column for the numbers, which start at 1.
    pub name: String,
}

impl Step for TopN {
    fn describe(&self) -> String {
        let order = listed(self.order_by.iter().map(|(value, options)| format!("{value} {options}")));
        let limit = if self.limit == usize::MAX { "all".into() } else { self.limit.to_string() };
        format!("top_n({limit}, per=[{}], by=[{order}], rank={})", listed(&self.partition_by), self.name)
    }

    fn bind(&self, inputs: &[Shape], wanted: &Needs) -> Result<Bound> {
        let (used, input) = self.narrow(&inputs[0], wanted)?;
        let shape = input.with_fields([Field::new(&self.name, DataType::Int64, false)]);
        let order = self.order_by.iter().map(|(value, options)| Ok((value.bind(&input.schema)?, *options)));
        let ranking = Ranking {
            used,
            partitions: 0.into(),
            partition: Keying::bind(&self.partition_by, &input.schema)?,
            order: order.collect::<Result<_>>()?,
            limit: self.limit,
            later_wins: self.later_wins,
            schema: shape.schema.clone(),
            nanos_per_tick: input.time_base()?.nanos_per_tick(),
        };
        Ok(Bound { stages: ranking.stages(), shape, learns_schema: false })
    }

    fn needs(&self, _input: usize, wanted: &Needs) -> Needs {
        let mut needs = wanted.clone();
        let order = self.order_by.iter().map(|(value, _)| value);
        self.partition_by.iter().chain(order).for_each(|value| value.needs(&mut needs, Usage::Any));
        needs
    }

    fn is_order_sensitive(&self) -> bool {
        true
    }
}
