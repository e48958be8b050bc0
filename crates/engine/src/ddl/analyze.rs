//! ANALYZE: samples a table's rows, and sorts every column's values in one sort that can spill.

use plimsoll_base::codec::Reader;
use plimsoll_base::settings::setting;
use plimsoll_base::{BlockNo, Result};
use plimsoll_catalog::{ColumnId, Table, read_value, write_value};
use plimsoll_executor::heap_of;
use plimsoll_memory::{Buffer, Grant};
use plimsoll_spill::{Sorted, Sorter, Spool};
use plimsoll_storage::{HeapScan, Pace, Pacer, RowBatch};
use plimsoll_types::row::{Cell, Layout};
use plimsoll_types::{Datum, Type, key};

use super::Editor;
use super::statistics::{Summary, Tally};

/// Rows to sample, and pages to read at most, for each value that a column's lists may hold.
const ROWS_PER_ENTRY: u32 = 300;
/// Pages read first, to learn what share of the rows makes a sample of the right size.
const PROBE_PAGES: u32 = 32;
/// Longer values are counted as all different, and not kept.
const MAX_VALUE: usize = 256;

/// A sort key is the column's place in the list, the value's key, and the value's place in the
/// column's sample.
const PREFIX: usize = size_of::<u16>();
const SUFFIX: usize = size_of::<u32>();

struct Subject {
    id: ColumnId,
    ty: Type,
    tally: Tally,
}

/// Takes sampled rows apart.
struct Sampler<'a> {
    table: &'a Table,
    layout: Layout,
    subjects: Vec<Subject>,
    sorter: Sorter,
    key: Buffer,
    payload: Buffer,
    rows: u64,
}

impl Sampler<'_> {
    fn add(&mut self, row: &[u8]) -> Result<()> {
        self.rows += 1;
        let mut reader = self.layout.reader(row)?;
        for (place, Subject { id, ty, tally }) in (0u16..).zip(&mut self.subjects) {
            if let Cell::Large { len, .. } = reader.locate(id.index())? {
                tally.bytes += len as u64;
                tally.unsorted += 1;
                continue;
            }
            let value = match id.index() < reader.stored_columns() {
                true => reader.get(id.index())?,
                false => self.table.column(*id).missing.datum(),
            };
            if value.is_null() {
                tally.nulls += 1;
                continue;
            }
            tally.bytes += ty.repr().width().unwrap_or(1 + value.bytes().len()) as u64;
            if !ty.has_order() || value.bytes().len() > MAX_VALUE {
                tally.unsorted += 1;
                continue;
            }
            self.key.clear();
            self.key.extend_from_slice(&place.to_be_bytes())?;
            key::encode(*ty, value, key::Order::ASC, &mut self.key)?;
            self.key.extend_from_slice(&(tally.sorted as u32).to_be_bytes())?;
            self.payload.clear();
            write_value(value, &mut self.payload)?;
            self.sorter.push(&self.key, &self.payload)?;
            tally.sorted += 1;
        }
        Ok(())
    }
}

