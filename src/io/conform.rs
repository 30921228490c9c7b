//! Making a later batch or file match the first.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_cast::{CastOptions, cast, cast_with_options};
use arrow_schema::{Field, Schema, SchemaRef};

use crate::bail;
use crate::error::{Error, Result};
use crate::flow::batch_of;

/// `batch` with the types of `schema`. Its columns are found by name, unless `by_position`.
pub fn conform(batch: RecordBatch, schema: &SchemaRef, by_position: bool) -> Result<RecordBatch> {
    if batch.schema_ref() == schema {
        return Ok(batch);
    }
    let names = |schema: &Schema| schema.fields().iter().map(|it| it.name().as_str()).collect::<Vec<_>>().join(", ");
    let column = |(index, field): (usize, &Arc<Field>)| {
        let found = if by_position { batch.columns().get(index) } else { batch.column_by_name(field.name()) };
        match found.filter(|_| batch.num_columns() == schema.fields().len()) {
            Some(array) => convert(array, field),
            None => {
                bail!(Data, "a batch has the columns {}, but the first had {}", names(&batch.schema()), names(schema))
            }
        }
    };
    batch_of(schema.clone(), schema.fields().iter().enumerate().map(column).collect::<Result<_>>()?, batch.num_rows())
}

/// Casts `array`, unless that would change a value.
pub fn convert(array: &ArrayRef, field: &Field) -> Result<ArrayRef> {
    let (own, wanted) = (array.data_type(), field.data_type());
    let failure = |why: String| {
        let name = field.name();
        Error::Data(format!(
            "column '{name}' holds {own}, not {wanted} ({why}); give it one type that fits all its values, at its source or with schema="
        ))
    };
    let strictly = CastOptions { safe: false, ..CastOptions::default() };
    let converted = cast_with_options(array, wanted, &strictly).map_err(|error| failure(error.to_string()))?;
    let may_round = own != wanted && (own.is_numeric() || own.is_temporal()) && !wanted.is_floating();
    if may_round && !wanted.is_string() && cast(&converted, own)?.as_ref() != array.as_ref() {
        return Err(failure("a value would change".into()));
    }
    Ok(converted)
}
