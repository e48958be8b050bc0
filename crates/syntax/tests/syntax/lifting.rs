//! Keys and literals from `lift`.

use plimsoll_memory::{Arena, Buffer, ChargedVec};
use plimsoll_syntax::ast::LiteralKind;
use plimsoll_syntax::{Lifted, lift};

use crate::arena;

pub fn lifted(text: &str, arena: &Arena) -> Option<(Vec<u8>, Vec<Lifted>)> {
    let (mut key, mut literals) =
        (Buffer::new(&arena.account()), ChargedVec::new(&arena.account()));
    lift(text, &mut key, &mut literals).unwrap().then(|| (key.to_vec(), literals.to_vec()))
}

fn same_key(a: &str, b: &str) -> bool {
    let arena = arena();
    lifted(a, &arena).unwrap().0 == lifted(b, &arena).unwrap().0
}

#[test]
fn literals_come_in_order() {
    let (arena, text) = (
        arena(),
        "UPDATE t1 SET a = a + -45, b = 'it''s' /* 9 */ WHERE c IN (0x100000000, 1.5, $1);",
    );
    let (_, literals) = lifted(text, &arena).unwrap();
    let seen: Vec<_> =
        literals.iter().map(|l| (l.kind(), l.integer(), l.text(text, &arena).unwrap())).collect();
    assert_eq!(
        seen,
        [
            (LiteralKind::Int4, Some(45), "45"),
            (LiteralKind::String, None, "it's"),
            (LiteralKind::Int8, Some(1 << 32), "4294967296"),
            (LiteralKind::Numeric, None, "1.5"),
        ]
    );
}

#[test]
fn a_key_forgets_values_and_nothing_else() {
    assert!(same_key("SELECT 1, 'a', 1.5", "SELECT 2147483647, $$b$$, 99999999999999999999"));
    assert!(same_key("SELECT 2147483649", "SELECT 9223372036854775807"));
    for (a, b) in [
        ("SELECT 1", "SELECT '1'"),
        ("SELECT 1", "SELECT 1.0"),
        ("SELECT 1", "SELECT -1"),
        ("SELECT $1", "SELECT $2"),
        ("SELECT a1", "SELECT a2"),
        ("SELECT \"1\"", "SELECT \"2\""),
        ("SELECT B'1'", "SELECT '1'"),
        ("SELECT N'1'", "SELECT '1'"),
        ("SELECT 'a' 'b'", "SELECT 'a'\n'b'"),
        ("SELECT -2147483648", "SELECT -2147483649"),
        ("SELECT -2147483648", "SELECT -2147483647"),
        ("SELECT -0x80000000", "SELECT -0x80000001"),
        ("SELECT -9223372036854775808", "SELECT -9223372036854775809"),
    ] {
        assert!(!same_key(a, b), "{a} and {b}");
    }
}

#[test]
fn only_one_sound_statement_lifts() {
    let arena = arena();
    for text in ["SELECT ';'", ";END;; -- ;x", "SELECT $$;$$ /* ; */"] {
        assert!(lifted(text, &arena).is_some(), "{text}");
    }
    for text in ["", " ; ", "BEGIN; END", "SELECT 'a", "SELECT 1a", "END; /*"] {
        assert!(lifted(text, &arena).is_none(), "{text}");
    }
}
