//! Function calls: scalar ones, and those that work on several rows and so need a step of their own.

use arrow_schema::SortOptions;
use sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments, NullTreatment, WindowFrameBound,
    WindowFrameUnits,
};
use sqlparser::tokenizer::Location;

use super::literal::{constant, constant_integer, constant_span, constant_text, span_literal, text_literal, unit_name};
use super::lower::{Lowering, negated, shortened};
use super::scope::unused;
use super::select::all_of;
use super::text::Place;
use crate::aggregate::{Call, Function};
use crate::bail;
use crate::error::{Result, nearest};
use crate::expr::{self, Expr};
use crate::operator::Frame;
use crate::time::Span;

pub(super) const GROUP_WINDOWS: [&str; 3] = ["TUMBLE", "HOP", "SESSION"];

/// Other names of functions: Flink's, then those of the fluent API.
const ALIASES: [(&str, &str); 13] = [
    ("CEILING", "CEIL"),
    ("CHARACTER_LENGTH", "CHAR_LENGTH"),
    ("SUBSTR", "SUBSTRING"),
    ("POW", "POWER"),
    ("GROUPING_ID", "GROUPING"),
    ("STDDEV", "STDDEV_SAMP"),
    ("VARIANCE", "VAR_SAMP"),
    ("MEAN", "AVG"),
    ("FIRST", "FIRST_VALUE"),
    ("LAST", "LAST_VALUE"),
    ("STD", "STDDEV_SAMP"),
    ("VAR", "VAR_SAMP"),
    ("QUANTILE", "PERCENTILE"),
];

/// The parameters here stand in for those of each call.
static AGGREGATES: [(&str, Function); 15] = [
    ("COUNT", Function::Count),
    ("SUM", Function::Sum),
    ("AVG", Function::Mean),
    ("MIN", Function::Min),
    ("MAX", Function::Max),
    ("FIRST_VALUE", Function::First),
    ("LAST_VALUE", Function::Last),
    ("VAR_POP", Function::Variance { sample: false }),
    ("VAR_SAMP", Function::Variance { sample: true }),
    ("STDDEV_POP", Function::Std { sample: false }),
    ("STDDEV_SAMP", Function::Std { sample: true }),
    ("PERCENTILE", Function::Quantile(0.5)),
    ("ARRAY_AGG", Function::ArrayAgg),
    ("COLLECT_LIST", Function::CollectList),
    ("LISTAGG", Function::ListAgg { separator: String::new() }),
];

/// A call that works on several rows.
pub(super) struct Found {
    /// The column that will hold its result.
    pub name: String,
    pub place: Location,
    pub call: Special,
}

#[derive(Clone, PartialEq)]
pub(super) enum Special {
    Aggregate(Call),
    /// With no call, `ROW_NUMBER`.
    Over(Option<Call>, Over),
    /// Such as `TUMBLE_START`.
    Property {
        window: String,
        property: String,
        arguments: Vec<Expr>,
    },
    Grouping(Vec<Expr>),
    ProcessingTime,
}

#[derive(Clone, PartialEq)]
pub(super) struct Over {
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<(Expr, SortOptions)>,
    pub frame: Option<Frame<Span>>,
}

/// A function's name in capitals.
pub(super) fn name_of(function: &ast::ObjectName) -> String {
    let name = function.to_string().replace('`', "").to_uppercase();
    ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, known)| (*known).into())
}

/// The arguments of a call that has nothing else to it.
pub(super) fn plain_arguments(function: &ast::Function) -> Result<&[FunctionArg]> {
    let (arguments, distinct) = argument_list(function)?;
    if distinct || function.filter.is_some() || function.over.is_some() {
        bail!(Plan, "{} is not an aggregate, so it takes no DISTINCT, FILTER or OVER", function.name);
    }
    Ok(arguments)
}

