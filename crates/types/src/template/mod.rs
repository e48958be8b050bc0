//! The templates of `to_char`, `to_date` and `to_timestamp`, in English and the C locale.

pub(crate) mod number;
mod patterns;
pub(crate) mod read;
pub(crate) mod to_number;
pub(crate) mod write;

/// One character of a template that stands for itself.
fn take_literal(rest: &mut &str, quoted: &mut bool) -> Option<char> {
    let mut chars = rest.chars();
    let literal = match chars.next()? {
        '"' => {
            *quoted = !*quoted;
            None
        }
        '\\' if *quoted || chars.as_str().starts_with('"') => chars.next().or(Some('\\')),
        other => Some(other),
    };
    *rest = chars.as_str();
    literal
}

/// Takes `word` from the start of `rest`, if it is there wholly in upper or in lower case.
fn eat(rest: &mut &str, word: &str) -> bool {
    let lower = || word.bytes().map(|byte| byte.to_ascii_lowercase());
    let found = rest
        .split_at_checked(word.len())
        .filter(|(start, _)| *start == word || start.bytes().eq(lower()));
    found.map(|(_, after)| *rest = after).is_some()
}

fn ordinal_suffix(digits: &[u8], upper: bool) -> &'static str {
    let suffixes = match digits {
        [.., b'1', _] => ["th", "TH"],
        [.., b'1'] => ["st", "ST"],
        [.., b'2'] => ["nd", "ND"],
        [.., b'3'] => ["rd", "RD"],
        _ => ["th", "TH"],
    };
    suffixes[usize::from(upper)]
}

fn roman(mut number: i64) -> String {
    let numerals = "M CM D CD C XC L XL X IX V IV I".split(' ');
    let values = [1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1];
    let take = |(numeral, value): (&str, i64)| {
        let count = number / value;
        number %= value;
        numeral.repeat(count as usize)
    };
    numerals.zip(values).map(take).collect()
}
