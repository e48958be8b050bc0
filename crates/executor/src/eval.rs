//! Evaluating expressions.

use std::cmp::Ordering;

use plimsoll_base::{Error, Result};
use plimsoll_memory::{Buffer, ChargedVec};
use plimsoll_plan::{Assignment, Expr, Op, Slot, Test};
use plimsoll_types::array::{self, Array};
use plimsoll_types::key::{self, Order};
use plimsoll_types::{Call, Datum, Function, Intrinsic, Repr, Type, Typmod, record};
use smallvec::SmallVec;

use crate::frame::{BufferId, KEPT, Register, SCRATCH};
use crate::machine::Machine;

/// Arguments beyond this many are on the heap, and charged.
const INLINE_ARGS: usize = 6;

fn element_of(ty: Type) -> Result<Type> {
    ty.element().ok_or_else(|| Error::internal(format!("{ty} is not an array type")))
}

/// The elements of an array of type `ty` that is not NULL.
pub(crate) fn elements(ty: Type, value: &[u8]) -> Result<(Type, Array<'_>)> {
    let element = element_of(ty)?;
    Ok((element, Array::parse(element, value)?))
}

/// ANY (`decisive` is true) or ALL over truth values that come one at a time.
pub(crate) struct Verdict {
    decisive: bool,
    so_far: Option<bool>,
}

impl Verdict {
    pub fn new(decisive: bool) -> Self {
        Self { decisive, so_far: Some(!decisive) }
    }

    /// Says whether `truth` settles it.
    #[inline]
    pub fn decided_by(&mut self, truth: Option<bool>) -> bool {
        if truth != Some(!self.decisive) {
            self.so_far = truth;
        }
        truth == Some(self.decisive)
    }

    pub fn register(&self) -> Register {
        self.so_far.map_or(Register::Null, Register::boolean)
    }
}

