//! Dumps, between plimsoll and PostgreSQL 18 in both directions.
//!
//! A schema reaches plimsoll twice: from its script, and from PostgreSQL's dump of it. Each is then
//! dumped in both formats and restored into PostgreSQL, where it must equal the original.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use postgres::{Client, NoTls};

use crate::harness::{Harness, Installation, Server, rows, workspace};

const MEGABYTES: u32 = 64;

/// Every relation that can be read, and its columns.
const RELATIONS: &str = "
    SELECT c.oid::regclass::text, c.relkind, c.relispopulated,
        (SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum)
         FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
        pg_relation_is_updatable(c.oid, false)
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'v', 'm', 'S') AND n.nspname !~ '^(pg_|information_schema)'
    ORDER BY 1";

struct Tools<'a> {
    harness: &'a Harness,
    postgres: Installation,
    directory: tempfile::TempDir,
}

/// One database of one server.
struct Database {
    name: String,
    conninfo: String,
}

pub fn run(harness: &Harness) -> Result<()> {
    let tools = Tools { harness, postgres: harness.postgres(18)?, directory: tempfile::tempdir()? };
    let oracle = harness.start_postgres(&tools.postgres, &[])?;
    let plimsoll = harness.start_plimsoll(MEGABYTES, &[])?;
    let script = workspace().join("xtask/scripts/dump.sql");

    let original = Database::create(&oracle, "original")?;
    tools.restore(&script, &original)?;
    let (dump, contents) = (tools.dump(&original, "plain")?, original.contents()?);
    // PostgreSQL words some expressions differently once it has read its own wording.
    let reread = Database::create(&oracle, "reread")?;
    tools.restore(&dump, &reread)?;
    let schema = tools.schema(&reread)?;

    let descriptions = tools.describe(&original)?;

    for (name, source) in [("scripted", &script), ("restored", &dump)] {
        let ours = Database::create(&plimsoll, name)?;
        tools.restore(source, &ours)?;
        tools.compare(name, &contents, &ours.contents()?)?;
        if *source == script {
            tools.compare("psql's description", &descriptions, &tools.describe(&ours)?)?;
        }
        for format in ["plain", "custom"] {
            let name = format!("{name}_{format}");
            let theirs = Database::create(&oracle, &name)?;
            tools.restore(&tools.dump(&ours, format)?, &theirs)?;
            tools.compare(&name, &contents, &theirs.contents()?)?;
            tools.compare(&name, &schema, &tools.schema(&theirs)?)?;
            println!("ok: {name}");
        }
        let again = Database::create(&plimsoll, &format!("{name}_again"))?;
        tools.restore(&tools.dump(&ours, "custom")?, &again)?;
        tools.compare(&again.name, &contents, &again.contents()?)?;
        println!("ok: {}", again.name);
    }
    harness.stop(oracle)?;
    harness.stop(plimsoll)
}

impl Database {
    fn create(server: &Server, name: &str) -> Result<Self> {
        server.execute(&[&format!("CREATE DATABASE {name}")])?;
        Ok(Self { name: name.into(), conninfo: format!("{} dbname={name}", server.conninfo()) })
    }

    /// The columns and rows of every table, view and sequence.
    fn contents(&self) -> Result<String> {
        let mut client = Client::connect(&self.conninfo, NoTls)?;
        client.batch_execute("SET TimeZone = 'UTC'")?;
        let mut lines = Vec::new();
        for relation in rows(&mut client, RELATIONS)? {
            lines.push(relation.join(" | "));
            let list = match (&*relation[1], &*relation[2]) {
                (_, "f") => continue,
                ("S", _) => "last_value, is_called",
                _ => "ROW(r.*)::text",
            };
            let found =
                rows(&mut client, &format!("SELECT {list} FROM {} r ORDER BY 1", relation[0]))?;
            lines.extend(found.iter().map(|row| row.join(" | ")));
        }
        ensure!(!lines.is_empty(), "database {} is empty", self.name);
        Ok(lines.join("\n"))
    }
}

impl Tools<'_> {
    fn dump(&self, database: &Database, format: &str) -> Result<PathBuf> {
        let path = self.directory.path().join(&database.name).with_extension(format);
        let mut pg_dump = self.postgres.command("bin/pg_dump");
        pg_dump.args(["--no-owner", "--format", format, &database.conninfo, "--file"]).arg(&path);
        let printed = self.harness.run(&mut pg_dump)?.text;
        ensure!(printed.is_empty(), "pg_dump of {} warned:\n{printed}", database.name);
        Ok(path)
    }

    fn restore(&self, path: &Path, database: &Database) -> Result<()> {
        let (program, options): (_, &[_]) = match path.extension().is_some_and(|it| it == "custom")
        {
            true => ("bin/pg_restore", &["--exit-on-error"]),
            false => ("bin/psql", &["--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", "--file"]),
        };
        let mut command = self.postgres.command(program);
        command.args(["--dbname", &database.conninfo]).args(options).arg(path);
        self.harness.run(&mut command).map(drop)
    }

    /// The schema as PostgreSQL words it, without the views' queries: their rows are compared.
    fn schema(&self, database: &Database) -> Result<String> {
        let mut pg_dump = self.postgres.command("bin/pg_dump");
        pg_dump.args(["--schema-only", "--restrict-key=key", &database.conninfo]);
        let (mut kept, mut in_query) = (String::new(), false);
        for line in self.harness.run(&mut pg_dump)?.text.lines() {
            if !in_query {
                kept += &format!("{line}\n");
            }
            in_query |= line.starts_with("CREATE ") && line.contains(" VIEW ");
            in_query &= !line.ends_with(';');
        }
        Ok(kept)
    }

    /// What psql's backslash commands say of the schema.
    fn describe(&self, database: &Database) -> Result<String> {
        let mut psql = self.postgres.command("bin/psql");
        psql.args(["--no-psqlrc", "--no-align", &database.conninfo]);
        psql.stdin(fs::File::open(workspace().join("xtask/scripts/describe.sql"))?);
        Ok(self.harness.run(&mut psql)?.text)
    }

    fn compare(&self, name: &str, expected: &str, actual: &str) -> Result<()> {
        if expected == actual {
            return Ok(());
        }
        fs::write(self.directory.path().join("expected"), expected)?;
        fs::write(self.directory.path().join("actual"), actual)?;
        let mut diff = std::process::Command::new("diff");
        diff.current_dir(self.directory.path()).args(["-u", "expected", "actual"]);
        bail!("{name} differs from the original:\n{}", self.harness.spawn(&mut diff)?.wait()?.text)
    }
}
