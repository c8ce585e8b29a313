//! Binds `CAST` and `TRY_CAST`. A value that does not convert fails its row, or becomes null with
//! `TRY_CAST`.

use super::define::{Bound, Function};
use crate::data::{Decimal, Rounding, Type};
use crate::ops::expr::kernel::{OVERFLOW, unary};
use crate::ops::expr::node::Op;
use crate::ops::expr::types::article;
use crate::ops::expr::{Expr, ExprError};

pub const ALL: &[Function] =
    &[Function(&["date"], 1..=1, |name, mut args| explicit(args.remove(0), name, false))];

/// `target` is a type as SQL spells it.
pub fn explicit(value: Expr, target: &str, is_lenient: bool) -> Bound {
    let target = target.to_lowercase();
    let (name, size) = target.split_once('(').unwrap_or((&target, ""));
    let to = named_type(name).ok_or_else(|| {
        ExprError::new(format!("unknown type `{target}`"))
            .with_help("the types are TEXT, INTEGER, DECIMAL, FLOAT, BOOLEAN, DATE and TIMESTAMP")
    })?;
    let from = value.ty();
    if !from.casts_to(to) {
        return Err(ExprError::new(format!("{} cannot be cast to {}", article(from), article(to)))
            .with_help("epoch_ms converts between numbers and times"));
    }
    let label = value.label.clone();
    let zone = value.cast_zone(to)?;
    let mut cast = match (from, to) {
        (Type::Decimal, Type::Integer) => unary("to integer", value, |value: Decimal| {
            value.round(0, Rounding::HalfAwayFromZero).and_then(Decimal::to_integer).ok_or(OVERFLOW)
        }),
        (Type::Float, Type::Integer) => unary("to integer", value, |value: f64| {
            let fits = (i64::MIN as f64..i64::MAX as f64).contains(&value);
            fits.then(|| value.round_ties_even() as i64).ok_or(OVERFLOW)
        }),
        // Untyped text is not yet text: it is ordered naturally, and may be a JSON number.
        (Type::Text, Type::Text) if value.as_constant().is_none() => {
            Expr::new(Op::Cast(zone), vec![value], to)
        }
        _ => value.cast(to, zone),
    };
    if to == Type::Decimal && !size.is_empty() {
        cast = sized(cast, size)?;
    }
    if is_lenient {
        cast = Expr::new(Op::Try, vec![cast], to);
    }
    (cast.label, cast.origin) = (label, None);
    Ok(cast)
}

fn named_type(name: &str) -> Option<Type> {
    Some(match name {
        "text" | "varchar" | "string" | "char" | "character varying" => Type::Text,
        "integer" | "int" | "bigint" | "smallint" | "tinyint" | "long" | "int4" | "int8"
        | "int64" | "int2" | "hugeint" => Type::Integer,
        "decimal" | "numeric" | "dec" => Type::Decimal,
        "float" | "double" | "double precision" | "real" | "float4" | "float8" => Type::Float,
        "boolean" | "bool" => Type::Boolean,
        "date" => Type::Date,
        "timestamp"
        | "timestamptz"
        | "datetime"
        | "timestamp with time zone"
        | "timestamp without time zone" => Type::Timestamp,
        _ => return None,
    })
}

/// `size` is what follows the bracket in `DECIMAL(12,2)`.
fn sized(value: Expr, size: &str) -> Bound {
    let size = size.trim_end_matches(')');
    let (digits, scale) = size.split_once(',').unwrap_or((size, "0"));
    match (digits.parse::<u8>(), scale.trim().parse::<u8>()) {
        (Ok(digits @ 1..=Decimal::MAX_DIGITS), Ok(scale)) if scale <= digits => {
            let limit = 10u128.pow(digits.into());
            Ok(unary(format!("decimal({digits},{scale})"), value, move |value: Decimal| {
                value
                    .with_scale(scale)
                    .filter(|sized| sized.mantissa().unsigned_abs() < limit)
                    .ok_or(OVERFLOW)
            }))
        }
        _ => Err(ExprError::new(
            "a DECIMAL has 1 to 38 digits, and no more than that after its point",
        )),
    }
}