impl Editor<'_> {
    /// Records statistics for `columns`, or for all if there are none. Returns the estimated live and
    /// dead rows.
    pub(super) fn analyze(
        self,
        table: &Table,
        columns: &[ColumnId],
        pace: &Pace,
        grant: &dyn Fn() -> Grant,
        verbose: bool,
    ) -> Result<(u64, u64)> {
        let (access, account) = (&self.backend.access, &self.backend.account);
        let default = self.backend.settings().get(setting::DEFAULT_STATISTICS_TARGET) as u16;
        let chosen =
            table.live_columns().filter(|it| columns.is_empty() || columns.contains(&it.0));
        let subjects = chosen.filter_map(|(id, column)| {
            let target = column.statistics_target.unwrap_or(default);
            (target > 0).then(|| Subject { id, ty: column.ty, tally: Tally::new(target) })
        });
        let mut sampler = Sampler {
            table,
            layout: Layout::new(table.columns.iter().map(|column| column.ty)),
            subjects: subjects.collect(),
            sorter: Sorter::new(account, grant(), access.spill_space()),
            key: Buffer::new(account),
            payload: Buffer::new(account),
            rows: 0,
        };
        let _charge = account.charge(table.bytes())?;
        let target = sampler.subjects.iter().map(|it| it.tally.target).max().unwrap_or(1);
        let wanted = ROWS_PER_ENTRY * u32::from(target);

        let pages = access.blocks(table.file)?;
        let (probed, read) = (pages.min(PROBE_PAGES), pages.min(wanted));
        // Seeded, so that the same rows give the same statistics and the same plans.
        let mut random = fastrand::Rng::with_seed(pages.into());
        let density =
            self.visit_pages(table, pages, probed, pace, |_| Ok(()))?.0 as f64 / f64::from(probed);
        let share = f64::from(wanted) / (density.max(1.0) * f64::from(read));
        let (live, dead) = self.visit_pages(table, pages, read, pace, |row| {
            if random.f64() < share { sampler.add(row) } else { Ok(()) }
        })?;
        let [total, total_dead] =
            [live, dead].map(|it| it * u64::from(pages) / u64::from(read.max(1)));
        if verbose {
            self.inform(format!(
                "\"{}\": scanned {read} of {pages} pages, containing {live} live rows and {dead} dead \
                 rows; {} rows in sample, {total} estimated total rows",
                table.name, sampler.rows
            ));
        }
        if sampler.rows > 0 {
            let mut sorted = sampler.sorter.finish()?;
            for subject in &sampler.subjects {
                self.summarise(table, subject, &mut sorted, total, grant())?;
            }
        }
        Ok((total, total_dead))
    }

    /// Visits the live rows of one page from each of `count` equal stretches, and counts them and the
    /// dead ones.
    fn visit_pages(
        self,
        table: &Table,
        pages: u32,
        count: u32,
        pace: &Pace,
        mut visit: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<(u64, u64)> {
        let access = &self.backend.access;
        let snapshot = access.txn().latest_snapshot()?;
        let mut scan = HeapScan::to_sample(access, &heap_of(table), pace.ring)?;
        let mut pacer = Pacer::new(access, pace);
        let mut batch = RowBatch::new(access.account());
        let mut random = fastrand::Rng::with_seed(count.into());
        let start =
            |stretch: u32| (u64::from(stretch) * u64::from(pages) / u64::from(count)) as u32;
        let mut live = 0;
        for stretch in 0..count {
            pacer.step(access, false)?;
            scan.seek(BlockNo(random.u32(start(stretch)..start(stretch + 1))));
            if scan.next_page(access, &snapshot, &mut batch)? {
                live += batch.rows.len() as u64;
                batch.rows.iter().try_for_each(|row| visit(batch.bytes(row)))?;
            }
        }
        Ok((live, scan.dead_rows()))
    }

    /// Reads one column's part of the sort, and saves what it shows.
    fn summarise(
        self,
        table: &Table,
        it: &Subject,
        sorted: &mut Sorted,
        total: u64,
        grant: Grant,
    ) -> Result<()> {
        let (access, account) = (&self.backend.access, &self.backend.account);
        let _charge = account.charge(usize::from(it.tally.target) * 3 * (MAX_VALUE + 64))?;
        let mut values = Spool::new(account, grant, access.spill_space());
        let mut summary = Summary::new(it.tally, account);
        let mut previous = Buffer::new(account);
        for _ in 0..it.tally.sorted {
            let Some((key, payload)) = sorted.next_row()? else { break };
            let (value, place) = key[PREFIX..].split_at(key.len() - PREFIX - SUFFIX);
            let is_new = *value != previous[..];
            if is_new {
                previous.clear();
                previous.extend_from_slice(value)?;
                values.push(payload)?;
            }
            summary.add(is_new, place.iter().fold(0, |n, &byte| n << 8 | u64::from(byte)))?;
        }
        let value = |rank: usize| {
            let stored = values.get(rank as u64)?.unwrap_or_default();
            read_value(&mut Reader::new(stored)).map(Datum::to_value)
        };
        let mut statistics = summary.finish(total, it.ty.has_order(), value)?;
        statistics.width = it.ty.repr().width().map_or(statistics.width, |width| width as f64);
        self.objects.set_statistics(table.oid, it.id, Some(&statistics))
    }
}
