//! Keeping the rows that meet a condition.

use arrow_array::cast::AsArray;

use super::{Bound, Step};
use crate::error::Result;
use crate::expr::{Expr, trues};
use crate::flow::{Chunk, Masks, Needs, Shape, Usage, set_rows};
use crate::operator::stateless;

/// Rows for which `predicate` is false or null are dropped. They have still moved the watermark.
pub struct Filter {
    pub predicate: Expr,
}

impl Step for Filter {
    fn describe(&self) -> String {
        format!("filter({})", self.predicate)
    }

    fn bind(&self, inputs: &[Shape], wanted: &Needs) -> Result<Bound> {
        // The least share of rows that are masked rather than copied is one in so many.
        let sparsest = match wanted.masks {
            Masks::Refused => 0,
            Masks::Costly => 4,
            Masks::Cheap => 16,
        };
        let predicate = self.predicate.bind(&inputs[0].schema)?.condition()?;
        let stage = stateless(move |chunk, _| {
            let kept = trues(predicate.eval_where(&chunk.batch, chunk.mask.as_ref())?.as_boolean());
            let kept = chunk.mask.as_ref().map_or_else(|| kept.clone(), |mask| mask & &kept);
            match kept.count_set_bits() {
                count if count == chunk.len() => Ok(chunk),
                count if count * sparsest >= chunk.len() => Ok(Chunk { mask: Some(kept), ..chunk }),
                _ => chunk.take(&set_rows(&kept)),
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

    fn only_shows(&self) -> bool {
        true
    }

    fn is_row_wise(&self) -> bool {
        true
    }
}
