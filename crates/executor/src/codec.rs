//! Lists of values as bytes, for rows that an operator holds. Each value is a tag and then its
//! bytes, so no types are needed to read them back. Never stored beyond a transaction.

use plimsoll_base::Result;
use plimsoll_base::codec::{Field, Reader};
use plimsoll_memory::Buffer;
use plimsoll_plan::Slot;
use plimsoll_types::Datum;

use crate::frame::{BufferId, Frame};

const NULL: u8 = 0;
const SMALL_INT: u8 = 1;
const INT: u8 = 2;
const FLOAT: u8 = 3;
const LONG_BYTES: u8 = 4;
/// From here on, a tag is this plus the length of the bytes that follow.
const SHORT_BYTES: u8 = 5;

#[inline]
pub(crate) fn write(datum: Datum<'_>, out: &mut Buffer) -> Result<()> {
    fn tagged(tag: u8, field: impl Field, out: &mut Vec<u8>) {
        out.push(tag);
        field.append_to(out);
    }
    let out = out.reserve(1 + u64::LEN + datum.bytes().len())?;
    match datum {
        Datum::Null => out.push(NULL),
        Datum::Int(value) => match i32::try_from(value) {
            Ok(small) => tagged(SMALL_INT, small, out),
            Err(_) => tagged(INT, value, out),
        },
        Datum::Float(value) => tagged(FLOAT, value.to_bits(), out),
        Datum::Bytes(bytes) => {
            match u8::try_from(bytes.len() + usize::from(SHORT_BYTES)) {
                Ok(tag) => out.push(tag),
                Err(_) => tagged(LONG_BYTES, bytes.len() as u64, out),
            }
            out.extend_from_slice(bytes);
        }
    }
    Ok(())
}

#[inline]
pub(crate) fn read<'a>(row: &mut Reader<'a>) -> Result<Datum<'a>> {
    Ok(match row.field::<u8>()? {
        NULL => Datum::Null,
        SMALL_INT => row.field::<i32>()?.into(),
        INT => Datum::Int(row.field()?),
        FLOAT => Datum::Float(f64::from_bits(row.field()?)),
        LONG_BYTES => {
            let len = row.field::<u64>()?;
            Datum::Bytes(row.take(len as usize)?)
        }
        tag => Datum::Bytes(row.take(usize::from(tag - SHORT_BYTES))?),
    })
}

/// Reads values until the bytes end.
pub(crate) fn read_all<'a, C: FromIterator<Datum<'a>>>(row: &'a [u8]) -> Result<C> {
    let mut row = Reader::new(row);
    std::iter::from_fn(|| (!row.is_empty()).then(|| read(&mut row))).collect()
}

impl Frame {
    /// Appends the values of `slots`.
    #[inline]
    pub fn append(&self, slots: &[Slot], out: &mut Buffer) -> Result<()> {
        self.values(slots).try_for_each(|value| write(value, out))
    }

    /// Replaces `out` by the values of `slots`.
    #[inline]
    pub fn save<'o>(&self, slots: &[Slot], out: &'o mut Buffer) -> Result<&'o [u8]> {
        out.clear();
        self.append(slots, out)?;
        Ok(out)
    }

    /// Puts saved values in `slots`, replacing the contents of `buffer`.
    #[inline]
    pub fn restore(&mut self, buffer: BufferId, slots: &[Slot], row: &[u8]) -> Result<()> {
        self.buffer(buffer).clear();
        let mut row = Reader::new(row);
        slots.iter().try_for_each(|&slot| self.put(buffer, slot, read(&mut row)?))
    }

    /// The same for the values at some positions, which ascend.
    pub fn restore_some(
        &mut self,
        buffer: BufferId,
        columns: &[(usize, Slot)],
        row: &[u8],
    ) -> Result<()> {
        self.buffer(buffer).clear();
        let (mut row, mut taken, mut value) = (Reader::new(row), 0, Datum::Null);
        for &(position, slot) in columns {
            while taken <= position {
                value = read(&mut row)?;
                taken += 1;
            }
            self.put(buffer, slot, value)?;
        }
        Ok(())
    }
}
