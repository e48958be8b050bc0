//! The wire protocol, message by message.

use postgres::error::{ErrorPosition, SqlState};
use postgres::fallible_iterator::FallibleIterator;

use crate::program::{PATIENCE, Server, eventually, number};
use crate::wire::{USER, VERSION, Wire};

const CANCEL: u32 = 80_877_102;
const SSL: u32 = 80_877_103;
const GSS: u32 = 80_877_104;

fn server_with_table() -> (Server, Wire) {
    let server = Server::start();
    let mut wire = server.wire();
    wire.query("CREATE TABLE t (n int PRIMARY KEY)").expect("C CREATE TABLE, Z I");
    (server, wire)
}

#[test]
fn start_up_declines_encryption_and_negotiates_the_version_down() {
    let server = Server::start();
    let mut wire = Wire::open(server.port);
    assert_eq!(wire.packet(GSS, &[]).byte(), Some(b'N'));
    assert_eq!(wire.packet(SSL, &[]).byte(), Some(b'N'));
    wire.startup(VERSION + 3, &format!("{USER}_pq_.x\0y\0application_name\0tug\0"));
    let greeting = wire.expect(r"v \0\3\0\2\0\0\0\1_pq_.x\0, R \0\0\0\0").replies();
    for status in ["S application_name tug", "S client_encoding UTF8", "S integer_datetimes on"] {
        assert!(greeting.contains(&status.to_owned()), "{greeting:?}");
    }
    assert!(greeting.iter().any(|reply| reply.starts_with("S server_version 18")));
    assert_eq!(wire.key.len(), 36);
    wire.query("SET application_name = 'barge'").expect("C SET, S application_name barge, Z I");
    wire.message(b'X', []).expect("closed");
}

#[test]
fn a_bad_start_up_is_refused_with_its_reason() {
    let server = Server::start();
    let open = || Wire::open(server.port);
    open().startup(4 << 16, USER).expect("E FATAL 0A000, closed");
    open().startup(VERSION, "").expect("E FATAL 28000, closed");
    open().startup(VERSION, "user\0stowaway\0database\0postgres\0").expect("E FATAL 28000, closed");
    open().startup(VERSION, &format!("{USER}database\0x\0")).expect("E FATAL 3D000, closed");
    open().startup(VERSION, &format!("{USER}knots\0x\0")).expect("E FATAL 42704, closed");
    open().packet(VERSION, USER.as_bytes()).expect("E FATAL 08P01, closed");
    open().bytes(b"GET / HTTP/1.1\r\n\r\n").expect("E FATAL 08P01, closed");
    server.wire().assert_alive();
}

#[test]
fn silent_connections_keep_nobody_out() {
    let server = Server::start();
    let mut silent: Vec<_> = (0..300).map(|_| Wire::open(server.port)).collect();
    server.wire().assert_alive();
    silent[0].expect("E FATAL 53300, closed");
}

#[test]
fn a_simple_query_is_one_transaction() {
    let (_server, mut wire) = server_with_table();
    wire.query(" ; ").expect("I, Z I");
    wire.query("INSERT INTO t VALUES (1); SELECT n, NULL AS z FROM t; SELECT m; SELECT 2");
    wire.expect("C INSERT 0 1, T n:23:0 z:25:0, D 1 NULL, C SELECT 1, E 42703, Z I");
    wire.query("BEGIN; SELECT n FROM t").expect("C BEGIN, T n:23:0, C SELECT 0, Z T");
    wire.query("BEGIN").expect("N 25001, C BEGIN, Z T");
    wire.query("SELEC").expect("E 42601, Z E");
    wire.query("SELECT 1").expect("E 25P02, Z E");
    wire.query("COMMIT").expect("C ROLLBACK, Z I");
}

