//! Operators, and the forms that are made of comparisons.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_syntax::ast::{self, ExprKind as K};
use plimsoll_types::{self as types, Coercion, Function, Type};

use super::{
    Binder,
    coerce::{array_of, common_type, converts},
    fail, located, not_allowed, syntax_error,
};
use crate::{Expr, Op, Test, optimize::fold};

impl Binder<'_> {
    /// Finds the overload for `args`, and converts them to what it takes.
    fn resolve_operator(
        &mut self,
        symbol: &str,
        args: &mut [Expr],
        at: u32,
    ) -> Result<(&'static Function, Type)> {
        let given: Vec<_> = args.iter().map(|arg| arg.ty).collect();
        let resolved = types::resolve_operator(symbol, &given).map_err(|it| located(it, at))?;
        for (arg, &ty) in args.iter_mut().zip(&resolved.arg_types) {
            *arg = self.implicit(arg.take(), ty)?;
            if crate::walk::comparison(resolved.function).is_some() {
                super::instants::saturate(arg);
            }
        }
        Ok((resolved.function, resolved.result))
    }

    pub(super) fn operator(&mut self, symbol: &str, mut args: Vec<Expr>, at: u32) -> Result<Expr> {
        let (function, ty) = self.resolve_operator(symbol, &mut args, at)?;
        self.work.spend(size_of::<Expr>())?;
        self.collated_call(function, args, ty, at)
    }

    /// The symbol of an operator, all of which are in `pg_catalog`.
    pub(super) fn symbol<'s>(&self, operator: &ast::Operator<'s>, at: u32) -> Result<&'s str> {
        match operator.schema {
            None | Some("pg_catalog") => Ok(operator.symbol),
            Some(schema) => {
                self.require_schema(schema, at)?;
                let message = format!("operator does not exist: {schema}.{}", operator.symbol);
                Err(fail(SqlState::UNDEFINED_FUNCTION, message, at))
            }
        }
    }

    pub(super) fn prefix(&mut self, it: &ast::Prefix<'_>, at: u32) -> Result<Expr> {
        let operand = self.expr(&it.operand)?;
        self.operator(self.symbol(&it.operator, at)?, vec![operand], at)
    }

    pub(super) fn binary(&mut self, it: &ast::Binary<'_>, at: u32) -> Result<Expr> {
        self.infix(self.symbol(&it.operator, at)?, &it.left, &it.right, at)
    }

    fn infix(
        &mut self,
        symbol: &str,
        left: &ast::Expr<'_>,
        right: &ast::Expr<'_>,
        at: u32,
    ) -> Result<Expr> {
        if let K::Row { fields, .. } = left.kind
            && matches!(right.kind, K::Row { .. } | K::Subquery(_))
        {
            return self.row_infix(symbol, fields, right, at);
        }
        let args = vec![self.expr(left)?, self.expr(right)?];
        self.operator(symbol, args, at)
    }

    #[inline(never)]
    fn row_infix(
        &mut self,
        symbol: &str,
        left: &[ast::Expr<'_>],
        right: &ast::Expr<'_>,
        at: u32,
    ) -> Result<Expr> {
        let left = self.row_fields(left)?;
        match right.kind {
            K::Subquery(query) => self.compare_with_subquery(symbol, left, query, at),
            K::Row { fields, .. } => {
                let right = self.row_fields(fields)?;
                let pairs = self.compare_fields(symbol, left, right, at)?;
                self.combine_fields(symbol, pairs, at)
            }
            _ => Err(Error::internal("a row is compared with neither a row nor a subquery")),
        }
    }

    /// Applies a comparison to each pair of fields.
    pub(super) fn compare_fields(
        &mut self,
        symbol: &str,
        left: Vec<Expr>,
        right: Vec<Expr>,
        at: u32,
    ) -> Result<Vec<Expr>> {
        if left.len() != right.len() {
            return Err(syntax_error("unequal number of entries in row expressions", at));
        }
        if left.is_empty() {
            return Err(not_allowed("cannot compare rows of zero length", at));
        }
        let compare = |(left, right)| {
            let pair = self.operator(symbol, vec![left, right], at)?;
            if pair.ty != Type::BOOL {
                let message = format!(
                    "row comparison operator must yield type boolean, not type {}",
                    pair.ty
                );
                return Err(fail(SqlState::DATATYPE_MISMATCH, message, at));
            }
            Ok(pair)
        };
        left.into_iter().zip(right).map(compare).collect()
    }

    /// Makes the comparison of two rows from those of their fields.
    pub(super) fn combine_fields(
        &mut self,
        symbol: &str,
        mut pairs: Vec<Expr>,
        at: u32,
    ) -> Result<Expr> {
        let (strictly, weakly) = match symbol {
            _ if pairs.len() == 1 => return Ok(Expr::and(pairs)),
            "=" => return Ok(Expr::and(pairs)),
            "<>" => return Ok(Expr::or(pairs)),
            "<" | "<=" => ("<", "<="),
            ">" | ">=" => (">", ">="),
            _ => {
                let message = format!(
                    "could not determine interpretation of row comparison operator {symbol}"
                );
                return Err(not_allowed(message, at).hint(
                    "Row comparison operators must be associated with btree operator families.",
                ));
            }
        };
        let again = |this: &mut Self, symbol, pair: &Expr| {
            let args = this.copy(pair)?.args.into_vec();
            this.operator(symbol, args, at)
        };
        // The first field alone bounds the row, which lets an index help.
        let mut terms = vec![again(self, weakly, &pairs[0])?];
        let mut ways = Vec::new();
        let last = pairs.pop();
        let mut equal = Vec::new();
        for pair in &pairs {
            let mut way: Vec<_> = equal.iter().map(|it| self.copy(it)).collect::<Result<_>>()?;
            way.push(again(self, strictly, pair)?);
            ways.push(Expr::and(way));
            equal.push(again(self, "=", pair)?);
        }
        equal.extend(last);
        ways.push(Expr::and(equal));
        terms.push(Expr::or(ways));
        Ok(Expr::and(terms))
    }

    pub(super) fn distinct(
        &mut self,
        left: &ast::Expr<'_>,
        right: &ast::Expr<'_>,
        negated: bool,
        at: u32,
    ) -> Result<Expr> {
        let pairs = match (left.kind, right.kind) {
            (_, K::Null) | (K::Null, _) => {
                let other = self.expr(if matches!(right.kind, K::Null) { left } else { right })?;
                return Ok(other.is(if negated { Test::Null } else { Test::NotNull }).at(at));
            }
            (K::Row { fields: left, .. }, K::Row { fields: right, .. }) => {
                let (left, right) = (self.row_fields(left)?, self.row_fields(right)?);
                self.compare_fields("=", left, right, at)?
            }
            _ => vec![self.infix("=", left, right, at)?],
        };
        let differs = |pair: Expr| match pair.op {
            Op::Call(equals, _) => Ok(Expr { op: Op::Distinct(equals), ..pair }),
            _ => Err(Error::unsupported("IS DISTINCT FROM between a row and a subquery").at(at)),
        };
        let distinct = Expr::or(pairs.into_iter().map(differs).collect::<Result<_>>()?);
        Ok(if negated { distinct.negated() } else { distinct })
    }

    pub(super) fn null_if(
        &mut self,
        a: &ast::Expr<'_>,
        b: &ast::Expr<'_>,
        at: u32,
    ) -> Result<Expr> {
        let mut args = [self.expr(a)?, self.expr(b)?];
        let (equals, _) = self.resolve_operator("=", &mut args, at)?;
        let (ty, typmod) = (args[0].ty, args[0].typmod);
        Ok(Expr::new(Op::NullIf(equals), args, ty).with_typmod(typmod).at(at))
    }

    pub(super) fn between(&mut self, it: &ast::Between<'_>, at: u32) -> Result<Expr> {
        let literals = self.facts.literals.as_ref().map(|it| it.len());
        let first = self.expr(&it.operand)?;
        // The operand is bound once for each bound, so its literals stand for several constants.
        if it.symmetric || literals != self.facts.literals.as_ref().map(|it| it.len()) {
            self.facts.literals = None;
        }
        let mut first = Some(first).filter(|_| !matches!(it.operand.kind, K::Row { .. }));
        let (above, below) = if it.negated { ("<", ">") } else { (">=", "<=") };
        let mut range = |low, high| {
            let low = match first.take() {
                Some(operand) => {
                    let args = vec![operand, self.expr(low)?];
                    self.operator(above, args, at)?
                }
                None => self.infix(above, &it.operand, low, at)?,
            };
            let terms = vec![low, self.infix(below, &it.operand, high, at)?];
            Ok(if it.negated { Expr::or(terms) } else { Expr::and(terms) })
        };
        let forward: Result<Expr> = range(&it.low, &it.high);
        if !it.symmetric {
            return forward;
        }
        let both = vec![forward?, range(&it.high, &it.low)?];
        Ok(if it.negated { Expr::and(both) } else { Expr::or(both) })
    }

    pub(super) fn in_list(&mut self, it: &ast::InList<'_>, at: u32) -> Result<Expr> {
        let symbol = if it.negated { "<>" } else { "=" };
        let mut terms = Vec::new();
        if let K::Row { fields, .. } = it.operand.kind {
            if fields.iter().any(|it| !matches!(it.kind, K::Column(_) | K::QualifiedColumn(..))) {
                self.facts.literals = None;
            }
            for item in it.list {
                terms.push(self.infix(symbol, &it.operand, item, at)?);
            }
        } else {
            let operand = self.expr(&it.operand)?;
            let (mut varying, mut fixed) = (Vec::new(), Vec::new());
            self.work.spend(it.list.len() * size_of::<Expr>())?;
            fixed.reserve_exact(it.list.len());
            for item in it.list {
                let mark = self.work.spent();
                let item = self.expr(item)?;
                if let Some(value) = item.as_const() {
                    self.work.settle(mark, value)?;
                }
                if item.reads(|slot| self.is_local(slot)) { &mut varying } else { &mut fixed }
                    .push(item);
            }
            if let Some(array) = self.list_as_array(&operand, &mut fixed)? {
                let operand = self.copy(&operand)?;
                terms.push(self.quantified(symbol, operand, array, it.negated, at)?);
            }
            for item in fixed.into_iter().chain(varying) {
                let args = vec![self.copy(&operand)?, item];
                terms.push(self.operator(symbol, args, at)?);
            }
        }
        Ok(if it.negated { Expr::and(terms) } else { Expr::or(terms) })
    }

    /// Makes an array of `items`, emptying it, if they share a type with the operand.
    fn list_as_array(&mut self, operand: &Expr, items: &mut Vec<Expr>) -> Result<Option<Expr>> {
        let all = || [operand].into_iter().chain(&*items);
        let Some((element, ty)) = common_type("IN", all())
            .ok()
            .filter(|&ty| ty != Type::RECORD && items.len() > 1)
            .filter(|&ty| all().all(|item| converts(item.ty, ty, Coercion::Implicit)))
            .and_then(|element| Some((element, element.array()?)))
        else {
            return Ok(None);
        };
        let long = items.len() > super::MAX_LIFTED;
        for item in &mut *items {
            let mark = self.work.spent();
            *item = self.implicit(item.take(), element)?;
            if long {
                self.fold_now(item, mark)?;
            }
        }
        Ok(Some(Expr::new(Op::Array, std::mem::take(items), ty)))
    }

    /// Folds an item of a long list at once, so that the list never exists at its full size.
    pub(super) fn fold_now(&mut self, item: &mut Expr, mark: usize) -> Result<()> {
        self.facts.literals = None;
        if item.is_cast().is_some() && item.find(&|it| it.has_subquery()).is_none() {
            fold(&mut self.work, item)?;
        }
        match item.as_const() {
            Some(value) if self.work.spent() != mark => self.work.settle(mark, value),
            _ => Ok(()),
        }
    }

    pub(super) fn quantified_array(
        &mut self,
        it: &ast::Quantified<'_, ast::Expr<'_>>,
        at: u32,
    ) -> Result<Expr> {
        let (left, right) = (self.expr(&it.left)?, self.expr(&it.right)?);
        self.quantified(self.symbol(&it.operator, at)?, left, right, it.all, at)
    }

    fn quantified(
        &mut self,
        symbol: &str,
        left: Expr,
        array: Expr,
        all: bool,
        at: u32,
    ) -> Result<Expr> {
        let requires = |what: &str| {
            fail(SqlState::WRONG_OBJECT_TYPE, format!("op ANY/ALL (array) requires {what}"), at)
        };
        let element = match array.ty {
            Type::UNKNOWN => Type::UNKNOWN,
            ty => ty.element().ok_or_else(|| requires("array on right side"))?,
        };

        let resolved = types::resolve_operator(symbol, &[left.ty, element]);
        let resolved = resolved.map_err(|error| located(error, at))?;
        if resolved.result != Type::BOOL {
            return Err(requires("operator to yield boolean"));
        }
        let left = self.implicit(left, resolved.arg_types[0])?;
        let array = match resolved.arg_types[1] {
            wanted if wanted == element => array,
            wanted => self.implicit(array, array_of(wanted, at)?)?,
        };
        let op = Op::Quantified { function: resolved.function, all };
        let args = [left, array];
        self.refuse_ascii(resolved.function, &args, at)?;
        Ok(Expr::new(op, args, Type::BOOL).at(at))
    }
}
