//! A described plan as text or as a tree of properties, laid out as PostgreSQL's.

use std::fmt::Display;
use std::time::Duration;

use plimsoll_base::{PAGE_SIZE, Result};
use plimsoll_memory::Charge;

use super::document::{self, Properties, Property};
use super::{Actual, Buffers, ExplainFormat, ExplainOptions, Holding, Summary, Usage};
use crate::{Cost, Node};

pub(super) enum Detail {
    Text(String),
    List(Vec<String>),
}

impl Detail {
    pub fn bytes(&self) -> usize {
        let texts = match self {
            Self::Text(text) => std::slice::from_ref(text),
            Self::List(items) => items,
        };
        texts.iter().map(|text| text.len() + size_of::<String>()).sum()
    }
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
    /// What the title says, field by field. The first is the node's type.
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

pub(super) fn milliseconds(time: Duration, starts: u64) -> String {
    format!("{:.3}", time.as_secs_f64() * 1000.0 / starts.max(1) as f64)
}

fn per_start(count: u64, actual: &Actual) -> f64 {
    count as f64 / actual.starts.max(1) as f64
}

pub(super) fn kilobytes(bytes: u64) -> u64 {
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

pub(super) fn number(label: &str, value: impl Display) -> (String, Property) {
    (label.into(), Property::Number(value.to_string()))
}

pub(super) fn text(label: &str, value: &str) -> (String, Property) {
    (label.into(), Property::Text(value.into()))
}

pub(super) struct Renderer {
    pub options: ExplainOptions,
    pub lines: Vec<String>,
    pub charge: Charge,
}

impl Renderer {
    pub fn render(mut self, root: &Step, summary: &Summary) -> Result<Vec<String>> {
        if self.options.format == ExplainFormat::Text {
            self.text(root, 0)?;
            summary.lines().into_iter().try_for_each(|line| self.line(0, line))?;
            return Ok(self.lines);
        }
        let mut query = vec![("Plan".to_owned(), Property::Group(self.properties(root)?))];
        query.extend(summary.properties());
        Ok(vec![document::write(self.options.format, &query, &mut self.charge)?])
    }

    fn line(&mut self, indent: usize, text: impl Display) -> Result<()> {
        let text = text.to_string();
        self.charge.grow(indent + text.len() + 3 * size_of::<String>())?;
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
        if let Some(fetches) = actual.heap_fetches {
            self.line(indent, format_args!("Heap Fetches: {fetches}"))?;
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
        let [records, bytes] = actual.buffers.log;
        if self.options.wal && records > 0 {
            self.line(indent, format_args!("WAL: records={records} bytes={bytes}"))?;
        }
        Ok(())
    }

    fn properties(&mut self, step: &Step) -> Result<Properties> {
        self.charge.account().check_stack()?;
        let mut names = step.identity.iter().map(|(label, text)| (*label, Some(text.as_str())));
        let relation = [("Parent Relationship", step.role), ("Subplan Name", step.name.as_deref())];
        let names = names.next().into_iter().chain(relation).chain(names);
        let mut all: Properties = names.filter_map(|(label, it)| Some(text(label, it?))).collect();
        if self.options.costs {
            let Node { cost, rows, width, .. } = step.estimated;
            all.extend([
                number("Startup Cost", format_args!("{:.2}", cost.startup)),
                number("Total Cost", format_args!("{:.2}", cost.total)),
                number("Plan Rows", format_args!("{rows:.0}")),
                number("Plan Width", format_args!("{width:.0}")),
            ]);
        }
        if let Some(actual) = &step.actual {
            if self.options.timing {
                all.push(number(
                    "Actual Startup Time",
                    milliseconds(actual.startup, actual.starts),
                ));
                all.push(number("Actual Total Time", milliseconds(actual.total, actual.starts)));
            }
            all.push(number("Actual Rows", format_args!("{:.2}", per_start(actual.rows, actual))));
            all.push(number("Actual Loops", actual.starts));
        }
        for (label, detail) in &step.details {
            self.charge.grow(detail.bytes())?;
            all.push(match detail {
                Detail::Text(it) => text(label, it),
                Detail::List(items) => ((*label).into(), Property::List(items.clone())),
            });
        }
        all.extend(step.actual.iter().flat_map(|actual| self.figures(step, actual)));
        self.charge.grow(all.len() * 4 * size_of::<(String, Property)>())?;
        if !step.children.is_empty() {
            let plans = step.children.iter().map(|child| self.properties(child));
            all.push(("Plans".into(), Property::Plans(plans.collect::<Result<_>>()?)));
        }
        Ok(all)
    }

    #[inline(never)]
    fn figures(&self, step: &Step, actual: &Actual) -> Properties {
        let mut all = Properties::new();
        if step.details.iter().any(|detail| detail.0 == "Filter") {
            all.push(number("Rows Removed by Filter", per_start(actual.removed, actual).round()));
        }
        if let Some(fetches) = actual.heap_fetches {
            all.push(number("Heap Fetches", fetches));
        }
        let (usage, (place, size)) = (actual.usage, space(actual.usage));
        match usage.holding {
            Holding::Nothing => {}
            Holding::Sort | Holding::BoundedSort => all.extend([
                text("Sort Method", sort_method(usage)),
                number("Sort Space Used", size),
                text("Sort Space Type", place),
            ]),
            Holding::Spool => all.extend([text("Storage", place), number("Maximum Storage", size)]),
            Holding::Hash => {
                if step.title == "Hash" {
                    all.push(number("Hash Buckets", usage.buckets));
                    all.push(number("Hash Batches", usage.batches));
                } else {
                    all.push(number("HashAgg Batches", usage.batches));
                }
                all.push(number("Peak Memory Usage", kilobytes(usage.memory)));
                all.push(number("Disk Usage", kilobytes(usage.disk)));
            }
        }
        for (kind, counts) in blocks(&actual.buffers).into_iter().filter(|_| self.options.buffers) {
            all.extend(
                counts.iter().map(|(label, it)| number(&format!("{kind} {label} Blocks"), it)),
            );
        }
        if self.options.wal {
            let [records, bytes] = actual.buffers.log;
            all.extend([number("WAL Records", records), number("WAL Bytes", bytes)]);
        }
        all
    }
}
