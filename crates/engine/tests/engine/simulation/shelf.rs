//! A table for each client, which only it changes and everyone reads, so the model knows each row.
//!
//! Every transaction also numbers the version that it makes. A reader compares all the rows with
//! the version that its snapshot names.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::world::{Step, Visitor, require};

const KEYS: i64 = 600;

type Rows = BTreeMap<i64, (i64, Arc<str>)>;

pub struct Shelf {
    /// Every version that was committed, or may have been.
    versions: BTreeMap<i64, Rows>,
    last_number: i64,
    /// The last version that was acknowledged, and the last of those that waited for the disk.
    current: i64,
    durable: i64,
}

impl Shelf {
    /// Any version from the durable one on may come out of a recovery.
    pub fn crash(&mut self) {
        self.current = self.durable;
    }
}

pub fn create(visitor: &Visitor<'_>, count: usize) -> Step {
    visitor.run("create table versions (shelf int primary key, version bigint)")?;
    for n in 0..count {
        visitor.run(&format!(
            "create table shelf{n} (k int primary key, v int, pad text) with (fillfactor = 90);
             insert into versions values ({n}, 0)"
        ))?;
        let versions = [(0, Rows::new())].into();
        visitor.world.model().shelves.push(Shelf {
            versions,
            last_number: 0,
            current: 0,
            durable: 0,
        });
    }
    Ok(())
}

/// Makes one change to `rows`, and returns the statement that does the same.
fn change(visitor: &mut Visitor<'_>, rows: &mut Rows) -> String {
    let (table, random) = (format!("shelf{}", visitor.number), &mut visitor.random);
    let first = random.i64(0..KEYS);
    let (last, v) = (first + [0, 5, 50, 300][random.usize(..4)], random.i64(0..1000));
    let upsert = "on conflict (k) do update set v = excluded.v, pad = excluded.pad";
    match random.u8(..20) {
        0..6 => {
            let len = random.usize(..300);
            let pad: Arc<str> = "p".repeat(len).into();
            rows.extend((first..=last).map(|k| (k, (v, pad.clone()))));
            format!(
                "insert into {table} (k, v, pad)
                 select k, {v}, repeat('p', {len}) from generate_series({first}, {last}) k {upsert}"
            )
        }
        6..8 => {
            let pad: String =
                (0..random.usize(2000..20_000)).map(|_| random.alphabetic()).collect();
            rows.insert(first, (v, pad.as_str().into()));
            format!("insert into {table} (k, v, pad) values ({first}, {v}, '{pad}') {upsert}")
        }
        8..12 => {
            rows.range_mut(first..=last).for_each(|(_, row)| row.0 += 1);
            format!("update {table} set v = v + 1 where k between {first} and {last}")
        }
        12..15 => {
            rows.retain(|k, _| !(first..=2 * last - first).contains(k));
            format!("delete from {table} where k between {first} and {}", 2 * last - first)
        }
        15 if random.bool() => {
            rows.clear();
            format!("truncate {table}")
        }
        15 => {
            rows.clear();
            format!("delete from {table}")
        }
        16 => format!("create index if not exists {table}_v on {table} (v, left(pad, 250))"),
        _ => visitor
            .choose(&[
                "drop index if exists TABLE_v",
                "reindex table TABLE",
                "alter table TABLE add if not exists extra int default 7",
                "alter table TABLE drop if exists extra",
                "alter table TABLE alter v type bigint",
                "alter table TABLE alter v type int",
                "create table TABLE_copy as select * from TABLE; drop table TABLE_copy",
            ])
            .replace("TABLE", &table),
    }
}

pub fn write(visitor: &mut Visitor<'_>) -> Step {
    let (world, n) = (visitor.world, visitor.number);
    let (mut rows, version) = {
        let shelf = &mut world.model().shelves[n];
        shelf.last_number += 1;
        (shelf.versions[&shelf.current].clone(), shelf.last_number)
    };
    let is_durable = visitor.random.u8(..4) > 0;
    visitor.run(&format!("begin; set local synchronous_commit = {is_durable}"))?;
    let mut savepoints = Vec::new();
    for _ in 0..visitor.random.u8(1..8) {
        match (visitor.random.u8(..8), savepoints.last()) {
            (0 | 1, _) => {
                savepoints.push(rows.clone());
                visitor.run("savepoint s")?;
            }
            (2, Some(earlier)) => {
                rows.clone_from(earlier);
                visitor.run("rollback to s")?;
            }
            (3, Some(_)) => {
                savepoints.pop();
                visitor.run("release s")?;
            }
            _ => {
                let sql = change(visitor, &mut rows);
                visitor.run(&sql)?;
            }
        }
    }
    visitor.run(&format!("update versions set version = {version} where shelf = {n}"))?;
    if visitor.random.u8(..8) == 0 {
        return visitor.run("rollback");
    }
    world.model().shelves[n].versions.insert(version, rows);
    let outcome = visitor.rows("commit");
    let shelf = &mut world.model().shelves[n];
    match &outcome {
        Ok(_) if is_durable => (shelf.current, shelf.durable) = (version, version),
        Ok(_) => shelf.current = version,
        Err(error) if error.fatal => {}
        Err(_) => _ = shelf.versions.remove(&version),
    }
    Ok(outcome.map(drop)?)
}

/// Reads shelf `n` in every way, and returns the version that it holds.
pub fn read(visitor: &Visitor<'_>, n: usize) -> Step<i64> {
    let least = visitor.world.model().shelves[n].current;
    visitor.run(&format!(
        "begin isolation level repeatable read; lock shelf{n}, versions in access share mode"
    ))?;
    let version = visitor.number(&format!("select version from versions where shelf = {n}"))?;
    let rows = visitor.world.model().shelves[n].versions.get(&version).cloned();
    require(rows.is_some(), || format!("version {version} of shelf {n} was never committed"))?;
    require(version >= least, || format!("shelf {n} is at version {version}, not {least}"))?;
    let rows = rows.unwrap_or_default();

    let compare = |sql: String, expected: Vec<String>| {
        let found = visitor.rows(&sql)?;
        require(found == expected, || {
            let differs = |at: &usize| found.get(*at) != expected.get(*at);
            let at = (0..).find(differs).unwrap_or_default();
            let [found, expected] = [&found, &expected].map(|it| format!("{:?}", it.get(at)));
            format!("{sql}, at version {version}: row {at} is {found:.60}, not {expected:.60}")
        })
    };
    let whole = rows.iter().map(|(k, (v, pad))| format!("{k}|{v}|{pad}")).collect();
    compare(format!("select k, v, pad from shelf{n} order by k + 0"), whole)?;
    visitor.run("set local enable_seqscan = off")?;
    let keys = rows.keys().rev().map(i64::to_string).collect();
    compare(format!("select k from shelf{n} order by k desc"), keys)?;
    let high = rows.iter().filter(|(_, row)| row.0 >= 500).map(|(k, _)| k.to_string()).collect();
    compare(format!("select k from shelf{n} where v >= 500 order by k + 0"), high)?;
    visitor.run("commit")?;
    Ok(version)
}

/// After a recovery, the version that came out of it is the only one.
pub fn settle(visitor: &Visitor<'_>, n: usize) -> Step {
    let version = read(visitor, n)?;
    let shelf = &mut visitor.world.model().shelves[n];
    shelf.versions.retain(|&number, _| number == version);
    (shelf.current, shelf.durable) = (version, version);
    Ok(())
}
