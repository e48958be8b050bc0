//! What the clients do. Sizes are scaled with the limit, so that every limit is under pressure.

use std::io::{BufRead, Read};
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use fastrand::Rng;
use postgres::Client;
use postgres::error::SqlState;

use super::Run;
use crate::harness::{Server, rows, single_value};

const SMALL_TABLES: u32 = 1000;
/// `big` is as large as the limit.
const ROWS_PER_MEGABYTE: u32 = 2000;

/// Each needs working memory in proportion to `big`. `PART` stands for a condition on its rows.
const HUNGRY: [&str; 11] = [
    "SELECT id, pad FROM big WHERE PART ORDER BY pad DESC OFFSET 9999 FETCH FIRST 1 ROW ONLY",
    "SELECT sum(id::bigint * r) FROM
     (SELECT id, row_number() OVER (ORDER BY pad) % 7 AS r FROM big WHERE PART) w",
    "SELECT count(*) FROM (SELECT * FROM big WHERE PART) a JOIN big b ON a.id = b.k AND a.pad < b.pad",
    // One key is nine tenths of one side, and so is NULL.
    "SELECT count(*), count(a.id), bool_or(a.pad < b.pad) FROM (SELECT * FROM big WHERE PART) a
     FULL JOIN big b ON a.skewed = b.id",
    "SELECT count(*), min(md5(b.pad)) FROM (SELECT * FROM big WHERE PART) a
     LEFT JOIN big b ON a.id = nullif(b.skewed, 1)",
    "SELECT count(*) FROM big WHERE pad NOT IN (SELECT pad FROM big WHERE PART)",
    "WITH s AS MATERIALIZED (SELECT * FROM big WHERE PART)
     SELECT count(*), max(md5(a.pad || b.pad || c.pad || d.pad))
     FROM (SELECT * FROM s ORDER BY pad) a JOIN (SELECT * FROM s ORDER BY k) b USING (id)
     JOIN (SELECT * FROM s ORDER BY -id) c USING (id) JOIN (SELECT * FROM s ORDER BY -k) d USING (id)",
    "SELECT sum(length(s)), count(*) FROM
     (SELECT string_agg(pad, ',') AS s FROM big WHERE PART GROUP BY id % GROUPS) g",
    "SELECT count(DISTINCT pad), count(DISTINCT k) FROM big WHERE PART",
    "SELECT count(*) FROM (SELECT pad FROM big EXCEPT SELECT pad FROM big WHERE PART) e",
    "WITH RECURSIVE r (depth, pad) AS
     (SELECT 0, pad FROM big WHERE PART UNION SELECT depth + 1, pad FROM r WHERE depth < 1)
     SELECT count(*) FROM r",
];

/// Each needs one value that cannot fit.
const IMPOSSIBLE: [&str; 2] = [
    "SELECT length(repeat('x', 400000000))",
    "WITH RECURSIVE r (s) AS (SELECT 'x'::text UNION ALL SELECT s || s FROM r) SELECT count(*) FROM r",
];

pub fn load(server: &Server, megabytes: u32) -> Result<()> {
    let count = megabytes * ROWS_PER_MEGABYTE;
    let big = format!(
        "CREATE TABLE big AS SELECT n AS id, (n::bigint * 1299709 % {count})::int + 1 AS k,
             CASE WHEN n % 10 = 0 THEN n ELSE 1 END AS skewed, repeat(md5(n::text), 15) AS pad
         FROM generate_series(1, {count}) n"
    );
    server.execute(&[&big, "ALTER TABLE big ADD PRIMARY KEY (id)"])?;
    let mut client = server.connect()?;
    client.batch_execute("SET synchronous_commit = off")?;
    (0..SMALL_TABLES).try_for_each(|n| {
        let create = format!("CREATE TABLE small{n} (id int PRIMARY KEY)");
        Ok(client.batch_execute(&format!("{create}; INSERT INTO small{n} VALUES ({n})"))?)
    })
}

