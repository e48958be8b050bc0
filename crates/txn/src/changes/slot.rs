//! One slot, and its file: a single sector, so that a write to it cannot tear.
//!
//! The file holds a magic, the format's version, whether the slot is lost (1 byte), its database
//! (4), its restart and confirmed positions (8 each), and at its end a checksum.

use plimsoll_base::codec::{Field, Reader, checksum};
use plimsoll_base::vfs::SECTOR;
use plimsoll_base::{Error, FORMAT_VERSION, Lsn, Oid, Result, SessionId, SqlState, clock};

const MAGIC: &[u8] = b"plimsoll slot";

/// What decoding through a slot has done since the database was opened.
#[derive(Clone, Copy, Debug, Default)]
pub struct SlotStats {
    pub spilled_transactions: u64,
    pub spills: u64,
    pub spilled_bytes: u64,
    pub transactions: u64,
    pub bytes: u64,
    pub reset: Option<i64>,
}

#[derive(Clone, Debug)]
pub struct Slot {
    pub name: String,
    pub database: Oid,
    /// It has no file, and is held by its session for as long as it exists.
    pub temporary: bool,
    /// Where reading begins. `None` once the log has been given up, which is final.
    pub restart: Option<Lsn>,
    /// Commits that begin before this have been consumed. `None` while the slot is being made.
    pub confirmed: Option<Lsn>,
    pub holder: Option<SessionId>,
    /// When it was last let go, as a `timestamptz`.
    pub idle_since: i64,
    pub stats: SlotStats,
}

impl Slot {
    pub(super) fn check_name(name: &str) -> Result<()> {
        let invalid = |fault| {
            Error::new(SqlState::INVALID_NAME, format!("replication slot name \"{name}\" {fault}"))
        };
        if name.is_empty() {
            return Err(invalid("is too short"));
        }
        if !name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_')) {
            return Err(invalid("contains invalid character").hint(
                "Replication slot names may only contain lower case letters, numbers, and the \
                 underscore character.",
            ));
        }
        Ok(())
    }

    pub(super) fn has_file(&self) -> bool {
        !self.temporary && self.confirmed.is_some()
    }

    /// The restart position, unless the slot is lost.
    pub(super) fn check_valid(&self) -> Result<Lsn> {
        self.restart.ok_or_else(|| {
            let message = format!("can no longer access replication slot \"{}\"", self.name);
            Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message)
                .detail("This replication slot has been invalidated due to \"wal_removed\".")
        })
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let mut sector = [MAGIC, &[FORMAT_VERSION, self.restart.is_none().into()]].concat();
        self.database.0.append_to(&mut sector);
        for position in [self.restart, self.confirmed] {
            position.unwrap_or_default().0.append_to(&mut sector);
        }
        sector.resize(SECTOR - 4, 0);
        checksum(&sector).append_to(&mut sector);
        sector
    }

    /// A damaged file gives a lost slot, which tells its consumer so and can be dropped.
    pub(super) fn decode(name: String, sector: &[u8; SECTOR]) -> Result<Self> {
        let mut fields = Reader::new(sector);
        let sound = fields.take(MAGIC.len())? == MAGIC
            && fields.field::<u8>()? == FORMAT_VERSION
            && checksum(&sector[..SECTOR - 4]) == u32::get(sector, SECTOR - 4);
        let kept = fields.field::<u8>()? == 0 && sound;
        Ok(Self {
            name,
            database: Oid(fields.field()?),
            temporary: false,
            restart: Some(Lsn(fields.field()?)).filter(|_| kept),
            confirmed: Some(Lsn(fields.field()?)),
            holder: None,
            idle_since: clock::timestamp(),
            stats: SlotStats::default(),
        })
    }
}
