//! What the page cache holds, and how a cache of another size would have done.

use plimsoll_base::{FileId, Oid, PAGE_SIZE, Result};
use plimsoll_catalog::Relation;
use plimsoll_memory::ChargedVec;
use plimsoll_storage::buffer::FrameInfo;
use plimsoll_types::{Call, Datum, Function, RowSource, Type, record};

use super::count;
use crate::{Backend, RowSink, VirtualTable};

const DEFAULT_TABLESPACE: Oid = Oid(1663);
/// From 0 to 5.
const USAGE_LEVELS: usize = 6;

pub(super) const PG_BUFFERCACHE: VirtualTable = VirtualTable {
    oid: Oid(12_914),
    name: "pg_buffercache",
    is_view: true,
    columns: &[
        ("bufferid", Type::INT4),
        ("relfilenode", Type::OID),
        ("reltablespace", Type::OID),
        ("reldatabase", Type::OID),
        ("relforknumber", Type::INT2),
        ("relblocknumber", Type::INT8),
        ("isdirty", Type::BOOL),
        ("usagecount", Type::INT2),
        ("pinning_backends", Type::INT4),
    ],
    rows: buffers,
};

pub(super) const WORKING_SET: VirtualTable = VirtualTable {
    oid: Oid(12_915),
    name: "plimsoll_working_set",
    is_view: true,
    columns: &[("pool_pages", Type::INT8), ("pool_bytes", Type::INT8), ("hit_ratio", Type::FLOAT8)],
    rows: |backend, sink| {
        backend.shared.storage.pool().working_set().into_iter().try_for_each(|point| {
            sink.push(&[
                count(point.pages),
                count(point.pages * PAGE_SIZE as u64),
                point.hit_ratio.into(),
            ])
        })
    },
};

const SUMMARY_COLUMNS: [(&str, Type); 5] = [
    ("buffers_used", Type::INT4),
    ("buffers_unused", Type::INT4),
    ("buffers_dirty", Type::INT4),
    ("buffers_pinned", Type::INT4),
    ("usagecount_avg", Type::FLOAT8),
];

pub(super) const SUMMARY: Function =
    Function::scalar("pg_buffercache_summary", &[], Type::RECORD, summary)
        .columns(&SUMMARY_COLUMNS)
        .volatile();

pub(super) const USAGE_COUNTS: Function =
    Function::rows("pg_buffercache_usage_counts", &[], Type::RECORD, usage_counts)
        .columns(&[
            ("usage_count", Type::INT4),
            ("buffers", Type::INT4),
            ("dirty", Type::INT4),
            ("pinned", Type::INT4),
        ])
        .volatile();

pub(super) fn file_of(relation: &Relation) -> Option<FileId> {
    match relation {
        Relation::Table(table) => Some(table.file),
        Relation::Index(index) => Some(index.file),
        Relation::Sequence(sequence) => Some(sequence.file),
        Relation::View(_) => None,
    }
}

fn frames(backend: &Backend) -> impl Iterator<Item = FrameInfo> {
    let pool = backend.shared.storage.pool();
    std::iter::successors(pool.frame_from(0), move |frame| pool.frame_from(frame.index + 1))
}

/// Each file's database, by file. The catalog's own files belong to none.
fn owners(backend: &Backend) -> Result<ChargedVec<(FileId, Oid)>> {
    let mut owners = ChargedVec::new(&backend.account);
    for &database in backend.objects().databases()?.iter() {
        backend.objects().each_relation(database, |relation| {
            file_of(relation).map_or(Ok(()), |file| owners.push((file, database)))
        })?;
    }
    owners.sort_unstable();
    Ok(owners)
}

fn buffers(backend: &Backend, sink: &mut RowSink<'_>) -> Result<()> {
    let owners = owners(backend)?;
    for frame in frames(backend) {
        backend.waiter.poll()?;
        let mut row = [Datum::Null; 9];
        if let Some(page) = frame.page {
            let owner = owners.binary_search_by_key(&page.file, |&(file, _)| file);
            row[1..].copy_from_slice(&[
                page.file.0.into(),
                DEFAULT_TABLESPACE.into(),
                owner.map_or(Oid::NONE, |index| owners[index].1).into(),
                (page.fork as u8).into(),
                page.block.0.into(),
                frame.dirty.into(),
                frame.usage.into(),
                frame.pins.into(),
            ]);
        }
        row[0] = (frame.index + 1).into();
        sink.push(&row)?;
    }
    Ok(())
}

fn summary<'a>(call: &Call<'a>, _: &[Datum<'a>]) -> Result<Datum<'a>> {
    let (mut used, mut unused, mut dirty, mut pinned, mut usage) = (0, 0, 0, 0, 0.0);
    for frame in frames(Backend::of(call)?) {
        *if frame.page.is_some() { &mut used } else { &mut unused } += 1;
        dirty += i32::from(frame.dirty);
        pinned += i32::from(frame.pins > 0);
        usage += frame.page.map_or(0.0, |_| f64::from(frame.usage));
    }
    let average = (used > 0).then(|| usage / f64::from(used));
    let values = [used.into(), unused.into(), dirty.into(), pinned.into(), average.into()];
    let field = |(&(name, ty), value)| record::Field { name, ty, value };
    record::build(call.arena, SUMMARY_COLUMNS.iter().zip(values).map(field))
}

struct UsageCounts(std::array::IntoIter<[i32; 4], USAGE_LEVELS>);

impl RowSource for UsageCounts {
    fn next_row<'a>(&mut self, _: &Call<'a>, row: &mut [Datum<'a>]) -> Result<bool> {
        Ok(self.0.next().map(|counts| row.copy_from_slice(&counts.map(Datum::from))).is_some())
    }
}

fn usage_counts<'a>(call: &Call<'a>, _: &[Datum<'a>]) -> Result<Box<dyn RowSource>> {
    let mut levels = std::array::from_fn(|level| [level as i32, 0, 0, 0]);
    for frame in frames(Backend::of(call)?) {
        let [_, buffers, dirty, pinned] =
            &mut levels[usize::from(frame.usage).min(USAGE_LEVELS - 1)];
        *buffers += 1;
        *dirty += i32::from(frame.dirty);
        *pinned += i32::from(frame.pins > 0);
    }
    Ok(Box::new(UsageCounts(levels.into_iter())))
}
