//! The keys of rows, and the rows of one window linked by key.

use std::cmp::Ordering;
use std::iter::successors;
use std::ops::Range;

use arrow_array::RecordBatch;
use arrow_buffer::NullBuffer;
use arrow_schema::{Field, Schema};

use crate::bail;
use crate::error::Result;
use crate::expr::{Expr, Typed};
use crate::flow::{Rows, batch_of};
use crate::keys::{KeyCodec, KeyId, KeyTable, NONE};

/// Key expressions, and the way from their values to ids.
pub struct Keying {
    pub values: Vec<Typed>,
    pub codec: KeyCodec,
}

impl Keying {
    pub fn new(values: Vec<Typed>) -> Result<Self> {
        Ok(Self { codec: KeyCodec::new(values.iter().map(|value| value.field().data_type().clone()))?, values })
    }

    pub fn bind(keys: &[Expr], schema: &Schema) -> Result<Self> {
        Self::new(keys.iter().map(|key| key.bind(schema)).collect::<Result<_>>()?)
    }

    /// The id in `table` of each row's key.
    pub fn ids(&self, batch: &RecordBatch, table: &mut KeyTable) -> Result<Vec<KeyId>> {
        let columns = self.values.iter().map(|value| value.eval(batch)).collect::<Result<Vec<_>>>()?;
        Ok(table.intern(&self.codec.encode(&columns)?, &Rows::Range(0..batch.num_rows())))
    }

    /// The rows in which any of the `parts` of the key is null.
    pub fn nulls(&self, batch: &RecordBatch, mut parts: impl Iterator<Item = usize>) -> Result<Option<NullBuffer>> {
        parts.try_fold(None, |nulls, part| {
            Ok(NullBuffer::union(nulls.as_ref(), self.values[part].eval(batch)?.logical_nulls().as_ref()))
        })
    }

    /// The keys `ids` of `table`, to be saved.
    pub fn export(&self, table: &KeyTable, ids: &[KeyId]) -> Result<RecordBatch> {
        let mut list = KeyTable::new(&self.codec).into_keys();
        list.extend_from(table.keys(), ids.iter().copied());
        let fields: Vec<_> = self.codec.types().iter().map(|kind| Field::new("key", kind.clone(), true)).collect();
        batch_of(Schema::new(fields).into(), self.codec.decode(&list)?, ids.len())
    }

    /// The ids in `table` of keys that were exported.
    pub fn import(&self, table: &mut KeyTable, saved: &[RecordBatch]) -> Result<Vec<KeyId>> {
        let mut ids = Vec::new();
        for batch in saved {
            if !batch.columns().iter().map(|column| column.data_type()).eq(self.codec.types()) {
                bail!(
                    Checkpoint,
                    "the saved keys have other types than this job's; run it on the same kind of input, or start afresh"
                );
            }
            ids.extend(table.intern(&self.codec.encode(batch.columns())?, &Rows::Range(0..batch.num_rows())));
        }
        Ok(ids)
    }
}

/// The stretches of equal values in `sorted`.
pub fn stretches(sorted: &[i64]) -> impl Iterator<Item = Range<usize>> {
    let from = move |start: usize| {
        let first = *sorted.get(start)?;
        let reach = successors(Some(1), |step| Some(step * 2)).find(|step| sorted.get(start + step) != Some(&first))?;
        let candidates = &sorted[start..sorted.len().min(start + reach)];
        Some(start..start + candidates.partition_point(|&value| value == first))
    };
    successors(from(0), move |before| from(before.end))
}

pub struct Chains {
    first: Vec<u32>,
    next: Vec<u32>,
    linked: Vec<KeyId>,
}

impl Chains {
    pub fn new(keys: usize, rows: usize) -> Self {
        Self { first: vec![NONE; keys], next: vec![NONE; rows], linked: Vec::new() }
    }

    /// Links `rows`, whose keys are in `keys`, in place of those linked before.
    pub fn link(&mut self, keys: &[KeyId], rows: impl DoubleEndedIterator<Item = usize>) {
        self.linked.drain(..).for_each(|key| self.first[key as usize] = NONE);
        for row in rows.rev() {
            self.next[row] = std::mem::replace(&mut self.first[keys[row] as usize], row as u32);
            if self.next[row] == NONE {
                self.linked.push(keys[row]);
            }
        }
    }

    /// Appends to `least` that one of each key's `rows`, in the order of the keys' first rows. None stay linked.
    pub fn least_of_each(
        &mut self,
        keys: &[KeyId],
        rows: impl Iterator<Item = usize>,
        compare: impl Fn(&u32, &u32) -> Ordering,
        least: &mut Vec<u32>,
    ) {
        for row in rows {
            let (first, row) = (&mut self.first[keys[row] as usize], row as u32);
            if *first == NONE {
                self.linked.push(keys[row as usize]);
            }
            if *first == NONE || compare(&row, first).is_lt() {
                *first = row;
            }
        }
        least.extend(self.linked.drain(..).map(|key| std::mem::replace(&mut self.first[key as usize], NONE)));
    }

    /// The linked rows that have `key`, in the order given.
    pub fn rows(&self, key: KeyId) -> impl Iterator<Item = u32> {
        let some = |row: u32| (row != NONE).then_some(row);
        successors(some(self.first[key as usize]), move |&row| some(self.next[row as usize]))
    }
}
