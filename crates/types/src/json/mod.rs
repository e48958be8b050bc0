//! `json`, which is its text, and `jsonb`, and one way to read either.
//!
//! A `jsonb` value is a tree in prefix order. Each node is a [`Tag`] byte, and then for a string or
//! a number a `u32` length and its bytes, the number as a `numeric`; for an array or object a `u32`
//! length of the rest, a `u32` count, and the children. An object's children are its keys, as
//! strings, each followed by its value; keys are distinct, and sorted by length and then by bytes.
//! Numbers are little-endian.
//!
//! PostgreSQL orders `jsonb` by comparing nodes in this same order, so neither comparing nor making
//! a key recurses. A key is 1 for an empty array, else 2; then each node's tag, and the key of its
//! string, number or count.

pub(crate) mod convert;
pub(crate) mod parse;
pub(crate) mod populate;
pub mod standard;
pub(crate) mod subscript;
pub(crate) mod write;

use std::cmp::Ordering;

use plimsoll_base::Result;
use plimsoll_memory::{Buffer, ChargedVec};

use crate::errors::{MAX_VALUE, too_large};
use crate::io::{Codec, check_utf8, write_bytes};
use crate::key::{self, Order};
use crate::row::chunk;
use crate::{Call, Datum, Type};

pub(crate) const JSON: Codec = Codec {
    input: |call, _, _, text| parse::validate(call, text).map(|()| text.into()),
    output: write_bytes,
    receive: |call, ty, wire| (JSON.input)(call, ty, crate::Typmod::NONE, check_utf8(wire.rest())?),
    send: write_bytes,
};

pub(crate) const JSONB: Codec = Codec {
    input: |call, _, _, text| parse::to_binary(call, text),
    output: |_, _, value, out| write::binary(Node(value.bytes()), None, out),
    receive: |call, _, wire| match wire.array()? {
        [1] => parse::to_binary(call, check_utf8(wire.rest())?),
        [version] => Err(crate::errors::invalid_binary(format!(
            "unsupported jsonb version number {version}"
        ))),
    },
    send: |_, _, value, out| {
        out.push(1).and_then(|()| write::binary(Node(value.bytes()), None, out))
    },
};

/// In the order in which values sort.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Tag {
    Null,
    String,
    Number,
    False,
    True,
    Array,
    Object,
}

impl Tag {
    pub fn name(self) -> &'static str {
        ["null", "string", "number", "boolean", "boolean", "array", "object"][self as usize]
    }

    pub fn is_scalar(self) -> bool {
        self < Self::Array
    }
}

/// Exactly the bytes of one node of a `jsonb` value, with its children.
#[derive(Clone, Copy)]
pub(crate) struct Node<'a>(pub &'a [u8]);

impl<'a> Node<'a> {
    pub fn tag(self) -> Tag {
        use Tag::*;
        let tags = [Null, String, Number, False, True, Array, Object];
        self.0.first().and_then(|&tag| tags.get(usize::from(tag))).copied().unwrap_or(Null)
    }

    fn take(rest: &mut &'a [u8]) -> Option<Self> {
        let len = match Node(rest).tag() {
            Tag::Null | Tag::False | Tag::True => 1,
            _ => 5 + u32::from_le_bytes(chunk(&rest[1..])) as usize,
        };
        rest.split_off(..len).map(Node)
    }

    /// A string's or number's bytes.
    pub fn payload(self) -> &'a [u8] {
        self.0.get(5..).unwrap_or_default()
    }

    /// How many elements or members it has.
    pub fn count(self) -> usize {
        if self.tag().is_scalar() { 0 } else { u32::from_le_bytes(chunk(self.payload())) as usize }
    }

    pub fn children(self) -> impl Iterator<Item = Node<'a>> + Clone {
        let mut rest = self.0.get(9..).filter(|_| !self.tag().is_scalar()).unwrap_or_default();
        std::iter::from_fn(move || Self::take(&mut rest))
    }

    /// An object's keys and values.
    pub fn members(self) -> impl Iterator<Item = (Node<'a>, Node<'a>)> + Clone {
        let mut children = self.children();
        std::iter::from_fn(move || children.next().zip(children.next()))
    }

    pub fn member(self, key: &[u8]) -> Option<Node<'a>> {
        self.members().find(|(name, _)| name.payload() == key).map(|(_, value)| value)
    }

    /// Every node in prefix order, each as its tag and a value that orders those of that tag.
    fn flattened(self) -> impl Iterator<Item = (Tag, Type, Datum<'a>)> {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let node = Node(rest);
            if !node.tag().is_scalar() {
                rest = rest.get(9..)?;
                return Some((node.tag(), Type::INT8, Datum::Int(node.count() as i64)));
            }
            let ty = if node.tag() == Tag::Number { Type::NUMERIC } else { Type::TEXT };
            Some((node.tag(), ty, Datum::Bytes(Self::take(&mut rest)?.payload())))
        })
    }

    /// An empty array at the top sorts before everything, even null.
    fn class(self) -> u8 {
        if self.tag() == Tag::Array && self.count() == 0 { 1 } else { 2 }
    }

    pub fn compare(self, other: Self) -> Result<Ordering> {
        let mut ordering = self.class().cmp(&other.class());
        for ((tag, ty, value), (other_tag, _, other_value)) in
            self.flattened().zip(other.flattened())
        {
            ordering = ordering.then(tag.cmp(&other_tag));
            if ordering.is_ne() {
                break;
            }
            ordering = crate::compare(ty, value, other_value)?;
        }
        Ok(ordering)
    }

    pub fn put_key(self, out: &mut Buffer) -> Result<()> {
        out.push(self.class())?;
        self.flattened().try_for_each(|(tag, ty, value)| {
            out.push(tag as u8)?;
            key::encode(ty, value, Order::ASC, out)
        })
    }
}

