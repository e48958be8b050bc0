//! Where and how to connect: libpq's URLs and keyword strings, its service files and `PG*`
//! variables, in that order of precedence.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use crate::{Error, Result};

/// The keywords that take effect, each with its variable.
const KEYWORDS: [(&str, &str); 22] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("service", "PGSERVICE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("gssencmode", "PGGSSENCMODE"),
    // These ask for a protection that we lack, so they are refused rather than passed over.
    ("sslcrl", "PGSSLCRL"),
    ("sslcrldir", "PGSSLCRLDIR"),
    ("require_auth", "PGREQUIREAUTH"),
];

/// Keywords that tune a long-lived application's connection, and mean nothing to ours.
const IMMATERIAL: &str = "client_encoding fallback_application_name keepalives keepalives_idle \
    keepalives_interval keepalives_count tcp_user_timeout sslcompression sslsni sslnegotiation \
    load_balance_hosts krbsrvname gsslib gssdelegation max_protocol_version";

const SOCKET_DIRECTORIES: [&str; 2] = ["/var/run/postgresql", "/tmp"];

type Pairs = Vec<(String, String)>;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum SslMode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint {
    /// The name that certificates and the password file know it by.
    pub host: String,
    /// A name, an address, or a socket's directory.
    pub address: String,
    pub port: u16,
}

#[derive(Clone)]
pub struct Target {
    pub endpoints: Vec<Endpoint>,
    pub user: String,
    pub database: String,
    pub ssl_mode: SslMode,
    pub timeout: Duration,
    values: BTreeMap<String, String>,
    home: Option<PathBuf>,
}

impl Target {
    pub fn new(text: &str, variable: &dyn Fn(&str) -> Option<String>) -> Result<Self> {
        let home = variable("HOME").map(PathBuf::from);
        let mut values: BTreeMap<_, _> = parse(text)?.into_iter().collect();
        values.retain(|_, value| !value.is_empty());
        if let Some(service) = values.get("service").cloned().or_else(|| variable("PGSERVICE")) {
            let own = variable("PGSERVICEFILE").map(PathBuf::from);
            let own = own.or_else(|| Some(home.as_ref()?.join(".pg_service.conf")));
            let system =
                variable("PGSYSCONFDIR").map(|dir| PathBuf::from(dir).join("pg_service.conf"));
            let mut files = own.into_iter().chain(system).flat_map(fs::read_to_string);
            let found = files.find_map(|file| section(&file, &service));
            for (key, value) in found.ok_or(format!("service \"{service}\" is not defined"))? {
                values.entry(key).or_insert(value);
            }
        }
        for (keyword, name) in KEYWORDS {
            if let Some(value) = variable(name).filter(|value| !value.is_empty()) {
                values.entry(keyword.to_owned()).or_insert(value);
            }
        }
        check(&values)?;

        let get = |key| values.get(key).map(String::as_str);
        let trusts_system = get("sslrootcert") == Some("system");
        let ssl_mode = match get("sslmode") {
            None | Some("verify-full") if trusts_system => SslMode::VerifyFull,
            _ if trusts_system => return Err("sslrootcert=system needs sslmode=verify-full".into()),
            Some("disable") => SslMode::Disable,
            Some("allow") => SslMode::Allow,
            None | Some("prefer") => SslMode::Prefer,
            Some("require") => SslMode::Require,
            Some("verify-ca") => SslMode::VerifyCa,
            Some("verify-full") => SslMode::VerifyFull,
            Some(other) => return Err(format!("invalid sslmode \"{other}\"").into()),
        };
        let timeout = match get("connect_timeout").map_or(Ok(10), str::parse::<i32>) {
            Ok(seconds @ 1..) => Duration::from_secs(seconds.unsigned_abs().into()),
            Ok(_) => Duration::from_secs(24 * 3600),
            Err(_) => return Err("connect_timeout must be a number of seconds".into()),
        };
        let user = get("user").map(str::to_owned).or_else(login_name).or_else(|| variable("USER"));
        let user = user.ok_or("no user name: put one in the URL, or set PGUSER")?;
        let database = get("dbname").unwrap_or(&user).to_owned();
        let endpoints = endpoints(get("host"), get("hostaddr"), get("port"))?;
        Ok(Self { endpoints, user, database, ssl_mode, timeout, values, home })
    }

    pub fn get(&self, keyword: &str) -> Option<&str> {
        self.values.get(keyword).map(String::as_str)
    }

    /// The file that `keyword` names, or else `default` in the home directory.
    pub fn file(&self, keyword: &str, default: &str) -> Option<PathBuf> {
        self.get(keyword).map(PathBuf::from).or_else(|| Some(self.home.as_ref()?.join(default)))
    }
}

