//! A queued check or action, and its form in a spool.

use plimsoll_base::codec::{Field, Reader};
use plimsoll_base::{Error, FileId, Oid, Result, RowId};
use plimsoll_memory::Buffer;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// The values are the child's key.
    ChildWritten,
    /// The values are the parent's old key.
    ParentDeleted,
    /// The same, then the new key.
    ParentUpdated,
    /// The two values are the encoded key, and the saved values that it was made from.
    MaybeDuplicate { index: Oid, file: FileId },
}

/// Followed in the spool by values.
#[derive(Clone, Copy)]
pub(super) struct Event {
    pub kind: Kind,
    pub constraint: Oid,
    /// The table that the constraint belongs to: a foreign key's child.
    pub owner: Oid,
    /// The table that was written.
    pub table: Oid,
    pub file: FileId,
    pub row: RowId,
    pub initially_deferred: bool,
}

impl Event {
    const MAX_LEN: usize = 40;

    /// Replaces `out`.
    pub fn write(&self, out: &mut Buffer) -> Result<()> {
        out.clear();
        let out = out.reserve(Self::MAX_LEN)?;
        match self.kind {
            Kind::ChildWritten => out.push(0),
            Kind::ParentDeleted => out.push(1),
            Kind::ParentUpdated => out.push(2),
            Kind::MaybeDuplicate { index, file } => {
                out.push(3);
                index.0.append_to(out);
                file.0.append_to(out);
            }
        }
        for id in [self.constraint.0, self.owner.0, self.table.0, self.file.0] {
            id.append_to(out);
        }
        self.row.to_bits().append_to(out);
        out.push(self.initially_deferred.into());
        Ok(())
    }

    /// The event, and its values.
    pub fn read(bytes: &[u8]) -> Result<(Self, &[u8])> {
        let mut fields = Reader::new(bytes);
        let kind = match fields.field::<u8>()? {
            0 => Kind::ChildWritten,
            1 => Kind::ParentDeleted,
            2 => Kind::ParentUpdated,
            3 => {
                Kind::MaybeDuplicate { index: Oid(fields.field()?), file: FileId(fields.field()?) }
            }
            _ => return Err(Error::corrupt("a queued constraint check is unreadable")),
        };
        let event = Self {
            kind,
            constraint: Oid(fields.field()?),
            owner: Oid(fields.field()?),
            table: Oid(fields.field()?),
            file: FileId(fields.field()?),
            row: RowId::from_bits(fields.field()?),
            initially_deferred: fields.field::<u8>()? != 0,
        };
        Ok((event, fields.rest()))
    }
}
