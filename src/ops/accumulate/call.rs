//! Looks up an aggregate function by name, checks its arguments, and chooses its accumulator.

use std::cmp::Ordering;
use std::fmt;

use super::Accumulator;
use super::covariance::PairStatistic;
use super::deduplicated::Deduplicated;
use super::distinct::{CountDistinct, EstimateDistinct};
use super::float::{FloatSum, Variance};
use super::mode::Mode;
use super::natural::NaturalFirst;
use super::ordered::{Concat, Extreme, First, Ranking};
use super::pick::Pick;
use super::quantile::{ExactQuantile, Quantile};
use super::request::Request;
use super::signed::{
    KeptArguments, SignedCount, SignedDistinct, SignedFloatSum, SignedGreatest, SignedSum,
    SignedVariance,
};
use super::states::{Aggregate, Factory, Retraction, factory};
use super::sum::{Count, ExactSum};
use crate::data::{Decimal, Type};
use crate::ops::expr::{
    Expr, ExprError, SortKey, Storage, TypeHint, true_or_null, with_scalar_type,
};

const COUNT_DISTINCT: &str = "count distinct";

/// Says how a group's state grows with its rows, which decides how frames are computed.
#[derive(Clone, Copy)]
pub enum StateGrowth {
    Bounded,
    DistinctCount,
    Quantile(Quantile),
    Linear,
}

/// A call applies one aggregate to some expressions. Calls that compute the same thing are equal.
#[derive(Clone)]
pub struct Call {
    /// The name and the arguments together decide what the call computes.
    name: String,
    args: Vec<Expr>,
    ty: Type,
    factory: Factory,
    /// The result is one of the values of the first argument.
    picks: bool,
    growth: StateGrowth,
    retraction: Retraction,
    /// The earlier call with this index has the same states, so this call keeps none of its own.
    pub(super) shares: Option<usize>,
}

impl Call {
    pub(in crate::ops) fn of(
        name: impl Into<String>,
        args: Vec<Expr>,
        ty: Type,
        aggregate: impl Aggregate,
    ) -> Self {
        Self {
            name: name.into(),
            args,
            ty,
            retraction: aggregate.retraction(),
            factory: factory(aggregate),
            picks: false,
            growth: StateGrowth::Bounded,
            shares: None,
        }
    }

    pub(in crate::ops) fn new(request: Request) -> Result<Self, ExprError> {
        let filter = request.filter.clone().map(Expr::into_condition).transpose()?;
        let mut call = Self::unfiltered(request)?;
        // Every aggregate skips a row whose arguments are all null.
        if let Some(filter) = filter {
            call.args = match call.args.len() {
                0 => vec![true_or_null(filter)],
                _ => call.args.into_iter().map(|arg| arg.only_where(filter.clone())).collect(),
            };
        }
        Ok(call)
    }

    fn unfiltered(request: Request) -> Result<Self, ExprError> {
        let joins_text = request.joins_text();
        let Request { name, mut args, is_distinct, order, is_descending, .. } = request;
        let name = name.as_str();
        if name == "count" && !is_distinct {
            return Ok(Self::count(args));
        }
        let (value, second) = (args.remove(0), args.pop());
        let is_greatest = name.contains("max") || matches!(name, "bool_or" | "last");
        let end = if is_greatest { Ordering::Greater } else { Ordering::Less };
        let once_each = |call: Self| if is_distinct { call.deduplicated() } else { call };
        Ok(match (name, second) {
            ("count", _) => Self::of(COUNT_DISTINCT, vec![value], Type::Integer, CountDistinct)
                .subtracting(SignedDistinct(1))
                .growing(StateGrowth::DistinctCount),
            ("count_if", _) => Self::count(vec![true_or_null(value.into_condition()?)]),
            ("approx_count_distinct", _) => {
                Self::of(name, vec![value], Type::Integer, EstimateDistinct)
                    .growing(StateGrowth::DistinctCount)
            }
            ("sum" | "avg" | "mean", _) => once_each(Self::sum(value, name != "sum")?),
            ("min" | "max", _) => Self::extreme(value, end),
            ("bool_and" | "bool_or", _) => Self::extreme(value.into_condition()?, end),
            ("any_value", _) if order.is_empty() => Self::first(value, order),
            ("any_value" | "first" | "last" | "single", _) => Self::pick(name, value, order, end),
            ("mode", _) => {
                let ty = value.ty();
                Self { picks: true, ..Self::of(name, vec![value], ty, Mode(ty)) }
                    .growing(StateGrowth::Linear)
            }
            (_, separator) if joins_text => {
                Self::concat(value, separator, order, is_distinct)?.growing(StateGrowth::Linear)
            }
            (_, fraction) if name == "median" || name.contains("tile") => {
                once_each(Self::quantile(name, value, fraction, is_descending)?)
            }
            (_, Some(x)) if let Some(statistic) = PairStatistic::named(name) => {
                let args = vec![value.implied(Type::Float)?, x.implied(Type::Float)?];
                Self::of(name, args, Type::Float, statistic)
            }
            (_, Some(key)) => Self::first_toward(value, key, end),
            (_, None) => {
                let variance = Variance {
                    of_sample: !name.ends_with("_pop"),
                    is_root: name.starts_with("stddev"),
                };
                once_each(
                    Self::of(
                        name,
                        vec![value.implied(Type::Float)?],
                        Type::Float,
                        variance.clone(),
                    )
                    .subtracting(SignedVariance(variance, 1)),
                )
            }
        })
    }

