//! One session's channels, and its transaction's way into the queue.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use plimsoll_base::hash::HashMap;
use plimsoll_base::{Error, Oid, Result, SessionId, SqlState, Waiter};
use plimsoll_memory::{Account, Charge};
use plimsoll_slru::SlruSession;
use plimsoll_spill::SpillSpace;

use super::NotifyQueue;
use super::pending::Pending;
use super::queue::{Batch, Reader};

const MAX_CHANNEL_BYTES: usize = 63;
const MAX_PAYLOAD_BYTES: usize = 7999;
/// A channel's name and its place in a table, with slack.
const BYTES_PER_CHANNEL: usize = 160;

/// The first byte of a pending change of channels. The rest is the channel.
const LISTEN: u8 = 0;
const UNLISTEN: u8 = 1;
const UNLISTEN_ALL: u8 = 2;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notification {
    pub sender: SessionId,
    pub channel: String,
    pub payload: String,
}

pub struct Notifier {
    queue: Arc<NotifyQueue>,
    cache: SlruSession,
    database: Cell<Oid>,
    savepoints: Cell<usize>,
    /// Whether the transaction has used this at all: the one branch that others pay.
    used: Cell<bool>,
    state: RefCell<State>,
}

struct State {
    /// Each is the channel's length in one byte, the channel and the payload.
    notifications: Pending,
    changes: Pending,
    channels: Channels,
    /// Present while there are channels, and during a commit that adds the first.
    reader: Option<Reader>,
    /// What a commit in progress has made ready.
    batch: Option<Batch>,
    next_channels: Option<Channels>,
}

/// Names, each with its rank in the order added.
struct Channels {
    ranks: HashMap<Box<[u8]>, u64>,
    added: u64,
    charge: Charge,
}

impl Channels {
    fn new(account: &Account) -> Self {
        Self { ranks: HashMap::default(), added: 0, charge: Charge::new(account) }
    }

    fn with_changes(&self, changes: &mut Pending) -> Result<Self> {
        let charge = self.charge.account().charge(self.charge.bytes())?;
        let mut next = Self { ranks: self.ranks.clone(), added: self.added, charge };
        changes.for_each(|change| {
            next.charge.resize((next.ranks.len() + 1) * BYTES_PER_CHANNEL)?;
            next.added += 1;
            match change {
                [LISTEN, name @ ..] => _ = next.ranks.entry(name.into()).or_insert(next.added),
                [UNLISTEN, name @ ..] => _ = next.ranks.remove(name),
                _ => next.ranks.clear(),
            }
            Ok(())
        })?;
        next.ranks.shrink_to_fit();
        next.charge.resize(next.ranks.len() * BYTES_PER_CHANNEL)?;
        Ok(next)
    }
}

impl Notifier {
    pub fn new(
        queue: &Arc<NotifyQueue>,
        waiter: &Arc<Waiter>,
        account: &Account,
        space: &SpillSpace,
    ) -> Self {
        Self {
            queue: queue.clone(),
            cache: SlruSession::new(waiter.clone()),
            database: Cell::new(Oid::NONE),
            savepoints: Cell::new(0),
            used: Cell::new(false),
            state: RefCell::new(State {
                notifications: Pending::new(account, space),
                changes: Pending::new(account, space),
                channels: Channels::new(account),
                reader: None,
                batch: None,
                next_channels: None,
            }),
        }
    }

    pub fn queue(&self) -> &NotifyQueue {
        &self.queue
    }

    /// Notifications reach only the listeners of the sender's database.
    pub fn set_database(&self, database: Oid) {
        self.database.set(database);
    }

    /// Starts listening when the transaction commits.
    pub fn listen(&self, channel: &str) -> Result<()> {
        self.change(LISTEN, channel)
    }

    /// Stops listening, on one channel or on all, when the transaction commits.
    pub fn unlisten(&self, channel: Option<&str>) -> Result<()> {
        self.change(if channel.is_some() { UNLISTEN } else { UNLISTEN_ALL }, channel.unwrap_or(""))
    }

    fn change(&self, action: u8, channel: &str) -> Result<()> {
        self.used.set(true);
        let change = [&[action], channel.as_bytes()].concat();
        self.state.borrow_mut().changes.push(self.savepoints.get(), &change)
    }

