//! Parses the text of an expression with sqlparser, and maps errors back to places in that text.
//! Length and nesting are limited, so that no expression overflows the stack.

use std::any::TypeId;
use std::ops::Range;

use sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments,
};
use sqlparser::dialect::{Dialect, DuckDbDialect};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan, Tokenizer};

use super::ExprError;

/// The parser builds a chain such as `a + b + ...` in a loop, but dropping it recurses.
const MAX_WORDS: usize = 4000;

/// Unoptimised, the parser takes about 90 KiB of stack a level, and a thread may have only 2 MiB.
const MAX_NESTING: usize = if cfg!(debug_assertions) { 20 } else { 64 };

/// The dialect is DuckDB's without named arguments, which would misread `if(a = 1, ...)`.
#[derive(Debug)]
struct Sql;

impl Dialect for Sql {
    fn dialect(&self) -> TypeId {
        DuckDbDialect.dialect()
    }

    fn is_identifier_start(&self, letter: char) -> bool {
        DuckDbDialect.is_identifier_start(letter)
    }

    fn is_identifier_part(&self, letter: char) -> bool {
        DuckDbDialect.is_identifier_part(letter)
    }

    fn supports_filter_during_aggregation(&self) -> bool {
        true
    }

    fn supports_comma_separated_trim(&self) -> bool {
        true
    }

    fn supports_numeric_literal_underscores(&self) -> bool {
        true
    }

    fn supports_window_function_null_treatment_arg(&self) -> bool {
        true
    }

    fn supports_notnull_operator(&self) -> bool {
        true
    }

    fn allow_extract_single_quotes(&self) -> bool {
        true
    }

    fn allow_extract_custom(&self) -> bool {
        true
    }
}

/// The text of one expression.
#[derive(Clone, Copy)]
pub struct ExprText<'a>(pub &'a str);

impl ExprText<'_> {
    fn tokens(self) -> Result<Vec<TokenWithSpan>, ExprError> {
        let tokens = Tokenizer::new(&Sql, self.0).tokenize_with_location();
        let mut tokens = tokens.map_err(|error| {
            let place = self.offset(error.location)..self.0.len();
            ExprError::new(error.message.to_lowercase()).at(Some(place))
        })?;
        tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
        hoist_null_treatments(&mut tokens);
        Ok(tokens)
    }

    pub fn parse(self) -> Result<ast::Expr, ExprError> {
        self.parse_with(|parser| parser.parse_expr())
    }

    /// `parse` must take all of the text.
    pub fn parse_with<T>(
        self,
        parse: impl FnOnce(&mut Parser) -> Result<T, ParserError>,
    ) -> Result<T, ExprError> {
        let tokens = self.tokens()?;
        let is_list_part = |token: &Token| {
            matches!(token, Token::Comma | Token::Number(..) | Token::SingleQuotedString(_))
        };
        if tokens.iter().filter(|token| !is_list_part(&token.token)).count() > MAX_WORDS {
            return Err(too_complex());
        }
        let mut parser =
            Parser::new(&Sql).with_recursion_limit(MAX_NESTING).with_tokens_with_locations(tokens);
        let tree = parse(&mut parser).map_err(|error| self.syntax_error(error))?;
        let next = parser.peek_token();
        if next.token == Token::EOF {
            return Ok(tree);
        }
        let error = ExprError::new(format!("unexpected `{}`", next.token)).with_help(
            "quote a name with spaces as \"unit price\", name a result with AS, and give each entry of a list its own string",
        );
        Err(error.at(self.range(next.span)))
    }

    /// sqlparser gives the place only at the end of its message.
    fn syntax_error(self, error: ParserError) -> ExprError {
        let (ParserError::ParserError(message) | ParserError::TokenizerError(message)) = error
        else {
            return too_complex();
        };
        let (message, place) = message.rsplit_once(" at Line: ").unwrap_or((&message, ""));
        let start = place.split_once(", Column: ").and_then(|(line, column)| {
            Some(self.offset(Location::new(line.parse().ok()?, column.parse().ok()?)))
        });
        let message = message.replace("Expected:", "expected").replace("found:", "found");
        ExprError::new(message.replace("found EOF", "found the end"))
            .at(start.map(|start| start..self.0.len()))
    }

    /// Splits `expression AS name`.
    pub fn split_alias(self) -> (Self, Option<String>) {
        if let Ok([.., keyword, alias]) = self.tokens().as_deref()
            && matches!(&keyword.token, Token::Word(word) if word.keyword == Keyword::AS)
        {
            let expression = Self(&self.0[..self.offset(keyword.span.start)]);
            match &alias.token {
                Token::Word(word) => return (expression, Some(word.value.clone())),
                Token::SingleQuotedString(name) => return (expression, Some(name.clone())),
                _ => {}
            }
        }
        (self, None)
    }

    /// Returns `Some(None)` for `*`, and the side's name for `side.*`.
    pub fn star(self) -> Option<Option<String>> {
        match self.0.trim().strip_suffix('*')? {
            "" => Some(None),
            side => Some(Some(side.strip_suffix('.')?.trim_matches('"').to_owned())),
        }
    }

    fn offset(self, location: Location) -> usize {
        let lines = self.0.split_inclusive('\n').take((location.line as usize).saturating_sub(1));
        let start = lines.map(str::len).sum();
        let column =
            self.0[start..].char_indices().nth((location.column as usize).saturating_sub(1));
        column.map_or(self.0.len(), |(offset, _)| start + offset)
    }

    fn range(self, span: Span) -> Option<Range<usize>> {
        (span != Span::empty()).then(|| self.offset(span.start)..self.offset(span.end))
    }

    /// Places an error in `tree` at the name or literal that `tree` starts with.
    pub fn locate(self, error: ExprError, mut tree: &ast::Expr) -> ExprError {
        use ast::Expr as E;
        let span = loop {
            tree = match tree {
                E::Identifier(name) => break name.span,
                E::CompoundIdentifier(names) => {
                    break Span::union_iter(names.iter().map(|name| name.span));
                }
                E::Value(value) | E::TypedString(ast::TypedString { value, .. }) => {
                    break value.span;
                }
                E::Function(call) => {
                    break call.name.0[0].as_ident().map_or(Span::empty(), |name| name.span);
                }
                E::Case { case_token, .. } => break case_token.0.span,
                E::BinaryOp { left: inner, .. }
                | E::CompoundFieldAccess { root: inner, .. }
                | E::Interval(ast::Interval { value: inner, .. })
                | E::AtTimeZone { timestamp: inner, .. }
                | E::Nested(inner)
                | E::UnaryOp { expr: inner, .. }
                | E::Between { expr: inner, .. }
                | E::In { expr: inner, .. }
                | E::Like { expr: inner, .. }
                | E::Cast { expr: inner, .. } => inner,
                _ => break Span::empty(),
            };
        };
        error.at(self.range(span))
    }
}

