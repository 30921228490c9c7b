//! Columns that hold few different values, as numbers for those.

use arrow_array::ArrayRef;
use arrow_ord::partition::partition;
use arrow_schema::DataType;

use super::column::{Form, Keys};
use super::{BLOCK, KeyCodec, KeyId, KeyList, KeyTable, Upcoming};
use crate::flow::Rows;

/// A column is worth numbering if its values come this often on average.
const REPEATS: usize = 32;

/// Each row's number among the different values of `column`, and those values. `None` if there are many.
pub fn repeats(column: &ArrayRef) -> Option<(Vec<KeyId>, KeyList, KeyCodec)> {
    let codec = KeyCodec::new([column.data_type().clone()]).ok().filter(|_| column.len() >= BLOCK)?;
    let (ids, values) = number(&codec, &codec.encode(std::slice::from_ref(column)).ok()?, column.len())?;
    Some((ids, values, codec))
}

/// Each row's number among the different combinations of `columns`, and a row for each number in use.
/// `None` if there are many.
pub(super) fn combinations(columns: &[ArrayRef]) -> Option<(Vec<KeyId>, Vec<u32>)> {
    let rows = columns[0].len();
    let (mut ids, mut count) = (Vec::new(), 1);
    for column in columns.iter().filter(|column| columns.len() > 1 && column.logical_null_count() < rows) {
        let (own, values, _) = repeats(column)?;
        if ids.is_empty() {
            (ids, count) = (own, values.len());
        } else if count * values.len() <= rows / REPEATS {
            ids.iter_mut().zip(own).for_each(|(id, own)| *id = *id * values.len() as KeyId + own);
            count *= values.len();
        } else {
            let pairs = ids.iter().zip(own).map(|(&id, own)| i64::from(id) << 32 | i64::from(own));
            let pairs = Keys { form: Form::Words(pairs.collect::<Vec<_>>().into()), nulls: None };
            let numbered = number(&KeyCodec::new([DataType::Int64]).ok()?, &pairs, rows)?;
            (ids, count) = (numbered.0, numbered.1.len());
        }
    }
    let mut examples = vec![0; count];
    ids.iter().zip(0..).for_each(|(&id, row)| examples[id as usize] = row);
    (!ids.is_empty()).then_some((ids, examples))
}

/// Each row's number among the runs of equal rows of `columns`, and the first row of each. `None` if they are short.
pub(super) fn runs(columns: &[ArrayRef]) -> Option<(Vec<KeyId>, Vec<u32>)> {
    let long_runs = |rows: usize| {
        let runs = partition(&Vec::from_iter(columns.iter().map(|column| column.slice(0, rows)))).ok()?;
        (runs.len() * 4 <= rows).then_some(runs)
    };
    let rows = Some(columns[0].len()).filter(|&rows| rows >= BLOCK && long_runs(32).is_some())?;
    let (runs, mut ids) = (long_runs(rows)?.ranges(), Vec::with_capacity(rows));
    runs.iter().zip(0..).for_each(|(run, id)| ids.resize(run.end, id));
    Some((ids, runs.iter().map(|run| run.start as u32).collect()))
}

fn number(codec: &KeyCodec, keys: &Keys, rows: usize) -> Option<(Vec<KeyId>, KeyList)> {
    let (mut table, mut ids, mut known) = (KeyTable::with_capacity(codec, rows / REPEATS), vec![0; rows], Vec::new());
    for (block, ids) in Rows::Range(0..rows).blocks(BLOCK).zip(ids.chunks_mut(BLOCK)) {
        table.intern_block(keys, &block, &mut known, &Upcoming::default(), ids);
        if table.capacity() > rows / REPEATS {
            return None;
        }
    }
    Some((ids, table.into_keys()))
}
