//! A server's settings, in the base units of `pg_settings`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::words::{exact_size, parse_size};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Setting {
    pub value: String,
    pub unit: String,
    pub needs_restart: bool,
    /// It was given on the command line, which beats ALTER SYSTEM.
    pub is_pinned: bool,
}

impl Setting {
    /// The bytes in its unit, if it is a size.
    fn scale(&self) -> Option<f64> {
        parse_size(&self.unit).or_else(|| parse_size(&format!("1{}", self.unit)))
    }

    /// As one would write it.
    pub fn shown(&self) -> String {
        match (self.value.parse::<f64>(), self.scale()) {
            (Ok(units), Some(scale)) if units > 0.0 => exact_size(units * scale),
            (Ok(_), None) => format!("{}{}", self.value, self.unit),
            _ => self.value.clone(),
        }
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings(pub BTreeMap<String, Setting>);

impl Settings {
    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn text(&self, name: &str) -> &str {
        self.0.get(name).map_or("", |setting| &setting.value)
    }

    pub fn shown(&self, name: &str) -> String {
        self.0.get(name).map(Setting::shown).unwrap_or_default()
    }

    /// In bytes if it is a size. Zero if there is no such setting.
    pub fn get(&self, name: &str) -> f64 {
        let scale = self.0.get(name).and_then(Setting::scale);
        self.text(name).parse().ok().filter(|n: &f64| n.is_finite()).unwrap_or(0.0)
            * scale.unwrap_or(1.0)
    }

    /// Takes bytes if it is a size, or -1.
    pub fn set(&mut self, name: &str, value: f64) {
        let value = match self.0.get(name).and_then(Setting::scale) {
            Some(scale) if value > 0.0 => (value / scale).ceil().min(i32::MAX.into()),
            _ => value,
        };
        self.set_text(name, &value.to_string());
    }

    pub fn set_text(&mut self, name: &str, value: &str) {
        if let Some(setting) = self.0.get_mut(name) {
            setting.value = value.to_owned();
        }
    }

    pub fn page(&self) -> f64 {
        self.get("block_size").max(1024.0)
    }

    /// What one hash table may hold.
    pub fn hash_mem(&self) -> f64 {
        self.get("work_mem") * self.get("hash_mem_multiplier").max(1.0)
    }

    /// The setting that autovacuum goes by.
    pub fn autovacuum_setting(&self) -> &'static str {
        if self.get("autovacuum_work_mem") > 0.0 {
            "autovacuum_work_mem"
        } else {
            "maintenance_work_mem"
        }
    }
}
