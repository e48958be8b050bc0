//! How many pages in use lie outside the pool, measured by mark and recapture.
//!
//! A fixed share of all page numbers is followed from one look at `pg_buffercache` to the next. If
//! `gone` of them are known to have been evicted, and `arrived` come in from `outside` pages in
//! use, then about `arrived * gone / outside` of those will be ones that were seen before.
//! That assumes even use, which holds better within one file than across a table and its index.

use std::collections::{BTreeMap, BTreeSet};

use crate::client::Row;
use crate::sample::{Pool, Returns};

/// About how many cached pages are followed.
const FOLLOWED: f64 = 4000.0;
/// Marks are dropped after this many looks, to bound them and to follow a load that changes.
const LOOKS_REMEMBERED: u32 = 30;
const FILES_KEPT: usize = 8;

/// A file, and a block in it.
type Page = (String, u32);

#[derive(Default)]
pub struct Marks {
    cached: BTreeSet<Page>,
    gone: BTreeSet<Page>,
    looks: u32,
}

fn stride(buffers: f64) -> f64 {
    // Odd, so that it does not keep step with a table's layout.
    (buffers / FOLLOWED / 2.0).floor() * 2.0 + 1.0
}

pub fn query(schema: &str, buffers: f64) -> String {
    format!(
        "SELECT usagecount, count(*) AS buffers, \
         string_agg(relfilenode || '.' || reldatabase || '.' || relblocknumber, ' ') FILTER \
         (WHERE relforknumber = 0 AND (relfilenode::int8 + relblocknumber) % {} = 0) AS followed \
         FROM {schema}.pg_buffercache GROUP BY 1",
        stride(buffers)
    )
}

impl Marks {
    pub fn look(&mut self, rows: &[Row], buffers: f64) -> Pool {
        let (mut pool, mut cached) = (Pool::default(), BTreeSet::new());
        for row in rows {
            match row.maybe("usagecount") {
                Some(usage) => pool.usage[(usage as usize).min(5)] += row.number("buffers"),
                None => pool.unused += row.number("buffers"),
            }
            let page = |text: &str| {
                text.rsplit_once('.')
                    .and_then(|(file, block)| Some((file.to_owned(), block.parse().ok()?)))
            };
            cached.extend(row.text("followed").split_whitespace().filter_map(page));
        }
        // For each file, its evicted pages and the last block that it is known to have had.
        let mut files: BTreeMap<String, (f64, u32)> = BTreeMap::new();
        for (pages, weight) in [(&self.gone, 1.0), (&self.cached, 0.0)] {
            for (file, block) in pages {
                let (gone, last) = files.entry(file.clone()).or_default();
                (*gone, *last) = (*gone + weight, *block.max(last));
            }
        }
        let (all_gone, mut by_file) = (self.gone.len() as f64, BTreeMap::<String, Returns>::new());
        for page in cached.difference(&self.cached) {
            // A page that was added to its file was never outside.
            let Some(&(gone, _)) = files.get(&page.0).filter(|file| page.1 <= file.1) else {
                continue;
            };
            let returned = f64::from(self.gone.remove(page));
            let [all, own] =
                [all_gone, gone].map(|gone| Returns { returned, pairs: gone * stride(buffers) });
            pool.returns.add(all);
            by_file.entry(page.0.clone()).or_default().add(own);
        }
        let mut by_file: Vec<_> =
            by_file.into_iter().filter(|(_, returns)| returns.pairs > 0.0).collect();
        by_file.sort_by(|a, b| b.1.pairs.total_cmp(&a.1.pairs));
        pool.returns_by_file = by_file.into_iter().take(FILES_KEPT).collect();
        self.looks += 1;
        if self.looks.is_multiple_of(LOOKS_REMEMBERED) {
            self.gone.clear();
        }
        self.gone.extend(self.cached.difference(&cached).cloned());
        self.cached = cached;
        pool
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    #[test]
    fn returning_pages_give_the_size_of_what_does_not_fit() {
        for in_use in [1500, 4000, 20_000] {
            let (mut marks, mut cache, mut seed) = (Marks::default(), VecDeque::new(), 1_u64);
            let (mut held, mut pairs, mut returned) = (vec![false; in_use], 0.0, 0.0);
            for _ in 0..12 {
                for _ in 0..1500 {
                    seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                    let page = (seed >> 33) as usize % in_use;
                    if !std::mem::replace(&mut held[page], true) {
                        cache.push_back(page);
                    }
                    if let Some(evicted) = (cache.len() > 1000).then(|| cache.pop_front()).flatten()
                    {
                        held[evicted] = false;
                    }
                }
                let followed = cache.iter().map(|page| format!("1.1.{page} ")).collect();
                let pool = marks.look(&[Row([("followed".into(), followed)].into())], 1000.0);
                (pairs, returned) = (pairs + pool.returns.pairs, returned + pool.returns.returned);
            }
            let error = pairs / returned / (in_use - 1000) as f64;
            assert!((0.85..1.15).contains(&error), "{in_use} pages: off by {error}");
        }
    }
}
