//! `plimsoll shell`: runs SQL through the embedded API, and prints results as psql does.
//!
//! A script stops at its first error. At a terminal the shell goes on, and Ctrl-C cancels.

mod allowance;
mod arguments;
mod commands;
mod complete;
mod copy;
mod describe;
mod editor;
mod import;
mod output;
mod screen;
mod script;
mod stop;

use std::cell::RefCell;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::rc::Rc;
use std::sync::Arc;

use clap::Args;
use plimsoll::{Connection, Database, ToValue};
use plimsoll_base::clock;
use plimsoll_memory::{KB, MB};

use crate::{Failure, Location, drift, overhead};
use allowance::Allowance;
use editor::Editor;
use output::{Caption, Format, Style};
use screen::{INTERRUPTED, Screen, Stdout};
use script::{Input, Item, Kind, Script};
use stop::{Result, Stop};

/// For the shell's buffers of fixed size: a batch of rows, the history, a chunk of a file.
const BUFFERS: usize = 3 * MB / 2;
/// How deep `\i` may nest.
const MAX_DEPTH: usize = 32;
/// What a program that SIGPIPE had ended would exit with.
const NOBODY_READS: u8 = 141;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    location: Location,
    /// Run this SQL or backslash command, instead of what comes on standard input; may be repeated
    #[arg(short, long, value_name = "SQL", allow_hyphen_values = true)]
    command: Vec<String>,
    /// Run the SQL in this file, instead of what comes on standard input
    #[arg(short, long, conflicts_with = "command")]
    file: Option<PathBuf>,
    /// How to print results
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

/// The session, which the line editor also asks for names to complete.
struct Session {
    connection: Connection,
    database: String,
}

/// Where statements come from.
#[derive(Clone, Copy, PartialEq)]
enum Origin<'a> {
    Terminal,
    Stdin,
    /// An argument, whose COPY takes its data from standard input.
    Command,
    File(&'a Path),
}

struct Shell {
    database: Database,
    session: Rc<RefCell<Session>>,
    screen: Arc<Screen>,
    out: BufWriter<Stdout>,
    style: Style,
    is_timing: bool,
    stops_on_error: bool,
    /// A script has gone on after an error.
    has_erred: bool,
    /// While there is one, only `\unrestrict` with this key is obeyed.
    restriction: Option<String>,
    /// For a `\g` with nothing before it.
    previous: Option<Item>,
    depth: usize,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode, Failure> {
    // Before a database is made for nothing.
    let file = arguments.file.as_deref().map(|path| Ok((path, open(path)?))).transpose();
    let file = file.map_err(|stop: Stop| Failure(stop.to_string()))?;
    let is_interactive =
        file.is_none() && arguments.command.is_empty() && io::stdin().is_terminal();

    let location = &arguments.location;
    let database = location.options().reserve(overhead() + BUFFERS).open(&location.directory)?;
    drift::follow(&database)?;
    let screen = Screen::start(is_interactive)?;
    let mut shell = Shell {
        session: Rc::new(RefCell::new(Session::open(&database, "postgres", &screen)?)),
        database,
        out: BufWriter::with_capacity(32 * KB, screen.stdout()),
        screen,
        style: Style { format: arguments.format, ..Style::default() },
        is_timing: false,
        stops_on_error: true,
        has_erred: false,
        restriction: None,
        previous: None,
        depth: 0,
    };
    let outcome = match file {
        Some((path, file)) => shell.run(&mut BufReader::new(file), Origin::File(path)),
        None if is_interactive => shell.converse(),
        None if arguments.command.is_empty() => shell.run(&mut io::stdin().lock(), Origin::Stdin),
        None => (arguments.command.iter())
            .try_for_each(|sql| shell.run(&mut sql.as_bytes(), Origin::Command)),
    };
    shell.close(outcome)
}

fn open(path: &Path) -> Result<File> {
    File::open(path).map_err(|cause| Stop::file("open", path, &cause))
}

impl Session {
    fn open(database: &Database, name: &str, screen: &Arc<Screen>) -> plimsoll::Result<Self> {
        let mut connection = database.connect_to(name)?;
        let (notices, notifications) = (screen.clone(), screen.clone());
        connection.on_notice(move |it| notices.say(format_args!("{}:  {it:#}", it.severity())));
        connection.on_notification(move |it| {
            let (channel, payload) = (it.channel, it.payload);
            notifications
                .say(format_args!("Notification \"{channel}\" with payload \"{payload}\"."));
        });
        screen.watch(connection.cancel_handle());
        Ok(Self { connection, database: name.to_owned() })
    }
}

impl Shell {
    fn converse(&mut self) -> Result {
        let mut editor = Editor::new(self.session.clone(), &self.screen)?;
        let limit = "SHOW memory_limit";
        let limit: String =
            self.session.borrow_mut().connection.query_one(limit, &[], |it| it.get(0))?;
        let version = env!("CARGO_PKG_VERSION");
        self.screen.say(format_args!(
            "plimsoll {version}, within {limit}. End SQL with a semicolon; \\? lists commands, \\q quits."
        ));
        self.run(&mut editor, Origin::Terminal)
    }

