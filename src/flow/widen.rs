//! Earlier results in the columns of later ones. A user's function may give wider columns as it goes on.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, RecordBatch, StructArray, new_null_array};
use arrow_cast::cast;
use arrow_schema::{DataType, Fields, SchemaRef};

use super::batch_of;
use crate::bail;
use crate::error::Result;

/// `batch` with the columns of `schema`, found by name. Those that it lacks are null.
pub fn widen(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    if batch.schema_ref() == schema {
        return Ok(batch.clone());
    }
    let columns = members(schema.fields(), batch.num_rows(), |name| batch.column_by_name(name))?;
    batch_of(schema.clone(), columns, batch.num_rows())
}

fn members<'a>(fields: &Fields, rows: usize, find: impl Fn(&str) -> Option<&'a ArrayRef>) -> Result<Vec<ArrayRef>> {
    let widened = fields.iter().map(|field| match find(field.name()) {
        Some(values) => column(values, field.data_type(), field.name()),
        None => Ok(new_null_array(field.data_type(), rows)),
    });
    widened.collect()
}

fn column(values: &ArrayRef, kind: &DataType, name: &str) -> Result<ArrayRef> {
    let nulls = values.nulls().cloned();
    Ok(match (values.data_type(), kind) {
        (own, _) if own == kind => values.clone(),
        (DataType::Null, _) => new_null_array(kind, values.len()),
        (DataType::Struct(_), DataType::Struct(fields)) => {
            let members = members(fields, values.len(), |name| values.as_struct().column_by_name(name))?;
            Arc::new(StructArray::try_new_with_length(fields.clone(), members, nulls, values.len())?)
        }
        (DataType::List(_), DataType::List(item)) => {
            let lists = values.as_list::<i32>();
            let items = column(lists.values(), item.data_type(), name)?;
            Arc::new(ListArray::try_new(item.clone(), lists.offsets().clone(), items, nulls)?)
        }
        (own, _) => {
            let widened = cast(values, kind)?;
            if !kind.is_string() && cast(&widened, own)?.as_ref() != values.as_ref() {
                bail!(Data, "'{name}' went from {own} to {kind}, which would change a value; choose one with schema=");
            }
            widened
        }
    })
}
