//! Noting what the pieces of a new view's text mean, so that it can be printed after any rename.
//!
//! The binder knows only where each piece starts. Its end is found by reading the text again.

use std::cell::RefCell;
use std::ops::Range;

use plimsoll_base::{Oid, Result};
use plimsoll_catalog::{Mark, Meaning, ViewSource, Wording};
use plimsoll_syntax::{ast, next_token, quote_identifier};
use plimsoll_types::{Call, Category, Datum, Repr, Type, Volatility, input_volatility};

use super::Binder;
use super::scope::{Item, ItemColumn, ItemKind};
use crate::walk::NOWHERE;

#[derive(Default)]
pub(crate) struct Notes {
    pieces: Vec<(u32, Piece)>,
    keys: RefCell<Vec<Oid>>,
}

enum Piece {
    /// A dotted name.
    Name(Meaning),
    /// One token.
    Token(Meaning),
    /// What follows a relation's name, through the token at this position.
    Alias(Meaning, Option<u32>),
    /// `*`, `table.*` or the keyword TABLE, and the columns.
    Star(Vec<String>),
    /// The qualifiers before a table's name, in a reference to a column.
    Schema(usize),
}

impl Binder<'_> {
    fn note(&mut self, at: u32, piece: Piece) -> Result<()> {
        if self.defines_view() && at != NOWHERE {
            self.work.spend(8 * size_of::<Piece>())?;
            self.facts.notes.pieces.push((at, piece));
        }
        Ok(())
    }

    pub(super) fn note_relation(&mut self, table: &ast::Table<'_>) -> Result<()> {
        let name = &table.name;
        let is_it = |it: &ViewSource| it.schema.as_deref() == name.schema && it.name == name.name;
        let Some(source) = self.facts.sources.iter().position(is_it) else { return Ok(()) };
        let columns = table.alias.map_or(&[][..], |alias| alias.columns);
        let alias = Meaning::Alias {
            source,
            name: table.alias.map(|alias| alias.name.text.into()),
            columns: columns.iter().map(|column| column.text.into()).collect(),
        };
        let last = table.alias.map(|alias| columns.last().unwrap_or(&alias.name).pos);
        self.note(name.pos, Piece::Name(Meaning::Relation(source)))?;
        self.note(name.pos, Piece::Alias(alias, last))
    }

    pub(super) fn note_type(&mut self, name: &ast::Name<'_>, oid: Oid) -> Result<()> {
        self.note(name.pos, Piece::Name(Meaning::Type(oid)))
    }

    pub(super) fn note_function(
        &mut self,
        name: &ast::Name<'_>,
        extension: &str,
        oid: Oid,
    ) -> Result<()> {
        self.note_key(Some(oid));
        let meaning = Meaning::Function { name: name.name.into(), extension: extension.into() };
        self.note(name.pos, Piece::Name(meaning))
    }

    /// The name that was just noted stands for the array of this type.
    pub(super) fn note_array_type(&mut self, element: Type) {
        let array = element.array().filter(|_| self.defines_view());
        if let (Some((_, piece)), Some(array)) = (self.facts.notes.pieces.last_mut(), array) {
            *piece = Piece::Name(Meaning::Type(array.oid()));
        }
    }

    pub(super) fn note_qualifier(&mut self, table: &ast::Name<'_>) -> Result<()> {
        let items = self.levels.iter().flat_map(|level| &level.items);
        match usize::from(table.schema.is_some()) + usize::from(table.database.is_some()) {
            parts @ 1.. if items.filter(|item| item.name == table.name).count() == 1 => {
                self.note(table.pos, Piece::Schema(parts))
            }
            _ => Ok(()),
        }
    }

    /// The grouping is valid only while this primary key lasts.
    pub(super) fn note_key(&self, constraint: Option<Oid>) {
        let mut keys = self.facts.notes.keys.borrow_mut();
        let new = constraint.filter(|key| self.defines_view() && !keys.contains(key));
        keys.extend(new);
    }

    pub(super) fn note_star(
        &mut self,
        table: Option<&ast::Name<'_>>,
        columns: &[ItemColumn],
        at: u32,
    ) -> Result<()> {
        if !self.defines_view() {
            return Ok(());
        }
        let items = &self.level().items;
        let has_one =
            |item: &Item, name: &str| item.columns.iter().filter(|it| it.name == name).count() == 1;
        let mut list = Vec::new();
        for column in columns {
            let holds = |item: &&Item| {
                let is_it =
                    |it: &ItemColumn| it.name == column.name && it.value.same(&column.value);
                item.name_visible && item.columns.iter().any(is_it)
            };
            let namesakes = columns.iter().filter(|it| it.name == column.name).count();
            let is_merged = |item: &Item| {
                matches!(item.kind, ItemKind::Join)
                    && item.columns_visible
                    && namesakes == 1
                    && items
                        .iter()
                        .filter(|it| {
                            !matches!(it.kind, ItemKind::Join) && has_one(it, &column.name)
                        })
                        .count()
                        > 1
            };
            let owner = items.iter().find(holds).filter(|item| has_one(item, &column.name));
            let qualifier = match (table, owner) {
                (Some(table), _) if namesakes == 1 => Some(table.name),
                (None, _)
                    if namesakes == 1 && (items.len() == 1 || items.iter().any(is_merged)) =>
                {
                    None
                }
                (None, Some(owner)) => Some(owner.name.as_str()),
                (None, None) if namesakes == 1 => None,
                // It has no name of its own, so the star stays.
                _ => return Ok(()),
            };
            let qualifier =
                qualifier.map_or(String::new(), |it| format!("{}.", quote_identifier(it)));
            list.push(qualifier + &quote_identifier(&column.name));
        }
        self.work.spend(list.iter().map(|it| 2 * (it.len() + size_of::<String>())).sum())?;
        if list.is_empty() {
            Ok(())
        } else {
            self.note(table.map_or(at, |it| it.pos), Piece::Star(list))
        }
    }

    /// Keeps a literal of a view's that could later be read as something else: one that names a
    /// relation or a label, or depends on the session. Gives the value that was kept.
    pub(super) fn kept_literal<'c>(
        &mut self,
        call: &Call<'c>,
        ty: Type,
        text: &str,
        at: u32,
        read: &mut dyn FnMut(&mut Self) -> Result<Datum<'c>>,
    ) -> Result<Datum<'c>> {
        let is_it = |it: &(Type, String, Vec<u8>)| it.0 == ty && it.1 == text;
        let may_drift = || {
            let is_time = ty.element().unwrap_or(ty).category() == Category::DateTime;
            ty == Type::REGCLASS || is_time && input_volatility(ty, text) != Volatility::Immutable
        };
        if let Some(view) = self.view.as_ref().filter(|_| may_drift())
            && let Some((.., bytes)) = view.types.literals.iter().find(|it| is_it(it))
        {
            return literal_value(ty, bytes).copy_to(call.arena);
        }
        let value = read(self)?;
        if self.defines_view() && may_drift() {
            self.work.spend(128 + text.len() + value.bytes().len())?;
            let bytes =
                if let Datum::Int(word) = value { &word.to_le_bytes() } else { value.bytes() };
            self.facts.types.literals.push((ty, text.into(), bytes.into()));
        }
        if let Some(index) = self.facts.types.literals.iter().position(is_it) {
            self.note(at, Piece::Token(Meaning::Literal(index)))?;
        }
        Ok(value)
    }
}

