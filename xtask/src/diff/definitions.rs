//! The schema of a round, and random statements that make and alter it.

use fastrand::Rng;

use super::Statement;
use super::expr::{Generator, Operand};
use super::from::Relation;
use super::query::Shape;
use super::shrink::unmarked;
use super::types::{Ty, named, quoted};

#[derive(Clone)]
pub struct Schema {
    pub tables: Vec<Table>,
    pub views: Vec<Relation>,
    /// How many tables it is to start with.
    planned: usize,
    /// What a foreign key that refuses does. With both, the error would depend on the row (D4).
    refusal: &'static str,
    /// Makes new names.
    counter: u32,
}

#[derive(Clone)]
pub struct Table {
    pub name: String,
    /// The first is `id`, the primary key.
    pub columns: Vec<Column>,
    /// A view that has all its columns, and can be written to.
    pub window: Option<String>,
    filled: bool,
    /// The names of the constraints and indexes that were added later.
    constraints: Vec<String>,
    indexes: Vec<String>,
}

#[derive(Clone)]
pub struct Column {
    pub name: String,
    pub ty: Ty,
    exact: bool,
    /// Some constraint may refuse a value for it.
    pub guarded: bool,
    /// It is never given a value.
    pub generated: bool,
    /// It refers to another table's `id`.
    pub refers: bool,
}

impl Schema {
    pub fn new(rng: &mut Rng) -> Self {
        let refusal = if rng.bool() { "RESTRICT" } else { "NO ACTION" };
        Self {
            tables: Vec::new(),
            views: Vec::new(),
            planned: rng.usize(2..=4),
            refusal,
            counter: 0,
        }
    }

    fn name(&mut self, prefix: &str) -> String {
        self.counter += 1;
        format!("{prefix}{}", self.counter)
    }
}

impl Column {
    fn new(name: String, ty: Ty, exact: bool) -> Self {
        Self { name, ty, exact, guarded: false, generated: false, refers: false }
    }

    fn operand(&self) -> Operand {
        Operand::column("", &self.name, self.ty, self.exact)
    }
}

impl Table {
    fn new(name: String, columns: Vec<Column>) -> Self {
        let (constraints, indexes) = (Vec::new(), Vec::new());
        Self { name, columns, window: None, filled: false, constraints, indexes }
    }

    pub fn relation(&self) -> Relation {
        let columns = self.columns.iter().map(Column::operand).collect();
        Relation { name: self.name.clone(), columns, has_id: true, weight: 1 }
    }

    /// Notes that a constraint reads the columns that `sql` names.
    fn guard(&mut self, sql: &str) {
        let words: Vec<_> = sql.split(|c: char| !c.is_alphanumeric()).collect();
        let is_read = |column: &Column| words.contains(&column.name.as_str());
        // A generated column may come from any other.
        let all = self.columns.iter().any(|column| column.generated && is_read(column));
        self.columns.iter_mut().for_each(|column| column.guarded |= all || is_read(column));
    }
}

/// Empties the database, and chooses the settings of a round.
pub fn prelude(rng: &mut Rng) -> Vec<String> {
    let zones = ["UTC", "America/New_York", "Asia/Kolkata", "Australia/Lord_Howe"];
    let mut statements = vec![
        "DROP SCHEMA public CASCADE".into(),
        "CREATE SCHEMA public".into(),
        "CREATE TYPE mood AS ENUM ('sad', 'happy', 'Über')".into(),
        "ALTER TYPE mood ADD VALUE 'ok' BEFORE 'happy'".into(),
        "SET statement_timeout = '60s'".into(),
        format!("SET timezone = '{}'", zones[rng.usize(..zones.len())]),
    ];
    for method in ["seqscan", "hashjoin", "mergejoin", "nestloop", "hashagg", "sort"] {
        statements.extend((rng.u8(..3) == 0).then(|| format!("SET enable_{method} = off")));
    }
    statements.extend(rng.bool().then(|| "SET work_mem = '64kB'".into()));
    statements
}

