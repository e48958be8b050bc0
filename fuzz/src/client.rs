//! Running statements to their end, whatever they turn out to be.

use plimsoll_base::{Result, SqlState};
use plimsoll_engine::{Reply, Script, Session};
use plimsoll_memory::Buffer;

/// Reads a reply, and returns its last value as it would be sent. A COPY gets `data`.
pub fn drain(session: &mut Session, reply: Reply, data: &[&[u8]]) -> Result<Vec<u8>> {
    let mut value = Buffer::new(session.account());
    match reply {
        Reply::Done(_) => return Ok(Vec::new()),
        Reply::Rows => {
            while let Some(row) = session.next_row()? {
                for index in 0..row.len() {
                    value.clear();
                    row.encode(index, &mut value)?;
                }
            }
        }
        Reply::CopyOut(_) => while session.copy_out()?.is_some() {},
        Reply::CopyIn(_) => data.iter().try_for_each(|piece| session.copy_in(piece))?,
    }
    session.finish()?;
    Ok(value.iter().take(4096).copied().collect())
}

pub fn run(session: &mut Session, sql: &str, data: &[&[u8]]) -> Result<()> {
    let mut script = Script::new(sql);
    while let Some(reply) = session.run(&mut script)? {
        drain(session, reply, data)?;
        while session.next_message().is_some() {}
    }
    Ok(())
}

/// Any error is a fair answer, unless it admits to a bug.
#[track_caller]
pub fn tolerate<T>(outcome: Result<T>) -> Option<T> {
    let is_bug = |state| [SqlState::INTERNAL_ERROR, SqlState::CRASH_SHUTDOWN].contains(&state);
    outcome.inspect_err(|error| assert!(!is_bug(error.state), "{error:?}")).ok()
}
