//! A described plan as text or as JSON, laid out as PostgreSQL's.

use std::fmt::Display;
use std::time::Duration;

use plimsoll_base::{PAGE_SIZE, Result};
use plimsoll_memory::Charge;

use super::{Actual, Buffers, ExplainFormat, ExplainOptions, Holding, Usage};
use crate::{Cost, Node};

pub(super) enum Detail {
    Text(String),
    List(Vec<String>),
}

impl From<String> for Detail {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

pub(super) type Details = Vec<(&'static str, Detail)>;

/// One node as the reader sees it.
pub(super) struct Step<'p> {
    pub title: String,
    /// What the title says, field by field, for JSON. The first is the node's type.
    pub identity: Vec<(&'static str, String)>,
    /// What it is to its parent.
    pub role: Option<&'static str>,
    /// The name of the CTE or subquery that it computes.
    pub name: Option<String>,
    /// The node whose estimates apply.
    pub estimated: &'p Node,
    pub actual: Option<Actual>,
    pub details: Details,
    pub children: Vec<Step<'p>>,
}

fn milliseconds(time: Duration, starts: u64) -> String {
    format!("{:.3}", time.as_secs_f64() * 1000.0 / starts.max(1) as f64)
}

fn per_start(count: u64, actual: &Actual) -> f64 {
    count as f64 / actual.starts.max(1) as f64
}

fn kilobytes(bytes: u64) -> u64 {
    bytes.div_ceil(1024)
}

/// Where the rows were, and how many kilobytes of them.
fn space(usage: Usage) -> (&'static str, u64) {
    if usage.disk > 0 {
        ("Disk", kilobytes(usage.disk))
    } else {
        ("Memory", kilobytes(usage.memory))
    }
}

fn sort_method(usage: Usage) -> &'static str {
    match usage.holding {
        _ if usage.disk > 0 => "external merge",
        Holding::BoundedSort => "top-N heapsort",
        _ => "quicksort",
    }
}

fn blocks(buffers: &Buffers) -> [(&'static str, Vec<(&'static str, u64)>); 3] {
    let pool = |counts: [u64; 3]| ["Hit", "Read", "Written"].into_iter().zip(counts).collect();
    let temp = buffers.temp.map(|bytes| bytes.div_ceil(PAGE_SIZE as u64));
    let temp = ["Read", "Written"].into_iter().zip(temp).collect();
    [("Shared", pool(buffers.shared)), ("Local", pool(buffers.local)), ("Temp", temp)]
}

fn quoted(text: &str) -> String {
    let mut json = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => json.extend(['\\', character]),
            '\0'..' ' => json += &format!("\\u{:04x}", character as u32),
            _ => json.push(character),
        }
    }
    json + "\""
}

pub(super) struct Renderer {
    pub options: ExplainOptions,
    pub lines: Vec<String>,
    pub charge: Charge,
}

impl Renderer {
    pub fn render(mut self, root: &Step, times: &[(&str, Duration)]) -> Result<Vec<String>> {
        if self.options.format == ExplainFormat::Text {
            self.text(root, 0)?;
            for &(label, time) in times {
                self.line(0, format_args!("{label}: {} ms", milliseconds(time, 1)))?;
            }
            return Ok(self.lines);
        }
        self.line(0, "[")?;
        self.line(2, "{")?;
        self.line(4, "\"Plan\": {")?;
        self.json(root, 6)?;
        self.line(4, "}")?;
        for &(label, time) in times {
            self.member(4, label, milliseconds(time, 1))?;
        }
        self.line(2, "}")?;
        self.line(0, "]")?;
        Ok(vec![self.lines.join("\n")])
    }

    fn line(&mut self, indent: usize, text: impl Display) -> Result<()> {
        let text = text.to_string();
        // Twice, because JSON joins the lines.
        self.charge.grow(2 * (indent + text.len()) + 3 * size_of::<String>())?;
        self.lines.push(" ".repeat(indent) + &text);
        Ok(())
    }

    /// Prints a step whose title starts in column `indent`, and all below it.
    fn text(&mut self, step: &Step, indent: usize) -> Result<()> {
        self.charge.account().check_stack()?;
        let mut title = step.title.clone();
        if self.options.costs {
            let Node { cost: Cost { startup, total, .. }, rows, width, .. } = step.estimated;
            title += &format!("  (cost={startup:.2}..{total:.2} rows={rows:.0} width={width:.0})");
        }
        match &step.actual {
            None => {}
            Some(actual) if actual.starts == 0 => title += " (never executed)",
            Some(actual) => {
                title += " (actual ";
                if self.options.timing {
                    let [first, all] =
                        [actual.startup, actual.total].map(|it| milliseconds(it, actual.starts));
                    title += &format!("time={first}..{all} ");
                }
                title +=
                    &format!("rows={:.2} loops={})", per_start(actual.rows, actual), actual.starts);
            }
        }
        match indent.checked_sub(4) {
            Some(arrow) => self.line(arrow, format_args!("->  {title}"))?,
            None => self.line(0, title)?,
        }
        for (label, detail) in &step.details {
            match detail {
                Detail::Text(text) => self.line(indent + 2, format_args!("{label}: {text}"))?,
                Detail::List(items) => {
                    self.line(indent + 2, format_args!("{label}: {}", items.join(", ")))?
                }
            }
        }
        if let Some(actual) = &step.actual {
            self.text_figures(step, actual, indent + 2)?;
        }
        for child in &step.children {
            if let Some(name) = &child.name {
                self.line(indent + 2, name)?;
            }
            self.text(child, indent + if child.name.is_some() { 8 } else { 6 })?;
        }
        Ok(())
    }