/// The value of one of a view's [`literals`](plimsoll_catalog::TypeUses::literals).
pub fn literal_value(ty: Type, bytes: &[u8]) -> Datum<'_> {
    match (ty.repr(), bytes.try_into()) {
        (Repr::I32 | Repr::U32 | Repr::I64, Ok(word)) => Datum::Int(i64::from_le_bytes(word)),
        _ => Datum::Bytes(bytes),
    }
}

/// The end of the name at `at`, or of its first `parts` with their dots.
fn name_end(text: &str, at: usize, parts: usize) -> usize {
    let mut end = next_token(text, at).end;
    for part in 1.. {
        let dot = next_token(text, end);
        if &text[dot.clone()] != "." {
            break;
        } else if part == parts {
            return dot.end;
        }
        end = next_token(text, dot.end).end;
    }
    end
}

/// The last token of each item of the outermost select list. There are none if other clauses may
/// refer to the results by name.
fn item_ends(text: &str, select: &ast::Select<'_>, query: &ast::Query<'_>) -> Vec<Range<usize>> {
    if !query.order_by.is_empty()
        || !select.group_by.is_empty()
        || matches!(select.distinct, ast::Distinct::On(_))
    {
        return Vec::new();
    }
    let (mut found, mut depth, mut started, mut last) = (Vec::new(), 0, false, 0..0);
    while found.len() < select.items.len() {
        let token = next_token(text, last.end);
        let is = |word: &str| text[token.clone()].eq_ignore_ascii_case(word);
        let continues =
            ["distinct", "as", "."].iter().any(|it| text[last.clone()].eq_ignore_ascii_case(it));
        if token.is_empty() {
            return Vec::new();
        } else if depth == 0 && started && (is(",") || is("from") && !continues) {
            found.push(last);
        }
        started |= depth == 0 && is("select");
        depth += i32::from(is("(") || is("[")) - i32::from(is(")") || is("]"));
        last = token;
    }
    found
}

