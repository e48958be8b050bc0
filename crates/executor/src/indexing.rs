//! An index's entries, computed from its table's stored rows: to build it, or to check it.
//!
//! Each function takes the plan of a table, and works on its first index.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_catalog::Index;
use plimsoll_memory::{Buffer, Grant};
use plimsoll_plan::{Slot, TablePlan};
use plimsoll_spill::{Sorted, Sorter};
use plimsoll_storage::{BuildScan, Built, Completing, KeyOf, Keyed, RowRef, SortedEntries};
use plimsoll_types::Type;
use plimsoll_types::key::{self, Order};
use plimsoll_types::row::{self, Layout};

use crate::machine::Machine;
use crate::maintenance::with_machine;
use crate::stored::{Rows, heap_of, layout_of, tree_of};
use crate::write::{Entry, KeyState, describe_key, order_of};
use crate::{Host, violation};

/// A key of columns alone, which can be read straight from most rows.
struct PlainKey {
    layout: Layout,
    columns: Vec<(usize, Type, Order)>,
    /// A row with fewer columns lacks one of them.
    width: usize,
}

struct Indexer<'p> {
    plan: &'p TablePlan,
    index: &'p Index,
    plain: Option<PlainKey>,
    columns: Vec<(usize, Slot)>,
    rows: Rows,
    entry: Entry,
}

impl PlainKey {
    fn of(plan: &TablePlan, index: &Index) -> Option<Self> {
        let keys = index.keys.iter().zip(&plan.target.indexes[0].keys);
        let columns =
            keys.map(|(key, bound)| Some((key.column()?.index(), bound.ty, order_of(key))));
        let columns: Vec<_> = columns.collect::<Option<_>>()?;
        let width = columns.iter().map(|column| column.0 + 1).max()?;
        (index.predicate.is_none() && index.included.is_empty()).then(|| Self {
            layout: layout_of(&plan.target.table),
            columns,
            width,
        })
    }

    /// Appends the key and says whether it is free of NULLs, unless the row needs more work.
    #[inline]
    fn encode(&self, row: &[u8], out: &mut Buffer) -> Result<Option<bool>> {
        let (mut reader, mut complete) = (self.layout.reader(row)?, true);
        if row::has_large_values(row) || reader.stored_columns() < self.width {
            return Ok(None);
        }
        for &(column, ty, order) in &self.columns {
            let value = reader.get(column)?;
            complete &= !value.is_null();
            key::encode(ty, value, order, out)?;
        }
        Ok(Some(complete))
    }
}

impl<'p> Indexer<'p> {
    fn new(plan: &'p TablePlan, m: &mut Machine) -> Result<Self> {
        let target = &plan.target;
        let index = target.table.indexes.first().ok_or_else(|| Error::internal("no such index"))?;
        let read = target.table.live_columns().filter(|&(id, _)| index.reads(id));
        let columns = read.map(|(id, _)| (id.index(), target.row[id.index()])).collect();
        let (rows, entry) = (Rows::new(&target.table, m.frame())?, Entry::new(target, m.account()));
        Ok(Self { plan, index, plain: PlainKey::of(plan, index), columns, rows, entry })
    }

    fn load(&mut self, row: &[u8], m: &mut Machine) -> Result<()> {
        self.rows.fill(m.frame(), |_, batch| {
            batch.clear();
            batch.data.extend_from_slice(row)?;
            batch.rows.push(RowRef { len: row.len() as u32, ..RowRef::default() })
        })?;
        self.rows.load_columns(&self.plan.target.table, &self.columns, 0, m)
    }

    #[inline]
    fn key_of(
        &mut self,
        version: &RowRef,
        row: &[u8],
        key: &mut Buffer,
        included: &mut Buffer,
        m: &mut Machine,
    ) -> Result<Keyed> {
        if let Some(plain) = &self.plain
            && let Some(complete) = plain.encode(row, key)?
        {
            let unique = self.index.unique && (complete || self.index.nulls_not_distinct);
            return Ok(if unique { Keyed::Unique } else { Keyed::Plain });
        }
        if let Err(error) = self.load(row, m) {
            // Transactions do not end in the order of their ids, so a version that nobody can see may
            // seem to be needed for longer than the large values that its successor had.
            let lost = error.state == SqlState::DATA_CORRUPTED && version.xmax != 0;
            let is_dead = lost && !m.access.is_live(&self.rows.heap, version.id)?;
            m.frame().unread.clear();
            return if is_dead { Ok(Keyed::Skip) } else { Err(error) };
        }
        let keyed = match self.entry.compute(&self.plan.target, 0, m)? {
            KeyState::Absent => return Ok(Keyed::Skip),
            KeyState::Plain => Keyed::Plain,
            KeyState::Unique => Keyed::Unique,
        };
        key.extend_from_slice(&self.entry.key)?;
        included.extend_from_slice(&self.entry.included)?;
        Ok(keyed)
    }
}

