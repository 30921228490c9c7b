//! The parser's expressions, turned into ours.

use arrow_schema::DataType;
use sqlparser::ast::{self, BinaryOperator, CastKind, CeilFloorKind, CharacterLength, Ident, UnaryOperator, Value};

use super::calls::Found;
use super::literal::{self, big_integer, constant, text_literal, truth, unit_name};
use super::scope::Scope;
use super::text::Text;
use crate::bail;
use crate::error::{Error, Result};
use crate::expr::{Expr, FLOAT_DIVIDE};

/// How deep an expression's tree may be. A chain of `AND` or `OR` is one level.
const MAX_DEPTH: usize = 200;
/// How many parts it may have, once `BETWEEN` and the like are spelt out.
const MAX_PARTS: usize = 200_000;

pub(super) struct Lowering<'a> {
    pub text: &'a Text,
    /// `None` in the fluent API, where names are looked up later and numbers with a point are floats.
    pub scope: Option<Scope<'a>>,
    /// The calls that work on several rows. Each is replaced by the name of the column that will hold its result.
    pub found: Vec<Found>,
    /// Where the expression stands, if such calls are not allowed there.
    pub forbidden: Option<&'static str>,
    pub windows: &'a [ast::NamedWindowDefinition],
    /// Whether `PROCTIME()` is allowed even where such calls are not.
    pub may_stamp: bool,
    /// Names of the select list, for where they may be used.
    pub aliases: Vec<(String, Expr)>,
    depth: usize,
    parts: usize,
}

impl<'a> Lowering<'a> {
    pub fn new(text: &'a Text, scope: Option<Scope<'a>>, forbidden: Option<&'static str>) -> Self {
        Self {
            text,
            scope,
            found: Vec::new(),
            forbidden,
            windows: &[],
            may_stamp: false,
            aliases: Vec::new(),
            depth: 0,
            parts: 0,
        }
    }

    pub fn lower(&mut self, written: &ast::Expr) -> Result<Expr> {
        (self.depth, self.parts) = (self.depth + 1, self.parts + 1);
        let lowered = match written {
            _ if self.depth > MAX_DEPTH => {
                Err(Error::Plan(format!("this expression is more than {MAX_DEPTH} operators deep; split it up")))
            }
            _ if self.parts > MAX_PARTS => {
                Err(Error::Plan(format!("this expression has more than {MAX_PARTS} parts; split it up")))
            }
            // Long chains come this way, so it keeps clear of the large stack frame of the general case.
            ast::Expr::BinaryOp { left, op, right } => self.binary(written, left, op, right),
            _ => self.other(written),
        };
        self.depth -= 1;
        self.text.at(written, lowered)
    }

