//! Definitions of columns and constraints, for CREATE TABLE and ALTER TABLE.

use plimsoll_base::Result;

use super::{Parser, invalid, unimplemented};
use crate::ast::{
    ColumnDef, Constraint, ConstraintKind, ForeignKey, Ident, Identity, KeyAction, KeyConstraint,
};

const MUST_BE_DEFERRABLE: &str = "constraint declared INITIALLY DEFERRED must be DEFERRABLE";

/// The clauses that may follow a constraint, each `None` until it is given.
#[derive(Clone, Copy, Default)]
pub struct Attributes {
    deferrable: Option<bool>,
    initially_deferred: Option<bool>,
    not_valid: bool,
    no_inherit: bool,
}

impl Attributes {
    pub fn deferrable(self) -> bool {
        self.deferrable.unwrap_or(self.initially_deferred())
    }

    pub fn initially_deferred(self) -> bool {
        self.initially_deferred == Some(true)
    }

    fn contradictory(self) -> bool {
        self.initially_deferred() && !self.deferrable()
    }

    fn constraint<'a>(
        self,
        name: Option<&'a str>,
        kind: ConstraintKind<'a>,
        pos: u32,
    ) -> Constraint<'a> {
        let Self { not_valid, no_inherit, .. } = self;
        let (deferrable, initially_deferred) = (self.deferrable(), self.initially_deferred());
        Constraint { name, kind, deferrable, initially_deferred, not_valid, no_inherit, pos }
    }
}

/// One clause about when a constraint is checked.
#[derive(Clone, Copy)]
enum Timing {
    Deferrable(bool),
    InitiallyDeferred(bool),
}

impl Timing {
    fn clause(self) -> &'static str {
        match self {
            Self::Deferrable(true) => "DEFERRABLE",
            Self::Deferrable(false) => "NOT DEFERRABLE",
            Self::InitiallyDeferred(true) => "INITIALLY DEFERRED",
            Self::InitiallyDeferred(false) => "INITIALLY IMMEDIATE",
        }
    }

    /// Records the clause, and returns its value with the one that it replaces.
    fn apply(self, attributes: &mut Attributes) -> (bool, Option<bool>) {
        match self {
            Self::Deferrable(value) => (value, attributes.deferrable.replace(value)),
            Self::InitiallyDeferred(value) => (value, attributes.initially_deferred.replace(value)),
        }
    }
}

fn is_key(kind: &ConstraintKind<'_>) -> bool {
    use ConstraintKind::{ForeignKey, PrimaryKey, Unique};
    matches!(kind, PrimaryKey(_) | Unique(_) | ForeignKey(_))
}

impl<'a> Parser<'a> {
    pub(super) fn column_def(&mut self) -> Result<&'a ColumnDef<'a>> {
        let name = self.ident()?;
        self.column_named(name)
    }

    /// A column's definition, after its name.
    pub(super) fn column_named(&mut self, name: Ident<'a>) -> Result<&'a ColumnDef<'a>> {
        let type_name = self.type_name()?;
        self.refuse_any("a column with ", &["storage", "compression", "options"])?;
        let mut collation = None;
        let mut constraints = self.scratch();
        loop {
            let pos = self.pos();
            if let Some(name) = self.after_clause("collate", Self::name)? {
                if collation.replace(name).is_some() {
                    return Err(invalid("multiple COLLATE clauses not allowed", pos));
                }
            } else if let Some(constraint) = self.column_constraint(name)? {
                constraints.push(constraint)?;
            } else if let Some(timing) = self.timing()? {
                return Err(invalid(format!("misplaced {} clause", timing.clause()), pos));
            } else {
                let constraints = self.slice(&constraints)?;
                return self.alloc(ColumnDef { name, type_name, collation, constraints });
            }
        }
    }

