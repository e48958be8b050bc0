//! Repeating each row for each grouping set.

use plimsoll_base::Result;
use plimsoll_plan as plan;

use super::Runner;
use crate::frame::Register;
use crate::machine::Machine;

#[derive(Default)]
pub(super) struct Repeat {
    /// The set that comes next.
    next: usize,
    /// The input had no row at all.
    starved: bool,
}

impl Repeat {
    pub fn next(
        &mut self,
        node: &plan::Repeat,
        rows: &mut Runner,
        fresh: bool,
        m: &mut Machine,
    ) -> Result<bool> {
        if fresh || self.next == node.sets.len() && !self.starved {
            self.starved = !rows.next(&node.input, m)?;
            self.next = if self.starved && !fresh { node.sets.len() } else { 0 };
        }
        let is_due = |&at: &usize| !self.starved || node.sets[at].is_empty();
        let Some(at) = (self.next..node.sets.len()).find(is_due) else { return Ok(false) };
        self.next = at + 1;
        let frame = m.frame();
        if self.starved {
            frame.set_null(&node.carry);
        }
        frame.set_null(&node.copies);
        for &key in &node.sets[at] {
            frame.set(node.copies[key], frame.register(node.keys[key]));
        }
        frame.set(node.number, Register::Int(self.next as i64));
        frame.set(node.present, Register::boolean(!self.starved));
        Ok(true)
    }
}
