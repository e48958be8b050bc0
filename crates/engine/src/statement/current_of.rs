//! WHERE CURRENT OF: finding the table row that a cursor stands on.
//!
//! A cursor whose rows each come from one row of a table is planned with hidden columns after its
//! own: the id of each table in its FROM clause, and the row's address there.

use plimsoll_base::{Error, Result, RowId, SqlState};
use plimsoll_executor::heap_of;
use plimsoll_memory::{Arena, ArenaVec};
use plimsoll_syntax::ast::{
    Distinct, Expr, ExprKind, FromItem, Ident, Name, Query, QueryBody, Select, SelectItem,
};
use plimsoll_types::{Call, Datum};

use crate::Backend;
use crate::portal::{Source, no_such_cursor};

/// The query with its hidden columns, if its shape allows any. It may still fail to bind: a view
/// has no addresses, and an aggregate hides them.
pub(super) fn with_addresses<'a>(
    query: &Query<'a>,
    arena: &'a Arena,
) -> Result<Option<&'a Query<'a>>> {
    let QueryBody::Select(select) = query.body else { return Ok(None) };
    let is_plain = matches!(select.distinct, Distinct::No) && select.group_by.is_empty();
    if !is_plain || (query.locking.is_empty() && !matches!(select.from, [FromItem::Table(_)])) {
        return Ok(None);
    }
    let mut items = arena.vec();
    select.items.iter().try_for_each(|&item| items.push(item))?;
    select.from.iter().try_for_each(|from| add_addresses(from, arena, &mut items))?;
    let select = arena.alloc(Select { items: arena.copy_slice(&items)?, ..*select })?;
    Ok(Some(arena.alloc(Query { body: QueryBody::Select(select), ..*query })?))
}

fn add_addresses<'a>(
    from: &FromItem<'a>,
    arena: &'a Arena,
    items: &mut ArenaVec<'a, SelectItem<'a>>,
) -> Result<()> {
    arena.account().check_stack()?;
    match from {
        FromItem::Table(table) => {
            let pos = table.name.pos;
            let name = table.alias.map_or(table.name, |alias| Name::bare(alias.name.text, pos));
            ["tableoid", "ctid"].into_iter().try_for_each(|text| {
                let kind = ExprKind::QualifiedColumn(
                    arena.alloc(name)?,
                    arena.alloc(Ident { text, pos })?,
                );
                items.push(SelectItem { expr: Expr { kind, pos }, alias: None })
            })
        }
        FromItem::Join(join) => {
            [join.left, join.right].iter().try_for_each(|side| add_addresses(side, arena, items))
        }
        FromItem::Subquery(_) | FromItem::Function(_) => Ok(()),
    }
}

/// What the planner calls for WHERE CURRENT OF, with the cursor's name and the table's id.
pub(crate) fn cursor_row<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let (backend, name) = (Backend::of(call)?, args[0].str());
    let table = backend.objects().table(args[1].oid())?;
    let table = table.ok_or_else(|| Error::new(SqlState::UNDEFINED_TABLE, "no such table"))?;
    let refused =
        |why: &str| Error::new(SqlState::INVALID_CURSOR_STATE, format!("cursor \"{name}\" {why}"));
    let not_updatable =
        || refused(&format!("is not a simply updatable scan of table \"{}\"", table.name));

    let portals = backend.portals.borrow();
    let portal = portals.get(name).ok_or_else(|| no_such_cursor(name))?;
    let Source::Cursor(cursor) = &portal.source else { return Err(not_updatable()) };
    let query = cursor.query().ok_or_else(|| refused("is held from a previous transaction"))?;
    let hidden = portal.result().map_or(0, |shown| shown.len())..query.columns().len();
    if hidden.is_empty() {
        return Err(not_updatable());
    }
    let row = cursor.values().filter(|_| cursor.is_on_row());
    let row = row.ok_or_else(|| refused("is not positioned on a row"))?;
    let mut tables = hidden.step_by(2).filter(|&index| row.get(index) == table.oid.into());
    let (Some(index), None) = (tables.next(), tables.next()) else { return Err(not_updatable()) };
    let address = row.get(index + 1);
    // The row may have been updated since the cursor read it, if only by the last such statement.
    let (id, snapshot) = (RowId::from_bits(address.int() as u64), backend.txn().snapshot()?);
    let newest = backend.access.visible_successor(&heap_of(&table), id, &snapshot)?;
    Ok(newest.map(|id| id.to_bits() as i64).into())
}
