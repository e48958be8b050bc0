//! A session's prepared statements by name. Those that it has no room for wait on disk.
//!
//! # Invariants
//! - A name is in memory or on disk, never both.
//! - A statement leaves one place only after it has reached the other.

use std::hash::BuildHasher;
use std::sync::Arc;

use hashbrown::HashTable;
use plimsoll_base::hash::RandomState;
use plimsoll_base::{Error, Result, SqlState};
use plimsoll_memory::{Account, Arena, Buffer, Charge, KB, MB};
use plimsoll_spill::DiskMap;
use plimsoll_types::{Datum, Type};

use super::{Kind, Prepared, kind_of};
use crate::store::StoredRow;
use crate::{Backend, Column};

/// The most that one session's statements hold in memory, as a share of the limit.
const SHARE_OF_LIMIT: usize = 256;
const MAX_RESIDENT: usize = 16 * MB;
/// The same once sessions fill the budget.
const RESIDENT_WHEN_CROWDED: usize = 32 * KB;

pub(crate) struct PreparedStatements {
    unnamed: Option<Arc<Prepared>>,
    resident: HashTable<Arc<Prepared>>,
    hasher: RandomState,
    /// The sum of the resident ones' own charges.
    bytes: usize,
    /// Pays for the table.
    charge: Charge,
    spooled: Option<DiskMap>,
}

impl PreparedStatements {
    pub fn new(account: &Account) -> Self {
        Self {
            unnamed: None,
            resident: HashTable::new(),
            hasher: RandomState::default(),
            bytes: 0,
            charge: Charge::new(account),
            spooled: None,
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes + self.charge.bytes() + self.unnamed.as_ref().map_or(0, |it| it.charge.bytes())
    }

    #[inline]
    pub fn close_unnamed(&mut self) {
        self.unnamed = None;
    }

    pub fn remove_named(&mut self) {
        (self.resident, self.bytes, self.spooled) = (HashTable::new(), 0, None);
        self.charge.shrink(self.charge.bytes());
    }

    #[inline]
    fn resident(&self, name: &str) -> Option<&Arc<Prepared>> {
        match name {
            "" => self.unnamed.as_ref(),
            _ => self.resident.find(self.hasher.hash_one(name), |known| &*known.name == name),
        }
    }

    fn scratch(&self) -> Buffer {
        Buffer::new(self.charge.account())
    }

    /// Afterwards one more can be added without fail.
    fn make_room(&mut self, backend: &Backend) -> Result<()> {
        let budget = &backend.shared.budget;
        let room = match budget.is_crowded() {
            true => RESIDENT_WHEN_CROWDED,
            false => (budget.limit() / SHARE_OF_LIMIT).min(MAX_RESIDENT),
        };
        if self.bytes > room {
            self.spool_all(backend)?;
        }
        if self.resident.len() == self.resident.capacity() {
            // While it doubles, the old table and the new one both exist.
            self.charge.resize(3 * self.resident.allocation_size() + KB)?;
            self.resident.reserve(1, |known| self.hasher.hash_one(&*known.name));
            self.charge.shrink(self.charge.bytes().saturating_sub(self.resident.allocation_size()));
        }
        Ok(())
    }

    /// Those in use come back at their next use, so there is no need to know which they are.
    fn spool_all(&mut self, backend: &Backend) -> Result<()> {
        let (mut row, mut scratch) = (StoredRow::new(&backend.account), self.scratch());
        let map = match &mut self.spooled {
            Some(map) => map,
            none => none.insert(DiskMap::new(backend.access.spill_space())?),
        };
        let mut written = Ok(());
        self.resident.retain(|statement| {
            if written.is_ok() {
                written = statement.encode(&mut row).and_then(|()| {
                    map.insert(statement.name.as_bytes(), row.bytes(), &mut scratch)
                });
            }
            self.bytes -= if written.is_ok() { statement.charge.bytes() } else { 0 };
            written.is_err()
        });
        written
    }

    fn admit(&mut self, statement: Arc<Prepared>) {
        let hash = |known: &Arc<Prepared>| self.hasher.hash_one(&*known.name);
        self.bytes += statement.charge.bytes();
        self.resident.insert_unique(hash(&statement), statement, hash);
    }
}

impl Backend {
    #[inline]
    pub fn find_statement(&self, name: &str) -> Result<Option<Arc<Prepared>>> {
        let resident = self.statements.borrow().resident(name).cloned();
        if resident.is_some() { Ok(resident) } else { self.unspool_statement(name) }
    }

    #[inline]
    pub fn statement(&self, name: &str) -> Result<Arc<Prepared>> {
        self.find_statement(name)?.ok_or_else(|| {
            let message = match name {
                "" => "unnamed prepared statement does not exist".to_owned(),
                _ => format!("prepared statement \"{name}\" does not exist"),
            };
            Error::new(SqlState::INVALID_SQL_STATEMENT_NAME, message)
        })
    }