/// The arguments, and whether `DISTINCT` precedes them.
fn argument_list(function: &ast::Function) -> Result<(&[FunctionArg], bool)> {
    let extras = !function.within_group.is_empty() || function.parameters != FunctionArguments::None;
    let follows_nulls = matches!(
        (&name_of(&function.name)[..], null_treatment(function)),
        (_, None) | ("ARRAY_AGG", _) | ("FIRST_VALUE" | "LAST_VALUE", Some(NullTreatment::IgnoreNulls))
    );
    let is_plain = |clause| matches!(clause, &FunctionArgumentClause::IgnoreOrRespectNulls(_));
    match &function.args {
        FunctionArguments::List(list) if list.clauses.iter().all(is_plain) && !extras && follows_nulls => {
            Ok((&list.args, list.duplicate_treatment == Some(ast::DuplicateTreatment::Distinct)))
        }
        _ => bail!(Plan, "this form of call is not supported: {}", shortened(function)),
    }
}

/// `IGNORE NULLS` or `RESPECT NULLS`, inside the parentheses or after them.
fn null_treatment(function: &ast::Function) -> Option<NullTreatment> {
    let FunctionArguments::List(list) = &function.args else { return None };
    function.null_treatment.or(match list.clauses.first() {
        Some(&FunctionArgumentClause::IgnoreOrRespectNulls(treatment)) => Some(treatment),
        _ => None,
    })
}

pub(super) fn unnamed(arguments: &[FunctionArg]) -> Result<Vec<&ast::Expr>> {
    let plain = arguments.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Ok(value),
        _ => bail!(Plan, "{} cannot be an argument here", shortened(argument)),
    });
    plain.collect()
}

