//! Infers an expression's [`Storage`], and fits its values to the type that a sink stores.
//!
//! The result depends on the expression and on its columns' types, and never on a row.

use super::kernel::{OVERFLOW, columnwise, unary};
use super::node::Op;
use super::{Expr, ExprError, Storage};
use crate::data::{
    CanonicalText, Column, Decimal, Rounding, Scalar, StorageType, TimeUnit, Type, widen_float,
};

impl Expr {
    /// A column, with what is known of its values.
    pub fn stored_as(mut self, storage: Storage) -> Self {
        self.storage = storage;
        self
    }

    pub fn storage(&self) -> Storage {
        let args = self.args();
        match (self.op(), self.ty()) {
            (Op::Column(_), _) => self.storage,
            (Op::Try, _) => args[0].storage(),
            (Op::Coalesce, _) => either(args.iter()),
            (Op::Case, _) => either(args.iter().skip(1).step_by(2).chain(args.last())),
            (_, Type::Decimal) => self.decimal_storage(),
            // A time that is computed from local times is one too.
            (_, Type::Timestamp) if args.iter().any(is_local_time) => {
                Storage::Known(StorageType::Timestamp { unit: TimeUnit::Micros, is_utc: false })
            }
            _ => Storage::Unknown,
        }
    }

    fn decimal_storage(&self) -> Storage {
        let (args, of) = (self.args(), |index: usize| self.args()[index].storage());
        let name = match self.op() {
            Op::Constant(value) if let Some(&[Some(value)]) = Decimal::values(value) => {
                let digits =
                    value.mantissa().unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1;
                let whole = digits.saturating_sub(value.scale());
                return Storage::Known(StorageType::decimal(whole, value.scale()));
            }
            Op::Cast(_) if args[0].ty() == Type::Float => return Storage::Inexact,
            Op::Cast(_) => {
                let implied = (args[0].ty() != Type::Text).then(|| StorageType::of(Type::Integer));
                let digits = of(0).known().or(implied).filter(|it| it.digits().is_some());
                return digits.map_or(Storage::Unknown, Storage::Known).resized(|a, b| (a, b));
            }
            Op::Kernel(kernel) => kernel.name.as_str(),
            _ => return Storage::Unknown,
        };
        match name {
            "+" | "-" => of(0).or(of(1)).resized(|whole, scale| (whole + 1, scale)),
            "*" => of(0).combine(of(1), |left, right| {
                let (left, right) = left.digits().zip(right.digits())?;
                Some(StorageType::decimal(left.0 + right.0, left.1 + right.1))
            }),
            "/" => Storage::Inexact,
            "%" | "mod" | "unary -" | "abs" | "greatest" | "least" => either(args.iter()),
            "//" | "sign" => Storage::Known(StorageType::decimal(Decimal::MAX_DIGITS, 0)),
            "round" | "trunc" | "floor" | "ceil" | "ceiling" => {
                let Some(&[Some(places)]) = args[1].as_constant().and_then(i64::values) else {
                    return of(0).summed();
                };
                let places = places.clamp(0, Decimal::MAX_DIGITS.into()) as u8;
                let known = of(0).known().and_then(StorageType::digits);
                let (whole, scale) = known.unwrap_or((Decimal::MAX_DIGITS, places));
                Storage::Known(StorageType::decimal(whole + 1, scale.min(places)))
            }
            // The kernel of a cast to a size is named for that size.
            _ => StorageType::parse(name).map_or(Storage::Unknown, Storage::Known),
        }
    }

    /// Rounds a number to the digits that `storage` has, as a cast would.
    pub fn rounded_to(self, storage: StorageType) -> Self {
        let label = self.label.clone();
        let mut rounded = match (self.ty(), storage) {
            (Type::Decimal, StorageType::Decimal { scale, .. }) => {
                unary(format!("round to {scale}"), self, move |value: Decimal| {
                    value.round(scale.into(), Rounding::HalfAwayFromZero).ok_or(OVERFLOW)
                })
            }
            (Type::Float, StorageType::Float { bits: 32 }) => unary("real", self, |value: f64| {
                let narrow = value as f32;
                (narrow.is_finite() == value.is_finite())
                    .then(|| widen_float(narrow))
                    .ok_or(OVERFLOW)
            }),
            _ => return self,
        };
        rounded.label = label;
        rounded
    }

    /// Converts as `CAST(... AS target)` does.
    pub fn cast_as(self, target: &str) -> Result<Self, ExprError> {
        super::functions::cast::explicit(self, target, false)
    }

    /// The same values, but a row fails where `storage` cannot hold its value of the column `name`.
    pub fn checked_against(self, storage: StorageType, name: &str) -> Self {
        let (ty, name) = (self.ty(), name.to_owned());
        if storage == StorageType::of(ty) && ty != Type::Decimal {
            return self;
        }
        columnwise(format!("fit {name} to {storage:?}"), vec![self], ty, move |args, failures| {
            let column = args.operands[0].clone().into_column(args.rows);
            storage.check(&name, &column, failures);
            column
        })
    }

    /// Prints this text key as `canonical` does, so that each spelling of a value gives one key.
    pub fn in_canonical_form(self, canonical: CanonicalText) -> Self {
        let value = self.clone().cast(canonical.storage.ty(), canonical.zone.clone()).or_null();
        let name = format!("canonical {:?}", canonical.storage);
        columnwise(name, vec![self, value], Type::Text, move |args, _| {
            let [text, values] = [0, 1].map(|at| args.operands[at].clone().into_column(args.rows));
            Column::Text(canonical.print(&text.to_text(args.rows), &values))
        })
    }

    /// Null where this fails.
    pub fn or_null(self) -> Self {
        let ty = self.ty();
        Self::new(Op::Try, vec![self], ty)
    }
}

fn is_local_time(expr: &Expr) -> bool {
    matches!(expr.storage(), Storage::Known(StorageType::Timestamp { is_utc: false, .. }))
}

fn either<'a>(parts: impl Iterator<Item = &'a Expr>) -> Storage {
    let values = parts.filter(|part| part.as_constant().is_none_or(|value| !value.is_null(0)));
    values.map(Expr::storage).reduce(Storage::or).unwrap_or_default()
}
