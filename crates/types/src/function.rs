//! How functions, operators, aggregates and set-returning functions are declared and called.

use std::{any::Any, cmp::Ordering, fmt};

use plimsoll_base::{Error, Result};
use plimsoll_memory::{Account, Arena, Buffer};

use crate::errors::{division_by_zero, out_of_range};
use crate::{Context, Datum, Type};

/// What a body gets besides its arguments.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    /// Where results go.
    pub arena: &'a Arena,
    pub context: &'a dyn Context,
    /// The arguments' types after coercion, none of them polymorphic.
    pub arg_types: &'a [Type],
    pub result: Type,
}

impl<'a> Call<'a> {
    /// A call without a signature: enough for reading values and applying modifiers.
    #[inline]
    pub fn new(arena: &'a Arena, context: &'a dyn Context) -> Self {
        Self { arena, context, arg_types: &[], result: Type::VOID }
    }

    /// The context as the type that the declarer of a function knows it to have.
    pub fn session<T: Context>(&self) -> Result<&'a T> {
        let context: &dyn Any = self.context;
        context.downcast_ref().ok_or_else(|| Error::internal("function called outside a session"))
    }

    #[inline]
    pub fn account(&self) -> &'a Account {
        self.context.locals().account()
    }

    /// Empty scratch space, charged to the session.
    pub fn buffer(&self) -> Buffer {
        Buffer::new(self.account())
    }

    /// A result that holds a copy of `bytes`.
    #[inline]
    pub fn bytes(&self, bytes: &[u8]) -> Result<Datum<'a>> {
        Ok(Datum::Bytes(self.arena.copy_slice(bytes)?))
    }

    /// A result that holds a copy of `text`.
    #[inline]
    pub fn text(&self, text: &str) -> Result<Datum<'a>> {
        self.bytes(text.as_bytes())
    }
}

