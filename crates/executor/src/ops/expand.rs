//! Set-returning functions.

use plimsoll_base::{Error, Result};
use plimsoll_plan::{SetCall, Slot};
use plimsoll_types::{Body, Call, Datum, RowSource, Type};
use smallvec::{SmallVec, smallvec};

use super::Input;
use crate::frame::{BufferId, Frame, Register};
use crate::machine::Machine;

pub(super) struct Expand {
    /// For each call, the rest of its rows for the current input row.
    sources: Vec<Option<Box<dyn RowSource>>>,
    returned: i64,
    buffer: BufferId,
}

impl Expand {
    pub fn new(frame: &mut Frame) -> Result<Self> {
        Ok(Self { sources: Vec::new(), returned: 0, buffer: frame.add_buffer()? })
    }

    pub fn next(
        &mut self,
        (input, rows): Input,
        calls: &[SetCall],
        ordinality: Option<Slot>,
        fresh: bool,
        m: &mut Machine,
    ) -> Result<bool> {
        if fresh {
            self.release();
        }
        while !self.advance(calls, m)? {
            self.release();
            if !rows.next(input, m)? {
                return Ok(false);
            }
            for call in calls {
                self.sources.push(open(call, m)?);
            }
        }
        self.returned += 1;
        if let Some(slot) = ordinality {
            m.frame().set(slot, Register::Int(self.returned));
        }
        Ok(true)
    }

    /// Takes a row from each source, and says whether any had one.
    fn advance(&mut self, calls: &[SetCall], m: &mut Machine) -> Result<bool> {
        let work = &mut *m.work;
        work.frame.buffer(self.buffer).clear();
        let mut any = false;
        for (source, node) in self.sources.iter_mut().zip(calls) {
            let types: SmallVec<[Type; 4]> = node.args.iter().map(|arg| arg.ty).collect();
            let call =
                Call { arena: &work.arena, context: m.context, arg_types: &types, result: node.ty };
            let mut row: SmallVec<[Datum; 4]> = smallvec![Datum::Null; node.columns.len()];
            if source.as_mut().map_or(Ok(false), |source| source.next_row(&call, &mut row))? {
                any = true;
                for (&slot, &value) in node.columns.iter().zip(&row) {
                    work.frame.put(self.buffer, slot, value)?;
                }
            } else {
                *source = None;
                work.frame.set_null(&node.columns);
            }
        }
        work.arena.reset();
        Ok(any)
    }

    pub fn release(&mut self) {
        self.sources.clear();
        self.returned = 0;
    }
}

fn open(node: &SetCall, m: &mut Machine) -> Result<Option<Box<dyn RowSource>>> {
    let Body::Rows(body) = node.function.body else {
        return Err(Error::internal(format!("{} does not return a set", node.function.name)));
    };
    let mut source = None;
    m.clear_scratch();
    m.apply(&node.args, node.ty, |call, args| {
        if !(node.function.strict && args.iter().any(|arg| arg.is_null())) {
            source = Some(body(call, args)?);
        }
        Ok(Datum::Null)
    })?;
    Ok(source)
}