    fn close(self, outcome: Result) -> Result<ExitCode, Failure> {
        let Self { database, session, screen, has_erred, .. } = self;
        if matches!(outcome, Ok(()) | Err(Stop::Quit))
            && session.borrow().connection.is_in_transaction()
        {
            screen.say("WARNING:  the open transaction was rolled back");
        }
        drop(session);
        database.close()?;
        Ok(match outcome {
            _ if screen.is_unread() => ExitCode::from(NOBODY_READS),
            Ok(()) | Err(Stop::Quit) if !has_erred => ExitCode::SUCCESS,
            _ if screen.check().is_err() => ExitCode::from(INTERRUPTED),
            Ok(()) | Err(Stop::Quit | Stop::Reported | Stop::Fatal) => ExitCode::FAILURE,
            Err(stop) => return Err(Failure(stop.to_string())),
        })
    }

    /// Runs everything in `input`. An error that it returns has been reported, unless it is about
    /// the output.
    fn run(&mut self, input: &mut dyn Input, origin: Origin<'_>) -> Result {
        let mut script = Script::new(input, Allowance::new(&self.database));
        loop {
            if origin == Origin::Terminal && self.screen.check().is_err() {
                script.discard_line();
            }
            let (outcome, line, is_unreadable) = match script.next_item() {
                Ok(None) => return Ok(()),
                Ok(Some(item)) => {
                    let line = item.line;
                    (self.perform(item, &mut script, origin), line, false)
                }
                Err(Stop::Cancelled) if origin == Origin::Terminal => continue,
                Err(stop) => (Err(stop), script.line_number(), true),
            };
            let Err(stop) = outcome else { continue };
            match self.report(stop, origin, line) {
                Stop::Reported if origin == Origin::Terminal && !is_unreadable => {}
                Stop::Reported
                    if !self.stops_on_error && !is_unreadable && self.screen.check().is_ok() =>
                {
                    self.has_erred |= !self.screen.is_interactive();
                }
                stop => return Err(stop),
            }
        }
    }

    fn report(&self, stop: Stop, origin: Origin<'_>, line: usize) -> Stop {
        let next = match &stop {
            _ if self.screen.is_unread() => return Stop::Fatal,
            Stop::Quit | Stop::Reported | Stop::Fatal | Stop::Output(_) => return stop,
            Stop::Sql { error, .. } if error.is_fatal() => Stop::Fatal,
            _ => Stop::Reported,
        };
        match origin {
            Origin::File(path) => {
                self.screen.say(format_args!("{}:{line}: ERROR:  {stop}", path.display()));
            }
            Origin::Stdin => self.screen.say(format_args!("<stdin>:{line}: ERROR:  {stop}")),
            _ => self.screen.say(format_args!("ERROR:  {stop}")),
        }
        next
    }

    fn perform(&mut self, item: Item, script: &mut Script<'_>, origin: Origin<'_>) -> Result {
        self.screen.check()?;
        let outcome = match item.kind {
            Kind::Meta => self.command(&item.text, script, origin),
            _ => self.statement(item, script, origin),
        };
        self.out.flush()?;
        outcome
    }

    fn statement(&mut self, item: Item, script: &mut Script<'_>, origin: Origin<'_>) -> Result {
        let outcome = self.timed(|shell| match item.kind {
            Kind::CopyIn => shell.copy_inline(&item.text, script, origin),
            Kind::CopyOut => shell.copy_to_stdout(&item.text),
            _ => shell.show(&item.text, &[], Caption::default()).map(drop),
        });
        let outcome = outcome.map_err(|stop| stop.pointing_into(&item.text));
        self.previous = Some(item).filter(|item| item.text.len() <= 16 * KB);
        outcome
    }

    /// Does work that may be long: with progress meanwhile, and its time afterwards.
    fn timed(&mut self, work: impl FnOnce(&mut Self) -> Result) -> Result {
        let start = clock::now();
        self.screen.begin_work();
        let outcome = work(self);
        self.screen.end_work();
        if self.is_timing && outcome.is_ok() {
            let millis = (clock::now() - start).as_secs_f64() * 1000.0;
            self.remark(format_args!("Time: {millis:.3} ms"))?;
        }
        outcome
    }

    /// Runs a statement and prints its result. Returns how many rows that had.
    fn show(&mut self, sql: &str, params: &[&dyn ToValue], caption: Caption<'_>) -> Result<u64> {
        let session = self.session.clone();
        let connection = &mut session.borrow_mut().connection;
        let mut rows = connection.query(sql, params)?;
        let count = output::print(&mut rows, &self.style, caption, &mut self.out, &self.screen)?;
        let writes = ["INSERT", "UPDATE", "DELETE", "MERGE"];
        let wrote = |tag: &str| writes.iter().any(|command| tag.starts_with(command));
        if let Some(tag) = rows.command_tag().filter(|tag| rows.columns().is_none() || wrote(tag)) {
            self.remark(tag)?;
        }
        Ok(count)
    }

    /// Prints what is not a result. It stays out of output that a program will read.
    fn remark(&mut self, text: impl Display) -> Result {
        if self.style.format == Format::Aligned {
            return Ok(writeln!(self.out, "{text}")?);
        }
        self.out.flush()?;
        self.screen.say(text);
        Ok(())
    }

    fn include(&mut self, path: &Path) -> Result {
        if self.depth == MAX_DEPTH {
            return Err(Stop::Refused(format!("files are included more than {MAX_DEPTH} deep")));
        }
        let mut input = BufReader::new(open(path)?);
        self.depth += 1;
        let outcome = self.run(&mut input, Origin::File(path));
        self.depth -= 1;
        outcome
    }
}
