//! The keeper: the first process in a sandbox's namespaces, and the parent of all its programs.
//!
//! It has one thread, and it is small, so starting a program from it is cheap. It keeps the right
//! to mount, which each program loses as it starts.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::ExitCode;

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use rustix::process::{Pid, WaitOptions};
use rustix::thread::{CapabilitySet, UnshareFlags};

use super::launch::{self, Descriptors};
use super::plan::Plan;
use super::root::Backstage;
use super::seccomp::Sockets;
use super::tree::Tree;
use super::wire::{self, Program, Reply, Request};
use super::{Doing, seccomp};

pub const FLAG: &str = "--keep-sandbox";

/// What root's programs keep, so that they can still unpack archives and work on others' files.
/// None of it undoes a mount. Other users' programs get no capability at all.
const KEPT_BY_ROOT: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::KILL)
    .union(CapabilitySet::NET_BIND_SERVICE)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::SETUID);

/// Runs this process as a keeper, whose standard input is a socket to the host.
pub fn run() -> ExitCode {
    _ = rustix::thread::set_name(c"wstack-sandbox");
    let Ok(host) = io::stdin().as_fd().try_clone_to_owned() else {
        return ExitCode::FAILURE;
    };
    let host = UnixStream::from(host);
    match keep(&host) {
        Ok(()) => ExitCode::SUCCESS,
        Err(cause) => {
            _ = wire::send(&host, &Reply::Err(cause.to_string()), &[]);
            ExitCode::FAILURE
        }
    }
}

#[allow(unsafe_code)]
fn keep(host: &UnixStream) -> io::Result<()> {
    // Programs must not reach the terminal that the host may have.
    rustix::process::setsid()?;
    let kinds = UnshareFlags::NEWUSER
        | UnshareFlags::NEWNS
        | UnshareFlags::NEWNET
        | UnshareFlags::NEWPID
        | UnshareFlags::NEWIPC;
    // SAFETY: the table of descriptors stays shared, and there is no other thread.
    unsafe { rustix::thread::unshare_unsafe(kinds) }.doing("create namespaces")?;
    wire::send(host, &Reply::Ok(0), &[])?;
    let (_, mut descriptors) = wire::receive::<Request>(host)?;
    let busy = File::from(descriptors.pop().ok_or(Errno::MFILE)?);

    // Only a child is in the new process namespace.
    // SAFETY: there is no other thread, so the child may do anything.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()).doing("start the keeper"),
        0 => {
            let keeper = Keeper::new(host, busy)?;
            wire::send(host, &Reply::Ok(0), &[])?;
            keeper.serve()
        }
        _ => {
            rustix::io::retry_on_intr(|| rustix::process::wait(WaitOptions::empty()))?;
            Ok(())
        }
    }
}

struct Keeper<'a> {
    host: &'a UnixStream,
    /// Is above zero while any program runs.
    busy: File,
    tree: Tree,
    /// The plan that the latest program was started with.
    plan: Plan,
    /// Is readable once a child has ended.
    child_signals: File,
    /// Reports a change whenever a mount comes or goes.
    mount_table: File,
    /// Where the exit status of each running program goes.
    reports: HashMap<Pid, File>,
}

impl<'a> Keeper<'a> {
    fn new(host: &'a UnixStream, busy: File) -> io::Result<Self> {
        let tree = Tree::new(Backstage::enter()?);
        raise_loopback().doing("raise the loopback")?;
        limit_capabilities().doing("drop capabilities")?;
        // Every program inherits the filter, and the keeper needs nothing that it refuses.
        seccomp::enter(&seccomp::filter(Sockets::WithinNamespace)?).doing("apply seccomp")?;
        Ok(Self {
            host,
            busy,
            tree,
            plan: Plan::default(),
            child_signals: listen_for_children().doing("watch processes")?,
            mount_table: File::open("/proc/self/mountinfo")?,
            reports: HashMap::new(),
        })
    }

    /// Serves the host until it goes. When the keeper ends, the kernel kills all its programs, so
    /// none runs on if a mount cannot be put back.
    fn serve(mut self) -> io::Result<()> {
        loop {
            let mut sources = [
                PollFd::new(&self.mount_table, PollFlags::PRI),
                PollFd::new(&self.child_signals, PollFlags::IN),
                PollFd::new(self.host, PollFlags::IN),
            ];
            rustix::io::retry_on_intr(|| rustix::event::poll(&mut sources, None))?;
            let [mounts_changed, child_ended, host_asks] =
                sources.map(|source| !source.revents().is_empty());
            if mounts_changed {
                self.tree.arrange(&self.plan)?;
            }
            if child_ended {
                let mut signal = [0; size_of::<libc::signalfd_siginfo>()];
                self.child_signals.read_exact(&mut signal)?;
                self.reap();
            }
            if host_asks {
                let (request, descriptors) = wire::receive(self.host)?;
                self.answer(request, descriptors)?;
            }
        }
    }

