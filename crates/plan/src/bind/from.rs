//! The FROM list, and its items other than joins.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_syntax::ast::{self, ExprKind as K};
use plimsoll_types::Type;

use super::{
    Binder, Clause, Output,
    call::refuse_aggregate_syntax,
    fail,
    name::column_name,
    scope::{Item, ItemColumn, ItemKind, Sight},
};
use crate::{
    Assignment, Expr, JoinKind, SetCall,
    logical::{Rel, Step},
};

/// Bounds the depth of the tree, which is dropped recursively, and the search for a join order.
const MAX_RANGE_ITEMS: usize = 1000;

/// The calls of one function item.
#[derive(Default)]
struct Calls {
    sets: Vec<SetCall>,
    values: Vec<Assignment>,
    /// Each with its name, unless it is to have the function's.
    columns: Vec<(Option<String>, String, Expr)>,
}

impl Binder<'_> {
    /// Joins `items` to `rel`, and makes their names visible.
    pub(super) fn range_list(
        &mut self,
        mut rel: Option<Rel>,
        items: &[ast::FromItem<'_>],
    ) -> Result<Rel> {
        let first = self.level().items.len();
        for item in items {
            let start = self.level().items.len();
            let next = self.range_item(item)?;
            self.check_names(0, start)?;
            self.set_sight(start, Sight::Lateral);
            rel = Some(match rel {
                Some(left) => left.join(JoinKind::Inner, next, Expr::boolean(true)),
                None => next,
            });
        }
        self.set_sight(first, Sight::Always);
        Ok(rel.unwrap_or_default())
    }

    pub(super) fn set_sight(&mut self, from: usize, sight: Sight) {
        self.level().items[from..].iter_mut().for_each(|item| item.sight = sight);
    }

    /// Fails if an item from `middle` on has the name of one between `start` and `middle`.
    pub(super) fn check_names(&mut self, start: usize, middle: usize) -> Result<()> {
        let (earlier, later) = self.level().items[start..].split_at(middle - start);
        for new in later.iter().filter(|item| item.name_visible) {
            let clashes = |old: &Item| {
                let unaliased = [old, new].iter().all(|it| !it.aliased && it.relation.is_some());
                old.name_visible
                    && old.name == new.name
                    && !(unaliased && old.relation != new.relation)
            };
            if earlier.iter().any(clashes) {
                let message = format!("table name \"{}\" specified more than once", new.name);
                return Err(Error::new(SqlState::DUPLICATE_ALIAS, message));
            }
        }
        Ok(())
    }

    pub(super) fn count_range_items(&mut self, more: usize) -> Result<()> {
        self.range_items += more;
        if self.range_items > MAX_RANGE_ITEMS {
            let message = format!("a statement may combine at most {MAX_RANGE_ITEMS} relations");
            return Err(Error::new(SqlState::STATEMENT_TOO_COMPLEX, message));
        }
        Ok(())
    }

    pub(super) fn range_item(&mut self, item: &ast::FromItem<'_>) -> Result<Rel> {
        self.work.descend()?;
        self.work.spend(4 * size_of::<Item>())?;
        self.count_range_items(1)?;
        let (alias, (rel, mut item)) = match item {
            ast::FromItem::Join(join) => return self.join(join),
            ast::FromItem::Table(table) => (table.alias, self.named(table)?),
            ast::FromItem::Subquery(derived) => (derived.alias, self.derived(derived)?),
            ast::FromItem::Function(table) => (table.alias, self.function_table(table)?),
        };
        if let Some(alias) = alias {
            rename(&mut item, &alias, "table")?;
        }
        self.level().items.push(item);
        Ok(rel)
    }

    fn named(&mut self, table: &ast::Table<'_>) -> Result<(Rel, Item)> {
        let (rel, item) = match self.cte_reference(table)? {
            Some(found) => found,
            None => self.relation(table)?,
        };
        match table.sample {
            Some(sample) => Ok((
                self.lateral(true, |this| this.sample(rel, &item, sample, table.name.pos))?,
                item,
            )),
            None => Ok((rel, item)),
        }
    }

    fn lateral<T>(
        &mut self,
        lateral: bool,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let outer = std::mem::replace(&mut self.level().lateral, lateral);
        let result = bind(self);
        self.level().lateral = outer;
        result
    }

    fn derived(&mut self, derived: &ast::Derived<'_>) -> Result<(Rel, Item)> {
        let alias = derived.alias.map_or("unnamed_subquery", |alias| alias.name.text);
        let inherited = self.level().locks.of(alias);
        let query = self.within(Clause::FromSubquery, |this| {
            this.lateral(derived.lateral, |this| {
                this.nested(|this| {
                    this.level().locks.inherited = inherited;
                    this.query(derived.query)
                })
            })
        })?;
        let columns = query.columns.iter().map(item_column).collect();
        let mut item = Item::new(alias, columns, ItemKind::Subquery(query.marks));
        item.name_visible = derived.alias.is_some();
        Ok((query.rel, item))
    }

    fn function_table(&mut self, table: &ast::FunctionTable<'_>) -> Result<(Rel, Item)> {
        let mut calls = Calls::default();
        self.within(Clause::FromFunction, |this| {
            this.lateral(true, |this| {
                table.functions.iter().try_for_each(|it| this.table_function(it, &mut calls))
            })
        })?;
        let Calls { sets, mut values, columns } = calls;
        if !sets.is_empty() && !values.is_empty() {
            return Err(Error::unsupported("ROWS FROM with a function that returns no set"));
        }
        let first = table.functions.first().map(|it| column_name(&it.call));
        let alias = table.alias.map(|it| it.name.text).or(first).unwrap_or_default();
        let scalar = columns.len() == 1;
        let column = |(own, function, value): (Option<String>, String, Expr)| {
            let name = own.unwrap_or(if scalar { alias.to_owned() } else { function });
            ItemColumn { name, value, origin: None }
        };
        let mut columns: Vec<_> = columns.into_iter().map(column).collect();
        let mut ordinality = None;
        if table.ordinality {
            let slot = match sets.is_empty() {
                true => self.work.assign(Expr { ty: Type::INT8, ..Expr::int4(1) }, &mut values)?,
                false => *ordinality.insert(self.work.new_slot(Type::INT8)?),
            };
            let value = self.work.read(slot);
            columns.push(ItemColumn { name: "ordinality".into(), value, origin: None });
        }
        let rel = match sets.is_empty() {
            true => Rel::Unit.project(values),
            false => Rel::Unit.then(Step::Expand { calls: sets, ordinality, alias: alias.into() }),
        };
        let kind = ItemKind::Function { scalar: scalar && !table.ordinality };
        Ok((rel, Item::new(alias, columns, kind)))
    }

    fn table_function(
        &mut self,
        function: &ast::TableFunction<'_>,
        calls: &mut Calls,
    ) -> Result<()> {
        let (at, name) = (function.call.pos, column_name(&function.call));
        let mut values = Vec::new();
        match function.call.kind {
            K::Call(call) if call.over.is_none() => {
                let args = self.arguments_of(call)?;
                // `unnest(a, b)` is short for `ROWS FROM (unnest(a), unnest(b))`.
                let lists = match name {
                    "unnest" if args.len() > 1 => args.into_iter().map(|arg| vec![arg]).collect(),
                    _ => vec![args],
                };
                for args in lists {
                    let resolved = self.resolve(&call.name, args)?;
                    let own = resolved.function.columns;
                    if resolved.function.is_aggregate() {
                        let message = "aggregate functions are not allowed in functions in FROM";
                        return Err(fail(SqlState::GROUPING_ERROR, message, at));
                    }
                    refuse_aggregate_syntax(call, at)?;
                    let fields = self.record_columns(&resolved, function)?;
                    if !resolved.function.returns_set() {
                        if fields.is_some() || own.len() > 1 {
                            values.extend(self.spread(resolved, fields, &mut calls.values, at)?);
                        } else {
                            let value = self.collated_call(
                                resolved.function,
                                resolved.args,
                                resolved.ty,
                                at,
                            )?;
                            values.push((own.first().map(|it| it.0.to_owned()), value));
                        }
                        continue;
                    } else if let Some(fields) = fields {
                        let set = self.set_of_records(resolved, &fields)?;
                        for (it, &slot) in fields.iter().zip(&set.columns) {
                            let value = self.work.read(slot).with_typmod(it.typmod);
                            calls.columns.push((Some(it.name.clone()), name.to_owned(), value));
                        }
                        calls.sets.push(set);
                        continue;
                    }
                    let set = self.new_set_call(resolved)?;
                    for (index, &slot) in set.columns.iter().enumerate() {
                        let own = own.get(index).map(|it| it.0.to_owned());
                        calls.columns.push((own, name.to_owned(), self.work.read(slot)));
                    }
                    calls.sets.push(set);
                }
            }
            _ if !function.columns.is_empty() => {
                return Err(Error::unsupported("a column definition list for this").at(at));
            }
            _ => {
                let value = self.expr(&function.call)?;
                values.push((None, self.typed(value)?));
            }
        }
        for (own, value) in values {
            let typmod = value.typmod;
            let slot = self.work.assign(value, &mut calls.values)?;
            calls.columns.push((own, name.to_owned(), self.work.read(slot).with_typmod(typmod)));
        }
        Ok(())
    }
}

pub(super) fn item_column(output: &Output) -> ItemColumn {
    ItemColumn {
        name: output.column.name.clone(),
        value: output.read().at(crate::walk::NOWHERE),
        origin: output.column.origin,
    }
}

pub(super) fn rename(item: &mut Item, alias: &ast::Alias<'_>, noun: &str) -> Result<()> {
    let (available, given) = (item.columns.len(), alias.columns.len());
    if given > available {
        let name = alias.name;
        let message = format!(
            "{noun} \"{name}\" has {available} columns available but {given} columns specified"
        );
        return Err(Error::new(SqlState::INVALID_COLUMN_REFERENCE, message));
    }
    alias.name.text.clone_into(&mut item.name);
    item.aliased = true;
    for (column, name) in item.columns.iter_mut().zip(alias.columns) {
        name.text.clone_into(&mut column.name);
    }
    Ok(())
}
