//! The few fields of an X.509 certificate that libpq's rules need and the web's verifier hides.

use rustls::pki_types::SignatureVerificationAlgorithm;
use sha2::{Digest, Sha256, Sha384, Sha512};

const BOOLEAN: u8 = 1;
const SEQUENCE: u8 = 0x30;
const VERSION: u8 = 0xa0;
const EXTENSIONS: u8 = 0xa3;
const COMMON_NAME: &[u8] = &[0x55, 4, 3];
const ALTERNATIVE_NAMES: &[u8] = &[0x55, 0x1d, 0x11];
const BASIC_CONSTRAINTS: &[u8] = &[0x55, 0x1d, 0x13];
const NAME_CONSTRAINTS: &[u8] = &[0x55, 0x1d, 0x1e];

/// A run of DER values.
#[derive(Clone, Copy)]
struct Der<'a>(&'a [u8]);

impl<'a> Der<'a> {
    /// The contents of the next value, whatever its tag.
    fn any(&mut self) -> Option<Der<'a>> {
        let (&[_, first], rest) = self.0.split_first_chunk()?;
        let (length, rest) = match usize::from(first) {
            short @ ..=0x7f => (short, rest),
            long @ 0x81..=0x83 => {
                let (digits, rest) = rest.split_at_checked(long - 0x80)?;
                (digits.iter().fold(0, |sum, &digit| sum << 8 | usize::from(digit)), rest)
            }
            _ => return None,
        };
        let (contents, rest) = rest.split_at_checked(length)?;
        self.0 = rest;
        Some(Der(contents))
    }

    fn take(&mut self, tag: u8) -> Option<Der<'a>> {
        if self.0.first() == Some(&tag) { self.any() } else { None }
    }

    /// The next value, with its tag and length.
    fn whole(&mut self) -> Option<&'a [u8]> {
        let before = self.0;
        self.any().map(|_| &before[..before.len() - self.0.len()])
    }

    fn bits(&mut self) -> Option<&'a [u8]> {
        self.take(3)?.0.strip_prefix(&[0])
    }

    fn each(mut self) -> impl Iterator<Item = Der<'a>> {
        std::iter::from_fn(move || self.any())
    }
}

pub struct Certificate<'a> {
    whole: &'a [u8],
    signed: &'a [u8],
    algorithm: &'a [u8],
    signature: &'a [u8],
    issuer: &'a [u8],
    subject: &'a [u8],
    /// In seconds since 1970.
    pub validity: [i64; 2],
    /// The whole `SubjectPublicKeyInfo`.
    pub key: &'a [u8],
    pub is_version_1: bool,
    /// It may sign others.
    pub is_authority: bool,
    pub constrains_names: bool,
    pub has_alternative_names: bool,
}

impl<'a> Certificate<'a> {
    pub fn parse(whole: &'a [u8]) -> Option<Self> {
        let mut outer = Der(whole).take(SEQUENCE)?;
        let signed = outer.whole()?;
        let (algorithm, signature) = (outer.take(SEQUENCE)?.0, outer.bits()?);
        let mut body = Der(signed).take(SEQUENCE)?;
        let is_version_1 = body.take(VERSION).is_none();
        let (_serial, _algorithm) = (body.any()?, body.any()?);
        let (issuer, mut times) = (body.take(SEQUENCE)?.0, body.take(SEQUENCE)?);
        let validity = [seconds(times.any()?.0)?, seconds(times.any()?.0)?];
        let (subject, key) = (body.take(SEQUENCE)?.0, body.whole()?);
        let _unique_ids = (body.take(0x81), body.take(0x82));
        let extensions = body.take(EXTENSIONS).and_then(|mut list| list.any()).unwrap_or(Der(&[]));
        let extension = |id: &[u8]| {
            extensions.each().find_map(|mut it| (it.any()?.0 == id).then(|| it.each().last())?)
        };
        let authority_flag =
            extension(BASIC_CONSTRAINTS).and_then(|mut it| it.any()?.take(BOOLEAN));
        Some(Self {
            whole,
            signed,
            algorithm,
            signature,
            issuer,
            subject,
            validity,
            key,
            is_version_1,
            is_authority: is_version_1 || authority_flag.is_some_and(|flag| flag.0 != [0]),
            constrains_names: extension(NAME_CONSTRAINTS).is_some(),
            has_alternative_names: extension(ALTERNATIVE_NAMES).is_some(),
        })
    }