    fn unspool_statement(&self, name: &str) -> Result<Option<Arc<Prepared>>> {
        let list = &mut *self.statements.borrow_mut();
        let mut scratch = list.scratch();
        let Some(map) = &list.spooled else { return Ok(None) };
        let Some(bytes) = map.get(name.as_bytes(), &mut scratch)? else { return Ok(None) };
        let statement = Arc::new(Prepared::decode(self, name, bytes)?);
        list.make_room(self)?;
        if let Some(map) = &mut list.spooled {
            map.remove(name.as_bytes(), &mut scratch)?;
        }
        list.admit(statement.clone());
        Ok(Some(statement))
    }

    pub fn add_statement(&self, statement: Arc<Prepared>) -> Result<()> {
        if statement.name.is_empty() {
            self.statements.borrow_mut().unnamed = Some(statement);
            return Ok(());
        }
        if self.find_statement(&statement.name)?.is_some() {
            let message = format!("prepared statement \"{}\" already exists", statement.name);
            return Err(Error::new(SqlState::DUPLICATE_PREPARED_STATEMENT, message));
        }
        let list = &mut *self.statements.borrow_mut();
        list.make_room(self)?;
        list.admit(statement);
        Ok(())
    }

    pub fn remove_statement(&self, name: &str) -> Result<()> {
        let list = &mut *self.statements.borrow_mut();
        let mut scratch = list.scratch();
        if name.is_empty() {
            list.close_unnamed();
        } else if let Ok(entry) =
            list.resident.find_entry(list.hasher.hash_one(name), |it| &*it.name == name)
        {
            list.bytes -= entry.remove().0.charge.bytes();
        } else if let Some(map) = &mut list.spooled {
            map.remove(name.as_bytes(), &mut scratch)?;
            list.spooled.take_if(|map| map.is_empty());
        }
        Ok(())
    }

    pub fn each_named_statement(
        &self,
        mut visit: impl FnMut(&Prepared) -> Result<()>,
    ) -> Result<()> {
        let list = self.statements.borrow();
        list.resident.iter().try_for_each(|statement| visit(statement))?;
        let Some(map) = &list.spooled else { return Ok(()) };
        map.each(&mut list.scratch(), |name, bytes| {
            visit(&Prepared::decode(self, Datum::Bytes(name).str(), bytes)?)
        })
    }
}

impl Prepared {
    fn encode(&self, row: &mut StoredRow) -> Result<()> {
        row.clear();
        row.push(Datum::text(&self.text))?;
        row.push(self.command.as_deref().into())?;
        row.push(self.created.into())?;
        row.push(Datum::Int(self.runs.get() as i64))?;
        row.push(Datum::Int(self.tailored_runs.get() as i64))?;
        row.push(matches!(self.kind, Kind::Planned).into())?;
        for types in [&self.declared, &self.parameters] {
            row.push(Datum::Int(types.len() as i64))?;
            types.iter().try_for_each(|ty| row.push(Datum::Int(ty.code() as i64)))?;
        }
        row.push(self.columns.as_ref().map(|columns| columns.len() as i64).into())?;
        self.columns.as_deref().unwrap_or_default().iter().try_for_each(|column| {
            let Column { name, ty, modifier, table, attribute } = column.clone();
            [
                Datum::text(&name),
                Datum::Int(ty.code() as i64),
                modifier.into(),
                table.into(),
                attribute.into(),
            ]
            .into_iter()
            .try_for_each(|value| row.push(value))
        })
    }

    fn decode(backend: &Backend, name: &str, bytes: &[u8]) -> Result<Self> {
        let _copies = backend.account.charge(2 * bytes.len())?;
        let mut row = StoredRow::new(&backend.account);
        row.load(bytes)?;
        let mut values = row.iter();
        let mut next = || values.next().unwrap_or_default();
        let as_type = |code: i64| Type::from_code(code as u64).unwrap_or(Type::UNKNOWN);
        let (text, command) = (next().str(), next().non_null().map(Datum::str));
        let [created, runs, tailored_runs] = [(); 3].map(|()| next().int());
        let is_planned = next().is_true();
        let [declared, parameters]: [Vec<_>; 2] =
            [(); 2].map(|()| (0..next().int()).map(|_| as_type(next().int())).collect());
        let columns = next().non_null().map(|count| {
            let column = |_| Column {
                name: next().str().into(),
                ty: as_type(next().int()),
                modifier: next().int() as i32,
                table: next().oid(),
                attribute: next().int() as i16,
            };
            (0..count.int()).map(column).collect()
        });
        let kind = match is_planned {
            true => Kind::Planned,
            false => (backend.parse_one(text, &Arena::new(&backend.account))?)
                .map_or(Kind::Empty, |parsed| kind_of(&parsed.statement)),
        };
        let source = super::Origin { name, text, command, declared: &declared };
        let statement = Self { created, ..Self::new(backend, source, kind, &parameters, columns)? };
        statement.runs.add(runs as u64);
        statement.tailored_runs.add(tailored_runs as u64);
        Ok(statement)
    }
}
