//! CREATE INDEX, REINDEX and DROP INDEX while others go on writing the table.
//!
//! An index moves one [`IndexState`] at a time, each in a transaction of its own, and then whoever
//! may still be going by the state before is waited for. A failure or a crash leaves the index in
//! the last state, where it is sound but not used, for DROP INDEX or REINDEX to deal with.
//!
//! 1. Idle. Once earlier writers have ended, the versions of a chain from now on have one key.
//! 2. A snapshot's rows are sorted into a tree. Ready.
//! 3. Once earlier writers have ended, the rows that a new snapshot sees and the tree lacks are added.
//! 4. Once no snapshot is older than that one, nobody can see a row that it lacks. Valid.

use plimsoll_base::{Error, Oid, Result, Severity};
use plimsoll_catalog::{ConstraintKind, Index, IndexState, Relation, ReplicaIdentity, Table};
use plimsoll_executor::heap_of;
use plimsoll_syntax::ast::{DropObjects, ObjectKind};
use plimsoll_txn::Mode;
use plimsoll_txn::lock::{LockMode, LockScope, LockTag, Occupant};

use super::Editor;
use super::dependency::Part;
use super::index_build::{Phase, Progress};

/// Lets readers and writers in, and keeps out vacuum and every other change of the table.
pub(super) const CONCURRENT_LOCK: LockMode = LockMode::ShareUpdateExclusive;

/// Keeps a table locked from one transaction to the next.
struct Steps<'a> {
    editor: Editor<'a>,
    table: Oid,
}

impl Drop for Steps<'_> {
    fn drop(&mut self) {
        let locks = self.editor.backend.txn().locks();
        locks.unlock(LockTag::Relation(self.table), CONCURRENT_LOCK, LockScope::Session);
    }
}

impl<'a> Steps<'a> {
    fn begin(editor: Editor<'a>, table: Oid) -> Result<Self> {
        let locks = editor.backend.txn().locks();
        locks.lock(LockTag::Relation(table), CONCURRENT_LOCK, LockScope::Session)?;
        Ok(Self { editor, table })
    }

    fn commit(&self) -> Result<()> {
        let backend = self.editor.backend;
        backend.restart_transaction()?;
        // Each step takes the snapshot that it needs, and none may outlast its step.
        backend.txn().set_mode(Mode::default());
        self.editor.lock(self.table, CONCURRENT_LOCK)
    }

    fn index(&self, oid: Oid) -> Result<Index> {
        match self.editor.objects.relation(oid)? {
            Some(Relation::Index(index)) => Ok((*index).clone()),
            _ => Err(Error::internal(format!("could not open relation with OID {oid}"))),
        }
    }

    fn set_state(&self, oid: Oid, state: IndexState) -> Result<()> {
        self.editor.objects.save(Index { state, ..self.index(oid)? })
    }

    fn outlast(
        &self,
        others: &[Occupant],
        phase: Phase,
        progress: &Progress<'_>,
        given_up: &dyn Fn(&Occupant) -> bool,
    ) -> Result<()> {
        let txn = self.editor.backend.txn();
        // Or else two builds could wait for each other's snapshots.
        txn.end_statement();
        others.iter().enumerate().try_for_each(|(done, other)| {
            progress.wait(phase, others.len(), done, other.session());
            txn.locks().outlast(other, &|| given_up(other))
        })
    }

    /// Commits, and waits for those who hold the table against `mode`.
    fn commit_and_await(
        &self,
        mode: LockMode,
        phase: Phase,
        progress: &Progress<'_>,
    ) -> Result<()> {
        self.commit()?;
        let holders = self.editor.backend.txn().locks().holders(self.table, mode)?;
        self.outlast(&holders, phase, progress, &|_| false)
    }

    /// Waits for those who have a snapshot with an xmin of at most `xmin`.
    fn await_snapshots(&self, xmin: u64, progress: &Progress<'_>) -> Result<()> {
        let backend = self.editor.backend;
        let is_past = |other: &Occupant| {
            backend.txn().manager().xmin_of(other.session()).is_none_or(|own| own > xmin)
        };
        // The engine's own sessions scan no index, and a worker's leader is waited for anyway.
        let is_client = |other: &Occupant| {
            backend
                .shared
                .sessions
                .get(other.session())
                .is_some_and(|it| it.identity.role != Oid::NONE)
        };
        let mut others = backend.txn().locks().occupants();
        others.retain(|other| !is_past(other) && is_client(other));
        self.outlast(&others, Phase::OldSnapshots, progress, &is_past)
    }

    /// Adds a named index, and takes it to where it may be declared valid.
    fn build(&self, mut index: Index, command: &'static str) -> Result<(Oid, Progress<'a>)> {
        let Editor { backend, objects, .. } = self.editor;
        let (access, oid) = (&backend.access, backend.access.next_oid()?);
        (index.oid, index.state, index.unsafe_before) = (oid, IndexState::Idle, None);
        let progress = Progress::begin(backend, command, &index);
        index.file = access.create_empty_tree(oid, &heap_of(&*self.editor.table(self.table)?))?;
        objects.save(index)?;

        self.commit_and_await(LockMode::Share, Phase::WritersBeforeBuild, &progress)?;
        let (table, mut index) = (self.editor.table(self.table)?, self.index(oid)?);
        access.drop_file(index.file)?;
        let snapshot = backend.txn().latest_snapshot()?;
        self.editor.fill_index(&table, &mut index, Some(snapshot), &progress)?;
        objects.save(Index { file: index.file, state: IndexState::Ready, ..self.index(oid)? })?;

        self.commit_and_await(LockMode::Share, Phase::WritersBeforeValidation, &progress)?;
        let snapshot = backend.txn().latest_snapshot()?;
        let xmin = snapshot.xmin();
        self.editor.complete_index(&table, &self.index(oid)?, snapshot, &progress)?;

        self.commit()?;
        self.await_snapshots(xmin, &progress)?;
        Ok((oid, progress))
    }

