//! Extreme values, odd types, and mistakes.

use std::sync::Arc;

use arrow_array::types::Int64Type;
use arrow_array::{
    Array, ArrayRef, BooleanArray, Decimal128Array, DurationSecondArray, Float64Array, Int32Array, Int64Array,
    LargeBinaryArray, ListArray, NullArray, RecordBatch, StringArray, TimestampSecondArray, UInt64Array,
};
use arrow_schema::{DataType, Field, Schema};

use super::{batch_of_x, of_x, texts};
use crate::aggregate::Function::{self, *};
use crate::aggregate::{Accumulators, Call, Rows};
use crate::error::{Error, Result};
use crate::expr::Expr;
use crate::flow::Trait;

/// Accumulators whose slot 0 holds `rows`.
fn filled(call: &Call, batch: &RecordBatch, rows: &[u32]) -> Result<Box<dyn Accumulators>> {
    let aggregate = call.bind(batch.schema_ref(), &[])?;
    let mut accumulators = aggregate.create();
    accumulators.grow(1);
    accumulators.add(&aggregate.input(batch, None, 0)?, Rows::Picked(rows), &vec![0; rows.len()])?;
    Ok(accumulators)
}

/// The result over all rows, which must be the same when they are added backwards.
fn run(call: &Call, batch: &RecordBatch) -> Result<String> {
    let over = |rows: Vec<u32>| Ok::<_, Error>(texts(&filled(call, batch, &rows)?.read(&[0])?[0]).remove(0));
    let rows = 0..batch.num_rows() as u32;
    let forwards = over(rows.clone().collect())?;
    assert_eq!(forwards, over(rows.rev().collect())?);
    Ok(forwards)
}

fn fluent(function: Function, values: impl Array + 'static) -> Result<String> {
    run(&of_x(function), &batch_of_x(values))
}

fn sql(function: Function, values: impl Array + 'static) -> Result<String> {
    run(&Call { sql_types: true, ..of_x(function) }, &batch_of_x(values))
}

fn decimals(values: Vec<i128>, scale: i8) -> Decimal128Array {
    Decimal128Array::from(values).with_precision_and_scale(38, scale).unwrap()
}

fn overflows(result: Result<String>) -> bool {
    matches!(result, Err(Error::Data(message)) if message.contains("overflows"))
}

#[test]
fn a_sum_overflows_only_if_its_total_does() -> Result<()> {
    assert_eq!(fluent(Sum, Int64Array::from(vec![i64::MAX, i64::MAX, i64::MIN, i64::MIN]))?, "-2");
    assert!(overflows(fluent(Sum, Int64Array::from(vec![i64::MAX, 1]))));
    assert_eq!(fluent(Sum, UInt64Array::from(vec![u64::MAX - 1, 1]))?, u64::MAX.to_string());
    assert!(overflows(fluent(Sum, UInt64Array::from(vec![u64::MAX, 1]))));
    assert_eq!(fluent(Sum, Int32Array::from(vec![i32::MAX, 1]))?, "2147483648");
    assert!(overflows(sql(Sum, Int32Array::from(vec![i32::MAX, 1]))));
    let most = 10i128.pow(38) - 1;
    assert_eq!(fluent(Sum, decimals(vec![most, most, most, -most, -most, -most, 1], 2))?, "0.01");
    assert!(overflows(fluent(Sum, decimals(vec![most, 1], 0))));
    assert!(overflows(fluent(Sum, decimals(vec![-most, -most, -most], 0))));
    Ok(())
}

#[test]
fn a_sum_of_zeros_is_zero_not_null() -> Result<()> {
    assert_eq!(fluent(Sum, Float64Array::from(vec![-0.0, -0.0]))?, "0.0");
    assert_eq!(fluent(Sum, Float64Array::from(vec![-1.5, 1.5]))?, "0.0");
    assert_eq!(fluent(Sum, Int64Array::from(vec![-1, 1]))?, "0");
    Ok(())
}

