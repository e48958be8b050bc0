//! The server's half of a SCRAM-SHA-256 exchange, with or without channel binding (RFC 5802).

use base64::prelude::{BASE64_STANDARD as BASE64, Engine as _};
use plimsoll_base::{Error, Result, SqlState};
use plimsoll_engine::password::{Verifier, secret};

use crate::request::{Fields, violation};

const PLAIN: &str = "SCRAM-SHA-256";
const BOUND: &str = "SCRAM-SHA-256-PLUS";

/// The body of the message that asks for a password. `binding` is the certificate's digest.
pub fn offer(binding: Option<&[u8]>) -> String {
    if binding.is_some() { format!("{BOUND}\0{PLAIN}\0\0") } else { format!("{PLAIN}\0\0") }
}

/// An exchange that waits for the client's proof.
pub struct Challenge {
    verifier: Verifier,
    /// How the client's last message must begin.
    expected: String,
    /// The two messages so far, as the proof covers them.
    exchange: String,
}

fn malformed() -> Error {
    violation("malformed SCRAM message")
}

impl Challenge {
    /// Reads the client's first message, and returns the answer to it.
    pub fn new(
        mut fields: Fields<'_>,
        verifier: Verifier,
        binding: Option<&[u8]>,
    ) -> Result<(Self, String)> {
        let mechanism = fields.string()?;
        let message =
            fields.value()?.and_then(|it| str::from_utf8(it).ok()).ok_or_else(malformed)?;
        fields.end()?;
        let (flag, rest) = message.split_once(',').ok_or_else(malformed)?;
        let bound_to = match (mechanism, flag, binding) {
            (BOUND, "p=tls-server-end-point", Some(digest)) => digest,
            (PLAIN, "n", _) | (PLAIN, "y", None) => &[],
            // The client could bind, and somebody has hidden from it that we can.
            (PLAIN, "y", Some(_)) => {
                let message = "SCRAM channel binding negotiation error";
                return Err(Error::new(SqlState::INVALID_AUTHORIZATION_SPECIFICATION, message));
            }
            (PLAIN | BOUND, ..) => return Err(malformed()),
            _ => return Err(violation("client selected an invalid SASL authentication mechanism")),
        };
        let bare = rest
            .strip_prefix(',')
            .ok_or_else(|| Error::unsupported("an authorization identity"))?;
        // The name is the one in the first packet, whatever stands here.
        let mut attributes = bare.strip_prefix("n=").ok_or_else(malformed)?.split(',');
        let nonce = attributes.nth(1).and_then(|it| it.strip_prefix("r="));
        let nonce = nonce.filter(|it| !it.is_empty() && it.bytes().all(|it| it.is_ascii_graphic()));
        let nonce = nonce.ok_or_else(malformed)?.to_owned() + &BASE64.encode(secret::<18>()?);

        let answer =
            format!("r={nonce},s={},i={}", BASE64.encode(&verifier.salt), verifier.iterations);
        let channel = BASE64.encode([flag.as_bytes(), b",,", bound_to].concat());
        let (expected, exchange) = (format!("c={channel},r={nonce},"), format!("{bare},{answer}"));
        Ok((Self { verifier, expected, exchange }, answer))
    }

    /// Reads the client's last message. If its password is right, returns the answer.
    pub fn check(&self, message: &[u8]) -> Result<Option<String>> {
        let message = str::from_utf8(message).map_err(|_| malformed())?;
        let (covered, proof) = message.rsplit_once(",p=").ok_or_else(malformed)?;
        let proof = BASE64.decode(proof).ok().and_then(|it| it.try_into().ok());
        if !message.starts_with(&self.expected) {
            return Err(violation("the SCRAM nonce or channel binding does not match"));
        }
        let exchange = format!("{},{covered}", self.exchange);
        let signature =
            self.verifier.countersign(exchange.as_bytes(), proof.ok_or_else(malformed)?);
        Ok(signature.map(|signature| format!("v={}", BASE64.encode(signature))))
    }
}
