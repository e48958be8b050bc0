//! Regular expressions with POSIX's choice of match: the leftmost, and then the longest, or the
//! shortest where the pattern is not greedy.
//!
//! A pattern compiles to a nondeterministic automaton in which each part of the tree owns one run
//! of instructions. Simulating it finds a match in time linear in the text and in memory that is
//! known, and charged, beforehand. Groups are placed afterwards, by asking which runs match which
//! spans. The common libraries prefer the first alternative instead, which gives other answers.

mod backtrack;
mod parse;
mod run;

use std::ops::Range;

use plimsoll_base::{Error, Result};
use plimsoll_memory::{Charge, KB};

use parse::{Anchor, Greed, Kind, Node, Parser, Set, too_complex};
use run::{Goal, Machine, Scratch};

use crate::Call;

const MAX_PROGRAM: usize = 200_000;
/// More than the tree takes for each byte of a pattern.
const TREE_BYTES: usize = 4 * size_of::<Node>();
const CACHED: usize = 4;
const LARGEST_CACHED: usize = 64 * KB;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Flags {
    pub ignore_case: bool,
    /// `.` and `[^...]` do not match a newline.
    newline_stops: bool,
    line_anchors: bool,
    expanded: bool,
    literal: bool,
}

impl Flags {
    /// Applies one option letter, or returns false if there is no such option.
    pub fn set(&mut self, option: char) -> Result<bool> {
        match option {
            'c' | 'i' => self.ignore_case = option == 'i',
            't' | 'x' => self.expanded = option == 'x',
            'q' => self.literal = true,
            'm' | 'n' | 'p' | 's' | 'w' => {
                self.newline_stops = "mnp".contains(option);
                self.line_anchors = "mnw".contains(option);
            }
            'b' | 'e' => {
                return Err(Error::unsupported(format_args!(
                    "regular expression option \"{option}\""
                )));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}

#[derive(Clone, Copy, Debug)]
enum Instruction {
    Char(char),
    Set(u32),
    Anchor(Anchor),
    /// The pattern that is looked for follows, up to `end`.
    Look {
        behind: bool,
        wanted: bool,
        end: u32,
    },
    /// Goes both on and there.
    Fork(u32),
    Jump(u32),
}

pub(crate) struct Regex {
    source: (String, Flags),
    root: Node,
    program: Vec<Instruction>,
    sets: Vec<Set>,
    ignore_case: bool,
    has_references: bool,
    /// One for each level of looking ahead or behind.
    scratch: Vec<Scratch>,
    /// The last match, and then each group within it.
    spans: Vec<Option<Range<usize>>>,
    charge: Charge,
}

/// Lends the compiled pattern, from the session's cache if it is there.
pub(crate) fn with_regex<T>(
    call: &Call<'_>,
    pattern: &str,
    flags: Flags,
    borrow: impl FnOnce(&mut Regex) -> Result<T>,
) -> Result<T> {
    let mut cache = call.context.locals().regexes.borrow_mut();
    match cache.iter().position(|regex| regex.source.0 == pattern && regex.source.1 == flags) {
        Some(0) => {}
        Some(at) => cache[..=at].rotate_right(1),
        None => {
            cache.truncate(CACHED - 1);
            cache.insert(0, Regex::compile(call, pattern, flags)?);
        }
    }
    let result = borrow(&mut cache[0]);
    if cache[0].charge.bytes() > LARGEST_CACHED {
        cache.remove(0);
    }
    result
}

/// No fewer instructions than [`emit`] adds.
fn size(node: &Node) -> usize {
    match &node.kind {
        Kind::Look { inner, .. } | Kind::Group(_, inner) => size(inner) + 1,
        Kind::Sequence(parts) => parts.iter().map(size).sum(),
        Kind::Choice(parts) => parts.iter().map(|part| size(part) + 2).sum(),
        Kind::Repeat { min, max, inner } => (size(inner) + 2) * max.unwrap_or(min + 1) as usize,
        _ => 1,
    }
    .min(MAX_PROGRAM + 1)
}

fn emit(node: &mut Node, program: &mut Vec<Instruction>) {
    // Leaves a place for an instruction whose target is not known yet.
    let hole = |program: &mut Vec<Instruction>| {
        program.push(Instruction::Jump(0));
        program.len() - 1
    };
    let start = program.len() as u32;
    match &mut node.kind {
        Kind::Char(c) => program.push(Instruction::Char(*c)),
        Kind::Set(set) => program.push(Instruction::Set(*set as u32)),
        Kind::Anchor(anchor) => program.push(Instruction::Anchor(*anchor)),
        Kind::Group(_, inner) => emit(inner, program),
        Kind::Reference(_) => {}
        Kind::Sequence(parts) => parts.iter_mut().for_each(|part| emit(part, program)),
        Kind::Look { behind, wanted, inner } => {
            let look = hole(program);
            emit(inner, program);
            program[look] =
                Instruction::Look { behind: *behind, wanted: *wanted, end: program.len() as u32 };
        }
        Kind::Choice(parts) => {
            let (last, mut exits) = (parts.len() - 1, Vec::new());
            for part in &mut parts[..last] {
                let fork = hole(program);
                emit(part, program);
                exits.push(hole(program));
                program[fork] = Instruction::Fork(program.len() as u32);
            }
            emit(&mut parts[last], program);
            let end = Instruction::Jump(program.len() as u32);
            exits.into_iter().for_each(|exit| program[exit] = end);
        }
        // The optional copies come first, so that the copy whose place is recorded is the last.
        Kind::Repeat { min, max, inner } => {
            let mut forks = Vec::new();
            for _ in 0..max.map_or(1, |max| max - *min) {
                forks.push(hole(program));
                emit(inner, program);
            }
            if max.is_none() {
                program.push(Instruction::Jump(start));
            }
            let end = Instruction::Fork(program.len() as u32);
            forks.into_iter().for_each(|fork| program[fork] = end);
            (0..*min).for_each(|_| emit(inner, program));
        }
    }
    node.code = (start, program.len() as u32);
}

impl Regex {
    fn compile(call: &Call<'_>, pattern: &str, flags: Flags) -> Result<Self> {
        let mut charge =
            call.account().charge(size_of::<Self>() + (pattern.len() + 2) * TREE_BYTES)?;
        let mut parser = Parser::new(call.account(), pattern, flags);
        let mut root = parser.pattern()?;
        let (size, levels) = (size(&root), parser.look_depth + 1);
        if size > MAX_PROGRAM {
            return Err(too_complex());
        }
        charge.grow(
            (size + 1) * (size_of::<Instruction>() + levels * Scratch::BYTES_PER_INSTRUCTION),
        )?;
        let mut program = Vec::with_capacity(size);
        emit(&mut root, &mut program);
        Ok(Self {
            source: (pattern.to_owned(), flags),
            root,
            scratch: (0..levels).map(|_| Scratch::new(program.len() + 1)).collect(),
            program,
            ignore_case: parser.flags.ignore_case,
            has_references: parser.has_references,
            spans: vec![None; parser.groups + 1],
            sets: parser.sets,
            charge,
        })
    }

    pub fn groups(&self) -> usize {
        self.spans.len() - 1
    }

    /// Where the last match was, for 0, or one of its groups.
    pub fn span(&self, group: usize) -> Option<Range<usize>> {
        self.spans.get(group)?.clone()
    }

    pub fn is_match(&mut self, call: &Call<'_>, text: &str) -> Result<bool> {
        if self.has_references {
            return Ok(self.search(call, text, 0, true)?.is_some());
        }
        let machine = Machine {
            program: &self.program,
            sets: &self.sets,
            ignore_case: self.ignore_case,
            ascii: call.context.locals().ascii_letters.get(),
            text,
            context: call.context,
        };
        Ok(machine.search(&mut self.scratch, self.root.code, 0..text.len(), Goal::Any)?.is_some())
    }

    /// The first match that starts at or after the byte `from`.
    pub fn find(
        &mut self,
        call: &Call<'_>,
        text: &str,
        from: usize,
    ) -> Result<Option<Range<usize>>> {
        self.search(call, text, from, false)
    }

    fn search(
        &mut self,
        call: &Call<'_>,
        text: &str,
        from: usize,
        any: bool,
    ) -> Result<Option<Range<usize>>> {
        let machine = Machine {
            program: &self.program,
            sets: &self.sets,
            ignore_case: self.ignore_case,
            ascii: call.context.locals().ascii_letters.get(),
            text,
            context: call.context,
        };
        if self.has_references {
            self.spans.fill(None);
            let mut search = backtrack::Search {
                machine,
                scratch: &mut self.scratch,
                spans: self.spans.clone(),
            };
            return search
                .find(&self.root, from, any, &mut self.spans)
                .map(|()| self.spans[0].clone());
        }
        let goal = Goal::Leftmost(self.root.greed.unwrap_or(Greed::Longest));
        let found = machine.search(&mut self.scratch, self.root.code, from..text.len(), goal)?;
        self.spans.fill(None);
        self.spans[0].clone_from(&found);
        if let Some(span) = found.clone() {
            Dissection { machine, scratch: &mut self.scratch, spans: &mut self.spans }
                .place(&self.root, span)?;
        }
        Ok(found)
    }
}

struct Dissection<'d> {
    machine: Machine<'d>,
    scratch: &'d mut [Scratch],
    spans: &'d mut [Option<Range<usize>>],
}

impl Dissection<'_> {
    fn matches(&mut self, code: (u32, u32), span: Range<usize>) -> Result<bool> {
        Ok(self.machine.search(self.scratch, code, span, Goal::Whole)?.is_some())
    }

    /// Where `left` ends and `right` begins, no earlier than `least`, when both match `span`.
    fn split(
        &mut self,
        left: (u32, u32),
        right: (u32, u32),
        greed: Option<Greed>,
        span: Range<usize>,
        least: usize,
    ) -> Result<usize> {
        let mut ends = least..span.end;
        while ends.start <= ends.end {
            let goal = Goal::Prefix { greed: greed.unwrap_or(Greed::Longest), least: ends.start };
            let Some(found) =
                self.machine.search(self.scratch, left, span.start..ends.end, goal)?
            else {
                break;
            };
            if self.matches(right, found.end..span.end)? {
                return Ok(found.end);
            } else if greed == Some(Greed::Shortest) {
                ends.start = found.end + 1;
            } else if found.end > 0 {
                ends.end = self.machine.text.floor_char_boundary(found.end - 1);
            } else {
                break;
            }
        }
        Ok(span.end)
    }

    /// Records the groups within `node`, which is known to match `span`.
    fn place(&mut self, node: &Node, mut span: Range<usize>) -> Result<()> {
        match &node.kind {
            _ if !node.captures => {}
            Kind::Group(number, inner) => {
                self.spans[*number] = Some(span.clone());
                self.place(inner, span)?;
            }
            Kind::Choice(parts) => {
                for part in parts {
                    if self.matches(part.code, span.clone())? {
                        return self.place(part, span);
                    }
                }
            }
            Kind::Sequence(parts) => {
                let mut rest = &parts[..];
                while rest.iter().any(|part| part.captures) {
                    // Neighbours without groups count as one part, while their greed agrees.
                    let mut greed = rest[0].greed;
                    let mut joins = |part: &&Node| {
                        !part.captures
                            && part.greed.is_none_or(|own| *greed.get_or_insert(own) == own)
                    };
                    let count = rest.iter().take_while(&mut joins).count().max(1);
                    let middle = rest[count - 1].code.1;
                    let end = match count == rest.len() {
                        true => span.end,
                        false => self.split(
                            (rest[0].code.0, middle),
                            (middle, node.code.1),
                            greed,
                            span.clone(),
                            span.start,
                        )?,
                    };
                    self.place(&rest[0], span.start..end)?;
                    (rest, span.start) = (&rest[count..], end);
                }
            }
            // Groups report the last time round.
            Kind::Repeat { max: Some(0), .. } => {}
            Kind::Repeat { min: 1.., inner, .. } => {
                let last = self.split(
                    (node.code.0, inner.code.0),
                    inner.code,
                    node.greed,
                    span.clone(),
                    span.start,
                )?;
                self.place(inner, last..span.end)?;
            }
            Kind::Repeat { inner, .. } if span.is_empty() => {
                let once = inner.greed != Some(Greed::Shortest)
                    && self.matches(inner.code, span.clone())?;
                return if once { self.place(inner, span) } else { Ok(()) };
            }
            Kind::Repeat { inner, max, .. } => {
                while *max != Some(1) {
                    match self.split(
                        inner.code,
                        node.code,
                        inner.greed,
                        span.clone(),
                        span.start + 1,
                    )? {
                        end if end == span.end => break,
                        end => span.start = end,
                    }
                }
                self.place(inner, span)?;
            }
            _ => {}
        }
        Ok(())
    }
}
