//! Reading a server, interval by interval. A view that cannot be read becomes a note, not an error.

mod activity;
mod counters;
mod host;
mod pages;
mod server;
mod survey;

use std::collections::BTreeMap;
use std::mem;
use std::time::{Duration, Instant, SystemTime};

use crate::Result;
use crate::client::{self, Client, Row, Target};
use crate::sample::{Consumer, Counts, Interval, Pool, Server, Source};
use activity::Polls;
use counters::Reading;

/// Our own queries must not spill, or they would be reported. This much is for any server's
/// statements and tables; `pg_buffercache` needs more for each buffer.
const OWN_WORK_KB: f64 = 16_384.0;
const OWN_BYTES_PER_BUFFER: f64 = 96.0;
/// Above this many buffers, listing them would take more memory than a monitor should.
const MOST_BUFFERS_LISTED: f64 = 2_200_000.0;
/// The pool is listed no faster than this many buffers a second.
const BUFFERS_PER_SECOND: f64 = 100_000.0;
/// After a timeout, a view is left alone for this long.
const REST: Duration = Duration::from_secs(60);

pub struct Sampler {
    client: Client,
    pub server: Server,
    monitors: bool,
    /// The schemas of the extensions, quoted.
    buffercache: Option<String>,
    statements: Option<String>,
    /// The probes that failed, and when to try each again, if ever.
    failed: BTreeMap<&'static str, Option<Instant>>,
    notes: Vec<String>,
    notes_taken: usize,
    readings: BTreeMap<Source, Reading>,
    polls: Polls,
    marks: pages::Marks,
    /// When to look at the pool again, if ever.
    next_look: Option<Instant>,
    /// When the interval began, and our commits until then.
    began: (Instant, u64),
}

impl Source {
    pub fn view(self) -> &'static str {
        match self {
            Self::Database => "pg_stat_database",
            Self::Slru => "pg_stat_slru",
            Self::Writer => "pg_stat_bgwriter",
            Self::Io => "pg_stat_io",
            Self::Slots => "pg_stat_replication_slots",
            Self::Statements => "pg_stat_statements",
            Self::Relations => "pg_statio_user_tables",
        }
    }
}

impl Sampler {
    /// Connects, and takes the readings that the first interval is measured from.
    pub fn start(target: &Target, memory: Option<f64>) -> Result<Self> {
        let mut sampler = Self {
            client: client::connect(target)?,
            server: Server { memory, ..Server::default() },
            monitors: true,
            buffercache: None,
            statements: None,
            failed: BTreeMap::new(),
            notes: Vec::new(),
            notes_taken: 0,
            readings: BTreeMap::new(),
            polls: Polls::default(),
            marks: pages::Marks::default(),
            next_look: Some(Instant::now()),
            began: (Instant::now(), 0),
        };
        sampler.describe()?;
        sampler.finish_interval(true)?;
        Ok(sampler)
    }

    pub fn without_pool(self) -> Self {
        Self { next_look: None, ..self }
    }

    fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    pub fn new_notes(&mut self) -> Vec<String> {
        self.notes[mem::replace(&mut self.notes_taken, self.notes.len())..].to_vec()
    }

    fn probe(&mut self, what: &'static str, sql: &str) -> Result<Option<Vec<Row>>> {
        if self.failed.get(what).is_some_and(|retry| retry.is_none_or(|at| Instant::now() < at)) {
            return Ok(None);
        }
        match self.client.read(&format!("SET LOCAL work_mem = {OWN_WORK_KB}; {sql}"))? {
            Ok(rows) => Ok(Some(rows)),
            Err(refusal) => {
                // No right, no such thing, or a library that was not loaded.
                let lasts =
                    ["42", "0A", "55000"].iter().any(|class| refusal.code.starts_with(class));
                self.failed.insert(what, (!lasts).then(|| Instant::now() + REST));
                self.note(format!("{what} could not be read: {}.", refusal.message));
                Ok(None)
            }
        }
    }

    /// How far a view's counters moved since it was last read, and whether they were reset.
    fn moved(&mut self, source: Source) -> Result<(BTreeMap<String, Counts>, bool)> {
        let statements = self.statements.as_deref().unwrap_or("");
        let sql = counters::query(source, self.server.major, statements);
        let Some(rows) = self.probe(source.view(), &sql)? else {
            // What moved meanwhile must not be put down to one interval.
            self.readings.remove(&source);
            return Ok(Default::default());
        };
        let now = Reading::new(rows);
        let moved = self.readings.get(&source).map(|before| now.since(before));
        self.readings.insert(source, now);
        Ok(moved.unwrap_or_default())
    }

