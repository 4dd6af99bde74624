//! The host's handle to one session's keeper.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec};
use rustix::process::{getegid, geteuid};
use rustix::thread::CapabilitySet;
use tokio::net::TcpSocket;

use super::intruders::Intruders;
use super::plan::Plan;
use super::wire::{self, Program, Reply, Request};
use super::writes::Meter;
use super::{Doing, keeper};
use crate::{Child, Layout, Provenance, Site, Streams};

/// How long the keeper may take over one request. Only a file system that hangs makes it slow.
const PATIENCE: Duration = Duration::from_secs(60);

/// One session's namespaces. They end, with all their programs, when the socket to the keeper
/// closes, so they cannot outlive the host however that ends.
pub struct Namespaces {
    socket: UnixStream,
    /// The keeper's parent, which ends after everything in the namespaces has.
    process: Option<std::process::Child>,
    /// The counter that the keeper holds above zero while any program runs.
    busy: OwnedFd,
    site: Site,
    intruders: Intruders,
    /// The latest layout and its plan, until the sandbox is seen to have no programs.
    in_use: Option<(Layout, Plan)>,
    is_tended: bool,
}

impl Namespaces {
    /// Starts a keeper, and waits until it has built the namespaces.
    pub fn open(site: &Site) -> io::Result<Self> {
        let (socket, keepers_end) = UnixStream::pair()?;
        socket.set_read_timeout(Some(PATIENCE))?;
        let busy = rustix::event::eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        let process = Command::new(&site.program)
            .arg0("wstack-sandbox")
            .arg(keeper::FLAG)
            .env_clear()
            .current_dir("/")
            .stdin(OwnedFd::from(keepers_end))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .doing("start the sandbox's keeper")?;
        let id = process.id();
        let namespaces = Self {
            socket,
            process: Some(process),
            busy,
            site: site.clone(),
            intruders: Intruders::new(Meter::of(id)),
            in_use: None,
            is_tended: false,
        };
        namespaces.await_step()?;
        map_ids(id).doing("map the user's id")?;
        let busy = [namespaces.busy.as_fd()];
        wire::send(&namespaces.socket, &Request::Build, &busy).doing("reach the keeper")?;
        namespaces.await_step()?;
        Ok(namespaces)
    }

    /// Waits until the keeper has taken one step in building the namespaces.
    fn await_step(&self) -> io::Result<()> {
        match wire::receive::<Reply>(&self.socket) {
            Ok((reply, _)) => reply.map(drop).map_err(io::Error::other),
            // A seccomp filter may kill a process for a call that it forbids.
            Err(_) => Err(io::Error::other("the process that makes them was stopped")),
        }
    }

    pub fn is_alive(&mut self) -> bool {
        // The keeper says nothing unasked, so the socket is readable only once it has ended.
        !is_readable(self.socket.as_fd())
    }

    fn is_busy(&mut self) -> bool {
        is_readable(self.busy.as_fd()) && self.is_alive()
    }

    pub fn spawn(
        &mut self,
        command: &tokio::process::Command,
        umask: Option<u32>,
        streams: Streams,
        layout: &Layout,
    ) -> io::Result<Child> {
        let plan = self.plan_for(layout)?;
        if self.in_use.is_some() {
            self.settle();
        }
        self.intruders.set_aside_and_start_afresh();
        self.intruders.watch(layout);
        self.in_use = Some((layout.clone(), plan.clone()));
        let request = Request::Run {
            plan,
            program: describe(command.as_std(), umask),
        };
        let (reports, keepers_end) = io::pipe()?;
        let mut descriptors = vec![
            keepers_end.as_fd(),
            streams.stdout.as_fd(),
            streams.stderr.as_fd(),
        ];
        descriptors.extend(streams.stdin.as_ref().map(AsFd::as_fd));
        let (id, _) = self.ask(&request, &descriptors)?;
        Child::of_keeper(id, reports)
    }

    pub fn listen(&mut self, address: SocketAddr) -> io::Result<TcpListener> {
        Ok(self.ask_for_socket(&Request::Listen(address))?.into())
    }

    pub fn socket_for(&mut self, address: SocketAddr) -> io::Result<TcpSocket> {
        let socket = TcpStream::from(self.ask_for_socket(&Request::Socket(address))?);
        socket.set_nonblocking(true)?;
        Ok(TcpSocket::from_std_stream(socket))
    }

    pub fn listening_ports(&mut self) -> BTreeSet<u16> {
        // The kernel walks a large table for each of these files, which an idle sandbox is spared.
        let is_busy = self.is_busy();
        let mut ports = BTreeSet::new();
        if let Some(process) = self.process.as_ref().filter(|_| is_busy) {
            for table in ["tcp", "tcp6"] {
                let sockets = fs::read_to_string(format!("/proc/{}/net/{table}", process.id()));
                ports.extend(
                    sockets
                        .unwrap_or_default()
                        .lines()
                        .filter_map(listening_port),
                );
            }
        }
        ports
    }

    pub fn begin_tending(&mut self) -> bool {
        !std::mem::replace(&mut self.is_tended, true)
    }

    pub fn tend(&mut self) -> bool {
        self.intruders.set_aside_and_start_afresh();
        self.is_tended = self.settle();
        // A credential store or a socket may have appeared since the last program started.
        if let Some((layout, earlier)) = &self.in_use
            && let Ok(plan) = self.plan_for(layout)
            && plan != *earlier
        {
            _ = self.ask(&Request::Arrange(plan.clone()), &[]);
            self.in_use = Some((layout.clone(), plan));
        }
        self.is_tended
    }

