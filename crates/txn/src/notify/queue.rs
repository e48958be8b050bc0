//! The queue that all sessions share, in the `notify` log.
//!
//! | record | words |
//! | --- | --- |
//! | batch | its length in words after this one; then entries |
//! | entry | the lengths of channel and payload in bytes; then those bytes, padded |
//! | marker | `MARKER`; database and sender; where the batch is; a floor for this and later batches |

use std::sync::Arc;

use plimsoll_base::sync::{AtomicBool, AtomicU64, Mutex, Ordering};
use plimsoll_base::{Error, Lsn, Oid, Result, SessionId, SqlState, Waiter};
use plimsoll_slru::{Slru, SlruSession, WORDS_PER_PAGE};

use super::Notification;

const MARKER: u64 = u64::MAX;
const MARKER_WORDS: usize = 4;
/// A listener in another database is woken to move on once it keeps this many words.
const IDLE_LAG: u64 = 4 * WORDS_PER_PAGE as u64;

pub struct NotifyQueue {
    log: Slru,
    /// In words.
    limit: u64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    head: u64,
    /// Where the batches of transactions that are still committing start, in ascending order.
    unmarked: Vec<u64>,
    listeners: Vec<Arc<Listener>>,
}

impl State {
    /// No later marker points below this.
    fn floor(&self) -> u64 {
        self.unmarked.first().copied().unwrap_or(self.head)
    }

    /// N2.
    fn tail(&self) -> u64 {
        let kept = self.listeners.iter().map(|listener| listener.keeps.load(Ordering::Acquire));
        kept.fold(self.floor(), u64::min)
    }
}

pub(super) struct Listener {
    waiter: Arc<Waiter>,
    database: Oid,
    keeps: AtomicU64,
    /// Set when it is woken, and cleared when it looks at the head.
    has_news: AtomicBool,
}

/// How far a listener has read.
pub(super) struct Reader {
    listener: Arc<Listener>,
    next_record: u64,
    /// The head when it last looked, and the floor then.
    end: u64,
    floor_at_end: u64,
    /// What is left of the batch being delivered.
    entries: std::ops::Range<u64>,
    sender: SessionId,
}

/// Space in the queue for one transaction's entries.
pub(super) struct Batch {
    start: u64,
    filled: u64,
}

/// The words that an entry of `bytes` takes.
pub(super) fn entry_words(bytes: usize) -> u64 {
    1 + bytes.div_ceil(8) as u64
}

impl NotifyQueue {
    /// `max_pages` is the setting `max_notify_queue_pages`.
    pub fn new(log: Slru, max_pages: u64) -> Arc<Self> {
        Arc::new(Self { log, limit: max_pages * WORDS_PER_PAGE as u64, state: Mutex::default() })
    }

    pub fn log(&self) -> &Slru {
        &self.log
    }

    /// The share of the limit that is in use, in whole pages.
    pub fn usage(&self) -> f64 {
        let (state, page) = (self.state.lock(), |word| word / WORDS_PER_PAGE as u64);
        (page(state.head) - page(state.tail())) as f64 / page(self.limit) as f64
    }

    /// Removes the files that every listener has passed.
    pub fn truncate(&self, cache: &SlruSession) -> Result<()> {
        let tail = self.state.lock().tail();
        self.log.truncate_before(cache, tail)
    }

