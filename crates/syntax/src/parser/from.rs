//! The items of a FROM clause, and joins.

use plimsoll_base::Result;

use super::{Parser, invalid};
use crate::ast::{
    Alias, Derived, FromItem, FunctionTable, Ident, Join, JoinCondition, JoinKind, Table,
    TableFunction, TypeName,
};

type ColumnTypes<'a> = &'a [(Ident<'a>, TypeName<'a>)];

impl<'a> Parser<'a> {
    /// A source of rows with all the joins that follow it.
    pub(super) fn joined_source(&mut self) -> Result<FromItem<'a>> {
        let mut left = self.source()?;
        while matches!(
            self.token.key,
            "join" | "cross" | "natural" | "inner" | "left" | "right" | "full"
        ) {
            left = self.join(left)?;
        }
        Ok(left)
    }

    fn join(&mut self, left: FromItem<'a>) -> Result<FromItem<'a>> {
        let implied = [("cross", JoinCondition::Cross), ("natural", JoinCondition::Natural)];
        let implied = self.maybe_one_of(&implied)?;
        let mut kind = JoinKind::Inner;
        if !matches!(implied, Some(JoinCondition::Cross)) && !self.eat("inner") {
            let outer =
                [("left", JoinKind::Left), ("right", JoinKind::Right), ("full", JoinKind::Full)];
            if let Some(outer) = self.maybe_one_of(&outer)? {
                kind = outer;
                self.eat("outer");
            }
        }
        self.expect("join")?;
        // A join that still awaits its condition takes the joins before that as its right side.
        let (right, condition) = match implied {
            Some(condition) => (self.source()?, condition),
            None => (self.joined_source()?, self.join_condition()?),
        };
        Ok(FromItem::Join(self.alloc(Join { kind, left, right, condition, alias: None })?))
    }

    fn join_condition(&mut self) -> Result<JoinCondition<'a>> {
        if self.eat("using") {
            let columns = self.columns()?;
            return Ok(JoinCondition::Using {
                columns,
                alias: self.after_clause("as", Self::ident)?,
            });
        }
        self.expr_after("on").map(JoinCondition::On)
    }

    fn source(&mut self) -> Result<FromItem<'a>> {
        self.account.check_stack()?;
        let lateral = self.eat("lateral");
        if self.at("(") {
            return self.parenthesized_source(lateral);
        }
        if lateral || self.at_phrase("rows from") || self.at_call() {
            return self.function_table();
        }
        let (name, alias) = (self.relation()?, self.alias()?);
        let sample = self.after_clause("tablesample", |p| {
            let (method, arguments) = (p.name()?, p.parens(Self::exprs)?);
            let seed = p.after_clause("repeatable", |p| p.parens(Self::boxed_expr))?;
            p.alloc(crate::ast::Sample { method, arguments, seed })
        })?;
        Ok(FromItem::Table(self.alloc(Table { name, alias, sample })?))
    }

    /// A subquery or a join. After `((SELECT 1)`, only the next token can tell.
    fn parenthesized_source(&mut self, lateral: bool) -> Result<FromItem<'a>> {
        self.advance();
        let query = if lateral || self.at_query() {
            self.query()?
        } else {
            match self.joined_source()? {
                FromItem::Subquery(&Derived { lateral: false, query, alias: None }) => {
                    self.query_from(query)?
                }
                FromItem::Join(join) if join.alias.is_none() => {
                    self.expect(")")?;
                    let join = Join { alias: self.alias()?, ..*join };
                    return Ok(FromItem::Join(self.alloc(join)?));
                }
                _ => return Err(self.unexpected()),
            }
        };
        self.expect(")")?;
        let derived = Derived { lateral, query, alias: self.alias()? };
        Ok(FromItem::Subquery(self.alloc(derived)?))
    }

    fn alias(&mut self) -> Result<Option<Alias<'a>>> {
        if !self.eat("as") && !self.token.is_name() {
            return Ok(None);
        }
        Ok(Some(Alias { name: self.ident()?, columns: self.maybe_columns()? }))
    }

    fn function_table(&mut self) -> Result<FromItem<'a>> {
        let mut functions = if self.eat_phrase("rows from") {
            self.paren_list(|p| {
                let call = p.windowless_call()?;
                let columns = p.after_clause("as", Self::column_types)?.unwrap_or_default();
                Ok(TableFunction { call, columns })
            })?
        } else {
            let call = self.windowless_call()?;
            self.slice(&[TableFunction { call, columns: &[] }])?
        };
        let ordinality = self.eat_phrase("with ordinality");
        let introduced = self.eat("as");
        let named = if introduced { !self.at("(") } else { self.token.is_name() };
        let mut alias =
            if named { Some(Alias { name: self.ident()?, columns: &[] }) } else { None };
        if (introduced || named) && self.at("(") {
            match &mut alias {
                Some(alias) if matches!(self.after(self.peek()).key, "," | ")") => {
                    alias.columns = self.columns()?;
                }
                _ => functions = self.define_columns(functions)?,
            }
        }
        Ok(FromItem::Function(self.alloc(FunctionTable { functions, ordinality, alias })?))
    }

    /// Gives the column definitions that come next to the one function that they can be for.
    fn define_columns(
        &mut self,
        functions: &[TableFunction<'a>],
    ) -> Result<&'a [TableFunction<'a>]> {
        let pos = self.peek().start as u32;
        let columns = self.column_types()?;
        let message = match *functions {
            [TableFunction { call, columns: [] }] => {
                return self.slice(&[TableFunction { call, columns }]);
            }
            [_] => "multiple column definition lists are not allowed for the same function",
            _ => "ROWS FROM() with multiple functions cannot have a column definition list",
        };
        Err(invalid(message, pos))
    }

    fn column_types(&mut self) -> Result<ColumnTypes<'a>> {
        self.paren_list(|p| {
            let column = (p.ident()?, p.type_name()?);
            p.refuse("collate", "COLLATE in a column definition list")?;
            Ok(column)
        })
    }
}
