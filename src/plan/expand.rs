//! `GROUPING SETS`: a copy of each row for each set.

use std::sync::Arc;

use arrow_array::{BooleanArray, Int64Array};
use arrow_buffer::BooleanBuffer;
use arrow_schema::{DataType, Field};
use arrow_select::nullif::nullif;

use super::assign::on_time;
use super::{Bound, Step, listed};
use crate::error::Result;
use crate::expr::Expr;
use crate::flow::{Chunk, Needs, Shape, Usage, batch_of};
use crate::operator::stateless;
use crate::window::Alignment;

/// Adds the keys as columns, null where a copy's set lacks them, and then the set's number.
pub struct Expand {
    pub keys: Vec<(String, Expr)>,
    /// For each set, whether it has each key.
    pub sets: Vec<Vec<bool>>,
    pub number: String,
    /// The windows that follow. A row that is late for them is dropped here, so that it is counted once.
    pub alignment: Option<Alignment>,
}

impl Step for Expand {
    fn describe(&self) -> String {
        let set = |set: &Vec<bool>| {
            format!("({})", listed(self.keys.iter().zip(set).filter(|(_, has)| **has).map(|((_, key), _)| key)))
        };
        format!("grouping_sets({})", listed(self.sets.iter().map(set)))
    }

    fn bind(&self, inputs: &[Shape], _wanted: &Needs) -> Result<Bound> {
        let (input, base) = (&inputs[0], inputs[0].time_base()?.clone());
        let keys = self.keys.iter().map(|(_, key)| key.bind(&input.schema)).collect::<Result<Vec<_>>>()?;
        let fields =
            keys.iter().zip(&self.keys).map(|(key, (name, _))| key.field().clone().with_name(name).with_nullable(true));
        let shape = input.with_fields(fields.chain([Field::new(&self.number, DataType::Int64, false)]));
        let grid = self.alignment.map(|alignment| alignment.bind(&base)).transpose()?;
        let (schema, sets) = (shape.schema.clone(), self.sets.clone());
        let stage = stateless(move |mut chunk, turn| {
            if let Some(grid) = &grid {
                chunk = on_time(chunk, grid, &base, turn)?;
            }
            let rows: Vec<_> = (0..chunk.len() as u32).flat_map(|row| std::iter::repeat_n(row, sets.len())).collect();
            let copies = chunk.take(&rows)?;
            let mut columns = copies.batch.columns().to_vec();
            for (index, key) in keys.iter().enumerate() {
                let lacks: BooleanBuffer = sets.iter().map(|set| !set[index]).cycle().take(rows.len()).collect();
                columns.push(nullif(&key.eval(&copies.batch)?, &BooleanArray::from(lacks))?);
            }
            let numbers = Int64Array::from((0..sets.len() as i64).cycle().take(rows.len()).collect::<Vec<_>>());
            columns.push(Arc::new(numbers));
            Ok(Chunk { batch: batch_of(schema.clone(), columns, rows.len())?, ..copies })
        });
        Ok(Bound::new(stage, shape))
    }

    fn needs(&self, _input: usize, wanted: &Needs) -> Needs {
        let mut needs = wanted.clone();
        self.keys.iter().for_each(|(_, key)| key.needs(&mut needs, Usage::Key));
        needs
    }

    fn is_row_wise(&self) -> bool {
        true
    }
}
