//! The expressions that the catalog keeps for a table: defaults, checks and index keys.

use std::sync::Arc;

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_catalog::{
    Column, ColumnId, Constraint, ConstraintKind, Index, KeySource, Relation, StoredExpr, Table,
};
use plimsoll_memory::Arena;
use plimsoll_syntax::ast;
use plimsoll_types::{Type, Volatility};

use super::{Binder, Clause, fail, relation::row_item};
use crate::{
    Check, ColumnType, Expr, ForeignKey, KeyColumns, Purpose, Slot, Source, Style, Target,
    TargetIndex, deparse::Printer, walk::NOWHERE,
};

/// Which foreign keys a statement can break.
#[derive(Clone, Copy)]
pub(crate) struct Writes {
    pub new_rows: bool,
    pub old_rows: bool,
}

impl<'a> From<&'a Column> for ColumnType<'a> {
    fn from(column: &'a Column) -> Self {
        Self { name: &column.name, ty: column.ty, typmod: column.typmod }
    }
}

fn positions(columns: &[ColumnId]) -> Vec<usize> {
    columns.iter().map(|column| column.index()).collect()
}

impl Binder<'_> {
    /// A slot for each column of `table`, dropped or not.
    pub(crate) fn row_slots(&mut self, table: &Table) -> Result<Vec<(usize, Slot)>> {
        let slot = |(position, column): (usize, &Column)| Ok((position, self.column_slot(column)?));
        table.columns.iter().enumerate().map(slot).collect()
    }

    /// Binds an expression from the catalog over a row in `slots`.
    pub(crate) fn stored_over(
        &mut self,
        stored: &StoredExpr,
        row: Option<(&Table, &[(usize, Slot)])>,
        column: Option<ColumnType<'_>>,
    ) -> Result<Expr> {
        let arena = Arena::new(self.work.planner.account);
        self.stored(|this| {
            if let Some((table, slots)) = row {
                let read =
                    slots.iter().filter(|it| stored.columns.contains(&ColumnId(it.0 as u16)));
                this.level().items.push(row_item(table, &table.name, read.copied()));
            }
            let value = this.expr(&plimsoll_syntax::parse_expr(&stored.sql, &arena)?)?;
            match column {
                Some(column) => this.assign(value, column),
                None => this.typed(value),
            }
        })
    }

    /// Binds an expression of a definition over a row in `slots`.
    pub(crate) fn definition(
        &mut self,
        expr: &ast::Expr<'_>,
        row: Option<(&Table, &[(usize, Slot)])>,
        purpose: Purpose<'_>,
    ) -> Result<Expr> {
        if let Some((table, slots)) = row {
            self.level().items.push(row_item(table, &table.name, slots.iter().copied()));
        }
        self.level().clause = match purpose {
            Purpose::Default(_) => Clause::Default,
            Purpose::Generated(_) => Clause::Generated,
            Purpose::Transform(_) => Clause::Transform,
            Purpose::Check => Clause::Check,
            Purpose::IndexKey => Clause::IndexKey,
            Purpose::IndexPredicate => Clause::IndexPredicate,
        };
        let value = self.expr(expr)?;
        let volatility = self.settled_volatility(&value)?;
        let mutable = |message| match volatility {
            Volatility::Immutable => Ok(()),
            _ => Err(Error::new(SqlState::INVALID_OBJECT_DEFINITION, message)),
        };
        match purpose {
            Purpose::Generated(_) => {
                if let Some((table, _)) = row {
                    refuse_generated(&value, table)?;
                }
                mutable("generation expression is not immutable")?;
            }
            Purpose::IndexKey => mutable("functions in index expression must be marked IMMUTABLE")?,
            Purpose::IndexPredicate => {
                mutable("functions in index predicate must be marked IMMUTABLE")?
            }
            _ => {}
        }
        match purpose {
            Purpose::Default(ColumnType { name, ty, typmod })
            | Purpose::Generated(ColumnType { name, ty, typmod }) => {
                self.assign_or(value, ty, typmod, |found| {
                    let message = format!(
                        "column \"{name}\" is of type {ty} but default expression is of type {found}"
                    );
                    fail(SqlState::DATATYPE_MISMATCH, message, NOWHERE)
                        .hint("You will need to rewrite or cast the expression.")
                })
            }
            Purpose::Transform(ColumnType { name, ty, typmod }) => {
                self.assign_or(value, ty, typmod, |_| {
                    let message = format!(
                        "result of USING clause for column \"{name}\" cannot be cast \
                         automatically to type {ty}"
                    );
                    fail(SqlState::DATATYPE_MISMATCH, message, NOWHERE)
                        .hint("You might need to add an explicit cast.")
                })
            }
            Purpose::Check => self.require(value, Type::BOOL, "CHECK"),
            Purpose::IndexPredicate => self.require(value, Type::BOOL, "WHERE"),
            Purpose::IndexKey => self.typed(value),
        }
    }

    /// The volatility of what is left of `value` once its constants are computed.
    pub(crate) fn settled_volatility(&mut self, value: &Expr) -> Result<Volatility> {
        if value.volatility() != Volatility::Stable {
            return Ok(value.volatility());
        }
        let mut folded = self.work.copy(value)?;
        let folding = crate::optimize::fold(&mut self.work, &mut folded);
        Ok(folding.map_or(Volatility::Stable, |()| folded.volatility()))
    }

    /// What a column gets when it is given no value. Generated columns are computed later.
    pub(super) fn default(&mut self, column: &Column) -> Result<Expr> {
        let inherited = self.domain_default(column)?;
        match column.default.as_ref().or(inherited.as_ref()) {
            Some(stored) if !column.generated && !column.dropped => {
                let value = self.stored_over(stored, None, Some(column.into()));
                if column.identity.is_some() { self.draw_freely(value) } else { value }
            }
            _ => Ok(Expr::null(column.ty).with_typmod(column.typmod)),
        }
    }

    /// The keys and the predicate of an index, over a row in `slots`.
    pub(super) fn index_exprs(
        &mut self,
        table: &Table,
        index: &Index,
        slots: &[(usize, Slot)],
    ) -> Result<(Vec<Expr>, Option<Expr>)> {
        let row = Some((table, slots));
        let mut keys = Vec::new();
        for key in &index.keys {
            self.work.spend(2 * size_of::<Expr>())?;
            keys.push(match &key.source {
                KeySource::Column(column) => self.column_of(slots, *column)?,
                KeySource::Expression(stored) => self.stored_over(stored, row, None)?,
            });
        }
        let predicate = index.predicate.as_ref().map(|it| self.stored_over(it, row, None));
        Ok((keys, predicate.transpose()?))
    }

    fn column_of(&self, slots: &[(usize, Slot)], column: ColumnId) -> Result<Expr> {
        let found = slots.iter().find(|it| it.0 == column.index());
        found
            .map(|it| self.work.read(it.1))
            .ok_or_else(|| Error::corrupt("an index names a dropped column"))
    }

    pub(crate) fn target(&mut self, table: &Arc<Table>, writes: Writes) -> Result<Target> {
        self.work.spend(2 * size_of::<crate::Modify>())?;
        let slots = self.row_slots(table)?;
        let row = Some((&**table, &slots[..]));
        let where_ = |test: &dyn Fn(ColumnId, &Column) -> bool| {
            table.live_columns().filter(|it| test(it.0, it.1)).map(|it| it.0.index()).collect()
        };
        let is_key = |id, _: &Column| {
            let mut keys =
                table.indexes.iter().filter(|it| it.is_plain_key()).flat_map(|it| &it.keys);
            keys.any(|key| key.column() == Some(id))
        };
        let mut target = Target {
            table: table.clone(),
            row: slots.iter().map(|it| it.1).collect(),
            generated: Vec::new(),
            not_null: where_(&|_, column| column.not_null),
            checks: Vec::new(),
            view_checks: Vec::new(),
            indexes: Vec::new(),
            indexed_columns: where_(&|id, _| table.indexes.iter().any(|index| index.reads(id))),
            key_columns: where_(&is_key),
            references: Vec::new(),
            referenced_by: Vec::new(),
        };
        for index in &table.indexes {
            target.indexes.push(self.target_index(table, index, &slots)?);
        }
        let keeps_keys =
            self.keeps_all_keys || !table.ignores_keys && self.work.planner.methods.foreign_keys;
        if writes.old_rows && keeps_keys {
            for constraint in &table.referenced_by {
                target.referenced_by.extend(self.foreign_key(table, constraint)?);
            }
        }
        if !writes.new_rows {
            return Ok(target);
        }
        for (id, column) in table.live_columns().filter(|it| it.1.generated) {
            if let Some(stored) = &column.default {
                target
                    .generated
                    .push((id.index(), self.stored_over(stored, row, Some(column.into()))?));
            }
        }
        for constraint in &table.constraints {
            if let ConstraintKind::Check(stored) = &constraint.kind {
                let condition = self.stored_over(stored, row, None)?;
                target.checks.push(Check { name: constraint.name.clone(), condition });
            }
            if keeps_keys {
                target.references.extend(self.foreign_key(table, constraint)?);
            }
        }
        target.checks.extend(self.domain_checks(table, &slots)?);
        target.checks.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(target)
    }

    fn target_index(
        &mut self,
        table: &Table,
        index: &Index,
        slots: &[(usize, Slot)],
    ) -> Result<TargetIndex> {
        self.work.spend(4 * size_of::<TargetIndex>())?;
        let (keys, predicate) = self.index_exprs(table, index, slots)?;
        let included = index.included.iter().map(|&it| self.column_of(slots, it));
        let included = included.collect::<Result<_>>()?;
        let is_read = |slot| keys.iter().chain(&predicate).any(|it| it.reads(|read| read == slot));
        let columns = slots.iter().filter(|it| is_read(it.1)).map(|it| it.0).collect();
        let mut printer = Printer::new(self.work.planner, Style::Pretty);
        printer.name_columns(table, slots.iter().copied().filter(|it| is_read(it.1)), None);
        let names = keys.iter().map(|key| printer.index_key(key)).collect::<Result<Vec<_>>>()?;
        Ok(TargetIndex { keys, included, predicate, columns, key_names: names.join(", ") })
    }

    /// Resolves a constraint of or on `own`, if it is a foreign key.
    fn foreign_key(
        &mut self,
        own: &Arc<Table>,
        constraint: &Constraint,
    ) -> Result<Option<Arc<ForeignKey>>> {
        let Some(key) = constraint.foreign_key() else { return Ok(None) };
        self.work.spend(4 * size_of::<ForeignKey>())?;
        let mut end = |oid, columns: &[ColumnId]| {
            let table = if oid == own.oid {
                own.clone()
            } else {
                self.facts.mentions.push(oid);
                match self.work.planner.schema.relation_by_oid(oid, None)? {
                    Some(Source::Stored(Relation::Table(table))) => table,
                    _ => {
                        return Err(Error::internal(format!(
                            "could not open relation with OID {oid}"
                        )));
                    }
                }
            };
            Ok(KeyColumns { table, columns: positions(columns) })
        };
        let sets =
            if key.on_delete_columns.is_empty() { &key.columns } else { &key.on_delete_columns };
        Ok(Some(Arc::new(ForeignKey {
            oid: constraint.oid,
            name: constraint.name.clone(),
            child: end(constraint.table, &key.columns)?,
            parent: end(key.parent, &key.parent_columns)?,
            match_full: key.match_full,
            on_update: key.on_update,
            on_delete: key.on_delete,
            delete_sets: positions(sets),
            timing: constraint.timing,
        })))
    }
}

/// `value` is over a row whose slots are the column positions.
fn refuse_generated(value: &Expr, table: &Table) -> Result<()> {
    let column = |expr: &Expr| table.columns.get(expr.as_slot()?.index()).filter(|it| it.generated);
    let Some(found) = value.find(&|expr| column(expr).is_some()) else { return Ok(()) };
    let name = column(found).map_or("", |column| &column.name);
    let message = format!("cannot use generated column \"{name}\" in column generation expression");
    Err(fail(SqlState::INVALID_OBJECT_DEFINITION, message, found.position)
        .detail("A generated column cannot reference another generated column."))
}
