//! Numbers as spreadsheets and accountants write them.

/// The decimal mark. The other of the two may separate thousands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mark {
    Point,
    Comma,
}

const CURRENCIES: [char; 6] = ['$', '€', '£', '¥', '₹', '₩'];
const OTHER_SEPARATORS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

/// A number taken apart as far as it can be without knowing its decimal mark.
pub struct Number {
    is_negative: bool,
    pub currency: Option<char>,
    digits: String,
    exponent: String,
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether `text` is a whole number that PostgreSQL reads as it is.
pub fn is_plain(text: &str) -> bool {
    is_digits(text.strip_prefix('-').unwrap_or(text))
}

/// The digits of a whole part. Its groups are threes, or twos before the last as in India.
fn ungrouped(whole: &str, separator: char) -> Option<String> {
    let groups: Vec<_> = whole.split(|c| c == separator || OTHER_SEPARATORS.contains(&c)).collect();
    let is_regular = match &groups[..] {
        [first, middle @ .., last] => {
            (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && [2, 3].iter().any(|&len| middle.iter().all(|group| group.len() == len))
                && last.len() == 3
        }
        _ => true,
    };
    Some(groups.concat()).filter(|digits| is_regular && is_digits(digits))
}

impl Number {
    pub fn parse(text: &str) -> Option<Self> {
        /// Nobody puts separators in a longer one.
        const MAX_BYTES: usize = 200;
        let narrow = |c| match c {
            '−' | '–' => '-',
            '！'..='～' => char::from_u32(u32::from(c) - 0xfee0).unwrap_or(c),
            _ => c,
        };
        let text: String =
            Some(text).filter(|it| it.len() <= MAX_BYTES)?.chars().map(narrow).collect();
        let is_body = |c: char| c.is_ascii_digit() || matches!(c, '.' | ',');
        let (start, end) = (text.find(is_body)?, text.rfind(is_body)? + 1);
        let mut currencies = text.chars().filter(|c| CURRENCIES.contains(c));
        let currency = currencies.next();
        let signs =
            |part: &str| part.replace(|c: char| c.is_whitespace() || Some(c) == currency, "");
        let is_negative = match (&*signs(&text[..start]), &*signs(&text[end..])) {
            _ if currencies.next().is_some() => return None,
            ("" | "+", "") => false,
            ("-", "") | ("", "-") | ("(", ")") => true,
            _ => return None,
        };
        let body = &text[start..end];
        let (digits, exponent) = body.split_at(body.find(['e', 'E']).unwrap_or(body.len()));
        Some(Self {
            is_negative,
            currency,
            digits: digits.to_owned(),
            exponent: exponent.to_owned(),
        })
    }

    /// The number as PostgreSQL writes it, if it is one with this decimal mark.
    pub fn read(&self, mark: Mark) -> Option<String> {
        let (point, separator) = if mark == Mark::Point { ('.', ',') } else { (',', '.') };
        let (whole, fraction) = self.digits.split_once(point).unwrap_or((&self.digits, ""));
        // The digits before an exponent are never grouped.
        let whole =
            ungrouped(whole, separator).filter(|it| self.exponent.is_empty() || it == whole)?;
        if !is_digits(fraction) || whole.len() + fraction.len() == 0 {
            return None;
        }
        let sign = if self.is_negative { "-" } else { "" };
        let point = if fraction.is_empty() { "" } else { "." };
        Some(format!("{sign}{whole}{point}{fraction}{}", self.exponent))
    }
}

/// Takes off a fraction that is all zeroes, for a column of integers.
pub fn make_whole(number: &mut String) {
    if let Some((whole, fraction)) = number.split_once('.')
        && fraction.bytes().all(|digit| digit == b'0')
    {
        number.truncate(whole.len());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_mark_gives_its_own_reading_or_none() {
        for (text, with_point, with_comma) in [
            ("1,234", "1234", "1.234"),
            ("0,234", "", "0.234"),
            ("12,5", "", "12.5"),
            ("1.234.567", "", "1234567"),
            ("1,23,456.70", "123456.70", ""),
            ("1\u{a0}234,5 €", "", "1234.5"),
            ("($1,200.00)", "-1200.00", ""),
            ("１２.5-", "-12.5", ""),
            ("−1.234E+5", "-1.234E+5", ""),
            ("1 2", "", ""),
            ("12%", "", ""),
            ("12 kg", "", ""),
            ("--1", "", ""),
            (".", "", ""),
        ] {
            let read = |mark| Number::parse(text).and_then(|it| it.read(mark)).unwrap_or_default();
            assert_eq!([read(Mark::Point), read(Mark::Comma)], [with_point, with_comma], "{text}");
        }
    }
}
