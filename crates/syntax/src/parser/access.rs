//! Roles, GRANT and REVOKE.

use plimsoll_base::{Error, Result, SqlState};

use super::names::option;
use super::{Parser, invalid, unimplemented};
use crate::ast::{
    AlterRole, CreateRole, Ddl, Grant, GrantRole, GrantTarget, Ident, Name, NamedOption,
    ObjectKind, OptionValue, Privilege, Rename, RenamePart, Role, RoleOption,
};

/// The roles and the schemas that ALTER DEFAULT PRIVILEGES names.
type Makers<'a> = (&'a [Role<'a>], &'a [Ident<'a>]);

#[cold]
fn reserved_role(name: &str, pos: u32) -> Error {
    Error::new(SqlState::RESERVED_NAME, format!("role name \"{name}\" is reserved")).at(pos)
}

/// The name of a role that was given at `pos`, where only a name will do.
fn name_of_role(role: Role<'_>, pos: u32) -> Result<&str> {
    let keyword = match role {
        Role::Named(name) => return Ok(name),
        Role::Public => return Err(reserved_role("public", pos)),
        Role::CurrentUser => "CURRENT_USER",
        Role::SessionUser => "SESSION_USER",
    };
    let message = format!("{keyword} cannot be used as a role name here");
    Err(Error::new(SqlState::RESERVED_NAME, message).at(pos))
}

impl<'a> Parser<'a> {
    pub(super) fn role(&mut self) -> Result<Role<'a>> {
        let pos = self.pos();
        if let Some(role) = self.maybe_one_of(&[
            ("current_user", Role::CurrentUser),
            ("current_role", Role::CurrentUser),
            ("session_user", Role::SessionUser),
        ])? {
            return Ok(role);
        }
        match self.unreserved_word()? {
            "public" => Ok(Role::Public),
            "none" => Err(reserved_role("none", pos)),
            name => Ok(Role::Named(name)),
        }
    }

    pub(super) fn role_name(&mut self) -> Result<&'a str> {
        let pos = self.pos();
        name_of_role(self.role()?, pos)
    }

    pub(super) fn create_role(&mut self) -> Result<Ddl<'a>> {
        let user = self.advance().key == "user";
        let name = self.role_name()?;
        self.eat("with");
        let options = self.distinct_options(|p| {
            let option = if p.eat("in") {
                p.one_of(&[("role", ()), ("group", ())])?;
                RoleOption::InRoles
            } else if p.eat("role") || p.eat("user") {
                RoleOption::Members
            } else if p.eat("admin") {
                RoleOption::Admins
            } else {
                return p.role_option();
            };
            Ok(Some(option(p.list(Self::role)?)))
        })?;
        Ok(Ddl::CreateRole(CreateRole { name, user, options }))
    }

    fn role_option(&mut self) -> Result<Option<RoleOption<'a>>> {
        if self.at("unencrypted") {
            return Err(unimplemented("UNENCRYPTED PASSWORD is no longer supported", self.pos())
                .hint("Remove UNENCRYPTED to store the password in encrypted form instead."));
        }
        self.refuse_any("a role with ", &["sysid", "user"])?;
        Ok(Some(if self.eat_phrase("password null") {
            RoleOption::Password(None)
        } else if self.clause("encrypted password")? || self.eat("password") {
            RoleOption::Password(Some(self.string()?))
        } else if self.clause("connection limit")? {
            RoleOption::ConnectionLimit(self.signed()?)
        } else if self.clause("valid until")? {
            RoleOption::ValidUntil(self.string()?)
        } else if self.at("inherit") || self.token.is_identifier() {
            let word = self.ident()?;
            let attribute = match word.strip_prefix("no").unwrap_or(word.text) {
                "superuser" => RoleOption::Superuser,
                "createdb" => RoleOption::CreateDb,
                "createrole" => RoleOption::CreateRole,
                "inherit" => RoleOption::Inherit,
                "login" => RoleOption::Login,
                "replication" => RoleOption::Replication,
                "bypassrls" => RoleOption::BypassRls,
                _ => return Err(invalid(format!("unrecognized role option \"{word}\""), word.pos)),
            };
            attribute(!word.starts_with("no"))
        } else {
            return Ok(None);
        }))
    }

    /// What follows ALTER ROLE.
    pub(super) fn alter_role(&mut self) -> Result<Ddl<'a>> {
        let pos = self.pos();
        let role = if self.eat("all") { None } else { Some(self.role()?) };
        match role {
            Some(role) if self.clause("rename to")? => Ok(Ddl::Rename(Rename {
                kind: ObjectKind::Role,
                name: Name::bare(name_of_role(role, pos)?, pos),
                if_exists: false,
                part: RenamePart::Itself,
                to: self.role_name()?,
            })),
            Some(role) if !matches!(self.token.key, "in" | "set" | "reset") => {
                self.eat("with");
                let options = self.distinct_options(Self::role_option)?;
                Ok(Ddl::AlterRole(AlterRole { role, options }))
            }
            _ => {
                let database = self.after_clause("in database", Self::ident_text)?;
                Ok(Ddl::AlterSetting { role, database, change: self.setting_change()? })
            }
        }
    }

    pub(super) fn reassign_owned(&mut self) -> Result<Ddl<'a>> {
        self.expect("reassign owned by")?;
        let roles = self.list(Self::role)?;
        self.expect("to")?;
        Ok(Ddl::ReassignOwned { roles, to: self.role()? })
    }

    /// What follows ALTER DEFAULT PRIVILEGES.
    pub(super) fn default_privileges(&mut self) -> Result<Ddl<'a>> {
        let (mut roles, mut schemas) = (None, None);
        loop {
            let pos = self.pos();
            let is_repeated = if self.eat("for") {
                self.one_of(&[("role", ()), ("user", ())])?;
                roles.replace(self.list(Self::role)?).is_some()
            } else if self.clause("in schema")? {
                schemas.replace(self.list(Self::ident)?).is_some()
            } else if self.at("grant") || self.at("revoke") {
                return self
                    .grant_on(Some((roles.unwrap_or_default(), schemas.unwrap_or_default())));
            } else {
                return Err(self.unexpected());
            };
            if is_repeated {
                return Err(invalid("conflicting or redundant options", pos));
            }
        }
    }

    fn future_target(
        &mut self,
        (roles, schemas): Makers<'a>,
    ) -> Result<(ObjectKind, GrantTarget<'a>)> {
        self.refuse_any("a default privilege on ", &["types", "large objects"])?;
        let kind = self.one_of(&[
            ("tables", Some(ObjectKind::Table)),
            ("sequences", Some(ObjectKind::Sequence)),
            ("schemas", Some(ObjectKind::Schema)),
            ("functions", None),
            ("routines", None),
        ])?;
        let target = GrantTarget::Future { roles, schemas, routines: kind.is_none() };
        Ok((kind.unwrap_or(ObjectKind::Table), target))
    }

    /// GRANT or REVOKE.
    pub(super) fn grant(&mut self) -> Result<Ddl<'a>> {
        self.grant_on(None)
    }

    fn grant_on(&mut self, future: Option<Makers<'a>>) -> Result<Ddl<'a>> {
        let revoke = self.advance().key == "revoke";
        let mut grant_option = revoke && self.clause("grant option for")?;
        let mut options: &[NamedOption<'a>] = &[];
        if revoke && !grant_option && self.peek().key == "option" {
            let name = self.ident()?;
            self.expect("option for")?;
            options =
                self.slice(&[option(name.text, Some(OptionValue::Text("false")), name.pos)])?;
        }
        let privileges = self.privileges()?;
        if future.is_none() && !grant_option && (!options.is_empty() || !self.at("on")) {
            return self.grant_role(revoke, privileges, options);
        }
        self.expect("on")?;
        let (kind, target) = match future {
            Some(makers) => self.future_target(makers)?,
            None => self.grant_target()?,
        };
        self.expect(if revoke { "from" } else { "to" })?;
        let grantees = self.list(|p| {
            p.eat("group");
            p.role()
        })?;
        grant_option |= !revoke && self.clause("with grant option")?;
        let granted_by = self.after_clause("granted by", Self::role)?;
        let cascade = revoke && self.cascade();
        Ok(Ddl::Grant(Grant {
            revoke,
            privileges,
            kind,
            target,
            grantees,
            grant_option,
            granted_by,
            cascade,
        }))
    }

    fn privileges(&mut self) -> Result<&'a [Privilege<'a>]> {
        if self.eat("all") {
            self.eat("privileges");
            let columns = self.maybe_columns()?;
            return self.slice(&[Privilege { name: None, columns }]);
        }
        self.list(|p| {
            p.refuse("alter system", "the privilege ALTER SYSTEM")?;
            let reserved = matches!(p.token.key, "select" | "references" | "create");
            let name = p.word_if(reserved || p.token.is_name())?.text;
            Ok(Privilege { name: Some(name), columns: p.maybe_columns()? })
        })
    }

    fn grant_target(&mut self) -> Result<(ObjectKind, GrantTarget<'a>)> {
        const CONTEXT: &str = "a privilege on ";
        if self.eat("all") {
            if self.eat("functions") || self.eat("procedures") || self.eat("routines") {
                self.expect("in schema")?;
                return Ok((ObjectKind::Table, GrantTarget::AllRoutines(self.list(Self::ident)?)));
            }
            let kinds = [("tables", ObjectKind::Table), ("sequences", ObjectKind::Sequence)];
            let kind = self.one_of(&kinds)?;
            self.expect("in schema")?;
            return Ok((kind, GrantTarget::AllInSchemas(self.list(Self::ident)?)));
        }
        let mut kind = ObjectKind::Table;
        // A word with no name after it is a table's name, whatever kind of object it spells.
        if !matches!(self.peek().key, "to" | "from" | "," | ".") {
            self.refuse_any(CONTEXT, &["foreign server", "parameter"])?;
            self.refuse_object(CONTEXT)?;
            let kinds = [
                ("table", ObjectKind::Table),
                ("sequence", ObjectKind::Sequence),
                ("database", ObjectKind::Database),
                ("schema", ObjectKind::Schema),
                ("type", ObjectKind::Type),
            ];
            kind = self.maybe_one_of(&kinds)?.unwrap_or(kind);
        }
        Ok((kind, GrantTarget::Objects(self.list(|p| p.object_name(kind))?)))
    }

    fn grant_role(
        &mut self,
        revoke: bool,
        roles: &'a [Privilege<'a>],
        mut options: &'a [NamedOption<'a>],
    ) -> Result<Ddl<'a>> {
        if roles.iter().any(|role| role.name.is_none()) {
            return Err(self.unexpected());
        }
        self.expect(if revoke { "from" } else { "to" })?;
        let members = self.list(Self::role)?;
        if !revoke {
            options = self.list_after("with", |p| {
                let name = p.label()?;
                let value =
                    p.one_of(&[("option", "true"), ("true", "true"), ("false", "false")])?;
                Ok(option(name.text, Some(OptionValue::Text(value)), name.pos))
            })?;
        }
        let granted_by = self.after_clause("granted by", Self::role)?;
        let cascade = revoke && self.cascade();
        Ok(Ddl::GrantRole(GrantRole { revoke, roles, members, options, granted_by, cascade }))
    }
}
