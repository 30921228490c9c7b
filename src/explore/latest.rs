//! The final firing of each window.

use std::collections::BTreeMap;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, BooleanArray, Int64Array, RecordBatch};
use arrow_cast::cast;
use arrow_schema::DataType;
use arrow_select::filter::filter_record_batch;

use crate::bail;
use crate::error::Result;
use crate::flow::Rows;
use crate::keys::{KeyCodec, KeyId, KeyTable};
use crate::plan::{Assigner, Node, Plan, WindowStep};

/// The `results` of `plan`, without those that a later firing replaced. A running aggregate keeps each key's last.
pub fn latest(plan: &Plan, results: &[RecordBatch]) -> Result<Vec<RecordBatch>> {
    let (Some(window), Some(first)) = (refiring_window(plan)?, results.first()) else { return Ok(results.to_vec()) };
    let keys = |batch| window.keys.iter().map(|(name, _)| column(batch, name)).collect::<Result<Vec<_>>>();
    let codec = KeyCodec::new(keys(first)?.iter().map(|key| key.data_type().clone()))?;
    let mut ids = KeyTable::new(&codec);
    let mut finals = Finals {
        merges: matches!(window.assigner, Assigner::Session(_) | Assigner::SessionBy(_)),
        ..Finals::default()
    };
    let mut before: usize = results.iter().map(RecordBatch::num_rows).sum();
    let mut kept = Vec::new();
    for batch in results.iter().rev() {
        let rows = batch.num_rows();
        before -= rows;
        let ids = ids.intern(&codec.encode(&keys(batch)?)?, &Rows::Range(0..rows));
        let numbers = |name| Ok(cast(&column(batch, name)?, &DataType::Int64)?.as_primitive::<Int64Type>().clone());
        let bound = |name| if window.assigner.has_bounds() { numbers(name) } else { Ok(vec![0; rows].into()) };
        let (starts, ends): (Int64Array, Int64Array) = (bound("window_start")?, bound("window_end")?);
        // Without the column `firing`, each row counts as a firing of its own.
        let firings = numbers("firing").unwrap_or_else(|_: crate::error::Error| (before as i64..).take(rows).collect());
        let is_final = |row: usize| finals.admit(ids[row], starts.value(row), ends.value(row), firings.value(row));
        let mut keep: Vec<_> = (0..rows).rev().map(is_final).collect();
        keep.reverse();
        kept.push(filter_record_batch(batch, &BooleanArray::from(keep))?);
    }
    kept.reverse();
    Ok(kept)
}

/// The windows that have been kept, going from the last result back, each with the number of its final firing.
#[derive(Default)]
struct Finals {
    merges: bool,
    kept: BTreeMap<(KeyId, i64, i64), i64>,
}

impl Finals {
    /// A merged session counts on from its parts' firings. One that only covers an expired session starts afresh.
    fn admit(&mut self, key: KeyId, start: i64, end: i64, firing: i64) -> bool {
        let replaced = if self.merges {
            let earlier = self.kept.range((key, i64::MIN, i64::MIN)..=(key, start, i64::MAX)).rev();
            earlier.take_while(|(later, _)| later.2 > start).any(|(later, &last)| later.2 >= end && last > firing)
        } else {
            self.kept.get(&(key, start, end)).is_some_and(|&last| last > firing)
        };
        if !replaced {
            self.kept.insert((key, start, end), firing);
        }
        !replaced
    }
}

/// The last window step of `plan`, if its windows can fire more than once.
fn refiring_window(plan: &Plan) -> Result<Option<&WindowStep>> {
    if let Some(window) = plan.last_step::<WindowStep>() {
        return Ok((window.can_refire() || matches!(window.assigner, Assigner::Running)).then_some(window));
    }
    let Node::Step { inputs, .. } = plan.node() else { return Ok(None) };
    let windows = inputs.iter().map(refiring_window).collect::<Result<Vec<_>>>()?;
    let found = windows.into_iter().flatten().next();
    if found.is_some() && inputs.len() > 1 {
        bail!(Plan, "latest() cannot tell which input of a union or join a row is from; collect each by itself");
    }
    Ok(found)
}

fn column(batch: &RecordBatch, name: &str) -> Result<ArrayRef> {
    match batch.column_by_name(name) {
        Some(column) => Ok(column.clone()),
        None => bail!(Plan, "latest() needs the column '{name}' to tell windows apart; keep it in the results"),
    }
}
