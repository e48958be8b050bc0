//! `plimsoll advise`: sample or read a recording, judge, and print.

use std::fs::{File, OpenOptions};
use std::io::{self, BufReader, IsTerminal, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use clap::Args;

use crate::client::Target;
use crate::collect::Sampler;
use crate::report::Format;
use crate::sample::file::{Entry, VERSION};
use crate::sample::{Sample, Window};
use crate::words::{self, MB};
use crate::{Error, Result, rules};

const DEFAULT_SECONDS: u32 = 30;
/// The shortest of the pauses between polls, intervals and surveys. A long sample has longer ones.
const PAUSES: [f64; 3] = [0.2, 1.0, 10.0];
const LONG_PAUSES: [f64; 3] = [1.0, 10.0, 60.0];
const LONG_AFTER: Duration = Duration::from_secs(120);

#[derive(Args)]
pub struct Advise {
    /// The server, as a libpq URL or keywords [default: from the PG* variables]
    url: Option<String>,
    /// What the server may use, such as 8GB [default: detected, for a server on this machine]
    #[arg(long, value_name = "SIZE", value_parser = memory)]
    memory: Option<f64>,
    /// How long to watch [default: 30, or until Ctrl-C with --record]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    sample: Option<u32>,
    /// How to print the advice
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Also write the sample to a file as it is taken
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// Judge a recording instead of a server
    #[arg(long, value_name = "FILE", conflicts_with_all = ["url", "sample", "record"])]
    from: Option<PathBuf>,
}

fn memory(text: &str) -> Result<f64, &'static str> {
    let bytes = words::parse_size(text).ok_or("expected a size such as 512MB or 8GB")?;
    if (32.0 * MB..1e18).contains(&bytes) { Ok(bytes) } else { Err("expected 32MB or more") }
}

pub fn advise(arguments: &Advise) -> Result<()> {
    let mut sample = match &arguments.from {
        Some(path) => {
            let read = || Sample::read(&mut BufReader::new(File::open(path)?));
            read().map_err(|error| about(path, "read", error))?
        }
        None => watch(arguments)?,
    };
    sample.server.memory = arguments.memory.or(sample.server.memory);
    let text = arguments.format.render(&rules::judge(&sample));
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

fn about(path: &Path, verb: &str, error: Error) -> Error {
    format!("could not {verb} {}: {}", path.display(), error.0).into()
}

struct Watch<'a> {
    target: Target,
    sample: Sample,
    file: Option<(&'a Path, File)>,
    stop: &'a AtomicBool,
    start: Instant,
    length: Option<Duration>,
}

fn watch(arguments: &Advise) -> Result<Sample> {
    let target = crate::target(arguments.url.as_deref())?;
    let mut sampler = Ok(Sampler::start(&target, arguments.memory)?);
    let create = |path| {
        // It holds the texts of statements.
        let file =
            OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path);
        file.map(|file| (path, file)).map_err(|error| about(path, "write", error.into()))
    };
    let file = arguments.record.as_deref().map(create).transpose()?;
    let seconds = arguments.sample.or(file.is_none().then_some(DEFAULT_SECONDS));
    let length = seconds.map(|seconds| Duration::from_secs(seconds.into()));
    let (stop, sample) = (crate::stop_flag()?, Sample::default());
    let mut watch = Watch { target, sample, file, stop: &stop, start: Instant::now(), length };
    watch.keep(Entry::PlimsollRecording(VERSION))?;
    if !io::stderr().is_terminal() {
        let length = seconds.map(|seconds| format!("for {}", words::duration(seconds.into())));
        _ = writeln!(io::stderr(), "sampling {}", length.as_deref().unwrap_or("until interrupted"));
    }
    // A night's recording outlasts a restart.
    let lost = loop {
        let lost = match sampler {
            Ok(sampler) => watch.follow(sampler)?,
            Err(error) => Some(error),
        };
        if lost.is_none() || !watch.pause(Instant::now() + Duration::from_secs(1)) {
            break lost;
        }
        sampler = Sampler::start(&watch.target, arguments.memory);
    };
    progress("");
    match lost {
        Some(error) if watch.sample.intervals.is_empty() => Err(error),
        _ => Ok(watch.sample),
    }
}

fn progress(line: &str) {
    if io::stderr().is_terminal() {
        _ = write!(io::stderr(), "\r{line}\x1b[K");
    }
}

impl Watch<'_> {
    fn keep(&mut self, entry: Entry) -> Result<()> {
        if let Some((path, file)) = &mut self.file {
            file.write_all(&entry.line()).map_err(|error| about(path, "write", error.into()))?;
        }
        self.sample.add(entry);
        Ok(())
    }

    /// Waits, and says whether the sample goes on.
    fn pause(&self, until: Instant) -> bool {
        loop {
            let is_over = self.length.is_some_and(|length| self.start.elapsed() >= length);
            if is_over || self.stop.load(Ordering::Relaxed) {
                return false;
            }
            match until.checked_duration_since(Instant::now()) {
                Some(left) => sleep(left.min(Duration::from_millis(50))),
                None => return true,
            }
        }
    }

    /// Samples to the end, or until the connection is lost, which it then gives the reason for.
    fn follow(&mut self, mut sampler: Sampler) -> Result<Option<Error>> {
        self.keep(Entry::Server(sampler.server.clone().into()))?;
        let mut surveyed = Instant::now();
        loop {
            let step = self.step(&mut sampler, &mut surveyed);
            sampler.new_notes().into_iter().try_for_each(|note| self.keep(Entry::Note(note)))?;
            let (entries, goes_on) = match step {
                Ok(step) => step,
                Err(error) => {
                    let note = format!("The connection was lost for a time: {}.", error.0);
                    return self.keep(Entry::Note(note)).map(|()| Some(error));
                }
            };
            entries.into_iter().try_for_each(|entry| self.keep(entry))?;
            if !goes_on {
                return Ok(None);
            }
            self.show_progress();
        }
    }

    fn step(&self, sampler: &mut Sampler, surveyed: &mut Instant) -> Result<(Vec<Entry>, bool)> {
        let pauses = if self.start.elapsed() < LONG_AFTER { PAUSES } else { LONG_PAUSES };
        let [poll, interval, survey] = pauses.map(Duration::from_secs_f64);
        let (began, mut goes_on) = (Instant::now(), true);
        while goes_on && began.elapsed() < interval {
            let next = Instant::now() + poll;
            sampler.poll()?;
            goes_on = self.pause(next);
        }
        let with_survey = !goes_on || surveyed.elapsed() >= survey;
        let mut entries = vec![Entry::Interval(sampler.finish_interval(with_survey)?.into())];
        if with_survey && goes_on {
            *surveyed = Instant::now();
            let server = sampler.describe()?;
            entries.extend((server != self.sample.server).then(|| Entry::Server(server.into())));
        }
        Ok((entries, goes_on))
    }

    fn show_progress(&self) {
        let intervals = &self.sample.intervals;
        let recent = Window(&intervals[intervals.len().saturating_sub(5)..]);
        let rate = words::count(recent.rate(recent.transactions()).round());
        let done = self.start.elapsed().as_secs_f64();
        let of = self.length.map(|length| format!(" of {}", words::duration(length.as_secs_f64())));
        let (done, of) = (words::duration(done), of.unwrap_or_default());
        progress(&format!("sampling: {done}{of}, {rate} transactions a second; Ctrl-C ends it"));
    }
}
