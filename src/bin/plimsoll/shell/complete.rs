//! What Tab offers: commands, files, keywords, and the tables and columns that the session sees.

use std::cell::RefCell;
use std::rc::Rc;

use plimsoll::{Connection, ToValue};
use plimsoll_syntax::quote_identifier;
use rustyline::completion::{Completer, FilenameCompleter, Pair};
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::validate::Validator;
use rustyline::{Context, Helper};

use super::Session;
use super::commands::HELP;

const STATEMENTS: &str = "abort alter analyze begin checkpoint close comment commit copy create \
    deallocate declare delete discard drop end execute explain fetch insert listen lock merge move \
    notify prepare refresh reindex release reset rollback savepoint select set show start table \
    truncate unlisten update vacuum values with";
const KEYWORDS: &str = "add all alter always analyze and any array as asc between bigint bigserial \
    boolean buffers by bytea cascade case cast check coalesce column committed concurrently conflict \
    constraint count cross csv current_date current_timestamp cursor database date default \
    deferrable delete desc distinct do double drop else end enum except exists false fetch filter \
    first for foreign format from full generated group grouping having header identity if ilike in \
    include index inner insert integer intersect interval into is isolation join json jsonb key last \
    lateral left level like limit matched materialized not nothing null nulls numeric offset on only \
    or order outer over partition precision primary read real recursive references rename \
    repeatable replace restrict returning right rollup schema select sequence serial serializable \
    set smallint stdin stdout stored system table temporary text then time timestamp timestamptz to \
    transaction true type union unique update using uuid values varchar view when where window with";
const BEFORE_TABLE: &str =
    "from join into update table truncate references copy analyze vacuum lock view index sequence";

/// Each takes the start of a name as `$1`, and gives few enough to hold.
const TABLES: &str = "SELECT c.relname FROM pg_catalog.pg_class c
    JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
    WHERE starts_with(c.relname::text, $1) AND strpos($2, c.relkind::text) > 0
    AND CASE WHEN $3::text IS NOT NULL THEN n.nspname = $3::text ELSE pg_table_is_visible(c.oid)
        AND (n.nspname <> 'pg_catalog' OR $1 ~ '^(pg|pl)') END LIMIT 1000";
const SCHEMAS: &str = "SELECT nspname FROM pg_catalog.pg_namespace
    WHERE starts_with(nspname::text, $1) AND $1 <> '' AND nspname !~ '^(pg_|public$)' LIMIT 1000";
/// Of the tables named in `$2`, or if there are none, of all that are the user's.
const COLUMNS: &str = "WITH named AS (
        SELECT oid FROM pg_catalog.pg_class WHERE relname::text = ANY($2) AND relkind <> 'i')
    SELECT DISTINCT a.attname FROM pg_catalog.pg_attribute a
    WHERE starts_with(a.attname::text, $1) AND a.attnum > 0 AND NOT a.attisdropped
    AND a.attrelid IN (SELECT oid FROM named UNION ALL SELECT c.oid FROM pg_catalog.pg_class c
        JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
        WHERE c.relkind IN ('r', 'v', 'm') AND n.nspname NOT IN ('pg_catalog', 'information_schema')
        AND NOT EXISTS (SELECT FROM named)) LIMIT 1000";
const SETTINGS: &str =
    "SELECT lower(name) FROM pg_catalog.pg_settings WHERE starts_with(lower(name), $1)";
const DATABASES: &str =
    "SELECT datname FROM pg_catalog.pg_database WHERE starts_with(datname::text, $1) LIMIT 1000";

pub struct Completions {
    session: Rc<RefCell<Session>>,
    /// The statement's lines above the one being edited.
    pub earlier: String,
}

