//! Binds an expression. Special syntax becomes the call that it stands for, and a subquery becomes a
//! column that the frame has to compute.

use sqlparser::ast::{self, BinaryOperator, Expr, InTarget, Spanned, UnaryOperator};

use super::Binder;
use crate::data::Type;
use crate::ops::expr::dialect;
use crate::plan::sql::error::{Failure, Outcome, Place};
use crate::plan::sql::rewrite::subquery::{Subquery, SubqueryKind, for_existence};
use crate::plan::sql::scalar::{Op, Scalar, TemplateWriter};

/// The engine has this limit for an expression, and here subqueries count towards it too.
const MAX_DEPTH: usize = 200;

/// Each comparison stands beside its negation.
const COMPARISONS: [(&str, &str); 6] =
    [("=", "<>"), ("<>", "="), ("<", ">="), ("<=", ">"), (">", "<="), (">=", "<")];
const OPERATORS: [&str; 7] = ["+", "-", "*", "/", "%", "//", "||"];

fn comparison(operator: &BinaryOperator) -> Option<(&'static str, &'static str)> {
    COMPARISONS.into_iter().find(|(own, _)| *own == operator.to_string())
}

fn literal(value: &ast::Value) -> Scalar {
    match value {
        ast::Value::Boolean(value) => Scalar::literal(if *value { "TRUE" } else { "FALSE" }),
        // sqlparser takes a doubled quote in the text for one that is escaped already.
        ast::Value::SingleQuotedString(text)
        | ast::Value::EscapedStringLiteral(text)
        | ast::Value::DollarQuotedString(ast::DollarQuotedString { value: text, .. }) => {
            Scalar::literal(format!("'{}'", text.replace('\'', "''")))
        }
        other => Scalar::literal(other),
    }
}

fn negated_if(value: Scalar, is_negated: bool) -> Scalar {
    if is_negated { !value } else { value }
}

/// Gives the parts of `(a, b)`, or else the expression itself.
fn row(expr: &Expr) -> &[Expr] {
    match expr {
        Expr::Tuple(parts) => parts,
        _ => std::slice::from_ref(expr),
    }
}

