//! The words for parts of a date or time, in intervals, `extract` and `date_trunc`.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Unit {
    Microsecond,
    Millisecond,
    Second,
    Minute,
    Hour,
    Day,
    Week,
    Month,
    Quarter,
    Year,
    Decade,
    Century,
    Millennium,
    Zone,
    ZoneHour,
    ZoneMinute,
    /// This and the rest can only be extracted.
    Epoch,
    Weekday,
    IsoWeekday,
    DayOfYear,
    IsoYear,
    Julian,
}

impl Unit {
    pub fn parse(word: &str) -> Option<Self> {
        // As in PostgreSQL, only the first ten letters count.
        let mut lower = [0; 10];
        let lower = &mut lower[..word.len().min(10)];
        lower.copy_from_slice(&word.as_bytes()[..lower.len()]);
        lower.make_ascii_lowercase();
        Some(match std::str::from_utf8(lower).ok()? {
            "us" | "usec" | "usecs" | "usecond" | "useconds" | "microsecon" => Self::Microsecond,
            "ms" | "msec" | "msecs" | "msecond" | "mseconds" | "millisecon" => Self::Millisecond,
            "s" | "sec" | "secs" | "second" | "seconds" => Self::Second,
            "m" | "min" | "mins" | "minute" | "minutes" => Self::Minute,
            "h" | "hr" | "hrs" | "hour" | "hours" => Self::Hour,
            "d" | "day" | "days" => Self::Day,
            "w" | "week" | "weeks" => Self::Week,
            "mon" | "mons" | "month" | "months" => Self::Month,
            "qtr" | "quarter" => Self::Quarter,
            "y" | "yr" | "yrs" | "year" | "years" => Self::Year,
            "dec" | "decs" | "decade" | "decades" => Self::Decade,
            "c" | "cent" | "century" | "centuries" => Self::Century,
            "mil" | "mils" | "millennia" | "millennium" => Self::Millennium,
            "timezone" => Self::Zone,
            "timezone_h" => Self::ZoneHour,
            "timezone_m" => Self::ZoneMinute,
            "epoch" => Self::Epoch,
            "dow" => Self::Weekday,
            "isodow" => Self::IsoWeekday,
            "doy" => Self::DayOfYear,
            "isoyear" => Self::IsoYear,
            "j" | "jd" | "julian" => Self::Julian,
            _ => return None,
        })
    }

    /// The length of a unit shorter than a day.
    pub fn micros(self) -> Option<i64> {
        [1, 1000, super::SECOND, super::MINUTE, super::HOUR].get(self as usize).copied()
    }

    /// The length of a month or a longer unit.
    pub fn months(self) -> Option<i64> {
        [1, 3, 12, 120, 1200, 12_000]
            .get((self as usize).checked_sub(Self::Month as usize)?)
            .copied()
    }
}
