//! One screen of the live view, as a pure function of the recent intervals.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::rules::{self, Case, Measures};
use crate::sample::{Interval, Server, Window, ratio};
use crate::words::{count, counted, inert, percent, size};

/// How many intervals are kept.
pub const HISTORY: usize = 60;
/// Rates are over this many, because sessions report their counts only about once a second.
const SMOOTHING: usize = 3;
const LABEL: usize = 17;
const FIGURE: usize = 10;
/// Narrower than this, the panels go one under another.
const TWO_COLUMNS: usize = 76;

#[derive(Clone, Copy)]
enum Style {
    Plain,
    Heading,
    Graph,
    Alarm,
}

type Line = Vec<(Style, String)>;

pub struct Frame<'a> {
    pub server: &'a Server,
    pub history: &'a [Interval],
    /// Why there is no connection.
    pub trouble: Option<&'a str>,
}

/// Exactly `width` columns of it.
fn fit(text: &str, width: usize) -> String {
    let (mut out, mut used) = (String::new(), 0);
    for c in inert(text).chars() {
        if used + c.width().unwrap_or(0) > width {
            break;
        }
        used += c.width().unwrap_or(0);
        out.push(c);
    }
    out + &" ".repeat(width - used)
}

fn heading(text: &str) -> Line {
    vec![(Style::Heading, text.to_owned())]
}

fn row(label: &str, figure: &str, graph: String, is_bad: bool) -> Line {
    vec![
        (Style::Plain, fit(label, LABEL)),
        (if is_bad { Style::Alarm } else { Style::Plain }, format!("{figure:>FIGURE$} ")),
        (Style::Graph, graph),
    ]
}

/// The latest values that fit, against `top` or else their own highest.
fn sparkline(values: &[Option<f64>], top: Option<f64>, width: usize) -> String {
    let values = &values[values.len().saturating_sub(width)..];
    let top = top.unwrap_or_else(|| values.iter().flatten().copied().fold(0.0, f64::max));
    let level = |value: f64| {
        ['▁', '▂', '▃', '▄', '▅', '▆', '▇'][((ratio(value, top) * 6.0).round() as usize).min(6)]
    };
    values.iter().map(|value| value.map_or(' ', level)).collect()
}

fn meter(share: f64, width: usize) -> String {
    "■".repeat((share.clamp(0.0, 1.0) * width as f64).ceil() as usize)
}

fn paint(line: &Line, width: usize, colours: bool) -> String {
    let (mut out, mut left) = (String::new(), width);
    for (style, text) in line {
        let taken = inert(text).width().min(left);
        let (text, code) = (fit(text, taken), ["", "1", "36", "1;31"][*style as usize]);
        out +=
            &if colours && !code.is_empty() { format!("\x1b[{code}m{text}\x1b[0m") } else { text };
        left -= taken;
    }
    out + &" ".repeat(left)
}

