//! Passwords, Unix sockets, cancel keys, and crowds at the door.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use postgres::{Client, Config, NoTls};
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};

use crate::program::{LIMIT, Server, directory, number, plimsoll, run};
use crate::wire::{USER, VERSION, Wire};

fn serve(data: &Path, password: &str, arguments: &[&str]) -> Server {
    Server::spawn(plimsoll("serve", data, LIMIT).args(arguments).env("PLIMSOLL_PASSWORD", password))
}

/// The client, or the code and the message of its refusal.
fn log_in(server: &Server, user: &str, password: &str) -> Result<Client, String> {
    let mut config = Config::new();
    config.host("127.0.0.1").port(server.port).user(user).dbname("postgres").password(password);
    config.connect(NoTls).map_err(|error| {
        let error = error.as_db_error().expect("a refusal");
        format!("{} {}", error.code().code(), error.message())
    })
}

#[test]
fn the_first_password_is_kept_and_a_stranger_learns_nothing() {
    let (data, elsewhere) = (directory(), directory());
    run("serve", data.path(), &["--port=0"], "").assert_fails_with("PLIMSOLL_PASSWORD");
    let file = elsewhere.path().join("password");
    fs::write(&file, "\u{feff}ﬁrst wörd\r\n").unwrap();
    let mut server = serve(data.path(), "outranked", &["--password-file", file.to_str().unwrap()]);
    assert_eq!(
        number(&mut log_in(&server, "postgres", "first wörd").unwrap(), "SELECT 1::int8"),
        1
    );
    for user in ["postgres", "stowaway"] {
        let refusal = format!("28P01 password authentication failed for user \"{user}\"");
        assert_eq!(log_in(&server, user, "outranked").err(), Some(refusal));
    }
    server.stop(Signal::KILL);

    for later in ["second", ""] {
        let server = serve(data.path(), later, &[]);
        assert!(log_in(&server, "postgres", "second").is_err());
        assert!(log_in(&server, "postgres", "ﬁrst wörd").is_ok());
    }
    assert_eq!(fs::metadata(data.path()).unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn nothing_but_the_exchange_is_heard_before_it_ends() {
    let data = directory();
    let server = serve(data.path(), "secret", &["--set=authentication_timeout=3s"]);
    let asked = || {
        let mut wire = Wire::open(server.port);
        wire.startup(VERSION, USER).expect(r"R \0\0\0\10SCRAM-SHA-256\0\0");
        wire
    };
    let first = |mechanism: &str, text: &str| {
        [mechanism.as_bytes(), b"\0", &(text.len() as u32).to_be_bytes(), text.as_bytes()].concat()
    };
    asked().query("SELECT 1").expect("E FATAL 08P01, closed");
    asked().message(b'p', "secret\0").expect("E FATAL 08P01, closed");
    asked().header(b'p', 1 << 29).expect("E FATAL 08P01, closed");
    for text in ["", "n,,", "n,,n=,r=", "p=tls-server-end-point,,n=,r=x", "n,,m=x,n=,r=x"] {
        asked().message(b'p', first("SCRAM-SHA-256", text)).expect("E FATAL 08P01, closed");
    }
    let mut replayer = asked();
    let challenge = replayer.message(b'p', first("SCRAM-SHA-256", "n,,n=,r=mine")).reply();
    assert!(challenge.contains("r=mine") && challenge.ends_with(",i=4096"), "{challenge}");
    let stale = format!("c=biws,r=mine,p={}=", "A".repeat(43));
    replayer.message(b'p', stale).expect("E FATAL 08P01, closed");
    asked().expect("closed");
}

#[test]
fn a_unix_socket_is_served_beside_the_port_and_removed() {
    // A socket's path must be short.
    let (data, sockets) = (directory(), tempfile::tempdir().unwrap());
    let arguments = ["--listen", sockets.path().to_str().unwrap(), "--listen=localhost"];
    let mut server = serve(data.path(), "secret", &arguments);
    let mut config = Config::new();
    config.host_path(sockets.path()).port(server.port).user("postgres");
    assert!(config.password("wrong").connect(NoTls).is_err());
    let mut client = config.password("secret").connect(NoTls).unwrap();
    let port = "SELECT client_port::int8 FROM pg_stat_activity WHERE pid = pg_backend_pid()";
    assert_eq!(number(&mut client, port), -1);
    assert!(log_in(&server, "postgres", "secret").is_ok());
    assert!(server.stop(Signal::TERM).success());
    assert_eq!(fs::read_dir(sockets.path()).unwrap().count(), 0);
}

#[test]
fn protocol_3_2_has_long_cancel_keys() {
    const CANCEL: u32 = 80_877_102;
    let server = Server::start();
    let mut wire = Wire::open(server.port);
    wire.startup(VERSION + 2, USER).expect(r"R \0\0\0\0").replies();
    assert_eq!(wire.key.len(), 4 + 32);
    wire.query("SELECT pg_sleep(1000)").send();
    server.wait_for_event("PgSleep");
    Wire::open(server.port).packet(CANCEL, &wire.key[..8]).expect("closed");
    server.wait_for_event("PgSleep");
    Wire::open(server.port).packet(CANCEL, &wire.key).expect("closed");
    assert!(wire.replies().contains(&"E 57014".to_owned()));
}

#[test]
fn two_thousand_at_once_are_served_or_told_that_they_are_too_many() {
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
    let server = Server::start();
    let knock = |_| {
        let mut wire = Wire::open(server.port);
        wire.startup(VERSION, USER).send();
        wire
    };
    let mut served: Vec<_> = (0..2000).map(knock).collect();
    served.retain_mut(|wire| match &wire.replies()[..] {
        [.., last] if last == "Z I" => true,
        refusal => {
            assert_eq!(refusal, ["E FATAL 53300", "closed"]);
            false
        }
    });
    assert!(served.len() >= 100, "only {} were served", served.len());
    served.iter_mut().for_each(Wire::assert_alive);
    server.assert_within_limit();
}

#[test]
fn a_role_logs_in_with_its_password_until_that_expires() {
    let data = directory();
    let server = serve(data.path(), "first", &["--set=scram_iterations=8"]);
    let mut admin = log_in(&server, "postgres", "first").unwrap();
    let mut run = |sql: &str| admin.batch_execute(sql).unwrap();
    run("CREATE USER ann PASSWORD 'old'");
    log_in(&server, "ann", "old").unwrap().batch_execute("ALTER ROLE ann PASSWORD 'new'").unwrap();
    assert!(log_in(&server, "ann", "old").is_err() && log_in(&server, "ann", "new").is_ok());
    // The verifier of "pencil" from RFC 7677, as psql's \password and dumps send one.
    run("ALTER ROLE ann PASSWORD 'SCRAM-SHA-256$4096:W22ZaJ0SNY7soEsUEjb6gQ==$\
         WG5d8oPm3OtcPnkdi4Uo7BkeZkBFzpcXkuLmtbsT4qY=:wfPLwcE6nTWhTAmQ7tl2KeoiWGPlZqQxSrmfPwDl2dU='");
    run("ALTER ROLE ann RENAME TO bob");
    assert!(log_in(&server, "bob", "pencil").is_ok());
    run("ALTER ROLE bob VALID UNTIL '2001-01-01'");
    let refusal = "28P01 password authentication failed for user \"bob\"";
    assert_eq!(log_in(&server, "bob", "pencil").err().as_deref(), Some(refusal));
}