impl Lowering<'_> {
    pub fn function(&mut self, function: &ast::Function) -> Result<Expr> {
        let name = name_of(&function.name);
        let is_aggregate = name == "COUNT_DISTINCT" || AGGREGATES.iter().any(|(known, _)| *known == name);
        let property = name.split_once('_').filter(|(window, property)| {
            GROUP_WINDOWS.contains(window) && ["START", "END", "ROWTIME", "PROCTIME"].contains(property)
        });
        if !is_aggregate && property.is_none() && !matches!(&name[..], "ROW_NUMBER" | "GROUPING" | "PROCTIME") {
            return self.scalar(&name, function);
        }
        if let Some(position) = self.forbidden.filter(|_| !(self.may_stamp && name == "PROCTIME")) {
            bail!(Plan, "{name} cannot be used {position}");
        }
        let call = match (&name[..], &function.over) {
            ("ROW_NUMBER", Some(over)) if argument_list(function)?.0.is_empty() && function.filter.is_none() => {
                Special::Over(None, self.over(over)?)
            }
            ("ROW_NUMBER", _) => bail!(Plan, "write ROW_NUMBER() OVER (PARTITION BY ... ORDER BY ...)"),
            (_, Some(over)) if is_aggregate => Special::Over(Some(self.aggregate(&name, function)?), self.over(over)?),
            _ if is_aggregate => Special::Aggregate(self.aggregate(&name, function)?),
            _ => {
                let arguments = self.nested("as an argument here", &unnamed(plain_arguments(function)?)?)?;
                match property {
                    Some((window, part)) => {
                        Special::Property { window: window.into(), property: part.into(), arguments }
                    }
                    None if name == "GROUPING" => Special::Grouping(arguments),
                    None if arguments.is_empty() => Special::ProcessingTime,
                    None => bail!(Plan, "{name} takes no arguments"),
                }
            }
        };
        Ok(Expr::column(self.note(&name, call, function.name.place())))
    }

    /// The name of the column for `call`, which is the same each time that it occurs.
    fn note(&mut self, function: &str, call: Special, place: Location) -> String {
        if let Some(known) = self.found.iter().find(|found| found.call == call) {
            return known.name.clone();
        }
        let arguments =
            if let Special::Aggregate(call) | Special::Over(Some(call), _) = &call { &call.arguments[..] } else { &[] };
        let arguments: Vec<_> = arguments.iter().map(shortened).collect();
        let in_scope = |name: &str| self.scope.as_ref().is_some_and(|scope| scope.schema.index_of(name).is_ok());
        let taken = |name: &str| in_scope(name) || self.found.iter().any(|found| found.name == name);
        let name = unused(&format!("{function}({})", arguments.join(", ")), taken);
        self.found.push(Found { name: name.clone(), place, call });
        name
    }

    fn nested(&mut self, position: &'static str, parts: &[&ast::Expr]) -> Result<Vec<Expr>> {
        let before = self.forbidden.replace(position);
        let lowered = self.lower_all(parts.iter().copied());
        self.forbidden = before;
        lowered
    }

    fn scalar(&mut self, name: &str, function: &ast::Function) -> Result<Expr> {
        if GROUP_WINDOWS.contains(&name) {
            bail!(Plan, "{name}(...) goes in GROUP BY; select {name}_START or {name}_END with the same arguments");
        }
        let mut known = expr::Function::names().chain(["TIMESTAMPADD"]);
        if !known.any(|known| known == name) {
            let names = expr::Function::names().chain(AGGREGATES.iter().map(|(name, _)| *name));
            let others = ["TIMESTAMPADD", "ROW_NUMBER", "GROUPING", "TUMBLE", "TUMBLE_START", "TUMBLE_END", "HOP"];
            let near =
                nearest(name, names.chain(others).chain(["HOP_START", "HOP_END", "SESSION_START", "SESSION_END"]));
            let near = near.or(name.ends_with("RANK").then_some("ROW_NUMBER"));
            let hint = near.map(|near| format!(" Did you mean {near}?")).unwrap_or_default();
            bail!(Plan, "there is no function {name}.{hint}");
        }
        match (name, &unnamed(plain_arguments(function)?)?[..]) {
            ("TIMESTAMPDIFF", [ast::Expr::Identifier(unit), from, to]) => {
                Expr::call(name, vec![text_literal(&unit_name(unit)), self.lower(from)?, self.lower(to)?])
            }
            ("TIMESTAMPADD", [ast::Expr::Identifier(unit), count, time]) => {
                let unit = span_literal(Span::parse(&format!("1 {unit}"))?)?;
                Expr::call("+", vec![self.lower(time)?, Expr::call("*", vec![unit, self.lower(count)?])?])
            }
            ("TIMESTAMPDIFF" | "TIMESTAMPADD", _) => bail!(Plan, "{name} takes a unit, such as SECOND, and two values"),
            ("CASE" | "CAST" | "TRY_CAST", _) => bail!(Plan, "{name} is not written like a function"),
            (_, arguments) => Expr::call(name, self.lower_all(arguments.iter().copied())?),
        }
    }

    fn aggregate(&mut self, name: &str, written: &ast::Function) -> Result<Call> {
        let function = AGGREGATES.iter().find(|(known, _)| *known == name).map_or(Function::Count, |(_, f)| f.clone());
        let (arguments, distinct) = argument_list(written)?;
        let mut arguments = match arguments {
            [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)] if name == "COUNT" => Vec::new(),
            [] => bail!(Plan, "{name} needs an argument"),
            // The rows under OVER may be groups, so there its arguments may be aggregates.
            _ if written.over.is_some() => self.lower_all(unnamed(arguments)?)?,
            _ => self.nested("inside another aggregate", &unnamed(arguments)?)?,
        };
        let distinct = distinct || name == "COUNT_DISTINCT";
        let mut filter = self.nested("inside FILTER", written.filter.as_deref().as_slice())?.pop();
        let function = match function {
            Function::Count if !distinct => {
                arguments.retain(|argument| !matches!(constant(argument), Ok(Some(_))));
                Function::Count
            }
            Function::ArrayAgg if arguments.len() == 1 => {
                if null_treatment(written) == Some(NullTreatment::IgnoreNulls) {
                    let present = negated(true, Expr::call("IS NULL", arguments.clone())?)?;
                    filter = all_of(filter.into_iter().chain([present]).collect())?;
                }
                arguments = vec![Expr::call("ROW", arguments)?];
                Function::ArrayAgg
            }
            Function::ListAgg { .. } if arguments.len() == 2 => match constant_text(&arguments.remove(1))? {
                Some(separator) => Function::ListAgg { separator },
                None => bail!(Plan, "the separator of LISTAGG must be constant text"),
            },
            Function::ListAgg { .. } => Function::ListAgg { separator: ",".into() },
            Function::Quantile(_) => match arguments.pop().and_then(|share| share.to_string().parse().ok()) {
                Some(share) => Function::Quantile(share),
                None => bail!(Plan, "{name} takes a column and a constant from 0 to 1"),
            },
            other => other,
        };
        Ok(Call { distinct, filter, sql_types: self.scope.is_some(), ..Call::new("", function, arguments) })
    }

    fn over(&mut self, window: &ast::WindowType) -> Result<Over> {
        match window {
            ast::WindowType::NamedWindow(name) => self.named_window(name),
            ast::WindowType::WindowSpec(spec) => self.window(spec),
        }
    }

    /// A definition sees only those before it.
    fn named_window(&mut self, name: &ast::Ident) -> Result<Over> {
        let all = self.windows;
        let Some(index) = all.iter().take(64).position(|definition| definition.0.value == name.value) else {
            bail!(Plan, "there is no window {name}; define it with WINDOW {name} AS (...)");
        };
        self.windows = &all[..index];
        let over = match &all[index].1 {
            ast::NamedWindowExpr::NamedWindow(other) => self.named_window(other),
            ast::NamedWindowExpr::WindowSpec(spec) => self.window(spec),
        };
        self.windows = all;
        over
    }

    fn window(&mut self, spec: &ast::WindowSpec) -> Result<Over> {
        let mut over = match &spec.window_name {
            Some(name) => self.named_window(name)?,
            None => Over { partition_by: Vec::new(), order_by: Vec::new(), frame: None },
        };
        over.partition_by.extend(self.lower_all(&spec.partition_by)?);
        for ast::OrderByExpr { expr, options, .. } in &spec.order_by {
            let descending = options.sort == Some(ast::OrderBySort::Desc);
            let nulls_first = options.nulls_first.unwrap_or(!descending);
            over.order_by.push((self.lower(expr)?, SortOptions { descending, nulls_first }));
        }
        if let Some(frame) = &spec.window_frame {
            over.frame = Some(self.frame(frame)?);
        }
        Ok(over)
    }

    fn frame(&mut self, frame: &ast::WindowFrame) -> Result<Frame<Span>> {
        use WindowFrameBound::{CurrentRow, Preceding};
        Ok(match (&frame.units, &frame.start_bound, &frame.end_bound) {
            (WindowFrameUnits::Groups, ..) => bail!(Plan, "a frame is measured in ROWS or by RANGE, not in GROUPS"),
            (_, WindowFrameBound::Following(_), _) | (_, _, Some(Preceding(_) | WindowFrameBound::Following(_))) => {
                bail!(Plan, "a frame must end at CURRENT ROW")
            }
            (WindowFrameUnits::Rows, Preceding(None), _) => Frame::Rows(None),
            (WindowFrameUnits::Rows, CurrentRow, _) => Frame::Rows(Some(0)),
            (WindowFrameUnits::Rows, Preceding(Some(count)), _) => match constant_integer(&self.lower(count)?)? {
                Some(count @ 0..) => Frame::Rows(Some(count as u64)),
                _ => bail!(Plan, "ROWS takes a count that is not negative; for an interval, write RANGE"),
            },
            (_, Preceding(None), _) => Frame::Range(None),
            (_, CurrentRow, _) => Frame::Range(Some(Span::ZERO)),
            (_, Preceding(Some(length)), _) => match constant_span(&self.lower(length)?)? {
                length if length.is_negative() => bail!(Plan, "a frame's length cannot be negative"),
                length => Frame::Range(Some(length)),
            },
        })
    }
}