    pub fn lower_all<'e>(&mut self, written: impl IntoIterator<Item = &'e ast::Expr>) -> Result<Vec<Expr>> {
        written.into_iter().map(|part| self.lower(part)).collect()
    }

    fn call<'e>(&mut self, name: &str, arguments: impl IntoIterator<Item = &'e ast::Expr>) -> Result<Expr> {
        Expr::call(name, self.lower_all(arguments)?)
    }

    fn binary(&mut self, whole: &ast::Expr, left: &ast::Expr, op: &BinaryOperator, right: &ast::Expr) -> Result<Expr> {
        use BinaryOperator::*;
        match op {
            And | Or => self.call(&op.to_string(), operands(whole, op)),
            Divide if self.scope.is_none() => self.call(FLOAT_DIVIDE, [left, right]),
            Modulo => self.call("MOD", [left, right]),
            Plus | Minus | Multiply | Divide | StringConcat | Eq | NotEq | Lt | LtEq | Gt | GtEq => {
                self.call(&op.to_string(), [left, right])
            }
            BitwiseAnd | BitwiseOr => bail!(Plan, "the operator {op} is not supported; join conditions with AND or OR"),
            _ => bail!(Plan, "the operator {op} is not supported"),
        }
    }

    fn other(&mut self, written: &ast::Expr) -> Result<Expr> {
        use ast::Expr::*;
        let mut is = |value: &ast::Expr, wanted: bool| {
            Expr::call("COALESCE", vec![negated(!wanted, self.lower(value)?)?, truth(false)])
        };
        match written {
            IsTrue(value) | IsFalse(value) => is(value, matches!(written, IsTrue(_))),
            IsNotTrue(value) | IsNotFalse(value) => negated(true, is(value, matches!(written, IsNotTrue(_)))?),
            Identifier(name) => self.column(None, name),
            CompoundIdentifier(names) if (2..=MAX_DEPTH).contains(&names.len()) => self.path(names),
            Value(value) => self.value(&value.value),
            Nested(inner) => self.lower(inner),
            Function(function) => self.function(function),
            UnaryOp { op: UnaryOperator::Plus, expr } => self.lower(expr),
            UnaryOp { op: UnaryOperator::Not, expr } => self.call("NOT", [&**expr]),
            UnaryOp { op: UnaryOperator::Minus, expr } => match &**expr {
                Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), .. }) => {
                    literal::number(&format!("-{digits}"), self.scope.is_some())
                }
                value => self.call("-", [value]),
            },
            IsNull(value) | IsUnknown(value) => self.call("IS NULL", [&**value]),
            IsNotNull(value) | IsNotUnknown(value) => negated(true, self.call("IS NULL", [&**value])?),
            IsDistinctFrom(a, b) | IsNotDistinctFrom(a, b) => {
                negated(matches!(written, IsDistinctFrom(..)), self.call("IS NOT DISTINCT FROM", [&**a, b])?)
            }
            In { expr, target: ast::InTarget::List(choices), negated: not, global: false } => {
                negated(*not, self.is_in(expr, choices)?)
            }
            Between { expr, negated: not, low, high } => negated(
                *not,
                Expr::call("AND", vec![self.call(">=", [&**expr, low])?, self.call("<=", [&**expr, high])?])?,
            ),
            Like { negated: not, any: false, expr, pattern, escape_char } => {
                negated(*not, self.call("LIKE", [&**expr, pattern].into_iter().chain(escape_char.as_deref()))?)
            }
            Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())
            }
            Cast { kind: kind @ (CastKind::Cast | CastKind::TryCast), expr, data_type, format: None } => {
                cast(if *kind == CastKind::Cast { "CAST" } else { "TRY_CAST" }, self.lower(expr)?, data_type)
            }
            TypedString(typed) => self.typed_text(typed),
            Interval(interval) => self.interval(interval),
            Extract { field, expr, .. } => {
                Expr::call("EXTRACT", vec![text_literal(&unit_name(field)), self.lower(expr)?])
            }
            Floor { expr, field: CeilFloorKind::DateTimeField(unit) }
            | Ceil { expr, field: CeilFloorKind::DateTimeField(unit) } => {
                let mut arguments = vec![self.lower(expr)?];
                arguments.extend((*unit != ast::DateTimeField::NoDateTime).then(|| text_literal(&unit_name(unit))));
                Expr::call(if matches!(written, Floor { .. }) { "FLOOR" } else { "CEIL" }, arguments)
            }
            Position { expr, r#in } => self.call("POSITION", [&**expr, r#in]),
            Substring { expr, substring_from: Some(from), substring_for, .. } => {
                self.call("SUBSTRING", [&**expr, from].into_iter().chain(substring_for.as_deref()))
            }
            Trim { trim_where, trim_what, expr, trim_characters: None } => {
                let name = match trim_where {
                    Some(ast::TrimWhereField::Leading) => "LTRIM",
                    Some(ast::TrimWhereField::Trailing) => "RTRIM",
                    _ => "BTRIM",
                };
                self.call(name, std::iter::once(&**expr).chain(trim_what.as_deref()))
            }
            Subquery(_) | Exists { .. } | In { target: ast::InTarget::Subquery(_), .. } => {
                bail!(Plan, "a subquery goes in FROM, or after EXISTS or IN as a whole condition of WHERE")
            }
            _ => bail!(Plan, "this kind of expression is not supported: {}", shortened(written)),
        }
    }

    /// A placeholder among the choices may stand for any number of them.
    fn is_in(&mut self, value: &ast::Expr, choices: &[ast::Expr]) -> Result<Expr> {
        if let ast::Expr::Tuple(values) = value {
            return self.is_among_rows(values, choices);
        }
        let mut arguments = vec![self.lower(value)?];
        for choice in choices {
            if let ast::Expr::Value(ast::ValueWithSpan { value: Value::Placeholder(name), .. }) = choice {
                let values = self.text.at(choice, self.text.param(name))?;
                arguments.extend((0..values.len()).map(|index| Expr::Literal(values.slice(index, 1))));
            } else {
                arguments.push(self.lower(choice)?);
            }
        }
        if arguments.len() == 1 { Ok(truth(false)) } else { Expr::call("IN", arguments) }
    }

    /// `(a, b) IN ((1, 2), ...)`.
    fn is_among_rows(&mut self, values: &[ast::Expr], choices: &[ast::Expr]) -> Result<Expr> {
        let matches = choices.iter().map(|choice| match choice {
            ast::Expr::Tuple(parts) if parts.len() == values.len() => {
                let equal = values.iter().zip(parts).map(|(value, part)| self.call("=", [value, part]));
                Expr::call("AND", equal.collect::<Result<_>>()?)
            }
            _ => Err(self.text.error(choice, format!("each choice needs {} values in parentheses", values.len()))),
        });
        Expr::call("OR", matches.collect::<Result<_>>()?)
    }

    /// A column, which may have its table before it and the fields of nested objects after it.
    fn path(&self, names: &[Ident]) -> Result<Expr> {
        let first = names[0].value.as_str();
        let is_table = |scope: &Scope| scope.columns_of(Some(first)).is_ok() || scope.find(None, first).is_err();
        let table = self.scope.as_ref().is_some_and(is_table).then_some(first);
        let names = &names[usize::from(table.is_some())..];
        let field = |object, name: &Ident| Expr::call(".", vec![object, text_literal(&name.value)]);
        names[1..].iter().try_fold(self.column(table, &names[0])?, field)
    }

    fn column(&self, table: Option<&str>, name: &Ident) -> Result<Expr> {
        let Some(scope) = &self.scope else { return Ok(Expr::column(&name.value)) };
        scope.find(table, &name.value).map(|column| Expr::column(&column.source)).or_else(|error| {
            let alias = self.aliases.iter().find(|(alias, _)| table.is_none() && *alias == name.value);
            alias.map(|(_, value)| value.clone()).ok_or(error)
        })
    }

    fn value(&self, value: &Value) -> Result<Expr> {
        match value {
            Value::Number(digits, _) => literal::number(digits, self.scope.is_some()),
            Value::SingleQuotedString(text) => Ok(text_literal(text)),
            Value::Boolean(value) => Ok(truth(*value)),
            Value::Null => Ok(Expr::null(&DataType::Null)),
            Value::DoubleQuotedString(text) => bail!(Plan, "write text as '{text}', and a column's name as `{text}`"),
            Value::Placeholder(name) => match self.text.param(name)? {
                value if value.len() == 1 => Ok(Expr::Literal(value.clone())),
                _ => bail!(Plan, "{name} is a list, which goes only in IN ({name})"),
            },
            _ => bail!(Plan, "this kind of constant is not supported: {value}"),
        }
    }

    fn case(
        &mut self,
        operand: Option<&ast::Expr>,
        whens: &[ast::CaseWhen],
        other: Option<&ast::Expr>,
    ) -> Result<Expr> {
        let mut arguments = Vec::new();
        for ast::CaseWhen { condition, result } in whens {
            arguments.push(match operand {
                Some(operand) => self.call("=", [operand, condition])?,
                None => self.lower(condition)?,
            });
            arguments.push(self.lower(result)?);
        }
        arguments.push(other.map_or(Ok(Expr::null(&DataType::Null)), |other| self.lower(other))?);
        Expr::call("CASE", arguments)
    }

    /// Such as `DATE '2024-01-31'`.
    fn typed_text(&self, typed: &ast::TypedString) -> Result<Expr> {
        let kind = match (&typed.data_type, &typed.value.value) {
            (ast::DataType::Timestamp(None, ast::TimezoneInfo::None), Value::SingleQuotedString(text)) => {
                let digits = text.split_once('.').map_or(0, |(_, fraction)| fraction.len() as u64);
                DataType::Timestamp(literal::time_unit(digits.max(3)), None)
            }
            (written, _) => literal::data_type(written)?,
        };
        let converted = Expr::call("CAST", vec![self.value(&typed.value.value)?, Expr::null(&kind)])?;
        Ok(constant(&converted)?.map_or(converted, Expr::Literal))
    }

    fn interval(&mut self, interval: &ast::Interval) -> Result<Expr> {
        let (negative, value) = match &*interval.value {
            ast::Expr::UnaryOp { op: UnaryOperator::Minus, expr } => (true, &**expr),
            value => (false, value),
        };
        let Some(value) = constant(&self.lower(value)?)? else {
            bail!(Plan, "an interval is a constant; for one that varies, write n * INTERVAL '1' SECOND");
        };
        let value = arrow_cast::display::array_value_to_string(&value, 0)?;
        let length = literal::interval(&value, interval.leading_field.as_ref(), interval.last_field.as_ref())?;
        if negative { Expr::call("-", vec![length]) } else { Ok(length) }
    }
}