impl Frame<'_> {
    pub fn lines(&self, width: usize, height: usize, colours: bool) -> Vec<String> {
        let server = self.server;
        let standby = if server.is_standby { " (standby)" } else { "" };
        let title = format!("{}{standby} at {}", server.name, server.address);
        let status = match (self.trouble, self.history.last()) {
            (Some(trouble), _) => (Style::Alarm, format!("reconnecting: {trouble}")),
            (None, None) => (Style::Plain, "sampling".into()),
            (None, Some(last)) => {
                let (all, active) =
                    (counted(last.activity.connections, "connection"), count(last.activity.active));
                (Style::Plain, format!("{all}, {active} at work   q quits"))
            }
        };
        let top = vec![(Style::Heading, title + "   "), status];
        let mut lines = vec![paint(&top, width, colours), String::new()];
        if !self.history.is_empty() {
            let column = if width >= TWO_COLUMNS { (width - 2) / 2 } else { width };
            let panels = self.panels(column.saturating_sub(LABEL + FIGURE + 1));
            for pair in panels.chunks(if column < width { 2 } else { 1 }) {
                for at in 0..pair.iter().map(Vec::len).max().unwrap_or(0) {
                    let cells = pair
                        .iter()
                        .map(|panel| paint(panel.get(at).unwrap_or(&Vec::new()), column, colours));
                    lines.push(cells.collect::<Vec<_>>().join("  "));
                }
                if height > 30 {
                    lines.push(String::new());
                }
            }
            lines.extend(self.connections().iter().map(|line| paint(line, width, colours)));
        }
        lines.iter().take(height).map(|line| line.trim_end().to_owned()).collect()
    }

    fn case(&self, end: usize, length: usize) -> Case<'_> {
        Case::new(self.server, Window(&self.history[end.saturating_sub(length)..end]))
    }

    /// Memory, activity, the SLRUs and the waits. Their graphs have `room` columns.
    fn panels(&self, room: usize) -> [Vec<Line>; 4] {
        let ends = || 1..=self.history.len();
        let measures: Vec<_> =
            ends().map(|end| Measures::new(&self.case(end, SMOOTHING))).collect();
        let series = |label,
                      of: &dyn Fn(&Measures) -> Option<f64>,
                      show: &dyn Fn(f64) -> String,
                      alarm: Option<f64>| {
            let values: Vec<_> = measures.iter().map(of).collect();
            let now = values.last().copied().flatten();
            let graph = sparkline(&values, alarm.map(|_| 1.0), room);
            row(label, &now.map_or("-".into(), show), graph, now.is_some() && now < alarm)
        };
        let (each_second, bytes) =
            (|n: f64| format!("{}/s", count(n.round())), |n| format!("{}/s", size(n)));
        let cleaner = |m: &Measures| {
            let all = m.client_writes + m.writer_writes;
            (all > 0.0).then(|| m.writer_writes / all)
        };
        let activity = vec![
            heading("Pool, writer and spills"),
            series("transactions", &|m| Some(m.transactions_per_second), &each_second, None),
            series("hit ratio", &|m| m.hit_ratio, &percent, Some(0.98)),
            series("pages read", &|m| Some(m.misses_per_second), &each_second, None),
            series("writer wrote", &|m| Some(m.writer_writes), &each_second, None),
            series("clients wrote", &|m| Some(m.client_writes), &each_second, None),
            series("cleaner_pct", &cleaner, &percent, Some(0.75)),
            series("temporary files", &|m| Some(m.temp_bytes), &bytes, None),
            series("decoding spills", &|m| Some(m.decoding_bytes), &bytes, None),
        ];
        let mut caches = vec![heading("SLRU hit ratios")];
        for (at, cache) in measures[0].caches.iter().enumerate() {
            caches.push(series(cache.name, &|m| m.caches[at].hit_ratio, &percent, Some(0.99)));
        }
        let mut waits = vec![heading("Waits of sessions at work, last 10 s")];
        for (wait, share) in self.case(self.history.len(), 10).window.waits().into_iter().take(7) {
            let label = format!("{} {:>5} ", fit(wait, LABEL + FIGURE - 6), percent(share));
            waits.push(vec![(Style::Plain, label), (Style::Graph, meter(share, room))]);
        }
        [self.memory(room), activity, caches, waits]
    }

    fn memory(&self, room: usize) -> Vec<Line> {
        let items = |end| rules::items(&self.case(end, 1), &self.server.settings);
        let all: Vec<_> = (1..=self.history.len()).map(items).collect();
        let total = |items: &Vec<rules::Item>| items.iter().map(|i| i.observed_bytes as f64).sum();
        let top = all.iter().map(total).reduce(f64::max);
        let series = |label: &str, of: &dyn Fn(&rules::Item) -> bool| {
            let sum = |items: &Vec<rules::Item>| {
                items.iter().filter(|i| of(i)).map(|i| i.observed_bytes as f64).sum()
            };
            let values: Vec<_> = all.iter().map(|items| Some(sum(items))).collect();
            row(label, &size(all.last().map_or(0.0, sum)), sparkline(&values, top, room), false)
        };
        let case = self.case(self.history.len(), 1);
        let title = match case.memory {
            _ if self.server.is_plimsoll => {
                format!("Memory, of {}", size(case.settings.get("memory_limit")))
            }
            Some(memory) => format!("Memory, of {}", size(memory)),
            None => "Memory, estimated from afar".into(),
        };
        let names =
            all.last().into_iter().flatten().map(|item| &item.name).filter(|name| *name != "free");
        let rows = names.map(|name| series(name, &|item| item.name == *name));
        [heading(&title)].into_iter().chain(rows).chain([series("total", &|_| true)]).collect()
    }

    fn connections(&self) -> Vec<Line> {
        let columns = |[pid, role, application, state, private]: [&str; 5]| {
            format!(
                "{pid:>7} {} {} {} {private:>8} ",
                fit(role, 13),
                fit(application, 16),
                fit(state, 19)
            )
        };
        let mut lines = vec![heading(&columns(["pid", "role", "application", "state", "private"]))];
        let all = self.history.iter().flat_map(|interval| &interval.backends);
        let top = all.filter_map(|backend| backend.private).reduce(f64::max);
        for backend in self.history.last().into_iter().flat_map(|last| &last.backends) {
            let then = |interval: &Interval| {
                interval.backends.iter().find(|b| b.pid == backend.pid)?.private
            };
            let history: Vec<_> = self.history.iter().map(then).collect();
            let (pid, private) =
                (backend.pid.to_string(), backend.private.map_or("-".into(), size));
            let text =
                columns([&pid, &backend.role, &backend.application, &backend.state, &private]);
            lines.push(vec![(Style::Plain, text), (Style::Graph, sparkline(&history, top, 11))]);
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::tests::{HOSTILE, hostile, recorded};

    #[test]
    fn a_frame_keeps_to_any_size_of_screen_whatever_the_names() {
        let sample = hostile(recorded("spills"));
        for (width, height) in [(0, 0), (1, 1), (30, 10), (79, 24), (200, 60)] {
            for history in [&sample.intervals[..], &[]] {
                let frame = Frame { server: &sample.server, history, trouble: Some(HOSTILE) };
                let lines = frame.lines(width, height, false);
                assert!(lines.len() <= height && lines.iter().all(|line| line.width() <= width));
                assert!(!lines.concat().contains(crate::words::is_active));
            }
        }
    }

    #[test]
    fn the_usual_terminal_shows_every_panel() {
        let sample = recorded("spills");
        let frame = Frame { server: &sample.server, history: &sample.intervals, trouble: None };
        let screen = frame.lines(79, 24, false).join("\n");
        for part in [
            "sorts and hashes",
            "hit ratio",
            "subtransaction",
            "cleaner_pct",
            "MB/s",
            "CPU",
            "reports",
        ] {
            assert!(screen.contains(part), "no {part} in:\n{screen}");
        }
    }
}