impl Binder<'_> {
    pub(super) fn scalar(&mut self, expr: &Expr) -> Outcome<Scalar> {
        if self.depth == MAX_DEPTH {
            let what = format!("an expression chains over {MAX_DEPTH} operators");
            return Err(Failure::past_limit(expr.span(), what));
        }
        self.depth += 1;
        let bound = self.operation(expr);
        self.depth -= 1;
        bound
    }

    pub(super) fn scalars<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e Expr>,
    ) -> Outcome<Vec<Scalar>> {
        exprs.into_iter().map(|expr| self.scalar(expr)).collect()
    }

    /// Binds a test that rows must pass.
    pub(super) fn condition(&mut self, expr: &Expr) -> Outcome<Vec<Scalar>> {
        let parts = self.scalar(expr)?.split(&Op::And);
        parts.iter().try_for_each(|part| self.context.check_condition(part))?;
        Ok(parts)
    }

    fn operation(&mut self, expr: &Expr) -> Outcome<Scalar> {
        Ok(match expr {
            Expr::Nested(inner) => self.scalar(inner)?,
            Expr::Value(value) => literal(&value.value).at(value.span),
            Expr::BinaryOp { left, op, right } => self.binary(left, op, right, expr)?,
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => !self.scalar(expr)?,
            Expr::UnaryOp { op: op @ (UnaryOperator::Minus | UnaryOperator::Plus), expr } => {
                // The parser takes the power first, and DuckDB the sign.
                if matches!(&**expr, Expr::BinaryOp { op, .. } if op.to_string() == "^") {
                    let failure = Failure::unsupported(expr.span(), "a sign before a power");
                    return Err(failure.help("write (-x) ^ 2 or -(x ^ 2)"));
                }
                let value = self.scalar(expr)?;
                match &value.op {
                    Op::Literal(digits) if digits.starts_with(char::is_numeric) => {
                        Scalar::literal(format!("{op}{digits}")).at(value.place)
                    }
                    _ => TemplateWriter::new(op).sql("(").arg(value).sql(")").finish(true),
                }
            }
            Expr::IsNull(value) | Expr::IsUnknown(value) => self.scalar(value)?.test_null(),
            Expr::IsNotNull(value) | Expr::IsNotUnknown(value) => !self.scalar(value)?.test_null(),
            Expr::IsNotDistinctFrom(a, b) => self.scalar(a)?.not_distinct(self.scalar(b)?),
            Expr::IsDistinctFrom(a, b) => !self.scalar(a)?.not_distinct(self.scalar(b)?),
            Expr::Function(call) => self.call(call)?,
            Expr::Subquery(query) => self.subquery(query, SubqueryKind::Value)?,
            Expr::Exists { subquery, negated } => {
                negated_if(self.subquery(subquery, SubqueryKind::Exists)?, *negated)
            }
            Expr::In { expr, target: InTarget::Subquery(query), negated, global: false } => {
                negated_if(self.any(expr, "=", query)?, *negated)
            }
            Expr::In { expr, target: InTarget::List(list), negated, global: false } => {
                negated_if(self.in_list(expr, list)?, *negated)
            }
            Expr::AnyOp { left, compare_op, right, .. }
            | Expr::AllOp { left, compare_op, right } => {
                let (Some((own, negation)), Expr::Subquery(query)) =
                    (comparison(compare_op), &**right)
                else {
                    return Err(Failure::unsupported(expr.span(), "ANY or ALL without a subquery"));
                };
                let is_all = matches!(expr, Expr::AllOp { .. });
                negated_if(self.any(left, if is_all { negation } else { own }, query)?, is_all)
            }
            _ => self.special_form(expr)?,
        })
    }

    fn binary(
        &mut self,
        mut left: &Expr,
        operator: &BinaryOperator,
        right: &Expr,
        whole: &Expr,
    ) -> Outcome<Scalar> {
        if matches!(operator, BinaryOperator::And | BinaryOperator::Or) {
            // A run of AND or of OR is one node, however long.
            let mut parts = vec![right];
            while let Expr::BinaryOp { left: first, op, right } = left
                && op == operator
            {
                parts.push(right);
                left = first;
            }
            let parts = self.scalars([left].into_iter().chain(parts.into_iter().rev()))?;
            let is_and = *operator == BinaryOperator::And;
            return Ok(if is_and { Scalar::all(parts) } else { Scalar::any(parts) });
        }
        let written = operator.to_string();
        let known = COMPARISONS.iter().map(|it| it.0).chain(OPERATORS).find(|it| *it == written);
        match (known, left) {
            (Some("=" | "<>"), Expr::Tuple(_)) => {
                Ok(negated_if(self.rows_equal(left, right)?, written == "<>"))
            }
            (Some(operator), _) => Ok(self.scalar(left)?.infix(operator, self.scalar(right)?)),
            (None, _) if written == "^" => self.function("pow", [left, right]),
            (None, _) if ["~", "!~"].contains(&&*written) => Ok(negated_if(
                Scalar::template("{} ~ {}", self.scalars([left, right])?),
                written != "~",
            )),
            (None, _) => {
                Err(Failure::unsupported(whole.span(), &format!("the operator `{written}`")))
            }
        }
    }

    fn rows_equal(&mut self, left: &Expr, right: &Expr) -> Outcome<Scalar> {
        let (own, others) = (self.scalars(row(left))?, self.scalars(row(right))?);
        if own.len() != others.len() {
            let message = format!("{} values are compared with {}", own.len(), others.len());
            return Err(Failure::at(right.span(), message));
        }
        Ok(Scalar::all(own.into_iter().zip(others).map(|(own, other)| own.infix("=", other))))
    }

    fn in_list(&mut self, value: &Expr, list: &[Expr]) -> Outcome<Scalar> {
        if let Expr::Tuple(_) = value {
            let tests: Outcome<Vec<_>> = list.iter().map(|it| self.rows_equal(value, it)).collect();
            return Ok(Scalar::any(tests?));
        }
        let (value, list) = (self.scalar(value)?, self.scalars(list)?);
        Ok(TemplateWriter::new("").arg(value).sql(" IN (").list(list).sql(")").finish(true))
    }

    fn any(&mut self, value: &Expr, operator: &'static str, query: &ast::Query) -> Outcome<Scalar> {
        let operands = self.scalars(row(value))?;
        if operands.len() > 1 && operator != "=" {
            return Err(Failure::unsupported(value.span(), "this comparison of several values"));
        }
        self.subquery(query, SubqueryKind::Any { operator, operands })
    }

    fn subquery(&mut self, query: &ast::Query, kind: SubqueryKind) -> Outcome<Scalar> {
        let is_exists = matches!(kind, SubqueryKind::Exists);
        let bound = self.in_part("subquery", |binder| binder.query_for(query, !is_exists))?;
        let place = Place::from(query.span());
        let outputs = Vec::from_iter(bound.outputs.iter().map(|(_, id)| *id));
        let expected = match &kind {
            SubqueryKind::Value => 1,
            SubqueryKind::Exists => outputs.len(),
            SubqueryKind::Any { operands, .. } => operands.len(),
        };
        if outputs.len() != expected {
            let message =
                format!("this subquery has {} columns, but needs {expected}", outputs.len());
            return Err(Failure::at(place, message));
        }
        if let SubqueryKind::Any { operator, operands } = &kind {
            for (operand, id) in operands.iter().zip(&outputs) {
                self.context.check(&operand.clone().infix(operator, *id))?;
            }
        }
        let id = match kind {
            SubqueryKind::Value => self.context.copy(outputs[0]),
            _ => self.context.add_typed(if is_exists { "exists" } else { "found" }, Type::Boolean),
        };
        let relation = if is_exists { for_existence(bound.relation) } else { bound.relation };
        self.frame().subqueries.push(Subquery { id, relation, outputs, kind, place });
        Ok(Scalar::from(id).at(place))
    }

    /// The function must give null if its first argument is null.
    fn function<'e>(
        &mut self,
        name: &str,
        args: impl IntoIterator<Item = &'e Expr>,
    ) -> Outcome<Scalar> {
        Ok(TemplateWriter::new(name).sql("(").list(self.scalars(args)?).sql(")").finish(true))
    }

    /// The result is null if `value` is.
    fn around(&mut self, before: &str, value: &Expr, after: &str) -> Outcome<Scalar> {
        Ok(TemplateWriter::new(before).arg(self.scalar(value)?).sql(after).finish(true))
    }

    /// DuckDB rounds a number that is cast to an integer, where the engine refuses text with a fraction.
    fn cast(&mut self, start: &str, value: &Expr, to: &ast::DataType) -> Outcome<Scalar> {
        let cast = |value, to: &str| {
            TemplateWriter::new(start).arg(value).sql(&format!(" AS {to})")).finish(true)
        };
        let value = self.scalar(value)?;
        let direct = cast(value.clone(), &to.to_string());
        let is_integer = self
            .context
            .check(&cast(Scalar::null(), &to.to_string()))
            .is_ok_and(|it| it.ty() == Type::Integer);
        let is_text = is_integer && self.context.check(&value)?.ty() == Type::Text;
        Ok(if is_text { cast(cast(value, "DECIMAL"), &to.to_string()) } else { direct })
    }

    fn special_form(&mut self, expr: &Expr) -> Outcome<Scalar> {
        if let Some((name, args)) = dialect::as_call(expr) {
            return self.function(name, args);
        }
        match expr {
            Expr::TypedString(typed) => Ok(Scalar::literal(typed).at(typed.value.span)),
            Expr::Cast { kind, expr, data_type, format: None } => {
                let is_lenient = matches!(kind, ast::CastKind::TryCast | ast::CastKind::SafeCast);
                let start = if is_lenient { "TRY_CAST(" } else { "CAST(" };
                self.cast(start, expr, data_type)
            }
            Expr::Extract { field, expr, .. } => {
                self.around(&format!("extract({field} FROM "), expr, ")")
            }
            Expr::Interval(interval) if interval.last_field.is_none() => {
                let unit = interval
                    .leading_field
                    .iter()
                    .map(|unit| format!(" {unit}"))
                    .collect::<String>();
                match &*interval.value {
                    value @ Expr::Value(_) => self.around("INTERVAL ", value, &unit),
                    value => self.around("INTERVAL (", value, &format!("){unit}")),
                }
            }
            Expr::SimilarTo { negated, expr, pattern, escape_char: None } => {
                Ok(negated_if(self.function("regexp_full_match", [&**expr, pattern])?, *negated))
            }
            Expr::Case { operand, conditions, else_result, case_token, end_token } => {
                let case = self.case(operand.as_deref(), conditions, else_result.as_deref())?;
                Ok(case.at(case_token.0.span).at(end_token.0.span))
            }
            _ => self.test(expr),
        }
    }

    fn case(
        &mut self,
        operand: Option<&Expr>,
        arms: &[ast::CaseWhen],
        otherwise: Option<&Expr>,
    ) -> Outcome<Scalar> {
        let mut case = TemplateWriter::new("CASE");
        let arms =
            arms.iter().flat_map(|arm| [(" WHEN ", &arm.condition), (" THEN ", &arm.result)]);
        let parts = operand.map(|it| (" ", it)).into_iter().chain(arms);
        for (word, part) in parts.chain(otherwise.map(|it| (" ELSE ", it))) {
            case.sql(word).arg(self.scalar(part)?);
        }
        Ok(case.sql(" END").finish(false))
    }

    fn test(&mut self, expr: &Expr) -> Outcome<Scalar> {
        let (value, rest, is_negated) = match expr {
            Expr::IsTrue(value) => {
                return Ok(Scalar::template("{} IS TRUE", [self.scalar(value)?]));
            }
            Expr::IsNotTrue(value) => {
                return Ok(!Scalar::template("{} IS TRUE", [self.scalar(value)?]));
            }
            Expr::IsFalse(value) => {
                return Ok(Scalar::template("{} IS FALSE", [self.scalar(value)?]));
            }
            Expr::IsNotFalse(value) => {
                return Ok(!Scalar::template("{} IS FALSE", [self.scalar(value)?]));
            }
            Expr::Between { expr, negated, low, high } => {
                (expr, vec![(" BETWEEN ", low), (" AND ", high)], *negated)
            }
            Expr::Like { negated, any: false, expr: value, pattern, escape_char }
            | Expr::ILike { negated, any: false, expr: value, pattern, escape_char } => {
                let word = if matches!(expr, Expr::Like { .. }) { " LIKE " } else { " ILIKE " };
                let escape = escape_char.iter().map(|escape| (" ESCAPE ", escape));
                (value, [(word, pattern)].into_iter().chain(escape).collect(), *negated)
            }
            _ => {
                let unsupported = || Failure::unsupported(expr.span(), "this kind of expression");
                return self.path(expr)?.ok_or_else(unsupported);
            }
        };
        let mut test = TemplateWriter::new("");
        test.arg(self.scalar(value)?);
        for (word, operand) in rest {
            test.sql(word).arg(self.scalar(operand)?);
        }
        Ok(negated_if(test.finish(true), is_negated))
    }
}
