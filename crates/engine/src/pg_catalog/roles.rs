//! The catalogs of roles, their memberships, settings and default privileges.

use std::sync::Arc;

use plimsoll_base::{Oid, Result};
use plimsoll_catalog::{DefaultGrants, Membership, Role, Securable};
use plimsoll_memory::{Arena, ChargedVec};
use plimsoll_types::{Datum, Type, array};

use super::{Each, privileges};
use crate::{Backend, VirtualTable};

pub(super) const TABLES: &[VirtualTable] = &[
    PG_AUTHID,
    PG_AUTH_MEMBERS,
    PG_DB_ROLE_SETTING,
    PG_DEFAULT_ACL,
    PG_GROUP,
    PG_ROLES,
    PG_SHADOW,
    PG_USER,
];

const HIDDEN: &str = "********";

pub(super) fn each_role(backend: &Backend, visit: Each<'_, Arc<Role>>) -> Result<()> {
    let objects = backend.objects();
    objects.roles()?.iter().try_for_each(|&oid| objects.role(oid)?.map_or(Ok(()), &mut *visit))
}

fn each_user(backend: &Backend, visit: Each<'_, Arc<Role>>) -> Result<()> {
    each_role(backend, &mut |role| if role.login { visit(role) } else { Ok(()) })
}

fn each_group(backend: &Backend, visit: Each<'_, Arc<Role>>) -> Result<()> {
    each_role(backend, &mut |role| if role.login { Ok(()) } else { visit(role) })
}

fn assignments<'a>(arena: &'a Arena, settings: &[(String, String)]) -> Result<Datum<'a>> {
    let pairs = settings.iter().map(|(name, value)| format!("{name}={value}"));
    super::texts(arena, &pairs.collect::<Vec<_>>())
}

catalog!(PG_ROLES = "pg_roles"(12000), each_role, |it, _, arena| {
    rolname: NAME = it.name.as_str(),
    rolsuper: BOOL = it.superuser,
    rolinherit: BOOL = it.inherit,
    rolcreaterole: BOOL = it.create_role,
    rolcreatedb: BOOL = it.create_database,
    rolcanlogin: BOOL = it.login,
    rolreplication: BOOL = it.replication,
    rolconnlimit: INT4 = it.connection_limit.map_or(-1, i64::from),
    rolpassword: TEXT = HIDDEN,
    rolvaliduntil: TIMESTAMPTZ = it.valid_until,
    rolbypassrls: BOOL = it.bypass_policies,
    rolconfig: TEXT_ARRAY = assignments(arena, it.settings_in(Oid::NONE))?,
    oid: OID = it.oid,
});

catalog!(PG_AUTHID = "pg_authid"(1260), each_role, |it, _, _| {
    oid: OID = it.oid,
    rolname: NAME = it.name.as_str(),
    rolsuper: BOOL = it.superuser,
    rolinherit: BOOL = it.inherit,
    rolcreaterole: BOOL = it.create_role,
    rolcreatedb: BOOL = it.create_database,
    rolcanlogin: BOOL = it.login,
    rolreplication: BOOL = it.replication,
    rolbypassrls: BOOL = it.bypass_policies,
    rolconnlimit: INT4 = it.connection_limit.map_or(-1, i64::from),
    rolpassword: TEXT = it.password.as_deref(),
    rolvaliduntil: TIMESTAMPTZ = it.valid_until,
});

catalog!(PG_USER = "pg_user"(12014), each_user, |it, _, arena| {
    usename: NAME = it.name.as_str(),
    usesysid: OID = it.oid,
    usecreatedb: BOOL = it.create_database,
    usesuper: BOOL = it.superuser,
    userepl: BOOL = it.replication,
    usebypassrls: BOOL = it.bypass_policies,
    passwd: TEXT = HIDDEN,
    valuntil: TIMESTAMPTZ = it.valid_until,
    useconfig: TEXT_ARRAY = assignments(arena, it.settings_in(Oid::NONE))?,
});