/// Marks where each result's name is or would be, if that can be done for all.
fn mark_results(text: &str, query: &ast::Query<'_>, marks: &mut Vec<Mark>) -> Option<()> {
    let ast::QueryBody::Select(select) = query.body else { return None };
    let (mut next, mut stars, mut aliases) = (0, Vec::new(), Vec::new());
    for (item, last) in select.items.iter().zip(item_ends(text, select, query)) {
        if let ast::ExprKind::Star(_) | ast::ExprKind::Field(_, None) = item.expr.kind {
            let at = marks.iter().position(|mark| mark.range.end == last.end)?;
            let Meaning::Columns { list, .. } = &marks[at].meaning else { return None };
            stars.push((at, next));
            next += list.len();
        } else {
            let range = if item.alias.is_some() { last } else { last.end..last.end };
            aliases.push(Mark { range, meaning: Meaning::Result(next) });
            next += 1;
        }
    }
    for (at, first) in stars {
        if let Meaning::Columns { first_result, .. } = &mut marks[at].meaning {
            *first_result = Some(first);
        }
    }
    marks.append(&mut aliases);
    Some(())
}

impl Notes {
    /// `text` is all that was parsed to give `query`.
    pub(crate) fn finish(self, text: &str, query: &ast::Query<'_>) -> Wording {
        let mut marks = Vec::new();
        for (at, piece) in self.pieces {
            let (start, token) = (at as usize, next_token(text, at as usize));
            let end = name_end(text, start, usize::MAX);
            let (range, meaning) = match piece {
                Piece::Name(meaning) => (start..end, meaning),
                Piece::Token(meaning) => (token, meaning),
                Piece::Alias(meaning, None) => (end..end, meaning),
                Piece::Alias(meaning, Some(last)) => {
                    let mut last = next_token(text, last as usize).end;
                    if matches!(&meaning, Meaning::Alias { columns, .. } if !columns.is_empty()) {
                        last = next_token(text, last).end;
                    }
                    (end..last, meaning)
                }
                Piece::Star(list) => (start..end, Meaning::Columns { list, first_result: None }),
                Piece::Schema(parts) => (start..name_end(text, start, parts), Meaning::Qualifier),
            };
            marks.push(Mark { range, meaning });
        }
        mark_results(text, query, &mut marks);
        // A piece that was bound twice is noted twice.
        marks.sort_by_key(|mark| (mark.range.start, mark.range.end));
        marks.dedup_by(|next, kept| next.range == kept.range || next.range.start < kept.range.end);
        Wording { marks, results: Vec::new(), needs: self.keys.into_inner() }
    }
}
