//! Reading and changing the catalog. Callers take the locks.

use std::sync::Arc;

use plimsoll_base::{Error, FileId, Oid, Result, SqlState};
use plimsoll_memory::{Buffer, ChargedVec};
use plimsoll_storage::{Access, Oldest};

use crate::cache::{Cache, Cached};
use crate::key::{Class, Key};
use crate::load::Loader;
use crate::object::{read_json, write_json};
use crate::store::Store;
use crate::{
    Acl, CatalogSession, ColumnId, ColumnStatistics, Constraint, Database, Grants, Object,
    Relation, Rights, Role, Schema, Securable, Size, Table, UserType, roles,
};

/// The catalog as one session sees it: all that is committed, and its own changes.
#[derive(Clone, Copy)]
pub struct Objects<'a> {
    pub(crate) session: &'a CatalogSession,
    pub(crate) access: &'a Access,
}

macro_rules! of_kind {
    ($found:expr, $kind:path) => {
        Ok(match $found? {
            Some($kind(it)) => Some(it),
            _ => None,
        })
    };
}

fn read_oid(bytes: &[u8]) -> Result<Oid> {
    let bytes = bytes.try_into().map_err(|_| Error::corrupt("a catalog name has no id"))?;
    Ok(Oid(u32::from_be_bytes(bytes)))
}

