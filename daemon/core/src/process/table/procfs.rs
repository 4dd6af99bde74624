//! The process table in Linux's `/proc`.

use super::Entry;

/// Looks a process up.
pub fn entry(pid: u32) -> Option<Entry> {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let mut numbers = stat
        .rsplit_once(')')?
        .1
        .split_whitespace()
        .skip(1)
        .map(|field| field.parse().ok());
    Some(Entry {
        pid,
        parent: numbers.next()??,
        group: numbers.next()??,
        session: numbers.next()??,
    })
}

/// Lists every process.
pub fn all() -> Vec<Entry> {
    let names = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    names
        .filter_map(|name| entry(name.file_name().to_str()?.parse().ok()?))
        .collect()
}
