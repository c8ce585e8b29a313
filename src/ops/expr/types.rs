//! Infers types from use. Cells are untyped text until an operator or a function needs a number, a
//! time or a boolean, and the cast is then added here.

use jiff::tz::TimeZone;

use super::kernel::{OVERFLOW, binary};
use super::node::Op;
use super::zone::Zone;
use super::{Expr, ExprError};
use crate::data::{Column, Date, Scalar, Type};

impl Expr {
    /// Reads text as `to`, or widens to it; any other type is a mistake.
    pub(in crate::ops) fn implied(self, to: Type) -> Result<Self, ExprError> {
        if let Some(date) = to.is_time().then(|| self.as_shifted_date()).flatten() {
            return date.converted(to);
        }
        let from = self.ty();
        if from != Type::Text && wider(from, to).is_none() {
            return Err(self.wrong_type(article(to)));
        }
        self.converted(to)
    }

    /// Casts to `to`. Text is read in the time zone of its source.
    pub(in crate::ops) fn converted(self, to: Type) -> Result<Self, ExprError> {
        if self.ty() == to {
            return Ok(self);
        }
        let zone = self.cast_zone(to)?;
        self.cast(to, zone).folded()
    }

    pub(in crate::ops) fn into_condition(self) -> Result<Self, ExprError> {
        if self.ty() == Type::Text
            && !self.is_cell()
            && self.origin().is_none()
            && !self.is_null_literal()
        {
            return Err(self.wrong_type("a condition"));
        }
        self.implied(Type::Boolean)
    }

    /// Text is read as an exact decimal.
    pub(in crate::ops) fn into_number(self) -> Result<Self, ExprError> {
        if self.ty().is_number() { Ok(self) } else { self.implied(Type::Decimal) }
    }

    /// Text is read as a timestamp.
    pub(super) fn into_time(self) -> Result<Self, ExprError> {
        if self.ty().is_time() { Ok(self) } else { self.implied(Type::Timestamp) }
    }

    /// `day + 30` reads untyped text as a number. Where a time is needed, this gives the same sum
    /// with the text read as a date.
    fn as_shifted_date(&self) -> Option<Self> {
        let (Op::Kernel(kernel), [base, days]) = (self.op(), self.args()) else { return None };
        let (Op::Cast(_), [text]) = (base.op(), base.args()) else { return None };
        let is_sum = self.ty() == Type::Decimal && matches!(kernel.name.as_str(), "+" | "-");
        let text = Some(text).filter(|text| is_sum && text.origin().is_some())?;
        let sign = if kernel.name == "+" { 1 } else { -1 };
        text.clone().converted(Type::Date).ok()?.plus_days(days.clone(), sign).ok()
    }

    /// Adds whole days to a date, or subtracts them if `sign` is -1.
    pub(super) fn plus_days(self, days: Self, sign: i64) -> Result<Self, ExprError> {
        Ok(binary(
            format!("days {sign}"),
            [self, days.implied(Type::Integer)?],
            move |date: Date, days: i64| {
                Date::from_days(days.saturating_mul(sign).saturating_add(date.0.into()))
                    .ok_or(OVERFLOW)
            },
        ))
    }

    /// Gives the value of a constant that can be read as a `T`.
    pub(in crate::ops) fn constant_as<T: Scalar>(&self) -> Option<T> {
        T::values(self.clone().implied(T::TYPE).ok()?.as_constant()?)?[0]
    }

    fn is_cell(&self) -> bool {
        self.as_column().is_some()
    }

    /// A bare `NULL` takes the type of the other operands.
    fn is_null_literal(&self) -> bool {
        self.ty() == Type::Text && matches!(self.as_constant(), Some(Column::Null))
    }

    fn wrong_type(&self, expected: &str) -> ExprError {
        let (name, actual) = (self.title(), article(self.ty()));
        ExprError::new(format!("expected {expected}, but {name} is {actual}"))
    }
}

impl Expr {
    /// Returns the time zone of the sources whose text the expression reads.
    pub fn zone(&self) -> Zone {
        let texts = self.args().iter().filter(|arg| arg.ty() == Type::Text);
        texts.map(Self::zone).fold(self.zone.clone(), Zone::or)
    }

    /// Only a cast from text to a timestamp depends on a zone. It fails if the sources' zones
    /// differ.
    pub fn cast_zone(&self, to: Type) -> Result<TimeZone, ExprError> {
        if self.ty() != Type::Text || to != Type::Timestamp {
            return Ok(TimeZone::UTC);
        }
        match self.zone() {
            Zone::Unset => Ok(TimeZone::UTC),
            Zone::Of(zone) => Ok(zone),
            Zone::Mixed => Err(ExprError::new(format!(
                "{} is text from sources with different time zones",
                self.title()
            ))
            .with_help(
                "make it a timestamp before they meet, such as with `types` in each source",
            )),
        }
    }
}

pub fn article(ty: Type) -> &'static str {
    match ty {
        Type::Text => "text",
        Type::Integer => "an integer",
        Type::Decimal => "a number",
        Type::Float => "a float",
        Type::Boolean => "a boolean",
        Type::Date => "a date",
        Type::Timestamp => "a timestamp",
    }
}

/// The type that holds the values of both, if there is one. This is the one rule for expressions,
/// unions and the keys of a join.
pub fn wider(a: Type, b: Type) -> Option<Type> {
    match (a, b) {
        _ if a == b => Some(a),
        (Type::Float, other) | (other, Type::Float) if other.is_number() => Some(Type::Float),
        _ if a.is_number() && b.is_number() => Some(Type::Decimal),
        _ if a.is_time() && b.is_time() => Some(Type::Timestamp),
        _ => None,
    }
}

/// In an expression, text is read as the other type. Beside an integer it may have a fraction.
fn common_type(left: Type, right: Type) -> Result<Type, ExprError> {
    match (left, right) {
        (Type::Text, Type::Integer) | (Type::Integer, Type::Text) => Ok(Type::Decimal),
        (Type::Text, other) | (other, Type::Text) => Ok(other),
        _ => wider(left, right).ok_or_else(|| {
            ExprError::new(format!("{} and {} do not go together", article(left), article(right)))
                .with_help("CAST one of them")
        }),
    }
}

/// Gives all of `parts` the one type that holds each.
pub fn unify(mut parts: Vec<Expr>) -> Result<Vec<Expr>, ExprError> {
    if parts.iter().any(|part| part.ty().is_time()) {
        parts = parts.into_iter().map(|part| part.as_shifted_date().unwrap_or(part)).collect();
    }
    let mut types = parts.iter().filter(|part| !part.is_null_literal()).map(Expr::ty);
    let first = types.next().unwrap_or(Type::Text);
    let ty = types.try_fold(first, common_type)?;
    parts.into_iter().map(|part| part.converted(ty)).collect()
}

pub fn unify_pair(pair: [Expr; 2]) -> Result<[Expr; 2], ExprError> {
    let pair = unify(pair.into())?;
    Ok([pair[0].clone(), pair[1].clone()])
}