/// Turns `f(x IGNORE NULLS)` into `f(x) IGNORE NULLS`. sqlparser would give the words to `x` if that
/// ended in a call of its own.
pub fn hoist_null_treatments(tokens: &mut [TokenWithSpan]) {
    let keyword = |token: &TokenWithSpan| match &token.token {
        Token::Word(word) => word.keyword,
        _ => Keyword::NoKeyword,
    };
    // Going backwards moves the words past one bracket only.
    for start in (0..tokens.len().saturating_sub(2)).rev() {
        let three = &mut tokens[start..start + 3];
        if matches!(keyword(&three[0]), Keyword::IGNORE | Keyword::RESPECT)
            && keyword(&three[1]) == Keyword::NULLS
            && three[2].token == Token::RParen
        {
            three.rotate_right(1);
        }
    }
}

pub fn too_complex() -> ExprError {
    ExprError::new("this expression is too long or too deeply nested")
        .with_help("compute its parts in an earlier map, or use IN for a list of values")
}

/// A call of a function, with only the clauses that some function here takes.
pub struct Invocation<'a> {
    /// The name is in lower case.
    pub name: String,
    /// `count(*)` has no arguments.
    pub args: Vec<&'a ast::Expr>,
    pub distinct: bool,
    pub order: &'a [ast::OrderByExpr],
    pub filter: Option<&'a ast::Expr>,
    pub ignores_nulls: bool,
}

impl<'a> Invocation<'a> {
    pub fn new(call: &'a ast::Function) -> Result<Self, ExprError> {
        if call.over.is_some() {
            return Err(ExprError::new("a window function cannot be used here").with_help(
                "it belongs in the `select` or `qualify` of a [window.NAME], outside any other",
            ));
        }
        let plain = Self::over_window(call)?;
        if plain.ignores_nulls {
            return Err(ExprError::new("only a window function takes IGNORE NULLS"));
        }
        Ok(plain)
    }

    pub fn refuse_aggregate_clauses(&self) -> Result<(), ExprError> {
        if self.distinct || self.filter.is_some() || !self.order.is_empty() {
            let name = &self.name;
            let message =
                format!("`{name}` is not an aggregate: it takes no DISTINCT, ORDER BY or FILTER");
            return Err(ExprError::new(message));
        }
        Ok(())
    }

    /// The caller deals with the call's `OVER`.
    pub fn over_window(call: &'a ast::Function) -> Result<Self, ExprError> {
        let name = call.name.to_string().to_lowercase();
        let unsupported = || ExprError::new(format!("`{name}` cannot be called in this way"));
        let FunctionArguments::List(list) = &call.args else {
            return Err(super::unknown_function(&name));
        };
        if call.parameters != FunctionArguments::None {
            return Err(unsupported());
        }
        let (mut order, mut nulls) = (&call.within_group[..], call.null_treatment);
        for clause in &list.clauses {
            match clause {
                FunctionArgumentClause::OrderBy(own) if order.is_empty() => order = own,
                FunctionArgumentClause::IgnoreOrRespectNulls(own) => nulls = Some(*own),
                _ => return Err(unsupported()),
            }
        }
        let ignores_nulls = nulls == Some(ast::NullTreatment::IgnoreNulls);
        let distinct = list.duplicate_treatment == Some(ast::DuplicateTreatment::Distinct);
        let plain = |arg: &'a FunctionArg| match arg {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(arg)) => Ok(arg),
            _ => Err(unsupported()),
        };
        let args = match &list.args[..] {
            [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)] if !distinct => Vec::new(),
            args => args.iter().map(plain).collect::<Result<_, _>>()?,
        };
        Ok(Self { name, args, distinct, order, filter: call.filter.as_deref(), ignores_nulls })
    }
}
