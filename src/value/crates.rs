//! Conversions for other crates' types, each behind the feature of that name.

#[cfg(feature = "uuid")]
mod with_uuid {
    use uuid::Uuid;

    use crate::value::{Value, from_value, to_value};

    to_value! { Uuid: |it| Value::Uuid(it.into_bytes()); }
    from_value! { Uuid: Value::Uuid(it) => Some(Uuid::from_bytes(it)); }
}

#[cfg(feature = "serde_json")]
mod with_serde_json {
    use crate::value::{Value, from_value, to_value};

    to_value! { serde_json::Value: |it| Value::Text(it.to_string().into()); }
    from_value! { serde_json::Value: Value::Text(it) => serde_json::from_str(&it).ok(); }
}

#[cfg(feature = "jiff")]
mod with_jiff {
    use jiff::civil::{Date, DateTime, Time, date};
    use jiff::{SignedDuration, Span, Timestamp};

    use crate::value::argument::unix_micros;
    use crate::value::column::system_time;
    use crate::value::standard::{interval_of, micros_in};
    use crate::value::{DAY_MICROS, Value, from_value, to_value};

    const EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);

    fn micros_from_epoch(time: DateTime) -> i64 {
        time.duration_since(EPOCH).as_nanos().div_euclid(1000) as i64
    }

    fn after_epoch(micros: i64) -> Option<DateTime> {
        EPOCH.checked_add(SignedDuration::from_micros(micros)).ok()
    }

    fn span_value(span: &Span) -> Value<'static> {
        let months = i32::from(span.get_years()) * 12 + span.get_months();
        let days = span.get_weeks() * 7 + span.get_days();
        let minutes = i128::from(span.get_hours()) * 60 + i128::from(span.get_minutes());
        let seconds = minutes * 60 + i128::from(span.get_seconds());
        let micros = (seconds * 1000 + i128::from(span.get_milliseconds())) * 1000
            + i128::from(span.get_microseconds())
            + i128::from(span.get_nanoseconds() / 1000);
        match interval_of(micros) {
            Value::Interval { micros, .. } => Value::Interval { months, days, micros },
            too_long => too_long,
        }
    }

    /// A span has one sign for all its parts.
    fn span_of(months: i32, days: i32, micros: i64) -> Option<Span> {
        let parts = [months.into(), days.into(), micros];
        if parts.iter().any(|&part| part < 0) && parts.iter().any(|&part| part > 0) {
            return None;
        }
        let seconds = micros / 1_000_000;
        let span = Span::new().try_years(months / 12).ok()?.try_months(months % 12).ok()?;
        let span = span.try_days(days).ok()?.try_hours(seconds / 3600).ok()?;
        let span = span.try_minutes(seconds / 60 % 60).ok()?.try_seconds(seconds % 60).ok()?;
        span.try_microseconds(micros % 1_000_000).ok()
    }

    to_value! {
        Date: |it| Value::Date((micros_from_epoch((*it).into()) / DAY_MICROS) as i32);
        Time: |it| Value::Time(it.duration_since(Time::midnight()).as_micros() as i64);
        DateTime: |it| Value::DateTime(micros_from_epoch(*it));
        Timestamp: |it| match system_time(it.as_microsecond()) {
            Some(time) => Value::Timestamp(time),
            None => Value::Text(it.to_string().into()),
        };
        SignedDuration: |it| interval_of(it.as_micros());
        Span: |it| span_value(it);
    }

    from_value! {
        Date: Value::Date(days) => after_epoch(micros_in(days, 0)?).map(DateTime::date);
        Time: Value::Time(micros @ 0..DAY_MICROS) => after_epoch(micros).map(DateTime::time);
        DateTime: Value::DateTime(micros) => after_epoch(micros);
        Timestamp: Value::Timestamp(it) => Timestamp::from_microsecond(unix_micros(it)?).ok();
        SignedDuration: Value::Interval { months: 0, days, micros } => {
            micros_in(days, micros).map(SignedDuration::from_micros)
        };
        Span: Value::Interval { months, days, micros } => span_of(months, days, micros);
    }
}
