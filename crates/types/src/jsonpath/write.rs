//! The canonical text of a `jsonpath`.

use plimsoll_base::Result;
use plimsoll_memory::Buffer;

use super::{LAST, Path, Step, Term, TermId, symbol};
use crate::json::{Node, Tag, write};
use crate::{Arithmetic, Comparison};

/// How tightly a term binds.
fn rank(term: &Term) -> u8 {
    match term {
        Term::Or(..) => 0,
        Term::And(..) => 1,
        Term::Compare(..) | Term::StartsWith(..) => 2,
        Term::Arithmetic(Arithmetic::Add | Arithmetic::Subtract, ..) => 3,
        Term::Arithmetic(..) => 4,
        Term::Sign { .. } => 5,
        _ => 6,
    }
}

impl Path {
    pub(super) fn write(&self, out: &mut Buffer) -> Result<()> {
        out.extend_from_slice(if self.strict { b"strict " } else { b"" })?;
        self.write_term(self.whole(), true, out)
    }

    /// With `enclose`, an operation gets parentheses.
    fn write_term(&self, id: TermId, enclose: bool, out: &mut Buffer) -> Result<()> {
        out.account().check_stack()?;
        let term = self.term(id);
        let operand =
            |id, out: &mut Buffer| self.write_term(id, rank(self.term(id)) <= rank(term), out);
        let infix = |left, symbol: &str, right, out: &mut Buffer| {
            operand(left, out)?;
            write!(out, " {symbol} ")?;
            operand(right, out)
        };
        if enclose && (rank(term) < 6 || matches!(term, Term::LikeRegex { .. })) {
            return self.between("(", id, ")", out);
        }
        match *term {
            Term::Literal(ref bytes) => write::binary(Node(bytes), None, out),
            Term::Root => out.push(b'$'),
            Term::Current => out.push(b'@'),
            Term::Last => out.extend_from_slice(b"last"),
            Term::Variable(ref name) => {
                out.push(b'$').and_then(|()| write::string(name.as_bytes(), out))
            }
            Term::Chain(start, ref steps) => {
                match self.term(start) {
                    Term::Literal(bytes) if Node(bytes).tag() == Tag::Number => {
                        self.between("(", start, ")", out)
                    }
                    Term::Not(_) | Term::IsUnknown(_) | Term::Exists(_) => {
                        self.between("(", start, ")", out)
                    }
                    _ => self.write_term(start, true, out),
                }?;
                steps.iter().try_for_each(|step| self.write_step(step, out))
            }
            Term::Sign { minus, operand: value } => {
                out.push(if minus { b'-' } else { b'+' }).and_then(|()| operand(value, out))
            }
            Term::Arithmetic(operation, left, right) => infix(left, symbol(operation), right, out),
            Term::Compare(Comparison::Eq, left, right) => infix(left, "==", right, out),
            Term::Compare(Comparison::Ne, left, right) => infix(left, "!=", right, out),
            Term::Compare(comparison, left, right) => infix(left, comparison.symbol(), right, out),
            Term::StartsWith(left, right) => infix(left, "starts with", right, out),
            Term::And(left, right) => infix(left, "&&", right, out),
            Term::Or(left, right) => infix(left, "||", right, out),
            Term::LikeRegex { operand: value, ref pattern, ref flags } => {
                operand(value, out)?;
                out.extend_from_slice(b" like_regex ")?;
                write::string(pattern.as_bytes(), out)?;
                if flags.is_empty() { Ok(()) } else { write!(out, " flag \"{flags}\"") }
            }
            Term::Not(inner) => self.between("!(", inner, ")", out),
            Term::IsUnknown(inner) => self.between("(", inner, ") is unknown", out),
            Term::Exists(inner) => self.between("exists (", inner, ")", out),
        }
    }

    fn between(&self, before: &str, id: TermId, after: &str, out: &mut Buffer) -> Result<()> {
        out.extend_from_slice(before.as_bytes())?;
        self.write_term(id, false, out)?;
        out.extend_from_slice(after.as_bytes())
    }

    fn write_step(&self, step: &Step, out: &mut Buffer) -> Result<()> {
        let depth = |depth: u32| if depth == LAST { "last".into() } else { depth.to_string() };
        match *step {
            Step::Key(ref key) => out.push(b'.').and_then(|()| write::string(key.as_bytes(), out)),
            Step::AnyKey => out.extend_from_slice(b".*"),
            Step::AnyElement => out.extend_from_slice(b"[*]"),
            Step::Elements(ref ranges) => {
                for (index, &(from, to)) in ranges.iter().enumerate() {
                    self.between(if index == 0 { "[" } else { "," }, from, "", out)?;
                    to.map_or(Ok(()), |to| self.between(" to ", to, "", out))?;
                }
                out.push(b']')
            }
            Step::Descend(0, LAST) => out.extend_from_slice(b".**"),
            Step::Descend(first, last) if first == last => write!(out, ".**{{{}}}", depth(first)),
            Step::Descend(first, last) => write!(out, ".**{{{} to {}}}", depth(first), depth(last)),
            Step::Filter(condition) => self.between("?(", condition, ")", out),
            Step::Method(name, ref arguments) => {
                let arguments: Vec<_> = arguments.iter().map(i64::to_string).collect();
                write!(out, ".{name}({})", arguments.join(","))
            }
        }
    }
}
