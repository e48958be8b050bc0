//! Every setting. `docs/settings.md` is generated from this table.

use super::Context::{Internal, Postmaster, Sighup, Superuser, User};
use super::Kind::{Bool, Enum, Int, Real, Text};
use super::{Definition, Kind, Unit, checks};

macro_rules! settings {
    ($($category:literal {$(
        #[doc = $description:literal]
        $key:ident: $type:ty = $name:literal, $context:expr, $kind:expr, $default:literal
            $(, $flag:ident $(($argument:expr))?)*;
    )*})*) => {
        pub static DEFINITIONS: &[Definition] = &[$($(
            Definition::new($name, $category, $description, $context, $kind, $default)
                $(.$flag($($argument)?))*,
        )*)*];

        /// The key of each setting.
        pub mod setting {
            use crate::settings::Key;

            type Bytes = Option<usize>;
            type Time = Option<crate::clock::Duration>;

            #[expect(non_camel_case_types, clippy::upper_case_acronyms, reason = "named as the keys")]
            enum Index { $($($key,)*)* }

            $($(
                #[doc = $description]
                pub const $key: Key<$type> = Key::new(Index::$key as usize);
            )*)*

            #[cfg(test)]
            pub(in crate::settings) fn read_each(settings: &crate::settings::Settings) {
                $($(let _ = settings.get($key);)*)*
            }
        }
    };
}

const MAX: i64 = i32::MAX as i64;
const ISOLATION: Kind =
    Enum(&["serializable", "repeatable read", "read committed", "read uncommitted"]);
const TIMEOUT: Kind = Int { min: 0, max: MAX, unit: Unit::Milliseconds };
const WORK_MEMORY: Kind = Int { min: 64, max: MAX, unit: Unit::Kilobytes };
const LOG_CACHE: Kind = Int { min: 16, max: 131_072, unit: Unit::Pages };
const FILE_SIZE: Kind = Int { min: -1, max: MAX, unit: Unit::Kilobytes };
const SCALE: Kind = Real { min: 0.0, max: 100.0 };
const AGE: Kind = count(0, 2_000_000_000);
const COST: Kind = Real { min: 0.0, max: f64::MAX };
const MESSAGE_LEVELS: Kind =
    Enum(&["debug5", "debug4", "debug3", "debug2", "debug1", "log", "notice", "warning", "error"]);
const C_LOCALES: &[&str] = &["C", "POSIX", "C.UTF-8", "C.utf8"];

const fn count(min: i64, max: i64) -> Kind {
    Int { min, max, unit: Unit::Count }
}

