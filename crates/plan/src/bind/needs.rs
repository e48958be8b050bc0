//! Which privileges a statement needs. The binder lists them, and the engine checks the list.
//!
//! # Invariants
//! - N1: a relation in FROM needs SELECT, and a column needs it wherever its name is resolved.
//! - N2: what a view's text names is needed by the view's owner, unless it has `security_invoker`.
//! - N3: defaults, checks and index expressions need nothing.

use std::cell::RefCell;

use plimsoll_base::{Oid, Result};
use plimsoll_catalog::{Rights, View};

use super::{Binder, scope::Item, written::Written};
use crate::{Expr, Op};

/// One privilege on one relation.
#[derive(Clone, Debug)]
pub struct Need {
    pub relation: Oid,
    /// `None` is whoever runs the statement.
    pub role: Option<Oid>,
    pub right: Rights,
    /// It is enough to have it on each of these, or if there are none, on any column.
    pub columns: Vec<i16>,
}

/// A column on which nothing is ever granted, so that only a privilege on the relation will do.
const WHOLE: i16 = -1;

/// Whose text is being bound.
#[derive(Clone, Copy, Default)]
pub(super) struct Reader {
    role: Option<Oid>,
    /// The binder's `stored_depth` in that text. Names at any other are exempt (N3).
    depth: usize,
}

#[derive(Default)]
pub(crate) struct Needs {
    list: RefCell<Vec<Need>>,
    pub(super) reader: Reader,
    /// A view that is written to, a relation below it, and who reads that if the view is read.
    layers: Vec<(Oid, Oid, Option<Oid>)>,
}

impl Needs {
    fn add(&self, relation: Oid, role: Option<Oid>, right: Rights, column: Option<i16>) {
        let list = &mut *self.list.borrow_mut();
        let same = |it: &Need| (it.relation, it.role, it.right) == (relation, role, right);
        let at = list.iter().rposition(same).unwrap_or_else(|| {
            list.push(Need { relation, role, right, columns: Vec::new() });
            list.len() - 1
        });
        let columns = &mut list[at].columns;
        if let Some(column) = column
            && let Err(place) = columns.binary_search(&column)
        {
            columns.insert(place, column);
        }
    }

    /// In the order in which the statement names the relations.
    pub fn finish(self) -> Vec<Need> {
        for &(view, below, role) in &self.layers {
            let reads =
                |it: &Need| (it.relation, it.role, it.right) == (view, None, Rights::SELECT);
            if self.list.borrow().iter().any(reads) {
                self.add(below, role, Rights::SELECT, Some(WHOLE));
            }
        }
        self.list.into_inner()
    }
}

fn authority(view: &View) -> Option<Oid> {
    (view.security_invoker != Some(true)).then_some(view.owner)
}

/// The relations that a change passes through, from the one that it names, each with who needs it.
fn layers(written: &Written) -> impl Iterator<Item = (Oid, Option<Oid>)> {
    let relations = written.views.iter().map(|it| it.oid).chain([written.table.oid]);
    relations.zip(std::iter::once(None).chain(written.views.iter().map(|it| authority(it))))
}

impl Binder<'_> {
    /// The privilege on the relation or on any of its columns.
    pub(super) fn need(&self, relation: Oid, right: Rights) {
        let needs = &self.facts.needs;
        needs.add(relation, needs.reader.role, right, None);
    }

    pub(super) fn need_columns(&self, relation: Oid, right: Rights, columns: &[i16]) {
        self.need(relation, right);
        let needs = &self.facts.needs;
        columns.iter().for_each(|&it| needs.add(relation, needs.reader.role, right, Some(it)));
    }

    pub(super) fn need_to_read(&self, origin: Option<(Oid, i16)>) {
        if let Some((relation, column)) = origin
            && self.stored_depth == self.facts.needs.reader.depth
        {
            self.need_columns(relation, Rights::SELECT, &[column]);
        }
    }

    /// `name` was found in `item`, among its columns or else its system columns.
    pub(super) fn need_to_read_in(&self, item: &Item, name: &str) {
        self.need_to_read(match item.columns.iter().find(|it| it.name == name) {
            Some(column) => column.origin,
            None => item.columns.first().and_then(|it| Some((it.origin?.0, WHOLE))),
        });
    }

    /// A change of the table's columns at `positions`, or with none, of any.
    pub(super) fn need_to_write(&mut self, written: &Written, right: Rights, positions: &[usize]) {
        if !written.is_named {
            return;
        }
        let needs = &self.facts.needs;
        for (depth, (relation, role)) in layers(written).enumerate() {
            needs.add(relation, role, right, None);
            for &position in positions {
                let index = match depth {
                    _ if relation == written.table.oid => Some(position),
                    0 => written.positions.iter().position(|it| *it == Ok(position)),
                    _ => None,
                };
                needs.add(relation, role, right, Some(index.map_or(WHOLE, |it| it as i16 + 1)));
            }
        }
    }

    /// Reading a view that is written to reads what is below it.
    pub(super) fn note_layers(&mut self, written: &Written) {
        let Some(view) = written.views.first() else { return };
        let below = layers(written).skip(1).map(|(relation, role)| (view.oid, relation, role));
        self.facts.needs.layers.extend(below);
    }

    /// Call before [`stored`](Self::stored) binds a view's query. Returns whom to put back after.
    pub(super) fn read_as_owner_of(&mut self, view: &View) -> Reader {
        let reader = Reader { role: authority(view), depth: self.stored_depth + 1 };
        std::mem::replace(&mut self.facts.needs.reader, reader)
    }

    /// The same for a query that is run for whoever runs the statement.
    pub(super) fn read_stored_query(&mut self) {
        self.facts.needs.reader.depth = self.stored_depth + 1;
    }

    /// What follows names only values that the client sends.
    pub(super) fn read_nothing(&mut self) {
        self.facts.needs.reader.depth = usize::MAX;
    }

    /// An identity column draws its values for whoever may write to it.
    pub(super) fn draw_freely(&self, default: Result<Expr>) -> Result<Expr> {
        let mut default = default?;
        let (free, mut part) = (self.work.planner.schema.identity_function(), Some(&mut default));
        while let Some(expr) = part {
            if let Op::Call(function, _) = &mut expr.op
                && function.name == free.name
            {
                *function = free;
            }
            part = expr.args.first_mut();
        }
        Ok(default)
    }
}
