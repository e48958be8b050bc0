//! Transactions and settings.

use plimsoll_base::Result;

use super::{Parser, invalid, unimplemented};
use crate::ast::{
    Discard, IsolationLevel, OptionValue, Set, SetValue, SettingChange, Statement, Transaction,
    TransactionModes,
};

impl<'a> Parser<'a> {
    pub(super) fn transaction(&mut self) -> Result<Transaction<'a>> {
        self.refuse_any("", &["commit prepared", "rollback prepared"])?;
        let keyword = self.advance().key;
        match keyword {
            "savepoint" => return self.ident_text().map(Transaction::Savepoint),
            "release" => return self.savepoint_name().map(Transaction::Release),
            "start" => self.expect("transaction")?,
            _ => _ = self.eat("work") || self.eat("transaction"),
        }
        if matches!(keyword, "begin" | "start") {
            let modes =
                if self.token.ends_statement() { Default::default() } else { self.modes()? };
            return Ok(Transaction::Begin { modes, start: keyword == "start" });
        }
        if keyword == "rollback" && self.eat("to") {
            return self.savepoint_name().map(Transaction::RollbackTo);
        }
        let chains = [("chain", true), ("no chain", false)];
        let chain = self.after_clause("and", |p| p.one_of(&chains))? == Some(true);
        Ok(match keyword {
            "commit" | "end" => Transaction::Commit { chain },
            _ => Transaction::Rollback { chain },
        })
    }

    fn savepoint_name(&mut self) -> Result<&'a str> {
        if !self.peek().ends_statement() {
            self.eat("savepoint");
        }
        self.ident_text()
    }

    /// One or more modes, with or without commas, to the end of the statement.
    fn modes(&mut self) -> Result<TransactionModes> {
        let mut modes = TransactionModes::default();
        loop {
            if self.clause("isolation level")? {
                modes.isolation = Some(self.isolation_level()?);
            } else if self.eat("read") {
                modes.read_only = Some(self.one_of(&[("only", true), ("write", false)])?);
            } else {
                let choices = [("deferrable", true), ("not deferrable", false)];
                modes.deferrable = Some(self.one_of(&choices)?);
            }
            if !self.eat(",") && self.token.ends_statement() {
                return Ok(modes);
            }
        }
    }

    fn isolation_level(&mut self) -> Result<IsolationLevel> {
        let choices = if self.eat("read") {
            [
                ("committed", IsolationLevel::ReadCommitted),
                ("uncommitted", IsolationLevel::ReadUncommitted),
            ]
        } else {
            [
                ("repeatable read", IsolationLevel::RepeatableRead),
                ("serializable", IsolationLevel::Serializable),
            ]
        };
        self.one_of(&choices)
    }

    /// Whether the current word is the name of a setting, whatever else it could be.
    fn at_plain_setting(&self) -> bool {
        matches!(self.peek().key, "to" | "=" | "." | "from")
    }

    pub(super) fn set(&mut self) -> Result<Statement<'a>> {
        self.advance();
        let mut local = false;
        if !self.at_plain_setting() {
            if self.eat("constraints") {
                let names = if self.eat("all") { &[] } else { self.list(Self::name)? };
                let deferred = self.one_of(&[("deferred", true), ("immediate", false)])?;
                return Ok(Statement::SetConstraints { names, deferred });
            }
            local = self.eat("local");
            if !local && !matches!(self.peek().key, "authorization" | "characteristics") {
                self.eat("session");
            }
        }
        if !self.at_plain_setting() {
            if self.eat_phrase("transaction snapshot") {
                return self.string().map(Statement::SetTransactionSnapshot);
            }
            let session = self.eat_phrase("session characteristics");
            if session || self.at("transaction") {
                self.expect(if session { "as transaction" } else { "transaction" })?;
                return Ok(Statement::SetTransaction { modes: self.modes()?, session, local });
            }
        }
        self.setting(local).map(Statement::Set)
    }

    /// A setting and its new value, after SET.
    fn setting(&mut self, local: bool) -> Result<&'a Set<'a>> {
        let special = if self.at_plain_setting() { None } else { self.special_setting()? };
        let (name, value) = match special {
            Some((name, Some(value))) => (name, SetValue::List(self.slice(&[value])?)),
            Some((name, None)) => (name, SetValue::Default),
            None => (self.setting_name()?, self.setting_value()?),
        };
        self.alloc(Set { name, value, local })
    }

    fn setting_name(&mut self) -> Result<&'a str> {
        let first = self.ident_text()?;
        if !self.at(".") {
            return Ok(first);
        }
        let rest = self.repeat(|p| p.after_clause(".", Self::ident_text))?;
        self.concat(&[first, self.concat(rest, ".")?], ".")
    }

    fn setting_value(&mut self) -> Result<SetValue<'a>> {
        if self.clause("from current")? {
            return Ok(SetValue::Current);
        }
        self.one_of(&[("to", ()), ("=", ())])?;
        if self.eat("default") {
            return Ok(SetValue::Default);
        }
        self.list(Self::option_value).map(SetValue::List)
    }

    /// A form with no TO: the setting's name, and its value unless that is the default.
    fn special_setting(&mut self) -> Result<Option<(&'a str, Option<OptionValue<'a>>)>> {
        let Some(name) = self.maybe_one_of(&[
            ("time zone", "timezone"),
            ("schema", "search_path"),
            ("names", "client_encoding"),
            ("role", "role"),
            ("session authorization", "session_authorization"),
            ("xml option", "xmloption"),
            ("catalog", "catalog"),
        ])?
        else {
            return Ok(None);
        };
        let text = match name {
            "timezone" => return Ok(Some((name, self.time_zone()?))),
            "catalog" => {
                return Err(unimplemented("current database cannot be changed", self.pos()));
            }
            "xmloption" => Some(self.one_of(&[("document", "DOCUMENT"), ("content", "CONTENT")])?),
            "client_encoding" if self.token.ends_statement() => None,
            "client_encoding" | "session_authorization" if self.eat("default") => None,
            "search_path" | "client_encoding" => Some(self.string()?),
            _ => Some(self.word_or_string()?),
        };
        Ok(Some((name, text.map(OptionValue::Text))))
    }

    fn time_zone(&mut self) -> Result<Option<OptionValue<'a>>> {
        if self.eat("default") || self.eat("local") {
            return Ok(None);
        }
        if self.eat("interval") {
            self.precision()?;
            let (offset, pos) = (self.string()?, self.pos());
            if !self.eat_phrase("hour to minute") && !self.eat("hour") && self.token.is_name() {
                return Err(invalid("time zone interval must be HOUR or HOUR TO MINUTE", pos));
            }
            return Ok(Some(OptionValue::Text(self.concat(&["INTERVAL '", offset, "'"], "")?)));
        }
        if self.token.class.is_some() && !self.token.is_identifier() {
            return Err(self.unexpected());
        }
        self.option_value().map(Some)
    }

    /// The keyword RESET or SHOW, and the setting that follows it; `None` for ALL.
    pub(super) fn setting_or_all(&mut self) -> Result<Option<&'a str>> {
        self.advance();
        let phrases = [
            ("all", None),
            ("time zone", Some("timezone")),
            ("transaction isolation level", Some("transaction_isolation")),
            ("session authorization", Some("session_authorization")),
        ];
        match phrases.into_iter().find(|(phrase, _)| self.eat_phrase(phrase)) {
            Some((_, name)) => Ok(name),
            None => self.setting_name().map(Some),
        }
    }

    /// SET or RESET, as part of an ALTER statement.
    pub(super) fn setting_change(&mut self) -> Result<SettingChange<'a>> {
        if !self.at("reset") {
            self.expect("set")?;
            return self.setting(false).map(SettingChange::Set);
        }
        let Some(name) = self.setting_or_all()? else { return Ok(SettingChange::ResetAll) };
        self.alloc(Set { name, value: SetValue::Default, local: false }).map(SettingChange::Set)
    }

    pub(super) fn alter_system(&mut self) -> Result<Statement<'a>> {
        self.expect("alter system")?;
        self.setting_change().map(Statement::AlterSystem)
    }

    pub(super) fn discard(&mut self) -> Result<Statement<'a>> {
        self.advance();
        self.one_of(&[
            ("all", Discard::All),
            ("plans", Discard::Plans),
            ("sequences", Discard::Sequences),
            ("temp", Discard::Temp),
            ("temporary", Discard::Temp),
        ])
        .map(Statement::Discard)
    }
}
