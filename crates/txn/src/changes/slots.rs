//! A database's slots: making, holding, moving and dropping them, and the log that they keep.
//!
//! A slot changes on the disk before it does in memory, under one mutex that is a leaf. Writers
//! never take it.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use plimsoll_base::sync::{AtomicBool, Mutex, Ordering};
use plimsoll_base::vfs::{OpenMode, SECTOR, Vfs};
use plimsoll_base::{Error, FlushLog, Health, Lsn, Oid, Result, SessionId, SqlState, Xid, clock};
use plimsoll_wal::Log;

use super::reader::Reached;
use super::slot::{Slot, SlotStats};
use crate::transaction::Txn;

const DIRECTORY: &str = "slots";
/// A file's name until it is whole. No slot can have it.
const UNFINISHED: &str = "slot.new";

pub struct Slots {
    vfs: Arc<dyn Vfs>,
    dir: PathBuf,
    log: Arc<Log>,
    health: Health,
    /// Some slot is not lost.
    reading: AtomicBool,
    all: Mutex<Vec<Slot>>,
}

/// The sole use of a slot.
pub struct HeldSlot<'a> {
    pub(super) txn: &'a Txn,
    name: String,
}

fn find<'a>(all: &'a mut [Slot], name: &str) -> Result<&'a mut Slot> {
    all.iter_mut().find(|slot| slot.name == name).ok_or_else(|| {
        let message = format!("replication slot \"{name}\" does not exist");
        Error::new(SqlState::UNDEFINED_OBJECT, message)
    })
}

fn check_free(slot: &Slot, session: SessionId) -> Result<()> {
    match slot.holder.filter(|&holder| holder != session) {
        None => Ok(()),
        Some(holder) => {
            let message = format!("replication slot \"{}\" is active for PID {holder}", slot.name);
            Err(Error::new(SqlState::OBJECT_IN_USE, message))
        }
    }
}

impl Slots {
    pub(crate) fn open(
        vfs: &Arc<dyn Vfs>,
        dir: &Path,
        log: &Arc<Log>,
        health: &Health,
    ) -> Result<Self> {
        let dir = dir.join(DIRECTORY);
        let failed = |cause| Error::io("read the replication slots", cause);
        vfs.create_dir(&dir).map_err(failed)?;
        let (mut names, mut all) = (vfs.list(&dir).map_err(failed)?, Vec::new());
        names.retain(|name| Slot::check_name(name).is_ok());
        names.sort_unstable();
        // Synced, since a process that was killed may have left its last changes in the OS's cache.
        vfs.sync_dir(&dir).map_err(failed)?;
        for name in names {
            let mut sector = [0; SECTOR];
            let file = vfs.open(&dir.join(&name), OpenMode::Existing).map_err(failed)?;
            file.read_at(&mut sector, 0).and(file.sync()).map_err(failed)?;
            let mut slot = Slot::decode(name, &sector)?;
            // A copy of the directory may have the slot without its log.
            let kept = log.oldest()?..=log.end();
            slot.restart.take_if(|restart| !kept.contains(restart));
            all.push(slot);
        }
        Ok(Self {
            vfs: vfs.clone(),
            dir,
            log: log.clone(),
            health: health.clone(),
            reading: AtomicBool::new(all.iter().any(|slot| slot.restart.is_some())),
            all: Mutex::new(all),
        })
    }

    #[inline]
    pub(super) fn are_reading(&self) -> bool {
        self.reading.load(Ordering::Relaxed)
    }

    fn changed(&self, all: &[Slot]) {
        self.reading.store(all.iter().any(|slot| slot.restart.is_some()), Ordering::SeqCst);
    }

    pub fn list(&self) -> Vec<Slot> {
        self.all.lock().clone()
    }

    fn poison(&self, slot: &Slot, cause: io::Error) -> Error {
        self.health
            .poison(Error::io(format_args!("save replication slot \"{}\"", slot.name), cause))
    }

