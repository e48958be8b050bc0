//! Giving a definition other ids, for a copy of its database. Ids are unique across databases.

use std::sync::Arc;

use plimsoll_base::Oid;
use plimsoll_types::{Shape, Type};

use crate::{Column, ConstraintKind, Meaning, Object, Relation, ReplicaIdentity, StoredExpr, View};

/// Gives each id its successor, which for a built-in one is itself.
struct Renumbering<'a>(&'a dyn Fn(Oid) -> Oid);

impl Object {
    /// Replaces every id that the definition holds by what `new` makes of it.
    pub fn renumber(&mut self, new: &dyn Fn(Oid) -> Oid) {
        let map = Renumbering(new);
        match self {
            Self::Role(_) | Self::Database(_) => {}
            Self::Schema(it) => {
                let it = Arc::make_mut(it);
                map.all([&mut it.oid, &mut it.database]);
            }
            Self::Type(it) => {
                let it = Arc::make_mut(it);
                map.all([&mut it.oid, &mut it.schema]);
                match &mut it.shape {
                    Shape::Enum(labels) => map.all(labels.iter_mut().map(|it| &mut it.oid)),
                    Shape::Composite(attributes) => {
                        attributes.iter_mut().for_each(|it| map.ty(&mut it.ty))
                    }
                    Shape::Domain(base, _) => map.ty(base),
                }
                map.all(&mut it.rules.parent);
                it.rules.default.iter_mut().for_each(|expr| map.expr(expr));
                for constraint in &mut it.rules.constraints {
                    map.all([&mut constraint.oid, &mut constraint.schema]);
                    if let ConstraintKind::Check(expr) = &mut constraint.kind {
                        map.expr(expr);
                    }
                }
            }
            Self::Extension(it) => {
                let it = Arc::make_mut(it);
                map.all([&mut it.oid, &mut it.database, &mut it.schema]);
            }
            Self::Relation(it) => map.relation(it),
            Self::Constraint(it) => {
                let it = Arc::make_mut(it);
                map.all([&mut it.oid, &mut it.schema, &mut it.table]);
                match &mut it.kind {
                    ConstraintKind::NotNull(_) => {}
                    ConstraintKind::Check(expr) => map.expr(expr),
                    ConstraintKind::Primary { index } | ConstraintKind::Unique { index } => {
                        map.all([index])
                    }
                    ConstraintKind::Foreign(key) => {
                        map.all([&mut key.parent, &mut key.parent_index])
                    }
                }
            }
        }
    }
}

impl Renumbering<'_> {
    fn all<'o>(&self, oids: impl IntoIterator<Item = &'o mut Oid>) {
        oids.into_iter().for_each(|oid| *oid = self.0(*oid));
    }

    fn ty(&self, ty: &mut Type) {
        if ty.is_user() {
            let code = ty.code() >> 32 << 32 | u64::from(self.0(ty.oid()).0);
            *ty = Type::from_code(code).unwrap_or(*ty);
        }
    }

    /// The text has an id only as `'id'::regclass` or as `pg_stored."id"`.
    fn expr(&self, expr: &mut StoredExpr) {
        for oid in &mut expr.relations {
            let (old, new) = (*oid, self.0(*oid));
            expr.sql =
                (expr.sql.replace(&format!("'{old}'::regclass"), &format!("'{new}'::regclass")))
                    .replace(&format!("pg_stored.\"{old}\""), &format!("pg_stored.\"{new}\""));
            *oid = new;
        }
        expr.relations.sort_unstable();
    }

    fn columns(&self, columns: &mut [Column]) {
        for column in columns {
            self.ty(&mut column.ty);
            self.all([&mut column.default_oid].into_iter().chain(&mut column.domain));
            self.all(column.identity.as_mut().map(|it| &mut it.sequence));
            column.default.iter_mut().for_each(|expr| self.expr(expr));
        }
    }

    fn view(&self, view: &mut View) {
        self.all([&mut view.oid, &mut view.schema]);
        self.columns(&mut view.columns);
        self.all(view.sources.iter_mut().map(|source| &mut source.relation));
        self.all(view.types.names.iter_mut().map(|it| &mut it.2));
        self.all(&mut view.wording.needs);
        for mark in &mut view.wording.marks {
            if let Meaning::Type(oid) = &mut mark.meaning {
                self.all([oid]);
            }
        }
        for (ty, _, bytes) in &mut view.types.literals {
            self.ty(ty);
            if let (Type::REGCLASS, Some(oid)) = (*ty, bytes.first_chunk_mut()) {
                *oid = self.0(Oid(u32::from_le_bytes(*oid))).0.to_le_bytes();
            }
        }
    }

    fn relation(&self, relation: &mut Relation) {
        match relation {
            Relation::View(it) => self.view(Arc::make_mut(it)),
            Relation::Table(it) => {
                let it = Arc::make_mut(it);
                self.all([&mut it.oid, &mut it.schema].into_iter().chain(&mut it.clustered));
                self.columns(&mut it.columns);
                if let ReplicaIdentity::Index(index) = &mut it.replica_identity {
                    self.all([index]);
                }
                it.materialized.iter_mut().for_each(|it| self.view(&mut it.view));
            }
            Relation::Index(it) => {
                let it = Arc::make_mut(it);
                self.all([&mut it.oid, &mut it.schema, &mut it.table]);
                it.keys.iter_mut().for_each(|key| self.ty(&mut key.ty));
                it.expressions_mut().for_each(|expr| self.expr(expr));
            }
            Relation::Sequence(it) => {
                let it = Arc::make_mut(it);
                self.all([&mut it.oid, &mut it.schema]);
                self.all(it.owned_by.as_mut().map(|owner| &mut owner.table));
            }
        }
    }
}
