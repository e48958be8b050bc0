//! Counting page traffic without sharing a cache line: each session counts for itself, and a
//! reader adds the sessions up.

use std::sync::{Arc, Weak};

use plimsoll_base::FileId;
use plimsoll_base::hash::HashMap;
use plimsoll_base::sync::{AtomicU32, Counter, Mutex, Ordering};
use plimsoll_memory::{Account, Budget, Charge, Consumer};

/// Who does the I/O: `pg_stat_io.backend_type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    Client,
    BackgroundWriter,
    Checkpointer,
    /// Recovery.
    Startup,
}

impl Backend {
    pub const ALL: [Self; 4] =
        [Self::Client, Self::BackgroundWriter, Self::Checkpointer, Self::Startup];
}

/// What for: `pg_stat_io.context`, or else a temporary relation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Context {
    Normal,
    BulkRead,
    BulkWrite,
    Vacuum,
    Temporary,
}

impl Context {
    pub const ALL: [Self; 5] =
        [Self::Normal, Self::BulkRead, Self::BulkWrite, Self::Vacuum, Self::Temporary];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    Hits,
    /// Calls, each for one page or several.
    Reads,
    PagesRead,
    Writes,
    PagesWritten,
    Extends,
    /// Frames given to another page.
    Allocations,
    /// Pages displaced by the clock.
    Evictions,
    /// Pages displaced within a ring.
    Reuses,
    Syncs,
    /// Rounds that the background writer ended at `bgwriter_lru_maxpages`.
    CappedRounds,
}

const OPS: usize = Op::CappedRounds as usize + 1;

/// Totals since the database was opened. A view that can be reset subtracts an earlier reading.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct IoCounts([[u64; OPS]; Context::ALL.len()]);

impl IoCounts {
    pub fn get(&self, context: Context, op: Op) -> u64 {
        self.0[context as usize][op as usize]
    }

    /// Over all contexts.
    pub fn total(&self, op: Op) -> u64 {
        self.0.iter().map(|ops| ops[op as usize]).sum()
    }

    fn combined(mut self, other: &Self, by: fn(u64, u64) -> u64) -> Self {
        let pairs = self.0.as_flattened_mut().iter_mut().zip(other.0.as_flattened());
        pairs.for_each(|(count, other)| *count = by(*count, *other));
        self
    }

    pub fn plus(self, other: &Self) -> Self {
        self.combined(other, u64::saturating_add)
    }

    pub fn since(self, earlier: &Self) -> Self {
        self.combined(earlier, u64::saturating_sub)
    }
}

/// Pages of one file that were found in the pool, and that had to be read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FileCounts {
    pub hits: u64,
    pub reads: u64,
}

#[derive(Default)]
struct FileTally {
    /// Zero while the tally is free.
    file: AtomicU32,
    hits: Counter,
    reads: Counter,
}

const FILE_TALLIES: usize = 64;
const MAX_PROBES: usize = 4;

/// One session's counters. Only it writes them.
pub struct SessionStats {
    backend: Backend,
    ops: [[Counter; OPS]; Context::ALL.len()],
    /// For the files that it has used lately, placed by their ids.
    files: [FileTally; FILE_TALLIES],
    all: Weak<Stats>,
}

impl SessionStats {
    fn new(backend: Backend, all: Weak<Stats>) -> Self {
        Self {
            backend,
            ops: Default::default(),
            files: std::array::from_fn(|_| FileTally::default()),
            all,
        }
    }

    pub fn counts(&self) -> IoCounts {
        IoCounts(self.ops.each_ref().map(|ops| ops.each_ref().map(Counter::get)))
    }

    #[inline]
    pub(crate) fn count(&self, context: Context, op: Op, n: u64) {
        self.ops[context as usize][op as usize].add(n);
    }

    #[inline]
    pub(crate) fn count_hit(&self, context: Context, file: FileId) {
        self.count(context, Op::Hits, 1);
        self.tally(file).hits.add(1);
    }

    pub(crate) fn count_read(&self, context: Context, file: FileId, pages: u64) {
        self.count(context, Op::Reads, 1);
        self.count(context, Op::PagesRead, pages);
        self.tally(file).reads.add(pages);
    }

    #[inline]
    fn places(&self, file: FileId) -> impl Iterator<Item = &FileTally> {
        (0..MAX_PROBES).map(move |probe| &self.files[(file.0 as usize + probe) % FILE_TALLIES])
    }

    #[inline]
    fn find(&self, file: FileId) -> Option<&FileTally> {
        self.places(file).find(|tally| tally.file.load(Ordering::Relaxed) == file.0)
    }

