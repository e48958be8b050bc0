//! The report as one page, which runs no script and asks for nothing else.

use std::collections::BTreeSet;

use super::{Finding, Report, Verdict, charts, text};
use crate::words::inert;

const HEAD: &str = r#"<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
"#;

/// Every string that is not a literal goes through here.
pub fn escape(text: &str) -> String {
    let entities = [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("\"", "&quot;"), ("'", "&#39;")];
    entities.iter().fold(inert(text), |text, (from, to)| text.replace(from, to))
}

fn each(tag: &str, texts: &[String]) -> String {
    texts.iter().map(|text| format!("<{tag}>{}</{tag}>", escape(text))).collect()
}

pub fn page(report: &Report) -> String {
    let (subject, activity, summary) =
        (escape(&report.subject()), escape(&report.activity()), escape(&report.summary()));
    let style = include_str!("style.css");
    let mood = match report.verdict {
        Verdict::Healthy => "good",
        Verdict::Findings => "bad",
        Verdict::NotEnoughActivity => "idle",
    };
    let mut out = format!(
        "{HEAD}<title>Memory advice for {subject}</title>\n<style>\n{style}</style>\n<main>\n\
         <header><h1>Memory advice</h1><p>{subject}<br>{activity}</p></header>\n\
         <p class=\"verdict {mood}\">{summary}</p>\n"
    );
    out += &charts::all(report);
    for (index, one) in report.findings.iter().enumerate() {
        out += &finding(index + 1, one);
    }
    let mut done = BTreeSet::new();
    let changes = report.findings.iter().flat_map(|finding| &finding.changes);
    let script: Vec<_> = changes
        .filter_map(|change| text::statement(change, &mut done))
        .map(|sql| escape(&sql))
        .collect();
    if !script.is_empty() {
        let last = match report.findings.iter().any(|finding| finding.restart) {
            true => "-- Then restart the server.",
            false => "SELECT pg_reload_conf();",
        };
        out += &format!(
            "<section><h2>All the changes</h2><pre>{}\n{last}</pre></section>\n",
            script.join("\n")
        );
    }
    if !report.notes.is_empty() {
        out +=
            &format!("<section><h2>Notes</h2><ul>{}</ul></section>\n", each("li", &report.notes));
    }
    out + "</main>\n</html>\n"
}

fn finding(number: usize, finding: &Finding) -> String {
    let mut changes = String::new();
    for change in &finding.changes {
        let base = change.in_base_units().map(|base| format!("; {base}")).unwrap_or_default();
        changes += &format!(
            "<p><code>{} = {}</code> <small>from {}</small></p>",
            change.setting,
            escape(&change.value),
            escape(&format!("{}{base}", change.current)),
        );
    }
    let rows = [
        ("Evidence", each("p", &finding.evidence)),
        ("Change", changes),
        ("Expect", each("p", finding.effect.as_ref().map(|effect| effect.sentence()).as_slice())),
        ("Cost", each("p", finding.cost().as_slice())),
        (if finding.changes.is_empty() { "Do" } else { "Also" }, each("p", &finding.actions)),
        ("Per role", each("pre", &finding.alternatives)),
    ];
    let rows = rows.iter().filter(|(_, body)| !body.is_empty());
    let rows: String =
        rows.map(|(label, body)| format!("<dt>{label}</dt><dd>{body}</dd>\n")).collect();
    let title = escape(&finding.title);
    format!(
        "<section class=\"finding\"><h2><span>{number}</span>{title}</h2>\n\
         <dl>\n{rows}</dl></section>\n"
    )
}
