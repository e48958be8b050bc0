//! Queries inside expressions.
//!
//! Each is closed: what it reads from outside becomes an argument, so rewriting the expression
//! around it never has to look inside.

use plimsoll_base::Result;
use plimsoll_syntax::ast::{self, ExprKind as K};
use plimsoll_types::Type;

use super::{Binder, Output, coerce::array_of, not_allowed, syntax_error};
use crate::{Expr, Op, SubqueryId, SubqueryKind, logical::InnerQuery};

/// A subquery whose use is not settled yet.
pub(super) struct Open {
    pub inner: InnerQuery,
    args: Vec<Expr>,
    pub columns: Vec<Output>,
    /// How it was written, or empty if it is like no other.
    text: String,
}

impl Binder<'_> {
    pub(super) fn open_subquery(&mut self, query: &ast::Query<'_>, at: u32) -> Result<Open> {
        if let Some(place) = self.level().clause.refuses_subqueries() {
            return Err(not_allowed(format!("cannot use subquery in {place}"), at));
        }
        let (effects, scans) = (self.effects, self.correlated_scans);
        self.work.spend(2 * query.text.len())?;
        let text = query.text.to_owned();
        let mut query = self.nested(|this| this.query(query))?;
        let outer = query.rel.free_slots();
        let args: Vec<_> = outer.iter().map(|&slot| self.work.read(slot)).collect();
        let inputs: Vec<_> =
            args.iter().map(|it| self.work.new_slot(it.ty)).collect::<Result<_>>()?;
        let mut args = args;
        query.rel.each_expr(&mut |expr| {
            expr.visit(&mut |it| {
                if let Some(at) = it.as_slot().and_then(|slot| outer.binary_search(&slot).ok()) {
                    args[at].position = args[at].position.min(it.position);
                }
            });
            expr.substitute(&mut |slot| {
                Some(self.work.read(inputs[outer.binary_search(&slot).ok()?]))
            });
        });
        let inner = InnerQuery {
            kind: SubqueryKind::Exists,
            columns: query.slots(),
            rel: query.rel,
            correlated: !inputs.is_empty() || scans != self.correlated_scans,
            inputs,
            pure: effects == self.effects,
        };
        Ok(Open { inner, args, columns: query.columns, text })
    }

    pub(super) fn close_subquery(
        &mut self,
        open: Open,
        kind: SubqueryKind,
        ty: Type,
        at: u32,
    ) -> Result<Expr> {
        self.work.spend(4 * size_of::<InnerQuery>())?;
        let index = self.work.subqueries.len() as u32;
        let mut id = SubqueryId(index, index);
        if !open.text.is_empty() && open.inner.pure {
            let key = (open.text, std::mem::discriminant(&kind));
            id.1 = *self.level().subqueries.entry(key).or_insert(index);
        }
        self.work.subqueries.push(Some(InnerQuery { kind, ..open.inner }));
        Ok(Expr::new(Op::Subquery(id), open.args, ty).at(at))
    }

    pub(super) fn exists(&mut self, query: &ast::Query<'_>, at: u32) -> Result<Expr> {
        let mut open = self.open_subquery(query, at)?;
        open.inner.columns.clear();
        self.close_subquery(open, SubqueryKind::Exists, Type::BOOL, at)
    }

    fn single_column(&mut self, query: &ast::Query<'_>, at: u32) -> Result<(Open, Expr)> {
        let open = self.open_subquery(query, at)?;
        match &open.columns[..] {
            [column] => {
                let column = column.read();
                Ok((open, column))
            }
            _ => Err(syntax_error("subquery must return only one column", at)),
        }
    }

    pub(super) fn scalar_subquery(&mut self, query: &ast::Query<'_>, at: u32) -> Result<Expr> {
        let (open, column) = self.single_column(query, at)?;
        self.last_subquery.clone_from(&open.columns[0].column.name);
        let value = self.close_subquery(open, SubqueryKind::Scalar, column.ty, at)?;
        Ok(value.with_typmod(column.typmod))
    }

    pub(super) fn array_subquery(&mut self, query: &ast::Query<'_>, at: u32) -> Result<Expr> {
        let (open, column) = self.single_column(query, at)?;
        let ty = if column.ty.is_array() { column.ty } else { array_of(column.ty, at)? };
        Ok(self.close_subquery(open, SubqueryKind::Array, ty, at)?.with_typmod(column.typmod))
    }

    /// Compares `left` with the subquery's columns, and passes it in as further arguments.
    fn row_test(
        &mut self,
        symbol: &str,
        left: Vec<Expr>,
        open: &mut Open,
        at: u32,
    ) -> Result<Expr> {
        if left.len() != open.columns.len() {
            let amount = if left.len() < open.columns.len() { "many" } else { "few" };
            return Err(syntax_error(format!("subquery has too {amount} columns"), at));
        }
        if !open.text.is_empty() {
            open.text += symbol;
        }
        let right = open.columns.iter().map(Output::read).collect();
        let mut pairs = self.compare_fields(symbol, left, right, at)?;
        for pair in &mut pairs {
            let operand = &mut pair.args[0];
            let slot = self.work.new_slot(operand.ty)?;
            open.inner.inputs.push(slot);
            open.args.push(std::mem::replace(operand, self.work.read(slot)));
        }
        self.combine_fields(symbol, pairs, at)
    }

    pub(super) fn quantified_query(
        &mut self,
        it: &ast::Quantified<'_, &ast::Query<'_>>,
        at: u32,
    ) -> Result<Expr> {
        let mut open = self.open_subquery(it.right, at)?;
        let left = match it.left.kind {
            K::Row { fields, .. } => self.row_fields(fields)?,
            _ => vec![self.expr(&it.left)?],
        };
        let test = self.row_test(self.symbol(&it.operator, at)?, left, &mut open, at)?;
        let kind = if it.all {
            SubqueryKind::All { test }
        } else {
            SubqueryKind::Any { test, hashable: None }
        };
        self.close_subquery(open, kind, Type::BOOL, at)
    }

    /// `(a, b) < (SELECT ...)`.
    pub(super) fn compare_with_subquery(
        &mut self,
        symbol: &str,
        left: Vec<Expr>,
        query: &ast::Query<'_>,
        at: u32,
    ) -> Result<Expr> {
        let mut open = self.open_subquery(query, at)?;
        let test = self.row_test(symbol, left, &mut open, at)?;
        // The value depends on the operands, so it cannot be kept from one row to the next.
        open.inner.correlated = true;
        self.close_subquery(open, SubqueryKind::Row(test), Type::BOOL, at)
    }
}
