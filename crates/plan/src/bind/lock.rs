//! FOR UPDATE and its kin.
//!
//! A clause also locks the tables of the subqueries and views that it covers. One that only joins
//! and filters leaves that to the query around it, so rows which that query rejects stay unlocked.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_syntax::ast::{self, QueryBody};

use super::{Binder, Query, fail, not_allowed, scope::ItemKind, set::is_bare, syntax_error};
use crate::{LockStrength, LockWait, RowMark, logical::Step, walk::NOWHERE};

type Lock = (LockStrength, LockWait);

/// The locking clauses that apply to one query.
#[derive(Default)]
pub(super) struct Locks {
    /// From the query around it.
    pub inherited: Option<Lock>,
    /// Each with the item that it names, or for all.
    own: Vec<(Option<String>, Lock)>,
}

impl Locks {
    pub fn of(&self, item: &str) -> Option<Lock> {
        let own = self.own.iter().filter(|it| it.0.as_deref().is_none_or(|name| name == item));
        own.map(|it| it.1).chain(self.inherited).reduce(|a, b| (a.0.max(b.0), a.1.max(b.1)))
    }

    fn first(&self) -> Option<LockStrength> {
        self.own.first().map(|it| it.1).or(self.inherited).map(|lock| lock.0)
    }
}

fn not_with(strength: LockStrength, feature: &str) -> Error {
    not_allowed(format!("{} is not allowed with {feature}", strength.clause()), NOWHERE)
}

impl Binder<'_> {
    /// Notes the clauses before FROM is bound, because they decide how its tables are locked.
    pub(super) fn declare_locks(&mut self, query: &ast::Query<'_>) -> Result<()> {
        let locks = &mut self.level().locks;
        for clause in query.locking {
            let lock = (clause.strength, clause.wait);
            locks.own.extend(clause.of.is_empty().then_some((None, lock)));
            locks.own.extend(clause.of.iter().map(|name| (Some(name.name.to_owned()), lock)));
        }
        match (locks.first(), query.body) {
            (Some(strength), QueryBody::SetOperation { .. }) => {
                Err(not_with(strength, "UNION/INTERSECT/EXCEPT"))
            }
            (Some(strength), QueryBody::Values(_)) if !query.locking.is_empty() => Err(
                not_allowed(format!("{} cannot be applied to VALUES", strength.clause()), NOWHERE),
            ),
            _ => Ok(()),
        }
    }

    /// Fails if the query is locked although its rows are not rows of tables.
    pub(super) fn refuse_locks_in(&mut self, select: &ast::Select<'_>) -> Result<()> {
        let level = self.level();
        let Some(strength) = level.locks.first() else { return Ok(()) };
        let features = [
            (!matches!(select.distinct, ast::Distinct::No), "DISTINCT clause"),
            (!select.group_by.is_empty(), "GROUP BY clause"),
            (select.having.is_some(), "HAVING clause"),
            (!level.aggregates.is_empty(), "aggregate functions"),
            (!level.windows.is_empty(), "window functions"),
            (!level.set_calls.is_empty(), "set-returning functions in the target list"),
        ];
        features.iter().find(|it| it.0).map_or(Ok(()), |it| Err(not_with(strength, it.1)))
    }

    pub(super) fn lock_rows(&mut self, result: &mut Query, query: &ast::Query<'_>) -> Result<()> {
        for clause in query.locking {
            clause.of.iter().try_for_each(|name| self.check_lockable(name, clause.strength))?;
        }
        let level = self.level();
        let mut marks = Vec::new();
        for item in &mut level.items {
            match (&mut item.kind, level.locks.of(&item.name)) {
                (ItemKind::Table(scan), Some((strength, wait))) => {
                    marks.push(RowMark { scan: scan.clone(), strength, wait });
                }
                (ItemKind::Subquery(inner), _) => marks.append(inner),
                _ => {}
            }
        }
        let Some(strongest) = marks.iter().map(|mark| mark.strength).max() else { return Ok(()) };
        if is_bare(query) {
            result.marks = marks;
            return Ok(());
        }
        self.effects += 1;
        self.facts.writes.get_or_insert(match strongest {
            LockStrength::KeyShare => "SELECT FOR KEY SHARE",
            LockStrength::Share => "SELECT FOR SHARE",
            LockStrength::NoKeyUpdate => "SELECT FOR NO KEY UPDATE",
            LockStrength::Update => "SELECT FOR UPDATE",
        });
        if self.levels.len() == 1 && self.stored_depth == 0 {
            self.facts.row_locks = Some(strongest);
        }
        result.rel = std::mem::take(&mut result.rel).then(Step::Lock(marks));
        Ok(())
    }

    fn check_lockable(&mut self, name: &ast::Name<'_>, strength: LockStrength) -> Result<()> {
        let (clause, at) = (strength.clause(), name.pos);
        if name.schema.is_some() {
            return Err(syntax_error(
                format!("{clause} must specify unqualified relation names"),
                at,
            ));
        }
        let what =
            match self.level().items.iter().find(|it| it.name == name.name).map(|it| &it.kind) {
                Some(ItemKind::Table(_) | ItemKind::Subquery(_) | ItemKind::Other) => return Ok(()),
                Some(ItemKind::Join) => "a join",
                Some(ItemKind::Function { .. }) => "a function",
                Some(ItemKind::Cte) => "a WITH query",
                None => {
                    let message =
                        format!("relation \"{name}\" in {clause} clause not found in FROM clause");
                    return Err(fail(SqlState::UNDEFINED_TABLE, message, at));
                }
            };
        Err(not_allowed(format!("{clause} cannot be applied to {what}"), at))
    }
}