pub fn perform_one(run: &Run, client: &mut Client, random: &mut Rng) -> Result<()> {
    let work_mem = random.choice(["'64kB'", "'4MB'", "'1GB'", "DEFAULT"]).unwrap_or_default();
    client.batch_execute(&format!("SET work_mem TO {work_mem}"))?;
    match random.u8(..16) {
        0 => {
            *client = run.connect()?;
            Ok(())
        }
        1 => impossible(run, client, random),
        2 => many_statements(run, client, random),
        3 => many_tables(client, random),
        4 => {
            // The first 24 MB or so of a limit are code and fixed buffers.
            let items = ((run.megabytes - 24) * 2500).min(100_000) / random.u32(1..4);
            let list: Vec<_> = (0..items).map(|n| (n * 3).to_string()).collect();
            compare(
                run,
                client,
                &format!("SELECT count(*) FROM big WHERE k IN ({})", list.join(",")),
            )
        }
        5 => stalled_reader(run, random),
        6 => idle_cursor(run, client, random),
        _ => {
            let part = format!("k % 4 <> {}", random.u8(..3));
            let sql = HUNGRY[random.usize(..HUNGRY.len())].replace("PART", &part);
            compare(run, client, &sql.replace("GROUPS", &(run.megabytes * 4).to_string()))
        }
    }
}

fn compare(run: &Run, client: &mut Client, sql: &str) -> Result<()> {
    run.verify(sql, &rows(client, sql)?)
}

fn impossible(run: &Run, client: &mut Client, random: &mut Rng) -> Result<()> {
    let outcome = match IMPOSSIBLE.get(random.usize(..=IMPOSSIBLE.len())) {
        Some(sql) => client.batch_execute(sql),
        None => {
            let value = vec![0u8; (run.megabytes as usize) << 20];
            // A connection of its own, which takes its buffer with it.
            run.connect()?.execute("SELECT length($1::bytea)", &[&value]).map(drop)
        }
    };
    let is_refused = outcome.as_ref().is_err_and(|it| it.code() == Some(&SqlState::OUT_OF_MEMORY));
    ensure!(is_refused, "a value larger than the limit gave {outcome:?}");
    Ok(())
}

/// They stay until the client reconnects.
fn many_statements(run: &Run, client: &mut Client, random: &mut Rng) -> Result<()> {
    let family = random.u64(..);
    for batch in 0..run.megabytes {
        let prepare = |n| {
            format!("PREPARE s{family}_{batch}_{n} AS SELECT k AS c{n} FROM big WHERE id = $1;")
        };
        client.batch_execute(&(0..100).map(prepare).collect::<String>())?;
    }
    let answer = rows(client, &format!("EXECUTE s{family}_0_0 (7)"))?;
    run.verify("SELECT k FROM big WHERE id = 7", &answer)
}

fn many_tables(client: &mut Client, random: &mut Rng) -> Result<()> {
    for n in (random.u32(..SMALL_TABLES)..).take(300).map(|n| n % SMALL_TABLES) {
        let id = single_value(client, &format!("SELECT id FROM small{n} WHERE id = {n}"))?;
        ensure!(id == i64::from(n), "small{n} holds {id}");
    }
    Ok(())
}

fn pause(random: &mut Rng) {
    thread::sleep(Duration::from_millis(random.u64(..5000)));
}

/// Stops reading a sorted result, and then reads the rest or goes away.
fn stalled_reader(run: &Run, random: &mut Rng) -> Result<()> {
    let mut client = run.connect()?;
    let mut result = client.copy_out("COPY (SELECT k, pad FROM big ORDER BY k) TO STDOUT")?;
    let mut first = [0; 2];
    result.read_exact(&mut first)?;
    pause(random);
    if random.bool() {
        let mut count = 0;
        for line in first.chain(result).lines() {
            count += 1;
            ensure!(line?.starts_with(&format!("{count}\t")), "row {count} is out of order");
        }
        ensure!(count == run.megabytes * ROWS_PER_MEGABYTE, "{count} rows were sorted");
    }
    Ok(())
}

fn idle_cursor(run: &Run, client: &mut Client, random: &mut Rng) -> Result<()> {
    const SORTED: &str = "SELECT id, pad FROM big ORDER BY pad";
    client.batch_execute(&format!("BEGIN; DECLARE c CURSOR FOR {SORTED}; FETCH 5 FROM c"))?;
    pause(random);
    let answer = rows(client, "MOVE 9995 IN c; FETCH 1 FROM c; COMMIT")?;
    run.verify(&format!("{SORTED} OFFSET 10000 LIMIT 1"), &answer)
}