#[test]
fn the_extended_protocol_describes_binds_and_suspends() {
    let (_server, mut wire) = server_with_table();
    wire.extended("INSERT INTO t VALUES (1), (2), (3)").sync().expect("1, 2, C INSERT 0 3, Z I");
    wire.parse("s", "SELECT n FROM t WHERE n >= $1 ORDER BY n").message(b'D', "Ss\0");
    wire.message(b'H', []).expect("1, t 23, T n:23:0");
    wire.bind("s", 1, &[&[0, 0, 0, 3]]).message(b'D', "P\0").execute(0).sync();
    wire.expect(r"2, T n:23:1, D \0\0\0\3, C SELECT 1, Z I");
    wire.bind("s", 0, &[b"1"]).execute(2).execute(2).sync();
    wire.expect("2, D 1, D 2, s, D 3, C SELECT 1, Z I");
    wire.execute(0).sync().expect("E 34000, Z I");
    wire.bind("s", 0, &[]).sync().expect("E 08P01, Z I");
    wire.bind("s", 0, &[b"x"]).sync().expect("E 22P02, Z I");
    wire.bind("s", 1, &[&[0; 5]]).sync().expect("E 22P03, Z I");
    wire.parse("s", "SELECT 1").sync().expect("E 42P05, Z I");
    wire.message(b'C', "Ss\0").bind("s", 0, &[b"1"]).sync().expect("3, E 26000, Z I");
    wire.parse("", "SELECT 1; SELECT 2").sync().expect("E 42601, Z I");
    wire.parse("", "").bind("", 0, &[]).message(b'D', "P\0").execute(0).sync();
    wire.expect("1, 2, n, I, Z I");
}

#[test]
fn an_error_undoes_a_pipeline_up_to_its_sync_and_no_further() {
    let (_server, mut wire) = server_with_table();
    wire.parse("add", "INSERT INTO t VALUES ($1)").sync().expect("1, Z I");
    for n in [b"1", b"1", b"2"] {
        wire.bind("add", 0, &[n]).execute(0);
    }
    wire.sync().bind("add", 0, &[b"3"]).execute(0).sync().query("SELECT n FROM t");
    wire.expect("2, C INSERT 0 1, 2, E 23505, Z I, 2, C INSERT 0 1, Z I");
    wire.expect("T n:23:0, D 3, C SELECT 1, Z I");
}

#[test]
fn messages_may_be_of_any_size_and_arrive_in_any_pieces() {
    let (_server, mut wire) = server_with_table();
    for &byte in b"Q\0\0\0\x0aBEGIN\0" {
        wire.bytes(&[byte]).send();
    }
    wire.expect("C BEGIN, Z T").parse("echo", "SELECT $1::text").sync().expect("1, Z T");
    for size in (4070..4100).chain(65_510..65_540).chain([1, 3_000_000, 1]) {
        let value: String = ('a'..='z').cycle().take(size).collect();
        wire.bind("echo", 0, &[value.as_bytes()]).execute(0).sync();
        assert!(
            wire.replies() == ["2", &format!("D {value}"), "C SELECT 1", "Z T"],
            "{size} bytes"
        );
    }
}

#[test]
fn a_broken_message_harms_only_its_sender() {
    let server = Server::start();
    let (mut bystander, mut wire) = (server.wire(), server.wire());
    wire.message(b'Q', "SELECT 1").expect("E 08P01, Z I");
    wire.message(b'Q', "SELECT 1\0\0").expect("E 08P01, Z I");
    wire.message(b'Q', b"SELECT '\xff'\0").expect("E 22021, Z I");
    wire.message(b'P', "\0SELECT 1\0\0\x09").execute(0).sync().expect("E 08P01, Z I");
    wire.message(b'D', "X\0").sync().expect("E 08P01, Z I");
    wire.parse("", "SELECT $1::text").bind("", 0, &[b"\xc3("]).sync().expect("1, E 22021, Z I");
    wire.bind("", 7, &[b""]).sync().expect("E 22023, Z I");
    wire.query("BEGIN").message(b'E', []).sync().expect("C BEGIN, Z T, E 08P01, Z E");
    wire.message(b'?', []).expect("E FATAL 08P01, closed");
    server.wire().bytes(b"Q\0\0\0\x03").expect("E FATAL 08P01, closed");
    server.wire().bytes(b"Q\xff\xff\xff\xff").expect("E FATAL 08P01, closed");
    server.wire().header(b'Q', 100).bytes(b"SEL").send();
    bystander.assert_alive();
}

