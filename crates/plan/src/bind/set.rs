//! UNION, INTERSECT and EXCEPT.

use plimsoll_base::{Error, Result};
use plimsoll_syntax::ast::{self, QueryBody, SetOperator};

use super::{
    Binder, Output, Query,
    call::require_equality,
    coerce::{common_type, common_typmod},
    syntax_error,
};
use crate::{
    Expr, Slot,
    logical::{Rel, Set, SetKind, Step},
    walk::NOWHERE,
};

impl Binder<'_> {
    /// Binds one side, leaving its literals without types.
    pub(super) fn branch(&mut self, query: &ast::Query<'_>) -> Result<Query> {
        self.nested(|this| {
            this.level().keeps_untyped = true;
            this.query(query)
        })
    }

    /// Binds the body of `query`. A chain leans left, and is followed by a loop.
    #[inline(never)]
    pub(super) fn set_operation(&mut self, mut query: &ast::Query<'_>) -> Result<Query> {
        let mut chain = Vec::new();
        while let QueryBody::SetOperation { operator, all, left, right } = query.body {
            self.work.spend(4 * size_of::<Set>())?;
            chain.push((operator, all, right));
            query = left;
            if !is_bare(left) {
                break;
            }
        }
        let mut result = self.branch(query)?;
        // Whether `result` is the concatenation of branches, with its duplicates still in it.
        let mut pending_distinct = false;
        for (operator, all, right) in chain.into_iter().rev() {
            let right = self.branch(right)?;
            let union = operator == SetOperator::Union;
            if pending_distinct && (all || !union) {
                result = without_duplicates(result);
            }
            let grew;
            (result, grew) = self.combine(operator, all, result, right)?;
            pending_distinct = union && !all;
            self.count_range_items(usize::from(grew))?;
        }
        Ok(if pending_distinct { without_duplicates(result) } else { result })
    }

    /// Also says whether the tree got deeper. A UNION keeps its duplicates for now.
    fn combine(
        &mut self,
        operator: SetOperator,
        all: bool,
        left: Query,
        right: Query,
    ) -> Result<(Query, bool)> {
        let (name, kind) = match operator {
            SetOperator::Union => ("UNION", SetKind::Append),
            SetOperator::Intersect => ("INTERSECT", SetKind::Compare { except: false, all }),
            SetOperator::Except => ("EXCEPT", SetKind::Compare { except: true, all }),
        };
        let columns = self.common_columns(name, &left, &right, !all || kind != SetKind::Append)?;
        let slots: Vec<_> = columns.iter().map(|output| output.column.slot).collect();
        let (left, right) =
            (self.conform(left, &columns, name)?, self.conform(right, &columns, name)?);
        let (branches, grew) = match left {
            (Rel::Set(mut set), own)
                if kind == SetKind::Append && set.kind == kind && set.columns == own =>
            {
                set.branches.push(right);
                (set.branches, false)
            }
            left => (vec![left, right], true),
        };
        Ok((Query::new(Rel::Set(Box::new(Set { kind, branches, columns: slots })), columns), grew))
    }

    /// New slots for the result of two queries.
    pub(super) fn common_columns(
        &mut self,
        name: &str,
        left: &Query,
        right: &Query,
        compared: bool,
    ) -> Result<Vec<Output>> {
        if left.columns.len() != right.columns.len() {
            let at = right.columns.first().map_or(NOWHERE, |output| output.position);
            return Err(syntax_error(
                format!("each {name} query must have the same number of columns"),
                at,
            ));
        }
        let mut columns = Vec::new();
        for (a, b) in left.columns.iter().zip(&right.columns) {
            let pair = [a.read(), b.read()];
            let ty = common_type(name, &pair)?;
            if compared {
                require_equality(ty, a.position)?;
            }
            let typmod = match pair.iter().all(|it| it.ty == ty) {
                true => common_typmod(&pair),
                false => Default::default(),
            };
            let output = Output::new(a.column.name.clone(), self.work.new_slot(ty)?, ty, typmod);
            self.work.note_values(output.column.slot, &pair)?;
            columns.push(Output { position: a.position, ..output });
        }
        Ok(columns)
    }

    /// Converts a branch's columns to the types of `columns`.
    pub(super) fn conform(
        &mut self,
        query: Query,
        columns: &[Output],
        name: &str,
    ) -> Result<(Rel, Vec<Slot>)> {
        let (mut assignments, mut slots) = (Vec::new(), Vec::new());
        for (output, wanted) in query.columns.iter().zip(columns) {
            let value: Expr = self.share_type(output.read(), wanted.column.ty, name)?;
            slots.push(match value.as_slot() {
                Some(slot) => slot,
                None => self.work.assign(value, &mut assignments)?,
            });
        }
        if slots.is_empty() {
            return Err(Error::unsupported(format_args!("{name} of queries without columns")));
        }
        Ok((query.rel.project(assignments), slots))
    }
}

/// Whether a query is only its body.
pub(super) fn is_bare(query: &ast::Query<'_>) -> bool {
    query.with.is_none()
        && query.order_by.is_empty()
        && query.limit.is_none()
        && query.offset.is_none()
        && query.locking.is_empty()
}

fn without_duplicates(query: Query) -> Query {
    let keys = query.slots();
    Query::new(query.rel.then(Step::Aggregate { keys, calls: Vec::new() }), query.columns)
}
