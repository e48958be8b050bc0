//! Sending a statement's quoted literals as parameters.

use std::error::Error;

use postgres::types::private::BytesMut;
use postgres::types::{Format, IsNull, ToSql, Type, to_sql_checked};

/// A value of any type, in its text form.
#[derive(Debug, PartialEq)]
pub struct Parameter(String);

impl ToSql for Parameter {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn Error + Sync + Send>> {
        out.extend_from_slice(self.0.as_bytes());
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        Format::Text
    }

    to_sql_checked!();
}

/// Takes out the literals that have a cast. Those that are written alike become one parameter, so
/// that GROUP BY still finds its expressions.
pub fn extract(sql: &str) -> (String, Vec<Parameter>) {
    let (mut text, mut seen, mut parameters) = (String::new(), Vec::new(), Vec::new());
    let mut rest = sql;
    while let Some(start) = rest.find('\'') {
        text += &rest[..start];
        rest = &rest[start..];
        let mut end = 0;
        while rest[end..].starts_with('\'') {
            end += 2 + rest[end + 1..].find('\'').expect("quotes come in pairs");
        }
        let literal;
        (literal, rest) = rest.split_at(end);
        let Some(cast) = rest.strip_prefix("::") else {
            text += literal;
            continue;
        };
        let key = (literal, cast.split(|c: char| !c.is_alphanumeric() && c != '[').next());
        let index = seen.iter().position(|it| *it == key).unwrap_or_else(|| {
            seen.push(key);
            parameters.push(Parameter(literal[1..end - 1].replace("''", "'")));
            seen.len() - 1
        });
        text += &format!("${}", index + 1);
    }
    (text + rest, parameters)
}
