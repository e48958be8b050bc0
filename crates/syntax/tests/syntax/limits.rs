//! Input that is long, deep or mangled.

use plimsoll_memory::{Account, Arena, MB};

use crate::lifting::lifted;
use crate::{VALID, arena, parse};

fn repeated(before: &str, item: &str, between: &str, after: &str) -> String {
    format!("{before}{}{after}", vec![item; 20_000].join(between))
}

#[test]
fn long_lists_take_sixteen_bytes_a_byte() {
    for text in [
        repeated("SELECT a IN (", "1", ",", ")"),
        repeated("SELECT ARRAY[", "a", ",", "]"),
        repeated("INSERT INTO t VALUES ", "(1)", ",", ""),
        repeated("INSERT INTO t VALUES ", "(1,-2,'a',NULL)", ",", ""),
        repeated("SELECT ", "a = 1", " OR ", ""),
    ] {
        let arena = arena();
        parse(&text, &arena).unwrap();
        // The last chunk may be a quarter of the arena, and all but empty.
        let allowed = 16 * text.len() * 5 / 4;
        assert!(arena.bytes() <= allowed, "{} bytes for {text:.40}", arena.bytes());
    }
}

#[test]
fn a_tree_too_large_for_the_budget_is_refused() {
    let account = Account::standalone(MB / 2);
    account.mark_stack();
    let error = parse(&repeated("SELECT ", "f(1)", ",", ""), &Arena::new(&account)).unwrap_err();
    assert_eq!((error.state.code(), account.charged() < MB / 4), ("53200", true));
}

#[test]
fn deep_nesting_is_refused() {
    for (before, level) in [
        ("", "("),
        ("", "WITH a AS ("),
        ("SELECT ", "("),
        ("SELECT ", "(SELECT "),
        ("SELECT ", "NOT "),
        ("SELECT ", "+-"),
        ("SELECT ", "f("),
        ("SELECT ", "a::t("),
        ("SELECT ", "CASE "),
        ("SELECT ARRAY", "["),
        ("SELECT FROM ", "("),
        ("SELECT FROM ", "a JOIN "),
        ("SELECT GROUP BY ", "GROUPING SETS ("),
    ] {
        let error = parse(&repeated(before, level, "", ""), &arena()).unwrap_err();
        assert_eq!(error.state.code(), "54001", "{before}{level}");
    }
    parse(&repeated("SELECT ", "1", "+", ""), &arena()).unwrap();
    parse(&repeated("", "SELECT", " UNION ", ""), &arena()).unwrap();
}

#[test]
fn mangled_statements_never_panic_and_lift_agrees() {
    const SPLINTERS: &[&str] = &[
        "'",
        "\"",
        "$",
        "$$",
        "\\",
        "E'",
        "U&",
        "UESCAPE",
        "\\u",
        "\\+",
        "d800",
        "/*",
        "*/",
        "--",
        "\n",
        "'\n'",
        "é",
        "\0",
        ".",
        "e",
        "_",
        "0x",
        "9999999999",
        "(",
        ")",
        ";",
        "-",
        "B'",
        "N",
    ];
    let lines: Vec<Vec<char>> = VALID.lines().map(|line| line.chars().collect()).collect();
    let mut arena = arena();
    for seed in 0..30_000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        // The first two lines have the tokens that are hardest to scan.
        let choices = if rng.u8(..4) == 0 { 1..3 } else { 0..lines.len() };
        let mut chars = lines[rng.usize(choices)].clone();
        for _ in 0..rng.usize(1..4) {
            let start = rng.usize(..=chars.len());
            let end = chars.len().min(start + rng.usize(..6));
            let other = &lines[rng.usize(..lines.len())];
            let patch: Vec<char> = match rng.u8(..3) {
                0 => Vec::new(),
                1 => SPLINTERS[rng.usize(..SPLINTERS.len())].chars().collect(),
                _ => other.iter().skip(rng.usize(..other.len())).take(12).copied().collect(),
            };
            chars.splice(start..end, patch);
        }
        let text: String = chars.into_iter().collect();
        let literals = lifted(&text, &arena).map(|(_, literals)| literals);
        let decodes = literals.iter().flatten().all(|literal| literal.text(&text, &arena).is_ok());
        match parse(&text, &arena) {
            Ok([only]) => {
                let count = literals.map(|literals| literals.len() as u32);
                assert_eq!((count, decodes), (Some(only.literals), true), "seed {seed}: {text}");
            }
            Ok(_) => assert!(literals.is_none(), "seed {seed}: {text}"),
            Err(error) => {
                let position = error.position.unwrap_or(0) as usize;
                assert!(position <= text.len(), "seed {seed}: {text}");
            }
        }
        arena.reset();
    }
}
