//! The running set under the model checker.

use std::sync::Arc;

use plimsoll_base::sync::model as sync;

#[expect(dead_code, reason = "the models use part of it")]
#[path = "../src/running.rs"]
mod running;

use running::{NO_XMIN, Running};

/// Transactions 3 and 4 are running.
fn two_running() -> Arc<(Running, sync::AtomicU64)> {
    let set = Running::new(3, 3);
    set.lock().assign(true);
    set.lock().assign(true);
    Arc::new((set, sync::AtomicU64::new(NO_XMIN)))
}

fn check(model: impl Fn() + Send + Sync + 'static) {
    let mut checker = loom::model::Builder::new();
    checker.preemption_bound = Some(3);
    checker.check(model);
}

#[test]
fn a_snapshot_shows_the_set_at_one_moment() {
    check(|| {
        let shared = two_running();
        let writer = loom::thread::spawn({
            let shared = shared.clone();
            move || {
                shared.0.lock().remove(3);
                shared.0.lock().assign(true);
            }
        });
        let mut seen = Vec::new();
        let (_, next) = shared.0.snapshot(&mut seen, &shared.1);
        assert!(matches!((&seen[..], next), ([3, 4] | [4], 5) | ([4, 5], 6)), "{seen:?} {next}");
        writer.join().unwrap();
    });
}

#[test]
fn the_horizon_never_passes_a_snapshot() {
    check(|| {
        let shared = two_running();
        let pruner = loom::thread::spawn({
            let shared = shared.clone();
            move || {
                shared.0.lock().remove(3);
                shared.0.horizon([&shared.1].into_iter()).0
            }
        });
        let mut seen = Vec::new();
        shared.0.snapshot(&mut seen, &shared.1);
        assert!(pruner.join().unwrap() <= seen[0]);
    });
}