/// What can come where the cursor is.
#[derive(Debug, PartialEq)]
enum Wanted {
    Nothing,
    Command,
    File,
    Words(&'static str),
    Setting,
    Database,
    /// Of these values of `relkind`.
    Relation(&'static str),
    /// A table of this schema, or a column of this table or alias.
    Member(String),
    ColumnOrKeyword,
}

fn is_name_character(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '$')
}

/// The names and keywords in `text`, as the database would spell them.
fn names(text: &str) -> Vec<String> {
    let mut names = Vec::new();
    for (index, part) in text.split('"').enumerate() {
        if index % 2 == 1 {
            names.push(part.to_owned());
        } else {
            let words = part.split(|c| !is_name_character(c)).filter(|word| !word.is_empty());
            names.extend(words.map(str::to_ascii_lowercase));
        }
    }
    names
}

/// Where the name that `text` ends in starts, with its opening quote.
fn name_start(text: &str) -> usize {
    match text.rfind('"') {
        Some(quote) if text.matches('"').count() % 2 == 1 => quote,
        _ => text.trim_end_matches(is_name_character).len(),
    }
}

/// What follows `before`, which ends where a name would start.
fn wanted(before: &str) -> Wanted {
    let before = before.rsplit(';').next().unwrap_or_default().trim_start();
    let names = names(before);
    let last = names.last().map_or("", String::as_str);
    if let Some(command) = before.strip_prefix('\\') {
        let Some((command, rest)) = command.split_once(' ') else { return Wanted::Command };
        let mut arguments = super::arguments::Words(rest);
        let typed = std::iter::from_fn(|| arguments.raw().ok().flatten()).count();
        let is_begun = typed > 0 && !before.ends_with(' ') && arguments.0.is_empty();
        let done = typed - usize::from(is_begun);
        let names_file = command == "copy" && names.iter().any(|it| it == "from" || it == "to");
        match (command.trim_end_matches(['+', 'S']), done) {
            ("i" | "ir" | "import", 0) => return Wanted::File,
            _ if names_file => return Wanted::File,
            ("d" | "dt" | "dv" | "import" | "copy", _) if before.ends_with('.') => {}
            ("d", 0) => return Wanted::Relation("rvmiS"),
            ("dt" | "copy", 0) | ("import", 1) => return Wanted::Relation("r"),
            ("dv", 0) => return Wanted::Relation("v"),
            ("di", 0) => return Wanted::Relation("i"),
            ("c" | "connect", 0) => return Wanted::Database,
            ("pset", 0) => return Wanted::Words("format null"),
            ("pset", 1) if last == "format" => return Wanted::Words("aligned csv json"),
            ("x", 0) => return Wanted::Words("on off auto"),
            _ => return Wanted::Nothing,
        }
    }
    let follows_word = before.trim_end().ends_with(is_name_character);
    match last {
        _ if before.matches('\'').count() % 2 == 1 => Wanted::Nothing,
        _ if before.is_empty() => Wanted::Words(STATEMENTS),
        _ if before.ends_with('.') => Wanted::Member(last.to_owned()),
        "show" | "set" | "reset" if names.len() == 1 => Wanted::Setting,
        "index" if follows_word => Wanted::Relation("i"),
        "sequence" if follows_word => Wanted::Relation("S"),
        "on" if follows_word && names.iter().any(|it| it == "index") => Wanted::Relation("rm"),
        "analyze" if names[0] == "explain" => Wanted::Words(STATEMENTS),
        _ if follows_word && BEFORE_TABLE.split(' ').any(|it| it == last) => {
            Wanted::Relation("rvm")
        }
        _ => Wanted::ColumnOrKeyword,
    }
}

fn offer(text: String, suffix: &str) -> Pair {
    Pair { replacement: text.clone() + suffix, display: text }
}

/// Those of `words` that start as `typed` does, in its case.
fn keywords(words: &str, typed: &str) -> Vec<Pair> {
    let is_upper = typed.starts_with(char::is_uppercase);
    let found = words.split(' ').filter(|word| word.starts_with(&typed.to_ascii_lowercase()));
    found
        .map(|word| offer(if is_upper { word.to_uppercase() } else { word.to_owned() }, " "))
        .collect()
}

/// A query that fails, as all do in a failed transaction, finds nothing.
fn look_up(
    connection: &mut Connection,
    sql: &str,
    params: &[&dyn ToValue],
    suffix: &str,
) -> Vec<Pair> {
    let Ok(rows) = connection.query(sql, params) else { return Vec::new() };
    let names = rows.map(|row| row.get::<String>(0)).map_while(Result::ok);
    names.map(|name| offer(quote_identifier(&name).into_owned(), suffix)).collect()
}

impl Completions {
    pub(super) fn new(session: Rc<RefCell<Session>>) -> Self {
        Self { session, earlier: String::new() }
    }
}

impl Completer for Completions {
    type Candidate = Pair;

