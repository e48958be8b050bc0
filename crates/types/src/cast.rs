//! Which types convert to which, when, and how.

use plimsoll_base::{Error, Result, SqlState};

use crate::array::{self, Array};
use crate::compare::trim_blanks;
use crate::datetime::{DAY, field_overflow, timetz};
use crate::errors::{out_of_range, range_error};
use crate::function::fit_integer;
use crate::functions::datetime::convert_argument;
use crate::inet::Inet;
use crate::io::depends_on_session;
use crate::names::takes_typmod;
use crate::numeric::{Decimal, Numeric};
use crate::{Call, Category, Datum, Function, Interval, ScalarFn, Type, Typmod, Volatility, float};
use crate::{bits, composite, json, macaddr, money};

/// How hard a conversion is asked for, least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Coercion {
    Implicit,
    Assignment,
    Explicit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cast {
    /// The datum stays as it is.
    Relabel,
    /// Call this with the source as the one argument type, and the target as the result type.
    Call(&'static Function),
}

impl Cast {
    pub fn apply<'a>(
        self,
        call: &Call<'a>,
        from: Type,
        to: Type,
        value: Datum<'a>,
    ) -> Result<Datum<'a>> {
        match self {
            Self::Relabel => Ok(value),
            Self::Call(function) => {
                // The argument types must outlive the result, which no local does.
                let arg_types = std::slice::from_ref(call.arena.alloc(from)?);
                function.call(&Call { arg_types, result: to, ..*call }, &[value])
            }
        }
    }
}

/// The conversion from one type to another, if `coercion` is enough to allow it.
pub fn find_cast(from: Type, to: Type, coercion: Coercion) -> Option<Cast> {
    lookup(from, to).filter(|&(needed, _)| needed <= coercion).map(|(_, cast)| cast)
}

/// Converts a value as `CAST` does.
pub fn cast<'a>(call: &Call<'a>, from: Type, to: Type, value: Datum<'a>) -> Result<Datum<'a>> {
    let refused =
        || Error::new(SqlState::CANNOT_COERCE, format!("cannot cast type {from} to {to}"));
    find_cast(from, to, Coercion::Explicit).ok_or_else(refused)?.apply(call, from, to, value)
}

/// [`apply_typmod`](crate::apply_typmod) as a function of the value, the modifier and whether the
/// cast is explicit, for the types that take a modifier. Its result type must be `ty`.
pub fn typmod_function(ty: Type) -> Option<&'static Function> {
    static FIT: Function = Function::scalar(
        "typmod",
        &[Type::ANYELEMENT, Type::INT4, Type::BOOL],
        Type::ANYELEMENT,
        |call, args| {
            crate::apply_typmod(
                call,
                call.result,
                Typmod(args[1].int() as i32),
                args[2].is_true(),
                args[0],
            )
        },
    );
    takes_typmod(ty).then_some(&FIT)
}

const fn conversion(body: ScalarFn) -> Function {
    Function::scalar("cast", &[Type::ANY], Type::ANY, body)
}

macro_rules! by {
    ($body:expr) => {{
        static FUNCTION: Function = conversion($body);
        Cast::Call(&FUNCTION)
    }};
    (stable $body:expr) => {{
        static FUNCTION: Function = conversion($body).stable();
        Cast::Call(&FUNCTION)
    }};
}

