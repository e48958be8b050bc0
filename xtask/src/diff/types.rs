//! The types under test, and values of each.

pub type Ty = &'static Type;

pub struct Type {
    pub name: &'static str,
    /// How often a column or an expression has it. At 0 it is only an operand.
    pub weight: u32,
    /// How a column is declared, and whether its equal values then look the same.
    pub declarations: &'static [(&'static str, bool)],
    /// Makes `$` look like every value that equals it (D2).
    pub canonical: &'static str,
    /// Makes `$` fit every declaration.
    pub storable: &'static str,
    /// Everyday values, on which no rule of the grammar fails (D1). A `¦` separates them.
    pub values: &'static str,
    /// Extreme and odd ones.
    pub edges: &'static str,
}

impl PartialEq for Type {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

const fn plain(name: &'static str, weight: u32, values: &'static str, edges: &'static str) -> Type {
    Type { name, weight, declarations: &[], canonical: "$", storable: "$", values, edges }
}

pub static TYPES: &[Type] = &[
    Type {
        storable: "($ % 1000)",
        ..plain(
            "int4",
            30,
            "0¦1¦1¦2¦2¦3¦3¦4¦5¦6¦7¦8¦10¦12¦-1¦-3¦42¦100¦-250",
            "2147483647¦-2147483648¦32767¦32768¦65536¦-2¦31¦32¦64¦255¦1000¦2024",
        )
    },
    plain("int2", 3, "0¦1¦2¦3¦5¦7¦-1¦-4¦60", "32767¦-32768¦255¦16"),
    Type {
        storable: "($ % 100000)",
        ..plain(
            "int8",
            8,
            "0¦1¦2¦3¦4¦5¦9¦-2¦77¦5000¦-12345",
            "9223372036854775807¦-9223372036854775808¦2147483648¦-2147483649¦9007199254740993",
        )
    },
    Type {
        declarations: &[("numeric", false), ("numeric(10,2)", true), ("numeric(8)", true)],
        canonical: "trim_scale($)",
        storable: "trim_scale(round($ % 100000, 3))",
        ..plain(
            "numeric",
            8,
            "0¦0.0¦1¦1.0¦1.50¦1.5¦2¦2.5¦3.14159¦-0.5¦-7.25¦10¦99.99¦0.001¦1234.5678¦10000",
            "NaN¦Infinity¦-Infinity¦1e-20¦1e20¦0.5¦-2.5¦2147483647.5¦99999999999999999999.999999¦\
             0.000000000000000000000000000001¦9223372036854775807.4¦-1",
        )
    },
    Type {
        canonical: "($ + 0::float4)",
        storable: "($ + 0::float4)",
        ..plain(
            "float4",
            1,
            "0¦1¦1.5¦-2.25¦0.1¦3¦100",
            "NaN¦Infinity¦-Infinity¦-0¦3.4e38¦1e-38¦16777216¦2147483648¦2.5",
        )
    },
    Type {
        canonical: "($ + 0::float8)",
        storable: "(round(least(greatest($, -1000), 1000) * 8) / 8 + 0)",
        ..plain(
            "float8",
            4,
            "0¦1¦2¦0.5¦1.5¦2.5¦-1.25¦0.1¦3¦1000¦-7",
            "NaN¦Infinity¦-Infinity¦-0¦1.7e308¦5e-324¦1e15¦1e-5¦123456789.125¦9.223372036854776e18",
        )
    },
    plain("bool", 5, "true¦false", ""),
    Type {
        storable: "left($, 16)",
        ..plain(
            "text",
            16,
            "¦a¦a¦b¦ab¦abc¦ABC¦Hello World¦a b ¦ x¦a,b,,c¦é¦Ünï¦10%¦a_c¦it's¦日本¦zz",
            "%¦_¦\\¦a\\¦^a¦(b)(c)?¦[¦.*¦\\1¦g¦i¦NULL¦\"q\"¦1¦ß¦ǅ¦İ¦a\tb¦{a}¦😀",
        )
    },
    Type {
        declarations: &[("varchar", true), ("varchar(16)", true)],
        storable: "$::varchar(16)",
        ..plain("varchar", 4, "¦a¦b¦ab¦abc¦a ¦Zed¦é", "12¦%")
    },
    Type {
        declarations: &[("char(4)", true)],
        canonical: "$::char(4)",
        storable: "$::char(4)",
        ..plain("bpchar", 2, "¦a¦a  ¦b¦ab¦abc¦é", " a¦a\t¦12 ")
    },
    Type {
        storable: "substr($, 1, 12)",
        ..plain("bytea", 1, "\\x¦\\x00¦\\x0001¦\\x61¦\\x616263¦\\xff00fe", "\\x5c27¦\\x80000000")
    },
    plain(
        "uuid",
        1,
        "00000000-0000-0000-0000-000000000000¦a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11¦\
         018f3a5e-7b2c-7def-8123-456789abcdef¦ffffffff-ffff-ffff-ffff-ffffffffffff",
        "",
    ),
    plain(
        "date",
        4,
        "2024-02-29¦2024-01-31¦2024-03-10¦2023-12-31¦2000-01-01¦1999-12-31¦2021-01-03¦1987-06-15",
        "infinity¦-infinity¦0001-01-01¦0044-03-15 BC¦9999-12-31¦4714-11-24 BC¦5874897-12-31",
    ),
    plain("time", 1, "00:00¦01:30¦12:00¦12:34:56.789¦23:59:59", "24:00¦23:59:59.999999"),
    plain(
        "timestamp",
        3,
        "2024-02-29 00:00¦2024-03-10 02:30¦2024-11-03 01:30¦2023-12-31 23:59:59.5¦2000-01-01¦\
         1995-07-04 12:05:06.123456",
        "infinity¦-infinity¦0001-01-01¦0100-06-01 12:00 BC¦294276-12-31 23:59:59¦1900-01-01",
    ),
    plain(
        "timestamptz",
        3,
        "2024-02-29 00:00+00¦2024-03-10 06:59:59+00¦2024-11-03 05:30+00¦2024-11-03 01:30-05¦\
         2000-01-01¦2010-10-02 15:45:10.25+09:30",
        "infinity¦-infinity¦1970-01-01 00:00+00¦1850-01-01 00:00+00¦2400-07-01 12:00+00",
    ),
    Type {
        declarations: &[("interval", false)],
        canonical: "justify_interval($)",
        storable: "least(greatest($, '-9 years'), '9 years')",
        ..plain(
            "interval",
            3,
            "0¦1 day¦24 hours¦1 mon¦30 days¦1 year 2 mons¦-3 days +04:05:06¦90 minutes¦0.25 sec¦\
             -1 mon 2 days",
            "infinity¦-infinity¦178000000 years¦2147483647 days¦2562047788 hours¦1 microsecond",
        )
    },
    Type {
        storable: "CASE WHEN length($::text) < 200 THEN $ END",
        ..plain(
            "jsonb",
            4,
            r#"null¦1¦2.5¦"a"¦true¦[]¦{}¦[1, 2, 3]¦["a", "b", null]¦{"a": 1}¦{"a": 1, "b": [1, 2]}¦{"b": {"a": "x"}, "aa": null}¦[{"a": 2}, [3]]"#,
            r#"1.50¦1e3¦"é\n\""¦[[]]¦{"": 0}¦-1e30¦false"#,
        )
    },
    plain(
        "json",
        0,
        r#"null¦1.0¦"a"¦[]¦[1,  2,3]¦{"a":1, "a":2}¦{"b": {"a": "x"}, "a": [null]}"#,
        r#" [ ] ¦"\u00e9"¦1e3¦{}¦true"#,
    ),
    plain(
        "inet",
        1,
        "10.0.0.1¦10.0.0.0/8¦10.1.2.3/16¦192.168.1.5/24¦::1¦2001:db8::1/64",
        "0.0.0.0/0¦255.255.255.255¦::ffff:1.2.3.4¦::/0",
    ),
    plain("cidr", 0, "10.0.0.0/8¦192.168.1.0/24¦2001:db8::/32", "0.0.0.0/0¦1.2.3.4/32"),
    Type {
        storable: "($)[1:5]",
        ..plain(
            "int4[]",
            3,
            "{}¦{1}¦{1,2}¦{1,2,3}¦{3,1,2}¦{2,NULL}¦{5,5,7}",
            "{{1,2},{3,4}}¦[0:1]={7,8}¦{NULL}¦{-1}¦[-2:-1][3:3]={{1},{NULL}}",
        )
    },
    Type {
        storable: "($)[1:5]",
        ..plain(
            "text[]",
            2,
            r#"{}¦{a}¦{a,b}¦{b,a}¦{"a b",NULL}¦{"",abc}"#,
            r#"{{a,1},{b,2}}¦{0}¦{-1}¦{b,0}¦{"NULL","\\","{"}¦[2:2]={a}"#,
        )
    },
    plain("mood", 2, "sad¦ok¦ok¦happy¦Über", ""),
    plain("name", 0, "a¦abc¦Hello", ""),
    plain("oid", 0, "0¦1¦23", "4294967295"),
    plain("tid", 0, "(0,1)¦(0,2)¦(3,1)", "(4294967295,65535)"),
    plain("point", 0, "(0,0)¦(1,2)¦(-1.5,4)", ""),
];

pub fn find(name: &str) -> Option<Ty> {
    TYPES.iter().find(|it| it.name == name)
}

pub fn named(name: &str) -> Ty {
    find(name).unwrap_or_else(|| panic!("the generator has no type {name}"))
}

pub fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

impl Type {
    /// An expression of exactly this type, written as an application would where that gives one.
    pub fn literal(&self, value: &str) -> String {
        let is_bare = match self.name {
            "int4" => value != "-2147483648",
            "numeric" => value.contains('.'),
            name => name == "bool",
        };
        match is_bare {
            true if value.starts_with('-') => format!("({value})"),
            true => value.into(),
            false => format!("{}::{}", quoted(value), self.name),
        }
    }

    /// It and the types that it can be compared with, each of which converts to all before it.
    pub fn family(&self) -> &[&str] {
        const FAMILIES: [&[&str]; 3] = [
            &["float8", "numeric", "int8", "int4", "int2"],
            &["text", "varchar", "bpchar"],
            &["timestamptz", "timestamp", "date"],
        ];
        let found = FAMILIES.into_iter().find(|family| family.contains(&self.name));
        found.unwrap_or(std::slice::from_ref(&self.name))
    }

    pub fn is_always_canonical(&self) -> bool {
        self.canonical == "$"
    }
}
