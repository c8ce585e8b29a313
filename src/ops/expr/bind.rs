//! Binds sqlparser's tree to a typed expression. Names are resolved, types are checked and
//! constants are folded, so a mistake is reported before any row is read.

use sqlparser::ast::{self, AccessExpr, BinaryOperator, CastKind, Expr as Tree, UnaryOperator};
use sqlparser::parser::Parser;

use super::functions::interval::Interval;
use super::functions::json::{self, PathStep};
use super::functions::{self, Bound, cast, logic};
use super::syntax::{ExprText, Invocation, too_complex};
use super::{Expr, ExprError, Item, Scope, dialect};
use crate::data::{Cell, Decimal, Type, parse_float};

const MAX_DEPTH: usize = 200;
const MAX_SIZE: usize = 200_000;

/// A hook may bind any node before the binder does. Aggregate calls are bound in this way.
pub trait BindHook {
    fn bind(&mut self, tree: &Tree, source: ExprText<'_>) -> Result<Option<Expr>, ExprError>;
}

pub struct Binder<'a> {
    source: ExprText<'a>,
    scope: &'a dyn Scope,
    hook: Option<&'a mut dyn BindHook>,
    depth: usize,
}

impl<'a> Binder<'a> {
    pub fn new(text: &'a str, scope: &'a dyn Scope) -> Self {
        Self { source: ExprText(text), scope, hook: None, depth: 0 }
    }

    pub fn with_hook(self, hook: &'a mut dyn BindHook) -> Self {
        Self { hook: Some(hook), ..self }
    }

    pub fn whole(self) -> Bound {
        Ok(self.named()?.0)
    }

    pub fn item(mut self) -> Result<Item, ExprError> {
        let mut alias = None;
        if self.scope.exact(self.source.0).is_none() {
            if let Some(side) = self.source.star() {
                return Ok(Item::Star(side));
            }
            (self.source, alias) = self.source.split_alias();
        }
        let (expr, name) = self.named()?;
        Ok(Item::One { expr, name: alias.unwrap_or(name) })
    }

    fn named(mut self) -> Result<(Expr, String), ExprError> {
        let text = self.source.0.trim();
        if let Some(column) = self.scope.exact(text) {
            let name = column.name.clone();
            return Ok((column.into(), name));
        }
        let (expr, is_name) = match self.source.parse() {
            Ok(tree) => (self.bind(&tree)?, split_path(&tree).is_some()),
            Err(error) => (self.unparsed_name(text, error)?, true),
        };
        let name = expr.label.as_deref().filter(|_| is_name).unwrap_or(text).to_owned();
        Ok((expr.or_labelled(text), name))
    }

    /// `users.unit price` and `users.1` are not SQL, but can only mean a column.
    fn unparsed_name(&self, text: &str, error: ExprError) -> Bound {
        let is_name = text.chars().all(|letter| letter.is_alphanumeric() || " ._".contains(letter));
        if text.is_empty() || !is_name {
            return Err(error);
        }
        let names: Vec<_> = text.splitn(2, '.').map(str::to_owned).collect();
        match self.scope.resolve(&names) {
            Ok((column, used)) if used == names.len() => Ok(column.into()),
            Err(unknown) if self.scope.exact(text.split(' ').next().unwrap_or(text)).is_none() => {
                Err(unknown)
            }
            _ => Err(error),
        }
    }

    pub fn bind(&mut self, tree: &Tree) -> Bound {
        self.depth += 1;
        let bound = if self.depth > MAX_DEPTH { Err(too_complex()) } else { self.hooked(tree) };
        self.depth -= 1;
        bound
            .and_then(
                |expr| if expr.size() > MAX_SIZE { Err(too_complex()) } else { expr.folded() },
            )
            .map_err(|error| self.source.locate(error, tree))
    }

    fn hooked(&mut self, tree: &Tree) -> Bound {
        if let Some(hook) = &mut self.hook
            && let Some(expr) = hook.bind(tree, self.source)?
        {
            return Ok(expr);
        }
        if let Some(expr) = self.rewritten(tree)? {
            return Ok(expr);
        }
        match tree {
            Tree::Nested(inner) => self.bind(inner),
            Tree::BinaryOp { left, op: op @ (BinaryOperator::And | BinaryOperator::Or), right } => {
                self.chain(left, op, right)
            }
            Tree::BinaryOp { left, op, right } => self.operator(left, op, right),
            Tree::Function(call) => self.function(call),
            _ => self.special_form(tree),
        }
    }

