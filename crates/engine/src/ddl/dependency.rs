//! Finds and locks all that goes when something is dropped.

use plimsoll_base::hash::HashMap;
use plimsoll_base::{Oid, Result};
use plimsoll_catalog::{ColumnId, Constraint, ConstraintKind, Object, Relation, StoredExpr, Table};
use plimsoll_memory::{Arena, Charge, ChargedVec};
use plimsoll_txn::lock::LockMode;

use super::Editor;
use crate::Backend;
use crate::pg_catalog::relation_name;

/// Something that can be dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Part {
    Object(Oid),
    Column(Oid, ColumnId),
    Default(Oid, ColumnId),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Tie {
    /// It belongs to what is dropped, and goes unmentioned.
    Owned,
    /// It only refers to what is dropped, and goes only with CASCADE.
    Refers,
}

/// The state of one search. Each part is listed after all that depend on it.
pub(super) struct Doomed {
    pub(super) order: ChargedVec<Part>,
    /// For a part that needs CASCADE, what it was found to depend on.
    causes: HashMap<Part, Option<Part>>,
    charge: Charge,
}

impl Doomed {
    /// The parts that need CASCADE and why, in the order in which PostgreSQL reports them.
    pub(super) fn bystanders(&self) -> impl Iterator<Item = (Part, Part)> {
        let goes_with_table = |part: &Part| match *part {
            Part::Default(table, column) => [Part::Object(table), Part::Column(table, column)]
                .iter()
                .any(|whole| self.causes.contains_key(whole)),
            Part::Column(table, _) => self.causes.contains_key(&Part::Object(table)),
            Part::Object(_) => false,
        };
        let listed = self.order.iter().rev().filter(move |part| !goes_with_table(part));
        listed.filter_map(|part| Some((*part, self.causes[part]?)))
    }
}

fn view_reads(view: &Relation, table: Oid, column: ColumnId) -> bool {
    view.definition()
        .iter()
        .flat_map(|view| &view.sources)
        .any(|source| source.relation == table && source.used.contains(&column))
}

/// Whether a constraint of `table` is about `column`.
pub(super) fn constrains(table: &Table, constraint: &Constraint, column: ColumnId) -> bool {
    match &constraint.kind {
        ConstraintKind::NotNull(own) => *own == column,
        ConstraintKind::Check(expr) => expr.columns.contains(&column),
        ConstraintKind::Primary { index } | ConstraintKind::Unique { index } => {
            table.index(*index).is_some_and(|index| index.reads(column))
        }
        ConstraintKind::Foreign(key) => key.columns.contains(&column),
    }
}

/// The columns whose default or generation expression passes `test`.
fn computed_columns(
    table: &Table,
    test: impl Fn(&StoredExpr) -> bool,
) -> impl Iterator<Item = ColumnId> {
    let columns = table.live_columns();
    columns.filter(move |(_, it)| it.default.as_ref().is_some_and(&test)).map(|(id, _)| id)
}

/// An object, or if `number` is not 0 a table's column, as messages name it.
pub(crate) fn describe_object(backend: &Backend, oid: Oid, number: i64) -> Result<Option<String>> {
    let part = match backend.objects().table(oid)? {
        _ if number == 0 => Part::Object(oid),
        Some(table) if (1..=table.columns.len() as i64).contains(&number) => {
            Part::Column(oid, ColumnId(number as u16 - 1))
        }
        _ => return Ok(None),
    };
    super::with_editor(backend, &Arena::new(&backend.account), |it| it.describe(part)).map(Some)
}

