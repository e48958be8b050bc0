//! A cache of one of the transaction logs is smaller than the part of its log that is in use.

use super::{Case, Problem, Remedy, round_down};
use crate::report::{Effect, Unit};
use crate::sample::{Source, Survey, Transaction, ratio};
use crate::words::{count, duration, excerpt, percent, size};

pub struct Cache {
    pub name: &'static str,
    id: &'static str,
    /// Its name, and its fixed pages, before PostgreSQL 17. Its waits still begin with the name.
    old: (&'static str, f64),
    pub setting: &'static str,
}

macro_rules! cache {
    ($name:literal, $old:literal, $pages:literal) => {
        Cache {
            name: $name,
            id: concat!("slru_", $name),
            old: ($old, $pages),
            setting: concat!($name, "_buffers"),
        }
    };
}

pub const CACHES: [Cache; 7] = [
    cache!("transaction", "Xact", 128.0),
    cache!("subtransaction", "Subtrans", 32.0),
    cache!("multixact_offset", "MultiXactOffset", 8.0),
    cache!("multixact_member", "MultiXactMember", 16.0),
    cache!("commit_timestamp", "CommitTs", 256.0),
    cache!("notify", "Notify", 8.0),
    cache!("serializable", "Serial", 16.0),
];

const MOST_PAGES: f64 = 131_072.0;
/// The most of the memory that one cache should have.
const SHARE: f64 = 0.02;
/// A cache is sized for this much more of its log's growth.
const SECONDS_AHEAD: f64 = 600.0;

impl Cache {
    pub fn count(&self, case: &Case<'_>, column: &str) -> f64 {
        [self.name, self.old.0].iter().map(|key| case.window.count(Source::Slru, key, column)).sum()
    }

    fn pages(&self, case: &Case<'_>) -> f64 {
        let in_pages = |name| case.settings.get(name) / case.settings.page();
        match self.name {
            _ if case.settings.has(self.setting) => in_pages(self.setting).max(16.0),
            "transaction" => (in_pages("shared_buffers") / 512.0).clamp(4.0, self.old.1),
            "commit_timestamp" => (in_pages("shared_buffers") / 256.0).clamp(4.0, self.old.1),
            _ => self.old.1,
        }
    }