#[test]
fn the_ends_of_a_type_are_ordinary_values() -> Result<()> {
    assert_eq!(fluent(Min, Int64Array::from(vec![i64::MAX]))?, i64::MAX.to_string());
    assert_eq!(fluent(Max, Int64Array::from(vec![i64::MIN]))?, i64::MIN.to_string());
    assert_eq!(fluent(Max, UInt64Array::from(vec![1, u64::MAX]))?, u64::MAX.to_string());
    assert_eq!(fluent(Max, Float64Array::from(vec![f64::NEG_INFINITY]))?, "-inf");
    assert_eq!(fluent(Min, Float64Array::from(vec![-1.0, -2.0, 0.5]))?, "-2.0");
    assert_eq!(fluent(Mean, Int64Array::from(vec![i64::MAX; 3]))?.parse(), Ok(i64::MAX as f64));
    assert_eq!(fluent(Quantile(0.5), Float64Array::from(vec![f64::MIN, f64::MAX]))?, "0.0");
    assert_eq!(fluent(Quantile(0.5), Float64Array::from(vec![f64::INFINITY; 2]))?, "inf");
    Ok(())
}

#[test]
fn nan_is_one_value_and_the_greatest() -> Result<()> {
    let values = || Float64Array::from(vec![0.0, -f64::NAN, f64::INFINITY, f64::NAN, -0.0]);
    assert_eq!(fluent(Max, values())?, "NaN");
    assert_eq!(fluent(MaxBy, values())?, "NaN");
    assert_eq!(fluent(Min, values())?, "-0.0");
    assert_eq!(fluent(Min, Float64Array::from(vec![f64::NAN]))?, "NaN");
    assert_eq!(fluent(Variance { sample: true }, values())?, "NaN");
    assert_eq!(run(&Call { distinct: true, ..of_x(Count) }, &batch_of_x(values()))?, "3");
    Ok(())
}

#[test]
fn constant_input_has_no_variance_at_all() -> Result<()> {
    let batch = batch_of_x(Float64Array::from(vec![1e9 + 0.1; 7]));
    let call = of_x(Variance { sample: true });
    let mut accumulators = filled(&call, &batch, &[0, 1, 2])?;
    accumulators.absorb(&*filled(&call, &batch, &[3, 4, 5, 6])?, &[0], &[0])?;
    assert_eq!(texts(&accumulators.read(&[0])?[0]), ["0.0"]);
    Ok(())
}

#[test]
fn sql_truncates_statistics_of_integers_unless_their_type_was_inferred() -> Result<()> {
    let values = || Int64Array::from(vec![-1, -2, -4, -8, -16]);
    assert_eq!(sql(Mean, values())?, "-6");
    assert_eq!(sql(Variance { sample: false }, values())?, "29");
    assert_eq!(sql(Std { sample: true }, values())?, "6");
    assert_eq!(sql(Variance { sample: true }, Int64Array::from(vec![1, 2]))?, "0");
    assert_eq!(sql(Variance { sample: true }, Int64Array::from(vec![i64::MIN; 9]))?, "0");
    assert_eq!(sql(Mean, decimals(vec![-100, -100, 0], 2))?, "-0.666667");

    let schema = Schema::new(vec![Trait::Inferred.give(Field::new("x", DataType::Int64, true))]);
    let inferred = RecordBatch::try_new(Arc::new(schema), vec![Arc::new(values())])?;
    assert_eq!(run(&Call { sql_types: true, ..of_x(Mean) }, &inferred)?, "-6.2");
    assert!(Trait::Inferred.of(&of_x(Sum).bind(inferred.schema_ref(), &[])?.fields()[0]));
    Ok(())
}

#[test]
fn booleans_times_and_lists_aggregate_where_it_makes_sense() -> Result<()> {
    let flags = || BooleanArray::from(vec![Some(true), None, Some(false), Some(true), Some(true)]);
    assert_eq!([fluent(Sum, flags())?, fluent(Mean, flags())?, fluent(Min, flags())?], ["3", "0.75", "false"]);
    let waits = || DurationSecondArray::from(vec![10, 20, 60]);
    assert_eq!([fluent(Sum, waits())?, fluent(Mean, waits())?], ["PT90S", "PT30S"]);
    assert_eq!(fluent(Quantile(0.75), waits())?, "PT40S");
    assert_eq!(fluent(Mean, TimestampSecondArray::from(vec![0, 120]))?, "1970-01-01T00:01:00");
    let lists = ListArray::from_iter_primitive::<Int64Type, _, _>([None, Some(vec![Some(1), None]), Some(vec![])]);
    assert_eq!(fluent(First, lists)?, "[1, null]");
    Ok(())
}