    fn count(args: Vec<Expr>) -> Self {
        Self::of("count", args, Type::Integer, Count).subtracting(SignedCount(1))
    }

    fn subtracting(self, signed: impl Aggregate) -> Self {
        Self { retraction: Retraction::Subtract(factory(signed)), ..self }
    }

    /// Gives the same calls in a form that can take rows back. Then follow a call for each key column,
    /// which tracks its greatest form, and one that counts the rows.
    pub fn signed(calls: &[Self], keys: usize, position_words: usize) -> Vec<Self> {
        let signed = |call: Self| {
            let words = if call.depends_on_order() { position_words } else { 0 };
            let kept = |ranker| {
                factory(KeptArguments::new(call.factory.clone(), ranker, &call.args, words))
            };
            let factory = match call.retraction.clone() {
                Retraction::Subtract(signed) => signed,
                Retraction::Pick(ranker) => kept(Some(ranker)),
                Retraction::Recompute => kept(None),
            };
            Self { factory, ..call }
        };
        let form = Self::of("form", Vec::new(), Type::Integer, SignedGreatest(1))
            .subtracting(SignedGreatest(1));
        calls
            .iter()
            .cloned()
            .chain(vec![form; keys])
            .chain([Self::count(Vec::new())])
            .map(signed)
            .collect()
    }

    fn growing(self, growth: StateGrowth) -> Self {
        Self { growth, ..self }
    }

    /// The one argument must not be text.
    fn deduplicated(self) -> Self {
        let name = format!("distinct {}", self.name);
        let call = with_scalar_type!(self.args[0].ty(),
            text => unreachable!("text has been read as a number"),
            T => Self::of(name, self.args, self.ty, Deduplicated::<T>::new(self.factory)),
        );
        call.growing(StateGrowth::Linear)
    }

    fn quantile(
        name: &str,
        value: Expr,
        fraction: Option<Expr>,
        is_descending: bool,
    ) -> Result<Self, ExprError> {
        let fraction = fraction.map_or(Some(Decimal::new(5, 1)), |it| it.constant_as::<Decimal>());
        let fraction =
            fraction.filter(|it| (Decimal::ZERO..=1.into()).contains(it)).ok_or_else(|| {
                ExprError::new(format!("`{name}` needs a fixed fraction from 0 to 1, such as 0.95"))
            })?;
        let is_continuous = name == "median" || name.ends_with("_cont");
        let value = match value.ty() {
            Type::Date if is_continuous => value.implied(Type::Timestamp)?,
            Type::Integer | Type::Boolean if is_continuous => value.implied(Type::Decimal)?,
            Type::Text => value.into_number()?,
            _ => value,
        };
        let (quantile, ty) = (Quantile { fraction, is_continuous, is_descending }, value.ty());
        let call = with_scalar_type!(ty,
            text => unreachable!("text has been read as a number"),
            T => Self::of(format!("{quantile:?}"), vec![value], ty, ExactQuantile::<T>::new(quantile)),
        );
        Ok(call.growing(StateGrowth::Quantile(quantile)))
    }

    /// Of these functions, only `any_value` skips a null.
    fn pick(name: &str, value: Expr, order: Vec<SortKey>, end: Ordering) -> Self {
        let marker = if name == "any_value" { value.clone() } else { Expr::constant(true) };
        let ty = value.ty();
        let (mut args, ranking) = ranked(value, order);
        args.push(marker);
        let title = format!("pick {name} {:?}", ranking.0);
        let pick = Pick { ranking, ty, end, is_single: name == "single" };
        Self { picks: true, ..Self::of(title, args, ty, pick) }
    }

    fn sum(value: Expr, averages: bool) -> Result<Self, ExprError> {
        let name = if averages { "avg" } else { "sum" };
        let value = if value.ty() == Type::Boolean {
            value.converted(Type::Integer)
        } else {
            value.into_number()
        }?;
        let input = value.ty();
        let ty = if averages && input == Type::Integer { Type::Decimal } else { input };
        Ok(match input {
            Type::Integer => Self::of(name, vec![value], ty, ExactSum::<i64>::new(averages))
                .subtracting(SignedSum(ExactSum::<i64>::new(averages), 1)),
            Type::Float => Self::of(name, vec![value], ty, FloatSum { averages })
                .subtracting(SignedFloatSum(FloatSum { averages }, 1)),
            _ => Self::of(name, vec![value], ty, ExactSum::<Decimal>::new(averages))
                .subtracting(SignedSum(ExactSum::<Decimal>::new(averages), 1)),
        })
    }

