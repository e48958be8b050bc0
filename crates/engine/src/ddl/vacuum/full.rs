//! VACUUM FULL: a table's rows go to a new file, without the dead ones and without dropped columns.

use plimsoll_base::{Oid, Result};
use plimsoll_catalog::{Size, Table};
use plimsoll_executor::heap_of;
use plimsoll_memory::Buffer;
use plimsoll_storage::LargeValue;
use plimsoll_types::Datum;
use plimsoll_types::row::{self, Cell, Layout};

use crate::ddl::Editor;

/// Makes the copy of each row.
struct Copier<'a> {
    table: &'a Table,
    has_dropped: bool,
    whole: Layout,
    /// For the rows that have as many columns as the last one. Those added later stay missing.
    stored: Layout,
}

impl Copier<'_> {
    fn copy(
        &mut self,
        row: &[u8],
        move_value: &mut dyn FnMut(LargeValue) -> Result<LargeValue>,
        out: &mut Buffer,
    ) -> Result<()> {
        if !self.has_dropped && !row::has_large_values(row) {
            return out.extend_from_slice(row);
        }
        let mut reader = self.whole.reader(row)?;
        let columns = &self.table.columns[..reader.stored_columns()];
        if self.stored.len() != columns.len() {
            self.stored = Layout::new(columns.iter().map(|column| column.ty));
        }
        let (mut values, mut references) = (Vec::new(), vec![None; columns.len()]);
        for (place, column) in columns.iter().enumerate() {
            values.push(match reader.locate(place)? {
                _ if column.dropped => Datum::Null,
                Cell::Large { start, len } => {
                    let moved = move_value(LargeValue::from_bytes(&row[start..start + len])?)?;
                    references[place] = Some(moved.to_bytes());
                    Datum::Bytes(&[])
                }
                _ => reader.get(place)?,
            });
        }
        self.stored.encode_with_references(values.iter().copied(), &references, out)
    }
}

impl Editor<'_> {
    /// The table is locked against everyone.
    pub(super) fn vacuum_full(self, oid: Oid, verbose: bool) -> Result<()> {
        let (old, access) = (self.table(oid)?, &self.backend.access);
        self.backend.check_table_unused(oid, &old.name, "VACUUM")?;
        let (name, pages) = (format!("{}.{}", old.schema_name, old.name), access.blocks(old.file)?);
        if verbose {
            self.inform(format!("vacuuming \"{name}\""));
        }
        let mut copier = Copier {
            table: &old,
            has_dropped: old.columns.iter().any(|column| column.dropped),
            whole: Layout::new(old.columns.iter().map(|column| column.ty)),
            stored: Layout::default(),
        };
        let mut size = Size::default();
        self.replace_file_keeping(self.draft(oid)?, true, |new| {
            let copy = &mut |row: &[u8], move_value: &mut dyn FnMut(_) -> _, out: &mut Buffer| copier.copy(row, move_value, out);
            let done = access.rewrite_heap(&heap_of(&old), &heap_of(new), copy)?;
            if verbose {
                let (removed, kept) = (done.removed_rows, done.live_rows + done.dead_rows);
                let words = error!(
                    SUCCESSFUL_COMPLETION,
                    "\"{name}\": found {removed} removable, {kept} nonremovable row versions in {pages} pages"
                );
                let detail = format!("{} dead row versions cannot be removed yet.", done.dead_rows);
                self.backend.notice(words.detail(detail).into_notice(plimsoll_base::Severity::Info));
            }
            size = Size { pages: access.blocks(new.file)?, rows: Some(done.live_rows), ..size };
            access.count_new_file(oid, done.live_rows, done.dead_rows)?;
            self.objects.set_horizon(oid, done.oldest)
        })?;
        self.objects.set_size(oid, size)
    }
}