    pub fn consult(&mut self, provenance: Arc<dyn Provenance>) {
        self.intruders.consult(provenance);
    }

    pub fn expect_change(&mut self, path: &Path) {
        self.settle();
        self.intruders.expect(path);
    }

    pub fn take_news(&mut self) -> Vec<String> {
        self.settle();
        self.intruders.take_news()
    }

    pub fn close(&mut self) {
        // Once the sandbox has gone, nothing tells what its programs have written.
        self.intruders.set_aside();
        _ = self.socket.shutdown(Shutdown::Both);
        if let Some(mut process) = self.process.take() {
            _ = process.wait();
        }
        self.settle();
    }

    fn plan_for(&self, layout: &Layout) -> io::Result<Plan> {
        let mut plan = Plan::of(layout, &self.site)?;
        // A program that was running during the survey may have kept something from its sight.
        if let Some((_, earlier)) = &self.in_use {
            plan.keep_protections_of(earlier, layout);
        }
        Ok(plan)
    }

    /// Sets intruders aside, and returns whether any program still runs. What appears while none
    /// does is someone else's work.
    fn settle(&mut self) -> bool {
        let is_busy = self.is_busy();
        self.intruders.set_aside();
        if !is_busy {
            self.intruders.stop_watching();
            self.in_use = None;
        }
        is_busy
    }

    fn ask_for_socket(&self, request: &Request) -> io::Result<OwnedFd> {
        let (_, mut descriptors) = self.ask(request, &[])?;
        descriptors
            .pop()
            .ok_or_else(|| io::Error::other("too many files are open"))
    }

    fn ask(
        &self,
        request: &Request,
        descriptors: &[BorrowedFd<'_>],
    ) -> io::Result<(u32, Vec<OwnedFd>)> {
        let sent = wire::send(&self.socket, request, descriptors);
        match sent.and_then(|()| wire::receive::<Reply>(&self.socket)) {
            Ok((reply, descriptors)) => Ok((reply.map_err(io::Error::other)?, descriptors)),
            // The request could not be put into JSON, so nothing of it was sent.
            Err(cause) if cause.kind() == io::ErrorKind::InvalidData => Err(cause),
            Err(_) => {
                // A late reply would be taken for that of the next request.
                _ = self.socket.shutdown(Shutdown::Both);
                Err(io::Error::other(
                    "the session's sandbox has ended, and the next turn will make a new one",
                ))
            }
        }
    }
}

impl Drop for Namespaces {
    fn drop(&mut self) {
        _ = self.socket.shutdown(Shutdown::Both);
        let mut intruders = std::mem::take(&mut self.intruders);
        if let Some(mut process) = self.process.take() {
            // The kernel takes a while to take namespaces apart.
            _ = std::thread::Builder::new().spawn(move || {
                _ = process.wait();
                intruders.set_aside();
            });
        }
    }
}

fn is_readable(descriptor: BorrowedFd<'_>) -> bool {
    let mut sources = [PollFd::new(&descriptor, PollFlags::IN)];
    let at_once = Timespec::default();
    let ready = rustix::io::retry_on_intr(|| rustix::event::poll(&mut sources, Some(&at_once)));
    ready != Ok(0)
}

/// Gives the user the same ids inside the namespace as outside. Root keeps all ids, since its
/// programs expect to work on other users' files.
fn map_ids(keeper: u32) -> io::Result<()> {
    let folder = Path::new("/proc").join(keeper.to_string());
    let own = rustix::thread::capabilities(None)?.effective;
    if own.contains(CapabilitySet::SETUID | CapabilitySet::SETGID) {
        for name in ["uid_map", "gid_map"] {
            let known = fs::read_to_string(Path::new("/proc/self").join(name))?;
            let unchanged = known.lines().filter_map(|line| {
                let mut numbers = line.split_whitespace();
                let first = numbers.next()?;
                Some(format!("{first} {first} {}\n", numbers.next_back()?))
            });
            fs::write(folder.join(name), String::from_iter(unchanged))?;
        }
        return Ok(());
    }
    let user = geteuid().as_raw();
    let group = getegid().as_raw();
    fs::write(folder.join("setgroups"), "deny")?;
    fs::write(folder.join("uid_map"), format!("{user} {user} 1"))?;
    fs::write(folder.join("gid_map"), format!("{group} {group} 1"))
}

/// Returns the port in a line of `/proc/net/tcp`, if that socket listens.
fn listening_port(line: &str) -> Option<u16> {
    const LISTENING: &str = "0A";
    let mut fields = line.split_whitespace();
    let (_, port) = fields.nth(1)?.split_once(':')?;
    let port = u16::from_str_radix(port, 16).ok()?;
    (fields.nth(1)? == LISTENING).then_some(port)
}

fn describe(command: &Command, umask: Option<u32>) -> Program {
    let text = |value: &std::ffi::OsStr| value.to_string_lossy().into_owned();
    let variables = command
        .get_envs()
        .filter_map(|(name, value)| Some((text(name), text(value?))));
    Program {
        path: command.get_program().into(),
        arguments: command.get_args().map(text).collect(),
        variables: variables.collect(),
        directory: command.get_current_dir().unwrap_or("/".as_ref()).into(),
        umask,
    }
}
