//! The rules on samples that `cargo xtask advice --keep` recorded from PostgreSQL 18, as they are
//! and altered.

use std::collections::BTreeMap;

use super::*;
use crate::report::{Finding, Format};
use crate::sample::file::Entry;
use crate::sample::{Consumer, Host, Interval, Setting, Source};
use crate::words::{GB, MB, is_active};

const RECORDED: [(&str, &str); 7] = [
    ("memory", "memory"),
    ("working-set", "working_set"),
    ("spills", "spills"),
    ("subtransactions", "slru_subtransaction"),
    ("client-writes", "client_writes"),
    ("vacuum", "vacuum_passes"),
    ("decoding", "decoding_spills"),
];

pub const HOSTILE: &str = "x'\"</pre><script>\n; DROP TABLE t;\r\x1b[2J\u{9b}\u{202e}界";

fn bytes(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/samples/{name}.jsonl", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

pub fn recorded(name: &str) -> Sample {
    Sample::read(&mut &bytes(name)[..]).unwrap()
}

/// With everything that a server's users can name renamed.
pub fn hostile(mut sample: Sample) -> Sample {
    let name = || HOSTILE.to_owned();
    (sample.server.database, sample.server.name, sample.notes) = (name(), name(), vec![name()]);
    for interval in &mut sample.intervals {
        interval.activity.waits.insert(name(), 1.0);
        interval.backends.iter_mut().for_each(|b| (b.role, b.application) = (name(), name()));
        interval.transactions.iter_mut().for_each(|t| (t.role, t.query) = (name(), name()));
        if let Some(survey) = &mut interval.survey {
            survey.statements.iter_mut().for_each(|s| (s.role, s.query) = (name(), name()));
            survey.relations.iter_mut().for_each(|relation| relation.name = name());
            survey.tables.iter_mut().for_each(|table| table.name = name());
        }
    }
    sample
}

fn ids(report: &Report) -> Vec<&str> {
    report.findings.iter().map(|finding| finding.id).collect()
}

fn only(sample: &Sample, id: &str) -> Finding {
    let mut report = judge(sample);
    assert_eq!(ids(&report), [id], "{}", Format::Text.render(&report));
    report.findings.remove(0)
}

fn changes(finding: &Finding) -> Vec<String> {
    finding.changes.iter().map(|change| format!("{}={}", change.setting, change.value)).collect()
}

fn says(texts: &[String], part: &str) -> bool {
    texts.iter().any(|text| text.contains(part))
}

/// The settings after a report's changes.
fn applied(sample: &Sample, report: &Report) -> Settings {
    let mut settings = sample.server.settings.clone();
    for change in report.findings.iter().flat_map(|finding| &finding.changes) {
        settings.set_text(change.setting, &change.base_value);
    }
    settings
}

fn host(sample: &mut Sample) -> &mut Host {
    sample.server.host.as_mut().unwrap()
}

#[test]
fn each_cause_gets_its_finding_and_no_other() {
    assert_eq!(judge(&recorded("healthy")).verdict, Verdict::Healthy);
    for (name, id) in RECORDED {
        let finding = only(&recorded(name), id);
        let effect = finding.effect.unwrap();
        assert!(
            effect.fall_low >= 0.5 && effect.fall_high <= 1.0 && !finding.changes.is_empty(),
            "{name}"
        );
    }
}

#[test]
fn one_host_gets_other_advice_under_point_reads_than_under_sorts() {
    let (reads, sorts) = (recorded("working-set"), recorded("spills"));
    assert!(
        reads.server.settings == sorts.server.settings
            && reads.server.memory == sorts.server.memory
    );
    let pool = only(&reads, "working_set");
    assert!(pool.restart && changes(&pool) == ["shared_buffers=96MB"], "{:?}", changes(&pool));
    assert_eq!(
        (&*pool.changes[0].base_value, pool.changes[0].base_unit.as_deref()),
        ("12288", Some("8kB"))
    );
    // Its files have 2.7 MB, and its 200,000 rows take 48 bytes each in memory.
    let work = only(&sorts, "spills");
    assert!(!work.restart && changes(&work) == ["work_mem=12MB"], "{:?}", changes(&work));
    assert_eq!(work.alternatives, ["ALTER ROLE \"postgres\" SET work_mem = '12MB';"]);
}

#[test]
fn without_extensions_the_advice_is_still_enough() {
    for (name, id, setting, need) in [
        ("working-set", "working_set", "shared_buffers", 67.0),
        ("spills", "spills", "work_mem", 9.2),
    ] {
        let mut sample = recorded(name);
        for interval in &mut sample.intervals {
            interval.pool = None;
            interval.survey.iter_mut().for_each(|survey| survey.statements.clear());
        }
        only(&sample, id);
        let advised = applied(&sample, &judge(&sample)).get(setting) / MB;
        assert!((need..need * 2.0).contains(&advised), "{setting} = {advised} MB");
    }
}

/// Every recorded trouble at once.
fn everything() -> Sample {
    let mut sample = recorded("working-set");
    for name in ["spills", "subtransactions", "client-writes", "vacuum", "decoding"] {
        sample.intervals.splice(..0, recorded(name).intervals);
    }
    sample.server.settings.set("maintenance_work_mem", 288.0 * 1024.0);
    sample.server.settings.set("logical_decoding_work_mem", 256.0 * 1024.0);
    sample
}

#[test]
fn all_the_advice_fits_and_a_second_round_undoes_none_of_it() {
    assert_eq!(judge(&everything()).findings.len(), 6);
    let sizes = [256.0 * MB, 400.0 * MB, 700.0 * MB, GB, 1.5 * GB, 3.0 * GB, 16.0 * GB];
    let starts = [(4.0 * MB, 100.0, 16.0 * MB), (MB, 500.0, 16.0 * MB), (GB, 100.0, 2.0 * GB)];
    for (memory, (work, connections, pool)) in
        sizes.into_iter().flat_map(|m| starts.map(|s| (m, s)))
    {
        let mut sample = everything();
        sample.server.memory = Some(memory);
        sample.server.settings.0.remove("shared_memory_size");
        for (name, value) in
            [("work_mem", work), ("max_connections", connections), ("shared_buffers", pool)]
        {
            sample.server.settings.set(name, value);
        }
        // The symptoms stay as they were, which gives the second round every reason to go on.
        let mut directions = BTreeMap::new();
        for _ in 0..2 {
            let report = judge(&sample);
            let text = Format::Text.render(&report);
            assert!(report.memory.advised_bytes as f64 <= memory, "{text}");
            let after = applied(&sample, &report);
            for change in report.findings.iter().flat_map(|finding| &finding.changes) {
                let rises = after.get(change.setting) > sample.server.settings.get(change.setting);
                assert_eq!(
                    *directions.entry(change.setting).or_insert(rises),
                    rises,
                    "{}: {text}",
                    change.setting
                );
            }
            sample.server.settings = after;
        }
    }
}

#[test]
fn memory_is_what_was_given_or_the_servers_own_and_else_unknown() {
    let mut sample = recorded("memory");
    let known = |sample: &Sample| {
        let memory = judge(sample).memory;
        (memory.available_bytes.map(|bytes| bytes as f64), memory.source)
    };
    (host(&mut sample).ram, host(&mut sample).container_limit) = (64.0 * GB, Some(GB));
    assert_eq!(known(&sample), (Some(768.0 * MB), Some("given")));
    sample.server.memory = None;
    assert_eq!(known(&sample), (Some(GB), Some("container")));
    host(&mut sample).container_limit = None;
    assert_eq!(known(&sample), (Some(64.0 * GB), Some("machine")));
    sample.server.host = None;
    let report = judge(&sample);
    assert!(
        known(&sample) == (None, None)
            && report.findings.is_empty()
            && says(&report.notes, "--memory")
    );
}

#[test]
fn a_standby_keeps_its_connections() {
    let mut sample = recorded("memory");
    assert!(says(&changes(&only(&sample, "memory")), "max_connections"));
    sample.server.is_standby = true;
    assert!(!says(&changes(&only(&sample, "memory")), "max_connections"));
}

#[test]
fn a_mostly_unused_large_pool_is_lowered() {
    let mut sample = recorded("healthy");
    sample.server.memory = Some(64.0 * GB);
    sample.server.settings.set("shared_buffers", 32.0 * GB);
    for interval in &mut sample.intervals {
        interval.pool.iter_mut().for_each(|pool| pool.unused = 31.0 * GB / 8192.0);
    }
    let finding = only(&sample, "pool_too_large");
    assert!(changes(&finding) == ["shared_buffers=16GB"] && finding.cost_bytes < 0);
}

fn idle(seconds: f64) -> Interval {
    let counts = [("postgres".to_owned(), [("transactions".to_owned(), 30.0)].into())];
    let counts = [(Source::Database, counts.into())].into();
    Interval { seconds, counts, own_commits: 30.0, ..Interval::default() }
}

#[test]
fn an_idle_server_is_not_judged_but_its_nightly_job_is() {
    let job = recorded("spills");
    let mut sample = Sample { intervals: vec![idle(10.0); 1500], ..job.clone() };
    let report = judge(&sample);
    assert!(report.verdict == Verdict::NotEnoughActivity && report.findings.is_empty());
    sample.intervals.splice(700..700, job.intervals);
    for (index, interval) in sample.intervals.iter_mut().enumerate() {
        interval.end = 10.0 * index as f64;
    }
    assert!(only(&sample, "spills").evidence[0].starts_with("It was worst from 01:5"));
}

#[test]
fn the_old_transaction_is_blamed_and_before_17_the_cure_is_an_upgrade() {
    let mut sample = recorded("subtransactions");
    let pid = sample.intervals[0].transactions[0].pid;
    let finding = only(&sample, "slru_subtransaction");
    assert!(
        says(&finding.evidence, "more than 64")
            && says(&finding.actions, &format!("process {pid}"))
    );

    sample.server.major = 16;
    sample
        .server
        .settings
        .0
        .retain(|name, _| slru::CACHES.iter().all(|cache| cache.setting != name));
    for caches in sample.intervals.iter_mut().filter_map(|i| i.counts.get_mut(&Source::Slru)) {
        let counts = caches.remove("subtransaction").unwrap_or_default();
        caches.insert("Subtrans".into(), counts);
    }
    let finding = only(&sample, "slru_subtransaction");
    assert!(finding.changes.is_empty() && says(&finding.actions, "Upgrade"));
}

#[test]
fn dead_rows_are_sized_by_the_versions_store() {
    let passes = |major, dead, memory| {
        let mut sample = recorded("vacuum");
        (sample.server.major, sample.server.memory) = (major, Some(64.0 * GB));
        sample.server.settings.set("maintenance_work_mem", memory);
        let table =
            crate::sample::Table { pages: 1e7, live: 6e8 - dead, dead, ..Default::default() };
        for survey in sample.intervals.iter_mut().filter_map(|i| i.survey.as_mut()) {
            survey.tables = vec![table.clone()];
        }
        let report = judge(&sample);
        report.findings.first().map_or(1.0, |finding| finding.effect.as_ref().unwrap().now)
    };
    // Many dead rows to a page favour the tree, and few the array.
    assert_eq!([16, 18].map(|major| passes(major, 5e8, 200.0 * MB)), [15.0, 2.0]);
    assert_eq!([16, 18].map(|major| passes(major, 1e6, 8.0 * MB)), [1.0, 2.0]);
}

#[test]
fn huge_pages_are_advised_for_page_tables_unless_the_container_has_none() {
    let mut sample = recorded("healthy");
    sample.intervals[0].memory.as_mut().unwrap().page_tables = 300.0 * MB;
    assert!(says(&only(&sample, "page_tables").actions, "vm.nr_hugepages=78"));
    (host(&mut sample).huge_pages, host(&mut sample).huge_allowance) = (512.0, Some(0.0));
    assert_eq!(changes(&only(&sample, "huge_pages_forbidden")), ["huge_pages=off"]);
    sample.server.settings.set_text("huge_pages", "off");
    assert_eq!(judge(&sample).verdict, Verdict::Healthy);
}

#[test]
fn a_small_dev_shm_is_named_once_parallel_hash_joins_can_fill_it() {
    let mut sample = recorded("healthy");
    host(&mut sample).dev_shm = Some(64.0 * MB);
    assert_eq!(judge(&sample).verdict, Verdict::Healthy);
    sample.intervals[0].activity.parallel_queries = 4.0;
    assert!(says(&only(&sample, "dev_shm").evidence, "/dev/shm has 64 MB"));
    sample.server.settings = applied(&sample, &judge(&sample));
    assert_eq!(judge(&sample).verdict, Verdict::Healthy);
}

#[test]
fn steady_growth_of_a_connection_is_found_and_one_step_is_not() {
    let with = |settled: fn(usize) -> f64| {
        let mut sample = recorded("healthy");
        for (index, interval) in sample.intervals.iter_mut().enumerate() {
            (interval.backends[0].pid, interval.backends[0].settled) =
                (1, Some(settled(index) * MB));
        }
        judge(&sample)
    };
    assert_eq!(ids(&with(|second| 4.0 + 6.0 * second as f64)), ["growing_connections"]);
    assert_eq!(with(|second| if second < 2 { 4.0 } else { 40.0 }).verdict, Verdict::Healthy);
}

#[test]
fn plimsoll_is_told_to_lift_a_ceiling_before_it_is_told_to_raise_its_limit() {
    let advice = |ceiling: f64, limit: f64, memory: f64| {
        let mut sample = recorded("working-set");
        (sample.server.is_plimsoll, sample.server.memory) = (true, Some(memory * MB));
        let unit = Setting { unit: "kB".into(), ..Setting::default() };
        sample.server.settings.0.insert("memory_limit".into(), unit);
        sample.server.settings.set("memory_limit", limit * MB);
        sample.server.settings.set("shared_buffers", ceiling);
        let last = sample.intervals.last_mut().unwrap();
        let held = [("fixed", 28.0), ("pool", 12.0), ("free", limit - 40.0)];
        last.consumers = held
            .map(|(name, mb)| Consumer { name: name.into(), bytes: mb * MB, waiting: 0.0 })
            .into();
        last.curve = [(8.0, 0.6), (16.0, 0.74), (32.0, 0.85), (64.0, 0.99), (128.0, 0.99)]
            .map(|(mb, hits)| (mb * MB, hits))
            .into();
        judge(&sample).findings.iter().flat_map(changes).collect::<Vec<_>>()
    };
    assert_eq!(advice(16.0 * MB, 256.0, 1024.0), ["shared_buffers=-1"]);
    assert_eq!(advice(-1.0, 40.0, 1024.0), ["memory_limit=96MB"]);
    assert_eq!(advice(-1.0, 40.0, 80.0), ["memory_limit=56MB"]);
    assert_eq!(advice(16.0 * MB, 2048.0, 1024.0), ["memory_limit=768MB", "shared_buffers=-1"]);
}

#[test]
fn what_the_server_says_stays_text_in_every_format() {
    let report = judge(&hostile(everything()));
    let [text, json, sql, html] =
        [Format::Text, Format::Json, Format::Sql, Format::Html].map(|f| f.render(&report));
    for output in [&text, &json, &sql, &html] {
        assert!(output.contains("DROP") && !output.contains(|c| c != '\n' && is_active(c)));
    }
    assert!(!html.contains("<script") && html.contains("&lt;script&gt;"));
    let parsed: serde_json::Value = serde_json::from_str(&json).unwrap();
    assert!(parsed["version"] == 1 && parsed["server"]["database"] == HOSTILE);
    let mut names = Vec::new();
    for line in sql.lines().filter(|line| !line.starts_with("--")) {
        let (name, value) =
            line.strip_prefix("ALTER SYSTEM SET ").unwrap().split_once(" = '").unwrap();
        assert!(
            value.strip_suffix("';").unwrap().chars().all(char::is_alphanumeric)
                && !names.contains(&name)
        );
        names.push(name);
    }
    assert!(names.len() >= 6);
}

#[test]
fn a_recording_may_be_cut_short_but_not_damaged() {
    let (whole, count) = (bytes("spills"), recorded("spills").intervals.len());
    let read =
        |bytes: &[u8]| Sample::read(&mut &*bytes).map(|s| s.intervals.len()).map_err(|e| e.0);
    assert_eq!(read(&whole[..whole.len() - 9]), Ok(count - 1));
    assert!(read(&[&whole[..], b"{\n", &whole].concat()).unwrap_err().contains("damaged"));
    assert!(read(b"").unwrap_err().contains("not a recording"));
    assert!(read(&Entry::PlimsollRecording(2).line()).unwrap_err().contains("version 2"));

    let mut reloaded = recorded("spills").server;
    reloaded.settings.set("work_mem", 64.0 * MB);
    let later = [Entry::Server(reloaded.into()).line(), Entry::Interval(idle(1.0).into()).line()];
    assert_eq!(read(&[whole, later.concat()].concat()), Ok(1));
}
