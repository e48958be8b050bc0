//! Creating, changing and dropping roles.

use std::sync::Arc;

use plimsoll_base::settings::setting;
use plimsoll_base::{Error, Oid, Result};
use plimsoll_catalog::{Membership, Role, oids};
use plimsoll_memory::Charge;
use plimsoll_syntax::ast::{self, AlterRole, CreateRole, DropObjects, RoleOption, SettingChange};
use plimsoll_txn::lock::LockMode;
use plimsoll_types::{Call, Type, Typmod, input};

use super::Editor;
use super::authority::{Claim, denied};
use super::database::no_database;
use crate::password::Verifier;

type Attribute = fn(&Role) -> bool;

/// For an option that only a role which has the attribute may give: its name, and its value.
fn guarded(option: &RoleOption<'_>) -> Option<(&'static str, Attribute, bool)> {
    Some(match *option {
        RoleOption::Superuser(on) => ("SUPERUSER", |it| it.superuser, on),
        RoleOption::CreateDb(on) => ("CREATEDB", |it| it.create_database, on),
        RoleOption::Replication(on) => ("REPLICATION", |it| it.replication, on),
        RoleOption::BypassRls(on) => ("BYPASSRLS", |it| it.bypass_policies, on),
        _ => return None,
    })
}

fn only_with(attribute: &str, verb: &str, what: &str) -> Error {
    denied(&format!("{verb} role"))
        .detail(format!("Only roles with the {attribute} attribute {what}."))
}

fn refuse_reserved(name: &str, detail: &str) -> Result<()> {
    if name.starts_with("pg_") {
        return Err(error!(RESERVED_NAME, "role name \"{name}\" is reserved").detail(detail));
    }
    Ok(())
}

const RESERVED: &str = "Role names starting with \"pg_\" are reserved.";
const FIXED: &str = "Cannot alter reserved roles.";

