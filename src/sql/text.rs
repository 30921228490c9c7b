//! The text of a query: parsing it within limits, and pointing into it.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use arrow_array::ArrayRef;
use sqlparser::ast::{self, Ident, ObjectName};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

use super::dialect::Flink;
use crate::bail;
use crate::error::{Error, Result, nearest};
use crate::flow::{Needs, Usage};

/// How deep parentheses and `CASE`s may nest.
const MAX_NESTING: usize = 50;
/// How many operators and keywords there may be. The parser chains them into a tree, which is freed recursively.
const MAX_OPERATORS: usize = 10_000;

/// The values of `:name` placeholders, each an array. A list for `IN` may have any length.
pub type Params = BTreeMap<String, ArrayRef>;

pub(super) struct Text {
    text: String,
    /// Without spaces and comments. Empty until it has been parsed.
    tokens: OnceLock<Vec<TokenWithSpan>>,
    pub params: Params,
}

impl Text {
    pub fn new(text: &str, params: Params) -> Self {
        Self { text: text.trim_start_matches('\u{feff}').to_owned(), tokens: OnceLock::new(), params }
    }

    pub fn param(&self, placeholder: &str) -> Result<&ArrayRef> {
        let Some(name) = placeholder.strip_prefix(':') else { bail!(Plan, "write a placeholder as :name") };
        let Some(value) = self.params.get(name) else {
            let near = nearest(name, self.params.keys().map(String::as_str));
            let hint = near.map(|near| format!(" Did you mean :{near}?")).unwrap_or_default();
            bail!(Plan, "{placeholder} has no value; give one to et.sql as params={{\"{name}\": ...}}.{hint}");
        };
        Ok(value)
    }

    fn tokens(&self) -> impl Iterator<Item = &TokenWithSpan> {
        self.tokens.get().into_iter().flatten()
    }

    /// What the words alone show of the columns used: a plain name among those after `GROUP BY` or `PARTITION BY` is
    /// a key, unless it is also compared.
    pub fn needs(&self) -> Needs {
        let tokens: Vec<_> = self.tokens().map(|it| &it.token).chain([&Token::EOF]).collect();
        let is = |token: &Token, word: &str| token.to_string().eq_ignore_ascii_case(word);
        let (mut needs, mut compared, mut depth, mut listing) = (Needs::everything(), Vec::new(), 0, None);
        for &[before, token, after] in tokens.array_windows() {
            match token {
                Token::LParen => depth += 1,
                Token::RParen => (depth, listing) = (depth - 1, listing.filter(|level| *level < depth)),
                _ if is(token, "by") => listing = (!is(before, "order")).then_some(depth),
                _ if is(token, "select") => listing = None,
                Token::Word(word) if ["=", "<>", "<", ">", "<=", ">=", "in"].iter().any(|it| is(after, it)) => {
                    compared.push(&word.value);
                }
                Token::Word(word) if listing == Some(depth) && (is(before, "by") || *before == Token::Comma) => {
                    needs.add(&word.value, Usage::Key);
                }
                _ => {}
            }
        }
        needs.named.retain(|name, _| !compared.contains(&name));
        needs
    }

    pub fn mentions(&self, name: &str) -> bool {
        let is =
            |part: &str| self.tokens().any(|token| matches!(&token.token, Token::Word(word) if word.value == part));
        is(name) || name.split('.').all(is)
    }

    pub fn on_one_line(&self) -> String {
        self.tokens().map(|token| token.to_string()).collect::<Vec<_>>().join(" ")
    }

    /// Where the first of `keywords` follows `start`, outside parentheses.
    pub fn clause_after(&self, start: &impl Place, keywords: &[&str]) -> Location {
        let (start, mut depth) = (start.place(), 0);
        let mut rest = self.tokens().skip_while(|token| token.span.start < start);
        let found = rest.find(|token| {
            depth += i32::from(token.token == Token::LParen) - i32::from(token.token == Token::RParen);
            depth <= 0 && keywords.contains(&token.to_string().to_uppercase().as_str())
        });
        found.map_or(start, |token| token.span.start)
    }

    /// Reads all of the text with `read`.
    pub fn parse<T>(&self, read: impl FnOnce(&mut Parser) -> Result<T, ParserError>) -> Result<T> {
        let tokens = Tokenizer::new(&Flink, &self.text).tokenize_with_location();
        let tokens = tokens.map_err(|error| self.error(&error.location, error.message.to_lowercase()))?;
        self.check_size(&tokens)?;
        self.tokens
            .get_or_init(|| tokens.iter().filter(|it| !matches!(it.token, Token::Whitespace(_))).cloned().collect());
        let mut parser = Parser::new(&Flink).with_recursion_limit(4 * MAX_NESTING).with_tokens_with_locations(tokens);
        let parsed = read(&mut parser).and_then(|parsed| {
            while parser.consume_token(&Token::SemiColon) {}
            parser.expect_token(&Token::EOF).map(|_| parsed)
        });
        parsed.map_err(|error| match error {
            ParserError::RecursionLimitExceeded => self.too_deep(&Location::empty()),
            ParserError::ParserError(message) | ParserError::TokenizerError(message) => self.syntax_error(&message),
        })
    }

