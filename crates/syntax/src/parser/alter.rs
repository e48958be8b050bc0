//! ALTER, for everything but roles and the system.

use plimsoll_base::Result;

use super::Parser;
use crate::ast::{
    AlterAction, AlterTable, ColumnChange, Ddl, EnumChange, Name, ObjectKind, Rename, RenamePart,
    ReplicaIdentity, SequenceOption,
};

const UNSUPPORTED_ACTIONS: &[&str] = &[
    "attach partition",
    "detach partition",
    "set access method",
    "enable row level security",
    "force row level security",
    "enable trigger",
    "disable trigger",
    "enable rule",
    "disable rule",
    "enable always",
    "enable replica",
    "inherit",
    "no inherit",
    "of",
    "not of",
    "options",
    "depends on extension",
    "no depends on extension",
];

const PLAIN_ACTIONS: &[(&str, AlterAction<'_>)] = &[
    ("set without cluster", AlterAction::ClusterOn(None)),
    ("enable trigger all", AlterAction::AllTriggers(true)),
    ("disable trigger all", AlterAction::AllTriggers(false)),
    ("enable trigger user", AlterAction::Nothing),
    ("disable trigger user", AlterAction::Nothing),
    ("disable row level security", AlterAction::Nothing),
    ("no force row level security", AlterAction::Nothing),
    ("set access method default", AlterAction::Nothing),
    ("set without oids", AlterAction::Nothing),
];

impl<'a> Parser<'a> {
    pub(super) fn alter(&mut self) -> Result<Ddl<'a>> {
        self.advance();
        if self.clause("default privileges")? {
            return self.default_privileges();
        }
        self.refuse_any("ALTER ", &["extension", "group"])?;
        let kind = self.object_kind("ALTER ")?;
        if kind == ObjectKind::Role {
            return self.alter_role();
        }
        self.refuse("all in tablespace", "ALTER ... ALL IN TABLESPACE")?;
        let is_relation = !matches!(
            kind,
            ObjectKind::Schema | ObjectKind::Database | ObjectKind::Type | ObjectKind::Domain
        );
        let if_exists = is_relation && self.if_exists();
        let name =
            if kind == ObjectKind::Table { self.relation()? } else { self.object_name(kind)? };
        if kind == ObjectKind::Domain
            && let Some(change) = self.domain_change()?
        {
            return Ok(Ddl::AlterDomain { name, change });
        }
        if kind == ObjectKind::Type {
            self.refuse_any(
                "ALTER TYPE ... ",
                &["add attribute", "drop", "alter", "rename attribute", "set ("],
            )?;
            if self.at("add") || self.at_phrase("rename value") {
                return Ok(Ddl::AlterEnum { name, change: self.enum_change()? });
            }
        }
        if self.eat("rename") {
            return self.rename(kind, name, if_exists, is_relation);
        }
        let in_schema = !matches!(kind, ObjectKind::Schema | ObjectKind::Database);
        if in_schema && self.eat_phrase("set schema") {
            return Ok(Ddl::SetSchema { kind, name, if_exists, schema: self.ident_text()? });
        }
        match kind {
            ObjectKind::Sequence if !matches!(self.token.key, "owner" | "set") => {
                Ok(Ddl::AlterSequence { name, if_exists, options: self.some_sequence_options()? })
            }
            _ if is_relation => {
                let actions = self.list(|p| p.alter_action(kind))?;
                Ok(Ddl::AlterTable(AlterTable { kind, name, if_exists, actions }))
            }
            ObjectKind::Database if !self.at_phrase("owner to") => self.alter_database(name.name),
            _ => {
                self.expect("owner to")?;
                Ok(Ddl::AlterOwner { kind, name, owner: self.role()? })
            }
        }
    }

    pub(super) fn some_sequence_options(&mut self) -> Result<&'a [SequenceOption<'a>]> {
        match self.distinct_options(Self::sequence_option)? {
            [] => Err(self.unexpected()),
            options => Ok(options),
        }
    }

    fn rename(
        &mut self,
        kind: ObjectKind,
        name: Name<'a>,
        if_exists: bool,
        has_parts: bool,
    ) -> Result<Ddl<'a>> {
        let part = if !has_parts || self.at("to") {
            RenamePart::Itself
        } else if self.eat("constraint") {
            RenamePart::Constraint(self.ident_text()?)
        } else {
            self.eat("column");
            RenamePart::Column(self.ident_text()?)
        };
        self.expect("to")?;
        Ok(Ddl::Rename(Rename { kind, name, if_exists, part, to: self.ident_text()? }))
    }

    fn alter_database(&mut self, name: &'a str) -> Result<Ddl<'a>> {
        self.refuse_any("ALTER DATABASE ... ", &["set tablespace", "refresh collation version"])?;
        if self.at("set") || self.at("reset") {
            let change = self.setting_change()?;
            return Ok(Ddl::AlterSetting { role: None, database: Some(name), change });
        }
        Ok(Ddl::AlterDatabase { name, options: self.database_options()? })
    }

    fn enum_change(&mut self) -> Result<EnumChange<'a>> {
        if self.clause("rename value")? {
            let from = self.string()?;
            self.expect("to")?;
            return Ok(EnumChange::Rename { from, to: self.string()? });
        }
        self.expect("add value")?;
        let (if_not_exists, label) = (self.clause("if not exists")?, self.string()?);
        let before = self.maybe_one_of(&[("before", true), ("after", false)])?;
        let neighbour = before.map(|_| self.string()).transpose()?;
        Ok(EnumChange::Add { label, if_not_exists, neighbour, before: before == Some(true) })
    }

    fn alter_action(&mut self, kind: ObjectKind) -> Result<AlterAction<'a>> {
        if let Some(&(_, action)) = PLAIN_ACTIONS.iter().find(|it| self.eat_phrase(it.0)) {
            return Ok(action);
        } else if self.at_phrase("set tablespace") {
            return self.tablespace("set tablespace").map(|()| AlterAction::Nothing);
        } else if self.clause("cluster on")? {
            return Ok(AlterAction::ClusterOn(Some(self.ident_text()?)));
        }
        self.refuse_any(&format!("ALTER {} ... ", kind.keyword()), UNSUPPORTED_ACTIONS)?;
        let verb = self.token;
        self.advance();
        Ok(match verb.key {
            "add" if self.at_table_constraint() => {
                AlterAction::AddConstraint(self.table_constraint()?)
            }
            "add" => {
                self.eat("column");
                let if_not_exists = self.if_not_exists()?;
                AlterAction::AddColumn { column: self.column_def()?, if_not_exists }
            }
            "drop" if self.eat("constraint") => {
                let (if_exists, name) = (self.if_exists(), self.ident_text()?);
                AlterAction::DropConstraint { name, if_exists, cascade: self.cascade() }
            }
            "drop" => {
                self.eat("column");
                let (if_exists, name) = (self.if_exists(), self.ident()?);
                AlterAction::DropColumn { name, if_exists, cascade: self.cascade() }
            }
            "alter" if self.eat("constraint") => {
                let name = self.ident_text()?;
                self.refuse_any(
                    "ALTER CONSTRAINT ... ",
                    &["inherit", "no inherit", "enforced", "not valid"],
                )?;
                let attributes = self.attributes()?;
                let (deferrable, initially_deferred) =
                    (attributes.deferrable(), attributes.initially_deferred());
                AlterAction::AlterConstraint { name, deferrable, initially_deferred }
            }
            "alter" => {
                self.eat("column");
                if self.token.kind.is_number() {
                    return Err(self.unsupported("altering a column by its number"));
                }
                AlterAction::AlterColumn { name: self.ident()?, change: self.column_change()? }
            }
            "validate" => {
                self.expect("constraint")?;
                AlterAction::ValidateConstraint(self.ident_text()?)
            }
            "set" if self.at("(") => AlterAction::SetOptions(self.storage_options()?),
            "set" => AlterAction::SetLogged(self.one_of(&[("logged", true), ("unlogged", false)])?),
            "reset" => AlterAction::ResetOptions(self.storage_options()?),
            "owner" => {
                self.expect("to")?;
                AlterAction::Owner(self.role()?)
            }
            "replica" => AlterAction::ReplicaIdentity(self.replica_identity()?),
            _ => return Err(self.error_at(verb)),
        })
    }

    fn replica_identity(&mut self) -> Result<ReplicaIdentity<'a>> {
        self.expect("identity")?;
        if self.clause("using index")? {
            return self.ident_text().map(ReplicaIdentity::Index);
        }
        self.one_of(&[
            ("default", ReplicaIdentity::Default),
            ("full", ReplicaIdentity::Full),
            ("nothing", ReplicaIdentity::Nothing),
        ])
    }

    fn column_change(&mut self) -> Result<ColumnChange<'a>> {
        self.refuse_any("ALTER COLUMN ... ", &["options"])?;
        if matches!(self.token.key, "set" | "reset") && self.peek().key == "(" {
            return Err(self.unsupported("setting options of a column"));
        }
        Ok(if self.eat("type") || self.eat_phrase("set data type") {
            let type_name = self.type_name()?;
            ColumnChange::Type {
                type_name: self.alloc(type_name)?,
                collation: self.after_clause("collate", Self::boxed_name)?,
                using: self.after_clause("using", Self::boxed_expr)?,
            }
        } else if self.eat("drop") {
            self.dropped_property()?
        } else if self.eat("add") {
            let always = self.generated_always()?;
            ColumnChange::AddIdentity(self.identity(always)?)
        } else if self.eat_phrase("set default") {
            ColumnChange::Default(Some(self.boxed_expr()?))
        } else if self.eat_phrase("set not") {
            self.one_of(&[("null", ColumnChange::NotNull(true))])?
        } else if self.eat_phrase("set expression") {
            self.expect("as")?;
            ColumnChange::SetExpression(self.parens(Self::boxed_expr)?)
        } else if self.eat_phrase("set statistics") {
            ColumnChange::Statistics(if self.eat("default") { -1 } else { self.signed()? })
        } else if self.eat_phrase("set storage") {
            ColumnChange::Storage(if self.eat("default") { "default" } else { self.ident_text()? })
        } else if self.eat_phrase("set compression") {
            ColumnChange::Compression(if self.eat("default") {
                "default"
            } else {
                self.ident_text()?
            })
        } else {
            match self.distinct_options(Self::identity_option)? {
                [] => return Err(self.unexpected()),
                options => ColumnChange::SetIdentity(options),
            }
        })
    }

    fn dropped_property(&mut self) -> Result<ColumnChange<'a>> {
        if self.eat("identity") {
            Ok(ColumnChange::DropIdentity { if_exists: self.clause("if exists")? })
        } else if self.eat("expression") {
            Ok(ColumnChange::DropExpression { if_exists: self.clause("if exists")? })
        } else {
            self.one_of(&[
                ("default", ColumnChange::Default(None)),
                ("not null", ColumnChange::NotNull(false)),
            ])
        }
    }

    fn identity_option(&mut self) -> Result<Option<SequenceOption<'a>>> {
        if !self.at("restart") && !self.eat("set") {
            return Ok(None);
        }
        if self.at("generated") {
            return Ok(Some(SequenceOption::Generated(self.generated_always()?)));
        }
        self.sequence_option()?.map(Some).ok_or_else(|| self.unexpected())
    }
}
