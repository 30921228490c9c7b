//! The pieces of SQL that the fluent API takes. In them `/` and `AVG` give floats, as Python's users expect.

use super::calls::Special;
use super::lower::Lowering;
use super::text::{Params, Text};
use crate::aggregate::Call;
use crate::error::Result;
use crate::expr::Expr;

/// Reads an expression such as `money * qty > 10`.
pub fn parse_expr(text: &str) -> Result<Expr> {
    let text = Text::new(text, Params::new());
    let written = text.parse(|parser| parser.parse_expr())?;
    Lowering::new(&text, None, Some("on single rows; give it to agg() after a window")).lower(&written)
}

/// Reads an aggregate such as `SUM(money) FILTER (WHERE qty > 3)`, or a formula of several, to be called `name`.
///
/// The first call has that name. A formula's value is to take its place.
pub fn parse_aggregate(name: &str, text: &str) -> Result<(Vec<Call>, Option<Expr>)> {
    let text = Text::new(text, Params::new());
    let written = text.parse(|parser| parser.parse_expr())?;
    let mut lowering = Lowering::new(&text, None, None);
    let whole = lowering.lower(&written)?;
    let mistake =
        || text.error(&written, format!("{name}= takes aggregates, such as SUM(money) or SUM(money) / COUNT(*)"));
    let mut calls = Vec::new();
    for found in &lowering.found {
        let Special::Aggregate(call) = &found.call else { return Err(mistake()) };
        let name = if calls.is_empty() { name.to_owned() } else { format!("{} of {name}", found.name) };
        calls.push(Call { name, ..call.clone() });
    }
    let call_in = |column: &str| lowering.found.iter().position(|found| found.name == column);
    if calls.is_empty() || whole.reads(|column| call_in(column).is_none()) {
        return Err(mistake());
    }
    let formula = whole.replace(&|part| Some(Expr::column(&calls[call_in(part.as_column()?)?].name)));
    Ok((calls, whole.as_column().is_none().then_some(formula)))
}
