//! Queries inside expressions.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_memory::{Buffer, ChargedVec};
use plimsoll_plan::{Expr, Slot, Subquery, SubqueryId, SubqueryKind};
use plimsoll_spill::{KeySet, Spool};
use plimsoll_types::key::Order;
use plimsoll_types::{Datum, array};

use crate::eval::Verdict;
use crate::frame::{BufferId, Frame, KEPT, Register, SCRATCH};
use crate::machine::Machine;
use crate::ops::{Builder, Runner};

/// What a subquery that is not correlated has found so far.
enum Kept {
    Nothing,
    Value(Register),
    /// The only row, which is in the subquery's columns.
    Row,
    Rows(Box<Spool>),
    Keys {
        keys: Box<KeySet>,
        has_null: bool,
        empty: bool,
    },
}

pub(crate) struct SubqueryState {
    pub runner: Runner,
    buffer: BufferId,
    bytes: Buffer,
    kept: Kept,
}

impl Machine<'_> {
    pub fn subquery(&mut self, id: SubqueryId, args: &[Expr]) -> Result<Register> {
        let subquery = &self.program.subqueries[id.0 as usize];
        for (&slot, arg) in subquery.inputs.iter().zip(args) {
            let value = self.compute(arg)?;
            self.frame().set(slot, value);
        }
        let state = self.work.subqueries[id.0 as usize].take();
        let mut state = state.ok_or_else(|| Error::internal("a subquery contains itself"))?;
        let mark = self.frame().buffer(SCRATCH).len();
        let floor = std::mem::replace(&mut self.work.floor, mark);
        let value = state.evaluate(subquery, self);
        self.work.floor = floor;
        self.work.subqueries[id.0 as usize] = Some(state);
        // The next evaluation overwrites the subquery's buffer, and may come before this is used.
        if subquery.correlated { self.frame().copy(SCRATCH, value?) } else { value }
    }
}

impl SubqueryState {
    pub fn new(subquery: &Subquery, builder: &mut Builder, frame: &mut Frame) -> Result<Self> {
        Ok(Self {
            runner: builder.build(&subquery.node, frame)?,
            buffer: frame.add_buffer()?,
            bytes: Buffer::new(frame.account()),
            kept: Kept::Nothing,
        })
    }

    pub fn release(&mut self) {
        self.runner.release();
        self.bytes.reset(KEPT);
        self.kept = Kept::Nothing;
    }

    fn evaluate(&mut self, subquery: &Subquery, m: &mut Machine) -> Result<Register> {
        if subquery.correlated || matches!(self.kept, Kept::Nothing) {
            self.kept = Kept::Nothing;
            self.runner.restart();
        }
        if let Kept::Value(value) = self.kept {
            return Ok(value);
        }
        let value = match &subquery.kind {
            SubqueryKind::Scalar => {
                self.only_row(subquery, m)?;
                m.frame().register(subquery.columns[0])
            }
            SubqueryKind::Exists => Register::boolean(self.runner.next(&subquery.node, m)?),
            SubqueryKind::Array => self.array(subquery, m)?,
            SubqueryKind::Row(value) => {
                if !matches!(self.kept, Kept::Row) {
                    self.only_row(subquery, m)?;
                    self.kept = Kept::Row;
                }
                return m.compute(value);
            }
            SubqueryKind::Any { hashable: Some((probe, key)), .. } if !subquery.correlated => {
                return self.look_up(subquery, probe, key, m);
            }
            SubqueryKind::Any { test, .. } => return self.quantify(subquery, test, true, m),
            SubqueryKind::All { test } => return self.quantify(subquery, test, false, m),
        };
        if !subquery.correlated {
            self.runner.release();
        }
        self.kept = Kept::Value(value);
        Ok(value)
    }

    /// Leaves the only row in the subquery's columns, or NULLs.
    fn only_row(&mut self, subquery: &Subquery, m: &mut Machine) -> Result<()> {
        if !self.runner.next(&subquery.node, m)? {
            m.frame().set_null(&subquery.columns);
            return Ok(());
        }
        m.frame().save(&subquery.columns, &mut self.bytes)?;
        if self.runner.next(&subquery.node, m)? {
            let message = "more than one row returned by a subquery used as an expression";
            return Err(Error::new(SqlState::CARDINALITY_VIOLATION, message));
        }
        m.frame().restore(self.buffer, &subquery.columns, &self.bytes)
    }

    fn array(&mut self, subquery: &Subquery, m: &mut Machine) -> Result<Register> {
        let column: Slot = subquery.columns[0];
        let ty = m.program.slots[column.index()];
        self.bytes.clear();
        while self.runner.next(&subquery.node, m)? {
            m.frame().append(&[column], &mut self.bytes)?;
        }
        let mut values = ChargedVec::<Datum>::new(m.account());
        let mut rows = plimsoll_base::codec::Reader::new(&self.bytes);
        while !rows.is_empty() {
            values.push(crate::codec::read(&mut rows)?)?;
        }
        let work = &mut *m.work;
        let array = match ty.element().filter(|_| ty.is_array()) {
            Some(_) if values.contains(&Datum::Null) => {
                let state = SqlState::NULL_VALUE_NOT_ALLOWED;
                return Err(Error::new(state, "cannot accumulate null arrays"));
            }
            Some(element) => array::stack(&work.arena, element, &values)?,
            None => array::build(&work.arena, ty, values.iter().copied())?,
        };
        work.frame.buffer(self.buffer).clear();
        let register = work.frame.store(self.buffer, array);
        work.arena.reset();
        register
    }

    fn quantify(
        &mut self,
        subquery: &Subquery,
        test: &Expr,
        any: bool,
        m: &mut Machine,
    ) -> Result<Register> {
        if !subquery.correlated && matches!(self.kept, Kept::Nothing) {
            let mut rows = Box::new(m.spool());
            while self.runner.next(&subquery.node, m)? {
                rows.push(m.frame().save(&subquery.columns, &mut self.bytes)?)?;
            }
            self.kept = Kept::Rows(rows);
        }
        let mut verdict = Verdict::new(any);
        let mut cursor = Default::default();
        loop {
            if let Kept::Rows(rows) = &mut self.kept {
                m.waiter.poll()?;
                let Some(row) = rows.read(&mut cursor)? else { break };
                m.frame().restore(self.buffer, &subquery.columns, row)?;
            } else if !self.runner.next(&subquery.node, m)? {
                break;
            }
            m.clear_scratch();
            if verdict.decided_by(m.compute(test)?.truth()) {
                break;
            }
        }
        Ok(verdict.register())
    }

    fn look_up(
        &mut self,
        subquery: &Subquery,
        probe: &Expr,
        key: &Expr,
        m: &mut Machine,
    ) -> Result<Register> {
        loop {
            if let Kept::Keys { keys, has_null, empty } = &mut self.kept {
                self.bytes.clear();
                return Ok(if *empty {
                    Register::boolean(false)
                } else if !m.push_key(probe, Order::ASC, &mut self.bytes)? {
                    Register::Null
                } else {
                    let found = keys.contains(&self.bytes)?;
                    if found || !*has_null { Register::boolean(found) } else { Register::Null }
                });
            }
            let (mut keys, mut has_null, mut empty) = (Box::new(m.key_set()), false, true);
            while self.runner.next(&subquery.node, m)? {
                empty = false;
                self.bytes.clear();
                if m.push_key(key, Order::ASC, &mut self.bytes)? {
                    keys.add(&self.bytes)?;
                } else {
                    has_null = true;
                }
            }
            self.kept = Kept::Keys { keys, has_null, empty };
        }
    }
}
