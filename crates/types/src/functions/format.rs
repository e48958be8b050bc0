//! Putting values of any type into text: `concat`, `format` and quoting.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_memory::Buffer;

use super::scalar;
use crate::errors::{invalid_parameter, range_error};
use crate::text::char_count;
use crate::{Call, Datum, Function, Type, Typmod, output};

pub(super) static FUNCTIONS: &[Function] = &[
    scalar!("concat"(ANY) -> TEXT, |call, args| concat(call, args, 0, b""))
        .variadic()
        .lenient()
        .stable(),
    scalar!("concat_ws"(TEXT, ANY) -> TEXT, |call, args| match args[0] {
        Datum::Null => Ok(Datum::Null),
        separator => concat(call, args, 1, separator.bytes()),
    })
    .variadic()
    .lenient()
    .stable(),
    scalar!("format"(TEXT, ANY) -> TEXT, format).variadic().optional(1).lenient().stable(),
    scalar!("quote_ident"(TEXT) -> TEXT, |call, args| quoted(call, args[0], write_identifier)),
    scalar!("quote_literal"(TEXT) -> TEXT, quote_literal),
    scalar!("quote_literal"(ANYELEMENT) -> TEXT, quote_literal).stable(),
    scalar!("quote_nullable"(TEXT) -> TEXT, quote_literal).lenient(),
    scalar!("quote_nullable"(ANYELEMENT) -> TEXT, quote_literal).lenient().stable(),
    scalar!("pg_typeof"(ANY) -> REGTYPE, |call, _| Ok(call.arg_types[0].oid().into()))
        .lenient()
        .stable(),
];

/// The keywords that cannot stand as a name everywhere.
const KEYWORDS: &str = "\
    all analyse analyze and any array as asc asymmetric authorization between bigint binary bit \
    boolean both case cast char character check coalesce collate collation column concurrently \
    constraint create cross current_catalog current_date current_role current_schema \
    current_time current_timestamp current_user dec decimal default deferrable desc distinct do \
    else end except exists extract false fetch float for foreign freeze from full grant \
    greatest group grouping having ilike in initially inner inout int integer intersect \
    interval into is isnull join json json_array json_arrayagg json_exists json_object \
    json_objectagg json_query json_scalar json_serialize json_table json_value lateral leading \
    least left like limit localtime localtimestamp merge_action national natural nchar none \
    normalize not notnull null nullif numeric offset on only or order out outer overlaps \
    overlay placing position precision primary real references returning right row select \
    session_user setof similar smallint some substring symmetric system_user table tablesample \
    then time timestamp to trailing treat trim true union unique user using values varchar \
    variadic verbose when where window with xmlattributes xmlconcat xmlelement xmlexists \
    xmlforest xmlnamespaces xmlparse xmlpi xmlroot xmlserialize xmltable";

fn concat<'a>(
    call: &Call<'a>,
    args: &[Datum<'a>],
    first: usize,
    separator: &[u8],
) -> Result<Datum<'a>> {
    let mut out = call.buffer();
    for (written, at) in (first..args.len()).filter(|&at| !args[at].is_null()).enumerate() {
        out.extend_from_slice(if written > 0 { separator } else { b"" })?;
        output(call.context, call.arg_types[at], args[at], &mut out)?;
    }
    call.bytes(&out)
}

/// Writes `text` between two `quote`s, with each of `doubled` twice.
fn write_quoted(text: &[u8], quote: u8, doubled: &[u8], out: &mut Buffer) -> Result<()> {
    out.push(quote)?;
    text.iter().try_for_each(|byte| {
        out.extend_from_slice(&[*byte; 2][..1 + usize::from(doubled.contains(byte))])
    })?;
    out.push(quote)
}

fn write_identifier(name: &[u8], out: &mut Buffer) -> Result<()> {
    let plain = matches!(name, [b'a'..=b'z' | b'_', ..])
        && name.iter().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        && !KEYWORDS.split(' ').any(|keyword| keyword.as_bytes() == name);
    if plain { out.extend_from_slice(name) } else { write_quoted(name, b'"', b"\"", out) }
}

fn write_literal(text: &[u8], out: &mut Buffer) -> Result<()> {
    if text.contains(&b'\\') {
        out.push(b'E')?;
    }
    write_quoted(text, b'\'', b"'\\", out)
}

