//! Statements that apply one function, operator or cast to constants, extreme ones included.
//!
//! The overloads come from PostgreSQL's catalog, so each is tried and none is left to memory.

use anyhow::Result;
use postgres::Client;

use super::Statement;
use super::expr::Generator;
use super::types::{self, TYPES, Ty, named, quoted};
use crate::harness::rows;

/// These get only everyday arguments. Most make a value as large as those say; in `right`,
/// PostgreSQL overflows.
const TAME: &str = "repeat lpad rpad factorial power ^ exp round trunc right";

/// A pattern with `$` for each argument, and the arguments' types.
struct Signature {
    name: String,
    pattern: String,
    arguments: Vec<Argument>,
}

#[derive(Clone, Copy)]
enum Argument {
    Of(Ty),
    /// The element type that all polymorphic arguments of a call share.
    Element,
    Array,
    Any,
}

pub struct Signatures {
    functions: Vec<Signature>,
    operators: Vec<Signature>,
}

fn argument(name: &str) -> Option<Argument> {
    match name {
        "anyelement" | "anycompatible" | "anynonarray" => Some(Argument::Element),
        "anyarray" | "anycompatiblearray" => Some(Argument::Array),
        "any" => Some(Argument::Any),
        "_int4" | "_text" => Some(Argument::Of(named(&format!("{}[]", &name[1..])))),
        name => types::find(name).map(Argument::Of),
    }
}

impl Signatures {
    pub fn load(postgres: &mut Client) -> Result<Self> {
        let mut load = |source: &str, pattern: &dyn Fn(&str, usize) -> String| -> Result<Vec<_>> {
            let sql = format!(
                "SELECT name, (SELECT string_agg(typname, ' ' ORDER BY n) FROM unnest(types) \
                 WITH ORDINALITY a(oid, n) JOIN pg_type USING (oid)) FROM ({source}) s ORDER BY 1, 2"
            );
            let signature = |row: &Vec<String>| {
                let arguments: Vec<_> = row[1].split(' ').map(argument).collect::<Option<_>>()?;
                let pattern = pattern(&row[0], arguments.len());
                Some(Signature { name: row[0].clone(), pattern, arguments })
            };
            Ok(rows(postgres, &sql)?.iter().filter_map(signature).collect())
        };
        let names = super::expr::Grammar::new().rules("functions").join(" ");
        let functions = format!(
            "SELECT proname AS name, proargtypes::oid[] AS types FROM pg_proc WHERE prokind = 'f' \
             AND proname = ANY (string_to_array('{names}', ' '))"
        );
        let operators = "SELECT oprname AS name, ARRAY[oprleft, oprright] AS types FROM pg_operator \
                         WHERE oprname !~ '^(~[<>]|@@|\\*[<=>]|\\|\\|/)' AND 'point'::regtype <> oprleft";
        Ok(Self {
            functions: load(&functions, &|name, count| {
                format!("pg_catalog.{name}({})", vec!["$"; count].join(", "))
            })?,
            operators: load(operators, &|name, count| {
                if count == 1 { format!("{name} $") } else { format!("$ {name} $") }
            })?,
        })
    }
}

impl Generator<'_> {
    fn edge_text(&mut self, ty: Ty) -> &'static str {
        let is_extreme = !ty.edges.is_empty() && self.chance(40);
        self.value(if is_extreme { ty.edges } else { ty.values })
    }

    /// A constant of the type that may well be extreme.
    pub fn edge(&mut self, ty: Ty) -> String {
        if self.chance(3) { format!("NULL::{}", ty.name) } else { ty.literal(self.edge_text(ty)) }
    }

    /// A value's text with one character changed, as a string.
    pub fn misspelt(&mut self, ty: Ty) -> String {
        let mut text: Vec<_> = self.edge_text(ty).chars().collect();
        let at = self.values.usize(..=text.len());
        let new = self.values.choice(" 019-+.,:e_/\"{}[]T".as_bytes()).map(|&it| char::from(it));
        let end = text.len().min(at + self.values.usize(..2));
        text.splice(at..end, new.filter(|_| self.values.u8(..4) > 0));
        quoted(&String::from_iter(text))
    }

    fn apply(&mut self, signature: &Signature) -> String {
        let element = self.one_of("int4|text");
        let is_tame = TAME.split(' ').any(|name| name == signature.name);
        let mut parts = signature.pattern.split('$');
        let mut sql = parts.next().unwrap_or_default().to_owned();
        for (argument, part) in signature.arguments.iter().zip(parts) {
            let ty = match *argument {
                Argument::Of(ty) => ty,
                Argument::Element => named(element),
                Argument::Array => named(&format!("{element}[]")),
                Argument::Any => self.any_type(),
            };
            sql += &if is_tame { self.literal(ty) } else { self.edge(ty) };
            sql += part;
        }
        sql
    }

    pub fn lone_call(&mut self, signatures: &Signatures) -> Statement {
        let ty = self.pick(TYPES);
        let call = match self.rng.u8(..100) {
            0..35 => {
                let signature = self.pick(&signatures.functions);
                self.apply(signature)
            }
            35..55 => {
                let signature = self.pick(&signatures.operators);
                self.apply(signature)
            }
            _ => {
                let rule = *self.pick(self.grammar.rules("lone"));
                self.fill(rule, ty, &[], 0)
            }
        };
        Statement { sql: format!("SELECT {call}"), standalone: true, ..Statement::default() }
    }
}
