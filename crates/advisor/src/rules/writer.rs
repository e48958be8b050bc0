//! Clients write dirty pages themselves, because the background writer does not keep ahead.

use super::{Case, Problem, Remedy, round_up};
use crate::report::{Effect, Unit};
use crate::sample::{Source, ratio};
use crate::words::{count, percent};

/// The pages that clients wrote to make room. The writes of a scan's ring are not the writer's job.
pub fn client_writes(case: &Case<'_>) -> f64 {
    match case.server.major {
        16.. => case.window.count(Source::Io, "relation", "write_bytes") / case.settings.page(),
        _ => case.window.total(Source::Writer, "buffers_backend"),
    }
}

pub fn rule(case: &Case<'_>) -> Vec<Problem> {
    let (window, settings) = (case.window, case.settings);
    let [cleaned, capped, allocated] = ["buffers_clean", "maxwritten_clean", "buffers_alloc"]
        .map(|name| window.total(Source::Writer, name));
    let [delay, cap, multiplier] =
        ["bgwriter_delay", "bgwriter_lru_maxpages", "bgwriter_lru_multiplier"]
            .map(|name| settings.get(name));
    let written = client_writes(case);
    let share = ratio(written, written + cleaned);
    // Before 16 the count includes pages added to tables, so the writer must be seen to fall short.
    let falls_short = case.server.major >= 16 || capped > 0.0 || cap == 0.0;
    if share < 0.25 || window.rate(written) < 50.0 || !falls_short {
        return Vec::new();
    }
    let rounds = ratio(window.seconds() * 1000.0, delay);
    let mut problem = Problem {
        id: "client_writes",
        title: "Clients write pages that the background writer should".into(),
        weight: share * (window.rate(written) / 5000.0).sqrt().min(0.6),
        evidence: vec![
            format!(
                "Each second clients wrote {} pages and the writer {}: cleaner_pct is {}.",
                count(window.rate(written)),
                count(window.rate(cleaned)),
                percent(1.0 - share)
            ),
            format!(
                "{} buffers were allocated each second, {} in a round of {delay} ms.",
                count(window.rate(allocated)),
                count(ratio(allocated, rounds))
            ),
            match cap {
                0.0 => "The writer is off: bgwriter_lru_maxpages is 0.".into(),
                _ => format!(
                    "The writer stopped at its cap of {} pages in {} of {} rounds \
                     (maxwritten_clean).",
                    count(cap),
                    count(capped),
                    count(rounds.max(capped).round())
                ),
            },
        ],
        ..Problem::default()
    };

    // The writer cleans only what the clock has already aged, so a round must take a small part.
    let size = if settings.get("shared_buffers") > 0.0 { "shared_buffers" } else { "memory_limit" };
    let pool = settings.get(size) / settings.page();
    let in_round = |delay: f64| window.rate(allocated) * delay / 1000.0;
    let delays = [delay, 200.0, 100.0, 50.0, 20.0].into_iter().filter(|&shorter| shorter <= delay);
    let mut new_delay =
        delays.into_iter().find(|&delay| in_round(delay) <= pool / 32.0).unwrap_or(10.0);
    let is_capped = capped >= rounds / 10.0 || cap == 0.0;
    if !is_capped {
        // It had leave to write more, and was surprised by bursts.
        new_delay = new_delay.min((delay / 4.0).round()).max(10.0);
    }
    let new_cap = round_up(in_round(new_delay) * 8.0).clamp(1000.0, 1e9).max(cap);
    let sets = [
        (
            "bgwriter_lru_maxpages",
            if is_capped { new_cap.max((cap * 2.0).min(1e9)) } else { new_cap },
        ),
        ("bgwriter_delay", new_delay),
        ("bgwriter_lru_multiplier", multiplier.max(4.0)),
    ];
    if sets.iter().all(|&(name, value)| value == settings.get(name)) {
        problem.actions.push(
            "The writer's settings no longer hold it back. It lacks processor time or disk \
             bandwidth, or the pool turns over too fast for it."
                .into(),
        );
        return vec![problem];
    }
    let fall = match in_round(new_delay) <= pool / 8.0 && case.server.major >= 16 {
        true if is_capped => [0.7, 1.0],
        true => [0.5, 1.0],
        false => [0.35, 0.7],
    };
    let effect = Effect::new("the clients' share of page writes", Unit::Share, share, fall);
    problem.remedies.push(Remedy::new(&sets, effect));
    vec![problem]
}
