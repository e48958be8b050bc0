//! Simulates a run of a compiled pattern over part of a text, following every path at once.

use std::ops::Range;

use plimsoll_base::Result;

use super::Instruction;
use super::parse::{Anchor, Greed, Member, Set, is_word};
use crate::Context;
use crate::text::{to_lower, to_upper};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Goal {
    /// Any match within the span.
    Any,
    Leftmost(Greed),
    /// A match from the span's start that ends no earlier than `least`.
    Prefix {
        greed: Greed,
        least: usize,
    },
    /// A match that ends where the span does.
    Suffix,
    Whole,
}

/// The instruction that a path has reached, and where in the text it began.
type Path = (u32, u32);

pub(super) struct Scratch {
    /// The step in which each instruction was last reached.
    visited: Vec<u64>,
    step: u64,
    /// Both lists are in the order in which their paths began.
    waiting: Vec<Path>,
    advanced: Vec<Path>,
    forks: Vec<u32>,
}

impl Scratch {
    pub const BYTES_PER_INSTRUCTION: usize = 8 + 2 * size_of::<Path>() + 4;

    pub fn new(len: usize) -> Self {
        let paths = || Vec::with_capacity(len);
        Self {
            visited: vec![0; len],
            step: 0,
            waiting: paths(),
            advanced: paths(),
            forks: Vec::with_capacity(len),
        }
    }
}

pub(super) struct Machine<'m> {
    pub program: &'m [Instruction],
    pub sets: &'m [Set],
    pub ignore_case: bool,
    /// No character beyond ASCII has a case or a class.
    pub ascii: bool,
    pub text: &'m str,
    pub context: &'m dyn Context,
}