    pub fn bind_all<'t>(
        &mut self,
        trees: impl IntoIterator<Item = &'t Tree>,
    ) -> Result<Vec<Expr>, ExprError> {
        trees.into_iter().map(|tree| self.bind(tree)).collect()
    }

    pub(super) fn call<'t>(
        &mut self,
        name: &str,
        args: impl IntoIterator<Item = &'t Tree>,
    ) -> Bound {
        functions::call(name, self.bind_all(args)?)
    }

    /// A run of AND or of OR is one node, however long.
    fn chain(&mut self, mut first: &Tree, op: &BinaryOperator, last: &Tree) -> Bound {
        let mut parts = vec![last];
        while let Tree::BinaryOp { left, op: inner, right } = first
            && inner == op
        {
            parts.push(right);
            first = left;
        }
        parts.push(first);
        self.call(if *op == BinaryOperator::And { "and" } else { "or" }, parts.into_iter().rev())
    }

    fn operator(&mut self, left: &Tree, op: &BinaryOperator, right: &Tree) -> Bound {
        let is_plus = *op == BinaryOperator::Plus;
        if is_plus || *op == BinaryOperator::Minus {
            if let Some(interval) = self.interval(right)? {
                return interval.add_to(self.bind(left)?, !is_plus);
            }
            if is_plus && let Some(interval) = self.interval(left)? {
                return interval.add_to(self.bind(right)?, false);
            }
        }
        match op {
            BinaryOperator::PGRegexNotMatch => logic::not(self.call("~", [left, right])?),
            _ => self.call(&op.to_string(), [left, right]),
        }
    }

    /// An interval is not a value, so it is bound only as an operand of time arithmetic or
    /// `time_bucket`.
    pub(super) fn interval(&mut self, tree: &Tree) -> Result<Option<Interval>, ExprError> {
        match tree {
            Tree::Nested(inner) => self.interval(inner),
            Tree::Interval(interval) if interval.last_field.is_none() => {
                let unit = interval.leading_field.as_ref().map(ToString::to_string);
                let bound = Interval::new(self.bind(&interval.value)?, unit.as_deref());
                bound.map(Some).map_err(|error| self.source.locate(error, tree))
            }
            Tree::BinaryOp { left, op: BinaryOperator::Multiply, right } => {
                let ((Tree::Interval(_), _, interval, count)
                | (_, Tree::Interval(_), count, interval)) = (&**left, &**right, left, right)
                else {
                    return Ok(None);
                };
                self.interval(interval)?
                    .map(|interval| interval.times(self.bind(count)?))
                    .transpose()
            }
            _ => Ok(None),
        }
    }

    fn function(&mut self, call: &ast::Function) -> Bound {
        let call = Invocation::new(call)?;
        functions::lookup(&call.name)?;
        call.refuse_aggregate_clauses()?;
        match (&*call.name, &call.args[..]) {
            ("date_add", [time, step]) => return self.operator(time, &BinaryOperator::Plus, step),
            ("epoch", [time]) => return self.part_of("epoch", time),
            ("date_part" | "datepart", [Tree::Value(part), time])
                if let Some(part) = part.value.clone().into_string() =>
            {
                return self.part_of(&part, time);
            }
            _ => {}
        }
        if let ("time_bucket", [width, rest @ ..]) = (&*call.name, &call.args[..])
            && let Some(width) = self.interval(width)?
        {
            functions::check_arity(&call.name, call.args.len(), 2..=3)?;
            return width.bucket(self.bind_all(rest.iter().copied())?);
        }
        self.call(&call.name, call.args)
    }

    /// Binds special syntax, such as `CAST` or `TRIM(... FROM ...)`, as the function that it stands
    /// for.
    fn special_form(&mut self, tree: &Tree) -> Bound {
        match tree {
            Tree::UnaryOp { op: UnaryOperator::Not, expr } => logic::not(self.bind(expr)?),
            Tree::UnaryOp { op: UnaryOperator::Minus, expr } => self.call("unary -", [&**expr]),
            Tree::UnaryOp { op: UnaryOperator::Plus, expr } => self.bind(expr)?.into_number(),
            Tree::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())
            }
            Tree::Cast { kind, expr, data_type, format: None } => {
                let is_lenient = matches!(kind, CastKind::TryCast | CastKind::SafeCast);
                cast::explicit(self.bind(expr)?, &data_type.to_string(), is_lenient)
            }
            Tree::Extract { field, expr, .. } => {
                self.part_of(field.to_string().trim_matches('\''), expr)
            }
            _ if let Some((name, args)) = dialect::as_call(tree) => self.call(name, args),
            _ => match predicate(tree) {
                Some((name, args, false)) => self.call(name, args),
                Some((name, args, true)) => logic::not(self.call(name, args)?),
                None => self.leaf(tree),
            },
        }
    }

    fn case(
        &mut self,
        operand: Option<&Tree>,
        arms: &[ast::CaseWhen],
        otherwise: Option<&Tree>,
    ) -> Bound {
        let operand = operand.map(|operand| self.bind(operand)).transpose()?;
        let mut conditions = self.bind_all(arms.iter().map(|arm| &arm.condition))?;
        if let Some(operand) = operand {
            let equals = |value| functions::call("=", vec![operand.clone(), value]);
            conditions = conditions.into_iter().map(equals).collect::<Result<_, _>>()?;
        }
        logic::case(conditions, self.bind_all(arms.iter().map(|arm| &arm.result).chain(otherwise))?)
    }

    fn leaf(&self, tree: &Tree) -> Bound {
        match tree {
            Tree::Value(value) => literal(&value.value),
            Tree::TypedString(typed) => {
                cast::explicit(literal(&typed.value.value)?, &typed.data_type.to_string(), false)
            }
            Tree::Interval(_) => Err(Interval::misplaced()),
            _ => self.column(&split_path(tree).ok_or_else(unsupported)?),
        }
    }

    fn column(&self, path: &[PathStep]) -> Bound {
        let names: Vec<_> = path.iter().map_while(|step| step.field().map(str::to_owned)).collect();
        let (column, used) = self.scope.resolve(&names)?;
        json::extract(column.into(), &path[used..])
    }
}

