//! The work on a table's rows that a change of its definition needs, or a check of them.
//! Each function sees the rows as of the latest snapshot.

use plimsoll_base::Result;
use plimsoll_catalog::{ColumnId, Table};
use plimsoll_plan::{ForeignKey, KeyQuery, RowExpr, Slot};
use plimsoll_storage::{HeapScan, RowBatch, RowRef};
use plimsoll_types::{Datum, Value};

use crate::frame::LASTING;
use crate::large::{COMFORTABLE_ROW, LargeValues, each_large_value};
use crate::machine::{Machine, Program, Workspace};
use crate::stored::{Rows, heap_of, layout_of};
use crate::{Execution, Host, violation};

/// Runs `work` over a frame of at least `width` slots, whose types nothing asks for.
pub(crate) fn with_machine<T>(
    host: &dyn Host,
    width: usize,
    work: impl FnOnce(&mut Machine) -> Result<T>,
) -> Result<T> {
    let snapshot = host.access().txn().latest_snapshot()?;
    let mut workspace = Workspace::new(host.access().account(), width)?;
    work(&mut Machine::new(host, &snapshot, Program::BARE, &mut workspace))
}

/// Calls `visit` with each row of `table` in turn in the slots of `columns`.
fn for_each_row(
    table: &Table,
    mut columns: Vec<(usize, Slot)>,
    m: &mut Machine,
    mut visit: impl FnMut(&mut Machine) -> Result<()>,
) -> Result<()> {
    columns.sort_unstable();
    let (access, snapshot) = (m.access, m.snapshot);
    let mut rows = Rows::new(table, m.frame())?;
    let mut scan = HeapScan::new(access, &rows.heap, snapshot)?;
    while rows.fill(m.frame(), |_, batch| scan.next_page(access, snapshot, batch))? {
        m.waiter.poll()?;
        for index in 0..rows.list().len() {
            rows.load_columns(table, &columns, index, m)?;
            visit(m)?;
        }
    }
    Ok(())
}

/// The value of an expression that reads no column.
pub fn evaluate(host: &dyn Host, expr: &RowExpr) -> Result<Value> {
    with_machine(host, expr.slots.len(), |m| m.eval(&expr.expr).map(Datum::to_value))
}

pub fn validate_check(host: &dyn Host, table: &Table, name: &str, check: &RowExpr) -> Result<()> {
    with_machine(host, check.slots.len(), |m| {
        for_each_row(table, check.columns().collect(), m, |m| match m.eval(&check.expr)? {
            Datum::FALSE => Err(violation::check_of_old_row(table, name)),
            _ => Ok(()),
        })
    })
}

pub fn validate_not_null(host: &dyn Host, table: &Table, column: ColumnId) -> Result<()> {
    with_machine(host, 1, |m| {
        for_each_row(table, vec![(column.index(), Slot(0))], m, |m| match m.frame().get(Slot(0)) {
            Datum::Null => Err(violation::contains_nulls(table, column.index())),
            _ => Ok(()),
        })
    })
}

pub fn validate_foreign_key(host: &dyn Host, key: &ForeignKey) -> Result<()> {
    let access = host.access();
    let mut execution =
        Execution::new(host.key_plan(key, KeyQuery::Violations)?, access.account())?;
    execution.start(host, access.txn().latest_snapshot()?, [])?;
    if !execution.next_row(host)? {
        return Ok(());
    }
    let values: Vec<_> =
        (0..key.child.columns.len()).map(|index| execution.column(index)).collect();
    Err(violation::orphan(host.context(), key, &values))
}

/// Copies the rows of `old` to the file of `new`, and says how many there were.
///
/// The expressions of `changes` read the old row. Other columns keep their values, or get their
/// missing values if `old` lacks them. No constraint is checked and no index entry made.
pub fn rewrite_table(
    host: &dyn Host,
    old: &Table,
    new: &Table,
    changes: &[(ColumnId, &RowExpr)],
) -> Result<u64> {
    copy_rows(host, old, new, changes, false)
}

/// The same without changes, to a file that was just created, as rows that every snapshot sees.
pub fn copy_frozen(host: &dyn Host, old: &Table, new: &Table) -> Result<u64> {
    copy_rows(host, old, new, &[], true)
}

fn copy_rows(
    host: &dyn Host,
    old: &Table,
    new: &Table,
    changes: &[(ColumnId, &RowExpr)],
    frozen: bool,
) -> Result<u64> {
    const BATCH_BYTES: usize = 60 * 1024;
    let widths = changes.iter().map(|(_, change)| change.slots.len());
    let first_new = widths.fold(old.columns.len(), usize::max) as u32;
    let row: Vec<_> = (first_new..).map(Slot).take(new.columns.len()).collect();
    let (heap, layout) = (heap_of(new), layout_of(new));
    with_machine(host, first_new as usize + row.len(), |m| {
        let computed = m.frame().add_buffer()?;
        let (mut kept, mut batch, mut count) = (Vec::new(), RowBatch::new(m.account()), 0);
        for (id, column) in new.live_columns() {
            if id.index() < old.columns.len() {
                kept.push((row[id.index()], Slot(id.0.into())));
            } else {
                m.frame().put(LASTING, row[id.index()], column.missing.datum())?;
            }
        }
        let columns = old.live_columns().map(|(id, _)| (id.index(), Slot(id.0.into()))).collect();
        for_each_row(old, columns, m, |m| {
            kept.iter().for_each(|&(to, from)| m.frame().alias(&[to], &[from]));
            m.frame().buffer(computed).clear();
            for (id, change) in changes {
                m.assign(computed, row[id.index()], &change.expr)?;
            }
            let start = batch.data.len();
            if !layout.encode_within(COMFORTABLE_ROW, m.work.frame.values(&row), &mut batch.data)? {
                LargeValues::new(m.account()).encode(&heap, &layout, &row, &mut batch.data, m)?;
            }
            let (start, len) = (start as u32, (batch.data.len() - start) as u32);
            batch.rows.push(RowRef { start, len, ..RowRef::default() })?;
            count += 1;
            if batch.data.len() + batch.rows.len() * size_of::<RowRef>() >= BATCH_BYTES {
                m.access.insert_many(&heap, &mut batch, m.snapshot, frozen)?;
                batch.clear();
            }
            Ok(())
        })?;
        if !batch.rows.is_empty() {
            m.access.insert_many(&heap, &mut batch, m.snapshot, frozen)?;
        }
        Ok(count)
    })
}

/// Reports each large value of the table that is damaged. One that no row has is an error.
pub fn check_large_values(
    host: &dyn Host,
    table: &Table,
    report: &mut dyn FnMut(String),
) -> Result<()> {
    let layout = layout_of(table);
    host.access().check_large_values(
        &heap_of(table),
        &mut |row, visit| each_large_value(&layout, row, |_, value| visit(value)),
        report,
    )
}
