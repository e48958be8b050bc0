//! Cause a finding, advise while it happens, apply the SQL, and run again.

use std::fs;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc;
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use postgres::{Config, NoTls};
use serde_json::Value;

use super::cases::{CASES, Case, Symptom};
use super::{Advisor, Options, finding, list};
use crate::harness::{Server, rows};

const SECONDS: u32 = 8;
const MB: f64 = 1_048_576.0;

pub fn run(advisor: &Advisor<'_>, options: &Options) -> Result<()> {
    let cases: Vec<_> = CASES.iter().filter(|case| options.wants(case.name)).collect();
    ensure!(!cases.is_empty(), "no case has such a name");
    println!(
        "| case | change | before | after | predicted fall | fall |\n\
         | --- | --- | --- | --- | --- | --- |"
    );
    let mut contained = Vec::new();
    for case in cases {
        contained
            .extend(validate(advisor, options, case).with_context(|| format!("in {}", case.name))?);
    }
    let (hits, all) = (contained.iter().filter(|&&hit| hit).count(), contained.len());
    println!("\n{hits} of {all} ranges contain the result.");
    ensure!(hits * 5 >= all * 4, "fewer than four in five");
    Ok(())
}

/// Says whether the predicted range held the result, if there was one.
fn validate(advisor: &Advisor<'_>, options: &Options, case: &Case) -> Result<Option<bool>> {
    let harness = advisor.harness;
    let server = harness.start_postgres(&harness.postgres(18)?, &["fsync=off", "jit=off"])?;
    // The command line would beat the advice.
    for setting in case.settings.iter().chain(&["shared_preload_libraries = 'pg_stat_statements'"])
    {
        server.execute(&[&format!("ALTER SYSTEM SET {setting}")])?;
    }
    let server = harness.restart(server, &[])?;
    server.execute(&["CREATE EXTENSION pg_buffercache", "CREATE EXTENSION pg_stat_statements"])?;
    server.execute(case.setup)?;
    let round = |server: &Server, number: u32| {
        let outcome = round(advisor, server, case)?;
        if let Some(directory) = &options.keep {
            let name = case.name.replace(',', "").replace(' ', "-");
            fs::copy(advisor.recording(), directory.join(format!("{name}-{number}.jsonl")))?;
        }
        anyhow::Ok(outcome)
    };

    let (first, before) = round(&server, 1)?;
    let Some(id) = case.id else {
        ensure!(first["verdict"] == "healthy", "a healthy server got {first:#}");
        println!("| {} | none | | | | |", case.name);
        return harness.stop(server).map(|()| None);
    };
    let memory = &first["memory"];
    ensure!(
        memory["advised_bytes"].as_u64() <= memory["available_bytes"].as_u64(),
        "it does not fit: {first:#}"
    );
    advisor.apply(&server)?;
    let server = harness.restart(server, &[])?;
    let (second, after) = round(&server, 2)?;

    let (found, fall) = (finding(&first, id)?, 1.0 - after / before);
    let [low, high] =
        ["fall_low", "fall_high"].map(|end| found["effect"][end].as_f64().unwrap_or(0.0));
    let text = |value: &Value| value.as_str().unwrap_or("").to_owned();
    let change = |c: &Value| {
        format!("`{}` {} to {}", text(&c["setting"]), text(&c["current"]), text(&c["value"]))
    };
    let changed = list(&found["changes"]).iter().map(change).collect::<Vec<_>>().join(", ");
    let (scale, sign, unit) = match case.symptom {
        Symptom::Share(unit, _) => (100.0, "%", unit),
        Symptom::PerRun(unit, _) => (1.0, "", unit),
        Symptom::PrivateMemory => (1.0, "", "MB in sorts"),
        Symptom::Passes(_) => (1.0, "", "passes"),
    };
    let [before, after] = [before, after].map(|value| (value * scale * 10.0).round() / 10.0);
    let [from, to, result] = [low, high, fall].map(|share| (share * 100.0).round());
    println!(
        "| {} | {changed} | {before}{sign} {unit} | {after}{sign} | {from} to {to}% | {result}% |",
        case.name
    );

    ensure!(fall >= 0.5, "the symptom did not halve");
    ensure!(low > 0.0 && high <= 2.0 * low, "the range is more than twofold wide");
    for (earlier, later) in changes(&first).flat_map(|a| changes(&second).map(move |b| (a, b))) {
        let undoes = earlier["setting"] == later["setting"] && rises(earlier) != rises(later);
        ensure!(!undoes, "the second round undoes {earlier} with {later}");
    }
    harness.stop(server).map(|()| Some((from..=to).contains(&result)))
}

