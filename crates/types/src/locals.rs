//! The settings and caches that this crate keeps for one session.

use std::cell::{Cell, RefCell};

use plimsoll_base::{Error, Result};
use plimsoll_memory::Account;

use crate::datetime::parse::DateOrder;
use crate::datetime::zone::Zone;
use crate::errors::{clip, invalid_parameter};
use crate::regex::Regex;

/// One session's share of this crate's state. `Send`, but not `Sync`.
pub struct Locals {
    account: Account,
    pub(crate) zone: RefCell<Zone>,
    pub(crate) date_order: Cell<DateOrder>,
    pub(crate) iso_intervals: Cell<bool>,
    pub(crate) extra_float_digits: Cell<i32>,
    pub(crate) escape_bytea: Cell<bool>,
    /// The zone last named in an argument, which is usually the same for every row.
    last_zone: RefCell<Option<(String, Zone)>>,
    /// The most recently used first.
    pub(crate) regexes: RefCell<Vec<Regex>>,
    pub(crate) random: Cell<[u64; 2]>,
    pub(crate) last_uuid_tick: Cell<u64>,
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
            iso_intervals: Cell::new(false),
            extra_float_digits: Cell::new(1),
            escape_bytea: Cell::new(false),
            last_zone: RefCell::new(None),
            regexes: RefCell::default(),
            random: Cell::default(),
            last_uuid_tick: Cell::default(),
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
            ("intervalstyle", "postgres" | "iso_8601") => {
                self.iso_intervals.set(lower == "iso_8601")
            }
            ("intervalstyle", "postgres_verbose" | "sql_standard") => {
                return Err(Error::unsupported(format_args!("IntervalStyle {lower}")));
            }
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
        let mut chosen = None;
        for word in value.split(',').map(str::trim) {
            let order = match word {
                "iso" => continue,
                "sql" | "postgres" | "german" => {
                    return Err(Error::unsupported(format_args!("DateStyle {word}")));
                }
                "mdy" | "us" | "noneuro" | "noneuropean" | "default" => DateOrder::Mdy,
                "dmy" | "euro" | "european" => DateOrder::Dmy,
                "ymd" => DateOrder::Ymd,
                _ => return Err(invalid.detail(format!("Unrecognized key word: \"{word}\"."))),
            };
            if *chosen.get_or_insert(order) != order {
                return Err(invalid.detail("Conflicting \"DateStyle\" specifications."));
            }
        }
        self.date_order.set(chosen.unwrap_or(self.date_order.get()));
        Ok(format!("ISO, {}", ["MDY", "DMY", "YMD"][self.date_order.get() as usize]))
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
