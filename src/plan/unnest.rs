//! The rows that a window has collected, each with the window's bounds again.

use arrow_array::cast::AsArray;
use arrow_schema::{DataType, Schema};

use super::{Bound, Step};
use crate::bail;
use crate::error::Result;
use crate::flow::{Bounds, Needs, Shape, Usage, batch_of, find_column};
use crate::operator::stateless;

/// Turns each struct of a list `column` into a row, followed by the input's bounds under the names of `bounds`.
pub struct Unnest {
    pub column: String,
    pub bounds: Bounds,
}

const BOUNDS: [&str; 2] = ["window_start", "window_end"];

impl Step for Unnest {
    fn describe(&self) -> String {
        format!("unnest({}, {}, {})", self.column, self.bounds.start, self.bounds.end)
    }

    fn bind(&self, inputs: &[Shape], _wanted: &Needs) -> Result<Bound> {
        let input = &inputs[0];
        let list = find_column(&input.schema, &self.column)?;
        let DataType::List(item) = input.schema.field(list).data_type() else {
            bail!(Plan, "{} is no list", self.column)
        };
        let DataType::Struct(fields) = item.data_type() else { bail!(Plan, "{} holds no rows", self.column) };
        let bounds = [find_column(&input.schema, BOUNDS[0])?, find_column(&input.schema, BOUNDS[1])?];
        let renamed = bounds.iter().zip([&self.bounds.start, &self.bounds.end]);
        let rows =
            Shape { schema: Schema::new(fields.clone()).into(), bounds: Some(self.bounds.clone()), ..input.clone() };
        let mut shape =
            rows.with_fields(renamed.map(|(&index, name)| input.schema.field(index).clone().with_name(name)));
        shape.timing.iter_mut().for_each(|timing| timing.columns.clear());
        let schema = shape.schema.clone();
        let stage = stateless(move |chunk, _| {
            let lists = chunk.batch.column(list).as_list::<i32>();
            let copies = lists.offsets().lengths().zip(0..).flat_map(|(count, row)| std::iter::repeat_n(row, count));
            let parents: Vec<u32> = copies.collect();
            let mut columns =
                lists.values().slice(lists.offsets()[0] as usize, parents.len()).as_struct().columns().to_vec();
            let indices = arrow_array::UInt32Array::from(parents.clone());
            for index in bounds {
                columns.push(arrow_select::take::take(chunk.batch.column(index), &indices, None)?);
            }
            Ok(chunk.derive(batch_of(schema.clone(), columns, parents.len())?, &parents))
        });
        Ok(Bound::new(stage, shape))
    }

    fn needs(&self, _input: usize, _wanted: &Needs) -> Needs {
        let mut needs = Needs::default();
        BOUNDS.into_iter().chain([self.column.as_str()]).for_each(|name| needs.add(name, Usage::Any));
        needs
    }

    fn is_row_wise(&self) -> bool {
        true
    }
}