fn changes(report: &Value) -> impl Iterator<Item = &Value> {
    list(&report["findings"]).iter().flat_map(|finding| list(&finding["changes"]))
}

fn rises(change: &Value) -> bool {
    let [current, value] = ["current", "value"].map(|field| {
        let text = change[field].as_str().unwrap_or("");
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let power = ["kB", "MB", "GB"].iter().position(|&name| name == unit).unwrap_or(0);
        number.parse().unwrap_or(0.0) * 1024_f64.powi(power as i32)
    });
    value > current
}

/// Gives the report and the symptom.
fn round(advisor: &Advisor<'_>, server: &Server, case: &Case) -> Result<(Value, f64)> {
    let mut holder = server.connect()?;
    holder.batch_execute(case.held)?;
    server.execute(case.before_round)?;
    case.load.during(&server.conninfo(), |runs| {
        let start = Instant::now();
        while runs.load(Ordering::Relaxed) < case.warm_up {
            advisor.harness.check_interrupt()?;
            ensure!(start.elapsed() < Duration::from_secs(120), "the load does not warm up");
            sleep(Duration::from_millis(20));
        }
        let conninfo = server.conninfo();
        scope(|scope| {
            let symptom = scope.spawn(|| measure(&conninfo, &case.symptom, runs));
            let report = advisor.sample(&conninfo, SECONDS, Some(case.memory));
            Ok((report?, symptom.join().expect("the measuring panicked")?))
        })
    })
}

fn measure(conninfo: &str, symptom: &Symptom, runs: &AtomicU64) -> Result<f64> {
    let (notices, received) = mpsc::channel();
    let mut config: Config = conninfo.parse()?;
    let mut client =
        config.notice_callback(move |n| _ = notices.send(n.message().to_owned())).connect(NoTls)?;
    let mut numbers = |sql| {
        let values = rows(&mut client, sql)?.concat();
        anyhow::Ok(values.iter().map(|value| value.parse().unwrap_or(0.0)).collect::<Vec<f64>>())
    };
    let length = Duration::from_secs(SECONDS.into());
    match *symptom {
        Symptom::Share(_, sql) | Symptom::PerRun(_, sql) => {
            let (before, runs_before) = (numbers(sql)?, runs.load(Ordering::Relaxed));
            sleep(length);
            let moved: Vec<_> =
                numbers(sql)?.iter().zip(before).map(|(now, then)| now - then).collect();
            Ok(match symptom {
                Symptom::Share(..) => moved[0] / moved.iter().sum::<f64>(),
                _ => moved[0] / MB / (runs.load(Ordering::Relaxed) - runs_before) as f64,
            })
        }
        Symptom::PrivateMemory => {
            let private = |pid: &f64| {
                let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
                let field = status.lines().find_map(|line| line.strip_prefix("RssAnon:"));
                field.and_then(|kb| kb.split_whitespace().next()?.parse().ok()).unwrap_or(0.0)
                    / 1024.0
            };
            let (start, mut peak) = (Instant::now(), 0.0_f64);
            while start.elapsed() < length {
                let pids =
                    numbers("SELECT pid FROM pg_stat_activity WHERE application_name = 'reports'")?;
                let idle = private(&numbers("SELECT pg_backend_pid()")?[0]);
                peak = peak.max(pids.iter().map(|pid| private(pid) - idle).sum());
                sleep(Duration::from_millis(100));
            }
            Ok(peak)
        }
        Symptom::Passes(sql) => {
            // Slowed down, to be under way for most of the sample and beyond its end.
            sleep(length / 2);
            numbers("SET vacuum_cost_delay = '1ms'; SET vacuum_cost_limit = 150")?;
            numbers(sql)?;
            let passes =
                |notice: String| notice.split_once("index scans: ")?.1.lines().next()?.parse().ok();
            received.try_iter().find_map(passes).context("VACUUM did not report its passes")
        }
    }
}
