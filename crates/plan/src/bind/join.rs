//! Explicit joins, and the columns that USING merges.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_syntax::ast::{self, JoinCondition};

use super::{
    Binder, Clause,
    from::rename,
    scope::{Item, ItemColumn, ItemKind, Sight},
};
use crate::{Expr, JoinKind, Op, logical::Rel, walk::NOWHERE};

impl Binder<'_> {
    pub(super) fn join(&mut self, join: &ast::Join<'_>) -> Result<Rel> {
        let keeps_left = matches!(join.kind, ast::JoinKind::Left | ast::JoinKind::Full);
        let keeps_right = matches!(join.kind, ast::JoinKind::Right | ast::JoinKind::Full);
        let start = self.level().items.len();
        let mut left = self.range_item(&join.left)?;
        let middle = self.level().items.len();
        self.set_sight(start, if keeps_right { Sight::LateralRefused } else { Sight::Lateral });
        let mut right = self.range_item(&join.right)?;
        let end = self.level().items.len();
        self.check_names(start, middle)?;
        self.set_sight(start, Sight::Always);

        let (condition, mut item) = self.join_condition(join, start, middle)?;
        if keeps_right {
            left = self.make_nullable(left, start..middle)?;
        }
        if keeps_left {
            right = self.make_nullable(right, middle..end)?;
        }
        let items = &mut self.level().items;
        for inner in &mut items[start..end] {
            // A join's own columns are copies, so the lists of those inside it can go.
            if matches!(inner.kind, ItemKind::Join) && !inner.name_visible {
                inner.columns = Vec::new();
            }
            inner.columns_visible = false;
        }
        item.name_visible = join.alias.is_some();
        if let Some(alias) = &join.alias {
            rename(&mut item, alias, "join expression")?;
            items[start..].iter_mut().for_each(|inner| inner.name_visible = false);
        }
        items.push(item);
        self.check_names(start, end)?;
        Ok(match join.kind {
            ast::JoinKind::Inner => left.join(JoinKind::Inner, right, condition),
            ast::JoinKind::Left => left.join(JoinKind::Left, right, condition),
            ast::JoinKind::Right => right.join(JoinKind::Left, left, condition),
            ast::JoinKind::Full => left.join(JoinKind::Full, right, condition),
        })
    }

    /// Makes sure that each of these items can tell when an outer join left it out.
    fn make_nullable(&mut self, rel: Rel, items: std::ops::Range<usize>) -> Result<Rel> {
        let mut marker = Vec::new();
        if self.level().items[items.clone()].iter().any(|item| item.present.is_none()) {
            self.work.assign(Expr::boolean(true), &mut marker)?;
        }
        for item in &mut self.level().items[items] {
            item.present = item.present.or(marker.first().map(|it| it.slot));
            item.nullable = true;
        }
        Ok(rel.project(marker))
    }

    /// The condition, and the item for the join itself.
    #[inline(never)]
    fn join_condition(
        &mut self,
        join: &ast::Join<'_>,
        start: usize,
        middle: usize,
    ) -> Result<(Expr, Item)> {
        let items = &self.level().items;
        let pair = [&items[middle - 1], &items[items.len() - 1]];
        let mut sides = pair.map(|item| item.listed().to_vec());
        let unlisted = pair.map(|item| &item.columns[item.listed().len()..]).concat();
        let width = sides[0].len() + sides[1].len();
        self.work.spend(width * 2 * size_of::<ItemColumn>())?;
        let names: Vec<String> = match join.condition {
            JoinCondition::Natural => (sides[0].iter().map(|column| column.name.clone()))
                .filter(|name| sides[1].iter().any(|column| column.name == *name))
                .collect(),
            JoinCondition::Using { columns, .. } => {
                columns.iter().map(|it| it.text.into()).collect()
            }
            _ => Vec::new(),
        };
        let (mut terms, mut columns) = (Vec::new(), Vec::<ItemColumn>::new());
        for name in names {
            if columns.iter().any(|column| column.name == name) {
                let message =
                    format!("column name \"{name}\" appears more than once in USING clause");
                return Err(Error::new(SqlState::DUPLICATE_COLUMN, message));
            }
            let left = take_column(&mut sides[0], &name, "left")?;
            let right = take_column(&mut sides[1], &name, "right")?;
            [left.origin, right.origin].into_iter().for_each(|it| self.need_to_read(it));
            let mut pair = [self.used(left.value, NOWHERE)?, self.used(right.value, NOWHERE)?];
            let operands = pair.to_vec();
            let (ty, typmod) = self.unify(&mut pair, "JOIN/USING")?;
            terms.push(self.operator("=", operands, NOWHERE)?);
            let [a, b] = pair;
            let (value, origin) = match join.kind {
                ast::JoinKind::Inner if a.as_slot().is_none() => (b, right.origin),
                ast::JoinKind::Inner | ast::JoinKind::Left => (a, left.origin),
                ast::JoinKind::Right => (b, right.origin),
                ast::JoinKind::Full => (Expr::new(Op::Coalesce, [a, b], ty), None),
            };
            columns.push(ItemColumn { name, value: value.with_typmod(typmod), origin });
        }
        match join.condition {
            JoinCondition::On(on) => {
                let outer = std::mem::replace(&mut self.level().first_visible, start);
                terms.push(self.within(Clause::JoinOn, |this| this.condition(&on, "JOIN/ON"))?);
                self.level().first_visible = outer;
            }
            JoinCondition::Using { alias: Some(alias), .. } => {
                let mut item = Item::new(alias.text, columns.clone(), ItemKind::Join);
                item.columns_visible = false;
                self.level().items.push(item);
            }
            _ => {}
        }
        columns.extend(sides.into_iter().flatten());
        columns.extend_from_slice(&unlisted);
        let item = Item::new("unnamed_join", columns, ItemKind::Join);
        Ok((Expr::and(terms), Item { unlisted: unlisted.len(), ..item }))
    }
}

fn take_column(columns: &mut Vec<ItemColumn>, name: &str, side: &str) -> Result<ItemColumn> {
    let Some(found) = columns.iter().position(|column| column.name == name) else {
        let message =
            format!("column \"{name}\" specified in USING clause does not exist in {side} table");
        return Err(Error::new(SqlState::UNDEFINED_COLUMN, message));
    };
    let column = columns.remove(found);
    if columns.iter().any(|column| column.name == name) {
        let message =
            format!("common column name \"{name}\" appears more than once in {side} table");
        return Err(Error::new(SqlState::AMBIGUOUS_COLUMN, message));
    }
    Ok(column)
}