    /// The pages of its log that anybody can still ask for.
    fn span(&self, case: &Case<'_>, oldest: Option<&Transaction>) -> Option<f64> {
        let most =
            |of: fn(&Survey) -> Option<f64>| case.window.surveys().filter_map(of).reduce(f64::max);
        let (ids, per_page) = match self.name {
            // Its pages are laid out otherwise, and it does not say how far its logs reach.
            _ if case.server.is_plimsoll => return None,
            "transaction" => (most(|s| s.unfrozen_ids)?, 32_768.0),
            "commit_timestamp" => (most(|s| s.unfrozen_ids)?, 819.0),
            "subtransaction" => (oldest?.age, 2048.0),
            "serializable" => (oldest?.age, 1024.0),
            "multixact_offset" => (most(|s| s.multixacts)?, 2048.0),
            // 1,636 members to a page, and a guess of four to a multixact.
            "multixact_member" => (most(|s| s.multixacts)?, 409.0),
            _ => (most(|s| s.notify_pages)?, 1.0),
        };
        Some((ids / per_page).ceil() + 1.0)
    }
}

pub fn rule(case: &Case<'_>) -> Vec<Problem> {
    CACHES.iter().filter_map(|cache| judge(case, cache)).collect()
}

fn judge(case: &Case<'_>, cache: &Cache) -> Option<Problem> {
    let (window, page) = (case.window, case.settings.page());
    let [hits, reads, added] =
        ["blks_hit", "blks_read", "blks_zeroed"].map(|name| cache.count(case, name));
    let (pages, missed) = (cache.pages(case), ratio(reads, reads + hits));
    let waiting = window.waiting_on(&format!("LWLock:{}", cache.old.0))
        + window.waiting_on("IO:Slru") * missed;
    // Until it has been read once over, it may only be filling.
    if missed < 0.01 && waiting < 0.1 || window.rate(reads) < 20.0 || reads < 2.0 * pages {
        return None;
    }
    let transactions = || window.0.iter().flat_map(|interval| &interval.transactions);
    let oldest = transactions().max_by(|a, b| a.age.total_cmp(&b.age));
    // The misses show that more is in use than it holds, whatever we can see of the log.
    let known = cache.span(case, oldest).filter(|&span| span > pages);
    let span = known.unwrap_or(2.0 * pages / (1.0 - missed).max(0.02));
    let mut problem = Problem {
        id: cache.id,
        title: format!("The {} cache is too small", cache.name),
        weight: (missed / 2.0 + waiting).min(1.0),
        evidence: vec![format!(
            "Its {} pages had a hit ratio of {}, with {} read each second.",
            count(pages),
            percent(1.0 - missed),
            count(window.rate(reads))
        )],
        ..Problem::default()
    };
    let evidence = &mut problem.evidence;
    evidence
        .extend(known.map(|span| format!("Up to {} pages of its log are in use.", count(span))));
    if waiting > 0.0 {
        evidence.push(format!("{} of the sessions at work were waiting for it.", percent(waiting)));
    }
    if !["notify", "commit_timestamp", "transaction"].contains(&cache.name) {
        blame(cache, oldest, transactions().rfind(|t| t.overflowed), &mut problem);
    }

    let symptom = format!("the share of look-ups that miss the {} cache", cache.name);
    let effect = |to: f64| {
        let covered = ((to - pages) / (span - pages)).min(1.0);
        let fall = [covered * if known.is_some() { 0.9 } else { 0.7 }, (covered * 1.4).min(1.0)];
        Effect::new(&symptom, Unit::Share, missed, fall)
    };
    let enough = (span * 2.0 + window.rate(added) * SECONDS_AHEAD).max(pages * 4.0);
    let most = round_down(case.share(SHARE).min(MOST_PAGES * page) / page);
    let best = 2_f64.powf(enough.log2().ceil()).min((most / 16.0).floor() * 16.0);
    if !case.settings.has(cache.setting) {
        problem.actions.push(format!(
            "Before PostgreSQL 17 this cache has a fixed size and one lock. Upgrade, and set {} \
             to {}.",
            cache.setting,
            size(best.max(16.0) * page)
        ));
        problem.effect = (best > pages).then(|| effect(best));
    } else {
        let sizes = std::iter::successors(Some(best), |to| Some((to / 32.0).floor() * 16.0));
        let remedy = |to: f64| Remedy::new(&[(cache.setting, to * page)], effect(to));
        problem.remedies = sizes.take_while(|&to| to >= pages * 2.0).map(remedy).collect();
    }
    Some(problem)
}

fn blame(
    cache: &Cache,
    oldest: Option<&Transaction>,
    overflowed: Option<&Transaction>,
    problem: &mut Problem,
) {
    let who = |transaction: &Transaction| match (transaction.pid, transaction.application.as_str())
    {
        (0, _) => format!("A prepared transaction of role {}", transaction.role),
        (pid, "") => format!("Process {pid} (role {})", transaction.role),
        (pid, application) => format!("Process {pid} (role {}, {application})", transaction.role),
    };
    if let Some(oldest) = oldest.filter(|oldest| oldest.age >= 10_000.0 || oldest.seconds >= 10.0) {
        problem.evidence.push(format!(
            "{} has been in one transaction for {}, while {} ids went by. Its last statement: {}",
            who(oldest),
            duration(oldest.seconds),
            count(oldest.age),
            excerpt(&oldest.query)
        ));
        problem.actions.push(match oldest.pid {
            0 => "Commit or roll back that prepared transaction: it keeps the log in use.".into(),
            pid => format!(
                "End the transaction of process {pid}, which keeps the log in use. No size is \
                 enough if it stays open; idle_in_transaction_session_timeout prevents the next."
            ),
        });
    }
    if let Some(overflowed) = overflowed.filter(|_| cache.name == "subtransaction") {
        problem.evidence.push(format!(
            "{} has more than 64 subtransactions, so everybody must look ids up here.",
            who(overflowed)
        ));
        problem.actions.push(
            "Keep to 64 savepoints or exception blocks that write in one transaction.".into(),
        );
    }
}
