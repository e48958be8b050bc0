//! Calls of functions and aggregates, and their windows.

use plimsoll_base::{Error, Result, SqlState};

use super::types::modifier;
use super::{Parser, invalid};
use crate::ast::{
    Call, Expr, ExprKind, Frame, FrameBound, FrameExclusion, FrameUnit, Name, Over, TypeName,
    Window,
};

pub(super) fn plain_call<'a>(name: Name<'a>, args: &'a [Expr<'a>]) -> Call<'a> {
    Call {
        name,
        args,
        star: false,
        distinct: false,
        variadic: false,
        order_by: &[],
        within_group: false,
        filter: None,
        over: None,
        sql_syntax: false,
    }
}

impl<'a> Parser<'a> {
    /// The call that some special syntax stands for.
    pub(super) fn system_call(
        &self,
        name: &'a str,
        args: &[Expr<'a>],
        sql_syntax: bool,
        pos: u32,
    ) -> Result<ExprKind<'a>> {
        let call = Call { sql_syntax, ..plain_call(Name::system(name, pos), self.slice(args)?) };
        Ok(ExprKind::Call(self.alloc(call)?))
    }

    pub(super) fn simple_call(&self, name: Name<'a>, args: &'a [Expr<'a>]) -> Result<ExprKind<'a>> {
        Ok(ExprKind::Call(self.alloc(plain_call(name, args))?))
    }

    /// What follows a name in `f(1) OVER w`, `t 'text'` or `t(1) 'text'`.
    pub(super) fn call_or_typed_string(&mut self, name: Name<'a>) -> Result<Expr<'a>> {
        if self.at_string() {
            return self.string_of_type(TypeName { name, modifiers: &[], array: false });
        }
        let call = self.arguments(name)?;
        if self.at_string() && !call.args.is_empty() {
            let modifiers = self.arena.filled(call.args.len(), 0)?;
            for (slot, arg) in modifiers.iter_mut().zip(call.args) {
                *slot = modifier(arg)?;
            }
            return self.string_of_type(TypeName { name, modifiers, array: false });
        }
        self.aggregate_clauses(call)?;
        Ok(Expr { kind: ExprKind::Call(call), pos: name.pos })
    }

    /// A call with no FILTER or OVER, as FROM and an index's key take.
    pub(super) fn windowless_call(&mut self) -> Result<Expr<'a>> {
        let pos = self.pos();
        if let Some(kind) = self.special_function()? {
            return Ok(Expr { kind, pos });
        }
        let qualified = self.token.is_name() && self.peek().key == ".";
        let first = self.word_if(qualified || self.token.is_function_name())?;
        let name = self.name_from(first)?;
        Ok(Expr { kind: ExprKind::Call(self.arguments(name)?), pos })
    }

    /// Whether a call comes next, where a table or a column could too.
    pub(super) fn at_call(&self) -> bool {
        if !self.token.is_name() {
            return self.token.is_function_name() || self.at_special_function();
        }
        let mut next = self.peek();
        if next.key == "(" {
            return self.token.is_function_name() || self.at_special_function();
        }
        for _ in 0..2 {
            if next.key == "." {
                next = self.after(self.after(next));
            }
        }
        next.key == "("
    }

    /// The parentheses of a call.
    fn arguments(&mut self, name: Name<'a>) -> Result<&'a mut Call<'a>> {
        let call = self.arena.alloc(plain_call(name, &[]))?;
        self.expect("(")?;
        call.star = self.eat("*");
        if !call.star && !self.at(")") {
            let all = self.eat("all");
            call.distinct = !all && self.eat("distinct");
            let mut args = self.scratch();
            loop {
                call.variadic = !all && !call.distinct && self.eat("variadic");
                args.push(self.argument()?)?;
                if call.variadic || !self.eat(",") {
                    break;
                }
            }
            call.args = self.slice(&args)?;
            call.order_by = self.order_by()?;
        }
        self.expect(")")?;
        Ok(call)
    }

    pub(super) fn argument(&mut self) -> Result<Expr<'a>> {
        if !self.token.is_function_name() || !matches!(self.peek().key, "=>" | ":=") {
            return self.expr();
        }
        let name = self.label()?;
        self.advance();
        let kind = ExprKind::NamedArgument(self.alloc(name)?, self.boxed_expr()?);
        Ok(Expr { kind, pos: name.pos })
    }

    pub(super) fn aggregate_clauses(&mut self, call: &mut Call<'a>) -> Result<()> {
        let pos = self.pos();
        if self.clause("within group ( order by")? {
            let keys = self.list(Self::sort_key)?;
            self.expect(")")?;
            let conflicts = [
                (!call.order_by.is_empty(), "multiple ORDER BY clauses"),
                (call.distinct, "DISTINCT"),
                (call.variadic, "VARIADIC"),
            ];
            if let Some((_, what)) = conflicts.iter().find(|(present, _)| *present) {
                return Err(invalid(format!("cannot use {what} with WITHIN GROUP"), pos));
            }
            (call.order_by, call.within_group) = (keys, true);
        }
        if self.clause("filter ( where")? {
            call.filter = Some(self.boxed_expr()?);
            self.expect(")")?;
        }
        call.over = self.after_clause("over", |p| {
            if !p.at("(") {
                return p.ident().map(Over::Named);
            }
            let window = p.window()?;
            p.alloc(window).map(Over::Window)
        })?;
        Ok(())
    }

    pub(super) fn window(&mut self) -> Result<Window<'a>> {
        let pos = self.pos();
        self.parens(|p| {
            let starts_clause = matches!(p.token.key, "partition" | "range" | "rows" | "groups");
            let base = if p.token.is_name() && !starts_clause { Some(p.ident()?) } else { None };
            let partition_by = p.list_after("partition by", Self::expr)?;
            Ok(Window { base, partition_by, order_by: p.order_by()?, frame: p.frame()?, pos })
        })
    }

