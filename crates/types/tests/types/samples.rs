//! Ordinary and awkward values of each type, and calls drawn from them.

use fastrand::Rng;
use plimsoll_types::{Coercion, Function, Type, Volatility, all_functions, find_cast};

/// Valid values of `ty` as text.
pub fn values(ty: Type) -> Vec<String> {
    let list = match ty {
        Type::BOOL => "t;f",
        Type::INT2 => "0;1;-1;2;7;-12;255;32767;-32768",
        Type::INT4 => "0;1;1;2;2;3;-1;-2;5;12;-7;31;64;1999;2147483647;-2147483648",
        Type::INT8 => {
            "0;1;-1;3;20;-257;10240;4294967296;123456789012;9223372036854775807;-9223372036854775808"
        }
        Type::FLOAT4 => "0;-0;1;-1.5;2.5;0.1;3.4e38;1e-40;123456.79;1e7;NaN;Infinity;-Infinity",
        Type::FLOAT8 => {
            "0;-0;1;-1;2.5;-0.5;0.1;3;59.25;1e15;1e23;1.7e308;5e-324;0.00001234;NaN;Infinity;-Infinity"
        }
        Type::NUMERIC => {
            "0;0.00;1;1.0;-1;2;-3;2.5;-0.5;0.999;1.05;10;100.001;9999;10000;-12345.678;0.000001234;\
             170141183460469231731687303715884105727;-1e40;3.14159265358979323846264338327950288419716939;\
             NaN;Infinity;-Infinity"
        }
        Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::NAME => {
            ";a;a ;b;A;ab;abc;abcabc; Hello wOrld ;a,b,,c;,;%b%;_;a.c;(b)(c)?;[a-c]+;éß漢ǆ;é;it's \\ \"q\";g;i;1;select"
        }
        Type::CHAR => ";a;Z;\\377",
        Type::BYTEA => ";\\x00;\\x0000;\\x00ff;\\x01;abc;b;a%;\\xff80275c;\\x0102030405060708",
        Type::UUID => "00000000-0000-0000-0000-000000000000;a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
        Type::DATE => {
            "2000-01-01;2024-02-29;2021-01-03;1999-12-31;0001-01-01;0044-03-15 BC;12345-06-07;infinity;-infinity"
        }
        Type::TIME => "00:00;12:34:56.789;23:59:59.999999;24:00;01:02:03",
        Type::TIMESTAMP | Type::TIMESTAMPTZ => {
            "2000-01-01;2024-01-31 12:34:56.789;2024-03-10 02:30;2024-11-03 01:30;2024-03-09 23:00:00.5;\
             1969-12-31 23:59:59.999999;1800-07-04 01:02:03;0101-01-01 BC;20000-07-01 12:00;infinity;-infinity"
        }
        Type::INTERVAL => {
            "0;1 day;24:00;1 mon;30 days;-1 year -2 mons +3 days -04:05:06.7;90 minutes;-0.5 s;\
             1 mon -1 hour;1234 years 11 mons 45 days 100:00;infinity;-infinity"
        }
        Type::JSON | Type::JSONB => {
            r#"null;true;1;1.0;-2.5e2;"a";"é\n\u00e9\ud83d\ude00";[];{};[null];[1, "a", [2, null], {"b": null}];["a","b"];[[2]];{"a":1};{"a": {"b": [1, 2]}, "ab": null , "b":"x"};{"b":1,"a":[0,1], "b":2}"#
        }
        Type::INET => {
            "0.0.0.0/0;10.1.2.3;10.1.2.3/8;10.0.0.0/16;192.168.1.5/24;255.255.255.255;::1;::ffff:1.2.3.4;2001:db8::1/32"
        }
        Type::CIDR => "10;192.168.1;10.1.2.3/32;2001:db8::/32",
        Type::TIMETZ => "00:00+00;12:34:56.789-08;13:34:56.789-07;24:00-15:59;01:02:03+05:30:15",
        Type::BIT | Type::VARBIT => ";0;1;00;10;101;100;110011001;x1F;x80000001",
        Type::MACADDR => "00:00:00:00:00:00;08-00-2B-01-02-03;0800.2b01.0204;ff:ff:ff:ff:ff:ff",
        Type::MACADDR8 => "08:00:2b:01:02:03;08002b0102030405;ff-ff-ff-ff-ff-ff-ff-ff",
        Type::MONEY => "0;1;-0.005;$1,234.56;(12.3);92233720368547758.07;-92233720368547758.08",
        Type::INT4RANGE | Type::INT8RANGE | Type::NUMRANGE => {
            "empty;(,);[1,5);[1,5];(1,2);[5,7];(5,);(,1];[2,3);[-3,1)"
        }
        Type::DATERANGE | Type::TSRANGE | Type::TSTZRANGE => {
            "empty;(,);[2000-01-01,2000-02-01);[2000-02-01,infinity];(2000-01-15,);\
     (-infinity,2000-01-01];[2000-01-01,2000-01-01]"
        }
        Type::JSONPATH => {
            "$;$.a;strict $.a.b[*];$[0 to last];$.**;$.* ? (@ > 0);$[*].type();-$[0] + 1;$.a == 1;\
     $.size();$.a.double();exists($[2][1]);strict $.**{2};$ ? (@ like_regex \"^A\" flag \"i\")"
        }
        Type::POINT => "(0,0);(1.5,-2);3,4;(1e300,NaN)",
        Type::OID | Type::XID | Type::CID => "0;1;4294967295",
        Type::XID8 => "0;77;18446744073709551615",
        Type::TID => "(0,1);(1,0);(4294967295,65535)",
        Type::PG_LSN => "0/0;16/B374D848;FFFFFFFF/FFFFFFFF",
        Type::PG_SNAPSHOT | Type::TXID_SNAPSHOT => "3:3:;10:20:10,14,15",
        Type::INT2VECTOR | Type::OIDVECTOR => "1;1 2 3",
        Type::INT4_ARRAY => "{};{1};{2,1};{1,2,NULL,2};[0:1]={2,1};{{1,2},{3,4}};{{2,1}};{NULL}",
        Type::TEXT_ARRAY => {
            r#"{};{a};{a,b};{a,0};{-1};{2,0};{a,b,5};{b,NULL};{{a,""},{"c d","NULL"}}"#
        }
        _ => {
            let items = ty.element().map(values).unwrap_or_default();
            let quoted =
                |item: &String| format!("\"{}\"", item.replace('\\', "\\\\").replace('"', "\\\""));
            return items
                .windows(2)
                .map(|pair| format!("{{{},{}}}", quoted(&pair[0]), quoted(&pair[1])))
                .collect();
        }
    };
    list.split(';').map(str::to_owned).collect()
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

fn literal(rng: &mut Rng, ty: Type) -> Option<String> {
    if ty == Type::RECORD {
        return Some(format!("ROW({}, {})", literal(rng, Type::INT2)?, literal(rng, Type::TEXT)?));
    }
    let value = rng.choice(values(ty))?;
    Some(format!(
        "{}::\"{}\"",
        if rng.u8(..25) == 0 { "NULL".into() } else { quoted(&value) },
        ty.name()
    ))
}

/// Values that make sense as a particular function's argument.
fn suitable(name: &str, position: usize, ty: Type) -> Option<&'static str> {
    Some(match (name, position, ty) {
        ("extract" | "date_part" | "date_trunc", 0, _) => {
            "microseconds;ms;second;minute;Hour;day;week;month;quarter;year;decade;century;millennium;\
             epoch;dow;isodow;doy;isoyear;julian;timezone;timezone_hour;timezone_minute;x"
        }
        (
            "timezone" | "date_trunc" | "date_add" | "date_subtract" | "make_timestamptz"
            | "generate_series",
            _,
            Type::TEXT,
        ) => {
            "UTC;Europe/london;Asia/Kolkata;Australia/Lord_Howe;PST;UTC+3;+05:30;EST5EDT;Mars/Base"
        }
        ("convert" | "length", 1.., Type::NAME) => "UTF8;LATIN1",
        ("normalize" | "is_normalized", 1, _) => "NFC;NFD;NFKC;nfkd",
        ("bit", 1, _) => "0;3;40;70",
        (_, 2, Type::TEXT) if name.ends_with("range") => "[];[);(];();x",
        ("jsonb_set_lax", 4, _) => "delete_key;return_target;use_json_null;raise_exception",
        ("to_number", 0, _) => "12;-1,234.56; 5.1;.5;123-;x",
        ("to_number", 1, _) => "9999;9G999D99;S999.9;999MI;FM99V9",
        ("encode" | "decode", 1, _) => "hex;base64;escape",
        ("convert_to" | "convert_from", 1, _) => "UTF8",
        ("right" | "repeat" | "lpad" | "rpad" | "round" | "trunc", 1, _) => "-2;0;1;3;10",
        ("to_char" | "to_date" | "to_timestamp", 1, _) => {
            "YYYY-MM-DD HH24:MI:SS.US;FMDay DDth Mon;9990.99;FM999G999D9S"
        }
        _ => return None,
    })
}

