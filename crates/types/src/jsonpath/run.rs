//! Runs a `jsonpath`. Items are handed on one at a time, so a test can stop at the first.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_memory::ChargedVec;

use super::moment::Moment;
use super::{LAST, Path, Step, Term, TermId, symbol};
use crate::errors::{clip, invalid_parameter};
use crate::json::{Node, Tag, build};
use crate::numeric::{Decimal, Numeric, Rounding, charge_scratch};
use crate::{Arithmetic, Call, Datum};

/// What a path finds.
#[derive(Clone, Copy)]
pub(crate) enum Item<'a> {
    Json(Node<'a>),
    Moment(Moment),
}

impl<'a> Item<'a> {
    pub(super) fn of_truth(truth: Option<bool>) -> Self {
        Self::Json(Node(match truth {
            None => &[Tag::Null as u8],
            Some(false) => &[Tag::False as u8],
            Some(true) => &[Tag::True as u8],
        }))
    }

    /// The node, if it has this tag.
    pub(crate) fn tagged(self, tag: Tag) -> Option<Node<'a>> {
        match self {
            Self::Json(node) if node.tag() == tag => Some(node),
            _ => None,
        }
    }

    pub(super) fn number(self) -> Option<Numeric> {
        self.tagged(Tag::Number).map(|node| Numeric::read(node.payload()))
    }

    /// As `jsonb`, in which a date or a time is a string.
    pub(crate) fn node(self, call: &Call<'a>) -> Result<Node<'a>> {
        match self {
            Self::Json(node) => Ok(node),
            Self::Moment(moment) => {
                let mut out = call.buffer();
                build(Tag::String, &mut out, |out| moment.write(call, out))?;
                Ok(Node(call.bytes(&out)?.bytes()))
            }
        }
    }
}

/// Whether an error is about the data, and so may be suppressed.
pub(crate) fn is_suppressible(error: &Error) -> bool {
    error.state.code().starts_with("22")
}

/// Takes each item that is found, and says whether more are wanted.
pub(crate) type Sink<'s, 'a> = &'s mut dyn FnMut(Item<'a>) -> Result<bool>;

/// What a term is evaluated in.
#[derive(Clone, Copy)]
pub(crate) struct Run<'r, 'a> {
    pub(super) call: &'r Call<'a>,
    pub(super) path: &'r Path,
    pub(super) root: Node<'a>,
    variables: Option<Node<'a>>,
    /// Times may be converted in the session's zone.
    pub(super) zoned: bool,
    current: Item<'a>,
    /// The length of the array that is being subscripted.
    length: i64,
    /// A step that does not fit the data finds nothing, and is no error.
    pub(super) forgiving: bool,
}

impl<'r, 'a> Run<'r, 'a> {
    pub fn new(
        call: &'r Call<'a>,
        path: &'r Path,
        target: Datum<'a>,
        variables: Option<Datum<'a>>,
        zoned: bool,
    ) -> Result<Self> {
        let (root, variables) = (Node(target.bytes()), variables.map(|it| Node(it.bytes())));
        if variables.is_some_and(|it| it.tag() != Tag::Object) {
            return Err(invalid_parameter("\"vars\" argument is not an object").detail(
                "Jsonpath parameters should be encoded as key-value pairs of \"vars\" object.",
            ));
        }
        let (current, forgiving) = (Item::Json(root), !path.strict);
        Ok(Self { call, path, root, variables, zoned, current, length: 0, forgiving })
    }

    pub fn each(&self, sink: Sink<'_, 'a>) -> Result<()> {
        self.term(self.path.whole(), sink).map(drop)
    }

    pub fn finds_any(&self) -> Result<bool> {
        self.exists(self.path.whole())
    }

    /// Strict mode goes on to the end, to meet any error.
    pub(super) fn exists(&self, id: TermId) -> Result<bool> {
        let mut found = false;
        self.term(id, &mut |_| {
            found = true;
            Ok(self.path.strict)
        })?;
        Ok(found)
    }