    fn check_size(&self, tokens: &[TokenWithSpan]) -> Result<()> {
        let (mut depth, mut operators) = (0_usize, 0);
        for TokenWithSpan { token, span } in tokens {
            let keyword = if let Token::Word(word) = token { Some(word.keyword) } else { None };
            match (token, keyword) {
                (Token::LParen, _) | (_, Some(Keyword::CASE)) => depth += 1,
                (Token::RParen, _) | (_, Some(Keyword::END)) => depth = depth.saturating_sub(1),
                (Token::Whitespace(_) | Token::Comma | Token::Number(..) | Token::SingleQuotedString(_), _) => {}
                (_, Some(Keyword::NoKeyword)) => {}
                _ => operators += 1,
            }
            if depth > MAX_NESTING {
                return Err(self.too_deep(&span.start));
            }
            if operators > MAX_OPERATORS {
                let message = format!("a query may have {MAX_OPERATORS} operators and keywords; IN takes long lists");
                return Err(self.error(&span.start, message));
            }
        }
        Ok(())
    }

    fn too_deep(&self, place: &Location) -> Error {
        self.error(place, format!("this nests more than {MAX_NESTING} levels deep; name some parts with WITH"))
    }

    /// The parser gives the place only as part of its message.
    fn syntax_error(&self, message: &str) -> Error {
        let located = message.rsplit_once(" at Line: ").and_then(|(message, place)| {
            let (line, column) = place.split_once(", Column: ")?;
            Some((message, Location::new(line.parse().ok()?, column.parse().ok()?)))
        });
        let lines = self.text.trim_end().lines().zip(1..);
        let end =
            lines.last().map_or(Location::empty(), |(line, at)| Location::new(at, line.chars().count() as u64 + 1));
        let (message, place) = located.unwrap_or((message, end));
        let message = message.replace("Expected:", "expected").replace("found:", "found").replace("EOF", "the end");
        if message.to_uppercase().ends_with("FOUND CREATE") {
            let remedy = "give just the SELECT, and each table as a keyword of et.sql; \
                          with_event_time(column, delay=..., strict=True) stands for WATERMARK FOR";
            return self.error(&place, format!("there is no CREATE: {remedy}"));
        }
        self.error(&place, message)
    }

    /// An error that shows the line of `place`, with a mark under it.
    pub fn error(&self, place: &impl Place, message: impl AsRef<str>) -> Error {
        const CONTEXT: usize = 60;
        let (Location { line, column }, message) = (place.place(), message.as_ref());
        let Some(shown) = (line as usize).checked_sub(1).and_then(|index| self.text.split('\n').nth(index)) else {
            return Error::Sql(message.to_owned());
        };
        let before = (column as usize).saturating_sub(1);
        let shown = shown.chars().skip(before.saturating_sub(CONTEXT)).take(2 * CONTEXT);
        let shown: String = shown.map(|character| if character.is_control() { ' ' } else { character }).collect();
        let (shown, indent) = (shown.trim_end(), " ".repeat(before.min(CONTEXT)));
        Error::Sql(format!("{message}\nAt line {line}, column {column}:\n  {shown}\n  {indent}^"))
    }

    /// Gives `place` to a mistake that has none yet.
    pub fn at<T>(&self, place: &impl Place, result: Result<T>) -> Result<T> {
        result.map_err(|error| if let Error::Plan(message) = error { self.error(place, message) } else { error })
    }
}

/// Something that starts somewhere in the text. The parser's own spans recurse through whole trees; this does not.
pub(super) trait Place {
    fn place(&self) -> Location;
}

impl Place for Location {
    fn place(&self) -> Location {
        *self
    }
}

impl Place for Ident {
    fn place(&self) -> Location {
        self.span.start
    }
}

impl Place for ObjectName {
    fn place(&self) -> Location {
        self.0.first().and_then(|part| part.as_ident()).map_or(Location::empty(), Ident::place)
    }
}

impl Place for ast::Expr {
    fn place(&self) -> Location {
        use ast::Expr::*;
        let mut part = self;
        loop {
            part = match part {
                Identifier(name) | Prefixed { prefix: name, .. } => return name.place(),
                CompoundIdentifier(names) => return names[0].place(),
                Function(function) => return function.name.place(),
                Value(value) | TypedString(ast::TypedString { value, .. }) => return value.span.start,
                Case { case_token, .. } => return case_token.0.span.start,
                Subquery(query) | Exists { subquery: query, .. } => return query.place(),
                Tuple(parts) if !parts.is_empty() => &parts[0],
                Nested(first) | BinaryOp { left: first, .. } | Interval(ast::Interval { value: first, .. }) => first,
                IsNull(first) | IsNotNull(first) | IsTrue(first) | IsNotTrue(first) | IsFalse(first) => first,
                IsNotFalse(first) | IsDistinctFrom(first, _) | IsNotDistinctFrom(first, _) => first,
                UnaryOp { expr, .. } | Cast { expr, .. } | In { expr, .. } | Between { expr, .. } => expr,
                Like { expr, .. } | ILike { expr, .. } | SimilarTo { expr, .. } | RLike { expr, .. } => expr,
                Extract { expr, .. } | Floor { expr, .. } | Ceil { expr, .. } | Position { expr, .. } => expr,
                Substring { expr, .. } | Trim { expr, .. } | Overlay { expr, .. } => expr,
                CompoundFieldAccess { root, .. } => root,
                _ => return Location::empty(),
            }
        }
    }
}

impl Place for ast::Query {
    fn place(&self) -> Location {
        self.body.place()
    }
}

impl Place for ast::SetExpr {
    fn place(&self) -> Location {
        let mut part = self;
        loop {
            part = match part {
                Self::Select(select) => return select.select_token.0.span.start,
                Self::Query(query) => &query.body,
                Self::SetOperation { right, .. } => right,
                _ => return Location::empty(),
            }
        }
    }
}
