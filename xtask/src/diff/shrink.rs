//! Making a query that differs smaller, by replacing its expressions with simpler ones.
//!
//! The generator marks each expression that could be any other of its type.

use std::ops::Range;

use anyhow::Result;

use super::Statement;
use super::answer::{Difference, Peers, Verdict};
use super::types::Ty;

/// A marked expression is `OPEN`, its type, `BODY`, its text, `CLOSE`.
const OPEN: char = '\u{1}';
const BODY: char = '\u{2}';
const CLOSE: char = '\u{3}';
const MAX_TRIES: usize = 150;

pub fn marked(ty: Ty, sql: &str) -> String {
    format!("{OPEN}{}{BODY}{sql}{CLOSE}", ty.name)
}

pub fn unmarked(sql: &str) -> String {
    let mut in_mark = false;
    let keep = |&c: &char| {
        in_mark = c == OPEN || in_mark && c != BODY;
        !in_mark && c != BODY && c != CLOSE
    };
    sql.chars().filter(keep).collect()
}

/// Each marked expression with its type, outer ones first.
fn spans(sql: &str) -> Vec<(Range<usize>, &str)> {
    let (mut open, mut spans) = (Vec::new(), Vec::new());
    for (at, c) in sql.char_indices() {
        if c == OPEN {
            open.push(at);
        } else if let Some(start) = open.pop_if(|_| c == CLOSE) {
            spans.push((start..at + 1, sql[start + 1..].split(BODY).next().unwrap_or_default()));
        }
    }
    spans.sort_by_key(|span| span.0.start);
    spans
}

/// The statement with its `index`th expression replaced in each way, if it has that many.
fn variants(sql: &str, index: usize) -> Option<Vec<String>> {
    let spans = spans(sql);
    let (range, ty) = spans.get(index)?;
    let constant = if *ty == "bool" { "true::bool".into() } else { format!("NULL::{ty}") };
    let inner = spans[index + 1..].iter().filter(|it| it.0.end < range.end && it.1 == *ty);
    let replace = |new: &str| format!("{}{new}{}", &sql[..range.start], &sql[range.end..]);
    Some([&*constant].into_iter().chain(inner.map(|it| &sql[it.0.clone()])).map(replace).collect())
}

pub fn shrink(
    peers: &mut Peers,
    statement: &mut Statement,
    mut difference: Difference,
) -> Result<Difference> {
    let mut attempt = |statement: &Statement| -> Result<bool> {
        match peers.ask(statement)? {
            Verdict::Different(found) if found.kind == difference.kind => difference = found,
            _ => return Ok(false),
        }
        Ok(true)
    };
    // Text is easier to read, if it shows the difference too.
    if std::mem::take(&mut statement.binary) {
        statement.binary = !attempt(statement)?;
    }
    let (mut index, mut tries) = (0, 0);
    'expressions: while let Some(variants) = variants(&statement.sql, index) {
        for variant in variants.into_iter().take(MAX_TRIES - tries) {
            tries += 1;
            let before = std::mem::replace(&mut statement.sql, variant);
            if attempt(statement)? {
                continue 'expressions;
            }
            statement.sql = before;
        }
        index += 1;
    }
    Ok(difference)
}
