//! Domains and composite types.

use plimsoll_base::Result;

use super::Parser;
use crate::ast::{Constraint, Ddl, DomainChange, Ident, Name};

impl<'a> Parser<'a> {
    /// What follows `CREATE TYPE name AS`, at the parenthesis.
    pub(super) fn create_composite(&mut self, name: Name<'a>) -> Result<Ddl<'a>> {
        let attributes =
            if self.eat_phrase("( )") { &[] } else { self.paren_list(Self::column_def)? };
        Ok(Ddl::CreateComposite { name, attributes })
    }

    pub(super) fn create_domain(&mut self) -> Result<Ddl<'a>> {
        self.advance();
        let name = self.name()?;
        self.eat("as");
        Ok(Ddl::CreateDomain {
            name,
            definition: self.column_named(Ident { text: "value", pos: name.pos })?,
        })
    }

    /// What follows `ALTER DOMAIN name`, unless it could follow `ALTER TYPE name` too.
    pub(super) fn domain_change(&mut self) -> Result<Option<DomainChange<'a>>> {
        Ok(Some(if self.eat_phrase("set default") {
            DomainChange::Default(Some(self.boxed_expr()?))
        } else if self.eat_phrase("drop default") {
            DomainChange::Default(None)
        } else if self.eat_phrase("set not null") {
            DomainChange::NotNull(true)
        } else if self.eat_phrase("drop not null") {
            DomainChange::NotNull(false)
        } else if self.eat("add") {
            let constraint = self.column_constraint(Ident { text: "value", pos: self.pos() })?;
            let constraint = constraint.ok_or_else(|| self.unexpected())?;
            let not_valid = self.clause("not valid")?;
            DomainChange::Add(self.alloc(Constraint { not_valid, ..constraint })?)
        } else if self.clause("drop constraint")? {
            let (if_exists, name) = (self.if_exists(), self.ident_text()?);
            self.cascade();
            DomainChange::Drop { name, if_exists }
        } else if self.clause("validate constraint")? {
            DomainChange::Validate(self.ident_text()?)
        } else if self.eat_phrase("rename constraint") {
            let from = self.ident_text()?;
            self.expect("to")?;
            DomainChange::Rename { from, to: self.ident_text()? }
        } else {
            return Ok(None);
        }))
    }
}
