//! Bytes on a connection to a server of our own.

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::Duration;

use plimsoll_engine::Startup;

use crate::client;
use crate::rig::with_rig;

const LOG_IN: &[u8] = b"\0\0\0\x17\0\x03\0\0user\0postgres\0\0";
const PATIENCE: Duration = Duration::from_millis(200);
const END_OTHERS: &str = "select pg_terminate_backend(pid) from pg_stat_activity
                          where pid <> pg_backend_pid() and backend_type = 'client backend'";

/// The first byte says whether a log-in precedes the rest, and whether it is trusted.
pub fn run(input: &[u8]) {
    let Some((&choice, bytes)) = input.split_first() else { return };
    with_rig(|rig| {
        let server = if choice % 8 == 2 { &rig.guarded } else { &rig.server };
        let mut stream = TcpStream::connect(("127.0.0.1", server.port())).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        // The server may hang up at any point.
        _ = stream.write_all(&[if choice % 8 > 0 { LOG_IN } else { &[] }, bytes].concat());
        _ = stream.shutdown(Shutdown::Write);
        let (mut reply, mut received) = ([0; 8192], 0);
        loop {
            match stream.read(&mut reply) {
                Ok(count @ 1..) if received < 1 << 20 => {
                    let is_bug = reply[..count].windows(8).any(|it| it == b"\0CXX000\0");
                    assert!(!is_bug, "{}", reply[..count].escape_ascii());
                    received += count;
                }
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => {
                    let mut session = rig.engine.connect(&Startup::default()).unwrap();
                    client::run(&mut session, END_OTHERS, &[]).unwrap();
                }
                _ => return,
            }
        }
    });
}

fn conversation(messages: &[(u8, &[u8])]) -> Vec<u8> {
    let frame = |&(kind, body): &(u8, &[u8])| {
        [&[kind], &(body.len() as u32 + 4).to_be_bytes()[..], body].concat()
    };
    [1].into_iter().chain(messages.iter().flat_map(frame)).collect()
}

pub fn samples() -> Vec<Vec<u8>> {
    vec![
        [&[0], LOG_IN].concat(),
        b"\x02p\0\0\0\x1fSCRAM-SHA-256\0\0\0\0\x09n,,n=,r=xp\0\0\0\x15c=biws,r=x,p=AAAA".into(),
        [b"\0\0\0\0\x08\x04\xd2\x16\x2f", LOG_IN].concat(),
        b"\0\0\0\0\x10\x04\xd2\x16\x2e\0\0\0\x01\0\0\0\x02".into(),
        b"\0\0\0\0\x35\0\x03\0\x02user\0postgres\0options\0-c work_mem=99\0_pq_.\0\0\0".into(),
        conversation(&[
            (b'Q', b"select 1; table t\0"),
            (b'F', b"\0\0\0\x01\0\0\0\0\0\0"),
            (b'X', b""),
        ]),
        conversation(&[
            (b'P', b"s\0select $1::text, id from t where id > $2\0\0\x02\0\0\0\x19\0\0\0\x17"),
            (b'D', b"Ss\0"),
            (b'B', b"p\0s\0\0\x02\0\0\0\x01\0\x02\0\0\0\x01x\0\0\0\x04\0\0\0\x02\0\x01\0\x01"),
            (b'D', b"Pp\0"),
            (b'E', b"p\0\0\0\0\x02"),
            (b'H', b""),
            (b'E', b"p\0\0\0\0\0"),
            (b'C', b"Pp\0"),
            (b'C', b"Ss\0"),
            (b'S', b""),
        ]),
        conversation(&[
            (b'Q', b"begin; copy u (name) from stdin; copy u to stdout\0"),
            (b'd', b"a\nb"),
            (b'c', b""),
            (b'P', b"\0copy u (name) from stdin\0\0\0"),
            (b'B', b"\0\0\0\0\0\0\0\0"),
            (b'E', b"\0\0\0\0\0"),
            (b'f', b"no\0"),
            (b'S', b""),
        ]),
    ]
}
