//! Summing rounds up, and laying the figures out.

use super::PEER;
use crate::harness::{Sample, Server};

/// One quantity over the rounds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Figure {
    pub median: f64,
    /// Half the range, as a share of the median.
    pub spread: f64,
}

impl Figure {
    pub fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let mut values: Vec<f64> = values.into_iter().collect();
        values.sort_by(f64::total_cmp);
        let last = values.len() - 1;
        let median = (values[last / 2] + values[last.div_ceil(2)]) / 2.0;
        Self { median, spread: (values[last] - values[0]) / 2.0 / median }
    }
}

/// One quantity for each server, from each server's rounds.
pub fn figures(rounds: &[Vec<Sample>], quantity: fn(&Sample) -> f64) -> Vec<Figure> {
    rounds.iter().map(|samples| Figure::of(samples.iter().map(quantity))).collect()
}

/// A Markdown table with a row for each server, built a column at a time.
pub struct Table<'a> {
    servers: &'a [Server],
    /// Each starts with its heading.
    columns: Vec<Vec<String>>,
}

impl<'a> Table<'a> {
    pub fn new(servers: &'a [Server]) -> Self {
        let names = servers.iter().map(|server| server.name.clone());
        Self { servers, columns: Vec::new() }.column("server", names)
    }

    fn column(mut self, heading: &str, cells: impl Iterator<Item = String>) -> Self {
        self.columns.push([heading.to_owned()].into_iter().chain(cells).collect());
        self
    }

    pub fn figures(self, heading: &str, figures: &[Figure]) -> Self {
        let cell = |figure: &Figure| {
            let decimals = usize::from(figure.median < 100.0);
            format!("{:.decimals$} ±{:.0}%", figure.median, figure.spread * 100.0)
        };
        self.column(heading, figures.iter().map(cell))
    }

    /// Adds `figures`, and then their ratios to the peer's, if it ran.
    pub fn compared(self, heading: &str, figures: &[Figure]) -> Self {
        let peer = self.servers.iter().position(|server| server.name == PEER);
        let table = self.figures(heading, figures);
        match peer {
            Some(peer) => table.ratios("ratio", figures, &vec![figures[peer]; figures.len()]),
            None => table,
        }
    }

    pub fn ratios(self, heading: &str, figures: &[Figure], bases: &[Figure]) -> Self {
        let cell =
            |(figure, base): (&Figure, &Figure)| format!("{:.2}", figure.median / base.median);
        self.column(heading, figures.iter().zip(bases).map(cell))
    }

    /// Adds throughput, processor time and peak memory.
    pub fn samples(self, rounds: &[Vec<Sample>]) -> Self {
        let peak = |samples: &Vec<Sample>| samples.iter().map(|sample| sample.memory).max();
        let megabytes: Vec<_> =
            rounds.iter().map(|samples| (peak(samples).unwrap_or(0) >> 20).to_string()).collect();
        self.compared("TPS", &figures(rounds, |sample| sample.tps))
            .compared("CPU µs/txn", &figures(rounds, |sample| sample.cpu))
            .column("peak MB", megabytes.into_iter())
    }

    pub fn print(&self, title: &str) {
        let width = |column: &Vec<String>| column.iter().map(|cell| cell.chars().count()).max();
        let widths: Vec<_> = self.columns.iter().filter_map(width).collect();
        println!("\n{title}\n");
        for row in 0..=self.servers.len() {
            print!("| {:<1$} |", self.columns[0][row], widths[0]);
            for (column, width) in self.columns.iter().zip(&widths).skip(1) {
                print!(" {:>width$} |", column[row]);
            }
            println!();
            if row == 0 {
                let rules: Vec<_> = widths.iter().map(|&width| "-".repeat(width)).collect();
                println!("| {} |", rules.join(" | "));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_ignores_an_outlier_and_the_spread_shows_it() {
        assert_eq!(Figure::of([30.0, 10.0, 10.0]), Figure { median: 10.0, spread: 1.0 });
        assert_eq!(Figure::of([12.0, 8.0]), Figure { median: 10.0, spread: 0.2 });
    }
}
