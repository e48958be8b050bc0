//! Letting PostgreSQL's clients into a database that a program has open.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};

use crate::{Database, Error, Result};

/// How to serve a database. It listens on 127.0.0.1 only.
#[derive(Clone, Debug)]
#[must_use]
pub struct ServerOptions {
    port: u16,
    trusts_local_users: bool,
}

impl ServerOptions {
    /// For this port, or with 0 for any that is free. Clients must give their role's password.
    pub fn new(port: u16) -> Self {
        Self { port, trusts_local_users: false }
    }

    /// Lets every user and program on this machine read and change everything, without a password.
    pub fn trust_local_users(mut self) -> Self {
        self.trusts_local_users = true;
        self
    }
}

/// Serves a database until it is dropped, which ends its clients' sessions and no others.
#[must_use = "dropping a server stops it"]
pub struct Server(plimsoll_server::Server);

impl Database {
    /// Serves the database to `psql` and other PostgreSQL clients, on threads of its own and within
    /// the same memory limit. The role and the first database are both `postgres`.
    pub fn serve(&self, options: ServerOptions) -> Result<Server> {
        let config = plimsoll_server::Config::local(options.port, options.trusts_local_users);
        plimsoll_server::Server::start(self.engine.clone(), config).map(Server).map_err(Error)
    }
}

impl Server {
    /// Where it listens, with the port that the system chose if 0 was asked for.
    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.0.port()).into()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.0.withdraw();
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("address", &self.address()).finish()
    }
}
