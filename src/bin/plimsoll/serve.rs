//! `plimsoll serve`: runs the server until a signal comes, or the database stops.

use std::io::{self, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::process::ExitCode;
use std::sync::Arc;
use std::thread;

use clap::Args;
use plimsoll_base::sync::{AtomicBool, Ordering};
use plimsoll_base::vfs::OsVfs;
use plimsoll_engine::{Engine, Options};
use plimsoll_memory::ByteSize;
use plimsoll_server::Server;
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::drift::Drift;
use crate::{Failure, Location, overhead};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    location: Location,
    /// The port to listen on, or 0 for any that is free
    #[arg(long, default_value_t = 5432, value_name = "N")]
    port: u16,
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1", value_name = "ADDR", value_parser = address)]
    listen: IpAddr,
    /// Let anybody on this machine connect without a password
    #[arg(long)]
    trust: bool,
}

fn address(text: &str) -> Result<IpAddr, std::net::AddrParseError> {
    if text == "localhost" { Ok(Ipv4Addr::LOCALHOST.into()) } else { text.parse() }
}

pub fn run(arguments: &Arguments) -> Result<ExitCode, Failure> {
    let Arguments { location, port, listen, trust } = arguments;
    if !trust {
        return Err(Failure(
            "passwords are not supported, so serve needs --trust, which lets anybody on this \
             machine connect"
                .into(),
        ));
    }
    if !listen.is_loopback() {
        return Err(Failure(format!(
            "--trust is only for a loopback address, and {listen} is not"
        )));
    }
    let stopping = Arc::new(AtomicBool::new(false));
    for signal in [SIGTERM, SIGINT] {
        signal_hook::flag::register(signal, stopping.clone())?;
    }

    let overhead = overhead();
    let options =
        Options { overhead, is_server: true, settings: location.settings(), ..Options::default() };
    let engine = Engine::open(Arc::new(OsVfs), &location.directory, &options)?;
    let mut drift = Drift::new(engine.budget(), overhead)?;
    let server = Server::start(engine.clone(), SocketAddr::new(*listen, *port))?;
    let limit = ByteSize(engine.budget().limit());
    // A server whose output nobody reads still serves.
    _ = writeln!(io::stdout(), "listening on {} with a memory limit of {limit}", server.address());

    while !stopping.load(Ordering::Relaxed) && engine.health().check().is_ok() {
        thread::sleep(drift.correct());
    }
    let stopped = server.stop();
    engine.health().check().and(stopped)?;
    Ok(ExitCode::SUCCESS)
}