impl<'a> Objects<'a> {
    pub(crate) fn store(self) -> Result<Store<'a>> {
        Store::now(self.access)
    }

    fn loader(self) -> Result<Loader<'a>> {
        Ok(Loader::new(self.store()?, self.access.account()))
    }

    /// The shared cache and its version, unless this session must not use it.
    pub(crate) fn cache(self) -> Option<(&'a Cache, u64)> {
        let cache = &*self.session.catalog.cache;
        (!self.session.has_changes()).then(|| (cache, cache.version()))
    }

    pub fn object(self, oid: Oid) -> Result<Option<Object>> {
        let (key, cache) = (Key::object(oid), self.cache());
        if let Some(Cached::Object(object)) = cache.and_then(|(cache, _)| cache.get(&key)) {
            return Ok(Some(object));
        }
        let mut loader = self.loader()?;
        let object = loader.object(oid)?;
        if let (Some(object), Some((cache, version))) = (&object, cache) {
            cache.offer(version, key, Cached::Object(object.clone()), loader.bytes());
        }
        Ok(object)
    }

    pub fn role(self, oid: Oid) -> Result<Option<Arc<Role>>> {
        of_kind!(self.object(oid), Object::Role)
    }

    pub fn database(self, oid: Oid) -> Result<Option<Arc<Database>>> {
        of_kind!(self.object(oid), Object::Database)
    }

    pub fn schema(self, oid: Oid) -> Result<Option<Arc<Schema>>> {
        of_kind!(self.object(oid), Object::Schema)
    }

    pub fn relation(self, oid: Oid) -> Result<Option<Relation>> {
        of_kind!(self.object(oid), Object::Relation)
    }

    pub fn table(self, oid: Oid) -> Result<Option<Arc<Table>>> {
        of_kind!(self.relation(oid), Relation::Table)
    }

    pub fn constraint(self, oid: Oid) -> Result<Option<Arc<Constraint>>> {
        of_kind!(self.object(oid), Object::Constraint)
    }

    fn find(self, scope: Oid, class: Class, name: &str) -> Result<Option<Object>> {
        // Longer names do not exist, and would take more of the cache than they are charged.
        if name.len() > crate::MAX_NAME || name.contains('\0') {
            return Ok(None);
        }
        let (key, cache) = (Key::name(scope, class, name), self.cache());
        let read = || self.store()?.get(&key)?.map(|bytes| read_oid(&bytes)).transpose();
        let mut oid = match cache.and_then(|(cache, _)| cache.get(&key)) {
            Some(Cached::Name(oid)) => oid,
            _ => {
                let oid = read()?;
                if let Some((cache, version)) = cache {
                    cache.offer(version, key.clone(), Cached::Name(oid), 0);
                }
                oid
            }
        };
        while let Some(named) = oid {
            if let Some(object) = self.object(named)? {
                return Ok(Some(object));
            }
            // It was dropped since its name was read, perhaps for another of that name.
            oid = read()?;
            if oid == Some(named) {
                return Err(Error::corrupt(format!(
                    "the catalog lacks the object named \"{name}\""
                )));
            }
        }
        Ok(None)
    }

    pub fn find_role(self, name: &str) -> Result<Option<Arc<Role>>> {
        of_kind!(self.find(Oid::NONE, Class::Role, name), Object::Role)
    }

    pub fn find_database(self, name: &str) -> Result<Option<Arc<Database>>> {
        of_kind!(self.find(Oid::NONE, Class::Database, name), Object::Database)
    }

    pub fn find_schema(self, database: Oid, name: &str) -> Result<Option<Arc<Schema>>> {
        of_kind!(self.find(database, Class::Schema, name), Object::Schema)
    }

    pub fn find_relation(self, schema: Oid, name: &str) -> Result<Option<Relation>> {
        of_kind!(self.find(schema, Class::Relation, name), Object::Relation)
    }

    pub fn user_type(self, oid: Oid) -> Result<Option<Arc<UserType>>> {
        of_kind!(self.object(oid), Object::Type)
    }

    pub fn find_type(self, schema: Oid, name: &str) -> Result<Option<Arc<UserType>>> {
        of_kind!(self.find(schema, Class::Type, name), Object::Type)
    }

    pub fn find_extension(
        self,
        database: Oid,
        name: &str,
    ) -> Result<Option<Arc<crate::Extension>>> {
        of_kind!(self.find(database, Class::Extension, name), Object::Extension)
    }

    pub fn extensions_in(self, database: Oid) -> Result<ChargedVec<Oid>> {
        self.list(database, Class::Extension)
    }

    pub fn types_in(self, schema: Oid) -> Result<ChargedVec<Oid>> {
        self.list(schema, Class::Type)
    }

    /// Whether any table in `schema` has a constraint of this name.
    pub fn has_constraint(self, schema: Oid, name: &str) -> Result<bool> {
        Ok(self.store()?.get(&Key::name(schema, Class::Constraint, name))?.is_some())
    }

    /// Visits the tables in `schema` that have a constraint of this name.
    pub fn each_constrained(
        self,
        schema: Oid,
        name: &str,
        visit: &mut dyn FnMut(Oid) -> Result<()>,
    ) -> Result<()> {
        if name.len() > crate::MAX_NAME {
            return Ok(());
        }
        let prefix = Key::name(schema, Class::Constraint, name);
        self.store()?.each(&prefix, |key, _| visit(key.last_oid()))
    }

    /// The ids of a scope's objects, oldest first.
    fn list(self, scope: Oid, class: Class) -> Result<ChargedVec<Oid>> {
        let mut oids = ChargedVec::new(self.access.account());
        self.store()?.each(&Key::names(scope, class), |_, oid| oids.push(read_oid(oid)?))?;
        oids.sort_unstable();
        Ok(oids)
    }

    pub fn roles(self) -> Result<ChargedVec<Oid>> {
        self.list(Oid::NONE, Class::Role)
    }

    pub fn databases(self) -> Result<ChargedVec<Oid>> {
        self.list(Oid::NONE, Class::Database)
    }

    pub fn schemas_in(self, database: Oid) -> Result<ChargedVec<Oid>> {
        self.list(database, Class::Schema)
    }

    pub fn relations_in(self, schema: Oid) -> Result<ChargedVec<Oid>> {
        self.list(schema, Class::Relation)
    }

    /// Visits a database's relations, loading one at a time.
    pub fn each_relation(
        self,
        database: Oid,
        mut visit: impl FnMut(&Relation) -> Result<()>,
    ) -> Result<()> {
        for &schema in self.schemas_in(database)?.iter() {
            for &oid in self.relations_in(schema)?.iter() {
                self.access.waiter().poll()?;
                self.relation(oid)?.map_or(Ok(()), |relation| visit(&relation))?;
            }
        }
        Ok(())
    }

    /// The tables and sequences, of all databases, whose changes are not logged.
    pub fn unlogged(self) -> Result<ChargedVec<Oid>> {
        let mut oids = ChargedVec::new(self.access.account());
        self.store()?.each(&Key::objects(), |_, stored| match Object::decode(stored)? {
            Object::Relation(Relation::Index(_)) => Ok(()),
            it if it.file().is_some_and(FileId::is_unlogged) => oids.push(it.oid()),
            _ => Ok(()),
        })?;
        Ok(oids)
    }

    /// The objects that list `oid` among their [`Object::dependencies`], oldest first.
    pub fn dependents(self, oid: Oid) -> Result<ChargedVec<Oid>> {
        let mut oids = ChargedVec::new(self.access.account());
        self.store()?.each(&Key::links(oid), |key, _| oids.push(key.last_oid()))?;
        Ok(oids)
    }

    /// What ANALYZE last found in a column.
    pub fn statistics(self, table: Oid, column: ColumnId) -> Result<Option<Arc<ColumnStatistics>>> {
        /// A stored number of nine bytes becomes a value of twenty-four.
        const EXPANSION: usize = 3;
        let (key, cache) = (Key::column_statistics(table, column), self.cache());
        if let Some(Cached::Statistics(found)) = cache.and_then(|(cache, _)| cache.get(&key)) {
            return Ok(found);
        }
        let stored = self.store()?.get(&key)?;
        let charge =
            self.access.account().charge(EXPANSION * stored.as_ref().map_or(0, |it| it.len()))?;
        let found = stored.map(|it| ColumnStatistics::decode(&it).map(Arc::new)).transpose()?;
        if let Some((cache, version)) = cache {
            cache.offer(version, key, Cached::Statistics(found.clone()), charge.bytes());
        }
        Ok(found)
    }

    /// The comment on an object (`attnum` 0) or one of its columns.
    pub fn comment(self, oid: Oid, attnum: i16) -> Result<Option<Buffer>> {
        self.store()?.get(&Key::comment(oid, attnum))
    }

    /// Visits the comments on one object and its columns, or those of all databases.
    pub fn each_comment(
        self,
        object: Option<Oid>,
        mut visit: impl FnMut(Oid, i16, &[u8]) -> Result<()>,
    ) -> Result<()> {
        self.store()?.each(&object.map_or_else(Key::all_comments, Key::comments), |key, text| {
            key.comment_subject().map_or(Ok(()), |(oid, attnum)| visit(oid, attnum, text))
        })
    }

    /// The oldest transaction and multixact that a table's rows may mention.
    pub fn horizon(self, table: Oid) -> Result<Option<Oldest>> {
        let stored = self.store()?.get(&Key::horizons().then(table))?;
        stored.map(|json| read_horizon(&json)).transpose()
    }

    /// Visits the tables of all databases, and the catalog itself, with their horizons.
    pub fn each_horizon(self, mut visit: impl FnMut(Oid, Oldest) -> Result<()>) -> Result<()> {
        self.store()?.each(&Key::horizons(), |key, json| visit(key.last_oid(), read_horizon(json)?))
    }

    /// The least [`Self::horizon`] over all databases, tables that are being created included.
    pub fn oldest_horizon(self) -> Result<Oldest> {
        // Taken first: a table that the scan misses is no older than this.
        let mut oldest = self.access.oldest_for_new_table();
        self.store()?.each(&Key::horizons(), |_, json| {
            let table = read_horizon(json)?;
            oldest.xid = oldest.xid.min(table.xid);
            oldest.multixact = oldest.multixact.min(table.multixact);
            Ok(())
        })?;
        Ok(oldest)
    }
}

