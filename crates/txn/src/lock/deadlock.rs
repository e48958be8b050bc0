//! Finding a cycle of waits, and undoing it by reordering queues where that is enough.
//!
//! An edge from a waiter to a holder is *hard*. An edge to someone ahead in the same queue is
//! *soft*: letting the waiter go first removes it, though that may close other cycles. Only cycles
//! through the checking session count, so the victim is the first member of a cycle to have waited
//! for `deadlock_timeout` since the cycle formed.

use std::sync::Arc;

use plimsoll_base::hash::HashSet;
use plimsoll_base::{Error, Oid, SessionId, SqlState};

use super::manager::Frozen;
use super::slot::Slot;
use super::{LockMode, LockTag};

/// Bounds a search whose worst case is exponential. Running out counts as a deadlock.
const MAX_REORDERINGS: usize = 4096;
/// Bounds the search's recursion in the same way.
const MAX_REVERSED_EDGES: usize = 128;

/// One line of a deadlock's description.
pub(super) struct Edge {
    waiter: SessionId,
    database: Oid,
    tag: LockTag,
    mode: LockMode,
    blocker: SessionId,
}

impl Edge {
    pub fn new(waiter: &Slot, tag: LockTag, mode: LockMode, blocker: &Slot) -> Self {
        let (database, blocker) = (waiter.database(), blocker.session());
        Self { waiter: waiter.session(), database, tag, mode, blocker }
    }
}

pub(super) fn error(cycle: &[Edge]) -> Error {
    let line = |Edge { waiter, database, tag, mode, blocker }: &Edge| {
        let (mode, object) = (mode.name(), tag.describe(*database));
        format!("Process {waiter} waits for {mode} on {object}; blocked by process {blocker}.")
    };
    Error::new(SqlState::DEADLOCK_DETECTED, "deadlock detected")
        .detail(cycle.iter().map(line).collect::<Vec<_>>().join("\n"))
        .hint("See server log for query details.")
}

/// `waiter` is behind `blocker` in the queue for `tag`.
#[derive(Clone)]
struct SoftEdge {
    tag: LockTag,
    waiter: Arc<Slot>,
    blocker: Arc<Slot>,
}

struct Cycle {
    edges: Vec<Edge>,
    /// The farthest from the cycle's start comes first.
    soft: Vec<SoftEdge>,
}

/// Returns the tags whose queues it reordered to leave `start` in no cycle, or else the cycle.
pub(super) fn resolve(table: &mut Frozen, start: &Arc<Slot>) -> Result<Vec<LockTag>, Vec<Edge>> {
    let Some(cycle) = find_cycle(table, start) else { return Ok(Vec::new()) };
    let mut search = Search { table, start, reversed: Vec::new(), tries: 0 };
    if search.reverse_one_of(cycle.soft) {
        Ok(search.reversed.iter().map(|edge| edge.tag).collect())
    } else {
        Err(cycle.edges)
    }
}

/// One session on the path of a depth-first walk.
struct Step<'a> {
    slot: &'a Arc<Slot>,
    /// Hard edges first, each with whether it is soft.
    blockers: Vec<(&'a Arc<Slot>, bool)>,
    /// How many of them have been followed.
    followed: usize,
}

impl<'a> Step<'a> {
    fn new(table: &'a Frozen, slot: &'a Arc<Slot>) -> Self {
        let mut blockers = Vec::new();
        if let Some(awaited) = slot.blocked_on()
            && let Some(lock) = table.get(awaited.tag)
        {
            blockers.extend(lock.blocking_holders(slot, awaited.mode).map(|hard| (hard, false)));
            blockers.extend(lock.blocking_waiters(slot, awaited.mode).map(|soft| (soft, true)));
        }
        Self { slot, blockers, followed: 0 }
    }
}

fn find_cycle(table: &Frozen, start: &Arc<Slot>) -> Option<Cycle> {
    let mut visited = HashSet::default();
    let mut path = vec![Step::new(table, start)];
    loop {
        let step = path.last_mut()?;
        let Some(&(blocker, _)) = step.blockers.get(step.followed) else {
            path.pop();
            continue;
        };
        step.followed += 1;
        if blocker.is(start) {
            break;
        }
        if visited.insert(Arc::as_ptr(blocker)) {
            path.push(Step::new(table, blocker));
        }
    }
    let mut cycle = Cycle { edges: Vec::new(), soft: Vec::new() };
    for Step { slot, blockers, followed } in path {
        let (awaited, (blocker, soft)) = (slot.blocked_on()?, blockers[followed - 1]);
        cycle.edges.push(Edge::new(slot, awaited.shown, awaited.mode, blocker));
        if soft {
            let (waiter, blocker) = (slot.clone(), blocker.clone());
            cycle.soft.insert(0, SoftEdge { tag: awaited.tag, waiter, blocker });
        }
    }
    Some(cycle)
}

/// Tries reorderings on the queues themselves, and puts back those that do not help.
struct Search<'a, 'b> {
    table: &'a mut Frozen<'b>,
    start: &'a Arc<Slot>,
    reversed: Vec<SoftEdge>,
    tries: usize,
}

impl Search<'_, '_> {
    fn reverse_one_of(&mut self, edges: Vec<SoftEdge>) -> bool {
        for edge in edges {
            self.tries += 1;
            if self.tries > MAX_REORDERINGS || self.reversed.len() == MAX_REVERSED_EDGES {
                return false;
            }
            let tag = edge.tag;
            self.reversed.push(edge);
            if let Some(before) = self.reorder(tag) {
                if self.remaining_soft_edges().is_none_or(|soft| self.reverse_one_of(soft)) {
                    return true;
                }
                self.table.get_mut(tag).expect("it was just reordered").queue = before;
            }
            self.reversed.pop();
        }
        false
    }

    /// The soft edges of a cycle through the start or a moved session, or `None` if there is no
    /// such cycle. Empty if some cycle is all hard.
    fn remaining_soft_edges(&self) -> Option<Vec<SoftEdge>> {
        let moved = self.reversed.iter().flat_map(|edge| [&edge.waiter, &edge.blocker]);
        let mut remaining = None;
        for cycle in moved.chain([self.start]).filter_map(|slot| find_cycle(self.table, slot)) {
            if remaining.insert(cycle.soft).is_empty() {
                break;
            }
        }
        remaining
    }

    /// Puts each reversed edge's waiter before its blocker, and otherwise keeps the order. Returns
    /// the queue as it was, or `None` if the edges contradict each other.
    fn reorder(&mut self, tag: LockTag) -> Option<Vec<(Arc<Slot>, LockMode)>> {
        let queue = &mut self.table.get_mut(tag)?.queue;
        let (mut unplaced, mut order) = (queue.clone(), Vec::new());
        while !unplaced.is_empty() {
            let is_unplaced = |slot: &Slot| unplaced.iter().any(|(other, _)| other.is(slot));
            let last = unplaced.iter().rposition(|(slot, _)| {
                !self.reversed.iter().any(|edge| edge.waiter.is(slot) && is_unplaced(&edge.blocker))
            })?;
            order.push(unplaced.remove(last));
        }
        order.reverse();
        Some(std::mem::replace(queue, order))
    }
}
