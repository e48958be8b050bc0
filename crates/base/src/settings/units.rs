//! Numbers with units of memory and time: `64MB`, `1.5s`.

/// The unit in which a setting counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Count,
    Kilobytes,
    Pages,
    Megabytes,
    Milliseconds,
    Seconds,
}

/// Suffixes and their sizes in the smallest one, largest first.
type Scale = &'static [(&'static str, i64)];

const MEMORY: Scale =
    &[("TB", 1 << 40), ("GB", 1 << 30), ("MB", 1 << 20), ("kB", 1 << 10), ("B", 1)];
const TIME: Scale = &[
    ("d", 86_400_000_000),
    ("h", 3_600_000_000),
    ("min", 60_000_000),
    ("s", 1_000_000),
    ("ms", 1_000),
    ("us", 1),
];

/// Why a text is not a number, with the hint to give.
pub(super) struct Malformed(pub Option<&'static str>);

impl Unit {
    /// The `unit` column of `pg_settings`.
    pub fn name(self) -> Option<&'static str> {
        match self {
            Self::Count => None,
            Self::Kilobytes => Some("kB"),
            Self::Pages => Some("8kB"),
            Self::Megabytes => Some("MB"),
            Self::Milliseconds => Some("ms"),
            Self::Seconds => Some("s"),
        }
    }

    /// The suffixes that apply, and the unit's size in bytes or microseconds.
    pub(super) fn scale(self) -> (Scale, i64) {
        match self {
            Self::Count => (&[], 1),
            Self::Kilobytes => (MEMORY, 1 << 10),
            Self::Pages => (MEMORY, crate::PAGE_SIZE as i64),
            Self::Megabytes => (MEMORY, 1 << 20),
            Self::Milliseconds => (TIME, 1_000),
            Self::Seconds => (TIME, 1_000_000),
        }
    }

    fn hint(self) -> Option<&'static str> {
        match self {
            Self::Count => None,
            Self::Kilobytes | Self::Pages | Self::Megabytes => {
                Some(r#"Valid units for this parameter are "B", "kB", "MB", "GB", and "TB"."#)
            }
            Self::Milliseconds | Self::Seconds => {
                Some(r#"Valid units for this parameter are "us", "ms", "s", "min", "h", and "d"."#)
            }
        }
    }

    /// A number of these units, from a text that may name another.
    pub fn read(self, text: &str) -> Option<i64> {
        self.parse(text).ok()
    }

    pub(super) fn parse(self, text: &str) -> Result<i64, Malformed> {
        let (mut number, suffix) = split_number(text.trim()).ok_or(Malformed(None))?;
        if !suffix.is_empty() {
            let (scale, size) = self.scale();
            let found = scale.iter().position(|(name, _)| *name == suffix);
            let index = found.ok_or(Malformed(self.hint()))?;
            number *= scale[index].1 as f64;
            // A fraction of one unit is a whole number of the next smaller.
            if let Some(&(_, smaller)) = scale.get(index + 1) {
                number = (number / smaller as f64).round_ties_even() * smaller as f64;
            }
            number /= size as f64;
        }
        let rounded = number.round_ties_even();
        if !(f64::from(i32::MIN)..=f64::from(i32::MAX)).contains(&rounded) {
            return Err(Malformed(Some("Value exceeds integer range.")));
        }
        Ok(rounded as i64)
    }

    /// Writes `value` in the largest unit that divides it.
    pub(super) fn show(self, value: i64) -> String {
        let (scale, size) = self.scale();
        let amount = value * size;
        match scale.iter().find(|(_, each)| value > 0 && amount % each == 0) {
            Some((suffix, each)) => format!("{}{suffix}", amount / each),
            None => value.to_string(),
        }
    }
}

/// Reads the longest prefix that C's `strtol` or `strtod` would, and returns what follows it.
fn split_number(text: &str) -> Option<(f64, &str)> {
    let (sign, unsigned) = match text.strip_prefix('-') {
        Some(rest) => (-1.0, rest),
        None => (1.0, text.strip_prefix('+').unwrap_or(text)),
    };
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    let (whole, rest) =
        digits.split_at(digits.find(|c: char| !c.is_digit(radix)).unwrap_or(digits.len()));
    if let Ok(whole) = i64::from_str_radix(whole, radix)
        && !rest.starts_with(['.', 'e', 'E'])
    {
        return Some((sign * whole as f64, rest.trim_start()));
    }
    let end = unsigned.find(|c: char| !c.is_ascii_digit() && !".eE+-".contains(c));
    let (number, rest) = unsigned.split_at(end.unwrap_or(unsigned.len()));
    let number: f64 = number.parse().ok().filter(|_| !number.starts_with(['+', '-']))?;
    Some((sign * number, rest.trim_start()))
}

/// Writes a real number as C's `%g` does.
pub(super) fn show_real(value: f64) -> String {
    let scientific = format!("{value:.5e}");
    let Some((mantissa, exponent)) = scientific.split_once('e') else { return scientific };
    let exponent: i32 = exponent.parse().unwrap_or_default();
    let trim = |digits: &str| match digits.contains('.') {
        true => digits.trim_end_matches('0').trim_end_matches('.').to_owned(),
        false => digits.to_owned(),
    };
    if (-4..6).contains(&exponent) {
        trim(&format!("{value:.*}", (5 - exponent) as usize))
    } else {
        format!("{}e{exponent:+03}", trim(mantissa))
    }
}