settings! {
    "Resource Usage / Memory" {
        /// The most memory used. At -1, a share of the machine's. A reload may lower it and raise it back.
        MEMORY_LIMIT: Bytes = "memory_limit", Sighup,
            Int { min: 32 * 1024, max: MAX, unit: Unit::Kilobytes }, "-1";
        /// The largest size of the page cache. At -1 it takes whatever nothing else wants.
        SHARED_BUFFERS: Bytes = "shared_buffers", Postmaster,
            Int { min: 16, max: MAX / 2, unit: Unit::Pages }, "-1";
        /// The most that one sort or spool holds before it spills. At -1, whatever is free.
        WORK_MEM: Bytes = "work_mem", User, WORK_MEMORY, "-1", shapes_plans;
        /// How many times work_mem a hash table may hold.
        HASH_MEM_MULTIPLIER: f64 = "hash_mem_multiplier", User, Real { min: 1.0, max: 1000.0 },
            "2", shapes_plans;
        /// The most that an index build or a vacuum holds at once. At -1, whatever is free.
        MAINTENANCE_WORK_MEM: Bytes = "maintenance_work_mem", User, WORK_MEMORY, "-1";
        /// The most that logical decoding holds before it spills. It spills sooner if memory is short.
        LOGICAL_DECODING_WORK_MEM: Bytes = "logical_decoding_work_mem", User, WORK_MEMORY, "64MB";
        /// The most that each autovacuum worker holds at once. At -1, maintenance_work_mem.
        AUTOVACUUM_WORK_MEM: Bytes = "autovacuum_work_mem", Sighup, WORK_MEMORY, "-1";
        /// The most of the page cache that a large table's VACUUM or ANALYZE turns over. At 0, any.
        VACUUM_BUFFER_USAGE_LIMIT: i64 = "vacuum_buffer_usage_limit", User,
            Int { min: 0, max: 16_777_216, unit: Unit::Kilobytes }, "2MB";
        /// The most pages cached of a session's temporary tables. Fixed by its first such table.
        TEMP_BUFFERS: i64 = "temp_buffers", User,
            Int { min: 100, max: MAX / 2, unit: Unit::Pages }, "8MB";
        /// The cache of transaction outcomes. At 0 it is sized from the memory limit.
        TRANSACTION_BUFFERS: i64 = "transaction_buffers", Postmaster, LOG_CACHE, "0";
        /// The cache of subtransactions' parents. At 0 it is sized from the memory limit.
        SUBTRANSACTION_BUFFERS: i64 = "subtransaction_buffers", Postmaster, LOG_CACHE, "0";
        /// The cache of multixact offsets. At 0 it has 16 pages.
        MULTIXACT_OFFSET_BUFFERS: i64 = "multixact_offset_buffers", Postmaster, LOG_CACHE, "0";
        /// The cache of multixact members. At 0 it has 32 pages.
        MULTIXACT_MEMBER_BUFFERS: i64 = "multixact_member_buffers", Postmaster, LOG_CACHE, "0";
        /// The cache of old serializable transactions. At 0 it has 32 pages.
        SERIALIZABLE_BUFFERS: i64 = "serializable_buffers", Postmaster, LOG_CACHE, "0";
        /// The cache of the notification queue. At 0 it has 16 pages.
        NOTIFY_BUFFERS: i64 = "notify_buffers", Postmaster, LOG_CACHE, "0";
        /// The cache of commit times. At 0 it is sized from the memory limit.
        COMMIT_TIMESTAMP_BUFFERS: i64 = "commit_timestamp_buffers", Postmaster, LOG_CACHE, "0";
        /// The most pages of notifications that may wait for listeners to read them.
        MAX_NOTIFY_QUEUE_PAGES: i64 = "max_notify_queue_pages", Postmaster, count(64, MAX), "1048576";
        /// Whether the page cache asks for transparent huge pages. It runs with or without them.
        HUGE_PAGES: str = "huge_pages", Postmaster, Enum(&["off", "on", "try"]), "try";
        /// Two-phase commit is not supported.
        MAX_PREPARED_TRANSACTIONS: i64 = "max_prepared_transactions", Internal, count(0, 0), "0";
    }
    "Resource Usage / Disk" {
        /// The most that one session's spill files may hold at once. At -1, no limit.
        TEMP_FILE_LIMIT: i64 = "temp_file_limit", Superuser, FILE_SIZE, "-1";
    }
    "Resource Usage / Background Writer" {
        /// The longest pause between the background writer's rounds while pages are being replaced.
        BGWRITER_DELAY: Time = "bgwriter_delay", Sighup,
            Int { min: 10, max: 10_000, unit: Unit::Milliseconds }, "200ms";
        /// The most pages written in a round. Zero stops the writer; the default is no cap.
        BGWRITER_LRU_MAXPAGES: i64 = "bgwriter_lru_maxpages", Sighup, count(0, MAX / 2), "1073741823";
        /// How many times the predicted demand the writer keeps clean.
        BGWRITER_LRU_MULTIPLIER: f64 = "bgwriter_lru_multiplier", Sighup,
            Real { min: 0.0, max: 10.0 }, "2";
    }
    "Resource Usage / Worker Processes" {
        /// The most threads that help one index build or vacuum.
        MAX_PARALLEL_MAINTENANCE_WORKERS: i64 = "max_parallel_maintenance_workers", User,
            count(0, 1024), "2";
    }
    "Connections and Authentication / Connection Settings" {
        /// The most sessions that may be open at once.
        MAX_CONNECTIONS: i64 = "max_connections", Postmaster, count(1, 262_143), "1000";
        /// How many of those, or of as many as fit in memory, only superusers may open.
        SUPERUSER_RESERVED_CONNECTIONS: i64 = "superuser_reserved_connections", Postmaster,
            count(0, 262_143), "3";
    }
    "Connections and Authentication / Authentication" {
        /// How long a client may take to log in.
        AUTHENTICATION_TIMEOUT: Time = "authentication_timeout", Sighup,
            Int { min: 1, max: 600, unit: Unit::Seconds }, "1min";
        /// How a new password is stored.
        PASSWORD_ENCRYPTION: str = "password_encryption", User, Enum(&["md5", "scram-sha-256"]),
            "scram-sha-256", only(&["scram-sha-256"]);
        /// How many times a new password is hashed.
        SCRAM_ITERATIONS: i64 = "scram_iterations", User, count(1, MAX), "4096";
    }
    "Write-Ahead Log / Settings" {
        /// Only `logical` allows logical decoding. The other levels are alike.
        WAL_LEVEL: str = "wal_level", Postmaster, Enum(&["minimal", "replica", "logical"]), "replica";
        /// Whether a commit waits for the disk. If off, a crash can lose the latest commits.
        SYNCHRONOUS_COMMIT: str = "synchronous_commit", User,
            Enum(&["local", "remote_write", "remote_apply", "on", "off"]), "on";
        /// The log is always synced.
        FSYNC: bool = "fsync", Sighup, Bool, "on", only(&["on"]);
    }
    "Write-Ahead Log / Checkpoints" {
        /// The size of log that forces a checkpoint.
        MAX_WAL_SIZE: Bytes = "max_wal_size", Sighup,
            Int { min: 2, max: MAX, unit: Unit::Megabytes }, "1GB";
        /// The longest time between checkpoints.
        CHECKPOINT_TIMEOUT: Time = "checkpoint_timeout", Sighup,
            Int { min: 30, max: 86_400, unit: Unit::Seconds }, "5min";
        /// The share of the time between checkpoints over which one spreads its writes.
        CHECKPOINT_COMPLETION_TARGET: f64 = "checkpoint_completion_target", Sighup,
            Real { min: 0.0, max: 1.0 }, "0.9";
    }
    "Replication / Sending Servers" {
        /// The most replication slots that may exist at once.
        MAX_REPLICATION_SLOTS: i64 = "max_replication_slots", Postmaster, count(0, 262_143), "10";
        /// A checkpoint gives up a slot that is further behind in the log. At -1, none is.
        MAX_SLOT_WAL_KEEP_SIZE: i64 = "max_slot_wal_keep_size", Sighup,
            Int { min: -1, max: MAX, unit: Unit::Megabytes }, "-1";
        /// Whether each transaction's commit time is recorded.
        TRACK_COMMIT_TIMESTAMP: bool = "track_commit_timestamp", Postmaster, Bool, "off";
    }
    "Statistics / Cumulative Query and Index Statistics" {
        /// The use of tables and indexes is always counted.
        TRACK_COUNTS: bool = "track_counts", Superuser, Bool, "on", only(&["on"]);
    }
    "Vacuuming / Automatic Vacuuming" {
        /// Whether tables are vacuumed and analyzed as they change. Old ones are frozen regardless.
        AUTOVACUUM: bool = "autovacuum", Sighup, Bool, "on";
        /// The most tables that autovacuum works on at once.
        AUTOVACUUM_MAX_WORKERS: i64 = "autovacuum_max_workers", Sighup, count(1, 262_143), "3";
        /// The time between autovacuum's looks at every table.
        AUTOVACUUM_NAPTIME: Time = "autovacuum_naptime", Sighup,
            Int { min: 1, max: MAX / 1000, unit: Unit::Seconds }, "1min";
        /// How many dead rows call for a vacuum, besides the table's share.
        AUTOVACUUM_VACUUM_THRESHOLD: i64 = "autovacuum_vacuum_threshold", Sighup, count(0, MAX), "50";
        /// The share of a table's rows that is added to that threshold.
        AUTOVACUUM_VACUUM_SCALE_FACTOR: f64 = "autovacuum_vacuum_scale_factor", Sighup, SCALE, "0.2";
        /// How many dead rows call for a vacuum however large the table. At -1, no number does.
        AUTOVACUUM_VACUUM_MAX_THRESHOLD: i64 = "autovacuum_vacuum_max_threshold", Sighup,
            count(-1, MAX), "100000000";
        /// How many inserted rows call for a vacuum, besides the table's share. At -1, none do.
        AUTOVACUUM_VACUUM_INSERT_THRESHOLD: i64 = "autovacuum_vacuum_insert_threshold", Sighup,
            count(-1, MAX), "1000";
        /// The share of a table's unfrozen rows that is added to that threshold.
        AUTOVACUUM_VACUUM_INSERT_SCALE_FACTOR: f64 = "autovacuum_vacuum_insert_scale_factor", Sighup,
            SCALE, "0.2";
        /// How many changed rows call for ANALYZE, besides the table's share.
        AUTOVACUUM_ANALYZE_THRESHOLD: i64 = "autovacuum_analyze_threshold", Sighup, count(0, MAX), "50";
        /// The share of a table's rows that is added to that threshold.
        AUTOVACUUM_ANALYZE_SCALE_FACTOR: f64 = "autovacuum_analyze_scale_factor", Sighup, SCALE, "0.1";
        /// The age in transactions at which a table is frozen, so that their log can be cut.
        AUTOVACUUM_FREEZE_MAX_AGE: i64 = "autovacuum_freeze_max_age", Postmaster,
            count(100_000, 2_000_000_000), "200000000";
        /// The same in multixacts.
        AUTOVACUUM_MULTIXACT_FREEZE_MAX_AGE: i64 = "autovacuum_multixact_freeze_max_age", Postmaster,
            count(10_000, 2_000_000_000), "400000000";
        /// Autovacuum's pause for each cost limit. At -1, vacuum_cost_delay.
        AUTOVACUUM_VACUUM_COST_DELAY: i64 = "autovacuum_vacuum_cost_delay", Sighup,
            Int { min: -1, max: 100, unit: Unit::Milliseconds }, "2ms";
        /// The cost limit that autovacuum's workers share. At -1, vacuum_cost_limit.
        AUTOVACUUM_VACUUM_COST_LIMIT: i64 = "autovacuum_vacuum_cost_limit", Sighup,
            count(1, 10_000), "-1";
    }
    "Vacuuming / Cost-Based Vacuum Delay" {
        /// How long VACUUM and ANALYZE pause each time their cost reaches the limit.
        VACUUM_COST_DELAY: i64 = "vacuum_cost_delay", User,
            Int { min: 0, max: 100, unit: Unit::Milliseconds }, "0";
        /// The cost that earns a pause.
        VACUUM_COST_LIMIT: i64 = "vacuum_cost_limit", User, count(1, 10_000), "200";
        /// The cost of a page that is found in the cache.
        VACUUM_COST_PAGE_HIT: i64 = "vacuum_cost_page_hit", User, count(0, 10_000), "1";
        /// The cost of a page that has to be read.
        VACUUM_COST_PAGE_MISS: i64 = "vacuum_cost_page_miss", User, count(0, 10_000), "2";
        /// The further cost of changing a page that was clean.
        VACUUM_COST_PAGE_DIRTY: i64 = "vacuum_cost_page_dirty", User, count(0, 10_000), "20";
    }
    "Vacuuming / Default Behavior" {
        /// Whether vacuum gives a table's empty last pages back.
        VACUUM_TRUNCATE: bool = "vacuum_truncate", User, Bool, "on";
    }
    "Vacuuming / Freezing" {
        /// The age in transactions at which vacuum must freeze a row, and may forget an outcome.
        VACUUM_FREEZE_MIN_AGE: i64 = "vacuum_freeze_min_age", User, count(0, 1_000_000_000), "50000000";
        /// The age in transactions at which a table's vacuum skips only frozen pages.
        VACUUM_FREEZE_TABLE_AGE: i64 = "vacuum_freeze_table_age", User, AGE, "150000000";
        /// The same in multixacts.
        VACUUM_MULTIXACT_FREEZE_TABLE_AGE: i64 = "vacuum_multixact_freeze_table_age", User, AGE,
            "150000000";
        /// Vacuum takes finished members out of every multixact that it meets, however young.
        VACUUM_MULTIXACT_FREEZE_MIN_AGE: i64 = "vacuum_multixact_freeze_min_age", User,
            count(0, 1_000_000_000), "5000000", ignored;
    }
    "Lock Management" {
        /// How long a lock is waited for before the search for a deadlock.
        DEADLOCK_TIMEOUT: Time = "deadlock_timeout", Superuser,
            Int { min: 1, max: MAX, unit: Unit::Milliseconds }, "1s";
    }
    "Client Connection Defaults / Statement Behavior" {
        /// The schemas in which a name without one is looked for.
        SEARCH_PATH: str = "search_path", User, Text, "\"$user\", public",
            list, reported, shapes_plans, check(checks::name_list);
        /// The least serious message that is sent to the client.
        CLIENT_MIN_MESSAGES: str = "client_min_messages", User, MESSAGE_LEVELS, "notice";
        /// The isolation level of each new transaction.
        DEFAULT_TRANSACTION_ISOLATION: str = "default_transaction_isolation", User, ISOLATION,
            "read committed";
        /// Whether each new transaction is read-only.
        DEFAULT_TRANSACTION_READ_ONLY: bool = "default_transaction_read_only", User, Bool, "off",
            reported;
        /// Whether each new transaction is deferrable.
        DEFAULT_TRANSACTION_DEFERRABLE: bool = "default_transaction_deferrable", User, Bool, "off";
        /// The isolation level of this transaction.
        TRANSACTION_ISOLATION: str = "transaction_isolation", User, ISOLATION, "read committed";
        /// Whether this transaction is read-only.
        TRANSACTION_READ_ONLY: bool = "transaction_read_only", User, Bool, "off";
        /// Whether this transaction, if serializable and read-only, waits for a safe snapshot.
        TRANSACTION_DEFERRABLE: bool = "transaction_deferrable", User, Bool, "off";
        /// Cancels a statement that runs longer. Zero means never.
        STATEMENT_TIMEOUT: Time = "statement_timeout", User, TIMEOUT, "0";
        /// Cancels a statement that waits longer for one lock. Zero means never.
        LOCK_TIMEOUT: Time = "lock_timeout", User, TIMEOUT, "0";
        /// Cancels a statement that waits longer for memory. Zero means never.
        MEMORY_WAIT_TIMEOUT: Time = "memory_wait_timeout", User, TIMEOUT, "0";
        /// Ends a session whose transaction lasts longer. Zero means never.
        TRANSACTION_TIMEOUT: Time = "transaction_timeout", User, TIMEOUT, "0";
        /// Ends a session that is idle for longer inside a transaction. Zero means never.
        IDLE_IN_TRANSACTION_SESSION_TIMEOUT: Time = "idle_in_transaction_session_timeout", User,
            TIMEOUT, "0";
        /// Ends a session that is idle for longer outside a transaction. Zero means never.
        IDLE_SESSION_TIMEOUT: Time = "idle_session_timeout", User, TIMEOUT, "0";
        /// How bytea values are written as text.
        BYTEA_OUTPUT: str = "bytea_output", User, Enum(&["escape", "hex"]), "hex";
        /// As `replica`, changes neither check nor act on foreign keys.
        SESSION_REPLICATION_ROLE: str = "session_replication_role", Superuser,
            Enum(&["origin", "replica", "local"]), "origin";
        /// Every table is a heap.
        DEFAULT_TABLE_ACCESS_METHOD: str = "default_table_access_method", User, Text, "heap",
            only(&["heap"]);
        /// There are no tablespaces.
        DEFAULT_TABLESPACE: str = "default_tablespace", User, Text, "", ignored;
        /// There are no tablespaces.
        TEMP_TABLESPACES: str = "temp_tablespaces", User, Text, "", ignored;
        /// Large values are always compressed with LZ4.
        DEFAULT_TOAST_COMPRESSION: str = "default_toast_compression", User,
            Enum(&["pglz", "lz4"]), "lz4", ignored;
        /// There are no function bodies.
        CHECK_FUNCTION_BODIES: bool = "check_function_bodies", User, Bool, "on", ignored;
        /// There are no row policies.
        ROW_SECURITY: bool = "row_security", User, Bool, "on", ignored;
        /// There is no XML type.
        XMLOPTION: str = "xmloption", User, Enum(&["content", "document"]), "content", ignored;
    }
    "Client Connection Defaults / Locale and Formatting" {
        /// The time zone in which times are read and written.
        TIME_ZONE: str = "TimeZone", User, Text, "UTC", reported;
        /// How dates are written, and the order of their fields when read.
        DATE_STYLE: str = "DateStyle", User, Text, "ISO, MDY", list, reported;
        /// How intervals are written.
        INTERVAL_STYLE: str = "IntervalStyle", User,
            Enum(&["postgres", "postgres_verbose", "sql_standard", "iso_8601"]), "postgres", reported;
        /// Above zero, floats are written with the fewest digits that read back exactly.
        EXTRA_FLOAT_DIGITS: i64 = "extra_float_digits", User, count(-15, 3), "1";
        /// Text is never converted.
        CLIENT_ENCODING: str = "client_encoding", User, Text, "UTF8",
            reported, check(checks::encoding), only(&["UTF8", "SQL_ASCII"]);
        /// Messages are in English.
        LC_MESSAGES: str = "lc_messages", Superuser, Text, "C.UTF-8", only(C_LOCALES);
        /// Amounts of money are written as in the C locale.
        LC_MONETARY: str = "lc_monetary", User, Text, "C.UTF-8", only(C_LOCALES);
        /// Numbers are written as in the C locale.
        LC_NUMERIC: str = "lc_numeric", User, Text, "C.UTF-8", only(C_LOCALES);
        /// Months and days are named as in the C locale.
        LC_TIME: str = "lc_time", User, Text, "C.UTF-8", only(C_LOCALES);
    }
    "Reporting and Logging / What to Log" {
        /// Logs each spill file of at least this size as it is removed. At -1, none.
        LOG_TEMP_FILES: i64 = "log_temp_files", Superuser, FILE_SIZE, "-1";
        /// Logs each autovacuum that takes at least this long. At -1, none.
        LOG_AUTOVACUUM_MIN_DURATION: i64 = "log_autovacuum_min_duration", Sighup,
            Int { min: -1, max: MAX, unit: Unit::Milliseconds }, "10min";
        /// The name under which the session appears in pg_stat_activity.
        APPLICATION_NAME: str = "application_name", User, Text, "",
            reported, check(checks::application_name);
    }
    "Query Tuning / Planner Method Configuration" {
        /// If off, the planner scans a whole table only where nothing else will do.
        ENABLE_SEQSCAN: bool = "enable_seqscan", User, Bool, "on", shapes_plans;
        /// If off, the planner avoids index scans.
        ENABLE_INDEXSCAN: bool = "enable_indexscan", User, Bool, "on", shapes_plans;
        /// If off, the planner avoids hash joins.
        ENABLE_HASHJOIN: bool = "enable_hashjoin", User, Bool, "on", shapes_plans;
        /// If off, the planner avoids nested loops.
        ENABLE_NESTLOOP: bool = "enable_nestloop", User, Bool, "on", shapes_plans;
        /// If off, the planner avoids sorts.
        ENABLE_SORT: bool = "enable_sort", User, Bool, "on", shapes_plans;
        /// If off, the planner avoids grouping by hash.
        ENABLE_HASHAGG: bool = "enable_hashagg", User, Bool, "on", shapes_plans;
        /// There are no bitmap scans.
        ENABLE_BITMAPSCAN: bool = "enable_bitmapscan", User, Bool, "on", ignored;
        /// If off, an index scan always fetches its rows from the table.
        ENABLE_INDEXONLYSCAN: bool = "enable_indexonlyscan", User, Bool, "on", shapes_plans;
        /// Lets the planner choose merge joins.
        ENABLE_MERGEJOIN: bool = "enable_mergejoin", User, Bool, "on", shapes_plans;
        /// There are no incremental sorts.
        ENABLE_INCREMENTAL_SORT: bool = "enable_incremental_sort", User, Bool, "on", ignored;
        /// Rows are materialised only where they must be.
        ENABLE_MATERIAL: bool = "enable_material", User, Bool, "on", ignored;
        /// Inner scans are not memoised.
        ENABLE_MEMOIZE: bool = "enable_memoize", User, Bool, "on", ignored;
        /// There are no partitions.
        ENABLE_PARTITION_PRUNING: bool = "enable_partition_pruning", User, Bool, "on", ignored;
        /// There are no partitions.
        ENABLE_PARTITIONWISE_JOIN: bool = "enable_partitionwise_join", User, Bool, "off", ignored;
        /// There are no partitions.
        ENABLE_PARTITIONWISE_AGGREGATE: bool = "enable_partitionwise_aggregate", User,
            Bool, "off", ignored;
        /// There are no parallel plans.
        ENABLE_PARALLEL_HASH: bool = "enable_parallel_hash", User, Bool, "on", ignored;
        /// There are no scans by row address.
        ENABLE_TIDSCAN: bool = "enable_tidscan", User, Bool, "on", ignored;
    }
    "Query Tuning / Planner Cost Constants" {
        /// The planner's price for reading a page in sequence.
        SEQ_PAGE_COST: f64 = "seq_page_cost", User, COST, "1", shapes_plans;
        /// The planner's price for reading a page out of sequence.
        RANDOM_PAGE_COST: f64 = "random_page_cost", User, COST, "4", shapes_plans;
        /// The planner's price for handling a row.
        CPU_TUPLE_COST: f64 = "cpu_tuple_cost", User, COST, "0.01", shapes_plans;
        /// The planner's price for an operator or a function call.
        CPU_OPERATOR_COST: f64 = "cpu_operator_cost", User, COST, "0.0025", shapes_plans;
        /// The size from which an index gets a vacuum thread of its own.
        MIN_PARALLEL_INDEX_SCAN_SIZE: i64 = "min_parallel_index_scan_size", User,
            Int { min: 0, max: MAX / 3, unit: Unit::Pages }, "512kB";
        /// Statements are not compiled.
        JIT_ABOVE_COST: f64 = "jit_above_cost", User,
            Real { min: -1.0, max: f64::MAX }, "100000", ignored;
        /// There are no parallel plans.
        PARALLEL_SETUP_COST: f64 = "parallel_setup_cost", User, COST, "1000", ignored;
        /// There are no parallel plans.
        PARALLEL_TUPLE_COST: f64 = "parallel_tuple_cost", User, COST, "0.1", ignored;
    }
    "Query Tuning / Other Planner Options" {
        /// How many common values and histogram parts ANALYZE keeps for a column.
        DEFAULT_STATISTICS_TARGET: i64 = "default_statistics_target", User, count(1, 10_000), "100";
        /// Every join is ordered by the same search.
        GEQO: bool = "geqo", User, Bool, "on", ignored;
        /// Every join is ordered by the same search.
        JOIN_COLLAPSE_LIMIT: i64 = "join_collapse_limit", User, count(1, MAX), "8", ignored;
        /// Every join is ordered by the same search.
        FROM_COLLAPSE_LIMIT: i64 = "from_collapse_limit", User, count(1, MAX), "8", ignored;
        /// A cursor is planned for all of its rows.
        CURSOR_TUPLE_FRACTION: f64 = "cursor_tuple_fraction", User,
            Real { min: 0.0, max: 1.0 }, "0.1", ignored;
        /// Statements are not compiled.
        JIT: bool = "jit", User, Bool, "off", ignored;
        /// Whether a prepared statement is planned again for each execution's values.
        PLAN_CACHE_MODE: str = "plan_cache_mode", User,
            Enum(&["auto", "force_generic_plan", "force_custom_plan"]), "auto", shapes_plans;
        /// There are no parallel plans.
        MAX_PARALLEL_WORKERS_PER_GATHER: i64 = "max_parallel_workers_per_gather", User,
            count(0, 1024), "0", ignored;
    }
    "Version and Platform Compatibility / Previous PostgreSQL Versions" {
        /// A backslash in an ordinary string is an ordinary character.
        STANDARD_CONFORMING_STRINGS: bool = "standard_conforming_strings", User, Bool, "on",
            reported, only(&["on"]);
        /// An unquoted NULL in an array's text is a null.
        ARRAY_NULLS: bool = "array_nulls", User, Bool, "on", only(&["on"]);
        /// `x = NULL` is always null.
        TRANSFORM_NULL_EQUALS: bool = "transform_null_equals", User, Bool, "off", only(&["off"]);
        /// Rows have no ids. Old dumps say so.
        DEFAULT_WITH_OIDS: bool = "default_with_oids", User, Bool, "off", only(&["off"]);
        /// It matters only while standard_conforming_strings is off.
        ESCAPE_STRING_WARNING: bool = "escape_string_warning", User, Bool, "on", ignored;
        /// Every scan starts at the table's first page.
        SYNCHRONIZE_SEQSCANS: bool = "synchronize_seqscans", User, Bool, "on", ignored;
    }
    "Developer Options" {
        /// With `data`, tables and indexes bypass the system's cache, so no page is cached twice.
        DEBUG_IO_DIRECT: str = "debug_io_direct", Postmaster, Text, "", only(&["", "data"]);
    }
    "Preset Options" {
        /// Whether the page cache asks for huge pages, of a kernel that has them.
        HUGE_PAGES_STATUS: str = "huge_pages_status", Internal, Enum(&["off", "on", "unknown"]),
            "unknown";
        /// The version of PostgreSQL whose protocol and dialect are spoken.
        SERVER_VERSION: str = "server_version", Internal, Text, "18.0", reported;
        /// The same version as a number.
        SERVER_VERSION_NUM: i64 = "server_version_num", Internal, count(180_000, 180_000), "180000";
        /// The encoding of stored text.
        SERVER_ENCODING: str = "server_encoding", Internal, Text, "UTF8", reported;
        /// Times are stored as whole microseconds.
        INTEGER_DATETIMES: bool = "integer_datetimes", Internal, Bool, "on", reported;
        /// There are no standby servers.
        IN_HOT_STANDBY: bool = "in_hot_standby", Internal, Bool, "off", reported;
        /// Every page has a checksum.
        DATA_CHECKSUMS: bool = "data_checksums", Internal, Bool, "on";
        /// Bytes in a page.
        BLOCK_SIZE: i64 = "block_size", Internal, count(8192, 8192), "8192";
        /// Bytes in the longest name.
        MAX_IDENTIFIER_LENGTH: i64 = "max_identifier_length", Internal, count(63, 63), "63";
        /// The most arguments of a function.
        MAX_FUNCTION_ARGS: i64 = "max_function_args", Internal, count(100, 100), "100";
        /// The most columns in an index.
        MAX_INDEX_KEYS: i64 = "max_index_keys", Internal, count(32, 32), "32";
        /// Whether the session's role is a superuser.
        IS_SUPERUSER: bool = "is_superuser", Internal, Bool, "on", reported;
        /// The role that SET ROLE chose.
        ROLE: str = "role", Internal, Text, "none";
        /// The role that logged in, or that SET SESSION AUTHORIZATION chose.
        SESSION_AUTHORIZATION: str = "session_authorization", Internal, Text, "", reported;
    }
}
