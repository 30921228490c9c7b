//! Every aggregate against a list of rows for each slot, under any sequence of operations.

use std::collections::HashSet;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, Int64Array, RecordBatch};
use arrow_cast::cast;
use arrow_schema::{DataType, TimeUnit};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::{of_x, texts};
use crate::aggregate::{Call, Function, Op, Rows, Slot};
use crate::expr::Expr;

const ROWS: u32 = 24;
const SLOTS: Slot = 4;

#[derive(Clone, Debug)]
enum Action {
    AddRange(usize, Vec<Slot>),
    AddPicked(Vec<(u32, Slot)>),
    Merge(Slot, Slot),
    /// Through an export, into other accumulators, and back.
    Travel(Slot, Slot),
    Clear(Slot),
    Replay(Vec<Op>),
}

fn action() -> impl Strategy<Value = Action> {
    let op = prop_oneof![
        4 => (0..ROWS, 0..SLOTS).prop_map(|(row, slot)| Op::Add { row, slot }),
        1 => (0..SLOTS, 0..SLOTS).prop_map(|(from, into)| Op::Merge { from, into }),
        1 => (0..SLOTS, 0..SLOTS).prop_map(|(from, into)| Op::Copy { from, into }),
        2 => (0..SLOTS).prop_map(|slot| Op::Emit { slot }),
        1 => (0..SLOTS).prop_map(|slot| Op::Clear { slot }),
    ];
    prop_oneof![
        (0..ROWS as usize / 2, vec(0..SLOTS, 0..ROWS as usize / 2)).prop_map(|(at, slots)| Action::AddRange(at, slots)),
        vec((0..ROWS, 0..SLOTS), 0..12).prop_map(Action::AddPicked),
        (0..SLOTS, 0..SLOTS).prop_map(|(from, into)| Action::Merge(from, into)),
        (0..SLOTS, 0..SLOTS).prop_map(|(from, into)| Action::Travel(from, into)),
        (0..SLOTS).prop_map(Action::Clear),
        vec(op, 0..16).prop_map(Action::Replay),
    ]
}

fn function_and_type() -> impl Strategy<Value = (Function, DataType)> {
    use DataType::*;
    use Function::*;
    let coded = |values| Dictionary(Box::new(Int8), Box::new(values));
    let numbers = [Int8, Int32, Int64, UInt16, UInt64, Float16, Float32, Float64, Decimal128(9, 2), coded(Int64)];
    let texts = [Utf8, LargeUtf8, Utf8View, coded(Utf8)];
    let others = [Date32, Timestamp(TimeUnit::Second, Some("Asia/Tokyo".into())), Duration(TimeUnit::Second), Binary];
    let arithmetic = vec![Sum, Mean, Variance { sample: true }, Std { sample: false }, Quantile(0.3), Quantile(1.0)];
    let general = vec![Count, Min, Max, First, Last, CollectList, MinBy, MaxBy];
    prop_oneof![
        6 => (select(arithmetic), select(numbers.to_vec())),
        8 => (select(general), select([&numbers[..], &texts, &others].concat())),
        1 => (Just(ListAgg { separator: "|".into() }), select(texts.to_vec())),
    ]
}

struct Model {
    call: Call,
    /// From 0 to 9, so that they sort alike in every type.
    values: Vec<Option<i64>>,
    passes: Vec<Option<bool>>,
    /// Each value as its type shows it.
    shown: Vec<String>,
}

impl Model {
    /// The last result column, for a slot that holds `rows`.
    fn result(&self, rows: &[u32]) -> String {
        let mut rows: Vec<_> = rows.iter().map(|&row| row as usize).collect();
        rows.sort_unstable();
        rows.retain(|&row| {
            self.values[row].is_some() && (self.call.filter.is_none() || self.passes[row] == Some(true))
        });
        let mut seen = HashSet::new();
        rows.retain(|&row| seen.insert(self.values[row]) || !self.call.distinct);

        let mut numbers: Vec<_> = rows.iter().filter_map(|&row| self.values[row]).map(|n| n as f64).collect();
        numbers.sort_by(f64::total_cmp);
        let (count, sum) = (rows.len() as f64, numbers.iter().sum::<f64>());
        let squares: f64 = numbers.iter().map(|number| (number - sum / count).powi(2)).sum();
        let shown: Vec<_> = rows.iter().map(|&row| self.shown[row].as_str()).collect();
        let least = rows.iter().min_by_key(|&&row| self.values[row]);
        let greatest = rows.iter().rev().max_by_key(|&&row| self.values[row]);
        match &self.call.function {
            Function::Count => count.to_string(),
            Function::CollectList | Function::ArrayAgg => format!("[{}]", shown.join(", ")),
            _ if rows.is_empty() => "null".into(),
            Function::Sum => sum.to_string(),
            Function::Mean => (sum / count).to_string(),
            Function::Variance { .. } if rows.len() == 1 => "null".into(),
            Function::Variance { .. } => (squares / (count - 1.0)).to_string(),
            Function::Std { .. } => (squares / count).sqrt().to_string(),
            Function::Quantile(share) => {
                let rank = share * (count - 1.0);
                let (below, above) = (numbers[rank.floor() as usize], numbers[rank.ceil() as usize]);
                (below + (above - below) * rank.fract()).to_string()
            }
            Function::Min => self.shown[*least.unwrap()].clone(),
            Function::Max => self.shown[*greatest.unwrap()].clone(),
            Function::MinBy => least.unwrap().to_string(),
            Function::MaxBy => greatest.unwrap().to_string(),
            Function::First => shown[0].into(),
            Function::Last => shown[shown.len() - 1].into(),
            Function::ListAgg { separator } => shown.join(separator),
        }
    }

