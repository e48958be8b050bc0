//! PostgreSQL's wire protocol, version 3.0.
//!
//! One thread, the lobby, accepts connections and reads their first packet. Each session then has
//! a thread of its own and blocking I/O, so that a request costs one read and one write, and no
//! hand-off. No other crate knows the wire format.

#![forbid(unsafe_code)]

mod connection;
mod input;
mod lobby;
mod output;
mod request;
mod roster;
mod socket;
mod startup;

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use plimsoll_base::sync::{self, JoinHandle};
use plimsoll_base::{Error, Result};
use plimsoll_engine::Engine;
use plimsoll_memory::MB;

use lobby::Lobby;
use roster::Roster;
use socket::Bell;

/// Serves a database to whoever can reach its address. It asks for no password.
pub struct Server {
    engine: Engine,
    address: SocketAddr,
    roster: Arc<Roster>,
    closing: Arc<Bell>,
    lobby: Option<JoinHandle<()>>,
}

impl Server {
    pub fn start(engine: Engine, address: SocketAddr) -> Result<Self> {
        let listen = || {
            let listener = TcpListener::bind(address)?;
            listener.set_nonblocking(true)?;
            // A longer queue than the standard library's, for pools that connect all at once.
            rustix::net::listen(&listener, 4096)?;
            Ok((listener.local_addr()?, listener, Arc::new(Bell::new()?)))
        };
        let (address, listener, closing) =
            listen().map_err(|cause| Error::io(format_args!("listen on {address}"), cause))?;
        let roster = Arc::new(Roster::default());
        let lobby = Lobby::new(engine.clone(), listener, roster.clone(), closing.clone())?;
        let lobby = Some(sync::spawn("lobby", MB, move || lobby.run())?);
        Ok(Self { engine, address, roster, closing, lobby })
    }

    /// Where it listens, with the port that the system chose if none was asked for.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Ends every session, whatever its client is doing, and closes the database.
    pub fn stop(mut self) -> Result<()> {
        self.close()
    }

    /// Ends the sessions that came through this server, and leaves the database open for others.
    pub fn withdraw(&mut self) {
        let Some(lobby) = self.lobby.take() else { return };
        self.closing.ring();
        _ = lobby.join();
        self.roster.close().into_iter().for_each(|session| self.engine.terminate(session));
        self.roster.wait_until_empty();
    }

    fn close(&mut self) -> Result<()> {
        let Some(lobby) = self.lobby.take() else { return Ok(()) };
        self.closing.ring();
        // A panic there has been printed, and the database must be closed all the same.
        _ = lobby.join();
        let closed = self.engine.close();
        self.roster.wait_until_empty();
        closed
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            tracing::error!("could not close the database: {error:?}");
        }
    }
}
