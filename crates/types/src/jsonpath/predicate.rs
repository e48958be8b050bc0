//! The conditions of a `jsonpath`, each of which is true, false or unknown.

use plimsoll_base::{Error, Result, SqlState};

use super::run::{Item, Run, is_suppressible};
use super::{Term, TermId};
use crate::json::Tag;
use crate::regex::{Flags, with_regex};
use crate::{Comparison, Datum};

type Truth = Option<bool>;

pub(super) fn regex_flags(letters: &str) -> Result<Flags> {
    if let Some(other) = letters.chars().find(|&c| !"ismxq".contains(c)) {
        return Err(Error::new(SqlState::SYNTAX_ERROR, "invalid input syntax for type jsonpath")
            .detail(format!("Unrecognized flag character \"{other}\" in LIKE_REGEX predicate.")));
    }
    let mut flags = Flags::default();
    flags.ignore_case = letters.contains('i');
    flags.set(match ['q', 'x', 's', 'm'].map(|flag| letters.contains(flag)) {
        [true, ..] => 'q',
        [_, true, ..] => {
            let message = "XQuery \"x\" flag (expanded regular expressions) is not implemented";
            return Err(Error::new(SqlState::FEATURE_NOT_SUPPORTED, message));
        }
        [.., true, true] => 'w',
        [.., true, false] => 's',
        [.., false, true] => 'n',
        [.., false, false] => 'p',
    })?;
    Ok(flags)
}

/// `None` for an error about the data.
fn attempt<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if is_suppressible(&error) => Ok(None),
        other => other.map(Some),
    }
}

impl<'a> Run<'_, 'a> {
    pub(super) fn holds(&self, id: TermId) -> Result<Truth> {
        self.call.account().check_stack()?;
        let text = |item: Item<'a>| item.tagged(Tag::String).map(|node| node.payload());
        match *self.path.term(id) {
            Term::And(left, right) => self.connect(left, right, false),
            Term::Or(left, right) => self.connect(left, right, true),
            Term::Not(inner) => Ok(self.holds(inner)?.map(|truth| !truth)),
            Term::IsUnknown(inner) => Ok(Some(self.holds(inner)?.is_none())),
            Term::Exists(inner) => attempt(self.exists(inner)),
            Term::Compare(comparison, left, right) => {
                self.any_pair(left, Some((right, true)), &|a, b| self.compare(comparison, a, b))
            }
            Term::StartsWith(left, right) => self.any_pair(left, Some((right, false)), &|a, b| {
                Ok(text(a).zip(text(b)).map(|(whole, start)| whole.starts_with(start)))
            }),
            Term::LikeRegex { operand, ref pattern, ref flags } => {
                self.any_pair(operand, None, &|item, _| {
                    let Some(text) = text(item) else { return Ok(None) };
                    with_regex(self.call, pattern, regex_flags(flags)?, |regex| {
                        regex.is_match(self.call, Datum::Bytes(text).str()).map(Some)
                    })
                })
            }
            _ => Err(Error::internal("a jsonpath value stands for a condition")),
        }
    }

    fn connect(&self, left: TermId, right: TermId, decisive: bool) -> Result<Truth> {
        let left = self.holds(left)?;
        if left == Some(decisive) {
            return Ok(left);
        }
        Ok(self.holds(right)?.and_then(|right| if right == decisive { Some(right) } else { left }))
    }

    /// Whether any pair of items passes. Beside the right operand is whether it is unwrapped.
    fn any_pair(
        &self,
        left: TermId,
        right: Option<(TermId, bool)>,
        test: &dyn Fn(Item<'a>, Item<'a>) -> Result<Truth>,
    ) -> Result<Truth> {
        let Some(left) = attempt(self.all(left, true))? else { return Ok(None) };
        let right = right.map(|(id, unwrap)| self.all(id, unwrap)).transpose();
        let Some(right) = attempt(right)? else { return Ok(None) };
        // Lax mode stops at the first true, and strict mode at the first unknown.
        let decisive = if self.path.strict { None } else { Some(true) };
        let mut so_far = Some(false);
        for a in left.iter() {
            self.call.context.poll()?;
            for b in right.as_ref().map_or(std::slice::from_ref(a), |items| &items[..]) {
                match test(*a, *b)? {
                    truth if truth == decisive => return Ok(truth),
                    Some(false) => {}
                    truth => so_far = truth,
                }
            }
        }
        Ok(so_far)
    }

    fn compare(&self, comparison: Comparison, a: Item<'a>, b: Item<'a>) -> Result<Truth> {
        let ordering = match (a, b) {
            _ if a.tagged(Tag::Null).is_some() != b.tagged(Tag::Null).is_some() => {
                return Ok(Some(comparison == Comparison::Ne));
            }
            (Item::Json(a), Item::Json(b))
                if a.tag().is_scalar() && a.tag().name() == b.tag().name() =>
            {
                Some(a.compare(b)?)
            }
            (Item::Moment(a), Item::Moment(b)) => a.compare(b, self)?,
            _ => None,
        };
        Ok(ordering.map(|it| comparison.holds(it)))
    }
}