fn lookup(from: Type, to: Type) -> Option<(Coercion, Cast)> {
    use Cast::Relabel;
    use Coercion::{Assignment, Explicit, Implicit};
    use Type as T;
    let is_oid = |ty: Type| ty == T::OID || ty.is_reg();
    Some(match (from, to) {
        _ if from == to => (Implicit, Relabel),
        (T::UNKNOWN, T::TEXT | T::VARCHAR | T::BPCHAR) => (Implicit, Relabel),
        (T::UNKNOWN, _) => (Implicit, through_text(from, to)),

        (T::INT2, T::INT4 | T::INT8) | (T::INT4, T::INT8) | (T::FLOAT4, T::FLOAT8) => {
            (Implicit, Relabel)
        }
        (T::INT4 | T::INT8, T::INT2 | T::INT4) => (
            Assignment,
            by!(|call, args| fit_integer(Some(args[0].int()), call.result).map(Datum::Int)),
        ),
        (T::INT2 | T::INT4 | T::INT8, T::FLOAT4) => {
            (Implicit, by!(|_, args| Ok(f64::from(args[0].int() as f32).into())))
        }
        (T::INT2 | T::INT4 | T::INT8, T::FLOAT8) => {
            (Implicit, by!(|_, args| Ok((args[0].int() as f64).into())))
        }
        (T::FLOAT4 | T::FLOAT8, T::INT2 | T::INT4 | T::INT8) => (Assignment, by!(float_to_integer)),
        (T::FLOAT8, T::FLOAT4) => (Assignment, by!(narrow_float)),
        (T::BOOL, T::INT4) => (Explicit, Relabel),
        (T::INT4, T::BOOL) => (Explicit, by!(|_, args| Ok((args[0].int() != 0).into()))),
        (T::BOOL, T::TEXT | T::VARCHAR | T::BPCHAR) => {
            (Assignment, by!(|_, args| Ok(if args[0].is_true() { "true" } else { "false" }.into())))
        }
        (T::INT2 | T::INT4 | T::INT8, T::NUMERIC) => {
            (Implicit, by!(|call, args| Decimal::from(i128::from(args[0].int())).store(call)))
        }
        (T::NUMERIC, T::INT2 | T::INT4 | T::INT8) => (
            Assignment,
            by!(|call, args| Numeric::of(args[0]).to_integer(call.result).map(Datum::Int)),
        ),
        (T::NUMERIC, T::FLOAT4 | T::FLOAT8) => (
            Implicit,
            by!(|call, args| Numeric::of(args[0]).to_float(call, call.result).map(Datum::Float)),
        ),
        (T::FLOAT4 | T::FLOAT8, T::NUMERIC) => (
            Assignment,
            by!(|call, args| Numeric::from_float(call.arg_types[0], args[0].float())?.store(call)),
        ),

        (T::DATE, T::TIMESTAMP) => (Implicit, by!(convert_argument)),
        (T::DATE | T::TIMESTAMP, T::TIMESTAMPTZ) => (Implicit, by!(stable convert_argument)),
        (T::TIMESTAMP, T::DATE | T::TIME) => (Assignment, by!(convert_argument)),
        (T::TIMESTAMPTZ, T::DATE | T::TIME | T::TIMESTAMP) => {
            (Assignment, by!(stable convert_argument))
        }
        (T::TIME, T::INTERVAL) => {
            (Implicit, by!(|call, args| Interval::of_micros(args[0].int()).to_datum(call.arena)))
        }
        (T::INTERVAL, T::TIME) => (Assignment, by!(interval_to_time)),

        (T::TIME, T::TIMETZ) => (
            Implicit,
            by!(stable | call, args | Ok(timetz::of_time(call.context, args[0].int()).into())),
        ),
        (T::TIMETZ, T::TIME) => {
            (Assignment, by!(|_, args| Ok(timetz::unpack(args[0].int()).0.into())))
        }
        (T::TIMESTAMPTZ, T::TIMETZ) => (
            Assignment,
            by!(stable | call, args | Ok(timetz::of_timestamp(call.context, args[0].int()))),
        ),
        (T::BIT, T::VARBIT) | (T::VARBIT, T::BIT) => (Implicit, Relabel),
        (T::INT4 | T::INT8, T::BIT) => (Explicit, by!(bits::from_integer)),
        (T::BIT, T::INT4 | T::INT8) => (Explicit, by!(bits::to_integer)),
        (T::MACADDR, T::MACADDR8) => {
            (Implicit, by!(|_, args| Ok(macaddr::widen(args[0].int()).into())))
        }
        (T::MACADDR8, T::MACADDR) => (Implicit, by!(macaddr::narrow)),
        (T::INT4 | T::INT8 | T::NUMERIC, T::MONEY) => (Assignment, by!(stable money::from_number)),
        (T::MONEY, T::NUMERIC) => (Assignment, by!(stable money::to_numeric)),
        (_, T::RECORD) if from.is_composite() => (Implicit, Relabel),
        (T::RECORD, _) if to.is_composite() => (Implicit, by!(stable composite::from_record)),
        (T::JSON, T::JSONB) | (T::JSONB, T::JSON) => (Assignment, through_text(from, to)),
        (T::JSONB, T::BOOL | T::INT2 | T::INT4 | T::INT8 | T::FLOAT4 | T::FLOAT8 | T::NUMERIC) => {
            (Explicit, by!(json::convert::to_scalar))
        }
        (T::CIDR, T::INET) => (Implicit, Relabel),
        (T::INET, T::CIDR) => {
            (Assignment, by!(|call, args| Inet::of(args[0]).network().store(call)))
        }
        (T::INET, T::TEXT | T::VARCHAR | T::BPCHAR) => {
            (Assignment, by!(|call, args| crate::functions::inet::text(call, args[0], true)))
        }
        (T::INT2 | T::INT4 | T::INT8, T::BYTEA) => (Explicit, by!(integer_to_bytes)),
        (T::BYTEA, T::INT2 | T::INT4 | T::INT8) => (Explicit, by!(bytes_to_integer)),

        (T::TEXT | T::VARCHAR, T::TEXT | T::VARCHAR | T::BPCHAR)
        | (T::NAME | T::PG_NODE_TREE, T::TEXT) => (Implicit, Relabel),
        (T::NAME, T::VARCHAR | T::BPCHAR) => (Assignment, Relabel),
        (T::BPCHAR, T::TEXT | T::VARCHAR) => {
            (Implicit, by!(|_, args| Ok(Datum::Bytes(trim_blanks(args[0].bytes())))))
        }
        (T::BPCHAR, T::NAME) => (
            Implicit,
            by!(|_, args| Ok(crate::text::truncate_name(args[0].str())
                .trim_end_matches(' ')
                .into())),
        ),
        (T::TEXT | T::VARCHAR, T::NAME | T::REGCLASS) | (T::CHAR, T::TEXT) => {
            (Implicit, through_text(from, to))
        }
        (T::TEXT | T::VARCHAR | T::BPCHAR, T::CHAR) => (Assignment, through_text(from, to)),
        (T::CHAR, T::INT4) => {
            (Explicit, by!(|_, args| Ok(Datum::Int((args[0].int() as i8).into()))))
        }
        (T::INT4, T::CHAR) => (
            Explicit,
            by!(|_, args| Ok((i8::try_from(args[0].int()).map_err(|_| out_of_range(T::CHAR))?
                as u8)
                .into())),
        ),

        (T::INT2 | T::INT4, _) if is_oid(to) => (Implicit, by!(|_, args| Ok(args[0].oid().into()))),
        (T::INT8, _) if is_oid(to) => (
            Implicit,
            by!(|_, args| u32::try_from(args[0].int())
                .map(Datum::from)
                .map_err(|_| range_error("OID out of range"))),
        ),
        (T::OID, _) if to.is_reg() => (Implicit, Relabel),
        (_, T::OID) if from.is_reg() => (Implicit, Relabel),
        (T::REGPROC | T::REGPROCEDURE, T::REGPROC | T::REGPROCEDURE) => (Implicit, Relabel),
        (_, T::INT4) if is_oid(from) => {
            (Assignment, by!(|_, args| Ok((args[0].int() as i32).into())))
        }
        (_, T::INT8) if is_oid(from) => (Assignment, Relabel),
        (T::XID8, T::XID) => (Explicit, by!(|_, args| Ok((args[0].int() as u32).into()))),

        _ if from.is_array() && to.scalar_kind().is_none() => {
            let (from, to) = (from.element()?, to.element()?);
            match lookup(from, to)? {
                (needed, Relabel) if from.repr() == to.repr() => (needed, Relabel),
                (needed, Cast::Call(each)) if each.volatility != Volatility::Immutable => {
                    (needed, by!(stable convert_elements))
                }
                (needed, _) => (needed, by!(convert_elements)),
            }
        }
        _ if to.category() == Category::String => (Assignment, through_text(from, to)),
        _ if from.category() == Category::String => (Explicit, through_text(from, to)),
        _ => return None,
    })
}

