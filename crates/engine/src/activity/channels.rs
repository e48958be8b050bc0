//! The functions that go with LISTEN and NOTIFY.

use plimsoll_base::Result;
use plimsoll_memory::Charge;
use plimsoll_types::{Call, Datum, Function, RowSource, Type};

use crate::Backend;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::scalar("pg_notify", &[Type::TEXT, Type::TEXT], Type::VOID, notify)
        .volatile()
        .lenient(),
    Function::rows("pg_listening_channels", &[], Type::TEXT, listening_channels).stable(),
    Function::scalar("pg_notification_queue_usage", &[], Type::FLOAT8, queue_usage).volatile(),
];

/// NULL counts as the empty string.
fn notify<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    Backend::of(call)?.txn().notifier().notify(args[0].str(), args[1].str())?;
    Ok(Datum::VOID)
}

fn queue_usage<'a>(call: &Call<'a>, _: &[Datum<'a>]) -> Result<Datum<'a>> {
    Ok(Backend::of(call)?.txn().notifier().queue().usage().into())
}

struct Channels {
    names: std::vec::IntoIter<String>,
    _charge: Charge,
}

fn listening_channels<'a>(call: &Call<'a>, _: &[Datum<'a>]) -> Result<Box<dyn RowSource>> {
    let (names, charge) = Backend::of(call)?.txn().notifier().channels()?;
    Ok(Box::new(Channels { names: names.into_iter(), _charge: charge }))
}

impl RowSource for Channels {
    fn next_row<'a>(&mut self, call: &Call<'a>, row: &mut [Datum<'a>]) -> Result<bool> {
        let Some(name) = self.names.next() else { return Ok(false) };
        row[0] = call.text(&name)?;
        Ok(true)
    }
}
