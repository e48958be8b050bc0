//! VACUUM and ANALYZE: which tables, under which locks, and what the catalog learns.

use plimsoll_base::{Error, Oid, Result, Severity};
use plimsoll_catalog::{ColumnId, HEAP, Relation, Size, TREE, Table};
use plimsoll_executor::{heap_of, tree_of};
use plimsoll_memory::ChargedVec;
use plimsoll_storage::{Heap, Oldest, Tree, VacuumOptions, VacuumReport};
use plimsoll_syntax::ast::{Ident, Vacuum, VacuumTable};
use plimsoll_txn::lock::LockMode;

use super::lookup::{no_column, try_lock};
use super::{Editor, Found};

const MODE: LockMode = LockMode::ShareUpdateExclusive;

#[derive(Clone, Copy, Default)]
struct Request {
    vacuum: bool,
    analyze: bool,
    freeze: bool,
    verbose: bool,
    skip_locked: bool,
}

impl Request {
    fn read(statement: &Vacuum<'_>) -> Result<Self> {
        let vacuum = statement.is_vacuum;
        let command = if vacuum { "VACUUM" } else { "ANALYZE" };
        let mut request = Self { vacuum, analyze: !vacuum, ..Self::default() };
        for option in statement.options {
            let name = option.name;
            let unsupported = || Error::unsupported(format!("{command} {}", name.to_uppercase()));
            match (name, vacuum) {
                ("verbose", _) => request.verbose = option.boolean()?,
                ("skip_locked", _) => request.skip_locked = option.boolean()?,
                ("analyze", true) => request.analyze = option.boolean()?,
                ("freeze", true) => request.freeze = option.boolean()?,
                ("full" | "disable_page_skipping" | "only_database_stats", true)
                    if !option.boolean()? => {}
                ("process_main" | "process_toast", true) if option.boolean()? => {}
                ("buffer_usage_limit", _)
                | (
                    "full"
                    | "disable_page_skipping"
                    | "only_database_stats"
                    | "process_main"
                    | "process_toast"
                    | "skip_database_stats"
                    | "index_cleanup"
                    | "truncate"
                    | "parallel",
                    true,
                ) => return Err(unsupported()),
                _ => {
                    let error = error!(SYNTAX_ERROR, "unrecognized {command} option \"{name}\"");
                    return Err(error.at(option.pos));
                }
            }
        }
        if !request.analyze && statement.tables.iter().any(|table| !table.columns.is_empty()) {
            return Err(error!(
                FEATURE_NOT_SUPPORTED,
                "ANALYZE option must be specified when a column list is provided"
            ));
        }
        Ok(request)
    }
}

