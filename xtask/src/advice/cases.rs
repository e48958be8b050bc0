//! How to cause each finding, and how to measure its symptom without asking the advisor.

use super::load::Load;

pub struct Case {
    pub name: &'static str,
    /// The finding that it must get, if any.
    pub id: Option<&'static str>,
    pub memory: &'static str,
    /// As `name = 'value'`.
    pub settings: &'static [&'static str],
    pub setup: &'static [&'static str],
    /// Before each round: run in a transaction that stays open, and then by another session.
    pub held: &'static str,
    pub before_round: &'static [&'static str],
    pub load: Load,
    /// Runs of the load before the sample starts.
    pub warm_up: u64,
    pub symptom: Symptom,
}

pub enum Symptom {
    /// A query for two counters. It is the first one's share of both.
    Share(&'static str, &'static str),
    /// A query for a count of bytes. It is the megabytes for each run of the load.
    PerRun(&'static str, &'static str),
    /// The peak of the clients' private memory, above that of idle ones.
    PrivateMemory,
    /// The index passes that this statement reports, which runs once during the sample.
    Passes(&'static str),
}

const POOL_MISSES: Symptom = Symptom::Share(
    "of requests miss",
    "SELECT sum(blks_read), sum(blks_hit) FROM pg_stat_database",
);
const TEMP: Symptom = Symptom::PerRun("MB a query", "SELECT sum(temp_bytes) FROM pg_stat_database");

/// 100,000 rows in 63 MB.
const ACCOUNTS: [&str; 3] = [
    "CREATE UNLOGGED TABLE accounts AS SELECT id, ''::char(600) AS note FROM \
     generate_series(1, 100000) id",
    "ALTER TABLE accounts ADD PRIMARY KEY (id)",
    "VACUUM ANALYZE accounts",
];
const POINT_READS: Load = Load {
    clients: 2,
    pause_ms: 25,
    statements: &["SELECT count((SELECT note FROM accounts WHERE id = k)) \
        FROM (SELECT (random() * 99999)::int + 1 AS k FROM generate_series(1, 50) OFFSET 0) keys"],
};

pub const EVENTS: [&str; 2] = [
    "CREATE UNLOGGED TABLE events AS SELECT id, id * 7919 % 100003 AS rank FROM \
     generate_series(1, 200000) id",
    "VACUUM ANALYZE events",
];
/// Narrow rows, which need three times their file's size in memory.
pub const SORTS: Load = Load {
    clients: 1,
    pause_ms: 300,
    statements: &["SELECT count(*) FROM (SELECT * FROM events ORDER BY rank OFFSET 0) sorted"],
};

const WORKING_SET: Case = Case {
    name: "working set",
    id: Some("working_set"),
    memory: "4GB",
    settings: &["shared_buffers = '16MB'"],
    setup: &ACCOUNTS,
    held: "",
    before_round: &[],
    load: POINT_READS,
    warm_up: 600,
    symptom: POOL_MISSES,
};

const SPILLS: Case = Case {
    name: "spills, narrow sort",
    id: Some("spills"),
    setup: &EVENTS,
    load: SORTS,
    warm_up: 1,
    symptom: TEMP,
    ..WORKING_SET
};

const LEDGER: [&str; 3] = [
    "CREATE UNLOGGED TABLE ledger (id int PRIMARY KEY, n int) WITH (autovacuum_enabled = off)",
    "CREATE UNLOGGED TABLE audit (n int)",
    "CREATE PROCEDURE fill() LANGUAGE plpgsql AS $$ BEGIN FOR id IN 1..20000 LOOP \
        INSERT INTO ledger VALUES (id, 0); COMMIT; \
        FOR other IN 1..9 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END LOOP; END $$",
];

pub const CASES: &[Case] = &[
    Case { name: "healthy", id: None, settings: &[], ..WORKING_SET },
    Case {
        name: "memory can run out",
        id: Some("memory"),
        memory: "768MB",
        settings: &["work_mem = '128MB'", "max_parallel_workers_per_gather = '0'"],
        setup: &ACCOUNTS,
        load: Load {
            clients: 8,
            pause_ms: 0,
            statements: &["SELECT note, pg_sleep(3) \
                FROM (SELECT * FROM accounts ORDER BY -id OFFSET 1) sorted LIMIT 1"],
        },
        warm_up: 0,
        symptom: Symptom::PrivateMemory,
        ..WORKING_SET
    },
    WORKING_SET,
    Case {
        name: "working set, too large for the memory",
        memory: "128MB",
        settings: &[
            "shared_buffers = '8MB'",
            "max_connections = '10'",
            "work_mem = '256kB'",
            "maintenance_work_mem = '1MB'",
            "max_parallel_workers_per_gather = '0'",
        ],
        warm_up: 300,
        ..WORKING_SET
    },
    Case {
        name: "working set, half of a table and its index",
        setup: &[
            ACCOUNTS[0],
            "INSERT INTO accounts SELECT id + 100000, note FROM accounts",
            "ALTER TABLE accounts ADD PRIMARY KEY (id) WITH (fillfactor = 10)",
            ACCOUNTS[2],
        ],
        warm_up: 900,
        ..WORKING_SET
    },
    SPILLS,
    Case {
        name: "spills, hash join",
        settings: &[
            "work_mem = '1MB'",
            "enable_mergejoin = 'off'",
            "max_parallel_workers_per_gather = '0'",
        ],
        load: Load {
            statements: &["SELECT count(*) FROM events a JOIN events b ON a.rank = b.id"],
            ..SORTS
        },
        ..SPILLS
    },
    Case {
        name: "SLRU, subtransactions",
        id: Some("slru_subtransaction"),
        settings: &["synchronous_commit = 'off'"],
        setup: &LEDGER,
        held: "BEGIN; DO $$ BEGIN FOR n IN 1..100 LOOP BEGIN INSERT INTO audit VALUES (n); \
            EXCEPTION WHEN division_by_zero THEN NULL; END; END LOOP; END $$",
        before_round: &["TRUNCATE ledger", "CALL fill()"],
        load: Load {
            statements: &["SELECT count((SELECT n FROM ledger WHERE id = k)) \
                FROM (SELECT (random() * 19999)::int + 1 AS k FROM generate_series(1, 20) \
                OFFSET 0) keys"],
            ..POINT_READS
        },
        warm_up: 20,
        symptom: Symptom::Share(
            "of look-ups miss",
            "SELECT blks_read, blks_hit FROM pg_stat_slru WHERE name = 'subtransaction'",
        ),
        ..WORKING_SET
    },
    Case {
        name: "clients write pages",
        id: Some("client_writes"),
        settings: &["shared_buffers = '32MB'"],
        setup: &["CREATE UNLOGGED TABLE journal (entry char(700)) WITH (fillfactor = 10, \
             autovacuum_enabled = off)"],
        before_round: &["TRUNCATE journal"],
        load: Load {
            clients: 2,
            pause_ms: 20,
            statements: &["INSERT INTO journal SELECT '' FROM generate_series(1, 20)"],
        },
        warm_up: 500,
        symptom: Symptom::Share(
            "of writes are clients'",
            "SELECT sum(writes) FILTER (WHERE backend_type = 'client backend'), \
             sum(writes) FILTER (WHERE backend_type = 'background writer') \
             FROM pg_stat_io WHERE object = 'relation'",
        ),
        ..WORKING_SET
    },
    Case {
        name: "vacuum passes",
        id: Some("vacuum_passes"),
        settings: &["maintenance_work_mem = '288kB'"],
        setup: &["CREATE UNLOGGED TABLE history (id int PRIMARY KEY, note char(80)) WITH \
             (fillfactor = 10, autovacuum_enabled = off)"],
        before_round: &[
            "TRUNCATE history",
            "INSERT INTO history SELECT id, '' FROM generate_series(1, 180000) id",
            "DELETE FROM history WHERE id % 6 > 0",
            "SELECT pg_stat_force_next_flush()",
        ],
        load: Load { clients: 1, pause_ms: 20, statements: &["SELECT 1"] },
        warm_up: 1,
        symptom: Symptom::Passes("VACUUM (VERBOSE, PROCESS_TOAST off) history"),
        ..WORKING_SET
    },
    Case {
        name: "decoding spills",
        id: Some("decoding_spills"),
        settings: &[
            "wal_level = 'logical'",
            "logical_decoding_work_mem = '256kB'",
            "synchronous_commit = 'on'",
        ],
        setup: &[
            "CREATE TABLE orders (id int, note char(100))",
            "SELECT pg_create_logical_replication_slot('feed', 'test_decoding')",
        ],
        load: Load {
            clients: 1,
            pause_ms: 400,
            statements: &[
                "INSERT INTO orders SELECT id, '' FROM generate_series(1, 6000) id",
                "SELECT pg_log_standby_snapshot()",
                "SELECT count(*) FROM pg_logical_slot_get_changes('feed', NULL, NULL)",
            ],
        },
        warm_up: 1,
        symptom: Symptom::PerRun(
            "MB a transaction",
            "SELECT sum(spill_bytes) FROM pg_stat_replication_slots",
        ),
        ..WORKING_SET
    },
];
