//! The text of a golden script: blocks of statements, each with its answers, and blank lines
//! between them.
//!
//! ```text
//! # A comment.
//! SELECT 1 AS one
//! b: SELECT 'a session named b, and',
//!   'a statement that goes on'
//! ? SELECT $1 + 1
//! COPY t FROM STDIN
//! > a line of data
//! ----
//! the recorded answers
//! ```
//!
//! A statement after `?` is only prepared, which shows the types of its parameters.

use std::path::Path;

const DIVIDER: &str = "----";

pub struct Block<'a> {
    /// Of its first line, from 1.
    line: usize,
    /// Its lines above the divider.
    source: Vec<&'a str>,
    pub commands: Vec<Command<'a>>,
    expected: Vec<&'a str>,
}

pub struct Command<'a> {
    /// Empty unless it is named.
    pub session: &'a str,
    pub sql: String,
    pub prepare_only: bool,
    pub copy_data: String,
}

pub fn parse(text: &str) -> Vec<Block<'_>> {
    let mut next_line = 1;
    text.split("\n\n")
        .map(|paragraph| {
            let line = next_line;
            next_line += paragraph.lines().count() + 1;
            let mut lines = paragraph.lines();
            let source: Vec<_> = lines.by_ref().take_while(|&line| line != DIVIDER).collect();
            Block { line, commands: commands(&source), source, expected: lines.collect() }
        })
        .collect()
}

fn commands<'a>(source: &[&'a str]) -> Vec<Command<'a>> {
    let mut commands: Vec<Command<'a>> = Vec::new();
    for &line in source.iter().filter(|line| !line.starts_with('#')) {
        match (commands.last_mut(), line.strip_prefix('>')) {
            (Some(last), Some(data)) => {
                last.copy_data += &format!("{}\n", data.strip_prefix(' ').unwrap_or(data));
            }
            (Some(last), None) if line.starts_with(' ') => last.sql += &format!("\n{line}"),
            _ => {
                let (session, rest) = line
                    .split_once(": ")
                    .filter(|(name, _)| name.bytes().all(|b| b.is_ascii_lowercase()))
                    .unwrap_or(("", line));
                let (sql, prepare_only) =
                    rest.strip_prefix("? ").map_or((rest, false), |s| (s, true));
                commands.push(Command {
                    session,
                    sql: sql.into(),
                    prepare_only,
                    copy_data: String::new(),
                });
            }
        }
    }
    commands
}

/// A line of an answer, marked where it would otherwise be blank or end in an unseen space.
pub fn answer_line(session: &str, line: &str) -> String {
    let mark = if line.is_empty() || line.ends_with(char::is_whitespace) { "¬" } else { "" };
    if session.is_empty() { format!("{line}{mark}") } else { format!("{session}: {line}{mark}") }
}

/// The script with these answers in place of its own.
pub fn render(blocks: &[Block<'_>], answers: &[Vec<String>]) -> String {
    let paragraph = |(block, answer): (&Block<'_>, &Vec<String>)| {
        format!("{}\n{DIVIDER}\n{}\n", block.source.join("\n"), answer.join("\n"))
    };
    blocks.iter().zip(answers).map(paragraph).collect::<Vec<_>>().join("\n")
}

/// Where `answers` differ from those recorded, or nothing.
pub fn compare(path: &Path, blocks: &[Block<'_>], answers: &[Vec<String>]) -> String {
    let mut report = String::new();
    for (block, actual) in blocks.iter().zip(answers) {
        let first_line = block.line + block.source.len() + 1;
        let (mut expected, mut actual) = (&block.expected[..], &actual[..]);
        while !expected.is_empty() || !actual.is_empty() {
            let (gone, added) = resynchronise(expected, actual);
            if gone + added > 0 {
                let line = first_line + block.expected.len() - expected.len();
                report += &format!("{}:{line}\n", path.display());
                report.extend(expected[..gone].iter().map(|line| format!("- {line}\n")));
                report.extend(actual[..added].iter().map(|line| format!("+ {line}\n")));
            }
            expected = expected.get(gone + 1..).unwrap_or_default();
            actual = actual.get(added + 1..).unwrap_or_default();
        }
    }
    report
}

/// The fewest lines to skip on each side to reach equal ones, or else all of them.
fn resynchronise(expected: &[&str], actual: &[String]) -> (usize, usize) {
    (0..expected.len() + actual.len())
        .flat_map(|total| (0..=total).map(move |gone| (gone, total - gone)))
        .find(|&(gone, added)| {
            expected.get(gone).zip(actual.get(added)).is_some_and(|(e, a)| e == a)
        })
        .unwrap_or((expected.len(), actual.len()))
}