impl Editor<'_> {
    /// A role's present definition, locked against other changes.
    pub(super) fn role_to_change(self, oid: Oid) -> Result<Role> {
        self.lock_object(oids::PG_AUTHID, oid, LockMode::ShareUpdateExclusive)?;
        let role = self.objects.role(oid)?.map(Arc::unwrap_or_clone);
        role.ok_or_else(|| error!(UNDEFINED_OBJECT, "role {oid} was concurrently dropped"))
    }

    fn claim_role_name(self, name: &str) -> Result<()> {
        refuse_reserved(name, RESERVED)?;
        match self.objects.find_role(name)? {
            Some(_) => Err(error!(DUPLICATE_OBJECT, "role \"{name}\" already exists")),
            None => Ok(()),
        }
    }

    fn manages(self, role: &Role) -> Result<bool> {
        let backend = self.backend;
        Ok(backend.has_attribute(|it| it.create_role)?
            && backend.is_administrator(backend.role(), role.oid)?)
    }

    fn spare_superuser(self, role: &Role, verb: &str) -> Result<()> {
        if role.superuser && !self.backend.is_superuser()? {
            let what = format!("may {verb} roles with the SUPERUSER attribute");
            return Err(only_with("SUPERUSER", verb, &what));
        }
        Ok(())
    }

    fn require_manager(self, role: &Role, verb: &str) -> Result<()> {
        self.spare_superuser(role, verb)?;
        if self.manages(role)? {
            return Ok(());
        }
        let what = format!("and the ADMIN option on role \"{}\" may {verb} this role", role.name);
        Err(only_with("CREATEROLE", verb, &what))
    }

    pub(super) fn role_to_comment_on(self, name: &str) -> Result<Oid> {
        let role = self.role_to_change(self.role(ast::Role::Named(name))?)?;
        let lacks = match role.superuser {
            _ if self.backend.is_superuser()? => return Ok(role.oid),
            true => "the SUPERUSER attribute".into(),
            false if self.manages(&role)? => return Ok(role.oid),
            false if self.backend.has_attribute(|it| it.create_role)? => {
                format!("the ADMIN option on role \"{name}\"")
            }
            false => "the CREATEROLE attribute".into(),
        };
        Err(error!(INSUFFICIENT_PRIVILEGE, "permission denied")
            .detail(format!("The current user must have {lacks}.")))
    }

    /// What is stored for a password, which a client may have hashed already.
    fn verifier(self, password: &str) -> Result<Option<String>> {
        let digest = password.strip_prefix("md5").filter(|it| it.len() == 32);
        if digest.is_some_and(|it| it.bytes().all(|byte| byte.is_ascii_hexdigit())) {
            return Err(Error::unsupported("an MD5 password"));
        } else if password.is_empty() {
            let words = "empty string is not a valid password, clearing password";
            self.notice(error!(SUCCESSFUL_COMPLETION, "{words}"));
            return Ok(None);
        }
        // Normalising a character can make it this much longer.
        let _room = self.backend.account.charge(12 * password.len())?;
        let verifier = match Verifier::parse(password) {
            Some(_) if password.len() > Verifier::MAX_TEXT => {
                return Err(error!(PROGRAM_LIMIT_EXCEEDED, "encrypted password is too long")
                    .detail(format!(
                        "Encrypted passwords must be no longer than {} bytes.",
                        Verifier::MAX_TEXT
                    )));
            }
            Some(verifier) => verifier,
            None => {
                let iterations = self.backend.settings().get(setting::SCRAM_ITERATIONS) as u32;
                Verifier::new(password, iterations, &self.backend.waiter)?
            }
        };
        Ok(Some(verifier.to_string()))
    }

    fn apply_role_option(self, role: &mut Role, option: &RoleOption<'_>) -> Result<()> {
        match *option {
            RoleOption::Superuser(on) => role.superuser = on,
            RoleOption::CreateDb(on) => role.create_database = on,
            RoleOption::CreateRole(on) => role.create_role = on,
            RoleOption::Inherit(on) => role.inherit = on,
            RoleOption::Login(on) => role.login = on,
            RoleOption::Replication(on) => role.replication = on,
            RoleOption::BypassRls(on) => role.bypass_policies = on,
            RoleOption::ConnectionLimit(limit @ ..-1) => {
                return Err(error!(INVALID_PARAMETER_VALUE, "invalid connection limit: {limit}"));
            }
            RoleOption::ConnectionLimit(limit) => role.connection_limit = limit.try_into().ok(),
            RoleOption::Password(None) => role.password = None,
            RoleOption::Password(Some(text)) => role.password = self.verifier(text)?,
            RoleOption::ValidUntil(text) => {
                let call = Call::new(self.arena, self.backend);
                role.valid_until = Some(input(&call, Type::TIMESTAMPTZ, Typmod::NONE, text)?.int());
            }
            RoleOption::InRoles(_) | RoleOption::Members(_) | RoleOption::Admins(_) => {}
        }
        Ok(())
    }

    pub(super) fn create_role(self, create: &CreateRole<'_>) -> Result<()> {
        let backend = self.backend;
        if !backend.has_attribute(|it| it.create_role)? {
            return Err(only_with("CREATEROLE", "create", "may create roles"));
        }
        for (name, attribute, on) in create.options.iter().filter_map(guarded) {
            if on && !backend.has_attribute(attribute)? {
                let what = format!("may create roles with the {name} attribute");
                return Err(only_with(name, "create", &what));
            }
        }
        self.claim_role_name(create.name)?;
        let (oid, name) = (backend.access.next_oid()?, create.name.into());
        let mut role = Role { oid, name, login: create.user, ..Role::default() };
        create.options.iter().try_for_each(|it| self.apply_role_option(&mut role, it))?;
        self.objects.save(role)?;
        if !backend.is_superuser()? {
            // From the first role, so that its maker cannot give it up.
            let mut maker = self.role_to_change(backend.role())?;
            maker.memberships.push(Membership {
                oid: backend.access.next_oid()?,
                role: oid,
                grantor: oids::POSTGRES_ROLE,
                admin: true,
                inherit: false,
                set: false,
            });
            self.objects.save(maker)?;
        }
        create.options.iter().try_for_each(|option| match *option {
            RoleOption::InRoles(roles) => {
                roles.iter().try_for_each(|&it| self.enrol(self.role(it)?, oid, None))
            }
            RoleOption::Members(members) | RoleOption::Admins(members) => {
                let admin = matches!(option, RoleOption::Admins(_)).then_some(true);
                members.iter().try_for_each(|&it| self.enrol(oid, self.role(it)?, admin))
            }
            _ => Ok(()),
        })
    }

    fn role_to_alter(self, role: ast::Role<'_>) -> Result<Role> {
        if let ast::Role::Named(name) = role {
            refuse_reserved(name, FIXED)?;
        }
        self.role_to_change(self.role(role)?)
    }

    pub(super) fn alter_role(self, alter: &AlterRole<'_>) -> Result<()> {
        let (mut role, backend) = (self.role_to_alter(alter.role)?, self.backend);
        self.spare_superuser(&role, "alter")?;
        if alter.options.is_empty() && role.oid != backend.role() {
            self.require_manager(&role, "alter")?;
        }
        for option in alter.options {
            match option {
                RoleOption::Password(_) if role.oid == backend.role() || self.manages(&role)? => {}
                RoleOption::Password(_) => {
                    return Err(denied("alter role").detail(
                        "To change another role's password, the current user must have the \
                         CREATEROLE attribute and the ADMIN option on the role.",
                    ));
                }
                RoleOption::Superuser(false) if role.oid == oids::POSTGRES_ROLE => {
                    return Err(error!(FEATURE_NOT_SUPPORTED, "permission denied to alter role")
                        .detail("The bootstrap superuser must have the SUPERUSER attribute."));
                }
                RoleOption::Superuser(_) => {}
                _ => self.require_manager(&role, "alter")?,
            }
            if let Some((name, attribute, _)) = guarded(option)
                && !backend.has_attribute(attribute)?
            {
                return Err(only_with(name, "alter", &format!("may change the {name} attribute")));
            }
        }
        alter.options.iter().try_for_each(|it| self.apply_role_option(&mut role, it))?;
        self.objects.save(role)
    }

    /// ALTER ROLE ... SET and RESET.
    pub(super) fn configure_role(
        self,
        role: ast::Role<'_>,
        database: Option<&str>,
        change: SettingChange<'_>,
    ) -> Result<()> {
        let mut role = self.role_to_alter(role)?;
        if role.oid != self.backend.role() {
            self.require_manager(&role, "alter")?;
        }
        let place = database.map_or(Ok(Oid::NONE), |name| {
            let found = self.claiming(Claim::Nothing).open_database(name, LockMode::AccessShare)?;
            found.map(|it| it.oid).ok_or_else(|| no_database(name))
        })?;
        let mut settings = role.settings_in(place).to_vec();
        self.change_stored_setting(&mut settings, change)?;
        role.settings.retain(|it| it.0 != place);
        role.settings.extend((!settings.is_empty()).then_some((place, settings)));
        self.objects.save(role)
    }

    /// Changes what a role's or a database's sessions start with.
    pub(super) fn change_stored_setting(
        self,
        settings: &mut Vec<(String, String)>,
        change: SettingChange<'_>,
    ) -> Result<()> {
        let SettingChange::Set(set) = change else {
            for at in (0..settings.len()).rev() {
                if self.backend.may_set(&settings[at].0)? {
                    settings.remove(at);
                }
            }
            return Ok(());
        };
        let mut charge = Charge::new(&self.backend.account);
        let value = crate::statement::value_text(self.backend, set, &mut charge)?;
        let name = self.backend.check_setting(set.name, value.as_deref())?;
        match (settings.iter().position(|it| it.0 == name), value) {
            (Some(at), Some(value)) => settings[at].1 = value,
            (Some(at), None) => drop(settings.remove(at)),
            (None, value) => settings.extend(value.map(|value| (name, value))),
        }
        Ok(())
    }

    /// How the session uses a role, if it does.
    fn use_of_role(self, oid: Oid) -> Option<&'static str> {
        let uses = [(self.backend.role(), "current"), (self.backend.session_role(), "session")];
        uses.into_iter().find(|it| it.0 == oid).map(|it| it.1)
    }

    pub(super) fn rename_role(self, name: &str, to: &str) -> Result<()> {
        let role = self.role_to_change(self.role(ast::Role::Named(name))?)?;
        if let Some(usage) = self.use_of_role(role.oid) {
            let usage = if role.oid == self.backend.session_role() { "session" } else { usage };
            return Err(error!(FEATURE_NOT_SUPPORTED, "{usage} user cannot be renamed"));
        }
        refuse_reserved(name, RESERVED)?;
        self.claim_role_name(to)?;
        self.require_manager(&role, "rename")?;
        self.objects.save(Role { name: to.into(), ..role })
    }

    pub(super) fn drop_roles(self, drop: &DropObjects<'_>) -> Result<()> {
        if !self.backend.has_attribute(|it| it.create_role)? {
            let what = "and the ADMIN option on the target roles may drop roles";
            return Err(only_with("CREATEROLE", "drop", what));
        }
        let mut doomed = self.arena.vec();
        for name in drop.names.iter().map(|it| it.name) {
            let Some(role) = self.objects.find_role(name)? else {
                let absent = error!(UNDEFINED_OBJECT, "role \"{name}\" does not exist");
                self.skip_if(drop.if_exists, absent)?;
                continue;
            };
            if let Some(usage) = self.use_of_role(role.oid) {
                return Err(error!(OBJECT_IN_USE, "{usage} user cannot be dropped"));
            }
            self.require_manager(&role, "drop")?;
            if role.is_built_in() {
                return Err(error!(
                    DEPENDENT_OBJECTS_STILL_EXIST,
                    "cannot drop role {name} because it is required by the database system"
                ));
            }
            self.lock_object(oids::PG_AUTHID, role.oid, LockMode::AccessExclusive)?;
            doomed.push(role.oid)?;
        }
        // Memberships first: one of these roles may have granted another.
        self.edit_roles(&mut |role| {
            let count = role.memberships.len();
            role.memberships.retain(|it| !doomed.contains(&it.role) && !doomed.contains(&role.oid));
            role.memberships.len() < count
        })?;
        for &oid in doomed.iter() {
            self.check_nothing_depends_on(oid)?;
            self.objects.remove(oid)?;
        }
        Ok(())
    }

    /// Offers each role to `edit`, which says whether it changed it.
    pub(super) fn edit_roles(self, edit: &mut dyn FnMut(&mut Role) -> bool) -> Result<()> {
        for &oid in self.objects.roles()?.iter() {
            self.backend.waiter.poll()?;
            if self.objects.role(oid)?.is_some_and(|it| edit(&mut Arc::unwrap_or_clone(it))) {
                let mut role = self.role_to_change(oid)?;
                edit(&mut role);
                self.objects.save(role)?;
            }
        }
        Ok(())
    }
}
