//! Turning literals into parameters, so that one plan serves every text of the same shape.
//!
//! A literal is lifted only where nothing about the plan depends on its value: in a statement on at
//! most one table, as an operand of something that varies anyway, or as a value that is stored or
//! returned. Whatever was matched with another expression (a sort or group key, a partial index)
//! is left alone.

use hashbrown::HashMap;
use plimsoll_base::Result;
use plimsoll_types::{Type, Volatility};

use crate::{
    Action, Assignment, Expr, LiftedLiteral, Op,
    logical::{Rel, Step},
    workspace::Workspace,
};

#[derive(Default)]
pub(crate) struct Lifted {
    pub literals: Vec<LiftedLiteral>,
    /// Where each stood in the text.
    pub positions: Vec<u32>,
    pub setup: Vec<Assignment>,
}

struct Lifter<'w, 'a> {
    work: &'w mut Workspace<'a>,
    candidates: HashMap<u32, LiftedLiteral>,
    lifted: Lifted,
}

pub(crate) fn lift(
    work: &mut Workspace<'_>,
    rel: &mut Rel,
    candidates: Option<HashMap<u32, LiftedLiteral>>,
) -> Result<Lifted> {
    let Some(candidates) = candidates.filter(|_| work.subqueries.is_empty() && is_chain(rel))
    else {
        return Ok(Lifted::default());
    };
    let mut lifter = Lifter { work, candidates, lifted: Lifted::default() };
    lifter.tree(rel, true)?;
    Ok(lifter.lifted)
}

fn is_chain(mut rel: &Rel) -> bool {
    while let Rel::Over(input, _) = rel {
        rel = input;
    }
    matches!(rel, Rel::Unit | Rel::Values { .. } | Rel::Table(_))
}

impl Lifter<'_, '_> {
    /// `unmatched` says that no step above has keys.
    fn tree(&mut self, rel: &mut Rel, unmatched: bool) -> Result<()> {
        let (input, step) = match rel {
            Rel::Over(input, step) => (input, step),
            Rel::Values { cells, .. } => return cells.iter_mut().try_for_each(|it| self.value(it)),
            _ => return Ok(()),
        };
        match &mut **step {
            Step::Filter(condition)
                if matches!(**input, Rel::Table(_)) && self.work.index_exprs.is_empty() =>
            {
                self.operands(condition)?;
            }
            Step::Project(assignments) if unmatched && is_plain(input) => {
                assignments.iter_mut().try_for_each(|it| self.value(&mut it.value))?;
            }
            Step::Modify { action: Action::Insert { values, on_conflict }, .. } => {
                let update = on_conflict.as_mut().and_then(|it| it.update.as_mut());
                let set = update.into_iter().flat_map(|it| &mut it.set).map(|it| &mut it.1);
                values.iter_mut().chain(set).try_for_each(|it| self.value(it))?;
            }
            Step::Modify { action: Action::Update { set, .. }, .. } => {
                set.iter_mut().try_for_each(|it| self.value(&mut it.1))?;
            }
            _ => {}
        }
        self.tree(input, unmatched && matches!(**step, Step::Limit { .. } | Step::Lock(_)))
    }

    fn value(&mut self, expr: &mut Expr) -> Result<()> {
        if !is_constant(expr) {
            return self.operands(expr);
        }
        let before = self.lifted.literals.len();
        if is_converted_literal(expr) {
            self.replace(expr);
        }
        if self.lifted.literals.len() > before && !expr.args.is_empty() {
            // Converted once per execution, so that it fails even if no row is found.
            let slot = self.work.assign(expr.take(), &mut self.lifted.setup)?;
            *expr = self.work.read(slot);
        }
        Ok(())
    }

    fn operands(&mut self, expr: &mut Expr) -> Result<()> {
        self.work.descend()?;
        match expr.op {
            _ if is_constant(expr) => Ok(()),
            Op::And | Op::Or | Op::Not | Op::Is(_) | Op::Relabel(_) => {
                expr.args.iter_mut().try_for_each(|arg| self.operands(arg))
            }
            Op::Call(..) | Op::Quantified { .. } => {
                expr.args.iter_mut().try_for_each(|arg| self.value(arg))
            }
            _ => Ok(()),
        }
    }

    fn replace(&mut self, expr: &mut Expr) {
        if expr.as_const().is_some()
            && let Some(literal) = self.candidates.remove(&expr.position)
            && literal.ty == expr.ty
            && literal.ty != Type::UNKNOWN
        {
            expr.op = Op::Param(self.lifted.literals.len() as u32);
            self.lifted.literals.push(literal);
            self.lifted.positions.push(expr.position);
        }
        expr.args.iter_mut().for_each(|arg| self.replace(arg));
    }
}

/// Whether these are a table's rows, neither sorted nor grouped.
fn is_plain(rel: &Rel) -> bool {
    match rel {
        Rel::Over(input, step) => matches!(**step, Step::Filter(_)) && is_plain(input),
        _ => true,
    }
}

fn is_constant(expr: &Expr) -> bool {
    expr.volatility() == Volatility::Immutable && !expr.reads(|_| true)
}

fn is_converted_literal(expr: &Expr) -> bool {
    match expr.op {
        Op::Const(_) => true,
        Op::Array => expr.args.iter().all(is_converted_literal),
        _ => expr.is_cast().is_some() && is_converted_literal(&expr.args[0]),
    }
}