    /// Replaces `slot` by `new`, on the disk first.
    fn save(&self, slot: &mut Slot, new: Slot) -> Result<()> {
        self.health.check()?;
        let write = |name: &str, mode| {
            let file = self.vfs.open(&self.dir.join(name), mode)?;
            file.write_all_at(&new.encode(), 0)?;
            file.sync()
        };
        if slot.has_file() {
            write(&new.name, OpenMode::Existing).map_err(|cause| self.poison(slot, cause))?;
        } else if new.has_file() {
            write(UNFINISHED, OpenMode::Create)
                .map_err(|cause| Error::io("create a replication slot", cause))?;
            (self.vfs.rename(&self.dir.join(UNFINISHED), &self.dir.join(&new.name)))
                .and_then(|()| self.vfs.sync_dir(&self.dir))
                .map_err(|cause| self.poison(slot, cause))?;
        }
        *slot = new;
        Ok(())
    }

    fn remove_where(&self, all: &mut Vec<Slot>, doomed: impl Fn(&Slot) -> bool) -> Result<()> {
        while let Some(place) = all.iter().position(&doomed) {
            let slot = &all[place];
            if slot.has_file() {
                self.health.check()?;
                (self.vfs.remove(&self.dir.join(&slot.name)))
                    .and_then(|()| self.vfs.sync_dir(&self.dir))
                    .map_err(|cause| self.poison(slot, cause))?;
            }
            all.remove(place);
            self.changed(all);
        }
        Ok(())
    }

    pub fn remove(&self, name: &str, session: SessionId) -> Result<()> {
        let mut all = self.all.lock();
        check_free(find(&mut all, name)?, session)?;
        self.remove_where(&mut all, |slot| slot.name == name)
    }

    /// Drops the slots of a database that no session is using.
    pub fn remove_all_in(&self, database: Oid) -> Result<()> {
        self.remove_where(&mut self.all.lock(), |slot| slot.database == database)
    }

    pub fn remove_temporary(&self, session: SessionId) {
        let mut all = self.all.lock();
        all.retain(|slot| !(slot.temporary && slot.holder == Some(session)));
        self.changed(&all);
    }

    /// Starts the statistics of one slot, or of all, afresh.
    pub fn reset_stats(&self, name: Option<&str>) -> Result<()> {
        let fresh = SlotStats { reset: Some(clock::timestamp()), ..SlotStats::default() };
        let mut all = self.all.lock();
        match name {
            Some(name) => find(&mut all, name)?.stats = fresh,
            None => all.iter_mut().for_each(|slot| slot.stats = fresh),
        }
        Ok(())
    }

    /// From where the log must be kept, if recovery needs it from `redo`. A slot that would keep
    /// more for itself, and is over `allowance` bytes behind, is lost instead.
    pub fn oldest_needed(&self, redo: Lsn, allowance: Option<u64>) -> Result<Lsn> {
        let mut all = self.all.lock();
        for slot in all.iter_mut() {
            let is_far_behind = |restart| {
                restart < self.log.file_start(redo)
                    && allowance.is_some_and(|bytes| self.log.end().bytes_since(restart) > bytes)
            };
            if slot.restart.is_some_and(is_far_behind) {
                self.save(slot, Slot { restart: None, ..slot.clone() })?;
                let name = &slot.name;
                tracing::warn!(
                    "replication slot \"{name}\" is lost: it exceeds max_slot_wal_keep_size"
                );
            }
        }
        self.changed(&all);
        Ok(all.iter().filter_map(|slot| slot.restart).fold(redo, Lsn::min))
    }
}

impl Txn {
    fn session(&self) -> SessionId {
        self.slru.waiter().session()
    }

