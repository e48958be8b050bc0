//! Dates whose meaning depends on who wrote them. All others are left to the database.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    Dmy,
    Mdy,
    Ymd,
}

const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

#[derive(Clone, Copy)]
enum Part {
    Number(u32),
    Month(u32),
}

/// Three parts that do not start with a year in full, and whatever follows them.
pub struct Date<'a> {
    parts: [Part; 3],
    pub has_century: bool,
    /// Nobody puts the month first and then a dot.
    pub is_dotted: bool,
    rest: &'a str,
}

/// Whether `text` is a number, other than one like 20240131, such as a spreadsheet counts days in.
pub fn is_serial(text: &str) -> bool {
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let (whole, fraction) = text.split_once(['.', ',']).unwrap_or((text, ""));
    is_digits(whole) && is_digits(fraction) && whole.len() != 8
}

impl<'a> Date<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let (mut rest, mut parts, mut len) = (text, [Part::Number(0); 3], 0);
        for (index, part) in parts.iter_mut().enumerate() {
            if index > 0 {
                rest = rest.strip_prefix(['/', '.', '-', ' ', ','])?.trim_start();
            }
            let is_number = rest.starts_with(|c: char| c.is_ascii_digit());
            let belongs = if is_number { char::is_ascii_digit } else { char::is_ascii_alphabetic };
            len = rest.find(|c| !belongs(&c)).unwrap_or(rest.len());
            *part = match len {
                1 | 2 if is_number => Part::Number(rest[..len].parse().ok()?),
                4 if is_number && index == 2 => Part::Number(rest[..len].parse().ok()?),
                3.. if !is_number => {
                    let month = MONTHS.iter().position(|it| it.eq_ignore_ascii_case(&rest[..3]))?;
                    Part::Month(month as u32 + 1)
                }
                _ => return None,
            };
            rest = &rest[len..];
        }
        let is_dotted = text.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with('.');
        let is_named = parts.iter().any(|part| matches!(part, Part::Month(_)));
        let has_century = len == 4;
        let is_plain = is_named && (has_century || rest.starts_with(':'));
        (!is_plain).then_some(Self { parts, has_century, is_dotted, rest })
    }

    /// The date in ISO's order, if it can be one in `order`. As in PostgreSQL, a year of two digits
    /// is from 1970 to 2069.
    pub fn read(&self, order: Order) -> Option<String> {
        let [a, b, c] = self.parts;
        let (year, month, day) = match order {
            Order::Dmy => (c, b, a),
            Order::Mdy => (c, a, b),
            Order::Ymd if self.has_century => return None,
            Order::Ymd => (a, b, c),
        };
        let (Part::Number(year), Part::Number(month) | Part::Month(month), Part::Number(day)) =
            (year, month, day)
        else {
            return None;
        };
        let year = if self.has_century { year } else { 1970 + (year + 30) % 100 };
        ((1..=12).contains(&month) && (1..=31).contains(&day))
            .then(|| format!("{year:04}-{month:02}-{day:02}{}", self.rest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_order_gives_its_own_reading_or_none() {
        for (text, day_first, month_first) in [
            ("1/2/2024 1:05 PM", "2024-02-01 1:05 PM", "2024-01-02 1:05 PM"),
            ("31.01.2024", "2024-01-31", ""),
            ("12-25-69", "", "2069-12-25"),
            ("5-Jan-70", "1970-01-05", ""),
        ] {
            let read = |order| Date::parse(text).unwrap().read(order).unwrap_or_default();
            assert_eq!([read(Order::Dmy), read(Order::Mdy)], [day_first, month_first]);
        }
        for plain in ["2024-01-02", "2024/01/02", "5 Jan 2024", "January 5, 2024", "infinity"] {
            assert!(Date::parse(plain).is_none() && !is_serial(plain), "{plain}");
        }
    }
}
