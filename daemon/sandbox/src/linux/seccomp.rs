//! The seccomp filters, which take away what neither namespaces nor Landlock cover.

use std::collections::BTreeMap;
use std::io;

use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};

/// On x86-64, each call has a second number with this bit set.
const X32: i64 = 0x4000_0000;
const X32_IOCTL: i64 = 514;

/// The kinds of socket that a network namespace holds in. A vsock, for one, reaches the machine
/// that a virtual one runs on.
const NAMESPACED_FAMILIES: [i32; 4] = [
    libc::AF_UNIX,
    libc::AF_INET,
    libc::AF_INET6,
    libc::AF_NETLINK,
];

/// The refused calls. A call with no rules is always refused, and any other if one rule fits.
type Refused = BTreeMap<i64, Vec<SeccompRule>>;

/// Which sockets a program may open.
#[derive(Clone, Copy)]
pub enum Sockets {
    None,
    WithinNamespace,
}

/// Builds a filter.
pub fn filter(sockets: Sockets) -> io::Result<BpfProgram> {
    compile(sockets).map_err(io::Error::other)
}

/// Binds the calling thread by a filter, and keeps it from gaining privileges. It neither allocates
/// nor locks, and so may follow a `fork`.
pub fn enter(filter: &BpfProgram) -> io::Result<()> {
    seccompiler::apply_filter(filter).map_err(|_| io::Error::last_os_error())
}

fn compile(sockets: Sockets) -> Result<BpfProgram, BackendError> {
    let mut refused = refused_calls(sockets)?;
    if cfg!(target_arch = "x86_64") {
        for (number, rules) in refused.clone() {
            let is_ioctl = number == libc::SYS_ioctl;
            refused.insert(X32 | if is_ioctl { X32_IOCTL } else { number }, rules);
        }
    }
    let refuse = SeccompAction::Errno(libc::EACCES as u32);
    let architecture = std::env::consts::ARCH.try_into()?;
    SeccompFilter::new(refused, SeccompAction::Allow, refuse, architecture)?.try_into()
}

fn refused_calls(sockets: Sockets) -> Result<Refused, BackendError> {
    let argument = |index, test, value: i32| {
        SeccompCondition::new(index, SeccompCmpArgLen::Dword, test, value as u64)
    };
    let types_into_terminal = argument(1, SeccompCmpOp::Eq, libc::TIOCSTI as _)?;
    let mut refused = Refused::from([
        // It can open sockets without `socket`.
        (libc::SYS_io_uring_setup, Vec::new()),
        // The kernel's keyrings hold credentials, such as Kerberos tickets.
        (libc::SYS_keyctl, Vec::new()),
        (libc::SYS_add_key, Vec::new()),
        (libc::SYS_request_key, Vec::new()),
        (
            libc::SYS_ioctl,
            vec![SeccompRule::new(vec![types_into_terminal])?],
        ),
    ]);
    match sockets {
        Sockets::None => {
            refused.insert(libc::SYS_socket, Vec::new());
            // Runtimes use stream pairs as pipes. One end of a datagram pair could send to any
            // address.
            let of_kind =
                |kind| SeccompRule::new(vec![argument(1, SeccompCmpOp::MaskedEq(0xf), kind)?]);
            let datagrams = vec![of_kind(libc::SOCK_DGRAM)?, of_kind(libc::SOCK_RAW)?];
            refused.insert(libc::SYS_socketpair, datagrams);
        }
        Sockets::WithinNamespace => {
            let is_other = NAMESPACED_FAMILIES.map(|family| argument(0, SeccompCmpOp::Ne, family));
            let is_other = is_other.into_iter().collect::<Result<_, _>>()?;
            refused.insert(libc::SYS_socket, vec![SeccompRule::new(is_other)?]);
        }
    }
    Ok(refused)
}
