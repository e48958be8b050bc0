//! ROLLUP, CUBE, GROUPING SETS and the function GROUPING.
//!
//! Each row is repeated for each set, with NULL for the keys that the set lacks, and the copies
//! are grouped by their keys and their set's number.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_memory::Arena;
use plimsoll_syntax::ast::{self, GroupItem};
use plimsoll_types::{Datum, Function, Type, array};

use super::{Binder, fail, group::GroupBy, select::Entry, start_of};
use crate::{AggregateCall, Assignment, Expr, Op, Slot};

const MAX_SETS: usize = 4096;
const MAX_CUBED: usize = 12;
const MAX_GROUPING_ARGUMENTS: usize = 31;

/// GROUPING may stand where an aggregate may, so it is bound as a call of this, which never runs.
pub(super) static GROUPING: Function =
    Function::scalar("grouping", &[Type::ANY], Type::INT4, |_, _| {
        Err(Error::internal("GROUPING was left in a plan"))
    });

/// Places in [`GroupBy::keys`].
pub(super) type KeySet = Vec<usize>;

impl Binder<'_> {
    /// The sets that `items` stand for together: each way to take one set from each.
    pub(super) fn grouping_sets(
        &mut self,
        items: &[GroupItem<'_>],
        keys: &mut Vec<Expr>,
        entries: &mut Vec<Entry>,
    ) -> Result<Vec<KeySet>> {
        let mut sets = vec![KeySet::new()];
        for item in items {
            let own = self.sets_of(item, keys, entries)?;
            sets = match &own[..] {
                [only] if sets.len() == 1 => vec![[&sets[0][..], only].concat()],
                _ => self.product(&sets, &own, keys.len())?,
            };
        }
        sets.iter_mut().for_each(normalise);
        Ok(sets)
    }

    fn make_room(&mut self, sets: usize, keys: usize) -> Result<()> {
        if sets > MAX_SETS {
            let message = format!("too many grouping sets present (maximum {MAX_SETS})");
            return Err(Error::new(SqlState::STATEMENT_TOO_COMPLEX, message));
        }
        self.work.spend(sets * 2 * (size_of::<KeySet>() + keys * size_of::<usize>()))
    }

    fn product(&mut self, left: &[KeySet], right: &[KeySet], keys: usize) -> Result<Vec<KeySet>> {
        self.make_room(left.len() * right.len(), keys)?;
        let union = |a: &KeySet, b: &KeySet| {
            let mut set = [&a[..], b].concat();
            normalise(&mut set);
            set
        };
        Ok(left.iter().flat_map(|a| right.iter().map(move |b| union(a, b))).collect())
    }

    fn sets_of(
        &mut self,
        item: &GroupItem<'_>,
        keys: &mut Vec<Expr>,
        entries: &mut Vec<Entry>,
    ) -> Result<Vec<KeySet>> {
        self.work.descend()?;
        let mut sets = vec![KeySet::new()];
        match item {
            GroupItem::Empty => {}
            GroupItem::Expr(expr) => sets[0] = self.group_keys(expr, keys, entries)?,
            GroupItem::Rollup(parts) => {
                for part in *parts {
                    let part = self.group_keys(part, keys, entries)?;
                    sets.extend(self.product(&sets[sets.len() - 1..], &[part], keys.len())?);
                    self.make_room(sets.len(), 0)?;
                }
                sets.reverse();
            }
            GroupItem::Cube(parts) if parts.len() > MAX_CUBED => {
                let message = format!("CUBE is limited to {MAX_CUBED} elements");
                return Err(Error::new(SqlState::TOO_MANY_COLUMNS, message));
            }
            GroupItem::Cube(parts) => {
                for part in *parts {
                    let choices = [self.group_keys(part, keys, entries)?, KeySet::new()];
                    sets = self.product(&sets, &choices, keys.len())?;
                }
            }
            GroupItem::Sets(items) => {
                sets.clear();
                for item in *items {
                    sets.extend(self.sets_of(item, keys, entries)?);
                    if sets.len() > MAX_SETS {
                        self.make_room(sets.len(), 0)?;
                    }
                }
            }
        }
        Ok(sets)
    }

    pub(super) fn grouping(&mut self, args: &[ast::Expr<'_>], at: u32) -> Result<Expr> {
        if args.len() > MAX_GROUPING_ARGUMENTS {
            let message = "GROUPING must have fewer than 32 arguments";
            return Err(fail(SqlState::TOO_MANY_ARGUMENTS, message, at));
        }
        let mut bound = Vec::new();
        for arg in args {
            let value = self.expr(arg)?;
            bound.push(self.typed(value)?.at(start_of(arg)));
        }
        self.add_aggregate(AggregateCall::new(&GROUPING, bound), Type::INT4, at)
    }

    /// Computes a call of GROUPING from the set's `number`, which is `None` if there is one set.
    pub(super) fn grouping_value(
        &mut self,
        call: &AggregateCall,
        group_by: &GroupBy,
        number: Option<Slot>,
    ) -> Result<Assignment> {
        let key = |arg: &Expr| {
            group_by.keys.iter().position(|key| key.same(arg)).ok_or_else(|| {
                let message = "arguments to GROUPING must be grouping expressions of the \
                               associated query level";
                fail(SqlState::GROUPING_ERROR, message, arg.start())
            })
        };
        let keys: Vec<_> = call.args.iter().map(key).collect::<Result<_>>()?;
        let Some(number) = number else {
            return Ok(Assignment { slot: call.output, value: Expr::int4(0) });
        };
        let mask = |set: &KeySet| {
            Datum::Int(keys.iter().fold(0, |mask, key| 2 * mask + i64::from(!set.contains(key))))
        };
        let arena = Arena::new(self.work.planner.account);
        let masks = array::build(&arena, Type::INT4, group_by.sets.iter().map(mask))?;
        self.work.spend(masks.bytes().len())?;
        let masks = Expr::constant(masks.to_value(), super::coerce::array_of(Type::INT4, 0)?);
        let value = Expr::new(Op::Subscript, [masks, self.work.read(number)], Type::INT4);
        Ok(Assignment { slot: call.output, value })
    }
}

fn normalise(set: &mut KeySet) {
    set.sort_unstable();
    set.dedup();
}

impl AggregateCall {
    /// What errors call such calls.
    pub(super) fn kind(&self) -> &'static str {
        if *self.function == GROUPING { "grouping operations" } else { "aggregate functions" }
    }
}
