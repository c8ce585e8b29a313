//! Parses the text of an expression with sqlparser, and maps errors back to places in that text.
//! Length and nesting are limited, so that no expression overflows the stack.

use sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments,
};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Span, Token, TokenWithSpan};

use super::ExprError;
use super::dialect::{self, byte_range, offset};

/// The parser builds a chain such as `a + b + ...` in a loop, but dropping it recurses.
const MAX_WORDS: usize = 4000;

/// Unoptimised, the parser takes about 90 KiB of stack a level, and a thread may have only 2 MiB.
const MAX_NESTING: usize = if cfg!(debug_assertions) { 20 } else { 64 };

/// The text of one expression.
#[derive(Clone, Copy)]
pub struct ExprText<'a>(pub &'a str);

impl ExprText<'_> {
    fn tokens(self) -> Result<Vec<TokenWithSpan>, ExprError> {
        dialect::tokenize(self.0).map_err(|error| {
            let place = offset(self.0, error.location)..self.0.len();
            ExprError::new(error.message.to_lowercase()).at(Some(place))
        })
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
        let mut parser = dialect::parser(tokens, MAX_NESTING);
        let tree = parse(&mut parser).map_err(|error| self.syntax_error(error))?;
        let next = parser.peek_token();
        if next.token == Token::EOF {
            return Ok(tree);
        }
        let error = ExprError::new(format!("unexpected `{}`", next.token)).with_help(
            "quote a name with spaces as \"unit price\", name a result with AS, and give each entry of a list its own string",
        );
        Err(error.at(byte_range(self.0, next.span)))
    }

    fn syntax_error(self, error: ParserError) -> ExprError {
        let Some((message, start)) = dialect::describe(error) else { return too_complex() };
        ExprError::new(message).at(start.map(|start| offset(self.0, start)..self.0.len()))
    }

    /// Splits `expression AS name`.
    pub fn split_alias(self) -> (Self, Option<String>) {
        if let Ok([.., keyword, alias]) = self.tokens().as_deref()
            && matches!(&keyword.token, Token::Word(word) if word.keyword == Keyword::AS)
        {
            let expression = Self(&self.0[..offset(self.0, keyword.span.start)]);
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
        error.at(byte_range(self.0, span))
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
