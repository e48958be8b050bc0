//! A session's socket, and how other threads reach a session that waits on it.
//!
//! A read simply blocks, with no `poll` before it; termination ends it by shutting the socket's
//! read side, which leaves the write side for the last error. A write never blocks. Only a session
//! that must wait to write, or listens, or has an idle timeout, makes a [`Bell`] and polls.

use std::cell::RefCell;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, OnceLock};

use plimsoll_base::clock::{self, Duration, Instant};
use plimsoll_base::sync::{AtomicBool, Ordering, fence};
use plimsoll_base::{Error, Result, SqlState, WaitEvent, Waiter};
use plimsoll_memory::process;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::net::Shutdown;
use rustix::net::sockopt::{Timeout, set_socket_timeout};

use crate::transport::Transport;

/// A session whose client has been silent this long gives back the stack that it is not using.
const RESTED: Duration = Duration::from_secs(1);

/// A descriptor that any thread can make readable.
pub struct Bell {
    rope: UnixStream,
    ear: UnixStream,
}

impl Bell {
    pub fn new() -> io::Result<Self> {
        let (rope, ear) = UnixStream::pair()?;
        rope.set_nonblocking(true)?;
        ear.set_nonblocking(true)?;
        Ok(Self { rope, ear })
    }

    pub fn ring(&self) {
        // This fails only when the bell is already full of rings.
        _ = (&self.rope).write(&[0]);
    }

    fn silence(&self) {
        _ = (&self.ear).read(&mut [0; 64]);
    }
}

impl AsFd for Bell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.ear.as_fd()
    }
}

/// Waits until a descriptor is ready, or `deadline`, or for no reason.
pub fn poll(descriptors: &mut [PollFd<'_>], deadline: Option<Instant>) -> io::Result<()> {
    let left = deadline.map(|deadline| deadline.saturating_duration_since(clock::now()));
    let timeout = left.and_then(|left| Timespec::try_from(left).ok());
    match rustix::event::poll(descriptors, timeout.as_ref()) {
        Ok(_) | Err(Errno::INTR) => Ok(()),
        Err(cause) => Err(cause.into()),
    }
}

/// The client has gone, or its socket has failed.
#[cold]
pub fn lost() -> Error {
    Error::new(SqlState::CONNECTION_FAILURE, "connection to client lost").fatal()
}

/// What a session's alarm shares with its thread.
struct Line {
    stream: Arc<OwnedFd>,
    bell: OnceLock<Bell>,
    /// The alarm has gone off since the last wait, perhaps before there was a bell.
    alerted: AtomicBool,
}

pub struct Socket {
    transport: RefCell<Transport>,
    line: Arc<Line>,
    waiter: Arc<Waiter>,
}

impl Socket {
    pub fn new(transport: Transport, waiter: &Arc<Waiter>) -> Self {
        let stream = transport.socket.clone();
        // Without this, a read polls first.
        _ = rustix::io::ioctl_fionbio(&*stream, false);
        // Without the timeout the session only keeps its stack.
        _ = set_socket_timeout(&*stream, Timeout::Recv, Some(RESTED));
        let line = Arc::new(Line { stream, bell: OnceLock::new(), alerted: false.into() });
        // Weak, or whoever still holds the waiter would keep the socket open.
        let (weak_line, weak_waiter) = (Arc::downgrade(&line), Arc::downgrade(waiter));
        waiter.set_alarm(move || {
            let (Some(line), Some(waiter)) = (weak_line.upgrade(), weak_waiter.upgrade()) else {
                return;
            };
            if waiter.check_terminated().is_err() {
                _ = rustix::net::shutdown(&*line.stream, Shutdown::Read);
            }
            if !line.alerted.swap(true, Ordering::SeqCst) {
                fence(Ordering::SeqCst);
                if let Some(bell) = line.bell.get() {
                    bell.ring();
                }
            }
        });
        // A termination that found no alarm is seen by the first read.
        fence(Ordering::SeqCst);
        Self { transport: transport.into(), line, waiter: waiter.clone() }
    }

    /// Reads at least one byte.
    pub fn read(&self, buffer: &mut [u8]) -> Result<usize> {
        let _waiting = self.waiter.report(WaitEvent::ClientRead);
        loop {
            self.waiter.check_terminated()?;
            match self.transport.borrow_mut().receive(buffer) {
                Ok(count @ 1..) => return Ok(count),
                Err(Errno::INTR) => {}
                Err(Errno::AGAIN) => {
                    process::release_stack();
                    let readable = PollFd::new(&*self.line.stream, PollFlags::IN);
                    poll(&mut [readable], None).map_err(|_| lost())?;
                }
                _ => return self.waiter.check_terminated().and(Err(lost())),
            }
        }
    }

    /// Writes `bytes`, and returns how many: fewer only if the client is still not reading after
    /// `patience`.
    pub fn write(&self, bytes: &[u8], patience: Option<Duration>) -> Result<usize> {
        let (mut written, mut deadline) = (0, None);
        while written < bytes.len() {
            match self.transport.borrow_mut().send(&bytes[written..]) {
                Ok(count) => written += count,
                Err(Errno::INTR) => {}
                Err(Errno::AGAIN) => {
                    let now = clock::now();
                    deadline = deadline.or(patience.map(|patience| now + patience));
                    if deadline.is_some_and(|deadline| now >= deadline) {
                        break;
                    }
                    self.waiter.check_terminated()?;
                    self.wait(PollFlags::OUT, WaitEvent::ClientWrite, deadline)?;
                }
                Err(_) => return Err(lost()),
            }
        }
        Ok(written)
    }

    /// Says whether there is something to read; if not, the alarm rang or `deadline` has passed.
    pub fn wait_to_read(&self, deadline: Option<Instant>) -> Result<bool> {
        let has_unread = self.transport.borrow_mut().has_unread();
        Ok(has_unread || self.wait(PollFlags::IN, WaitEvent::ClientRead, deadline)?)
    }

    fn wait(&self, ready: PollFlags, event: WaitEvent, deadline: Option<Instant>) -> Result<bool> {
        let failed = |cause| Error::io("wait for the client", cause).fatal();
        let Line { stream, bell, alerted } = &*self.line;
        let bell = match bell.get() {
            Some(bell) => bell,
            None => {
                let new = Bell::new().map_err(failed)?;
                bell.get_or_init(|| new)
            }
        };
        fence(Ordering::SeqCst);
        let deadline =
            if alerted.swap(false, Ordering::SeqCst) { Some(clock::now()) } else { deadline };
        let _waiting = self.waiter.report(event);
        let mut descriptors = [PollFd::new(stream, ready), PollFd::new(bell, PollFlags::IN)];
        poll(&mut descriptors, deadline).map_err(failed)?;
        if !descriptors[1].revents().is_empty() {
            bell.silence();
        }
        Ok(!descriptors[0].revents().is_empty())
    }
}
