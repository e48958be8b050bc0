//! Operators, by precedence climbing.

use plimsoll_base::Result;

use super::primary::Parenthesized;
use super::{Parser, invalid, unimplemented};
use crate::ast::{
    Between, Binary, Expr, ExprKind, InList, IsTest, Literal, LiteralKind, Operator, Prefix,
    Quantified,
};
use crate::lexer::{Kind, value};

/// How tightly an operator binds, loosest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    None,
    Or,
    And,
    Not,
    Is,
    Comparison,
    /// BETWEEN, IN, LIKE and their kin.
    Match,
    /// Any operator that is not named here.
    Other,
    Sum,
    Product,
    Power,
    At,
    Collate,
    Sign,
    Cast,
}

/// What may follow an expression, and so cannot be part of it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Context {
    Anywhere,
    /// A word such as AND, NOT or IN follows, so operators that are words need parentheses.
    BeforeKeyword,
    /// A label may follow without AS, and may be a word such as AND.
    BeforeLabel,
}

impl<'a> Parser<'a> {
    pub(super) fn expr(&mut self) -> Result<Expr<'a>> {
        self.expr_above(Level::None, Context::Anywhere)
    }

    pub(super) fn boxed_expr(&mut self) -> Result<&'a Expr<'a>> {
        let expr = self.expr()?;
        self.alloc(expr)
    }

    pub(super) fn exprs(&mut self) -> Result<&'a [Expr<'a>]> {
        self.list(Self::expr)
    }

    /// An expression with no word for an operator at its top, as in `DEFAULT 0 NOT NULL`.
    pub(super) fn restricted_expr(&mut self) -> Result<Expr<'a>> {
        self.expr_above(Level::None, Context::BeforeKeyword)
    }

    pub(super) fn labelled_expr(&mut self) -> Result<Expr<'a>> {
        self.expr_above(Level::None, Context::BeforeLabel)
    }

    /// An expression whose operators all bind tighter than `floor`.
    fn expr_above(&mut self, floor: Level, context: Context) -> Result<Expr<'a>> {
        self.account.check_stack()?;
        let context = match context {
            Context::BeforeLabel if floor > Level::None => Context::Anywhere,
            other => other,
        };
        let mut left = self.prefixed(context)?;
        loop {
            let level = self.infix_level(context);
            if level <= floor {
                return Ok(left);
            }
            let pos = self.pos();
            let kind = match level {
                Level::Or | Level::And => self.chain(left, level, context),
                Level::Is => self.is_test(left, context),
                Level::Match => self.matching(left, context),
                Level::At | Level::Collate | Level::Cast => self.postfix(left, context),
                _ => self.infix(left, level, context),
            }?;
            left = Expr { kind, pos };
        }
    }

    fn infix_level(&self, context: Context) -> Level {
        let word_level = match self.token.key {
            "<" | ">" | "=" | "<=" | ">=" | "<>" => return Level::Comparison,
            "+" | "-" => return Level::Sum,
            "*" | "/" | "%" => return Level::Product,
            "^" => return Level::Power,
            "::" => return Level::Cast,
            "=>" => return Level::None,
            _ if self.token.kind == Kind::Operator => return Level::Other,
            "operator" if self.peek().key == "(" => return Level::Other,
            "is" if context == Context::BeforeKeyword => return Level::Is,
            _ if context == Context::BeforeKeyword => return Level::None,
            "isnull" | "notnull" => return Level::Is,
            "or" => Level::Or,
            "and" => Level::And,
            "is" => Level::Is,
            "between" | "in" | "like" | "ilike" => Level::Match,
            "similar" if self.peek().key == "to" => Level::Match,
            "not" if matches!(self.peek().key, "between" | "in" | "like" | "ilike" | "similar") => {
                Level::Match
            }
            "at" => Level::At,
            "collate" => Level::Collate,
            _ => return Level::None,
        };
        let is_label = context == Context::BeforeLabel && {
            let next = self.peek();
            next.key == "," || next.ends_select_list()
        };
        if is_label { Level::None } else { word_level }
    }

    /// The right operand of an operator. Comparisons and the like do not associate.
    fn right_operand(&mut self, level: Level, context: Context) -> Result<Expr<'a>> {
        let right = self.expr_above(level, context)?;
        let associates = !matches!(level, Level::Is | Level::Comparison | Level::Match);
        if !associates && self.infix_level(context) == level {
            return Err(self.unexpected());
        }
        Ok(right)
    }

    fn prefixed(&mut self, context: Context) -> Result<Expr<'a>> {
        let level = match self.token.key {
            "not" | "default" if context == Context::BeforeKeyword => return Err(self.unexpected()),
            "not" => Level::Not,
            "+" | "-" => Level::Sign,
            _ if self.infix_level(Context::BeforeKeyword) == Level::Other => Level::Other,
            _ => return self.primary(),
        };
        self.prefix(level, context)
    }

    fn prefix(&mut self, level: Level, context: Context) -> Result<Expr<'a>> {
        let pos = self.pos();
        if self.eat("not") {
            let operand = self.expr_above(level, context)?;
            return Ok(Expr { kind: ExprKind::Not(self.alloc(operand)?), pos });
        }
        let minus = self.at("-");
        let operator = self.operator()?;
        let operand = self.expr_above(level, context)?;
        let kind = match operand.kind {
            ExprKind::Literal(number) if minus && is_number(number) => {
                let negative = !number.negative();
                let kind = value::number_kind(value::magnitude(number.text()), negative);
                ExprKind::Literal(Literal::new(kind, number.text(), negative, number.ordinal()))
            }
            _ => ExprKind::Prefix(self.alloc(Prefix { operator, operand })?),
        };
        Ok(Expr { kind, pos })
    }

    /// A symbol, or `OPERATOR(schema.symbol)`.
    pub(super) fn operator(&mut self) -> Result<Operator<'a>> {
        let wrapped = self.clause("operator (")?;
        let mut schema = None;
        if wrapped && self.token.is_name() {
            schema = Some(self.ident_text()?);
            self.expect(".")?;
        }
        if self.token.kind != Kind::Operator || self.at("=>") {
            return Err(self.unexpected());
        }
        let symbol = self.advance().key;
        if wrapped {
            self.expect(")")?;
        }
        Ok(Operator { schema, symbol })
    }

    fn chain(&mut self, first: Expr<'a>, level: Level, context: Context) -> Result<ExprKind<'a>> {
        let mut operands = self.scratch();
        operands.push(first)?;
        while self.infix_level(context) == level {
            self.advance();
            operands.push(self.expr_above(level, context)?)?;
        }
        let operands = self.slice(&operands)?;
        Ok(if level == Level::And { ExprKind::And(operands) } else { ExprKind::Or(operands) })
    }

    fn infix(&mut self, left: Expr<'a>, level: Level, context: Context) -> Result<ExprKind<'a>> {
        let operator = self.operator()?;
        if context != Context::BeforeKeyword && self.at_quantifier() {
            return self.quantified(left, operator);
        }
        let right = self.right_operand(level, context)?;
        Ok(ExprKind::Binary(self.alloc(Binary { operator, left, right })?))
    }

    fn at_quantifier(&self) -> bool {
        matches!(self.token.key, "any" | "some" | "all")
    }

    fn quantified(&mut self, left: Expr<'a>, operator: Operator<'a>) -> Result<ExprKind<'a>> {
        let all = self.advance().key == "all";
        Ok(match self.parens(Self::query_or_expr)? {
            Parenthesized::Query(right) => {
                ExprKind::QuantifiedQuery(self.alloc(Quantified { left, operator, all, right })?)
            }
            Parenthesized::Expr(right) => {
                ExprKind::QuantifiedArray(self.alloc(Quantified { left, operator, all, right })?)
            }
        })
    }

    fn is_test(&mut self, left: Expr<'a>, context: Context) -> Result<ExprKind<'a>> {
        let operand = self.alloc(left)?;
        let (pos, keyword) = (self.pos(), self.advance().key);
        if keyword != "is" {
            return Ok(ExprKind::Is { operand, test: IsTest::Null, negated: keyword == "notnull" });
        }
        let negated = self.eat("not");
        if self.clause("distinct from")? {
            let right = self.right_operand(Level::Is, context)?;
            return Ok(ExprKind::Distinct { left: operand, right: self.alloc(right)?, negated });
        }
        self.refuse("document", "IS DOCUMENT")?;
        if context == Context::BeforeKeyword {
            return Err(self.unexpected());
        } else if let Some(kind) = self.is_of_form(left, pos)? {
            return Ok(if negated { ExprKind::Not(self.alloc(Expr { kind, pos })?) } else { kind });
        }
        let test = self.one_of(&[
            ("null", IsTest::Null),
            ("true", IsTest::True),
            ("false", IsTest::False),
            ("unknown", IsTest::Unknown),
        ])?;
        Ok(ExprKind::Is { operand, test, negated })
    }

    fn matching(&mut self, left: Expr<'a>, context: Context) -> Result<ExprKind<'a>> {
        let pos = self.pos();
        let negated = self.eat("not");
        let (symbols, escaper) = match self.advance().key {
            "between" => return self.between(left, negated, context),
            "in" => return self.membership(left, negated, pos),
            "like" => (["~~", "!~~"], "like_escape"),
            "ilike" => (["~~*", "!~~*"], "like_escape"),
            _ => (["~", "!~"], "similar_to_escape"),
        };
        let operator = Operator { schema: None, symbol: symbols[usize::from(negated)] };
        let similar = symbols[0] == "~";
        if similar {
            self.expect("to")?;
        } else if self.at_quantifier() {
            return self.quantified(left, operator);
        }
        let mut right = self.right_operand(Level::Match, context)?;
        if self.eat("escape") {
            let escape = self.right_operand(Level::Match, context)?;
            right.kind = self.system_call(escaper, &[right, escape], false, pos)?;
            right.pos = pos;
        } else if similar {
            right = Expr { kind: self.system_call(escaper, &[right], false, pos)?, pos };
        }
        Ok(ExprKind::Binary(self.alloc(Binary { operator, left, right })?))
    }

    fn between(
        &mut self,
        operand: Expr<'a>,
        negated: bool,
        context: Context,
    ) -> Result<ExprKind<'a>> {
        let symmetric = !self.eat("asymmetric") && self.eat("symmetric");
        let low = self.restricted_expr()?;
        self.expect("and")?;
        let high = self.right_operand(Level::Match, context)?;
        Ok(ExprKind::Between(self.alloc(Between { operand, low, high, negated, symmetric })?))
    }

    fn membership(&mut self, left: Expr<'a>, negated: bool, pos: u32) -> Result<ExprKind<'a>> {
        self.expect("(")?;
        let kind = match self.query_or_expr()? {
            Parenthesized::Query(right) => {
                let operator = Operator { schema: None, symbol: "=" };
                let any = self.alloc(Quantified { left, operator, all: false, right })?;
                let kind = ExprKind::QuantifiedQuery(any);
                if negated { ExprKind::Not(self.alloc(Expr { kind, pos })?) } else { kind }
            }
            Parenthesized::Expr(first) => {
                let list = self.list_from(first, Self::expr)?;
                ExprKind::InList(self.alloc(InList { operand: left, list, negated })?)
            }
        };
        self.expect(")")?;
        Ok(kind)
    }

    /// `::`, COLLATE or AT.
    fn postfix(&mut self, left: Expr<'a>, context: Context) -> Result<ExprKind<'a>> {
        let pos = self.pos();
        match self.advance().key {
            "::" => {
                let type_name = self.type_name()?;
                self.cast(left, type_name)
            }
            "collate" => Ok(ExprKind::Collate(self.alloc(left)?, self.boxed_name()?)),
            _ if self.eat("local") => self.system_call("timezone", &[left], true, pos),
            _ => {
                self.expect("time zone")?;
                let zone = self.expr_above(Level::At, context)?;
                self.system_call("timezone", &[zone, left], true, pos)
            }
        }
    }

    /// `(a, b) OVERLAPS (c, d)`, at the keyword.
    pub(super) fn overlaps(&mut self, left: &[Expr<'a>], left_pos: u32) -> Result<Expr<'a>> {
        let pos = self.advance().start as u32;
        let right_pos = self.pos();
        self.eat("row");
        let right = self.parens(Self::exprs)?;
        let wrong = |side, pos| {
            invalid(
                format!("wrong number of parameters on {side} side of OVERLAPS expression"),
                pos,
            )
        };
        match (left, right) {
            (&[a, b], &[c, d]) => {
                Ok(Expr { kind: self.system_call("overlaps", &[a, b, c, d], true, pos)?, pos })
            }
            ([_, _], _) => Err(wrong("right", right_pos)),
            _ => Err(wrong("left", left_pos)),
        }
    }

    pub(super) fn unique_predicate(&self) -> plimsoll_base::Error {
        match self.peek() {
            next if matches!(next.key, "(" | "nulls") => {
                unimplemented("UNIQUE predicate is not yet implemented", self.pos())
            }
            next => self.error_at(next),
        }
    }
}

fn is_number(literal: Literal<'_>) -> bool {
    !matches!(literal.kind(), LiteralKind::String | LiteralKind::BitString)
}
