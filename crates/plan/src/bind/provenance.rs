//! What is known of a value besides its type: a record's fields, a text's collation, a domain.
//!
//! An expression has what its arguments give it, and a slot what was noted when it was filled.

use std::sync::Arc;

use hashbrown::HashMap;
use plimsoll_base::{Oid, Result};
use plimsoll_catalog::{Column, oids};
use plimsoll_types::{Attribute, Type, Typmod};

use crate::{Expr, Op, Slot, Spelling, workspace::Workspace};

/// Which letters a text's collation knows. Where several meet, the greatest prevails.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Letters {
    Unicode,
    /// It came by a way that keeps no note.
    Lost,
    /// From a column's collation.
    Ascii,
    NamedUnicode,
    NamedAscii,
}

#[derive(Default)]
pub(crate) struct Provenance {
    /// For slots of the type `record`, or its array.
    fields: HashMap<Slot, Arc<[Attribute]>>,
    /// How many slots there were when a collation that knows only ASCII first came up.
    ascii_since: Option<usize>,
    letters: HashMap<Slot, Letters>,
    domains: HashMap<Slot, Oid>,
}

pub(crate) fn knows_only_ascii(collation: Oid) -> bool {
    oids::COLLATIONS[2..].iter().any(|it| it.0 == collation)
}

fn is_anonymous(ty: Type) -> bool {
    ty.element().unwrap_or(ty) == Type::RECORD
}

impl Workspace<'_> {
    /// Notes that a slot holds a table's column.
    pub fn note_column(&mut self, slot: Slot, column: &Column) {
        self.provenance.domains.extend(column.domain.map(|domain| (slot, domain)));
        let is_ascii = knows_only_ascii(column.collation);
        if is_ascii {
            self.provenance.ascii_since.get_or_insert(slot.index());
        }
        self.note_letters(slot, if is_ascii { Letters::Ascii } else { Letters::Unicode });
    }

    /// Notes that a slot holds one of `values`, or something made of them.
    pub fn note_values(&mut self, slot: Slot, values: &[Expr]) -> Result<()> {
        if is_anonymous(self.slots[slot.index()])
            && let Some(fields) = self.first_fields(values)?
        {
            self.note_fields(slot, fields)?;
        }
        if self.minds_letters() {
            self.note_letters(
                slot,
                match self.strongest(values) {
                    Letters::NamedAscii => Letters::Ascii,
                    Letters::NamedUnicode => Letters::Unicode,
                    other => other,
                },
            );
        }
        Ok(())
    }

    /// Notes that a slot holds just `value`.
    pub fn note_value(&mut self, slot: Slot, value: &Expr) -> Result<()> {
        let domain = self.domain(value);
        self.provenance.domains.extend(domain.map(|domain| (slot, domain)));
        self.note_values(slot, std::slice::from_ref(value))
    }

    /// The domain that a value was declared with or cast to, if it has come straight from there.
    pub fn domain(&self, value: &Expr) -> Option<Oid> {
        match value.op {
            Op::Slot(slot) => self.provenance.domains.get(&slot).copied(),
            _ => super::domain::cast_domain(value),
        }
    }

    pub fn note_fields(&mut self, slot: Slot, fields: Arc<[Attribute]>) -> Result<()> {
        self.spend(fields.iter().map(|it| 2 * size_of::<Attribute>() + it.name.len()).sum())?;
        self.provenance.fields.insert(slot, fields);
        Ok(())
    }

    fn note_letters(&mut self, slot: Slot, letters: Letters) {
        if self.minds_letters() && self.slots[slot.index()].is_collatable() {
            self.provenance.letters.insert(slot, letters);
        }
    }

    /// Notes that the statement names a collation that knows only ASCII.
    pub fn mind_letters(&mut self) {
        self.provenance.ascii_since.get_or_insert(self.slots.len());
    }

    pub fn minds_letters(&self) -> bool {
        self.provenance.ascii_since.is_some()
    }

    /// The collation that a function of `values` works under.
    pub fn strongest(&self, values: &[Expr]) -> Letters {
        let Some(since) = self.provenance.ascii_since else { return Letters::Unicode };
        let of = |value: &Expr| match value.op {
            _ if !value.ty.is_collatable() => Letters::Unicode,
            Op::Relabel(Spelling::Keyword("default" | "pg_c_utf8")) => Letters::NamedUnicode,
            Op::Relabel(Spelling::Keyword(_)) => Letters::NamedAscii,
            Op::Slot(slot) if slot.index() < since => Letters::Unicode,
            Op::Slot(slot) => self.provenance.letters.get(&slot).copied().unwrap_or(Letters::Lost),
            Op::Subquery(_) => Letters::Lost,
            Op::MapArray(..) => self.strongest(&value.args[..1]),
            _ => self.strongest(&value.args),
        };
        values.iter().map(of).max().unwrap_or(Letters::Unicode)
    }

    /// The fields of a record, or of an array's records, if they are known.
    pub fn fields(&self, value: &Expr) -> Result<Option<Arc<[Attribute]>>> {
        let ty = value.ty.element().unwrap_or(value.ty);
        if ty.is_composite() {
            return Ok(Some(plimsoll_types::attributes(self.planner.schema.context(), ty)?.into()));
        }
        let attribute = |name: &str, ty, typmod| Attribute { name: name.into(), ty, typmod };
        Ok(match &value.op {
            _ if ty != Type::RECORD => None,
            Op::Row(names) => {
                let fields = names.iter().zip(&value.args);
                Some(fields.map(|(name, field)| attribute(name, field.ty, field.typmod)).collect())
            }
            Op::Slot(slot) => self.provenance.fields.get(slot).cloned(),
            Op::Call(function, _) if function.columns.len() > 1 => Some(
                function
                    .columns
                    .iter()
                    .map(|&(name, ty)| attribute(name, ty, Typmod::NONE))
                    .collect(),
            ),
            Op::Call(function, _) if !function.result.is_polymorphic() => None,
            Op::Subquery(_) => None,
            Op::Let(_) => self.fields(&value.args[1])?,
            _ => self.first_fields(&value.args)?,
        })
    }

    fn first_fields(&self, values: &[Expr]) -> Result<Option<Arc<[Attribute]>>> {
        self.descend()?;
        values.iter().find_map(|value| self.fields(value).transpose()).transpose()
    }
}
