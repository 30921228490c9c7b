//! The fields of a nested object.

use arrow_array::cast::AsArray;
use arrow_array::{Array, BooleanArray};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, Schema};
use arrow_select::nullif::nullif;

use super::Typed;
use super::temporal::constant_text;
use crate::error::Result;
use crate::flow::find_column;

/// `object.name`, which is null where the object is.
pub(super) fn field(mut arguments: Vec<Typed>) -> Result<Typed> {
    let (object, name) = (arguments.remove(0), constant_text(arguments.remove(0))?);
    let DataType::Struct(fields) = object.kind().clone() else {
        return Err(object.misfit(&format!("have a field '{name}'")));
    };
    let index = find_column(&Schema::new(fields.clone()), &name)?;
    let (kind, inferred) = (fields[index].data_type().clone(), object.is_inferred());
    let picked = Typed::apply(kind, vec![object.to(&DataType::Struct(fields))?], move |values| {
        let objects = values[0].array.as_struct();
        let column = objects.column(index);
        Ok(match objects.nulls().map(NullBuffer::inner) {
            Some(present) if !column.data_type().is_null() => nullif(column, &BooleanArray::from(!present))?,
            _ => column.clone(),
        })
    });
    Ok(picked.inferred_if(inferred))
}