    /// Lists a slot that is not finished, unless there are `most` already.
    fn begin_slot(
        &self,
        name: &str,
        temporary: bool,
        most: usize,
        restart: impl FnOnce(&mut [Slot]) -> Result<Lsn>,
    ) -> Result<HeldSlot<'_>> {
        Slot::check_name(name)?;
        let slots = &self.manager.slots;
        let mut all = slots.all.lock();
        if all.iter().any(|slot| slot.name == name) {
            let message = format!("replication slot \"{name}\" already exists");
            return Err(Error::new(SqlState::DUPLICATE_OBJECT, message));
        }
        if all.len() >= most {
            let message = "all replication slots are in use";
            return Err(Error::new(SqlState::CONFIGURATION_LIMIT_EXCEEDED, message)
                .hint("Free one or increase \"max_replication_slots\"."));
        }
        let restart = Some(restart(&mut all)?);
        all.push(Slot {
            name: name.into(),
            database: self.database.get(),
            temporary,
            restart,
            confirmed: None,
            holder: Some(self.session()),
            idle_since: clock::timestamp(),
            stats: SlotStats::default(),
        });
        slots.changed(&all);
        Ok(HeldSlot { txn: self, name: name.into() })
    }

    /// Makes a slot that gives whatever commits after the position returned. Waits for the
    /// transactions that are writing now (R3).
    pub fn create_slot(&self, name: &str, temporary: bool, most: usize) -> Result<Lsn> {
        let log = &self.manager.log;
        let held = self.begin_slot(name, temporary, most, |_| Ok(log.end()))?;
        if self.top.get().is_some() {
            let message =
                "cannot create logical replication slot in transaction that has performed writes";
            return Err(Error::new(SqlState::ACTIVE_SQL_TRANSACTION, message));
        }
        for number in self.manager.running.lock_and_list().0 {
            self.wait_for(Xid::top(number), &|| Ok(false))?;
        }
        held.finish(log.end())
    }

    /// Makes a slot that stands where `source` does, and returns that position.
    pub fn copy_slot(
        &self,
        source: &str,
        name: &str,
        temporary: Option<bool>,
        most: usize,
    ) -> Result<Lsn> {
        let was_temporary = find(&mut self.manager.slots.all.lock(), source)?.temporary;
        let mut confirmed = Lsn::ZERO;
        let held = self.begin_slot(name, temporary.unwrap_or(was_temporary), most, |all| {
            let slot = find(all, source)?;
            self.check_database(slot)?;
            let refusal = |what| {
                let message = format!("cannot copy {what} replication slot \"{source}\"");
                Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message)
            };
            confirmed = slot.confirmed.ok_or_else(|| refusal("unfinished logical"))?;
            slot.restart.ok_or_else(|| refusal("invalidated"))
        })?;
        held.finish(confirmed)
    }

    fn check_database(&self, slot: &Slot) -> Result<()> {
        if slot.database == self.database.get() {
            return Ok(());
        }
        let message =
            format!("replication slot \"{}\" was not created in this database", slot.name);
        Err(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message))
    }

    pub fn hold_slot(&self, name: &str) -> Result<HeldSlot<'_>> {
        let mut all = self.manager.slots.all.lock();
        let slot = find(&mut all, name)?;
        check_free(slot, self.session())?;
        slot.check_valid()?;
        self.check_database(slot)?;
        slot.holder = Some(self.session());
        Ok(HeldSlot { txn: self, name: name.into() })
    }
}

impl HeldSlot<'_> {
    pub(super) fn with<T>(&self, work: impl FnOnce(&mut Slot) -> Result<T>) -> Result<T> {
        work(find(&mut self.txn.manager.slots.all.lock(), &self.name)?)
    }

    /// Commits that begin before this have been consumed.
    pub fn confirmed(&self) -> Result<Lsn> {
        self.with(|slot| Ok(slot.confirmed.unwrap_or_default()))
    }

    fn finish(self, confirmed: Lsn) -> Result<Lsn> {
        self.txn.manager.log.flush_through(confirmed)?;
        self.confirm(Reached { restart: Lsn::ZERO, confirmed }).map(|()| confirmed)
    }

    /// Moves the slot, durably. It never goes back.
    pub fn confirm(&self, reached: Reached) -> Result<()> {
        self.with(|slot| {
            let restart = Some(slot.check_valid()?.max(reached.restart));
            let confirmed = slot.confirmed.max(Some(reached.confirmed));
            if (restart, confirmed) == (slot.restart, slot.confirmed) {
                return Ok(());
            }
            self.txn.manager.slots.save(slot, Slot { restart, confirmed, ..slot.clone() })
        })
    }
}

impl Drop for HeldSlot<'_> {
    fn drop(&mut self) {
        let slots = &self.txn.manager.slots;
        let mut all = slots.all.lock();
        all.retain(|slot| slot.name != self.name || slot.confirmed.is_some());
        slots.changed(&all);
        if let Some(slot) = all.iter_mut().find(|slot| slot.name == self.name && !slot.temporary) {
            (slot.holder, slot.idle_since) = (None, clock::timestamp());
        }
    }
}