    fn check(&self, columns: &[ArrayRef], held: &[Vec<u32>]) {
        let got = texts(columns.last().unwrap());
        assert_eq!(got.len(), held.len());
        for (got, expected) in got.iter().zip(held.iter().map(|rows| self.result(rows))) {
            let close = matches!((got.parse::<f64>(), expected.parse::<f64>()), (Ok(a), Ok(b)) if (a - b).abs() < 1e-9);
            assert!(close || *got == expected, "{} gives {got}, not {expected}", self.call);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1500,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn results_depend_only_on_the_rows_in_a_slot(
        (function, kind) in function_and_type(),
        (distinct, filtered) in (prop::bool::weighted(0.3), prop::bool::weighted(0.3)),
        values in prop_oneof![vec(prop::option::of(0..10i64), ROWS as usize), vec((0..10i64).prop_map(Some), ROWS as usize)],
        passes in vec(any::<Option<bool>>(), ROWS as usize),
        actions in vec(action(), 1..10),
    ) {
        let x = cast(&Int64Array::from(values.clone()), &kind).unwrap();
        let batch = RecordBatch::try_from_iter([
            ("x", x.clone()),
            ("passes", Arc::new(BooleanArray::from(passes.clone())) as ArrayRef),
            ("row", Arc::new(Int64Array::from_iter_values(0..ROWS.into()))),
        ]).unwrap();
        let filter = filtered.then(|| Expr::column("passes"));
        let call = Call { distinct: distinct && !function.picks_row(), filter, ..of_x(function) };
        let aggregate = call.bind(batch.schema_ref(), &["passes".into()]).unwrap();
        let (input, model) = (aggregate.input(&batch, None, 100).unwrap(), Model { call, values, passes, shown: texts(&x) });
        let (mut accumulators, mut held) = (aggregate.create(), vec![Vec::new(); SLOTS as usize]);
        accumulators.grow(held.len());

        for action in actions {
            match action {
                Action::AddRange(at, slots) => {
                    accumulators.add(&input, Rows::Range(at..at + slots.len()), &slots).unwrap();
                    (at as u32..).zip(slots).for_each(|(row, slot)| held[slot as usize].push(row));
                }
                Action::AddPicked(pairs) => {
                    let (rows, slots): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
                    accumulators.add(&input, Rows::Picked(&rows), &slots).unwrap();
                    pairs.into_iter().for_each(|(row, slot)| held[slot as usize].push(row));
                }
                Action::Merge(from, into) | Action::Travel(from, into) => {
                    if let Action::Merge(..) = action {
                        accumulators.merge(&[from], &[into]).unwrap();
                    } else {
                        let mut other = aggregate.create();
                        other.grow(2);
                        other.import(&accumulators.export(&[0, from]).unwrap(), &[1], &[1]).unwrap();
                        accumulators.absorb(&*other, &[1, 0], &[into, into]).unwrap();
                    }
                    let rows = held[from as usize].clone();
                    held[into as usize].extend(rows);
                }
                Action::Clear(slot) => {
                    accumulators.clear(&[slot]);
                    held[slot as usize].clear();
                }
                Action::Replay(ops) => {
                    let mut emitted = Vec::new();
                    for op in &ops {
                        match *op {
                            Op::Add { row, slot } => held[slot as usize].push(row),
                            Op::Merge { from, into } => {
                                let rows = std::mem::take(&mut held[from as usize]);
                                held[into as usize].extend(rows);
                            }
                            Op::Copy { from, into } => {
                                let rows = held[from as usize].clone();
                                held[into as usize].extend(rows);
                            }
                            Op::Emit { slot } => emitted.push(held[slot as usize].clone()),
                            Op::Clear { slot } => held[slot as usize].clear(),
                        }
                    }
                    model.check(&accumulators.replay(&input, &ops).unwrap(), &emitted);
                }
            }
            let columns = accumulators.read(&Vec::from_iter(0..SLOTS)).unwrap();
            model.check(&columns, &held);
            let types: Vec<_> = aggregate.fields().iter().map(|field| field.data_type()).collect();
            assert_eq!(columns.iter().map(|column| column.data_type()).collect::<Vec<_>>(), types);
        }
    }
}
