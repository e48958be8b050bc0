//! Matches a pattern that has back-references, which no automaton can, by trying every way.
//!
//! That may take exponential time, so it polls. Its only memory is the stack, which is checked.

use std::ops::Range;

use plimsoll_base::Result;

use super::parse::{Greed, Kind, Node};
use super::run::{Goal, Machine, Scratch};
use crate::text::to_lower;

type Spans = [Option<Range<usize>>];

/// Matches the rest of the pattern from a place in the text. True ends the search.
type Rest<'r, 's> = &'r mut dyn FnMut(&mut Search<'s>, usize) -> Result<bool>;

pub(super) struct Search<'s> {
    pub machine: Machine<'s>,
    pub scratch: &'s mut [Scratch],
    /// The groups on the way that is being tried.
    pub spans: Vec<Option<Range<usize>>>,
}

impl<'s> Search<'s> {
    /// Puts the first match from the byte `from` on in `best`. With `any`, any match will do.
    pub fn find(&mut self, root: &Node, from: usize, any: bool, best: &mut Spans) -> Result<()> {
        let (text, is_lazy) = (self.machine.text, root.greed == Some(Greed::Shortest));
        for start in (from..=text.len()).filter(|&at| text.is_char_boundary(at)) {
            self.node(root, start, &mut |this, end| {
                if best[0]
                    .as_ref()
                    .is_none_or(|it| if is_lazy { end < it.end } else { end > it.end })
                {
                    best.clone_from_slice(&this.spans);
                    best[0] = Some(start..end);
                }
                Ok(any || end == if is_lazy { start } else { text.len() })
            })?;
            if best[0].is_some() {
                break;
            }
        }
        Ok(())
    }

    /// Where the one character that `node` takes ends, if it is at `at`.
    fn step(&self, node: &Node, at: usize) -> Option<usize> {
        let c = self.machine.text[at..].chars().next()?;
        self.machine
            .accepts(self.machine.program[node.code.0 as usize], c)
            .then(|| at + c.len_utf8())
    }

    fn node(&mut self, node: &Node, at: usize, rest: Rest<'_, 's>) -> Result<bool> {
        self.machine.context.locals().account().check_stack()?;
        self.machine.context.poll()?;
        let end = match &node.kind {
            Kind::Char(_) | Kind::Set(_) => self.step(node, at),
            Kind::Anchor(_) | Kind::Look { .. } => {
                let goal = Goal::Prefix { greed: Greed::Shortest, least: 0 };
                self.machine.search(self.scratch, node.code, at..at, goal)?.map(|_| at)
            }
            Kind::Reference(number) => {
                self.spans[*number].clone().and_then(|span| self.again(span, at))
            }
            Kind::Sequence(parts) => return self.sequence(parts, at, rest),
            Kind::Repeat { .. } => return self.repeat(node, 0, at, rest),
            Kind::Choice(parts) => {
                return parts
                    .iter()
                    .try_fold(false, |done, part| Ok(done || self.node(part, at, rest)?));
            }
            Kind::Group(number, inner) => {
                return self.node(inner, at, &mut |this, end| {
                    let before = this.spans[*number].replace(at..end);
                    let done = rest(this, end)?;
                    this.spans[*number] = before;
                    Ok(done)
                });
            }
        };
        end.map_or(Ok(false), |end| rest(self, end))
    }

    /// Where the text of `span` ends, if it comes again at `at`.
    fn again(&self, span: Range<usize>, at: usize) -> Option<usize> {
        let Machine { text, ignore_case, ascii, .. } = self.machine;
        text[span].chars().try_fold(at, |at, wanted| {
            let c = text[at..].chars().next()?;
            let folds = ignore_case && (!ascii || c.is_ascii());
            (c == wanted || (folds && to_lower(c) == to_lower(wanted))).then(|| at + c.len_utf8())
        })
    }

    fn sequence(&mut self, parts: &[Node], at: usize, rest: Rest<'_, 's>) -> Result<bool> {
        let Some((first, others)) = parts.split_first() else { return rest(self, at) };
        self.node(first, at, &mut |this, end| this.sequence(others, end, rest))
    }

    /// A repetition that has been round `count` times.
    fn repeat(&mut self, node: &Node, count: u32, at: usize, rest: Rest<'_, 's>) -> Result<bool> {
        let Kind::Repeat { min, max, ref inner } = node.kind else { return Ok(false) };
        let (is_lazy, most) = (node.greed == Some(Greed::Shortest), max.unwrap_or(u32::MAX));
        if most > 0 && matches!(inner.kind, Kind::Char(_) | Kind::Set(_)) {
            return self.run(inner, (min, most), is_lazy, at, rest);
        }
        Ok((is_lazy && count >= min && rest(self, at)?)
            || (count < most
                && self.node(inner, at, &mut |this, end| match end > at || count < min {
                    true => this.repeat(node, count + 1, end, rest),
                    false => Ok(count == 0 && rest(this, end)?),
                })?)
            || (!is_lazy && count >= min && rest(self, at)?))
    }

    /// A repetition of one character, which takes no stack.
    fn run(
        &mut self,
        one: &Node,
        (min, most): (u32, u32),
        is_lazy: bool,
        mut at: usize,
        rest: Rest<'_, 's>,
    ) -> Result<bool> {
        let mut count = 0;
        loop {
            if is_lazy && count >= min && rest(self, at)? {
                return Ok(true);
            }
            let Some(next) = self.step(one, at).filter(|_| count < most) else { break };
            (count, at) = (count + 1, next);
        }
        for _ in (min..=count).filter(|_| !is_lazy) {
            if rest(self, at)? {
                return Ok(true);
            }
            at = self.machine.text.floor_char_boundary(at.saturating_sub(1));
        }
        Ok(false)
    }
}
