//! A connection's bytes, over TCP or a Unix socket, plain or encrypted.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use plimsoll_base::Result;
use plimsoll_memory::Charge;
use rustix::io;
use rustix::net::{RecvFlags, SendFlags};

/// A certificate and its key.
pub trait Encryption: Send + Sync {
    fn begin(&self) -> Result<Box<dyn Cipher>>;
    /// The certificate's digest, to which a log-in can be bound, if its kind has one.
    fn binding(&self) -> Option<&[u8]>;
}

/// One connection's encryption. Its calls are those of [`Transport`].
pub trait Cipher: Send {
    fn receive(&mut self, socket: BorrowedFd<'_>, buffer: &mut [u8]) -> io::Result<usize>;
    fn send(&mut self, socket: BorrowedFd<'_>, bytes: &[u8]) -> io::Result<usize>;
    fn has_unread(&mut self) -> bool;
    fn has_unsent(&self) -> bool;
    /// The protocol version and the cipher suite, once they are agreed.
    fn describe(&self) -> Option<[&'static str; 2]>;
    /// Tells the peer, if it is listening, that nothing has been cut off.
    fn close(&mut self, socket: BorrowedFd<'_>);
}

pub struct Transport {
    pub socket: Arc<OwnedFd>,
    cipher: Option<(Box<dyn Cipher>, Charge)>,
}

pub fn receive_plain(socket: BorrowedFd<'_>, buffer: &mut [u8]) -> io::Result<usize> {
    rustix::net::recv(socket, buffer, RecvFlags::empty()).map(|(count, _)| count)
}

pub fn send_plain(socket: BorrowedFd<'_>, bytes: &[u8]) -> io::Result<usize> {
    // On Apple's systems the standard library has turned the signal off for the whole socket.
    #[cfg(target_vendor = "apple")]
    let flags = SendFlags::DONTWAIT;
    #[cfg(not(target_vendor = "apple"))]
    let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
    rustix::net::send(socket, bytes, flags)
}

impl Transport {
    pub fn new(socket: OwnedFd) -> Self {
        Self { socket: Arc::new(socket), cipher: None }
    }

    /// Everything from here on goes through `cipher`, whose buffers `charge` pays for.
    pub fn encrypt(&mut self, cipher: Box<dyn Cipher>, charge: Charge) {
        self.cipher = Some((cipher, charge));
    }

    pub fn cipher(&self) -> Option<&dyn Cipher> {
        self.cipher.as_ref().map(|(cipher, _)| &**cipher)
    }

    /// Blocks if the socket does. Zero is the end.
    #[inline]
    pub fn receive(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.cipher {
            None => receive_plain(self.socket.as_fd(), buffer),
            Some((cipher, _)) => cipher.receive(self.socket.as_fd(), buffer),
        }
    }

    /// Sends as much as the kernel takes at once. What it did not take must be sent next.
    #[inline]
    pub fn send(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.cipher {
            None => send_plain(self.socket.as_fd(), bytes),
            Some((cipher, _)) => cipher.send(self.socket.as_fd(), bytes),
        }
    }

    /// Whether there are bytes to receive that the socket no longer shows.
    pub fn has_unread(&mut self) -> bool {
        self.cipher.as_mut().is_some_and(|(cipher, _)| cipher.has_unread())
    }
}

impl Drop for Transport {
    fn drop(&mut self) {
        if let Some((cipher, _)) = &mut self.cipher {
            cipher.close(self.socket.as_fd());
        }
    }
}
