//! Who the server is, how it is set, and what it will let us see.

use super::{Sampler, host};
use crate::Result;
use crate::client::Row;
use crate::sample::{Server, Setting};

const SETTINGS: &str = "allow_alter_system autovacuum autovacuum_max_workers autovacuum_work_mem \
    bgwriter_delay bgwriter_lru_maxpages bgwriter_lru_multiplier block_size \
    commit_timestamp_buffers dynamic_shared_memory_type enable_parallel_hash hash_mem_multiplier \
    huge_pages huge_pages_status logical_decoding_work_mem maintenance_work_mem max_connections \
    max_notify_queue_pages max_parallel_workers max_parallel_workers_per_gather \
    max_worker_processes memory_limit min_dynamic_shared_memory multixact_member_buffers \
    multixact_offset_buffers notify_buffers reserved_connections serializable_buffers \
    shared_buffers shared_memory_size subtransaction_buffers superuser_reserved_connections \
    temp_buffers track_activities track_counts transaction_buffers wal_buffers work_mem";

const OLDEST_MAJOR: u32 = 14;

impl Sampler {
    fn must_read(&mut self, sql: &str) -> Result<Vec<Row>> {
        Ok(self.client.read(sql)?.map_err(|refusal| refusal.message)?)
    }

    pub fn describe(&mut self) -> Result<Server> {
        let sql = "SELECT version() AS version, current_setting('server_version_num') AS number, \
            current_database() AS database, pg_is_in_recovery() AS standby";
        let identity = self.must_read(sql)?.pop().unwrap_or_default();
        let (version, number) = (identity.text("version"), identity.number("number") as u32);
        let own = version.split_once("(plimsoll ").and_then(|(_, rest)| rest.split(')').next());
        let mut server = Server {
            address: self.client.address.clone(),
            database: identity.text("database"),
            name: match own {
                Some(own) => format!("plimsoll {own}"),
                None => format!("PostgreSQL {}.{}", number / 10_000, number % 10_000),
            },
            major: number / 10_000,
            is_plimsoll: own.is_some(),
            is_standby: identity.flag("standby"),
            memory: self.server.memory,
            ..Server::default()
        };
        if server.major < OLDEST_MAJOR {
            return Err(
                format!("PostgreSQL {OLDEST_MAJOR} or later is needed, not {version}").into()
            );
        }
        self.read_settings(&mut server)?;
        let pid = match server.is_plimsoll {
            true => self.client.ports.and_then(host::find_plimsoll),
            false => self.read_rights(&server)?,
        };
        server.host = pid.and_then(|pid| host::describe(&host::read, pid));
        self.server = server.clone();
        Ok(server)
    }

    fn read_settings(&mut self, server: &mut Server) -> Result<()> {
        let names = SETTINGS.replace(' ', "', '");
        let sql = format!(
            "SELECT name, setting, unit, context, source, pending_restart FROM pg_settings \
             WHERE name IN ('{names}')"
        );
        for row in self.must_read(&sql)? {
            let (name, source) = (row.text("name"), row.text("source"));
            if row.flag("pending_restart") {
                self.note(format!(
                    "A change of {name} waits for a restart. The old value is judged."
                ));
            }
            if ["user", "database user", "client", "session"].contains(&source.as_str()) {
                self.note(format!(
                    "This connection has its own {name}, which hides the server's. Connect as a \
                     role without that setting."
                ));
            }
            let setting = Setting {
                value: row.text("setting"),
                unit: row.text("unit"),
                needs_restart: row.text("context") == "postmaster",
                is_pinned: source == "command line",
            };
            server.settings.0.insert(name, setting);
        }
        for name in ["track_counts", "track_activities"] {
            if server.settings.text(name) == "off" {
                self.note(format!("Most activity is not seen, because {name} is off. Turn it on."));
            }
        }
        Ok(())
    }

    /// Finds PostgreSQL's extensions. Gives our backend's process, if it is on this machine.
    fn read_rights(&mut self, server: &Server) -> Result<Option<u32>> {
        let schema = |name| {
            format!(
                "(SELECT extnamespace::regnamespace FROM pg_extension WHERE extname = '{name}')"
            )
        };
        let sql = format!(
            "SELECT pid, extract(epoch FROM clock_timestamp() - backend_start) AS age, \
             pg_has_role('pg_monitor', 'USAGE') AS monitors, quote_ident(current_user) AS role, \
             {} AS buffercache, {} AS statements, \
             (SELECT string_agg(concat_ws(' ', 'role ' || nullif(setrole, 0)::regrole, \
                 'database ' || datname, 'sets', item), '; ') \
              FROM pg_db_role_setting LEFT JOIN pg_database d ON d.oid = setdatabase, \
                 unnest(setconfig) item WHERE item ~ \
                 '^[a-z_]*(work_mem|mem_multiplier|_buffers)=') \
              AS overrides \
             FROM pg_stat_activity WHERE pid = pg_backend_pid()",
            schema("pg_buffercache"),
            schema("pg_stat_statements"),
        );
        let row = self.must_read(&sql)?.pop().unwrap_or_default();
        self.monitors = row.flag("monitors");
        self.buffercache = row.0.get("buffercache").cloned().filter(|_| self.monitors);
        self.statements = row.0.get("statements").cloned();
        if !self.monitors {
            self.note(format!(
                "Other roles' sessions, their waits, the pool's contents and temporary files are \
                 not seen. To see them: GRANT pg_monitor TO {};",
                row.text("role")
            ));
        } else if self.buffercache.is_none() {
            self.note(format!(
                "The pool's usage counts are not seen, and the working set is estimated from \
                 tables' sizes. To measure it, in database {}: CREATE EXTENSION pg_buffercache;",
                server.database
            ));
        }
        if self.statements.is_none() {
            self.note(format!(
                "Which statements spill is not seen. Add pg_stat_statements to \
                 shared_preload_libraries, restart, and in database {}: CREATE EXTENSION \
                 pg_stat_statements;",
                server.database
            ));
        }
        if let Some(overrides) = row.0.get("overrides") {
            self.note(format!(
                "These are outside the worst case, and beat ALTER SYSTEM: {overrides}."
            ));
        }
        if server.major < 16 {
            self.note(
                "Before PostgreSQL 16, evictions and overflowed subtransactions are not shown, and \
                 the pages that clients write include those that they add to a table."
                    .into(),
            );
        }
        let pid = row.number("pid") as u32;
        let is_here = host::is_backend(&host::read, pid, row.number("age"));
        if !is_here {
            self.note(
                "Connections' private memory, page tables, huge pages and /dev/shm are not seen. \
                 To see them, run this on the server's machine, or in its container."
                    .into(),
            );
        }
        Ok(is_here.then_some(pid))
    }
}
