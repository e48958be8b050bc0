//! A recording: one JSON value a line, each written as it is known, so that a recording which was
//! cut short is still whole up to there.

use std::io::{BufRead, Read};

use serde::{Deserialize, Serialize};

use super::{Interval, Sample, Server};
use crate::Result;

pub const VERSION: u32 = 1;
const LONGEST_LINE: u64 = 1 << 24;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    PlimsollRecording(u32),
    Server(Box<Server>),
    Interval(Box<Interval>),
    Note(String),
}

impl Entry {
    pub fn line(&self) -> Vec<u8> {
        let mut line = serde_json::to_vec(self).expect("every key is a string");
        line.push(b'\n');
        line
    }
}

impl Sample {
    pub fn add(&mut self, entry: Entry) {
        match entry {
            Entry::PlimsollRecording(_) => {}
            Entry::Server(server) => self.describe(*server),
            Entry::Interval(interval) => self.intervals.push(*interval),
            Entry::Note(note) => self.note(note),
        }
    }

    pub fn read(input: &mut dyn BufRead) -> Result<Self> {
        let (mut sample, mut line) = (Self::default(), Vec::new());
        for number in 1.. {
            line.clear();
            let length = Read::take(&mut *input, LONGEST_LINE).read_until(b'\n', &mut line)?;
            match (number, serde_json::from_slice(&line)) {
                (1, Ok(Entry::PlimsollRecording(VERSION))) => {}
                (1, Ok(Entry::PlimsollRecording(other))) => {
                    return Err(format!(
                        "it has version {other}, and this program reads {VERSION}"
                    )
                    .into());
                }
                (1, _) => return Err("it is not a recording made by --record".into()),
                (_, Ok(entry)) => sample.add(entry),
                _ if !line.ends_with(b"\n") && (length as u64) < LONGEST_LINE => break,
                _ => return Err(format!("line {number} is damaged").into()),
            }
        }
        match sample.server.major {
            0 => Err("it ends before it describes a server".into()),
            _ => Ok(sample),
        }
    }
}
