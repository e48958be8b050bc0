//! Domains. A value of one has the type under it; its constraints are checked where a value is cast
//! to it, and where a row is written to a table that has a column of it.

use std::sync::Arc;

use plimsoll_base::{Error, Oid, Result, SqlState};
use plimsoll_catalog::{Column, ConstraintKind, StoredExpr, Table, UserType};
use plimsoll_types::{Call, Datum, Function, Type, Value, placeholder};

use super::Binder;
use super::form::hole;
use crate::{Check, Expr, Op, Slot, Spelling};

/// True, or an error. Takes a condition, the domain, and the check's name or NULL for NOT NULL.
static REQUIRE: Function =
    Function::scalar("domain_check", &[Type::BOOL, Type::OID, Type::TEXT], Type::BOOL, require)
        .lenient();

/// The first argument, once the second has been evaluated.
static CHECKED: Function =
    Function::scalar("domain", &[Type::ANY], Type::ANY, |_, args| Ok(args[0])).variadic().lenient();

/// Unlike IS NOT NULL, true of a record whose fields are NULL.
static IS_PRESENT: Function =
    Function::scalar("is_present", &[Type::ANY], Type::BOOL, |_, args| {
        Ok((!args[0].is_null()).into())
    })
    .lenient();

fn require<'a>(_: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    if args[0] != Datum::FALSE {
        return Ok(Datum::TRUE);
    }
    let (domain, name) = (placeholder(args[1].oid()), args[2].str());
    Err(match args[2] {
        Datum::Null => Error::new(
            SqlState::NOT_NULL_VIOLATION,
            format!("domain {domain} does not allow null values"),
        ),
        _ => {
            let message = format!("value for domain {domain} violates check constraint \"{name}\"");
            Error::new(SqlState::CHECK_VIOLATION, message).constraint(name)
        }
    })
}

impl Binder<'_> {
    fn domain(&self, oid: Oid) -> Result<Arc<UserType>> {
        let found = self.work.planner.schema.user_type_by_oid(oid)?;
        found.ok_or_else(|| {
            Error::new(SqlState::UNDEFINED_OBJECT, format!("type with OID {oid} does not exist"))
        })
    }

    /// A condition that holds, or fails, for the value in `slot`.
    fn obeys(&mut self, named: Oid, slot: Slot) -> Result<Expr> {
        // As in PostgreSQL, the checks do not see the domain's own collation.
        let given = self.work.read(slot);
        let slot = self.column_slot(&Column::new("value", given.ty, given.typmod))?;
        let (mut terms, mut next) = (Vec::new(), Some(named));
        let require = |condition, name| {
            let args = [
                condition,
                Expr::constant(Value::Int(named.0.into()), Type::OID),
                Expr::constant(name, Type::TEXT),
            ];
            Expr::new(Op::Call(&REQUIRE, Spelling::Plain), args, Type::BOOL)
        };
        let mut not_null = false;
        // Gathered last first: a domain's own checks come after its parent's, each in order of name.
        while let Some(oid) = next {
            let domain = self.domain(oid)?;
            let (table, mut constraints) =
                (domain.value_table(), Vec::from_iter(&domain.rules.constraints));
            constraints.sort_by_key(|it| std::cmp::Reverse(&it.name));
            for constraint in constraints {
                self.work.spend(8 * size_of::<Expr>())?;
                match &constraint.kind {
                    ConstraintKind::Check(stored) => {
                        let condition =
                            self.stored_over(stored, Some((&table, &[(0, slot)])), None)?;
                        terms.push(require(condition, Value::text(&constraint.name)));
                    }
                    _ => not_null = true,
                }
            }
            next = domain.rules.parent;
        }
        if not_null {
            let is_present = Expr::new(
                Op::Call(&IS_PRESENT, Spelling::Plain),
                [self.work.read(slot)],
                Type::BOOL,
            );
            terms.push(require(is_present, Value::Null));
        }
        terms.reverse();
        Ok(Expr::new(Op::Let(slot), [given, Expr::and(terms)], Type::BOOL))
    }

    /// `value::domain`, where the value already has the type under the domain.
    pub(super) fn cast_to_domain(&mut self, value: Expr, domain: &UserType) -> Result<Expr> {
        let (ty, typmod) = (value.ty, value.typmod);
        let slot = self.column_slot(&domain.value_table().columns[0])?;
        let args = vec![
            self.work.read(slot),
            self.obeys(domain.oid, slot)?,
            Expr::constant(Value::Int(domain.oid.0.into()), Type::OID),
        ];
        let body =
            self.form(&CHECKED, args, format!("({})::{}", hole(0), placeholder(domain.oid)), ty)?;
        Ok(Expr::new(Op::Let(slot), [value, body], ty).with_typmod(typmod))
    }

    /// What a new row of `table`, in `slots`, must pass for its columns' domains.
    pub(super) fn domain_checks(
        &mut self,
        table: &Table,
        slots: &[(usize, Slot)],
    ) -> Result<Vec<Check>> {
        let declared =
            slots.iter().filter_map(|&(at, slot)| Some((table.columns[at].domain?, slot)));
        declared
            .map(|(domain, slot)| {
                Ok(Check { name: String::new(), condition: self.obeys(domain, slot)? })
            })
            .collect()
    }

    /// The default of a column's domain.
    pub(crate) fn domain_default(&self, column: &Column) -> Result<Option<StoredExpr>> {
        Ok(column
            .domain
            .map(|oid| self.domain(oid))
            .transpose()?
            .and_then(|it| it.rules.default.clone()))
    }
}

/// The domain that `value` is a cast to.
pub(super) fn cast_domain(value: &Expr) -> Option<Oid> {
    match (&value.op, &*value.args) {
        (Op::Let(_), [_, Expr { op: Op::Call(function, _), args, .. }])
            if *function == &CHECKED =>
        {
            Some(args[2].as_const()?.datum().oid())
        }
        _ => None,
    }
}
