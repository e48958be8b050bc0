//! Looks at the sessions, several to an interval.

use std::collections::{BTreeMap, BTreeSet};

use crate::client::Row;
use crate::sample::{Activity, Backend, Interval, Processes};

/// A statement that has run for this many seconds may be holding `work_mem`.
const SLOW: f64 = 0.05;
const BACKENDS_KEPT: usize = 40;

pub const SESSIONS: &str = "SELECT pid, leader_pid, backend_type, usename, application_name, \
    state, wait_event_type, wait_event, \
    extract(epoch FROM clock_timestamp() - query_start) AS running \
    FROM pg_stat_activity WHERE pid <> pg_backend_pid()";

/// A file is named for its process, and is counted only once it is closed.
pub const TEMP_FILES: &str = "SELECT count(*) AS files, max(size) AS largest \
    FROM pg_ls_tmpdir() GROUP BY split_part(name, '.', 1)";

#[derive(Default)]
pub struct Polls {
    activity: Activity,
    memory: Option<Processes>,
    backends: BTreeMap<u32, Backend>,
}

impl Polls {
    /// `usage` gives a process's private memory and page tables.
    pub fn add(&mut self, sessions: &[Row], usage: &dyn Fn(u32) -> Option<(f64, f64)>) {
        let (mut now, mut memory) = (Activity::default(), None::<Processes>);
        let (mut leaders, mut backends) = (BTreeSet::new(), BTreeMap::new());
        for row in sessions {
            let (pid, kind) = (row.number("pid") as u32, row.text("backend_type"));
            // Without pg_monitor, another role's session shows little but its role.
            let is_client =
                kind == "client backend" || kind.is_empty() && row.0.contains_key("usename");
            let (is_worker, is_vacuum) = (kind == "parallel worker", kind == "autovacuum worker");
            let is_active = row.text("state") == "active" && (is_client || is_worker || is_vacuum);
            let is_slow = is_active && row.number("running") >= SLOW;
            if is_active {
                let wait = match row.0.get("wait_event") {
                    Some(event) => format!("{}:{event}", row.text("wait_event_type")),
                    None => "CPU".to_owned(),
                };
                *self.activity.waits.entry(wait).or_default() += 1.0;
                now.busy = 1.0;
            }
            now.slow = now.slow.max(f64::from(is_slow && !is_vacuum));
            now.connections += f64::from(is_client);
            now.active += f64::from(is_active && !is_vacuum);
            now.vacuums += f64::from(is_vacuum);
            leaders.extend(row.0.get("leader_pid").filter(|_| is_worker));

            let usage = usage(pid);
            if let Some((private, page_tables)) = usage {
                let memory = memory.get_or_insert_default();
                memory.page_tables += page_tables;
                if is_slow && !is_vacuum {
                    memory.working += private;
                    memory.workers += 1.0;
                }
                *match kind.as_str() {
                    _ if is_client || is_worker => &mut memory.clients,
                    _ if is_vacuum => &mut memory.vacuums,
                    "walsender" => &mut memory.senders,
                    _ => &mut memory.others,
                } += private;
            }
            if is_client {
                let (before, private) = (self.backends.get(&pid), usage.map(|usage| usage.0));
                let settled = [before.and_then(|b| b.settled), private.filter(|_| !is_slow)];
                let backend = Backend {
                    pid,
                    role: row.text("usename"),
                    application: row.text("application_name"),
                    state: row.text("state"),
                    private,
                    settled: settled.into_iter().flatten().reduce(f64::min),
                };
                backends.insert(pid, backend);
            }
        }
        self.backends = backends;
        if memory.as_ref().map(Processes::total) > self.memory.as_ref().map(Processes::total) {
            self.memory = memory;
        }
        let all = &mut self.activity;
        all.polls += 1.0;
        all.busy += now.busy;
        all.slow += now.slow;
        all.connections = all.connections.max(now.connections);
        all.active = all.active.max(now.active);
        all.vacuums = all.vacuums.max(now.vacuums);
        all.parallel_queries = all.parallel_queries.max(leaders.len() as f64);
    }

    pub fn add_files(&mut self, processes: &[Row]) {
        let all = &mut self.activity;
        for row in processes {
            all.temp_files = all.temp_files.max(row.number("files"));
            all.largest_temp_file = all.largest_temp_file.max(row.number("largest"));
        }
    }

    pub fn finish(self) -> Interval {
        let mut backends: Vec<_> = self.backends.into_values().collect();
        let mut settled: Vec<_> = backends.iter().filter_map(|b| Some(b.settled? as u64)).collect();
        settled.sort_unstable();
        let typical = settled.get(settled.len() / 2).map(|&bytes| bytes as f64);
        backends
            .sort_by_key(|b| std::cmp::Reverse((b.private.map(|n| n as u64), b.state == "active")));
        backends.truncate(BACKENDS_KEPT);
        let memory = self.memory.map(|memory| Processes { typical, ..memory });
        Interval { activity: self.activity, memory, backends, ..Interval::default() }
    }
}
