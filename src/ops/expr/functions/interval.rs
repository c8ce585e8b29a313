//! Parses intervals, adds them to times, and cuts time into buckets.

use super::define::{Bound, literal};
use crate::data::{Cell, Date, Decimal, Scalar, Timestamp, Type};
use crate::ops::expr::kernel::{OVERFLOW, binary};
use crate::ops::expr::{Expr, ExprError};

/// Months have no fixed length, so they are counted apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Length {
    pub months: i64,
    pub micros: i64,
}

impl Length {
    pub const WEEK: Self = Self { months: 0, micros: 7 * Timestamp::DAY };

    pub fn of_unit(unit: &str) -> Result<Self, ExprError> {
        let unit = unit.to_lowercase();
        let (months, micros) = match unit
            .strip_suffix('s')
            .filter(|stem| stem.len() > 1)
            .unwrap_or(&unit)
        {
            "century" | "centurie" => (1200, 0),
            "decade" => (120, 0),
            "year" | "yr" | "y" => (12, 0),
            "quarter" => (3, 0),
            "month" | "mon" => (1, 0),
            "week" | "w" => return Ok(Self::WEEK),
            "day" | "d" => (0, Timestamp::DAY),
            "hour" | "hr" | "h" => (0, Timestamp::HOUR),
            "minute" | "min" | "m" => (0, Timestamp::MINUTE),
            "second" | "sec" | "s" => (0, Timestamp::SECOND),
            "millisecond" | "ms" => (0, 1000),
            "microsecond" | "us" => (0, 1),
            _ => {
                return Err(ExprError::new(format!("unknown unit of time `{unit}`")).with_help(
                    "the units are year, quarter, month, week, day, hour, minute, second, millisecond and microsecond",
                ));
            }
        };
        Ok(Self { months, micros })
    }

    /// Parses text such as `1 hour 30 minutes`.
    fn parse(text: &str) -> Result<Self, ExprError> {
        let malformed = || {
            ExprError::new(format!("{text:?} is not an interval"))
                .with_help("write INTERVAL '5 minutes' or INTERVAL 5 MINUTE, with whole months")
        };
        let (mut total, mut rest) = (Self::default(), text.trim());
        loop {
            let (count, tail) =
                rest.split_at(rest.find(char::is_alphabetic).ok_or_else(malformed)?);
            (_, rest) = tail
                .split_at(tail.find(|letter: char| !letter.is_alphabetic()).unwrap_or(tail.len()));
            let unit = Self::of_unit(&tail[..tail.len() - rest.len()])?;
            let part =
                Decimal::parse(Cell::plain(count.as_bytes())).and_then(|count| unit.times(count));
            total = part.and_then(|part| total.plus(part)).ok_or_else(malformed)?;
            if rest.is_empty() {
                return Ok(total);
            }
        }
    }

    #[inline]
    fn times(self, count: Decimal) -> Option<Self> {
        let scale = |amount: i64| count.checked_mul(amount.into())?.to_integer();
        Some(Self { months: scale(self.months)?, micros: scale(self.micros)? })
    }

    fn plus(self, other: Self) -> Option<Self> {
        Some(Self {
            months: self.months.checked_add(other.months)?,
            micros: self.micros.checked_add(other.micros)?,
        })
    }

    pub fn is_whole_days(self) -> bool {
        self.micros % Timestamp::DAY == 0
    }

    /// Adds this length to `time`. A day that the new month lacks becomes its last day.
    #[inline]
    pub fn after(self, mut time: Timestamp) -> Option<Timestamp> {
        if self.months != 0 {
            let date =
                day_in_month(month_number(time).checked_add(self.months)?, time.date().ymd().2)?;
            time = Timestamp(date.midnight().0 + time.time_of_day());
        }
        Timestamp::from_micros(time.0.checked_add(self.micros)?)
    }

    /// The start of the period of this length that holds `time`, when one starts at `origin`.
    #[inline]
    pub fn floor(self, time: Timestamp, origin: Timestamp) -> Option<Timestamp> {
        if self.months == 0 {
            return Timestamp::from_micros(
                time.0.checked_sub(time.0.checked_sub(origin.0)?.rem_euclid(self.micros))?,
            );
        }
        let month = month_number(time);
        let excess = if self.months == 1 {
            0
        } else {
            (month - month_number(origin)).rem_euclid(self.months)
        };
        Some(day_in_month(month - excess, 1)?.midnight())
    }

