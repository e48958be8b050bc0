//! A connection from its first byte until it has proved who it is. Nothing here waits for it.

use std::net::SocketAddr;
use std::sync::Arc;

use plimsoll_base::clock::{self, Instant};
use plimsoll_base::{Error, Result, SessionId, SqlState};
use plimsoll_engine::Doorkeeper;
use plimsoll_memory::{Account, Buffer, Charge, Consumer, KB};
use rustix::io::Errno;
use rustix::net::RecvFlags;

use crate::listener::Arrival;
use crate::output::header;
use crate::request::{Fields, violation};
use crate::scram::{self, Challenge};
use crate::socket;
use crate::startup::{Login, Opening, PACKET_LENGTHS};
use crate::transport::{Encryption, Transport};

/// The most that TLS holds: a handshake message or a record each way, and their plain text.
pub const CIPHER_COST: usize = 96 * KB;
/// The most that a byte of a first packet takes once parsed.
const PARSED_PER_BYTE: usize = 40;
/// The longest answer to a request for a password, and more than what is kept of two.
const MAX_ANSWER: usize = 1024;
const EXCHANGE_COST: usize = 4 * KB;
/// How a client that speaks TLS from the start begins.
const HANDSHAKE_RECORD: u8 = 0x16;

/// What is asked of a client.
pub struct Rules {
    /// `None` if clients are trusted.
    pub passwords: Option<Doorkeeper>,
    pub encryption: Option<Arc<dyn Encryption>>,
    pub requires_encryption: bool,
}

enum Stage {
    /// Before its log-in packet. It has been answered about this many kinds of encryption.
    Opening {
        asked: u8,
    },
    /// TLS comes next, once there is memory. The client may be waiting to be told so.
    Encrypting {
        has_asked: bool,
    },
    /// Its log-in packet is here, and waits for the memory to be read.
    Introduced,
    AskedForPassword,
    Challenged(Box<Challenge>),
    Proved,
}

/// What a guest needs next.
#[derive(Clone, PartialEq)]
pub enum Need {
    Bytes,
    Memory,
    Session,
    Cancel(SessionId, Vec<u8>),
}

pub struct Guest {
    pub transport: Transport,
    pub arrived: Instant,
    pub need: Need,
    /// The charge is for its parameters.
    pub login: Option<(Login, Charge)>,
    addresses: Option<[SocketAddr; 2]>,
    packet: Buffer,
    stage: Stage,
}

impl Guest {
    pub fn new((socket, addresses): Arrival, account: &Account) -> Self {
        Self {
            transport: Transport::new(socket),
            arrived: clock::now(),
            need: Need::Bytes,
            login: None,
            addresses,
            packet: Buffer::new(account),
            stage: Stage::Opening { asked: 0 },
        }
    }

    /// Goes as far as it can without waiting. `may_encrypt` says that the lobby has room for that.
    pub fn advance(&mut self, rules: &Rules, may_encrypt: bool) -> Result<Need> {
        loop {
            self.stage = match self.stage {
                Stage::Opening { asked: 0 } if self.begins_with_tls(rules) => {
                    Stage::Encrypting { has_asked: false }
                }
                Stage::Opening { asked } => {
                    if !self.read_packet(0, PACKET_LENGTHS)? {
                        return Ok(Need::Bytes);
                    }
                    match Opening::read(Fields(&self.packet[4..]))? {
                        Opening::Cancel(session, key) => return Ok(Need::Cancel(session, key)),
                        Opening::Login => Stage::Introduced,
                        Opening::Encryption { is_tls } => self.negotiate(rules, is_tls, asked)?,
                    }
                }
                Stage::Encrypting { has_asked } => {
                    let charge = may_encrypt.then(|| self.charge(CIPHER_COST)).flatten();
                    let (Some(charge), Some(encryption)) = (charge, &rules.encryption) else {
                        return Ok(Need::Memory);
                    };
                    if has_asked {
                        self.say(b"S")?;
                    }
                    self.transport.encrypt(encryption.begin()?, charge);
                    Stage::Opening { asked: u8::MAX }
                }
                Stage::Introduced => {
                    let cost = self.packet.len() * PARSED_PER_BYTE + EXCHANGE_COST;
                    let Some(charge) = self.charge(cost) else { return Ok(Need::Memory) };
                    self.greet(rules, charge)?
                }
                Stage::AskedForPassword | Stage::Challenged(_) => {
                    if !self.read_packet(1, 4..=MAX_ANSWER)? {
                        return Ok(Need::Bytes);
                    }
                    self.examine(rules)?
                }
                Stage::Proved => return Ok(Need::Session),
            };
        }
    }

    /// A charge that may leave the lobby with the guest.
    pub fn charge(&self, bytes: usize) -> Option<Charge> {
        Account::new(self.packet.account().budget(), Consumer::Sessions).charge(bytes).ok()
    }

