//! A light, paced load. Symptoms are counted for each run of a statement, not in time.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::{scope, sleep};
use std::time::Duration;

use anyhow::{Context, Result};
use postgres::{Client, NoTls};

#[derive(Clone, Copy)]
pub struct Load {
    pub clients: u32,
    pub pause_ms: u64,
    /// Each in a transaction of its own.
    pub statements: &'static [&'static str],
}

impl Load {
    /// Runs `work` meanwhile, which is given the count of finished runs.
    pub fn during<T>(
        self,
        conninfo: &str,
        work: impl FnOnce(&AtomicU64) -> Result<T>,
    ) -> Result<T> {
        let (stop, runs) = (AtomicBool::new(false), AtomicU64::new(0));
        let client = || {
            let mut client =
                Client::connect(&format!("{conninfo} application_name=reports"), NoTls)?;
            while !stop.load(Ordering::Relaxed) {
                for &sql in self.statements {
                    client
                        .batch_execute(sql)
                        .with_context(|| format!("the load failed at: {sql}"))?;
                }
                runs.fetch_add(1, Ordering::Relaxed);
                sleep(Duration::from_millis(self.pause_ms));
            }
            anyhow::Ok(())
        };
        scope(|scope| {
            let clients: Vec<_> = (0..self.clients).map(|_| scope.spawn(client)).collect();
            let outcome = work(&runs);
            stop.store(true, Ordering::Relaxed);
            clients.into_iter().try_for_each(|client| client.join().expect("a client panicked"))?;
            outcome
        })
    }
}
