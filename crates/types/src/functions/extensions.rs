//! The extensions of PostgreSQL that are built in, and the functions that each brings.

use md5::Md5;
use plimsoll_base::{Error, Result, SqlState, clock};
use sha1::Sha1;
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};

use super::random::{entropy, fill_randomly, uuid};
use super::scalar;
use crate::errors::{clip, invalid_parameter};
use crate::row::chunk;
use crate::{Call, Datum, Function};

/// What CREATE EXTENSION can install.
pub struct Package {
    pub name: &'static str,
    pub version: &'static str,
    pub comment: &'static str,
    pub functions: &'static [Function],
    /// Built-in functions that it also offers in its own schema.
    pub repeats: &'static [&'static str],
    /// The functions that it has in PostgreSQL, and not here.
    pub lacks: &'static str,
}

impl Package {
    pub const ALL: &[Self] = &[
        // Its views and functions are in `pg_catalog`, whether it is installed or not.
        Self {
            name: "pg_buffercache",
            version: "1.6",
            comment: "examine the shared buffer cache",
            functions: &[],
            repeats: &[],
            lacks: "",
        },
        Self {
            name: "pgcrypto",
            version: "1.4",
            comment: "cryptographic functions",
            functions: CRYPTO,
            repeats: &["gen_random_uuid"],
            lacks: "armor crypt dearmor decrypt decrypt_iv encrypt encrypt_iv fips_mode gen_salt \
                pgp_armor_headers pgp_key_id pgp_pub_decrypt pgp_pub_decrypt_bytea \
                pgp_pub_encrypt pgp_pub_encrypt_bytea pgp_sym_decrypt pgp_sym_decrypt_bytea \
                pgp_sym_encrypt pgp_sym_encrypt_bytea",
        },
        Self {
            name: "uuid-ossp",
            version: "1.1",
            comment: "generate universally unique identifiers (UUIDs)",
            functions: UUIDS,
            repeats: &[],
            lacks: "",
        },
    ];

    pub fn named(name: &str) -> Option<&'static Self> {
        Self::ALL.iter().find(|it| it.name == name)
    }

    /// The one that has a function of this name in PostgreSQL.
    pub fn with_function(name: &str) -> Option<&'static Self> {
        Self::ALL.iter().find(|it| {
            let own = it.functions.iter().map(|function| function.name);
            let others = it.repeats.iter().copied().chain(it.lacks.split_whitespace());
            own.chain(others).any(|known| known == name)
        })
    }
}

static CRYPTO: &[Function] = &[
    scalar!("digest"(TEXT, TEXT) -> BYTEA, digest),
    scalar!("digest"(BYTEA, TEXT) -> BYTEA, digest),
    scalar!("hmac"(TEXT, TEXT, TEXT) -> BYTEA, hmac),
    scalar!("hmac"(BYTEA, BYTEA, TEXT) -> BYTEA, hmac),
    scalar!("gen_random_bytes"(INT4) -> BYTEA, random_bytes).volatile(),
];

static UUIDS: &[Function] = &[
    scalar!("uuid_nil"() -> UUID, |_, _| Ok(Datum::Bytes(&[0; 16]))),
    scalar!("uuid_ns_dns"() -> UUID, |call, _| namespace(call, 0x10)),
    scalar!("uuid_ns_url"() -> UUID, |call, _| namespace(call, 0x11)),
    scalar!("uuid_ns_oid"() -> UUID, |call, _| namespace(call, 0x12)),
    scalar!("uuid_ns_x500"() -> UUID, |call, _| namespace(call, 0x14)),
    scalar!("uuid_generate_v1"() -> UUID, timed_uuid).volatile(),
    scalar!("uuid_generate_v1mc"() -> UUID, timed_uuid).volatile(),
    scalar!("uuid_generate_v3"(UUID, TEXT) -> UUID, |call, args| {
        uuid(call, chunk(&hash::<Md5>(args[0].bytes(), args[1].bytes())), 3)
    }),
    scalar!("uuid_generate_v4"() -> UUID, |call, _| uuid(call, entropy()?, 4)).volatile(),
    scalar!("uuid_generate_v5"(UUID, TEXT) -> UUID, |call, args| {
        uuid(call, chunk(&hash::<Sha1>(args[0].bytes(), args[1].bytes())), 5)
    }),
];

type Hash = fn(&[u8], &[u8]) -> Vec<u8>;

fn hash<D: Digest>(first: &[u8], second: &[u8]) -> Vec<u8> {
    D::new().chain_update(first).chain_update(second).finalize().to_vec()
}

/// A hash function, and the size of its blocks.
fn algorithm(name: Datum<'_>) -> Result<(Hash, usize)> {
    let name = clip(name.str());
    Ok(match name.to_ascii_lowercase().replacen("sha-", "sha", 1).as_str() {
        "md5" => (hash::<Md5>, 64),
        "sha1" => (hash::<Sha1>, 64),
        "sha224" => (hash::<Sha224>, 64),
        "sha256" => (hash::<Sha256>, 64),
        "sha384" => (hash::<Sha384>, 128),
        "sha512" => (hash::<Sha512>, 128),
        other
            if ["sha3-", "sha512-", "blake2", "ripemd"].iter().any(|it| other.starts_with(it)) =>
        {
            return Err(Error::unsupported(format_args!("the hash algorithm {name}")));
        }
        _ => {
            return Err(invalid_parameter(format!(
                "Cannot use \"{name}\": No such hash algorithm"
            )));
        }
    })
}

fn digest<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    call.bytes(&algorithm(args[1])?.0(args[0].bytes(), &[]))
}

/// RFC 2104.
fn hmac<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let (hash, block) = algorithm(args[2])?;
    let given = args[1].bytes();
    let mut key = if given.len() > block { hash(given, &[]) } else { given.to_vec() };
    key.resize(block, 0);
    let [inner, outer] = [0x36, 0x5C].map(|pad| key.iter().map(|it| it ^ pad).collect::<Vec<_>>());
    call.bytes(&hash(&outer, &hash(&inner, args[0].bytes())))
}

fn random_bytes<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let count @ 1..=1024 = args[0].int() else {
        return Err(Error::new(SqlState::EXTERNAL_ROUTINE_INVOCATION, "Length not in range"));
    };
    let bytes = call.arena.filled(count as usize, 0)?;
    fill_randomly(bytes)?;
    Ok(Datum::Bytes(bytes))
}

/// The namespaces of RFC 9562 differ in one byte.
fn namespace<'a>(call: &Call<'a>, byte: u8) -> Result<Datum<'a>> {
    let id = 0x6ba7_b800_9dad_11d1_80b4_00c0_4fd4_30c8_u128 | u128::from(byte) << 96;
    call.bytes(&id.to_be_bytes())
}

/// Version 1, with a random multicast address in place of the machine's.
fn timed_uuid<'a>(call: &Call<'a>, _: &[Datum<'a>]) -> Result<Datum<'a>> {
    /// From the Gregorian reform to 1970.
    const EPOCH_MICROS: i64 = 12_219_292_800_000_000;
    let ticks = (clock::timestamp() + clock::UNIX_TO_STORED_MICROS + EPOCH_MICROS) as u64 * 10;
    let low_first = ticks << 32 | (ticks >> 32 & 0xFFFF) << 16 | ticks >> 48;
    let mut bytes = entropy()?;
    bytes[..8].copy_from_slice(&low_first.to_be_bytes());
    bytes[10] |= 0x03;
    uuid(call, bytes, 1)
}