fn with_keys(
    host: &dyn Host,
    plan: &TablePlan,
    work: &mut dyn FnMut(&mut KeyOf<'_>) -> Result<()>,
) -> Result<()> {
    with_machine(host, plan.slots.len(), |m| {
        let mut indexer = Indexer::new(plan, m)?;
        work(&mut |version, row, key, included| indexer.key_of(version, row, key, included, m))
    })
}

/// The key of a stored row, as errors show it.
fn describe_row(host: &dyn Host, plan: &TablePlan, row: &[u8]) -> Result<String> {
    with_machine(host, plan.slots.len(), |m| {
        Indexer::new(plan, m)?.load(row, m)?;
        describe_key(&plan.target, 0, m)
    })
}

/// About how many entries `scan` will make and how many bytes they have, from a few pages.
pub fn sample_entries(host: &dyn Host, plan: &TablePlan, scan: &BuildScan) -> Result<(u64, u64)> {
    let (sample, mut bytes) = (scan.sample(), 0);
    with_keys(host, plan, &mut |key_of| {
        host.access().collect_entries(&sample, key_of, &mut |key, rest| {
            bytes += (key.len() + rest.len()) as u64;
            Ok(())
        })
    })?;
    let scaled = |count: u64| count * scan.blocks() / sample.blocks_done().max(1);
    Ok((scaled(sample.entries()), scaled(bytes)))
}

/// Sorts the entries of the shares of `scan` that this session gets. `scanned` is called between.
pub fn sort_entries(
    host: &dyn Host,
    plan: &TablePlan,
    scan: &BuildScan,
    grant: Grant,
    scanned: &dyn Fn(),
) -> Result<Sorted> {
    let access = host.access();
    let mut sorter = Sorter::new(access.account(), grant, access.spill_space());
    with_keys(host, plan, &mut |key_of| {
        access.collect_entries(scan, key_of, &mut |key, rest| sorter.push(key, rest))
    })?;
    scanned();
    sorter.finish()
}

/// Writes all the `entries` of `scan` to a new file.
pub fn fill_index(
    host: &dyn Host,
    plan: &TablePlan,
    scan: &BuildScan,
    entries: &mut dyn SortedEntries,
    report: &dyn Fn(u64),
) -> Result<Built> {
    let (table, index) = (&plan.target.table, &plan.target.table.indexes[0]);
    let built = host.access().fill_tree(index.oid, scan, entries, report)?;
    let Some(row) = &built.duplicate else { return Ok(built) };
    Err(violation::duplicate_in_build(table, index, &describe_row(host, plan, row)?))
}

/// Adds the rows that `scan` sees and the index lacks.
pub fn complete_index(
    host: &dyn Host,
    plan: &TablePlan,
    scan: &BuildScan,
    ceiling: Option<usize>,
    report: &dyn Fn(Completing),
) -> Result<()> {
    let (access, table, index) = (host.access(), &plan.target.table, &plan.target.table.indexes[0]);
    with_keys(host, plan, &mut |key_of| {
        let grant = Grant::new(access.account(), ceiling);
        match access.complete_tree(&tree_of(index), scan, grant, key_of, report)? {
            Some(row) => Err(violation::duplicate(table, index, &describe_row(host, plan, &row)?)),
            None => Ok(()),
        }
    })
}

/// Reports each way in which the index is damaged or disagrees with its table.
pub fn check_index(
    host: &dyn Host,
    plan: &TablePlan,
    report: &mut dyn FnMut(String),
) -> Result<()> {
    let table = &plan.target.table;
    with_keys(host, plan, &mut |key_of| {
        host.access().check_tree(&tree_of(&table.indexes[0]), &heap_of(table), key_of, report)
    })
}
