//! ON CONFLICT.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_catalog::Rights;
use plimsoll_syntax::ast::{self, ConflictAction, ConflictTarget};

use super::{
    Binder, Clause, fail, relation::row_item, scope::Sight, start_of, syntax_error,
    written::Written,
};
use crate::{
    ConflictUpdate, Expr, LockStrength, OnConflict, Target,
    optimize::{fold, implies},
};

impl Binder<'_> {
    pub(super) fn on_conflict(
        &mut self,
        clause: &ast::OnConflict<'_>,
        target: &Target,
        written: &Written,
    ) -> Result<Box<OnConflict>> {
        let (table, alias) = (&target.table, &written.alias);
        let arbiters = match clause.target {
            ConflictTarget::Any if matches!(clause.action, ConflictAction::Nothing) => {
                let enforces =
                    |&at: &usize| table.indexes[at].unique && table.indexes[at].is_ready();
                (0..table.indexes.len()).filter(enforces).collect()
            }
            ConflictTarget::Any => {
                let message =
                    "ON CONFLICT DO UPDATE requires inference specification or constraint name";
                return Err(syntax_error(message, clause.pos)
                    .hint("For example, ON CONFLICT (column_name)."));
            }
            ConflictTarget::Constraint(name) => {
                // REINDEX CONCURRENTLY's copy must arbitrate too, or two inserts could deadlock.
                let named = named_arbiter(target, &name)?;
                let own = &table.indexes[named];
                for column in own.keys.iter().filter_map(|key| key.column()) {
                    self.need_to_write(written, Rights::SELECT, &[column.index()]);
                }
                let is_twin = |&at: &usize| {
                    let it = &table.indexes[at];
                    at == named
                        || (it.unique
                            && it.is_ready()
                            && (&it.keys, &it.predicate) == (&own.keys, &own.predicate)
                            && (it.timing, it.nulls_not_distinct)
                                == (own.timing, own.nulls_not_distinct))
                };
                (0..table.indexes.len()).filter(is_twin).collect()
            }
            ConflictTarget::Keys { keys, predicate, .. } => {
                let row = row_item(table, alias, target.row.iter().copied().enumerate());
                let item = self.as_named(written, row)?;
                self.level().items.push(item);
                let arbiters = self.infer_arbiters(target, keys, predicate)?;
                self.level().items.clear();
                arbiters
            }
        };
        if let Some(index) =
            arbiters.iter().map(|&at| &table.indexes[at]).find(|it| it.timing.is_deferrable())
        {
            let message = "ON CONFLICT does not support deferrable unique constraints/exclusion \
                           constraints as arbiters";
            let error = Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message);
            return Err(error.table(&table.schema_name, &table.name).constraint(&index.name));
        }
        let ConflictAction::Update { assignments, filter } = clause.action else {
            return Ok(Box::new(OnConflict { arbiters, update: None }));
        };
        let (existing, item) = self.table_item(table, alias)?;
        let excluded = self.row_slots(table)?;
        for row in [item, row_item(table, "excluded", excluded.iter().copied())] {
            let item = self.as_named(written, row)?;
            self.level().items.push(item);
        }
        let set = self.set_list(written, &existing, assignments)?;
        let condition = self.where_clause(filter)?;
        self.set_sight(1, Sight::Never);
        let strength = match set.iter().any(|it| target.key_columns.contains(&it.0)) {
            true => LockStrength::Update,
            false => LockStrength::NoKeyUpdate,
        };
        let update = Some(ConflictUpdate { existing, excluded, condition, set, strength });
        Ok(Box::new(OnConflict { arbiters, update }))
    }

    /// The unique indexes with exactly these keys, whose predicates follow from `predicate`.
    fn infer_arbiters(
        &mut self,
        target: &Target,
        keys: &[ast::IndexKey<'_>],
        predicate: Option<&ast::Expr<'_>>,
    ) -> Result<Vec<usize>> {
        let mut wanted = Vec::new();
        for key in keys {
            let order =
                key.descending.map(|_| "ASC/DESC").or(key.nulls_first.map(|_| "NULLS FIRST/LAST"));
            if let Some(order) = order {
                let message = format!("{order} is not allowed in ON CONFLICT clause");
                return Err(fail(SqlState::INVALID_COLUMN_REFERENCE, message, start_of(&key.expr)));
            }
            wanted.push(self.within(Clause::IndexKey, |this| this.expr(&key.expr))?);
        }
        let mut given = self.within(Clause::IndexPredicate, |this| {
            predicate.map_or(Ok(Expr::boolean(true)), |it| this.condition(it, "WHERE"))
        })?;
        fold(&mut self.work, &mut given)?;
        let covers = |a: &[Expr], b: &[Expr]| a.iter().all(|a| b.iter().any(|b| a.same(b)));
        let mut arbiters = Vec::new();
        for (position, (index, bound)) in
            target.table.indexes.iter().zip(&target.indexes).enumerate()
        {
            if index.unique
                && index.is_ready()
                && covers(&wanted, &bound.keys)
                && covers(&bound.keys, &wanted)
            {
                let mut needed = bound.predicate.clone().unwrap_or_else(|| Expr::boolean(true));
                fold(&mut self.work, &mut needed)?;
                arbiters.extend(implies(&given.terms(), &needed).then_some(position));
            }
        }
        if !arbiters.iter().any(|&at| target.table.indexes[at].is_valid()) {
            let message =
                "there is no unique or exclusion constraint matching the ON CONFLICT specification";
            return Err(Error::new(SqlState::INVALID_COLUMN_REFERENCE, message));
        }
        Ok(arbiters)
    }
}

fn named_arbiter(target: &Target, name: &str) -> Result<usize> {
    let table = &target.table;
    let constraint = table.find_constraint(name).ok_or_else(|| {
        let message = format!("constraint \"{name}\" for table \"{}\" does not exist", table.name);
        Error::new(SqlState::UNDEFINED_OBJECT, message)
    })?;
    table.indexes.iter().position(|index| Some(index.oid) == constraint.own_index()).ok_or_else(
        || {
            let message = "constraint in ON CONFLICT clause has no associated index";
            Error::new(SqlState::WRONG_OBJECT_TYPE, message)
        },
    )
}