catalog!(PG_SHADOW = "pg_shadow"(12005), each_user, |it, _, arena| {
    usename: NAME = it.name.as_str(),
    usesysid: OID = it.oid,
    usecreatedb: BOOL = it.create_database,
    usesuper: BOOL = it.superuser,
    userepl: BOOL = it.replication,
    usebypassrls: BOOL = it.bypass_policies,
    passwd: TEXT = it.password.as_deref(),
    valuntil: TIMESTAMPTZ = it.valid_until,
    useconfig: TEXT_ARRAY = assignments(arena, it.settings_in(Oid::NONE))?,
});

/// Gives the member too.
pub(super) fn each_membership(backend: &Backend, visit: Each<'_, (Oid, Membership)>) -> Result<()> {
    each_role(backend, &mut |role| {
        role.memberships.iter().try_for_each(|&it| visit((role.oid, it)))
    })
}

catalog!(PG_AUTH_MEMBERS = "pg_auth_members"(1261), each_membership, |(member, it), _, _| {
    oid: OID = it.oid,
    roleid: OID = it.role,
    member: OID = member,
    grantor: OID = it.grantor,
    admin_option: BOOL = it.admin,
    inherit_option: BOOL = it.inherit,
    set_option: BOOL = it.set,
});

fn members<'a>(backend: &Backend, arena: &'a Arena, role: Oid) -> Result<Datum<'a>> {
    let mut members = ChargedVec::new(&backend.account);
    each_membership(backend, &mut |(member, it)| {
        if it.role == role { members.push(member) } else { Ok(()) }
    })?;
    array::build(arena, Type::OID, members.iter().map(|&it| Datum::from(it)))
}

catalog!(PG_GROUP = "pg_group"(12010), each_group, |it, backend, arena| {
    groname: NAME = it.name.as_str(),
    grosysid: OID = it.oid,
    grolist: OID_ARRAY = members(backend, arena, it.oid)?,
});

/// A database, a role, and the settings. Either may be [`Oid::NONE`], for all.
type Configured<'a> = (Oid, Oid, &'a [(String, String)]);

fn each_configured(
    backend: &Backend,
    visit: &mut dyn FnMut(Configured<'_>) -> Result<()>,
) -> Result<()> {
    let objects = backend.objects();
    for &oid in objects.databases()?.iter() {
        let database = objects.database(oid)?.filter(|it| !it.settings.is_empty());
        database.map_or(Ok(()), |it| visit((oid, Oid::NONE, &it.settings)))?;
    }
    each_role(backend, &mut |role| {
        for (database, settings) in &role.settings {
            if *database == Oid::NONE || objects.database(*database)?.is_some() {
                visit((*database, role.oid, settings))?;
            }
        }
        Ok(())
    })
}

catalog!(PG_DB_ROLE_SETTING = "pg_db_role_setting"(2964), each_configured, |it, _, arena| {
    setdatabase: OID = it.0,
    setrole: OID = it.1,
    setconfig: TEXT_ARRAY = assignments(arena, it.2)?,
});

fn each_default(
    backend: &Backend,
    visit: &mut dyn FnMut((Oid, &DefaultGrants)) -> Result<()>,
) -> Result<()> {
    each_role(backend, &mut |role| {
        let mut local = role.default_grants.iter().filter(|it| it.database == backend.database);
        local.try_for_each(
            |it| if backend.is_in_force(it)? { visit((role.oid, it)) } else { Ok(()) },
        )
    })
}

catalog!(PG_DEFAULT_ACL = "pg_default_acl"(826), each_default, |(role, it), backend, arena| {
    oid: OID = it.oid,
    defaclrole: OID = role,
    defaclnamespace: OID = it.schema,
    defaclobjtype: CHAR = match it.kind {
        Securable::Sequence => b'S',
        Securable::Schema => b'n',
        Securable::Function => b'f',
        _ => b'r',
    },
    defaclacl: ACLITEM_ARRAY = privileges::list(backend, arena, &it.list)?,
});
