//! What a process uses, as Linux tells it.

use std::fs::{read_dir, read_to_string};

/// A line of `/proc/<pid>/status`, such as `VmHWM`, in MiB.
pub fn memory(pid: u32, key: &str) -> f64 {
    mebibytes(&format!("/proc/{pid}/status"), key)
}

/// Its own pages, and its part of those that it shares.
pub fn proportional_memory(pid: u32) -> f64 {
    mebibytes(&format!("/proc/{pid}/smaps_rollup"), "Pss")
}

/// Of the threads that it has now.
pub fn cpu_seconds(pid: u32) -> f64 {
    let threads = read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let nanoseconds = |text: String| text.split(' ').next()?.parse::<f64>().ok();
    threads
        .filter_map(|it| nanoseconds(read_to_string(it.path().join("schedstat")).ok()?))
        .sum::<f64>()
        / 1e9
}

fn mebibytes(file: &str, key: &str) -> f64 {
    let value = |line: &str| {
        line.strip_prefix(key)?
            .strip_prefix(':')?
            .split_whitespace()
            .next()?
            .parse::<f64>()
            .ok()
    };
    read_to_string(file)
        .unwrap_or_default()
        .lines()
        .find_map(value)
        .unwrap_or_default()
        / 1024.0
}
