//! `plimsoll top`: the terminal, and the loop that redraws it.

mod frame;

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::Ordering;
use std::thread::sleep;
use std::time::{Duration, Instant};

use clap::Args;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::termios::{LocalModes, OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};

use crate::Result;
use crate::collect::Sampler;
use crate::sample::Interval;
use frame::{Frame, HISTORY};

const INTERVAL: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(200);
/// Columns and rows, where there is no terminal to ask.
const PLAIN_SIZE: (usize, usize) = (100, 40);

#[derive(Args)]
pub struct Top {
    /// The server, as a libpq URL or keywords [default: from the PG* variables]
    url: Option<String>,
}

/// The alternate screen, with keys read as they are pressed, until it is dropped.
struct Screen {
    keyboard: Option<Termios>,
}

impl Screen {
    fn enter() -> Result<Self> {
        let screen = Self { keyboard: tcgetattr(io::stdin()).ok() };
        if let Some(mut modes) = screen.keyboard.clone() {
            modes.local_modes -= LocalModes::ICANON | LocalModes::ECHO;
            // Suspended, we would leave the shell on our screen.
            modes.special_codes[rustix::termios::SpecialCodeIndex::VSUSP] = 0;
            tcsetattr(io::stdin(), OptionalActions::Now, &modes).map_err(io::Error::from)?;
        }
        write("\x1b[?1049h\x1b[?25l")?;
        Ok(screen)
    }

    fn draw(&self, frame: &Frame<'_>) -> Result<()> {
        let size =
            tcgetwinsize(io::stdout()).ok().filter(|size| size.ws_col > 0 && size.ws_row > 0);
        let (columns, rows) =
            size.map_or((80, 24), |size| (size.ws_col.into(), size.ws_row.into()));
        let colours = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        // The last column stays empty, since some terminals wrap on filling it.
        let lines = frame.lines(columns - 1, rows, colours);
        write(&format!("\x1b[H{}\x1b[J", lines.join("\x1b[K\r\n")))
    }

    /// Waits one poll's time, and says whether the user asked to leave.
    fn is_left(&self) -> bool {
        let stdin = io::stdin();
        if self.keyboard.is_none() {
            sleep(POLL);
            return false;
        }
        let timeout = Timespec { tv_sec: 0, tv_nsec: POLL.subsec_nanos().into() };
        let mut keys = [0; 16];
        poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&timeout)) == Ok(1)
            && rustix::io::read(&stdin, &mut keys).ok().is_none_or(|count| {
                matches!(keys[..count], [] | [0x1b])
                    || keys.iter().any(|key| b"qQ\x04".contains(key))
            })
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        _ = write("\x1b[?25h\x1b[?1049l");
        if let Some(modes) = &self.keyboard {
            _ = tcsetattr(io::stdin(), OptionalActions::Now, modes);
        }
    }
}

fn write(text: &str) -> Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// One interval, or none if `wait` says to leave.
fn interval(sampler: &mut Sampler, wait: &dyn Fn() -> bool) -> Result<Option<Interval>> {
    let began = Instant::now();
    while began.elapsed() < INTERVAL {
        sampler.poll()?;
        if wait() {
            return Ok(None);
        }
    }
    sampler.finish_interval(false).map(Some)
}

pub fn top(arguments: &Top) -> Result<()> {
    let target = crate::target(arguments.url.as_deref())?;
    let start = || Sampler::start(&target, None).map(Sampler::without_pool);
    let first = start()?;
    let (mut server, mut sampler) = (first.server.clone(), Ok(first));
    if let (false, Ok(sampler)) = (io::stdout().is_terminal(), &mut sampler) {
        let wait = || {
            sleep(POLL);
            false
        };
        let history = [interval(sampler, &wait)?, interval(sampler, &wait)?];
        let history: Vec<_> = history.into_iter().flatten().collect();
        let frame = Frame { server: &server, history: &history, trouble: None };
        return write(&(frame.lines(PLAIN_SIZE.0, PLAIN_SIZE.1, false).join("\n") + "\n"));
    }

    let (stop, screen) = (crate::stop_flag()?, Screen::enter()?);
    let wait = || screen.is_left() || stop.load(Ordering::Relaxed);
    let mut history = Vec::new();
    for round in 1_usize.. {
        let trouble = sampler.as_ref().err().map(|error: &crate::Error| error.0.as_str());
        screen.draw(&Frame { server: &server, history: &history, trouble })?;
        let Ok(live) = &mut sampler else {
            if (0..5).any(|_| wait()) {
                break;
            }
            sampler = start();
            continue;
        };
        match interval(live, &wait) {
            Ok(Some(interval)) => history.push(interval),
            Ok(None) => break,
            Err(lost) => {
                sampler = Err(lost);
                continue;
            }
        }
        history.drain(..history.len().saturating_sub(HISTORY));
        if round % 10 == 0 {
            // If this fails, so will the next poll.
            _ = live.describe();
        }
        server = live.server.clone();
    }
    Ok(())
}
