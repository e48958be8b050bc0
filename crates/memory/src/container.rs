//! The memory limit of the control group that the process runs in, under cgroup v1 or v2.

use std::path::{Path, PathBuf};

const ROOT: &str = "/sys/fs/cgroup";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Container {
    pub limit: usize,
    /// Nothing else runs under that limit, except perhaps the container's first process.
    pub is_ours: bool,
}

/// The tightest limit below `machine` bytes on the process `pid`. `read` gives a file's text.
pub fn find(read: &dyn Fn(&Path) -> Option<String>, pid: u32, machine: usize) -> Option<Container> {
    let memberships = read(Path::new("/proc/self/cgroup"))?;
    let found = memberships.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (mount, file) = match controllers {
            "" => (PathBuf::from(ROOT), "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => {
                (Path::new(ROOT).join("memory"), "memory.limit_in_bytes")
            }
            _ => return None,
        };
        // In a container the mount may be the group itself, so every level is tried.
        let levels = Path::new(group.trim_start_matches('/')).ancestors();
        let limits = levels.map(|level| mount.join(level)).filter_map(|dir| {
            let limit: usize = read(&dir.join(file))?.trim().parse().ok()?;
            (limit < machine).then_some((limit, dir))
        });
        limits.min_by_key(|(limit, _)| *limit)
    });
    let (limit, dir) = found.min_by_key(|(limit, _)| *limit)?;
    // A group that only encloses ours lists none of the processes that share its limit.
    let members = read(&dir.join("cgroup.procs")).unwrap_or_default();
    let members = || members.lines().map(|member| member.parse::<u32>().ok());
    let is_ours = members().any(|member| member == Some(pid))
        && members().all(|member| member == Some(pid) || member == Some(1));
    Some(Container { limit, is_ours })
}

#[cfg(test)]
mod tests {
    use super::*;

    const GB: usize = 1 << 30;

    fn with(membership: &str, files: &[(&str, &str)]) -> Option<(usize, bool)> {
        let read = |path: &Path| match path.strip_prefix(ROOT) {
            Ok(rest) => {
                files.iter().find(|file| Path::new(file.0) == rest).map(|file| file.1.into())
            }
            Err(_) => Some(membership.to_owned()),
        };
        find(&read, 7, 16 * GB).map(|container| (container.limit, container.is_ours))
    }

    #[test]
    fn both_versions_give_their_limit_if_there_is_one() {
        let (v1, v2) = ("5:cpu:/x\n4:memory:/docker/abc\n0::/", "0::/");
        let v1_file = "memory/memory.limit_in_bytes";
        assert_eq!(with(v2, &[("memory.max", "1073741824\n")]), Some((GB, false)));
        assert_eq!(with(v1, &[(v1_file, "1073741824\n")]), Some((GB, false)));
        assert_eq!(with(v2, &[("memory.max", "max\n")]), None);
        assert_eq!(with(v1, &[(v1_file, "9223372036854771712\n")]), None);
        assert_eq!(with(v2, &[]), None);
    }

    #[test]
    fn the_tightest_level_counts_and_is_ours_only_without_company() {
        let group = |members| {
            let limits = [("a/b/memory.max", "1073741824"), ("a/memory.max", "2147483648")];
            with("0::/a/b", &[limits[0], limits[1], ("a/b/cgroup.procs", members)])
        };
        assert_eq!(group("1\n7\n"), Some((GB, true)));
        assert_eq!(group("7\n8\n"), Some((GB, false)));
        let enclosing = [("a/memory.max", "1073741824"), ("a/b/cgroup.procs", "7")];
        assert_eq!(with("0::/a/b", &enclosing), Some((GB, false)));
    }
}
