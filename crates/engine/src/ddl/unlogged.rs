//! Tables and sequences whose changes are not logged, and which a crash therefore empties.

use std::sync::Arc;

use plimsoll_base::{FileId, Oid, Result};
use plimsoll_catalog::{Relation, Sequence, Table};
use plimsoll_memory::Arena;
use plimsoll_syntax::ast::Persistence;

use super::sequence::Changes;
use super::{Editor, with_editor};
use crate::Shared;

pub(super) fn persistence_of(file: FileId) -> Persistence {
    match file {
        _ if file.is_temporary() => Persistence::Temporary,
        _ if file.is_unlogged() => Persistence::Unlogged,
        _ => Persistence::Permanent,
    }
}

/// After a crash, gives all that is unlogged new files. Call it before anybody can connect.
pub(crate) fn empty_unlogged(shared: &Arc<Shared>) -> Result<()> {
    if !shared.storage.has_lost_unlogged() {
        return Ok(());
    }
    let lister = shared.internal_backend(Oid::NONE, "startup")?;
    lister.begin();
    let objects = lister.objects();
    for &oid in objects.unlogged()?.iter() {
        let Some(relation) = objects.relation(oid)? else { continue };
        let Some(schema) = objects.schema(relation.schema())? else { continue };
        let backend = shared.internal_backend(schema.database, "startup")?;
        backend.begin();
        with_editor(&backend, &Arena::new(&backend.account), |editor| editor.empty(relation))?;
        backend.commit()?;
    }
    lister.commit()?;
    shared.storage.mark_unlogged_replaced();
    Ok(())
}

impl Editor<'_> {
    /// Replaces a relation's files without reading them.
    fn empty(self, relation: Relation) -> Result<()> {
        let access = &self.backend.access;
        match relation {
            Relation::Table(table) => self.replace_file(Arc::unwrap_or_clone(table), |_| Ok(())),
            Relation::Sequence(it) => {
                access.drop_file(it.file)?;
                let file = access.create_unlogged_sequence(it.start)?;
                self.objects.save(Sequence { file, ..Arc::unwrap_or_clone(it) })
            }
            Relation::Index(_) | Relation::View(_) => Ok(()),
        }
    }

    /// SET LOGGED and SET UNLOGGED.
    pub(super) fn set_logged(self, table: Table, logged: bool) -> Result<()> {
        let name = &table.name;
        if table.is_temporary() {
            return Err(error!(
                INVALID_TABLE_DEFINITION,
                "cannot change logged status of table \"{name}\" because it is temporary"
            ));
        } else if table.file.is_logged() == logged {
            return Ok(());
        }
        // No logged row may refer to one that a crash would take.
        let keys = if logged { &table.constraints } else { &table.referenced_by };
        let [was, wanted] = if logged { ["unlogged", "logged"] } else { ["logged", "unlogged"] };
        for (constraint, key) in keys.iter().filter_map(|it| Some((it, it.foreign_key()?))) {
            let other = self.table(if logged { key.parent } else { constraint.table })?;
            if other.oid != table.oid && other.file.is_logged() != logged {
                return Err(error!(
                    INVALID_TABLE_DEFINITION,
                    "could not change table \"{name}\" to {wanted} because it references {was} table \"{}\"",
                    other.name
                ).table(&table.schema_name, name).constraint(&constraint.name));
            }
        }
        for sequence in self.owned_sequences(table.oid)? {
            self.change_sequence(sequence.oid, &Changes::of_logging(logged))?;
        }
        let persistence = if logged { Persistence::Permanent } else { Persistence::Unlogged };
        self.replace_file_as(table.clone(), persistence, false, |new| {
            plimsoll_executor::rewrite_table(self.backend, &table, new, &[]).map(drop)
        })
    }
}
