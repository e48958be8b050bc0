//! Passwords, which are kept only as SCRAM-SHA-256 verifiers (RFC 5802 and 7677).

use std::fmt;

use base64::prelude::{BASE64_STANDARD as BASE64, Engine as _};
use hmac::{Hmac, KeyInit, Mac};
use plimsoll_base::{Error, Result, Waiter};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

const SCHEME: &str = "SCRAM-SHA-256";
const SALT: usize = 16;

pub type Key = [u8; 32];

/// What proves that a client knows a password, and is of no use for logging in.
pub struct Verifier {
    pub iterations: u32,
    pub salt: Vec<u8>,
    stored_key: Key,
    server_key: Key,
}

fn keyed(key: &[u8]) -> Hmac<Sha256> {
    Hmac::new_from_slice(key).expect("a key may have any length")
}

fn sign(key: &[u8], message: &[u8]) -> Key {
    keyed(key).chain_update(message).finalize().into_bytes().into()
}

fn xor(a: Key, b: &Key) -> Key {
    std::array::from_fn(|at| a[at] ^ b[at])
}

/// Bytes that nobody can guess.
pub fn secret<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    let filled = getrandom::fill(&mut bytes);
    filled
        .map(|()| bytes)
        .map_err(|cause| Error::internal(format!("could not generate random bytes: {cause}")))
}

impl Verifier {
    /// The longest text of one that a client may send.
    pub(crate) const MAX_TEXT: usize = 512;

    pub(crate) fn new(password: &str, iterations: u32, waiter: &Waiter) -> Result<Self> {
        Self::salted(password, secret::<SALT>()?.into(), iterations, waiter)
    }

    fn salted(password: &str, salt: Vec<u8>, iterations: u32, waiter: &Waiter) -> Result<Self> {
        // Clients, too, use a password as it is if it cannot be normalised.
        let password = stringprep::saslprep(password).unwrap_or(password.into());
        let mut round = sign(password.as_bytes(), &[&salt[..], &1u32.to_be_bytes()].concat());
        let (mac, mut salted) = (keyed(password.as_bytes()), round);
        for _ in 1..iterations {
            waiter.poll()?;
            round = mac.clone().chain_update(round).finalize().into_bytes().into();
            salted = xor(salted, &round);
        }
        let stored_key = Sha256::digest(sign(&salted, b"Client Key")).into();
        Ok(Self { iterations, salt, stored_key, server_key: sign(&salted, b"Server Key") })
    }

    /// One that no password matches, and that always looks the same for one `user` and `seed`.
    pub(crate) fn decoy(user: &str, seed: &[u8], iterations: u32) -> Result<Self> {
        let salt = sign(seed, user.as_bytes())[..SALT].into();
        Ok(Self { iterations, salt, stored_key: secret()?, server_key: secret()? })
    }

    /// Reads PostgreSQL's form, which is also how it is stored and printed.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (iterations, rest) = text.strip_prefix(SCHEME)?.strip_prefix('$')?.split_once(':')?;
        let (salt, keys) = rest.split_once('$')?;
        let (stored_key, server_key) = keys.split_once(':')?;
        let key = |text| BASE64.decode(text).ok()?.try_into().ok();
        Some(Self {
            iterations: iterations.parse().ok().filter(|&count| count > 0)?,
            salt: BASE64.decode(salt).ok()?,
            stored_key: key(stored_key)?,
            server_key: key(server_key)?,
        })
    }

    /// If the client's `proof` over the exchange so far is right, the server's own.
    pub fn countersign(&self, exchange: &[u8], proof: Key) -> Option<Key> {
        let client_key = xor(proof, &sign(&self.stored_key, exchange));
        let is_right = Sha256::digest(client_key).as_slice().ct_eq(&self.stored_key);
        bool::from(is_right).then(|| sign(&self.server_key, exchange))
    }
}

impl fmt::Display for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [salt, stored, server] =
            [&self.salt[..], &self.stored_key, &self.server_key].map(|it| BASE64.encode(it));
        write!(f, "{SCHEME}${}:{salt}${stored}:{server}", self.iterations)
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_base::SessionId;

    use super::*;

    /// The example of RFC 7677.
    #[test]
    fn the_published_exchange_is_accepted_and_no_other() {
        let decode = |text| BASE64.decode(text).unwrap();
        let salt = decode("W22ZaJ0SNY7soEsUEjb6gQ==");
        let made = Verifier::salted("pencil", salt, 4096, &Waiter::new(SessionId(1))).unwrap();
        let verifier = Verifier::parse(&made.to_string()).unwrap();
        let nonce = "rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
        let exchange = format!(
            "n=user,r=rOprNGfwEbeRWgbNEkqO,r={nonce},s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096,c=biws,r={nonce}"
        );
        let proof = decode("dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=").try_into().unwrap();
        let signature = verifier.countersign(exchange.as_bytes(), proof).unwrap();
        assert_eq!(BASE64.encode(signature), "6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=");
        assert_eq!(verifier.countersign(&exchange.as_bytes()[1..], proof), None);
    }
}
