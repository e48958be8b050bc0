//! The table that is imported into.

use plimsoll::Connection;

use crate::shell::stop::{Result, Stop};

const COLUMNS: &str = "SELECT a.attname, t.typname, t.typcategory::text, a.attnotnull,
        a.attgenerated <> '',
        a.attidentity <> '' OR coalesce(pg_get_expr(d.adbin, d.adrelid) LIKE 'nextval(%', false)
    FROM pg_catalog.pg_attribute a JOIN pg_catalog.pg_type t ON t.oid = a.atttypid
    LEFT JOIN pg_catalog.pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum
    WHERE a.attrelid = $1 AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum";

/// How a column's values may be written in a file.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Integer,
    Number,
    /// With or without a time.
    Date,
    /// Another type of which `NA` and its like cannot be values.
    Strict,
    Text,
    /// JSON, an enum or anything else that is taken as it is written.
    Other,
}

pub struct Column {
    pub name: String,
    pub kind: Kind,
    pub is_required: bool,
    /// It cannot be given a value.
    pub is_generated: bool,
    /// A sequence fills it, so a file that lacks it is not surprising.
    pub is_numbered: bool,
}

pub struct Table {
    /// As in SQL.
    pub name: String,
    pub columns: Vec<Column>,
}

/// A name less its case, spaces and punctuation.
fn letters(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase)
}

impl Table {
    pub fn look_up(connection: &mut Connection, name: &str) -> Result<Self> {
        let oid: Option<u32> =
            connection.query_one("SELECT to_regclass($1)::oid", &[&name], |row| row.get(0))?;
        let missing =
            || Stop::hinted(format_args!("table {name} does not exist"), "Create it first.");
        let rows = connection.query(COLUMNS, &[&oid.ok_or_else(missing)?])?;
        let columns = rows.map(|row| {
            let kind = match (row.get(1)?, row.get(2)?) {
                ("int2" | "int4" | "int8", _) => Kind::Integer,
                ("numeric" | "float4" | "float8", _) => Kind::Number,
                ("date" | "timestamp" | "timestamptz", _) => Kind::Date,
                ("uuid", _) | (_, "B" | "D" | "I" | "N" | "T") => Kind::Strict,
                (_, "S") => Kind::Text,
                _ => Kind::Other,
            };
            let (is_required, is_generated, is_numbered) = (row.get(3)?, row.get(4)?, row.get(5)?);
            Ok(Column { name: row.get(0)?, kind, is_required, is_generated, is_numbered })
        });
        Ok(Self { name: name.to_owned(), columns: columns.collect::<plimsoll::Result<_>>()? })
    }

    /// The columns that `heading` is most like the name of.
    pub fn named(&self, heading: &str) -> Vec<&Column> {
        let likenesses: [fn(&str, &str) -> bool; 3] = [
            |a, b| a == b,
            |a, b| {
                a.chars().flat_map(char::to_lowercase).eq(b.chars().flat_map(char::to_lowercase))
            },
            |a, b| letters(a).next().is_some() && letters(a).eq(letters(b)),
        ];
        let alike = |is_like: fn(&str, &str) -> bool| -> Vec<_> {
            self.columns.iter().filter(|column| is_like(&column.name, heading.trim())).collect()
        };
        likenesses.into_iter().map(alike).find(|found| !found.is_empty()).unwrap_or_default()
    }
}

pub fn list<'a>(columns: impl IntoIterator<Item = &'a Column>) -> String {
    columns.into_iter().map(|column| &*column.name).collect::<Vec<_>>().join(", ")
}
