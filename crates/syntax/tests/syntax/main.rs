//! The parser and `lift`, against three lists that PostgreSQL 18's parser has judged: statements
//! that both accept, those that only it accepts, and its own errors for the rest.

mod lifting;
mod limits;
mod trees;

use plimsoll_base::Result;
use plimsoll_memory::{Account, Arena, MB};
use plimsoll_syntax::ast::Parsed;

const VALID: &str = include_str!("valid.sql");

/// An arena that measures the stack from the caller's frame.
fn arena() -> Arena {
    let account = Account::standalone(64 * MB);
    account.mark_stack();
    Arena::new(&account)
}

fn parse<'a>(text: &'a str, arena: &'a Arena) -> Result<&'a [Parsed<'a>]> {
    plimsoll_syntax::parse(text, arena, &mut Vec::new())
}

#[test]
fn accepts_the_dialect() {
    let arena = arena();
    for line in VALID.lines() {
        let parsed = parse(line, &arena).unwrap_or_else(|error| panic!("{line}: {error}"));
        assert_eq!((parsed.len(), parsed[0].end as usize), (1, line.len()), "{line}");
    }
}

#[test]
fn names_what_is_unsupported() {
    for line in include_str!("unsupported.txt").lines() {
        let (text, feature) = line.split_once(" -- ").unwrap();
        let error = parse(text, &arena()).unwrap_err();
        assert_eq!(error.state.code(), "0A000", "{text}");
        assert_eq!(error.message, format!("{feature} is not supported"));
    }
}

/// Each statement is followed by its SQLSTATE, its position from 1 (or 0) and its message.
#[test]
fn words_errors_as_postgresql_does() {
    let lines: Vec<_> = include_str!("errors.txt").lines().collect();
    let mut wrong = Vec::new();
    for case in lines.chunks(2) {
        let error = parse(case[0], &arena()).expect_err(case[0]);
        let position = error.position.map_or(0, |pos| pos + 1);
        let actual = format!("{} {position} {}", error.state.code(), error.message);
        if actual != case[1].trim_start() {
            wrong.push(format!("{}\n{}\n    {actual}", case[0], case[1]));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
