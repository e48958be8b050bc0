//! The settings and caches that this crate keeps for one session.

use std::cell::{Cell, RefCell};

use plimsoll_base::{Error, Result};
use plimsoll_memory::Account;

use crate::datetime::parse::DateOrder;
use crate::datetime::zone::Zone;
use crate::datetime::{DateStyle, IntervalStyle};
use crate::errors::{clip, invalid_parameter};
use crate::regex::Regex;

/// One session's share of this crate's state. `Send`, but not `Sync`.
pub struct Locals {
    account: Account,
    pub(crate) zone: RefCell<Zone>,
    pub(crate) date_order: Cell<DateOrder>,
    pub(crate) date_style: Cell<DateStyle>,
    pub(crate) interval_style: Cell<IntervalStyle>,
    pub(crate) extra_float_digits: Cell<i32>,
    pub(crate) escape_bytea: Cell<bool>,
    /// The zone last named in an argument, which is usually the same for every row.
    last_zone: RefCell<Option<(String, Zone)>>,
    /// The most recently used first.
    pub(crate) regexes: RefCell<Vec<Regex>>,
    pub(crate) random: Cell<[u64; 2]>,
    pub(crate) last_uuid_tick: Cell<u64>,
    pub(crate) last_path: RefCell<Option<(String, std::sync::Arc<crate::jsonpath::Path>)>>,
    /// Set during a call under a collation whose only letters are ASCII's.
    pub(crate) ascii_letters: Cell<bool>,
    pub(crate) user_types: RefCell<crate::user::Recent>,
}

impl Locals {
    /// The settings that [`configure`](Self::configure) must be told of, in lower case.
    pub const SETTINGS: [&str; 5] =
        ["timezone", "datestyle", "intervalstyle", "extra_float_digits", "bytea_output"];

    /// With PostgreSQL's defaults, in UTC.
    pub fn new(account: &Account) -> Self {
        Self {
            account: account.clone(),
            zone: RefCell::new(Zone::Fixed(0)),
            date_order: Cell::new(DateOrder::Mdy),
            date_style: Cell::new(DateStyle::Iso),
            interval_style: Cell::new(IntervalStyle::Postgres),
            extra_float_digits: Cell::new(1),
            escape_bytea: Cell::new(false),
            last_zone: RefCell::new(None),
            regexes: RefCell::default(),
            random: Cell::default(),
            last_uuid_tick: Cell::default(),
            last_path: RefCell::default(),
            ascii_letters: Cell::new(false),
            user_types: RefCell::default(),
        }
    }

    #[inline]
    pub fn account(&self) -> &Account {
        &self.account
    }

    /// Adopts a value of one of [`SETTINGS`](Self::SETTINGS), and returns it as SHOW spells it.
    /// After an error nothing has changed.
    pub fn configure(&self, setting: &str, value: &str) -> Result<String> {
        let invalid = |name: &str| {
            invalid_parameter(format!(
                "invalid value for parameter \"{name}\": \"{}\"",
                clip(value)
            ))
        };
        let lower = clip(value).to_ascii_lowercase();
        match (setting, lower.as_str()) {
            ("timezone", _) => {
                let (zone, name) = Zone::from_setting(value).ok_or_else(|| invalid("TimeZone"))?;
                self.zone.replace(zone);
                return Ok(name);
            }
            ("datestyle", _) => return self.configure_dates(&lower, invalid("DateStyle")),
            ("intervalstyle", "postgres") => self.interval_style.set(IntervalStyle::Postgres),
            ("intervalstyle", "iso_8601") => self.interval_style.set(IntervalStyle::Iso),
            ("intervalstyle", "postgres_verbose") => {
                self.interval_style.set(IntervalStyle::Verbose)
            }
            ("intervalstyle", "sql_standard") => self.interval_style.set(IntervalStyle::Standard),
            ("intervalstyle", _) => return Err(invalid("IntervalStyle")),
            ("bytea_output", "hex" | "escape") => self.escape_bytea.set(lower == "escape"),
            ("extra_float_digits", _) => match value.parse() {
                Ok(digits @ -15..=3) => self.extra_float_digits.set(digits),
                _ => return Err(invalid(setting)),
            },
            _ => return Err(invalid(setting)),
        }
        Ok(lower)
    }

    fn configure_dates(&self, value: &str, invalid: Error) -> Result<String> {
        use DateStyle::{German, Iso, Postgres, Sql};
        let (mut style, mut order) = (None, None);
        for word in value.split(',').map(str::trim) {
            let mut set_style = |new| *style.get_or_insert(new) == new;
            let mut set_order = |new| *order.get_or_insert(new) == new;
            let agrees = match word {
                "iso" => set_style(Iso),
                "sql" => set_style(Sql),
                "postgres" => set_style(Postgres),
                "german" => set_style(German),
                "mdy" | "us" | "noneuro" | "noneuropean" => set_order(DateOrder::Mdy),
                "dmy" | "euro" | "european" => set_order(DateOrder::Dmy),
                "ymd" => set_order(DateOrder::Ymd),
                "default" => {
                    set_style(Iso);
                    set_order(DateOrder::Mdy);
                    true
                }
                _ => return Err(invalid.detail(format!("Unrecognized key word: \"{word}\"."))),
            };
            if !agrees {
                return Err(invalid.detail("Conflicting \"DateStyle\" specifications."));
            }
        }
        let order = order
            .or((style == Some(German)).then_some(DateOrder::Dmy))
            .unwrap_or(self.date_order.get());
        let style = style.unwrap_or(self.date_style.get());
        self.date_order.set(order);
        self.date_style.set(style);
        Ok(format!(
            "{}, {}",
            ["ISO", "SQL", "Postgres", "German"][style as usize],
            ["MDY", "DMY", "YMD"][order as usize]
        ))
    }

    pub(crate) fn zone_named(&self, name: &str) -> Result<Zone> {
        let mut last = self.last_zone.borrow_mut();
        match &*last {
            Some((known, zone)) if known == name => Ok(zone.clone()),
            _ => {
                let zone = Zone::from_argument(name)?;
                Ok(last.insert((name.to_owned(), zone)).1.clone())
            }
        }
    }
}