impl Machine<'_> {
    /// Starts on a new expression: earlier results that were not assigned are gone.
    #[inline]
    pub fn clear_scratch(&mut self) {
        let floor = self.work.floor;
        self.frame().buffer(SCRATCH).truncate(floor);
    }

    #[inline]
    pub fn eval(&mut self, expr: &Expr) -> Result<Datum<'_>> {
        self.clear_scratch();
        let register = self.compute(expr)?;
        Ok(self.work.frame.datum(register))
    }

    /// Whether a condition is true, and not false or NULL.
    #[inline]
    pub fn holds(&mut self, condition: &Expr) -> Result<bool> {
        self.clear_scratch();
        Ok(self.compute(condition)?.truth() == Some(true))
    }

    /// The same, where no condition is one that holds.
    #[inline]
    pub fn passes(&mut self, condition: Option<&Expr>) -> Result<bool> {
        condition.map_or(Ok(true), |condition| self.holds(condition))
    }

    /// Evaluates into `slot`. Bytes that had to be computed are appended to `buffer`.
    #[inline]
    pub fn assign(&mut self, buffer: BufferId, slot: Slot, value: &Expr) -> Result<()> {
        self.clear_scratch();
        let mut register = self.compute(value)?;
        if let Register::Bytes { buffer: SCRATCH, .. } = register {
            register = self.frame().copy(buffer, register)?;
        }
        self.frame().set(slot, register);
        Ok(())
    }

    pub fn assign_all(&mut self, buffer: BufferId, assignments: &[Assignment]) -> Result<()> {
        assignments.iter().try_for_each(|it| self.assign(buffer, it.slot, &it.value))
    }

    /// Appends the key of a value, and says whether it is not NULL.
    #[inline]
    pub fn push_key(&mut self, expr: &Expr, order: Order, out: &mut Buffer) -> Result<bool> {
        let value = self.eval(expr)?;
        key::encode(expr.ty, value, order, out)?;
        Ok(!value.is_null())
    }

    /// Evaluates part of an expression, keeping the parts computed before it.
    #[inline]
    pub fn compute(&mut self, expr: &Expr) -> Result<Register> {
        match &expr.op {
            Op::Slot(slot) => Ok(self.work.frame.register(*slot)),
            Op::Param(index) => Ok(self.work.frame.parameter(*index)),
            Op::Const(value) => self.frame().store(SCRATCH, value.datum()),
            Op::Call(function, _) => self.call(function, expr),
            _ => self.compute_special(expr),
        }
    }

    fn call(&mut self, function: &Function, expr: &Expr) -> Result<Register> {
        self.account().check_stack()?;
        let [left, right] = &*expr.args else {
            return self.apply(&expr.args, expr.ty, |call, args| function.call(call, args));
        };
        let mark = self.scratch_mark();
        let operands = [self.compute(left)?, self.compute(right)?];
        if let [Register::Int(a), Register::Int(b)] = operands {
            match function.intrinsic {
                Some(Intrinsic::Integer(operation)) => {
                    return operation.apply(a, b, expr.ty).map(Register::Int);
                }
                Some(Intrinsic::Compare(comparison)) if words_compare(left.ty, right.ty) => {
                    return Ok(Register::boolean(comparison.holds(a.cmp(&b))));
                }
                _ => {}
            }
        }
        let types = [left.ty, right.ty];
        self.invoke(mark, &operands, &types, expr.ty, |call, args| function.call(call, args))
    }

    #[inline]
    fn scratch_mark(&mut self) -> usize {
        self.frame().buffer(SCRATCH).len()
    }

    /// Evaluates `args`, and hands them to `body`.
    pub fn apply(
        &mut self,
        args: &[Expr],
        result: Type,
        body: impl for<'v> FnOnce(&Call<'v>, &[Datum<'v>]) -> Result<Datum<'v>>,
    ) -> Result<Register> {
        let per_arg = size_of::<(Register, Datum, Type)>();
        let _charge = (args.len() > INLINE_ARGS)
            .then(|| self.account().charge(args.len().next_power_of_two() * per_arg))
            .transpose()?;
        let mark = self.scratch_mark();
        let mut registers = SmallVec::<[Register; INLINE_ARGS]>::with_capacity(args.len());
        for arg in args {
            registers.push(self.compute(arg)?);
        }
        let types: SmallVec<[Type; INLINE_ARGS]> = args.iter().map(|arg| arg.ty).collect();
        self.invoke(mark, &registers, &types, result, body)
    }

    /// Runs `body`, and replaces the scratch stack above `mark` by its result.
    fn invoke(
        &mut self,
        mark: usize,
        args: &[Register],
        arg_types: &[Type],
        result: Type,
        body: impl for<'v> FnOnce(&Call<'v>, &[Datum<'v>]) -> Result<Datum<'v>>,
    ) -> Result<Register> {
        let work = &mut *self.work;
        let register = {
            let call = Call { arena: &work.arena, context: self.context, arg_types, result };
            let args: SmallVec<[Datum; INLINE_ARGS]> =
                args.iter().map(|&arg| work.frame.datum(arg)).collect();
            Register::holding(body(&call, &args)?, SCRATCH, &mut work.staging)?
        };
        work.arena.reset();
        let scratch = work.frame.buffer(SCRATCH);
        scratch.truncate(mark);
        let Register::Bytes { len, .. } = register else { return Ok(register) };
        if mark == 0 {
            std::mem::swap(scratch, &mut work.staging);
        } else {
            scratch.extend_from_slice(&work.staging)?;
        }
        work.staging.reset(16 * KEPT);
        Register::bytes(SCRATCH, mark, len as usize)
    }

    fn compute_special(&mut self, expr: &Expr) -> Result<Register> {
        self.account().check_stack()?;
        let args = &*expr.args;
        match &expr.op {
            Op::Relabel(_) => self.compute(&args[0]),
            Op::Let(slot) => {
                let value = self.compute(&args[0])?;
                self.frame().set(*slot, value);
                self.compute(&args[1])
            }
            Op::And | Op::Or => {
                let mut verdict = Verdict::new(matches!(expr.op, Op::Or));
                for arg in args {
                    if verdict.decided_by(self.compute(arg)?.truth()) {
                        break;
                    }
                }
                Ok(verdict.register())
            }
            Op::Not => {
                let truth = self.compute(&args[0])?.truth();
                Ok(truth.map_or(Register::Null, |truth| Register::boolean(!truth)))
            }
            Op::Is(test) => {
                let value = self.compute(&args[0])?;
                Ok(Register::boolean(self.test(*test, args[0].ty, value)))
            }
            Op::Coalesce => {
                for arg in args {
                    let value = self.compute(arg)?;
                    if !value.is_null() {
                        return Ok(value);
                    }
                }
                Ok(Register::Null)
            }
            Op::Case => {
                let (arms, otherwise) = args.as_chunks();
                for [when, then] in arms {
                    if self.compute(when)?.truth() == Some(true) {
                        return self.compute(then);
                    }
                }
                otherwise.first().map_or(Ok(Register::Null), |value| self.compute(value))
            }
            Op::InSet(set) => {
                let value = self.compute(&args[0])?;
                if value.is_null() {
                    return Ok(Register::Null);
                }
                let work = &mut *self.work;
                key::encode(args[0].ty, work.frame.datum(value), Order::ASC, &mut work.staging)?;
                let found = set.contains(&work.staging);
                work.staging.clear();
                Ok(if found || !set.has_null { Register::boolean(found) } else { Register::Null })
            }
            Op::MapArray(slot, _) => self.map_array(*slot, expr),
            Op::Subquery(id) => self.subquery(*id, args),
            _ => self.apply(args, expr.ty, |call, args| of_values(expr, call, args)),
        }
    }

    fn test(&self, test: Test, ty: Type, value: Register) -> bool {
        match test {
            // A row is NULL if all its fields are, and NOT NULL if none is.
            Test::Null | Test::NotNull if ty.is_record() && !value.is_null() => {
                let mut fields = record::fields(self.work.frame.datum(value).bytes());
                fields.all(|field| field.value.is_null() == (test == Test::Null))
            }
            Test::Null => value.is_null(),
            Test::NotNull => !value.is_null(),
            Test::True => value.truth() == Some(true),
            Test::NotTrue => value.truth() != Some(true),
            Test::False => value.truth() == Some(false),
            Test::NotFalse => value.truth() != Some(false),
        }
    }

    fn map_array(&mut self, slot: Slot, expr: &Expr) -> Result<Register> {
        let (source, body) = (&expr.args[0], &expr.args[1]);
        let mark = self.scratch_mark();
        let value = self.compute(source)?;
        if value.is_null() {
            return Ok(value);
        }
        let mut bytes = Buffer::new(self.account());
        bytes.extend_from_slice(self.work.frame.datum(value).bytes())?;
        let (_, array) = elements(source.ty, &bytes)?;
        let mut results = ChargedVec::with_capacity(self.account(), array.len())?;
        for element in array.iter() {
            self.waiter.poll()?;
            self.frame().put(SCRATCH, slot, element)?;
            results.push(self.compute(body)?)?;
        }
        let _charge =
            self.account().charge(results.len().next_power_of_two() * size_of::<Datum>())?;
        self.invoke(mark, &results, &[], expr.ty, |call, results| {
            array::build_shaped(call.arena, body.ty, array.dims(), results.iter().copied())
        })
    }
}

/// Whether comparing values of these types is comparing their words.
#[inline]
fn words_compare(left: Type, right: Type) -> bool {
    (left == right && left.repr() != Repr::U64) || (left.is_integer() && right.is_integer())
}

/// The operations that need all their arguments, and nothing else.
fn of_values<'v>(expr: &Expr, call: &Call<'v>, args: &[Datum<'v>]) -> Result<Datum<'v>> {
    let equal = |function: &Function| function.call(&Call { result: Type::BOOL, ..*call }, args);
    match &expr.op {
        Op::Distinct(_) if args[0].is_null() || args[1].is_null() => {
            Ok((args[0].is_null() != args[1].is_null()).into())
        }
        Op::Distinct(function) => Ok((!equal(function)?.is_true()).into()),
        Op::NullIf(function) => Ok(if equal(function)?.is_true() { Datum::Null } else { args[0] }),
        Op::Greatest => extreme(expr.ty, args, Ordering::Greater),
        Op::Least => extreme(expr.ty, args, Ordering::Less),
        Op::Quantified { .. } if args[1].is_null() => Ok(Datum::Null),
        Op::Quantified { function, all } => quantified(function, *all, call, args[0], args[1]),
        Op::Array if call.arg_types.first() == Some(&expr.ty) => {
            array::stack(call.arena, element_of(expr.ty)?, args)
        }
        Op::Array => array::build(call.arena, element_of(expr.ty)?, args.iter().copied()),
        Op::Row(names) => {
            let name = |index| names.get(index).map_or("", String::as_str);
            let field = |(index, (&ty, &value))| record::Field { name: name(index), ty, value };
            record::build(call.arena, call.arg_types.iter().zip(args).enumerate().map(field))
        }
        Op::CastViaText(_) | Op::Subscript | Op::Slice if args.iter().any(|arg| arg.is_null()) => {
            Ok(Datum::Null)
        }
        Op::CastViaText(_) => {
            let text = plimsoll_types::to_text(call, call.arg_types[0], args[0])?;
            plimsoll_types::input(call, expr.ty, Typmod::NONE, text.str())
        }
        Op::Subscript => array::subscript(call.arg_types[0], args[0], &args[1..]),
        Op::Slice => {
            let given = |bound: Datum<'v>, omitted: i32| (bound != omitted.into()).then_some(bound);
            let bounds =
                |&[lower, upper]: &[_; 2]| (given(lower, i32::MIN), given(upper, i32::MAX));
            let bounds: SmallVec<[_; 2]> = args[1..].as_chunks().0.iter().map(bounds).collect();
            array::slice(call.arena, call.arg_types[0], args[0], &bounds)
        }
        _ => Err(Error::internal("an operation was evaluated in the wrong way")),
    }
}

fn extreme<'v>(ty: Type, args: &[Datum<'v>], wanted: Ordering) -> Result<Datum<'v>> {
    let mut best = Datum::Null;
    for &arg in args.iter().filter(|arg| !arg.is_null()) {
        if best.is_null() || plimsoll_types::compare(ty, arg, best)? == wanted {
            best = arg;
        }
    }
    Ok(best)
}

fn quantified<'v>(
    function: &Function,
    all: bool,
    call: &Call<'v>,
    value: Datum<'v>,
    array: Datum<'v>,
) -> Result<Datum<'v>> {
    let (element, array) = elements(call.arg_types[1], array.bytes())?;
    let call = Call { arg_types: &[call.arg_types[0], element], ..*call };
    let mut verdict = Verdict::new(!all);
    for element in array.iter() {
        let truth = function.call(&call, &[value, element])?.non_null().map(Datum::is_true);
        if verdict.decided_by(truth) {
            break;
        }
    }
    Ok(verdict.so_far.into())
}
