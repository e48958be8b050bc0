//! Logical decoding writes transactions to disk and reads them back.

use super::memory::DECODERS_SHARE;
use super::{Case, Problem, Remedy, budget, round_up};
use crate::report::{Effect, Unit};
use crate::sample::Source;
use crate::words::{MB, counted, percent, size};

const SETTING: &str = "logical_decoding_work_mem";

pub fn rule(case: &Case<'_>) -> Vec<Problem> {
    let (window, limit) = (case.window, case.settings.get(SETTING));
    let bytes = window.total(Source::Slots, "spill_bytes");
    if bytes < MB || window.rate(bytes) < 0.02 * MB {
        return Vec::new();
    }
    let mut problem = Problem {
        id: "decoding_spills",
        title: "Logical decoding spills to disk".into(),
        weight: (window.rate(bytes) / (40.0 * MB)).sqrt().min(0.5),
        ..Problem::default()
    };
    let mut largest = 0.0_f64;
    for (slot, spilled) in
        window.by_key(Source::Slots, "spill_bytes").into_iter().filter(|s| s.1 > 0.0)
    {
        let transactions = window.count(Source::Slots, slot, "spill_txns").max(1.0);
        let share = spilled / window.count(Source::Slots, slot, "total_bytes").max(spilled);
        largest = largest.max(spilled / transactions);
        problem.evidence.push(format!(
            "Slot {slot} spilled {} in {} of about {} each: {} of what it decoded.",
            size(spilled),
            counted(transactions, "transaction"),
            size(spilled / transactions),
            percent(share)
        ));
    }
    let effect = |fall| {
        Effect::new("decoded changes spilled", Unit::BytesPerSecond, window.rate(bytes), fall)
    };
    if limit <= 0.0 {
        problem
            .actions
            .push("It has no ceiling, so the memory limit itself is what it met.".into());
        return vec![problem];
    }
    problem.evidence.push(format!("A decoder may hold {}.", size(limit)));
    // Transactions smaller than the limit spill only in company, or they are subtransactions, which
    // are counted one by one. Either way the true need is hidden.
    let (wishes, fall) = match largest >= limit {
        _ if case.server.is_plimsoll => ([-1.0; 2], [0.5, 1.0]),
        true => ([2.0, 1.25].map(|times| round_up(largest * times)), [0.8, 1.0]),
        false => ([8.0, 4.0].map(|times| round_up(limit * times)), [0.5, 1.0]),
    };
    let most = case.share(DECODERS_SHARE) / budget::decoders(case).max(1.0);
    let allowed = wishes.into_iter().filter(|&bytes| bytes <= most);
    problem.remedies.extend(allowed.map(|bytes| Remedy::new(&[(SETTING, bytes)], effect(fall))));
    if problem.remedies.is_empty() {
        problem.actions.push(format!(
            "Holding them takes {} for each decoder, which is too much here. Commit in smaller \
             batches, or have the subscriber stream transactions in progress.",
            size(wishes[1])
        ));
    }
    vec![problem]
}