    #[inline]
    fn tally(&self, file: FileId) -> &FileTally {
        self.find(file).unwrap_or_else(|| self.new_tally(file))
    }

    /// Takes over the least used place, passing its counts on to the shared totals.
    #[cold]
    fn new_tally(&self, file: FileId) -> &FileTally {
        let tally = self
            .places(file)
            .min_by_key(|tally| tally.hits.get() + tally.reads.get())
            .expect("there are places");
        if let Some(all) = self.all.upgrade() {
            let mut totals = all.totals.lock();
            totals.absorb(tally);
            totals.enter(file);
            tally.file.store(file.0, Ordering::Relaxed);
        }
        tally
    }
}

/// All the sessions' counters.
pub struct Stats {
    totals: Mutex<Totals>,
    /// For pages written as the pool shrinks, which some client's request brought about.
    shrinking: SessionStats,
}

struct Totals {
    sessions: Vec<Arc<SessionStats>>,
    /// Of sessions that have ended, by backend.
    ended: [IoCounts; Backend::ALL.len()],
    /// What the sessions no longer hold, less what was reset, so it may have wrapped below zero.
    files: HashMap<FileId, FileCounts>,
    charge: Charge,
}

impl Totals {
    /// Starts counting for `file`. This runs under latches, so if memory is not to be had at once
    /// the file goes uncounted for now.
    fn enter(&mut self, file: FileId) {
        let wanted = 3 * (self.files.len() + 1) * size_of::<(FileId, FileCounts)>();
        if self.charge.bytes() >= wanted || self.charge.grow_if_free(wanted - self.charge.bytes()) {
            self.files.entry(file).or_default();
        }
    }

    fn absorb(&mut self, tally: &FileTally) {
        let [hits, reads] = [&tally.hits, &tally.reads].map(Counter::take);
        if let Some(counts) = self.files.get_mut(&FileId(tally.file.load(Ordering::Relaxed))) {
            *counts = FileCounts {
                hits: counts.hits.wrapping_add(hits),
                reads: counts.reads.wrapping_add(reads),
            };
        }
    }

    /// `counts`, with what the sessions still hold for `file` added or taken away.
    fn with_held(&self, file: FileId, counts: FileCounts, by: fn(u64, u64) -> u64) -> FileCounts {
        self.sessions.iter().filter_map(|session| session.find(file)).fold(
            counts,
            |counts, tally| FileCounts {
                hits: by(counts.hits, tally.hits.get()),
                reads: by(counts.reads, tally.reads.get()),
            },
        )
    }
}

impl Stats {
    pub(crate) fn new(budget: &Arc<Budget>) -> Arc<Self> {
        let charge = Charge::new(&Account::new(budget, Consumer::Fixed));
        let totals = Totals {
            sessions: Vec::new(),
            ended: Default::default(),
            files: HashMap::default(),
            charge,
        };
        Arc::new(Self {
            totals: Mutex::new(totals),
            shrinking: SessionStats::new(Backend::Client, Weak::new()),
        })
    }

    pub(crate) fn of_shrinking(&self) -> &SessionStats {
        &self.shrinking
    }

    pub(crate) fn enrol(self: &Arc<Self>, backend: Backend) -> Arc<SessionStats> {
        let session = Arc::new(SessionStats::new(backend, Arc::downgrade(self)));
        self.totals.lock().sessions.push(session.clone());
        session
    }

    pub(crate) fn retire(&self, session: &Arc<SessionStats>) {
        let totals = &mut *self.totals.lock();
        totals.sessions.retain(|each| !Arc::ptr_eq(each, session));
        session.files.iter().for_each(|tally| totals.absorb(tally));
        let ended = &mut totals.ended[session.backend as usize];
        *ended = ended.plus(&session.counts());
    }

    pub fn io(&self, backend: Backend) -> IoCounts {
        let totals = self.totals.lock();
        let live = totals.sessions.iter().map(|session| &**session).chain([&self.shrinking]);
        live.filter(|session| session.backend == backend)
            .fold(totals.ended[backend as usize], |sum, session| sum.plus(&session.counts()))
    }

    pub fn file(&self, file: FileId) -> FileCounts {
        let totals = self.totals.lock();
        totals.with_held(
            file,
            totals.files.get(&file).copied().unwrap_or_default(),
            u64::wrapping_add,
        )
    }

    pub fn reset_file(&self, file: FileId) {
        let mut totals = self.totals.lock();
        let zeroed = totals.with_held(file, FileCounts::default(), u64::wrapping_sub);
        totals.files.entry(file).and_modify(|counts| *counts = zeroed);
    }

    pub(crate) fn forget_file(&self, file: FileId) {
        self.totals.lock().files.remove(&file);
    }
}
