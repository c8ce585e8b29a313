//! Reads dates and timestamps from text, in the usual notations or by a `strptime` format. A date
//! such as `01/02/2026` is read only if the cell's style says whether the day or the month comes
//! first.

use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::TimeZone;

use super::bytes::{ZEROS, non_digits, trim};
use crate::data::{Cell, Column, Date, Failures, Style, Text, Timestamp, Type};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

impl Date {
    /// Reads the day as it is written, and drops any time after it.
    #[inline]
    pub fn parse(cell: Cell<'_>) -> Option<Self> {
        iso_date(cell.bytes).or_else(|| Some(TimeParts::parse(cell)?.date))
    }
}

impl Timestamp {
    /// `zone` applies to a time of day without an offset. Digits past microseconds are dropped.
    pub fn parse(cell: Cell<'_>, zone: &TimeZone) -> Option<Self> {
        let parts = TimeParts::parse(cell)?;
        let wall = Self(parts.date.midnight().0 + parts.time);
        match parts.offset {
            Some(offset) => Some(Self(wall.0 - offset)),
            None => Self::from_wall_clock(wall, zone),
        }
    }
}

/// Reads only the form `2026-01-02`.
#[inline(always)]
fn iso_date(text: &[u8]) -> Option<Date> {
    date_of_digits(iso_date_digits(text)?)
}

/// Gives the eight bytes around the dashes of an ISO date.
#[inline(always)]
pub fn iso_date_digits(text: &[u8]) -> Option<u64> {
    let text: &[u8; 10] = text.try_into().ok()?;
    let (head, tail) =
        (u64::from_le_bytes(*text.first_chunk()?), u64::from_le_bytes(*text.last_chunk()?));
    let has_dashes = head & 0xff00_00ff << 32 == 0x2d00_002d << 32;
    has_dashes.then_some(head & 0xffff_ffff | head >> 8 & 0xffff << 32 | tail & 0xffff << 48)
}

/// This function has no branch, so a loop over it is compiled to vector instructions.
#[inline(always)]
pub fn date_of_digits(digits: u64) -> Option<Date> {
    let [century, year, month, day] = digit_pairs(digits).unwrap_or([0; 4]);
    Date::from_ymd(century * 100 + year, month, day)
}

/// Reads only `2026-01-02` or `2026-01-02 03:04:05`, perhaps with a `T` or a `Z`, as a time in UTC.
#[inline]
pub fn iso_timestamp(text: &[u8]) -> Option<Timestamp> {
    let (date, time) = text.split_at_checked(10)?;
    let midnight = iso_date(date)?.midnight();
    let &[b' ' | b'T', h0, h1, b':', m0, m1, b':', s0, s1] =
        time.strip_suffix(b"Z").unwrap_or(time)
    else {
        return time.is_empty().then_some(midnight);
    };
    let [_, hour, minute, second] =
        digit_pairs(u64::from_le_bytes([b'0', b'0', h0, h1, m0, m1, s0, s1]))?;
    let seconds = i64::from(hour * 3600 + minute * 60 + second);
    ((hour < 24) & (minute < 60) & (second < 60))
        .then(|| Timestamp(midnight.0 + seconds * Timestamp::SECOND))
}

#[inline(always)]
fn digit_pairs(text: u64) -> Option<[u32; 4]> {
    let digits = text ^ ZEROS;
    let pairs = digits.wrapping_mul(10).wrapping_add(digits >> 8);
    let pair = |at: u32| (pairs >> (16 * at)) as u32 & 0xff;
    (non_digits(digits) == 0).then_some([pair(0), pair(1), pair(2), pair(3)])
}

/// A cell is split into parts as it is written. The time and the offset are in microseconds.
struct TimeParts {
    date: Date,
    time: i64,
    offset: Option<i64>,
}

