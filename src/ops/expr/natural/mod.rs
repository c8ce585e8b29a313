//! The natural order of untyped text. Two cells compare as numbers if both are numbers, as times if
//! both are dates or timestamps, and as text if neither is. Any other pair has no order, and fails
//! its row. So does a cell that may be a number or a time but has no certain value, such as
//! `01/02/2026`, since comparing that as text could give a wrong answer.

mod hint;
mod sortable;

use std::cmp::Ordering;
use std::sync::Arc;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

pub use hint::TypeHint;
pub use sortable::AmbiguousDates;

use super::kernel::{Args, InheritedStyle, Operand, TextWriter};
use super::node::{Kernel, Op};
use super::{Expr, ExprError};
use crate::data::{
    Cell, Column, Date, Decimal, Failures, NO_DAY, Specials, Style, Text, Timestamp, Type,
    parse_float,
};

/// What a cell of untyped text is, for the purpose of ordering. The state stores this type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum CellClass {
    /// The cell has two readings, or too many digits.
    Uncertain,
    Number,
    Time,
    Word,
    /// The cell has only spaces. It is null beside a number or a time, and text beside a word.
    Blank,
}

impl CellClass {
    #[inline]
    pub fn of(text: &Text, row: usize) -> Option<Self> {
        Some(NaturalCell::at(text, row, &TimeZone::UTC)?.value.class())
    }

    pub fn article(self) -> &'static str {
        match self {
            Self::Uncertain => "a number or a date that cannot be read for certain",
            Self::Number => "a number",
            Self::Time => "a time",
            Self::Word | Self::Blank => "a word",
        }
    }
}

#[derive(Clone, Copy)]
enum NaturalValue {
    Uncertain,
    Number(Decimal),
    Time(Timestamp),
    Word,
    Blank,
}

impl NaturalValue {
    fn class(self) -> CellClass {
        match self {
            Self::Uncertain => CellClass::Uncertain,
            Self::Number(_) => CellClass::Number,
            Self::Time(_) => CellClass::Time,
            Self::Word => CellClass::Word,
            Self::Blank => CellClass::Blank,
        }
    }
}

#[derive(Clone, Copy)]
struct NaturalCell<'a> {
    cell: Cell<'a>,
    value: NaturalValue,
}

impl<'a> NaturalCell<'a> {
    #[inline]
    fn at(text: &'a Text, row: usize, zone: &TimeZone) -> Option<Self> {
        let cell = text.cell(row)?;
        let may_be_number = !starts_with_letter(cell) || cell.style.is_money();
        let number = (may_be_number && !has_iso_dashes(cell.bytes))
            .then(|| text.decimal(text.spans()[row]))
            .flatten();
        let value = number.map_or_else(|| other_value(cell, zone), NaturalValue::Number);
        Some(Self { cell, value })
    }

    /// The order is `None` if one cell counts as null.
    #[inline]
    fn compare(self, other: Self) -> Result<Option<Ordering>, Unordered> {
        use NaturalValue::{Blank, Number, Time, Word};
        Ok(Some(match (self.value, other.value) {
            (Number(own), Number(other)) => own.cmp(&other),
            (Time(own), Time(other)) => own.cmp(&other),
            (Word | Blank, Word | Blank) => self.cell.bytes.cmp(other.cell.bytes),
            (Blank, _) | (_, Blank) => return Ok(None),
            // `20260131` is a date as well as a number.
            (Number(_), Time(other)) => self.midnight()?.cmp(&other),
            (Time(own), Number(_)) => own.cmp(&other.midnight()?),
            _ => return Err(Unordered),
        }))
    }

    fn midnight(self) -> Result<Timestamp, Unordered> {
        Date::parse(self.cell).map(Date::midnight).ok_or(Unordered)
    }
}

struct Unordered;

fn starts_with_letter(cell: Cell<'_>) -> bool {
    cell.bytes.first().is_some_and(u8::is_ascii_alphabetic)
}

fn has_iso_dashes(bytes: &[u8]) -> bool {
    matches!(bytes, [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, _, ..])
}

const SHORTEST_TIME: usize = "1/2/2026".len();

