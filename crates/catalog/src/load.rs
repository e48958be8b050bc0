//! Puts an object together from its rows, all under one snapshot.

use std::sync::Arc;

use plimsoll_base::{Error, Oid, Result};
use plimsoll_memory::{Account, Charge};

use crate::key::Key;
use crate::object::{kind, read_json};
use crate::store::Store;
use crate::{ConstraintKind, Object, Relation, Size, Table};

/// A definition in memory takes at most about this many times its stored length.
const EXPANSION: usize = 2;

pub(crate) struct Loader<'a> {
    store: Store<'a>,
    /// For all that has been decoded.
    charge: Charge,
}

impl<'a> Loader<'a> {
    pub(crate) fn new(store: Store<'a>, account: &Account) -> Self {
        Self { store, charge: Charge::new(account) }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.charge.bytes()
    }

    /// The object's own row, and nothing from others.
    pub(crate) fn definition(&mut self, oid: Oid) -> Result<Option<Object>> {
        let Some(stored) = self.store.get(&Key::object(oid))? else { return Ok(None) };
        self.charge.grow(stored.len() * EXPANSION)?;
        Object::decode(&stored).map(Some)
    }

    pub(crate) fn object(&mut self, oid: Oid) -> Result<Option<Object>> {
        let mut object = self.definition(oid)?;
        match &mut object {
            Some(Object::Relation(Relation::Table(table))) => {
                self.complete(Arc::make_mut(table))?
            }
            Some(Object::Relation(Relation::Index(index))) => {
                Arc::make_mut(index).size = self.size(oid)?;
            }
            _ => {}
        }
        Ok(object)
    }

    fn size(&self, oid: Oid) -> Result<Size> {
        self.store.get(&Key::size(oid))?.map_or(Ok(Size::default()), |json| read_json(&json))
    }

    fn complete(&mut self, table: &mut Table) -> Result<()> {
        let oid = table.oid;
        let lacks =
            |part| Error::corrupt(format!("the catalog lacks object {part} of table {oid}"));
        let Some(Object::Schema(schema)) = self.definition(table.schema)? else {
            return Err(lacks(table.schema));
        };
        table.schema_name.clone_from(&schema.name);
        table.size = self.size(oid)?;

        let mut parts = plimsoll_memory::ChargedVec::new(self.charge.account());
        self.store.each(&Key::links(oid), |key, dependent| match dependent {
            [kind::INDEX | kind::CONSTRAINT] => parts.push(key.last_oid()),
            _ => Ok(()),
        })?;
        for &part in parts.iter() {
            match self.object(part)?.ok_or_else(|| lacks(part))? {
                Object::Relation(Relation::Index(index)) if index.table == oid => {
                    table.indexes.push(Arc::unwrap_or_clone(index));
                }
                Object::Constraint(constraint) => {
                    if constraint.foreign_key().is_some_and(|key| key.parent == oid) {
                        table.referenced_by.push((*constraint).clone());
                    }
                    if constraint.table == oid {
                        table.constraints.push(Arc::unwrap_or_clone(constraint));
                    }
                }
                _ => {}
            }
        }
        for constraint in &table.constraints {
            if let ConstraintKind::NotNull(column) = constraint.kind {
                let column = table.columns.get_mut(column.index());
                column.ok_or_else(|| lacks(constraint.oid))?.not_null = true;
            }
        }
        Ok(())
    }
}