fn quoted<'a>(
    call: &Call<'a>,
    text: Datum<'_>,
    write: fn(&[u8], &mut Buffer) -> Result<()>,
) -> Result<Datum<'a>> {
    let mut out = call.buffer();
    write(text.bytes(), &mut out)?;
    call.bytes(&out)
}

fn quote_literal<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    match crate::cast(call, call.arg_types[0], Type::TEXT, args[0])? {
        Datum::Null => Ok("NULL".into()),
        text => quoted(call, text, write_literal),
    }
}

/// What is left of a format string, and the argument that comes next.
struct Template<'t> {
    rest: &'t str,
    next: usize,
    arguments: usize,
}

const PERCENT_HINT: &str = "For a single \"%\" use \"%%\".";

impl Template<'_> {
    fn eat(&mut self, mark: char) -> bool {
        self.rest.strip_prefix(mark).map(|rest| self.rest = rest).is_some()
    }

    fn number(&mut self) -> Result<Option<i64>> {
        let (digits, rest) =
            self.rest.split_at(self.rest.bytes().take_while(u8::is_ascii_digit).count());
        self.rest = rest;
        let parsed = (!digits.is_empty()).then(|| digits.parse::<i32>().map(i64::from));
        parsed.transpose().map_err(|_| range_error("number is out of range"))
    }

    /// A number that is followed by `$`.
    fn position(&mut self) -> Result<Option<usize>> {
        let before = self.rest;
        match self.number()? {
            Some(0) if self.eat('$') => Err(invalid_parameter(
                "format specifies argument 0, but arguments are numbered from 1",
            )),
            Some(position) if self.eat('$') => Ok(Some(position as usize)),
            _ => {
                self.rest = before;
                Ok(None)
            }
        }
    }

    fn argument(&mut self, position: Option<usize>) -> Result<usize> {
        self.next = position.unwrap_or(self.next) + 1;
        if self.next > self.arguments {
            Err(invalid_parameter("too few arguments for format()"))
        } else {
            Ok(self.next - 1)
        }
    }
}

fn format<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    if args[0].is_null() {
        return Ok(Datum::Null);
    }
    let mut template = Template { rest: args[0].str(), next: 1, arguments: args.len() };
    let (mut out, text) =
        (call.buffer(), |at: usize| crate::to_text(call, call.arg_types[at], args[at]));
    while let Some((literal, rest)) = template.rest.split_once('%') {
        out.extend_from_slice(literal.as_bytes())?;
        template.rest = rest;
        if template.eat('%') {
            out.push(b'%')?;
            continue;
        }
        let (position, mut left) = (template.position()?, false);
        while template.eat('-') {
            left = true;
        }
        let width = if template.eat('*') {
            let at = template.position()?;
            if template.rest.starts_with(|c: char| c.is_ascii_digit()) {
                return Err(invalid_parameter("width argument position must be ended by \"$\""));
            }
            match text(template.argument(at)?)? {
                Datum::Null => 0,
                width => crate::input(call, Type::INT4, Typmod::NONE, width.str())?.int(),
            }
        } else {
            template.number()?.unwrap_or(0)
        };
        let kind = match template.rest.chars().next() {
            Some(kind @ ('s' | 'I' | 'L')) => kind,
            Some(other) => {
                return Err(invalid_parameter(format!(
                    "unrecognized format() type specifier \"{other}\""
                ))
                .hint(PERCENT_HINT));
            }
            None => {
                return Err(
                    invalid_parameter("unterminated format() type specifier").hint(PERCENT_HINT)
                );
            }
        };
        template.eat(kind);
        let start = out.len();
        match (kind, text(template.argument(position)?)?) {
            ('I', Datum::Null) => {
                let message = "null values cannot be formatted as an SQL identifier";
                return Err(Error::new(SqlState::NULL_VALUE_NOT_ALLOWED, message));
            }
            ('L', Datum::Null) => out.extend_from_slice(b"NULL")?,
            ('I', value) => write_identifier(value.bytes(), &mut out)?,
            ('L', value) => write_literal(value.bytes(), &mut out)?,
            (_, value) => out.extend_from_slice(value.bytes())?,
        }
        let padding = (width.unsigned_abs() as usize).saturating_sub(char_count(&out[start..]));
        out.resize(out.len() + padding, b' ')?;
        if !left && width > 0 {
            out[start..].rotate_right(padding);
        }
    }
    out.extend_from_slice(template.rest.as_bytes())?;
    call.bytes(&out)
}
