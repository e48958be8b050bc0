//! Golden scripts: plimsoll must answer each script in `scripts/` as PostgreSQL 18 did.
//!
//! Each runs against a new database in this process. [`script`] has the format.
//!
//! | variable | effect |
//! | --- | --- |
//! | `PLIMSOLL_SCRIPT` | runs only the scripts whose paths contain this |
//! | `PLIMSOLL_RECORD` | a superuser's connection string for a PostgreSQL 18: runs the scripts there, in a database that it makes and drops, and writes the answers into them |
//!
//! Answers are recorded, never written by hand. The server to record from is made by
//! `initdb --locale-provider=builtin --builtin-locale=C.UTF-8 --username=postgres`, and runs with
//! `track_commit_timestamp` on and `wal_level = logical`.

mod script;
mod session;

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs};

use plimsoll_base::vfs::OsVfs;
use plimsoll_engine::{Engine, Options};
use plimsoll_memory::MB;
use plimsoll_server::Server;
use postgres::{Config, NoTls};

use script::Block;
use session::Session;

#[test]
fn values() {
    run_directory("values");
}

#[test]
fn queries() {
    run_directory("queries");
}

#[test]
fn changes() {
    run_directory("changes");
}

#[test]
fn schema() {
    run_directory("schema");
}

#[test]
fn transactions() {
    run_directory("transactions");
}

#[test]
fn sessions() {
    run_directory("sessions");
}

fn run_directory(name: &str) {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/sql/scripts").join(name);
    let filter = env::var("PLIMSOLL_SCRIPT").unwrap_or_default();
    let mut paths: Vec<PathBuf> =
        fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.to_string_lossy().contains(&filter));
    paths.sort();
    let mut differences = String::new();
    for path in paths {
        let text = fs::read_to_string(&path).unwrap();
        let blocks = script::parse(&text);
        match env::var("PLIMSOLL_RECORD") {
            Ok(server) => {
                let answers = on_postgresql(&server, name, &blocks);
                fs::write(&path, script::render(&blocks, &answers)).unwrap();
            }
            Err(_) => differences += &script::compare(&path, &blocks, &on_plimsoll(&blocks)),
        }
    }
    assert!(differences.is_empty(), "- PostgreSQL, + plimsoll\n{differences}");
}

fn on_plimsoll(blocks: &[Block<'_>]) -> Vec<Vec<String>> {
    let directory = tempfile::tempdir().unwrap();
    let settings = [("track_commit_timestamp", "on"), ("wal_level", "logical")];
    let settings = settings.map(|(name, value)| (name.into(), value.into())).into();
    let options = Options { memory_limit: Some(64 * MB), settings, ..Options::default() };
    let engine = Engine::open(Arc::new(OsVfs), directory.path(), &options).unwrap();
    let server = Server::start(engine.clone(), plimsoll_server::Config::local(0, true)).unwrap();
    let mut config = Config::new();
    config.hostaddr(Ipv4Addr::LOCALHOST.into()).port(server.port()).user("postgres");
    let mut answers = run(&config, blocks);
    let last = answers.last_mut().expect("a script has a statement");
    engine.check(&mut |damage| last.push(format!("damaged: {damage}"))).unwrap();
    server.stop().unwrap();
    answers
}

fn on_postgresql(server: &str, group: &str, blocks: &[Block<'_>]) -> Vec<Vec<String>> {
    let mut config: Config = server.parse().unwrap();
    let mut admin = config.connect(NoTls).unwrap();
    let version: String = admin.query_one("SELECT version()", &[]).unwrap().get(0);
    assert!(version.starts_with("PostgreSQL 18.") && !version.contains("plimsoll"), "{version}");
    let database = format!("plimsoll_golden_{}_{group}", std::process::id());
    admin.batch_execute(&format!("CREATE DATABASE {database}")).unwrap();
    let answers = run(config.dbname(&database), blocks);
    admin.batch_execute(&format!("DROP DATABASE {database} (FORCE)")).unwrap();
    answers
}

/// The lines that each block's statements print. A session connects when it is first named.
fn run(config: &Config, blocks: &[Block<'_>]) -> Vec<Vec<String>> {
    let mut sessions = HashMap::new();
    let answer = |block: &Block<'_>| {
        let mut lines = Vec::new();
        for command in &block.commands {
            let session =
                sessions.entry(command.session.to_owned()).or_insert_with(|| Session::new(config));
            let printed = session.run(command);
            let printed = printed.iter().flat_map(|item| item.split('\n'));
            lines.extend(printed.map(|line| script::answer_line(command.session, line)));
        }
        lines
    };
    blocks.iter().map(answer).collect()
}
