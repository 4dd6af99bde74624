//! The system's process table, which tells who started whom.

#[cfg_attr(target_os = "macos", path = "table/libproc.rs")]
#[cfg_attr(not(target_os = "macos"), path = "table/procfs.rs")]
mod source;

pub use rustix::process::Signal;
use rustix::process::{self, Pid};

pub use self::source::{all, entry};

/// One process.
#[derive(Debug, Clone, Copy)]
pub struct Entry {
    /// Its own id.
    pub pid: u32,
    /// Its parent's id.
    pub parent: u32,
    /// Its process group's id.
    pub group: u32,
    /// The id of its session, in the system's sense.
    pub session: u32,
}

/// Returns these groups, and those that their members have started, as `timeout` and `set -m` do.
pub fn groups_under(roots: &[u32]) -> Vec<u32> {
    let table = all();
    let mut groups = roots.to_vec();
    let mut next = 0;
    while let Some(&group) = groups.get(next) {
        for member in table.iter().filter(|entry| entry.group == group) {
            for child in table.iter().filter(|entry| entry.parent == member.pid) {
                let leads_group = child.pid == child.group;
                if leads_group && !groups.contains(&child.group) {
                    groups.push(child.group);
                }
            }
        }
        next += 1;
    }
    groups
}

/// Sends a signal to each of these groups that still exists.
pub fn signal_groups(groups: &[u32], signal: Signal) {
    for group in groups.iter().copied().filter_map(to_pid) {
        _ = process::kill_process_group(group, signal);
    }
}

/// Whether any process is left in a group.
pub fn group_exists(group: u32) -> bool {
    to_pid(group).is_some_and(|group| process::test_kill_process_group(group).is_ok())
}

/// Converts an id, but never 1, because to `kill` group 1 means every process.
fn to_pid(number: u32) -> Option<Pid> {
    Pid::from_raw(i32::try_from(number).ok().filter(|number| *number > 1)?)
}

#[cfg(test)]
mod tests {
    #[test]
    fn this_process_is_listed_with_its_parent() {
        let own = super::all()
            .into_iter()
            .find(|entry| entry.pid == std::process::id());
        assert_eq!(
            own.map(|entry| entry.parent),
            Some(std::os::unix::process::parent_id())
        );
    }
}
