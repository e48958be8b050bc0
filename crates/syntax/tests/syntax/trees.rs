//! What the tree says: grouping, values, names and spans.

use plimsoll_syntax::ast::*;
use plimsoll_syntax::{parse_expr, parse_name, parse_type, quote_identifier, quote_literal};

use crate::{arena, parse};

/// An expression with every operation in parentheses.
fn show(expr: &Expr<'_>) -> String {
    let all =
        |exprs: &[Expr<'_>], between| exprs.iter().map(show).collect::<Vec<_>>().join(between);
    match expr.kind {
        ExprKind::Column(name) | ExprKind::Word(name) => name.into(),
        ExprKind::Literal(l) => format!("{}{}", if l.negative() { "-" } else { "" }, l.text()),
        ExprKind::Prefix(p) => format!("({} {})", p.operator.symbol, show(&p.operand)),
        ExprKind::Binary(b) => {
            format!("({} {} {})", show(&b.left), b.operator.symbol, show(&b.right))
        }
        ExprKind::And(operands) => format!("({})", all(operands, " and ")),
        ExprKind::Or(operands) => format!("({})", all(operands, " or ")),
        ExprKind::Not(operand) => format!("(not {})", show(operand)),
        ExprKind::Is { operand, test, .. } => format!("({} is {test:?})", show(operand)),
        ExprKind::Between(b) => format!("between({})", all(&[b.operand, b.low, b.high], ", ")),
        ExprKind::Cast(operand, to) => format!("({}::{})", show(operand), to.name.name),
        ExprKind::Collate(operand, name) => format!("({} collate {name})", show(operand)),
        ExprKind::Call(call) => format!("{}({})", call.name.name, all(call.args, ", ")),
        other => panic!("{other:?}"),
    }
}

fn assert_shown(cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        assert_eq!(show(&parse_expr(text, &arena()).unwrap()), *expected, "{text}");
    }
}

fn query<'a>(parsed: &Parsed<'a>) -> &'a Query<'a> {
    let Statement::Query(query) = parsed.statement else { panic!("{parsed:?}") };
    query
}

#[test]
fn operators_group_by_precedence() {
    assert_shown(&[
        ("a - b - c * d ^ e ^ f", "((a - b) - (c * ((d ^ e) ^ f)))"),
        ("-2 ^ - a", "(-2 ^ (- a))"),
        ("-1::text", "(- (1::text))"),
        ("a || b + c = d", "((a || (b + c)) = d)"),
        ("~ a + b || c", "((~ (a + b)) || c)"),
        ("a or b and not c = d and e or f", "(a or (b and (not (c = d)) and e) or f)"),
        ("not a = b is null", "(not ((a = b) is Null))"),
        ("a = b like c", "(a = (b ~~ c))"),
        ("a between b and c + 1 and d", "(between(a, b, (c + 1)) and d)"),
        ("a * b at time zone c collate d", "(a * timezone((c collate d), b))"),
        ("a<-1", "(a < -1)"),
        ("a@-1", "(a @- 1)"),
        ("a!=b--c", "(a <> b)"),
        ("a*/* /* */ */b", "(a * b)"),
    ]);
}

#[test]
fn special_syntax_becomes_calls() {
    assert_shown(&[
        ("a not ilike b escape c", "(a !~~* like_escape(b, c))"),
        ("a similar to b", "(a ~ similar_to_escape(b))"),
        ("position(a in b)", "position(b, a)"),
        ("trim(leading a from b)", "ltrim(b, a)"),
        ("substring(a for b from c)", "substring(a, c, b)"),
        ("substring(a for b)", "substring(a, (1::int4), (b::int4))"),
        ("extract(DOW from a)", "extract(dow, a)"),
        ("timestamp with time zone 'x'", "(x::timestamptz)"),
    ]);
}

#[test]
fn literals_are_decoded() {
    assert_shown(&[
        (r"'a''b\n'", r"a'b\n"),
        ("'a' -- c\n 'b'", "ab"),
        (r"E'\101\x42\u00e9\ud83d\ude00\'\\\q\t'''", "ABé😀'\\q\t'"),
        ("$a$ $$ ' $a$", " $$ ' "),
        ("U&'!0041!!!+01F600' UESCAPE '!'", "A!😀"),
        ("X'f'\n'0'", "xf0"),
        ("0x_ff + 0o17 + 0b11", "((255 + 15) + 3)"),
        ("1_000.5_0e1_0", "1000.50e10"),
    ]);
}

#[test]
fn a_number_is_typed_with_its_sign() {
    for (text, kind, value) in [
        ("2147483647", LiteralKind::Int4, Some(2147483647)),
        ("2147483648", LiteralKind::Int8, Some(2147483648)),
        ("-(2147483648)", LiteralKind::Int4, Some(-2147483648)),
        ("- -2147483648", LiteralKind::Int8, Some(2147483648)),
        ("-9223372036854775808", LiteralKind::Int8, Some(i64::MIN)),
        ("9223372036854775808", LiteralKind::Numeric, None),
        ("-1.", LiteralKind::Numeric, None),
        ("1e1", LiteralKind::Numeric, None),
    ] {
        let arena = arena();
        let ExprKind::Literal(literal) = parse_expr(text, &arena).unwrap().kind else { panic!() };
        assert_eq!((literal.kind(), literal.integer()), (kind, value), "{text}");
    }
}

