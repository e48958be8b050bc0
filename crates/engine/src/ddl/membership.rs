//! GRANT and REVOKE of roles.

use plimsoll_base::{Error, Oid, Result};
use plimsoll_catalog::{Membership, oids, roles};
use plimsoll_memory::ChargedVec;
use plimsoll_syntax::ast::{self, GrantRole};
use plimsoll_txn::lock::LockMode;

use super::Editor;
use super::authority::denied;
use crate::roles::Link;

/// The options that a statement mentions.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Options {
    admin: Option<bool>,
    inherit: Option<bool>,
    set: Option<bool>,
}

impl Options {
    fn read(grant: &GrantRole<'_>) -> Result<Self> {
        let mut options = Self::default();
        for option in grant.options {
            *match option.name {
                "admin" => &mut options.admin,
                "inherit" => &mut options.inherit,
                "set" => &mut options.set,
                name => {
                    return Err(
                        error!(SYNTAX_ERROR, "unrecognized role option \"{name}\"").at(option.pos)
                    );
                }
            } = Some(option.boolean()?);
        }
        Ok(options)
    }

    fn over(self, old: Membership) -> Membership {
        Membership {
            admin: self.admin.unwrap_or(old.admin),
            inherit: self.inherit.unwrap_or(old.inherit),
            set: self.set.unwrap_or(old.set),
            ..old
        }
    }
}

/// A membership's role, member and grantor.
type Parties = [Oid; 3];

pub(super) fn dependent_privileges() -> Error {
    error!(DEPENDENT_OBJECTS_STILL_EXIST, "dependent privileges exist")
        .hint("Use CASCADE to revoke them too.")
}