    /// Whether its common name is `host`, or `*.` and the domain of `host`.
    pub fn is_named(&self, host: &str) -> bool {
        let mut attributes = Der(self.subject).each().flat_map(Der::each);
        let name =
            attributes.find_map(|mut pair| (pair.any()?.0 == COMMON_NAME).then(|| pair.any())?);
        let wildcard = host.split_once('.').map(|(_, domain)| format!("*.{domain}"));
        let mut accepted = wildcard.as_deref().into_iter().chain([host]);
        name.is_some_and(|name| accepted.any(|text| name.0.eq_ignore_ascii_case(text.as_bytes())))
    }

    /// Whether its key made `signature` over `message` with `algorithm`.
    pub fn has_signed(
        &self,
        algorithm: &dyn SignatureVerificationAlgorithm,
        message: &[u8],
        signature: &[u8],
    ) -> bool {
        let parts = Der(self.key).any().and_then(|mut key| Some((key.any()?.0, key.bits()?)));
        parts.is_some_and(|(kind, key)| {
            kind == algorithm.public_key_alg_id().as_ref()
                && algorithm.verify_signature(key, message, signature).is_ok()
        })
    }

    pub fn is_issued_by(&self, root: &Self, known: &[&dyn SignatureVerificationAlgorithm]) -> bool {
        self.issuer == root.subject
            && known.iter().any(|&algorithm| {
                self.algorithm == algorithm.signature_alg_id().as_ref()
                    && root.has_signed(algorithm, self.signed, self.signature)
            })
    }

    /// Its hash for SCRAM's channel binding (RFC 5929), if its signature names one plainly.
    pub fn end_point(&self) -> Option<Vec<u8>> {
        const RSA: &[u8] = &[0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 1, 1];
        const ECDSA: &[u8] = &[0x2a, 0x86, 0x48, 0xce, 0x3d, 4, 3];
        match Der(self.algorithm).any()?.0.split_last()? {
            (4 | 5 | 11, RSA) | (2, ECDSA) => Some(Sha256::digest(self.whole).to_vec()),
            (12, RSA) | (3, ECDSA) => Some(Sha384::digest(self.whole).to_vec()),
            (13, RSA) | (4, ECDSA) => Some(Sha512::digest(self.whole).to_vec()),
            _ => None,
        }
    }
}

/// Reads `YYMMDDhhmmssZ` or `YYYYMMDDhhmmssZ`.
fn seconds(time: &[u8]) -> Option<i64> {
    let digits = str::from_utf8(time).ok()?.strip_suffix('Z')?;
    let number = i64::try_from(digits.parse::<u64>().ok()?).ok()?;
    let [second, minute, hour, day, month] = [0, 1, 2, 3, 4].map(|i| number / 100_i64.pow(i) % 100);
    let year = match (digits.len(), number / 100_i64.pow(5)) {
        (12, year @ ..50) => 2000 + year,
        (12, year) => 1900 + year,
        (14, year) => year,
        _ => return None,
    };
    // With March as the first month, the leap day is the last of its year.
    let (year, month) = if month > 2 { (year, month - 3) } else { (year - 1, month + 9) };
    let leap_days = year / 4 - year / 100 + year / 400;
    let days = year * 365 + leap_days + (153 * month + 2) / 5 + day - 719_469;
    Some(((days * 24 + hour) * 60 + minute) * 60 + second)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_count_from_1970() {
        assert_eq!(seconds(b"700101000000Z"), Some(0));
        assert_eq!(seconds(b"240229123456Z"), Some(1_709_210_096));
        assert_eq!(seconds(b"21000301000000Z"), Some(4_107_542_400));
        assert_eq!(seconds(b"2402291234Z"), None);
    }
}
