//! Reading rows through an index: turning conditions into ranges of key bytes.

use std::ops::{Bound, Range};

use plimsoll_base::Result;
use plimsoll_catalog::IndexKey;
use plimsoll_memory::{Account, Buffer, ChargedVec};
use plimsoll_plan::{self as plan, Expr, KeyBound, KeyMatch};
use plimsoll_storage::{Order, TreeScan};
use plimsoll_types::{Datum, key};

use super::index_only::EntryReader;
use crate::eval::elements;
use crate::frame::{Frame, KEPT};
use crate::machine::Machine;
use crate::stored::{Rows, tree_of};
use crate::write::order_of;

/// One end of a range, as a prefix of keys.
struct End {
    key: Buffer,
    inclusive: bool,
}

impl End {
    fn new(account: &Account) -> Self {
        Self { key: Buffer::new(account), inclusive: true }
    }

    fn bound(&self) -> Bound<&[u8]> {
        match (self.key.is_empty(), self.inclusive) {
            (true, _) => Bound::Unbounded,
            (false, true) => Bound::Included(&self.key),
            (false, false) => Bound::Excluded(&self.key),
        }
    }

    /// Narrows it by the next column. Says whether any row can match.
    fn narrow(
        &mut self,
        bound: Option<&KeyBound>,
        column: &IndexKey,
        nulls_here: bool,
        m: &mut Machine,
    ) -> Result<bool> {
        if let Some(bound) = bound {
            self.inclusive = bound.inclusive;
            return m.push_key(&bound.value, order_of(column), &mut self.key);
        }
        if nulls_here {
            self.inclusive = false;
            key::encode(column.ty, Datum::Null, order_of(column), &mut self.key)?;
        }
        Ok(true)
    }

    fn splice(&mut self, range: Range<usize>, element: &[u8]) -> Result<()> {
        self.key.reserve(element.len())?.splice(range, element.iter().copied());
        Ok(())
    }
}

pub(super) struct IndexScan {
    scan: TreeScan,
    rows: Rows,
    /// Present for an index-only scan.
    entries: Option<EntryReader>,
    first: End,
    last: End,
    /// The keys of a list's elements, and those still to be scanned, last first.
    element_keys: Buffer,
    elements: ChargedVec<Range<usize>>,
    /// Where the current element is in both ends.
    element_at: Range<usize>,
    /// The current range may have more rows.
    open: bool,
}

impl IndexScan {
    pub fn new(node: &plan::IndexScan, frame: &mut Frame) -> Result<Self> {
        let rows = Rows::new(&node.scan.table, frame)?;
        let entries = node.only.then(|| EntryReader::new(node, frame)).transpose()?;
        let account = frame.account();
        let mut scan = TreeScan::new(account);
        // The map of a table that was never vacuumed is not worth a look.
        if node.only && node.scan.table.size.all_visible > 0 {
            scan.spare_the_heap();
        }
        Ok(Self {
            scan,
            rows,
            entries,
            first: End::new(account),
            last: End::new(account),
            element_keys: Buffer::new(account),
            elements: ChargedVec::new(account),
            element_at: 0..0,
            open: false,
        })
    }

