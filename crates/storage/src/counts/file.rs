//! Keeping the counts from a clean close to the next opening.
//!
//! The file is records of an id (4 bytes), the figures (8 each) and a checksum (4). The last has id
//! zero, and in place of figures the time of the last survey and whether counts were incomplete.
//! Opening removes the file, so a crash leaves none. It is advice: no failure here is an error.

use std::io;
use std::path::Path;
use std::sync::Arc;

use plimsoll_base::codec::{Field, checksum};
use plimsoll_base::sync::{AtomicBool, AtomicI64, Mutex, Ordering};
use plimsoll_base::vfs::{OpenMode, Vfs};
use plimsoll_base::{Oid, clock};
use plimsoll_memory::Account;

use super::{FIGURES, Reading, RelationCounts};

const NAME: &str = "statistics";
const BODY: usize = 4 + 8 * FIGURES;
const RECORD: usize = BODY + 4;

fn encode(relation: Oid, reading: &Reading) -> [u8; RECORD] {
    let mut record = [0; RECORD];
    relation.0.set(&mut record, 0);
    for (place, &figure) in reading.0.iter().enumerate() {
        (figure as u64).set(&mut record, 4 + 8 * place);
    }
    checksum(&record[..BODY]).set(&mut record, BODY);
    record
}

fn decode(record: &[u8; RECORD]) -> Option<(Oid, Reading)> {
    let figures = std::array::from_fn(|place| u64::get(record, 4 + 8 * place) as i64);
    (checksum(&record[..BODY]) == u32::get(record, BODY))
        .then(|| (Oid(u32::get(record, 0)), Reading(figures)))
}

impl RelationCounts {
    pub(crate) fn open(vfs: &dyn Vfs, dir: &Path, account: &Account, is_new: bool) -> Arc<Self> {
        let counts = Self {
            entries: Mutex::default(),
            account: account.clone(),
            incomplete: AtomicBool::new(false),
            surveyed: AtomicI64::new(clock::timestamp()),
        };
        if !is_new && counts.load(vfs, dir).is_err() {
            counts.incomplete.store(true, Ordering::Relaxed);
        }
        Arc::new(counts)
    }

    fn load(&self, vfs: &dyn Vfs, dir: &Path) -> io::Result<()> {
        let path = &dir.join(NAME);
        let file = vfs.open(path, OpenMode::Existing)?;
        let (mut record, mut offset) = ([0; RECORD], 0);
        let loaded = loop {
            let read = file.read_exact_at(&mut record, offset);
            match read.ok().and_then(|()| decode(&record)) {
                None => break Err(io::ErrorKind::InvalidData.into()),
                Some((Oid::NONE, Reading([surveyed, incomplete, ..]))) => {
                    self.surveyed.fetch_min(surveyed, Ordering::Relaxed);
                    self.incomplete.fetch_or(incomplete != 0, Ordering::Relaxed);
                    break Ok(());
                }
                Some((relation, saved)) => self.revise(relation, |reading| *reading = saved),
            }
            offset += RECORD as u64;
        };
        drop(file);
        vfs.remove(path).and_then(|()| vfs.sync_dir(dir)).and(loaded)
    }

    pub(crate) fn save(&self, vfs: &dyn Vfs, dir: &Path) {
        let mut last = Reading::default();
        last.0[..2].copy_from_slice(&[
            self.surveyed.load(Ordering::Relaxed),
            self.incomplete.load(Ordering::Relaxed).into(),
        ]);
        let entries = self.entries.lock();
        let records = entries.iter().map(|(&relation, entry)| (relation, entry.sum()));
        let saved = vfs.open(&dir.join(NAME), OpenMode::Create).and_then(|file| {
            let offsets = (0..).step_by(RECORD);
            records
                .chain([(Oid::NONE, last)])
                .zip(offsets)
                .try_for_each(|((relation, it), at)| file.write_all_at(&encode(relation, &it), at))
        });
        if let Err(error) = saved {
            tracing::warn!("the statistics of tables were not saved: {error}");
        }
    }
}
