//! What Linux says of a server on this machine.
//!
//! An address does not show where a server is: a tunnel, a pooler and a container's published port
//! are all on loopback. Only finding the very process that serves us does.

use std::fs;
use std::path::Path;

use plimsoll_memory::container;

use crate::sample::Host;
use crate::words::{KB, parse_size};

type Read<'a> = &'a dyn Fn(&Path) -> Option<String>;

pub fn read(path: &Path) -> Option<String> {
    fs::read_to_string(path).ok()
}

fn of_process(read: Read<'_>, pid: u32, file: &str) -> Option<String> {
    read(Path::new(&format!("/proc/{pid}/{file}")))
}

fn field(text: &str, name: &str) -> Option<f64> {
    let value = text.lines().find_map(|line| line.strip_prefix(name))?;
    let unit = if value.ends_with("kB") { KB } else { 1.0 };
    Some(value.split_whitespace().next()?.parse::<f64>().ok()? * unit)
}

/// Whether our process `pid` is a PostgreSQL backend that started `age` seconds ago.
pub fn is_backend(read: Read<'_>, pid: u32, age: f64) -> bool {
    let our_age = || {
        let stat = of_process(read, pid, "stat")?;
        let (name, rest) = stat.rsplit_once(')')?;
        let ticks: f64 = rest.split_whitespace().nth(19)?.parse().ok()?;
        let started = ticks / rustix::param::clock_ticks_per_second() as f64;
        let uptime = field(&read(Path::new("/proc/uptime"))?, "")?;
        (name.ends_with("(postgres") || name.ends_with("(postmaster")).then_some(uptime - started)
    };
    our_age().is_some_and(|ours| (ours - age).abs() < 3.0 + age / 1000.0)
}

/// The plimsoll process that holds the other end of our connection.
pub fn find_plimsoll((ours, theirs): (u16, u16)) -> Option<u32> {
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(|path| read(Path::new(path)));
    let socket = tables.iter().flatten().flat_map(|table| table.lines()).find_map(|line| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let is_port = |index: usize, port| fields[index].ends_with(&format!(":{port:04X}"));
        let inode = fields.get(9)?;
        (is_port(1, theirs) && is_port(2, ours)).then(|| format!("socket:[{inode}]"))
    })?;
    let holds_it = |pid: &u32| {
        let files = || fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        of_process(&read, *pid, "comm").is_some_and(|name| name.starts_with("plimsoll"))
            && files()
                .any(|file| fs::read_link(file.path()).is_ok_and(|to| to == Path::new(&socket)))
    };
    let processes = fs::read_dir("/proc").ok()?.flatten();
    processes.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).find(holds_it)
}

/// A process's private memory, and its page tables.
pub fn usage(pid: u32) -> Option<(f64, f64)> {
    let status = of_process(&read, pid, "status")?;
    let swapped = field(&status, "VmSwap:").unwrap_or(0.0);
    Some((field(&status, "RssAnon:")? + swapped, field(&status, "VmPTE:")?))
}

/// The machine as the process `pid` has it, which may be in another container than we are.
pub fn describe(read: Read<'_>, pid: u32) -> Option<Host> {
    let memory = read(Path::new("/proc/meminfo"))?;
    let (ram, groups) = (field(&memory, "MemTotal:")?, of_process(read, pid, "cgroup"));
    let as_server = |path: &Path| match path == Path::new("/proc/self/cgroup") {
        true => groups.clone(),
        false => read(path),
    };
    let huge_page_size = field(&memory, "Hugepagesize:").unwrap_or(0.0);
    let huge_bytes = of_process(read, pid, "status").and_then(|text| field(&text, "HugetlbPages:"));
    Some(Host {
        ram,
        container_limit: container::find(&as_server, pid, ram as usize).map(|c| c.limit as f64),
        huge_page_size,
        huge_pages: field(&memory, "HugePages_Total:").unwrap_or(0.0),
        huge_allowance: groups
            .and_then(|groups| huge_allowance(read, &groups, huge_page_size, ram)),
        uses_huge_pages: huge_bytes > Some(0.0),
        dev_shm: of_process(read, pid, "mountinfo").and_then(|mounts| dev_shm(&mounts)),
    })
}

