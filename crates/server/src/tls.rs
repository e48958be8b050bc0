//! TLS, by rustls.

use std::fmt::Display;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::Arc;

use plimsoll_base::{Error, Result, SqlState};
use rustix::io::Errno;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::NoServerSessionStorage;
use rustls::{ProtocolVersion, ServerConfig, ServerConnection};
use sha2::{Digest, Sha256, Sha384, Sha512};

use crate::transport::{Cipher, Encryption, receive_plain, send_plain};

/// The most plain text in one record.
const RECORD: usize = 16 << 10;
const MOST_READS: u32 = 32;

pub struct Tls {
    config: Arc<ServerConfig>,
    binding: Option<Vec<u8>>,
}

fn unusable(what: &str, path: &Path, cause: impl Display) -> Error {
    Error::new(SqlState::CONFIG_FILE_ERROR, format!("could not load the {what} {path:?}: {cause}"))
}

/// The contents of the DER element that `bytes` begins with, and what follows it.
fn element(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let [_tag, first, rest @ ..] = bytes else { return None };
    let Some(count @ ..=4) = first.checked_sub(0x80) else {
        return rest.split_at_checked(usize::from(*first));
    };
    let (digits, rest) = rest.split_at_checked(count.into())?;
    rest.split_at_checked(digits.iter().fold(0, |len, &digit| len << 8 | usize::from(digit)))
}

/// `tls-server-end-point` (RFC 5929): the certificate, under the hash that its signature uses.
fn end_point(certificate: &[u8]) -> Option<Vec<u8>> {
    let (_signed, rest) = element(element(certificate)?.0)?;
    let (algorithm, _) = element(element(rest)?.0)?;
    let rsa = algorithm.strip_prefix(b"\x2a\x86\x48\x86\xf7\x0d\x01\x01");
    let ecdsa = algorithm.strip_prefix(b"\x2a\x86\x48\xce\x3d\x04");
    Some(match (rsa, ecdsa) {
        (Some([4 | 5 | 11]), _) | (_, Some([1] | [3, 2])) => Sha256::digest(certificate).to_vec(),
        (Some([12]), _) | (_, Some([3, 3])) => Sha384::digest(certificate).to_vec(),
        (Some([13]), _) | (_, Some([3, 4])) => Sha512::digest(certificate).to_vec(),
        _ => return None,
    })
}

impl Tls {
    /// Reads PEM files: the server's certificate followed by any intermediate ones, and its key.
    pub fn load(certificate: &Path, key: &Path) -> Result<Self> {
        let chain: Vec<_> = CertificateDer::pem_file_iter(certificate)
            .and_then(Iterator::collect)
            .map_err(|cause| unusable("certificate", certificate, cause))?;
        let own =
            chain.first().ok_or_else(|| unusable("certificate", certificate, "it holds none"))?;
        let binding = end_point(own);
        let secret =
            PrivateKeyDer::from_pem_file(key).map_err(|cause| unusable("key", key, cause))?;
        #[expect(deprecated, reason = "the other provider needs more than a C compiler to build")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, secret))
            .map_err(|cause| unusable("certificate and its key", key, cause))?;
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        // PostgreSQL's clients never resume a session.
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Ok(Self { config: Arc::new(config), binding })
    }
}

impl Encryption for Tls {
    fn begin(&self) -> Result<Box<dyn Cipher>> {
        let connection = ServerConnection::new(self.config.clone());
        let connection = connection.map_err(|cause| Error::internal(cause.to_string()))?;
        Ok(Box::new(Session { connection, in_flight: 0 }))
    }

    fn binding(&self) -> Option<&[u8]> {
        self.binding.as_deref()
    }
}

struct Session {
    connection: ServerConnection,
    /// Bytes that have been encrypted, and do not count as sent until all of their record is.
    in_flight: usize,
}

struct Plain<'a>(BorrowedFd<'a>);

impl Read for Plain<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(receive_plain(self.0, buffer)?)
    }
}

impl Write for Plain<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(send_plain(self.0, bytes)?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn errno(cause: io::Error) -> Errno {
    Errno::from_io_error(&cause).unwrap_or(Errno::PROTO)
}

impl Session {
    fn flush(&mut self, socket: BorrowedFd<'_>) -> Result<(), Errno> {
        while self.connection.wants_write() {
            self.connection.write_tls(&mut Plain(socket)).map_err(errno)?;
        }
        Ok(())
    }
}

impl Cipher for Session {
    fn receive(&mut self, socket: BorrowedFd<'_>, buffer: &mut [u8]) -> Result<usize, Errno> {
        let mut reads = 0;
        loop {
            match self.connection.reader().read(buffer) {
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => {}
                outcome => return outcome.map_err(errno),
            }
            // The handshake's replies.
            _ = self.flush(socket);
            // A client can send records without end that hold no text.
            reads += 1;
            if reads > MOST_READS {
                return Err(Errno::AGAIN);
            }
            self.connection.read_tls(&mut Plain(socket)).map_err(errno)?;
            self.connection.process_new_packets().map_err(|cause| {
                tracing::debug!("TLS failed: {cause}");
                Errno::PROTO
            })?;
        }
    }

    fn send(&mut self, socket: BorrowedFd<'_>, bytes: &[u8]) -> Result<usize, Errno> {
        if self.in_flight == 0 {
            let record = &bytes[..bytes.len().min(RECORD)];
            self.in_flight = self.connection.writer().write(record).map_err(errno)?;
        }
        self.flush(socket).map(|()| std::mem::take(&mut self.in_flight))
    }

    fn has_unread(&mut self) -> bool {
        let state = self.connection.process_new_packets();
        state.map_or(true, |state| state.plaintext_bytes_to_read() > 0 || state.peer_has_closed())
    }

    fn has_unsent(&self) -> bool {
        self.connection.wants_write()
    }

    fn describe(&self) -> Option<[&'static str; 2]> {
        let is_old = self.connection.protocol_version()? == ProtocolVersion::TLSv1_2;
        let suite = self.connection.negotiated_cipher_suite()?.suite().as_str()?;
        Some([if is_old { "TLSv1.2" } else { "TLSv1.3" }, suite])
    }

    fn close(&mut self, socket: BorrowedFd<'_>) {
        self.connection.send_close_notify();
        _ = self.flush(socket);
    }
}
