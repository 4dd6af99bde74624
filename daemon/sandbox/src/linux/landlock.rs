//! The Landlock rules, which limit writing, and forbid mounting and tracing other programs.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::path::Path;

use landlock::{
    ABI, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreatedAttr,
};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};

/// Builds the rules that let a program change what lies under `writable`, and write to `devices`.
pub fn rules<'a>(
    writable: impl IntoIterator<Item = &'a Path>,
    devices: &[&str],
) -> io::Result<OwnedFd> {
    // Before the third version, any file could be truncated.
    let writing = AccessFs::from_write(ABI::V3);
    let ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(writing)
        .map_err(|_| io::Error::other("the kernel has no Landlock, or too old a version"))?;
    // Only a recent kernel can refuse a connection to a socket by where that socket lies.
    let mut ruleset = ruleset
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::ResolveUnix)
        .and_then(Ruleset::create)
        .map_err(io::Error::other)?;

    // A device file in the project would be a way to any disk.
    let in_folders =
        (writing | AccessFs::ResolveUnix) & !(AccessFs::MakeBlock | AccessFs::MakeChar);
    let on_devices = AccessFs::WriteFile | AccessFs::Truncate;
    let mut allow = |path: &Path, access: BitFlags<AccessFs>| {
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let resolve = ResolveFlags::NO_SYMLINKS;
        let Ok(place) = rustix::fs::openat2(CWD, path, flags, Mode::empty(), resolve) else {
            return Ok(());
        };
        let added = (&mut ruleset).add_rule(PathBeneath::new(place, access));
        added.map(drop).map_err(io::Error::other)
    };
    for path in writable {
        allow(path, in_folders)?;
    }
    for path in devices {
        allow(path.as_ref(), on_devices)?;
    }
    Option::from(ruleset).ok_or_else(|| io::Error::other("the kernel made no Landlock ruleset"))
}

/// Binds the calling thread by the rules. It makes one system call, and so may follow a `fork`.
#[allow(unsafe_code)]
pub fn enter(rules: RawFd) -> io::Result<()> {
    // SAFETY: the call takes a descriptor and flags. It is passed no memory.
    match unsafe { libc::syscall(libc::SYS_landlock_restrict_self, rules.as_raw_fd(), 0) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
