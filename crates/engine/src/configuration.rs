//! A session's settings, and putting each change into effect.

use std::cell::{Cell, Ref, RefCell};

use plimsoll_base::settings::{Change, Scope, Settings, Value, setting, split_names};
use plimsoll_base::{Error, Result, SqlState};
use plimsoll_memory::{Account, Charge};
use plimsoll_txn::{Isolation, Mode};
use plimsoll_types::Locals;

use crate::Backend;
use crate::server_settings::ServerSettings;

pub(crate) struct Configuration {
    settings: RefCell<Settings>,
    charge: RefCell<Charge>,
    /// How many of the server's reloads have been followed.
    reloads: Cell<u64>,
    /// One was followed in this transaction, so the next may have other defaults.
    reloaded: Cell<bool>,
    /// The mode that the settings give the current transaction, or the next.
    mode: Cell<Mode>,
    /// What the types crate was last told of each of its settings.
    formats: RefCell<Vec<Value>>,
}

fn mode_of(settings: &Settings) -> Mode {
    Mode {
        isolation: match settings.get(setting::TRANSACTION_ISOLATION) {
            "serializable" => Isolation::Serializable,
            "repeatable read" => Isolation::RepeatableRead,
            _ => Isolation::ReadCommitted,
        },
        read_only: settings.get(setting::TRANSACTION_READ_ONLY),
        deferrable: settings.get(setting::TRANSACTION_DEFERRABLE),
    }
}

impl Configuration {
    pub fn new(server: &ServerSettings, account: &Account) -> Self {
        let reloads = Cell::new(server.reloads());
        let settings = server.current().values.clone();
        Self {
            mode: Cell::new(mode_of(&settings)),
            settings: RefCell::new(settings),
            charge: RefCell::new(Charge::new(account)),
            reloads,
            reloaded: Cell::new(false),
            formats: RefCell::default(),
        }
    }

    #[inline]
    pub fn take_reloaded(&self) -> bool {
        self.reloaded.take()
    }

    #[inline]
    pub fn mode(&self) -> Mode {
        self.mode.get()
    }
}

/// The name by which the types crate knows a setting, if it is one of its own.
fn format_setting(name: &str) -> Option<&'static str> {
    Locals::SETTINGS.into_iter().find(|known| known.eq_ignore_ascii_case(name))
}

/// Lets the types crate refuse, or respell, a value of one of its settings. It also adopts it.
pub(crate) fn check_with_types(locals: &Locals, change: &mut Change) -> Result<()> {
    if let Some(name) = format_setting(change.definition.name) {
        let spelling = locals.configure(name, &change.value.plain())?;
        if let Value::Text(text) = &mut change.value {
            *text = spelling.into();
        }
    }
    Ok(())
}

/// Reads the start-up option `options`: `-c name=value` and `--name=value`, with `\` to escape.
fn command_line_settings(line: &str) -> Result<Vec<(String, String)>> {
    let mut words = vec![String::new()];
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        let last = words.len() - 1;
        match character {
            '\\' => words[last].extend(characters.next()),
            _ if character.is_ascii_whitespace() => words.push(String::new()),
            _ => words[last].push(character),
        }
    }
    let mut words = words.iter().map(String::as_str).filter(|word| !word.is_empty());
    let mut settings = Vec::new();
    while let Some(word) = words.next() {
        let assignment = match word.split_at_checked(2) {
            Some(("-c", "")) => words.next(),
            Some(("-c" | "--", rest)) => Some(rest),
            _ => None,
        };
        let (name, value) = assignment.and_then(|text| text.split_once('=')).ok_or_else(|| {
            let message = format!("invalid command-line argument for server process: {word}");
            Error::new(SqlState::SYNTAX_ERROR, message)
        })?;
        settings.push((name.replace('-', "_"), value.to_owned()));
    }
    Ok(settings)
}