#[test]
fn messages_damaged_at_random_end_no_session() {
    let (_server, mut wire) = server_with_table();
    let messages: [(u8, &[u8]); 5] = [
        (b'P', b"\0SELECT n, $2 FROM t WHERE n = $1\0\0\x02\0\0\0\x17\0\0\0\x19"),
        (b'B', b"\0\0\0\x02\0\x01\0\0\0\x02\0\0\0\x04\0\0\0\x07\0\0\0\x01x\0\x02\0\x01\0\0"),
        (b'D', b"P\0"),
        (b'E', b"\0\0\0\0\x01"),
        (b'C', b"S\0"),
    ];
    for seed in 0..2000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let victim = random.usize(..messages.len());
        for (index, (kind, body)) in messages.into_iter().enumerate() {
            let mut body = body.to_vec();
            let at = random.usize(..body.len());
            match random.u8(..4) {
                _ if index != victim => {}
                0 => body.truncate(at),
                1 => body.insert(at, random.u8(..)),
                2 => body[at] = random.u8(..4),
                _ => body[at] = random.u8(..),
            }
            wire.message(kind, body);
        }
        let replies = wire.sync().replies();
        let is_sound = replies.last().unwrap() == "Z I" && !replies.contains(&"E XX000".into());
        assert!(is_sound, "seed {seed}: {replies:?}");
    }
}

#[test]
fn copy_streams_both_ways_and_fails_cleanly() {
    const COPY: &str = "COPY t FROM STDIN";
    const GO: &str = r"G \0\0\1\0\0";
    let (server, mut wire) = server_with_table();
    wire.query(&format!("{COPY}; {COPY}; SELECT sum(n) FROM t"));
    wire.message(b'd', "1\n2").message(b'd', "").message(b'd', "0\n").message(b'c', []);
    wire.expect(GO).expect("C COPY 2").expect(GO).message(b'd', "3\n").message(b'c', []);
    wire.expect("C COPY 1, T sum:20:0, D 24, C SELECT 1, Z I");

    wire.extended(COPY).sync().expect("1, 2").expect(GO);
    wire.message(b'd', "4\n").message(b'c', []).sync().expect("C COPY 1, Z I");

    wire.query(COPY).expect(GO).message(b'd', "5\n").message(b'f', "no\0").expect("E 57014, Z I");
    wire.query(COPY).expect(GO).message(b'd', "5\nfive\n".repeat(50_000)).message(b'c', []);
    wire.expect("E 22P02, Z I");
    server.wire().query(COPY).expect(GO).message(b'd', "5\n").header(b'd', 9).send();
    // This waits for the vanished client's row, if it got that far.
    wire.query("INSERT INTO t VALUES (5)").expect("C INSERT 0 1, Z I");

    wire.query("COPY (SELECT n FROM t WHERE n > 3 ORDER BY n) TO STDOUT");
    wire.expect(r"H \0\0\1\0\0, d 4\10, d 5\10, d 20\10, c, C COPY 3, Z I");
}

#[test]
fn errors_carry_every_field() {
    let (server, _) = server_with_table();
    let mut client = server.client();
    let mut error = |sql| client.batch_execute(sql).unwrap_err().as_db_error().unwrap().clone();
    let duplicate = error("INSERT INTO t VALUES (1), (1)");
    assert_eq!(duplicate.code(), &SqlState::UNIQUE_VIOLATION);
    assert_eq!(duplicate.detail(), Some("Key (n)=(1) already exists."));
    let names = (duplicate.schema(), duplicate.table(), duplicate.constraint());
    assert_eq!(names, (Some("public"), Some("t"), Some("t_pkey")));
    assert_eq!(error("INSERT INTO t VALUES (NULL)").column(), Some("n"));
    assert_eq!(error("SELECT 'ååå', m").position(), Some(&ErrorPosition::Original(15)));
    assert!(error("SELECT no_such(1)").hint().is_some());
}

