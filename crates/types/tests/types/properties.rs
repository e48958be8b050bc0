//! Seeded checks of what must hold for every value.

use fastrand::Rng;
use plimsoll_base::SqlState;
use plimsoll_memory::{Account, Arena, KB, MB};
use plimsoll_types::key::{self, Order};
use plimsoll_types::*;

use crate::{evaluate::describe, samples};

fn with_call(limit: usize, test: impl FnOnce(&Call<'_>)) {
    let account = Account::standalone(limit);
    account.mark_stack();
    test(&Call::new(&Arena::new(&account), &Standalone::new(&account)));
}

/// A small change: a piece dropped, doubled or replaced.
fn mutate(rng: &mut Rng, bytes: &[u8]) -> Vec<u8> {
    let pieces: [&[u8]; 12] = [
        b"",
        b"0",
        b"9",
        b"-",
        b".",
        b":",
        b" ",
        b"\"",
        b"\\",
        b"{",
        "é".as_bytes(),
        b"99999999999",
    ];
    let start = rng.usize(..=bytes.len());
    let end = rng.usize(start..=bytes.len().min(start + 2));
    let random = [rng.u8(..)];
    let piece = [pieces[rng.usize(..pieces.len())], &bytes[..end], &random][rng.usize(..3)];
    [&bytes[..start], piece, &bytes[end..]].concat()
}

/// The samples of a type, and those of their mutations that are still valid.
fn values<'a>(call: &Call<'a>, rng: &mut Rng, ty: Type) -> Vec<Datum<'a>> {
    let mut values = Vec::new();
    for text in samples::values(ty) {
        let read = |text: &str| input(call, ty, Typmod::NONE, text)?.copy_to(call.arena);
        values.push(read(&text).unwrap());
        for _ in 0..if ty.is_array() { 2 } else { 12 } {
            values.extend(
                check_utf8(&mutate(rng, text.as_bytes()))
                    .and_then(read)
                    .ok()
                    .filter(|value| value.bytes().len() < KB),
            );
        }
    }
    values
}

fn key_of(call: &Call<'_>, ty: Type, value: Datum<'_>, order: Order) -> Vec<u8> {
    let mut out = call.buffer();
    key::encode(ty, value, order, &mut out).unwrap();
    out.to_vec()
}

#[test]
fn keys_order_as_values_do_and_none_starts_another() {
    let mut rng = Rng::with_seed(1);
    with_call(256 * MB, |call| {
        let ordered = || Type::all().filter(|ty| ty.has_equality());
        for (left, right) in ordered().flat_map(|left| ordered().map(move |right| (left, right))) {
            if !key::comparable(left, right) {
                continue;
            }
            let mut keyed = |ty| -> Vec<_> {
                let all = values(call, &mut rng, ty).into_iter().chain([Datum::Null]);
                all.map(|value| {
                    (
                        value,
                        key_of(call, ty, value, Order::ASC),
                        key_of(call, ty, value, Order::DESC),
                    )
                })
                .collect()
            };
            let (lefts, rights) = (keyed(left), keyed(right));
            for (a, b) in lefts.iter().flat_map(|a| rights.iter().map(move |b| (a, b))) {
                let ordering = compare(left, a.0, b.0).unwrap();
                assert_eq!(
                    (a.1.cmp(&b.1), b.2.cmp(&a.2)),
                    (ordering, ordering),
                    "{left} {a:?}, {right} {b:?}"
                );
                assert!(
                    ordering.is_eq() || !a.1.starts_with(&b.1),
                    "{left} {a:?} starts with {b:?}"
                );
            }
        }
    });
}

#[test]
fn keys_keep_their_stored_form() {
    with_call(MB, |call| {
        for (ty, text, expected) in [
            (Type::INT2, "0", &[0x80][..]),
            (Type::INT4, "258", &[0x82, 1, 2]),
            (Type::INT8, "-2", &[0x7E, 0xFE]),
            (Type::BPCHAR, "a  ", &[1, b'a', 0]),
            (Type::BYTEA, "\\x0001", &[1, 0, 0xFF, 1, 0, 0]),
            (Type::NUMERIC, "12.30", &[4, 0x81, 2, 13, 31, 0]),
        ] {
            assert_eq!(
                key_of(call, ty, input(call, ty, Typmod::NONE, text).unwrap(), Order::ASC),
                expected
            );
        }
        let mut row = call.buffer();
        let layout = row::Layout::new([Type::INT2, Type::INT8, Type::TEXT]);
        layout.encode([Datum::Int(258), Datum::Null, "hi".into()].into_iter(), &mut row).unwrap();
        assert_eq!(*row, [3, 0x80, 0b10, 2, 1, 2, b'h', b'i']);
    });
}

