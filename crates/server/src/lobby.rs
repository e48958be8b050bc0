//! Accepting connections, and reading their first packet.
//!
//! This happens on one thread that never waits for any one client. So a connection that says
//! nothing costs no thread, and a cancel request gets through even when every session is taken.

use std::io::{ErrorKind, Read};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;

use plimsoll_base::clock::{self, Duration, Instant};
use plimsoll_base::{Error, Result, SqlState, sync};
use plimsoll_engine::Engine;
use plimsoll_memory::{Account, Buffer, Charge, Consumer, KB, MB};
use rustix::event::{PollFd, PollFlags};

use crate::connection;
use crate::request::{Fields, violation};
use crate::roster::Roster;
use crate::socket::{self, Bell};
use crate::startup::{self, Login, Opening, PACKET_LENGTHS};

/// How long a connection may take over its first packet.
const TIME_LIMIT: Duration = Duration::from_secs(60);
/// How many connections may be at that stage.
const CAPACITY: usize = 256;
/// When the lobby is full, a connection this old makes way for a new one.
const CROWDED_TIME_LIMIT: Duration = Duration::from_secs(1);
/// How long to stop accepting after a failure, such as having no descriptor left.
const BACK_OFF: Duration = Duration::from_millis(100);
/// How often a guest that waits for memory asks again.
const RETRY: Duration = Duration::from_millis(5);
/// Threads beyond `max_connections`, for sessions that have just ended or are about to be refused.
const SPARE_THREADS: usize = 16;
/// Address space, twice the depth that a statement may reach. It is charged as it is used.
const STACK: usize = 2 * MB;
/// What a thread holds before it runs a statement: its control block and its outermost frames.
const THREAD_COST: usize = 16 * KB;
/// The most that a byte of a first packet takes once parsed.
const PARSED_PER_BYTE: usize = 40;

pub struct Lobby {
    engine: Engine,
    listener: TcpListener,
    roster: Arc<Roster>,
    closing: Arc<Bell>,
    account: Account,
    /// Oldest first.
    guests: Vec<Guest>,
    paused_until: Instant,
}

struct Guest {
    stream: TcpStream,
    address: SocketAddr,
    arrived: Instant,
    packet: Buffer,
    declined_encryption: u8,
    /// Its log-in has been read, and others' statements hold the memory for its thread.
    awaits_memory: bool,
}

impl Lobby {
    pub fn new(
        engine: Engine,
        listener: TcpListener,
        roster: Arc<Roster>,
        closing: Arc<Bell>,
    ) -> Result<Self> {
        // The allowance lets a cancel request in when the budget is spent.
        let account = Account::with_allowance(engine.budget(), Consumer::Sessions, 16 * KB)?;
        let (guests, paused_until) = (Vec::new(), clock::now());
        Ok(Self { engine, listener, roster, closing, account, guests, paused_until })
    }

    /// Returns once the closing bell rings.
    pub fn run(mut self) {
        loop {
            let oldest = self.guests.first().map(|guest| guest.arrived);
            let opens = match oldest {
                Some(arrived) if self.guests.len() >= CAPACITY => arrived + CROWDED_TIME_LIMIT,
                _ => self.paused_until,
            };
            let (listening, deadline) = if clock::now() >= opens {
                (PollFlags::IN, oldest.map(|arrived| arrived + TIME_LIMIT))
            } else {
                (PollFlags::empty(), Some(opens))
            };

            let is_crowded = self.guests.iter().any(|guest| guest.awaits_memory);
            let deadline = if is_crowded { Some(clock::now() + RETRY) } else { deadline };

            let mut descriptors = vec![
                PollFd::new(&self.closing, PollFlags::IN),
                PollFd::new(&self.listener, listening),
            ];
            descriptors.extend(self.guests.iter().map(|guest| {
                let wanted = if guest.awaits_memory { PollFlags::empty() } else { PollFlags::IN };
                PollFd::new(&guest.stream, wanted)
            }));
            if let Err(cause) = socket::poll(&mut descriptors, deadline) {
                tracing::warn!("could not wait for connections: {cause}");
            }
            let ready: Vec<_> = descriptors.iter().map(|d| !d.revents().is_empty()).collect();
            if ready[0] {
                return;
            }

            let now = clock::now();
            for (guest, &has_sent) in std::mem::take(&mut self.guests).into_iter().zip(&ready[2..])
            {
                if has_sent && guest.awaits_memory {
                    // It was asked for nothing, so it has hung up.
                } else if has_sent || guest.awaits_memory {
                    self.attend(guest);
                } else if now < guest.arrived + TIME_LIMIT {
                    self.guests.push(guest);
                }
            }
            if ready[1] {
                self.accept();
            }
        }
    }

