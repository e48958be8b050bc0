//! The views of roles and of what was granted, and the rule by which the others hide objects.

use std::sync::Arc;

use plimsoll_base::{Oid, Result};
use plimsoll_catalog::{Acl, Membership, Rights, Role, Securable, roles};

use super::relations::{Listed, each_listed};
use super::{database, yes_or_no};
use crate::pg_catalog::classes::columns_of;
use crate::pg_catalog::names::role_name;
use crate::pg_catalog::roles::{each_membership, each_role};
use crate::pg_catalog::{Each, Scope};
use crate::roles::Subject;
use crate::{Backend, VirtualTable};

pub(in crate::pg_catalog) const TABLES: &[VirtualTable] = &[
    ADMINISTRABLE_ROLES,
    APPLICABLE_ROLES,
    COLUMN_PRIVILEGES,
    ENABLED_ROLES,
    ROLE_COLUMN_GRANTS,
    ROLE_TABLE_GRANTS,
    TABLE_PRIVILEGES,
];

/// The privileges that the standard knows.
pub(super) const STANDARD: Rights = Rights::of("arwdDxtUC");

/// Whether the current role owns an object, or has any of `rights` on it or on one of its columns.
pub(super) fn shows(backend: &Backend, on: Subject<'_>, rights: Rights) -> Result<bool> {
    Ok(backend.acts_as(on.owner)? || backend.may_on_column(rights, on, None)?)
}

fn each_enabled(backend: &Backend, visit: Each<'_, Arc<Role>>) -> Result<()> {
    each_role(backend, &mut |it| if backend.acts_as(it.oid)? { visit(it) } else { Ok(()) })
}

catalog!(ENABLED_ROLES = "enabled_roles"(13445), each_enabled, |it, _, _| {
    role_name: NAME = it.name.as_str(),
});

/// Gives the member, the role and the admin option.
fn each_applicable(backend: &Backend, visit: Each<'_, (Oid, Oid, bool)>) -> Result<()> {
    let mut offer = |it: (Oid, Oid, bool)| if backend.acts_as(it.0)? { visit(it) } else { Ok(()) };
    each_membership(backend, &mut |(member, Membership { role, admin, .. })| {
        offer((member, role, admin))
    })?;
    let database = backend.objects().database(backend.database)?;
    database.map_or(Ok(()), |it| offer((it.owner, roles::DATABASE_OWNER, false)))
}

fn each_administrable(backend: &Backend, visit: Each<'_, (Oid, Oid, bool)>) -> Result<()> {
    each_applicable(backend, &mut |it| if it.2 { visit(it) } else { Ok(()) })
}

/// A role, or PUBLIC.
fn name_of(backend: &Backend, role: Oid) -> Result<String> {
    Ok(role_name(backend, role)?.unwrap_or_else(|| "PUBLIC".into()))
}

macro_rules! memberships {
    ($constant:ident = $name:literal($oid:literal), $source:path) => {
        catalog!($constant = $name($oid), $source, |it, backend, _| {
            grantee: NAME = name_of(backend, it.0)?.as_str(),
            role_name: NAME = name_of(backend, it.1)?.as_str(),
            is_grantable: VARCHAR = yes_or_no(it.2),
        });
    };
}

memberships!(APPLICABLE_ROLES = "applicable_roles"(13357), each_applicable);
memberships!(ADMINISTRABLE_ROLES = "administrable_role_authorizations"(13362), each_administrable);

/// One privilege on a table or on one of its columns.
#[derive(Clone, Copy)]
struct Granted<'a> {
    table: &'a Listed<'a>,
    column: &'a str,
    grantor: Oid,
    grantee: Oid,
    privilege: &'static str,
    is_grantable: bool,
}

type Visitor<'a> = &'a mut dyn FnMut(Granted<'_>) -> Result<()>;

/// Visits what the current role gave or was given; with `PUBLIC`, also what everybody was.
fn each_granted<const BY_COLUMN: bool, const PUBLIC: bool>(
    backend: &Backend,
    visit: Visitor<'_>,
) -> Result<()> {
    each_listed(backend, Scope::All, &mut |table| {
        let grants = backend.objects().grants(table.relation.oid())?;
        let whole = Subject::from(table.relation).list(&grants);
        if !BY_COLUMN {
            return each_in(backend, (table, ""), &whole, STANDARD, PUBLIC, visit);
        }
        let columns = columns_of(backend, table.relation)?;
        (1..).zip(columns.iter()).filter(|it| !it.1.dropped).try_for_each(|(number, column)| {
            let mut list = whole.clone();
            grants.column(number).iter().flat_map(|it| it.items()).for_each(|&it| list.add(it));
            each_in(backend, (table, &column.name), &list, Securable::Column.all(), PUBLIC, visit)
        })
    })
}

fn each_in(
    backend: &Backend,
    (table, column): (&Listed<'_>, &str),
    list: &Acl,
    shown: Rights,
    with_public: bool,
    visit: Visitor<'_>,
) -> Result<()> {
    for item in list.items() {
        let (grantor, grantee) = (item.grantor, item.grantee);
        let is_public = grantee == roles::PUBLIC;
        if !(backend.acts_as(grantor)?
            || if is_public { with_public } else { backend.acts_as(grantee)? })
        {
            continue;
        }
        let is_owner = !is_public && backend.standing_of(grantee)?.acts_as(table.owner);
        for (right, _, privilege) in (item.rights & shown).each() {
            let is_grantable = is_owner || item.options.meets(right);
            visit(Granted { table, column, grantor, grantee, privilege, is_grantable })?;
        }
    }
    Ok(())
}

macro_rules! privileges {
    ($table:ident = $of_table:literal($table_oid:literal), $column:ident = $of_column:literal($column_oid:literal), $public:literal) => {
        catalog!($table = $of_table($table_oid), each_granted::<false, $public>, |it, backend, _| {
            grantor: NAME = name_of(backend, it.grantor)?.as_str(),
            grantee: NAME = name_of(backend, it.grantee)?.as_str(),
            table_catalog: NAME = database(backend),
            table_schema: NAME = it.table.schema,
            table_name: NAME = it.table.relation.name(),
            privilege_type: VARCHAR = it.privilege,
            is_grantable: VARCHAR = yes_or_no(it.is_grantable),
            with_hierarchy: VARCHAR = yes_or_no(it.privilege == "SELECT"),
        });

        catalog!($column = $of_column($column_oid), each_granted::<true, $public>, |it, backend, _| {
            grantor: NAME = name_of(backend, it.grantor)?.as_str(),
            grantee: NAME = name_of(backend, it.grantee)?.as_str(),
            table_catalog: NAME = database(backend),
            table_schema: NAME = it.table.schema,
            table_name: NAME = it.table.relation.name(),
            column_name: NAME = it.column,
            privilege_type: VARCHAR = it.privilege,
            is_grantable: VARCHAR = yes_or_no(it.is_grantable),
        });
    };
}

privileges!(
    TABLE_PRIVILEGES = "table_privileges"(13536),
    COLUMN_PRIVILEGES = "column_privileges"(13406),
    true
);
privileges!(
    ROLE_TABLE_GRANTS = "role_table_grants"(13541),
    ROLE_COLUMN_GRANTS = "role_column_grants"(13464),
    false
);
