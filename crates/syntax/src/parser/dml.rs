//! INSERT, UPDATE, DELETE and MERGE.

use plimsoll_base::Result;

use super::{Parser, invalid};
use crate::ast::{
    Alias, Assignment, ConflictAction, ConflictTarget, Delete, Expr, Ident, Insert, Merge,
    MergeAction, MergeClause, MergeMatch, OnConflict, Overriding, Returning, Statement, Table,
    TargetColumn, Update, With,
};

impl<'a> Parser<'a> {
    /// A query or a statement that changes rows.
    pub(super) fn plannable(&mut self) -> Result<Statement<'a>> {
        let with = self.with()?;
        match self.token.key {
            "insert" => self.insert(with).map(Statement::Insert),
            "update" => self.update(with).map(Statement::Update),
            "delete" => self.delete(with).map(Statement::Delete),
            "merge" => self.merge(with).map(Statement::Merge),
            _ => self.query_after(with).map(Statement::Query),
        }
    }

    fn insert(&mut self, with: Option<&'a With<'a>>) -> Result<&'a Insert<'a>> {
        self.expect("insert into")?;
        let name = self.name()?;
        let alias = self.after_clause("as", Self::ident)?.map(|name| Alias { name, columns: &[] });
        let has_columns = self.at("(") && {
            let next = self.peek();
            next.is_name() && !(next.key == "values" && self.after(next).key == "(")
        };
        let columns = if has_columns { self.paren_list(Self::target_column)? } else { &[] };
        let overriding = self.overriding()?;
        let defaults = !has_columns && overriding.is_none() && self.clause("default values")?;
        let source = if defaults { None } else { Some(self.query()?) };
        let (on_conflict, returning) = (self.on_conflict()?, self.returning()?);
        let table = Table { name, alias, sample: None };
        self.alloc(Insert { with, table, columns, overriding, source, on_conflict, returning })
    }

    fn target_column(&mut self) -> Result<TargetColumn<'a>> {
        let name = self.ident()?;
        let field = self.after_clause(".", Self::label)?.map(|f| self.alloc(f)).transpose()?;
        let subscripts = self.subscripts()?;
        self.refuse(".", "assigning to a field of a field or of an element")?;
        Ok(TargetColumn { name, field, subscripts })
    }

    fn overriding(&mut self) -> Result<Option<Overriding>> {
        let kinds =
            [("system value", Overriding::SystemValue), ("user value", Overriding::UserValue)];
        self.after_clause("overriding", |p| p.one_of(&kinds))
    }

    fn on_conflict(&mut self) -> Result<Option<&'a OnConflict<'a>>> {
        let pos = self.pos();
        self.after_clause("on conflict", |p| {
            let target = if p.at("(") {
                let (pos, keys) = (p.pos(), p.paren_list(Self::index_key)?);
                ConflictTarget::Keys {
                    keys,
                    predicate: p.after_clause("where", Self::boxed_expr)?,
                    pos,
                }
            } else {
                let constraint = p.after_clause("on constraint", Self::ident)?;
                constraint.map_or(ConflictTarget::Any, ConflictTarget::Constraint)
            };
            p.expect("do")?;
            let action = if p.eat("nothing") {
                ConflictAction::Nothing
            } else {
                p.expect("update")?;
                let assignments = p.assignments()?;
                ConflictAction::Update {
                    assignments,
                    filter: p.after_clause("where", Self::boxed_expr)?,
                }
            };
            p.alloc(OnConflict { target, action, pos })
        })
    }

    fn returning(&mut self) -> Result<Option<&'a Returning<'a>>> {
        self.after_clause("returning", |p| {
            let (mut old, mut new) = (None, None);
            if p.eat("with") {
                p.paren_list(|p| {
                    let pos = p.pos();
                    let side = p.one_of(&[("old as", "OLD"), ("new as", "NEW")])?;
                    let alias = if side == "OLD" { &mut old } else { &mut new };
                    match alias.replace(p.ident()?) {
                        Some(_) => {
                            Err(invalid(format!("{side} cannot be specified multiple times"), pos))
                        }
                        None => Ok(()),
                    }
                })?;
            }
            let items = p.list(Self::select_item)?;
            p.alloc(Returning { items, old, new })
        })
    }

    /// The table of an UPDATE, DELETE or MERGE. SET is never taken for its alias.
    fn target_table(&mut self) -> Result<Table<'a>> {
        let name = self.relation()?;
        let aliased = self.eat("as") || self.token.is_name() && !self.at("set");
        let alias = if aliased { Some(Alias { name: self.ident()?, columns: &[] }) } else { None };
        Ok(Table { name, alias, sample: None })
    }

    fn assignments(&mut self) -> Result<&'a [Assignment<'a>]> {
        self.expect("set")?;
        self.list(|p| {
            Ok(if p.at("(") {
                Assignment::Columns(p.paren_list(Self::target_column)?, p.expr_after("=")?)
            } else {
                Assignment::Column(p.target_column()?, p.expr_after("=")?)
            })
        })
    }

    fn filter_or_cursor(&mut self) -> Result<(Option<&'a Expr<'a>>, Option<Ident<'a>>)> {
        if self.eat_phrase("where current of") {
            return Ok((None, Some(self.ident()?)));
        }
        Ok((self.after_clause("where", Self::boxed_expr)?, None))
    }

    fn update(&mut self, with: Option<&'a With<'a>>) -> Result<&'a Update<'a>> {
        self.advance();
        let (table, assignments) = (self.target_table()?, self.assignments()?);
        let from = self.list_after("from", Self::joined_source)?;
        let ((filter, current_of), returning) = (self.filter_or_cursor()?, self.returning()?);
        self.alloc(Update { with, table, assignments, from, filter, current_of, returning })
    }

    fn delete(&mut self, with: Option<&'a With<'a>>) -> Result<&'a Delete<'a>> {
        self.expect("delete from")?;
        let (table, using) = (self.target_table()?, self.list_after("using", Self::joined_source)?);
        let ((filter, current_of), returning) = (self.filter_or_cursor()?, self.returning()?);
        self.alloc(Delete { with, table, using, filter, current_of, returning })
    }

    fn merge(&mut self, with: Option<&'a With<'a>>) -> Result<&'a Merge<'a>> {
        self.expect("merge into")?;
        let table = self.target_table()?;
        self.expect("using")?;
        let (source, on) = (self.joined_source()?, self.expr_after("on")?);
        let clauses = self.repeat(|p| p.after_clause("when", Self::merge_clause))?;
        if clauses.is_empty() {
            return Err(self.unexpected());
        }
        let returning = self.returning()?;
        self.alloc(Merge { with, table, source, on, clauses, returning })
    }

    fn merge_clause(&mut self) -> Result<MergeClause<'a>> {
        let when = if self.eat("matched") {
            MergeMatch::Matched
        } else {
            self.expect("not matched")?;
            let sides = [
                ("source", MergeMatch::NotMatchedBySource),
                ("target", MergeMatch::NotMatchedByTarget),
            ];
            self.after_clause("by", |p| p.one_of(&sides))?.unwrap_or(MergeMatch::NotMatchedByTarget)
        };
        let condition = self.after_clause("and", Self::boxed_expr)?;
        self.expect("then")?;
        let action = if self.clause("do nothing")? {
            MergeAction::Nothing
        } else if when == MergeMatch::NotMatchedByTarget {
            self.merge_insert()?
        } else if self.eat("delete") {
            MergeAction::Delete
        } else {
            self.expect("update")?;
            MergeAction::Update(self.assignments()?)
        };
        Ok(MergeClause { when, condition, action })
    }

    fn merge_insert(&mut self) -> Result<MergeAction<'a>> {
        self.expect("insert")?;
        if self.clause("default values")? {
            return Ok(MergeAction::Insert { columns: &[], overriding: None, values: &[] });
        }
        let columns = if self.at("(") { self.paren_list(Self::target_column)? } else { &[] };
        let overriding = self.overriding()?;
        self.expect("values")?;
        Ok(MergeAction::Insert { columns, overriding, values: self.parens(Self::exprs)? })
    }
}
