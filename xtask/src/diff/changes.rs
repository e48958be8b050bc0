//! Random INSERT, UPDATE, DELETE and MERGE.

use super::Statement;
use super::definitions::{Column, Table};
use super::expr::{Generator, Operand};
use super::from::Source;
use super::shrink::unmarked;
use super::types::{Ty, named, quoted};

/// Ids stay at or below this, which keeps tables small and makes keys collide.
const MAX_ID: u32 = 20;

fn writable(table: &Table) -> Vec<&Column> {
    table.columns.iter().filter(|it| !it.generated).collect()
}

fn names(columns: &[&Column]) -> String {
    columns.iter().map(|it| it.name.as_str()).collect::<Vec<_>>().join(", ")
}

impl Generator<'_> {
    /// A value that any column of the type can hold.
    pub fn storable(&mut self, ty: Ty, scope: &[Operand]) -> String {
        let depth = self.rng.u32(..3);
        ty.storable.replace('$', &unmarked(&self.expr(ty, scope, depth)))
    }

    fn cell(&mut self, column: &Column) -> String {
        match self.rng.u8(..100) {
            _ if column.name == "id" => self.values.u32(1..=MAX_ID).to_string(),
            0..12 => "NULL".into(),
            12..16 => "DEFAULT".into(),
            _ if column.refers => self.values.u32(1..=8).to_string(),
            _ => quoted(self.value(column.ty.values)),
        }
    }

    pub fn first_rows(&mut self, table: &Table) -> String {
        let (columns, count) = (writable(table), self.rng.usize(8..=14));
        let rows = self.list(count, |this, row| {
            let rest = this.list(columns.len() - 1, |this, index| this.cell(columns[index + 1]));
            format!("({}, {rest})", row + 1)
        });
        format!("INSERT INTO {} ({}) VALUES {rows}", table.name, names(&columns))
    }

    pub fn change(&mut self) -> Statement {
        self.fuel = self.rng.u32(..3);
        let table = self.pick(&self.schema.tables);
        let name = table.window.as_ref().filter(|_| self.chance(40)).unwrap_or(&table.name);
        let target = table.relation().aliased(name, "t");
        let (mut sql, mut scope) = match self.rng.u8(..100) {
            0..38 => (self.insert(table, &target), Vec::new()),
            38..70 => self.update(table, &target),
            70..82 => self.delete(&target),
            _ => self.merge(table, &target),
        };
        if self.chance(55) {
            scope.extend(target.columns);
            for alias in ["old", "new"] {
                if self.chance(30) {
                    scope.extend(table.relation().aliased("", alias).columns);
                }
            }
            let count = self.rng.usize(1..=3);
            let list = self.without_subqueries(|this| {
                this.list(count, |this, index| {
                    let ty = this.likely_type(&scope);
                    format!("{} AS o{index}", this.expr(ty, &scope, 1))
                })
            });
            sql += &format!(" RETURNING {list}{}", self.one_of("||, t.*|, old.id IS NULL"));
            if self.chance(15) {
                sql = format!(
                    "WITH changed AS ({sql}) SELECT o0, (SELECT count(*) FROM {}) FROM changed",
                    table.name
                );
            }
        }
        Statement { binary: self.chance(25), ..Statement::change(sql) }
    }

    fn insert(&mut self, table: &Table, target: &Source) -> String {
        let mut columns = writable(table);
        columns.retain(|it| it.name == "id" || self.rng.u8(..8) > 0);
        let rows = if self.chance(70) {
            let count = self.rng.usize(1..=3);
            let row = |this: &mut Self, _| {
                format!("({})", this.list(columns.len(), |this, index| this.cell(columns[index])))
            };
            format!("VALUES {}", self.list(count, row))
        } else {
            let source = self.table_source();
            let values = self.values_from(&columns, &source);
            let condition = self.condition(&source.columns);
            format!("SELECT {values} FROM {} WHERE {condition} ORDER BY 1 LIMIT 4", source.sql)
        };
        let conflict = match self.rng.u8(..100) {
            0..25 => String::new(),
            25..55 => format!(" ON CONFLICT {}DO NOTHING", self.one_of("|(id) ")),
            _ => {
                let excluded = table.relation().aliased("", "excluded").columns;
                let scope = [&target.columns[..], &excluded].concat();
                let mut set = self.assignments(&writable(table)[1..], &scope, true);
                if self.chance(30) {
                    set += &format!(" WHERE {}", self.condition(&scope));
                }
                format!(" ON CONFLICT (id) DO UPDATE SET {set}")
            }
        };
        format!("INSERT INTO {} ({}) {rows}{conflict}", target.sql, names(&columns))
    }

    /// A value for each column, with an `id` that differs for each row of `source`.
    fn values_from(&mut self, columns: &[&Column], source: &Source) -> String {
        self.list(columns.len(), |this, index| match index {
            0 => format!("({} + {}) % {MAX_ID} + 1", source.columns[0].sql, this.rng.u8(..20)),
            _ => this.new_value(columns[index], &source.columns),
        })
    }

    fn new_value(&mut self, column: &Column, scope: &[Operand]) -> String {
        match column.refers || column.name == "id" {
            true => self.values.u32(1..=if column.refers { 10 } else { MAX_ID }).to_string(),
            false => self.storable(column.ty, scope),
        }
    }

    /// With `may_select`, several columns may be set from one subquery.
    fn assignments(&mut self, columns: &[&Column], scope: &[Operand], may_select: bool) -> String {
        let mut columns = columns.to_vec();
        self.rng.shuffle(&mut columns);
        columns.truncate(self.rng.usize(1..=2));
        if columns.is_empty() {
            return "id = t.id".into();
        }
        if columns.len() == 2 && self.chance(25) {
            let values = self.list(2, |this, index| this.new_value(columns[index], scope));
            let select = if may_select { self.one_of("|SELECT ") } else { "" };
            return format!("({}) = ({select}{values})", names(&columns));
        }
        self.list(columns.len(), |this, index| {
            let column = columns[index];
            let value =
                if this.chance(25) { this.cell(column) } else { this.new_value(column, scope) };
            format!("{} = {value}", column.name)
        })
    }

    /// Another table, of which each row of `target` meets one row at most.
    fn partner(&mut self, target: &Source) -> (Source, String) {
        let other = self.table_source();
        let key = self.without_subqueries(|this| this.expr(named("int4"), &target.columns, 1));
        let condition = format!("{} = {key}", other.columns[0].sql);
        (other, condition)
    }

    /// Also gives what RETURNING can read besides the target.
    fn update(&mut self, table: &Table, target: &Source) -> (String, Vec<Operand>) {
        let (mut columns, mut conditions) = (writable(table), Vec::new());
        if self.chance(35) || columns.iter().all(|it| it.guarded) {
            conditions.push(format!("t.id = {}", self.values.u32(1..=MAX_ID)));
        } else {
            columns.retain(|it| !it.guarded);
        }
        let (mut from, mut others) = (String::new(), Vec::new());
        if self.chance(35) {
            let (other, condition) = self.partner(target);
            (from, others) = (format!(" FROM {}", other.sql), other.columns);
            conditions.push(condition);
        }
        let scope = [&target.columns[..], &others].concat();
        if conditions.is_empty() || self.chance(25) {
            conditions.push(self.condition(&scope));
        }
        let (set, conditions) =
            (self.assignments(&columns, &scope, true), conditions.join(" AND "));
        (format!("UPDATE {} SET {set}{from} WHERE {conditions}", target.sql), others)
    }

    fn delete(&mut self, target: &Source) -> (String, Vec<Operand>) {
        let mut sql = format!("DELETE FROM {}", target.sql);
        let (mut join, mut others) = (String::new(), Vec::new());
        if self.chance(40) {
            let (other, condition) = self.partner(target);
            sql += &format!(" USING {}", other.sql);
            (join, others) = (format!("{condition} AND "), other.columns);
        }
        let condition = self.condition(&[&target.columns[..], &others].concat());
        (format!("{sql} WHERE {join}t.id % 4 = {} AND {condition}", self.values.u8(..4)), others)
    }

    fn merge(&mut self, table: &Table, target: &Source) -> (String, Vec<Operand>) {
        let source = self.table_source();
        let key = format!("({} + {}) % {MAX_ID} + 1", source.columns[0].sql, self.rng.u8(..20));
        let mut sql = format!("MERGE INTO {} USING {} ON t.id = {key}", target.sql, source.sql);
        let both = [&target.columns[..], &source.columns].concat();
        let free: Vec<_> = writable(table).into_iter().filter(|it| !it.guarded).collect();
        // The rows come in no order, so only one kind of thing may go wrong (D4).
        let is_plain =
            table.window.is_none() && table.columns[1..].iter().all(|it| !it.guarded || it.refers);
        let count = self.rng.usize(1..=3);
        for index in 0..count {
            let when = match self.rng.u8(..5) {
                0 | 1 if is_plain => "NOT MATCHED",
                2 => "NOT MATCHED BY SOURCE",
                _ => "MATCHED",
            };
            let scope = match when {
                "MATCHED" => &both,
                "NOT MATCHED" => &source.columns,
                _ => &target.columns,
            };
            let (test, action) = match self.rng.u8(..10) {
                0 => (String::new(), "DO NOTHING".into()),
                _ if when == "NOT MATCHED" => {
                    let values = free.iter().map(|it| format!(", {}", self.new_value(it, scope)));
                    let values: String = values.collect();
                    let columns = names(&[&[&table.columns[0]], &free[..]].concat());
                    (String::new(), format!("INSERT ({columns}) VALUES ({key}{values})"))
                }
                choice if choice < 3 || free.is_empty() => {
                    (format!(" AND t.id % 5 = {}", self.values.u8(..5)), "DELETE".into())
                }
                // PostgreSQL mixes up the subqueries of two clauses.
                _ => (
                    String::new(),
                    format!("UPDATE SET {}", self.assignments(&free, scope, index == 0)),
                ),
            };
            sql += &format!(" WHEN {when}{test}");
            if index + 1 < count || self.chance(30) {
                sql += &format!(" AND {}", self.condition(scope));
            }
            sql += &format!(" THEN {action}");
        }
        let action = Operand::computed("merge_action()".into(), named("text"));
        (sql, source.columns.into_iter().chain([action]).collect())
    }
}