impl TimeParts {
    fn parse(cell: Cell<'_>) -> Option<Self> {
        let mut scanner = TimeScanner(trim(cell.bytes));
        let date = scanner.date(cell.style)?;
        if scanner.0.is_empty() {
            // A date keeps its day in every zone.
            return Some(Self { date, time: 0, offset: Some(0) });
        }
        scanner.take(b"Tt ,")?;
        scanner.skip(b" ");
        let time = scanner.time()?;
        let offset = if scanner.0.is_empty() { None } else { Some(scanner.offset()?) };
        scanner.0.is_empty().then_some(Self { date, time, offset })
    }
}

struct TimeScanner<'a>(&'a [u8]);

impl<'a> TimeScanner<'a> {
    #[inline]
    fn take(&mut self, any_of: &[u8]) -> Option<u8> {
        let (&first, rest) = self.0.split_first().filter(|(first, _)| any_of.contains(first))?;
        self.0 = rest;
        Some(first)
    }

    fn skip(&mut self, any_of: &[u8]) {
        while self.take(any_of).is_some() {}
    }

    #[inline]
    fn run(&mut self, belongs: impl Fn(&u8) -> bool) -> &'a [u8] {
        let run;
        (run, self.0) = self.0.split_at(self.0.iter().take_while(|byte| belongs(byte)).count());
        run
    }

    #[inline]
    fn digits(&mut self) -> &'a [u8] {
        self.run(u8::is_ascii_digit)
    }

    #[inline]
    fn number(&mut self, fewest: usize, most: usize) -> Option<u32> {
        let digits = self.digits();
        (fewest..=most).contains(&digits.len()).then(|| value_of(digits))
    }

    fn word(&mut self, word: &str) -> bool {
        let split = self.0.split_at_checked(word.len());
        let found = split.filter(|(head, _)| head.eq_ignore_ascii_case(word.as_bytes()));
        found.inspect(|(_, rest)| self.0 = rest).is_some()
    }

    fn month_name(&mut self) -> Option<u32> {
        let name = Some(self.run(u8::is_ascii_alphabetic)).filter(|name| name.len() >= 3)?;
        let starts = |month: &&str| {
            month.as_bytes().get(..name.len()).is_some_and(|head| head.eq_ignore_ascii_case(name))
        };
        MONTHS.iter().position(starts).map(|index| index as u32 + 1)
    }

    fn year_after_words(&mut self) -> Option<u32> {
        self.skip(b" ,.-/");
        self.number(4, 4)
    }

    fn date(&mut self, style: Style) -> Option<Date> {
        if let Some((head, rest)) = self.0.split_at_checked(10)
            && let Some(date) = iso_date(head)
        {
            self.0 = rest;
            return Some(date);
        }
        let first = self.digits();
        match first.len() {
            0 => {
                let month = self.month_name()?;
                self.skip(b" .-/");
                let day = self.number(1, 2)?;
                Date::from_ymd(self.year_after_words()?, month, day)
            }
            1 | 2 => self.date_with_year_last(value_of(first), style),
            4 => {
                let separator = self.take(b"-/.")?;
                let month = self.number(1, 2).or_else(|| self.month_name())?;
                self.take(&[separator])?;
                Date::from_ymd(value_of(first), month, self.number(1, 2)?)
            }
            8 => {
                Date::from_ymd(value_of(&first[..4]), value_of(&first[4..6]), value_of(&first[6..]))
            }
            _ => None,
        }
    }

    fn date_with_year_last(&mut self, first: u32, style: Style) -> Option<Date> {
        let separator = self.take(b"-/. ")?;
        self.skip(b" ");
        if self.0.first()?.is_ascii_alphabetic() {
            let month = self.month_name()?;
            return Date::from_ymd(self.year_after_words()?, month, first);
        }
        let second = self.number(1, 2)?;
        self.take(&[separator])?;
        self.skip(b" ");
        let year = self.number(4, 4)?;
        let day_first = Date::from_ymd(year, second, first);
        let month_first = Date::from_ymd(year, first, second);
        match style {
            _ if separator == b'.' => day_first,
            Style::DayFirst => day_first,
            Style::MonthFirst => month_first,
            _ if first == second => day_first,
            _ => day_first.xor(month_first),
        }
    }

    /// Reads the hours, the minutes and the seconds.
    fn clock(&mut self) -> Option<(u32, u32, u32)> {
        let first = self.digits();
        if first.len() == 6 {
            return Some((value_of(&first[..2]), value_of(&first[2..4]), value_of(&first[4..])));
        }
        self.take(b":").filter(|_| matches!(first.len(), 1 | 2))?;
        let minute = self.number(2, 2)?;
        let second = if self.take(b":").is_some() { self.number(2, 2)? } else { 0 };
        Some((value_of(first), minute, second))
    }

    fn time(&mut self) -> Option<i64> {
        let (mut hour, minute, second) = self.clock()?;
        let mut micros = 0;
        if self.take(b".,").is_some() {
            let digits = Some(self.digits()).filter(|digits| !digits.is_empty())?;
            let kept = &digits[..digits.len().min(6)];
            micros = value_of(kept) * 10u32.pow(6 - kept.len() as u32);
        }
        let _ = self.take(b" ").is_some() || self.word("\u{202f}");
        let afternoon = self.word("pm");
        if afternoon || self.word("am") {
            hour = Some(hour).filter(|hour| *hour <= 12)? % 12 + if afternoon { 12 } else { 0 };
            self.skip(b" ");
        }
        let seconds = i64::from(hour * 3600 + minute * 60 + second);
        let time = seconds * Timestamp::SECOND + i64::from(micros);
        (minute < 60 && second < 60 && time <= Timestamp::DAY).then_some(time)
    }

    fn offset(&mut self) -> Option<i64> {
        if (self.word("z") || self.word("utc") || self.word("gmt")) && self.0.is_empty() {
            return Some(0);
        }
        let sign = if self.take(b"+-")? == b'-' { -1 } else { 1 };
        let digits = self.digits();
        let (hours, minutes) = match digits.len() {
            1 | 2 if self.take(b":").is_some() => (value_of(digits), self.number(2, 2)?),
            1 | 2 => (value_of(digits), 0),
            4 => (value_of(&digits[..2]), value_of(&digits[2..])),
            _ => return None,
        };
        (hours < 24 && minutes < 60)
            .then(|| sign * i64::from(hours * 60 + minutes) * Timestamp::MINUTE)
    }
}

