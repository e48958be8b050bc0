//! Converting text between UTF-8, in which it is stored, and the encodings of files.
//!
//! Each encoding here writes ASCII as ASCII, and uses those bytes for nothing else. So delimiters
//! and line ends can be found before the text is converted.

mod tables;

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_memory::Arena;
use tables::SINGLE_BYTE;

use crate::check_utf8;
use crate::errors::clip;

/// Under both, bytes are taken as they are.
const UNCONVERTED: &[Entry] = &[(0, "SQL_ASCII", "", ""), (6, "UTF8", "unicode", "")];
/// These have names and numbers, and no conversion.
const MULTI_BYTE: &[Entry] = &[
    (1, "EUC_JP", "", ""),
    (2, "EUC_CN", "", ""),
    (3, "EUC_KR", "", ""),
    (4, "EUC_TW", "", ""),
    (5, "EUC_JIS_2004", "", ""),
    (7, "MULE_INTERNAL", "", ""),
    (35, "SJIS", "shiftjis", ""),
    (36, "BIG5", "win950", ""),
    (37, "GBK", "win936", ""),
    (38, "UHC", "win949", ""),
    (39, "GB18030", "", ""),
    (40, "JOHAB", "", ""),
    (41, "SHIFT_JIS_2004", "", ""),
];

type Entry = (i32, &'static str, &'static str, &'static str);

fn entries() -> impl Iterator<Item = &'static Entry> {
    [UNCONVERTED, SINGLE_BYTE, MULTI_BYTE].into_iter().flatten()
}

/// Case and punctuation do not count in a name.
fn entry(name: &str) -> Option<&'static Entry> {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        name.bytes().filter(u8::is_ascii_alphanumeric).map(|byte| byte.to_ascii_lowercase())
    }
    let name = clip(name);
    let is_named = |known: &str| !known.is_empty() && letters(known).eq(letters(name));
    entries().find(|it| is_named(it.1) || is_named(it.2))
}

pub struct Encoding {
    name: &'static str,
    /// The code points of the bytes from 0x80 up, or `None` if there is nothing to convert.
    upper: Option<Box<[u16; 128]>>,
}

impl Encoding {
    /// `None` if PostgreSQL has no such encoding either.
    pub fn named(name: &str) -> Result<Option<Self>> {
        let Some(entry @ &(_, name, _, points)) = entry(name) else { return Ok(None) };
        if MULTI_BYTE.contains(entry) {
            return Err(Error::unsupported(format_args!("the encoding {name}")));
        }
        let hex = |digits| u16::from_str_radix(digits, 16).expect("the tables are hexadecimal");
        let upper = (!points.is_empty()).then(|| {
            let runs = points.split(' ').map(|run| run.split_once('-').unwrap_or((run, run)));
            let mut points = runs.flat_map(|(first, last)| hex(first)..=hex(last));
            Box::new(std::array::from_fn(|_| points.next().expect("each table is complete")))
        });
        Ok(Some(Self { name, upper }))
    }

    pub fn number_of(name: &str) -> Option<i32> {
        entry(name).map(|it| it.0)
    }

    pub fn name_of(number: i64) -> Option<&'static str> {
        entries().find(|it| i64::from(it.0) == number).map(|it| it.1)
    }

    pub fn converts(&self) -> bool {
        self.upper.is_some()
    }

    pub fn decode<'a>(&self, arena: &'a Arena, bytes: &'a [u8]) -> Result<&'a str> {
        let Some(upper) = &self.upper else { return check_utf8(bytes) };
        let character = |byte: u8| match byte {
            0 => Err(Error::new(
                SqlState::CHARACTER_NOT_IN_REPERTOIRE,
                format!("invalid byte sequence for encoding \"{}\": 0x00", self.name),
            )),
            1..0x80 => Ok(char::from(byte)),
            _ => (char::from_u32(upper[usize::from(byte - 0x80)].into()))
                .filter(|&character| character != '\0')
                .ok_or_else(|| untranslatable(&[byte], self.name, "UTF8")),
        };
        let len = bytes.iter().map(|&byte| Ok(character(byte)?.len_utf8())).sum::<Result<_>>()?;
        let text = arena.filled(len, 0u8)?;
        let mut at = 0;
        for &byte in bytes {
            at += character(byte)?.encode_utf8(&mut text[at..]).len();
        }
        check_utf8(text)
    }

    /// Converts UTF-8 where it lies, and returns its new length.
    pub fn encode(&self, text: &mut [u8]) -> Result<usize> {
        let Some(upper) = &self.upper else { return Ok(text.len()) };
        let (mut read, mut written) = (0, 0);
        while let Some(&first) = text.get(read) {
            let len = first.leading_ones().max(1) as usize;
            text[written] = if first.is_ascii() {
                first
            } else {
                let bytes = &text[read..text.len().min(read + len)];
                let point = check_utf8(bytes)?.chars().next().map(u32::from);
                let place = upper.iter().position(|&it| Some(u32::from(it)) == point);
                0x80 + place.ok_or_else(|| untranslatable(bytes, "UTF8", self.name))? as u8
            };
            (read, written) = (read + len, written + 1);
        }
        Ok(written)
    }
}

#[cold]
fn untranslatable(bytes: &[u8], from: &str, to: &str) -> Error {
    let shown: Vec<String> = bytes.iter().map(|byte| format!("0x{byte:02x}")).collect();
    let message = format!(
        "character with byte sequence {} in encoding \"{from}\" has no equivalent in encoding \
         \"{to}\"",
        shown.join(" ")
    );
    Error::new(SqlState::UNTRANSLATABLE_CHARACTER, message)
}
