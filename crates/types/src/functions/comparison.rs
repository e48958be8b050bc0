//! The six comparisons of every type that has an order.

use plimsoll_base::Result;

use super::scalar;
use crate::{Call, Comparison, Datum, Function, Intrinsic, Type, compare};

const ALL: [Comparison; 6] = {
    use Comparison::*;
    [Eq, Ne, Lt, Le, Gt, Ge]
};

fn holds<'a, const WHICH: usize>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    Ok(ALL[WHICH].holds(compare(call.arg_types[0], args[0], args[1])?).into())
}

const fn one<const WHICH: usize>(args: &'static [Type]) -> Function {
    Function::scalar(ALL[WHICH].symbol(), args, Type::BOOL, holds::<WHICH>)
        .intrinsic(Intrinsic::Compare(ALL[WHICH]))
}

const fn six(args: &'static [Type]) -> [Function; 6] {
    [one::<0>(args), one::<1>(args), one::<2>(args), one::<3>(args), one::<4>(args), one::<5>(args)]
}

macro_rules! operators {
    ($($same:ident)*; $($left:ident $right:ident),*) => {
        &[
            $(six(&[Type::$same, Type::$same]),)*
            $(six(&[Type::$left, Type::$right]), six(&[Type::$right, Type::$left]),)*
        ]
    };
}

// Dates and the two timestamps meet through their implicit casts, which keeps indexes usable.
pub(super) static OPERATORS: &[[Function; 6]] = operators!(
    BOOL INT2 INT4 INT8 FLOAT4 FLOAT8 NUMERIC TEXT BPCHAR NAME CHAR BYTEA UUID DATE TIME TIMESTAMP
    TIMESTAMPTZ INTERVAL JSONB INET OID OIDVECTOR TID XID8 PG_LSN ANYARRAY ANYENUM RECORD TIMETZ BIT VARBIT MACADDR
    MACADDR8 MONEY ANYRANGE;
    INT2 INT4, INT2 INT8, INT4 INT8, FLOAT4 FLOAT8, NAME TEXT
);

pub(super) static FUNCTIONS: &[Function] = &[
    one::<0>(&[Type::XID, Type::XID]),
    one::<1>(&[Type::XID, Type::XID]),
    one::<0>(&[Type::CID, Type::CID]),
    one::<0>(&[Type::ACLITEM, Type::ACLITEM]),
    scalar!("="(XID, INT4) -> BOOL, |_, args| Ok((args[0].oid() == args[1].oid()).into())),
    scalar!("<>"(XID, INT4) -> BOOL, |_, args| Ok((args[0].oid() != args[1].oid()).into())),
    scalar!("num_nulls"(ANY) -> INT4, |_, args| Ok(count(args, true))).variadic().lenient(),
    scalar!("num_nonnulls"(ANY) -> INT4, |_, args| Ok(count(args, false))).variadic().lenient(),
];

fn count(args: &[Datum<'_>], null: bool) -> Datum<'static> {
    Datum::Int(args.iter().filter(|arg| arg.is_null() == null).count() as i64)
}