fn check(values: &BTreeMap<String, String>) -> Result<()> {
    for (key, value) in values {
        let allowed = match key.as_str() {
            "sslcrl" | "sslcrldir" | "require_auth" => "",
            "gssencmode" => "disable prefer",
            "channel_binding" => "disable prefer require",
            "ssl_min_protocol_version" => "TLSv1 TLSv1.1 TLSv1.2 TLSv1.3",
            "target_session_attrs" => "any read-write read-only primary standby prefer-standby",
            _ if KEYWORDS.iter().any(|(keyword, _)| keyword == key) => continue,
            _ if IMMATERIAL.split(' ').any(|keyword| keyword == key) => continue,
            _ => return Err(format!("connection option \"{key}\" is not supported").into()),
        };
        if !allowed.split(' ').any(|choice| choice == value) {
            return Err(format!("connection option {key}={value} is not supported").into());
        }
    }
    Ok(())
}

fn login_name() -> Option<String> {
    let id = rustix::process::geteuid().as_raw().to_string();
    let users = fs::read_to_string("/etc/passwd").ok()?;
    let line = users.lines().find(|line| line.split(':').nth(2) == Some(&id))?;
    line.split(':').next().map(str::to_owned)
}

fn endpoints(
    hosts: Option<&str>,
    numeric: Option<&str>,
    ports: Option<&str>,
) -> Result<Vec<Endpoint>> {
    let [hosts, numeric, ports] =
        [hosts, numeric, ports].map(|list| list.unwrap_or("").split(',').collect::<Vec<_>>());
    let count = hosts.len().max(numeric.len());
    if ports.len() != 1 && ports.len() != count {
        return Err(format!("{} ports do not match {count} hosts", ports.len()).into());
    }
    let endpoint = |index: usize| {
        let port = match *ports.get(index).unwrap_or(&ports[0]) {
            "" => 5432,
            // It is not repeated: a password with an unescaped slash ends up here.
            port => {
                port.parse().map_err(|_| Error::from("the port is not a number below 65536"))?
            }
        };
        let [host, address] =
            [&hosts, &numeric].map(|list| list.get(index).copied().filter(|name| !name.is_empty()));
        let has_socket = |dir: &&str| fs::exists(format!("{dir}/.s.PGSQL.{port}")).unwrap_or(false);
        let default = || SOCKET_DIRECTORIES.into_iter().find(has_socket).unwrap_or("localhost");
        let address = address.or(host).unwrap_or_else(|| default());
        Ok(Endpoint { host: host.unwrap_or(address).into(), address: address.into(), port })
    };
    (0..count).map(endpoint).collect()
}

impl Endpoint {
    pub fn is_socket(&self) -> bool {
        self.address.starts_with('/')
    }

    /// The password file calls the default socket `localhost`.
    pub fn is_default_socket(&self) -> bool {
        SOCKET_DIRECTORIES.contains(&self.address.as_str())
    }

    pub fn label(&self) -> String {
        match self.host.contains(':') {
            true => format!("[{}]:{}", self.host, self.port),
            false => format!("{}:{}", self.host, self.port),
        }
    }
}

fn section(file: &str, name: &str) -> Option<Pairs> {
    let mut lines = file.lines().map(str::trim);
    lines.find(|line| *line == format!("[{name}]"))?;
    let body =
        lines.take_while(|line| !line.starts_with('[')).filter(|line| !line.starts_with('#'));
    Some(body.filter_map(|line| line.split_once('=')).map(|(k, v)| (k.into(), v.into())).collect())
}

fn parse(text: &str) -> Result<Pairs> {
    match text.strip_prefix("postgresql://").or_else(|| text.strip_prefix("postgres://")) {
        Some(rest) => parse_url(rest),
        None if text.split('=').next().is_some_and(|start| start.contains("://")) => {
            Err("a URL must start with postgresql:// or postgres://".into())
        }
        None if text.contains('=') => parse_keywords(text),
        None => Ok(vec![("dbname".into(), text.into())]),
    }
}

fn parse_url(mut rest: &str) -> Result<Pairs> {
    let mut pairs = Pairs::new();
    let mut put = |key: &str, value| decode(value).map(|value| pairs.push((key.into(), value)));
    let before_path = rest.split('/').next().unwrap_or(rest);
    if let Some((login, _)) = before_path.rsplit_once('@') {
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        put("user", user)?;
        put("password", password)?;
        rest = &rest[login.len() + 1..];
    }
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (places, database) = rest.split_once('/').unwrap_or((rest, ""));
    let (mut hosts, mut ports) = (Vec::new(), Vec::new());
    for place in places.split(',') {
        let (host, port) = match place.strip_prefix('[') {
            Some(inner) => inner.split_once(']').ok_or("an IPv6 address in the URL lacks its ]")?,
            None => place.split_once(':').unwrap_or((place, "")),
        };
        hosts.push(host);
        ports.push(port.trim_start_matches(':'));
    }
    let (hosts, ports) = (hosts.join(","), ports.join(","));
    put("host", &hosts)?;
    put("port", &ports)?;
    put("dbname", database)?;
    for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
        match parameter.split_once('=').ok_or("a parameter in the URL lacks its =")? {
            ("ssl", "true") => put("sslmode", "require")?,
            (key, value) => put(&decode(key)?, value)?,
        }
    }
    Ok(pairs)
}

