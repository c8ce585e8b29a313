//! Parses the text of a query with sqlparser, in DuckDB's dialect. Size and nesting are limited
//! first, so every later step may recurse over the tree within [`STACK_BYTES`].

use std::collections::HashSet;

use sqlparser::ast;
use sqlparser::keywords::Keyword;
use sqlparser::parser::ParserError;
use sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan};

use super::error::{Failure, Outcome, Place};
use crate::data::fold_name;
use crate::ops::expr::dialect::{self, keyword};

pub const MAX_BYTES: usize = 1 << 20;
/// Literals and commas do not count, since a long list does not make the tree deeper.
const MAX_TOKENS: usize = 20_000;
const MAX_NESTING: usize = 64;

/// A thread needs this much stack to parse and plan any query within the limits.
pub const STACK_BYTES: usize = if cfg!(debug_assertions) { 512 << 20 } else { 64 << 20 };

pub struct Parsed {
    pub tree: Box<ast::Query>,
    /// The folded words of the query, among which are all the columns that it names.
    pub words: HashSet<String>,
    /// The query without its comments, its spacing and the letter case of its keywords.
    pub canonical: String,
}

pub fn parse(text: &str) -> Outcome<Parsed> {
    if text.len() > MAX_BYTES {
        return Err(Failure::past_limit(Place::NONE, "the query is over 1 MiB"));
    }
    let mut tokens = tokenize(text)?;
    check_limits(&tokens)?;
    check_start(&tokens)?;
    mark_asof_joins(&mut tokens)?;
    let tokens = with_implied_selects(tokens);
    let word = |token: &TokenWithSpan| match &token.token {
        Token::Word(word) => Some(fold_name(&word.value)),
        _ => None,
    };
    let words = tokens.iter().filter_map(word).collect();
    let spans: Vec<Span> = tokens.iter().map(|token| token.span).collect();
    let mut parser = dialect::parser(tokens, 4 * MAX_NESTING);
    let tree = parser.parse_query().map_err(|error| syntax_error(error, &spans))?;
    let mut is_ended = false;
    while parser.consume_token(&Token::SemiColon) {
        is_ended = true;
    }
    match parser.peek_token() {
        TokenWithSpan { token: Token::EOF, .. } => {
            Ok(Parsed { canonical: tree.to_string(), tree, words })
        }
        next if is_ended => Err(Failure::at(next.span, "a query is one statement")
            .help("name the earlier results in a WITH clause")),
        next => Err(Failure::at(next.span, format!("unexpected `{}`", next.token))),
    }
}

fn tokenize(text: &str) -> Outcome<Vec<TokenWithSpan>> {
    dialect::tokenize(text).map_err(|error| {
        let end = Location::new(error.location.line, error.location.column + 1);
        Failure::at(Span::new(error.location, end), error.message.to_lowercase())
    })
}

fn check_limits(tokens: &[TokenWithSpan]) -> Outcome<()> {
    let (mut count, mut depth) = (0, 0_usize);
    for token in tokens {
        match (&token.token, keyword(Some(token))) {
            (Token::Comma | Token::Number(..) | Token::SingleQuotedString(_), _) => {}
            (Token::LParen | Token::LBracket, _) | (_, Keyword::CASE) => depth += 1,
            (Token::RParen | Token::RBracket, _) | (_, Keyword::END) => {
                depth = depth.saturating_sub(1)
            }
            _ => count += 1,
        }
        if depth > MAX_NESTING {
            return Err(too_deep(token.span.into()));
        }
        if count > MAX_TOKENS {
            let what = "the query has over 20,000 words and operators";
            return Err(Failure::past_limit(token.span, what));
        }
    }
    Ok(())
}

fn too_deep(place: Place) -> Failure {
    Failure::past_limit(place, format!("the query nests over {MAX_NESTING} levels deep"))
}

fn check_start(tokens: &[TokenWithSpan]) -> Outcome<()> {
    let Some(first) = tokens.iter().find(|token| token.token != Token::LParen) else {
        return Err(Failure::at(Place::NONE, "the query is empty"));
    };
    match keyword(Some(first)) {
        Keyword::SELECT | Keyword::WITH | Keyword::FROM | Keyword::VALUES => Ok(()),
        _ => Err(Failure::at(first.span, format!("a query cannot start with `{}`", first.token))
            .help("only SELECT is supported, which may also start with WITH, FROM or VALUES")),
    }
}

