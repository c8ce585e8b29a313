//! Functions of dates and timestamps. The calendar is that of UTC.

use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::Offset;

use super::define::{Bound, Function, exactly, literal};
use super::interval::{Interval, Length, month_number, on_time};
use crate::data::{Date, Decimal, Rounding, Specials, Style, TimeFormat, Timestamp, Type};
use crate::ops::expr::kernel::{OVERFLOW, Problem, TextWriter, binary, columnwise, unary};
use crate::ops::expr::node::Op;
use crate::ops::expr::types::unify_pair;
use crate::ops::expr::{Expr, ExprError};

pub const ALL: &[Function] = &[
    Function(&["date_trunc", "datetrunc"], 2..=2, |_, mut args| {
        let length = unit(&args[0])?;
        on_time(args.remove(1), true, |time| {
            unary(format!("trunc {length:?}"), time, move |time| {
                length.floor(time, length.default_origin()).ok_or(OVERFLOW)
            })
        })
    }),
    // The binder takes the usual form, whose width is an INTERVAL.
    Function(&["time_bucket"], 2..=3, |_, mut args| {
        Interval::new(args.remove(0), None)?.bucket(args)
    }),
    Function(&["date_diff", "datediff"], 3..=3, date_diff),
    Function(&["date_sub", "datesub"], 3..=3, date_sub),
    // The binder takes the usual form, whose step is an INTERVAL.
    Function(&["date_add"], 2..=2, |_, args| add(exactly(args))),
    Function(&["date_part", "datepart"], 2..=2, |_, mut args| {
        part(&literal(&args.remove(0), "the part")?.to_lowercase(), args)
    }),
    Function(&["year"], 1..=1, part),
    Function(&["quarter"], 1..=1, part),
    Function(&["month"], 1..=1, part),
    Function(&["week", "weekofyear"], 1..=1, part),
    Function(&["day", "dayofmonth"], 1..=1, part),
    Function(&["dayofweek", "weekday"], 1..=1, part),
    Function(&["dayofyear"], 1..=1, part),
    Function(&["isodow"], 1..=1, part),
    Function(&["isoyear"], 1..=1, part),
    Function(&["yearweek"], 1..=1, part),
    Function(&["decade"], 1..=1, part),
    Function(&["hour"], 1..=1, part),
    Function(&["minute"], 1..=1, part),
    Function(&["second"], 1..=1, part),
    Function(&["epoch"], 1..=1, part),
    Function(&["epoch_ms"], 1..=1, epoch_ms),
    Function(&["to_timestamp"], 1..=1, |name, mut args| {
        from_epoch(name, args.remove(0), Timestamp::SECOND)
    }),
    Function(&["strftime"], 2..=2, strftime),
    Function(&["monthname"], 1..=1, |_, args| {
        strftime("strftime", [args, vec![Expr::text("%B")]].concat())
    }),
    Function(&["dayname"], 1..=1, |_, args| {
        strftime("strftime", [args, vec![Expr::text("%A")]].concat())
    }),
    Function(&["last_day"], 1..=1, |name, mut args| {
        Ok(unary(name, args.remove(0).implied(Type::Date)?, |date: Date| {
            date.to_civil().and_then(|date| Date::from_civil(date.last_of_month())).ok_or(OVERFLOW)
        }))
    }),
    Function(&["make_date"], 3..=3, make_date),
    Function(&["strptime"], 2..=2, |_, args| strptime(args)),
    Function(&["try_strptime"], 2..=2, |_, args| {
        Ok(Expr::new(Op::Try, vec![strptime(args)?], Type::Timestamp))
    }),
    Function(&["timezone"], 2..=2, |_, mut args| {
        let name = literal(&args[0], "a time zone")?.to_owned();
        let zone = Timestamp::zone_named(&name).ok_or_else(|| {
            ExprError::new(format!("unknown time zone `{name}`"))
                .with_help("write one such as 'Europe/Berlin'")
        })?;
        on_time(args.remove(1), false, |time| {
            unary(format!("timezone {name}"), time, move |time: Timestamp| {
                Ok(time.to_wall_clock(&zone))
            })
        })
    }),
];

fn unit(arg: &Expr) -> Result<Length, ExprError> {
    Length::of_unit(literal(arg, "the unit")?)
}

fn needs_interval() -> ExprError {
    ExprError::new("only dates take part in plain `+` and `-`, with a number of days")
        .with_help("add INTERVAL 1 HOUR to a time, or measure with date_diff('second', start, end)")
}

pub fn add([left, right]: [Expr; 2]) -> Bound {
    if left.ty().is_time() { add_days(left, right, 1) } else { add_days(right, left, 1) }
}

pub fn subtract([left, right]: [Expr; 2]) -> Bound {
    if right.ty().is_number() {
        return add_days(left, right, -1);
    }
    match unify_pair([left, right])? {
        pair if pair[0].ty() == Type::Date => {
            Ok(binary(
                "-",
                pair,
                |end: Date, start: Date| Ok(i64::from(end.0) - i64::from(start.0)),
            ))
        }
        _ => Err(needs_interval()),
    }
}

