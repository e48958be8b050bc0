//! The report for a terminal, and as a script.

use std::collections::BTreeSet;

use unicode_width::UnicodeWidthStr;

use super::{Change, Finding, Report};
use crate::words::{inert, size};

const WIDTH: usize = 100;

#[derive(Default)]
struct Lines(String);

impl Lines {
    fn line(&mut self, text: &str) {
        self.0 += inert(text).trim_end();
        self.0.push('\n');
    }

    /// Wraps `text` after `first`, and after `rest` on further lines.
    fn wrapped(&mut self, first: &str, rest: &str, text: &str) {
        let (mut line, mut is_empty) = (first.to_owned(), true);
        for word in inert(text).split(' ') {
            if !is_empty && line.width() + word.width() > WIDTH {
                self.line(&std::mem::replace(&mut line, rest.to_owned()));
            }
            (line, is_empty) = (line + word + " ", false);
        }
        self.line(&line);
    }

    /// Paragraphs beside one label.
    fn labelled(&mut self, margin: &str, mut label: &str, paragraphs: &[String]) {
        for paragraph in paragraphs {
            self.wrapped(&format!("{margin}{label:10}"), &format!("{margin}{:12}", ""), paragraph);
            label = "";
        }
    }

    fn finding(&mut self, margin: &str, finding: &Finding) {
        let change = |change: &Change| {
            let Change { setting, current, value, .. } = change;
            let base = change.in_base_units().map(|base| format!(" ({base})")).unwrap_or_default();
            format!("{setting} = {value}{base}, from {current}")
        };
        self.labelled(margin, "Evidence", &finding.evidence);
        self.labelled(margin, "Change", &finding.changes.iter().map(change).collect::<Vec<_>>());
        self.labelled(margin, "Expect", finding.effect.as_ref().map(|e| e.sentence()).as_slice());
        self.labelled(margin, "Cost", finding.cost().as_slice());
        self.labelled(
            margin,
            if finding.changes.is_empty() { "Do" } else { "Also" },
            &finding.actions,
        );
        for (index, statement) in finding.alternatives.iter().enumerate() {
            self.line(&format!(
                "{margin}{:10}{statement}",
                if index == 0 { "Per role" } else { "" }
            ));
        }
    }
}

pub fn text(report: &Report) -> String {
    let mut out = Lines::default();
    for line in [report.subject(), report.activity(), String::new(), report.summary()] {
        out.wrapped("", "", &line);
    }
    for (index, finding) in report.findings.iter().enumerate() {
        out.line("");
        out.line(&format!("{}. {}", index + 1, finding.title));
        out.finding("   ", finding);
    }

    let memory = &report.memory;
    let changes = memory.advised_bytes != memory.worst_bytes;
    let mut row = |name: &str, [observed, worst, advised]: [String; 3], basis: &str| {
        let advised = if changes { format!("{advised:>14}") } else { String::new() };
        out.line(&format!("{name:20}{observed:>10}{worst:>12}{advised}   {basis}"));
    };
    let sizes = |all: [u64; 3]| all.map(|bytes| size(bytes as f64));
    row("", Default::default(), "");
    row("Memory", [memory.observed_label(), "worst case", "after advice"].map(String::from), "");
    for item in &memory.items {
        let all = sizes([item.observed_bytes, item.worst_bytes, item.advised_bytes]);
        row(&format!("   {}", item.name), all, &item.basis);
    }
    let limit = memory.available_bytes.map(|bytes| format!("of {}", size(bytes as f64)));
    let totals = sizes([memory.observed_bytes, memory.worst_bytes, memory.advised_bytes]);
    row("   total", totals, &limit.unwrap_or_default());

    if !report.notes.is_empty() {
        out.line("");
        out.line("Notes");
        report.notes.iter().for_each(|note| out.wrapped(" - ", "   ", note));
    }
    out.0
}

/// One statement for each setting, though several findings may ask for it.
pub fn statement(change: &Change, done: &mut BTreeSet<&str>) -> Option<String> {
    // The unit came from the server.
    let value: String =
        change.value.chars().filter(|&c| c.is_ascii_alphanumeric() || "-.".contains(c)).collect();
    done.insert(change.setting).then(|| format!("ALTER SYSTEM SET {} = '{value}';", change.setting))
}

pub fn sql(report: &Report) -> String {
    let (mut out, mut done) = (Lines::default(), BTreeSet::new());
    for line in [report.subject(), report.activity(), report.summary()] {
        out.wrapped("-- ", "-- ", &line);
    }
    for (index, finding) in report.findings.iter().enumerate() {
        out.line("--");
        out.line(&format!("-- {}. {}", index + 1, finding.title));
        out.finding("--    ", finding);
        finding
            .changes
            .iter()
            .filter_map(|change| statement(change, &mut done))
            .for_each(|sql| out.line(&sql));
    }
    if !done.is_empty() {
        out.line("--");
        out.line(match report.findings.iter().any(|finding| finding.restart) {
            true => "-- Then restart the server. The changes fit the memory only all together.",
            false => "-- Then: SELECT pg_reload_conf();",
        });
    }
    report.notes.iter().for_each(|note| out.wrapped("-- Note: ", "--    ", note));
    out.0
}
