//! Functions and operators on network addresses.

use plimsoll_base::Result;

use super::scalar;
use crate::errors::{invalid_parameter, range_error};
use crate::inet::Inet;
use crate::{Call, Datum, Function, Type};

macro_rules! test {
    ($name:literal, $test:expr) => {
        scalar!($name(INET, INET) -> BOOL, |_, args| {
            let (a, b) = (Inet::of(args[0]), Inet::of(args[1]));
            Ok((overlap(a, b) && ($test as fn(u8, u8) -> bool)(a.prefix, b.prefix)).into())
        })
    };
}

macro_rules! derived {
    ($name:literal -> $result:ident, $change:expr) => {
        scalar!($name(INET) -> $result,
            |call, args| ($change as fn(Inet) -> Inet)(Inet::of(args[0])).store(call))
    };
}

pub(super) static FUNCTIONS: &[Function] = &[
    test!("<<", |a, b| a > b),
    test!("<<=", |a, b| a >= b),
    test!(">>", |a, b| a < b),
    test!(">>=", |a, b| a <= b),
    test!("&&", |_, _| true),
    derived!("network" -> CIDR, Inet::network),
    derived!("broadcast" -> INET, |x| Inet { address: x.address | x.host_mask(x.prefix), ..x }),
    derived!("hostmask" -> INET, |x| Inet { address: x.host_mask(x.prefix), prefix: x.bits, ..x }),
    derived!("netmask" -> INET, |x| Inet {
        address: x.host_mask(0) ^ x.host_mask(x.prefix),
        prefix: x.bits,
        ..x
    }),
    derived!("~" -> INET, |x| Inet { address: x.address ^ x.host_mask(0), ..x }),
    scalar!("&"(INET, INET) -> INET, |call, args| bitwise(call, args, "AND", |a, b| a & b)),
    scalar!("|"(INET, INET) -> INET, |call, args| bitwise(call, args, "OR", |a, b| a | b)),
    scalar!("+"(INET, INT8) -> INET, |call, args| add(call, args[0], args[1].int().into())),
    scalar!("+"(INT8, INET) -> INET, |call, args| add(call, args[1], args[0].int().into())),
    scalar!("-"(INET, INT8) -> INET, |call, args| add(call, args[0], -i128::from(args[1].int()))),
    scalar!("-"(INET, INET) -> INT8, |_, args| {
        let (a, b) = same_size(args, "subtract")?;
        i64::try_from(a.address.wrapping_sub(b.address) as i128)
            .map(Datum::Int)
            .map_err(|_| range_error("result is out of range"))
    }),
    scalar!("family"(INET) -> INT4, |_, args| Ok(Datum::Int(if Inet::of(args[0]).bits == 32 {
        4
    } else {
        6
    }))),
    scalar!("masklen"(INET) -> INT4, |_, args| Ok(Inet::of(args[0]).prefix.into())),
    scalar!("inet_same_family"(INET, INET) -> BOOL, |_, args| Ok((Inet::of(args[0]).bits
        == Inet::of(args[1]).bits)
        .into())),
    scalar!("host"(INET) -> TEXT, |call, args| text(call, args[0], false)),
    scalar!("abbrev"(INET) -> TEXT, |call, args| crate::to_text(call, Type::INET, args[0])),
    scalar!("abbrev"(CIDR) -> TEXT, abbreviate),
    scalar!("inet_merge"(INET, INET) -> CIDR, merge),
    scalar!("~"(MACADDR) -> MACADDR, |_, args| Ok((args[0].int() ^ 0xFFFF_FFFF_FFFF).into())),
    scalar!("~"(MACADDR8) -> MACADDR8, |_, args| Ok((!args[0].int()).into())),
    scalar!("&"(MACADDR, MACADDR) -> MACADDR, |_, args| Ok((args[0].int() & args[1].int()).into())),
    scalar!("&"(MACADDR8, MACADDR8) -> MACADDR8, |_, args| Ok((args[0].int() & args[1].int()).into())),
    scalar!("|"(MACADDR, MACADDR) -> MACADDR, |_, args| Ok((args[0].int() | args[1].int()).into())),
    scalar!("|"(MACADDR8, MACADDR8) -> MACADDR8, |_, args| Ok((args[0].int() | args[1].int()).into())),
    scalar!("trunc"(MACADDR) -> MACADDR, |_, args| Ok((args[0].int() >> 24 << 24).into())),
    scalar!("trunc"(MACADDR8) -> MACADDR8, |_, args| Ok((args[0].int() >> 40 << 40).into())),
    scalar!("macaddr8_set7bit"(MACADDR8) -> MACADDR8, |_, args| Ok((args[0].int() | 2 << 56).into())),
    scalar!("set_masklen"(INET, INT4) -> INET, set_prefix),
    scalar!("set_masklen"(CIDR, INT4) -> CIDR, set_prefix),
];