fn read_horizon(json: &[u8]) -> Result<Oldest> {
    read_json(json).map(|(xid, multixact)| Oldest { xid, multixact })
}

impl<'a> Objects<'a> {
    pub(crate) fn writer(self) -> Result<Store<'a>> {
        self.session.note_change();
        self.store()
    }

    pub(crate) fn json(self, value: &impl serde::Serialize) -> Result<Buffer> {
        let mut json = Buffer::new(self.access.account());
        write_json(value, &mut json).map(|()| json)
    }

    /// Adds an object or replaces its definition. A table's indexes and constraints are objects of
    /// their own, and are not saved with it.
    pub fn save(self, object: impl Into<Object>) -> Result<()> {
        let object = object.into();
        let oid = object.oid();
        let old = self.loader()?.definition(oid)?;
        self.writer()?.put(&Key::object(oid), &object.encode(self.access.account())?)?;

        let (name, old_name) = (object.name_key(), old.as_ref().map(Object::name_key));
        if old_name.as_ref() != Some(&name) {
            old_name.map_or(Ok(()), |key| self.writer()?.delete(&key))?;
            if !self.writer()?.insert(&name, &oid.0.to_be_bytes())? {
                return Err(name_taken(&object));
            }
        }

        self.follow_definition(old.as_ref(), &object)?;
        let (new, old) = (object.dependencies(), old.map_or(Vec::new(), |it| it.dependencies()));
        for gone in old.iter().filter(|it| new.binary_search(it).is_err()) {
            self.writer()?.delete(&Key::links(*gone).then(oid))?;
        }
        for added in new.iter().filter(|it| old.binary_search(it).is_err()) {
            self.writer()?.put(&Key::links(*added).then(oid), &[object.kind()])?;
        }
        Ok(())
    }

    /// Adds the schema that every new database has.
    pub fn create_public_schema(self, oid: Oid, database: Oid) -> Result<()> {
        let owner = roles::DATABASE_OWNER;
        let list = Acl::from_owner(
            owner,
            &[(owner, Securable::Schema.all()), (roles::PUBLIC, Rights::USAGE)],
        );
        self.save(Schema { oid, database, name: "public".into(), owner })?;
        self.set_grants(oid, &Grants { whole: Some(list), columns: Vec::new() })?;
        self.set_comment(oid, 0, Some("standard public schema"))
    }

    /// An id for a table or a view, whose [`row_types`](crate::oids::row_types) are free too.
    pub fn next_relation_oid(self) -> Result<Oid> {
        loop {
            let next = || self.access.next_oid();
            let (oid, _, last) = (next()?, next()?, next()?);
            if last.0 - oid.0 == 2 {
                return Ok(oid);
            }
        }
    }

    /// Removes one object with its file, and nothing that depends on it.
    pub fn remove(self, oid: Oid) -> Result<()> {
        self.forget(oid)?.map_or(Ok(()), |file| self.access.drop_file(file))
    }

    /// Removes a schema that nobody can be using, with all that is in it, and nothing outside it.
    /// The files of temporary tables went with their session.
    pub fn remove_abandoned(self, schema: Oid) -> Result<()> {
        for class in [Class::Constraint, Class::Relation, Class::Type] {
            for &oid in self.list(schema, class)?.iter() {
                let file = self.forget(oid)?.filter(|file| !file.is_temporary());
                file.map_or(Ok(()), |file| self.access.drop_file(file))?;
            }
        }
        self.remove(schema)
    }

    /// Deletes an object's rows, and returns its file.
    fn forget(self, oid: Oid) -> Result<Option<FileId>> {
        self.access.waiter().poll()?;
        let Some(object) = self.loader()?.definition(oid)? else { return Ok(None) };
        let own = [
            Key::object(oid),
            object.name_key(),
            Key::size(oid),
            Key::horizons().then(oid),
            Key::comments(oid),
            Key::statistics(oid),
            Key::grants(oid),
        ];
        let links = object.dependencies().into_iter().map(|it| Key::links(it).then(oid));
        for key in own.into_iter().chain(links) {
            self.writer()?.delete(&key)?;
        }
        if object.file().is_some() {
            self.access.count_drop(oid)?;
        }
        Ok(object.file())
    }

    /// Records a relation's size, unless another transaction is doing so: sizes are estimates, and
    /// not worth a wait.
    pub fn set_size(self, relation: Oid, size: Size) -> Result<()> {
        let key = Key::size(relation);
        if self.store()?.try_claim(&key)? {
            self.writer()?.put(&key, &self.json(&size)?)
        } else {
            Ok(())
        }
    }

    /// Horizons are not cached or planned with, so this alone leaves the version as it is.
    pub fn set_horizon(self, table: Oid, oldest: Oldest) -> Result<()> {
        self.store()?
            .put(&Key::horizons().then(table), &self.json(&(oldest.xid, oldest.multixact))?)
    }

    pub fn set_statistics(
        self,
        table: Oid,
        column: ColumnId,
        new: Option<&ColumnStatistics>,
    ) -> Result<()> {
        let key = Key::column_statistics(table, column);
        let Some(new) = new else { return self.writer()?.delete(&key) };
        let mut stored = Buffer::new(self.access.account());
        new.encode(&mut stored)?;
        self.writer()?.put(&key, &stored)
    }

    pub fn set_comment(self, oid: Oid, attnum: i16, text: Option<&str>) -> Result<()> {
        let key = Key::comment(oid, attnum);
        match text {
            Some(text) => self.writer()?.put(&key, text.as_bytes()),
            None => self.writer()?.delete(&key),
        }
    }
}

/// Another transaction took the name after the caller found it free.
fn name_taken(object: &Object) -> Error {
    let index = object.name_index();
    let message = format!("duplicate key value violates unique constraint \"{index}\"");
    Error::new(SqlState::UNIQUE_VIOLATION, message)
        .detail(format!("The name \"{}\" already exists.", object.name()))
        .constraint(index)
}
