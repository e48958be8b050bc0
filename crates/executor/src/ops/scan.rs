//! Reading a whole table, one row by its address, or a table that the engine makes up.

use plimsoll_base::{Oid, Result, RowId};
use plimsoll_memory::{Arena, Buffer, ChargedVec};
use plimsoll_plan::{Expr, Lookup, Scan, Slot};
use plimsoll_spill::Spool;
use plimsoll_storage::HeapScan;
use plimsoll_types::{Datum, array::Array};

use crate::codec;
use crate::frame::{BufferId, Frame};
use crate::machine::Machine;
use crate::stored::Rows;

pub(super) struct SeqScan {
    scan: Option<HeapScan>,
    rows: Rows,
    next: usize,
}

impl SeqScan {
    pub fn new(scan: &Scan, frame: &mut Frame) -> Result<Self> {
        Ok(Self { scan: None, rows: Rows::new(&scan.table, frame)?, next: 0 })
    }

    #[inline]
    pub fn next(&mut self, node: &Scan, fresh: bool, m: &mut Machine) -> Result<bool> {
        if (fresh || self.next >= self.rows.list().len()) && !self.next_page(fresh, m)? {
            return Ok(false);
        }
        self.rows.load_for_filter(node, self.next, m.frame())?;
        self.next += 1;
        Ok(true)
    }

    /// Moves to the next page that has rows.
    fn next_page(&mut self, fresh: bool, m: &mut Machine) -> Result<bool> {
        let (access, snapshot) = (m.access, m.snapshot);
        let scan = match &mut self.scan {
            Some(scan) if !fresh => scan,
            scan => scan.insert(HeapScan::new(access, &self.rows.heap, snapshot)?),
        };
        self.next = 0;
        while self.rows.fill(m.frame(), |_, batch| scan.next_page(access, snapshot, batch))? {
            if !self.rows.list().is_empty() {
                return Ok(true);
            }
            m.waiter.poll()?;
        }
        Ok(false)
    }

    pub fn release(&mut self) {
        self.scan = None;
        self.rows.release();
    }
}

pub(super) struct TidScan(Rows);

impl TidScan {
    pub fn new(scan: &Scan, frame: &mut Frame) -> Result<Self> {
        Rows::new(&scan.table, frame).map(Self)
    }

    pub fn fetch(&mut self, scan: &Scan, address: &Expr, m: &mut Machine) -> Result<bool> {
        let Some(address) = m.eval(address)?.non_null() else { return Ok(false) };
        let id = RowId::from_bits(address.int() as u64);
        let (access, snapshot) = (m.access, m.snapshot);
        let found = id.slot > 0
            && id.block.0 < access.blocks(scan.table.file)?
            && self.0.fill(m.frame(), |heap, batch| access.fetch(heap, id, snapshot, batch))?;
        if found {
            self.0.load_for_filter(scan, 0, m.frame())?;
        }
        Ok(found)
    }
}

/// Asks for the rows once per run, however often it is restarted, or once for each look-up.
pub(super) struct VirtualScan {
    rows: Option<Spool>,
    /// The value that `rows` were looked up by, encoded.
    sought: Buffer,
    slots: Vec<Slot>,
    buffer: BufferId,
}

impl VirtualScan {
    pub fn new(frame: &mut Frame) -> Result<Self> {
        let sought = Buffer::new(frame.account());
        Ok(Self { rows: None, sought, slots: Vec::new(), buffer: frame.add_buffer()? })
    }

    pub fn next(
        &mut self,
        relation: Oid,
        columns: &[(usize, Slot)],
        lookup: Option<&Lookup>,
        fresh: bool,
        m: &mut Machine,
    ) -> Result<bool> {
        if fresh || self.rows.is_none() {
            self.start(relation, columns, lookup, m)?;
        }
        let Some(row) = self.rows.as_mut().map_or(Ok(None), Spool::next_row)? else {
            return Ok(false);
        };
        m.frame().restore(self.buffer, &self.slots, row)?;
        Ok(true)
    }

    fn start(
        &mut self,
        relation: Oid,
        columns: &[(usize, Slot)],
        lookup: Option<&Lookup>,
        m: &mut Machine,
    ) -> Result<()> {
        let (host, account) = (m.host, m.account().clone());
        let (mut sought, mut bytes) = (Buffer::new(&account), Buffer::new(&account));
        let (arena, mut values) = (Arena::new(&account), ChargedVec::new(&account));
        if let Some(lookup) = lookup {
            let argument = &lookup.condition.args[lookup.argument];
            let value = m.eval(argument)?.copy_to(&arena)?;
            codec::write(value, &mut sought)?;
            match argument.ty.element().filter(|_| !value.is_null()) {
                Some(ty) => {
                    Array::parse(ty, value.bytes())?.iter().try_for_each(|it| values.push(it))?
                }
                None => values.push(value)?,
            }
        }
        if let Some(rows) = self.rows.as_mut().filter(|_| sought[..] == self.sought[..]) {
            rows.rewind();
            return Ok(());
        }
        self.rows = None;
        let mut rows = m.spool();
        let mut emit = |row: &[Datum<'_>]| {
            bytes.clear();
            columns.iter().try_for_each(|&(at, _)| codec::write(row[at], &mut bytes))?;
            rows.push(&bytes)
        };
        match lookup {
            None => host.virtual_rows(relation, columns, None, &mut emit)?,
            Some(lookup) => {
                values.retain(|value| !value.is_null());
                values.sort_unstable_by_key(|value| (value.int(), value.bytes()));
                for equal in values.chunk_by(|a, b| a == b) {
                    let key = Some((lookup.column, equal[0]));
                    host.virtual_rows(relation, columns, key, &mut emit)?;
                }
            }
        }
        self.slots = columns.iter().map(|column| column.1).collect();
        (self.rows, self.sought) = (Some(rows), sought);
        Ok(())
    }

    pub fn release(&mut self) {
        self.rows = None;
        self.sought.reset(0);
    }
}
