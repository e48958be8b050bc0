//! What a client writes: statements, values and COPY's files.

use std::fs;

use plimsoll_base::Result;
use plimsoll_engine::{Format, Param, Session};

use crate::client::{drain, run, tolerate};
use crate::rig::{with_rig, with_session};

/// Each with a value to start from.
const TYPES: [(&str, &str); 34] = [
    ("bool", "true"),
    ("int2", "-0x7f"),
    ("int4", "1_000"),
    ("int8", "9223372036854775807"),
    ("float4", "1.5e-7"),
    ("float8", "-Infinity"),
    ("numeric", "-123456789.000000001e20"),
    ("numeric(7,2)", "1.005"),
    ("text", "héllo"),
    ("char(4)", "ab "),
    ("name", "some name"),
    ("bytea", r"a\000\\"),
    ("uuid", "{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11}"),
    ("date", "January 8, 99 BC"),
    ("time", "04:05:06.789 PM"),
    ("timetz", "04:05:06-08:30"),
    ("timestamp", "2004-10-19T10:23:54.5"),
    ("timestamptz", "2004-10-19 10:23:54 America/New_York"),
    ("interval", "1 year -2 mons 3 days 04:05:06.5 ago"),
    ("interval", "P1Y2M3DT4H5M6.5S"),
    ("json", r#"{"a": [1, 2.5e3, "\u00e9\n", null]}"#),
    ("jsonb", r#"{"b": {"c": true}, "a": [-0.10, "\ud83d\ude00"]}"#),
    ("jsonpath", r#"strict $.a[*] ? (@.b > 1 && @ like_regex "^x").size()"#),
    ("inet", "::ffff:10.1.2.3/120"),
    ("cidr", "10.1.0.0/16"),
    ("point", "(1.5,-2)"),
    ("tid", "(4,2)"),
    ("pg_lsn", "16/B374D848"),
    ("pg_snapshot", "10:20:10,14,15"),
    ("regclass", "public.\"t\""),
    ("int4[]", "[0:1][2:3]={{1,2},{NULL,4}}"),
    ("text[]", r#"{"a,b",c\"d,""}"#),
    ("numeric[]", "{1.5,NaN}"),
    ("timestamptz[]", "{epoch,infinity}"),
];

/// Each with a file to start from.
const COPIES: [(&str, &[u8]); 5] = [
    ("format text", b"20\t\\N\ta\\tb\\x41\\101\n21\t2\t\n\\.\n"),
    ("format text, delimiter '|', null '', header, on_error ignore", b"h\r\n20||x\r\nbad|1|y\r\n"),
    ("format csv, header match", b"id,a,b\n20,,\"x,\"\"y\"\"\n z\"\n"),
    ("format csv, quote '''', escape '\\', force_null (a), default 'D'", b"20,'','it\\'s'\r21,D,D\r"),
    ("format binary", b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0\0\x03\0\0\0\x04\0\0\0\x14\xff\xff\xff\xff\0\0\0\x01x\xff\xff"),
];

pub fn sql(input: &[u8]) {
    let Ok(sql) = str::from_utf8(input) else { return };
    with_rig(|rig| {
        with_session(&rig.engine, |session| {
            tolerate(run(session, "begin", &[]).and_then(|()| run(session, sql, &[b"1\t2\n"])));
        });
    });
}

/// The statements of the golden scripts.
pub fn statements() -> Vec<Vec<u8>> {
    let list = |dir| fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let root = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/sql/scripts");
    let mut scripts: Vec<_> = list(root.into()).flat_map(list).collect::<Vec<std::path::PathBuf>>();
    scripts.sort();
    let mut samples = Vec::new();
    for script in scripts {
        for block in fs::read_to_string(script).unwrap().split("\n\n") {
            let source = block.split("\n----").next().unwrap_or_default().replace("\n  ", " ");
            let lines = source.lines().filter(|line| !line.starts_with(['#', '>', '?']));
            samples.extend(lines.filter(|line| line.len() < 600).map(|line| line.into()));
        }
    }
    samples
}

fn convert(session: &mut Session, ty: &str, value: Param<'_>, to: Format) -> Result<Vec<u8>> {
    session.prepare("", &format!("select $1::{ty}"), &[])?;
    session.bind("", "", [value].into_iter(), &[to])?;
    let reply = session.execute("", None)?;
    drain(session, reply, &[])
}

/// The first byte chooses the type, and whether the rest is text or binary.
pub fn value(input: &[u8]) {
    let Some((&choice, bytes)) = input.split_first() else { return };
    let (ty, _) = TYPES[usize::from(choice / 2) % TYPES.len()];
    let value = if choice % 2 == 0 { Param::Text(bytes) } else { Param::Binary(bytes) };
    with_rig(|rig| {
        with_session(&rig.engine, |session| {
            _ = tolerate(convert(session, ty, value, Format::Text))
                .and_then(|_| tolerate(convert(session, ty, value, Format::Binary)));
        });
    });
}

pub fn values() -> Vec<Vec<u8>> {
    let mut samples = Vec::new();
    with_rig(|rig| {
        with_session(&rig.engine, |session| {
            for ((ty, text), choice) in TYPES.into_iter().zip((0..).step_by(2)) {
                let binary = convert(session, ty, Param::Text(text.as_bytes()), Format::Binary);
                samples.push([&[choice], text.as_bytes()].concat());
                samples.push([vec![choice + 1], binary.expect(ty)].concat());
            }
        });
    });
    samples
}

/// The first byte chooses the options, and the second how the rest is cut into messages.
pub fn copy(input: &[u8]) {
    let [choice, size, file @ ..] = input else { return };
    let (options, _) = COPIES[usize::from(*choice) % COPIES.len()];
    let pieces: Vec<_> = file.chunks(usize::from(*size) + 1).collect();
    let sql = format!("begin; copy t (id, a, b) from stdin ({options})");
    with_rig(|rig| with_session(&rig.engine, |session| _ = tolerate(run(session, &sql, &pieces))));
}

pub fn files() -> Vec<Vec<u8>> {
    COPIES.iter().zip(0..).map(|((_, file), choice)| [&[choice, 6], *file].concat()).collect()
}
