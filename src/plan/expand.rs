//! `GROUPING SETS`: a copy of each row for each set.

use std::sync::Arc;

use arrow_array::{BooleanArray, Int64Array, new_null_array};
use arrow_buffer::BooleanBuffer;
use arrow_schema::{DataType, Field, SchemaRef};
use arrow_select::nullif::nullif;

use super::assign::on_time;
use super::{Bound, Step, listed};
use crate::error::Result;
use crate::expr::{Expr, Typed};
use crate::flow::{Chunk, Marks, Needs, Shape, Usage, batch_of};
use crate::keys::BLOCK;
use crate::operator::{Stage, Turn, is_ahead};
use crate::time::TimeBase;
use crate::window::{Alignment, Grid};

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
        let copier = Copier { keys, sets: self.sets.clone(), grid, base, schema: shape.schema.clone() };
        Ok(Bound::new(Box::new(copier), shape))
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

struct Copier {
    keys: Vec<Typed>,
    sets: Vec<Vec<bool>>,
    grid: Option<Grid>,
    base: TimeBase,
    schema: SchemaRef,
}

impl Copier {
    /// Each row's copies side by side, so that they all meet its watermark.
    fn interleaved(&self, chunk: &Chunk) -> Result<Chunk> {
        let sets = &self.sets;
        let rows: Vec<_> = (0..chunk.len() as u32).flat_map(|row| std::iter::repeat_n(row, sets.len())).collect();
        let copies = chunk.take(&rows)?;
        let mut columns = copies.batch.columns().to_vec();
        for (index, key) in self.keys.iter().enumerate() {
            let lacks: BooleanBuffer = sets.iter().map(|set| !set[index]).cycle().take(rows.len()).collect();
            columns.push(nullif(&key.eval(&copies.batch)?, &BooleanArray::from(lacks))?);
        }
        let numbers = Int64Array::from((0..sets.len() as i64).cycle().take(rows.len()).collect::<Vec<_>>());
        columns.push(Arc::new(numbers));
        Ok(Chunk { batch: batch_of(self.schema.clone(), columns, rows.len())?, ..copies })
    }

    /// A chunk for each set, which copies nothing. Only the last moves the watermark.
    fn set_by_set(&self, chunk: &Chunk, output: &mut Vec<Chunk>) -> Result<()> {
        let both = |key: &Typed| Ok([new_null_array(key.field().data_type(), chunk.len()), key.eval(&chunk.batch)?]);
        let (keys, start) = (self.keys.iter().map(both).collect::<Result<Vec<_>>>()?, chunk.marks.start());
        for (number, set) in self.sets.iter().enumerate() {
            let mut columns = chunk.batch.columns().to_vec();
            columns.extend(keys.iter().zip(set).map(|(key, &has)| key[usize::from(has)].clone()));
            columns.push(Arc::new(Int64Array::from_value(number as i64, chunk.len())));
            let marks = if number + 1 < self.sets.len() { Marks::level(start, start) } else { chunk.marks.clone() };
            output.push(Chunk { batch: batch_of(self.schema.clone(), columns, chunk.len())?, marks, ..chunk.clone() });
        }
        Ok(())
    }
}

impl Stage for Copier {
    fn run(&self, inputs: Vec<Vec<Chunk>>, turn: &mut Turn) -> Result<Vec<Chunk>> {
        let mut output = Vec::new();
        for mut chunk in inputs.concat() {
            if let Some(grid) = &self.grid {
                chunk = on_time(chunk, grid, &self.base, turn)?;
            }
            match &self.grid {
                _ if chunk.is_empty() => output.push(chunk),
                // No row has missed a window, so their order is free.
                Some(grid) if chunk.len() >= BLOCK && (!grid.overlaps() || is_ahead(&chunk)) => {
                    self.set_by_set(&chunk, &mut output)?
                }
                _ => output.push(self.interleaved(&chunk)?),
            }
        }
        Ok(output)
    }
}
