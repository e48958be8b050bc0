//! Putting a WITH query in the place of its references, so that conditions and orders reach it.

use crate::{
    Assignment, CteId, Expr, Slot,
    logical::{CteQuery, Rel},
    workspace::Workspace,
};

/// A reference to the CTE `id` in `rel`.
fn reference(rel: &mut Rel, id: CteId) -> Option<&mut Rel> {
    let mut waiting = vec![rel];
    while let Some(rel) = waiting.pop() {
        if matches!(*rel, Rel::Cte { cte, work_table: false, .. } if cte == id) {
            return Some(rel);
        }
        waiting.extend(rel.children_mut());
    }
    None
}

/// Replaces one reference to `cte` by its query. If there is none in reach, it is given back.
///
/// A subquery sees nothing outside itself but its arguments, so a `correlated` query stays out.
pub(super) fn inline<'r>(
    work: &mut Workspace<'_>,
    mut trees: impl Iterator<Item = &'r mut Rel>,
    cte: CteQuery,
    correlated: bool,
) -> Option<CteQuery> {
    let mut inner = work.subqueries.iter_mut().flatten().filter(|_| !correlated);
    let found = (trees.find_map(|rel| reference(rel, cte.id)))
        .or_else(|| inner.find_map(|it| reference(&mut it.rel, cte.id)));
    let Some(place) = found else { return Some(cte) };
    let Rel::Cte { columns, .. } = &*place else { return Some(cte) };
    let copy = |&(position, slot): &(usize, Slot)| Assignment {
        slot,
        value: Expr::slot(cte.columns[position], work.slots[slot.index()]),
    };
    let copies = columns.iter().map(copy).collect();
    *place = cte.rel.project(copies);
    None
}
