//! Random FROM clauses and WITH queries.

use super::expr::{Generator, Operand, canonical};
use super::query::Shape;
use super::types::{Ty, named};

/// Something with a name that a query can read.
#[derive(Clone)]
pub struct Relation {
    pub name: String,
    /// Each with its bare name.
    pub columns: Vec<Operand>,
    /// Its column `id` is unique.
    pub has_id: bool,
    /// How many tables reading it reads.
    pub weight: u32,
}

impl Relation {
    /// For a query's result.
    pub fn of(name: String, types: &[Ty], weight: u32) -> Self {
        let column = |(index, &ty)| Operand::column("", &format!("o{index}"), ty, false);
        Self {
            name,
            columns: types.iter().enumerate().map(column).collect(),
            has_id: false,
            weight,
        }
    }

    pub fn aliased(&self, sql: &str, alias: &str) -> Source {
        let column = |it: &Operand| Operand::column(alias, &it.sql, it.ty, it.exact);
        Source {
            sql: format!("{sql} AS {alias}"),
            columns: self.columns.iter().map(column).collect(),
            identity: self.has_id.then(|| vec![format!("{alias}.id")]),
            is_table: self.has_id,
        }
    }
}

/// All or part of a FROM clause.
pub struct Source {
    pub sql: String,
    pub columns: Vec<Operand>,
    /// Values that tell all its rows apart, if some are known.
    pub identity: Option<Vec<String>>,
    is_table: bool,
}

