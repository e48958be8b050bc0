//! `inet` and `cidr`: an address and the length of its network's prefix.
//!
//! A value is stored as the prefix length and then the address's four or sixteen bytes. Its key
//! is the address's size in bits, the network, the prefix length and the whole address.

use std::net::{Ipv4Addr, Ipv6Addr};

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_memory::Buffer;

use crate::errors::{clip, invalid_binary, invalid_syntax};
use crate::io::{Codec, Wire};
use crate::{Call, Datum, Type};

pub(crate) const CODEC: Codec = Codec {
    input: |call, ty, _, text| match Inet::parse(ty, text) {
        Some(value) if ty == Type::CIDR && value != value.network() => Err(Error::new(
            SqlState::INVALID_TEXT_REPRESENTATION,
            format!("invalid cidr value: \"{}\"", clip(text)),
        )
        .detail("Value has bits set to right of mask.")),
        Some(value) => value.store(call),
        None => Err(invalid_syntax(ty, text)),
    },
    output: |_, ty, value, out| {
        let value = Inet::of(value);
        value.write(ty == Type::CIDR || value.prefix < value.bits, out)
    },
    receive,
    send: |_, ty, value, out| {
        let Inet { bits, prefix, .. } = Inet::of(value);
        out.extend_from_slice(&[
            if bits == 32 { 2 } else { 3 },
            prefix,
            (ty == Type::CIDR).into(),
            bits / 8,
        ])?;
        out.extend_from_slice(value.bytes().get(1..).unwrap_or_default())
    },
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Inet {
    /// 32 or 128.
    pub bits: u8,
    pub prefix: u8,
    pub address: u128,
}

impl Inet {
    fn new(prefix: u8, address: &[u8]) -> Self {
        let bits = if address.len() == 4 { 32 } else { 128 };
        Self {
            bits,
            prefix,
            address: address.iter().fold(0, |value, &byte| value << 8 | u128::from(byte)),
        }
    }

    pub fn of(value: Datum<'_>) -> Self {
        let (prefix, address) = value.bytes().split_first().unwrap_or((&0, &[]));
        Self::new(*prefix, address)
    }

    pub fn store<'a>(self, call: &Call<'a>) -> Result<Datum<'a>> {
        let len = usize::from(self.bits / 8);
        let bytes = call.arena.filled(1 + len, self.prefix)?;
        bytes[1..].copy_from_slice(&self.address.to_be_bytes()[16 - len..]);
        Ok(Datum::Bytes(bytes))
    }

    /// The bits of an address that lie past the first `prefix`.
    pub fn host_mask(self, prefix: u8) -> u128 {
        u128::MAX.unbounded_shr(u32::from(128 - self.bits) + u32::from(prefix))
    }

    pub fn network(self) -> Self {
        Self { address: self.address & !self.host_mask(self.prefix), ..self }
    }

    /// What values are ordered by.
    pub fn rank(self) -> (u8, u128, u8, u128) {
        (self.bits, self.network().address, self.prefix, self.address)
    }

    pub fn put_key(self, out: &mut Buffer) -> Result<()> {
        let unused = usize::from(16 - self.bits / 8);
        out.push(self.bits)?;
        out.extend_from_slice(&self.network().address.to_be_bytes()[unused..])?;
        out.push(self.prefix)?;
        out.extend_from_slice(&self.address.to_be_bytes()[unused..])
    }

    fn parse(ty: Type, text: &str) -> Option<Self> {
        let number = |digits: &str| digits.parse::<u8>().ok().filter(|_| !digits.starts_with('+'));
        let (address, prefix) = match text.split_once('/') {
            Some((address, prefix)) => (address, Some(number(prefix)?)),
            None => (text, None),
        };
        if address.contains(':') {
            let value =
                Self::new(prefix.unwrap_or(128), &address.parse::<Ipv6Addr>().ok()?.octets());
            return (value.prefix <= 128).then_some(value);
        }
        let (mut octets, mut given) = ([0; 4], 0);
        for part in address.split('.') {
            *octets.get_mut(usize::from(given))? = number(part)?;
            given += 1;
        }
        // Without a prefix, a network has its class's, widened to cover the octets given.
        let prefix = match (prefix, ty, octets[0]) {
            (Some(prefix), Type::INET, _) if prefix / 8 > given => return None,
            (Some(prefix), ..) => prefix,
            (None, Type::INET, _) => (given == 4).then_some(32)?,
            (None, _, 224) if given == 1 => 4,
            (None, _, 0..128 | 224..240) => 8 * given,
            (None, _, 128..192) => 8 * given.max(2),
            (None, _, 192..224) => 8 * given.max(3),
            (None, ..) => 32,
        };
        (prefix <= 32).then(|| Self::new(prefix, &octets))
    }

    pub fn write(self, with_prefix: bool, out: &mut Buffer) -> Result<()> {
        let low = Ipv4Addr::from(self.address as u32);
        match (self.bits, self.address) {
            (32, _) => write!(out, "{low}")?,
            (_, 0x1_0000..0x1_0000_0000) => write!(out, "::{low}")?,
            _ => write!(out, "{}", Ipv6Addr::from(self.address))?,
        }
        if with_prefix { write!(out, "/{}", self.prefix) } else { Ok(()) }
    }
}

fn receive<'a>(call: &Call<'a>, ty: Type, wire: &mut Wire<'a>) -> Result<Datum<'a>> {
    let [family, prefix, _, len] = wire.array()?;
    let value = Inet::new(prefix, wire.take(len.into())?);
    if !matches!((family, len), (2, 4) | (3, 16))
        || prefix > value.bits
        || (ty == Type::CIDR && value != value.network())
    {
        return Err(invalid_binary(format!("invalid external \"{ty}\" value")));
    }
    value.store(call)
}