pub type ScalarFn = for<'a> fn(&Call<'a>, &[Datum<'a>]) -> Result<Datum<'a>>;
pub type RowsFn = for<'a> fn(&Call<'a>, &[Datum<'a>]) -> Result<Box<dyn RowSource>>;
pub type StepFn = for<'a> fn(&Call<'a>, &mut AggState, &[Datum<'a>]) -> Result<()>;
pub type FinishFn = for<'a> fn(&Call<'a>, &'a AggState) -> Result<Datum<'a>>;

/// The rows of one call of a set-returning function. It owns, and has charged, what it keeps.
pub trait RowSource: Send {
    /// Fills `row`, one datum for each column, or returns false at the end.
    fn next_row<'a>(&mut self, call: &Call<'a>, row: &mut [Datum<'a>]) -> Result<bool>;
}

#[derive(Clone, Copy)]
pub enum Body {
    Scalar(ScalarFn),
    /// Each group starts from `AggState::default()`. `finish` may be called between steps.
    Aggregate {
        step: StepFn,
        finish: FinishFn,
    },
    Rows(RowsFn),
}

/// What an aggregate has seen of one group.
#[derive(Default)]
pub struct AggState {
    pub(crate) count: i64,
    pub(crate) word: i128,
    pub(crate) heap: Option<Box<Buffer>>,
}

impl AggState {
    /// Bytes held beyond `size_of::<AggState>()`. They are already charged to the session.
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.heap.as_ref().map_or(0, |buffer| size_of::<Buffer>() + buffer.capacity())
    }
}

/// What a function's result depends on, least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Volatility {
    /// Its arguments alone.
    Immutable,
    /// Also on things that stay the same during a statement.
    Stable,
    Volatile,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Comparison {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

impl Comparison {
    #[inline]
    pub const fn holds(self, ordering: Ordering) -> bool {
        match self {
            Self::Eq => ordering.is_eq(),
            Self::Ne => ordering.is_ne(),
            Self::Lt => ordering.is_lt(),
            Self::Le => ordering.is_le(),
            Self::Gt => ordering.is_gt(),
            Self::Ge => ordering.is_ge(),
        }
    }

    /// The comparison that means the same with its operands swapped.
    pub const fn commuted(self) -> Self {
        match self {
            Self::Lt => Self::Gt,
            Self::Le => Self::Ge,
            Self::Gt => Self::Lt,
            Self::Ge => Self::Le,
            same => same,
        }
    }

    pub const fn negated(self) -> Self {
        match self {
            Self::Eq => Self::Ne,
            Self::Ne => Self::Eq,
            Self::Lt => Self::Ge,
            Self::Le => Self::Gt,
            Self::Gt => Self::Le,
            Self::Ge => Self::Lt,
        }
    }

    pub const fn symbol(self) -> &'static str {
        match self {
            Self::Eq => "=",
            Self::Ne => "<>",
            Self::Lt => "<",
            Self::Le => "<=",
            Self::Gt => ">",
            Self::Ge => ">=",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Arithmetic {
    /// The operation on integers, with the errors of the integer type `result`.
    #[inline]
    pub fn apply(self, left: i64, right: i64, result: Type) -> Result<i64> {
        let value = match self {
            Self::Add => left.checked_add(right),
            Self::Subtract => left.checked_sub(right),
            Self::Multiply => left.checked_mul(right),
            Self::Divide | Self::Remainder if right == 0 => return Err(division_by_zero()),
            Self::Divide => left.checked_div(right),
            Self::Remainder => Some(left.wrapping_rem(right)),
        };
        fit_integer(value, result)
    }
}

/// `value` if there is one and the integer type `ty` holds it.
#[inline]
pub(crate) fn fit_integer(value: Option<i64>, ty: Type) -> Result<i64> {
    let (min, max) = ty.integer_range().unwrap_or((i64::MIN, i64::MAX));
    value.filter(|value| (min..=max).contains(value)).ok_or_else(|| out_of_range(ty))
}

/// What a function is known to compute, so that callers may inline it or answer it by an index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intrinsic {
    /// Compares in the order of keys. The operands' types may differ: `key::comparable` says
    /// whether one can probe an index on the other. Where both have [`Type::is_integer`], or
    /// one type that is stored in a signed word, comparing the words is the whole function.
    Compare(Comparison),
    /// [`Arithmetic::apply`] with the function's result type.
    Integer(Arithmetic),
    /// The aggregate `count(*)`.
    CountRows,
    /// The aggregates `min` and `max`, in the order of keys.
    Min,
    Max,
}

/// One overload of a function or operator. Two are the same only if they have the same address.
#[derive(Clone, Copy)]
pub struct Function {
    /// For an operator, its symbol. One with a single argument is a prefix operator.
    pub name: &'static str,
    pub args: &'static [Type],
    /// The result's type, or each row's.
    pub result: Type,
    /// The named output columns, if it has any. With several, `result` is `record`; a scalar body
    /// then returns a record, and a set-returning one fills a datum for each.
    pub columns: &'static [(&'static str, Type)],
    /// How many trailing arguments may be left out. The body then gets a shorter slice.
    pub optional: usize,
    /// The last argument repeats once or more. The body gets them all, not an array.
    pub variadic: bool,
    /// Callers skip the body if any argument is NULL: a scalar gives NULL, a set-returning
    /// function no rows, and an aggregate ignores the row.
    pub strict: bool,
    pub volatility: Volatility,
    pub intrinsic: Option<Intrinsic>,
    pub body: Body,
}

impl Function {
    const fn new(name: &'static str, args: &'static [Type], result: Type, body: Body) -> Self {
        Self {
            name,
            args,
            result,
            columns: &[],
            optional: 0,
            variadic: false,
            strict: true,
            volatility: Volatility::Immutable,
            intrinsic: None,
            body,
        }
    }

    /// A function or operator that is strict and immutable until said otherwise.
    pub const fn scalar(
        name: &'static str,
        args: &'static [Type],
        result: Type,
        body: ScalarFn,
    ) -> Self {
        Self::new(name, args, result, Body::Scalar(body))
    }

    pub const fn rows(
        name: &'static str,
        args: &'static [Type],
        result: Type,
        body: RowsFn,
    ) -> Self {
        Self::new(name, args, result, Body::Rows(body))
    }

    pub(crate) const fn aggregate(
        name: &'static str,
        args: &'static [Type],
        result: Type,
        step: StepFn,
        finish: FinishFn,
    ) -> Self {
        Self::new(name, args, result, Body::Aggregate { step, finish })
    }

    pub const fn stable(self) -> Self {
        Self { volatility: Volatility::Stable, ..self }
    }

    pub const fn volatile(self) -> Self {
        Self { volatility: Volatility::Volatile, ..self }
    }

    /// The body is called with NULL arguments too.
    pub const fn lenient(self) -> Self {
        Self { strict: false, ..self }
    }

    pub const fn variadic(self) -> Self {
        Self { variadic: true, ..self }
    }

    pub const fn optional(self, optional: usize) -> Self {
        Self { optional, ..self }
    }

    pub const fn columns(self, columns: &'static [(&'static str, Type)]) -> Self {
        Self { columns, ..self }
    }

    pub(crate) const fn intrinsic(self, intrinsic: Intrinsic) -> Self {
        Self { intrinsic: Some(intrinsic), ..self }
    }

    pub fn is_operator(&self) -> bool {
        !self.name.starts_with(|first: char| first.is_alphabetic() || first == '_')
    }

    pub fn is_aggregate(&self) -> bool {
        matches!(self.body, Body::Aggregate { .. })
    }

    pub fn returns_set(&self) -> bool {
        matches!(self.body, Body::Rows(_))
    }

    /// Runs a scalar function, honouring strictness.
    #[inline]
    pub fn call<'a>(&self, call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
        match self.body {
            Body::Scalar(_) if self.strict && args.iter().any(|arg| arg.is_null()) => {
                Ok(Datum::Null)
            }
            Body::Scalar(body) => body(call, args),
            _ => Err(Error::internal(format!("{} is not a scalar function", self.name))),
        }
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Function {}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.name, self.args)
    }
}
