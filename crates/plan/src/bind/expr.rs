//! Binding expressions: the dispatch, and the forms that are neither calls nor comparisons.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_syntax::ast::{self, ExprKind as K, LiteralKind};
use plimsoll_types::{Type, Typmod, Value};

use super::{
    Binder, Clause,
    coerce::{array_of, common_type, common_typmod},
    fail, not_allowed, syntax_error,
};
use crate::{Expr, LiftedLiteral, Op, Parameters, Test, walk::NOWHERE};

/// The most parameters that the protocol can carry.
const MAX_PARAMETERS: u32 = 65_535;

impl Binder<'_> {
    pub(crate) fn expr(&mut self, expr: &ast::Expr<'_>) -> Result<Expr> {
        self.work.descend()?;
        self.work.spend(size_of::<Expr>() + 16)?;
        // Operators are the only form that nests deeply, so they keep clear of the large frame.
        match expr.kind {
            K::Binary(binary) => self.binary(binary, expr.pos),
            _ => self.other_form(expr),
        }
    }

    pub(super) fn exprs(&mut self, exprs: &[ast::Expr<'_>]) -> Result<Vec<Expr>> {
        exprs.iter().map(|expr| self.expr(expr)).collect()
    }

    pub(crate) fn condition(&mut self, expr: &ast::Expr<'_>, construct: &str) -> Result<Expr> {
        let bound = self.expr(expr)?;
        self.require(bound, Type::BOOL, construct)
    }

    pub(super) fn where_clause(&mut self, expr: Option<&ast::Expr<'_>>) -> Result<Option<Expr>> {
        self.within(Clause::Where, |this| expr.map(|it| this.condition(it, "WHERE")).transpose())
    }

    #[inline(never)]
    fn other_form(&mut self, expr: &ast::Expr<'_>) -> Result<Expr> {
        let at = expr.pos;
        match expr.kind {
            K::Null => Ok(Expr::null(Type::UNKNOWN).at(self.own(at))),
            K::Bool(value) => Ok(Expr::boolean(value).at(self.own(at))),
            K::Literal(literal) => self.literal(literal, at),
            K::Word(word) => Ok(Expr::constant(Value::text(word), Type::UNKNOWN)),
            K::Parameter(number) => self.parameter(number, at),
            K::Default => Err(syntax_error("DEFAULT is not allowed in this context", at)),
            K::Column(name) => self.column(name, at),
            K::QualifiedColumn(table, name) => self.qualified_column(table, name),
            K::Star(Some(table)) => self.whole_row(table),
            K::Star(None) | K::Field(_, None) => {
                Err(not_allowed("row expansion via \"*\" is not supported here", at))
            }
            K::Field(record, Some(name)) => self.field(record, name),
            K::Subscript(it) => self.subscripted(it),
            K::Prefix(it) => self.prefix(it, at),
            K::Binary(it) => self.binary(it, at),
            K::And(terms) => self.connective(Op::And, terms, "AND", at),
            K::Or(terms) => self.connective(Op::Or, terms, "OR", at),
            K::Not(term) => self.connective(Op::Not, std::slice::from_ref(term), "NOT", at),
            K::Is { operand, test, negated } => self.is_test(operand, test, negated, at),
            K::Distinct { left, right, negated } => self.distinct(left, right, negated, at),
            K::Between(it) => self.between(it, at),
            K::InList(it) => self.in_list(it, at),
            K::QuantifiedArray(it) => self.quantified_array(it, at),
            K::QuantifiedQuery(it) => self.quantified_query(it, at),
            K::Exists(query) => self.exists(query, at),
            K::Subquery(query) => self.scalar_subquery(query, at),
            K::ArrayQuery(query) => self.array_subquery(query, at),
            K::Array(elements) => self.array(elements, None, at),
            K::Row { fields, .. } => self.row(fields, at),
            K::Cast(operand, name) => self.explicit_cast(operand, name, at),
            K::Collate(operand, name) => self.collate(operand, name, at),
            K::Case(case) => self.case(case, at),
            K::Call(call) => self.call(call, at),
            K::NamedArgument(..) => Err(Error::unsupported("naming a function's argument").at(at)),
            K::Coalesce(args) => self.choice(Op::Coalesce, args, "COALESCE", at),
            K::Greatest(args) => self.choice(Op::Greatest, args, "GREATEST", at),
            K::Least(args) => self.choice(Op::Least, args, "LEAST", at),
            K::NullIf(left, right) => self.null_if(left, right, at),
            K::Grouping(args) => self.grouping(args, at),
            K::SessionValue(value, precision) => self.session_value(value, precision, at),
            K::MergeAction => self.merge_action(at),
            K::Json(call) => self.json_call(call, at),
        }
    }

    /// The position to keep on a constant. Only those of the client's text identify literals.
    fn own(&self, position: u32) -> u32 {
        if self.stored_depth == 0 { position } else { NOWHERE }
    }

    fn literal(&mut self, literal: ast::Literal<'_>, at: u32) -> Result<Expr> {
        let (text, negated, at) = (literal.text(), literal.negative(), self.own(at));
        self.work.spend(text.len())?;
        let expr = match (literal.kind(), literal.integer()) {
            (LiteralKind::BitString, _) => {
                let digits = Expr::constant(Value::text(text), Type::UNKNOWN).at(at);
                return self.implicit(digits, Type::BIT);
            }
            (LiteralKind::String, _) => Expr::constant(Value::text(text), Type::UNKNOWN),
            (LiteralKind::Int4, Some(value)) => Expr::constant(Value::Int(value), Type::INT4),
            (_, Some(value)) => Expr::constant(Value::Int(value), Type::INT8),
            (_, None) => {
                let signed = Value::text(format!("{}{text}", if negated { "-" } else { "" }));
                self.implicit(Expr::constant(signed, Type::UNKNOWN).at(at), Type::NUMERIC)?
            }
        };
        // At the edges of the integer types, a sign changes the type that a token has.
        if !negated || expr.ty == Type::INT4 && literal.integer() != Some(i32::MIN.into()) {
            self.note_literal(
                at,
                LiftedLiteral { ordinal: literal.ordinal(), ty: expr.ty, negated },
            );
        }
        Ok(expr.at(at))
    }

    fn parameter(&mut self, number: u32, at: u32) -> Result<Expr> {
        let most = match self.parameters {
            Parameters::Declared(_) if self.stored_depth == 0 => MAX_PARAMETERS,
            Parameters::Known(_, values) if self.stored_depth == 0 => values.len() as u32,
            _ => 0,
        };
        if !(1..=most).contains(&number) {
            let message = format!("there is no parameter ${number}");
            return Err(fail(SqlState::UNDEFINED_PARAMETER, message, at));
        }
        let index = number - 1;
        if let Parameters::Known(types, values) = self.parameters {
            let (ty, value) = (types[index as usize], values[index as usize]);
            self.work.spend(value.bytes().len())?;
            return Ok(Expr::constant(value.to_value(), ty).at(at));
        }
        if let Some(more) = (number as usize).checked_sub(self.facts.parameters.len()) {
            self.work.spend(2 * more * size_of::<Type>())?;
            self.facts.parameters.resize(number as usize, Type::UNKNOWN);
        }
        let ty = self.facts.parameters[index as usize];
        if ty == Type::UNKNOWN {
            self.untyped.insert(at, index);
        }
        Ok(Expr::new(Op::Param(index), [], ty).at(at))
    }

    fn connective(&mut self, op: Op, terms: &[ast::Expr<'_>], name: &str, at: u32) -> Result<Expr> {
        let terms: Result<Vec<_>> = terms.iter().map(|term| self.condition(term, name)).collect();
        Ok(Expr::new(op, terms?, Type::BOOL).at(at))
    }

    fn is_test(
        &mut self,
        operand: &ast::Expr<'_>,
        test: ast::IsTest,
        negated: bool,
        at: u32,
    ) -> Result<Expr> {
        let (word, tests) = match test {
            ast::IsTest::Null => ("NULL", [Test::Null, Test::NotNull]),
            ast::IsTest::Unknown => ("UNKNOWN", [Test::Null, Test::NotNull]),
            ast::IsTest::True => ("TRUE", [Test::True, Test::NotTrue]),
            ast::IsTest::False => ("FALSE", [Test::False, Test::NotFalse]),
        };
        let chosen = tests[usize::from(negated)];
        if !matches!(test, ast::IsTest::Null) {
            let construct = format!("IS {}{word}", if negated { "NOT " } else { "" });
            return Ok(self.condition(operand, &construct)?.is(chosen).at(at));
        }
        let operand = self.expr(operand)?;
        Ok(self.null_test(operand, chosen).at(at))
    }

    /// The columns that an item of a list stands for, if it ends in `*`.
    pub(super) fn expansion(
        &mut self,
        expr: &ast::Expr<'_>,
    ) -> Result<Option<Vec<super::scope::ItemColumn>>> {
        match expr.kind {
            K::Star(table) => {
                let columns = self.star(table, expr.pos)?;
                self.note_star(table, &columns, expr.pos).map(|()| Some(columns))
            }
            K::Field(record, None) => self.all_fields(record, expr.pos).map(Some),
            _ => Ok(None),
        }
    }

    /// `ARRAY[...]`. Under a cast to an array type, the cast applies to each element.
    fn array(
        &mut self,
        elements: &[ast::Expr<'_>],
        cast: Option<(Type, Typmod)>,
        at: u32,
    ) -> Result<Expr> {
        self.work.descend()?;
        let mut bound = Vec::new();
        for element in elements {
            bound.push(match element.kind {
                K::Array(inner) => self.array(inner, cast, element.pos)?,
                _ => self.expr(element)?,
            });
        }
        let nested = bound.iter().any(|element| element.ty.is_array());
        let (ty, typmod) = match cast {
            Some((ty, typmod)) => {
                let each = ty.element().filter(|_| !nested).unwrap_or(ty);
                for element in &mut bound {
                    let at = element.start();
                    *element = self.cast(element.take(), each, typmod, at)?;
                }
                (ty, typmod)
            }
            None if bound.is_empty() => {
                let message = "cannot determine type of empty array";
                return Err(fail(SqlState::INDETERMINATE_DATATYPE, message, at)
                    .hint("Explicitly cast to the desired type, for example ARRAY[]::integer[]."));
            }
            None => {
                let (each, typmod) = self.unify(&mut bound, "ARRAY")?;
                (if nested { each } else { array_of(each, at)? }, typmod)
            }
        };
        Ok(Expr::new(Op::Array, bound, ty).with_typmod(typmod).at(at))
    }

    fn explicit_cast(
        &mut self,
        operand: &ast::Expr<'_>,
        name: &ast::TypeName<'_>,
        at: u32,
    ) -> Result<Expr> {
        let (ty, typmod) = self.resolve_type(name)?;
        match self.last_domain.take() {
            Some(domain) => {
                let value = self.cast_to(operand, (ty, typmod), at)?;
                self.cast_to_domain(value, &domain)
            }
            None => match self.stored_constant(operand, name, ty)? {
                Some(constant) => Ok(constant),
                None => self.cast_to(operand, (ty, typmod), at),
            },
        }
    }

    fn cast_to(
        &mut self,
        operand: &ast::Expr<'_>,
        (ty, typmod): (Type, Typmod),
        at: u32,
    ) -> Result<Expr> {
        if let Some(row) = self.cast_row(operand, ty, at)? {
            return Ok(row);
        }
        match operand.kind {
            K::Array(elements) if ty.is_array() => {
                self.array(elements, Some((ty, typmod)), operand.pos)
            }
            _ => {
                let operand = self.expr(operand)?;
                self.cast(operand, ty, typmod, at)
            }
        }
    }

    fn case(&mut self, case: &ast::Case<'_>, at: u32) -> Result<Expr> {
        let set_calls = self.level().set_calls.len();
        let mut operand = None;
        if let Some(value) = &case.operand {
            let value = self.expr(value)?;
            let value = self.typed(value)?;
            operand = Some((self.work.new_slot(value.ty)?, value));
        }
        let mut args = Vec::new();
        for branch in case.branches {
            let mut condition = self.expr(&branch.condition)?;
            if let Some((slot, value)) = &operand {
                let value = Expr::slot(*slot, value.ty);
                condition = self.operator("=", vec![value, condition], branch.pos)?;
            }
            args.push(self.require(condition, Type::BOOL, "CASE/WHEN")?);
            args.push(self.expr(&branch.result)?);
        }
        let otherwise = match &case.otherwise {
            Some(otherwise) => self.expr(otherwise)?,
            None => Expr::null(Type::UNKNOWN),
        };
        let ty =
            common_type("CASE", [&otherwise].into_iter().chain(args.iter().skip(1).step_by(2)))?;
        let otherwise = self.share_type(otherwise, ty, "CASE/ELSE")?;
        for result in args.iter_mut().skip(1).step_by(2) {
            *result = self.share_type(result.take(), ty, "CASE/WHEN")?;
        }
        let typmod = common_typmod(args.iter().skip(1).step_by(2).chain([&otherwise]));
        args.push(otherwise);
        self.refuse_set_calls_since(set_calls, "set-returning functions are not allowed in CASE")?;
        let case = Expr::new(Op::Case, args, ty).with_typmod(typmod).at(at);
        Ok(match operand {
            Some((slot, value)) => {
                Expr::new(Op::Let(slot), [value, case], ty).with_typmod(typmod).at(at)
            }
            None => case,
        })
    }

    /// COALESCE, GREATEST or LEAST.
    fn choice(&mut self, op: Op, args: &[ast::Expr<'_>], name: &str, at: u32) -> Result<Expr> {
        let set_calls = self.level().set_calls.len();
        let mut args = self.exprs(args)?;
        let (ty, typmod) = self.unify(&mut args, name)?;
        if matches!(op, Op::Coalesce) {
            let message = "set-returning functions are not allowed in COALESCE";
            self.refuse_set_calls_since(set_calls, message)?;
        } else if !ty.has_order() {
            let message = format!("could not identify a comparison function for type {ty}");
            return Err(Error::new(SqlState::UNDEFINED_FUNCTION, message));
        }
        Ok(Expr::new(op, args, ty).with_typmod(typmod).at(at))
    }

    fn merge_action(&mut self, at: u32) -> Result<Expr> {
        match self.levels.iter().rev().find_map(|level| level.merge_action) {
            Some(slot) => Ok(Expr::slot(slot, Type::TEXT).at(at)),
            None => Err(syntax_error(
                "MERGE_ACTION() can only be used in the RETURNING list of a MERGE command",
                at,
            )),
        }
    }
}
