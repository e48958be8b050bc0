//! CREATE DOMAIN and ALTER DOMAIN, and columns that are declared with a domain.

use plimsoll_base::{Error, Oid, Result, SqlState};
use plimsoll_catalog::{
    Column, ColumnId, Constraint, ConstraintKind, DomainRules, StoredExpr, Table, Timing, UserType,
};
use plimsoll_plan::Purpose;
use plimsoll_syntax::ast::{self, ColumnDef, DomainChange, Name, TypeName};
use plimsoll_syntax::quote_identifier;
use plimsoll_txn::lock::LockMode;
use plimsoll_types::{Shape, placeholder};

use super::column::column_type;
use super::dependency::Part;
use super::{Editor, naming, options};
use crate::pg_catalog::unplaced;

fn position(domain: &UserType, name: &str) -> Result<usize> {
    domain.rules.constraints.iter().position(|it| it.name == name).ok_or_else(|| {
        error!(
            UNDEFINED_OBJECT,
            "constraint \"{name}\" of domain \"{}\" does not exist", domain.name
        )
    })
}

fn check_unused(domain: &UserType, name: &str) -> Result<()> {
    match position(domain, name) {
        Ok(_) => Err(error!(
            DUPLICATE_OBJECT,
            "constraint \"{name}\" for domain \"{}\" already exists", domain.name
        )),
        Err(_) => Ok(()),
    }
}

