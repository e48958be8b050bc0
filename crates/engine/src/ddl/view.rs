//! CREATE VIEW.

use plimsoll_base::Result;
use plimsoll_catalog::{Column, Relation, View};
use plimsoll_syntax::ast::{CreateView, ObjectKind, Persistence};
use plimsoll_txn::lock::LockMode;
use plimsoll_types::format_type;

use super::lookup::wrong_kind;
use super::table::result_columns;
use super::{Editor, options};

/// What reads the view must still find the columns that it knew.
fn check_replacement(old: &[Column], new: &[Column]) -> Result<()> {
    if new.len() < old.len() {
        return Err(error!(INVALID_TABLE_DEFINITION, "cannot drop columns from view"));
    }
    for (old, new) in old.iter().zip(new) {
        let name = &old.name;
        if *name != new.name {
            return Err(error!(
                INVALID_TABLE_DEFINITION,
                "cannot change name of view column \"{name}\" to \"{}\"", new.name
            )
            .hint("Use ALTER VIEW ... RENAME COLUMN ... to change name of view column instead."));
        }
        if (old.ty, old.typmod) != (new.ty, new.typmod) {
            return Err(error!(
                INVALID_TABLE_DEFINITION,
                "cannot change data type of view column \"{name}\" from {} to {}",
                format_type(old.ty, Some(old.typmod)),
                format_type(new.ty, Some(new.typmod))
            ));
        }
    }
    Ok(())
}

impl Editor<'_> {
    pub(super) fn create_view(self, create: &CreateView<'_>) -> Result<()> {
        if create.persistence == Persistence::Unlogged {
            return Err(error!(
                SYNTAX_ERROR,
                "views cannot be unlogged because they do not have storage"
            ));
        }
        options::none(create.options)?;
        let plan = self.planner.view(create.query)?;
        let _charge = self.backend.account.charge(plan.bytes + create.text.len())?;
        let results = plan.columns.as_deref().unwrap_or_default();
        if create.columns.len() > results.len() {
            return Err(error!(
                SYNTAX_ERROR,
                "CREATE VIEW specifies more column names than columns"
            ));
        }
        let columns = result_columns(results, create.columns)?;

        let mut persistence = create.persistence;
        for oid in plan.sources.iter().map(|source| source.relation) {
            if persistence == Persistence::Permanent && self.is_temporary_relation(oid)? {
                let name = create.name.name;
                self.notice(error!(
                    SUCCESSFUL_COMPLETION,
                    "view \"{name}\" will be a temporary view"
                ));
                persistence = Persistence::Temporary;
            }
        }
        let schema =
            self.creation_schema(&create.name, persistence).map_err(crate::pg_catalog::unplaced)?;
        let name = create.name.name;
        let qualified = plimsoll_syntax::ast::Name { schema: Some(&schema.name), ..create.name };
        let replaced = match create.or_replace {
            true => self.try_open(&qualified, LockMode::AccessExclusive)?,
            false => None,
        };
        let (oid, owner) = match replaced {
            Some(Relation::View(old)) => {
                check_replacement(&old.columns, &columns)?;
                (old.oid, old.owner)
            }
            Some(_) => return Err(wrong_kind(name, ObjectKind::View)),
            None => {
                self.claim_name(schema.oid, name, false)?;
                (self.objects.next_relation_oid()?, self.backend.role)
            }
        };
        self.lock(oid, LockMode::AccessExclusive)?;
        self.objects.save(View {
            oid,
            schema: schema.oid,
            name: name.into(),
            owner,
            columns,
            query: create.text.into(),
            sources: plan.sources,
            types: plan.types,
        })
    }
}