fn decode(text: &str) -> Result<String> {
    let invalid = || Error::from("the URL has an invalid percent escape");
    let mut parts = text.split('%');
    let mut bytes = parts.next().unwrap_or("").as_bytes().to_vec();
    for part in parts {
        let (hex, rest) = part.split_at_checked(2).ok_or_else(invalid)?;
        bytes.push(u8::from_str_radix(hex, 16).ok().filter(|&byte| byte != 0).ok_or_else(invalid)?);
        bytes.extend(rest.bytes());
    }
    String::from_utf8(bytes).map_err(|_| invalid())
}

fn parse_keywords(text: &str) -> Result<Pairs> {
    let (mut pairs, mut rest) = (Pairs::new(), text.trim_start());
    while !rest.is_empty() {
        let (key, after) = rest.split_once('=').ok_or("a connection keyword lacks its =")?;
        let after = after.trim_start();
        let quoted = after.starts_with('\'');
        let (mut value, mut chars) = (String::new(), after[usize::from(quoted)..].chars());
        loop {
            match chars.next() {
                Some('\\') => value.extend(chars.next()),
                Some('\'') if quoted => break,
                None if quoted => return Err("a connection value lacks its closing quote".into()),
                Some(c) if quoted || !c.is_whitespace() => value.push(c),
                _ => break,
            }
        }
        pairs.push((key.trim().into(), value));
        rest = chars.as_str().trim_start();
    }
    Ok(pairs)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn target(text: &str, variables: &[(&str, &str)]) -> Result<Target> {
        Target::new(text, &|name| variables.iter().find(|v| v.0 == name).map(|v| v.1.to_owned()))
    }

    fn places(target: &Target) -> Vec<String> {
        target.endpoints.iter().map(Endpoint::label).collect()
    }

    #[test]
    fn urls_and_keywords_say_the_same() {
        for text in [
            "postgres://an%20n:p%40%2F'@one:1,[::1]:2/my%20db?sslmode=verify-ca",
            "postgresql:///x?host=one,::1&port=1,2&user=an%20n&password=p@/'\
             &dbname=my%20db&sslmode=verify-ca",
            r"host = one,::1 port=1,2 user='an n' password=p@/\' dbname='my db' sslmode=verify-ca",
        ] {
            let target = target(text, &[]).unwrap();
            assert_eq!(places(&target), ["one:1", "[::1]:2"], "{text}");
            assert_eq!((&*target.user, &*target.database), ("an n", "my db"));
            assert_eq!(
                (target.get("password"), target.ssl_mode),
                (Some("p@/'"), SslMode::VerifyCa)
            );
        }
        assert!(target("postgres://%2Frun%2Fpg/db", &[]).unwrap().endpoints[0].is_socket());
    }

    #[test]
    fn the_text_beats_the_service_which_beats_the_variables() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "[other]\nport=9\n[shop]\n#port=8\nhost=s\nuser=s\n[z]\nport=7").unwrap();
        let path = file.path().to_str().unwrap();
        let variables =
            [("PGSERVICEFILE", path), ("PGHOST", "v"), ("PGPORT", "6"), ("PGUSER", "v")];
        let found = target("postgres://t@/?service=shop", &variables).unwrap();
        assert_eq!(places(&found), ["s:6"]);
        assert_eq!((&*found.user, &*found.database), ("t", "t"));
    }

    #[test]
    fn bad_input_is_named_without_the_password() {
        for (text, complaint) in [
            ("mysql://u:secret@h/db", "postgresql://"),
            ("postgres://u:secret/x@h/db", "port"),
            ("postgres://u:secret%zz@h", "percent"),
            ("postgres://[::1/db", "]"),
            ("postgres://h?sslmode=sure", "sslmode"),
            ("postgres://h?colour=red", "colour"),
            ("host=h sslcrl=list", "sslcrl"),
            ("host=h gssencmode=require", "gssencmode"),
            ("host=h sslrootcert=system sslmode=require", "verify-full"),
            ("host=a,b port=1,2,3", "3 ports"),
            ("password='secret", "quote"),
        ] {
            let message = target(text, &[("PGUSER", "u")]).err().unwrap().to_string();
            assert!(
                message.contains(complaint) && !message.contains("secret"),
                "{text}: {message}"
            );
        }
    }
}