pub(super) fn negated(negate: bool, condition: Expr) -> Result<Expr> {
    if negate { Expr::call("NOT", vec![condition]) } else { Ok(condition) }
}

/// A `VARCHAR(n)` cuts text short, and a `CHAR(n)` also pads it.
fn cast(name: &str, value: Expr, to: &ast::DataType) -> Result<Expr> {
    let converted = Expr::call(name, vec![value, Expr::null(&literal::data_type(to)?)])?;
    let size = |length: &u64| big_integer(i64::try_from(*length).unwrap_or(i64::MAX));
    match to {
        ast::DataType::Varchar(Some(CharacterLength::IntegerLength { length, .. })) => {
            Expr::call("LEFT", vec![converted, size(length)])
        }
        ast::DataType::Char(Some(CharacterLength::IntegerLength { length, .. })) => {
            Expr::call("RPAD", vec![converted, size(length), text_literal(" ")])
        }
        ast::DataType::Char(None) => Expr::call("RPAD", vec![converted, big_integer(1), text_literal(" ")]),
        _ => Ok(converted),
    }
}

/// The operands of a chain of `operator`, through any parentheses.
pub(super) fn operands<'e>(chain: &'e ast::Expr, operator: &BinaryOperator) -> Vec<&'e ast::Expr> {
    let (mut operands, mut rest) = (Vec::new(), vec![chain]);
    while let Some(part) = rest.pop() {
        match part {
            ast::Expr::BinaryOp { left, op, right } if op == operator => rest.extend([&**right, left]),
            ast::Expr::Nested(inner) => rest.push(inner),
            _ => operands.push(part),
        }
    }
    operands
}

pub(super) fn shortened(part: &impl ToString) -> String {
    let text = part.to_string();
    let shown = &text[..text.floor_char_boundary(60)];
    format!("{shown}{}", if shown.len() < text.len() { "..." } else { "" })
}
