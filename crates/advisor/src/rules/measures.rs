//! The figures that the charts and the live view show, whether or not they make a finding.

use super::{Case, pool, slru, writer};
use crate::sample::{Pool, Source};

pub struct Measures {
    pub transactions_per_second: f64,
    /// `None` without requests.
    pub hit_ratio: Option<f64>,
    pub misses_per_second: f64,
    pub pool: Option<Pool>,
    /// The hit ratio for each size of pool.
    pub curve: Vec<(f64, f64)>,
    pub caches: Vec<CacheUse>,
    /// Pages a second.
    pub client_writes: f64,
    pub writer_writes: f64,
    /// Bytes a second.
    pub temp_bytes: f64,
    pub decoding_bytes: f64,
}

pub struct CacheUse {
    pub name: &'static str,
    pub hit_ratio: Option<f64>,
    pub reads_per_second: f64,
}

fn hit_ratio(misses: f64, requests: f64) -> Option<f64> {
    (requests > 0.0).then(|| 1.0 - misses / requests)
}

impl Measures {
    pub fn new(case: &Case<'_>) -> Self {
        let (window, traffic) = (case.window, pool::Traffic::new(case));
        let cache = |cache: &slru::Cache| {
            let [hits, reads] = ["blks_hit", "blks_read"].map(|column| cache.count(case, column));
            let hit_ratio = hit_ratio(reads, hits + reads);
            CacheUse { name: cache.name, hit_ratio, reads_per_second: window.rate(reads) }
        };
        let rate = |source, column| window.rate(window.total(source, column));
        Self {
            transactions_per_second: window.rate(window.transactions()),
            hit_ratio: hit_ratio(traffic.misses, traffic.requests),
            misses_per_second: window.rate(traffic.misses),
            pool: pool::last_look(case).cloned(),
            curve: window.0.last().map(|interval| interval.curve.clone()).unwrap_or_default(),
            caches: slru::CACHES.iter().map(cache).collect(),
            client_writes: window.rate(writer::client_writes(case)),
            writer_writes: rate(Source::Writer, "buffers_clean"),
            temp_bytes: rate(Source::Database, "temp_bytes"),
            decoding_bytes: rate(Source::Slots, "spill_bytes"),
        }
    }
}
