//! `pg_locks`, `pg_stat_activity`, `pg_stat_ssl` and `pg_stat_slru`.

use plimsoll_base::{Oid, Result, SessionId};
use plimsoll_memory::Arena;
use plimsoll_txn::lock::{LockInfo, LockMode, LockTag};
use plimsoll_txn::ssi::{Extent, Target};
use plimsoll_txn::{SlruKind, SlruStats};
use plimsoll_types::{Call, Datum, Function, Type};

use super::transactions::xid;
use crate::{Backend, RowSink, VirtualTable};

pub(crate) static TABLES: &[VirtualTable] = &[
    VirtualTable {
        oid: Oid(12253),
        name: "pg_stat_ssl",
        is_view: true,
        columns: &[
            ("pid", Type::INT4),
            ("ssl", Type::BOOL),
            ("version", Type::TEXT),
            ("cipher", Type::TEXT),
            ("bits", Type::INT4),
            ("client_dn", Type::TEXT),
            ("client_serial", Type::NUMERIC),
            ("issuer_dn", Type::TEXT),
        ],
        rows: encryption,
    },
    VirtualTable {
        oid: Oid(12073),
        name: "pg_locks",
        is_view: true,
        columns: &[
            ("locktype", Type::TEXT),
            ("database", Type::OID),
            ("relation", Type::OID),
            ("page", Type::INT4),
            ("tuple", Type::INT2),
            ("virtualxid", Type::TEXT),
            ("transactionid", Type::XID),
            ("classid", Type::OID),
            ("objid", Type::OID),
            ("objsubid", Type::INT2),
            ("virtualtransaction", Type::TEXT),
            ("pid", Type::INT4),
            ("mode", Type::TEXT),
            ("granted", Type::BOOL),
            ("fastpath", Type::BOOL),
            ("waitstart", Type::TIMESTAMPTZ),
        ],
        rows: locks,
    },
    VirtualTable {
        oid: Oid(12226),
        name: "pg_stat_activity",
        is_view: true,
        columns: &[
            ("datid", Type::OID),
            ("datname", Type::NAME),
            ("pid", Type::INT4),
            ("leader_pid", Type::INT4),
            ("usesysid", Type::OID),
            ("usename", Type::NAME),
            ("application_name", Type::TEXT),
            ("client_addr", Type::INET),
            ("client_hostname", Type::TEXT),
            ("client_port", Type::INT4),
            ("backend_start", Type::TIMESTAMPTZ),
            ("xact_start", Type::TIMESTAMPTZ),
            ("query_start", Type::TIMESTAMPTZ),
            ("state_change", Type::TIMESTAMPTZ),
            ("wait_event_type", Type::TEXT),
            ("wait_event", Type::TEXT),
            ("state", Type::TEXT),
            ("backend_xid", Type::XID),
            ("backend_xmin", Type::XID),
            ("query_id", Type::INT8),
            ("query", Type::TEXT),
            ("backend_type", Type::TEXT),
        ],
        rows: sessions,
    },
    VirtualTable {
        oid: Oid(12236),
        name: "pg_stat_slru",
        is_view: true,
        columns: &[
            ("name", Type::TEXT),
            ("blks_zeroed", Type::INT8),
            ("blks_hit", Type::INT8),
            ("blks_read", Type::INT8),
            ("blks_written", Type::INT8),
            ("blks_exists", Type::INT8),
            ("flushes", Type::INT8),
            ("truncates", Type::INT8),
            ("stats_reset", Type::TIMESTAMPTZ),
        ],
        rows: slru_stats,
    },
];

pub(super) const FUNCTIONS: &[Function] =
    &[Function::scalar("pg_stat_reset_slru", &[Type::TEXT], Type::VOID, reset_slru_stats)
        .optional(1)
        .lenient()
        .volatile()];

/// The catalogs of databases and of roles, whose objects belong to no database.
const SHARED_CLASSES: [Oid; 2] = [Oid(1262), Oid(1260)];

/// The columns of `pg_locks` that say what is locked.
#[derive(Default)]
struct Locked<'a> {
    kind: &'static str,
    database: Option<Oid>,
    relation: Option<Oid>,
    page: Option<u32>,
    tuple: Option<u16>,
    virtual_xid: Option<&'a str>,
    transaction: Option<u64>,
    object: Option<(u32, u32, i16)>,
}

