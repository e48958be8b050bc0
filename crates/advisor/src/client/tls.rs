//! TLS by libpq's rules.
//!
//! Those accept three things that the web's do not, and that `openssl req` and `openssl x509` make
//! by default: a self-signed certificate that is itself the root, a version 1 certificate, and a
//! host named only by the common name. Everything else goes to the web's verifier.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, ring, verify_tls13_signature_with_raw_key};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, ClientConnection, DigitallySignedStruct, RootCertStore,
    SignatureScheme, version,
};

use super::certificate::Certificate;
use super::target::{SslMode, Target};
use crate::{Error, Result};

const SYSTEM_ROOTS: [&str; 3] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"];

type Verdict<T> = std::result::Result<T, rustls::Error>;

#[derive(Debug)]
struct Verifier {
    /// With none, the connection is encrypted but anybody may be at its other end.
    roots: Option<Vec<CertificateDer<'static>>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

pub fn session(target: &Target, host: &str) -> Result<ClientConnection> {
    #[expect(deprecated, reason = "the other provider needs more than a C compiler to build")]
    let provider = Arc::new(ring::default_provider());
    let verifier = Verifier {
        roots: roots(target)?,
        checks_name: target.ssl_mode == SslMode::VerifyFull,
        algorithms: provider.signature_verification_algorithms,
    };
    let versions = match target.get("ssl_min_protocol_version") {
        Some("TLSv1.3") => &[&version::TLS13][..],
        _ => rustls::ALL_VERSIONS,
    };
    let builder = ClientConfig::builder_with_provider(provider).with_protocol_versions(versions)?;
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    let own = target.file("sslcert", ".postgresql/postgresql.crt").filter(|path| path.exists());
    let config = match own.zip(target.file("sslkey", ".postgresql/postgresql.key")) {
        Some((chain, key)) => {
            let key =
                PrivateKeyDer::from_pem_file(&key).map_err(|error| unreadable(&key, &error))?;
            builder.with_client_auth_cert(certificates(&chain)?, key)?
        }
        None => builder.with_no_client_auth(),
    };
    let name = ServerName::try_from(host.to_owned()).map_err(|_| "TLS cannot name this host")?;
    Ok(ClientConnection::new(Arc::new(config), name)?)
}

fn roots(target: &Target) -> Result<Option<Vec<CertificateDer<'static>>>> {
    let path = match target.get("sslrootcert") {
        Some("system") => {
            let chosen = std::env::var_os("SSL_CERT_FILE").map(PathBuf::from);
            chosen
                .or_else(|| SYSTEM_ROOTS.map(PathBuf::from).into_iter().find(|path| path.exists()))
        }
        _ => target.file("sslrootcert", ".postgresql/root.crt"),
    };
    let revocations = target.file("sslcrl", ".postgresql/root.crl").filter(|it| it.exists());
    match path {
        Some(path) if path.exists() && revocations.is_some() => {
            Err("there is a certificate revocation list, and those are not supported".into())
        }
        Some(path) if path.exists() => certificates(&path).map(Some),
        _ if target.ssl_mode < SslMode::VerifyCa => Ok(None),
        Some(path) => {
            Err(format!("no root certificate at {}: give sslrootcert", path.display()).into())
        }
        None => Err("no root certificate: give sslrootcert".into()),
    }
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(all) if all.is_empty() => Err(unreadable(path, &"it holds no certificate")),
        all => all.map_err(|error| unreadable(path, &error)),
    }
}

fn unreadable(path: &Path, why: &dyn std::fmt::Display) -> Error {
    format!("could not read {}: {why}", path.display()).into()
}

impl From<rustls::Error> for Error {
    fn from(error: rustls::Error) -> Self {
        format!("TLS: {error}").into()
    }
}

fn parse<'a>(der: &'a CertificateDer<'_>) -> Verdict<Certificate<'a>> {
    Ok(Certificate::parse(der).ok_or(CertificateError::BadEncoding)?)
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Verdict<ServerCertVerified> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let leaf = parse(der)?;
        let is_root = roots.iter().any(|root| root.as_ref() == der.as_ref());
        let mut roots = roots.clone();
        roots.retain(|root| {
            let is_current = |[from, to]: [i64; 2]| (from..=to).contains(&(now.as_secs() as i64));
            Certificate::parse(root).is_some_and(|it| it.is_authority && is_current(it.validity))
        });
        if is_root || leaf.is_version_1 {
            let mut issuers = roots.iter().filter_map(|root| Certificate::parse(root));
            if !is_root && !issuers.any(|root| leaf.is_issued_by(&root, self.algorithms.all)) {
                return Err(CertificateError::UnknownIssuer.into());
            }
            match now.as_secs() as i64 {
                now if now < leaf.validity[0] => return Err(CertificateError::NotValidYet.into()),
                now if now > leaf.validity[1] => return Err(CertificateError::Expired.into()),
                _ => {}
            }
        } else {
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(roots.iter().cloned());
            let (leaf, known) = (ParsedCertificate::try_from(der)?, self.algorithms.all);
            verify_server_cert_signed_by_trust_anchor(&leaf, &store, intermediates, now, known)?;
        }
        // An issuer's constraints have been tested only against alternative names.
        let is_constrained = !is_root
            && (roots.iter().filter_map(|it| Certificate::parse(it)))
                .chain(intermediates.iter().filter_map(|it| Certificate::parse(it)))
                .any(|issuer| issuer.constrains_names);
        if self.checks_name && leaf.has_alternative_names {
            verify_server_name(&ParsedCertificate::try_from(der)?, name)?;
        } else if self.checks_name && (is_constrained || !leaf.is_named(&name.to_str())) {
            return Err(CertificateError::NotValidForName.into());
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        let leaf = parse(der)?;
        let schemes = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let mut algorithms = schemes.flat_map(|(_, algorithms)| algorithms.iter());
        match algorithms.any(|&algorithm| leaf.has_signed(algorithm, message, signed.signature())) {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => Err(CertificateError::BadSignature.into()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        let key = parse(der)?.key.into();
        verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
