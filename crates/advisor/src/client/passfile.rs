//! The password: from the connection's options, or else from `.pgpass`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::target::{Endpoint, Target};
use crate::Result;

pub fn password(target: &Target, endpoint: &Endpoint) -> Result<String> {
    if let Some(password) = target.get("password") {
        return Ok(password.to_owned());
    }
    let missing = "a password is needed: put it in the URL, PGPASSWORD or ~/.pgpass";
    let path = target.file("passfile", ".pgpass").ok_or(missing)?;
    if fs::metadata(&path).map_err(|_| missing)?.permissions().mode() & 0o077 != 0 {
        let path = path.display();
        return Err(format!("{path} is ignored because others can read it: chmod 600 it").into());
    }
    let text = fs::read(&path).map_err(|error| format!("{}: {error}", path.display()))?;
    let (text, port) = (String::from_utf8_lossy(&text), endpoint.port.to_string());
    let under = |host| find(&text, [host, &port, &target.database, &target.user]);
    let as_localhost = || under("localhost").filter(|_| endpoint.is_default_socket());
    Ok(as_localhost().or_else(|| under(&endpoint.host)).ok_or(missing)?)
}

fn find(file: &str, wanted: [&str; 4]) -> Option<String> {
    file.lines().filter(|line| !line.starts_with('#')).find_map(|mut line| {
        for wanted in wanted {
            let is_any = line.starts_with("*:");
            (field(&mut line) == wanted || is_any).then_some(())?;
        }
        Some(field(&mut line)).filter(|password| !password.is_empty())
    })
}

fn field(line: &mut &str) -> String {
    let (mut value, mut chars) = (String::new(), line.chars());
    while let Some(c) = chars.next().filter(|&c| c != ':') {
        value.push(if c == '\\' { chars.next().unwrap_or(c) } else { c });
    }
    *line = chars.as_str();
    value
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_matching_line_counts() {
        let file =
            "#h:1:d:u:no\nh:2:*:*:no\n\\*:1:d:u:no\n\\:\\:1:*:d:u:a\\:b\\\\\n*:*:*:u:any\r\n";
        assert_eq!(find(file, ["::1", "1", "d", "u"]).unwrap(), "a:b\\");
        assert_eq!(find(file, ["h", "1", "d", "u"]).unwrap(), "any");
        assert_eq!(find(file, ["h", "1", "d", "v"]), None);
    }
}
