//! What EXPLAIN says about a statement as a whole, after its plan.

use std::time::Duration;

use super::document::{Properties, Property};
use super::render::{kilobytes, milliseconds, number, text};

/// Each part is there only if it was asked for.
#[derive(Debug, Default)]
pub struct Summary {
    /// The settings that shape plans and do not have their built-in values.
    pub settings: Option<Vec<(&'static str, String)>>,
    /// The bytes that planning was charged.
    pub memory: Option<u64>,
    pub planning: Option<Duration>,
    pub serialization: Option<Serialization>,
    pub execution: Option<Duration>,
}

/// Turning the result into what would be sent to the client.
#[derive(Debug)]
pub struct Serialization {
    pub time: Option<Duration>,
    pub bytes: u64,
    pub binary: bool,
}

impl Serialization {
    fn format(&self) -> &'static str {
        if self.binary { "binary" } else { "text" }
    }
}

impl Summary {
    pub(super) fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if let Some(settings) = self.settings.as_ref().filter(|it| !it.is_empty()) {
            let each: Vec<_> =
                settings.iter().map(|(name, it)| format!("{name} = '{it}'")).collect();
            lines.push(format!("Settings: {}", each.join(", ")));
        }
        if let Some(bytes) = self.memory {
            lines.extend([
                "Planning:".into(),
                format!("  Memory: allocated={}kB", kilobytes(bytes)),
            ]);
        }
        let timed = |label, time| format!("{label} Time: {} ms", milliseconds(time, 1));
        lines.extend(self.planning.map(|time| timed("Planning", time)));
        if let Some(it) = &self.serialization {
            let time = it.time.map(|time| format!("time={} ms  ", milliseconds(time, 1)));
            let (time, size) = (time.unwrap_or_default(), kilobytes(it.bytes));
            lines.push(format!("Serialization: {time}output={size}kB  format={}", it.format()));
        }
        lines.extend(self.execution.map(|time| timed("Execution", time)));
        lines
    }

    pub(super) fn properties(&self) -> Properties {
        let group = |label: &str, properties| (label.to_owned(), Property::Group(properties));
        let timed = |label, time| number(label, milliseconds(time, 1));
        let mut all = Properties::new();
        if let Some(settings) = &self.settings {
            all.push(group("Settings", settings.iter().map(|(name, it)| text(name, it)).collect()));
        }
        if let Some(bytes) = self.memory {
            all.push(group("Planning", vec![number("Memory Allocated", kilobytes(bytes))]));
        }
        all.extend(self.planning.map(|time| timed("Planning Time", time)));
        if let Some(it) = &self.serialization {
            let rest = [number("Output Volume", kilobytes(it.bytes)), text("Format", it.format())];
            let time = it.time.map(|time| timed("Time", time));
            all.push(group("Serialization", time.into_iter().chain(rest).collect()));
        }
        all.extend(self.execution.map(|time| timed("Execution Time", time)));
        all
    }
}