fn add_days(date: Expr, days: Expr, sign: i64) -> Bound {
    if date.ty() != Type::Date {
        return Err(needs_interval());
    }
    date.plus_days(days, sign)
}

fn make_date(name: &str, args: Vec<Expr>) -> Bound {
    let args = args.into_iter().map(|arg| arg.implied(Type::Integer)).collect::<Result<_, _>>()?;
    Ok(columnwise(name, args, Type::Date, |args, failures| {
        let parts = [0, 1, 2].map(|part| args.operands[part].scalars::<i64>());
        let date = |row| {
            let [year, month, day] = [parts[0](row)?, parts[1](row)?, parts[2](row)?]
                .map(|part| u32::from(u16::try_from(part).unwrap_or(u16::MAX)));
            Date::from_ymd(year, month, day).or_else(|| {
                args.fail(row, "there is no such day", failures);
                None
            })
        };
        (0..args.rows).map(date).collect()
    }))
}

/// Counts the boundaries between two times. Weeks are the exception: they are whole spans of seven
/// days.
fn date_diff(_: &str, args: Vec<Expr>) -> Bound {
    let length = unit(&args[0])?;
    let [_, start, end] = exactly(args);
    let pair = [start.implied(Type::Timestamp)?, end.implied(Type::Timestamp)?];
    Ok(binary(format!("diff {length:?}"), pair, move |start: Timestamp, end: Timestamp| {
        let period = |time: Timestamp| match length.months {
            0 => time.0.div_euclid(length.micros),
            months => month_number(time).div_euclid(months),
        };
        match length {
            Length::WEEK => Ok((i64::from(end.date().0) - i64::from(start.date().0)) / 7),
            _ => period(end).checked_sub(period(start)).ok_or(OVERFLOW),
        }
    }))
}

/// Counts the whole units between two times, as an age does.
fn date_sub(_: &str, args: Vec<Expr>) -> Bound {
    let length = unit(&args[0])?;
    let [_, start, end] = exactly(args);
    let pair = [start.implied(Type::Timestamp)?, end.implied(Type::Timestamp)?];
    Ok(binary(format!("whole {length:?}"), pair, move |start: Timestamp, end: Timestamp| {
        if length.months == 0 {
            return Ok((end.0 - start.0) / length.micros);
        }
        let (early, late) = (start.min(end), start.max(end));
        let months = month_number(late) - month_number(early);
        let is_short = Length { months, micros: 0 }.after(early).ok_or(OVERFLOW)? > late;
        Ok((months - i64::from(is_short)) / length.months * (end.0 - start.0).signum())
    }))
}

pub fn micros_between(start: Expr, end: Expr) -> Bound {
    let pair = [start.implied(Type::Timestamp)?, end.implied(Type::Timestamp)?];
    Ok(binary("micros", pair, |start: Timestamp, end: Timestamp| Ok(end.0 - start.0)))
}

/// A duration is written in days, hours, minutes and seconds, and its `epoch` is all of it.
pub fn part_of_duration(part: &str, micros: Expr) -> Bound {
    let part = part.to_lowercase();
    let (unit, whole) = match part.strip_suffix('s').unwrap_or(&part) {
        "epoch" => {
            let seconds = |micros: i64| Ok(Decimal::new(micros.into(), 6).normalized());
            return Ok(unary("seconds", micros, seconds));
        }
        "day" => (Timestamp::DAY, i64::MAX),
        "hour" => (Timestamp::HOUR, Timestamp::DAY),
        "minute" => (Timestamp::MINUTE, Timestamp::HOUR),
        "second" => (Timestamp::SECOND, Timestamp::MINUTE),
        _ => {
            return Err(ExprError::new(format!("the time between two has no `{part}`"))
                .with_help("its parts are epoch, day, hour, minute and second"));
        }
    };
    Ok(unary(format!("duration {part}"), micros, move |micros: i64| Ok(micros % whole / unit)))
}