    pub(super) fn reserve(&self, cache: &SlruSession, words: u64) -> Result<Batch> {
        let mut state = self.state.lock();
        let start = state.head;
        let markers = ((state.unmarked.len() + 1) * MARKER_WORDS) as u64;
        if start + 1 + words + markers - state.tail() > self.limit {
            let message = "too many notifications in the NOTIFY queue";
            return Err(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message).hint(
                "End the transactions of sessions that listen, or raise \"max_notify_queue_pages\".",
            ));
        }
        self.log.write(cache, start, &[words], Lsn::ZERO)?;
        state.head += 1 + words;
        state.unmarked.push(start);
        Ok(Batch { start, filled: 1 })
    }

    /// Adds an entry to `batch`: `text` is the channel, of `channel_len` bytes, and the payload.
    pub(super) fn append(
        &self,
        cache: &SlruSession,
        batch: &mut Batch,
        channel_len: usize,
        text: &[u8],
    ) -> Result<()> {
        let word = |chunk: &[u8]| chunk.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        let lengths = (channel_len as u64) << 32 | text.len() as u64;
        let words: Vec<u64> = [lengths].into_iter().chain(text.chunks(8).map(word)).collect();
        self.log.write(cache, batch.start + batch.filled, &words, Lsn::ZERO)?;
        batch.filled += words.len() as u64;
        Ok(())
    }

    pub(super) fn abandon(&self, batch: Batch) {
        self.state.lock().unmarked.retain(|&start| start != batch.start);
    }

    /// Marks `batch` as committed, and wakes the listeners.
    pub(super) fn publish(&self, cache: &SlruSession, batch: Batch, database: Oid) -> Result<()> {
        let mut state = self.state.lock();
        let origin = u64::from(database.0) << 32 | u64::from(cache.waiter().session().0 as u32);
        let marker: [u64; MARKER_WORDS] = [MARKER, origin, batch.start, state.floor()];
        state.unmarked.retain(|&start| start != batch.start);
        self.log.write(cache, state.head, &marker, Lsn::ZERO)?;
        state.head += MARKER_WORDS as u64;
        let must_look = |listener: &&Arc<Listener>| {
            let lag = state.head - listener.keeps.load(Ordering::Relaxed);
            (listener.database == database || lag > IDLE_LAG)
                && !listener.has_news.swap(true, Ordering::AcqRel)
        };
        let woken: Vec<_> = state.listeners.iter().filter(must_look).cloned().collect();
        drop(state);
        woken.iter().for_each(|listener| listener.waiter.alert());
        Ok(())
    }

    /// N1.
    pub(super) fn subscribe(&self, waiter: &Arc<Waiter>, database: Oid) -> Reader {
        let mut state = self.state.lock();
        let (end, floor_at_end) = (state.head, state.floor());
        let listener = Arc::new(Listener {
            waiter: waiter.clone(),
            database,
            keeps: AtomicU64::new(floor_at_end),
            has_news: AtomicBool::new(false),
        });
        state.listeners.push(listener.clone());
        Reader {
            listener,
            next_record: end,
            end,
            floor_at_end,
            entries: 0..0,
            sender: SessionId(0),
        }
    }

    pub(super) fn unsubscribe(&self, reader: Reader) {
        self.state.lock().listeners.retain(|listener| !Arc::ptr_eq(listener, &reader.listener));
    }

    /// The next committed entry of the reader's database.
    pub(super) fn next_entry(
        &self,
        cache: &SlruSession,
        reader: &mut Reader,
    ) -> Result<Option<Notification>> {
        while reader.entries.is_empty() {
            if reader.next_record < reader.end {
                self.read_record(cache, reader)?;
                continue;
            }
            reader.listener.keeps.store(reader.floor_at_end, Ordering::Release);
            if !reader.listener.has_news.load(Ordering::Acquire) {
                return Ok(None);
            }
            let state = self.state.lock();
            reader.listener.has_news.store(false, Ordering::Relaxed);
            (reader.end, reader.floor_at_end) = (state.head, state.floor());
        }
        let lengths = self.log.get(cache, reader.entries.start)?;
        let (channel_len, len) = ((lengths >> 32) as usize, lengths as u32 as usize);
        let mut words = vec![0; len.div_ceil(8)];
        self.log.read(cache, reader.entries.start + 1, &mut words)?;
        reader.entries.start += entry_words(len);
        let bytes: Vec<u8> = words.into_iter().flat_map(u64::to_le_bytes).take(len).collect();
        let [channel, payload] = [&bytes[..channel_len], &bytes[channel_len..]]
            .map(|part| String::from_utf8_lossy(part).into_owned());
        Ok(Some(Notification { sender: reader.sender, channel, payload }))
    }

    fn read_record(&self, cache: &SlruSession, reader: &mut Reader) -> Result<()> {
        let first = self.log.get(cache, reader.next_record)?;
        if first != MARKER {
            reader.next_record += 1 + first;
            return Ok(());
        }
        let mut marker = [0; MARKER_WORDS];
        self.log.read(cache, reader.next_record, &mut marker)?;
        let [_, origin, start, floor] = marker;
        if Oid((origin >> 32) as u32) == reader.listener.database {
            reader.entries = start + 1..start + 1 + self.log.get(cache, start)?;
            reader.sender = SessionId(origin as i32);
        }
        reader.listener.keeps.store(floor, Ordering::Release);
        reader.next_record += MARKER_WORDS as u64;
        Ok(())
    }
}
