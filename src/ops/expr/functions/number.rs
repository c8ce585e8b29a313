//! Arithmetic. It is exact unless a float takes part.

use super::define::{Bound, Function, exactly};
use super::{logic, time};
use crate::data::{Column, Decimal, Rounding, Type, Uniform};
use crate::ops::expr::kernel::{OVERFLOW, Problem, binary, columnwise, unary};
use crate::ops::expr::types::unify_pair;
use crate::ops::expr::{Expr, ExprError, natural};

const BY_ZERO: Problem = "division by zero";

pub const ALL: &[Function] = &[
    Function(&["+"], 2..=2, |name, args| match exactly(args) {
        pair if pair.iter().any(|arg| arg.ty().is_time()) => time::add(pair),
        pair => arithmetic(
            name,
            pair,
            i64::checked_add,
            (Uniform::add, Decimal::checked_add),
            |a, b| a + b,
        ),
    }),
    Function(&["-"], 2..=2, |name, args| match exactly(args) {
        pair if pair.iter().any(|arg| arg.ty().is_time()) => time::subtract(pair),
        pair => {
            let days = natural::days_between(&pair);
            let exact: (UniformKernel, _) = (Uniform::subtract, Decimal::checked_sub);
            let difference = arithmetic(name, pair, i64::checked_sub, exact, |a, b| a - b)?;
            match days {
                Some([has_date, days]) => logic::case(vec![has_date], vec![days, difference]),
                None => Ok(difference),
            }
        }
    }),
    Function(&["*"], 2..=2, |name, args| {
        arithmetic(
            name,
            exactly(args),
            i64::checked_mul,
            (Uniform::multiply, Decimal::checked_mul),
            |a, b| a * b,
        )
    }),
    Function(&["/"], 2..=2, |name, args| {
        let [left, right] = exactly(args);
        let left = if left.ty() == Type::Integer { left.converted(Type::Decimal)? } else { left };
        arithmetic(
            name,
            [left, right],
            i64::checked_div,
            (|_, _| None, Decimal::checked_div),
            |a, b| a / b,
        )
    }),
    Function(&["%", "mod"], 2..=2, |name, args| {
        arithmetic(
            name,
            exactly(args),
            i64::checked_rem,
            (|_, _| None, Decimal::checked_rem),
            |a, b| a % b,
        )
    }),
    Function(&["//"], 2..=2, |name, args| {
        let whole = |a: Decimal, b| {
            a.checked_sub(a.checked_rem(b)?)?.checked_div(b)?.round(0, Rounding::TowardZero)
        };
        arithmetic(name, exactly(args), i64::checked_div, (|_, _| None, whole), |a, b| {
            (a / b).trunc()
        })
    }),
    Function(&["unary -"], 1..=1, |name, args| {
        of_one(name, args, i64::checked_neg, Decimal::checked_neg, |value| -value)
    }),
    Function(&["abs"], 1..=1, |name, args| {
        let exact =
            |value: Decimal| if value.mantissa() < 0 { value.checked_neg() } else { Some(value) };
        of_one(name, args, i64::checked_abs, exact, f64::abs)
    }),
    Function(&["sign"], 1..=1, |name, args| {
        let exact = |value: Decimal| Some(Decimal::new(value.mantissa().signum(), 0));
        let float = |value: f64| if value == 0.0 { 0.0 } else { value.signum() };
        of_one(name, args, |value| Some(value.signum()), exact, float)
    }),
    Function(&["round"], 1..=2, |name, args| {
        round(name, args, Rounding::HalfAwayFromZero, f64::round)
    }),
    Function(&["trunc"], 1..=2, |name, args| round(name, args, Rounding::TowardZero, f64::trunc)),
    Function(&["floor"], 1..=1, |name, args| round(name, args, Rounding::Floor, f64::floor)),
    Function(&["ceil", "ceiling"], 1..=1, |name, args| {
        round(name, args, Rounding::Ceiling, f64::ceil)
    }),
    Function(&["sqrt"], 1..=1, |name, args| of_float(name, args, f64::sqrt)),
    Function(&["exp"], 1..=1, |name, args| of_float(name, args, f64::exp)),
    Function(&["ln"], 1..=1, |name, args| of_float(name, args, f64::ln)),
    Function(&["log10"], 1..=1, |name, args| of_float(name, args, f64::log10)),
    Function(&["log"], 1..=2, |name, args| match args.len() {
        1 => of_float("log10", args, f64::log10),
        _ => of_two_floats(name, args, |base, value| value.log10() / base.log10()),
    }),
    Function(&["log2"], 1..=1, |name, args| of_float(name, args, f64::log2)),
    Function(&["pow", "power"], 2..=2, |name, args| of_two_floats(name, args, f64::powf)),
    Function(&["cbrt"], 1..=1, |name, args| of_float(name, args, f64::cbrt)),
    Function(&["pi"], 0..=0, |_, _| Ok(Expr::constant(std::f64::consts::PI))),
    Function(&["radians"], 1..=1, |name, args| of_float(name, args, f64::to_radians)),
    Function(&["degrees"], 1..=1, |name, args| of_float(name, args, f64::to_degrees)),
    Function(&["sin"], 1..=1, |name, args| of_float(name, args, f64::sin)),
    Function(&["cos"], 1..=1, |name, args| of_float(name, args, f64::cos)),
    Function(&["tan"], 1..=1, |name, args| of_float(name, args, f64::tan)),
    Function(&["asin"], 1..=1, |name, args| of_float(name, args, f64::asin)),
    Function(&["acos"], 1..=1, |name, args| of_float(name, args, f64::acos)),
    Function(&["atan"], 1..=1, |name, args| of_float(name, args, f64::atan)),
    Function(&["atan2"], 2..=2, |name, args| of_two_floats(name, args, f64::atan2)),
    Function(&["isnan"], 1..=1, |name, mut args| {
        Ok(unary(name, args.remove(0).implied(Type::Float)?, |value: f64| Ok(value.is_nan())))
    }),
];