    pub(super) fn column_constraint(
        &mut self,
        column: Ident<'a>,
    ) -> Result<Option<Constraint<'a>>> {
        let pos = self.pos();
        let name = self.after_clause("constraint", Self::ident_text)?;
        let Some(kind) = self.column_constraint_kind(column)? else {
            return if name.is_some() { Err(self.unexpected()) } else { Ok(None) };
        };
        let mut attributes = Attributes::default();
        if matches!(kind, ConstraintKind::NotNull(_) | ConstraintKind::Check(_)) {
            attributes.no_inherit = self.clause("no inherit")?;
        }
        while is_key(&kind) {
            let pos = self.pos();
            let Some(timing) = self.timing()? else { break };
            if timing.apply(&mut attributes).1.is_some() {
                let clauses = match timing {
                    Timing::Deferrable(_) => "DEFERRABLE/NOT DEFERRABLE",
                    Timing::InitiallyDeferred(_) => "INITIALLY IMMEDIATE/DEFERRED",
                };
                return Err(invalid(format!("multiple {clauses} clauses not allowed"), pos));
            }
            if attributes.contradictory() {
                return Err(invalid(MUST_BE_DEFERRABLE, pos));
            }
        }
        self.enforced()?;
        Ok(Some(attributes.constraint(name, kind, pos)))
    }

    fn column_constraint_kind(&mut self, column: Ident<'a>) -> Result<Option<ConstraintKind<'a>>> {
        Ok(Some(match self.token.key {
            "not" if matches!(self.peek().key, "deferrable" | "enforced") => return Ok(None),
            "not" => self.one_of(&[("not null", ConstraintKind::NotNull(column))])?,
            "null" => self.one_of(&[("null", ConstraintKind::Null)])?,
            "check" => self.check()?,
            "primary" | "unique" => self.key_constraint(Some(column))?,
            "references" => self.references(self.slice(&[column])?)?,
            "default" => {
                self.advance();
                ConstraintKind::Default(self.restricted_expr()?)
            }
            "generated" => self.generated()?,
            _ => return Ok(None),
        }))
    }

    fn check(&mut self) -> Result<ConstraintKind<'a>> {
        self.advance();
        self.parens(Self::expr).map(ConstraintKind::Check)
    }

    /// `GENERATED ALWAYS` (true) or `GENERATED BY DEFAULT`.
    pub(super) fn generated_always(&mut self) -> Result<bool> {
        self.expect("generated")?;
        self.one_of(&[("always", true), ("by default", false)])
    }

    fn generated(&mut self) -> Result<ConstraintKind<'a>> {
        let when_pos = self.peek().start as u32;
        let always = self.generated_always()?;
        if !self.eat_phrase("as (") {
            return self.identity(always).map(ConstraintKind::Identity);
        }
        let expr = self.expr()?;
        self.expect(")")?;
        if !always {
            let message = "for a generated column, GENERATED ALWAYS must be specified";
            return Err(invalid(message, when_pos));
        }
        Ok(ConstraintKind::Generated { expr, stored: !self.eat("virtual") && self.eat("stored") })
    }

    /// `AS IDENTITY` and its options.
    pub(super) fn identity(&mut self, always: bool) -> Result<Identity<'a>> {
        self.expect("as identity")?;
        let options = match self.at("(") {
            true => self.parens(Self::some_sequence_options)?,
            false => &[],
        };
        Ok(Identity { always, options })
    }

    pub(super) fn at_table_constraint(&self) -> bool {
        matches!(self.token.key, "constraint" | "check" | "not" | "unique" | "primary" | "foreign")
            || self.at("exclude") && matches!(self.peek().key, "(" | "using")
    }

    pub(super) fn table_constraint(&mut self) -> Result<&'a Constraint<'a>> {
        let pos = self.pos();
        let name = self.after_clause("constraint", Self::ident_text)?;
        let (kind, label) = match self.token.key {
            "check" => (self.check()?, "CHECK"),
            "primary" => (self.key_constraint(None)?, "PRIMARY KEY"),
            "unique" => (self.key_constraint(None)?, "UNIQUE"),
            "exclude" => return Err(self.unsupported("an exclusion constraint")),
            "not" => {
                self.expect("not null")?;
                (ConstraintKind::NotNull(self.ident()?), "NOT NULL")
            }
            _ => {
                self.expect("foreign key")?;
                let columns = self.key_columns()?;
                (self.references(columns)?, "FOREIGN KEY")
            }
        };
        let (attributes_pos, attributes) = (self.pos(), self.attributes()?);
        let indexed = matches!(kind, ConstraintKind::PrimaryKey(_) | ConstraintKind::Unique(_));
        let misplaced = [
            (attributes.deferrable() && !is_key(&kind), "DEFERRABLE"),
            (attributes.not_valid && indexed, "NOT VALID"),
            (attributes.no_inherit && is_key(&kind), "NO INHERIT"),
        ];
        if let Some((_, clause)) = misplaced.iter().find(|(present, _)| *present) {
            let message = format!("{label} constraints cannot be marked {clause}");
            return Err(unimplemented(message, attributes_pos));
        }
        self.alloc(attributes.constraint(name, kind, pos))
    }

    /// The clauses after a table's constraint.
    pub(super) fn attributes(&mut self) -> Result<Attributes> {
        let mut attributes = Attributes::default();
        loop {
            let pos = self.pos();
            if let Some(timing) = self.timing()? {
                let (value, before) = timing.apply(&mut attributes);
                if attributes.contradictory() {
                    return Err(invalid(MUST_BE_DEFERRABLE, pos));
                }
                if before == Some(!value) {
                    return Err(invalid("conflicting constraint properties", pos));
                }
            } else if self.clause("no inherit")? {
                attributes.no_inherit = true;
            } else if !self.enforced()? {
                if !self.clause("not valid")? {
                    return Ok(attributes);
                }
                attributes.not_valid = true;
            }
        }
    }

    fn enforced(&mut self) -> Result<bool> {
        self.refuse("not enforced", "NOT ENFORCED")?;
        Ok(self.eat("enforced"))
    }

    fn timing(&mut self) -> Result<Option<Timing>> {
        let deferrable = self.eat("deferrable");
        if deferrable || self.eat_phrase("not deferrable") {
            return Ok(Some(Timing::Deferrable(deferrable)));
        }
        let choices = [("deferred", true), ("immediate", false)];
        self.after_clause("initially", |p| p.one_of(&choices).map(Timing::InitiallyDeferred))
    }

    /// The columns of a key, which may not be temporal.
    fn key_columns(&mut self) -> Result<&'a [Ident<'a>]> {
        self.paren_list(|p| {
            if p.peek().is_name() && p.peek().key != "without" {
                p.refuse("period", "PERIOD in a foreign key")?;
            }
            let column = p.ident()?;
            p.refuse("without overlaps", "WITHOUT OVERLAPS")?;
            Ok(column)
        })
    }

    /// PRIMARY KEY or UNIQUE, on `column` or else on the table.
    fn key_constraint(&mut self, column: Option<Ident<'a>>) -> Result<ConstraintKind<'a>> {
        let primary = self.one_of(&[("primary key", true), ("unique", false)])?;
        let kind = if primary { ConstraintKind::PrimaryKey } else { ConstraintKind::Unique };
        let mut key = KeyConstraint::default();
        if column.is_none() && self.clause("using index")? {
            return Ok(kind(KeyConstraint { using_index: Some(self.ident()?), ..key }));
        }
        key.nulls_not_distinct = !primary && self.nulls_not_distinct()?;
        if let Some(column) = column {
            key.columns = self.slice(&[column])?;
        } else {
            key.columns = self.key_columns()?;
            key.include = self.after_clause("include", Self::columns)?.unwrap_or_default();
        }
        key.options = self.with_options()?;
        self.tablespace("using index tablespace")?;
        Ok(kind(key))
    }

    fn references(&mut self, columns: &'a [Ident<'a>]) -> Result<ConstraintKind<'a>> {
        self.expect("references")?;
        let table = self.name()?;
        let referenced = if self.at("(") { self.key_columns()? } else { &[] };
        if self.at_phrase("match partial") {
            return Err(unimplemented("MATCH PARTIAL not yet implemented", self.pos()));
        }
        let matches = [("full", true), ("simple", false)];
        let match_full = self.after_clause("match", |p| p.one_of(&matches))? == Some(true);
        let (mut on_update, mut on_delete, mut delete_columns) = (None, None, &[][..]);
        while self.at("on") && (on_update.is_none() || on_delete.is_none()) {
            let pos = self.advance().start as u32;
            if on_delete.is_none() && self.eat("delete") {
                let (action, columns) = self.key_action()?;
                (on_delete, delete_columns) = (Some(action), columns);
            } else if on_update.is_none() && self.eat("update") {
                let (action, columns) = self.key_action()?;
                if !columns.is_empty() {
                    let value = if action == KeyAction::SetNull { "NULL" } else { "DEFAULT" };
                    let message = format!(
                        "a column list with SET {value} is only supported for ON DELETE actions"
                    );
                    return Err(unimplemented(message, pos));
                }
                on_update = Some(action);
            } else {
                return Err(self.unexpected());
            }
        }
        Ok(ConstraintKind::ForeignKey(ForeignKey {
            columns,
            table,
            referenced,
            match_full,
            on_update: on_update.unwrap_or(KeyAction::NoAction),
            on_delete: on_delete.unwrap_or(KeyAction::NoAction),
            delete_columns,
        }))
    }

    fn key_action(&mut self) -> Result<(KeyAction, &'a [Ident<'a>])> {
        if self.eat("set") {
            let values = [("null", KeyAction::SetNull), ("default", KeyAction::SetDefault)];
            return Ok((self.one_of(&values)?, self.maybe_columns()?));
        }
        let action = self.one_of(&[
            ("no action", KeyAction::NoAction),
            ("restrict", KeyAction::Restrict),
            ("cascade", KeyAction::Cascade),
        ])?;
        Ok((action, &[]))
    }
}
