//! SELECT, VALUES, set operations and WITH.

use plimsoll_base::{Error, Result};

use super::{Parser, invalid};
use crate::ast::{
    CreateTableAs, Cte, Cycle, Ddl, Distinct, Expr, ExprKind, FromItem, GroupItem, LockStrength,
    LockWait, Locking, NamedWindow, NewTable, Operator, Persistence, Query, QueryBody, Search,
    Select, SelectItem, SetOperator, SortKey, Statement, Table, TableSource, With,
};
use crate::keywords::needs_as;

fn plain_query(body: QueryBody<'_>, pos: u32) -> Query<'_> {
    let (order_by, locking, text) = (&[], &[], "");
    Query {
        with: None,
        body,
        order_by,
        limit: None,
        with_ties: false,
        offset: None,
        locking,
        text,
        pos,
    }
}

#[cold]
fn repeated(clause: &str, pos: u32) -> Error {
    invalid(format!("multiple {clause} clauses not allowed"), pos)
}

impl<'a> Parser<'a> {
    /// Whether a query starts here with a keyword.
    pub(super) fn at_query(&self) -> bool {
        matches!(self.token.key, "select" | "with" | "table") || self.at_phrase("values (")
    }

    pub(super) fn query(&mut self) -> Result<&'a Query<'a>> {
        let (start, with) = (self.pos(), self.with()?);
        let query = self.query_after(with)?;
        self.alloc(Query { text: self.text_since(start), ..*query })
    }

    /// The rest of a query whose WITH clause, if any, has been read.
    pub(super) fn query_after(&mut self, with: Option<&'a With<'a>>) -> Result<&'a Query<'a>> {
        let first = self.query_term()?;
        let query = self.query_from(first)?;
        match (with, query.with) {
            (None, _) => Ok(query),
            (Some(outer), None) => self.alloc(Query { with, pos: outer.pos, ..*query }),
            (Some(outer), Some(_)) => Err(repeated("WITH", outer.pos)),
        }
    }

    /// The rest of a query whose first term has been read.
    pub(super) fn query_from(&mut self, first: &'a Query<'a>) -> Result<&'a Query<'a>> {
        let mut left = self.intersection(first)?;
        let operators = [("union", SetOperator::Union), ("except", SetOperator::Except)];
        while let Some(operator) = self.maybe_one_of(&operators)? {
            let (all, term) = (self.all_rows(), self.query_term()?);
            let body =
                QueryBody::SetOperation { operator, all, left, right: self.intersection(term)? };
            left = self.alloc(plain_query(body, left.pos))?;
        }
        if !self.token.continues_query() {
            return Ok(left);
        }
        self.trailing_clauses(self.alloc(Query { text: "", ..*left })?)
    }

    fn intersection(&mut self, mut left: &'a Query<'a>) -> Result<&'a Query<'a>> {
        while self.eat("intersect") {
            let (operator, all) = (SetOperator::Intersect, self.all_rows());
            let body = QueryBody::SetOperation { operator, all, left, right: self.query_term()? };
            left = self.alloc(plain_query(body, left.pos))?;
        }
        Ok(left)
    }

    fn all_rows(&mut self) -> bool {
        !self.eat("distinct") && self.eat("all")
    }

    fn query_term(&mut self) -> Result<&'a Query<'a>> {
        self.account.check_stack()?;
        let pos = self.pos();
        let body = match self.token.key {
            "(" => return self.parens(Self::query),
            "values" => QueryBody::Values(self.list_after("values", |p| p.parens(Self::exprs))?),
            "table" => QueryBody::Select(self.whole_table()?),
            _ => QueryBody::Select(self.select()?),
        };
        self.alloc(plain_query(body, pos))
    }

    fn whole_table(&mut self) -> Result<&'a Select<'a>> {
        let star = Expr { kind: ExprKind::Star(None), pos: self.advance().start as u32 };
        let table = Table { name: self.relation()?, alias: None, sample: None };
        let items = self.slice(&[SelectItem { expr: star, alias: None }])?;
        let from = self.slice(&[FromItem::Table(self.alloc(table)?)])?;
        self.alloc(Select { items, from, ..Select::default() })
    }

    fn select(&mut self) -> Result<&'a Select<'a>> {
        self.expect("select")?;
        let select = self.arena.alloc(Select::default())?;
        if self.eat_phrase("distinct on") {
            select.distinct = Distinct::On(self.parens(Self::exprs)?);
        } else if !self.eat("all") && self.eat("distinct") {
            select.distinct = Distinct::Rows;
        }
        if !matches!(select.distinct, Distinct::No) || !self.token.ends_select_list() {
            select.items = self.list(Self::select_item)?;
        }
        let into = self.after_clause("into", Self::target_of_into)?;
        select.from = self.list_after("from", Self::joined_source)?;
        select.filter = self.after_clause("where", Self::boxed_expr)?;
        if self.clause("group by")? {
            select.group_distinct = !self.eat("all") && self.eat("distinct");
            select.group_by = self.list(Self::group_item)?;
        }
        select.having = self.after_clause("having", Self::boxed_expr)?;
        select.windows = self.list_after("window", |p| {
            let name = p.ident()?;
            p.expect("as")?;
            Ok(NamedWindow { name, window: p.window()? })
        })?;
        if let Some(table) = into {
            self.refuse_stray_into()?;
            self.into = Some((select, table));
        }
        Ok(select)
    }

    pub(super) fn select_item(&mut self) -> Result<SelectItem<'a>> {
        let pos = self.pos();
        if self.eat("*") {
            return Ok(SelectItem { expr: Expr { kind: ExprKind::Star(None), pos }, alias: None });
        }
        let expr = self.labelled_expr()?;
        let labelled = self.eat("as") || self.token.class.is_some() && !needs_as(self.token.key);
        Ok(SelectItem { expr, alias: if labelled { Some(self.label()?.text) } else { None } })
    }

    fn target_of_into(&mut self) -> Result<&'a NewTable<'a>> {
        let next = self.peek();
        let marked = next.is_name() || next.key == "table";
        let persistence = if marked { self.persistence()? } else { Persistence::Permanent };
        self.eat("table");
        let name = self.name()?;
        self.alloc(NewTable {
            name,
            persistence,
            if_not_exists: false,
            options: &[],
            on_commit: None,
        })
    }

    /// Turns a query whose first SELECT had INTO into the CREATE TABLE AS that it means.
    pub(super) fn claim_into(&mut self, statement: Statement<'a>) -> Result<Statement<'a>> {
        let (Statement::Query(query), Some((owner, table))) = (statement, self.into) else {
            return Ok(statement);
        };
        let mut first = query;
        while let QueryBody::SetOperation { left, .. } = first.body {
            first = left;
        }
        if !matches!(first.body, QueryBody::Select(select) if std::ptr::eq(select, owner)) {
            return Ok(statement);
        }
        self.into = None;
        Ok(Statement::Ddl(self.alloc(Ddl::CreateTableAs(CreateTableAs {
            table: *table,
            columns: &[],
            source: TableSource::Query(query),
            with_data: true,
            materialized_view: None,
        }))?))
    }

    pub(super) fn refuse_stray_into(&self) -> Result<()> {
        match self.into {
            Some((_, table)) => Err(invalid("SELECT ... INTO is not allowed here", table.name.pos)),
            None => Ok(()),
        }
    }

    fn group_item(&mut self) -> Result<GroupItem<'a>> {
        self.account.check_stack()?;
        if self.eat_phrase("( )") {
            Ok(GroupItem::Empty)
        } else if self.eat_phrase("grouping sets") {
            self.paren_list(Self::group_item).map(GroupItem::Sets)
        } else if self.at_phrase("rollup (") || self.at_phrase("cube (") {
            let item =
                if self.advance().key == "cube" { GroupItem::Cube } else { GroupItem::Rollup };
            self.parens(Self::exprs).map(item)
        } else {
            self.expr().map(GroupItem::Expr)
        }
    }

    pub(super) fn order_by(&mut self) -> Result<&'a [SortKey<'a>]> {
        self.list_after("order by", Self::sort_key)
    }

    pub(super) fn sort_key(&mut self) -> Result<SortKey<'a>> {
        let expr = self.expr()?;
        let (descending, using) = match self.after_clause("using", Self::operator)? {
            Some(Operator { schema: None, symbol: symbol @ ("<" | ">") }) => (symbol == ">", None),
            Some(other) => (false, Some(self.alloc(other)?)),
            None => (self.descending()? == Some(true), None),
        };
        Ok(SortKey { expr, descending, using, nulls_first: self.nulls_first() })
    }

    pub(super) fn descending(&mut self) -> Result<Option<bool>> {
        self.maybe_one_of(&[("asc", false), ("desc", true)])
    }

    pub(super) fn nulls_first(&mut self) -> Option<bool> {
        let first = self.eat_phrase("nulls first");
        (first || self.eat_phrase("nulls last")).then_some(first)
    }

    /// ORDER BY, limits and locking, added to whatever `inner` had inside its parentheses.
    fn trailing_clauses(&mut self, inner: &Query<'a>) -> Result<&'a Query<'a>> {
        let query = self.arena.alloc(*inner)?;
        if let keys @ [first, ..] = self.order_by()? {
            if !query.order_by.is_empty() {
                return Err(repeated("ORDER BY", first.expr.pos));
            }
            query.order_by = keys;
        }
        let locks_first = self.locking(query)?;
        let offset_first = self.offset(query)?;
        let ties_pos = self.limit(query)?;
        if !offset_first {
            self.offset(query)?;
        }
        if !locks_first {
            self.locking(query)?;
        }
        let Some(pos) = ties_pos else { return Ok(query) };
        if query.order_by.is_empty() {
            return Err(invalid("WITH TIES cannot be specified without ORDER BY clause", pos));
        }
        if query.locking.iter().any(|lock| lock.wait == LockWait::SkipLocked) {
            return Err(invalid("SKIP LOCKED and WITH TIES options cannot be used together", pos));
        }
        query.with_ties = true;
        Ok(query)
    }

    /// Adds any OFFSET to `query`, and says whether there was one.
    fn offset(&mut self, query: &mut Query<'a>) -> Result<bool> {
        let pos = self.pos();
        let Some(offset) = self.after_clause("offset", Self::boxed_expr)? else { return Ok(false) };
        _ = self.eat("row") || self.eat("rows");
        if query.offset.replace(offset).is_some() { Err(repeated("OFFSET", pos)) } else { Ok(true) }
    }

    /// Adds any LIMIT or FETCH FIRST to `query`, and says where WITH TIES stands, if anywhere.
    fn limit(&mut self, query: &mut Query<'a>) -> Result<Option<u32>> {
        let pos = self.pos();
        let (count, ties_pos) = if self.eat("limit") {
            let all = Expr { kind: ExprKind::Null, pos: self.pos() };
            let count = if self.eat("all") { all } else { self.expr()? };
            if self.at(",") {
                let hint = "Use separate LIMIT and OFFSET clauses.";
                return Err(invalid("LIMIT #,# syntax is not supported", pos).hint(hint));
            }
            (count, None)
        } else if self.eat("fetch") {
            self.one_of(&[("first", ()), ("next", ())])?;
            let count = match self.token.key {
                "row" | "rows" => Expr { kind: ExprKind::Word("1"), pos },
                "+" | "-" => self.expr()?,
                _ => self.primary()?,
            };
            self.one_of(&[("row", ()), ("rows", ())])?;
            (count, self.one_of(&[("only", None), ("with ties", Some(self.pos()))])?)
        } else {
            return Ok(None);
        };
        match query.limit.replace(self.alloc(count)?) {
            Some(_) => Err(repeated("LIMIT", pos)),
            None => Ok(ties_pos),
        }
    }

    /// Adds any locking clauses to `query`, and says whether there were some.
    fn locking(&mut self, query: &mut Query<'a>) -> Result<bool> {
        if !self.at("for") {
            return Ok(false);
        }
        if self.at_phrase("for read") {
            return self.clause("for read only");
        }
        let mut clauses = self.scratch();
        clauses.extend_from_slice(query.locking)?;
        while self.eat("for") {
            let strength = self.one_of(&[
                ("update", LockStrength::Update),
                ("no key update", LockStrength::NoKeyUpdate),
                ("share", LockStrength::Share),
                ("key share", LockStrength::KeyShare),
            ])?;
            let of = self.list_after("of", Self::name)?;
            let waits = [("nowait", LockWait::NoWait), ("skip locked", LockWait::SkipLocked)];
            let wait = self.maybe_one_of(&waits)?.unwrap_or(LockWait::Wait);
            clauses.push(Locking { strength, of, wait })?;
        }
        query.locking = self.slice(&clauses)?;
        Ok(true)
    }

    pub(super) fn with(&mut self) -> Result<Option<&'a With<'a>>> {
        let pos = self.pos();
        self.after_clause("with", |p| {
            p.account.check_stack()?;
            let recursive = !matches!(p.peek().key, "as" | "(") && p.eat("recursive");
            let ctes = p.list(Self::cte)?;
            p.alloc(With { recursive, ctes, pos })
        })
    }

    fn cte(&mut self) -> Result<Cte<'a>> {
        let (name, columns) = (self.ident()?, self.maybe_columns()?);
        self.expect("as")?;
        let materialized =
            self.maybe_one_of(&[("materialized", true), ("not materialized", false)])?;
        let statement = self.parens(Self::plannable)?;
        let pos = self.pos();
        let search = self.after_clause("search", |p| {
            let breadth_first = p.one_of(&[("breadth", true), ("depth", false)])?;
            p.expect("first by")?;
            let columns = p.list(Self::ident)?;
            p.expect("set")?;
            let sequence = p.ident()?;
            p.alloc(Search { breadth_first, columns, sequence, pos })
        })?;
        let pos = self.pos();
        let cycle = self.after_clause("cycle", |p| p.cycle(pos))?;
        Ok(Cte { name, columns, materialized, statement, search, cycle })
    }

    fn cycle(&mut self, pos: u32) -> Result<&'a Cycle<'a>> {
        let columns = self.list(Self::ident)?;
        self.expect("set")?;
        let mark = self.ident()?;
        let marks = self.after_clause("to", |p| {
            let on_cycle = p.expr()?;
            p.expect("default")?;
            Ok([on_cycle, p.expr()?])
        })?;
        self.expect("using")?;
        let path = self.ident()?;
        self.alloc(Cycle { columns, mark, marks, path, pos })
    }
}