impl Editor<'_> {
    /// Returns the command tag.
    pub(super) fn vacuum(self, statement: &Vacuum<'_>) -> Result<&'static str> {
        let request = Request::read(statement)?;
        if request.vacuum {
            self.backend.prevent_in_block("VACUUM")?;
        }
        let is_alone = self.backend.prevent_in_block("ANALYZE").is_ok();
        let tables = match statement.tables {
            [] => {
                let mut all = ChargedVec::new(&self.backend.account);
                for &oid in self.tables_in(None)?.iter().chain([&HEAP.table]) {
                    all.push((oid, &[][..]))?;
                }
                all
            }
            named => self.named_tables(named, request)?,
        };
        for &(oid, columns) in tables.iter() {
            // A table's lock and snapshot are not kept while the next is worked on.
            if is_alone {
                self.backend.restart_transaction()?;
            }
            self.maintain(oid, columns, request)?;
        }
        if !request.vacuum {
            return Ok("ANALYZE");
        }
        // The horizons must be durable before the logs below them go.
        self.backend.restart_transaction()?;
        self.backend.access.truncate_logs(self.objects.oldest_horizon()?)?;
        Ok("VACUUM")
    }

    /// The tables of one schema, or of the whole database.
    pub(super) fn tables_in(self, schema: Option<Oid>) -> Result<ChargedVec<Oid>> {
        let mut tables = ChargedVec::new(&self.backend.account);
        self.objects.each_relation(self.backend.database, |relation| match relation {
            _ if self.backend.is_foreign(relation.schema())? => Ok(()),
            Relation::Table(it) if schema.is_none_or(|oid| oid == it.schema) => tables.push(it.oid),
            _ => Ok(()),
        })?;
        Ok(tables)
    }

    fn named_tables<'s>(
        self,
        named: &[VacuumTable<'s>],
        request: Request,
    ) -> Result<ChargedVec<(Oid, &'s [Ident<'s>])>> {
        let mut tables = ChargedVec::new(&self.backend.account);
        for VacuumTable { name, columns } in named {
            match self.find_with(name, |_| Ok(()))?.ok_or_else(|| self.missing(name))? {
                Found::Stored(Relation::Table(table)) => tables.push((table.oid, *columns))?,
                Found::Virtual(table) if !table.is_view => tables.push((HEAP.table, &[]))?,
                _ => {
                    let verb = if request.vacuum { "vacuum" } else { "analyze" };
                    self.warn(error!(
                        WARNING,
                        "skipping \"{}\" --- cannot {verb} non-tables or special system tables",
                        name.name
                    ));
                }
            }
        }
        Ok(tables)
    }

    pub(super) fn warn(self, words: Error) {
        self.backend.notice(words.into_notice(Severity::Warning));
    }

    fn maintain(self, oid: Oid, columns: &[Ident<'_>], request: Request) -> Result<()> {
        if !request.skip_locked {
            self.lock(oid, MODE)?;
        } else if !try_lock(self.backend, oid, MODE)? {
            let verb = if request.vacuum { "vacuum" } else { "analyze" };
            let table = self.objects.table(oid)?;
            let name = table.as_ref().map_or("pg_class", |table| &table.name);
            self.warn(error!(
                LOCK_NOT_AVAILABLE,
                "skipping {verb} of \"{name}\" --- lock not available"
            ));
            return Ok(());
        }
        if oid == HEAP.table {
            if request.vacuum {
                self.vacuum_heap(&HEAP, &[TREE], "pg_catalog.pg_class", request)?;
            }
            return Ok(());
        }
        let Some(table) = self.objects.table(oid)? else { return Ok(()) };
        let name = format!("{}.{}", table.schema_name, table.name);
        let rows = if request.vacuum {
            let trees: Vec<_> = table.indexes.iter().map(tree_of).collect();
            self.vacuum_heap(&heap_of(&table), &trees, &name, request)?.live_rows
        } else {
            0
        };
        if !request.analyze {
            return self.record_sizes(&table, rows);
        } else if request.verbose {
            self.inform(format!("analyzing \"{name}\""));
        }
        let find =
            |name: &Ident<'_>| table.find_column(name).ok_or_else(|| no_column(&table.name, name));
        let columns = columns.iter().map(find).collect::<Result<Vec<ColumnId>>>()?;
        self.record_sizes(&table, self.analyze(&table, &columns, request.verbose)?)
    }

    fn vacuum_heap(
        self,
        heap: &Heap,
        trees: &[Tree],
        name: &str,
        request: Request,
    ) -> Result<VacuumReport> {
        let name = format!("{}.{name}", self.backend.database_name);
        if request.verbose {
            let manner = if request.freeze { "aggressively " } else { "" };
            self.inform(format!("{manner}vacuuming \"{name}\""));
        }
        let options = VacuumOptions { freeze: request.freeze };
        let grant = self.backend.maintenance_grant();
        let report = self.backend.access.vacuum(heap, trees, options, grant)?;
        let old = self.objects.horizon(heap.table)?.unwrap_or(report.oldest);
        let xid = old.xid.max(report.oldest.xid);
        let multixact = old.multixact.max(report.oldest.multixact);
        self.objects.set_horizon(heap.table, Oldest { xid, multixact })?;
        if request.verbose {
            self.inform(format!(
                "finished vacuuming \"{name}\": index scans: {}\npages: {} remain\n\
                 tuples: {} removed, {} remain, {} are dead but not yet removable\n\
                 new relfrozenxid: {xid}",
                report.index_scans,
                report.pages,
                report.removed_rows,
                report.live_rows + report.dead_rows,
                report.dead_rows,
            ));
        }
        Ok(report)
    }

    fn record_sizes(self, table: &Table, rows: u64) -> Result<()> {
        let record = |oid, file, old: Size, rows| {
            let new = Size { pages: self.backend.access.blocks(file)?, rows };
            if new == old { Ok(()) } else { self.objects.set_size(oid, new) }
        };
        record(table.oid, table.file, table.size, Some(rows))?;
        table.indexes.iter().try_for_each(|index| {
            let rows = if index.predicate.is_none() { Some(rows) } else { index.size.rows };
            record(index.oid, index.file, index.size, rows)
        })
    }
}