    pub fn next(&mut self, node: &plan::IndexScan, fresh: bool, m: &mut Machine) -> Result<bool> {
        let index = &node.scan.table.indexes[node.index];
        // Until a deferrable constraint is checked, its index may hold duplicates.
        let single = node.single && !index.timing.is_deferrable();
        let mut unopened = false;
        if fresh {
            self.open = false;
            if !self.set_ends(node, m)? {
                return Ok(false);
            }
            unopened = self.elements.is_empty();
        }
        let (access, snapshot) = (m.access, m.snapshot);
        if self.open
            && let Some(place) = self.scan.next_in_batch(access)
        {
            return self.rows.load_for_filter(&node.scan, place, m.frame()).map(|()| true);
        }
        loop {
            if !self.open {
                if !std::mem::take(&mut unopened) && !self.next_element()? {
                    return Ok(false);
                }
                let order = match (single, node.backward) {
                    (true, _) => Order::Single,
                    (false, true) => Order::Backward,
                    (false, false) => Order::Forward,
                };
                self.scan.start(tree_of(index), self.first.bound(), self.last.bound(), order)?;
            }
            let found = self.rows.fill(m.frame(), |heap, batch| -> Result<_> {
                let found = self.scan.next_row(access, heap, snapshot, batch)?;
                if found {
                    self.scan.read_ahead(access, heap, snapshot, batch)?;
                }
                Ok(found)
            })?;
            self.open = found;
            if found {
                match self.entries.as_ref().and_then(|it| Some((it, self.scan.entry()?))) {
                    Some((reader, entry)) => reader.load(index, entry, m.frame())?,
                    None => self.rows.load_for_filter(&node.scan, 0, m.frame())?,
                }
                return Ok(true);
            }
            m.waiter.poll()?;
        }
    }

    /// How often an index-only scan has had to visit the table.
    pub fn heap_fetches(&self) -> Option<u64> {
        self.entries.as_ref().map(|_| self.scan.heap_fetches)
    }

    /// Evaluates the conditions, and says whether any row can match.
    fn set_ends(&mut self, node: &plan::IndexScan, m: &mut Machine) -> Result<bool> {
        let columns = &node.scan.table.indexes[node.index].keys;
        let prefix = &mut self.first.key;
        prefix.clear();
        self.elements.clear();
        let mut list = None;
        for (condition, column) in node.prefix.iter().zip(columns) {
            match condition {
                KeyMatch::Equal(value) => {
                    if !m.push_key(value, order_of(column), prefix)? {
                        return Ok(false);
                    }
                }
                KeyMatch::IsNull => key::encode(column.ty, Datum::Null, order_of(column), prefix)?,
                KeyMatch::AnyOf(array) => {
                    self.element_at = prefix.len()..prefix.len();
                    list = Some((array, column));
                }
            }
        }
        self.last.key.clear();
        self.last.key.extend_from_slice(prefix)?;
        (self.first.inclusive, self.last.inclusive) = (true, true);
        if let Some(range) = &node.range {
            let column = &columns[node.prefix.len()];
            let (mut first, mut last) = (range.lower.as_ref(), range.upper.as_ref());
            if column.descending {
                (first, last) = (last, first);
            }
            if !self.first.narrow(first, column, column.nulls_first, m)?
                || !self.last.narrow(last, column, !column.nulls_first, m)?
            {
                return Ok(false);
            }
        }
        list.map_or(Ok(true), |(array, column)| self.set_elements(array, column, node.backward, m))
    }

    fn set_elements(
        &mut self,
        array: &Expr,
        column: &IndexKey,
        backward: bool,
        m: &mut Machine,
    ) -> Result<bool> {
        let Some(value) = m.eval(array)?.non_null() else { return Ok(false) };
        let (ty, array) = elements(array.ty, value.bytes())?;
        let keys = &mut self.element_keys;
        keys.clear();
        for element in array.iter().filter(|element| !element.is_null()) {
            let start = keys.len();
            key::encode(ty, element, order_of(column), keys)?;
            self.elements.push(start..keys.len())?;
        }
        self.elements.sort_unstable_by_key(|range| &keys[range.clone()]);
        self.elements.reserve(0)?.dedup_by_key(|range| &keys[range.clone()]);
        if !backward {
            self.elements.reverse();
        }
        Ok(!self.elements.is_empty())
    }

    fn next_element(&mut self) -> Result<bool> {
        let Some(range) = self.elements.pop() else { return Ok(false) };
        let element = &self.element_keys[range];
        self.first.splice(self.element_at.clone(), element)?;
        self.last.splice(self.element_at.clone(), element)?;
        self.element_at.end = self.element_at.start + element.len();
        Ok(true)
    }

    pub fn release(&mut self) {
        self.first.key.reset(KEPT);
        self.last.key.reset(KEPT);
        self.element_keys.reset(KEPT);
        self.elements.reset(KEPT);
    }
}
