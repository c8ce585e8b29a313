//! Dates and timestamps in the proleptic Gregorian calendar. The calendar's arithmetic is inlined
//! here because it runs for every cell, and a test holds it to jiff's results. Time zones come from
//! jiff.

use jiff::civil;
use jiff::tz::{AmbiguousOffset, TimeZone};
use serde::{Deserialize, Serialize};

/// Days since 1970-01-01.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Date(pub i32);

/// Microseconds since 1970-01-01 00:00 UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Timestamp(pub i64);

/// The calendar repeats every 400 years.
const DAYS_PER_ERA: i64 = 146_097;
/// This many days lie between 0000-03-01 and 1970-01-01. Counting years from March puts the leap
/// day last.
const DAYS_BEFORE_EPOCH: i64 = 719_468;

impl Date {
    /// The earliest date is 0000-01-01.
    pub const MIN: Self = Self(-719_528);
    /// The latest date is 9999-12-31.
    pub const MAX: Self = Self(2_932_896);

    /// Gives `None` if there is no such day in the years 0 to 9999.
    #[inline(always)]
    pub fn from_ymd(year: u32, month: u32, day: u32) -> Option<Self> {
        // Without a branch, random dates are not mispredicted, and loops use vector instructions.
        let exists = (year <= 9999)
            & (month.wrapping_sub(1) < 12)
            & (day.wrapping_sub(1) < Self::days_in_month(year, month));
        let (year, month, day) = (year & 0x3fff, month & 15, day & 31);
        let early = u32::from(month <= 2);
        let (year, month) = (year + 400 - early, month + 12 * early - 3);
        let days = year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day;
        exists.then_some(Self(days as i32 - 1 - (DAYS_BEFORE_EPOCH + DAYS_PER_ERA) as i32))
    }

    /// Gives `None` outside [`Date::MIN`] to [`Date::MAX`].
    #[inline]
    pub fn from_days(days: i64) -> Option<Self> {
        i32::try_from(days).ok().map(Self).filter(|date| (Self::MIN..=Self::MAX).contains(date))
    }

    #[inline(always)]
    pub fn days_in_month(year: u32, month: u32) -> u32 {
        let leap = year.is_multiple_of(4) & (!year.is_multiple_of(100) | year.is_multiple_of(16));
        // Long and short months take turns, and start again in August.
        if month == 2 { 28 + u32::from(leap) } else { 30 + ((month ^ month >> 3) & 1) }
    }

    /// Gives the year, the month and the day.
    #[inline]
    pub fn ymd(self) -> (i32, u32, u32) {
        let days = i64::from(self.0) + DAYS_BEFORE_EPOCH;
        let (era, day) = (days.div_euclid(DAYS_PER_ERA), days.rem_euclid(DAYS_PER_ERA) as u32);
        let year = (day - day / 1460 + day / 36_524 - day / 146_096) / 365;
        let day = day - (365 * year + year / 4 - year / 100);
        let month = (5 * day + 2) / 153;
        let early = u32::from(month >= 10);
        let year = (era * 400) as i32 + (year + early) as i32;
        (year, month + 3 - 12 * early, day - (153 * month + 2) / 5 + 1)
    }

    /// Gives the start of this day in UTC.
    #[inline]
    pub fn midnight(self) -> Timestamp {
        Timestamp(i64::from(self.0).saturating_mul(Timestamp::DAY))
    }

    pub fn from_civil(date: civil::Date) -> Option<Self> {
        Self::from_ymd(date.year().try_into().ok()?, date.month() as u32, date.day() as u32)
    }

    pub fn to_civil(self) -> Option<civil::Date> {
        let (year, month, day) = self.ymd();
        civil::Date::new(year.try_into().ok()?, month as i8, day as i8).ok()
    }
}

impl Timestamp {
    pub const SECOND: i64 = 1_000_000;
    pub const MINUTE: i64 = 60 * Self::SECOND;
    pub const HOUR: i64 = 60 * Self::MINUTE;
    pub const DAY: i64 = 24 * Self::HOUR;

    /// Gives `None` outside the years 0 to 9999.
    #[inline]
    pub fn from_micros(micros: i64) -> Option<Self> {
        Date::from_days(micros.div_euclid(Self::DAY)).map(|_| Self(micros))
    }

    /// Gives the day in UTC.
    #[inline]
    pub fn date(self) -> Date {
        Date(self.0.div_euclid(Self::DAY) as i32)
    }

    /// Gives the microseconds since midnight in UTC.
    #[inline]
    pub fn time_of_day(self) -> i64 {
        self.0.rem_euclid(Self::DAY)
    }

    /// Gives the time that clocks in `zone` show at this instant, as if that were UTC.
    #[inline]
    pub fn to_wall_clock(self, zone: &TimeZone) -> Self {
        if *zone == TimeZone::UTC {
            return self;
        }
        let limit = if self.0 < 0 { jiff::Timestamp::MIN } else { jiff::Timestamp::MAX };
        let offset = zone.to_offset(jiff::Timestamp::from_microsecond(self.0).unwrap_or(limit));
        Self(self.0.saturating_add(i64::from(offset.seconds()) * Self::SECOND))
    }

    /// Gives the instant at which clocks in `zone` show `wall`, or the later one if they do so
    /// twice. A time that they skip is read with the offset from before the change.
    #[inline]
    pub fn from_wall_clock(wall: Self, zone: &TimeZone) -> Option<Self> {
        if *zone == TimeZone::UTC {
            return Some(wall);
        }
        let offset = match zone.to_ambiguous_timestamp(wall.to_civil()?).offset() {
            AmbiguousOffset::Unambiguous { offset } => offset,
            AmbiguousOffset::Gap { before, .. } => before,
            AmbiguousOffset::Fold { after, .. } => after,
        };
        Some(Self(wall.0 - i64::from(offset.seconds()) * Self::SECOND))
    }

    /// Prefers the machine's zone of this name, whose rules may be newer, to the one that is built
    /// in.
    pub(crate) fn zone_named(name: &str) -> Option<TimeZone> {
        TimeZone::get(name).or_else(|_| jiff::tz::TimeZoneDatabase::bundled().get(name)).ok()
    }

    pub fn from_civil(time: civil::DateTime) -> Option<Self> {
        let since_midnight = time.time().duration_since(civil::Time::midnight()).as_micros();
        Some(Self(Date::from_civil(time.date())?.midnight().0 + since_midnight as i64))
    }

    pub fn to_civil(self) -> Option<civil::DateTime> {
        let time = civil::Time::midnight() + jiff::SignedDuration::from_micros(self.time_of_day());
        Some(self.date().to_civil()?.to_datetime(time))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_calendar_agrees_with_jiff() {
        for days in (Date::MIN.0..=Date::MAX.0).step_by(97).chain([Date::MAX.0]) {
            let expected = civil::date(1970, 1, 1) + jiff::Span::new().days(days);
            assert_eq!(Date(days).to_civil(), Some(expected));
            assert_eq!(Date::from_civil(expected), Some(Date(days)));
        }
        assert_eq!((Date::MIN.ymd(), Date::MAX.ymd()), ((0, 1, 1), (9999, 12, 31)));
        assert_eq!(Date::from_ymd(1900, 2, 29), None);
    }
}