fn time_of(cell: Cell<'_>, zone: &TimeZone) -> Option<Timestamp> {
    // `September 1, 2026` has its first digit at the eleventh byte.
    let has_digit = || cell.bytes.trim_ascii_start().iter().take(12).any(u8::is_ascii_digit);
    (cell.bytes.len() >= SHORTEST_TIME && has_digit())
        .then(|| Timestamp::parse(cell, zone))
        .flatten()
}

fn other_value(cell: Cell<'_>, zone: &TimeZone) -> NaturalValue {
    match time_of(cell, zone) {
        Some(time) => NaturalValue::Time(time),
        None if starts_with_letter(cell) => NaturalValue::Word,
        None if cell.bytes.trim_ascii().is_empty() => NaturalValue::Blank,
        None if uncertain_type(cell).is_some() => NaturalValue::Uncertain,
        None => NaturalValue::Word,
    }
}

/// Gives the type that a cell would have with another decimal mark, another order of day and month,
/// or more digits.
fn uncertain_type(cell: Cell<'_>) -> Option<Type> {
    let styled = |style| Cell { style, ..cell };
    let is_number = |style| parse_float(styled(style)).is_some_and(f64::is_finite);
    if [Style::Money, Style::MoneyComma].into_iter().any(is_number) {
        return Some(Type::Decimal);
    }
    is_ambiguous_date(cell).then_some(Type::Date)
}

/// Whether a cell that is no time would be one, given the order of day and month.
fn is_ambiguous_date(cell: Cell<'_>) -> bool {
    let is_date = |style| Date::parse(Cell { style, ..cell }).is_some();
    cell.bytes.len() >= SHORTEST_TIME
        && !starts_with_letter(cell)
        && [Style::DayFirst, Style::MonthFirst].into_iter().any(is_date)
}

/// Whether `parts`, which have one type, are text of which nothing says what it is.
pub fn are_untyped(parts: &[Expr]) -> bool {
    parts[0].ty() == Type::Text && Expr::shared_origin(parts.iter()).is_some()
}

/// Builds a kernel whose arguments are ordered naturally, each in the time zone of its source. A
/// literal is in UTC.
fn ordering(
    name: &str,
    args: Vec<Expr>,
    ty: Type,
    run: impl Fn(&Args<'_>, &[TimeZone], &mut Failures) -> Column + Send + Sync + 'static,
) -> Result<Expr, ExprError> {
    let zones = args.iter().map(|arg| arg.cast_zone(Type::Timestamp));
    Ok(in_zones(name, zones.collect::<Result<_, _>>()?, args, ty, run))
}

fn in_zones(
    name: &str,
    zones: Vec<TimeZone>,
    args: Vec<Expr>,
    ty: Type,
    run: impl Fn(&Args<'_>, &[TimeZone], &mut Failures) -> Column + Send + Sync + 'static,
) -> Expr {
    let kernel = Kernel {
        name: format!("natural {name} {zones:?}"),
        keeps: InheritedStyle::Order,
        list: Vec::new(),
        run: Arc::new(move |args, failures| run(args, &zones, failures)),
    };
    Expr::new(Op::Kernel(kernel), args, ty)
}

/// Returns a function from a row to its cell. A constant is read only once.
fn cells<'a>(
    operand: &'a Operand,
    zone: &'a TimeZone,
) -> impl Fn(usize) -> Option<NaturalCell<'a>> {
    let read = move |row| match &operand.column {
        Column::Text(text) => NaturalCell::at(text, row, zone),
        _ => None,
    };
    let constant = operand.is_constant().then(|| read(0));
    move |row| constant.unwrap_or_else(|| read(row))
}

