//! The rows of one window partition, and which of them are in the current row's frame.

use std::ops::Range;

use plimsoll_base::codec::Field;
use plimsoll_base::{Error, Result, SqlState};
use plimsoll_memory::Buffer;
use plimsoll_plan::{self as plan, FrameEdge, FrameExclusion, FrameOffset, FrameUnit, WindowFrame};
use plimsoll_spill::{Spool, SpoolCursor};
use plimsoll_types::{Call, Datum, Typmod};

use crate::frame::BufferId;
use crate::machine::{Machine, key_order};

/// Each row is the number of its group of peers, then the carried slots.
pub(super) struct Partition {
    pub rows: Spool,
    /// The current row, its peers and their group's number.
    pub current: u64,
    pub peers: Range<u64>,
    pub group: u64,
    /// The row that is in the slots.
    loaded: Option<u64>,
    buffer: BufferId,
    edge_key: Buffer,
    row_key: Buffer,
    current_cursor: SpoolCursor,
    peers_cursor: SpoolCursor,
}

/// Where a frame's edges were for the last row. They only move forward.
#[derive(Default)]
pub(super) struct Edges {
    cursors: [SpoolCursor; 2],
    /// The offsets, for ROWS and GROUPS.
    amounts: [u64; 2],
}

fn offset_of(edge: &FrameEdge) -> Option<&FrameOffset> {
    match edge {
        FrameEdge::Preceding(offset) | FrameEdge::Following(offset) => Some(offset),
        _ => None,
    }
}

impl Edges {
    /// Evaluates and checks the offsets.
    pub fn new(frame: &WindowFrame, m: &mut Machine) -> Result<Self> {
        let mut edges = Self::default();
        let sides = [(&frame.start, "starting"), (&frame.end, "ending")];
        for ((edge, side), amount) in sides.into_iter().zip(&mut edges.amounts) {
            let Some(offset) = offset_of(edge) else { continue };
            m.clear_scratch();
            m.apply(std::slice::from_ref(&offset.amount), offset.amount.ty, |call, args| {
                check_amount(call, args[0], frame.unit, side)?;
                *amount = args[0].int() as u64;
                Ok(Datum::Null)
            })?;
        }
        Ok(edges)
    }

    pub fn rewind(&mut self) {
        self.cursors = Default::default();
    }
}

fn check_amount(call: &Call, amount: Datum, unit: FrameUnit, side: &str) -> Result<()> {
    if amount.is_null() {
        let message = format!("frame {side} offset must not be null");
        return Err(Error::new(SqlState::NULL_VALUE_NOT_ALLOWED, message));
    }
    let zero = plimsoll_types::input(call, call.result, Typmod::NONE, "0")?;
    if plimsoll_types::compare(call.result, amount, zero)?.is_ge() && !amount.float().is_nan() {
        return Ok(());
    }
    let message = match unit {
        FrameUnit::Range => "invalid preceding or following size in window function".into(),
        _ => format!("frame {side} offset must not be negative"),
    };
    Err(Error::new(SqlState::INVALID_PRECEDING_OR_FOLLOWING_SIZE, message))
}

impl Partition {
    pub fn new(buffer: BufferId, m: &Machine) -> Self {
        Self {
            rows: m.spool(),
            current: 0,
            peers: 0..0,
            group: 0,
            loaded: None,
            buffer,
            edge_key: Buffer::new(m.account()),
            row_key: Buffer::new(m.account()),
            current_cursor: SpoolCursor::default(),
            peers_cursor: SpoolCursor::default(),
        }
    }

    pub fn clear(&mut self) {
        self.rows.clear();
        (self.current, self.peers, self.group) = (0, 0..0, 0);
        (self.current_cursor, self.peers_cursor) = Default::default();
    }

    /// Makes `row` current. It is the first, or the one after the current one.
    pub fn enter(&mut self, row: u64) -> Result<()> {
        (self.current, self.loaded) = (row, None);
        if row == self.peers.end {
            self.group += u64::from(row > 0);
            let mut cursor = self.peers_cursor;
            self.peers = row..self.first_of_group(&mut cursor, self.group + 1)?;
            self.peers_cursor = cursor;
        }
        Ok(())
    }