impl Generator<'_> {
    /// The next statement that makes or fills a table, until all are there.
    pub fn next_in_setup(&mut self) -> Option<Statement> {
        let mut schema = self.schema.clone();
        if let Some(table) = schema.tables.iter_mut().find(|it| !it.filled) {
            table.filled = true;
            let sql = self.first_rows(table);
            return Some(Statement::definition(sql, schema));
        }
        (schema.tables.len() < schema.planned).then(|| {
            let sql = self.create_table(&mut schema);
            Statement::definition(sql, schema)
        })
    }

    /// A column, and the type that it is declared with.
    fn column(&mut self, name: String) -> (Column, &'static str) {
        let ty = self.any_type();
        let (declared, exact) =
            if ty.declarations.is_empty() { (ty.name, true) } else { *self.pick(ty.declarations) };
        (Column::new(name, ty, exact), declared)
    }

    fn create_table(&mut self, schema: &mut Schema) -> String {
        let id = Column { guarded: true, ..Column::new("id".into(), named("int4"), true) };
        let mut table = Table::new(schema.name("t"), vec![id.clone()]);
        let mut parts = vec!["id int4 PRIMARY KEY".to_owned()];
        if !schema.tables.is_empty() && self.chance(60) {
            let (name, parent) = (schema.name("c"), &self.pick(&self.schema.tables).name);
            let mut action =
                || self.one_of("CASCADE|CASCADE|SET NULL|-").replace('-', schema.refusal);
            let actions = format!("ON DELETE {} ON UPDATE {}", action(), action());
            let timing = self.one_of("|| DEFERRABLE INITIALLY DEFERRED");
            parts.push(format!("{name} int4 REFERENCES {parent} {actions}{timing}"));
            table.columns.push(Column { name, refers: true, ..id });
        }
        if self.chance(15) {
            let name = schema.name("c");
            parts.push(format!(
                "{name} {}",
                self.one_of("serial|int4 GENERATED ALWAYS AS IDENTITY")
            ));
            let column = Column::new(name, named("int4"), true);
            table.columns.push(Column { guarded: true, generated: true, ..column });
        }
        for _ in 0..self.rng.u8(3..=7) {
            let (mut column, declared) = self.column(schema.name("c"));
            let mut part = format!("{} {declared}", column.name);
            match self.rng.u8(..100) {
                0..15 => part += &format!(" DEFAULT {}", self.literal(column.ty)),
                15..22 => {
                    let plain = table.columns.iter().filter(|it| !it.generated && !it.refers);
                    let scope: Vec<_> = plain.map(Column::operand).collect();
                    // PostgreSQL fails here on constant strings, for want of their collation.
                    let mut values =
                        std::iter::repeat_with(|| self.storable(column.ty, &scope)).take(9);
                    let is_safe = |it: &String| !it.contains("::text") && !it.contains("char");
                    let value = values.find(is_safe).unwrap_or("NULL".into());
                    part += &format!(" GENERATED ALWAYS AS ({value}) STORED");
                    column.generated = true;
                }
                _ => {}
            }
            parts.push(part);
            table.columns.push(column);
        }
        let sql = format!("CREATE TABLE {} ({})", table.name, parts.join(", "));
        schema.tables.push(table);
        sql
    }

    pub fn definition(&mut self) -> Statement {
        let mut schema = self.schema.clone();
        let at = self.rng.usize(..schema.tables.len());
        let (name, table) = (schema.name("x"), schema.tables[at].name.clone());
        let sql = match self.rng.u8(..100) {
            0..35 => self.index(&mut schema.tables[at], name),
            35..70 => {
                format!("ALTER TABLE {table} {}", self.alteration(&mut schema.tables[at], name))
            }
            70..82 => {
                self.fuel = self.rng.u32(1..=2);
                let weight = self.fuel;
                let query = self.query(&[], Shape::default());
                let sql = format!("CREATE VIEW {name} AS {}", query.sql);
                schema.views.push(Relation::of(name, &query.types, weight));
                sql
            }
            82..90 => {
                let condition = self.condition(&schema.tables[at].relation().columns);
                let check = self.one_of("|| WITH CHECK OPTION");
                schema.tables[at].window = Some(name.clone());
                format!("CREATE VIEW {name} AS SELECT * FROM {table} WHERE {condition}{check}")
            }
            90..95 => {
                self.fuel = 1;
                let query = self.query(&[], Shape::default());
                let sql = format!("CREATE TABLE {name} AS {}", query.sql);
                schema.views.push(Relation::of(name, &query.types, 1));
                sql
            }
            _ => format!("{} {table}", self.one_of("ANALYZE|VACUUM|REINDEX TABLE")),
        };
        Statement::definition(sql, schema)
    }

    fn index(&mut self, table: &mut Table, name: String) -> String {
        if self.chance(10) && !table.indexes.is_empty() {
            return format!("DROP INDEX {}", table.indexes.remove(0));
        }
        let (scope, count) = (table.relation().columns, self.rng.usize(1..=3));
        let keys = self.list(count, |this, _| {
            let key = match this.chance(25) {
                true => format!("({})", this.key(&scope).sql),
                false => this.pick(&scope).sql.clone(),
            };
            key + this.one_of("||| DESC| NULLS FIRST| DESC NULLS LAST")
        });
        let mut rest = format!("({keys})");
        if self.chance(10) {
            rest += &format!(" INCLUDE ({})", self.pick(&scope).sql);
        }
        if self.chance(20) {
            rest += &format!(" WHERE {}", unmarked(&self.condition(&scope)));
        }
        let unique = if count > 1 { self.one_of("||UNIQUE ") } else { "" };
        if !unique.is_empty() {
            table.guard(&rest);
        }
        table.indexes.push(name.clone());
        format!("CREATE {unique}INDEX {name} ON {} {rest}", table.name)
    }

    /// What follows ALTER TABLE and the table's name.
    fn alteration(&mut self, table: &mut Table, name: String) -> String {
        let at = self.rng.usize(1..table.columns.len());
        let (old, scope) = (table.columns[at].clone(), table.relation().columns);
        let alter = format!("ALTER COLUMN {}", old.name);
        match self.rng.u8(..100) {
            0..10 if table.columns.len() > 3 => {
                table.columns.remove(at);
                format!("DROP COLUMN {}", old.name)
            }
            10..18 => {
                table.window = None;
                table.columns[at].name.clone_from(&name);
                format!("RENAME COLUMN {} TO {name}", old.name)
            }
            // What reads the column would be bound again, and might then be able to fail (D1).
            18..34 if !old.guarded && !old.generated && table.indexes.is_empty() => {
                let (new, declared) = self.column(old.name);
                let value = self.storable(new.ty, &scope);
                table.columns[at] = new;
                format!("{alter} DROP DEFAULT, {alter} TYPE {declared} USING {value}")
            }
            34..42 if !old.refers => {
                table.guard(&old.name);
                format!("{alter} {} NOT NULL", self.one_of("SET|SET|DROP"))
            }
            42..50 if !old.refers => {
                format!("{alter} SET DEFAULT {}", quoted(self.value(old.ty.values)))
            }
            50..74 if !old.refers => {
                let plain = table.columns.iter().filter(|it| !it.refers && !it.generated);
                let scope: Vec<_> = plain.map(Column::operand).collect();
                let constraint = if self.chance(65) {
                    let (a, b) = (self.condition(&scope), self.condition(&scope));
                    format!("CHECK ({a} OR {b}){}", self.one_of("| NOT VALID"))
                } else {
                    let nulls = self.one_of("|| NULLS NOT DISTINCT");
                    format!("UNIQUE{nulls} ({}, {})", old.name, self.pick(&scope).sql)
                };
                table.guard(&unmarked(&constraint));
                // A row that is there already may break it, whichever column is updated.
                if constraint.ends_with("NOT VALID") {
                    table.columns.iter_mut().for_each(|column| column.guarded = true);
                }
                table.constraints.push(name.clone());
                format!("ADD CONSTRAINT {name} {constraint}")
            }
            74..82 if !table.constraints.is_empty() => {
                format!(
                    "{} CONSTRAINT {}",
                    self.one_of("DROP|VALIDATE"),
                    table.constraints.remove(0)
                )
            }
            _ => {
                let (column, declared) = self.column(name);
                let mut sql = format!("ADD COLUMN {} {declared}", column.name);
                if self.chance(70) {
                    sql += &format!(" DEFAULT {}", self.literal(column.ty));
                }
                table.window = None;
                table.columns.push(column);
                sql
            }
        }
    }
}
