//! Who started whom.

#[cfg_attr(target_os = "macos", path = "table/libproc.rs")]
#[cfg_attr(not(target_os = "macos"), path = "table/procfs.rs")]
mod source;

pub use rustix::process::Signal;
use rustix::process::{self, Pid};

pub use self::source::{all, entry};

#[derive(Debug, Clone, Copy)]
pub struct Entry {
    pub pid: u32,
    pub parent: u32,
    pub group: u32,
    pub session: u32,
}

/// These groups, and those that their members have started, as `timeout` and `set -m` do.
pub fn groups_under(roots: &[u32]) -> Vec<u32> {
    let (table, mut groups) = (all(), roots.to_vec());
    let mut next = 0;
    while let Some(&group) = groups.get(next) {
        for member in table.iter().filter(|it| it.group == group) {
            let leaders = table
                .iter()
                .filter(|it| it.parent == member.pid && it.pid == it.group);
            groups.extend(
                leaders
                    .map(|leader| leader.group)
                    .filter(|it| !groups.contains(it))
                    .collect::<Vec<_>>(),
            );
        }
        next += 1;
    }
    groups
}

pub fn signal_groups(groups: &[u32], signal: Signal) {
    groups
        .iter()
        .filter_map(|group| to_pid(*group))
        .for_each(|group| _ = process::kill_process_group(group, signal));
}

pub fn group_exists(group: u32) -> bool {
    to_pid(group).is_some_and(|group| process::test_kill_process_group(group).is_ok())
}

/// Never 1: to `kill`, group 1 means every process.
fn to_pid(number: u32) -> Option<Pid> {
    Pid::from_raw(i32::try_from(number).ok().filter(|number| *number > 1)?)
}

#[cfg(test)]
mod tests {
    #[test]
    fn this_process_is_listed_with_its_parent() {
        let own = super::all()
            .into_iter()
            .find(|it| it.pid == std::process::id());
        assert_eq!(
            own.map(|it| it.parent),
            Some(std::os::unix::process::parent_id())
        );
    }
}