#[test]
fn types_take_their_catalog_names() {
    for (text, expected) in [
        ("char", "pg_catalog.bpchar [1] false"),
        ("\"char\"", "char [] false"),
        ("char varying(3)[][2]", "pg_catalog.varchar [3] true"),
        ("float(24)", "pg_catalog.float4 [] false"),
        ("dec(5, -1) array", "pg_catalog.numeric [5, -1] true"),
        ("time(2) with time zone", "pg_catalog.timetz [2] false"),
        ("interval(3)", "pg_catalog.interval [32767, 3] false"),
        ("interval day to second(1)", "pg_catalog.interval [7176, 1] false"),
    ] {
        let arena = arena();
        let TypeName { name, modifiers, array } = parse_type(text, &arena).unwrap();
        assert_eq!(format!("{name} {modifiers:?} {array}"), expected);
    }
}

#[test]
fn names_fold_and_truncate() {
    assert_shown(&[("AbÉ", "abÉ"), (r#""A""b""#, "A\"b"), (r#"U&"\0041""#, "A")]);
    let (arena, mut notices) = (arena(), Vec::new());
    let (long, kept) = ("é".repeat(32), "é".repeat(31));
    let text = format!("LISTEN {long}");
    let parsed = plimsoll_syntax::parse(&text, &arena, &mut notices).unwrap();
    assert!(matches!(parsed[0].statement, Statement::Listen(channel) if channel == kept));
    let expected = format!("identifier \"{long}\" will be truncated to \"{kept}\"");
    assert_eq!(notices[0].report.message, expected);
}

#[test]
fn names_go_into_and_out_of_strings() {
    let quoted = ["a_1", "name", "int", "user", "A", "1a", "a$", "a\"b", ""].map(quote_identifier);
    assert_eq!(quoted.join(" "), r#"a_1 name "int" "user" "A" "1a" "a$" "a""b" """#);
    assert_eq!([quote_literal("a'"), quote_literal("\\")], ["'a'''", r"E'\\'"]);
    let arena = arena();
    let name = parse_name(r#" My-Schema . "A.b" "#, &arena).unwrap();
    assert_eq!((name.schema, name.name), (Some("my-schema"), "A.b"));
    for bad in ["", "a.", "a b", "\"a"] {
        assert_eq!(parse_name(bad, &arena).unwrap_err().state.code(), "42602", "{bad}");
    }
}

#[test]
fn each_statement_has_its_span_and_ordinals() {
    let (arena, text) = (arena(), "; SELECT 'a;', 2::char(1) /* ; */ ;; VALUES ($3, 7) -- end");
    let parsed = parse(text, &arena).unwrap();
    let spans: Vec<_> = parsed
        .iter()
        .map(|p| (&text[p.start as usize..p.end as usize], p.literals, p.parameters))
        .collect();
    assert_eq!(spans, [("SELECT 'a;', 2::char(1)", 3, 0), ("VALUES ($3, 7)", 1, 3)]);
    let QueryBody::Values([[_, seven]]) = query(&parsed[1]).body else { panic!() };
    assert!(matches!(seven.kind, ExprKind::Literal(literal) if literal.ordinal() == 0));
    assert_eq!(seven.pos as usize, text.find('7').unwrap());
    assert!(parse(" ; -- nothing", &arena).unwrap().is_empty());
}

#[test]
fn joins_and_set_operations_nest() {
    fn joins(item: FromItem<'_>) -> String {
        match item {
            FromItem::Join(j) => format!("({} {:?} {})", joins(j.left), j.kind, joins(j.right)),
            FromItem::Table(table) => table.name.to_string(),
            other => panic!("{other:?}"),
        }
    }
    fn sets(query: &Query<'_>) -> String {
        let limit = query.limit.map_or(String::new(), |count| format!(" limit {}", show(count)));
        match query.body {
            QueryBody::SetOperation { operator, left, right, .. } => {
                format!("({} {operator:?} {}{limit})", sets(left), sets(right))
            }
            QueryBody::Select(select) => joins(select.from[0]) + &limit,
            other => panic!("{other:?}"),
        }
    }
    for (text, expected) in [
        ("SELECT FROM a CROSS JOIN b LEFT JOIN c ON x", "((a Inner b) Left c)"),
        (
            "SELECT FROM a LEFT JOIN b JOIN c ON x ON y FULL JOIN d ON z",
            "((a Left (b Inner c)) Full d)",
        ),
        (
            "TABLE a UNION TABLE b INTERSECT TABLE c EXCEPT TABLE d",
            "((a Union (b Intersect c)) Except d)",
        ),
        ("(TABLE a LIMIT 1) UNION TABLE b LIMIT 2", "(a limit 1 Union b limit 2)"),
    ] {
        assert_eq!(sets(query(&parse(text, &arena()).unwrap()[0])), expected);
    }
}

#[test]
fn only_the_first_select_may_have_into() {
    let arena = arena();
    let parsed = parse("SELECT 1 INTO TEMP t UNION SELECT 2", &arena).unwrap();
    let Statement::Ddl(Ddl::CreateTableAs(create)) = parsed[0].statement else { panic!() };
    assert_eq!((create.table.name.name, create.table.persistence), ("t", Persistence::Temporary));
    let error = parse("SELECT (SELECT 1 INTO t)", &arena).unwrap_err();
    assert_eq!(error.message, "SELECT ... INTO is not allowed here");
}
