//! Roles and privileges.

use super::{Ident, Name, NamedOption, ObjectKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role<'a> {
    Named(&'a str),
    Public,
    /// Also CURRENT_ROLE.
    CurrentUser,
    SessionUser,
}

/// CREATE ROLE, USER or GROUP.
#[derive(Clone, Copy, Debug)]
pub struct CreateRole<'a> {
    pub name: &'a str,
    /// Written as CREATE USER, which may log in unless it says otherwise.
    pub user: bool,
    pub options: &'a [RoleOption<'a>],
}

#[derive(Clone, Copy, Debug)]
pub struct AlterRole<'a> {
    pub role: Role<'a>,
    pub options: &'a [RoleOption<'a>],
}

/// The parser refuses a list that gives one of these twice.
#[derive(Clone, Copy, Debug)]
pub enum RoleOption<'a> {
    Superuser(bool),
    CreateDb(bool),
    CreateRole(bool),
    Inherit(bool),
    Login(bool),
    Replication(bool),
    BypassRls(bool),
    ConnectionLimit(i32),
    Password(Option<&'a str>),
    ValidUntil(&'a str),
    InRoles(&'a [Role<'a>]),
    Members(&'a [Role<'a>]),
    Admins(&'a [Role<'a>]),
}

/// GRANT or REVOKE of privileges.
#[derive(Clone, Copy, Debug)]
pub struct Grant<'a> {
    pub revoke: bool,
    pub privileges: &'a [Privilege<'a>],
    pub kind: ObjectKind,
    pub target: GrantTarget<'a>,
    pub grantees: &'a [Role<'a>],
    /// WITH GRANT OPTION, or REVOKE's GRANT OPTION FOR.
    pub grant_option: bool,
    pub granted_by: Option<Role<'a>>,
    pub cascade: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Privilege<'a> {
    /// In lower case; `None` is ALL.
    pub name: Option<&'a str>,
    pub columns: &'a [Ident<'a>],
}

#[derive(Clone, Copy, Debug)]
pub enum GrantTarget<'a> {
    Objects(&'a [Name<'a>]),
    AllInSchemas(&'a [Ident<'a>]),
    /// ALL FUNCTIONS, PROCEDURES or ROUTINES IN SCHEMA.
    AllRoutines(&'a [Ident<'a>]),
    /// ALTER DEFAULT PRIVILEGES: what `roles` will make in `schemas`, of the grant's kind unless it is `routines`.
    Future {
        roles: &'a [Role<'a>],
        schemas: &'a [Ident<'a>],
        routines: bool,
    },
}

/// GRANT or REVOKE of membership.
#[derive(Clone, Copy, Debug)]
pub struct GrantRole<'a> {
    pub revoke: bool,
    pub roles: &'a [Privilege<'a>],
    pub members: &'a [Role<'a>],
    /// `admin`, `inherit` or `set`. REVOKE's `ADMIN OPTION FOR` is `admin false`.
    pub options: &'a [NamedOption<'a>],
    pub granted_by: Option<Role<'a>>,
    pub cascade: bool,
}