impl Machine<'_> {
    /// Matches the instructions `code` within `span`. Anchors see the whole text.
    pub fn search(
        &self,
        scratch: &mut [Scratch],
        code: (u32, u32),
        span: Range<usize>,
        goal: Goal,
    ) -> Result<Option<Range<usize>>> {
        let Some((own, deeper)) = scratch.split_first_mut() else { return Ok(None) };
        let first = self.program[code.0 as usize..code.1 as usize].first();
        let floats = matches!(goal, Goal::Any | Goal::Leftmost(_) | Goal::Suffix)
            && !matches!(first, Some(Instruction::Anchor(Anchor::TextStart)));
        let (greed, least) = match goal {
            Goal::Any => (Greed::Shortest, 0),
            Goal::Leftmost(greed) => (greed, 0),
            Goal::Prefix { greed, least } => (greed, least),
            Goal::Suffix | Goal::Whole => (Greed::Shortest, span.end),
        };
        let (mut at, mut best) = (span.start, None::<Range<usize>>);
        own.advanced.clear();
        loop {
            if best.is_none() && (floats || at == span.start) {
                if let (Some(&Instruction::Char(c)), true) =
                    (first, floats && own.advanced.is_empty() && !self.ignore_case)
                {
                    let Some(skipped) = self.text[at..span.end].find(c) else { return Ok(None) };
                    at += skipped;
                }
                own.advanced.push((code.0, at as u32));
            }
            if let Some(start) = self.spread(own, deeper, code.1, at)?
                && at >= least
            {
                best = Some(start as usize..at);
                if goal == Goal::Any {
                    return Ok(best);
                }
                own.waiting
                    .retain(|path| path.1 < start || (path.1 == start && greed == Greed::Longest));
            }
            let finished = own.waiting.is_empty() && (best.is_some() || !floats);
            let Some(c) = self.text[at..span.end].chars().next().filter(|_| !finished) else {
                return Ok(best);
            };
            own.advanced.clear();
            let accepted =
                own.waiting.iter().filter(|path| self.accepts(self.program[path.0 as usize], c));
            own.advanced.extend(accepted.map(|&(next, start)| (next + 1, start)));
            at += c.len_utf8();
        }
    }

    /// Follows each advanced path until it needs a character. Returns where the earliest path to
    /// reach `end` began.
    fn spread(
        &self,
        own: &mut Scratch,
        deeper: &mut [Scratch],
        end: u32,
        at: usize,
    ) -> Result<Option<u32>> {
        own.step += 1;
        if own.step.is_multiple_of(1024) {
            self.context.poll()?;
        }
        own.waiting.clear();
        own.forks.clear();
        let mut matched = None;
        for &(from, start) in &own.advanced {
            let mut path = Some(from);
            while let Some(next) = path.take().or_else(|| own.forks.pop()) {
                if std::mem::replace(&mut own.visited[next as usize], own.step) == own.step {
                    continue;
                } else if next == end {
                    matched = Some(start);
                    continue;
                }
                match self.program[next as usize] {
                    Instruction::Char(_) | Instruction::Set(_) => own.waiting.push((next, start)),
                    Instruction::Jump(target) => path = Some(target),
                    Instruction::Fork(target) => {
                        own.forks.push(target);
                        path = Some(next + 1);
                    }
                    Instruction::Anchor(anchor) => {
                        path = self.holds(anchor, at).then_some(next + 1)
                    }
                    Instruction::Look { behind, wanted, end } => {
                        let (span, goal) = match behind {
                            true => (
                                self.text.floor_char_boundary(
                                    at.saturating_sub(self.reach(next + 1, end)),
                                )..at,
                                Goal::Suffix,
                            ),
                            false => (
                                at..self.text.len(),
                                Goal::Prefix { greed: Greed::Shortest, least: 0 },
                            ),
                        };
                        path = (self.search(deeper, (next + 1, end), span, goal)?.is_some()
                            == wanted)
                            .then_some(end);
                    }
                }
            }
        }
        Ok(matched)
    }

    /// The most bytes that these instructions can match.
    fn reach(&self, from: u32, to: u32) -> usize {
        let loops = (from..to).any(
            |at| matches!(self.program[at as usize], Instruction::Jump(target) if target < at),
        );
        if loops { usize::MAX } else { 4 * (to - from) as usize }
    }

    #[inline]
    pub fn accepts(&self, instruction: Instruction, c: char) -> bool {
        let is_known = !self.ascii || c.is_ascii();
        let in_any_case = |test: &dyn Fn(char) -> bool| {
            test(c) || (self.ignore_case && is_known && (test(to_lower(c)) || test(to_upper(c))))
        };
        match instruction {
            Instruction::Char(wanted) => {
                c == wanted
                    || (self.ignore_case
                        && is_known
                        && (c == to_lower(wanted) || c == to_upper(wanted)))
            }
            Instruction::Set(set) => {
                let Set { members, negated } = &self.sets[set as usize];
                let holds = |member: &Member| match *member {
                    Member::Range(low, high) => in_any_case(&|c| (low..=high).contains(&c)),
                    Member::Class(test, wanted) => (is_known && test(c)) == wanted,
                };
                members.iter().any(holds) != *negated
            }
            _ => false,
        }
    }

    fn holds(&self, anchor: Anchor, at: usize) -> bool {
        let (before, after) = (self.text[..at].chars().next_back(), self.text[at..].chars().next());
        let is_word = |c: char| is_word(c) && (!self.ascii || c.is_ascii());
        let words = || (before.is_some_and(is_word), after.is_some_and(is_word));
        match anchor {
            Anchor::TextStart => before.is_none(),
            Anchor::TextEnd => after.is_none(),
            Anchor::LineStart => before.is_none_or(|c| c == '\n'),
            Anchor::LineEnd => after.is_none_or(|c| c == '\n'),
            Anchor::WordStart => words() == (false, true),
            Anchor::WordEnd => words() == (true, false),
            Anchor::WordEdge => words().0 != words().1,
            Anchor::NotWordEdge => words().0 == words().1,
        }
    }
}