/// Appends a node that has a length, with `fill` writing its payload or its children. An object's
/// may come in any order, and of equal keys the last is kept.
pub(crate) fn build(
    tag: Tag,
    out: &mut Buffer,
    fill: impl FnOnce(&mut Buffer) -> Result<()>,
) -> Result<()> {
    out.account().check_stack()?;
    let start = out.len();
    out.extend_from_slice(&[tag as u8; 9][..if tag.is_scalar() { 5 } else { 9 }])?;
    fill(out)?;
    if out.len() > MAX_VALUE {
        return Err(too_large("jsonb value"));
    } else if tag == Tag::Object {
        sort_members(start, out)?;
    }
    if !tag.is_scalar() {
        let count = Node(&out[start..]).children().count() >> usize::from(tag == Tag::Object);
        out[start + 5..start + 9].copy_from_slice(&(count as u32).to_le_bytes());
    }
    let len = (out.len() - start - 5) as u32;
    out[start + 1..start + 5].copy_from_slice(&len.to_le_bytes());
    Ok(())
}

fn sort_members(start: usize, out: &mut Buffer) -> Result<()> {
    let order = |key: Node<'_>, other: Node<'_>| {
        (key.0.len(), key.payload()).cmp(&(other.0.len(), other.payload()))
    };
    if Node(&out[start..]).members().is_sorted_by(|a, b| order(a.0, b.0).is_lt()) {
        return Ok(());
    }
    let (mut copy, mut members) = (Buffer::new(out.account()), ChargedVec::new(out.account()));
    copy.extend_from_slice(&out[start..])?;
    Node(&copy).members().enumerate().try_for_each(|member| members.push(member))?;
    members.sort_unstable_by(|a, b| order(a.1.0, b.1.0).then(b.0.cmp(&a.0)));
    out.truncate(start + 9);
    members.chunk_by(|a, b| order(a.1.0, b.1.0).is_eq()).try_for_each(|same| {
        let (key, value) = same[0].1;
        out.extend_from_slice(key.0)?;
        out.extend_from_slice(value.0)
    })
}

/// A value of either type, or a part of one.
#[derive(Clone, Copy)]
pub(crate) enum Json<'a> {
    /// Known to be valid, and without blanks around it.
    Text(&'a [u8]),
    Binary(Node<'a>),
}

impl<'a> Json<'a> {
    pub fn new(ty: Type, value: Datum<'a>) -> Self {
        if ty == Type::JSONB {
            Self::Binary(Node(value.bytes()))
        } else {
            Self::Text(value.bytes().trim_ascii())
        }
    }

    pub fn datum(self) -> Datum<'a> {
        let (Self::Text(bytes) | Self::Binary(Node(bytes))) = self;
        Datum::Bytes(bytes)
    }

    pub fn tag(self) -> Tag {
        match self {
            Self::Binary(node) => node.tag(),
            Self::Text([b'{', ..]) => Tag::Object,
            Self::Text([b'[', ..]) => Tag::Array,
            Self::Text([b'"', ..]) => Tag::String,
            Self::Text([b't', ..]) => Tag::True,
            Self::Text([b'f', ..]) => Tag::False,
            Self::Text([b'n', ..]) => Tag::Null,
            Self::Text(_) => Tag::Number,
        }
    }

    /// An array's elements, or an object's keys and values by turns.
    pub fn children(self) -> impl Iterator<Item = Json<'a>> + Clone {
        let (mut text, node) = match self {
            Self::Text([b'{' | b'[', inner @ .., _]) => (inner, Node(&[])),
            Self::Text(_) => (&[][..], Node(&[])),
            Self::Binary(node) => (&[][..], node),
        };
        std::iter::from_fn(move || parse::take_item(&mut text).map(Self::Text))
            .chain(node.children().map(Self::Binary))
    }

    /// The value as `->>` gives it: a string without its quotes, and null as NULL.
    pub fn to_text(self, call: &Call<'a>) -> Result<Datum<'a>> {
        match (self.tag(), self) {
            (Tag::Null, _) => Ok(Datum::Null),
            (Tag::String, Self::Binary(node)) => Ok(Datum::Bytes(node.payload())),
            (Tag::String, Self::Text([_, plain @ .., _])) if !plain.contains(&b'\\') => {
                Ok(Datum::Bytes(plain))
            }
            (Tag::String, Self::Text(_)) => Ok(Datum::Bytes(
                Node(parse::to_binary(call, self.datum().str())?.bytes()).payload(),
            )),
            (_, Self::Text(text)) => Ok(Datum::Bytes(text)),
            (_, Self::Binary(_)) => crate::to_text(call, Type::JSONB, self.datum()),
        }
    }

    /// The last member of an object with this key.
    pub fn member(self, call: &Call<'a>, key: &[u8]) -> Result<Option<Self>> {
        match self {
            _ if self.tag() != Tag::Object => Ok(None),
            Self::Binary(node) => Ok(node.member(key).map(Self::Binary)),
            Self::Text(_) => {
                let (mut children, mut found) = (self.children(), None);
                while let Some((name, value)) = children.next().zip(children.next()) {
                    found = if name.to_text(call)?.bytes() == key { Some(value) } else { found };
                }
                Ok(found)
            }
        }
    }

    /// An array's element, counted from the end if `index` is negative.
    pub fn element(self, index: i64) -> Option<Self> {
        let index = if index < 0 { self.children().count() as i64 + index } else { index };
        self.children().nth(index.try_into().ok()?).filter(|_| self.tag() == Tag::Array)
    }
}
