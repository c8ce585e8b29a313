//! The SQL syntax that expressions and queries share: sqlparser's dialect, its tokens and errors, and
//! the special forms that stand for calls. So an expression means the same in a query as in a topology.

use std::any::TypeId;
use std::ops::Range;
use std::sync::LazyLock;

use sqlparser::ast::{self, Expr};
use sqlparser::dialect::{Dialect, DuckDbDialect, Precedence};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan, Tokenizer, TokenizerError};

/// The dialect is DuckDB's without named arguments, which would misread `if(a = 1, ...)`, and with
/// DuckDB's precedence of `||` and `^`.
#[derive(Debug)]
struct SqlDialect;

macro_rules! enable {
    ($($feature:ident),* $(,)?) => { $(fn $feature(&self) -> bool { true })* };
}

impl Dialect for SqlDialect {
    fn dialect(&self) -> TypeId {
        DuckDbDialect.dialect()
    }

    fn is_identifier_start(&self, letter: char) -> bool {
        DuckDbDialect.is_identifier_start(letter)
    }

    fn is_identifier_part(&self, letter: char) -> bool {
        DuckDbDialect.is_identifier_part(letter)
    }

    fn supports_string_literal_column_alias(&self, is_explicit: bool) -> bool {
        is_explicit
    }

    fn supports_string_literal_table_alias(&self, is_explicit: bool) -> bool {
        is_explicit
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        match parser.peek_token_ref().token {
            Token::StringConcat => Some(Ok(self.prec_value(Precedence::PlusMinus) - 1)),
            Token::Caret => Some(Ok(self.prec_value(Precedence::MulDivModOp) + 1)),
            _ => None,
        }
    }

    enable![
        allow_extract_custom,
        allow_extract_single_quotes,
        supports_comma_separated_trim,
        supports_cte_materialization,
        supports_filter_during_aggregation,
        supports_from_first_select,
        supports_group_by_expr,
        supports_nested_comments,
        supports_notnull_operator,
        supports_numeric_literal_underscores,
        supports_order_by_all,
        supports_select_wildcard_exclude,
        supports_select_wildcard_rename,
        supports_select_wildcard_replace,
        supports_string_escape_constant,
        supports_trailing_commas,
        supports_window_clause_named_window_reference,
        supports_window_function_null_treatment_arg,
    ];
}

/// Gives the tokens without spaces and comments.
pub fn tokenize(text: &str) -> Result<Vec<TokenWithSpan>, TokenizerError> {
    let mut tokens = Tokenizer::new(&SqlDialect, text).tokenize_with_location()?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    hoist_null_treatments(&mut tokens);
    Ok(tokens)
}

pub fn parser(tokens: Vec<TokenWithSpan>, max_depth: usize) -> Parser<'static> {
    Parser::new(&SqlDialect).with_recursion_limit(max_depth).with_tokens_with_locations(tokens)
}

pub fn keyword(token: Option<&TokenWithSpan>) -> Keyword {
    match token.map(|token| &token.token) {
        Some(Token::Word(word)) => word.keyword,
        _ => Keyword::NoKeyword,
    }
}

/// Turns `f(x IGNORE NULLS)` into `f(x) IGNORE NULLS`. sqlparser would give the words to `x` if that
/// ended in a call of its own.
fn hoist_null_treatments(tokens: &mut [TokenWithSpan]) {
    // Going backwards moves the words past one bracket only.
    for start in (0..tokens.len().saturating_sub(2)).rev() {
        let three = &mut tokens[start..start + 3];
        if matches!(keyword(three.first()), Keyword::IGNORE | Keyword::RESPECT)
            && keyword(three.get(1)) == Keyword::NULLS
            && three[2].token == Token::RParen
        {
            three.rotate_right(1);
        }
    }
}

/// Gives an error's message and its place, or `None` if the text nests too deeply. sqlparser has the
/// place only at the end of its message, and none for the end of the text.
pub fn describe(error: ParserError) -> Option<(String, Option<Location>)> {
    let (ParserError::ParserError(message) | ParserError::TokenizerError(message)) = error else {
        return None;
    };
    let (message, place) = message.rsplit_once(" at Line: ").unwrap_or((&message, ""));
    let start = place
        .split_once(", Column: ")
        .and_then(|(line, column)| Some(Location::new(line.parse().ok()?, column.parse().ok()?)));
    let message = message.replace("Expected:", "expected").replace("found:", "found");
    Some((message.replace("found EOF", "found the end"), start))
}

/// Gives the byte of `text` at a location, which counts lines and characters from 1.
pub fn offset(text: &str, location: Location) -> usize {
    let lines = text.split_inclusive('\n').take((location.line as usize).saturating_sub(1));
    let start = lines.map(str::len).sum();
    let column = text[start..].char_indices().nth((location.column as usize).saturating_sub(1));
    column.map_or(text.len(), |(offset, _)| start + offset)
}

pub fn byte_range(text: &str, span: Span) -> Option<Range<usize>> {
    (span != Span::empty()).then(|| offset(text, span.start)..offset(text, span.end))
}

/// Gives the function and the arguments that special syntax, such as `TRIM(... FROM ...)`, stands for.
/// Each of these functions gives null if its first argument is null.
pub fn as_call(tree: &Expr) -> Option<(&'static str, Vec<&Expr>)> {
    static ONE: LazyLock<Expr> =
        LazyLock::new(|| Expr::value(ast::Value::Number("1".into(), false)));
    let plain = ast::CeilFloorKind::DateTimeField(ast::DateTimeField::NoDateTime);
    Some(match tree {
        Expr::AtTimeZone { timestamp, time_zone } => ("timezone", vec![time_zone, timestamp]),
        Expr::Ceil { expr, field } if *field == plain => ("ceil", vec![expr]),
        Expr::Floor { expr, field } if *field == plain => ("floor", vec![expr]),
        Expr::Position { expr, r#in } => ("strpos", vec![r#in, expr]),
        Expr::Substring { expr, substring_from, substring_for, .. } => {
            let start = substring_from.as_deref().or(substring_for.is_some().then(|| &*ONE));
            (
                "substring",
                [&**expr].into_iter().chain(start).chain(substring_for.as_deref()).collect(),
            )
        }
        Expr::Trim { trim_where, trim_what, expr, trim_characters } => {
            let name = match trim_where {
                Some(ast::TrimWhereField::Leading) => "ltrim",
                Some(ast::TrimWhereField::Trailing) => "rtrim",
                _ => "trim",
            };
            let characters =
                trim_what.as_deref().into_iter().chain(trim_characters.iter().flatten());
            (name, [&**expr].into_iter().chain(characters).collect())
        }
        _ => return None,
    })
}
