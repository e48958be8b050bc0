//! CREATE DATABASE ... TEMPLATE: a copy of every definition under new ids, and of every row.
//!
//! No other session is in the template, so nothing in it changes meanwhile.

use std::sync::Arc;

use plimsoll_base::hash::HashMap;
use plimsoll_base::{Error, Oid, Result};
use plimsoll_catalog::{Object, Relation, Table};
use plimsoll_memory::{Charge, ChargedVec};
use plimsoll_txn::lock::LockMode;

use super::Editor;
use super::unlogged::persistence_of;

/// The new id for each of the template's.
struct Successors {
    map: HashMap<Oid, Oid>,
    charge: Charge,
}

impl Successors {
    fn add(&mut self, old: Oid, new: Oid) -> Result<()> {
        self.charge.grow(4 * size_of::<(Oid, Oid)>())?;
        self.map.insert(old, new);
        Ok(())
    }

    fn of(&self, oid: Oid) -> Oid {
        self.map.get(&oid).copied().unwrap_or(oid)
    }
}

impl Editor<'_> {
    pub(super) fn copy_database(self, template: Oid, copy: Oid) -> Result<()> {
        let account = &self.backend.account;
        let mut new = Successors { map: HashMap::default(), charge: Charge::new(account) };
        new.add(template, copy)?;
        let members = self.members(template)?;
        for &oid in members.iter() {
            self.number(&self.member(oid)?, &mut new)?;
        }
        // An index is built from its table's copy, so those come first.
        for indexes in [false, true] {
            for &oid in members.iter() {
                let old = self.member(oid)?;
                if matches!(old, Object::Relation(Relation::Index(_))) == indexes {
                    self.copy_object(&old, &new)?;
                }
            }
        }
        Ok(())
    }

    /// All that a database holds, oldest first.
    fn members(self, database: Oid) -> Result<ChargedVec<Oid>> {
        let mut members = ChargedVec::new(&self.backend.account);
        for &schema in self.objects.schemas_in(database)?.iter() {
            if self.backend.is_temporary(schema)? {
                continue;
            }
            members.push(schema)?;
            members.extend_from_slice(&self.objects.types_in(schema)?)?;
            for &oid in self.objects.relations_in(schema)?.iter() {
                members.push(oid)?;
                if let Some(table) = self.objects.table(oid)? {
                    table.constraints.iter().try_for_each(|it| members.push(it.oid))?;
                }
            }
        }
        members.extend_from_slice(&self.objects.extensions_in(database)?)?;
        members.sort_unstable();
        Ok(members)
    }

    fn member(self, oid: Oid) -> Result<Object> {
        self.backend.waiter.poll()?;
        self.objects
            .object(oid)?
            .ok_or_else(|| Error::internal(format!("object {oid} has left the template")))
    }

    /// Chooses the ids of an object and its parts.
    fn number(self, object: &Object, new: &mut Successors) -> Result<()> {
        let (oid, next) = (object.oid(), || self.backend.access.next_oid());
        let (followers, parts): (u32, Vec<_>) = match object {
            // Stored records hold the ids of their fields' types.
            Object::Type(it) if it.shape.attributes().iter().any(|it| it.ty.is_user()) => {
                return Err(Error::unsupported(format_args!(
                    "copying the type \"{}\" from a template",
                    it.name
                )));
            }
            Object::Type(it) => {
                let labels = it.shape.labels().iter().map(|label| label.oid);
                (2, labels.chain(it.rules.constraints.iter().map(|it| it.oid)).collect())
            }
            Object::Relation(it) if let Some(columns) = it.columns() => {
                (2, columns.iter().map(|it| it.default_oid).filter(|&it| it != Oid::NONE).collect())
            }
            _ => return new.add(oid, next()?),
        };
        let first = self.objects.next_relation_oid()?;
        (0..=followers).try_for_each(|step| new.add(Oid(oid.0 + step), Oid(first.0 + step)))?;
        parts.into_iter().try_for_each(|part| new.add(part, next()?))
    }

    fn copy_object(self, old: &Object, new: &Successors) -> Result<()> {
        let mut copy = old.clone();
        copy.renumber(&|oid| new.of(oid));
        let (from, to, access) = (old.oid(), copy.oid(), &self.backend.access);
        if copy.dependencies().iter().any(|oid| new.map.contains_key(oid)) {
            return Err(Error::unsupported(format_args!(
                "copying \"{}\" from a template",
                old.name()
            )));
        }
        self.objects.each_comment(Some(from), |_, column, text| {
            self.objects.set_comment(to, column, str::from_utf8(text).ok())
        })?;
        match (old, &mut copy) {
            (Object::Relation(Relation::Table(old)), Object::Relation(Relation::Table(copy))) => {
                self.copy_rows(old, Arc::make_mut(copy))?;
            }
            (_, Object::Relation(Relation::Sequence(it))) => {
                let (value, called) = access.read_value(it.file)?;
                Arc::make_mut(it).file = self.create_counter(value, it.file.is_logged())?;
                access.set_value(it.file, value, called)?;
            }
            // The remains of a failed build.
            (_, Object::Relation(Relation::Index(it))) if !it.is_valid() => return Ok(()),
            (_, Object::Relation(Relation::Index(it))) => {
                return self.build_index(
                    &*self.table(it.table)?,
                    Arc::make_mut(it),
                    "CREATE INDEX",
                );
            }
            _ => {}
        }
        self.objects.save(copy)?;
        self.objects.set_grants(to, &*self.objects.grants(from)?)
    }

    fn copy_rows(self, old: &Table, copy: &mut Table) -> Result<()> {
        let access = &self.backend.access;
        self.make_room(old)?;
        self.lock(old.oid, LockMode::AccessShare)?;
        let holds_ids = |ty: plimsoll_types::Type| ty.is_reg() || ty.is_user() && !ty.is_enum();
        if let Some((_, column)) =
            old.live_columns().find(|it| holds_ids(it.1.ty.element().unwrap_or(it.1.ty)))
            && access.blocks(old.file)? > 0
        {
            return Err(Error::unsupported(format_args!(
                "copying values of type {} from a template",
                column.ty
            )));
        }
        self.objects.set_horizon(copy.oid, access.oldest_for_new_table())?;
        self.objects.set_size(copy.oid, Default::default())?;
        copy.file = self.create_heap(persistence_of(old.file))?;
        plimsoll_executor::copy_frozen(self.backend, old, copy)?;
        for (id, _) in old.live_columns() {
            if let Some(statistics) = self.objects.statistics(old.oid, id)? {
                self.objects.set_statistics(copy.oid, id, Some(&statistics))?;
            }
        }
        Ok(())
    }
}
