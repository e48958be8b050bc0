//! From a `jsonpath`'s tokens to its tree.

use plimsoll_base::{Error, Result, SqlState};

use super::lex::{Lexer, Token, error_near};
use super::predicate::regex_flags;
use super::{EXPANSION, LAST, Path, Step, Term, TermId};
use crate::errors::invalid_syntax;
use crate::json::{Node, Tag, build};
use crate::numeric::{Numeric, charge_scratch};
use crate::regex::with_regex;
use crate::{Arithmetic, Call, Comparison, Type, parse_integer};

/// Each with the most arguments that it takes.
const METHODS: [(&str, usize); 19] = [
    ("abs", 0),
    ("bigint", 0),
    ("boolean", 0),
    ("ceiling", 0),
    ("date", 0),
    ("datetime", 0),
    ("decimal", 2),
    ("double", 0),
    ("floor", 0),
    ("integer", 0),
    ("keyvalue", 0),
    ("number", 0),
    ("size", 0),
    ("string", 0),
    ("time", 1),
    ("time_tz", 1),
    ("timestamp", 1),
    ("timestamp_tz", 1),
    ("type", 0),
];

struct Parser<'p, 'a> {
    call: &'p Call<'a>,
    lexer: Lexer<'p>,
    token: Token,
    terms: Vec<Term>,
    /// How many filters and subscripts are open.
    filters: usize,
    subscripts: usize,
}

pub(super) fn parse(call: &Call<'_>, text: &str) -> Result<Path> {
    let _charge = call.account().charge(EXPANSION * text.len())?;
    let mut lexer = Lexer { rest: text, written: "" };
    let token = lexer.next()?;
    if token == Token::End {
        return Err(invalid_syntax(Type::JSONPATH, text));
    }
    let mut parser = Parser { call, lexer, token, terms: Vec::new(), filters: 0, subscripts: 0 };
    let strict = !parser.eat("lax")? && parser.eat("strict")?;
    parser.either()?;
    if parser.token != Token::End {
        return Err(parser.unexpected());
    }
    Ok(Path { strict, terms: parser.terms, _charge })
}

impl Parser<'_, '_> {
    fn unexpected(&self) -> Error {
        // PostgreSQL has read one character past a word by the time that it finds it out of place.
        let after = &self.lexer.rest[..self.lexer.rest.ceil_char_boundary(1)];
        match self.token {
            Token::Word(_) if after.trim().is_empty() => error_near("syntax error", after),
            Token::Word(_) => error_near("syntax error", ""),
            Token::String(_) => error_near("syntax error", "\""),
            _ => error_near("syntax error", self.lexer.written),
        }
    }

    fn advance(&mut self) -> Result<Token> {
        let next = self.lexer.next()?;
        Ok(std::mem::replace(&mut self.token, next))
    }

    fn at(&self, text: &str) -> bool {
        match &self.token {
            Token::Symbol(symbol) => *symbol == text,
            Token::Word(word) => word.eq_ignore_ascii_case(text),
            _ => false,
        }
    }

