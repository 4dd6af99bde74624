//! Landlock limits writing; seccomp takes away sockets, which Landlock covers only in part.

use std::collections::BTreeMap;
use std::error::Error;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;

use landlock::{
    ABI, AccessFs, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreatedAttr,
};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};
use tokio::process::Command;

const SINKS: [&str; 5] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
];
/// On x86-64, each call has a second number with this bit set.
const X32: i64 = 0x4000_0000;

/// A Landlock ruleset and a seccomp filter, ready to be entered.
pub struct Rules {
    files: OwnedFd,
    calls: BpfProgram,
}

impl Rules {
    /// Builds the rules, and tries them once.
    pub fn new(writable: &[&Path]) -> Result<Self, Box<dyn Error>> {
        let rules = Self {
            files: file_rules(writable)?,
            calls: call_filter()?,
        };
        // Both bind only the calling thread, so one that ends at once can show that the kernel
        // takes them.
        let trial = std::thread::scope(|scope| scope.spawn(|| rules.enter()).join());
        trial.map_err(|_| "the trial panicked")??;
        Ok(rules)
    }

    /// Has a command enter the rules between `fork` and `exec`.
    #[allow(unsafe_code)]
    pub fn impose_on(self: Arc<Self>, command: &mut Command) {
        // SAFETY: `enter` makes three system calls, and neither allocates nor locks.
        unsafe { command.pre_exec(move || self.enter()) };
    }

    #[allow(unsafe_code)]
    fn enter(&self) -> io::Result<()> {
        // This also sets `no_new_privs`, which Landlock requires.
        seccompiler::apply_filter(&self.calls).map_err(|_| io::Error::last_os_error())?;
        // SAFETY: the call takes a descriptor, which is open, and flags. It is passed no memory.
        match unsafe { libc::syscall(libc::SYS_landlock_restrict_self, self.files.as_raw_fd(), 0) }
        {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

fn file_rules(writable: &[&Path]) -> Result<OwnedFd, Box<dyn Error>> {
    // Before the third version, any file could be truncated.
    let writing = AccessFs::from_write(ABI::V3);
    let ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(writing);
    let mut ruleset = ruleset
        .map_err(|_| "the kernel has no Landlock, or too old a version")?
        .create()?;
    for folder in writable {
        // A device file in the project would be a way to any disk.
        let allowed = writing & !(AccessFs::MakeBlock | AccessFs::MakeChar);
        ruleset = ruleset.add_rule(PathBeneath::new(PathFd::new(folder)?, allowed))?;
    }
    for sink in SINKS.iter().filter_map(|path| PathFd::new(path).ok()) {
        ruleset = ruleset.add_rule(PathBeneath::new(
            sink,
            AccessFs::WriteFile | AccessFs::Truncate,
        ))?;
    }
    Ok(Option::from(ruleset).ok_or("the kernel made no Landlock ruleset")?)
}

fn call_filter() -> Result<BpfProgram, Box<dyn Error>> {
    let second_argument = |test, value| {
        SeccompRule::new(vec![SeccompCondition::new(
            1,
            SeccompCmpArgLen::Dword,
            test,
            value,
        )?])
    };
    let of_kind = |kind: i32| second_argument(SeccompCmpOp::MaskedEq(0xf), kind as u64);
    let mut denied = BTreeMap::from([
        (libc::SYS_socket, Vec::new()),
        // It can open sockets without `socket`.
        (libc::SYS_io_uring_setup, Vec::new()),
        // Runtimes use stream pairs as pipes. One end of a datagram pair could send to any address.
        (
            libc::SYS_socketpair,
            vec![of_kind(libc::SOCK_DGRAM)?, of_kind(libc::SOCK_RAW)?],
        ),
        // This types into a terminal, whose shell is not confined.
        (
            libc::SYS_ioctl,
            vec![second_argument(SeccompCmpOp::Eq, libc::TIOCSTI as _)?],
        ),
    ]);
    if cfg!(target_arch = "x86_64") {
        const X32_IOCTL: i64 = 514;
        let twin = |number| {
            X32 | if number == libc::SYS_ioctl {
                X32_IOCTL
            } else {
                number
            }
        };
        denied.extend(
            denied
                .clone()
                .into_iter()
                .map(|(number, rules)| (twin(number), rules)),
        );
    }
    let refuse = SeccompAction::Errno(libc::EACCES as u32);
    let architecture = std::env::consts::ARCH.try_into()?;
    Ok(SeccompFilter::new(denied, SeccompAction::Allow, refuse, architecture)?.try_into()?)
}
