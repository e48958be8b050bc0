//! The sessions' threads, and the secret keys that let a client cancel its own statement.

use std::collections::HashMap;
use std::sync::Arc;

use plimsoll_base::sync::{Condvar, Mutex};
use plimsoll_base::{Error, Result, SessionId, SqlState};
use plimsoll_engine::password::secret;
use subtle::ConstantTimeEq;

#[derive(Default)]
pub struct Roster {
    state: Mutex<State>,
    emptied: Condvar,
}

#[derive(Default)]
struct State {
    threads: usize,
    is_closed: bool,
    keys: HashMap<SessionId, Vec<u8>>,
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

    pub fn is_key_of(&self, session: SessionId, key: &[u8]) -> bool {
        self.state.lock().keys.get(&session).is_some_and(|right| right.ct_eq(key).into())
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
    pub fn issue_key(&mut self, session: SessionId, len: usize) -> Result<Vec<u8>> {
        let key = secret::<32>()?[..len].to_vec();
        let mut state = self.roster.state.lock();
        if state.is_closed {
            let message = "the database system is shutting down";
            return Err(Error::new(SqlState::CANNOT_CONNECT_NOW, message).fatal());
        }
        state.keys.insert(session, key.clone());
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