impl Editor<'_> {
    pub(super) fn find_doomed(self, targets: &[Part]) -> Result<Doomed> {
        let account = &self.backend.account;
        let (order, charge) = (ChargedVec::new(account), Charge::new(account));
        let mut doomed = Doomed { order, causes: HashMap::default(), charge };
        for &target in targets {
            self.visit(&mut doomed, target, None)?;
        }
        Ok(doomed)
    }

    fn visit(self, doomed: &mut Doomed, part: Part, cause: Option<Part>) -> Result<()> {
        self.backend.account.check_stack()?;
        self.backend.waiter.poll()?;
        if let Some(known) = doomed.causes.get_mut(&part) {
            *known = cause.and(*known);
            return Ok(());
        }
        if !self.lock_to_drop(part)? {
            return Ok(());
        }
        doomed.charge.grow(4 * size_of::<(Part, Option<Part>)>())?;
        doomed.causes.insert(part, cause);
        for &(dependent, tie) in self.dependents(part)?.iter().rev() {
            self.visit(doomed, dependent, (tie == Tie::Refers).then_some(part))?;
        }
        doomed.order.push(part)
    }

    /// `false` if it was dropped meanwhile.
    fn lock_to_drop(self, part: Part) -> Result<bool> {
        let (Part::Object(oid) | Part::Column(oid, _) | Part::Default(oid, _)) = part;
        let relations = match self.objects.object(oid)? {
            Some(Object::Relation(Relation::Index(index))) => [Some(index.table), Some(oid)],
            Some(Object::Relation(_)) => [Some(oid), None],
            Some(Object::Constraint(it)) => {
                [Some(it.table), it.foreign_key().map(|key| key.parent)]
            }
            Some(Object::Type(_) | Object::Extension(_)) => {
                self.backend.lock_type(oid, LockMode::AccessExclusive)?;
                [None; 2]
            }
            Some(_) => return Ok(true),
            None => return Ok(false),
        };
        for relation in relations.into_iter().flatten() {
            self.lock(relation, LockMode::AccessExclusive)?;
        }
        Ok(self.objects.object(oid)?.is_some())
    }

    /// What depends directly on a part that is locked, oldest first.
    fn dependents(self, part: Part) -> Result<ChargedVec<(Part, Tie)>> {
        let mut found = ChargedVec::new(&self.backend.account);
        match part {
            Part::Default(..) => {}
            Part::Column(table, column) => self.column_dependents(table, column, &mut found)?,
            Part::Object(oid) => match self.objects.object(oid)? {
                Some(Object::Schema(_)) => {
                    let members = [
                        self.objects.relations_in(oid)?,
                        self.objects.types_in(oid)?,
                        self.extensions_in(oid)?,
                    ];
                    for &member in members.iter().flat_map(|it| it.iter()) {
                        if !matches!(self.objects.relation(member)?, Some(Relation::Index(_))) {
                            found.push((Part::Object(member), Tie::Refers))?;
                        }
                    }
                    found.sort_by_key(
                        |&(Part::Object(oid) | Part::Column(oid, _) | Part::Default(oid, _), _)| {
                            oid
                        },
                    );
                }
                Some(Object::Type(_)) => {
                    for arrays in [true, false] {
                        self.columns_of_type(oid, arrays, &mut |it| found.push((it, Tie::Refers)))?;
                    }
                    self.relation_dependents(oid, &mut found)?;
                }
                Some(Object::Constraint(constraint)) => {
                    if let Some(index) = constraint.own_index() {
                        found.push((Part::Object(index), Tie::Owned))?;
                    }
                    self.relation_dependents(oid, &mut found)?;
                }
                _ => self.relation_dependents(oid, &mut found)?,
            },
        }
        Ok(found)
    }

    fn relation_dependents(self, oid: Oid, found: &mut ChargedVec<(Part, Tie)>) -> Result<()> {
        for &other in self.objects.dependents(oid)?.iter() {
            let is_owned = match self.objects.object(other)? {
                Some(Object::Relation(it)) if it.definition().is_some() => false,
                Some(Object::Relation(Relation::Table(table))) => {
                    for id in computed_columns(&table, |expr| expr.relations.contains(&oid)) {
                        let is_generated = table.column(id).generated;
                        let part = if is_generated { Part::Column } else { Part::Default };
                        found.push((part(other, id), Tie::Refers))?;
                    }
                    continue;
                }
                Some(Object::Relation(Relation::Index(index))) => index.table == oid,
                Some(Object::Relation(Relation::Sequence(_))) => true,
                Some(Object::Constraint(constraint)) => constraint.table == oid,
                _ => false,
            };
            found.push((Part::Object(other), if is_owned { Tie::Owned } else { Tie::Refers }))?;
        }
        Ok(())
    }

    fn column_dependents(
        self,
        oid: Oid,
        column: ColumnId,
        found: &mut ChargedVec<(Part, Tie)>,
    ) -> Result<()> {
        let table = self.table(oid)?;
        for generated in computed_columns(&table, |expr| expr.columns.contains(&column)) {
            found.push((Part::Column(oid, generated), Tie::Refers))?;
        }
        for &other in self.objects.dependents(oid)?.iter() {
            let tie = match self.objects.object(other)? {
                Some(Object::Relation(Relation::Index(it)))
                    if it.table == oid && it.reads(column) =>
                {
                    Tie::Owned
                }
                Some(Object::Relation(Relation::Sequence(it)))
                    if it.owned_by.is_some_and(|owner| owner.column == column) =>
                {
                    Tie::Owned
                }
                Some(Object::Relation(it)) if view_reads(&it, oid, column) => Tie::Refers,
                Some(Object::Constraint(it))
                    if it.table == oid && constrains(&table, &it, column) =>
                {
                    Tie::Owned
                }
                Some(Object::Constraint(it))
                    if it.foreign_key().is_some_and(|key| {
                        key.parent == oid && key.parent_columns.contains(&column)
                    }) =>
                {
                    Tie::Refers
                }
                _ => continue,
            };
            found.push((Part::Object(other), tie))?;
        }
        Ok(())
    }

    /// The oldest view that reads a column.
    pub(super) fn view_reading(self, table: Oid, column: ColumnId) -> Result<Option<Oid>> {
        for &other in self.objects.dependents(table)?.iter() {
            if let Some(view) = self.objects.relation(other)?
                && view_reads(&view, table, column)
            {
                return Ok(Some(other));
            }
        }
        Ok(None)
    }

    /// A part as messages name it: `column a of table t`.
    pub(super) fn describe(self, part: Part) -> Result<String> {
        Ok(match part {
            Part::Default(table, column) => {
                format!("default value for {}", self.describe(Part::Column(table, column))?)
            }
            Part::Column(table, column) => {
                let whole = self.describe(Part::Object(table))?;
                format!("column {} of {whole}", self.table(table)?.column(column).name)
            }
            Part::Object(oid) => match self.objects.object(oid)? {
                Some(Object::Relation(it)) => {
                    format!("{} {}", it.noun(), relation_name(self.backend, &it)?)
                }
                Some(Object::Constraint(it)) => {
                    format!("constraint {} on {}", it.name, self.describe(Part::Object(it.table))?)
                }
                Some(Object::Extension(it)) => format!("extension {}", it.name),
                Some(Object::Schema(it)) => format!("schema {}", it.name),
                Some(Object::Type(_)) => {
                    format!("type {}", self.backend.type_name(oid)?.unwrap_or_default())
                }
                _ => format!("object {oid}"),
            },
        })
    }
}
