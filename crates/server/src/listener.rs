//! Where clients connect: TCP ports and Unix sockets.

use std::fs::{self, Permissions};
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::{fmt, io};

use plimsoll_base::{Error, Result};

/// Longer than the standard library's, for pools that connect all at once.
const BACKLOG: i32 = 4096;

/// What libpq calls a host.
#[derive(Clone, Debug)]
pub enum Host {
    Address(IpAddr),
    /// The directory of a Unix socket.
    Directory(PathBuf),
}

impl Host {
    pub fn is_local(&self) -> bool {
        !matches!(self, Self::Address(address) if !address.is_loopback())
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Address(address) => address.fmt(f),
            Self::Directory(directory) => directory.display().fmt(f),
        }
    }
}

pub enum Listener {
    Tcp(TcpListener, SocketAddr),
    Unix(UnixListener, PathBuf),
}

/// A new connection. Over TCP it has the client's address and ours.
pub type Arrival = (OwnedFd, Option<[SocketAddr; 2]>);

fn bind_unix(path: &Path) -> io::Result<UnixListener> {
    // A server that was killed leaves its socket behind.
    let is_socket = fs::symlink_metadata(path).is_ok_and(|it| it.file_type().is_socket());
    let is_refused = |cause: io::Error| cause.kind() == io::ErrorKind::ConnectionRefused;
    if is_socket && UnixStream::connect(path).is_err_and(is_refused) {
        fs::remove_file(path)?;
    }
    let listener = UnixListener::bind(path)?;
    // As with PostgreSQL, it is the directory that says who may reach it.
    fs::set_permissions(path, Permissions::from_mode(0o777)).map(|()| listener)
}

impl Listener {
    /// Listens on `port` of every host. For 0, that is a port which the first address has free.
    pub fn bind_all(hosts: &[Host], mut port: u16) -> Result<(Vec<Self>, u16)> {
        let mut hosts: Vec<_> = hosts.iter().collect();
        hosts.sort_by_key(|host| matches!(host, Host::Directory(_)));
        let mut listeners = Vec::new();
        for host in hosts {
            let listener = Self::bind(host, port)
                .map_err(|cause| Error::io(format_args!("listen on {host}, port {port}"), cause))?;
            if let Self::Tcp(_, address) = listener {
                port = address.port();
            }
            listeners.push(listener);
        }
        Ok((listeners, port))
    }

    fn bind(host: &Host, port: u16) -> io::Result<Self> {
        let listener = match host {
            Host::Address(address) => {
                let listener = TcpListener::bind((*address, port))?;
                let address = listener.local_addr()?;
                Self::Tcp(listener, address)
            }
            Host::Directory(directory) => {
                let path = directory.join(format!(".s.PGSQL.{port}"));
                Self::Unix(bind_unix(&path)?, path)
            }
        };
        rustix::io::ioctl_fionbio(&listener, true)?;
        rustix::net::listen(&listener, BACKLOG)?;
        Ok(listener)
    }

    /// The socket does not block.
    pub fn accept(&self) -> io::Result<Arrival> {
        let (socket, addresses): Arrival = match self {
            Self::Tcp(listener, _) => {
                let (stream, client) = listener.accept()?;
                // These fail only if the client has gone, which the first read will tell.
                _ = stream.set_nodelay(true);
                // Without this, a client whose machine vanished would hold its locks for good.
                _ = rustix::net::sockopt::set_socket_keepalive(&stream, true);
                let ours = stream.local_addr()?;
                (stream.into(), Some([client, ours]))
            }
            Self::Unix(listener, _) => (listener.accept()?.0.into(), None),
        };
        rustix::io::ioctl_fionbio(&socket, true)?;
        Ok((socket, addresses))
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Tcp(listener, _) => listener.as_fd(),
            Self::Unix(listener, _) => listener.as_fd(),
        }
    }
}

impl fmt::Display for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(_, address) => address.fmt(f),
            Self::Unix(_, path) => path.display().fmt(f),
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Self::Unix(_, path) = self {
            _ = fs::remove_file(path);
        }
    }
}
