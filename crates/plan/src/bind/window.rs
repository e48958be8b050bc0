//! Window functions and window definitions.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_syntax::ast::{self, FrameBound, FrameExclusion, FrameUnit};
use plimsoll_types::{Coercion, Type, Value};

use super::{
    Binder, Clause,
    call::{direction, no_such_function, require_equality},
    coerce::converts,
    fail, not_allowed,
};
use crate::{
    Direction, Expr, FrameEdge, FrameOffset, Op, Slot, SortKey, Spelling, WindowCall, WindowFrame,
    WindowFunction as F,
    logical::{Rel, Step},
    walk::same_lists,
};

const FUNCTIONS: [(&str, F); 11] = [
    ("row_number", F::RowNumber),
    ("rank", F::Rank),
    ("dense_rank", F::DenseRank),
    ("percent_rank", F::PercentRank),
    ("cume_dist", F::CumeDist),
    ("ntile", F::Ntile),
    ("lag", F::Lag),
    ("lead", F::Lead),
    ("first_value", F::FirstValue),
    ("last_value", F::LastValue),
    ("nth_value", F::NthValue),
];

pub(super) fn is_window_function(name: &str) -> bool {
    FUNCTIONS.iter().any(|it| it.0 == name)
}

impl F {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Aggregate(function) => function.name,
            _ => FUNCTIONS.iter().find(|it| it.1 == self).map_or("", |it| it.0),
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct WindowSpec {
    partition: Vec<Expr>,
    order: Vec<Expr>,
    directions: Vec<Direction>,
    frame: Option<WindowFrame>,
}

impl WindowSpec {
    fn sorts_like(&self, other: &Self) -> bool {
        self.directions == other.directions
            && same_lists(&self.partition, &other.partition)
            && same_lists(&self.order, &other.order)
    }
}

/// A call that waits until the rows are grouped.
pub(super) struct PendingWindow {
    pub call: WindowCall,
    spec: WindowSpec,
    pub position: u32,
}

impl PendingWindow {
    pub fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        self.call.exprs_mut().chain(&mut self.spec.partition).chain(&mut self.spec.order)
    }

    fn same(&self, other: &Self) -> bool {
        let edge = |a: &FrameEdge, b: &FrameEdge| match (a, b) {
            (FrameEdge::Preceding(a), FrameEdge::Preceding(b))
            | (FrameEdge::Following(a), FrameEdge::Following(b)) => a.amount.same(&b.amount),
            _ => std::mem::discriminant(a) == std::mem::discriminant(b),
        };
        let (a, b) = (&self.call, &other.call);
        a.function == b.function
            && same_lists(&a.args, &b.args)
            && same_lists(a.filter.as_slice(), b.filter.as_slice())
            && (a.frame.unit, a.frame.exclude) == (b.frame.unit, b.frame.exclude)
            && edge(&a.frame.start, &b.frame.start)
            && edge(&a.frame.end, &b.frame.end)
            && self.spec.sorts_like(&other.spec)
    }
}

fn unknown(text: &str) -> Expr {
    Expr::constant(Value::text(text), Type::UNKNOWN)
}

fn windowing(message: impl Into<String>, at: u32) -> Error {
    fail(SqlState::WINDOWING_ERROR, message, at)
}

