//! A client that sends whatever it is told to, and renders each reply as a line of text.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::program::PATIENCE;

pub const VERSION: u32 = 3 << 16;
pub const USER: &str = "user\0postgres\0";

pub struct Wire {
    stream: TcpStream,
    /// Sent in one write, when a reply is next awaited.
    pending: Vec<u8>,
    /// The session's id and secret key.
    pub key: Vec<u8>,
}

fn text(bytes: &[u8]) -> String {
    let escape = |c: char| if c.is_control() { format!("\\{}", u32::from(c)) } else { c.into() };
    String::from_utf8_lossy(bytes).chars().map(escape).collect()
}

fn take<'a>(body: &mut &'a [u8], count: usize) -> &'a [u8] {
    body.split_off(..count).unwrap()
}

fn int(bytes: &[u8]) -> usize {
    bytes.iter().fold(0, |sum, &byte| sum << 8 | usize::from(byte))
}

fn strings(body: &[u8]) -> impl Iterator<Item = &[u8]> {
    body.strip_suffix(b"\0").unwrap().split(|&byte| byte == 0)
}

fn render(kind: u8, mut body: &[u8]) -> String {
    let body = &mut body;
    let words: Vec<String> = match kind {
        b'E' | b'N' => {
            let shown = |field: &&[u8]| field.starts_with(b"C") || *field == b"SFATAL";
            strings(body).filter(shown).map(|field| text(&field[1..])).collect()
        }
        b'C' | b'S' => strings(body).map(text).collect(),
        b'A' => strings(&body[4..]).map(text).collect(),
        b't' => body[2..].chunks(4).map(|oid| int(oid).to_string()).collect(),
        b'D' => (0..int(take(body, 2)))
            .map(|_| match int(take(body, 4)) {
                0xffff_ffff => "NULL".into(),
                length => text(take(body, length)),
            })
            .collect(),
        b'T' => (0..int(take(body, 2)))
            .map(|_| {
                let name = text(take(body, body.iter().position(|&byte| byte == 0).unwrap()));
                let rest = take(body, 19);
                format!("{name}:{}:{}", int(&rest[7..11]), int(&rest[17..]))
            })
            .collect(),
        _ if body.is_empty() => Vec::new(),
        _ => vec![text(body)],
    };
    [vec![char::from(kind).to_string()], words].concat().join(" ")
}

impl Wire {
    pub fn open(port: u16) -> Self {
        let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        Self { stream, pending: Vec::new(), key: Vec::new() }
    }

    pub fn log_in(port: u16) -> Self {
        let mut wire = Self::open(port);
        assert_eq!(wire.startup(VERSION, USER).replies().last().unwrap(), "Z I");
        wire
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.pending.extend(bytes);
        self
    }

    /// A first packet: a length, a code and a body.
    pub fn packet(&mut self, code: u32, body: &[u8]) -> &mut Self {
        self.bytes(&(body.len() as u32 + 8).to_be_bytes()).bytes(&code.to_be_bytes()).bytes(body)
    }

    pub fn startup(&mut self, version: u32, parameters: &str) -> &mut Self {
        self.packet(version, format!("{parameters}\0").as_bytes())
    }

    /// The start of a message whose body is to have `length` bytes.
    pub fn header(&mut self, kind: u8, length: usize) -> &mut Self {
        self.bytes(&[kind]).bytes(&(length as u32 + 4).to_be_bytes())
    }

    pub fn message(&mut self, kind: u8, body: impl AsRef<[u8]>) -> &mut Self {
        self.header(kind, body.as_ref().len()).bytes(body.as_ref())
    }

    pub fn query(&mut self, sql: &str) -> &mut Self {
        self.message(b'Q', format!("{sql}\0"))
    }

    pub fn parse(&mut self, name: &str, sql: &str) -> &mut Self {
        self.message(b'P', format!("{name}\0{sql}\0\0\0"))
    }

    /// Binds the unnamed portal, with `format` for both parameters and results.
    pub fn bind(&mut self, statement: &str, format: u8, parameters: &[&[u8]]) -> &mut Self {
        let mut body = format!("\0{statement}\0").into_bytes();
        body.extend([0, 1, 0, format, 0, parameters.len() as u8]);
        for parameter in parameters {
            body.extend((parameter.len() as u32).to_be_bytes());
            body.extend(*parameter);
        }
        body.extend([0, 1, 0, format]);
        self.message(b'B', body)
    }

    pub fn execute(&mut self, limit: u8) -> &mut Self {
        self.message(b'E', [0, 0, 0, 0, limit])
    }

    /// Parse, Bind and Execute.
    pub fn extended(&mut self, sql: &str) -> &mut Self {
        self.parse("", sql).bind("", 0, &[]).execute(0)
    }

    pub fn sync(&mut self) -> &mut Self {
        self.message(b'S', [])
    }

    pub fn send(&mut self) -> &mut Self {
        self.stream.write_all(&std::mem::take(&mut self.pending)).unwrap();
        self
    }

    /// The next byte, or `None` if the server has closed the connection.
    pub fn byte(&mut self) -> Option<u8> {
        let mut byte = [0];
        match self.send().stream.read(&mut byte) {
            Err(error) if error.kind() == std::io::ErrorKind::ConnectionReset => None,
            read => (read.unwrap() == 1).then_some(byte[0]),
        }
    }

    pub fn reply(&mut self) -> String {
        let Some(kind) = self.byte() else { return "closed".into() };
        let mut length = [0; 4];
        self.stream.read_exact(&mut length).unwrap();
        let mut body = vec![0; int(&length) - 4];
        self.stream.read_exact(&mut body).unwrap();
        if kind == b'K' {
            self.key.clone_from(&body);
        }
        render(kind, &body)
    }

    /// The replies up to ReadyForQuery, or the connection's end.
    pub fn replies(&mut self) -> Vec<String> {
        let mut replies = vec![self.reply()];
        while !replies.last().is_some_and(|last| last.starts_with('Z') || last == "closed") {
            replies.push(self.reply());
        }
        replies
    }

    /// Checks the next replies, given with commas between them.
    #[track_caller]
    pub fn expect(&mut self, expected: &str) -> &mut Self {
        let mut replies = Vec::new();
        for wanted in expected.split(", ") {
            replies.push(self.reply());
            if replies.last().unwrap() != wanted {
                break;
            }
        }
        assert_eq!(replies.join(", "), expected);
        self
    }

    #[track_caller]
    pub fn assert_alive(&mut self) {
        self.query("SELECT 1 AS n").expect("T n:23:0, D 1, C SELECT 1, Z I");
    }
}
