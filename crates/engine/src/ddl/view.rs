//! CREATE VIEW.

use std::sync::Arc;

use plimsoll_base::Result;
use plimsoll_catalog::{CheckOption, Column, Relation, View};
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

/// From the clause or from the parameter, which is the only one that a view can have.
fn check_option(create: &CreateView<'_>) -> Result<Option<CheckOption>> {
    let mut found = create.check_option.map(str::to_owned);
    for option in create.options {
        if option.name != "check_option" {
            options::none(std::slice::from_ref(option))?;
        } else if found.replace(option.text().unwrap_or("true".into()).to_lowercase()).is_some() {
            let message = "parameter \"check_option\" specified more than once";
            return Err(error!(INVALID_PARAMETER_VALUE, "{message}"));
        }
    }
    match found.as_deref() {
        None => Ok(None),
        Some("local") => Ok(Some(CheckOption::Local)),
        Some("cascaded") => Ok(Some(CheckOption::Cascaded)),
        Some(other) => Err(error!(
            INVALID_PARAMETER_VALUE,
            "invalid value for enum option \"check_option\": {other}"
        )
        .detail("Valid values are \"local\" and \"cascaded\".")),
    }
}

impl Editor<'_> {
    pub(super) fn create_view(self, create: &CreateView<'_>) -> Result<()> {
        if create.persistence == Persistence::Unlogged {
            return Err(error!(
                SYNTAX_ERROR,
                "views cannot be unlogged because they do not have storage"
            ));
        }
        let check_option = check_option(create)?;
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
        let view = Arc::new(View {
            oid,
            check_option,
            schema: schema.oid,
            name: name.into(),
            owner,
            columns,
            query: create.text.into(),
            sources: plan.sources,
            types: plan.types,
        });
        if check_option.is_some() {
            self.planner.require_updatable(&view)?;
        }
        self.objects.save(Arc::unwrap_or_clone(view))
    }
}