fn part(name: &str, mut args: Vec<Expr>) -> Bound {
    let time = args.remove(0).implied(Type::Timestamp)?;
    let name = name.strip_suffix('s').unwrap_or(name);
    let read: fn(Timestamp) -> Option<i64> = match name {
        "epoch" => {
            return Ok(unary(name, time, |time: Timestamp| {
                Ok(Decimal::new(time.0.into(), 6).normalized())
            }));
        }
        "year" => |time| Some(time.date().ymd().0.into()),
        "quarter" => |time| Some(time.date().ymd().1.div_ceil(3).into()),
        "month" => |time| Some(time.date().ymd().1.into()),
        "day" => |time| Some(time.date().ymd().2.into()),
        "week" => |time| Some(time.date().to_civil()?.iso_week_date().week().into()),
        "isoyear" => |time| Some(time.date().to_civil()?.iso_week_date().year().into()),
        "yearweek" => |time| {
            let week = time.date().to_civil()?.iso_week_date();
            Some(i64::from(week.year()) * 100 + i64::from(week.week()))
        },
        "decade" => |time| Some((time.date().ymd().0 / 10).into()),
        "doy" | "dayofyear" => |time| Some(time.date().to_civil()?.day_of_year().into()),
        // 1970 began on a Thursday.
        "dow" | "dayofweek" => |time| Some((i64::from(time.date().0) + 4).rem_euclid(7)),
        "isodow" => |time| Some((i64::from(time.date().0) + 3).rem_euclid(7) + 1),
        "hour" => |time| Some(time.time_of_day() / Timestamp::HOUR),
        "minute" => |time| Some(time.time_of_day() / Timestamp::MINUTE % 60),
        "second" => |time| Some(time.time_of_day() / Timestamp::SECOND % 60),
        "millisecond" => |time| Some(time.time_of_day() % Timestamp::MINUTE / 1000),
        "microsecond" => |time| Some(time.time_of_day() % Timestamp::MINUTE),
        _ => {
            return Err(ExprError::new(format!("unknown part of a time `{name}`")).with_help(
                "the parts are year, quarter, month, week, day, dow, isodow, doy, isoyear, yearweek, decade, hour, minute, second, millisecond, microsecond and epoch",
            ));
        }
    };
    Ok(unary(name, time, move |time| read(time).ok_or(OVERFLOW)))
}

/// Converts a time to milliseconds, and any other value from milliseconds to a time.
fn epoch_ms(name: &str, mut args: Vec<Expr>) -> Bound {
    let value = args.remove(0);
    if !value.ty().is_time() {
        return from_epoch(name, value, 1000);
    }
    Ok(unary(name, value.converted(Type::Timestamp)?, |time: Timestamp| {
        Ok(time.0 / 1000 + time.0 % 1000 / 500)
    }))
}

fn from_epoch(name: &str, count: Expr, unit: i64) -> Bound {
    Ok(unary(name, count.implied(Type::Decimal)?, move |count: Decimal| {
        let micros = count
            .checked_mul(unit.into())
            .and_then(|micros| micros.round(0, Rounding::HalfAwayFromZero));
        micros.and_then(Decimal::to_integer).and_then(Timestamp::from_micros).ok_or(OVERFLOW)
    }))
}

/// Rewrites the codes that DuckDB and jiff spell differently.
fn time_format(format: &Expr, for_reading: bool) -> Result<TimeFormat, ExprError> {
    let mut translated = String::new();
    let mut rest = literal(format, "the format")?;
    while let Some((before, after)) = rest.split_once('%') {
        let code;
        (code, rest) = after.split_at(after.chars().next().map_or(0, char::len_utf8));
        translated.push_str(before);
        match code {
            "f" | "g" | "n" if for_reading => translated.push_str("%f"),
            "f" => translated.push_str("%6f"),
            "g" => translated.push_str("%3f"),
            "n" => translated.push_str("%9f"),
            "c" => translated.push_str("%F %T"),
            "x" => translated.push_str("%F"),
            "X" => translated.push_str("%T"),
            "Z" => translated.push_str(if for_reading { "%Q" } else { "UTC" }),
            _ => translated.extend(["%", code]),
        }
    }
    TimeFormat::new(&(translated + rest)).map_err(ExprError::new)
}

fn strftime(name: &str, args: Vec<Expr>) -> Bound {
    let [mut time, mut format] = exactly(args);
    if format.as_text().is_none() && time.as_text().is_some() {
        std::mem::swap(&mut time, &mut format);
    }
    let format = time_format(&format, false)?;
    let name = format!("{name} {format:?}");
    Ok(columnwise(name, vec![time.implied(Type::Timestamp)?], Type::Text, move |args, failures| {
        let (time, mut scratch) = (args.operands[0].scalars(), String::new());
        let mut out = TextWriter::default();
        for row in 0..args.rows {
            let written = time(row).and_then(|time| {
                let result = print(time, &format, &mut scratch).and_then(|()| out.write(&scratch));
                result.map_err(|problem| args.fail(row, problem, failures)).ok()
            });
            out.end_cell(written.map(|()| Style::Plain));
        }
        out.finish(Specials::NONE)
    }))
}

fn print(time: Timestamp, format: &TimeFormat, out: &mut String) -> Result<(), Problem> {
    let mut fields = BrokenDownTime::from(time.to_civil().ok_or(OVERFLOW)?);
    fields.set_offset(Some(Offset::UTC));
    out.clear();
    fields.format(format.as_str(), out).map_err(|_| OVERFLOW)
}

fn strptime(args: Vec<Expr>) -> Bound {
    let [text, format] = exactly(args);
    let (text, format) = (text.converted(Type::Text)?, time_format(&format, true)?);
    let zone = text.cast_zone(Type::Timestamp)?;
    let name = format!("strptime {format:?} {zone:?}");
    Ok(columnwise(name, vec![text], Type::Timestamp, move |args, failures| {
        let text = args.operands[0].clone().into_column(args.rows).to_text(args.rows);
        format.read(&text, Type::Timestamp, &zone, failures)
    }))
}