    fn extreme(value: Expr, end: Ordering) -> Self {
        let ty = value.ty();
        with_scalar_type!(ty,
            text => Self::first_toward(value.clone(), value, end),
            T => Self::of(format!("extreme {end:?}"), vec![value], ty, Extreme::<T>::toward(end)),
        )
    }

    fn first_toward(value: Expr, key: Expr, end: Ordering) -> Self {
        let (is_untyped, picks_key) = (key.origin().is_some(), key == value);
        let (hint, ty) = (TypeHint::of(std::slice::from_ref(&key)), value.ty());
        let mut order = vec![SortKey::new(key, end.is_gt(), false)];
        if !is_untyped {
            return Self::first(value, order);
        }
        // Of `1.5` and `1.50`, `min` and `max` both give `1.50`, as they do for decimals.
        order.extend(picks_key.then(|| SortKey::by_bytes_descending(value.clone())));
        let name = format!("natural {} {end:?}", if picks_key { "extreme" } else { "first" });
        let (args, ranking) = ranked(value, order);
        let first = First { ranking, ty };
        let natural = NaturalFirst { first, hint, picks_key, prefers_blank: end.is_lt() };
        Self { picks: true, ..Self::of(name, args, ty, natural) }
    }

    fn first(value: Expr, order: Vec<SortKey>) -> Self {
        let ty = value.ty();
        let (args, ranking) = ranked(value, order);
        Self {
            picks: true,
            ..Self::of(format!("first {:?}", ranking.0), args, ty, First { ranking, ty })
        }
    }

    fn concat(
        value: Expr,
        separator: Option<Expr>,
        order: Vec<SortKey>,
        is_distinct: bool,
    ) -> Result<Self, ExprError> {
        let separator = separator.as_ref().map_or(Some(","), Expr::as_text).map(str::to_owned);
        let separator = separator
            .ok_or_else(|| ExprError::new("the separator must be text in single quotes"))?;
        let (args, ranking) = ranked(value.converted(Type::Text)?, order);
        let name = format!("string_agg {separator:?} {is_distinct} {:?}", ranking.0);
        Ok(Self::of(name, args, Type::Text, Concat { ranking, separator, is_distinct }))
    }

    /// The reason for a rejected row uses `label` for an argument that has no name.
    pub(in crate::ops) fn labelled(self, label: &str) -> Self {
        Self { args: self.args.into_iter().map(|arg| arg.or_labelled(label)).collect(), ..self }
    }

    /// The arguments are expressions over the input. They include the call's `ORDER BY` keys, and
    /// are null where its `FILTER` does not hold.
    pub fn args(&self) -> &[Expr] {
        &self.args
    }

    pub fn ty(&self) -> Type {
        self.ty
    }

    pub(in crate::ops) fn storage(&self) -> Storage {
        match (self.name.as_str(), self.ty) {
            ("sum" | "distinct sum", Type::Decimal) => self.args[0].storage().summed(),
            ("avg" | "distinct avg", Type::Decimal) => Storage::Inexact,
            (name, _) if self.picks || name.starts_with("extreme") => self.args[0].storage(),
            _ => Storage::Unknown,
        }
    }

    /// Whether a group keeps a set of its values.
    pub fn has_sets(&self) -> bool {
        self.name == COUNT_DISTINCT
    }

    /// The sum and the average of the same values differ only in how they finish.
    pub(super) fn has_states_of(&self, other: &Self) -> bool {
        [self, other].iter().all(|call| matches!(call.name.as_str(), "sum" | "avg"))
            && self.args == other.args
    }

    /// Returns the argument whose values the call passes on unchanged, as `any_value` does.
    pub fn picks_from(&self) -> Option<&Expr> {
        self.args.first().filter(|_| self.picks)
    }

    /// Whether the result of a built-in function can depend on the positions of the rows.
    pub fn depends_on_order(&self) -> bool {
        let is_extreme = self.name.contains("extreme")
            || self.name.starts_with("first") && self.args.get(1) == self.args.first();
        self.picks && !is_extreme
            || matches!(self.growth, StateGrowth::Linear) && self.ty == Type::Text
    }

    pub(super) fn growth(&self) -> StateGrowth {
        self.growth
    }

    pub fn shares(&self) -> Option<usize> {
        self.shares
    }

    pub fn accumulator(&self) -> Box<dyn Accumulator> {
        (self.factory)()
    }
}

fn ranked(value: Expr, order: Vec<SortKey>) -> (Vec<Expr>, Ranking) {
    let (mut args, orders): (Vec<_>, _) =
        order.into_iter().map(|key| (key.expr, key.order)).unzip();
    args.insert(0, value);
    (args, Ranking(orders))
}

impl PartialEq for Call {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.args == other.args
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{:?}", self.name, self.args)
    }
}