    /// Puts a row that exists in the slots, reaching it by `cursor`.
    pub fn load(
        &mut self,
        node: &plan::Window,
        cursor: &mut SpoolCursor,
        row: u64,
        m: &mut Machine,
    ) -> Result<()> {
        m.waiter.poll()?;
        if self.loaded != Some(row) {
            self.rows.seek(cursor, row)?;
            let bytes = self.rows.read(cursor)?;
            let bytes = bytes.ok_or_else(|| Error::internal("a row is outside its partition"))?;
            m.frame().restore(self.buffer, &node.carry, &bytes[u64::LEN..])?;
            self.loaded = Some(row);
        }
        Ok(())
    }

    pub fn load_current(&mut self, node: &plan::Window, m: &mut Machine) -> Result<()> {
        let mut cursor = self.current_cursor;
        self.load(node, &mut cursor, self.current, m)?;
        self.current_cursor = cursor;
        Ok(())
    }

    /// Advances `cursor` to the first row of `group` or a later one.
    fn first_of_group(&mut self, cursor: &mut SpoolCursor, group: u64) -> Result<u64> {
        let mut ahead = *cursor;
        while self.rows.read(&mut ahead)?.is_some_and(|row| u64::get(row, 0) < group) {
            *cursor = ahead;
        }
        Ok(cursor.row())
    }

    /// The frame's rows in order: those before the excluded ones, the current row if only its
    /// ties are excluded, and those after.
    pub fn frame(
        &mut self,
        node: &plan::Window,
        frame: &WindowFrame,
        edges: &mut Edges,
        m: &mut Machine,
    ) -> Result<[Range<u64>; 3]> {
        let start = self.edge(node, frame, false, edges, m)?;
        let end = self.edge(node, frame, true, edges, m)?.max(start);
        let clip = |rows: Range<u64>| rows.start.clamp(start, end)..rows.end.clamp(start, end);
        let current = clip(self.current..self.current + 1);
        let (gap, kept) = match frame.exclude {
            FrameExclusion::NoOthers => (end..end, 0..0),
            FrameExclusion::CurrentRow => (current, 0..0),
            FrameExclusion::Group => (clip(self.peers.clone()), 0..0),
            FrameExclusion::Ties => (clip(self.peers.clone()), current),
        };
        Ok([start..gap.start, kept, gap.end..end])
    }

    /// The frame's first row, or with `is_end` the one after its last.
    fn edge(
        &mut self,
        node: &plan::Window,
        frame: &WindowFrame,
        is_end: bool,
        edges: &mut Edges,
        m: &mut Machine,
    ) -> Result<u64> {
        let edge = if is_end { &frame.end } else { &frame.start };
        let (cursor, amount) =
            (&mut edges.cursors[usize::from(is_end)], edges.amounts[usize::from(is_end)]);
        let moved = |from: u64| match edge {
            FrameEdge::Preceding(_) => (from + u64::from(is_end)).saturating_sub(amount),
            _ => (from + u64::from(is_end)).saturating_add(amount),
        };
        match (edge, offset_of(edge).and_then(|offset| offset.range.as_ref())) {
            (FrameEdge::UnboundedPreceding, _) => Ok(0),
            (FrameEdge::UnboundedFollowing, _) => Ok(self.rows.len()),
            _ if frame.unit == FrameUnit::Rows => Ok(moved(self.current).min(self.rows.len())),
            (FrameEdge::CurrentRow, _) => {
                Ok(if is_end { self.peers.end } else { self.peers.start })
            }
            (_, None) => self.first_of_group(cursor, moved(self.group)),
            (_, Some((key, at_edge))) => {
                let order = key_order(node.order[0].direction);
                self.load_current(node, m)?;
                self.edge_key.clear();
                m.push_key(at_edge, order, &mut self.edge_key)?;
                while cursor.row() < self.rows.len() {
                    self.load(node, &mut { *cursor }, cursor.row(), m)?;
                    self.row_key.clear();
                    m.push_key(key, order, &mut self.row_key)?;
                    let ordering = self.row_key.cmp(&self.edge_key);
                    if ordering.is_gt() || (ordering.is_eq() && !is_end) {
                        break;
                    }
                    self.rows.read(cursor)?;
                }
                Ok(cursor.row())
            }
        }
    }
}