fn unsupported() -> ExprError {
    ExprError::new("this kind of SQL is not supported in an expression")
}

/// Gives the function that a test stands for, its arguments, and whether it is negated.
fn predicate(tree: &Tree) -> Option<(&'static str, Vec<&Tree>, bool)> {
    Some(match tree {
        Tree::SimilarTo { negated, expr, pattern, escape_char: None } => {
            ("regexp_full_match", vec![expr, pattern], *negated)
        }
        Tree::IsNull(value) | Tree::IsUnknown(value) => ("is null", vec![value], false),
        Tree::IsNotNull(value) | Tree::IsNotUnknown(value) => ("is null", vec![value], true),
        Tree::IsTrue(value) => ("is true", vec![value], false),
        Tree::IsNotTrue(value) => ("is true", vec![value], true),
        Tree::IsFalse(value) => ("is false", vec![value], false),
        Tree::IsNotFalse(value) => ("is false", vec![value], true),
        Tree::IsNotDistinctFrom(left, right) => ("is not distinct from", vec![left, right], false),
        Tree::IsDistinctFrom(left, right) => ("is not distinct from", vec![left, right], true),
        Tree::Between { expr, negated, low, high } => ("between", vec![expr, low, high], *negated),
        Tree::In { expr, target: ast::InTarget::List(list), negated, .. } => {
            ("in", [&**expr].into_iter().chain(list).collect(), *negated)
        }
        Tree::Like { negated, any: false, expr, pattern, escape_char }
        | Tree::ILike { negated, any: false, expr, pattern, escape_char } => {
            let name = if matches!(tree, Tree::Like { .. }) { "like" } else { "ilike" };
            (name, [&**expr, pattern].into_iter().chain(escape_char.as_deref()).collect(), *negated)
        }
        _ => return None,
    })
}

fn literal(value: &ast::Value) -> Bound {
    match value {
        ast::Value::Null => Ok(Expr::null(Type::Text)),
        ast::Value::Boolean(value) => Ok(Expr::constant(*value)),
        ast::Value::SingleQuotedString(text) | ast::Value::EscapedStringLiteral(text) => {
            Ok(Expr::text(text))
        }
        ast::Value::Number(digits, false) => {
            let digits = digits.replace('_', "");
            let cell = Cell::plain(digits.as_bytes());
            (digits.parse::<i64>().ok().map(Expr::constant))
                .or_else(|| Decimal::parse(cell).map(Expr::constant))
                .or_else(|| parse_float(cell).map(Expr::constant))
                .ok_or_else(|| ExprError::new(format!("{digits} is out of range")))
        }
        _ => Err(unsupported()),
    }
}

/// Gives the steps of a name such as `orders.items[0].sku`.
fn split_path(tree: &Tree) -> Option<Vec<PathStep>> {
    let field = |name: &ast::Ident| PathStep::Field(name.value.clone());
    match tree {
        Tree::Identifier(name) => Some(vec![field(name)]),
        Tree::CompoundIdentifier(names) => Some(names.iter().map(field).collect()),
        Tree::CompoundFieldAccess { root, access_chain } => {
            let mut path = split_path(root)?;
            for access in access_chain {
                match access {
                    AccessExpr::Dot(inner) => path.extend(split_path(inner)?),
                    AccessExpr::Subscript(ast::Subscript::Index { index: Tree::Value(index) }) => {
                        path.push(match &index.value {
                            ast::Value::Number(digits, _) => PathStep::Index(digits.parse().ok()?),
                            other => PathStep::Field(other.clone().into_string()?),
                        });
                    }
                    AccessExpr::Subscript(_) => return None,
                }
            }
            Some(path)
        }
        _ => None,
    }
}

pub fn bind(text: &str, scope: &dyn Scope) -> Result<Expr, ExprError> {
    Binder::new(text, scope).whole()
}

pub fn bind_condition(text: &str, scope: &dyn Scope) -> Result<Expr, ExprError> {
    bind(text, scope)?.into_condition()
}

pub fn bind_item(text: &str, scope: &dyn Scope) -> Result<Item, ExprError> {
    Binder::new(text, scope).item()
}

/// Binds expressions that have commas between them.
pub fn bind_list(text: &str, scope: &dyn Scope) -> Result<Vec<Expr>, ExprError> {
    let trees =
        ExprText(text).parse_with(|parser| parser.parse_comma_separated(Parser::parse_expr))?;
    Binder::new(text, scope).bind_all(&trees)
}

/// Splits `expression AS name`.
pub fn split_alias(text: &str) -> (&str, Option<String>) {
    let (ExprText(expression), alias) = ExprText(text).split_alias();
    (expression, alias)
}
