//! The functions that give a value's binary form, such as `int8send` and `uuid_send`.

use plimsoll_base::Result;

use super::scalar;
use crate::{Call, Datum, Function, Type, Volatility};

macro_rules! senders {
    ($($name:literal $ty:ident),*) => {
        &[$(Function { volatility: volatility(Type::$ty), ..scalar!($name($ty) -> BYTEA, send) }),*]
    };
}

pub(super) static FUNCTIONS: &[Function] = senders!(
    "boolsend" BOOL, "byteasend" BYTEA, "charsend" CHAR, "namesend" NAME, "int8send" INT8,
    "int2send" INT2, "int2vectorsend" INT2VECTOR, "int4send" INT4, "textsend" TEXT, "oidsend" OID,
    "tidsend" TID, "xidsend" XID, "cidsend" CID, "oidvectorsend" OIDVECTOR, "json_send" JSON,
    "point_send" POINT, "cidr_send" CIDR, "float4send" FLOAT4, "float8send" FLOAT8,
    "macaddr8_send" MACADDR8, "cash_send" MONEY, "macaddr_send" MACADDR, "inet_send" INET,
    "bpcharsend" BPCHAR, "varcharsend" VARCHAR, "date_send" DATE, "time_send" TIME,
    "timestamp_send" TIMESTAMP, "timestamptz_send" TIMESTAMPTZ, "interval_send" INTERVAL,
    "timetz_send" TIMETZ, "bit_send" BIT, "varbit_send" VARBIT, "numeric_send" NUMERIC,
    "record_send" RECORD, "array_send" ANYARRAY, "uuid_send" UUID, "pg_lsn_send" PG_LSN,
    "enum_send" ANYENUM, "jsonb_send" JSONB, "range_send" ANYRANGE, "jsonpath_send" JSONPATH,
    "pg_snapshot_send" PG_SNAPSHOT, "xid8send" XID8
);

/// Text is sent in the client's encoding, and an enum as its label.
const fn volatility(ty: Type) -> Volatility {
    match ty.category() {
        crate::Category::String | crate::Category::Pseudo => Volatility::Stable,
        _ => Volatility::Immutable,
    }
}

fn send<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let mut out = call.buffer();
    crate::send(call.context, call.arg_types[0], args[0], &mut out)?;
    call.bytes(&out)
}