    pub(super) fn of_number(&self, number: &Numeric) -> Result<Item<'a>> {
        let mut out = self.call.buffer();
        build(Tag::Number, &mut out, |out| number.append(out))?;
        Ok(Item::Json(Node(self.call.bytes(&out)?.bytes())))
    }

    pub(super) fn of_integer(&self, value: i64) -> Result<Item<'a>> {
        self.of_number(&Numeric::Finite(i128::from(value).into()))
    }

    /// All that a term finds. With `unwrap`, lax mode takes an array for its elements.
    pub(super) fn all(&self, id: TermId, unwrap: bool) -> Result<ChargedVec<Item<'a>>> {
        let mut items = ChargedVec::new(self.call.account());
        self.term(id, &mut |item| {
            match item.tagged(Tag::Array).filter(|_| unwrap && !self.path.strict) {
                Some(array) => array.children().try_for_each(|it| items.push(Item::Json(it))),
                None => items.push(item),
            }
            .map(|()| true)
        })?;
        Ok(items)
    }

    fn term(&self, id: TermId, sink: Sink<'_, 'a>) -> Result<bool> {
        self.call.account().check_stack()?;
        match *self.path.term(id) {
            Term::Literal(ref bytes) => sink(Item::Json(Node(self.call.bytes(bytes)?.bytes()))),
            Term::Root => sink(Item::Json(self.root)),
            Term::Current => sink(self.current),
            Term::Last => sink(self.of_integer(self.length - 1)?),
            Term::Variable(ref name) => {
                match self.variables.and_then(|it| it.member(name.as_bytes())) {
                    Some(value) => sink(Item::Json(value)),
                    None => {
                        let message =
                            format!("could not find jsonpath variable \"{}\"", clip(name));
                        Err(Error::new(SqlState::UNDEFINED_OBJECT, message))
                    }
                }
            }
            Term::Chain(start, ref steps) => {
                self.term(start, &mut |item| self.steps(steps, item, sink))
            }
            Term::Sign { minus, operand } => each(self.all(operand, true)?.iter(), |item| {
                let number = item.number().ok_or_else(|| {
                    let sign = if minus { '-' } else { '+' };
                    let message =
                        format!("operand of unary jsonpath operator {sign} is not a numeric value");
                    Error::new(SqlState::SQL_JSON_NUMBER_NOT_FOUND, message)
                })?;
                sink(if minus { self.of_number(&number.neg())? } else { *item })
            }),
            Term::Arithmetic(operation, left, right) => {
                sink(self.calculate(operation, left, right)?)
            }
            _ => sink(Item::of_truth(self.holds(id)?)),
        }
    }

    fn calculate(&self, operation: Arithmetic, left: TermId, right: TermId) -> Result<Item<'a>> {
        let (left, right) = (self.all(left, true)?, self.all(right, true)?);
        let single = |items: &[Item<'a>], side: &str| {
            let number =
                items.first().filter(|_| items.len() == 1).and_then(|it| it.tagged(Tag::Number));
            number.map(Node::payload).ok_or_else(|| {
                let symbol = symbol(operation);
                let message = format!(
                    "{side} operand of jsonpath operator {symbol} is not a single numeric value"
                );
                Error::new(SqlState::SINGLETON_SQL_JSON_ITEM_REQUIRED, message)
            })
        };
        let (a, b) = (single(&left, "left")?, single(&right, "right")?);
        let _scratch = charge_scratch(self.call, a.len() + b.len())?;
        let (a, b) = (Numeric::read(a), Numeric::read(b));
        self.of_number(&match operation {
            Arithmetic::Add => a.add(&b),
            Arithmetic::Subtract => a.add(&b.neg()),
            Arithmetic::Multiply => a.mul(&b),
            Arithmetic::Divide => a.div_by(&b, Decimal::div)?,
            Arithmetic::Remainder => a.rem(&b)?,
        })
    }

    fn steps(&self, steps: &[Step], item: Item<'a>, sink: Sink<'_, 'a>) -> Result<bool> {
        let Some((step, rest)) = steps.split_first() else { return sink(item) };
        self.call.account().check_stack()?;
        self.call.context.poll()?;
        let unwraps = match step {
            Step::Key(_) | Step::AnyKey | Step::Filter(_) => true,
            Step::Method(name, _) => !matches!(*name, "size" | "type"),
            _ => false,
        };
        match item.tagged(Tag::Array).filter(|_| unwraps && !self.path.strict) {
            Some(array) => each(array.children(), |it| self.step(step, rest, Item::Json(it), sink)),
            None => self.step(step, rest, item, sink),
        }
    }

    /// What a step does with an item that it does not fit.
    pub(super) fn misfit(&self, state: SqlState, message: impl Into<String>) -> Result<bool> {
        if self.forgiving { Ok(true) } else { Err(Error::new(state, message)) }
    }

    fn step(&self, step: &Step, rest: &[Step], item: Item<'a>, sink: Sink<'_, 'a>) -> Result<bool> {
        let only_on = |state, accessor: &str, kind: &str| {
            self.misfit(
                state,
                format!("jsonpath {accessor} accessor can only be applied to an {kind}"),
            )
        };
        let mut next = |item| self.steps(rest, item, sink);
        match (step, item.tagged(Tag::Object), item.tagged(Tag::Array)) {
            (Step::Key(key), Some(object), _) => match object.member(key.as_bytes()) {
                Some(value) => next(Item::Json(value)),
                None if self.forgiving => Ok(true),
                None => self.misfit(
                    SqlState::SQL_JSON_MEMBER_NOT_FOUND,
                    format!("JSON object does not contain key \"{}\"", clip(key)),
                ),
            },
            (Step::Key(_), ..) => only_on(SqlState::SQL_JSON_MEMBER_NOT_FOUND, "member", "object"),
            (Step::AnyKey, Some(object), _) => each(object.members(), |it| next(Item::Json(it.1))),
            (Step::AnyKey, ..) => {
                only_on(SqlState::SQL_JSON_OBJECT_NOT_FOUND, "wildcard member", "object")
            }
            (Step::AnyElement, _, Some(array)) => each(array.children(), |it| next(Item::Json(it))),
            (Step::AnyElement, ..) if !self.path.strict => next(item),
            (Step::AnyElement, ..) => {
                only_on(SqlState::SQL_JSON_ARRAY_NOT_FOUND, "wildcard array", "array")
            }
            (Step::Elements(_), _, None) if self.path.strict => {
                only_on(SqlState::SQL_JSON_ARRAY_NOT_FOUND, "array", "array")
            }
            (Step::Elements(ranges), ..) => {
                each(ranges.iter(), |&range| self.elements(range, item, &mut next))
            }
            (Step::Filter(condition), ..) => {
                match (Self { current: item, ..*self }).holds(*condition)? {
                    Some(true) => next(item),
                    _ => Ok(true),
                }
            }
            (Step::Method(name, arguments), ..) => self.method(name, arguments, item, &mut next),
            (&Step::Descend(first, last), ..) => {
                let below = Self { forgiving: true, ..*self };
                self.descend(item, 0, (first, last), &mut |item| below.steps(rest, item, sink))
            }
        }
    }

    fn elements(
        &self,
        (from, to): (TermId, Option<TermId>),
        item: Item<'a>,
        sink: Sink<'_, 'a>,
    ) -> Result<bool> {
        let array = item.tagged(Tag::Array);
        let length = array.map_or(1, Node::count) as i64;
        let invalid = |problem| {
            Error::new(
                SqlState::INVALID_SQL_JSON_SUBSCRIPT,
                format!("jsonpath array subscript is {problem}"),
            )
        };
        let subscript = |id| {
            let items = Self { length, ..*self }.all(id, false)?;
            let (Some(Numeric::Finite(number)), 1) =
                (items.first().and_then(|it| it.number()), items.len())
            else {
                return Err(invalid("not a single numeric value"));
            };
            let index = number.round(0, Rounding::Truncate).to_i64();
            index
                .filter(|&it| i32::try_from(it).is_ok())
                .ok_or_else(|| invalid("out of integer range"))
        };
        let from = subscript(from)?;
        let to = to.map_or(Ok(from), subscript)?;
        if !self.forgiving && (from < 0 || from > to || to >= length) {
            return Err(invalid("out of bounds"));
        }
        let (from, end) = (from.max(0) as usize, (to + 1).max(0) as usize);
        match array {
            Some(array) => each(array.children().take(end).skip(from), |it| sink(Item::Json(it))),
            None if from == 0 && end > 0 => sink(item),
            None => Ok(true),
        }
    }

    fn descend(
        &self,
        item: Item<'a>,
        depth: u32,
        (first, last): (u32, u32),
        sink: Sink<'_, 'a>,
    ) -> Result<bool> {
        self.call.account().check_stack()?;
        let (object, array) = (item.tagged(Tag::Object), item.tagged(Tag::Array));
        let is_leaf = depth > 0 && object.or(array).is_none();
        if (depth >= first || (is_leaf && (first, last) == (LAST, LAST))) && !sink(item)? {
            return Ok(false);
        }
        let Some(node) = object.or(array).filter(|_| depth < last) else { return Ok(true) };
        let keys = usize::from(object.is_some());
        let values = node.children().skip(keys).step_by(1 + keys);
        each(values, |it| self.descend(Item::Json(it), depth + 1, (first, last), sink))
    }
}

/// Visits items until `visit` says to stop, and says whether it never did.
pub(super) fn each<T>(
    items: impl Iterator<Item = T>,
    mut visit: impl FnMut(T) -> Result<bool>,
) -> Result<bool> {
    for item in items {
        if !visit(item)? {
            return Ok(false);
        }
    }
    Ok(true)
}
