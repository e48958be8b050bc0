//! Random expressions, from the rules in `grammar.txt`.

use std::collections::HashMap;

use fastrand::Rng;

use super::definitions::Schema;
use super::from::Relation;
use super::shrink::{marked, unmarked};
use super::types::{TYPES, Ty, named, quoted};

/// The rules of each section.
pub struct Grammar(HashMap<&'static str, Vec<&'static str>>);

impl Grammar {
    pub fn new() -> Self {
        let (mut sections, mut section) = (HashMap::<_, Vec<_>>::new(), "");
        for line in include_str!("grammar.txt").lines() {
            match line.strip_prefix("== ") {
                Some(name) => section = name,
                None if line.is_empty() || line.starts_with('#') => {}
                None => sections.entry(section).or_default().push(line),
            }
        }
        Self(sections)
    }

    pub fn rules(&self, section: &str) -> &[&'static str] {
        self.0.get(section).map_or(&[], Vec::as_slice)
    }
}

/// Something that an expression can read.
#[derive(Clone)]
pub struct Operand {
    pub sql: String,
    pub ty: Ty,
    /// Its equal values look the same.
    pub exact: bool,
    /// It is a column, and so means the same inside a subquery.
    pub is_column: bool,
}

impl Operand {
    pub fn column(alias: &str, name: &str, ty: Ty, exact: bool) -> Self {
        let sql = if alias.is_empty() { name.into() } else { format!("{alias}.{name}") };
        Self { sql, ty, exact: exact || ty.is_always_canonical(), is_column: true }
    }

    pub fn computed(sql: String, ty: Ty) -> Self {
        Self { sql, ty, exact: ty.is_always_canonical(), is_column: false }
    }

    /// It, or what looks the same for its equal values (D2).
    pub fn canonical(&self) -> Self {
        match self.exact {
            true => self.clone(),
            false => Self { exact: true, ..Self::computed(canonical(self.ty, &self.sql), self.ty) },
        }
    }
}

pub fn canonical(ty: Ty, sql: &str) -> String {
    ty.canonical.replace('$', sql)
}

/// Makes one statement.
pub struct Generator<'a> {
    pub grammar: &'a Grammar,
    pub schema: &'a Schema,
    /// Decides the statement's shape.
    pub rng: Rng,
    /// Decides its literals.
    pub values: Rng,
    /// How many more tables it may read, which bounds its running time.
    pub fuel: u32,
    /// The WITH queries in sight.
    pub ctes: Vec<Relation>,
    names: u32,
}

impl<'a> Generator<'a> {
    pub fn new(grammar: &'a Grammar, schema: &'a Schema, shape: u64, values: u64) -> Self {
        let (rng, values) = (Rng::with_seed(shape), Rng::with_seed(values));
        Self { grammar, schema, rng, values, fuel: 0, ctes: Vec::new(), names: 0 }
    }

