//! What unlogged tables and sequences keep, and what they cost.

use std::path::Path;

use plimsoll_base::vfs::SimVfs;
use plimsoll_engine::Engine;

use crate::support::{Client, PROCESS, open};

const STATE: &str = "SELECT (SELECT count(*) FROM u), (SELECT count(*) FROM u WHERE id = 7), \
                     (SELECT count(*) FROM kept), nextval('u_id_seq')";

fn start(disk: &SimVfs) -> (Engine, Client) {
    let engine = open(disk.clone(), Path::new("/db")).unwrap();
    let client = Client::connect(&engine).unwrap();
    (engine, client)
}

#[test]
fn rows_survive_closing_but_no_crash() {
    let _not_audited = PROCESS.read();
    for seed in 0..3 {
        let disk = SimVfs::new(seed);
        let (engine, mut client) = start(&disk);
        client.run(
            "CREATE UNLOGGED TABLE u (id serial PRIMARY KEY, note text);
             CREATE UNLOGGED TABLE kept AS SELECT generate_series(1, 5); ALTER TABLE kept SET LOGGED;
             CHECKPOINT",
        );
        let before = client.run("SELECT pg_current_wal_insert_lsn()");
        client.run("INSERT INTO u (note) SELECT repeat('x', 200) FROM generate_series(1, 1000)");
        let logged = client.run(&format!("SELECT pg_current_wal_insert_lsn() - '{before}' < 1000"));
        assert_eq!(logged, "t");
        // A session that is still connected does not make the closing a crash.
        engine.close().unwrap();
        disk.cut_power();
        drop((client, engine));

        let disk = disk.restart();
        let (engine, mut client) = start(&disk);
        assert_eq!(client.run(STATE), "1000|1|5|1001");
        client.run("UPDATE u SET note = 'y'; CHECKPOINT; DELETE FROM u WHERE id > 500");
        disk.cut_power();
        drop((client, engine));

        let (engine, mut client) = start(&disk.restart());
        assert_eq!(client.run(STATE), "0|0|5|1");
        client.run("INSERT INTO u VALUES (7)");
        engine.check(&mut |damage| panic!("seed {seed}: {damage}")).unwrap();
    }
}
