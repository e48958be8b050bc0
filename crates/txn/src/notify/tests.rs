use std::path::Path;
use std::sync::Arc;

use plimsoll_base::vfs::{SimVfs, Vfs};
use plimsoll_base::{Health, Oid, SessionId, SqlState, Waiter};
use plimsoll_memory::{Account, MB};
use plimsoll_slru::{Slru, SlruKind};
use plimsoll_spill::SpillSpace;

use super::*;

struct World {
    vfs: Arc<SimVfs>,
    account: Account,
    queue: Arc<NotifyQueue>,
}

impl World {
    fn new(max_pages: u64) -> Self {
        let (account, vfs) = (Account::standalone(2 * MB), Arc::new(SimVfs::new(1)));
        let (kind, health) = (SlruKind::Notify, Health::default());
        let log = Slru::open(kind, vfs.clone(), "/log".into(), 16, &account, health, None);
        Self { queue: NotifyQueue::new(log.unwrap(), max_pages), vfs, account }
    }

    fn session(&self, id: i32) -> Notifier {
        let waiter = Arc::new(Waiter::new(SessionId(id)));
        let space = SpillSpace::new(self.vfs.clone(), "/log".into(), waiter.clone());
        Notifier::new(&self.queue, &waiter, &self.account, &space)
    }

    fn listener(&self) -> Notifier {
        let listener = self.session(9);
        listener.listen("c").unwrap();
        commit(&listener);
        listener
    }
}

fn commit(session: &Notifier) {
    session.prepare_commit().unwrap();
    session.end(true).unwrap();
}

fn payloads(listener: &Notifier) -> Vec<String> {
    std::iter::from_fn(|| listener.next_notification().unwrap()).map(|got| got.payload).collect()
}

#[test]
fn delivery_follows_commits_and_waits_for_none() {
    let world = World::new(64);
    let senders = [1, 2, 3].map(|id| world.session(id));
    for (sender, payload) in senders.iter().zip(["slow", "aborted", "quick"]) {
        sender.notify("c", payload).unwrap();
        sender.notify("other", payload).unwrap();
        sender.prepare_commit().unwrap();
    }
    let (listener, elsewhere) = (world.listener(), world.session(8));
    elsewhere.set_database(Oid(2));
    elsewhere.listen("c").unwrap();
    commit(&elsewhere);
    senders[2].end(true).unwrap();
    assert_eq!(payloads(&listener), ["quick"]);
    senders[1].end(false).unwrap();
    senders[0].end(true).unwrap();
    assert_eq!(payloads(&listener), ["slow"]);
    assert!(payloads(&elsewhere).is_empty());
}

#[test]
fn savepoints_undo_and_duplicates_fold() {
    let world = World::new(64);
    let session = world.listener();
    session.notify("c", "b").unwrap();
    session.begin_savepoint();
    session.begin_savepoint();
    session.notify("c", "undone").unwrap();
    session.unlisten(None).unwrap();
    session.end_savepoint(true).unwrap();
    session.notify("c", "a").unwrap();
    session.end_savepoint(false).unwrap();
    session.begin_savepoint();
    ["", "a", "b", "a"].into_iter().for_each(|payload| session.notify("c", payload).unwrap());
    session.listen("a").unwrap();
    session.end_savepoint(true).unwrap();
    commit(&session);
    assert_eq!(payloads(&session), ["b", "", "a"]);
    assert_eq!(session.channels().unwrap().0, ["c", "a"]);
}

#[test]
fn a_transaction_may_send_more_than_fits_in_memory() {
    let world = World::new(4096);
    let session = world.listener();
    let payload = |number: usize| format!("{:0>1000}", 3000 - number % 3000);
    (0..4000).for_each(|number| session.notify("c", &payload(number)).unwrap());
    commit(&session);
    assert_eq!(payloads(&session), (0..3000).map(payload).collect::<Vec<_>>());
}

#[test]
fn a_stalled_listener_blocks_nobody_until_the_limit() {
    let world = World::new(128);
    let (listener, sender, payload) = (world.listener(), world.session(1), "x".repeat(4000));
    let mut sent = 0;
    let error = loop {
        sender.notify("c", &payload).unwrap();
        let prepared = sender.prepare_commit();
        sender.end(prepared.is_ok()).unwrap();
        match prepared {
            Ok(()) => sent += 1,
            Err(error) => break error,
        }
    };
    assert_eq!((error.state, sent), (SqlState::PROGRAM_LIMIT_EXCEEDED, 254));
    assert!(world.queue.usage() > 0.99);
    assert_eq!(payloads(&listener).len(), sent);
    sender.notify("c", "again").unwrap();
    commit(&sender);
    assert_eq!(payloads(&listener), ["again"]);
    assert_eq!(world.queue.usage(), 0.0);
    assert!(world.vfs.list(Path::new("/log")).unwrap().len() <= 1);
}