    /// Drops an index that this transaction leaves invalid.
    fn retire(&self, oid: Oid, progress: &Progress<'_>) -> Result<()> {
        self.commit_and_await(LockMode::AccessExclusive, Phase::ReadersBeforeDead, progress)?;
        self.editor.note_new_pages(oid, self.table);
        self.set_state(oid, IndexState::Idle)?;
        self.commit_and_await(LockMode::AccessExclusive, Phase::ReadersBeforeDrop, progress)?;
        self.editor.objects.remove(oid)
    }

    /// Gives `new` the name of `old` and all its duties, and leaves `old` invalid.
    fn replace(&self, old: Oid, new: Oid) -> Result<()> {
        let (editor, objects) = (self.editor, self.editor.objects);
        let (mut table, was) = (editor.draft(self.table)?, self.index(old)?);
        let name = editor.choose_relation_name(was.schema, &was.name, "", "ccold")?;
        let state = if was.is_ready() { IndexState::Ready } else { IndexState::Idle };
        objects.save(Index { name, primary: false, state, ..was.clone() })?;
        let file = self.index(new)?.file;
        objects.save(Index {
            oid: new,
            file,
            state: IndexState::Valid,
            unsafe_before: None,
            ..was
        })?;
        if let Some(comment) = objects.comment(old, 0)? {
            objects.set_comment(new, 0, Some(&String::from_utf8_lossy(&comment)))?;
        }
        for mut constraint in table.constraints.drain(..).chain(table.referenced_by.drain(..)) {
            let index = match &mut constraint.kind {
                ConstraintKind::Primary { index } | ConstraintKind::Unique { index } => index,
                ConstraintKind::Foreign(key) => &mut key.parent_index,
                _ => continue,
            };
            if std::mem::replace(index, new) == old {
                objects.save(constraint)?;
            }
        }
        let replica_identity = match table.replica_identity {
            ReplicaIdentity::Index(oid) if oid == old => ReplicaIdentity::Index(new),
            other => other,
        };
        let clustered = table.clustered.map(|oid| if oid == old { new } else { oid });
        objects.save(Table { replica_identity, clustered, ..table })
    }
}

impl Editor<'_> {
    pub(super) fn create_index_concurrently(self, index: Index) -> Result<()> {
        let steps = Steps::begin(self, index.table)?;
        let (oid, _progress) = steps.build(index, "CREATE INDEX CONCURRENTLY")?;
        steps.set_state(oid, IndexState::Valid)
    }

    /// Rebuilds one index of a locked table, or else all that are valid.
    pub(super) fn reindex_concurrently(
        self,
        table: &Table,
        only: Option<Oid>,
        verbose: bool,
    ) -> Result<()> {
        let steps = Steps::begin(self, table.oid)?;
        for old in table.indexes.iter().filter(|it| only.is_none_or(|oid| oid == it.oid)) {
            let whole_name = format!("{}.{}", table.schema_name, old.name);
            if only.is_none() && !old.is_valid() {
                let warning = error!(
                    OBJECT_NOT_IN_PREREQUISITE_STATE,
                    "skipping reindex of invalid index \"{whole_name}\""
                );
                let hint = "Use DROP INDEX or REINDEX INDEX.";
                self.backend.notice(warning.hint(hint).into_notice(Severity::Warning));
                continue;
            }
            let name = self.choose_relation_name(old.schema, &old.name, "", "ccnew")?;
            let twin = Index { name, primary: false, ..old.clone() };
            let (new, progress) = steps.build(twin, "REINDEX CONCURRENTLY")?;
            steps.replace(old.oid, new)?;
            steps.retire(old.oid, &progress)?;
            if verbose {
                self.inform(format!("index \"{whole_name}\" was reindexed"));
            }
        }
        Ok(())
    }

    pub(super) fn drop_index_concurrently(self, drop: &DropObjects<'_>) -> Result<()> {
        self.backend.prevent_in_block("DROP INDEX CONCURRENTLY")?;
        let refusal = |what| {
            Err(error!(FEATURE_NOT_SUPPORTED, "DROP INDEX CONCURRENTLY does not support {what}"))
        };
        let [name] = drop.names else { return refusal("dropping multiple objects") };
        if drop.cascade {
            return refusal("CASCADE");
        }
        let found =
            self.relation_to_drop(ObjectKind::Index, name, drop.if_exists, CONCURRENT_LOCK)?;
        let Some(part @ Part::Object(oid)) = found else { return Ok(()) };
        let Some(Relation::Index(index)) = self.objects.relation(oid)? else { return Ok(()) };
        // Nobody else uses a temporary table, and what others depend on is refused.
        if index.file.is_temporary() || !self.objects.dependents(oid)?.is_empty() {
            return self.drop_parts(&[part], false);
        }
        let steps = Steps::begin(self, index.table)?;
        if index.is_valid() {
            steps.set_state(oid, IndexState::Ready)?;
        }
        steps.retire(oid, &Progress::unlisted(self.backend))
    }
}