fn explain(hint: &TypeHint, pair: [NaturalCell<'_>; 2]) -> String {
    hint.reason(pair.map(|it| (it.value.class(), Some(it.cell))))
}

/// Gives the day of each row if the operand starts with an ISO date, which is the usual case and has
/// a vectorised parser.
fn iso_days(operand: &Operand) -> Option<Vec<i32>> {
    let Column::Text(text) = &operand.column else { return None };
    let first = text.iter().flatten().next()?;
    (first.len() == 10 && has_iso_dashes(first)).then(|| text.iso_days())
}

/// The result is true where the order of the pair `holds`.
pub fn comparison(
    symbol: &str,
    pair: [Expr; 2],
    holds: impl Fn(Ordering) -> bool + Send + Sync + 'static,
) -> Result<Expr, ExprError> {
    let hint = TypeHint::of(&pair);
    ordering(symbol, pair.into(), Type::Boolean, move |args, zones, failures| {
        let [left, right] = [0, 1].map(|side| cells(&args.operands[side], &zones[side]));
        let mut verdict = |row| {
            let (left, right) = (left(row)?, right(row)?);
            let fail = |Unordered| failures.push(row, explain(&hint, [left, right]));
            left.compare(right).map_err(fail).ok()?.map(&holds)
        };
        let days =
            iso_days(&args.operands[0]).and_then(|it| Some((it, iso_days(&args.operands[1])?)));
        let Some((left_days, right_days)) = days else {
            return (0..args.rows).map(verdict).collect();
        };
        let masks = [0, 1].map(|side| args.operands[side].mask);
        let by_day = |row: usize| match (left_days[row & masks[0]], right_days[row & masks[1]]) {
            (NO_DAY, _) | (_, NO_DAY) => verdict(row),
            (left, right) => Some(holds(left.cmp(&right))),
        };
        (0..args.rows).map(by_day).collect()
    })
}

/// Computes `greatest` or `least`. Nulls are skipped, and the result is still untyped.
pub fn extreme(name: &str, args: Vec<Expr>, end: Ordering) -> Result<Expr, ExprError> {
    let (hint, origin) = (TypeHint::of(&args), Expr::shared_origin(args.iter()));
    let extreme = ordering(name, args, Type::Text, move |args, zones, failures| {
        let columns = Vec::from_iter(args.operands.iter().zip(zones).map(|(a, b)| cells(a, b)));
        let mut out = TextWriter::default();
        for row in 0..args.rows {
            let mut values = columns.iter().filter_map(|cell| cell(row));
            let best = values.next().and_then(|first| {
                let best = values.try_fold(first, |best, next| match next.compare(best) {
                    Ok(Some(order)) => Ok(if order == end { next } else { best }),
                    Ok(None) if best.value.class() == CellClass::Blank => Ok(next),
                    Ok(None) => Ok(best),
                    Err(Unordered) => Err(explain(&hint, [best, next])),
                });
                best.map_err(|reason| failures.push(row, reason)).ok()
            });
            out.push(best.map(|best| best.cell), failures);
        }
        out.finish(Specials::NONE)
    })?;
    Ok(Expr { origin, ..extreme })
}

/// Subtracts untyped cells as dates. Gives a test that is true where either cell is a date, and the
/// days between the two there. Returns `None` unless both sides are untyped.
pub fn days_between(pair: &[Expr; 2]) -> Option<[Expr; 2]> {
    if pair.iter().any(|side| side.origin().is_none()) {
        return None;
    }
    // Eight digits are read as a number here.
    let date = |cell: Cell<'_>| {
        let is_number = cell.bytes.len() <= 8 && cell.bytes.iter().all(u8::is_ascii_digit);
        if is_number { None } else { time_of(cell, &TimeZone::UTC).map(Timestamp::date) }
    };
    let zones = vec![TimeZone::UTC; 2];
    let has_date =
        in_zones("dated", zones.clone(), pair.to_vec(), Type::Boolean, move |args, _, _| {
            let sides = [0, 1].map(|side| args.operands[side].cells());
            let has_date = |row| sides.iter().any(|side| side(row).and_then(date).is_some());
            (0..args.rows).map(|row| Some(has_date(row))).collect()
        });
    let days = in_zones("days", zones, pair.to_vec(), Type::Decimal, move |args, _, failures| {
        let sides = [0, 1].map(|side| args.operands[side].cells());
        let day = |cell: Cell<'_>| match date(cell) {
            Some(_) if cell.bytes.contains(&b':') => {
                Err("write date_diff('second', start, end) to subtract times")
            }
            date => date.map(|date| i64::from(date.0)).ok_or("only one side is a date"),
        };
        let days = |row| {
            let (end, start) = (day(sides[0](row)?), day(sides[1](row)?));
            args.settle(row, end.and_then(|end| Ok(Decimal::from(end - start?))), failures)
        };
        (0..args.rows).map(days).collect()
    });
    Some([has_date, days])
}