    fn eat(&mut self, text: &str) -> Result<bool> {
        Ok(self.at(text) && self.advance().map(|_| true)?)
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text)? { Ok(()) } else { Err(self.unexpected()) }
    }

    fn add(&mut self, term: Term) -> TermId {
        self.terms.push(term);
        TermId(self.terms.len() - 1)
    }

    fn require(&self, id: TermId, predicate: bool) -> Result<TermId> {
        if self.terms[id.0].is_predicate() == predicate { Ok(id) } else { Err(self.unexpected()) }
    }

    /// A predicate or a value.
    fn either(&mut self) -> Result<TermId> {
        self.connected("||", Term::Or, |this| this.connected("&&", Term::And, Self::test))
    }

    fn connected(
        &mut self,
        symbol: &str,
        join: fn(TermId, TermId) -> Term,
        operand: fn(&mut Self) -> Result<TermId>,
    ) -> Result<TermId> {
        let mut left = operand(self)?;
        while self.at(symbol) {
            self.require(left, true)?;
            self.advance()?;
            let right = operand(self)?;
            left = self.add(join(left, self.require(right, true)?));
        }
        Ok(left)
    }

    fn in_parentheses(&mut self, predicate: bool) -> Result<TermId> {
        self.expect("(")?;
        let inner = self.either()?;
        self.require(inner, predicate)?;
        self.expect(")").map(|()| inner)
    }

    fn exists(&mut self) -> Result<TermId> {
        self.advance()?;
        let operand = self.in_parentheses(false)?;
        Ok(self.add(Term::Exists(operand)))
    }

    fn test(&mut self) -> Result<TermId> {
        use Comparison::{Eq, Ge, Gt, Le, Lt, Ne};
        if self.eat("!")? {
            let operand =
                if self.at("exists") { self.exists() } else { self.in_parentheses(true) }?;
            return Ok(self.add(Term::Not(operand)));
        } else if self.at("exists") {
            return self.exists();
        }
        let left = self.sum()?;
        if self.terms[left.0].is_predicate() {
            return Ok(left);
        }
        let comparisons =
            [("==", Eq), ("!=", Ne), ("<>", Ne), ("<", Lt), ("<=", Le), (">", Gt), (">=", Ge)];
        let term = if let Some((_, comparison)) = comparisons.into_iter().find(|it| self.at(it.0)) {
            self.advance()?;
            Term::Compare(comparison, left, self.value()?)
        } else if self.eat("starts")? {
            self.expect("with")?;
            if !matches!(self.token, Token::String(_) | Token::Variable(_)) {
                return Err(self.unexpected());
            }
            Term::StartsWith(left, self.primary()?)
        } else if self.eat("like_regex")? {
            let pattern = self.string()?;
            let letters = if self.eat("flag")? { self.string()? } else { String::new() };
            with_regex(self.call, &pattern, regex_flags(&letters)?, |_| Ok(()))?;
            let flags = "ismxq".chars().filter(|&flag| letters.contains(flag)).collect();
            Term::LikeRegex { operand: left, pattern, flags }
        } else {
            return Ok(left);
        };
        Ok(self.add(term))
    }

    fn string(&mut self) -> Result<String> {
        let Token::String(text) = self.token.clone() else { return Err(self.unexpected()) };
        self.advance().map(|_| text)
    }

    fn value(&mut self) -> Result<TermId> {
        let value = self.sum()?;
        self.require(value, false)
    }

    fn sum(&mut self) -> Result<TermId> {
        use Arithmetic::{Add, Divide, Multiply, Remainder, Subtract};
        self.arithmetic(&[Add, Subtract], |this| {
            this.arithmetic(&[Multiply, Divide, Remainder], Self::signed)
        })
    }

    fn arithmetic(
        &mut self,
        operations: &[Arithmetic],
        operand: fn(&mut Self) -> Result<TermId>,
    ) -> Result<TermId> {
        let mut left = operand(self)?;
        while let Some(&operation) = operations.iter().find(|&&it| self.at(super::symbol(it))) {
            self.require(left, false)?;
            self.advance()?;
            let right = operand(self)?;
            left = self.add(Term::Arithmetic(operation, left, self.require(right, false)?));
        }
        Ok(left)
    }

    fn signed(&mut self) -> Result<TermId> {
        self.call.account().check_stack()?;
        let minus = self.eat("-")?;
        if !minus && !self.eat("+")? {
            return self.chain();
        }
        let operand = self.signed()?;
        match &self.terms[self.require(operand, false)?.0] {
            Term::Literal(bytes) if Node(bytes).tag() == Tag::Number => {
                let number = Numeric::read(Node(bytes).payload());
                self.terms[operand.0] = self.number(&if minus { number.neg() } else { number })?;
                Ok(operand)
            }
            _ => Ok(self.add(Term::Sign { minus, operand })),
        }
    }

    fn number(&self, number: &Numeric) -> Result<Term> {
        let mut out = self.call.buffer();
        build(Tag::Number, &mut out, |out| number.append(out))?;
        // A short literal with an exponent can be a long number.
        self.call.arena.filled(out.len(), 0u8)?;
        Ok(Term::Literal(out.to_vec()))
    }

    fn primary(&mut self) -> Result<TermId> {
        let misplaced = |message| Err(Error::new(SqlState::SYNTAX_ERROR, message));
        let term = match &self.token {
            Token::Symbol("$") => Term::Root,
            Token::Symbol("@") if self.filters == 0 => {
                return misplaced("@ is not allowed in root expressions");
            }
            Token::Symbol("@") => Term::Current,
            Token::Variable(name) => Term::Variable(name.clone()),
            Token::String(text) => {
                let mut out = self.call.buffer();
                build(Tag::String, &mut out, |out| out.extend_from_slice(text.as_bytes()))?;
                Term::Literal(out.to_vec())
            }
            Token::Number { .. } => {
                let _scratch = charge_scratch(self.call, self.lexer.written.len())?;
                self.number(&Numeric::parse(self.lexer.written)?)?
            }
            Token::Word(word) if word == "null" => Term::Literal(vec![Tag::Null as u8]),
            Token::Word(word) if word == "true" => Term::Literal(vec![Tag::True as u8]),
            Token::Word(word) if word == "false" => Term::Literal(vec![Tag::False as u8]),
            _ if self.at("last") && self.subscripts > 0 => Term::Last,
            _ if self.at("last") => return misplaced("LAST is allowed only in array subscripts"),
            _ => return Err(self.unexpected()),
        };
        self.advance()?;
        Ok(self.add(term))
    }

    fn chain(&mut self) -> Result<TermId> {
        let start = if self.eat("(")? {
            let inner = self.either()?;
            self.expect(")")?;
            if self.terms[inner.0].is_predicate() && self.eat("is")? {
                self.expect("unknown")?;
                return Ok(self.add(Term::IsUnknown(inner)));
            }
            inner
        } else {
            self.primary()?
        };
        let mut steps = Vec::new();
        while let Some(step) = self.step()? {
            steps.push(step);
        }
        match &mut self.terms[start.0] {
            _ if steps.is_empty() => {}
            Term::Chain(_, earlier) => earlier.extend(steps),
            _ => return Ok(self.add(Term::Chain(start, steps))),
        }
        Ok(start)
    }

    fn step(&mut self) -> Result<Option<Step>> {
        Ok(Some(if self.eat("?")? {
            self.filters += 1;
            let condition = self.in_parentheses(true)?;
            self.filters -= 1;
            Step::Filter(condition)
        } else if self.eat("[")? {
            let step = if self.eat("*")? { Step::AnyElement } else { self.elements()? };
            self.expect("]")?;
            step
        } else if !self.eat(".")? {
            return Ok(None);
        } else if self.eat("*")? {
            Step::AnyKey
        } else if self.eat("**")? {
            self.depths()?
        } else if let Token::Word(word) = self.token.clone() {
            self.advance()?;
            match METHODS.into_iter().find(|it| it.0.eq_ignore_ascii_case(&word)) {
                Some((name, most)) if self.eat("(")? => self.method(name, most)?,
                _ => Step::Key(word),
            }
        } else {
            Step::Key(self.string()?)
        }))
    }

    fn elements(&mut self) -> Result<Step> {
        let mut ranges = Vec::new();
        self.subscripts += 1;
        while ranges.is_empty() || self.eat(",")? {
            ranges.push((self.value()?, if self.eat("to")? { Some(self.value()?) } else { None }));
        }
        self.subscripts -= 1;
        Ok(Step::Elements(ranges))
    }

    fn integer(&mut self) -> Result<i64> {
        if self.token != (Token::Number { is_integer: true }) {
            return Err(self.unexpected());
        }
        let value = parse_integer(Type::INT4, self.lexer.written)?;
        self.advance().map(|_| value)
    }

    fn depths(&mut self) -> Result<Step> {
        if !self.eat("{")? {
            return Ok(Step::Descend(0, LAST));
        }
        let depth = |this: &mut Self| {
            if this.eat("last")? { Ok(LAST) } else { this.integer().map(|it| it as u32) }
        };
        let first = depth(self)?;
        let last = if self.eat("to")? { depth(self)? } else { first };
        self.expect("}").map(|()| Step::Descend(first, last))
    }

    fn method(&mut self, name: &'static str, most: usize) -> Result<Step> {
        if name == "datetime" && matches!(self.token, Token::String(_)) {
            return Err(Error::unsupported("the jsonpath method .datetime() with a template"));
        }
        let mut arguments = Vec::new();
        while arguments.len() < most && !self.at(")") && (arguments.is_empty() || self.eat(",")?) {
            let minus = name == "decimal" && !self.eat("+")? && self.eat("-")?;
            arguments.push(self.integer()? * if minus { -1 } else { 1 });
        }
        self.expect(")").map(|()| Step::Method(name, arguments))
    }
}
