//! What `sqlparser` must be told to read Flink's SQL.

use sqlparser::ast::{Expr, Ident};
use sqlparser::dialect::Dialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

#[derive(Debug)]
pub(super) struct Flink;

impl Dialect for Flink {
    fn is_identifier_start(&self, character: char) -> bool {
        character.is_alphabetic() || character == '_'
    }

    fn is_identifier_part(&self, character: char) -> bool {
        character.is_alphanumeric() || matches!(character, '_' | '$')
    }

    fn is_delimited_identifier_start(&self, character: char) -> bool {
        character == '`'
    }

    fn supports_filter_during_aggregation(&self) -> bool {
        true
    }

    fn supports_group_by_expr(&self) -> bool {
        true
    }

    fn supports_window_clause_named_window_reference(&self) -> bool {
        true
    }

    fn supports_window_function_null_treatment_arg(&self) -> bool {
        true
    }

    /// Otherwise a mistake within a `CASE` makes the parser start again, and take the word for a column.
    fn is_reserved_for_identifier(&self, keyword: Keyword) -> bool {
        matches!(keyword, Keyword::CASE | Keyword::NOT | Keyword::EXISTS | Keyword::INTERVAL | Keyword::TRIM)
    }

    /// Reads the argument `TABLE t PARTITION BY k` into a [`TableArgument`].
    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        let [first, second] = parser.peek_tokens_ref().map(|it| &it.token);
        let is = |token: &Token, keyword| matches!(token, Token::Word(word) if word.keyword == keyword);
        (is(first, Keyword::TABLE) && matches!(second, Token::Word(_) | Token::LParen)).then(|| {
            let span = parser.next_token().span;
            let mut parts = vec![parser.parse_subexpr(u8::MAX)?];
            if parser.parse_keywords(&[Keyword::PARTITION, Keyword::BY]) {
                match parser.parse_expr()? {
                    Expr::Tuple(keys) => parts.extend(keys),
                    key => parts.push(key),
                }
            }
            Ok(Expr::Prefixed { prefix: Ident::with_span(span, "TABLE"), value: Box::new(Expr::Tuple(parts)) })
        })
    }
}

/// The first argument of a window table function.
pub(super) struct TableArgument<'a> {
    /// A name or a subquery.
    pub table: &'a Expr,
    pub partition_by: &'a [Expr],
}

impl<'a> TableArgument<'a> {
    pub fn of(argument: &'a Expr) -> Self {
        if let Expr::Prefixed { value, .. } = argument
            && let Expr::Tuple(parts) = &**value
            && let [table, partition_by @ ..] = &parts[..]
        {
            return Self { table, partition_by };
        }
        Self { table: argument, partition_by: &[] }
    }
}
