//! What a task tells the caller: its counts, and the rows that are for the user.

use std::time::Duration;

use crate::error::Result;
use crate::flow::State;
use crate::operator::Late;
use crate::runtime::{Counts, Output};

pub fn write(counts: Counts, output: Output) -> Result<State> {
    let mut state = State::default();
    state.set("counts", &counts)?;
    state.set("rejected", &output.rejected)?;
    state.set("late", &output.late.iter().map(|late| (late.part, late.shortfall)).collect::<Vec<_>>())?;
    output.late.into_iter().for_each(|late| state.append("late", late.rows));
    output.rows.into_iter().for_each(|rows| state.append("rows", rows));
    Ok(state)
}

/// Adds the task's counts to `counts`.
pub fn read(state: &State, counts: &mut Counts) -> Result<Output> {
    let own: Counts = state.get("counts")?;
    counts.rows_in += own.rows_in;
    counts.rows_late += own.rows_late;
    counts.rows_rejected += own.rows_rejected;
    counts.rows_out += own.rows_out;
    let late = state.get::<Vec<(usize, Duration)>>("late")?.into_iter().zip(state.table("late"));
    Ok(Output {
        rows: state.table("rows").to_vec(),
        late: late
            .map(|((part, shortfall), rows)| Late { rows: rows.clone(), shortfall, part, handled: false })
            .collect(),
        rejected: state.get("rejected")?,
        notices: Vec::new(),
    })
}
