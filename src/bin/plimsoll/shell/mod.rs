//! `plimsoll shell`: runs SQL through the embedded API, and prints results as psql does.
//!
//! A script stops at its first error. At a terminal the shell goes on, and Ctrl-C cancels.

mod script;
mod table;

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use plimsoll::Connection;
use plimsoll_base::sync;
use plimsoll_memory::KB;
use signal_hook::consts::SIGINT;
use signal_hook::iterator::Signals;
use unicode_width::UnicodeWidthStr;

use crate::{Failure, Location};
use script::{Item, Kind, Script};
use table::Table;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    location: Location,
    /// Run this SQL, instead of what comes on standard input
    #[arg(short, long, value_name = "SQL", allow_hyphen_values = true)]
    command: Option<String>,
    /// Run the SQL in this file, instead of what comes on standard input
    #[arg(short, long, conflicts_with = "command")]
    file: Option<PathBuf>,
}

enum Stop {
    Sql(plimsoll::Error),
    Io(io::Error),
}

impl From<plimsoll::Error> for Stop {
    fn from(error: plimsoll::Error) -> Self {
        Self::Sql(error)
    }
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

struct Shell<'a> {
    arguments: &'a Arguments,
    connection: Connection,
    script: Script<Box<dyn BufRead + 'a>>,
    out: BufWriter<io::StdoutLock<'static>>,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode, Failure> {
    let (input, is_interactive): (Box<dyn BufRead>, _) = match arguments {
        Arguments { command: Some(sql), .. } => (Box::new(sql.as_bytes()), false),
        Arguments { file: Some(path), .. } => {
            let unopened =
                |cause| Failure(format!("could not open \"{}\": {cause}", path.display()));
            (Box::new(BufReader::new(File::open(path).map_err(unopened)?)), false)
        }
        _ => (Box::new(io::stdin().lock()), io::stdin().is_terminal()),
    };
    let database = arguments.location.options().open(&arguments.location.directory)?;
    let mut connection = database.connect()?;
    connection.on_notice(|notice| _ = writeln!(io::stderr(), "{}:  {notice:#}", notice.severity()));
    connection.on_notification(|it| {
        let (channel, payload) = (it.channel, it.payload);
        _ = writeln!(io::stderr(), "Notification \"{channel}\" with payload \"{payload}\".");
    });
    if is_interactive {
        let (mut signals, handle) = (Signals::new([SIGINT])?, connection.cancel_handle());
        sync::spawn("signals", 64 * KB, move || signals.forever().for_each(|_| handle.cancel()))?;
        eprintln!("End each statement with a semicolon. \\q or Ctrl-D quits.");
    }

    let (script, out) = (Script::new(input, is_interactive), BufWriter::new(io::stdout().lock()));
    let outcome = Shell { arguments, connection, script, out }.run(is_interactive);
    database.close()?;
    match outcome {
        // As when piped into `head`.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(ExitCode::FAILURE),
        outcome => Ok(outcome?),
    }
}

impl Shell<'_> {
    fn run(mut self, is_interactive: bool) -> io::Result<ExitCode> {
        while let Some(Item { text, kind, line }) = self.script.next_item()? {
            let outcome = match kind {
                Kind::Meta if text == "\\q" => break,
                Kind::Meta => Ok(Some(format!("invalid command {text}"))),
                _ => self.execute(&text, kind).map(|()| None),
            };
            self.out.flush()?;
            let (complaint, is_fatal) = match outcome {
                Ok(None) => continue,
                Ok(Some(complaint)) => (complaint, false),
                Err(Stop::Sql(error)) => (describe(&error, &text), error.is_fatal()),
                Err(Stop::Io(error)) => return Err(error),
            };
            let place = self.arguments.file.as_ref().map(|it| format!("{}:{line}: ", it.display()));
            writeln!(io::stderr(), "{}ERROR:  {complaint}", place.unwrap_or_default())?;
            if is_fatal || !is_interactive {
                return Ok(ExitCode::FAILURE);
            }
        }
        Ok(ExitCode::SUCCESS)
    }

    fn execute(&mut self, text: &str, kind: Kind) -> Result<(), Stop> {
        let Self { arguments, connection, script, out } = self;
        match kind {
            Kind::CopyIn => {
                let rows = if arguments.command.is_some() {
                    connection.copy_in(text, io::stdin().lock())?
                } else {
                    connection.copy_in(text, script.copy_data())?
                };
                writeln!(out, "COPY {rows}")?;
            }
            Kind::CopyOut => _ = connection.copy_out(text, out)?,
            _ => {
                let mut rows = connection.query(text, &[])?;
                let columns = rows.columns().map(<[_]>::to_vec);
                if let Some(columns) = &columns {
                    let mut table = Table::new(columns, &mut *out);
                    while let Some(row) = rows.next_row()? {
                        let cells = (0..columns.len()).map(|index| row.text(index));
                        table.push(cells.collect::<Result<_, _>>()?)?;
                    }
                    table.finish()?;
                }
                let wrote =
                    |tag: &str| ["INSERT", "UPDATE", "DELETE"].iter().any(|c| tag.starts_with(c));
                if let Some(tag) = rows.command_tag().filter(|tag| columns.is_none() || wrote(tag))
                {
                    writeln!(out, "{tag}")?;
                }
            }
        }
        Ok(())
    }
}

/// The error, with a pointer into the statement after its first line.
fn describe(error: &plimsoll::Error, statement: &str) -> String {
    /// Characters shown on each side of the position.
    const SHOWN: usize = 60;
    let mut description = format!("{error:#}");
    if let Some(position) = error.position() {
        let offset = statement.char_indices().nth(position.saturating_sub(1));
        let (before, after) = statement.split_at(offset.map_or(statement.len(), |(at, _)| at));
        let number = before.matches('\n').count() + 1;
        let before = before.rsplit('\n').next().unwrap_or_default();
        let before = &before[before.char_indices().nth_back(SHOWN).map_or(0, |(at, _)| at)..];
        let after: String = after.chars().take_while(|&c| c != '\n').take(SHOWN).collect();
        let lead = format!("LINE {number}: {before}").replace('\t', " ");
        let pointer = format!("\n{lead}{after}\n{}^", " ".repeat(lead.width()));
        description.insert_str(error.message().len(), &pointer);
    }
    description
}