    /// Takes one look at the sessions.
    pub fn poll(&mut self) -> Result<()> {
        let is_postgres = !self.server.is_plimsoll;
        let has_processes = is_postgres && self.server.host.is_some();
        if let Some(rows) = self.probe("pg_stat_activity", activity::SESSIONS)? {
            self.polls.add(&rows, &|pid| has_processes.then(|| host::usage(pid))?);
        }
        if is_postgres && self.monitors {
            let rows = self.probe("Open temporary files", activity::TEMP_FILES)?;
            self.polls.add_files(&rows.unwrap_or_default());
        }
        Ok(())
    }

    pub fn finish_interval(&mut self, with_survey: bool) -> Result<Interval> {
        let mut interval = mem::take(&mut self.polls).finish();
        let (began, commits) = mem::replace(&mut self.began, (Instant::now(), self.client.commits));
        interval.seconds = (began.elapsed().as_secs_f64() * 1000.0).round() / 1000.0;
        interval.own_commits = (self.client.commits - commits) as f64;
        interval.end = SystemTime::UNIX_EPOCH.elapsed().map_or(0.0, |since| since.as_secs() as f64);
        let has_io = self.server.major >= 16;
        let decodes = self.server.settings.has("logical_decoding_work_mem");
        let sources = [Source::Database, Source::Slru, Source::Writer].into_iter();
        for source in
            sources.chain(has_io.then_some(Source::Io)).chain(decodes.then_some(Source::Slots))
        {
            let (moved, was_reset) = self.moved(source)?;
            interval.resets.extend(was_reset.then_some(source));
            interval.counts.extend((!moved.is_empty()).then_some((source, moved)));
        }
        interval.transactions = self.transactions()?;
        if self.server.is_plimsoll {
            self.read_accounts(&mut interval)?;
        }
        if self.next_look.is_some_and(|due| Instant::now() >= due) {
            interval.pool = self.look_at_pool()?;
        }
        interval.survey = with_survey.then(|| self.survey()).transpose()?;
        Ok(interval)
    }

    fn read_accounts(&mut self, interval: &mut Interval) -> Result<()> {
        let rows = self.probe("plimsoll_memory", "SELECT * FROM plimsoll_memory")?;
        interval.consumers.extend(rows.iter().flatten().map(|row| Consumer {
            name: row.text("consumer"),
            bytes: row.number("bytes"),
            waiting: row.number("waiting_bytes"),
        }));
        let rows = self.probe("plimsoll_working_set", "SELECT * FROM plimsoll_working_set")?;
        let point = |row: &Row| Some((row.number("pool_bytes"), row.maybe("hit_ratio")?));
        interval.curve.extend(rows.iter().flatten().filter_map(point));
        Ok(())
    }

    fn look_at_pool(&mut self) -> Result<Option<Pool>> {
        let settings = &self.server.settings;
        let size = if self.server.is_plimsoll { "memory_limit" } else { "shared_buffers" };
        let buffers = settings.get(size) / settings.page();
        let mut pause = buffers / BUFFERS_PER_SECOND;
        let own_schema = self.server.is_plimsoll.then_some("pg_catalog");
        let Some(schema) = self.buffercache.as_deref().or(own_schema) else { return Ok(None) };
        let sql = if buffers <= MOST_BUFFERS_LISTED && !self.server.is_plimsoll {
            let room = (OWN_WORK_KB + buffers * OWN_BYTES_PER_BUFFER / 1024.0).ceil();
            format!("SET LOCAL work_mem = {room}; {}", pages::query(schema, buffers))
        } else if self.server.major >= 16 {
            pause /= 20.0;
            format!(
                "SELECT usage_count AS usagecount, buffers - CASE usage_count WHEN 0 THEN \
                 buffers_unused ELSE 0 END AS buffers FROM {schema}.pg_buffercache_usage_counts(), \
                 {schema}.pg_buffercache_summary() \
                 UNION ALL SELECT NULL, buffers_unused FROM {schema}.pg_buffercache_summary()"
            )
        } else {
            self.note("The pool is too large to list. PostgreSQL 16 can count it in place.".into());
            return Ok(None);
        };
        self.next_look = Some(Instant::now() + Duration::from_secs_f64(pause.clamp(0.0, 60.0)));
        Ok(self.probe("pg_buffercache", &sql)?.map(|rows| self.marks.look(&rows, buffers)))
    }
}
