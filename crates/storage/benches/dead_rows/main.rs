//! The dead-row store beside an array and a radix tree: bytes a page, and time for a look-up.
//!
//!     cargo bench -p plimsoll-storage --bench dead_rows [PAGES]
//!
//! Each page has 200 rows, of which the same number are dead, at random places. Look-ups come in the
//! table's order, as from an index on a serial column, and at random.

mod baselines;

use std::hint::black_box;
use std::time::Instant;

use baselines::{Array, Radix};
use plimsoll_base::{BlockNo, RowId};
use plimsoll_memory::{Account, Grant, MB};
use plimsoll_storage::{DeadRows, SlotSet};

const ROWS_PER_PAGE: u16 = 200;
const LOOKUPS: usize = 400_000;

/// The best of a few rounds in nanoseconds each, and how many were found.
fn time(ids: &[RowId], mut contains: impl FnMut(RowId) -> bool) -> (f64, usize) {
    let round = |_| {
        let start = Instant::now();
        let found = black_box(ids).iter().filter(|&&id| contains(id)).count();
        (start.elapsed().as_secs_f64() * 1e9 / ids.len() as f64, found)
    };
    (0..3).map(round).min_by(|a, b| a.0.total_cmp(&b.0)).expect("there are rounds")
}

fn main() {
    let pages = std::env::args().find_map(|it| it.parse().ok()).unwrap_or(200_000u32);
    let mut random = fastrand::Rng::with_seed(1);
    let id = |block, slot| RowId { block: BlockNo(block), slot };
    let rows = (0..pages).flat_map(|block| (1..=ROWS_PER_PAGE).map(move |slot| id(block, slot)));
    let ordered: Vec<_> = rows.take(LOOKUPS).collect();
    let scattered: Vec<_> =
        (0..LOOKUPS).map(|_| id(random.u32(..pages), random.u16(1..=ROWS_PER_PAGE))).collect();

    println!("{pages} pages. Each cell: array / radix tree / plimsoll.\n");
    println!(
        "| dead rows a page | bytes a page | ns a look-up, in order | ns a look-up, at random |"
    );
    println!("| --- | --- | --- | --- |");
    let mut all: Vec<u16> = (1..=ROWS_PER_PAGE).collect();
    for dead in [1, 2, 3, 4, 8, 16, 32, 64, 128, 200] {
        let mut grant = Grant::new(&Account::standalone(1024 * MB), None);
        let mut store = DeadRows::new(&grant).expect("address space");
        let (mut array, mut radix) = (Array::default(), Radix::new(pages));
        for block in 0..pages {
            (0..dead).for_each(|place| all.swap(place, random.usize(place..ROWS_PER_PAGE.into())));
            let set: SlotSet = all[..dead].iter().map(|&slot| usize::from(slot) - 1).collect();
            let slots: Vec<_> = set.iter().map(|index| index as u16 + 1).collect();
            slots.iter().for_each(|&slot| array.add(id(block, slot)));
            radix.add(block, &slots);
            assert!(store.try_add(BlockNo(block), &set, &mut grant).expect("memory"));
        }
        store.seal();
        let mut finder = store.finder();
        let cell = |figures: [f64; 3]| figures.map(|it| format!("{it:.1}")).join(" / ");
        let bytes =
            [array.bytes(), radix.bytes(), store.bytes()].map(|it| it as f64 / f64::from(pages));
        let [in_order, at_random] = [&ordered, &scattered].map(|ids| {
            let times = [
                time(ids, |id| array.contains(id)),
                time(ids, |id| radix.contains(id)),
                time(ids, |id| finder.contains(id)),
            ];
            assert!(times.iter().all(|it| it.1 == times[0].1), "the three disagree");
            cell(times.map(|it| it.0))
        });
        println!("| {dead} | {} | {in_order} | {at_random} |", cell(bytes));
    }
}