impl Editor<'_> {
    pub(super) fn create_domain(self, name: &Name<'_>, definition: &ColumnDef<'_>) -> Result<()> {
        let (ty, typmod) = self.planner.type_name(&definition.type_name)?;
        if ty.is_pseudo() {
            let (name, at) = (definition.type_name.name, definition.type_name.name.pos);
            return Err(error!(
                DATATYPE_MISMATCH,
                "\"{name}\" is not a valid base type for a domain"
            )
            .at(at));
        }
        super::column::check_column_type(name.name, ty)?;
        let mut new = self.new_type(name, Shape::Domain(ty, typmod))?;
        if let Some(parent) = self.planner.domain(&definition.type_name)? {
            new.rules = DomainRules {
                parent: Some(parent.oid),
                constraints: Vec::new(),
                ..parent.rules.clone()
            };
        }
        if definition.collation.is_some() {
            new.rules.collation = Some(options::collation(definition.collation.as_ref(), ty)?);
        }
        let mut has_default = false;
        for clause in definition.constraints {
            match &clause.kind {
                ast::ConstraintKind::Default(_) if std::mem::replace(&mut has_default, true) => {
                    return Err(error!(SYNTAX_ERROR, "multiple default expressions").at(clause.pos));
                }
                ast::ConstraintKind::Default(expr) => {
                    self.set_domain_default(&mut new, Some(expr))?
                }
                ast::ConstraintKind::Null => {}
                _ => self.constrain_domain(&mut new, clause)?,
            }
        }
        self.objects.save(new)
    }

    fn set_domain_default(self, domain: &mut UserType, expr: Option<&ast::Expr<'_>>) -> Result<()> {
        let table = domain.value_table();
        let purpose = Purpose::Default(plimsoll_plan::ColumnType {
            name: &domain.name,
            ..column_type(&table.columns[0])
        });
        let bound = expr.map(|expr| self.planner.row_expr(expr, None, purpose)).transpose()?;
        domain.rules.default = bound.map(|it| it.stored);
        domain.rules.default.iter().try_for_each(|expr| self.lock_mentions(&table, expr))
    }

    fn constrain_domain(self, domain: &mut UserType, clause: &ast::Constraint<'_>) -> Result<()> {
        let impossible = |what: &str| {
            Err(error!(SYNTAX_ERROR, "{what} constraints not possible for domains").at(clause.pos))
        };
        let kind = match &clause.kind {
            ast::ConstraintKind::NotNull(_) => ConstraintKind::NotNull(ColumnId(0)),
            ast::ConstraintKind::Check(expr) => {
                let table = domain.value_table();
                let stored = self
                    .planner
                    .row_expr(expr, Some(&table), Purpose::Check)
                    .map_err(unplaced)?
                    .stored;
                self.lock_mentions(&table, &stored)?;
                ConstraintKind::Check(stored)
            }
            ast::ConstraintKind::Unique(_) => return impossible("unique"),
            ast::ConstraintKind::PrimaryKey(_) => return impossible("primary key"),
            ast::ConstraintKind::ForeignKey(_) => return impossible("foreign key"),
            _ => return Err(Error::unsupported("this clause on a domain").at(clause.pos)),
        };
        self.add_domain_constraint(domain, clause.name, kind, !clause.not_valid)
    }

    fn add_domain_constraint(
        self,
        domain: &mut UserType,
        name: Option<&str>,
        kind: ConstraintKind,
        validated: bool,
    ) -> Result<()> {
        let label = match kind {
            ConstraintKind::Check(_) => "check",
            _ if domain.rules.not_null().is_some() => return Ok(()),
            _ => "not_null",
        };
        let name = match name {
            Some(name) => check_unused(domain, name).map(|()| name.into())?,
            None => naming::choose(&domain.name, "", label, |name| {
                Ok(position(domain, name).is_ok()
                    || self.objects.has_constraint(domain.schema, name)?)
            })?,
        };
        let (oid, schema, table) = (self.backend.access.next_oid()?, domain.schema, Oid::NONE);
        let timing = Timing::NotDeferrable;
        domain.rules.constraints.push(Constraint {
            oid,
            schema,
            table,
            name,
            kind,
            timing,
            validated,
        });
        Ok(())
    }

    /// A domain's definition, to be changed and saved.
    pub(super) fn domain_to_change(self, name: &Name<'_>) -> Result<UserType> {
        match self.type_to_change(name)? {
            domain if domain.is_domain() => Ok(domain),
            other => Err(error!(WRONG_OBJECT_TYPE, "{} is not a domain", placeholder(other.oid))),
        }
    }

    pub(super) fn alter_domain(self, name: &Name<'_>, change: DomainChange<'_>) -> Result<()> {
        let mut domain = self.domain_to_change(name)?;
        let is_stricter = match change {
            DomainChange::Add(clause) => !clause.not_valid,
            other => matches!(other, DomainChange::NotNull(true) | DomainChange::Validate(_)),
        };
        match change {
            DomainChange::Default(expr) => self.set_domain_default(&mut domain, expr)?,
            DomainChange::NotNull(true) => self.add_domain_constraint(
                &mut domain,
                None,
                ConstraintKind::NotNull(ColumnId(0)),
                true,
            )?,
            DomainChange::NotNull(false) => {
                domain.rules.constraints.retain(|it| matches!(it.kind, ConstraintKind::Check(_)))
            }
            DomainChange::Add(clause) => self.constrain_domain(&mut domain, clause)?,
            DomainChange::Drop { name, if_exists } => match position(&domain, name) {
                Ok(at) => _ = domain.rules.constraints.remove(at),
                Err(missing) => return self.skip_if(if_exists, missing),
            },
            DomainChange::Validate(name) => {
                let at = position(&domain, name)?;
                domain.rules.constraints[at].validated = true;
            }
            DomainChange::Rename { from, to } => {
                let at = position(&domain, from)?;
                check_unused(&domain, to)?;
                domain.rules.constraints[at].name = to.into();
            }
        }
        if !is_stricter {
            return self.objects.save(domain);
        }
        // Old rows need not pass the constraints that are still NOT VALID.
        let mut trial = domain.clone();
        trial.rules.constraints.retain(|it| it.validated);
        self.objects.save(trial)?;
        self.verify_uses(domain.oid)?;
        self.objects.save(domain)
    }

    /// Checks every column of a domain, or of one made from it, and keeps writers out.
    fn verify_uses(self, domain: Oid) -> Result<()> {
        self.backend.account.check_stack()?;
        for &other in self.objects.dependents(domain)?.iter() {
            if self.objects.user_type(other)?.is_some_and(|it| it.rules.parent == Some(domain)) {
                self.verify_uses(other)?;
            }
        }
        let mut verify = |part| {
            let Part::Column(oid, id) = part else { return Ok(()) };
            self.lock(oid, LockMode::Share)?;
            let Some(table) = self.objects.table(oid)? else { return Ok(()) };
            self.verify_domain(&table, id).map_err(|error| {
                let what = match error.state {
                    SqlState::CHECK_VIOLATION => "values that violate the new constraint",
                    SqlState::NOT_NULL_VIOLATION => "null values",
                    _ => return error,
                };
                let (column, name) = (&table.column(id).name, &table.name);
                let message = format!("column \"{column}\" of table \"{name}\" contains {what}");
                Error::new(error.state, message).table(&table.schema_name, name).column(column)
            })
        };
        self.columns_of_type(domain, false, &mut verify)
    }

    /// Gives a column the domain that its type's name stands for, or none.
    pub(super) fn with_domain(self, column: Column, name: &TypeName<'_>) -> Result<Column> {
        let Some(domain) = self.planner.domain(name)? else {
            return Ok(Column { domain: None, ..column });
        };
        let collation = domain
            .rules
            .collation
            .filter(|_| column.collation == Oid::NONE)
            .unwrap_or(column.collation);
        Ok(Column { domain: Some(domain.oid), collation, ..column })
    }

    /// A column's default, or else its domain's.
    pub(super) fn default_of(self, column: &Column) -> Result<Option<StoredExpr>> {
        let domain = column.domain.map(|oid| self.objects.user_type(oid)).transpose()?.flatten();
        Ok(column.default.clone().or_else(|| domain?.rules.default.clone()))
    }

    /// Checks a column's values against its domain, if it has one.
    pub(super) fn verify_domain(self, table: &Table, id: ColumnId) -> Result<()> {
        let column = table.column(id);
        let Some(domain) = column.domain else { return Ok(()) };
        let sql =
            format!("num_nulls({}::pg_stored.\"{domain}\") >= 0", quote_identifier(&column.name));
        self.verify_check(table, "", &StoredExpr { sql, columns: vec![id], relations: Vec::new() })
    }
}
