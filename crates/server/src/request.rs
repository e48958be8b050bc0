//! What a client's messages say.

use std::num::NonZeroU64;

use plimsoll_base::{Error, Oid, Result, SqlState};
use plimsoll_engine::{Format, Param};

#[cold]
pub fn violation(message: impl Into<String>) -> Error {
    Error::new(SqlState::PROTOCOL_VIOLATION, message)
}

/// The unread part of a message's body.
#[derive(Clone, Copy)]
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    fn bytes(&mut self, count: usize) -> Result<&'a [u8]> {
        self.0.split_off(..count).ok_or_else(|| violation("insufficient data left in message"))
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        Ok(self.bytes(N)?.try_into().expect("N bytes were taken"))
    }

    pub fn int(&mut self) -> Result<i32> {
        self.array().map(i32::from_be_bytes)
    }

    /// A 16-bit count, and that many items of `N` bytes.
    fn list<const N: usize>(&mut self) -> Result<&'a [[u8; N]]> {
        let count = u16::from_be_bytes(self.array()?);
        Ok(self.bytes(usize::from(count) * N)?.as_chunks().0)
    }

    pub fn string(&mut self) -> Result<&'a str> {
        let end =
            memchr::memchr(0, self.0).ok_or_else(|| violation("invalid string in message"))?;
        plimsoll_types::check_utf8(&self.bytes(end + 1)?[..end])
    }

    /// A value, or `None` for NULL.
    pub fn value(&mut self) -> Result<Option<&'a [u8]>> {
        match self.int()? {
            -1 => Ok(None),
            length => self.bytes(length as u32 as usize).map(Some),
        }
    }

    pub fn end(self) -> Result<()> {
        if self.0.is_empty() { Ok(()) } else { Err(violation("invalid message format")) }
    }

    /// The whole of a message that is one string.
    pub fn only_string(mut self) -> Result<&'a str> {
        let string = self.string()?;
        self.end().map(|()| string)
    }
}

/// Format codes, known to be valid: none for all text, one for all alike, or one for each.
#[derive(Clone, Copy)]
pub struct Formats<'a>(&'a [[u8; 2]]);

impl<'a> Formats<'a> {
    fn read(fields: &mut Fields<'a>) -> Result<Self> {
        let codes = fields.list()?;
        match codes
            .iter()
            .map(|&code| i16::from_be_bytes(code))
            .find(|code| !(0..=1).contains(code))
        {
            None => Ok(Self(codes)),
            Some(code) => Err(Error::new(
                SqlState::INVALID_PARAMETER_VALUE,
                format!("unsupported format code: {code}"),
            )),
        }
    }

    fn get(self, index: usize) -> Format {
        match self.0.get(index).or(self.0.first()) {
            Some([0, 1]) => Format::Binary,
            _ => Format::Text,
        }
    }

    pub fn iter(self) -> impl ExactSizeIterator<Item = Format> {
        (0..self.0.len()).map(move |index| self.get(index))
    }
}

pub struct Parse<'a> {
    pub name: &'a str,
    pub text: &'a str,
    types: &'a [[u8; 4]],
}

impl<'a> Parse<'a> {
    pub fn read(mut fields: Fields<'a>) -> Result<Self> {
        let parse = Self { name: fields.string()?, text: fields.string()?, types: fields.list()? };
        fields.end().map(|()| parse)
    }

    pub fn types(&self) -> impl ExactSizeIterator<Item = Oid> {
        self.types.iter().map(|&oid| Oid(u32::from_be_bytes(oid)))
    }
}

pub struct Bind<'a> {
    pub portal: &'a str,
    pub statement: &'a str,
    pub result_formats: Formats<'a>,
    formats: Formats<'a>,
    count: usize,
    values: Fields<'a>,
}

impl<'a> Bind<'a> {
    pub fn read(mut fields: Fields<'a>) -> Result<Self> {
        let (portal, statement) = (fields.string()?, fields.string()?);
        let formats = Formats::read(&mut fields)?;
        let count = usize::from(u16::from_be_bytes(fields.array()?));
        if formats.0.len() > 1 && formats.0.len() != count {
            let formats = formats.0.len();
            return Err(violation(format!(
                "bind message has {formats} parameter formats but {count} parameters"
            )));
        }
        let values = fields;
        (0..count).try_for_each(|_| fields.value().map(drop))?;
        let result_formats = Formats::read(&mut fields)?;
        fields.end().map(|()| Self { portal, statement, result_formats, formats, count, values })
    }

    pub fn parameters(&self) -> impl ExactSizeIterator<Item = Param<'a>> {
        let Self { formats, mut values, .. } = *self;
        (0..self.count).map(move |index| {
            match (values.value().expect("`read` walked the values"), formats.get(index)) {
                (None, _) => Param::Null,
                (Some(text), Format::Text) => Param::Text(text),
                (Some(bytes), Format::Binary) => Param::Binary(bytes),
            }
        })
    }
}

pub struct Execute<'a> {
    pub portal: &'a str,
    pub limit: Option<NonZeroU64>,
}

impl<'a> Execute<'a> {
    pub fn read(mut fields: Fields<'a>) -> Result<Self> {
        let portal = fields.string()?;
        let limit = u64::try_from(fields.int()?).ok().and_then(NonZeroU64::new);
        fields.end().map(|()| Self { portal, limit })
    }
}

/// What a Describe or a Close is about.
pub enum Target<'a> {
    Statement(&'a str),
    Portal(&'a str),
}

impl<'a> Target<'a> {
    pub fn read(mut fields: Fields<'a>, message: &str) -> Result<Self> {
        let [kind] = fields.array()?;
        let name = fields.only_string()?;
        match kind {
            b'S' => Ok(Self::Statement(name)),
            b'P' => Ok(Self::Portal(name)),
            _ => Err(violation(format!("invalid {message} message subtype {kind}"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BIND: &[u8] = b"p\0s\0\0\x01\0\x01\0\x02\xff\xff\xff\xff\0\0\0\x01\x07\0\x01\0\0";

    #[test]
    fn one_format_code_stands_for_every_parameter() {
        let bind = Bind::read(Fields(BIND)).unwrap();
        assert_eq!((bind.portal, bind.statement), ("p", "s"));
        let parameters: Vec<_> = bind.parameters().collect();
        assert!(matches!(parameters[..], [Param::Null, Param::Binary([7])]));
    }

    #[test]
    fn a_bind_that_is_cut_short_or_runs_on_is_refused() {
        let longer = [BIND, b"x"].concat();
        for body in (0..BIND.len()).map(|length| &BIND[..length]).chain([&longer[..]]) {
            let error = Bind::read(Fields(body)).err().unwrap();
            assert_eq!(error.state, SqlState::PROTOCOL_VIOLATION);
        }
    }
}
