//! Random queries.

use super::Statement;
use super::expr::{Generator, Operand, canonical};
use super::shrink::unmarked;
use super::types::{Ty, named};

/// What the consumer of a query needs.
#[derive(Clone, Copy, Default)]
pub struct Shape<'t> {
    pub types: Option<&'t [Ty]>,
    /// Equal values must look the same (D2).
    pub canonical: bool,
}

/// Its columns are named `o0`, `o1`, ...
pub struct Query {
    pub sql: String,
    pub types: Vec<Ty>,
    /// Its rows have only one right order.
    pub ordered: bool,
}

/// What a select list can read.
struct Scope {
    operands: Vec<Operand>,
    identity: Option<Vec<String>>,
}

impl Generator<'_> {
    pub fn top_query(&mut self) -> Statement {
        self.fuel = *self.pick(&[1, 1, 2, 2, 3, 3, 4]);
        let Query { mut sql, ordered, .. } = self.query(&[], Shape::default());
        let unlockable = ["LEFT", "RIGHT", "FULL", "GROUP", "DISTINCT", "OVER", "(SELECT", " x"];
        if self.chance(10) && !unlockable.iter().any(|word| sql.contains(word)) {
            sql += self.one_of(" FOR UPDATE| FOR SHARE| FOR NO KEY UPDATE SKIP LOCKED");
        }
        Statement { sql, ordered, binary: self.chance(25), ..Statement::default() }
    }

    pub fn query(&mut self, outer: &[Operand], shape: Shape<'_>) -> Query {
        let known = self.ctes.len();
        let with = if self.fuel > 1 && self.chance(14) { self.with(outer) } else { String::new() };
        let sorted = self.chance(25);
        let shape = Shape { canonical: shape.canonical || sorted, ..shape };
        let mut query = match self.rng.u8(..100) {
            0..14 if self.fuel > 1 => self.set_operation(outer, shape),
            14..17 => self.values(outer, shape),
            _ => self.select(outer, shape, !sorted),
        };
        if sorted {
            let (order, width) = (self.order_by_all(0, query.types.len()), query.types.len());
            // PostgreSQL applies WITH TIES to its own shortcut for `min` and `max`, and fails.
            query.ordered = self.chance(90) || query.sql.contains("GROUP BY ()");
            query.sql += &match query.ordered {
                true => format!(" ORDER BY {order}{}", self.limit()),
                false => format!(" ORDER BY {width} FETCH FIRST 3 ROWS WITH TIES"),
            };
        }
        self.ctes.truncate(known);
        Query { sql: with + &query.sql, ..query }
    }

    fn direction(&mut self) -> &'static str {
        self.one_of("||| DESC| DESC| NULLS FIRST| DESC NULLS LAST")
    }

    /// Sorts by all of the columns from `first` on.
    fn order_by_all(&mut self, first: usize, width: usize) -> String {
        let mut positions: Vec<_> = (first + 1..=width).collect();
        self.rng.shuffle(&mut positions);
        self.list(positions.len(), |this, at| format!("{}{}", positions[at], this.direction()))
    }

    fn limit(&mut self) -> String {
        let (count, offset) = (self.values.u8(1..8), self.values.u8(..3));
        match self.rng.u8(..6) {
            0 | 1 => format!(" LIMIT {count}"),
            2 => format!(" LIMIT {count} OFFSET {offset}"),
            3 => format!(" OFFSET {offset}"),
            _ => String::new(),
        }
    }

    fn set_operation(&mut self, outer: &[Operand], shape: Shape<'_>) -> Query {
        let operator = self.one_of(
            "UNION|UNION|UNION ALL|UNION ALL|UNION ALL|INTERSECT|INTERSECT ALL|EXCEPT|EXCEPT ALL",
        );
        let shape = Shape { canonical: shape.canonical || operator != "UNION ALL", ..shape };
        // Rows of one column are likely enough to be on both sides.
        let narrow = [self.any_type()];
        let types = shape.types.or(operator.starts_with('I').then_some(&narrow[..]));
        self.fuel -= 1;
        let left = self.query(outer, Shape { types, ..shape });
        self.fuel += 1;
        let narrower = |ty: &Ty| match ty.name {
            "float8" | "numeric" | "int8" if self.chance(25) => named("int4"),
            "text" | "timestamp" if self.chance(25) => named(ty.family()[2]),
            _ => *ty,
        };
        let types: Vec<_> = left.types.iter().map(narrower).collect();
        let right = self.query(outer, Shape { types: Some(&types), ..shape });
        Query { sql: format!("({}) {operator} ({})", left.sql, right.sql), ordered: false, ..left }
    }

    fn types(&mut self, scope: &[Operand], shape: Shape<'_>) -> Vec<Ty> {
        match shape.types {
            Some(types) => types.to_vec(),
            None => (0..self.rng.u8(1..=4)).map(|_| self.likely_type(scope)).collect(),
        }
    }

    fn output(&mut self, ty: Ty, scope: &[Operand], shape: Shape<'_>) -> String {
        let depth = *self.pick(&[0, 0, 1, 2, 3]);
        let sql = self.expr(ty, scope, depth);
        if shape.canonical { canonical(ty, &sql) } else { sql }
    }

    fn values(&mut self, outer: &[Operand], shape: Shape<'_>) -> Query {
        let (types, rows) = (self.types(outer, shape), self.rng.usize(1..5));
        let rows = self.list(rows, |this, _| {
            format!("({})", this.list(types.len(), |this, at| this.output(types[at], outer, shape)))
        });
        let names = self.list(types.len(), |_, index| format!("o{index}"));
        let sql = format!("SELECT * FROM (VALUES {rows}) AS {}({names})", self.name("r"));
        Query { sql, types, ordered: false }
    }

    /// With `may_sort`, it may have an ORDER BY of its own.
    fn select(&mut self, outer: &[Operand], shape: Shape<'_>, may_sort: bool) -> Query {
        let source = self.source(outer);
        let mut conditions = Vec::new();
        if self.chance(60) {
            conditions.extend(self.equality(outer, &source.columns));
        }
        if self.chance(50) {
            conditions.push(self.condition(&[&source.columns[..], outer].concat()));
        }
        let mut tail = format!(" FROM {}", source.sql);
        if !conditions.is_empty() {
            tail += &format!(" WHERE {}", conditions.join(" AND "));
        }
        let mut scope = Scope { operands: source.columns, identity: source.identity };
        let wanted = shape.types.unwrap_or_default();
        if self.chance(28) {
            tail += &self.group(&mut scope, wanted);
        }
        let mut computed = Vec::new();
        if self.chance(18) {
            computed.extend((0..self.rng.u8(1..=2)).map(|_| self.window(&scope, wanted)));
        }
        // The window functions are listed twice, so that they are likely to be read.
        let readable = [&scope.operands[..], &computed, &computed].concat();
        let mut types = self.types(&readable, shape);
        if shape.types.is_none() {
            types.splice(..0, computed.iter().map(|it| it.ty));
        }
        let readable = [&readable, &outer[..outer.len().min(3)]].concat();
        let distinct = self.rng.u8(..100);
        let shape = Shape { canonical: shape.canonical || distinct < 16, ..shape };
        let items = self.list(types.len(), |this, index| {
            let sql = match computed.get(index).filter(|it| it.ty == types[index]) {
                Some(window) if shape.canonical => canonical(window.ty, &window.sql),
                Some(window) => window.sql.clone(),
                None if distinct > 90 && types[index].name == "int4" => {
                    let call = "generate_series(`int4` % 3, 2)|unnest((`int4[]`)[1:3])";
                    let call = this.one_of(call);
                    this.fill(call, types[index], &readable, 1)
                }
                None => this.output(types[index], &readable, shape),
            };
            format!("{sql} AS o{index}")
        });
        let (mut head, mut ordered) = ("", false);
        match (distinct, &scope.identity) {
            (0..9, _) => head = "DISTINCT ",
            (9..16, _) if may_sort && types.len() > 1 => {
                (head, ordered) = ("DISTINCT ON (o0) ", true);
                let rest = self.order_by_all(1, types.len());
                tail += &format!(" ORDER BY 1{}, {rest}", self.direction());
            }
            (16..32, Some(identity)) if may_sort => {
                let order = self.total_order(&scope.operands, identity);
                tail += &format!(" ORDER BY {order}{}", self.limit());
                ordered = true;
            }
            _ => {}
        }
        Query { sql: format!("SELECT {head}{items}{tail}"), types, ordered }
    }

    fn total_order(&mut self, scope: &[Operand], identity: &[String]) -> String {
        let first = self.chance(70).then(|| self.key(scope).sql);
        let keys: Vec<_> = first.iter().chain(identity).collect();
        self.list(keys.len(), |this, index| format!("{}{}", keys[index], this.direction()))
    }

    /// Makes `scope` that of the groups, and gives the clauses that form them.
    fn group(&mut self, scope: &mut Scope, wanted: &[Ty]) -> String {
        let count = *self.pick(&[0, 1, 1, 1, 2, 2, 3]);
        let mut keys: Vec<_> = (0..count).map(|_| self.key(&scope.operands)).collect();
        let mut identity: Vec<_> = keys.iter().map(|it| it.sql.clone()).collect();
        let list = identity.join(", ");
        // PostgreSQL can take an expression over one key of a grouping set for another key.
        let overlap = identity.iter().any(|a| identity.iter().any(|b| a != b && a.contains(b)));
        let mut is_unique = count > 0;
        let mut clauses = if count == 0 {
            " GROUP BY ()".into()
        } else if self.chance(28) && !overlap {
            keys.push(Operand::computed(format!("GROUPING({list})"), named("int4")));
            is_unique = false;
            format!(" GROUP BY {}{}", self.one_of("|||DISTINCT "), self.grouping_sets(&identity))
        } else {
            format!(" GROUP BY {list}")
        };
        for _ in 0..self.rng.u8(1..=3) {
            let ty = if wanted.is_empty() {
                self.likely_type(&scope.operands)
            } else {
                self.pick(wanted)
            };
            keys.push(self.aggregate(ty, &scope.operands, false));
        }
        if self.chance(25) {
            clauses += &format!(" HAVING {}", self.condition(&keys));
        }
        *scope =
            Scope { operands: keys, identity: is_unique.then(|| std::mem::take(&mut identity)) };
        clauses
    }

    /// Every key is in at least one of the sets.
    fn grouping_sets(&mut self, keys: &[String]) -> String {
        let (all, rest) = (keys.join(", "), keys[1..].join(", "));
        match self.rng.u8(..5) {
            0 => format!("ROLLUP ({all})"),
            1 => format!("CUBE ({all})"),
            2 if keys.len() > 1 => format!("{}, ROLLUP ({rest})", keys[0]),
            3 if keys.len() > 1 => format!("CUBE (({rest}), {}), ROLLUP ({0})", keys[0]),
            _ => format!("GROUPING SETS (({rest}), ({}), ({}))", keys[0], self.pick(keys)),
        }
    }

    fn aggregate(&mut self, ty: Ty, scope: &[Operand], in_window: bool) -> Operand {
        let own = self.grammar.rules(&format!("aggregate {}", ty.name));
        let rules = [own, self.grammar.rules("aggregate")].concat();
        let sorts = |rule: &str| rule.contains("DISTINCT") || rule.contains("ORDER BY");
        let has_extremes = !["bool", "uuid", "jsonb", "varchar"].contains(&ty.name);
        let fits = |rule: &&str| {
            !(in_window && sorts(rule)) && (has_extremes || !rule.starts_with("`min|max`"))
        };
        let rules: Vec<_> = rules.into_iter().filter(fits).collect();
        if rules.is_empty() {
            return self.aggregate(named("int8"), scope, in_window);
        }
        let rule = *self.pick(&rules);
        let mut sql = self.without_subqueries(|this| this.fill(rule, ty, scope, 1));
        if self.chance(15) {
            let filter = self.without_subqueries(|this| this.condition(scope));
            sql += &format!(" FILTER (WHERE {filter})");
        }
        Operand::computed(unmarked(&sql), ty)
    }

    fn window(&mut self, scope: &Scope, wanted: &[Ty]) -> Operand {
        let operands = &scope.operands[..];
        let mut ty = if wanted.is_empty() { self.likely_type(operands) } else { self.pick(wanted) };
        let mut clauses = String::new();
        if self.chance(55) {
            clauses = format!("PARTITION BY {} ", self.key(operands).sql);
        }
        let total = scope.identity.as_ref().filter(|_| self.chance(55));
        let key = self.key(operands);
        let order = match total {
            Some(identity) => self.total_order(operands, identity),
            None => format!("{}{}", key.sql, self.direction()),
        };
        let ranged = self.grammar.rules(&format!("distance {}", key.ty.name));
        let (unit, distances) = match self.rng.u8(..3) {
            0 | 1 if total.is_some() => ("ROWS", &["0", "1", "2", "5"][..]),
            0 | 1 if !ranged.is_empty() => ("RANGE", ranged),
            _ => ("GROUPS", &["0", "1", "2"][..]),
        };
        if total.is_some() || self.chance(85) {
            clauses += &format!("ORDER BY {order}");
            if self.chance(65) {
                let frame = *self.pick(self.grammar.rules("frame"));
                let frame = frame.replace("$1", self.pick::<&str>(distances));
                let frame = frame.replace("$2", self.pick::<&str>(distances));
                let exclude = self.one_of("|||| EXCLUDE CURRENT ROW| EXCLUDE GROUP| EXCLUDE TIES");
                clauses += &format!(" {unit} BETWEEN {frame}{exclude}");
            }
        }
        let call = match self.rng.u8(..100) {
            0..20 => {
                let rule = *self.pick(self.grammar.rules(if total.is_some() {
                    "numbering"
                } else {
                    "ranking"
                }));
                let (name, call) = rule.split_once(": ").expect("a rule names its type");
                ty = named(name);
                self.fill(call, ty, operands, 0)
            }
            20..50 if total.is_some() => {
                let rule = *self.pick(self.grammar.rules("positional"));
                self.without_subqueries(|this| this.fill(rule, ty, operands, 1))
            }
            _ => {
                let call = self.aggregate(ty, operands, true);
                ty = call.ty;
                call.sql
            }
        };
        Operand::computed(format!("({} OVER ({clauses}))", unmarked(&call)), ty)
    }

    /// A query inside an expression of type `ty`.
    pub fn subquery(&mut self, ty: Ty, scope: &[Operand]) -> String {
        let correlated = self.chance(65);
        let outer: Vec<_> = scope.iter().filter(|it| correlated && it.is_column).cloned().collect();
        let of = |this: &mut Self, types: &[Ty]| {
            this.query(&outer, Shape { types: Some(types), canonical: true }).sql
        };
        match (ty.name, self.rng.u8(..100)) {
            ("bool", 0..40) => {
                let not = self.one_of("|NOT ");
                format!("({not}EXISTS ({}))", self.query(&outer, Shape::default()).sql)
            }
            ("bool", 40..90) => {
                let types: Vec<_> =
                    (0..*self.pick(&[1, 1, 1, 2])).map(|_| self.likely_type(scope)).collect();
                let query = of(self, &types);
                let left = self.list(types.len(), |this, index| {
                    let ty = this.kindred(types[index]);
                    this.expr(ty, scope, 0)
                });
                let test = self.one_of("IN|IN|IN|NOT IN|NOT IN|< ANY|>= ALL|<> ANY|= ALL");
                format!("(({left}) {test} ({query}))")
            }
            ("int4[]" | "text[]", 0..60) => {
                let query = of(self, &[named(ty.name.trim_end_matches("[]"))]);
                let sorted = format!("(SELECT * FROM ({query}) AS s ORDER BY 1 LIMIT 6)");
                match self.chance(50) {
                    true => format!("ARRAY{sorted}"),
                    false => format!("(SELECT array_agg(o0) FROM {sorted} AS s)"),
                }
            }
            (_, choice) if choice % 3 == 0 => {
                let (query, direction) = (of(self, &[ty]), self.direction());
                format!("(SELECT * FROM ({query}) AS s ORDER BY 1{direction} LIMIT 1)")
            }
            (_, choice) => {
                let table = self.table_source();
                let (value, condition) = if choice % 3 == 1 {
                    let id = self.expr(named("int4"), &outer, 0);
                    (self.expr(ty, &table.columns, 1), format!("{} = {id}", table.columns[0].sql))
                } else {
                    let equality = self.equality(&outer, &table.columns);
                    let value = self.aggregate(ty, &table.columns, false).sql;
                    (value, equality.unwrap_or_else(|| self.condition(&table.columns)))
                };
                format!("(SELECT {value} FROM {} WHERE {condition})", table.sql)
            }
        }
    }
}
