//! The page's charts. Each also gives its figures as text, so that none is told by colour alone.

use super::html::escape;
use super::{Budget, Report};
use crate::rules::{Item, Measures};
use crate::sample::ratio;
use crate::words::{count, percent, size};

pub fn all(report: &Report) -> String {
    let measures = &report.measures;
    let small = [pool(measures), caches(measures), writers(measures)].concat();
    format!("{}<div class=\"charts\">\n{small}</div>\n", budget(&report.memory))
}

fn figure(id: &str, title: &str, caption: &str, body: &str) -> String {
    format!(
        "<figure id=\"{id}\"><figcaption><h2>{title}</h2><p>{}</p></figcaption>\n{body}</figure>\n",
        escape(caption)
    )
}

fn width(part: f64, whole: f64) -> String {
    format!("{:.2}%", 100.0 * ratio(part, whole).clamp(0.0, 1.0))
}

/// A label, a bar and its figure. `fill` is markup.
fn bar(label: &str, fill: &str, figure: &str) -> String {
    format!(
        "<span>{}</span><div class=\"track\">{fill}</div><b>{}</b>\n",
        escape(label),
        escape(figure)
    )
}

fn segment(colour: usize, part: f64, whole: f64, name: &str) -> String {
    format!(
        "<i class=\"c{}\" style=\"width:{}\" title=\"{}\"></i>",
        colour % 7,
        width(part, whole),
        escape(name)
    )
}

fn bars(rows: &str) -> String {
    format!("<div class=\"bars\">\n{rows}</div>\n")
}

fn budget(memory: &Budget) -> String {
    type Column<'a> = (&'a str, u64, fn(&Item) -> u64);
    let mut columns: Vec<Column<'_>> = vec![
        (memory.observed_label(), memory.observed_bytes, |item| item.observed_bytes),
        ("worst case", memory.worst_bytes, |item| item.worst_bytes),
    ];
    if memory.advised_bytes != memory.worst_bytes {
        columns.push(("after advice", memory.advised_bytes, |item| item.advised_bytes));
    }
    let scale =
        columns.iter().map(|column| column.1).chain(memory.available_bytes).max().unwrap_or(0)
            as f64;
    let line = memory
        .available_bytes
        .map(|bytes| format!("<u style=\"left:{}\"></u>", width(bytes as f64, scale)));
    let (mut rows, mut head, mut table) = (String::new(), String::new(), String::new());
    for &(label, total, of) in &columns {
        let items = memory.items.iter().enumerate();
        let fill: String =
            items.map(|(at, item)| segment(at, of(item) as f64, scale, &item.name)).collect();
        rows += &bar(label, &(fill + line.as_deref().unwrap_or("")), &size(total as f64));
        head += &format!("<th>{label}</th>");
    }
    for (at, item) in memory.items.iter().enumerate() {
        let cells: String =
            columns.iter().map(|c| format!("<td>{}</td>", size(c.2(item) as f64))).collect();
        let (name, basis) = (escape(&item.name), escape(&item.basis));
        table += &format!(
            "<tr><th><i class=\"c{}\"></i>{name}</th>{cells}\
             <td class=\"basis\">{basis}</td></tr>\n",
            at % 7
        );
    }
    let caption = match memory.available() {
        Some(available) => format!("The line is what the server may use: {available}."),
        None => "What the server may use is not known.".into(),
    };
    let head = format!("<tr><td></td>{head}<th class=\"basis\">the worst case is</th></tr>");
    figure(
        "budget",
        "Memory budget",
        &caption,
        &format!("{}<table>{head}\n{table}</table>\n", bars(&rows)),
    )
}

fn pool(measures: &Measures) -> String {
    let hits = measures.hit_ratio.map_or("No pages were asked for.".into(), |hits| {
        format!(
            "Hit ratio {}, with {} reads a second.",
            percent(hits),
            count(measures.misses_per_second)
        )
    });
    if measures.curve.len() > 1 {
        return figure(
            "pool",
            "Working set",
            &format!("{hits} By size of pool:"),
            &curve(&measures.curve),
        );
    }
    let Some(pool) = &measures.pool else {
        let missing = "<p class=\"none\">Usage counts need pg_buffercache.</p>";
        return figure("pool", "Pool", &hits, missing);
    };
    let all = pool.usage.iter().sum::<f64>() + pool.unused;
    let used = pool
        .usage
        .iter()
        .enumerate()
        .rev()
        .map(|(usage, &buffers)| (format!("usage {usage}"), buffers, 0));
    let row = |(label, buffers, colour): (String, f64, usize)| {
        bar(&label, &segment(colour, buffers, all, &label), &percent(ratio(buffers, all)))
    };
    let rows: String = used.chain([("unused".to_owned(), pool.unused, 6)]).map(row).collect();
    figure("pool", "Pool usage counts", &hits, &bars(&rows))
}

fn curve(points: &[(f64, f64)]) -> String {
    // Sizes grow by equal factors, so equal steps make a logarithmic axis.
    let x = |at: usize| 48.0 + 220.0 * at as f64 / (points.len() - 1) as f64;
    let y = |hits: f64| 130.0 - 120.0 * hits.clamp(0.0, 1.0);
    let mut svg = String::from(
        "<svg viewBox=\"0 0 300 155\" role=\"img\" aria-label=\"Hit ratio by size of pool\">",
    );
    for hits in [0.0, 0.5, 1.0] {
        let (y, label) = (y(hits), percent(hits));
        svg += &format!(
            "<path d=\"M48 {y}H268\"/><text x=\"42\" y=\"{}\" text-anchor=\"end\">{label}</text>",
            y + 4.0
        );
    }
    for at in [0, points.len() / 2, points.len() - 1] {
        svg += &format!(
            "<text x=\"{:.1}\" y=\"148\" text-anchor=\"middle\">{}</text>",
            x(at),
            size(points[at].0)
        );
    }
    let line: String = points
        .iter()
        .enumerate()
        .map(|(at, point)| format!("{:.1},{:.1} ", x(at), y(point.1)))
        .collect();
    svg + &format!("<polyline points=\"{line}\"/></svg>\n")
}

fn caches(measures: &Measures) -> String {
    let rows = measures.caches.iter().map(|cache| match cache.hit_ratio {
        Some(hits) => {
            let fill = segment(2, hits, 1.0, "hits") + &segment(1, 1.0 - hits, 1.0, "misses");
            bar(cache.name, &fill, &percent(hits))
        }
        None => bar(cache.name, "", "idle"),
    });
    let reads = count(measures.caches.iter().map(|cache| cache.reads_per_second).sum());
    let caption = format!("The transaction logs' caches, with {reads} reads a second.");
    figure("slru", "SLRU hit ratios", &caption, &bars(&rows.collect::<String>()))
}

fn writers(measures: &Measures) -> String {
    let all = measures.client_writes + measures.writer_writes;
    let row = |label, colour, pages| {
        bar(label, &segment(colour, pages, all, label), &format!("{}/s", count(pages)))
    };
    let rows =
        row("writer", 2, measures.writer_writes) + &row("clients", 1, measures.client_writes);
    let caption = match all > 0.0 {
        true => format!(
            "Checkpoints aside, the background writer wrote {}.",
            percent(measures.writer_writes / all)
        ),
        false => "No page was written to make room.".into(),
    };
    figure("writers", "Who writes pages", &caption, &bars(&rows))
}