/// The columns that say who has it, and how.
#[derive(Default)]
struct Hold {
    session: Option<SessionId>,
    mode: &'static str,
    fast_path: bool,
    waiting_since: Option<i64>,
}

impl Locked<'_> {
    fn part_of_relation(database: Option<Oid>, Target { relation, extent }: Target) -> Self {
        let (kind, page, tuple) = match extent {
            Extent::Whole => ("relation", None, None),
            Extent::Page(block) => ("page", Some(block.0), None),
            Extent::Row(row) => ("tuple", Some(row.block.0), Some(row.slot)),
        };
        Self { kind, database, relation: Some(relation), page, tuple, ..Self::default() }
    }

    fn by(lock: &LockInfo) -> Self {
        let part = |target| Self::part_of_relation(Some(lock.database), target);
        let blank = Self { kind: lock.tag.wait_event().name(), ..Self::default() };
        match lock.tag {
            LockTag::Relation(relation) => part(Target::whole(relation)),
            LockTag::Tuple { relation, row } => part(Target::row(relation, row)),
            LockTag::Transaction(xid) => Self { transaction: Some(xid.number()), ..blank },
            LockTag::Occupant(_) => blank,
            LockTag::Advisory { database, key } => {
                Self { database: Some(database), object: Some(key.fields()), ..blank }
            }
            LockTag::Object { class, id } => {
                let shared = SHARED_CLASSES.contains(&class);
                let database = Some(if shared { Oid::NONE } else { lock.database });
                Self { database, object: Some((class.0, id.0, 0)), ..blank }
            }
        }
    }
}

fn virtual_transaction(backend: &Backend, session: Option<SessionId>) -> String {
    let number = session.and_then(|id| backend.shared.sessions.get(id)?.transaction());
    format!("{}/{}", session.map_or(-1, |id| id.0), number.unwrap_or(0))
}

fn locks(backend: &Backend, sink: &mut RowSink<'_>) -> Result<()> {
    let (manager, sessions) = (backend.txn().manager(), &backend.shared.sessions);
    let mut push = |locked: Locked<'_>, hold: Hold| {
        sink.push(&[
            locked.kind.into(),
            locked.database.into(),
            locked.relation.into(),
            locked.page.map(u32::cast_signed).into(),
            locked.tuple.map(u16::cast_signed).into(),
            locked.virtual_xid.into(),
            locked.transaction.map(xid).into(),
            locked.object.map(|(class, ..)| class).into(),
            locked.object.map(|(_, id, _)| id).into(),
            locked.object.map(|(.., form)| form).into(),
            virtual_transaction(backend, hold.session).as_str().into(),
            hold.session.map(|id| id.0).into(),
            hold.mode.into(),
            hold.waiting_since.is_none().into(),
            hold.fast_path.into(),
            hold.waiting_since.into(),
        ])
    };
    for lock in manager.locks().list()?.iter() {
        let LockInfo { session, mode, fast_path, waiting_since, .. } = *lock;
        let hold = Hold { session: Some(session), mode: mode.name(), fast_path, waiting_since };
        let awaited = match lock.tag {
            LockTag::Occupant(other) => Some(virtual_transaction(backend, Some(other))),
            _ => None,
        };
        push(Locked { virtual_xid: awaited.as_deref(), ..Locked::by(lock) }, hold)?;
    }
    // Monitors find open transactions by these rows.
    for activity in sessions.all().iter().filter(|activity| activity.transaction().is_some()) {
        let (session, mode) = (Some(activity.id()), LockMode::Exclusive.name());
        let id = virtual_transaction(backend, session);
        let locked = Locked { kind: "virtualxid", virtual_xid: Some(&id), ..Locked::default() };
        push(locked, Hold { session, mode, fast_path: true, waiting_since: None })?;
    }
    for &(target, session) in manager.ssi().list(&backend.account)?.iter() {
        let database = session.and_then(|id| Some(sessions.get(id)?.identity.database));
        let hold = Hold { session, mode: "SIReadLock", ..Hold::default() };
        push(Locked::part_of_relation(database, target), hold)?;
    }
    Ok(())
}

