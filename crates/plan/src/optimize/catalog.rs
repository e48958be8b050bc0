//! Reading a virtual table: whole, or only the rows that have one value in a key column.
//!
//! Making up all rows loads every definition, so a look-up wins wherever few are wanted. A join of
//! many rows still hashes, and neither way is quadratic.

use plimsoll_types::{Comparison, Type, Volatility};

use super::{
    Optimizer,
    lower::{Built, Wanted},
    predict::Prediction,
};
use crate::{Expr, Lookup, Node, NodeKind, Op, Slot, logical::VirtualRel, walk::comparison};

/// The rows of a table that has keys. An equality is thought to leave one of them.
const ROWS: f64 = 200.0;
/// What loading one definition and what one look-up cost, in rows.
const LOAD: f64 = 100.0;
const LOOK_UP: f64 = 3.0 * LOAD;

/// Whether values are equal exactly when their representations are.
fn is_exact(ty: Type) -> bool {
    ty.is_reg() || ty.is_integer() || matches!(ty, Type::OID | Type::NAME | Type::TEXT)
}

/// The argument that `condition` equates `key` with, or with whose elements.
fn sought(table: &VirtualRel, key: Slot, condition: &Expr) -> Option<usize> {
    let is_key = |it: &Expr| is_exact(it.ty) && it.unlabelled().as_slot() == Some(key);
    let is_fixed = |it: &Expr| {
        is_exact(it.ty.element().unwrap_or(it.ty))
            && it.volatility() != Volatility::Volatile
            && !it.reads(|slot| table.columns.iter().any(|own| own.1 == slot))
    };
    let (function, sides) = match condition.op {
        Op::Call(function, _) => (function, 0..2),
        Op::Quantified { function, all: false } => (function, 1..2),
        _ => return None,
    };
    let args = &condition.args;
    let is_equality = comparison(function) == Some(Comparison::Eq);
    sides.into_iter().find(|&at| is_equality && is_key(&args[1 - at]) && is_fixed(&args[at]))
}

/// The best key's column, the condition on it, and the argument that holds its value.
fn choose(table: &VirtualRel, conditions: &[&Expr]) -> Option<(usize, usize, usize)> {
    table.keys.iter().find_map(|&column| {
        let key = table.columns.iter().find(|it| it.0 == column)?.1;
        let mut conditions = conditions.iter().enumerate();
        conditions.find_map(|(at, it)| Some((column, at, sought(table, key, it)?)))
    })
}

impl Optimizer<'_, '_> {
    pub(super) fn predict_virtual(&self, table: &VirtualRel, conditions: &[&Expr]) -> Prediction {
        let (all, each) = match table.keys.is_empty() {
            true => (super::predict::UNKNOWN_ROWS, 1.0),
            false => (ROWS, LOAD),
        };
        let whole = self.model.tuples(all * each);
        let probes = usize::from(choose(table, conditions).is_some());
        Prediction {
            rows: self.surviving(all, conditions.iter().copied()),
            cost: if probes > 0 { self.model.tuples(LOOK_UP) } else { whole },
            probes,
            unaided: whole.total,
            ..Prediction::default()
        }
    }

    #[inline(never)]
    pub(super) fn virtual_scan(
        &self,
        table: VirtualRel,
        mut conditions: Vec<Expr>,
        wanted: Wanted<'_>,
    ) -> Built {
        let listed: Vec<_> = conditions.iter().collect();
        let mut prediction = self.predict_virtual(&table, &listed);
        prediction.rows = prediction.rows.max(1.0);
        let lookup = choose(&table, &listed).map(|(column, at, argument)| {
            Box::new(Lookup { column, condition: conditions.remove(at), argument })
        });
        let VirtualRel { relation, name, alias, columns, .. } = table;
        let stream = prediction.stream(self.width(columns.iter().map(|it| &it.1)));
        let kind = NodeKind::VirtualScan { relation, name, alias, columns, lookup };
        Built::unordered(Node::new(kind, stream).with_filter(conditions), wanted)
    }
}
