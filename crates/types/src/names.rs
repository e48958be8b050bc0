//! Types by name, and their modifiers as SQL writes them.

use plimsoll_base::{Error, Result, SqlState};

use crate::errors::invalid_parameter;
use crate::{Type, Typmod, absent};

/// The bits by which an interval's modifier names its fields, as in PostgreSQL.
pub mod interval_field {
    pub const MONTH: i32 = 1 << 1;
    pub const YEAR: i32 = 1 << 2;
    pub const DAY: i32 = 1 << 3;
    pub const HOUR: i32 = 1 << 10;
    pub const MINUTE: i32 = 1 << 11;
    pub const SECOND: i32 = 1 << 12;
    pub const ALL: i32 = 0x7FFF;
}

const INTERVAL_FIELDS: [(i32, &str); 6] = {
    use interval_field::*;
    [
        (YEAR, "year"),
        (MONTH, "month"),
        (DAY, "day"),
        (HOUR, "hour"),
        (MINUTE, "minute"),
        (SECOND, "second"),
    ]
};
const ANY_PRECISION: i32 = 0xFFFF;
const MAX_LENGTH: i32 = 10_485_760;

/// The type that the catalog calls `name`, such as `int4`, `bpchar` or `_text`.
/// One of PostgreSQL's that plimsoll lacks is an error.
pub fn lookup_type(name: &str) -> Result<Option<Type>> {
    match Type::all().find(|ty| ty.name() == name) {
        None if absent::is_type(name.strip_prefix('_').unwrap_or(name)) => {
            Err(Error::unsupported(format_args!("type {name}")))
        }
        found => Ok(found),
    }
}

/// Packs what follows a type's name in parentheses. For an interval that is a set of
/// [`interval_field`] bits, and then the precision if one was given.
pub fn make_typmod(ty: Type, numbers: &[i32]) -> Result<Typmod> {
    let ty = ty.element().unwrap_or(ty);
    let precision = |digits: i32| match digits {
        0.. => Ok(digits.min(6)),
        _ => {
            let name = ty.name().trim_end_matches("tz").to_uppercase();
            let zone =
                if matches!(ty, Type::TIMESTAMPTZ | Type::TIMETZ) { " WITH TIME ZONE" } else { "" };
            Err(invalid_parameter(format!("{name}({digits}){zone} precision must not be negative")))
        }
    };
    match (ty, numbers) {
        (_, []) | (Type::INTERVAL, [interval_field::ALL]) => Ok(Typmod::NONE),
        (Type::BPCHAR | Type::VARCHAR | Type::BIT | Type::VARBIT, &[length]) => {
            let name = if ty == Type::BPCHAR { "char" } else { ty.name() };
            let most = if ty.is_collatable() { MAX_LENGTH } else { 8 * MAX_LENGTH };
            match length {
                ..1 => Err(invalid_parameter(format!("length for type {name} must be at least 1"))),
                _ if length > most => {
                    Err(invalid_parameter(format!("length for type {name} cannot exceed {most}")))
                }
                _ if ty.is_collatable() => Ok(Typmod::of_length(length)),
                _ => Ok(Typmod(length)),
            }
        }
        (Type::NUMERIC, &[precision]) => make_typmod(ty, &[precision, 0]),
        (Type::NUMERIC, &[precision, scale]) => match (precision, scale) {
            (1..=1000, -1000..=1000) => Ok(Typmod::of_length(precision << 16 | scale & 0x7FF)),
            (1..=1000, _) => Err(invalid_parameter(format!(
                "NUMERIC scale {scale} must be between -1000 and 1000"
            ))),
            _ => Err(invalid_parameter(format!(
                "NUMERIC precision {precision} must be between 1 and 1000"
            ))),
        },
        (Type::NUMERIC, _) => Err(invalid_parameter("invalid NUMERIC type modifier")),
        (Type::TIME | Type::TIMETZ | Type::TIMESTAMP | Type::TIMESTAMPTZ, &[digits]) => {
            precision(digits).map(Typmod)
        }
        (Type::INTERVAL, &[fields @ 1..=interval_field::ALL]) => {
            Ok(Typmod(fields << 16 | ANY_PRECISION))
        }
        (Type::INTERVAL, &[fields @ 1..=interval_field::ALL, digits]) => {
            Ok(Typmod(fields << 16 | precision(digits)?))
        }
        _ if takes_typmod(ty) => Err(invalid_parameter("invalid type modifier")),
        _ => {
            let name = if ty.is_user() { ty.to_string() } else { ty.name().into() };
            let message = format!("type modifier is not allowed for type \"{name}\"");
            Err(Error::new(SqlState::SYNTAX_ERROR, message))
        }
    }
}

pub(crate) fn takes_typmod(ty: Type) -> bool {
    use Type as T;
    let ty = ty.element().unwrap_or(ty);
    matches!(
        ty,
        T::BPCHAR
            | T::VARCHAR
            | T::NUMERIC
            | T::BIT
            | T::VARBIT
            | T::TIME
            | T::TIMETZ
            | T::TIMESTAMP
            | T::TIMESTAMPTZ
            | T::INTERVAL
    )
}

/// The [`interval_field`] bits of an interval's modifier, and its precision.
pub(crate) fn interval_typmod(typmod: Typmod) -> (i32, Option<i32>) {
    let precision = typmod.0 & ANY_PRECISION;
    (typmod.0 >> 16 & interval_field::ALL, (precision != ANY_PRECISION).then_some(precision))
}

/// The SQL function `format_type`. With `Some(Typmod::NONE)`, `char` of any length is `bpchar`.
pub fn format_type(ty: Type, typmod: Option<Typmod>) -> String {
    if let (None, Some(element)) = (ty.scalar_kind(), ty.element()) {
        return format_type(element, typmod) + "[]";
    }
    let Some(typmod) = typmod else { return ty.to_string() };
    match (ty, typmod.length(), typmod.precision_and_scale()) {
        (Type::BPCHAR, ..) if typmod.is_none() => "bpchar".into(),
        (Type::BIT, ..) if typmod.is_none() => "\"bit\"".into(),
        _ if typmod.is_none() => ty.to_string(),
        (Type::BIT | Type::VARBIT, ..) => format!("{ty}({})", typmod.0),
        (Type::BPCHAR | Type::VARCHAR, Some(length), _) => format!("{ty}({length})"),
        (Type::NUMERIC, _, Some((precision, scale))) => format!("numeric({precision},{scale})"),
        (Type::TIME | Type::TIMETZ | Type::TIMESTAMP | Type::TIMESTAMPTZ, ..) => {
            ty.to_string().replacen(' ', &format!("({}) ", typmod.0), 1)
        }
        (Type::INTERVAL, ..) => {
            let (fields, precision) = interval_typmod(typmod);
            let mut named = INTERVAL_FIELDS.iter().filter(|(bit, _)| fields & bit != 0);
            let range = match (named.next(), named.next_back()) {
                (Some(first), Some(last)) if fields != interval_field::ALL => {
                    format!(" {} to {}", first.1, last.1)
                }
                (Some(only), None) => format!(" {}", only.1),
                _ => String::new(),
            };
            format!(
                "interval{range}{}",
                precision.map_or(String::new(), |digits| format!("({digits})"))
            )
        }
        _ => ty.to_string(),
    }
}