    fn begins_with_tls(&self, rules: &Rules) -> bool {
        let mut first = [0];
        rules.encryption.is_some()
            && self.packet.is_empty()
            && rustix::net::recv(&*self.transport.socket, &mut first, RecvFlags::PEEK).is_ok()
            && first == [HANDSHAKE_RECORD]
    }

    fn negotiate(&mut self, rules: &Rules, is_tls: bool, asked: u8) -> Result<Stage> {
        self.packet.clear();
        // There are two kinds to ask for.
        if asked >= 2 {
            return Err(violation("encryption was already settled"));
        }
        if is_tls && rules.encryption.is_some() && self.addresses.is_some() {
            return Ok(Stage::Encrypting { has_asked: true });
        }
        self.say(b"N").map(|()| Stage::Opening { asked: asked + 1 })
    }

    fn binding<'r>(&self, rules: &'r Rules) -> Option<&'r [u8]> {
        self.transport.cipher().and(rules.encryption.as_ref())?.binding()
    }

    fn greet(&mut self, rules: &Rules, charge: Charge) -> Result<Stage> {
        let mut login = Login::read(Fields(&self.packet[4..]))?;
        self.packet.reset(0);
        login.startup.client = self.addresses.map(|[client, _]| client);
        login.startup.server = self.addresses.map(|[_, ours]| ours);
        login.startup.encryption = self.transport.cipher().and_then(|cipher| cipher.describe());
        if rules.requires_encryption
            && self.addresses.is_some()
            && self.transport.cipher().is_none()
        {
            let message = "this server accepts only connections that use TLS";
            return Err(Error::new(SqlState::INVALID_AUTHORIZATION_SPECIFICATION, message));
        }
        if let Some(body) = login.negotiation() {
            self.say(&[&header(b'v', body.len())[..], &body].concat())?;
        }
        self.login = Some((login, charge));
        if rules.passwords.is_none() {
            return Ok(Stage::Proved);
        }
        self.ask(10, &scram::offer(self.binding(rules))).map(|()| Stage::AskedForPassword)
    }

    /// Takes the next step of the password's exchange.
    fn examine(&mut self, rules: &Rules) -> Result<Stage> {
        let (Some((login, _)), Some(doorkeeper)) = (&self.login, &rules.passwords) else {
            return Err(Error::internal("a password was asked of nobody"));
        };
        let (packet, user) = (self.packet.take(), &login.startup.user);
        if packet[0] != b'p' {
            return Err(violation(format!(
                "expected SASL response, got message type {}",
                packet[0]
            )));
        }
        let Stage::Challenged(challenge) = &self.stage else {
            let (verifier, binding) = (doorkeeper.verifier(user)?, self.binding(rules));
            let (challenge, answer) = Challenge::new(Fields(&packet[5..]), verifier, binding)?;
            return self.ask(11, &answer).map(|()| Stage::Challenged(Box::new(challenge)));
        };
        let Some(answer) = challenge.check(&packet[5..])? else {
            let from =
                login.startup.client.map_or("a Unix socket".into(), |it| it.ip().to_string());
            tracing::warn!("password authentication failed for user {user:?} from {from}");
            let message = format!("password authentication failed for user \"{user}\"");
            return Err(Error::new(SqlState::INVALID_PASSWORD, message));
        };
        self.ask(12, &answer).map(|()| Stage::Proved)
    }

    fn ask(&mut self, step: u32, text: &str) -> Result<()> {
        self.say(
            &[&header(b'R', 4 + text.len())[..], &step.to_be_bytes(), text.as_bytes()].concat(),
        )
    }

    /// All that is said here fits in a new socket's buffer.
    fn say(&mut self, bytes: &[u8]) -> Result<()> {
        if self.transport.send(bytes) == Ok(bytes.len()) { Ok(()) } else { Err(socket::lost()) }
    }

    /// Reads what has arrived of a packet whose length follows `lead` bytes, and no further: plain
    /// text sent ahead must not pass for encrypted. Says whether the packet is whole.
    fn read_packet(
        &mut self,
        lead: usize,
        lengths: std::ops::RangeInclusive<usize>,
    ) -> Result<bool> {
        loop {
            let length = match self.packet.get(lead..).and_then(<[u8]>::first_chunk) {
                None => 4,
                Some(&length) => Some(u32::from_be_bytes(length) as usize)
                    .filter(|length| lengths.contains(length))
                    .ok_or_else(|| violation("invalid length of startup packet"))?,
            };
            let mut chunk = [0; 512];
            let wanted = chunk.len().min(lead + length - self.packet.len());
            if wanted == 0 {
                return Ok(true);
            }
            match self.transport.receive(&mut chunk[..wanted]) {
                Ok(count @ 1..) => self.packet.extend_from_slice(&chunk[..count])?,
                Err(Errno::AGAIN) => return Ok(false),
                Err(Errno::INTR) => {}
                _ => return Err(socket::lost()),
            }
        }
    }
}
