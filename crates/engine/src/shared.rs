//! What the sessions of one database directory have in common.

use std::path::Path;
use std::sync::Arc;

use plimsoll_base::settings::{Scope, Settings, Value, setting};
use plimsoll_base::sync::{AtomicBool, AtomicU32, Ordering};
use plimsoll_base::vfs::Vfs;
use plimsoll_base::{Error, PAGE_SIZE, Result, SessionId, SqlState, Waiter, clock};
use plimsoll_catalog::Catalog;
use plimsoll_memory::process::{MINIMUM_LIMIT, default_limit};
use plimsoll_memory::{Account, Budget, ByteSize, Charge, Consumer, KB};
use plimsoll_storage::buffer::PoolConfig;
use plimsoll_storage::{Config, Storage, Tuning};
use plimsoll_txn::{SlruKind, TxnConfig};
use plimsoll_types::Locals;

use crate::plans::PlanCache;
use crate::{Options, activity, configuration};

/// Room in storage for the engine's own sessions, and for clients that are about to be refused.
const SPARE_SESSIONS: usize = 16;
/// A small `max_wal_size` still spans this many files, so that it can be kept to.
const MIN_SEGMENTS: u64 = 8;

pub(crate) struct Shared {
    pub storage: Arc<Storage>,
    pub budget: Arc<Budget>,
    pub catalog: Arc<Catalog>,
    pub plans: Arc<PlanCache>,
    pub sessions: activity::Registry,
    /// What each session starts with.
    pub settings: Settings,
    pub started: i64,
    pub closing: AtomicBool,
    last_session: AtomicU32,
    _overhead: Charge,
}

fn server_settings(options: &Options) -> Result<(Settings, usize)> {
    let mut settings = Settings::default();
    let locals = Locals::new(&Account::standalone(MINIMUM_LIMIT));
    for (name, value) in &options.settings {
        let mut change = settings.prepare(name, Some(value), Scope::Server)?;
        configuration::check_with_types(&locals, &mut change)?;
        settings.apply(change, 0);
    }
    let limit = options.memory_limit.or(settings.get(setting::MEMORY_LIMIT));
    let limit = limit.unwrap_or_else(|| default_limit(options.is_server));
    if limit < MINIMUM_LIMIT {
        let (limit, least) = (ByteSize(limit), ByteSize(MINIMUM_LIMIT));
        let message = format!("a memory limit of {limit} is too small: the least is {least}");
        return Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, message));
    }
    settings.resolve(setting::MEMORY_LIMIT, Value::Int((limit / KB) as i64));
    Ok((settings, limit))
}

/// Also records the sizes that were left to the server.
fn storage_config(settings: &mut Settings, limit: usize, options: &Options) -> Config {
    let slru_pages = SlruKind::ALL.map(|kind| {
        let key = match kind {
            SlruKind::CommitTimestamp => setting::COMMIT_TIMESTAMP_BUFFERS,
            SlruKind::MultixactMember => setting::MULTIXACT_MEMBER_BUFFERS,
            SlruKind::MultixactOffset => setting::MULTIXACT_OFFSET_BUFFERS,
            SlruKind::Notify => setting::NOTIFY_BUFFERS,
            SlruKind::Serializable => setting::SERIALIZABLE_BUFFERS,
            SlruKind::Subtransaction => setting::SUBTRANSACTION_BUFFERS,
            SlruKind::Transaction => setting::TRANSACTION_BUFFERS,
        };
        let pages = match settings.get(key) {
            0 => kind.default_pages(limit),
            given => given as usize,
        };
        settings.resolve(key, Value::Int(pages as i64));
        pages
    });
    let usual = Config::default();
    let max_wal_size =
        settings.get(setting::MAX_WAL_SIZE).map_or(usual.tuning.max_wal_size, |n| n as u64);
    Config {
        create: !options.must_exist,
        pool: PoolConfig {
            max_pages: settings
                .get(setting::SHARED_BUFFERS)
                .map_or(usize::MAX, |bytes| bytes / PAGE_SIZE),
            ..usual.pool
        },
        tuning: Tuning {
            max_wal_size,
            checkpoint_timeout: settings
                .get(setting::CHECKPOINT_TIMEOUT)
                .unwrap_or(usual.tuning.checkpoint_timeout),
            ..usual.tuning
        },
        wal_segment_size: usual
            .wal_segment_size
            .min((max_wal_size / MIN_SEGMENTS).next_power_of_two()),
        txn: TxnConfig {
            max_sessions: settings.get(setting::MAX_CONNECTIONS) as usize + SPARE_SESSIONS,
            slru_pages,
            track_commit_timestamp: settings.get(setting::TRACK_COMMIT_TIMESTAMP),
            max_notify_queue_pages: settings.get(setting::MAX_NOTIFY_QUEUE_PAGES) as u64,
        },
    }
}

impl Shared {
    pub fn open(vfs: Arc<dyn Vfs>, dir: &Path, options: &Options) -> Result<Arc<Self>> {
        let (mut settings, limit) = server_settings(options)?;
        let budget = Budget::new(limit);
        let overhead = Account::new(&budget, Consumer::Fixed).charge(options.overhead)?;
        let storage =
            Storage::open(vfs, dir, &budget, storage_config(&mut settings, limit, options))?;
        let account = Account::new(&budget, Consumer::Sessions);
        let access = storage.connect(Arc::new(Waiter::new(SessionId(0))), &account)?;
        Ok(Arc::new(Self {
            catalog: Catalog::open(&storage, &access, &budget)?,
            plans: PlanCache::new(&budget)?,
            sessions: activity::Registry::new(),
            storage,
            budget,
            settings,
            started: clock::timestamp(),
            closing: AtomicBool::new(false),
            last_session: AtomicU32::new(0),
            _overhead: overhead,
        }))
    }

    /// A positive id that no open session has.
    pub fn next_session_id(&self) -> SessionId {
        loop {
            let count = self.last_session.fetch_add(1, Ordering::Relaxed);
            let id = SessionId((count % i32::MAX as u32) as i32 + 1);
            if self.sessions.get(id).is_none() {
                return id;
            }
        }
    }

    pub fn check_open(&self) -> Result<()> {
        if self.closing.load(Ordering::SeqCst) {
            let message = "the database system is shutting down";
            return Err(Error::new(SqlState::CANNOT_CONNECT_NOW, message));
        }
        self.storage.health().check()
    }
}