fn call(rng: &mut Rng, function: &Function) -> Option<String> {
    let element = rng.choice([Type::INT4, Type::INT4, Type::TEXT, Type::NUMERIC])?;
    let extra = if function.variadic { rng.usize(..4) } else { 0 };
    let count = function.args.len() + extra - rng.usize(..=function.optional);
    let argument = |position: usize| {
        let ty = match function.args[position.min(function.args.len() - 1)] {
            Type::ANYARRAY | Type::ANYCOMPATIBLEARRAY => element.array_of(),
            Type::ANYENUM => return None,
            Type::ANYRANGE if element == Type::INT4 => Type::INT4RANGE,
            Type::ANYRANGE => Type::NUMRANGE,
            Type::ANY => {
                rng.choice(Type::all().filter(|ty| !values(*ty).is_empty()).collect::<Vec<_>>())?
            }
            ty if ty.is_polymorphic() => element,
            ty => ty,
        };
        match suitable(function.name, position, ty) {
            Some(list) => Some(format!(
                "{}::{}",
                quoted(rng.choice(list.split(';').collect::<Vec<_>>())?),
                ty.name()
            )),
            None if function.is_aggregate() => {
                let items = (0..rng.usize(1..5))
                    .map(|_| literal(rng, ty).filter(|_| !ty.is_array() && ty != Type::RECORD));
                Some(format!("ARRAY[{}]", items.collect::<Option<Vec<_>>>()?.join(", ")))
            }
            None => literal(rng, ty),
        }
    };
    let (name, args) = (function.name, (0..count).map(argument).collect::<Option<Vec<_>>>()?);
    match &args[..] {
        // Between two constructors, a comparison is not the operator on records.
        [_, _] if function.args == [Type::RECORD; 2] => {
            Some(format!("(ARRAY[{}])[1] {name} (ARRAY[{}])[1]", args[0], args[1]))
        }
        // These need the binder to tell them their fields, and these the clock.
        _ if name.contains("_record")
            || (name == "timezone" && function.result == Type::TIMETZ) =>
        {
            None
        }
        // The last digit depends on the C library.
        _ if matches!(name, "cbrt" | "||/" | "acosh" | "asinh" | "atanh" | "gamma" | "lgamma") => {
            None
        }
        [left, right] if function.is_operator() => Some(format!("{left} {name} {right}")),
        [operand] if function.is_operator() => Some(format!("{name} {operand}")),
        _ if function.is_aggregate() => {
            let columns = ["x", "x, y"].get(count.checked_sub(1)?)?;
            Some(format!("{name}({columns}) FROM unnest({}) t({columns})", args.join(", ")))
        }
        // With fewer arguments, these read the clock.
        _ if function.volatility == Volatility::Volatile
            || count == 0
            || (name, count) == ("age", 1) =>
        {
            None
        }
        _ => Some(format!("\"{name}\"({})", args.join(", "))),
    }
}

/// About `count` calls of every function, operator and cast.
pub fn draw(count: usize) -> String {
    let mut rng = Rng::with_seed(count as u64);
    let mut lines = Vec::new();
    for function in all_functions() {
        lines.extend((0..count).filter_map(|_| call(&mut rng, function)));
    }
    let scalars = || Type::all().filter(|ty| !ty.is_array() && !values(*ty).is_empty());
    for (from, to) in scalars().flat_map(|from| scalars().map(move |to| (from, to))) {
        let only_as_text = [from, to].iter().any(|ty| ty.is_collatable() && *ty != Type::TEXT);
        // PostgreSQL makes invalid text of a "char" above 127.
        if find_cast(from, to, Coercion::Explicit).is_some()
            && (from, to) != (Type::CHAR, Type::BPCHAR)
            && (from, to) != (Type::TIME, Type::TIMETZ)
        {
            let casts = (0..if only_as_text { count / 4 } else { count })
                .filter_map(|_| literal(&mut rng, from));
            lines.extend(casts.map(|value| format!("{value}::\"{}\"", to.name())));
        }
    }
    lines.dedup();
    format!("SET timezone America/New_York\n{}\n", lines.join("\n"))
}
