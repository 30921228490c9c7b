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

/// Reads one aggregate, such as `SUM(money) FILTER (WHERE qty > 3)`, whose result is to be called `name`.
pub fn parse_aggregate(name: &str, text: &str) -> Result<Call> {
    let text = Text::new(text, Params::new());
    let written = text.parse(|parser| parser.parse_expr())?;
    let mut lowering = Lowering::new(&text, None, None);
    let whole = lowering.lower(&written)?;
    match lowering.found.pop().filter(|found| whole.as_column() == Some(&found.name)).map(|found| found.call) {
        Some(Special::Aggregate(call)) => Ok(Call { name: name.to_owned(), ..call }),
        _ => Err(text.error(
            &written,
            format!("{name}= takes one aggregate, such as SUM(money); compute with its result in with_columns()"),
        )),
    }
}
