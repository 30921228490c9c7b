mod limits;
mod model;

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_cast::display::{ArrayFormatter, FormatOptions};

use super::{Call, Function};
use crate::expr::Expr;

fn of_x(function: Function) -> Call {
    Call::new("result", function, vec![Expr::column("x")])
}

fn batch_of_x(values: impl arrow_array::Array + 'static) -> RecordBatch {
    RecordBatch::try_from_iter([("x", Arc::new(values) as ArrayRef)]).unwrap()
}

fn texts(column: &ArrayRef) -> Vec<String> {
    let formatter = ArrayFormatter::try_new(column, &FormatOptions::new().with_null("null")).unwrap();
    (0..column.len()).map(|row| formatter.value(row).to_string()).collect()
}
