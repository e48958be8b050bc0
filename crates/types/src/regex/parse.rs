//! Reads PostgreSQL's advanced regular expressions into a tree.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_memory::Account;

use super::Flags;

const MAX_DEPTH: usize = 64;
const MAX_COUNT: u32 = 255;

/// Whether a part takes the longest or the shortest text that lets the rest match.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Greed {
    Longest,
    Shortest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Anchor {
    TextStart,
    TextEnd,
    LineStart,
    LineEnd,
    WordStart,
    WordEnd,
    WordEdge,
    NotWordEdge,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Member {
    Range(char, char),
    /// A named class, or with `false` its complement.
    Class(fn(char) -> bool, bool),
}

#[derive(Debug)]
pub(super) struct Set {
    pub members: Vec<Member>,
    pub negated: bool,
}

#[derive(Debug)]
pub(super) enum Kind {
    Char(char),
    /// An index into the sets.
    Set(usize),
    Anchor(Anchor),
    Look {
        behind: bool,
        wanted: bool,
        inner: Box<Node>,
    },
    Group(usize, Box<Node>),
    /// The text of this group again.
    Reference(usize),
    Sequence(Vec<Node>),
    Choice(Vec<Node>),
    Repeat {
        min: u32,
        max: Option<u32>,
        inner: Box<Node>,
    },
}

#[derive(Debug)]
pub(super) struct Node {
    pub kind: Kind,
    pub greed: Option<Greed>,
    pub captures: bool,
    /// Its instructions, once compiled: the first, and the one past the last.
    pub code: (u32, u32),
}

impl From<Kind> for Node {
    fn from(kind: Kind) -> Self {
        let (greed, captures) = match &kind {
            Kind::Group(_, inner) => (inner.greed, true),
            Kind::Repeat { inner, .. } => (inner.greed, inner.captures),
            Kind::Sequence(parts) => {
                (parts.iter().find_map(|part| part.greed), parts.iter().any(|part| part.captures))
            }
            Kind::Choice(parts) => (Some(Greed::Longest), parts.iter().any(|part| part.captures)),
            _ => (None, false),
        };
        Self { kind, greed, captures, code: (0, 0) }
    }
}

pub(super) fn invalid(reason: &str) -> Error {
    Error::new(
        SqlState::INVALID_REGULAR_EXPRESSION,
        format!("invalid regular expression: {reason}"),
    )
}

pub(super) fn too_complex() -> Error {
    invalid("regular expression is too complex")
}

pub(super) fn is_word(c: char) -> bool {
    c == '_' || crate::text::is_alphanumeric(c)
}

pub(super) struct Parser<'p> {
    account: &'p Account,
    rest: &'p str,
    pub flags: Flags,
    pub sets: Vec<Set>,
    pub groups: usize,
    /// The groups that have ended, which can be referred to.
    closed: Vec<usize>,
    pub has_references: bool,
    looking: usize,
    /// How deeply look-ahead and look-behind nest.
    pub look_depth: usize,
}

enum Escape {
    Char(char),
    Class(Member),
    Anchor(Anchor),
    Reference(usize),
}

impl<'p> Parser<'p> {
    pub fn new(account: &'p Account, pattern: &'p str, flags: Flags) -> Self {
        Self {
            account,
            rest: pattern,
            flags,
            sets: Vec::new(),
            groups: 0,
            closed: Vec::new(),
            has_references: false,
            looking: 0,
            look_depth: 0,
        }
    }

