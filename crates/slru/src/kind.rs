//! The seven logs, and what differs between them.

use plimsoll_base::{PAGE_SIZE, WaitEvent};

use crate::BANK_PAGES;

/// Which log a cache holds, in the order of `pg_stat_slru`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlruKind {
    CommitTimestamp,
    MultixactMember,
    MultixactOffset,
    Notify,
    Serializable,
    Subtransaction,
    Transaction,
}

impl SlruKind {
    pub const ALL: [Self; 7] = [
        Self::CommitTimestamp,
        Self::MultixactMember,
        Self::MultixactOffset,
        Self::Notify,
        Self::Serializable,
        Self::Subtransaction,
        Self::Transaction,
    ];

    /// The log's name in `pg_stat_slru`; with `_buffers`, the setting for its cache's size.
    pub fn name(self) -> &'static str {
        match self {
            Self::CommitTimestamp => "commit_timestamp",
            Self::MultixactMember => "multixact_member",
            Self::MultixactOffset => "multixact_offset",
            Self::Notify => "notify",
            Self::Serializable => "serializable",
            Self::Subtransaction => "subtransaction",
            Self::Transaction => "transaction",
        }
    }

    /// Whether the log outlives a restart. The others are never synced, and are emptied on opening.
    pub fn is_durable(self) -> bool {
        !matches!(self, Self::Notify | Self::Serializable | Self::Subtransaction)
    }

    /// Whether `bytes`, read at `offset` of this log's file `number`, are whole and undamaged.
    pub fn is_sound(self, number: u64, offset: u64, bytes: &[u8]) -> bool {
        crate::files::is_sound(self, number, offset, bytes)
    }

    /// The cache's size unless a setting gives one.
    pub fn default_pages(self, memory_limit: usize) -> usize {
        match self {
            Self::MultixactOffset | Self::Notify => 16,
            Self::MultixactMember | Self::Serializable => 32,
            Self::CommitTimestamp | Self::Subtransaction | Self::Transaction => {
                (memory_limit / PAGE_SIZE / 512).clamp(BANK_PAGES, 1024) / BANK_PAGES * BANK_PAGES
            }
        }
    }

    /// The events for waiting on a bank's lock, and on another session's I/O.
    pub(crate) fn wait_events(self) -> (WaitEvent, WaitEvent) {
        use WaitEvent::*;
        match self {
            Self::CommitTimestamp => (CommitTsSlru, CommitTsBuffer),
            Self::MultixactMember => (MultiXactMemberSlru, MultiXactMemberBuffer),
            Self::MultixactOffset => (MultiXactOffsetSlru, MultiXactOffsetBuffer),
            Self::Notify => (NotifySlru, NotifyBuffer),
            Self::Serializable => (SerialSlru, SerialBuffer),
            Self::Subtransaction => (SubtransSlru, SubtransBuffer),
            Self::Transaction => (XactSlru, XactBuffer),
        }
    }
}
