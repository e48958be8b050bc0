//! The sessions' threads, and the secret keys that let a client cancel its own statement.

use std::collections::HashMap;
use std::sync::Arc;

use plimsoll_base::sync::{Condvar, Mutex};
use plimsoll_base::{Error, Result, SessionId, SqlState};

#[derive(Default)]
pub struct Roster {
    state: Mutex<State>,
    emptied: Condvar,
}

#[derive(Default)]
struct State {
    threads: usize,
    is_closed: bool,
    keys: HashMap<SessionId, u32>,
}

/// One thread's place on the roster.
pub struct Seat {
    roster: Arc<Roster>,
    session: Option<SessionId>,
}

impl Roster {
    /// A place for one more thread, unless `limit` are running.
    pub fn seat(self: &Arc<Self>, limit: usize) -> Option<Seat> {
        let mut state = self.state.lock();
        (state.threads < limit).then(|| {
            state.threads += 1;
            Seat { roster: self.clone(), session: None }
        })
    }

    pub fn is_key_of(&self, session: SessionId, key: u32) -> bool {
        self.state.lock().keys.get(&session) == Some(&key)
    }

    /// Lets no more sessions begin, and says which have.
    pub fn close(&self) -> Vec<SessionId> {
        let mut state = self.state.lock();
        state.is_closed = true;
        state.keys.keys().copied().collect()
    }

    pub fn wait_until_empty(&self) {
        let mut state = self.state.lock();
        while state.threads > 0 {
            self.emptied.wait(&mut state);
        }
    }
}

impl Seat {
    /// Makes the key for `session`, which is good until the seat is dropped.
    pub fn issue_key(&mut self, session: SessionId) -> Result<u32> {
        let key = getrandom::u32().map_err(|cause| {
            Error::internal(format!("could not generate random cancel key: {cause}"))
        })?;
        let mut state = self.roster.state.lock();
        if state.is_closed {
            let message = "the database system is shutting down";
            return Err(Error::new(SqlState::CANNOT_CONNECT_NOW, message).fatal());
        }
        state.keys.insert(session, key);
        self.session = Some(session);
        Ok(key)
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut state = self.roster.state.lock();
        if let Some(session) = self.session {
            state.keys.remove(&session);
        }
        state.threads -= 1;
        if state.threads == 0 {
            self.roster.emptied.notify_all();
        }
    }
}
