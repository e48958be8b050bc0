//! Compares expressions with what PostgreSQL 18 answered, as kept in `recorded/`.
//!
//! Each line is `expression ==> answer`, or `SET name value`. To add one, write the expression and
//! run the tests with `PLIMSOLL_RECORD` set to a connection string, and `psql` on the path; the
//! server must use the built-in C.UTF-8 locale. Recording also draws `sampled.txt` afresh, with
//! `PLIMSOLL_SAMPLES` calls of every function and cast.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use plimsoll_memory::{Account, Arena, MB};
use plimsoll_types::{Call, Context, Standalone};

use crate::{evaluate::describe, samples};

const ARROW: &str = " ==> ";

const ANSWER: &str = r"
SET TimeZone = UTC;
CREATE FUNCTION pg_temp.answer(line text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE answer text; detail text;
BEGIN
  EXECUTE format('SELECT min(pg_typeof(v)::text) || '': '' || string_agg(CASE num_nulls(v)
      WHEN 1 THEN ''NULL'' ELSE format(''%%s'', v) END, '' | '') FROM (SELECT %s LIMIT 1001) s(v)', line)
    INTO answer;
  RETURN coalesce(answer, 'no rows');
EXCEPTION WHEN OTHERS THEN
  GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
  RETURN format('ERROR %s: %s', SQLSTATE, SQLERRM) || coalesce(' (' || nullif(detail, '') || ')', '');
END $$;
";

fn setting(line: &str) -> Option<(&str, &str)> {
    line.strip_prefix("SET ")?.split_once(' ')
}

fn is_expression(line: &str) -> bool {
    !line.is_empty() && !line.starts_with("--") && setting(line).is_none()
}

fn record(connection: &str, path: &Path, text: &str) {
    let lines = || text.lines().map(|line| line.split(ARROW).next().unwrap());
    let mut script = ANSWER.to_owned();
    for line in lines() {
        if let Some((name, value)) = setting(line) {
            script += &format!("SET {name} = '{value}';\n");
        } else if is_expression(line) {
            let answer = format!("pg_temp.answer($line${line}$line$)");
            script +=
                &format!("SELECT replace(replace({answer}, E'\\n', '\\n'), E'\\r', '\\r');\n");
        }
    }
    let script_path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("record.sql");
    fs::write(&script_path, script).unwrap();
    let psql = Command::new("psql")
        .args(["-XqAt", "-vON_ERROR_STOP=1", connection, "-f"])
        .arg(script_path)
        .output()
        .unwrap();
    assert!(psql.status.success(), "{}", String::from_utf8_lossy(&psql.stderr));
    let mut answers = std::str::from_utf8(&psql.stdout).unwrap().lines();
    let answered = lines().map(|line| match is_expression(line) {
        true => format!("{line}{ARROW}{}\n", answers.next().unwrap()),
        false => format!("{line}\n"),
    });
    fs::write(path, answered.collect::<String>()).unwrap();
}

#[test]
fn answers_match_postgresql() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/types/recorded");
    let mut differences = 0;
    for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
        let sampled = path.ends_with("sampled.txt");
        if let Ok(connection) = env::var("PLIMSOLL_RECORD") {
            let count = env::var("PLIMSOLL_SAMPLES").map_or(2, |count| count.parse().unwrap());
            record(
                &connection,
                &path,
                &if sampled { samples::draw(count) } else { fs::read_to_string(&path).unwrap() },
            );
        }
        let account = Account::standalone(64 * MB);
        account.mark_stack();
        let context = Standalone::new(&account);
        for line in fs::read_to_string(&path).unwrap().lines() {
            if let Some((name, value)) = setting(line) {
                context.locals().configure(name, value).unwrap();
            } else if is_expression(line) {
                let (expression, expected) = line.split_once(ARROW).expect("the line was recorded");
                let found = describe(&Call::new(&Arena::new(&account), &context), expression);
                // A call drawn at random may use something that is refused by name.
                if found != expected && !(sampled && found.starts_with("ERROR 0A000")) {
                    differences += 1;
                    println!("{expression}\n  expected {expected:.300}\n     found {found:.300}");
                }
            }
        }
    }
    assert_eq!(differences, 0);
}
