//! Roles, and their memberships in each other.

use plimsoll_base::Oid;
use serde::{Deserialize, Serialize};

use super::{Acl, Securable, oids};

/// The roles that every installation has, under PostgreSQL's ids.
pub mod roles {
    use plimsoll_base::Oid;

    /// Stands for every role, as a grantee.
    pub const PUBLIC: Oid = Oid::NONE;
    pub const MONITOR: Oid = Oid(3373);
    pub const READ_ALL_SETTINGS: Oid = Oid(3374);
    pub const READ_ALL_STATS: Oid = Oid(3375);
    pub const STAT_SCAN_TABLES: Oid = Oid(3377);
    pub const SIGNAL_BACKEND: Oid = Oid(4200);
    pub const CHECKPOINT: Oid = Oid(4544);
    /// Its one member is the owner of the session's database.
    pub const DATABASE_OWNER: Oid = Oid(6171);
    pub const READ_ALL_DATA: Oid = Oid(6181);
    pub const WRITE_ALL_DATA: Oid = Oid(6182);
    pub const MAINTAIN: Oid = Oid(6337);
    pub const SIGNAL_AUTOVACUUM_WORKER: Oid = Oid(6392);

    pub(crate) const NAMES: [(Oid, &str); 11] = [
        (MONITOR, "pg_monitor"),
        (READ_ALL_SETTINGS, "pg_read_all_settings"),
        (READ_ALL_STATS, "pg_read_all_stats"),
        (STAT_SCAN_TABLES, "pg_stat_scan_tables"),
        (SIGNAL_BACKEND, "pg_signal_backend"),
        (CHECKPOINT, "pg_checkpoint"),
        (DATABASE_OWNER, "pg_database_owner"),
        (READ_ALL_DATA, "pg_read_all_data"),
        (WRITE_ALL_DATA, "pg_write_all_data"),
        (MAINTAIN, "pg_maintain"),
        (SIGNAL_AUTOVACUUM_WORKER, "pg_signal_autovacuum_worker"),
    ];
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct Role {
    pub oid: Oid,
    pub name: String,
    pub superuser: bool,
    pub login: bool,
    /// Whether its new memberships inherit, unless they say.
    pub inherit: bool,
    pub create_role: bool,
    pub create_database: bool,
    pub replication: bool,
    /// There are no row policies, so it is only kept for dumps.
    pub bypass_policies: bool,
    pub connection_limit: Option<u32>,
    /// A SCRAM verifier, in PostgreSQL's form.
    pub password: Option<String>,
    /// When the password expires, as a `timestamptz`.
    pub valid_until: Option<i64>,
    /// The roles that it is a direct member of.
    pub memberships: Vec<Membership>,
    /// What its sessions start with in each database; under [`Oid::NONE`], in all. This and the
    /// next may name databases and schemas that are gone.
    pub settings: Vec<(Oid, Vec<(String, String)>)>,
    pub default_grants: Vec<DefaultGrants>,
}

/// One grant of a role. There is at most one from each grantor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Membership {
    pub oid: Oid,
    pub role: Oid,
    pub grantor: Oid,
    /// The member may grant the role to others.
    pub admin: bool,
    /// The member has the role's privileges.
    pub inherit: bool,
    /// The member may SET ROLE to it.
    pub set: bool,
}

/// What is granted on the objects of one kind as a role makes them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DefaultGrants {
    pub oid: Oid,
    pub database: Oid,
    /// [`Oid::NONE`] for the list that replaces the usual one. A schema's list adds to that.
    pub schema: Oid,
    pub kind: Securable,
    pub list: Acl,
}

impl Default for Role {
    fn default() -> Self {
        Self {
            oid: Oid::NONE,
            name: String::new(),
            superuser: false,
            login: false,
            inherit: true,
            create_role: false,
            create_database: false,
            replication: false,
            bypass_policies: false,
            connection_limit: None,
            password: None,
            valid_until: None,
            memberships: Vec::new(),
            settings: Vec::new(),
            default_grants: Vec::new(),
        }
    }
}

impl Role {
    /// The roles of a new directory.
    pub(crate) fn built_in() -> impl Iterator<Item = Self> {
        let first = Self {
            oid: oids::POSTGRES_ROLE,
            name: "postgres".into(),
            superuser: true,
            login: true,
            create_role: true,
            create_database: true,
            replication: true,
            bypass_policies: true,
            ..Self::default()
        };
        let others = roles::NAMES.into_iter().map(|(oid, name)| {
            let parts = [roles::READ_ALL_SETTINGS, roles::READ_ALL_STATS, roles::STAT_SCAN_TABLES];
            let parts = (10_308..).zip(parts).filter(|_| oid == roles::MONITOR);
            let memberships = parts.map(|(id, role)| Membership {
                oid: Oid(id),
                role,
                grantor: oids::POSTGRES_ROLE,
                admin: false,
                inherit: true,
                set: true,
            });
            Self { oid, name: name.into(), memberships: memberships.collect(), ..Self::default() }
        });
        std::iter::once(first).chain(others)
    }

    pub fn is_built_in(&self) -> bool {
        self.oid < Oid::FIRST_USER
    }

    pub fn settings_in(&self, database: Oid) -> &[(String, String)] {
        self.settings.iter().find(|it| it.0 == database).map_or(&[], |it| &it.1)
    }
}
