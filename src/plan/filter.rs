//! Keeping the rows that meet a condition.

use super::{Bound, Step};
use crate::error::Result;
use crate::expr::Expr;
use crate::flow::{Needs, Shape, Usage};
use crate::operator::stateless;

/// Rows for which `predicate` is false or null are dropped. They have still moved the watermark.
pub struct Filter {
    pub predicate: Expr,
}

impl Step for Filter {
    fn describe(&self) -> String {
        format!("filter({})", self.predicate)
    }

    fn bind(&self, inputs: &[Shape], _wanted: &Needs) -> Result<Bound> {
        let predicate = self.predicate.bind(&inputs[0].schema)?.condition()?;
        let stage = stateless(move |chunk, _| {
            let kept = predicate.test(&chunk.batch)?;
            match kept.count_set_bits() == chunk.len() {
                true => Ok(chunk),
                false => chunk.take(&kept.set_indices_u32().collect::<Vec<_>>()),
            }
        });
        Ok(Bound::new(stage, inputs[0].clone()))
    }

    fn needs_time(&self, wanted: &Needs) -> bool {
        wanted.time
    }

    fn needs(&self, _input: usize, wanted: &Needs) -> Needs {
        let mut needs = wanted.clone();
        self.predicate.needs(&mut needs, Usage::Any);
        needs
    }
}