fn huge_allowance(read: Read<'_>, groups: &str, page: f64, ram: f64) -> Option<f64> {
    let page = crate::words::exact_size(page);
    let limits = groups.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (mount, file) = match controllers {
            "" => ("/sys/fs/cgroup", "max"),
            "hugetlb" => ("/sys/fs/cgroup/hugetlb", "limit_in_bytes"),
            _ => return None,
        };
        let levels = Path::new(group.trim_start_matches('/')).ancestors();
        let files =
            levels.map(|level| Path::new(mount).join(level).join(format!("hugetlb.{page}.{file}")));
        files.filter_map(|file| field(&read(&file)?, "")).reduce(f64::min)
    });
    limits.reduce(f64::min).filter(|&limit| limit < ram)
}

fn dev_shm(mounts: &str) -> Option<f64> {
    let mount = mounts.lines().rfind(|line| line.split(' ').nth(4) == Some("/dev/shm"))?;
    parse_size(mount.split([' ', ',']).find_map(|option| option.strip_prefix("size="))?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::words::{GB, MB};

    const MEMINFO: &str = "MemTotal: 16777216 kB\nHugePages_Total: 512\nHugepagesize: 2048 kB\n";

    fn files<'a>(files: &'a [(&str, &str)]) -> impl Fn(&Path) -> Option<String> + 'a {
        |path| files.iter().find(|file| Path::new(file.0) == path).map(|file| file.1.into())
    }

    fn host(groups: &str, file: &str, text: &str) -> Host {
        let ours = ("/proc/self/cgroup", "0::/elsewhere");
        let all = [("/proc/meminfo", MEMINFO), ("/proc/7/cgroup", groups), ours, (file, text)];
        describe(&files(&all), 7).unwrap()
    }

    #[test]
    fn a_container_has_its_limit_when_there_is_one_and_else_the_ram() {
        let v1 = ("4:memory:/pod\n0::/", "/sys/fs/cgroup/memory/pod/memory.limit_in_bytes");
        let v2 = ("0::/pod", "/sys/fs/cgroup/pod/memory.max");
        for (groups, file) in [v1, v2] {
            assert_eq!(host(groups, file, "1073741824\n").container_limit, Some(GB));
            for none in ["max\n", "9223372036854775808\n", "9223372036854771712\n"] {
                assert_eq!(host(groups, file, none).container_limit, None);
            }
            let missing = host(groups, "", "");
            assert_eq!((missing.container_limit, missing.ram), (None, 16.0 * GB));
        }
        let our_own = host("0::/pod", "/sys/fs/cgroup/elsewhere/memory.max", "1073741824");
        assert_eq!(our_own.container_limit, None);
    }

    #[test]
    fn the_allowance_of_huge_pages_and_the_size_of_dev_shm_are_the_servers() {
        let v1 = ("6:hugetlb:/pod", "/sys/fs/cgroup/hugetlb/pod/hugetlb.2MB.limit_in_bytes");
        for (groups, file) in [v1, ("0::/pod/db", "/sys/fs/cgroup/pod/hugetlb.2MB.max")] {
            assert_eq!(host(groups, file, "0\n").huge_allowance, Some(0.0));
            assert_eq!(host(groups, file, "max\n").huge_allowance, None);
        }
        let mounts = "1 0 0:1 / /dev/shm rw - tmpfs tmpfs rw,size=9000000k\n\
                      2 1 0:2 / /dev/shm rw,nosuid - tmpfs shm rw,size=65536k,inode64\n";
        assert_eq!(host("", "/proc/7/mountinfo", mounts).dev_shm, Some(64.0 * MB));
    }

    #[test]
    fn a_process_with_the_same_number_is_not_enough() {
        let ticks = 400 * rustix::param::clock_ticks_per_second();
        let is = |name: &str, age| {
            let stat = format!("7 ({name}) S{} {ticks} 0", " 0".repeat(18));
            is_backend(&files(&[("/proc/7/stat", &stat), ("/proc/uptime", "500.5 9.0")]), 7, age)
        };
        assert_eq!(
            [is("postgres", 100.0), is("postgres", 1.0), is("ssh", 100.0)],
            [true, false, false]
        );
    }
}