fn sessions(backend: &Backend, sink: &mut RowSink<'_>) -> Result<()> {
    let (manager, arena) = (backend.txn().manager(), Arena::new(&backend.account));
    let call = Call::new(&arena, backend);
    for activity in backend.shared.sessions.all() {
        let (identity, progress) = (&activity.identity, activity.progress());
        let (has_database, has_role) = (identity.database != Oid::NONE, identity.role != Oid::NONE);
        let address = super::connection::address(&call, identity.client)?;
        // A client without an address shows the port that PostgreSQL gives a local one.
        let port =
            identity.client.map(|client| i32::from(client.port())).or(has_role.then_some(-1));
        let event = identity.waiter.event();
        let query = plimsoll_syntax::hide_passwords(&progress.query);
        let mut row: [Datum<'_>; 22] = [
            has_database.then_some(identity.database).into(),
            has_database.then_some(identity.database_name.as_str()).into(),
            activity.id().0.into(),
            Datum::Null,
            has_role.then_some(identity.role).into(),
            has_role.then_some(identity.user_name.as_str()).into(),
            progress.application_name.as_str().into(),
            address,
            Datum::Null,
            port.into(),
            identity.started.into(),
            progress.transaction_start.into(),
            progress.query_start.into(),
            progress.state_change.into(),
            event.map(|event| event.class()).into(),
            event.map(|event| event.name()).into(),
            progress.state.name().into(),
            manager.locks().transaction_of(activity.id()).map(|top| xid(top.number())).into(),
            manager.xmin_of(activity.id()).map(xid).into(),
            Datum::Null,
            Datum::text(&query),
            identity.kind.into(),
        ];
        if !backend.may_watch(identity.role)? {
            // From `client_addr` to `state`, and from `query_id` on.
            row[7..17].fill(Datum::Null);
            row[19..].copy_from_slice(&[
                Datum::Null,
                "<insufficient privilege>".into(),
                Datum::Null,
            ]);
        }
        sink.push(&row)?;
    }
    Ok(())
}

fn encryption(backend: &Backend, sink: &mut RowSink<'_>) -> Result<()> {
    for activity in backend.shared.sessions.all().iter().filter(|it| it.identity.role != Oid::NONE)
    {
        if !backend.may_watch(activity.identity.role)? {
            continue;
        }
        let [version, cipher] = activity.identity.encryption.map_or([None; 2], |it| it.map(Some));
        let bits = cipher.map(|name| if name.contains("_128_") { 128 } else { 256 });
        let (id, is_on) = (activity.id().0.into(), version.is_some().into());
        // Clients are not asked for certificates.
        let none = Datum::Null;
        sink.push(&[id, is_on, version.into(), cipher.into(), bits.into(), none, none, none])?;
    }
    Ok(())
}

fn slru_stats(backend: &Backend, sink: &mut RowSink<'_>) -> Result<()> {
    // The last row is for extensions' caches, of which there are none.
    for name in SlruKind::ALL.map(SlruKind::name).into_iter().chain(["other"]) {
        let slru = backend.txn().manager().slrus().find(|slru| slru.kind().name() == name);
        let unused = SlruStats { reset_at: backend.shared.started, ..SlruStats::default() };
        let stats = slru.map_or(unused, |slru| slru.stats());
        let count = |count: u64| Datum::Int(count.cast_signed());
        sink.push(&[
            name.into(),
            count(stats.zeroed),
            count(stats.hits),
            count(stats.reads),
            count(stats.writes),
            // Nothing here asks whether a page exists without reading it.
            count(0),
            count(stats.flushes),
            count(stats.truncates),
            stats.reset_at.into(),
        ])?;
    }
    Ok(())
}

fn reset_slru_stats<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let name = args.first().and_then(|name| name.non_null()).map(Datum::str);
    let slrus = Backend::of(call)?.txn().manager().slrus();
    for slru in slrus.filter(|slru| name.is_none_or(|name| name == slru.kind().name())) {
        slru.reset_stats();
    }
    Ok(Datum::VOID)
}
