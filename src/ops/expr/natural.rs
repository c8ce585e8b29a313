//! The natural order of untyped text. Two cells compare as numbers if both are numbers, as times if
//! both are dates or timestamps, and as text if neither is. Any other pair has no order, and fails
//! its row. So does a cell that may be a number or a time but has no certain value, such as
//! `01/02/2026`, since comparing that as text could give a wrong answer.

use std::cmp::Ordering;
use std::sync::Arc;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use toml_writer::ToTomlKey;

use super::kernel::{Args, InheritedStyle, Operand, TextWriter};
use super::node::{Kernel, Op};
use super::{Expr, ExprError, Origin};
use crate::data::{
    Cell, Column, Date, Decimal, Failures, NO_DAY, Print, Specials, Style, Text, Timestamp, Type,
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

fn time_of(cell: Cell<'_>, zone: &TimeZone) -> Option<Timestamp> {
    // The shortest time has eight bytes, and `September 1, 2026` has its first digit at the eleventh.
    let has_digit = || cell.bytes.trim_ascii_start().iter().take(12).any(u8::is_ascii_digit);
    (cell.bytes.len() >= 8 && has_digit()).then(|| Timestamp::parse(cell, zone)).flatten()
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
    let is_date = |style| Date::parse(styled(style)).is_some();
    if [Style::Money, Style::MoneyComma].into_iter().any(is_number) {
        return Some(Type::Decimal);
    }
    [Style::DayFirst, Style::MonthFirst].into_iter().any(is_date).then_some(Type::Date)
}

/// Words the reason why some cells of one expression have no order.
#[derive(Clone)]
pub struct TypeHint(Option<Origin>);

impl TypeHint {
    pub fn of(parts: &[Expr]) -> Self {
        Self(parts.iter().find_map(Expr::origin).cloned())
    }

    /// The two cells are of different classes, or one of them is uncertain.
    #[cold]
    pub fn reason(&self, mut cells: [(CellClass, Option<Cell<'_>>); 2]) -> String {
        cells.sort_by_key(|(class, _)| *class);
        let describe = |(class, cell): (CellClass, Option<Cell<'_>>)| match cell {
            Some(cell) => format!("{} ({})", cell.quoted(), class.article()),
            None => class.article().to_owned(),
        };
        let (problem, ty) = match cells[0] {
            (CellClass::Uncertain, Some(cell)) if let Some(ty) = uncertain_type(cell) => {
                return format!("{}; {}", cell.why_not(ty), self.fix(ty));
            }
            (CellClass::Uncertain, _) => (format!("{} has no order", describe(cells[0])), None),
            (class, _) => (
                format!("{} and {} have no order", describe(cells[0]), describe(cells[1])),
                (class == CellClass::Time).then_some(Type::Timestamp),
            ),
        };
        let is_text = cells[1].0 == CellClass::Word && cells[1].1.is_some_and(is_identifier);
        let ty = if is_text { Type::Text } else { ty.unwrap_or(Type::Decimal) };
        format!("{problem}; {}", self.fix(ty))
    }

    /// Any type but text rejects the words, so text is then offered too.
    fn fix(&self, ty: Type) -> String {
        let name = ty.name();
        let origin = self.0.as_ref().filter(|origin| !origin.column.is_empty());
        let fix = match origin {
            Some(Origin { source, column }) => {
                format!(
                    "add `types = {{ {} = \"{name}\" }}` to [source.{source}]",
                    column.to_toml_key()
                )
            }
            None => format!("write CAST(... AS {})", name.to_uppercase()),
        };
        let text = if origin.is_some() { "\"text\"" } else { "AS TEXT" };
        let values = if ty.is_time() { "times" } else { "numbers" };
        match ty {
            Type::Text => format!("{fix} to order every cell as text"),
            _ => format!(
                "if the column holds {values}, {fix}; or else {text}, to order every cell as text"
            ),
        }
    }
}

/// Whether a word is built like a URL, a path, an address or a code. Such a word shows that its column
/// holds text, whereas `N/A`, `#DIV/0!`, `two` or `12kg` may stand in a column of numbers.
fn is_identifier(cell: Cell<'_>) -> bool {
    let word = cell.bytes.trim_ascii();
    let is_joined = |bytes: &[u8]| {
        b"/.@_:".contains(&bytes[1])
            && bytes[0].is_ascii_alphanumeric()
            && bytes[2].is_ascii_alphabetic()
    };
    match word.first() {
        Some(b'/') => true,
        Some(b'#') | None => false,
        Some(first) => {
            first.is_ascii_alphabetic() && word.iter().any(u8::is_ascii_digit)
                || word.len() > 4 && word.windows(3).any(is_joined)
                || word.windows(3).any(|bytes| bytes == b"://")
        }
    }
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

impl Expr {
    /// Rewrites each time in untyped text in ISO notation and in UTC, in which times sort as text
    /// does. Any other expression is returned unchanged.
    pub(super) fn with_sortable_times(self) -> Self {
        if self.origin().is_none() {
            return self;
        }
        // Sorting refuses nothing, so text from several zones is sorted as it is written.
        let zone = self.cast_zone(Type::Timestamp).unwrap_or(TimeZone::UTC);
        let (label, origin) = (self.label.clone(), self.origin.clone());
        let key =
            in_zones("key", vec![zone], vec![self], Type::Text, |args, zones, failures| match args
                .operands[0]
                .clone()
                .into_column(args.rows)
            {
                Column::Text(text) => rewrite_times(text, &zones[0], failures),
                other => other,
            });
        Self { label, origin, ..key }
    }
}

fn rewrite_times(text: Text, zone: &TimeZone, failures: &mut Failures) -> Column {
    let is_utc = *zone == TimeZone::UTC;
    let unsortable = |row| {
        let cell = text.cell(row)?;
        let is_sortable = match cell.bytes {
            bytes if !has_iso_dashes(bytes) => bytes.trim_ascii().iter().all(u8::is_ascii_digit),
            [.., b' ', _, _, b':', _, _, b':', _, _] if cell.bytes.len() == 19 => {
                is_utc && !cell.bytes.ends_with(b"00:00:00")
            }
            bytes => bytes.len() == 10,
        };
        if is_sortable { None } else { time_of(cell, zone) }
    };
    if (0..text.len()).all(|row| unsortable(row).is_none()) {
        return Column::Text(text);
    }
    let (mut out, mut printed) = (TextWriter::default(), Vec::new());
    for row in 0..text.len() {
        printed.clear();
        let time = unsortable(row).inspect(|time| match time.time_of_day() {
            0 => time.date().print(&mut printed),
            _ => time.print(&mut printed),
        });
        out.push(time.map(|_| Cell::plain(&printed)).or_else(|| text.cell(row)), failures);
    }
    out.finish(Specials::NONE)
}
