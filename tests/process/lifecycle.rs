//! Starting, stopping and checking.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::process::Signal;

use crate::program::{Server, directory, number, run};
use crate::wire::Wire;

#[test]
fn serve_needs_trust_and_loopback_and_sound_settings() {
    let parent = directory();
    let data = parent.path().join("data");
    run("serve", &data, &["--port=0"], "").assert_fails_with("--trust");
    run("serve", &data, &["--port=0", "--trust", "--listen=0.0.0.0"], "")
        .assert_fails_with("loopback");
    run("serve", &data, &["--port=0", "--trust", "--set=knots=9"], "").assert_fails_with("knots");
    assert!(!data.exists());
}

#[test]
fn a_second_process_is_told_that_the_directory_is_in_use() {
    let data = directory();
    let server = Server::start_in(data.path(), &[]);
    run("serve", data.path(), &["--port=0", "--trust"], "").assert_fails_with("in use");
    run("shell", data.path(), &["-c", "SELECT 1"], "").assert_fails_with("in use");
    run("check", data.path(), &[], "").assert_fails_with("in use");
    server.wire().assert_alive();
}

#[test]
fn a_signal_stops_the_server_cleanly_whatever_its_clients_are_doing() {
    for signal in [Signal::TERM, Signal::INT] {
        let data = directory();
        let mut server = Server::start_in(data.path(), &[]);
        let setup = "CREATE TABLE t (n int PRIMARY KEY); INSERT INTO t VALUES (1)";
        server.client().batch_execute(setup).unwrap();

        let _silent = Wire::open(server.port);
        let mut wires: [Wire; 7] = std::array::from_fn(|_| server.wire());
        let [_idle, listening, holding, waiting, sleeping, copying, halfway] = &mut wires;
        listening.query("LISTEN tide").expect("C LISTEN, Z I");
        holding.query("BEGIN; UPDATE t SET n = 2").expect("C BEGIN, C UPDATE 1, Z T");
        waiting.query("BEGIN; DELETE FROM t; SELECT pg_sleep(1000)").send();
        sleeping.query("SELECT pg_sleep(1000)").send();
        assert!(copying.query("COPY t FROM STDIN").message(b'd', "3\n").reply().starts_with('G'));
        halfway.header(b'Q', 100).send();
        let mut stalled = server.wire();
        stalled.query("SELECT repeat('x', 1000) FROM generate_series(1, 100000)").send();
        for event in ["transactionid", "PgSleep", "ClientWrite"] {
            server.wait_for_event(event);
        }

        assert_eq!(server.stop(signal).code(), Some(0));
        for wire in &mut wires {
            let replies = wire.replies();
            assert!(replies.ends_with(&["E FATAL 57P01".into(), "closed".into()]), "{replies:?}");
        }
        run("check", data.path(), &[], "").success();
        let server = Server::start_in(data.path(), &[]);
        assert_eq!(number(&mut server.client(), "SELECT sum(n) FROM t"), 1);
    }
}

#[test]
fn check_creates_nothing() {
    let parent = directory();
    run("check", &parent.path().join("data"), &[], "")
        .assert_fails_with("could not open the database");
    run("check", parent.path(), &[], "").assert_fails_with("holds no plimsoll database");
    assert_eq!(fs::read_dir(parent.path()).unwrap().count(), 0);
}

/// The files of tables and indexes that hold `marker`, each with its offset.
fn find(directory: &Path, marker: &[u8]) -> Vec<(PathBuf, usize)> {
    let search = |entry: std::io::Result<fs::DirEntry>| {
        let path = entry.unwrap().path();
        if path.ends_with("log") {
            Vec::new()
        } else if path.is_dir() {
            find(&path, marker)
        } else {
            let bytes = fs::read(&path).unwrap();
            let offset = bytes.windows(marker.len()).position(|window| window == marker);
            offset.map(|offset| (path, offset)).into_iter().collect()
        }
    };
    fs::read_dir(directory).unwrap().flat_map(search).collect()
}

#[test]
fn check_names_the_table_or_index_with_a_flipped_bit() {
    let data = directory();
    let setup =
        "CREATE TABLE cargo (name text PRIMARY KEY); INSERT INTO cargo VALUES ('ambergris')";
    run("shell", data.path(), &["-c", setup], "").success();
    let places = find(data.path(), b"ambergris");
    assert_eq!(places.len(), 2, "{places:?}");
    for (path, offset) in places {
        let sound = fs::read(&path).unwrap();
        let mut damaged = sound.clone();
        damaged[offset] ^= 4;
        fs::write(&path, damaged).unwrap();
        let outcome = run("check", data.path(), &[], "");
        outcome.assert_fails_with("is damaged");
        assert!(outcome.out.contains("cargo"), "{outcome:?}");
        fs::write(&path, sound).unwrap();
        run("check", data.path(), &[], "").success();
    }
}
