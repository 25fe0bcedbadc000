//! The memory budget: how it is written, and what it is by default.

use std::fs;
use std::path::{Path, PathBuf};

/// Workers run on the same machine, and need most of its memory.
const DEFAULT_SHARE: usize = 4;

/// Where the machine does not say how much it has.
const ASSUMED_MEMORY: usize = 8 << 30;

/// A number and a unit, such as `256MiB`, `1.5GB` or `4096B`.
pub fn parse_size(text: &str) -> Result<usize, String> {
    let invalid = || "write a size over zero with its unit, such as 256MiB or 2GB".to_owned();
    let is_unit = |c: char| c.is_ascii_alphabetic();
    let (number, unit) = text
        .trim()
        .split_at(text.trim().find(is_unit).ok_or_else(invalid)?);
    let unit = unit.to_ascii_lowercase();
    let (prefix, base) = match unit.strip_suffix("ib").or(unit.strip_suffix('i')) {
        Some(prefix) if !prefix.is_empty() => (prefix, 1024f64),
        _ => (unit.strip_suffix('b').unwrap_or(&unit), 1000f64),
    };
    let power = ["", "k", "m", "g", "t"].iter().position(|p| *p == prefix);
    let number: f64 = number.trim().parse().map_err(|_| invalid())?;
    let bytes = number * base.powi(power.ok_or_else(invalid)? as i32);
    (bytes >= 1.0).then_some(bytes as usize).ok_or_else(invalid)
}

pub fn default_budget() -> usize {
    let limits = container_limits().chain(machine_memory());
    limits.min().unwrap_or(ASSUMED_MEMORY) / DEFAULT_SHARE
}

fn machine_memory() -> Option<usize> {
    let report = fs::read_to_string("/proc/meminfo").ok()?;
    let total = report
        .lines()
        .find_map(|line| line.strip_prefix("MemTotal:"))?;
    Some(total.trim_end_matches("kB").trim().parse::<usize>().ok()? * 1024)
}

/// Those of this process's control group and of the groups above it, in either version.
fn container_limits() -> impl Iterator<Item = usize> {
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limit = |file| fs::read_to_string(file).ok()?.trim().parse().ok();
    limit_files(&groups).into_iter().filter_map(limit)
}

/// A container may see its own group as the root, under a path that does not exist there.
fn limit_files(groups: &str) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for line in groups.lines() {
        let (mount, file, own) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", own] => ("/sys/fs/cgroup", "memory.max", own),
            [_, controllers, own] if controllers.split(',').any(|name| name == "memory") => {
                ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", own)
            }
            _ => continue,
        };
        let upward = Path::new(own.trim_start_matches('/')).ancestors();
        files.extend(upward.map(|group| Path::new(mount).join(group).join(file)));
    }
    files
}

/// On many Linux systems `/tmp` is itself in memory, and `/var/tmp` is not.
pub fn default_spill_dir() -> PathBuf {
    let on_disk = Path::new("/var/tmp");
    match std::env::var_os("TMPDIR").is_none() && on_disk.is_dir() {
        true => on_disk.to_owned(),
        false => std::env::temp_dir(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn binary_and_decimal_units_differ() {
        let sizes = ["256MiB", "256Mi", "1.5 GB", "2k", " 7b "].map(parse_size);
        let expected = [256 << 20, 256 << 20, 1_500_000_000, 2000, 7];
        assert_eq!(sizes, expected.map(Ok));
    }

    #[test]
    fn the_limit_of_each_group_above_is_read_in_both_versions() {
        let expected = [
            "/sys/fs/cgroup/memory/outer/inner/memory.limit_in_bytes",
            "/sys/fs/cgroup/memory/outer/memory.limit_in_bytes",
            "/sys/fs/cgroup/memory/memory.limit_in_bytes",
            "/sys/fs/cgroup/slice/memory.max",
            "/sys/fs/cgroup/memory.max",
        ];
        let files = limit_files("5:cpu:/other\n4:memory:/outer/inner\n0::/slice\n");
        assert_eq!(files, expected.map(PathBuf::from));
    }

    #[test]
    fn anything_else_is_refused() {
        for text in [
            "",
            "MiB",
            "512",
            "0B",
            "-1GB",
            "5iB",
            "5 parsecs",
            "1e3",
            "NaN",
        ] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