    fn complete(
        &self,
        line: &str,
        at: usize,
        _: &Context<'_>,
    ) -> rustyline::Result<(usize, Vec<Pair>)> {
        // The session is busy only while it reads COPY data, whose fields tabs separate.
        let Ok(mut session) = self.session.try_borrow_mut() else {
            return Ok((at, vec![offer("\t".to_owned(), "")]));
        };
        let connection = &mut session.connection;
        let start = name_start(&line[..at]);
        let (before, typed) = (&line[..start], &line[start..at]);
        let prefix =
            typed.strip_prefix('"').map_or_else(|| typed.to_ascii_lowercase(), str::to_owned);
        let earlier = if line.trim_start().starts_with('\\') { "" } else { &self.earlier };
        let mentioned = names(&format!("{earlier} {before} {}", &line[at..]));
        let mut found = match wanted(&format!("{earlier}{before}")) {
            Wanted::Nothing => Vec::new(),
            Wanted::File => return FilenameCompleter::new().complete_path(line, at),
            Wanted::Command => {
                let names = HELP.iter().filter_map(|(form, _)| form[1..].split(' ').next());
                let names = names.filter(|name| name.starts_with(typed));
                names.map(|name| offer(name.to_owned(), " ")).collect()
            }
            Wanted::Words(words) => keywords(words, typed),
            Wanted::Setting => look_up(connection, SETTINGS, &[&prefix], " "),
            Wanted::Database => look_up(connection, DATABASES, &[&prefix], ""),
            Wanted::Relation(kinds) => {
                let mut found = look_up(connection, TABLES, &[&prefix, &kinds, &None::<&str>], " ");
                found.extend(look_up(connection, SCHEMAS, &[&prefix], "."));
                found
            }
            Wanted::Member(owner) => {
                let tables = look_up(connection, TABLES, &[&prefix, &"rvm", &owner], " ");
                // An alias follows its table's name, perhaps after `AS`.
                let words: Vec<_> = mentioned.iter().filter(|word| *word != "as").collect();
                let aliased = words.windows(2).filter(|pair| *pair[1] == owner).map(|pair| pair[0]);
                let owners: Vec<_> = aliased.chain([&owner]).collect();
                match tables.is_empty() {
                    true => look_up(connection, COLUMNS, &[&prefix, &owners], ""),
                    false => tables,
                }
            }
            Wanted::ColumnOrKeyword => {
                let mut found = look_up(connection, COLUMNS, &[&prefix, &mentioned], "");
                found.extend(if typed.is_empty() { Vec::new() } else { keywords(KEYWORDS, typed) });
                found
            }
        };
        found.sort_by(|a, b| a.display.cmp(&b.display));
        found.dedup_by(|a, b| a.display == b.display);
        Ok((start, found))
    }
}

impl Hinter for Completions {
    type Hint = String;
}
impl Highlighter for Completions {}
impl Validator for Completions {}
impl Helper for Completions {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_words_before_say_what_can_come() {
        for (line, expected) in [
            ("SELECT 1; se", Wanted::Words(STATEMENTS)),
            ("SELECT * FROM \"Big c", Wanted::Relation("rvm")),
            ("SELECT * FROM cargo c WHERE C.to", Wanted::Member("c".to_owned())),
            ("INSERT INTO cargo (po", Wanted::ColumnOrKeyword),
            ("SELECT 'from ", Wanted::Nothing),
            ("show work", Wanted::Setting),
            ("\\tim", Wanted::Command),
            ("\\import 'my da", Wanted::File),
            ("\\import data/car", Wanted::File),
            ("\\import data/cargo.csv car", Wanted::Relation("r")),
            ("\\d+ port.", Wanted::Member("port".to_owned())),
        ] {
            assert_eq!(wanted(&line[..name_start(line)]), expected, "{line}");
        }
    }
}
