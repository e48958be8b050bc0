//! The join methods against a model.

use fastrand::Rng;

use crate::support::{Client, Database};

/// Each row's key; its id is its place, from 1. Some keys are NULL, and one is very common.
fn load(
    client: &mut Client,
    table: &str,
    rows: usize,
    common: f64,
    rng: &mut Rng,
) -> Vec<Option<u32>> {
    let mut key =
        || (rng.u8(..10) > 0).then(|| if rng.f64() < common { 7 } else { rng.u32(..900) });
    let keys: Vec<_> = (0..rows).map(|_| key()).collect();
    let line = |(id, key): (usize, &Option<u32>)| {
        let key = key.map_or("\\N".into(), |key| key.to_string());
        format!("{id}\t{key}\t{}\n", "x".repeat(id % 300))
    };
    let data: String = (1..).zip(&keys).map(line).collect();
    client.run(&format!(
        "drop table if exists {table}; create table {table} (id int, k int, pad text)"
    ));
    client.copy_in(&format!("copy {table} from stdin"), data.as_bytes(), 65_536).unwrap();
    keys
}

/// The count and the sums that the queries ask for. A missing side has the id 0.
fn summary(pairs: &[(usize, usize)]) -> String {
    let sum = |term: fn(&(usize, usize)) -> usize| pairs.iter().map(term).sum::<usize>();
    format!(
        "{}|{}|{}",
        pairs.len(),
        sum(|(a, b)| (a + 1) * (b + 2)),
        sum(|(a, b)| a % 300 + b % 300)
    )
}

#[test]
fn every_join_method_agrees_with_a_model() {
    const ON: &str = "a.k = b.k and (a.id + b.id) % 11 = 0";
    const BOTH: &str =
        "select count(*), coalesce(sum((coalesce(a.id, 0) + 1) * (coalesce(b.id, 0) + 2)), 0),
        coalesce(sum(coalesce(length(a.pad), 0) + coalesce(length(b.pad), 0)), 0) from a";
    const ONE: &str = "select count(*), coalesce(sum((id + 1) * 2), 0), coalesce(sum(length(pad)), 0) from a where";
    let database = Database::new();
    let mut client = database.connect();
    client.run("set work_mem = '64kB'; set hash_mem_multiplier = 1; set enable_nestloop = off");
    for (seed, (left, right, common)) in
        (0..).zip([(0, 9, 0.5), (9, 0, 0.5), (1500, 1200, 0.0), (1300, 1000, 0.6)])
    {
        let mut rng = Rng::with_seed(seed);
        let a = load(&mut client, "a", left, common / 50.0, &mut rng);
        let b = load(&mut client, "b", right, common, &mut rng);
        let all = (1..=left).flat_map(|x| (1..=right).map(move |y| (x, y)));
        let inner: Vec<_> = all
            .filter(|&(x, y)| (x + y) % 11 == 0 && a[x - 1].is_some() && a[x - 1] == b[y - 1])
            .collect();
        let (semi, anti): (Vec<_>, Vec<_>) =
            (1..=left).map(|x| (x, 0)).partition(|row| inner.iter().any(|pair| pair.0 == row.0));
        let lone: Vec<_> = (1..=right)
            .map(|y| (0, y))
            .filter(|row| inner.iter().all(|pair| pair.1 != row.1))
            .collect();
        let cases = [
            (format!("{BOTH} join b on {ON}"), inner.clone()),
            (format!("{BOTH} left join b on {ON}"), [&*inner, &anti].concat()),
            (format!("{BOTH} right join b on {ON}"), [&*inner, &lone].concat()),
            (format!("{BOTH} full join b on {ON}"), [&*inner, &anti, &lone].concat()),
            (format!("{ONE} exists (select from b where {ON})"), semi),
            (format!("{ONE} not exists (select from b where {ON})"), anti),
        ];
        for (method, hash, merge) in [("Hash Cond", "on", "off"), ("Merge Cond", "off", "on")] {
            client.run(&format!("set enable_hashjoin = {hash}; set enable_mergejoin = {merge}"));
            for (sql, expected) in &cases {
                assert!(client.run(&format!("explain {sql}")).contains(method), "{method}: {sql}");
                assert_eq!(client.run(sql), summary(expected), "seed {seed}, {method}: {sql}");
            }
        }
    }
}