impl Backend {
    #[inline]
    pub fn settings(&self) -> Ref<'_, Settings> {
        self.configuration.settings.borrow()
    }

    /// The schemas that `search_path` names, whether or not they exist.
    pub fn search_path(&self) -> Result<Vec<String>> {
        let mut names = split_names(self.settings().get(setting::SEARCH_PATH)).unwrap_or_default();
        for name in names.iter_mut().filter(|name| *name == "$user") {
            name.clone_from(&self.standing()?.name);
        }
        Ok(names)
    }

    pub fn start_with_settings(&self, given: &[(String, String)]) -> Result<()> {
        let (lines, plain): (Vec<_>, Vec<_>) =
            given.iter().partition(|(name, _)| name == "options");
        for (_, line) in lines {
            for (name, value) in command_line_settings(line)? {
                self.set(&name, Some(&value), Scope::Client)?;
            }
        }
        for (name, value) in plain {
            self.set(name, Some(value), Scope::Client)?;
        }
        self.change_settings(Settings::begin_transaction);
        self.charge_settings()
    }

    /// Changes a setting, or with `None` resets it.
    pub fn set(&self, name: &str, text: Option<&str>, scope: Scope) -> Result<()> {
        self.check_is_own_session(name)?;
        if crate::roles::is_identity(name) {
            return self.set_identity(name, text, scope);
        }
        self.check_may_set(name)?;
        self.assign(name, text, scope)
    }

    /// The same, whatever the session's role.
    pub fn assign(&self, name: &str, text: Option<&str>, scope: Scope) -> Result<()> {
        let copies = 2 * (name.len() + text.map_or(0, str::len));
        let _room = self.account.charge(copies + self.settings().growth())?;
        let mut change = self.configuration.settings.borrow_mut().prepare(name, text, scope)?;
        if scope != Scope::Client {
            self.check_transaction_mode(&change)?;
        }
        check_with_types(&self.locals, &mut change)?;
        let depth = self.savepoint_depth();
        self.change_settings(|settings| settings.apply(change, depth));
        self.charge_settings()
    }

    /// Fails unless a session could be given this value. Returns the setting's proper name.
    pub fn check_setting(&self, name: &str, text: Option<&str>) -> Result<String> {
        // Whether it may be taken on is known only at the log-in.
        if name.eq_ignore_ascii_case("role") {
            return Ok("role".into());
        }
        self.check_may_set(name)?;
        let _room = self.account.charge(2 * (name.len() + text.map_or(0, str::len)))?;
        let mut settings = self.configuration.settings.borrow_mut();
        let mut change = settings.prepare(name, text, Scope::Session)?;
        check_with_types(&self.locals, &mut change)?;
        Ok(settings
            .definition(name)
            .filter(|_| !name.contains('.'))
            .map_or_else(|| name.to_lowercase(), |it| it.name.into()))
    }

    /// Takes up the server's settings, if they have been reloaded.
    #[inline]
    pub fn follow_reloads(&self) {
        let server = &self.shared.settings;
        if self.configuration.reloads.get() != server.reloads() {
            self.configuration.reloads.set(server.reloads());
            self.change_settings(|settings| {
                settings.inherit(&server.current().values);
                if self.transaction.is_open() {
                    self.configuration.reloaded.set(true);
                } else {
                    settings.begin_transaction();
                }
            });
        }
    }

    pub fn reset_all_settings(&self) -> Result<()> {
        let _room = self.account.charge(self.settings().growth())?;
        let depth = self.savepoint_depth();
        self.change_settings(|settings| settings.reset_all(depth));
        self.charge_settings()
    }

    /// A transaction's mode is fixed by its first snapshot.
    fn check_transaction_mode(&self, change: &Change) -> Result<()> {
        let (nested, started) = (self.savepoint_depth() > 0, self.txn().has_snapshot());
        let new_level = change.is(setting::TRANSACTION_ISOLATION)
            && change.value.plain() != self.settings().get(setting::TRANSACTION_ISOLATION);
        let to_writable = change.is(setting::TRANSACTION_READ_ONLY)
            && change.value == Value::Bool(false)
            && self.configuration.mode().read_only;
        let deferrable = change.is(setting::TRANSACTION_DEFERRABLE);
        let message = if new_level && started {
            "SET TRANSACTION ISOLATION LEVEL must be called before any query"
        } else if new_level && nested {
            "SET TRANSACTION ISOLATION LEVEL must not be called in a subtransaction"
        } else if to_writable && nested {
            "cannot set transaction read-write mode inside a read-only transaction"
        } else if to_writable && started {
            "transaction read-write mode must be set before any query"
        } else if deferrable && nested {
            "SET TRANSACTION [NOT] DEFERRABLE cannot be called within a subtransaction"
        } else if deferrable && started {
            "SET TRANSACTION [NOT] DEFERRABLE must be called before any query"
        } else {
            return Ok(());
        };
        Err(Error::new(SqlState::ACTIVE_SQL_TRANSACTION, message))
    }

    pub fn charge_settings(&self) -> Result<()> {
        self.configuration.charge.borrow_mut().resize(self.settings().bytes())
    }

    /// Makes a change, and tells everyone who keeps a copy of a setting.
    pub fn change_settings(&self, change: impl FnOnce(&mut Settings)) {
        change(&mut self.configuration.settings.borrow_mut());
        let settings = self.settings();

        let charge = &mut *self.configuration.charge.borrow_mut();
        charge.shrink(charge.bytes().saturating_sub(settings.bytes()));

        let mode = mode_of(&settings);
        if self.configuration.mode.replace(mode) != mode && self.transaction.is_open() {
            self.txn().set_mode(mode);
        }
        let deadlock_timeout = settings.get(setting::DEADLOCK_TIMEOUT).unwrap_or_default();
        self.txn().locks().set_timeouts(deadlock_timeout, settings.get(setting::LOCK_TIMEOUT));
        self.account.set_wait_timeout(settings.get(setting::MEMORY_WAIT_TIMEOUT));
        let file_size = |key| u64::try_from(settings.get::<i64>(key)).ok().map(|size| size * 1024);
        let [limit, logged] = [setting::TEMP_FILE_LIMIT, setting::LOG_TEMP_FILES].map(file_size);
        self.access.spill_space().configure(limit, logged);
        self.activity.set_application_name(settings.get(setting::APPLICATION_NAME));
        self.plans.borrow_mut().follow(&settings, self.roles.follow(&settings));

        let formats = &mut *self.configuration.formats.borrow_mut();
        let own =
            settings.all().filter_map(|s| Some((format_setting(s.definition.name)?, s.value)));
        for (index, (name, value)) in own.enumerate() {
            match formats.get_mut(index) {
                Some(known) if known == value => continue,
                Some(known) => *known = value.clone(),
                None => formats.push(value.clone()),
            }
            if let Err(error) = self.locals.configure(name, &value.plain()) {
                self.notice(error.into_notice(plimsoll_base::Severity::Warning));
            }
        }
    }
}
