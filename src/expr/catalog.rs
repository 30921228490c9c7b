//! Every operator and scalar function.

use std::fmt;
use std::ops::RangeInclusive;

use arrow_schema::{DataType, TimeUnit};

use super::Typed;
use super::arithmetic::{self, Operator, of_float, of_floats};
use super::cast::{cast, convert};
use super::compare::{self, Comparison, compare};
use super::date_format::date_format;
use super::rounding::Rounding;
use super::temporal::{self, constant_text, extract};
use super::text::{self, put, to_count, to_text};
use super::{logic, nested};
use crate::bail;
use crate::error::{Result, nearest};

/// The name of the division that gives a float whatever it divides.
pub const FLOAT_DIVIDE: &str = "/.";

pub struct Function {
    pub name: &'static str,
    counts: RangeInclusive<usize>,
    pub(super) operands: Operands,
    bind: Bind,
}

/// What a function's use of a column says of its type.
pub(super) enum Operands {
    Any,
    Numbers,
    /// They all have one type.
    Alike,
}

impl Function {
    pub fn names() -> impl Iterator<Item = &'static str> {
        FUNCTIONS.iter().map(|function| function.name)
    }

    pub(super) fn named(name: &str) -> Result<&'static Self> {
        let Some(function) = FUNCTIONS.iter().find(|function| function.name == name) else {
            let hint = nearest(name, Self::names()).map(|near| format!(" Did you mean {near}?")).unwrap_or_default();
            bail!(Plan, "there is no function {name}.{hint}");
        };
        Ok(function)
    }

    pub(super) fn check_count(&self, count: usize) -> Result<()> {
        let wanted = match (*self.counts.start(), *self.counts.end()) {
            _ if self.counts.contains(&count) => return Ok(()),
            (1, 1) => "1 argument".into(),
            (least, MANY) => format!("{least} or more arguments"),
            (least, most) if least == most => format!("{least} arguments"),
            (least, most) => format!("{least} or {most} arguments"),
        };
        bail!(Plan, "{} takes {wanted}, got {count}", self.name)
    }

    pub(super) fn bind(&self, arguments: Vec<Typed>) -> Result<Typed> {
        (self.bind)(arguments)
    }

    pub(super) fn is_infix(&self) -> bool {
        !self.name.starts_with(char::is_alphabetic) || matches!(self.name, "AND" | "OR" | SAME)
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name)
    }
}

const MANY: usize = usize::MAX;
const SAME: &str = "IS NOT DISTINCT FROM";

type Bind = fn(Vec<Typed>) -> Result<Typed>;

const fn any(name: &'static str, counts: RangeInclusive<usize>, bind: Bind) -> Function {
    Function { name, counts, operands: Operands::Any, bind }
}

const fn numbers(name: &'static str, counts: RangeInclusive<usize>, bind: Bind) -> Function {
    Function { name, counts, operands: Operands::Numbers, bind }
}

const fn alike(name: &'static str, counts: RangeInclusive<usize>, bind: Bind) -> Function {
    Function { name, counts, operands: Operands::Alike, bind }
}

/// `FLOOR` or `CEIL` of a number, or of a time to a unit.
fn floor_or_ceil(rounding: Rounding, arguments: Vec<Typed>) -> Result<Typed> {
    if arguments.len() == 1 { rounding.bind(arguments) } else { temporal::round(rounding == Rounding::Up, arguments) }
}