impl Binder<'_> {
    pub(super) fn named_windows(&mut self, windows: &[ast::NamedWindow<'_>]) -> Result<()> {
        for ast::NamedWindow { name, window } in windows {
            if self.level().named_windows.iter().any(|it| it.0 == name.text) {
                return Err(windowing(format!("window \"{name}\" is already defined"), window.pos));
            }
            let spec = self.window(window)?;
            self.level().named_windows.push((name.text.to_owned(), spec));
        }
        Ok(())
    }

    fn named_window(&mut self, name: &ast::Ident<'_>, at: u32) -> Result<WindowSpec> {
        let found = self.level().named_windows.iter().find(|it| it.0 == name.text);
        let spec = found.map(|it| it.1.clone()).ok_or_else(|| {
            fail(SqlState::UNDEFINED_OBJECT, format!("window \"{name}\" does not exist"), at)
        })?;
        self.work.spend(spec.partition.iter().chain(&spec.order).map(Expr::bytes).sum())?;
        Ok(spec)
    }

    fn window(&mut self, window: &ast::Window<'_>) -> Result<WindowSpec> {
        let (at, mut spec) = (window.pos, WindowSpec::default());
        if let Some(base) = &window.base {
            spec = self.named_window(base, at)?;
            let overridden =
                |clause| format!("cannot override {clause} clause of window \"{base}\"");
            if !window.partition_by.is_empty() {
                return Err(windowing(overridden("PARTITION BY"), at));
            } else if !window.order_by.is_empty() && !spec.order.is_empty() {
                return Err(windowing(overridden("ORDER BY"), at));
            } else if spec.frame.is_some() {
                let message =
                    format!("cannot copy window \"{base}\" because it has a frame clause");
                return Err(windowing(message, at));
            }
        }
        self.within(Clause::WindowDefinition, |this| {
            for key in window.partition_by {
                let key = this.expr(key)?;
                let key = this.typed(key)?;
                require_equality(key.ty, key.start())?;
                spec.partition.push(key);
            }
            for key in window.order_by {
                let value = this.expr(&key.expr)?;
                let value = this.typed(value)?;
                spec.directions.push(direction(key, value.ty)?);
                spec.order.push(value);
            }
            if let Some(ast::Frame { unit, start, end, exclude }) = window.frame {
                if unit == FrameUnit::Groups && spec.order.is_empty() {
                    return Err(windowing("GROUPS mode requires an ORDER BY clause", at));
                }
                let (start, end) = (
                    this.edge(start, false, unit, &spec, at)?,
                    this.edge(end, true, unit, &spec, at)?,
                );
                spec.frame = Some(WindowFrame { unit, start, end, exclude });
            }
            Ok(spec)
        })
    }

    fn edge(
        &mut self,
        bound: FrameBound<'_>,
        is_end: bool,
        unit: FrameUnit,
        spec: &WindowSpec,
        at: u32,
    ) -> Result<FrameEdge> {
        let (amount, preceding) = match bound {
            FrameBound::UnboundedPreceding => return Ok(FrameEdge::UnboundedPreceding),
            FrameBound::CurrentRow => return Ok(FrameEdge::CurrentRow),
            FrameBound::UnboundedFollowing => return Ok(FrameEdge::UnboundedFollowing),
            FrameBound::Preceding(amount) => (self.expr(amount)?, true),
            FrameBound::Following(amount) => (self.expr(amount)?, false),
        };
        let name = match unit {
            FrameUnit::Range => "RANGE",
            FrameUnit::Rows => "ROWS",
            FrameUnit::Groups => "GROUPS",
        };
        if amount.reads(|slot| self.is_local(slot)) {
            let message = format!("argument of {name} must not contain variables");
            return Err(fail(SqlState::INVALID_COLUMN_REFERENCE, message, amount.start()));
        }
        let offset = match (unit, &spec.order[..]) {
            (FrameUnit::Range, [key]) => {
                let descending = spec.directions[0].descending;
                self.range_offset(key, amount, preceding != descending, is_end != descending)?
            }
            (FrameUnit::Range, _) => {
                let message =
                    "RANGE with offset PRECEDING/FOLLOWING requires exactly one ORDER BY column";
                return Err(windowing(message, at));
            }
            _ => FrameOffset { amount: self.require(amount, Type::INT8, name)?, range: None },
        };
        Ok(if preceding { FrameEdge::Preceding(offset) } else { FrameEdge::Following(offset) })
    }

    /// `is_upper` says that the edge has the greatest value in the frame.
    fn range_offset(
        &mut self,
        key: &Expr,
        amount: Expr,
        subtract: bool,
        is_upper: bool,
    ) -> Result<FrameOffset> {
        let at = amount.start();
        let refused = format!(
            "RANGE with offset PRECEDING/FOLLOWING is not supported for column type {}",
            key.ty
        );
        // The edge is computed in a type wide enough that it cannot overflow or wrap.
        let (step, wide) = match key.ty {
            Type::INT2 | Type::INT4 | Type::INT8 => (Type::INT8, Type::NUMERIC),
            Type::FLOAT4 | Type::FLOAT8 => (Type::FLOAT8, Type::FLOAT8),
            Type::NUMERIC => (key.ty, key.ty),
            Type::DATE => (Type::INTERVAL, Type::TIMESTAMP),
            Type::TIME | Type::INTERVAL => (Type::INTERVAL, Type::INTERVAL),
            Type::TIMESTAMP | Type::TIMESTAMPTZ => (Type::INTERVAL, key.ty),
            _ => return Err(not_allowed(refused, at)),
        };
        if !converts(amount.ty, step, Coercion::Implicit) {
            return Err(not_allowed(format!("{refused} and offset type {}", amount.ty), at)
                .hint("Cast the offset value to an appropriate type."));
        }
        let is_open = amount.ty == Type::UNKNOWN && key.ty.is_integer();
        let mut amount = self.implicit(amount, if is_open { key.ty } else { step })?;
        amount = self.implicit(amount, step)?;
        if key.ty == Type::TIME {
            // Whole days mean nothing to a time of day.
            let args = vec![unknown("day"), self.copy(&amount)?];
            let days = self.resolve(&ast::Name::system("date_trunc", at), args)?;
            amount = self.operator("-", vec![amount, days.into_call(Spelling::Plain, at)], at)?;
        }
        let key = self.copy(key)?;
        let key = self.implicit(key, wide)?;
        let operands = vec![self.copy(&key)?, self.copy(&amount)?];
        let mut edge = self.operator(if subtract { "-" } else { "+" }, operands, at)?;
        if !step.is_integer() {
            // An infinite step back from infinity has no value, and bounds nothing.
            let infinity = |positive| unknown(if positive { "infinity" } else { "-infinity" });
            let operands = [
                vec![self.copy(&amount)?, infinity(true)],
                vec![self.copy(&key)?, infinity(subtract)],
            ];
            let tests = operands.into_iter().map(|operands| self.operator("=", operands, at));
            let undefined = Expr::and(tests.collect::<Result<_>>()?);
            let unbounded = self.implicit(infinity(is_upper), wide)?;
            edge = Expr::new(Op::Case, [undefined, unbounded, edge], wide);
        }
        Ok(FrameOffset { amount, range: Some((key, edge)) })
    }

    pub(super) fn window_call(
        &mut self,
        call: &ast::Call<'_>,
        over: &ast::Over<'_>,
        args: Vec<Expr>,
        filter: Option<Expr>,
        at: u32,
    ) -> Result<Expr> {
        let (function, args, ty) = self.window_function(&call.name, args)?;
        if matches!(function, F::Aggregate(_)) && args.is_empty() && !call.star {
            return Err(super::call::needs_star(&call.name, at));
        }
        let refusal = match function {
            _ if call.distinct => Some("DISTINCT is not implemented for window functions"),
            _ if !call.order_by.is_empty() => {
                Some("aggregate ORDER BY is not implemented for window functions")
            }
            F::Aggregate(_) => None,
            _ => filter
                .as_ref()
                .map(|_| "FILTER is not implemented for non-aggregate window functions"),
        };
        if let Some(message) = refusal {
            return Err(not_allowed(message, at));
        }
        let level = self.level();
        let is_argument =
            |it: &&PendingWindow| args.iter().any(|arg| arg.reads(|slot| slot == it.call.output));
        if let Some(inner) = level.windows.iter().find(is_argument) {
            return Err(windowing("window function calls cannot be nested", inner.position));
        }
        if level.clause != Clause::Select {
            let place = match level.clause {
                Clause::FromSubquery => "FROM",
                other => other.name(),
            };
            return Err(windowing(format!("window functions are not allowed in {place}"), at));
        }
        let mut spec = match over {
            ast::Over::Named(name) => self.named_window(name, name.pos)?,
            ast::Over::Window(window) => self.window(window)?,
        };
        let frame = spec.frame.take().unwrap_or(WindowFrame {
            unit: FrameUnit::Range,
            start: FrameEdge::UnboundedPreceding,
            end: FrameEdge::CurrentRow,
            exclude: FrameExclusion::NoOthers,
        });
        let call = WindowCall { function, args, filter, frame, output: Slot(0) };
        let mut new = PendingWindow { call, spec, position: at };
        if let Some(earlier) = self.level().windows.iter().find(|it| it.same(&new)) {
            return Ok(Expr::slot(earlier.call.output, ty).at(at));
        }
        self.count_range_items(1)?;
        self.work.spend(2 * size_of::<PendingWindow>())?;
        new.call.output = self.work.new_slot(ty)?;
        self.work.note_values(new.call.output, &new.call.args)?;
        let value = Expr::slot(new.call.output, ty).at(at);
        self.level().windows.push(new);
        Ok(value)
    }

    fn window_function(
        &mut self,
        name: &ast::Name<'_>,
        mut args: Vec<Expr>,
    ) -> Result<(F, Vec<Expr>, Type)> {
        let Some(&(_, function)) = FUNCTIONS.iter().find(|it| it.0 == name.name) else {
            let resolved = self.resolve(name, args)?;
            if !resolved.function.is_aggregate() {
                let message = format!(
                    "OVER specified, but {name} is not a window function nor an aggregate function"
                );
                return Err(fail(SqlState::WRONG_OBJECT_TYPE, message, name.pos));
            }
            let args =
                resolved.args.into_iter().map(|arg| self.typed(arg)).collect::<Result<_>>()?;
            return Ok((F::Aggregate(resolved.function), args, resolved.ty));
        };
        let given: Vec<_> = args.iter().map(|arg| arg.ty).collect();
        let counts = |ty: &Type| converts(*ty, Type::INT4, Coercion::Implicit);
        let ty = match (function, &given[..]) {
            (F::RowNumber | F::Rank | F::DenseRank, []) => Type::INT8,
            (F::PercentRank | F::CumeDist, []) => Type::FLOAT8,
            (F::Ntile, [buckets]) if counts(buckets) => Type::INT4,
            (F::Lag | F::Lead | F::FirstValue | F::LastValue, [value]) => *value,
            (F::Lag | F::Lead | F::NthValue, [value, offset]) if counts(offset) => *value,
            (F::Lag | F::Lead, [value, offset, default]) if counts(offset) => {
                plimsoll_types::common_type(name.name, &[*value, *default])
                    .map_err(|_| no_such_function(name, &given))?
            }
            _ => return Err(no_such_function(name, &given)),
        };
        if ty == Type::UNKNOWN {
            let message = "could not determine polymorphic type because input has type unknown";
            return Err(Error::new(SqlState::DATATYPE_MISMATCH, message));
        }
        for (index, arg) in args.iter_mut().enumerate() {
            *arg =
                self.share_type(arg.take(), if index == 1 { Type::INT4 } else { ty }, name.name)?;
        }
        Ok((function, args, ty))
    }

    /// Sorts once for each distinct window, and computes its calls.
    pub(super) fn compute_windows(&mut self, mut rel: Rel) -> Result<Rel> {
        let mut groups: Vec<(WindowSpec, Vec<WindowCall>)> = Vec::new();
        for PendingWindow { call, spec, .. } in std::mem::take(&mut self.level().windows) {
            match groups.iter_mut().find(|group| group.0.sorts_like(&spec)) {
                Some(group) => group.1.push(call),
                None => groups.push((spec, vec![call])),
            }
        }
        for (spec, calls) in groups {
            rel = self.expand_keys(rel, &spec.partition);
            rel = self.expand_keys(rel, &spec.order);
            let mut computed = Vec::new();
            let mut slots = |keys: Vec<Expr>| -> Result<Vec<Slot>> {
                keys.into_iter().map(|key| self.place(key, &mut computed)).collect()
            };
            let (partition, order) = (slots(spec.partition)?, slots(spec.order)?);
            let key = |(slot, direction)| SortKey { slot, direction };
            let order = order.into_iter().zip(spec.directions).map(key).collect();
            rel = rel.project(computed).then(Step::Window { partition, order, calls });
        }
        Ok(rel)
    }
}