#[test]
fn values_survive_text_and_binary_and_damage_does_not_panic() {
    let mut rng = Rng::with_seed(2);
    with_call(256 * MB, |call| {
        for ty in Type::all() {
            for value in values(call, &mut rng, ty) {
                let (text, mut binary) = (to_text(call, ty, value).unwrap().str(), call.buffer());
                send(call.context, ty, value, &mut binary).unwrap();
                for again in
                    [input(call, ty, Typmod::NONE, text), receive(call, ty, Typmod::NONE, &binary)]
                {
                    assert_eq!(to_text(call, ty, again.unwrap()).unwrap().str(), text, "{ty}");
                }
                if let Ok(other) = receive(call, ty, Typmod::NONE, &mutate(&mut rng, &binary)) {
                    to_text(call, ty, other).unwrap();
                }
            }
        }
    });
}

#[test]
fn rows_read_back_in_any_order() {
    let mut rng = Rng::with_seed(3);
    with_call(256 * MB, |call| {
        let long = Datum::Bytes(&[b'x'; 300]);
        let mut pool = vec![(Type::TEXT, vec![long, Datum::Bytes(&long.bytes()[..254])])];
        pool.extend(
            Type::all()
                .map(|ty| (ty, values(call, &mut rng, ty)))
                .filter(|(ty, all)| !all.is_empty() && !ty.is_array()),
        );
        for _ in 0..2000 {
            let (count, nulls) = (rng.usize(..20), rng.u8(..3));
            let mut column = |_| {
                let (ty, values) = &pool[rng.usize(..pool.len())];
                (
                    *ty,
                    if rng.u8(..4) < nulls {
                        Datum::Null
                    } else {
                        values[rng.usize(..values.len())]
                    },
                )
            };
            let (types, values): (Vec<_>, Vec<_>) = (0..count).map(&mut column).unzip();
            let mut row = call.buffer();
            row::Layout::new(types.clone()).encode(values.iter().copied(), &mut row).unwrap();
            let wider = row::Layout::new(types.into_iter().chain([Type::INT4]));
            let mut reader = wider.reader(&row).unwrap();
            assert_eq!(reader.stored_columns(), count);
            for at in (0..40).map(|_| rng.usize(..=count)) {
                assert_eq!(
                    format!("{:?}", reader.get(at).unwrap()),
                    format!("{:?}", values.get(at).unwrap_or(&Datum::Null))
                );
            }
            if let Ok(mut damaged) = wider.reader(&mutate(&mut rng, &row)) {
                (0..count).for_each(|at| drop(damaged.get(at)));
            }
        }
    });
}