    fn frame(&mut self) -> Result<Option<Frame<'a>>> {
        use FrameBound::{
            CurrentRow, Following, Preceding, UnboundedFollowing, UnboundedPreceding,
        };
        let units =
            [("range", FrameUnit::Range), ("rows", FrameUnit::Rows), ("groups", FrameUnit::Groups)];
        let Some(unit) = self.maybe_one_of(&units)? else { return Ok(None) };
        let between = self.eat("between");
        let (start_pos, start) = (self.pos(), self.frame_bound()?);
        let (end_pos, end) = if between {
            self.expect("and")?;
            (self.pos(), self.frame_bound()?)
        } else {
            (start_pos, CurrentRow)
        };
        let fail = |message: &str, pos| Err(Error::new(SqlState::WINDOWING_ERROR, message).at(pos));
        match (start, end) {
            (UnboundedFollowing, _) => {
                return fail("frame start cannot be UNBOUNDED FOLLOWING", start_pos);
            }
            (_, UnboundedPreceding) => {
                return fail("frame end cannot be UNBOUNDED PRECEDING", end_pos);
            }
            (CurrentRow, Preceding(_)) => {
                return fail("frame starting from current row cannot have preceding rows", end_pos);
            }
            (Following(_), _) if !between => {
                return fail(
                    "frame starting from following row cannot end with current row",
                    end_pos,
                );
            }
            (Following(_), Preceding(_) | CurrentRow) => {
                return fail(
                    "frame starting from following row cannot have preceding rows",
                    end_pos,
                );
            }
            _ => {}
        }
        let exclusions = [
            ("current row", FrameExclusion::CurrentRow),
            ("group", FrameExclusion::Group),
            ("ties", FrameExclusion::Ties),
            ("no others", FrameExclusion::NoOthers),
        ];
        let exclude = self.after_clause("exclude", |p| p.one_of(&exclusions))?;
        Ok(Some(Frame { unit, start, end, exclude: exclude.unwrap_or(FrameExclusion::NoOthers) }))
    }

    fn frame_bound(&mut self) -> Result<FrameBound<'a>> {
        if self.eat_phrase("unbounded preceding") {
            Ok(FrameBound::UnboundedPreceding)
        } else if self.eat_phrase("unbounded following") {
            Ok(FrameBound::UnboundedFollowing)
        } else if self.eat_phrase("current row") {
            Ok(FrameBound::CurrentRow)
        } else {
            let offset = self.boxed_expr()?;
            self.one_of(&[
                ("preceding", FrameBound::Preceding(offset)),
                ("following", FrameBound::Following(offset)),
            ])
        }
    }
}
