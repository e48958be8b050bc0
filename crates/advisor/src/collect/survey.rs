//! Transactions, statements and tables: what is read by name.

use std::collections::BTreeMap;

use super::Sampler;
use crate::Result;
use crate::sample::{Counts, Relation, Source, Statement, Survey, Table, Transaction};

/// How many statements, relations and tables are kept.
const KEPT: usize = 10;

const TABLES: &str = "SELECT t.relid::regclass AS name, n_live_tup, n_dead_tup, \
    greatest(relpages, heap_blks_total) AS pages, index_vacuum_count, \
    heap_blks_scanned::float8 / nullif(heap_blks_total, 0) AS scanned \
    FROM pg_stat_user_tables t JOIN pg_class c ON c.oid = t.relid \
    LEFT JOIN pg_stat_progress_vacuum v ON v.relid = t.relid AND v.datname = current_database() \
    WHERE relhasindex AND n_dead_tup > 1000 ORDER BY n_dead_tup DESC";

const SPANS: &str = "SELECT max(age(datfrozenxid)) AS ids, \
    max(mxid_age(datminmxid)) AS multixacts, pg_notification_queue_usage() AS queue, \
    (SELECT count(*) FROM pg_replication_slots WHERE slot_type = 'logical') AS slots, \
    (SELECT count(*) FROM pg_class WHERE relpersistence = 't') AS temp_tables FROM pg_database";

/// The rows in which `column` moved most. Their keys are numbers, which may go into a query.
fn leaders(moved: BTreeMap<String, Counts>, column: &str) -> BTreeMap<String, Counts> {
    let is_plain = |key: &str| key.chars().all(|c| c.is_ascii_digit() || "-/".contains(c));
    let rows =
        moved.into_iter().filter(|(key, counts)| is_plain(key) && counts.contains_key(column));
    let mut rows: Vec<_> = rows.collect();
    rows.sort_by(|a, b| b.1[column].total_cmp(&a.1[column]));
    rows.into_iter().take(KEPT).collect()
}

fn listed(rows: &BTreeMap<String, Counts>) -> String {
    rows.keys().map(|key| format!("'{key}'")).collect::<Vec<_>>().join(", ")
}

fn count(rows: &BTreeMap<String, Counts>, key: &str, column: &str) -> f64 {
    rows.get(key).and_then(|counts| counts.get(column)).copied().unwrap_or(0.0)
}

impl Sampler {
    pub(super) fn transactions(&mut self) -> Result<Vec<Transaction>> {
        let is_postgres = !self.server.is_plimsoll;
        let overflowed = match is_postgres && self.server.major >= 16 {
            true => {
                "pid IN (SELECT pg_stat_get_backend_pid(id) FROM pg_stat_get_backend_idset() id, \
                 pg_stat_get_backend_subxact(id) WHERE subxact_overflowed)"
            }
            false => "false",
        };
        let prepared = "UNION ALL SELECT 0, owner, '', \
            'PREPARE TRANSACTION ' || quote_literal(gid), \
            extract(epoch FROM now() - prepared), age(transaction), false FROM pg_prepared_xacts";
        let sql = format!(
            "SELECT pid, usename, application_name, left(query, 300) AS query, \
             extract(epoch FROM now() - xact_start) AS seconds, age(backend_xid) AS age, \
             {overflowed} AS overflowed FROM pg_stat_activity WHERE backend_xid IS NOT NULL {} \
             ORDER BY age DESC",
            if is_postgres { prepared } else { "" }
        );
        let rows = self.probe("Old transactions", &sql)?.unwrap_or_default();
        let wanted = rows.iter().enumerate().filter(|(at, row)| *at == 0 || row.flag("overflowed"));
        let transactions = wanted.take(3).map(|(_, row)| Transaction {
            pid: row.number("pid") as u32,
            role: row.text("usename"),
            application: row.text("application_name"),
            query: row.text("query"),
            seconds: row.number("seconds"),
            age: row.number("age"),
            overflowed: row.flag("overflowed"),
        });
        Ok(transactions.collect())
    }

    pub(super) fn survey(&mut self) -> Result<Survey> {
        let mut survey = Survey { relations: self.relations()?, ..Survey::default() };
        if self.server.is_plimsoll {
            return Ok(survey);
        }
        survey.statements = self.spilling_statements()?;
        let tables = self.probe("Dead rows", &format!("{TABLES} LIMIT {KEPT}"))?;
        survey.tables.extend(tables.iter().flatten().map(|row| Table {
            name: row.text("name"),
            pages: row.number("pages"),
            live: row.number("n_live_tup"),
            dead: row.number("n_dead_tup"),
            passes: row.number("index_vacuum_count"),
            scanned: row.number("scanned"),
        }));
        if let Some(row) = self.probe("The lengths of the logs", SPANS)?.and_then(|mut r| r.pop()) {
            let queue = self.server.settings.get("max_notify_queue_pages");
            survey.unfrozen_ids = row.maybe("ids");
            survey.multixacts = row.maybe("multixacts");
            survey.notify_pages = row.maybe("queue").map(|share| (share * queue).round());
            survey.logical_slots = row.number("slots");
            survey.temp_tables = row.number("temp_tables");
        }
        Ok(survey)
    }

    fn relations(&mut self) -> Result<Vec<Relation>> {
        let moved = leaders(self.moved(Source::Relations)?.0, "reads");
        if moved.is_empty() {
            return Ok(Vec::new());
        }
        let sql = format!(
            "SELECT oid, oid::regclass AS name, pg_relation_size(oid) AS bytes FROM pg_class \
             WHERE oid IN ({})",
            listed(&moved)
        );
        let rows = self.probe("The sizes of tables", &sql)?.unwrap_or_default();
        let relations = rows.iter().map(|row| Relation {
            name: row.text("name"),
            pages: row.number("bytes") / self.server.settings.page(),
            reads: count(&moved, &row.text("oid"), "reads"),
            hits: count(&moved, &row.text("oid"), "hits"),
        });
        Ok(relations.collect())
    }

    fn spilling_statements(&mut self) -> Result<Vec<Statement>> {
        let Some(schema) = self.statements.clone() else { return Ok(Vec::new()) };
        let moved = leaders(self.moved(Source::Statements)?.0, "temp");
        if moved.is_empty() {
            return Ok(Vec::new());
        }
        let sql = format!(
            "SELECT concat_ws('/', userid, dbid, queryid) AS key, \
             min(pg_get_userbyid(userid)::text) AS role, min(left(query, 300)) AS query \
             FROM {schema}.pg_stat_statements WHERE concat_ws('/', userid, dbid, queryid) IN ({}) \
             GROUP BY 1",
            listed(&moved)
        );
        let rows = self.probe("The texts of statements", &sql)?.unwrap_or_default();
        let statements = rows.iter().map(|row| Statement {
            role: row.text("role"),
            query: row.text("query"),
            calls: count(&moved, &row.text("key"), "calls"),
            temp_bytes: count(&moved, &row.text("key"), "temp") * self.server.settings.page(),
        });
        Ok(statements.collect())
    }
}