    pub fn pattern(&mut self) -> Result<Node> {
        self.flags.literal = self.flags.literal || self.eat("***=");
        if !self.flags.literal {
            self.eat("***:");
            if self
                .rest
                .strip_prefix("(?")
                .is_some_and(|rest| rest.starts_with(char::is_alphabetic))
            {
                let (options, rest) = self.rest[2..]
                    .split_once(')')
                    .ok_or_else(|| invalid("invalid embedded option"))?;
                for option in options.chars() {
                    if !self.flags.set(option)? {
                        return Err(invalid("invalid embedded option"));
                    }
                }
                self.rest = rest;
            }
        }
        if self.flags.literal {
            return Ok(
                Kind::Sequence(self.rest.chars().map(|c| Kind::Char(c).into()).collect()).into()
            );
        }
        let node = self.choice(0)?;
        if self.rest.is_empty() { Ok(node) } else { Err(invalid("parentheses () not balanced")) }
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn take(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    fn skip_comments(&mut self) {
        loop {
            let before = self.rest.len();
            if self.flags.expanded {
                self.rest = self.rest.trim_start();
            }
            let end = if self.eat("(?#") {
                Some(')')
            } else {
                (self.flags.expanded && self.eat("#")).then_some('\n')
            };
            if let Some(end) = end {
                self.rest = self.rest.split_once(end).map_or("", |(_, rest)| rest);
            }
            if self.rest.len() == before {
                return;
            }
        }
    }

    fn choice(&mut self, depth: usize) -> Result<Node> {
        self.account.check_stack()?;
        if depth > MAX_DEPTH {
            return Err(too_complex());
        }
        let mut branches = Vec::new();
        loop {
            let mut parts = Vec::new();
            self.skip_comments();
            while !(self.rest.is_empty() || self.rest.starts_with(['|', ')'])) {
                let atom = self.atom(depth)?;
                parts.push(self.quantified(atom)?);
                self.skip_comments();
            }
            parts.shrink_to_fit();
            let branch = Node::from(Kind::Sequence(parts));
            match (self.eat("|"), branches.is_empty()) {
                (false, true) => return Ok(branch),
                (true, _) => branches.push(branch),
                (false, false) => {
                    branches.push(branch);
                    return Ok(Kind::Choice(branches).into());
                }
            }
        }
    }

    fn at_bound(&self) -> bool {
        matches!(self.rest.as_bytes(), [b'{', b'0'..=b'9', ..])
    }

    fn atom(&mut self, depth: usize) -> Result<Node> {
        if self.at_bound() || self.rest.starts_with(['*', '+', '?']) {
            return Err(invalid("quantifier operand invalid"));
        }
        let lines = self.flags.line_anchors;
        let kind = match self.take().unwrap_or_default() {
            '(' => return self.group(depth),
            '[' if self.eat("[:<:]]") => Kind::Anchor(Anchor::WordStart),
            '[' if self.eat("[:>:]]") => Kind::Anchor(Anchor::WordEnd),
            '[' => self.bracket()?,
            '.' => self.set(Vec::new(), true),
            '^' => Kind::Anchor(if lines { Anchor::LineStart } else { Anchor::TextStart }),
            '$' => Kind::Anchor(if lines { Anchor::LineEnd } else { Anchor::TextEnd }),
            '\\' => match self.escape()? {
                Escape::Char(c) => Kind::Char(c),
                Escape::Class(class) => self.set(vec![class], false),
                Escape::Anchor(anchor) => Kind::Anchor(anchor),
                Escape::Reference(number) => Kind::Reference(number),
            },
            c => Kind::Char(c),
        };
        Ok(kind.into())
    }

    fn group(&mut self, depth: usize) -> Result<Node> {
        let looks =
            [("?=", false, true), ("?!", false, false), ("?<=", true, true), ("?<!", true, false)];
        let look = looks.into_iter().find(|(mark, ..)| self.eat(mark));
        let captures = look.is_none() && !self.eat("?:") && self.looking == 0;
        self.groups += usize::from(captures);
        let number = self.groups;
        self.looking += usize::from(look.is_some());
        self.look_depth = self.look_depth.max(self.looking);
        let inner = self.choice(depth + 1)?;
        self.looking -= usize::from(look.is_some());
        match look {
            _ if !self.eat(")") => Err(invalid("parentheses () not balanced")),
            Some((_, behind, wanted)) => {
                Ok(Kind::Look { behind, wanted, inner: inner.into() }.into())
            }
            None if captures => {
                self.closed.push(number);
                Ok(Kind::Group(number, inner.into()).into())
            }
            None => Ok(inner),
        }
    }

    fn quantified(&mut self, atom: Node) -> Result<Node> {
        self.skip_comments();
        let mut exact = false;
        let (min, max) = match () {
            () if matches!(atom.kind, Kind::Anchor(_) | Kind::Look { .. }) => return Ok(atom),
            () if self.eat("*") => (0, None),
            () if self.eat("+") => (1, None),
            () if self.eat("?") => (0, Some(1)),
            () if self.at_bound() => {
                self.eat("{");
                let min = self.digits(10, 9).unwrap_or(0);
                exact = !self.eat(",");
                let max = if exact { Some(min) } else { self.digits(10, 9) };
                if self.rest.is_empty() {
                    return Err(invalid("braces {} not balanced"));
                } else if !self.eat("}") || min > max.unwrap_or(MAX_COUNT) || max > Some(MAX_COUNT)
                {
                    return Err(invalid("invalid repetition count(s)"));
                }
                (min, max)
            }
            () => return Ok(atom),
        };
        let greed = if self.eat("?") { Greed::Shortest } else { Greed::Longest };
        let node = Node::from(Kind::Repeat { min, max, inner: atom.into() });
        Ok(Node { greed: if exact { node.greed } else { Some(greed) }, ..node })
    }

    /// Up to `most` digits, if there are any.
    fn digits(&mut self, radix: u32, most: usize) -> Option<u32> {
        let len = self.rest.chars().take(most).take_while(|c| c.is_digit(radix)).count();
        let (digits, rest) = self.rest.split_at(len);
        self.rest = rest;
        u32::from_str_radix(digits, radix).ok()
    }

    fn escape(&mut self) -> Result<Escape> {
        let bad = || invalid("invalid escape \\ sequence");
        let letter = self.take().ok_or_else(bad)?;
        let class =
            |test: fn(char) -> bool| Ok(Escape::Class(Member::Class(test, letter.is_lowercase())));
        let code = match letter {
            'd' | 'D' => return class(|c| c.is_ascii_digit()),
            's' | 'S' => return class(char::is_whitespace),
            'w' | 'W' => return class(is_word),
            'A' => return Ok(Escape::Anchor(Anchor::TextStart)),
            'Z' => return Ok(Escape::Anchor(Anchor::TextEnd)),
            'm' => return Ok(Escape::Anchor(Anchor::WordStart)),
            'M' => return Ok(Escape::Anchor(Anchor::WordEnd)),
            'y' => return Ok(Escape::Anchor(Anchor::WordEdge)),
            'Y' => return Ok(Escape::Anchor(Anchor::NotWordEdge)),
            '1'..='9' => return self.reference(letter),
            '0' => self.digits(8, 2).or(Some(0)),
            'x' => self.digits(16, 8),
            'u' | 'U' => {
                let (len, before) = (if letter == 'u' { 4 } else { 8 }, self.rest.len());
                self.digits(16, len).filter(|_| before - self.rest.len() == len)
            }
            'c' => self.take().map(|c| c as u32 & 31),
            'B' => Some('\\'.into()),
            'e' => Some(27),
            _ if letter.is_ascii_alphabetic() => "abtnvfr".find(letter).map(|at| 7 + at as u32),
            _ => Some(letter.into()),
        };
        code.and_then(char::from_u32).map(Escape::Char).ok_or_else(bad)
    }

    /// A back-reference, or with more digits than there are groups, a character in octal.
    fn reference(&mut self, first: char) -> Result<Escape> {
        let (before, first) = (self.rest, first as u32 - '0' as u32);
        let joined = |this: &mut Self, radix: u32, most| {
            let more = this.digits(radix, most).unwrap_or(0);
            first * radix.pow((before.len() - this.rest.len()) as u32) + more
        };
        let number = joined(self, 10, 8) as usize;
        if number > 9 && number > self.groups {
            self.rest = before;
            let code = char::from_u32(joined(self, 8, if first > 3 { 1 } else { 2 }))
                .filter(|_| first < 8);
            return code.map(Escape::Char).ok_or_else(|| invalid("invalid escape \\ sequence"));
        } else if self.looking > 0 || !self.closed.contains(&number) {
            return Err(invalid("invalid backreference number"));
        }
        self.has_references = true;
        Ok(Escape::Reference(number))
    }

    fn set(&mut self, mut members: Vec<Member>, negated: bool) -> Kind {
        if negated && self.flags.newline_stops {
            members.push(Member::Range('\n', '\n'));
        }
        self.sets.push(Set { members, negated });
        Kind::Set(self.sets.len() - 1)
    }

    fn bracket(&mut self) -> Result<Kind> {
        let (negated, mut members) = (self.eat("^"), Vec::new());
        while members.is_empty() || !self.eat("]") {
            let first = self.bracket_item()?;
            let is_range = self.rest.starts_with('-') && !self.rest.starts_with("-]");
            members.push(if is_range && self.eat("-") {
                let chained = |rest: &str| rest.starts_with('-') && !rest.starts_with("-]");
                match (first, self.bracket_item()?) {
                    (Member::Range(low, _), Member::Range(high, _))
                        if low <= high && !chained(self.rest) =>
                    {
                        Member::Range(low, high)
                    }
                    _ => return Err(invalid("invalid character range")),
                }
            } else {
                first
            });
        }
        Ok(self.set(members, negated))
    }

    fn bracket_item(&mut self) -> Result<Member> {
        let unbalanced = || invalid("brackets [] not balanced");
        for (open, close) in [("[:", ":]"), ("[.", ".]"), ("[=", "=]")] {
            if self.eat(open) {
                let (name, rest) = self.rest.split_once(close).ok_or_else(unbalanced)?;
                self.rest = rest;
                return match name.parse() {
                    _ if open == "[:" => self.class(name).map(|test| Member::Class(test, true)),
                    Ok(c) => Ok(Member::Range(c, c)),
                    Err(_) => {
                        Err(Error::unsupported("a named collating element in a regular expression"))
                    }
                };
            }
        }
        match self.take().ok_or_else(unbalanced)? {
            '\\' => match self.escape()? {
                Escape::Char(c) => Ok(Member::Range(c, c)),
                Escape::Class(class) => Ok(class),
                Escape::Anchor(_) | Escape::Reference(_) => {
                    Err(invalid("invalid escape \\ sequence"))
                }
            },
            c => Ok(Member::Range(c, c)),
        }
    }

    fn class(&self, name: &str) -> Result<fn(char) -> bool> {
        Ok(match name {
            "alnum" => crate::text::is_alphanumeric,
            "alpha" => char::is_alphabetic,
            "lower" | "upper" if self.flags.ignore_case => char::is_alphabetic,
            "lower" => char::is_lowercase,
            "upper" => char::is_uppercase,
            "ascii" => |c| c.is_ascii(),
            "blank" => |c| c == ' ' || c == '\t',
            "cntrl" => char::is_control,
            "digit" => |c| c.is_ascii_digit(),
            "graph" => |c| !c.is_control() && !c.is_whitespace(),
            "print" => |c| !c.is_control(),
            "punct" => |c| !c.is_control() && !c.is_whitespace() && !c.is_alphanumeric(),
            "space" => char::is_whitespace,
            "word" => is_word,
            "xdigit" => |c| c.is_ascii_hexdigit(),
            _ => return Err(invalid("invalid character class")),
        })
    }
}
