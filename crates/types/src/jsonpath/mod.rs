//! `jsonpath`: the SQL standard's language for finding parts of JSON.
//!
//! A value is the path's canonical text. A session keeps the last one that it ran as a tree.

mod convert;
mod lex;
mod moment;
mod parse;
mod predicate;
pub(crate) mod run;
mod write;

use std::sync::Arc;

use plimsoll_base::Result;
use plimsoll_memory::Charge;

use crate::errors::invalid_binary;
use crate::io::{Codec, check_utf8, write_bytes};
use crate::{Arithmetic, Call, Comparison, Datum};

/// A tree takes at most about this many times its text.
const EXPANSION: usize = 2 * size_of::<Term>() + 32;

pub(crate) const CODEC: Codec = Codec {
    input: |call, _, _, text| canonical(call, text),
    output: write_bytes,
    receive: |call, _, wire| match wire.array()? {
        [1] => canonical(call, check_utf8(wire.rest())?),
        [version] => Err(invalid_binary(format!("unsupported jsonpath version number: {version}"))),
    },
    send: |_, _, value, out| out.push(1).and_then(|()| out.extend_from_slice(value.bytes())),
};

fn canonical<'a>(call: &Call<'a>, text: &str) -> Result<Datum<'a>> {
    let mut out = call.buffer();
    parse::parse(call, text)?.write(&mut out)?;
    call.bytes(&out)
}

/// A place in [`Path::terms`]. Terms do not own each other, so dropping a path never recurses.
#[derive(Clone, Copy)]
struct TermId(usize);

pub(crate) struct Path {
    strict: bool,
    /// The last is the whole path.
    terms: Vec<Term>,
    _charge: Charge,
}

enum Term {
    /// A `jsonb` scalar.
    Literal(Vec<u8>),
    Root,
    Current,
    Last,
    Variable(String),
    Chain(TermId, Vec<Step>),
    Sign {
        minus: bool,
        operand: TermId,
    },
    Arithmetic(Arithmetic, TermId, TermId),
    Compare(Comparison, TermId, TermId),
    StartsWith(TermId, TermId),
    LikeRegex {
        operand: TermId,
        pattern: String,
        flags: String,
    },
    And(TermId, TermId),
    Or(TermId, TermId),
    Not(TermId),
    IsUnknown(TermId),
    Exists(TermId),
}

enum Step {
    Key(String),
    AnyKey,
    AnyElement,
    /// Each a subscript, or a range of them.
    Elements(Vec<(TermId, Option<TermId>)>),
    /// `.**` between two depths. [`LAST`] stands for the deepest.
    Descend(u32, u32),
    Filter(TermId),
    Method(&'static str, Vec<i64>),
}

const LAST: u32 = u32::MAX;

impl Term {
    fn is_predicate(&self) -> bool {
        use Term::{And, Compare, Exists, IsUnknown, LikeRegex, Not, Or, StartsWith};
        matches!(
            self,
            Compare(..)
                | StartsWith(..)
                | LikeRegex { .. }
                | And(..)
                | Or(..)
                | Not(_)
                | IsUnknown(_)
                | Exists(_)
        )
    }
}

impl Path {
    /// The tree of a `jsonpath` value.
    pub(crate) fn of(call: &Call<'_>, value: Datum<'_>) -> Result<Arc<Self>> {
        const LONGEST_KEPT: usize = 256;
        let mut last = call.context.locals().last_path.borrow_mut();
        if let Some((text, path)) = &*last
            && text.as_bytes() == value.bytes()
        {
            return Ok(path.clone());
        }
        let path = Arc::new(parse::parse(call, value.str())?);
        if value.bytes().len() <= LONGEST_KEPT {
            *last = Some((value.str().into(), path.clone()));
        }
        Ok(path)
    }

    fn term(&self, id: TermId) -> &Term {
        &self.terms[id.0]
    }

    fn whole(&self) -> TermId {
        TermId(self.terms.len() - 1)
    }
}

fn symbol(operation: Arithmetic) -> &'static str {
    ["+", "-", "*", "/", "%"][operation as usize]
}
