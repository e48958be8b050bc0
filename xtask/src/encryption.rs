//! TLS and passwords, as libpq uses them.

use std::fs;

use anyhow::{Result, ensure};

use crate::harness::Harness;

const PASSWORD: &str = "Load line";

/// Each signs with another hash, to which the log-in is then bound.
const KEYS: [&str; 2] =
    ["-newkey rsa:2048 -sha256", "-newkey ec -pkeyopt ec_paramgen_curve:P-384 -sha384"];

/// Large both ways, with a pause that fills the socket, and then the checksum of what came back.
const WORK: &str = r"
    CREATE TABLE t (s text);
    \copy (SELECT repeat(md5(n::text), n % 900) FROM generate_series(1, 2000) n) TO PROGRAM 'sleep 2; cat > rows'
    \copy t FROM rows
    SELECT count(*), count(*) FILTER (WHERE s IN (SELECT repeat(md5(n::text), n % 900) FROM generate_series(1, 2000) n)) FROM t;
    SELECT ssl, version FROM pg_stat_ssl WHERE pid = pg_backend_pid();
";

pub fn run(harness: &Harness) -> Result<()> {
    let postgres = harness.postgres(18)?;
    for key in KEYS {
        let home = tempfile::tempdir()?;
        let mut openssl = postgres.command("bin/openssl");
        openssl.current_dir(&home).arg("req").args(key.split(' '));
        openssl.args("-x509 -nodes -keyout key -out cert -subj /CN=localhost".split(' '));
        harness.run(&mut openssl)?;
        fs::write(home.path().join("password"), PASSWORD)?;
        fs::write(home.path().join("work"), WORK)?;

        let file = |flag, name| format!("--{flag}={}", home.path().join(name).display());
        let flags =
            [file("password-file", "password"), file("tls-cert", "cert"), file("tls-key", "key")];
        let server =
            harness.start_guarded_plimsoll(64, [&flags[..], &["--require-tls".into()]].concat())?;
        let psql = |options: &str, arguments: [&str; 2]| {
            let target = format!(
                "host=localhost hostaddr=127.0.0.1 port={} user=postgres {options}",
                server.port
            );
            let mut psql = postgres.command("bin/psql");
            psql.args(["-XqAt", "-v", "ON_ERROR_STOP=1", &target]).args(arguments);
            harness.run(psql.current_dir(&home).env("PGPASSWORD", PASSWORD))
        };
        let strict = "sslmode=verify-full sslrootcert=cert channel_binding=require";
        let printed = psql(strict, ["-f", "work"])?.text;
        ensure!(printed == "2000|2000\nt|TLSv1.3\n", "psql printed {printed:?}");
        for options in [
            "sslmode=require sslnegotiation=direct max_protocol_version=3.2",
            "sslmode=require ssl_max_protocol_version=TLSv1.2 channel_binding=disable",
        ] {
            ensure!(psql(options, ["-c", "SELECT 7"])?.text == "7\n", "no answer with {options}");
        }
        for (options, reason) in
            [("sslmode=disable", "TLS"), ("password=guess", "password authentication failed")]
        {
            let refusal = psql(options, ["-c", "SELECT"]).err().map(|error| format!("{error:#}"));
            ensure!(
                refusal.as_ref().is_some_and(|it| it.contains(reason)),
                "{options}: {refusal:?}"
            );
        }
        ensure!(!server.log()?.contains(PASSWORD), "the password is in the log");
        harness.stop(server)?;
        println!("ok: psql over TLS, {key}");
    }
    Ok(())
}
