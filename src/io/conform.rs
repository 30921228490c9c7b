//! Making a later batch or file match the first.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_cast::{CastOptions, cast, cast_with_options};
use arrow_schema::{DataType, Field, Schema, SchemaRef};

use super::cell::unify;
use crate::bail;
use crate::error::{Error, Result};
use crate::flow::batch_of;

/// `batch` with the types of `schema`. Its columns are found by name.
pub fn conform(batch: RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    if batch.schema_ref() == schema {
        return Ok(batch);
    }
    let names = |schema: &Schema| schema.fields().iter().map(|it| it.name().as_str()).collect::<Vec<_>>().join(", ");
    let column = |field: &Arc<Field>| match batch
        .column_by_name(field.name())
        .filter(|_| batch.num_columns() == schema.fields().len())
    {
        Some(array) => convert(array, field, false),
        None => {
            bail!(Data, "a batch has the columns {}, but the first had {}", names(&batch.schema()), names(schema))
        }
    };
    batch_of(schema.clone(), schema.fields().iter().map(column).collect::<Result<_>>()?, batch.num_rows())
}

/// Casts `array`, unless that would change a value. A type that the user has `chosen` may read text and round to a float.
pub fn convert(array: &ArrayRef, field: &Field, chosen: bool) -> Result<ArrayRef> {
    let (own, wanted) = (array.data_type(), field.data_type());
    let failure = |why: String| {
        let name = field.name();
        Error::Data(format!(
            "column '{name}' holds {own}, not {wanted} ({why}); give it one type that fits all its values, at its source or with schema="
        ))
    };
    let strictly = CastOptions { safe: false, ..CastOptions::default() };
    let converted = cast_with_options(array, wanted, &strictly).map_err(|error| failure(error.to_string()))?;
    let changes = match (own, wanted) {
        _ if own == wanted => false,
        (DataType::Timestamp(_, here), DataType::Timestamp(_, there)) if here.is_some() != there.is_some() => !chosen,
        _ if chosen && (wanted.is_floating() || !(own.is_numeric() || own.is_temporal())) => false,
        _ if wanted.is_string() || !(own.is_numeric() || own.is_temporal() || own.is_string()) => false,
        _ => cast(&converted, own)?.as_ref() != array.as_ref(),
    };
    if changes {
        return Err(failure("a value would change".into()));
    }
    Ok(converted)
}

/// `schema`, with each type widened to hold the values of the column of that name in `other` too, where one can.
pub fn widest(schema: &Schema, other: &Schema) -> Schema {
    let widened = |field: &Arc<Field>| {
        let theirs = other.field_with_name(field.name()).ok();
        let both = theirs.and_then(|theirs| unify(field.data_type(), theirs.data_type()));
        let kind = both.unwrap_or_else(|| field.data_type().clone());
        field.as_ref().clone().with_data_type(kind).with_nullable(true)
    };
    Schema::new(schema.fields().iter().map(widened).collect::<Vec<_>>())
}

/// Columns that can hold the values of all of `batches`.
pub fn common_schema(batches: &[RecordBatch]) -> SchemaRef {
    let schemas: Vec<_> =
        batches.chunk_by(|a, b| a.schema_ref() == b.schema_ref()).map(|alike| alike[0].schema()).collect();
    if let [only] = &schemas[..] {
        return only.clone();
    }
    let mut fields: Vec<Field> = Vec::new();
    for field in schemas.iter().flat_map(|schema| schema.fields()) {
        match fields.iter_mut().find(|known| known.name() == field.name()) {
            Some(known) => known.set_data_type(unify(known.data_type(), field.data_type()).unwrap_or(DataType::Utf8)),
            None => fields.push(field.as_ref().clone().with_nullable(true)),
        }
    }
    Schema::new(fields).into()
}