    /// Sends a notification when the transaction commits.
    pub fn notify(&self, channel: &str, payload: &str) -> Result<()> {
        let invalid = |message| Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, message));
        match (channel.len(), payload.len()) {
            (0, _) => return invalid("channel name cannot be empty"),
            (len, _) if len > MAX_CHANNEL_BYTES => return invalid("channel name too long"),
            (_, len) if len > MAX_PAYLOAD_BYTES => return invalid("payload string too long"),
            _ => self.used.set(true),
        }
        let item = [&[channel.len() as u8], channel.as_bytes(), payload.as_bytes()].concat();
        self.state.borrow_mut().notifications.push(self.savepoints.get(), &item)
    }

    /// The channels listened on, oldest first, and the charge for this copy of them.
    pub fn channels(&self) -> Result<(Vec<String>, Charge)> {
        let Channels { ranks, charge, .. } = &self.state.borrow().channels;
        let charge = charge.account().charge(charge.bytes())?;
        let mut ranked: Vec<_> = ranks.iter().collect();
        ranked.sort_unstable_by_key(|(_, rank)| **rank);
        Ok((
            ranked
                .into_iter()
                .map(|(name, _)| String::from_utf8_lossy(name).into_owned())
                .collect(),
            charge,
        ))
    }

    #[inline]
    pub fn is_listening(&self) -> bool {
        self.state.borrow().reader.is_some()
    }

    /// The next notification to deliver. Call it between transactions, until it has none.
    pub fn next_notification(&self) -> Result<Option<Notification>> {
        let State { reader: Some(reader), channels, .. } = &mut *self.state.borrow_mut() else {
            return Ok(None);
        };
        while let Some(entry) = self.queue.next_entry(&self.cache, reader)? {
            if channels.ranks.contains_key(entry.channel.as_bytes()) {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }

    #[inline]
    pub fn begin_savepoint(&self) {
        self.savepoints.set(self.savepoints.get() + 1);
    }

    /// Ends the innermost savepoint, keeping what was asked for in it or not.
    #[inline]
    pub fn end_savepoint(&self, keep: bool) -> Result<()> {
        let depth = self.savepoints.replace(self.savepoints.get().saturating_sub(1));
        if self.used.get() {
            let state = &mut *self.state.borrow_mut();
            state.notifications.end_savepoint(depth, keep)?;
            state.changes.end_savepoint(depth, keep)?;
        }
        Ok(())
    }

    /// Does all that can fail, before the commit is logged.
    #[inline]
    pub fn prepare_commit(&self) -> Result<()> {
        if self.used.get() { self.prepare_used() } else { Ok(()) }
    }

    fn prepare_used(&self) -> Result<()> {
        let state = &mut *self.state.borrow_mut();
        if !state.changes.is_empty() {
            let next = state.next_channels.insert(state.channels.with_changes(&mut state.changes)?);
            if state.reader.is_none() && !next.ranks.is_empty() {
                state.reader = Some(self.queue.subscribe(self.cache.waiter(), self.database.get()));
            }
        }
        if state.notifications.is_empty() {
            return Ok(());
        }
        state.notifications.fold_duplicates()?;
        self.queue.truncate(&self.cache)?;
        let words = state.notifications.queue_words()?;
        let batch = state.batch.insert(self.queue.reserve(&self.cache, words)?);
        (state.notifications)
            .for_each(|item| self.queue.append(&self.cache, batch, item[0].into(), &item[1..]))
    }

    /// Call once the transaction's outcome is visible. A failure means that a committed
    /// transaction's notifications are lost.
    #[inline]
    pub fn end(&self, committed: bool) -> Result<()> {
        self.savepoints.set(0);
        if self.used.replace(false) { self.end_used(committed) } else { Ok(()) }
    }

    fn end_used(&self, committed: bool) -> Result<()> {
        let state = &mut *self.state.borrow_mut();
        state.notifications.clear();
        state.changes.clear();
        if let Some(next) = state.next_channels.take().filter(|_| committed) {
            state.channels = next;
        }
        if let Some(reader) = state.reader.take_if(|_| state.channels.ranks.is_empty()) {
            self.queue.unsubscribe(reader);
        }
        match state.batch.take() {
            Some(batch) if committed => {
                self.queue.publish(&self.cache, batch, self.database.get())?
            }
            Some(batch) => self.queue.abandon(batch),
            None => {}
        }
        Ok(())
    }
}

impl Drop for Notifier {
    fn drop(&mut self) {
        let state = self.state.get_mut();
        state.reader.take().into_iter().for_each(|reader| self.queue.unsubscribe(reader));
        state.batch.take().into_iter().for_each(|batch| self.queue.abandon(batch));
    }
}
