//! Moving the event time into a column and out of one. Neither copies anything.

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_schema::{DataType, Field};

use super::{Bound, Step};
use crate::error::Result;
use crate::flow::{Chunk, Masks, Needs, Shape, Usage, batch_of, find_column};
use crate::operator::stateless;

/// Adds the event time as a last column.
pub struct ShowTime {
    pub name: String,
}

impl Step for ShowTime {
    fn describe(&self) -> String {
        format!("show_time({})", self.name)
    }

    fn bind(&self, inputs: &[Shape], wanted: &Needs) -> Result<Bound> {
        if wanted.usage(&self.name).is_none() {
            return Ok(Bound::new(stateless(|chunk, _| Ok(chunk)), inputs[0].clone()));
        }
        let base = inputs[0].time_base()?.clone();
        let mut shape = inputs[0].with_fields([Field::new(&self.name, base.data_type(), false)]);
        shape.timing.iter_mut().for_each(|timing| timing.columns.push(self.name.clone()));
        let schema = shape.schema.clone();
        let stage = stateless(move |chunk, _| {
            let columns = chunk.batch.columns().iter().cloned().chain([base.array(chunk.times.clone())]).collect();
            Ok(Chunk { batch: batch_of(schema.clone(), columns, chunk.len())?, ..chunk })
        });
        Ok(Bound::new(stage, shape))
    }

    fn needs(&self, _input: usize, wanted: &Needs) -> Needs {
        wanted.clone()
    }

    fn masks(&self, _input: &Shape, wanted: &Needs) -> Masks {
        wanted.masks.passed_on()
    }

    fn is_row_wise(&self) -> bool {
        true
    }
}

/// Makes a column the event time again that it was before, under the same watermark.
pub struct RestoreTime {
    pub column: String,
}

impl Step for RestoreTime {
    fn describe(&self) -> String {
        format!("restore_time({})", self.column)
    }

    fn bind(&self, inputs: &[Shape], _wanted: &Needs) -> Result<Bound> {
        let (mut shape, index) =
            (Shape { bounds: None, ..inputs[0].clone() }, find_column(&inputs[0].schema, &self.column)?);
        shape.timing.iter_mut().for_each(|timing| timing.columns = vec![self.column.clone()]);
        let stage = stateless(move |chunk, _| {
            let ticks = arrow_cast::cast(chunk.batch.column(index), &DataType::Int64)?;
            Ok(Chunk { times: ticks.as_primitive::<Int64Type>().values().clone(), ..chunk })
        });
        Ok(Bound::new(stage, shape))
    }

    fn needs(&self, _input: usize, wanted: &Needs) -> Needs {
        let mut needs = wanted.clone();
        needs.add(&self.column, Usage::Any);
        needs
    }

    fn is_row_wise(&self) -> bool {
        true
    }
}
