//! Quantities as people read them, and other people's text made harmless.

use std::fmt::Write;

pub const KB: f64 = 1024.0;
pub const MB: f64 = 1024.0 * KB;
pub const GB: f64 = 1024.0 * MB;
const UNITS: [(&str, f64); 5] =
    [("TB", 1024.0 * GB), ("GB", GB), ("MB", MB), ("kB", KB), ("B", 1.0)];

pub fn size(bytes: f64) -> String {
    let (name, unit) = UNITS.into_iter().find(|unit| bytes.abs() >= unit.1).unwrap_or(UNITS[4]);
    format!("{} {name}", count(bytes / unit))
}

/// A size as a setting takes it, exactly.
pub fn exact_size(bytes: f64) -> String {
    let (name, unit) = UNITS.into_iter().find(|unit| bytes % unit.1 == 0.0).unwrap_or(UNITS[4]);
    format!("{}{name}", bytes / unit)
}

/// Reads `512MB`, `1.5 GB`, `4GiB` or `8g`.
pub fn parse_size(text: &str) -> Option<f64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic)?);
    let unit = unit.trim().to_ascii_lowercase().replace("ib", "b").replace('i', "b");
    let is_it =
        |name: &str| name.eq_ignore_ascii_case(&unit) || name[..1].eq_ignore_ascii_case(&unit);
    let (_, unit) = UNITS.into_iter().find(|(name, _)| is_it(name))?;
    Some((number.trim().parse::<f64>().ok()? * unit).floor())
}

/// With a decimal below ten, and with commas.
pub fn count(number: f64) -> String {
    if number.abs() < 9.95 {
        // Adding zero turns the negative zero of an empty sum into a plain one.
        return format!("{:.1}", number + 0.0).trim_end_matches(".0").to_owned();
    }
    let mut text = format!("{number:.0}");
    for at in (1 + usize::from(number < 0.0)..text.len().saturating_sub(2)).rev().step_by(3) {
        text.insert(at, ',');
    }
    text
}

/// A number with its noun, which takes an s unless there is one.
pub fn counted(number: f64, noun: &str) -> String {
    let number = count(number);
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

pub fn percent(share: f64) -> String {
    match share * 100.0 {
        // Nearly all is not all.
        near @ 95.0..100.0 => format!("{:.1}%", near.min(99.9)).replace(".0", ""),
        other => format!("{}%", count(other)),
    }
}

pub fn duration(seconds: f64) -> String {
    match seconds {
        ..120.0 => format!("{seconds:.0} s"),
        ..7200.0 => format!("{:.0} min", seconds / 60.0),
        _ => format!("{} h", count(seconds / 3600.0)),
    }
}

/// The time of day, from seconds since 1970.
pub fn time_of_day(seconds: f64) -> String {
    let minutes = seconds as u64 / 60;
    format!("{:02}:{:02} UTC", minutes / 60 % 24, minutes % 60)
}

/// The start of a statement, on one line.
pub fn excerpt(query: &str) -> String {
    let line = query.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(160) {
        Some((end, _)) => format!("{}...", &line[..end]),
        None => line,
    }
}

/// Whether a terminal or an editor would act on it: by ending the line, starting an escape
/// sequence, or reordering what follows.
pub fn is_active(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}')
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Spells such characters out, as JSON does.
pub fn inert(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        _ = if is_active(c) { write!(out, "\\u{:04x}", u32::from(c)) } else { out.write_char(c) };
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_read_well() {
        let counts = [-0.0, 0.25, 9.96, 999.0, 1000.0, -123_456.0, 1_234_567.0].map(count);
        assert_eq!(counts, ["0", "0.2", "10", "999", "1,000", "-123,456", "1,234,567"]);
        assert_eq!([0.0, 1536.0, 200.0 * MB].map(size), ["0 B", "1.5 kB", "200 MB"]);
        assert_eq!([1536.0 * MB, 2.0 * GB].map(exact_size), ["1536MB", "2GB"]);
        assert_eq!([0.004, 0.5, 0.99999, 1.0].map(percent), ["0.4%", "50%", "99.9%", "100%"]);
    }

    #[test]
    fn a_size_needs_a_unit() {
        for text in ["1536MB", "1.5 GB", "1.5GiB", "1.5Gi", "1536m"] {
            assert_eq!(parse_size(text), Some(1.5 * GB), "{text}");
        }
        for text in ["1536", "", "GB", "1 parsec", "1e3GB", "infGB"] {
            assert_eq!(parse_size(text), None, "{text}");
        }
    }
}
