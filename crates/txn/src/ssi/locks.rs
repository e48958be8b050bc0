//! The table of predicate locks, and how they coarsen.

use hashbrown::hash_map::Entry;
use plimsoll_base::hash::HashMap;
use plimsoll_base::{BlockNo, Oid, RowId};
use smallvec::SmallVec;

use super::graph::Tick;

/// More row locks than this on one page become a lock on the page.
const MAX_PER_PAGE: usize = 2;
/// More locks than this in one relation become a lock on the relation.
const MAX_PER_RELATION: usize = 31;

/// How much of a relation a lock covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Extent {
    Whole,
    /// In an index, the range of keys that belongs on this leaf.
    Page(BlockNo),
    Row(RowId),
}

impl Extent {
    pub(super) fn covers(self, other: Self) -> bool {
        match (self, other) {
            (Self::Whole, _) => true,
            (Self::Page(block), Self::Row(row)) => block == row.block,
            _ => self == other,
        }
    }
}

/// What a predicate lock is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub relation: Oid,
    pub extent: Extent,
}

impl Target {
    /// The last resort of an owner that has read too many relations.
    pub(super) const EVERYTHING: Self = Self::whole(Oid::NONE);

    pub const fn whole(relation: Oid) -> Self {
        Self { relation, extent: Extent::Whole }
    }

    pub fn page(relation: Oid, block: BlockNo) -> Self {
        Self { relation, extent: Extent::Page(block) }
    }

    pub fn row(relation: Oid, row: RowId) -> Self {
        Self { relation, extent: Extent::Row(row) }
    }

    /// This target and those that cover it, finest first.
    fn and_coarser(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |finer| match finer.extent {
            Extent::Row(row) => Some(Self::page(finer.relation, row.block)),
            Extent::Page(_) => Some(Self::whole(finer.relation)),
            Extent::Whole => (*finer != Self::EVERYTHING).then_some(Self::EVERYTHING),
        })
    }
}

/// None of an owner's locks covers another.
type Owned = HashMap<Oid, SmallVec<[Extent; 2]>>;

pub(super) struct Locks {
    by_owner: HashMap<Tick, Owned>,
    index: Index,
    capacity: usize,
}

#[derive(Default)]
struct Index {
    owners: HashMap<Target, SmallVec<[Tick; 2]>>,
    len: usize,
}

impl Index {
    fn insert(&mut self, target: Target, owner: Tick) {
        self.owners.entry(target).or_default().push(owner);
        self.len += 1;
    }

    fn remove(&mut self, target: Target, owner: Tick) {
        let Entry::Occupied(mut entry) = self.owners.entry(target) else { return };
        let owners = entry.get_mut();
        if let Some(at) = owners.iter().position(|&other| other == owner) {
            owners.remove(at);
            self.len -= 1;
        }
        if owners.is_empty() {
            entry.remove();
        } else if owners.len() < owners.capacity() / 4 {
            owners.shrink_to_fit();
        }
    }
}

impl Locks {
    pub fn new(capacity: usize) -> Self {
        Self { by_owner: HashMap::default(), index: Index::default(), capacity }
    }

    pub fn is_full(&self) -> bool {
        self.index.len > self.capacity
    }

    /// Covers `target` for `owner`, and returns the lock that does.
    pub fn acquire(&mut self, owner: Tick, target: Target) -> Target {
        let owned = self.by_owner.entry(owner).or_default();
        if owned.contains_key(&Target::EVERYTHING.relation) {
            return Target::EVERYTHING;
        }
        if target == Target::EVERYTHING {
            self.release_all(owner);
        }
        let Target { relation, mut extent } = target;
        let held = self.by_owner.entry(owner).or_default().entry(relation).or_default();
        if let Some(&extent) = held.iter().find(|held| held.covers(extent)) {
            return Target { relation, extent };
        }
        if held.len() >= MAX_PER_RELATION {
            extent = Extent::Whole;
        } else if let Extent::Row(row) = extent {
            let page = Extent::Page(row.block);
            if held.iter().filter(|&&held| page.covers(held)).count() >= MAX_PER_PAGE {
                extent = page;
            }
        }
        held.retain(|&mut finer| {
            if extent.covers(finer) {
                self.index.remove(Target { relation, extent: finer }, owner);
            }
            !extent.covers(finer)
        });
        held.push(extent);
        if extent == Extent::Whole {
            held.shrink_to_fit();
        }
        self.index.insert(Target { relation, extent }, owner);
        Target { relation, extent }
    }

    /// Drops the lock on exactly `target`, if `owner` has it.
    pub fn release(&mut self, owner: Tick, target: Target) {
        let Some(owned) = self.by_owner.get_mut(&owner) else { return };
        let Entry::Occupied(mut held) = owned.entry(target.relation) else { return };
        if let Some(at) = held.get().iter().position(|&extent| extent == target.extent) {
            held.get_mut().swap_remove(at);
            self.index.remove(target, owner);
        }
        if held.get().is_empty() {
            held.remove();
        }
    }

    pub fn release_all(&mut self, owner: Tick) {
        self.hand_over(owner, |_, _| {});
    }

    /// Releases each of `owner`'s locks, and passes it to `heir`.
    pub fn hand_over(&mut self, owner: Tick, mut heir: impl FnMut(&mut Self, Target)) {
        for (relation, extents) in self.by_owner.remove(&owner).into_iter().flatten() {
            for extent in extents {
                self.index.remove(Target { relation, extent }, owner);
                heir(self, Target { relation, extent });
            }
        }
    }

    /// Coarsens the locks of whoever has most. False if nobody has two.
    pub fn coarsen_largest_owner(&mut self) -> bool {
        let size = |owned: &Owned| owned.values().map(SmallVec::len).sum::<usize>();
        let sizes = self.by_owner.iter().map(|(&owner, owned)| (size(owned), owned.len(), owner));
        let Some((locks @ 2.., relations, owner)) = sizes.max() else { return false };
        self.hand_over(owner, |table, Target { relation, .. }| {
            let coarser =
                if locks > relations { Target::whole(relation) } else { Target::EVERYTHING };
            table.acquire(owner, coarser);
        });
        true
    }

    /// The owners of locks on exactly `target`.
    pub fn owners(&self, target: Target) -> &[Tick] {
        self.index.owners.get(&target).map_or(&[], |owners| owners)
    }

    /// Those whose locks cover `target`.
    pub fn readers_of(&self, target: Target) -> impl Iterator<Item = Tick> {
        target.and_coarser().flat_map(|target| self.owners(target)).copied()
    }

    /// Those who have locked any part of `relation`.
    pub fn readers_within(&self, relation: Oid) -> impl Iterator<Item = Tick> {
        let touches = move |owned: &Owned| {
            owned.contains_key(&relation) || owned.contains_key(&Target::EVERYTHING.relation)
        };
        self.by_owner.iter().filter(move |(_, owned)| touches(owned)).map(|(&owner, _)| owner)
    }

    pub fn len(&self) -> usize {
        self.index.len
    }

    pub fn all(&self) -> impl Iterator<Item = (Target, Tick)> {
        let targets = self.index.owners.iter();
        targets.flat_map(|(&target, owners)| owners.iter().map(move |&owner| (target, owner)))
    }
}
