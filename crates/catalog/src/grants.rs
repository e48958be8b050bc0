//! Storing what was granted on an object, and keeping it in step with the object's definition.

use std::sync::Arc;

use plimsoll_base::{Oid, Result};

use crate::cache::Cached;
use crate::key::Key;
use crate::object::read_json;
use crate::{Grants, Object, Objects, Relation, Securable};

impl Object {
    /// `None` for a role, and for what belongs to a table's owner by being part of the table.
    pub fn owner(&self) -> Option<Oid> {
        match self {
            Self::Database(it) => Some(it.owner),
            Self::Schema(it) => Some(it.owner),
            Self::Type(it) => Some(it.owner),
            Self::Extension(it) => Some(it.owner),
            Self::Role(_) | Self::Constraint(_) | Self::Relation(Relation::Index(_)) => None,
            Self::Relation(it) => Some(it.owner()),
        }
    }
}

impl Objects<'_> {
    pub fn grants(self, oid: Oid) -> Result<Arc<Grants>> {
        let (key, cache) = (Key::grants(oid), self.cache());
        if let Some(Cached::Grants(found)) = cache.and_then(|(cache, _)| cache.get(&key)) {
            return Ok(found);
        }
        // In memory they take less than their text.
        let stored = self.store()?.get(&key)?;
        let found = stored.as_ref().map_or(Ok(Grants::default()), |json| read_json(json))?;
        let found = Arc::new(found);
        if let Some((cache, version)) = cache {
            let bytes = size_of::<Grants>() + stored.map_or(0, |json| json.len());
            cache.offer(version, key, Cached::Grants(found.clone()), bytes);
        }
        Ok(found)
    }

    pub fn set_grants(self, oid: Oid, grants: &Grants) -> Result<()> {
        match *grants == Grants::default() {
            true => self.writer()?.delete(&Key::grants(oid)),
            false => self.writer()?.put(&Key::grants(oid), &self.json(grants)?),
        }
    }

    /// Visits the objects of all databases in the order of their ids. Tables come without their
    /// indexes and constraints.
    pub fn each_object(self, visit: &mut dyn FnMut(&Object) -> Result<()>) -> Result<()> {
        self.store()?.each(&Key::objects(), |_, stored| visit(&Object::decode(stored)?))
    }

    /// A new object gets its owner's default grants. A new owner takes the old one's place in the
    /// lists, and a dropped column's list goes.
    pub(crate) fn follow_definition(self, old: Option<&Object>, new: &Object) -> Result<()> {
        let Some(owner) = new.owner() else { return Ok(()) };
        let Some(old_owner) = old.and_then(Object::owner) else {
            return self.apply_default_grants(new, owner);
        };
        let before = self.grants(new.oid())?;
        let mut grants = Grants::clone(&before);
        let columns = grants.columns.iter_mut().map(|it| &mut it.1);
        columns.chain(&mut grants.whole).for_each(|list| list.change_owner(old_owner, owner));
        if let Object::Relation(Relation::Table(table)) = new {
            grants.columns.retain(|it| table.live_columns().any(|(id, _)| id.attnum() == it.0));
        }
        if grants == *before { Ok(()) } else { self.set_grants(new.oid(), &grants) }
    }

    fn apply_default_grants(self, new: &Object, owner: Oid) -> Result<()> {
        let Some(role) = self.role(owner)?.filter(|it| !it.default_grants.is_empty()) else {
            return Ok(());
        };
        let (kind, schema) = match new {
            Object::Schema(it) if !it.is_temporary() => (Securable::Schema, it.oid),
            Object::Relation(Relation::Sequence(it)) => (Securable::Sequence, it.schema),
            Object::Relation(it) => (Securable::Table, it.schema()),
            _ => return Ok(()),
        };
        let Some(schema) = self.schema(schema)? else { return Ok(()) };
        let list_for = |place| {
            let mut lists = role.default_grants.iter();
            let key = (schema.database, place, kind);
            lists.find(|it| (it.database, it.schema, it.kind) == key).map(|it| &it.list)
        };
        let mut usual = kind.usual_list(owner);
        let mut list = list_for(Oid::NONE).unwrap_or(&usual).clone();
        list_for(schema.oid).iter().flat_map(|it| it.items()).for_each(|&item| list.add(item));
        list.sort();
        usual.sort();
        if list == usual {
            return Ok(());
        }
        self.set_grants(new.oid(), &Grants { whole: Some(list), columns: Vec::new() })
    }
}