static FUNCTIONS: &[Function] = &[
    numbers("+", 2..=2, |a| Operator::Add.bind(a)),
    numbers("-", 1..=2, |a| if a.len() == 1 { arithmetic::negate(a) } else { Operator::Subtract.bind(a) }),
    numbers("*", 2..=2, |a| Operator::Multiply.bind(a)),
    numbers("/", 2..=2, |a| Operator::Divide.bind(a)),
    numbers(FLOAT_DIVIDE, 2..=2, arithmetic::float_divide),
    numbers("MOD", 2..=2, |a| Operator::Remainder.bind(a)),
    numbers("ABS", 1..=1, arithmetic::abs),
    numbers("SIGN", 1..=1, arithmetic::sign),
    numbers("ROUND", 1..=2, |a| Rounding::Nearest.bind(a)),
    numbers("TRUNCATE", 1..=2, |a| Rounding::TowardZero.bind(a)),
    numbers("FLOOR", 1..=2, |a| floor_or_ceil(Rounding::Down, a)),
    numbers("CEIL", 1..=2, |a| floor_or_ceil(Rounding::Up, a)),
    numbers("POWER", 2..=2, |a| of_floats(a, f64::powf)),
    numbers("SQRT", 1..=1, |a| of_float(a, f64::sqrt)),
    numbers("EXP", 1..=1, |a| of_float(a, f64::exp)),
    numbers("LN", 1..=1, |a| of_float(a, f64::ln)),
    numbers("LOG", 1..=2, |a| if a.len() == 1 { of_float(a, f64::ln) } else { of_floats(a, |base, x| x.log(base)) }),
    numbers("LOG2", 1..=1, |a| of_float(a, f64::log2)),
    numbers("LOG10", 1..=1, |a| of_float(a, f64::log10)),
    alike("=", 2..=2, |a| compare(Comparison::Equal, a)),
    alike("<>", 2..=2, |a| compare(Comparison::Unequal, a)),
    alike("<", 2..=2, |a| compare(Comparison::Less, a)),
    alike("<=", 2..=2, |a| compare(Comparison::AtMost, a)),
    alike(">", 2..=2, |a| compare(Comparison::Greater, a)),
    alike(">=", 2..=2, |a| compare(Comparison::AtLeast, a)),
    alike(SAME, 2..=2, |a| compare(Comparison::Same, a)),
    alike("IN", 2..=MANY, compare::is_in),
    alike("NULLIF", 2..=2, compare::null_if),
    alike("GREATEST", 1..=MANY, |a| compare::extreme(Comparison::Greater, a)),
    alike("LEAST", 1..=MANY, |a| compare::extreme(Comparison::Less, a)),
    alike("COALESCE", 1..=MANY, logic::coalesce),
    alike("IFNULL", 2..=2, logic::coalesce),
    any("IS NULL", 1..=1, compare::is_missing),
    any("AND", 1..=MANY, |a| logic::connect(false, a)),
    any("OR", 1..=MANY, |a| logic::connect(true, a)),
    any("NOT", 1..=1, logic::not),
    any("CASE", 3..=MANY, logic::case),
    any("IF", 3..=3, logic::case),
    any("ROW", 1..=MANY, logic::row),
    any(".", 2..=2, nested::field),
    any("CAST", 2..=2, |a| cast(a, false)),
    any("TRY_CAST", 2..=2, |a| cast(a, true)),
    any("LIKE", 2..=3, text::like),
    any("||", 2..=2, |a| to_text(a, "t", text::concat)),
    any("CONCAT", 1..=MANY, |a| to_text(a, "t", text::concat)),
    any("CONCAT_WS", 2..=MANY, text::concat_with),
    any("UPPER", 1..=1, |a| to_text(a, "t", text::change_case::<true>)),
    any("LOWER", 1..=1, |a| to_text(a, "t", text::change_case::<false>)),
    any("SUBSTRING", 2..=3, |a| to_text(a, "tn", text::substring)),
    any("LEFT", 2..=2, |a| to_text(a, "tn", text::left)),
    any("RIGHT", 2..=2, |a| to_text(a, "tn", text::right)),
    any("BTRIM", 1..=2, |a| to_text(a, "t", text::trim::<true, true>)),
    any("LTRIM", 1..=2, |a| to_text(a, "t", text::trim::<true, false>)),
    any("RTRIM", 1..=2, |a| to_text(a, "t", text::trim::<false, true>)),
    any("LPAD", 3..=3, |a| to_text(a, "tnt", text::pad::<true>)),
    any("RPAD", 3..=3, |a| to_text(a, "tnt", text::pad::<false>)),
    any("SPLIT_INDEX", 3..=3, |a| to_text(a, "ttn", text::split_index)),
    any("REPLACE", 3..=3, |a| to_text(a, "t", |row, out| put(&row.text(0).replace(row.text(1), row.text(2)), out))),
    any("CHAR_LENGTH", 1..=1, |a| to_count(a, |row| row.text(0).chars().count())),
    any("POSITION", 2..=2, |a| to_count(a, text::position)),
    any("INSTR", 2..=2, |a| to_count(a.into_iter().rev().collect(), text::position)),
    any("LOCATE", 2..=2, |a| to_count(a, text::position)),
    any("HASH_CODE", 1..=1, |a| to_count(a, text::hash_code)),
    any("EXTRACT", 2..=2, |mut a| extract(&constant_text(a.remove(0))?, a.remove(0))),
    any("YEAR", 1..=1, |mut a| extract("YEAR", a.remove(0))),
    any("QUARTER", 1..=1, |mut a| extract("QUARTER", a.remove(0))),
    any("MONTH", 1..=1, |mut a| extract("MONTH", a.remove(0))),
    any("WEEK", 1..=1, |mut a| extract("WEEK", a.remove(0))),
    any("DAYOFYEAR", 1..=1, |mut a| extract("DOY", a.remove(0))),
    any("DAYOFMONTH", 1..=1, |mut a| extract("DAY", a.remove(0))),
    any("DAYOFWEEK", 1..=1, |mut a| extract("DOW", a.remove(0))),
    any("HOUR", 1..=1, |mut a| extract("HOUR", a.remove(0))),
    any("MINUTE", 1..=1, |mut a| extract("MINUTE", a.remove(0))),
    any("SECOND", 1..=1, |mut a| extract("SECOND", a.remove(0))),
    any("TIMESTAMPDIFF", 3..=3, temporal::difference),
    any("DATE_FORMAT", 2..=2, date_format),
    any("TO_DATE", 1..=1, |mut a| convert(a.remove(0).text()?, &DataType::Date32, true)),
    any("TO_TIMESTAMP", 1..=1, |mut a| {
        convert(a.remove(0).text()?, &DataType::Timestamp(TimeUnit::Millisecond, None), true)
    }),
    any("UNIX_TIMESTAMP", 1..=1, |mut a| extract("EPOCH", a.remove(0))),
    numbers("FROM_UNIXTIME", 1..=2, temporal::from_unix_time),
    numbers("TO_TIMESTAMP_LTZ", 1..=2, temporal::from_epoch),
];
