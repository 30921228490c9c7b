//! Calls with `OVER`: ranks within windows, and aggregates of the rows so far.

use super::calls::{Found, Over, Special};
use super::literal::constant_integer;
use super::query::Planner;
use super::relation::{Origin, Relation, Windows, is_one_of};
use crate::aggregate::{Call, Function};
use crate::bail;
use crate::error::Result;
use crate::expr::Expr;
use crate::operator::Frame;
use crate::plan::{Closed, OverStep, TopN};

impl Planner<'_> {
    pub fn over(&self, mut relation: Relation, mut found: Vec<Found>) -> Result<Relation> {
        while let Some(Found { name, place, call: Special::Over(call, over) }) = found.pop() {
            let windows = relation.windows.clone().filter(|windows| windows.are_among(&over.partition_by));
            let next = match (call, windows) {
                (None, _) if over.frame.is_some() => return Err(self.text.error(&place, "ROW_NUMBER takes no frame")),
                (None, Some(windows)) => relation.ranked(name, over, &windows),
                (None, None) => {
                    let count = Call::new(name, Function::Count, Vec::new());
                    relation.running(vec![count], Over { frame: Some(Frame::Rows(None)), ..over })
                }
                (Some(call), _) => {
                    let mut calls = vec![Call { name, ..call }];
                    for other in found
                        .extract_if(.., |other| matches!(&other.call, Special::Over(Some(_), same) if *same == over))
                    {
                        if let Special::Over(Some(call), _) = other.call {
                            calls.push(Call { name: other.name, ..call });
                        }
                    }
                    relation.running(calls, over)
                }
            };
            relation = self.text.at(&place, next)?;
        }
        Ok(relation)
    }
}

impl Relation {
    fn running(self, calls: Vec<Call>, over: Over) -> Result<Self> {
        let time = match &over.order_by[..] {
            [(time, options)] if !options.descending => time,
            _ => bail!(
                Plan,
                "rows come in order of time, so OVER needs ORDER BY the time attribute alone, ascending; for another \
                 order use ROW_NUMBER() with PARTITION BY window_start, window_end"
            ),
        };
        let frame = over.frame.unwrap_or(Frame::Range(None));
        self.timed_by(time)?.then(OverStep { partition_by: over.partition_by, frame, calls })
    }

    fn ranked(self, name: String, Over { mut partition_by, order_by, .. }: Over, windows: &Windows) -> Result<Self> {
        let newest_first = match (&order_by[..], &self.origin) {
            ([], _) => bail!(Plan, "ROW_NUMBER needs an ORDER BY"),
            ([(time, options)], Origin::Assigned(assigned)) => {
                options.descending && is_one_of(time, &assigned.input_times)
            }
            _ => false,
        };
        // A row's time says where its window ends, and an aligned window's end says where it starts.
        let is_implied = |key: &Expr| {
            is_one_of(key, &windows.ends) || (windows.alignment.is_some() && is_one_of(key, &windows.starts))
        };
        partition_by.retain(|key| !is_implied(key));
        let rows = self.without_closed(Closed::Dropped)?;
        let (input, step) =
            (rows.plan.clone(), TopN { partition_by, order_by, limit: usize::MAX, later_wins: false, name });
        let mut ranked = rows.then(step.clone())?;
        ranked.origin = Origin::Ranked { input, step, newest_first };
        Ok(ranked)
    }

    /// The same, but ranking no more rows than `predicate` can let through.
    pub fn limited_by(self, predicate: &Expr) -> Result<Self> {
        let Origin::Ranked { input, step, newest_first } = &self.origin else { return Ok(self) };
        let Some(limit) = limit_on(&step.name, predicate) else { return Ok(self) };
        let limit = usize::try_from(limit.max(1)).unwrap_or(usize::MAX);
        // Of rows with the same time, Flink's deduplication keeps the last, and its Top-N the first.
        let step = TopN { limit, later_wins: *newest_first && limit == 1, ..step.clone() };
        self.redo_on(self.steps.apply(&[input], step)?)
    }
}

/// The greatest value of the column `rank` that can meet `condition`, if that is plain to see.
fn limit_on(rank: &str, condition: &Expr) -> Option<i64> {
    let Expr::Call(function, operands) = condition else { return None };
    let is_rank = |operand: &Expr| operand.as_column() == Some(rank);
    let value = |operand: &Expr| constant_integer(operand).ok().flatten();
    match (function.name, &operands[..]) {
        ("AND", _) => operands.iter().filter_map(|part| limit_on(rank, part)).min(),
        ("=" | "<=", [low, high]) | ("=" | ">=", [high, low]) if is_rank(low) => value(high),
        ("<", [low, high]) | (">", [high, low]) if is_rank(low) => value(high)?.checked_sub(1),
        _ => None,
    }
}