    fn accept(&mut self) {
        let (stream, address) = match self.listener.accept() {
            Ok(accepted) => accepted,
            Err(cause) => {
                if !matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::ConnectionAborted) {
                    tracing::warn!("could not accept a connection: {cause}");
                    self.paused_until = clock::now() + BACK_OFF;
                }
                return;
            }
        };
        if stream.set_nonblocking(true).and_then(|()| stream.set_nodelay(true)).is_err() {
            return;
        }
        // Without this, a client whose machine vanished would hold its locks for good.
        _ = rustix::net::sockopt::set_socket_keepalive(&stream, true);
        if self.guests.len() >= CAPACITY {
            startup::refuse(&self.guests.remove(0).stream, &too_many());
        }
        let (arrived, packet) = (clock::now(), Buffer::new(&self.account));
        let (declined_encryption, awaits_memory) = (0, false);
        self.attend(Guest { stream, address, arrived, packet, declined_encryption, awaits_memory });
    }

    fn attend(&mut self, mut guest: Guest) {
        match guest.read_packet() {
            Ok(true) => {}
            Ok(false) => return self.guests.push(guest),
            Err(error) if error.state == SqlState::CONNECTION_FAILURE => return,
            Err(error) if error.state == SqlState::OUT_OF_MEMORY => {
                return startup::refuse(&guest.stream, &too_many());
            }
            Err(error) => return startup::refuse(&guest.stream, &error),
        }
        match Opening::read(Fields(&guest.packet[4..])) {
            // There are two kinds to ask for.
            Ok(Opening::Encryption) if guest.declined_encryption < 2 => {
                guest.declined_encryption += 1;
                guest.packet.clear();
                _ = socket::send(&guest.stream, b"N");
                self.guests.push(guest);
            }
            Ok(Opening::Encryption) => {
                startup::refuse(&guest.stream, &violation("encryption was already declined"));
            }
            Ok(Opening::Cancel { session, key }) => {
                if self.roster.is_key_of(session, key) {
                    self.engine.cancel(session);
                }
            }
            Ok(Opening::Login(mut login)) => {
                login.startup.client = Some(guest.address);
                let account = Account::new(self.engine.budget(), Consumer::Sessions);
                let parsed = guest.packet.len() * PARSED_PER_BYTE;
                let charges = account
                    .charge(THREAD_COST)
                    .and_then(|thread| account.charge(parsed).map(|parsed| (thread, parsed)));
                if charges.is_err() && clock::now() < guest.arrived + TIME_LIMIT {
                    guest.awaits_memory = true;
                    return self.guests.push(guest);
                }
                let stream = Arc::new(guest.stream);
                if let Err(error) = charges.and_then(|it| self.admit(&stream, login, it)) {
                    startup::refuse(&stream, &error);
                }
            }
            Err(error) => startup::refuse(&guest.stream, &error),
        }
    }

    fn admit(
        &self,
        stream: &Arc<TcpStream>,
        login: Login,
        (thread, parsed): (Charge, Charge),
    ) -> Result<()> {
        let seat = self.roster.seat(self.engine.max_connections() + SPARE_THREADS);
        let mut seat = seat.ok_or_else(too_many)?;
        stream.set_nonblocking(false).map_err(|_| socket::lost())?;
        let (engine, stream) = (self.engine.clone(), stream.clone());
        let work = move || {
            connection::serve(&engine, &stream, (login, parsed), &mut seat);
            // The seat goes last: an empty roster means that nobody holds the database open.
            drop((engine, stream, thread, seat));
        };
        sync::spawn("session", STACK, work).map(drop)
    }
}

fn too_many() -> Error {
    Error::new(SqlState::TOO_MANY_CONNECTIONS, "sorry, too many clients already")
}

impl Guest {
    /// Reads what has arrived of the packet, and no further. Says whether it is whole.
    fn read_packet(&mut self) -> Result<bool> {
        loop {
            let length = match self.packet.first_chunk() {
                None => 4,
                Some(&length) => Some(u32::from_be_bytes(length) as usize)
                    .filter(|length| PACKET_LENGTHS.contains(length))
                    .ok_or_else(|| violation("invalid length of startup packet"))?,
            };
            let mut chunk = [0; 512];
            let wanted = chunk.len().min(length - self.packet.len());
            if wanted == 0 {
                return Ok(true);
            }
            match self.stream.read(&mut chunk[..wanted]) {
                Ok(count @ 1..) => self.packet.extend_from_slice(&chunk[..count])?,
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => return Ok(false),
                _ => return Err(socket::lost()),
            }
        }
    }
}