    pub fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    pub fn pick<'t, T>(&mut self, items: &'t [T]) -> &'t T {
        &items[self.rng.usize(..items.len())]
    }

    /// One of the alternatives that `|` separates.
    pub fn one_of(&mut self, alternatives: &'static str) -> &'static str {
        self.pick::<&'static str>(&alternatives.split('|').collect::<Vec<_>>())
    }

    pub fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    pub fn any_type(&mut self) -> Ty {
        let mut left = self.rng.u32(..TYPES.iter().map(|it| it.weight).sum::<u32>());
        let is_chosen = |it: &Ty| left.checked_sub(it.weight).map(|rest| left = rest).is_none();
        TYPES.iter().find(is_chosen).expect("the weights add up")
    }

    /// Mostly a type that something in `scope` has.
    pub fn likely_type(&mut self, scope: &[Operand]) -> Ty {
        if !scope.is_empty() && self.chance(75) { self.pick(scope).ty } else { self.any_type() }
    }

    /// Mostly `ty`, and otherwise one that can be compared with it.
    pub fn kindred(&mut self, ty: Ty) -> Ty {
        if self.chance(75) { ty } else { named(self.pick::<&str>(ty.family())) }
    }

    pub fn value(&mut self, list: &'static str) -> &'static str {
        let index = self.values.usize(..list.split('¦').count());
        list.split('¦').nth(index).unwrap_or_default()
    }

    pub fn literal(&mut self, ty: Ty) -> String {
        ty.literal(self.value(ty.values))
    }

    pub fn operand(&mut self, ty: Ty, scope: &[Operand]) -> Option<Operand> {
        let found: Vec<_> = scope.iter().filter(|it| it.ty == ty).collect();
        (!found.is_empty()).then(|| (*self.pick(&found)).clone())
    }

    /// An expression of exactly the type `ty`, which needs no parentheses around it.
    pub fn expr(&mut self, ty: Ty, scope: &[Operand], depth: u32) -> String {
        let operand = self.operand(ty, scope);
        let is_leaf = match (&operand, ty.name) {
            (_, "bool") => 8,
            (Some(_), _) => 45,
            (None, _) => 15,
        };
        let sql = if depth == 0 || self.chance(is_leaf) {
            match operand {
                Some(operand) if self.chance(85) => return operand.sql,
                _ if self.chance(4) => return format!("NULL::{}", ty.name),
                _ => return self.literal(ty),
            }
        } else if self.fuel > 0 && ty.weight > 0 && self.chance(12) {
            self.subquery(ty, scope)
        } else {
            let own = self.grammar.rules(ty.name);
            let is_general = ty.weight > 0 && (own.is_empty() || self.chance(15));
            let rule = *self.pick(if is_general { self.grammar.rules("any") } else { own });
            format!("({})", self.fill(rule, ty, scope, depth - 1))
        };
        marked(ty, &sql)
    }

    /// Mostly a condition that an index or a join could use, and that many rows pass.
    pub fn condition(&mut self, scope: &[Operand]) -> String {
        let boolean = named("bool");
        let sql = match self.rng.u8(..100) {
            0..20 if self.fuel > 0 => self.subquery(boolean, scope),
            0..55 if !scope.is_empty() => {
                let Operand { sql, ty, .. } = self.pick(scope);
                let rule = *self.pick(self.grammar.rules("restriction"));
                format!("({sql} {})", self.fill(rule, ty, scope, 1))
            }
            55..75 => {
                let (left, right) = (self.condition(scope), self.condition(scope));
                format!("({left} {} {right})", self.one_of("AND|OR|OR"))
            }
            _ => return self.expr(boolean, scope, 2),
        };
        marked(boolean, &sql)
    }

    /// A canonical value that reads something in `scope`, has no subquery and is never shrunk.
    pub fn key(&mut self, scope: &[Operand]) -> Operand {
        if self.chance(30) {
            let ty = self.likely_type(scope);
            let sql = unmarked(&self.without_subqueries(|this| this.expr(ty, scope, 1)));
            // In a grouping set, PostgreSQL can forget to blank a key that folds to a constant.
            let may_fold = ["coalesce", "CASE", "true", "false", " OR ", " AND "];
            let may_fold = may_fold.iter().any(|word| sql.contains(word));
            if !may_fold && scope.iter().any(|it| sql.contains(&it.sql)) {
                return Operand::computed(sql, ty).canonical();
            }
        }
        self.pick(scope).canonical()
    }

    pub fn without_subqueries<T>(&mut self, make: impl FnOnce(&mut Self) -> T) -> T {
        let fuel = std::mem::take(&mut self.fuel);
        let made = make(self);
        self.fuel = fuel;
        made
    }

    /// Fills in a rule's placeholders, which the head of `grammar.txt` explains.
    pub fn fill(&mut self, rule: &'static str, ty: Ty, scope: &[Operand], depth: u32) -> String {
        let (other, mut sql) = (self.likely_type(scope), String::new());
        let (kindred, mut filled) = (named(self.pick::<&str>(ty.family())), Vec::<String>::new());
        for (index, part) in rule.split('`').enumerate() {
            if index % 2 == 0 {
                sql += part;
                continue;
            }
            let resolve = |name| match name {
                "T" => ty,
                "K" => kindred,
                "U" => other,
                name => named(name),
            };
            let text = match part.split_at(1) {
                _ if part.contains('|') => self.one_of(part).into(),
                ("@", number) => filled[number.parse::<usize>().expect("a number") - 1].clone(),
                ("=", name) => self.literal(resolve(name)),
                ("?", name) => quoted(self.value(resolve(name).values)),
                ("!", name) => self.edge(resolve(name)),
                ("~", name) => self.misspelt(resolve(name)),
                (":", name) => resolve(name).name.into(),
                ("*", section) => {
                    let rule = *self.pick(self.grammar.rules(section));
                    self.fill(rule, ty, scope, depth)
                }
                ("#", name) => {
                    let sql = unmarked(&self.expr(resolve(name), scope, depth));
                    canonical(resolve(name), &sql)
                }
                _ => self.expr(resolve(part), scope, depth),
            };
            sql += &text;
            filled.push(text);
        }
        sql
    }

    /// `count` parts, with commas between them.
    pub fn list(
        &mut self,
        count: usize,
        mut part: impl FnMut(&mut Self, usize) -> String,
    ) -> String {
        (0..count).map(|index| part(self, index)).collect::<Vec<_>>().join(", ")
    }
}
