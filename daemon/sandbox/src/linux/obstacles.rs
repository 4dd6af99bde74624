//! Finds out what keeps this system from having a whole sandbox, and how to remove it.

use std::fs;
use std::io;
use std::path::Path;

use wstack_api::protocol::path_digest;
use wstack_api::{Error, follow_links};

use crate::Remedy;

/// The first version of Linux whose Landlock can keep a file from being truncated.
const OLDEST_KERNEL: [u32; 2] = [6, 2];
/// The files by which Docker and Podman mark a container.
const CONTAINER_MARKS: [&str; 2] = ["/.dockerenv", "/run/.containerenv"];
/// The settings that forbid user namespaces when they are 0, each with a value that allows them.
const SWITCHES: [(&str, u32); 2] = [
    ("kernel.unprivileged_userns_clone", 1),
    ("user.max_user_namespaces", 15000),
];
const RESTART: &str = "wstack daemon restart";

/// Returns the error for a system whose Landlock or seccomp cannot be used.
pub fn no_landlock(cause: &io::Error) -> Error {
    let release = setting("kernel.osrelease").unwrap_or_default();
    let numbers = release.split(|letter: char| !letter.is_ascii_digit());
    let is_old = numbers.flat_map(str::parse::<u32>).lt(OLDEST_KERNEL);
    let hint = if release.to_lowercase().contains("microsoft") {
        "it needs WSL 2 with Linux 6.2 or later; run `wsl --update` in Windows".into()
    } else if is_old {
        format!("it needs Linux 6.2 or later, and this is {release}; install a newer kernel")
    } else if is_container() {
        "the host's kernel must have Landlock on, and the container's seccomp profile must allow it"
            .into()
    } else {
        "add `landlock` to the list in `/sys/kernel/security/lsm`, and boot with that list as the \
         kernel's `lsm=` parameter"
            .into()
    };
    Error::config(format!("the sandbox cannot be enforced here: {cause}")).hint(hint)
}

/// Returns the way to get namespaces on a system that has refused them to `program`.
pub fn allow_namespaces(program: &Path) -> Remedy {
    let is_off = |(name, _): &(&str, u32)| setting(name).is_some_and(|value| value == "0");
    let switches = Vec::from_iter(SWITCHES.into_iter().filter(is_off));
    let is_restricted = setting("kernel.apparmor_restrict_unprivileged_userns");
    if !switches.is_empty() {
        switch_on(&switches)
    } else if is_container() {
        Remedy {
            advice: "start this container with `--security-opt seccomp=unconfined --security-opt \
                     apparmor=unconfined --security-opt systempaths=unconfined`, or under Podman \
                     with `--security-opt unmask=ALL`"
                .into(),
            commands: Vec::new(),
        }
    } else if is_restricted.is_some_and(|value| value == "1") {
        exempt_from_apparmor(program)
    } else {
        Remedy {
            advice: "start the daemon outside whatever confines it, such as a container, a chroot \
                     or a systemd unit with `RestrictNamespaces` or `SystemCallFilter`"
                .into(),
            commands: Vec::new(),
        }
    }
}

fn switch_on(switches: &[(&str, u32)]) -> Remedy {
    // Files are read in the order of their names, and the last value holds.
    let file = "/etc/sysctl.d/99-wstack.conf";
    let lines = switches
        .iter()
        .map(|(name, value)| format!("{name}={value}"));
    Remedy {
        advice: "user namespaces are switched off; switch them on, for all programs".into(),
        commands: vec![
            write_as_root(file, lines),
            format!("sudo sysctl -p {file}"),
            RESTART.into(),
        ],
    }
}

/// Returns the commands for a profile that confines nothing, and only grants user namespaces.
/// AppArmor attaches it by the resolved path, so it also holds for `/proc/self/exe`.
fn exempt_from_apparmor(program: &Path) -> Remedy {
    let program = follow_links(program);
    let program = program.as_os_str().as_encoded_bytes();
    // The kernel adds this once an upgrade has replaced the file.
    let program = program.strip_suffix(b" (deleted)").unwrap_or(program);
    let pattern = as_apparmor_pattern(program);
    // Each user may have installed a copy, and each copy needs its own profile.
    let name = format!("wstackd-{}", path_digest(pattern.as_ref()));
    let file = format!("/etc/apparmor.d/{name}");
    let lines = [
        "abi <abi/4.0>,".into(),
        format!("profile {name} \"{pattern}\" flags=(unconfined) {{ userns, }}"),
    ];
    Remedy {
        advice: "AppArmor restricts user namespaces, as on Ubuntu; allow them for `wstackd`".into(),
        commands: vec![
            write_as_root(&file, lines),
            format!("sudo apparmor_parser --replace {file}"),
            RESTART.into(),
        ],
    }
}

/// Writes a path so that neither AppArmor nor a shell finds a special character in it.
fn as_apparmor_pattern(path: &[u8]) -> String {
    let escape = |byte: &u8| {
        if byte.is_ascii_alphanumeric() || b"/._- ".contains(byte) {
            char::from(*byte).to_string()
        } else {
            format!("\\x{byte:02x}")
        }
    };
    path.iter().map(escape).collect()
}

/// Returns a command that writes lines, none of which has a single quote, to one of root's files.
fn write_as_root(file: &str, lines: impl IntoIterator<Item = String>) -> String {
    let quoted = Vec::from_iter(lines.into_iter().map(|line| format!("'{line}'")));
    format!("printf '%s\\n' {} | sudo tee {file}", quoted.join(" "))
}

fn is_container() -> bool {
    CONTAINER_MARKS.iter().any(|mark| Path::new(mark).is_file())
}

/// Returns the value of one of the kernel's settings, by the name that `sysctl` knows it by.
fn setting(name: &str) -> Option<String> {
    let file = Path::new("/proc/sys").join(name.replace('.', "/"));
    Some(fs::read_to_string(file).ok()?.trim().into())
}