impl Editor<'_> {
    pub(super) fn grant_roles(self, grant: &GrantRole<'_>) -> Result<()> {
        let options = Options::read(grant)?;
        let named = grant.granted_by.map(|it| self.role(it)).transpose()?;
        for granted in grant.roles {
            if !granted.columns.is_empty() {
                let message = "column names cannot be included in GRANT/REVOKE ROLE";
                return Err(error!(INVALID_GRANT_OPERATION, "{message}"));
            }
            let role = self.role(ast::Role::Named(granted.name.unwrap_or_default()))?;
            let grantor = self.grantor_of_role(role, named, grant.revoke)?;
            for &member in grant.members {
                let parties = [role, self.role(member)?, grantor];
                match grant.revoke {
                    true => self.revoke_role(parties, options, grant.cascade)?,
                    false => self.grant_role(parties, options)?,
                }
            }
        }
        Ok(())
    }

    /// What the clauses of CREATE ROLE grant.
    pub(super) fn enrol(self, role: Oid, member: Oid, admin: Option<bool>) -> Result<()> {
        let grantor = self.grantor_of_role(role, None, false)?;
        self.grant_role([role, member, grantor], Options { admin, ..Options::default() })
    }

    /// Who is recorded as granting `role`, if the current role may. Locks its list of members.
    fn grantor_of_role(self, role: Oid, named: Option<Oid>, revoke: bool) -> Result<Oid> {
        let (backend, verb) = (self.backend, if revoke { "revoke" } else { "grant" });
        let name = backend.name_of_role(role)?;
        let refusal = |who: String| Err(denied(&format!("{verb} role \"{name}\"")).detail(who));
        let own = match backend.is_superuser()? {
            _ if role == roles::DATABASE_OWNER && !revoke => {
                return Err(error!(
                    FEATURE_NOT_SUPPORTED,
                    "role \"{name}\" cannot have explicit members"
                ));
            }
            true => oids::POSTGRES_ROLE,
            false if backend.standing_of(role)?.superuser => {
                return refusal(format!(
                    "Only roles with the SUPERUSER attribute may {verb} roles with the SUPERUSER attribute."
                ));
            }
            false => match backend.administrator(backend.role(), role, Link::Inherit)? {
                Some(administrator) => administrator,
                None => {
                    return refusal(format!(
                        "Only roles with the ADMIN option on role \"{name}\" may {verb} this role."
                    ));
                }
            },
        };
        self.lock_object(oids::PG_AUTHID, role, LockMode::ShareUpdateExclusive)?;
        let Some(grantor) = named else { return self.hold_role(own).map(|()| own) };
        let by = backend.name_of_role(grantor)?;
        let action = if revoke { "revoke privileges granted by" } else { "grant privileges as" };
        let detail = if !backend.acts_as(grantor)? {
            format!("Only roles with privileges of role \"{by}\" may {action} this role.")
        } else if revoke
            || grantor == oids::POSTGRES_ROLE
            || backend.administrator(grantor, role, Link::Inherit)? == Some(grantor)
        {
            return Ok(grantor);
        } else {
            format!("The grantor must have the ADMIN option on role \"{name}\".")
        };
        Err(denied(&format!("{action} role \"{by}\"")).detail(detail))
    }

    fn describe_membership(self, parties: Parties, state: &str) -> Result<String> {
        let [role, member, grantor] = parties.map(|it| self.backend.name_of_role(it));
        Ok(format!(
            "role \"{}\" has {state} been granted membership in role \"{}\" by role \"{}\"",
            member?, role?, grantor?
        ))
    }

    /// Every grant of `role`, with its member.
    fn members_of(self, role: Oid) -> Result<ChargedVec<(Oid, Membership)>> {
        let mut members = ChargedVec::new(&self.backend.account);
        for &oid in self.objects.roles()?.iter() {
            self.backend.waiter.poll()?;
            let Some(member) = self.objects.role(oid)? else { continue };
            let mut grants = member.memberships.iter().filter(|it| it.role == role);
            grants.try_for_each(|&it| members.push((oid, it)))?;
        }
        Ok(members)
    }

    /// Whether `grantor` has the admin option by a chain of grants that does not pass `member`.
    fn administers_without(self, [role, member, grantor]: Parties) -> Result<bool> {
        let (grants, mut sound) = (self.members_of(role)?, ChargedVec::new(&self.backend.account));
        sound.push(oids::POSTGRES_ROLE)?;
        let mut next = 0;
        while let Some(&giver) = sound.get(next) {
            self.backend.waiter.poll()?;
            next += 1;
            for &(holder, it) in grants.iter().filter(|it| it.1.grantor == giver && it.0 != member)
            {
                if it.admin && !sound.contains(&holder) {
                    sound.push(holder)?;
                }
            }
        }
        Ok(member != oids::POSTGRES_ROLE && sound.contains(&grantor))
    }

    fn grant_role(self, parties: Parties, options: Options) -> Result<()> {
        let [role, oid, grantor] = parties;
        let mut member = self.role_to_change(oid)?;
        let name = &member.name;
        if oid == roles::DATABASE_OWNER {
            return Err(error!(
                FEATURE_NOT_SUPPORTED,
                "role \"{name}\" cannot be a member of any role"
            ));
        } else if self.backend.reach(role, Link::Any)?.contains(&oid) {
            let role = self.backend.name_of_role(role)?;
            return Err(error!(
                INVALID_GRANT_OPERATION,
                "role \"{role}\" is a member of role \"{name}\""
            ));
        } else if options.admin == Some(true)
            && grantor != oids::POSTGRES_ROLE
            && !self.administers_without(parties)?
        {
            let message = "ADMIN option cannot be granted back to your own grantor";
            return Err(error!(INVALID_GRANT_OPERATION, "{message}"));
        }
        match member.memberships.iter_mut().find(|it| (it.role, it.grantor) == (role, grantor)) {
            Some(old) if options.over(*old) == *old => {
                let words = self.describe_membership(parties, "already")?;
                self.notice(error!(SUCCESSFUL_COMPLETION, "{words}"));
                return Ok(());
            }
            Some(old) => *old = options.over(*old),
            None => {
                let (oid, inherit) = (self.backend.access.next_oid()?, member.inherit);
                let usual = Membership { oid, role, grantor, admin: false, inherit, set: true };
                member.memberships.push(options.over(usual));
            }
        }
        self.objects.save(member)
    }

    /// Takes away the options that are named, or with none, the membership.
    fn revoke_role(self, parties: Parties, options: Options, cascade: bool) -> Result<()> {
        self.backend.account.check_stack()?;
        let [role, oid, grantor] = parties;
        let mut member = self.role_to_change(oid)?;
        let list = &mut member.memberships;
        let Some(at) = list.iter().position(|it| (it.role, it.grantor) == (role, grantor)) else {
            self.warn(error!(WARNING, "{}", self.describe_membership(parties, "not")?));
            return Ok(());
        };
        let was_admin = list[at].admin;
        match options == Options::default() {
            true => _ = list.remove(at),
            false => list[at] = options.over(list[at]),
        }
        let is_demoted = was_admin && !list.iter().any(|it| it.role == role && it.admin);
        self.objects.save(member)?;
        if !is_demoted || oid == oids::POSTGRES_ROLE {
            return Ok(());
        }
        while let Some(&(next, _)) = self.members_of(role)?.iter().find(|it| it.1.grantor == oid) {
            if !cascade {
                return Err(dependent_privileges());
            }
            self.revoke_role([role, next, oid], Options::default(), true)?;
        }
        Ok(())
    }
}