fn through_text(from: Type, to: Type) -> Cast {
    fn convert<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
        let text = match call.arg_types[0] {
            from if from.category() == Category::String => args[0],
            from => crate::to_text(call, from, args[0])?,
        };
        crate::input(call, call.result, Typmod::NONE, text.str())
    }
    let stable = |ty: Type| {
        depends_on_session(ty)
            || ty == Type::INTERVAL
            || ty.is_array()
            || ty.is_record()
            || ty.is_enum()
    };
    if stable(from) || stable(to) { by!(stable convert) } else { by!(convert) }
}

fn convert_elements<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let elements = call.arg_types[0].element().zip(call.result.element());
    let (from, to) = elements.ok_or_else(|| Error::internal("array cast without array types"))?;
    array::map(call, Array::parse(from, args[0].bytes())?, to, |value| cast(call, from, to, value))
}

fn float_to_integer<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let rounded = args[0].float().round_ties_even();
    let fits = (i64::MIN as f64..-(i64::MIN as f64)).contains(&rounded);
    fit_integer(fits.then_some(rounded as i64), call.result).map(Datum::Int)
}

fn narrow_float<'a>(_: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let value = args[0].float();
    float::checked(Type::FLOAT4, value, value.is_infinite(), value == 0.0)
}

fn interval_to_time<'a>(_: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    match Interval::from_datum(args[0]) {
        interval if interval.infinite_sign() == 0 => Ok(interval.micros.rem_euclid(DAY).into()),
        _ => Err(field_overflow("cannot convert infinite interval to time")),
    }
}

fn integer_to_bytes<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    call.bytes(&args[0].int().to_be_bytes()[8 - call.arg_types[0].length() as usize..])
}

fn bytes_to_integer<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let (bytes, width) = (args[0].bytes(), call.result.length() as usize);
    if bytes.len() > width {
        return Err(out_of_range(call.result));
    }
    let unused = 64 - 8 * width;
    Ok(Datum::Int(
        bytes.iter().fold(0, |value, &byte| value << 8 | i64::from(byte)) << unused >> unused,
    ))
}