#[test]
fn a_column_of_nothing_but_nulls_holds_no_rows() -> Result<()> {
    let joined = ListAgg { separator: ",".into() };
    for function in [Sum, Mean, Min, Last, Std { sample: true }, Quantile(0.5), joined, MinBy] {
        assert_eq!(fluent(function, NullArray::new(2))?, "null");
    }
    assert_eq!([fluent(Count, NullArray::new(2))?, fluent(CollectList, NullArray::new(2))?], ["0", "[]"]);
    Ok(())
}

#[test]
fn count_takes_any_number_of_columns() -> Result<()> {
    let batch = RecordBatch::try_from_iter([
        ("x", Arc::new(Int64Array::from(vec![Some(1), Some(1), Some(1), None])) as ArrayRef),
        ("y", Arc::new(BooleanArray::from(vec![true, true, false, true]))),
    ])?;
    let (rows, pairs) = (Call::new("n", Count, vec![]), Call::new("n", Count, ["x", "y"].map(Expr::column).into()));
    assert_eq!(run(&rows, &batch)?, "4");
    assert_eq!(run(&Call { filter: Some(Expr::column("y")), ..rows }, &batch)?, "3");
    assert_eq!(run(&pairs, &batch)?, "3");
    assert_eq!(run(&Call { distinct: true, ..pairs }, &batch)?, "2");
    Ok(())
}

#[test]
fn a_mistaken_call_says_what_to_write() {
    let refusal = |result: Result<String>| if let Err(Error::Plan(message)) = result { message } else { String::new() };
    assert!(refusal(fluent(Sum, StringArray::from(vec!["1"]))).contains("CAST(x AS DOUBLE)"));
    assert!(refusal(fluent(Quantile(95.0), Int64Array::from(vec![1]))).contains("0.95"));
    assert!(refusal(fluent(Quantile(f64::NAN), Int64Array::from(vec![1]))).contains("between 0 and 1"));
    assert!(refusal(fluent(Sum, TimestampSecondArray::from(vec![1]))).contains("needs numbers"));
}

#[test]
fn plain_numbers_are_read_in_place() -> Result<()> {
    for batch in [batch_of_x(Float64Array::from(vec![1.0])), batch_of_x(Int64Array::from(vec![1]))] {
        for function in [Sum, Mean, Min, Max] {
            let input = of_x(function).bind(batch.schema_ref(), &[])?.input(&batch, None, 0)?;
            assert!(input.arguments[0].to_data().ptr_eq(&batch.column(0).to_data()));
        }
    }
    Ok(())
}

/// Checkpoints hold these bytes. Those of `MinBy` are in Arrow's row format, which an upgrade of Arrow may change.
#[test]
fn saved_states_keep_their_form() -> Result<()> {
    let batch = RecordBatch::try_from_iter([
        ("x", Arc::new(Int64Array::from(vec![5])) as ArrayRef),
        ("y", Arc::new(StringArray::from(vec!["a"]))),
    ])?;
    let winner = [1, 10, 0, 0, 19, 1, 128, 0, 0, 0, 0, 0, 0, 5, 2, 97, 0, 0, 0, 0, 0, 0, 0, 1];
    for (function, bytes) in
        [(Sum, &[22][..]), (Mean, &[10, 2]), (Max, &[10, 1]), (Last, &[1, 0, 10]), (MinBy, &winner)]
    {
        assert_eq!(filled(&of_x(function), &batch, &[0])?.export(&[0])?.value(0), bytes);
    }
    Ok(())
}

#[test]
fn a_damaged_state_is_refused() -> Result<()> {
    let mut accumulators = filled(&of_x(Sum), &batch_of_x(Float64Array::from(vec![1.0])), &[])?;
    let damaged = LargeBinaryArray::from_iter_values([&[0; 3][..], &[0; 9]]);
    for row in 0..3 {
        assert!(matches!(accumulators.import(&damaged, &[row], &[0]), Err(Error::Checkpoint(_))));
    }
    Ok(())
}