    fn answer(&mut self, request: Request, descriptors: Vec<OwnedFd>) -> io::Result<()> {
        let mut socket = None;
        let mut hand_over = |made: OwnedFd| {
            socket = Some(made);
            0
        };
        let outcome = match request {
            Request::Run { plan, program } => {
                self.plan = plan;
                self.tree.arrange(&self.plan)?;
                self.start(program, descriptors)
            }
            Request::Arrange(plan) => {
                self.plan = plan;
                self.tree.arrange(&self.plan)?;
                Ok(0)
            }
            Request::Listen(address) => {
                TcpListener::bind(address).map(|listener| hand_over(listener.into()))
            }
            Request::Socket(address) => socket_for(address).map(hand_over),
            Request::Build => Ok(0),
        };
        let reply: Reply = outcome.map_err(|cause| cause.to_string());
        let attached = Vec::from_iter(socket.as_ref().map(AsFd::as_fd));
        wire::send(self.host, &reply, &attached)
    }

    /// Starts a program in a process group of its own, and returns its id outside the sandbox.
    fn start(&mut self, program: Program, descriptors: Vec<OwnedFd>) -> io::Result<u32> {
        let mut descriptors = descriptors.into_iter();
        let mut next = || descriptors.next().ok_or(Errno::MFILE);
        let report = File::from(next()?);
        let descriptors = Descriptors {
            stdout: next()?,
            stderr: next()?,
            stdin: next().or_else(|_| File::open("/dev/null").map(OwnedFd::from))?,
        };
        let rules = self.tree.rules()?;
        self.busy.write_all(&1_u64.to_ne_bytes())?;
        let id = launch::start(program, &descriptors, rules)?;
        self.reports.insert(id, report);
        self.tree.backstage().outer_id(id)
    }

    /// Collects the processes that have ended, orphans too, and reports the programs among them.
    fn reap(&mut self) {
        let mut ended = Vec::new();
        loop {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some(process)) => ended.push(process),
                Ok(None) => break,
                Err(_no_children) => {
                    // Reading sets the counter to zero. That comes first, so that whoever hears of
                    // an end also finds the sandbox idle.
                    _ = self.busy.read(&mut [0; size_of::<u64>()]);
                    break;
                }
            }
        }
        for (id, status) in ended {
            if let Some(mut report) = self.reports.remove(&id) {
                _ = report.write_all(&status.as_raw().to_ne_bytes());
            }
        }
    }
}

fn socket_for(address: SocketAddr) -> io::Result<OwnedFd> {
    let family = match address {
        SocketAddr::V4(_) => AddressFamily::INET,
        SocketAddr::V6(_) => AddressFamily::INET6,
    };
    let flags = SocketFlags::CLOEXEC;
    Ok(rustix::net::socket_with(
        family,
        SocketType::STREAM,
        flags,
        None,
    )?)
}

/// Switches on the one network interface that a new namespace has.
#[allow(unsafe_code)]
fn raise_loopback() -> io::Result<()> {
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: a request may be all zeroes, and this one outlives the call that reads it.
    let outcome = unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_RUNNING) as _;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)
    };
    check(outcome).map(drop)
}

/// Limits the capabilities that programs can start with. The keeper's own stay.
fn limit_capabilities() -> io::Result<()> {
    for bit in 0..u64::BITS {
        let capability = CapabilitySet::from_bits_retain(1 << bit);
        if KEPT_BY_ROOT.contains(capability) {
            continue;
        }
        match rustix::thread::remove_capability_from_bounding_set(capability) {
            // The kernel has no further ones.
            Err(Errno::INVAL) => break,
            removed => removed?,
        }
    }
    Ok(())
}

/// Returns a file that the signals of ended children are read from.
#[allow(unsafe_code)]
fn listen_for_children() -> io::Result<File> {
    // SAFETY: a set of all zeroes is empty, and this one outlives the calls. The new descriptor has
    // no other owner.
    unsafe {
        let mut signals: libc::sigset_t = std::mem::zeroed();
        libc::sigaddset(&mut signals, libc::SIGCHLD);
        let unchanged = std::ptr::null_mut();
        check(libc::sigprocmask(libc::SIG_BLOCK, &signals, unchanged))?;
        let descriptor = check(libc::signalfd(-1, &signals, libc::SFD_CLOEXEC))?;
        Ok(File::from_raw_fd(descriptor))
    }
}

fn check(outcome: i32) -> io::Result<i32> {
    match outcome {
        -1 => Err(io::Error::last_os_error()),
        value => Ok(value),
    }
}