#[test]
fn no_function_panics() {
    let mut rng = Rng::with_seed(4);
    with_call(256 * MB, |outer| {
        let pool: std::collections::HashMap<_, _> =
            Type::all().map(|ty| (ty, values(outer, &mut rng, ty))).collect();
        let account = Account::standalone(MB);
        account.mark_stack();
        let context = Standalone::new(&account);
        context.locals().configure("timezone", "Pacific/Apia").unwrap();
        for function in all_functions().flat_map(|function| [function; 40]) {
            let concrete = |ty: &Type| match *ty {
                Type::ANYARRAY | Type::ANYCOMPATIBLEARRAY => Type::INT4_ARRAY,
                Type::ANYRANGE => Type::INT4RANGE,
                ty if ty.is_polymorphic() || ty == Type::ANY => Type::INT4,
                ty => ty,
            };
            let given = &function.args[..function.args.len() - rng.usize(..=function.optional)];
            let (arena, types) =
                (Arena::new(&account), given.iter().map(concrete).collect::<Vec<_>>());
            let call = Call {
                arg_types: &types,
                result: concrete(&function.result),
                ..Call::new(&arena, &context)
            };
            let pick = |ty| {
                rng.choice(&pool[ty])
                    .copied()
                    .map(|value| if !function.strict && rng.bool() { Datum::Null } else { value })
            };
            let Some(args) = types.iter().map(pick).collect::<Option<Vec<_>>>() else { continue };
            let mut state = AggState::default();
            let result = match function.body {
                Body::Scalar(body) => body(&call, &args),
                Body::Aggregate { step, finish } => (0..2)
                    .try_for_each(|_| step(&call, &mut state, &args))
                    .and_then(|()| finish(&call, &state)),
                Body::Rows(start) => start(&call, &args).and_then(|mut rows| {
                    let mut row = vec![Datum::Null; function.columns.len().max(1)];
                    (0..3)
                        .try_for_each(|_| rows.next_row(&call, &mut row).map(drop))
                        .map(|()| Datum::Null)
                }),
            };
            match result.and_then(|value| to_text(&call, call.result, value)) {
                Ok(text) => assert!(check_utf8(text.bytes()).is_ok(), "{function:?} {args:?}"),
                Err(error) => {
                    assert_ne!(error.state, SqlState::INTERNAL_ERROR, "{function:?} {args:?}")
                }
            }
        }
    });
}

#[test]
fn large_results_are_refused_before_they_are_built() {
    for line in [
        "repeat('x', 400000000)",
        "lpad('x', 200000000)",
        "replace(repeat('x', 20000), 'x', repeat('y', 20000))",
        "regexp_replace(repeat('x', 20000), 'x', repeat('y', 20000), 'g')",
        "format('%400000000s', 1)",
        "array_fill(1, '{100000000}')",
        "'x'::bpchar(10000000)",
        "'x' ~ '(x{255}){255}'",
        "1::bit(80000000)",
        "jsonb_path_query_array((repeat('[', 60) || repeat(']', 60))::jsonb, '$.**.**.**.**')",
        "('$' || repeat('.a', 100000))::jsonpath",
        "repeat('x', 100000) ~ repeat('x', 100000)",
    ] {
        with_call(MB, |call| assert!(describe(call, line).starts_with("ERROR 53200"), "{line}"));
    }
}

#[test]
fn deep_nesting_is_an_error() {
    with_call(64 * MB, |call| {
        assert!(describe(call, "repeat('[', 100000)::json").starts_with("ERROR 54001"));
        assert!(describe(call, "repeat('[', 100000)::jsonb").starts_with("ERROR 54001"));
        for path in ["repeat('(', 100000)", "('1' || repeat('+1', 50000))"] {
            assert!(describe(call, &format!("{path}::jsonpath")).starts_with("ERROR 54001"));
        }
        assert!(describe(call, r"repeat('ab', 100000) ~ '^(ab)*\1$'").starts_with("ERROR 54001"));
        assert!(describe(call, "'x' ~ repeat('(', 10000)").starts_with("ERROR 2201B"));
    });
}

#[test]
fn integer_aggregates_allocate_nothing() {
    with_call(MB, |call| {
        for name in ["count", "sum", "avg", "min", "max"] {
            let Resolved { function, arg_types, result } =
                resolve_function(name, &[Type::INT8], &[]).unwrap();
            let (Body::Aggregate { step, .. }, mut state) = (function.body, AggState::default())
            else {
                panic!()
            };
            for value in [i64::MAX, i64::MAX, -1] {
                step(&Call { arg_types: &arg_types, result, ..*call }, &mut state, &[value.into()])
                    .unwrap();
            }
            assert_eq!((state.heap_bytes(), call.arena.bytes()), (0, 0));
        }
    });
}

#[test]
fn what_only_postgresql_has_is_refused_by_name() {
    with_call(MB, |call| {
        for (line, feature) in [
            ("'1'::xml", "type xml"),
            ("to_tsvector('a')", "function to_tsvector"),
            ("pg_ls_dir('.')", "function pg_ls_dir"),
            ("like_escape('a'::bytea, 'b'::bytea)", "function like_escape(bytea, bytea)"),
            ("'a'::text @@ 'a'", "operator text @@ unknown"),
        ] {
            assert_eq!(describe(call, line), format!("ERROR 0A000: {feature} is not supported"));
        }
    });
}
