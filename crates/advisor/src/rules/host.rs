//! What the machine and the container make of shared memory: page tables, huge pages, `/dev/shm`.

use super::{Case, Problem, Remedy, Value, budget, round_up};
use crate::report::{Effect, Unit};
use crate::sample::Settings;
use crate::words::{MB, count, counted, size};

pub fn huge_pages(case: &Case<'_>, advised: &Settings) -> Option<Problem> {
    let (host, shared) = (case.server.host.as_ref(), budget::shared(case, advised));
    let is_off = case.settings.text("huge_pages") == "off";
    if let Some((host, allowance)) = host.and_then(|host| Some((host, host.huge_allowance?)))
        && allowance < shared
    {
        // The mapping succeeds, and the first page touched beyond the allowance kills the server.
        return (host.huge_pages > 0.0 && !is_off).then(|| Problem {
            id: "huge_pages_forbidden",
            title: "The container may not use the huge pages that the server asks for".into(),
            weight: 2.5,
            evidence: vec![
                format!(
                    "The host has {} huge pages, and the container may use {}.",
                    count(host.huge_pages),
                    size(allowance)
                ),
                format!(
                    "With huge_pages = {}, the server maps {} of them whenever they are free at \
                     its start, and dies of a bus error on touching them.",
                    case.settings.text("huge_pages"),
                    size(shared)
                ),
            ],
            remedies: vec![Remedy { sets: vec![("huge_pages", Value::Word("off"))], effect: None }],
            actions: vec![format!(
                "Or allow the container {} of huge pages.",
                size(round_up(shared))
            )],
            ..Problem::default()
        });
    }

    let (tables, is_measured) = (budget::observed(case)[6], budget::measured(case).is_some());
    let matters =
        (case.memory.unwrap_or(0.0) * 0.02).max(case.settings.get("shared_buffers") * 0.1);
    // From afar it is an upper bound: a connection may have touched little.
    if budget::uses_huge_pages(case)
        || tables < matters.max(if is_measured { 32.0 } else { 256.0 } * MB)
    {
        return None;
    }
    let connections = case.window.peak(&|i| i.activity.connections);
    let page = host.map(|host| host.huge_page_size).filter(|&size| size > 0.0).unwrap_or(2.0 * MB);
    let pages = (shared * 1.02 / page).ceil();
    let mut evidence = vec![format!(
        "{} each map {} of shared memory in 4 kB pages. Their page tables take {}{}.",
        counted(connections, "connection"),
        size(budget::shared(case, case.settings)),
        if is_measured { "" } else { "up to " },
        size(tables)
    )];
    if host.is_none() && !is_off && !case.settings.has("huge_pages_status") {
        evidence.push(
            "That is unless it already has huge pages, which it does not say before PostgreSQL 17."
                .into(),
        );
    }
    // Each process keeps the tables of its private memory.
    let fall = [0.25, 0.05].map(|each| (1.0 - each * MB * (connections + 10.0) / tables).max(0.5));
    let effect = Some(Effect::new("the size of the page tables", Unit::Bytes, tables, fall));
    // `on` would stop the server from starting until the pages are there.
    let remedy = Remedy { sets: vec![("huge_pages", Value::Word("try"))], effect: effect.clone() };
    Some(Problem {
        id: "page_tables",
        title: "Page tables take much of the memory".into(),
        weight: (0.1 + tables / case.share(0.5)).min(1.0),
        evidence,
        remedies: is_off.then_some(remedy).into_iter().collect(),
        actions: vec![format!(
            "Set aside {} huge pages of {} for this server (sysctl vm.nr_hugepages={pages}, plus \
             any that others use), and restart it.",
            count(pages),
            size(page)
        )],
        effect,
        ..Problem::default()
    })
}

pub fn dev_shm(case: &Case<'_>, advised: &Settings) -> Option<Problem> {
    let room = case.server.host.as_ref()?.dev_shm?;
    let processes = advised.get("max_parallel_workers_per_gather") + 1.0;
    let is_used = advised.text("dynamic_shared_memory_type") == "posix"
        && advised.text("enable_parallel_hash") == "on"
        && processes > 1.0;
    // A query that fails for this is seldom caught running, so one is always assumed.
    let seen = case.window.peak(&|i| i.activity.parallel_queries);
    let (each, reserved) =
        (processes * advised.hash_mem(), advised.get("min_dynamic_shared_memory"));
    let need = each * seen.max(1.0);
    if !is_used || need <= room + reserved {
        return None;
    }
    let enough = round_up(need * 1.5);
    let preallocate = ("min_dynamic_shared_memory", Value::Number((enough / MB).ceil() * MB));
    let avoid = ("enable_parallel_hash", Value::Word("off"));
    Some(Problem {
        id: "dev_shm",
        title: "/dev/shm is too small for parallel hash joins".into(),
        weight: 2.0,
        evidence: vec![
            format!(
                "/dev/shm has {}. A parallel hash join keeps its table there, and may take {}: {} \
                 processes × {}.",
                size(room),
                size(each),
                count(processes),
                size(advised.hash_mem())
            ),
            format!(
                "Parallel queries seen at once: {}. When it is full they fail with \"could not \
                 resize shared memory segment\" and \"No space left on device\".",
                count(seen)
            ),
        ],
        remedies: [preallocate, avoid].map(|set| Remedy { sets: vec![set], effect: None }).into(),
        actions: vec![format!(
            "Better, give /dev/shm {} instead: docker's --shm-size, or in Kubernetes an emptyDir \
             with medium Memory.",
            size(enough)
        )],
        ..Problem::default()
    })
}