/// Infinity and NaN may pass through, but making one from finite inputs is an overflow.
#[inline]
fn finite<const N: usize>(result: f64, inputs: [f64; N]) -> Result<f64, Problem> {
    let is_sound = result.is_finite() || inputs.iter().any(|input| !input.is_finite());
    if is_sound { Ok(result) } else { Err(OVERFLOW) }
}

fn numbers([left, right]: [Expr; 2]) -> Result<[Expr; 2], ExprError> {
    if left.ty().is_number() || right.ty().is_number() {
        // Text beside a float is read as one.
        return unify_pair([left, right]);
    }
    Ok([left.into_number()?, right.into_number()?])
}

/// This fast path works on whole columns of decimals with one scale, and may return `None`.
type UniformKernel = fn(&Uniform, &Uniform) -> Option<Uniform>;

fn arithmetic(
    name: &str,
    pair: [Expr; 2],
    integer: impl Fn(i64, i64) -> Option<i64> + Send + Sync + 'static,
    (at_once, exact): (
        UniformKernel,
        impl Fn(Decimal, Decimal) -> Option<Decimal> + Send + Sync + 'static,
    ),
    float: impl Fn(f64, f64) -> f64 + Send + Sync + 'static,
) -> Bound {
    // Nothing but a division can fail with zero on its right.
    let problem = |by_zero| if by_zero { BY_ZERO } else { OVERFLOW };
    let pair = numbers(pair)?;
    Ok(match pair[0].ty() {
        Type::Integer => {
            binary(name, pair, move |a, b| integer(a, b).ok_or_else(|| problem(b == 0)))
        }
        Type::Float => binary(name, pair, move |a, b| {
            finite(float(a, b), [a, b]).map_err(|_| problem(b == 0.0))
        }),
        _ => columnwise(name, pair.into(), Type::Decimal, move |args, failures| {
            let [left, right] = [0, 1].map(|side| args.operands[side].column.uniform());
            let each = |a, b| exact(a, b).ok_or_else(|| problem(b.mantissa() == 0));
            match left.zip(right).and_then(|(left, right)| at_once(left, right)) {
                // Two constants give only one value.
                Some(all) if all.mantissas().len() == args.rows => Column::Decimal(all.into()),
                _ => args.pairwise(each, failures),
            }
        }),
    })
}

fn of_one(
    name: &str,
    mut args: Vec<Expr>,
    integer: fn(i64) -> Option<i64>,
    exact: fn(Decimal) -> Option<Decimal>,
    float: fn(f64) -> f64,
) -> Bound {
    let value = args.remove(0).into_number()?;
    Ok(match value.ty() {
        Type::Integer => unary(name, value, move |value| integer(value).ok_or(OVERFLOW)),
        Type::Float => unary(name, value, move |value| Ok(float(value))),
        _ => unary(name, value, move |value| exact(value).ok_or(OVERFLOW)),
    })
}

fn of_float(name: &str, mut args: Vec<Expr>, apply: fn(f64) -> f64) -> Bound {
    Ok(unary(name, args.remove(0).implied(Type::Float)?, move |value| {
        finite(apply(value), [value])
    }))
}

fn of_two_floats(name: &str, args: Vec<Expr>, apply: fn(f64, f64) -> f64) -> Bound {
    let [first, second] = exactly(args).map(|arg| arg.implied(Type::Float));
    Ok(binary(name, [first?, second?], move |a: f64, b: f64| finite(apply(a, b), [a, b])))
}

fn round(name: &str, mut args: Vec<Expr>, rounding: Rounding, float: fn(f64) -> f64) -> Bound {
    args.resize(2, Expr::constant(0));
    let [value, places] = exactly(args);
    let pair = [value.into_number()?, places.implied(Type::Integer)?];
    let clamp = |places: i64| places.clamp(-308, 308) as i32;
    let exact = move |value: Decimal, places| value.round(clamp(places), rounding).ok_or(OVERFLOW);
    Ok(match pair[0].ty() {
        Type::Integer => binary(name, pair, move |value: i64, places| {
            exact(value.into(), places)?.to_integer().ok_or(OVERFLOW)
        }),
        Type::Float => binary(name, pair, move |value: f64, places: i64| {
            let unit = 10f64.powi(clamp(places).abs());
            let rounded =
                if places < 0 { float(value / unit) * unit } else { float(value * unit) / unit };
            Ok(if rounded.is_finite() { rounded } else { value })
        }),
        _ => binary(name, pair, exact),
    })
}
