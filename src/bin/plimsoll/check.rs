//! `plimsoll check`: looks for damage.

use std::io::{self, Write};
use std::process::ExitCode;

use crate::{Failure, Location, drift};

pub fn run(location: &Location) -> Result<ExitCode, Failure> {
    let database = location.options().create(false).open(&location.directory)?;
    drift::follow(&database)?;
    let mut found = 0u64;
    database.check(|damage| {
        found += 1;
        // The exit status still tells, if nobody is reading.
        _ = writeln!(io::stdout(), "{damage}");
    })?;
    database.close()?;
    let directory = location.directory.display();
    if found > 0 {
        let problems = if found == 1 { "problem" } else { "problems" };
        return Err(Failure(format!("\"{directory}\" is damaged: {found} {problems} found")));
    }
    writeln!(io::stdout(), "no damage found in \"{directory}\"")?;
    Ok(ExitCode::SUCCESS)
}
