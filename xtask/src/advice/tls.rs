//! Every `sslmode` against the kinds of certificate that servers have, and `.pgpass`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Result, ensure};

use super::{Advisor, hand_over, program};
use crate::harness::{Server, rows};

const NEW_KEY: &str = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes";
/// A role's database does not exist, so a log-in that succeeds ends at once with this.
const LOGGED_IN: &str = "database \"watcher\" does not exist";

/// A certificate, a setting, and for each connection string what must be said of it.
type Trial = (&'static str, &'static str, &'static [(&'static str, &'static str)]);

const TRIALS: [Trial; 5] = [
    (
        "modern",
        "TLSv1.3",
        &[
            (
                "host=localhost sslmode=verify-full sslrootcert=root.crt channel_binding=require",
                LOGGED_IN,
            ),
            ("host=elsewhere sslmode=verify-full sslrootcert=root.crt", "not valid for name"),
            ("host=elsewhere sslmode=verify-ca sslrootcert=root.crt", LOGGED_IN),
            (
                "host=localhost sslmode=verify-ca sslrootcert=impostor.crt",
                "invalid peer certificate",
            ),
            ("host=localhost sslmode=require sslrootcert=impostor.crt", "invalid peer certificate"),
            ("host=localhost sslmode=verify-full", "no root certificate"),
            ("host=localhost sslmode=require", LOGGED_IN),
            ("host=localhost", LOGGED_IN),
            ("host=localhost sslmode=disable", "no encryption"),
            ("host=localhost password=wrong", "password authentication failed"),
        ],
    ),
    (
        "plain",
        "TLSv1.3",
        &[
            ("host=localhost sslmode=verify-full sslrootcert=root.crt", LOGGED_IN),
            ("host=elsewhere sslmode=verify-full sslrootcert=root.crt", "NotValidForName"),
            (
                "host=localhost sslmode=verify-full sslrootcert=impostor.crt",
                "invalid peer certificate",
            ),
        ],
    ),
    ("plain", "TLSv1.2", &[("host=localhost sslmode=verify-full sslrootcert=root.crt", LOGGED_IN)]),
    (
        "expired",
        "TLSv1.3",
        &[("host=localhost sslmode=verify-ca sslrootcert=root.crt", "invalid peer certificate")],
    ),
    (
        "own",
        "TLSv1.3",
        &[
            ("host=localhost sslmode=verify-full sslrootcert=own.crt", LOGGED_IN),
            ("host=localhost sslmode=verify-full sslrootcert=root.crt", "invalid peer certificate"),
        ],
    ),
];

fn certificates(advisor: &Advisor<'_>) -> Result<()> {
    let home = advisor.home.path();
    fs::write(home.join("names"), "subjectAltName=DNS:localhost")?;
    let sign = "x509 -req -in server.csr -CA root.crt -CAkey root.key -set_serial 2";
    for arguments in [
        format!("req -x509 {NEW_KEY} -subj /CN=root -keyout root.key -out root.crt"),
        format!("req -x509 {NEW_KEY} -subj /CN=root -keyout impostor.key -out impostor.crt"),
        "req -newkey rsa:2048 -nodes -subj /CN=localhost -keyout server.key -out server.csr".into(),
        "req -x509 -key server.key -subj /CN=localhost -out own.crt".into(),
        format!("{sign} -extfile names -out modern.crt"),
        // With no extensions, as PostgreSQL's manual makes it.
        format!("{sign} -out plain.crt"),
        format!("{sign} -days 0 -out expired.crt"),
    ] {
        advisor.harness.run(program(&["openssl"])?.current_dir(home).args(arguments.split(' ')))?;
    }
    Ok(())
}

pub fn check(advisor: &Advisor<'_>, server: &Server) -> Result<()> {
    let (home, mut admin) = (advisor.home.path(), server.connect()?);
    let data = rows(&mut admin, "SHOW data_directory")?.concat().concat();
    let install = |from: &str, to: &str| {
        let to = Path::new(&data).join(to);
        fs::copy(home.join(from), &to)?;
        fs::set_permissions(&to, Permissions::from_mode(0o600))?;
        hand_over(&to)
    };
    let says = |options: &str, expected: &str| {
        let conninfo = format!("hostaddr=127.0.0.1 port={} user=watcher {options}", server.port);
        let mut command = advisor.command(&["advise", &conninfo])?;
        let said = advisor.harness.spawn(command.current_dir(home))?.wait()?.text;
        ensure!(said.contains(expected) && said.lines().count() == 1, "{options} gave: {said}");
        anyhow::Ok(())
    };
    says("sslmode=require", "does not offer TLS")?;

    certificates(advisor)?;
    install("server.key", "server.key")?;
    let rules = "host all postgres all trust\nhostssl all watcher all scram-sha-256\n";
    fs::write(Path::new(&data).join("pg_hba.conf"), rules)?;
    let passwords = home.join(".pgpass");
    fs::write(&passwords, format!("*:1:*:*:wrong\n*:{}:*:watcher:se\\:cret\n", server.port))?;
    fs::set_permissions(&passwords, Permissions::from_mode(0o600))?;
    admin.batch_execute("ALTER SYSTEM SET ssl = on")?;
    for (certificate, newest, attempts) in TRIALS {
        install(&format!("{certificate}.crt"), "server.crt")?;
        admin.batch_execute(&format!("ALTER SYSTEM SET ssl_max_protocol_version = '{newest}'"))?;
        admin.batch_execute("SELECT pg_reload_conf(), pg_sleep(0.3)")?;
        attempts.iter().try_for_each(|(options, expected)| says(options, expected))?;
    }

    let root = home.join("own.crt");
    for mode in [format!("verify-full&sslrootcert={}", root.display()), "allow".into()] {
        let url = format!("postgres://watcher@localhost:{}/postgres?sslmode={mode}", server.port);
        advisor.sample(&url, 1, None)?;
    }
    fs::set_permissions(&passwords, Permissions::from_mode(0o644))?;
    says("host=localhost", "chmod 600")
}