    fn text_figures(&mut self, step: &Step, actual: &Actual, indent: usize) -> Result<()> {
        if actual.removed > 0 {
            let removed = per_start(actual.removed, actual);
            self.line(indent, format_args!("Rows Removed by Filter: {removed:.0}"))?;
        }
        let Usage { memory, disk, buckets, batches, holding } = actual.usage;
        let (place, size) = space(actual.usage);
        let mut text = match holding {
            Holding::Nothing => String::new(),
            Holding::Spool => format!("Storage: {place}  Maximum Storage: {size}kB"),
            Holding::Hash => format!("Batches: {batches}  Memory Usage: {}kB", kilobytes(memory)),
            _ => format!("Sort Method: {}  {place}: {size}kB", sort_method(actual.usage)),
        };
        if step.title == "Hash" && holding == Holding::Hash {
            text = format!("Buckets: {buckets}  {text}");
        } else if holding == Holding::Hash && disk > 0 {
            text += &format!("  Disk Usage: {size}kB");
        }
        if !text.is_empty() {
            self.line(indent, text)?;
        }
        let kinds = blocks(&actual.buffers).map(|(kind, counts)| {
            let counted = counts.iter().filter(|count| count.1 > 0);
            let counted: String =
                counted.map(|(label, count)| format!(" {label}={count}")).collect();
            (!counted.is_empty()).then(|| format!("{kind}{counted}").to_lowercase())
        });
        let kinds: Vec<_> = kinds.into_iter().flatten().collect();
        if self.options.buffers && !kinds.is_empty() {
            self.line(indent, format_args!("Buffers: {}", kinds.join(", ")))?;
        }
        Ok(())
    }

    /// Ends the last line with a comma, unless it opens an object or an array.
    fn separate(&mut self) {
        if let Some(last) = self.lines.last_mut().filter(|last| !last.ends_with(['{', '['])) {
            last.push(',');
        }
    }

    fn member(&mut self, indent: usize, label: &str, value: impl Display) -> Result<()> {
        self.separate();
        self.line(indent, format_args!("\"{label}\": {value}"))
    }

    /// Prints the members of a step's object.
    fn json(&mut self, step: &Step, indent: usize) -> Result<()> {
        self.charge.account().check_stack()?;
        let mut names = step.identity.iter().map(|(label, text)| (*label, Some(text.as_str())));
        let relation = [("Parent Relationship", step.role), ("Subplan Name", step.name.as_deref())];
        for (label, text) in names.next().into_iter().chain(relation).chain(names) {
            text.map_or(Ok(()), |text| self.member(indent, label, quoted(text)))?;
        }
        if self.options.costs {
            let Node { cost, rows, width, .. } = step.estimated;
            self.member(indent, "Startup Cost", format_args!("{:.2}", cost.startup))?;
            self.member(indent, "Total Cost", format_args!("{:.2}", cost.total))?;
            self.member(indent, "Plan Rows", format_args!("{rows:.0}"))?;
            self.member(indent, "Plan Width", format_args!("{width:.0}"))?;
        }
        if let Some(actual) = &step.actual {
            if self.options.timing {
                self.member(
                    indent,
                    "Actual Startup Time",
                    milliseconds(actual.startup, actual.starts),
                )?;
                self.member(
                    indent,
                    "Actual Total Time",
                    milliseconds(actual.total, actual.starts),
                )?;
            }
            self.member(
                indent,
                "Actual Rows",
                format_args!("{:.2}", per_start(actual.rows, actual)),
            )?;
            self.member(indent, "Actual Loops", actual.starts)?;
        }
        for (label, detail) in &step.details {
            let value = match detail {
                Detail::Text(text) => quoted(text),
                Detail::List(items) => {
                    format!(
                        "[{}]",
                        items.iter().map(|it| quoted(it)).collect::<Vec<_>>().join(", ")
                    )
                }
            };
            self.member(indent, label, value)?;
        }
        if let Some(actual) = &step.actual {
            self.json_figures(step, actual, indent)?;
        }
        if step.children.is_empty() {
            return Ok(());
        }
        self.member(indent, "Plans", "[")?;
        for child in &step.children {
            self.separate();
            self.line(indent + 2, "{")?;
            self.json(child, indent + 4)?;
            self.line(indent + 2, "}")?;
        }
        self.line(indent, "]")
    }

    fn json_figures(&mut self, step: &Step, actual: &Actual, indent: usize) -> Result<()> {
        let mut member = |label: &str, value: &dyn Display| self.member(indent, label, value);
        if step.details.iter().any(|detail| detail.0 == "Filter") {
            member("Rows Removed by Filter", &per_start(actual.removed, actual).round())?;
        }
        let (usage, (place, size)) = (actual.usage, space(actual.usage));
        match usage.holding {
            Holding::Nothing => {}
            Holding::Sort | Holding::BoundedSort => {
                member("Sort Method", &quoted(sort_method(usage)))?;
                member("Sort Space Used", &size)?;
                member("Sort Space Type", &quoted(place))?;
            }
            Holding::Spool => {
                member("Storage", &quoted(place))?;
                member("Maximum Storage", &size)?;
            }
            Holding::Hash => {
                if step.title == "Hash" {
                    member("Hash Buckets", &usage.buckets)?;
                    member("Hash Batches", &usage.batches)?;
                } else {
                    member("HashAgg Batches", &usage.batches)?;
                }
                member("Peak Memory Usage", &kilobytes(usage.memory))?;
                member("Disk Usage", &kilobytes(usage.disk))?;
            }
        }
        for (kind, counts) in
            blocks(&actual.buffers).into_iter().filter(|_| self.options.buffers).collect::<Vec<_>>()
        {
            for (label, count) in counts {
                self.member(indent, &format!("{kind} {label} Blocks"), count)?;
            }
        }
        Ok(())
    }
}