    /// By default, periods of months start on 1 January 2000, and others on Monday 3 January 2000.
    pub fn default_origin(self) -> Timestamp {
        Date(if self.months == 0 { 10_959 } else { 10_957 }).midnight()
    }
}

/// Counts the months since the start of year 0.
pub fn month_number(time: Timestamp) -> i64 {
    let (year, month, _) = time.date().ymd();
    i64::from(year) * 12 + i64::from(month) - 1
}

fn day_in_month(month_number: i64, day: u32) -> Option<Date> {
    let month_number = u32::try_from(month_number).ok()?;
    let (year, month) = (month_number / 12, month_number % 12 + 1);
    Date::from_ymd(year, month, day.min(Date::days_in_month(year, month)))
}

/// Applies a function of timestamps to a time. A date stays one if `keeps_days`.
pub fn on_time(time: Expr, keeps_days: bool, apply: impl FnOnce(Expr) -> Expr) -> Bound {
    let time = time.into_time()?;
    let ty = if keeps_days { time.ty() } else { Type::Timestamp };
    apply(time.converted(Type::Timestamp)?).converted(ty)
}

/// An interval is `length` times `count`, and the count may differ from row to row.
pub struct Interval {
    length: Length,
    count: Expr,
}

impl Interval {
    pub fn new(value: Expr, unit: Option<&str>) -> Result<Self, ExprError> {
        let length = match unit {
            Some(unit) => return Self::once(Length::of_unit(unit)?).times(value),
            None => Length::parse(literal(&value, "an interval without a unit")?)?,
        };
        Ok(Self::once(length))
    }

    pub fn misplaced() -> ExprError {
        ExprError::new(
            "an INTERVAL can only be added to a time, subtracted from one, compared with \
             `end - start`, or given to time_bucket",
        )
        .with_help("for the time between two, write date_diff('second', start, end)")
    }

    /// Gives the length for a comparison, in which a month has 30 days.
    pub fn micros(self) -> Bound {
        let Length { months, micros } = self.length;
        let each = i128::from(months) * 30 * i128::from(Timestamp::DAY) + i128::from(micros);
        let multiply = |a: Decimal, b: Decimal| a.checked_mul(b).ok_or(OVERFLOW);
        binary("*", [self.count, Expr::constant(Decimal::new(each, 0))], multiply).folded()
    }

    fn once(length: Length) -> Self {
        Self { length, count: Expr::constant(Decimal::from(1)) }
    }

    pub fn times(self, count: Expr) -> Result<Self, ExprError> {
        let multiply = |a: Decimal, b: Decimal| a.checked_mul(b).ok_or(OVERFLOW);
        let count = binary("*", [self.count, count.implied(Type::Decimal)?], multiply).folded()?;
        match count.as_constant().and_then(|count| Decimal::values(count)?[0]) {
            Some(count) => self.length.times(count).map(Self::once).ok_or_else(|| {
                ExprError::new("this interval is too long, or has a fraction of a month")
            }),
            None => Ok(Self { length: self.length, count }),
        }
    }

    pub fn add_to(self, time: Expr, backward: bool) -> Bound {
        let Self { length, count } = if backward { self.times(Expr::constant(-1))? } else { self };
        on_time(time, length.is_whole_days(), |time| {
            binary(format!("add {length:?}"), [time, count], move |time, count| {
                length.times(count).and_then(|length| length.after(time)).ok_or(OVERFLOW)
            })
        })
    }

    /// `args` are the time and perhaps an origin.
    pub fn bucket(self, mut args: Vec<Expr>) -> Bound {
        let Self { length, count } = self;
        let is_usable = matches!((length.months, length.micros), (1.., 0) | (0, 1..));
        if !is_usable || count.as_constant().is_none() {
            return Err(ExprError::new(
                "a bucket's width must be fixed, above zero, and either months or days and less",
            ));
        }
        args.resize(2, Expr::constant(length.default_origin()));
        let origin = args.remove(1).implied(Type::Timestamp)?;
        on_time(args.remove(0), length.is_whole_days(), |time| {
            binary(format!("floor {length:?}"), [time, origin], move |time, origin| {
                length.floor(time, origin).ok_or(OVERFLOW)
            })
        })
    }
}
