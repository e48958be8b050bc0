//! What the shell shares with the threads that hear Ctrl-C and draw progress.
//!
//! The progress line is on standard error, and is erased before anything else is written there or
//! to the same terminal.

use std::fmt::Display;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::sync::Arc;
use std::thread;

use plimsoll::CancelHandle;
use plimsoll_base::clock::{self, Duration, Instant};
use plimsoll_base::sync::{self, AtomicBool, AtomicU64, Mutex, Ordering::Relaxed};
use plimsoll_memory::KB;
use rustix::fs::{FileType, fstat};
use signal_hook::consts::SIGINT;
use signal_hook::iterator::Signals;

use super::stop::{Result, Stop};
use crate::Failure;

/// What a program that SIGINT had ended would exit with.
pub const INTERRUPTED: u8 = 130;
/// Progress shows once nothing has been printed for this long.
const SILENCE: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(100);
/// How long an interrupted script has to close the database. It may be stuck on a pipe.
const GRACE: Duration = Duration::from_secs(3);
const ERASE: &str = "\r\x1b[K";

#[derive(Default)]
pub struct Screen {
    is_interactive: bool,
    stdout_is_terminal: bool,
    is_interrupted: AtomicBool,
    /// Standard output is a pipe that has been closed.
    is_unread: AtomicBool,
    /// Held while cancelling, so that an interrupt that has been forgotten hits nothing.
    cancel: Mutex<Option<CancelHandle>>,
    rows: AtomicU64,
    bytes: AtomicU64,
    line: Mutex<Line>,
}

#[derive(Default)]
struct Line {
    work: Option<Work>,
    is_shown: bool,
    /// The cursor is after the start of a line of output.
    is_taken: bool,
}

struct Work {
    started: Instant,
    last_output: Instant,
    activity: &'static str,
    total_bytes: u64,
}

/// Standard output, unbuffered.
pub struct Stdout(Arc<Screen>);

impl Line {
    fn erase(&mut self) {
        if std::mem::take(&mut self.is_shown) {
            _ = io::stderr().write_all(ERASE.as_bytes());
        }
    }
}

impl Screen {
    pub fn start(is_interactive: bool) -> Result<Arc<Self>, Failure> {
        let stdout_is_terminal = io::stdout().is_terminal();
        let screen = Arc::new(Self { is_interactive, stdout_is_terminal, ..Self::default() });
        let (mut signals, hearer) = (Signals::new([SIGINT])?, screen.clone());
        sync::spawn("signals", 64 * KB, move || {
            signals.forever().for_each(|_| hearer.interrupt())
        })?;

        // At the end of a pipe there may be a pager, which has the terminal to itself.
        let is_piped = fstat(io::stdout())
            .is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode) == FileType::Fifo);
        let can_erase = std::env::var_os("TERM").is_some_and(|term| term != "dumb");
        if io::stderr().is_terminal() && can_erase && !is_piped {
            let drawer = screen.clone();
            sync::spawn("progress", 64 * KB, move || {
                loop {
                    thread::sleep(TICK);
                    drawer.draw();
                }
            })?;
        }
        Ok(screen)
    }

    pub fn is_interactive(&self) -> bool {
        self.is_interactive
    }

    pub fn is_unread(&self) -> bool {
        self.is_unread.load(Relaxed)
    }

    pub fn stdout(self: &Arc<Self>) -> Stdout {
        Stdout(self.clone())
    }

    /// Writes a line to standard error. If nobody reads that, the exit status still tells.
    pub fn say(&self, text: impl Display) {
        let mut line = self.line.lock();
        line.erase();
        _ = io::stderr().write_all(format!("{text}\n").as_bytes());
    }

    /// Says whose statements Ctrl-C cancels.
    pub fn watch(&self, handle: CancelHandle) {
        *self.cancel.lock() = Some(handle);
    }

    /// Fails after Ctrl-C. The shell's own long loops call it.
    pub fn check(&self) -> Result {
        if self.is_interrupted.load(Relaxed) { Err(Stop::Cancelled) } else { Ok(()) }
    }

    pub fn forget_interrupt(&self) {
        let _not_cancelling = self.cancel.lock();
        self.is_interrupted.store(false, Relaxed);
    }

    /// Cancels again and again, because a request that comes just before a statement is lost.
    fn interrupt(&self) {
        self.is_interrupted.store(true, Relaxed);
        let give_up = clock::now() + GRACE;
        while self.is_interactive || clock::now() < give_up {
            match &*self.cancel.lock() {
                _ if self.check().is_ok() => return,
                handle => handle.iter().for_each(CancelHandle::cancel),
            }
            thread::sleep(TICK / 10);
        }
        // The database recovers when it is next opened.
        std::process::exit(INTERRUPTED.into());
    }

    pub fn begin_work(&self) {
        let (started, activity) = (clock::now(), "Running");
        self.line.lock().work =
            Some(Work { started, last_output: started, activity, total_bytes: 0 });
        self.rows.store(0, Relaxed);
    }

    /// Says what the work is now doing, on how many bytes if that is known.
    pub fn begin_phase(&self, activity: &'static str, total_bytes: u64) {
        if let Some(work) = &mut self.line.lock().work {
            (work.activity, work.total_bytes) = (activity, total_bytes);
        }
        self.rows.store(0, Relaxed);
        self.bytes.store(0, Relaxed);
    }

    pub fn reach_row(&self, rows: u64) {
        self.rows.store(rows, Relaxed);
    }

    pub fn reach_byte(&self, bytes: u64) {
        self.bytes.store(bytes, Relaxed);
    }

    pub fn end_work(&self) {
        let mut line = self.line.lock();
        line.work = None;
        line.erase();
    }

    fn draw(&self) {
        let (mut line, now) = (self.line.lock(), clock::now());
        let Some(work) = line.work.as_ref().filter(|work| now >= work.last_output + SILENCE) else {
            return;
        };
        let mut text = format!("{ERASE}{} for {} s", work.activity, (now - work.started).as_secs());
        if let Some(percent) = (self.bytes.load(Relaxed) * 100).checked_div(work.total_bytes) {
            text += &format!(", {}%", percent.min(100));
        }
        if let rows @ 2.. = self.rows.load(Relaxed) {
            text += &format!(", {rows} rows");
        }
        if !line.is_taken {
            line.is_shown = true;
            _ = io::stderr().write_all((text + ". Ctrl-C cancels. ").as_bytes());
        }
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let screen = &self.0;
        let mut line = screen.stdout_is_terminal.then(|| screen.line.lock());
        if let Some(line) = &mut line {
            line.erase();
            line.is_taken = !bytes.ends_with(b"\n");
            line.work.iter_mut().for_each(|work| work.last_output = clock::now());
        }
        let mut out = io::stdout().lock();
        let written = out.write_all(bytes).and_then(|()| out.flush());
        if written.as_ref().is_err_and(|cause| cause.kind() == ErrorKind::BrokenPipe) {
            screen.is_unread.store(true, Relaxed);
        }
        written.map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