#[inline]
fn value_of(digits: &[u8]) -> u32 {
    digits.iter().fold(0, |value, digit| value * 10 + u32::from(digit - b'0'))
}

/// A `strptime` format such as `%d/%m/%Y`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TimeFormat(String);

impl TimeFormat {
    /// The error says what is wrong with the format.
    pub fn new(format: &str) -> Result<Self, String> {
        let sample = jiff::Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::UTC);
        match jiff::fmt::strtime::format(format, &sample) {
            Ok(_) => Ok(Self(format.to_owned())),
            Err(error) => Err(format!("{format:?} is not a date format: {error}")),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// A format without a month or a day means the first.
    fn fields(&self, cell: Cell<'_>) -> Option<BrokenDownTime> {
        let mut fields = BrokenDownTime::parse(&self.0, trim(cell.bytes)).ok()?;
        if fields.day().is_none() && fields.day_of_year().is_none() && fields.weekday().is_none() {
            fields.set_day(Some(1)).ok()?;
            fields.set_month(fields.month().or(Some(1))).ok()?;
        }
        Some(fields)
    }

    pub fn date(&self, cell: Cell<'_>) -> Option<Date> {
        let fields = self.fields(cell)?;
        match fields.timestamp() {
            Some(instant) => Some(Timestamp(instant.as_microsecond()).date()),
            None => Date::from_civil(fields.to_date().ok()?),
        }
    }

    /// `zone` applies to a time of day with neither an offset nor a zone.
    pub fn timestamp(&self, cell: Cell<'_>, zone: &TimeZone) -> Option<Timestamp> {
        let fields = self.fields(cell)?;
        if let Some(instant) = fields.timestamp() {
            return Timestamp::from_micros(instant.as_microsecond());
        }
        let wall = Timestamp::from_civil(fields.to_datetime().ok()?)?;
        match (fields.offset(), fields.iana_time_zone()) {
            (Some(offset), _) => Timestamp::from_wall_clock(wall, &offset.to_time_zone()),
            (None, Some(name)) => Timestamp::from_wall_clock(wall, &Timestamp::zone_named(name)?),
            (None, None) if fields.hour().is_none() => Some(wall),
            (None, None) => Timestamp::from_wall_clock(wall, zone),
        }
    }

    /// Reads dates if `to` is [`Type::Date`], and otherwise timestamps. A failed row is null.
    pub fn read(&self, text: &Text, to: Type, zone: &TimeZone, failures: &mut Failures) -> Column {
        let reason =
            |cell: Cell<'_>| format!("{} is not a {} like {:?}", cell.quoted(), to.name(), self.0);
        match to {
            Type::Date => text.read(failures, |cell| self.date(cell), reason),
            _ => text.read(failures, |cell| self.timestamp(cell, zone), reason),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn date(text: &str, style: Style) -> Option<String> {
        Date::parse(Cell { bytes: text.as_bytes(), style }).map(|date| date.to_string())
    }

    #[test]
    fn dates_are_read_as_people_type_them() {
        let numeric = ["2026-01-02", " 2026/1/2 ", "20260102", "02.01.2026", "2026-01-02 23:00"];
        let worded = ["2 Jan 2026", "02-JAN-2026", "Jan 2, 2026", "January 2 2026"];
        for text in numeric.into_iter().chain(worded) {
            assert_eq!(date(text, Style::Plain).as_deref(), Some("2026-01-02"), "{text}");
        }
        for text in ["", "2026-02-30", "2026-01-02x", "2026-01-023", "1/2/26", "2 Ja 2026", "2026"]
        {
            assert_eq!(date(text, Style::Plain), None, "{text}");
        }
    }

    #[test]
    fn day_and_month_are_never_guessed() {
        assert_eq!(date("01/02/2026", Style::Plain), None);
        assert_eq!(date("01/02/2026", Style::DayFirst).as_deref(), Some("2026-02-01"));
        assert_eq!(date("01/02/2026", Style::MonthFirst).as_deref(), Some("2026-01-02"));
        assert_eq!(date("01/13/2026", Style::Plain).as_deref(), Some("2026-01-13"));
        assert_eq!(date("01/13/2026", Style::DayFirst), None);
        assert!(Cell::plain(b"01/02/2026").why_not(Type::Date).contains("day or the month first"));
    }

    #[test]
    fn an_offset_overrides_the_zone() {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        for (text, expected) in [
            ("2026-01-02T03:04:05.1234567Z", Some("2026-01-02 03:04:05.123456")),
            ("2026-01-02 03:04:05 -05:30", Some("2026-01-02 08:34:05")),
            ("2026-07-02 03:04", Some("2026-07-02 01:04:00")),
            ("Jan 2, 2026, 12:30 AM", Some("2026-01-01 23:30:00")),
            ("9999-12-31 23:59:59", Some("9999-12-31 22:59:59")),
            ("2026-01-02 13:00 PM", None),
            ("2026-01-02 25:00", None),
        ] {
            let read = Timestamp::parse(Cell::plain(text.as_bytes()), &zone);
            assert_eq!(read.map(|time| time.to_string()).as_deref(), expected, "{text}");
        }
    }

    #[test]
    fn a_format_reads_what_nothing_else_can() {
        let read = |format, text: &str| {
            let cell = Cell::plain(text.as_bytes());
            TimeFormat::new(format).unwrap().timestamp(cell, &TimeZone::UTC).unwrap().to_string()
        };
        assert_eq!(read("%d/%m/%y", "01/02/26"), "2026-02-01 00:00:00");
        assert_eq!(read("%Y-%m", "2026-03"), "2026-03-01 00:00:00");
        assert_eq!(read("%s", "86400"), "1970-01-02 00:00:00");
        assert!(TimeFormat::new("%!").is_err());
    }
}