impl Generator<'_> {
    pub fn table_source(&mut self) -> Source {
        self.fuel = self.fuel.saturating_sub(1);
        let table = self.pick(&self.schema.tables).relation();
        table.aliased(&table.name, &self.name("r"))
    }

    /// `outer` is what the queries around this one offer.
    pub fn source(&mut self, outer: &[Operand]) -> Source {
        let mut left = self.item(outer, &[]);
        while self.fuel > 0 && self.chance(40) {
            left = self.join(left, outer);
        }
        if self.fuel > 0 && self.chance(8) {
            let right = self.item(outer, &left.columns);
            left = joined(format!("{}, {}", left.sql, right.sql), left, right);
        }
        left
    }

    fn join(&mut self, left: Source, outer: &[Operand]) -> Source {
        let kind = self.one_of("JOIN|JOIN|JOIN|LEFT JOIN|LEFT JOIN|LEFT JOIN|RIGHT JOIN|FULL JOIN");
        let lateral = if matches!(kind, "JOIN" | "LEFT JOIN") { &left.columns[..] } else { &[] };
        let mut right = self.item(outer, lateral);
        if self.fuel > 0 && self.chance(15) {
            right = self.join(right, outer);
            right.sql = format!("({})", right.sql);
        }
        let start = format!("{} {kind} {}", left.sql, right.sql);
        if left.is_table && right.is_table && self.chance(12) {
            let alias = self.name("j");
            right.columns.push(Operand::column(&alias, "id", named("int4"), true));
            return joined(format!("{start} USING (id) AS {alias}"), left, right);
        }
        let equality = self.equality(&left.columns, &right.columns);
        let scope = [&left.columns[..], &right.columns, outer].concat();
        let condition = match (equality, self.rng.u8(..100)) {
            // PostgreSQL refuses a full join that it cannot hash or merge.
            (None, _) if kind == "FULL JOIN" => "true".into(),
            (Some(equality), _) if kind == "FULL JOIN" => equality,
            (Some(equality), 0..60) => equality,
            (Some(equality), 60..85) => format!("{equality} AND {}", self.condition(&scope)),
            _ => self.condition(&scope),
        };
        joined(format!("{start} ON {condition}"), left, right)
    }

    /// Equates something of each side, if they have comparable things.
    pub fn equality(&mut self, left: &[Operand], right: &[Operand]) -> Option<String> {
        let mixed = self.chance(30);
        let fit = |(a, b): &(&Operand, &Operand)| {
            a.ty == b.ty || mixed && a.ty.family().contains(&b.ty.name)
        };
        let pairs = left.iter().flat_map(|a| right.iter().map(move |b| (a, b)));
        let pairs: Vec<_> = pairs.filter(fit).collect();
        (!pairs.is_empty()).then(|| {
            let (a, b) = self.pick(&pairs);
            format!("{} = {}", a.sql, b.sql)
        })
    }

    /// `left` is what it may read if it is LATERAL.
    fn item(&mut self, outer: &[Operand], left: &[Operand]) -> Source {
        let is_lateral = !left.is_empty() && self.chance(50);
        let (prefix, scope) = match is_lateral {
            true => ("LATERAL ", [left, outer].concat()),
            false => ("", outer.to_vec()),
        };
        let alias = self.name("r");
        let views = self.schema.views.iter().filter(|_| self.rng.u8(..8) == 0);
        let known: Vec<_> = self.ctes.iter().chain(views).cloned().collect();
        if !known.is_empty() && self.chance(65) {
            let relation = self.pick(&known);
            if relation.weight <= self.fuel.max(1) {
                self.fuel = self.fuel.saturating_sub(relation.weight);
                return relation.aliased(&relation.name, &alias);
            }
        }
        let mut source = match self.rng.u8(..100) {
            0..22 if self.fuel > 0 => {
                let query = self.query(&scope, Shape::default());
                Relation::of(String::new(), &query.types, 0)
                    .aliased(&format!("{prefix}({})", query.sql), &alias)
            }
            22..30 => return self.function(&scope, prefix, &alias),
            _ => {
                self.fuel = self.fuel.saturating_sub(1);
                let table = self.pick(&self.schema.tables).relation();
                table.aliased(&table.name, &alias)
            }
        };
        if self.chance(10) {
            source.columns.push(Operand::computed(format!("{alias}::text"), named("text")));
        }
        source
    }

    fn function(&mut self, scope: &[Operand], prefix: &str, alias: &str) -> Source {
        self.fuel = self.fuel.saturating_sub(1);
        let rule = *self.pick(self.grammar.rules("rows"));
        let (types, call) = rule.split_once(": ").expect("a rule names its columns' types");
        let mut types: Vec<_> = types.split(' ').map(named).collect();
        let mut call = self.without_subqueries(|this| this.fill(call, types[0], scope, 1));
        let numbered = self.chance(40);
        if numbered {
            call += " WITH ORDINALITY";
            types.push(named("int8"));
        }
        let mut source = Relation::of(String::new(), &types, 0).aliased(&call, alias);
        let names = self.list(types.len(), |_, index| format!("o{index}"));
        source.sql = format!("{prefix}{}({names})", source.sql);
        source.identity = numbered.then(|| vec![format!("{alias}.o{}", types.len() - 1)]);
        source
    }

    /// A WITH clause, whose names stay in `ctes` until the caller takes them out.
    pub fn with(&mut self, outer: &[Operand]) -> String {
        let recursive = self.chance(30);
        let count = self.rng.usize(1..=2);
        let list = self.list(count, |this, index| {
            let (name, fuel) = (this.name("w"), this.fuel);
            let (sql, types) = if recursive && index == 0 {
                this.recursion(&name, outer)
            } else {
                this.fuel = fuel.min(2);
                let query = this.query(outer, Shape::default());
                let how = this.one_of("||MATERIALIZED |NOT MATERIALIZED ");
                (format!("{how}({})", query.sql), query.types)
            };
            this.fuel = fuel.saturating_sub(1);
            this.ctes.push(Relation::of(name.clone(), &types, 2.min(fuel)));
            format!("{name} AS {sql}")
        });
        format!("WITH {}{list} ", if recursive { "RECURSIVE " } else { "" })
    }

    /// A counter, and a value that is carried from round to round.
    fn recursion(&mut self, name: &str, outer: &[Operand]) -> (String, Vec<Ty>) {
        self.fuel = 0;
        let start = self.table_source();
        let (ty, id) = (self.likely_type(&start.columns), start.columns[0].sql.clone());
        let types = vec![named("int4"), ty];
        let value = |this: &mut Self, scope: &[Operand]| {
            let value = ty.storable.replace('$', &this.expr(ty, &[scope, outer].concat(), 1));
            format!("({})::{}", canonical(ty, &format!("({value})")), ty.name)
        };
        let first = value(self, &start.columns);
        let mut step = Relation::of(String::new(), &types, 0).aliased(name, &self.name("r"));
        let counter = step.columns[0].sql.clone();
        if self.chance(50) {
            let table = self.table_source();
            let (kind, id) = (self.one_of("JOIN|LEFT JOIN"), &table.columns[0].sql);
            step = joined(
                format!("{} {kind} {} ON {id} = {counter}", step.sql, table.sql),
                step,
                table,
            );
        }
        let (next, union) = (value(self, &step.columns), self.one_of("UNION|UNION ALL"));
        let sql = format!(
            "(SELECT {id} % 3 AS o0, {first} AS o1 FROM {} WHERE {id} < 7 {union} \
             SELECT {counter} + 1, {next} FROM {} WHERE {counter} < 3){}",
            start.sql,
            step.sql,
            self.one_of(
                "|||| SEARCH DEPTH FIRST BY o0 SET s| SEARCH BREADTH FIRST BY o1 SET s| \
                 CYCLE o1 SET c USING p"
            ),
        );
        (sql, types)
    }
}

fn joined(sql: String, left: Source, right: Source) -> Source {
    let identity = left.identity.zip(right.identity).map(|(left, right)| [left, right].concat());
    Source { sql, columns: [left.columns, right.columns].concat(), identity, is_table: false }
}