/// sqlparser knows only Snowflake's `ASOF JOIN`. DuckDB's has the form of any other join, so it is
/// parsed as a `GLOBAL` one, which DuckDB does not have.
fn mark_asof_joins(tokens: &mut [TokenWithSpan]) -> Outcome<()> {
    use Keyword::{ANTI, ASOF, CROSS, FULL, GLOBAL, INNER, JOIN, LEFT, NATURAL, RIGHT, SEMI};
    for index in 0..tokens.len() {
        let is_join = matches!(
            keyword(tokens.get(index + 1)),
            JOIN | INNER | LEFT | RIGHT | FULL | SEMI | ANTI | CROSS | NATURAL
        );
        let token = &mut tokens[index];
        match keyword(Some(token)) {
            ASOF if is_join => token.token = Token::make_keyword("GLOBAL"),
            GLOBAL if is_join => return Err(Failure::unsupported(token.span, "`GLOBAL JOIN`")),
            // The parser would take this word for the table's alias.
            _ if is_join && token.token.to_string().eq_ignore_ascii_case("positional") => {
                return Err(Failure::unsupported(token.span, "`POSITIONAL JOIN`"));
            }
            _ => {}
        }
    }
    Ok(())
}

/// What has been seen of the query, or of the operand of a set operation, within one pair of brackets.
#[derive(Default)]
struct Clauses {
    /// A `FROM` here belongs to a call or to an operator, or follows its `SELECT`.
    is_begun: bool,
    has_with: bool,
    follows_operator: bool,
    /// The query starts with the `FROM` at this index, and has had no `SELECT` since.
    bare_from: Option<usize>,
}

/// `FROM t WHERE ...` means `SELECT * FROM t WHERE ...`, but sqlparser takes no clause after such a
/// `FROM`.
fn with_implied_selects(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    use Keyword::{ALL, BY, DISTINCT, EXCEPT, FROM, INTERSECT, NAME, SELECT, TRIM, UNION, WITH};
    let (mut open, mut bare) = (vec![Clauses::default()], HashSet::new());
    for (index, token) in tokens.iter().enumerate() {
        let depth = open.len() - 1;
        let own = &mut open[depth];
        match (&token.token, keyword(Some(token))) {
            (Token::LParen, _) => {
                own.is_begun |= !own.has_with;
                let is_begun = keyword(tokens[..index].last()) == TRIM;
                open.push(Clauses { is_begun, ..Clauses::default() });
            }
            (Token::RParen, _) if depth > 0 => bare.extend(open.pop().and_then(|it| it.bare_from)),
            (_, UNION | EXCEPT | INTERSECT) => {
                let next = Clauses { follows_operator: true, ..Clauses::default() };
                bare.extend(std::mem::replace(own, next).bare_from);
            }
            (_, WITH) if !own.is_begun => own.has_with = true,
            (_, FROM) if !own.is_begun => (own.is_begun, own.bare_from) = (true, Some(index)),
            (_, SELECT) => (own.is_begun, own.bare_from) = (true, None),
            (_, ALL | DISTINCT | BY | NAME) if own.follows_operator => {}
            _ => own.is_begun |= !own.has_with,
        }
    }
    bare.extend(open.iter().filter_map(|it| it.bare_from));
    let mut completed = Vec::new();
    for (index, token) in tokens.into_iter().enumerate() {
        let implied = bare.contains(&index).then(|| [Token::make_keyword("SELECT"), Token::Mul]);
        completed
            .extend(implied.into_iter().flatten().map(|it| TokenWithSpan::new(it, token.span)));
        completed.push(token);
    }
    completed
}

fn syntax_error(error: ParserError, spans: &[Span]) -> Failure {
    let Some((message, start)) = dialect::describe(error) else { return too_deep(Place::NONE) };
    let span = spans.iter().find(|span| Some(span.start) == start).or(spans.last());
    Failure::at(*span.unwrap_or(&Span::empty()), message)
}
