//! `pg_get_viewdef`: a view's query as it was written, changed only where it would now mean
//! something else.

use plimsoll_base::{Oid, Result};
use plimsoll_catalog::{Column, ColumnId, Mark, Meaning, View};
use plimsoll_memory::Arena;
use plimsoll_plan::literal_value;
use plimsoll_syntax::{next_token, quote_identifier, quote_literal};
use plimsoll_types::{Call, to_text};

use super::classes::columns_of;
use super::inquiries::relation;
use super::names::{is_visible, local_relation, qualified};
use crate::Backend;

pub(super) fn view_definition(backend: &Backend, oid: Oid) -> Result<Option<String>> {
    let Some(relation) = local_relation(backend, oid)? else { return Ok(None) };
    let Some((view, columns)) = relation.definition().zip(relation.columns()) else {
        return Ok(None);
    };
    let marks = &view.wording.marks;
    let mut charge = backend.account.charge(3 * view.query.len())?;
    let (mut text, mut done) = (String::new(), 0);
    for mark in marks {
        backend.waiter.poll()?;
        if let Some(piece) = reword(backend, view, columns, mark)? {
            charge.grow(3 * piece.len())?;
            text += &view.query[done..mark.range.start];
            text += &piece;
            done = mark.range.end;
        }
    }
    text += &view.query[done..];
    let has_aliases = marks.iter().any(|mark| {
        matches!(mark.meaning, Meaning::Result(_) | Meaning::Columns { first_result: Some(_), .. })
    });
    if !has_aliases && !columns.iter().map(|it| &it.name).eq(&view.wording.results) {
        let names = list(columns.iter().map(|it| it.name.as_str()));
        text =
            format!("SELECT {names} FROM ({text}) {}({names})", quote_identifier(relation.name()));
    }
    Ok(Some(format!(" {text};")))
}

fn list<'a>(names: impl Iterator<Item = &'a str>) -> String {
    names.map(quote_identifier).collect::<Vec<_>>().join(", ")
}

/// `None` if the piece can stay as it is.
fn reword(backend: &Backend, view: &View, own: &[Column], mark: &Mark) -> Result<Option<String>> {
    let new_name =
        |at: usize| Some(&own[at].name).filter(|&name| *name != view.wording.results[at]);
    Ok(match &mark.meaning {
        Meaning::Qualifier => Some(String::new()),
        Meaning::Columns { list, first_result } => {
            let item = |(at, column): (usize, &String)| match first_result
                .and_then(|first| new_name(first + at))
            {
                Some(name) => format!("{column} AS {}", quote_identifier(name)),
                None => column.clone(),
            };
            let list = list.iter().enumerate().map(item).collect::<Vec<_>>().join(", ");
            let (before, rest) = view.query.split_at(mark.range.start);
            let (piece, after) = rest.split_at(mark.range.len());
            // No space need stand between a star and a word.
            let gap = |is_word| if is_word { " " } else { "" };
            let (before, after) = (
                gap(before.ends_with(char::is_alphabetic)),
                gap(after.starts_with(char::is_alphabetic)),
            );
            Some(match piece.eq_ignore_ascii_case("table") {
                true => format!("SELECT {list} FROM"),
                false => format!("{before}{list}{after}"),
            })
        }
        Meaning::Type(oid) => backend.type_name(*oid)?,
        Meaning::Literal(index) => {
            let ((ty, _, bytes), arena) =
                (&view.types.literals[*index], Arena::new(&backend.account));
            let text = to_text(&Call::new(&arena, backend), *ty, literal_value(*ty, bytes))?;
            Some(quote_literal(text.str()))
        }
        Meaning::Relation(source) => {
            let source = &view.sources[*source];
            let Some(found) = relation(backend, source.relation)? else { return Ok(None) };
            // Another bare name could be that of a WITH query.
            let is_kept = source.schema.is_none() && source.name == found.name();
            match is_kept && is_visible(backend, source.relation, &source.name)? {
                true => None,
                false => Some(qualified(backend, found.schema(), found.name())?),
            }
        }
        Meaning::Function { name, extension } => {
            backend.installed_extension(extension)?.map(|it| it.spell(name))
        }
        Meaning::Alias { source, name, columns } => {
            alias(backend, view, *source, name.as_deref(), columns)?
        }
        Meaning::Result(index) => {
            // A bare alias may follow no AS, and must then be quoted if it is a keyword.
            new_name(*index).map(|name| match mark.range.is_empty() {
                true => format!(" AS {}", quote_identifier(name)),
                false => format!("\"{}\"", name.replace('"', "\"\"")),
            })
        }
    })
}

/// Whether a column of this name could be taken for something that the view names.
fn would_clash(view: &View, source: usize, name: &str) -> bool {
    let others = view.sources.iter().enumerate().filter(|it| it.0 != source);
    let mut columns = others.flat_map(|it| it.1.columns.iter().flatten());
    let (text, quoted) = (&view.query, quote_identifier(name));
    let tokens =
        std::iter::successors(Some(next_token(text, 0)), |it| Some(next_token(text, it.end)));
    let mut words = tokens.take_while(|it| !it.is_empty()).map(|it| &text[it]);
    columns.any(|it| it == name)
        || words.any(|it| it.trim_matches('"').eq_ignore_ascii_case(name) || it == quoted)
}

/// The alias that gives a relation and its columns the names by which the view knows them.
fn alias(
    backend: &Backend,
    view: &View,
    index: usize,
    written: Option<&str>,
    written_columns: &[String],
) -> Result<Option<String>> {
    let source = &view.sources[index];
    let Some(found) = relation(backend, source.relation)? else { return Ok(None) };
    let (mut aliases, mut names, mut needed) = (written_columns.iter(), Vec::new(), 0);
    for (at, column) in columns_of(backend, &found)?.iter().enumerate() {
        let old = source.columns.get(at).and_then(Option::as_ref);
        let alias = old.and_then(|_| aliases.next());
        let is_used = source.used.contains(&ColumnId(at as u16));
        let name = match alias.or(old) {
            _ if column.dropped => continue,
            Some(old) if is_used || alias.is_some() || *old == column.name => old.clone(),
            _ if would_clash(view, index, &column.name) => {
                format!("unused_{}_{}", index + 1, at + 1)
            }
            _ => column.name.clone(),
        };
        if name != column.name {
            needed = names.len() + 1;
        }
        names.push(name);
    }
    if needed == 0
        && written_columns.is_empty()
        && (written.is_some() || source.name == found.name())
    {
        return Ok(None);
    }
    let mut text = format!(" {}", quote_identifier(written.unwrap_or(&source.name)));
    if needed > 0 {
        text += &format!("({})", list(names[..needed].iter().map(String::as_str)));
    }
    Ok(Some(text))
}