fn overlap(a: Inet, b: Inet) -> bool {
    a.bits == b.bits && (a.address ^ b.address) & !a.host_mask(a.prefix.min(b.prefix)) == 0
}

pub(crate) fn text<'a>(call: &Call<'a>, value: Datum<'_>, with_prefix: bool) -> Result<Datum<'a>> {
    let mut out = call.buffer();
    Inet::of(value).write(with_prefix, &mut out)?;
    call.bytes(&out)
}

fn same_size(args: &[Datum<'_>], verb: &str) -> Result<(Inet, Inet)> {
    let (a, b) = (Inet::of(args[0]), Inet::of(args[1]));
    if a.bits == b.bits {
        Ok((a, b))
    } else {
        Err(invalid_parameter(format!("cannot {verb} inet values of different sizes")))
    }
}

fn bitwise<'a>(
    call: &Call<'a>,
    args: &[Datum<'_>],
    verb: &str,
    combine: fn(u128, u128) -> u128,
) -> Result<Datum<'a>> {
    let (a, b) = same_size(args, verb)?;
    Inet { address: combine(a.address, b.address), prefix: a.prefix.max(b.prefix), ..a }.store(call)
}

fn add<'a>(call: &Call<'a>, value: Datum<'_>, amount: i128) -> Result<Datum<'a>> {
    let value = Inet::of(value);
    let address =
        value.address.checked_add_signed(amount).filter(|&address| address <= value.host_mask(0));
    Inet { address: address.ok_or_else(|| range_error("result is out of range"))?, ..value }
        .store(call)
}

fn set_prefix<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let mut value = Inet::of(args[0]);
    value.prefix = match args[1].int() {
        -1 => value.bits,
        prefix if (0..=value.bits.into()).contains(&prefix) => prefix as u8,
        prefix => return Err(invalid_parameter(format!("invalid mask length: {prefix}"))),
    };
    if call.result == Type::CIDR { value.network() } else { value }.store(call)
}

/// A network without the parts that its prefix leaves out.
fn abbreviate<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let Inet { bits, prefix, address } = Inet::of(args[0]);
    let parts: Vec<String> = match bits {
        32 => (address as u32).to_be_bytes()[..usize::from(prefix.div_ceil(8).max(1))]
            .iter()
            .map(u8::to_string)
            .collect(),
        _ => return Err(plimsoll_base::Error::unsupported("abbreviating an IPv6 network")),
    };
    call.text(&format!("{}/{prefix}", parts.join(".")))
}

fn merge<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let (a, b) = (Inet::of(args[0]), Inet::of(args[1]));
    if a.bits != b.bits {
        return Err(invalid_parameter("cannot merge addresses from different families"));
    }
    let shared = (a.address ^ b.address).leading_zeros() as u8 - (128 - a.bits);
    Inet { prefix: shared.min(a.prefix).min(b.prefix), ..a }.network().store(call)
}