#[test]
fn only_the_right_key_cancels_even_when_the_server_is_full() {
    let server = Server::start_with(&["max_connections=2"]);
    let (mut holder, mut waiter) = (server.wire(), server.wire());
    Wire::open(server.port).startup(VERSION, USER).expect("E FATAL 53300, closed");
    holder.query("CREATE TABLE t (n int)").expect("C CREATE TABLE, Z I");
    let mut wait_then_cancel = |key: &[u8], waiter: &mut Wire| {
        holder.query("BEGIN; LOCK t").expect("C BEGIN, C LOCK TABLE, Z T");
        waiter.query("DELETE FROM t").send();
        let waits = "SELECT 1 FROM pg_locks WHERE NOT granted";
        eventually("it waits", || holder.query(waits).replies().contains(&"D 1".into()));
        Wire::open(server.port).packet(CANCEL, key).expect("closed");
        if key == waiter.key {
            waiter.expect("E 57014, Z I");
        }
        holder.query("COMMIT").expect("C COMMIT, Z I");
    };
    let mut key = waiter.key.clone();
    wait_then_cancel(&key, &mut waiter);
    // With no statement running there is nothing to cancel, now or later.
    Wire::open(server.port).packet(CANCEL, &key).expect("closed");
    key[7] ^= 1;
    wait_then_cancel(&key, &mut waiter);
    waiter.expect("C DELETE 0, Z I");

    drop(waiter);
    let gets_in = || Wire::open(server.port).startup(VERSION, USER).reply().starts_with('R');
    eventually("its place is free", gets_in);
}

#[test]
fn an_idle_session_can_be_terminated_or_time_out() {
    let server = Server::start();
    let (mut idle, mut client) = (server.wire(), server.client());
    let pid = i32::from_be_bytes(idle.key[..4].try_into().unwrap());
    client.execute("SELECT pg_terminate_backend($1)", &[&pid]).unwrap();
    idle.expect("E FATAL 57P01, closed");

    let mut idle = server.wire();
    idle.query("SET idle_in_transaction_session_timeout = 20").expect("C SET, Z I");
    idle.query("BEGIN").expect("C BEGIN, Z T, E FATAL 25P03, closed");
}

#[test]
fn a_notification_reaches_an_idle_listener_and_waits_for_a_busy_one() {
    let server = Server::start();
    let (mut idle, mut busy) = (server.wire(), server.wire());
    idle.query("LISTEN tide").expect("C LISTEN, Z I");
    busy.query("LISTEN tide").query("BEGIN").expect("C LISTEN, Z I, C BEGIN, Z T");
    server.client().batch_execute("NOTIFY tide, 'high'; NOTIFY wind; NOTIFY tide, 'low'").unwrap();
    idle.expect("A tide high, A tide low");
    busy.query("SELECT").expect("T, D, C SELECT 1, Z T");
    busy.query("COMMIT").expect("C COMMIT, A tide high, A tide low, Z I");
}

#[test]
fn a_listener_that_never_reads_blocks_nobody_and_misses_nothing() {
    const COUNT: usize = 12_000;
    let server = Server::start();
    let (mut deaf, mut attentive, mut sender) = (server.wire(), server.client(), server.client());
    deaf.query("LISTEN bulk").expect("C LISTEN, Z I");
    attentive.batch_execute("LISTEN done").unwrap();
    // More than the memory limit, let alone a socket's buffer.
    let padding = "x".repeat(7000);
    let send = "SELECT pg_notify('bulk', n::text || $1) FROM generate_series($2::int, $2 + 99) n";
    for first in (0..COUNT as i32).step_by(100) {
        sender.execute(send, &[&padding, &first]).unwrap();
    }
    sender.batch_execute("NOTIFY done").unwrap();
    let heard = attentive.notifications().timeout_iter(PATIENCE).next().unwrap().unwrap();
    assert_eq!(heard.channel(), "done");
    assert_eq!(number(&mut sender, "SELECT (pg_notification_queue_usage() > 0)::int::bigint"), 1);
    for n in 0..COUNT {
        assert!(deaf.reply() == format!("A bulk {n}{padding}"), "notification {n}");
    }
    server.assert_within_limit();
}
