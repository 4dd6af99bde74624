//! The sandbox on Linux.
//!
//! A *keeper* process makes a session's user, mount, network, process and IPC namespaces, and then
//! starts each of the session's programs in them, under Landlock and seccomp. Where the system
//! forbids namespaces, Landlock and seccomp alone make a weaker sandbox.
//!
//! | Module | Runs in | Job |
//! |---|---|---|
//! | `namespaces` | The host | Starts the keeper, and sends it requests |
//! | `plan` | The host | Turns a layout into mounts |
//! | `intruders` | The host | Sets aside protected files that programs have created |
//! | `writes` | The host | Tells whether programs can have written such a file |
//! | `obstacles` | The host | Says how to get what the system refuses |
//! | `keeper` | The keeper | Serves the requests, and reaps processes |
//! | `launch` | The keeper | Starts a program |
//! | `root`, `tree` | The keeper | Build the root file system, and keep the mounts in place |

mod intruders;
mod keeper;
mod landlock;
mod launch;
mod namespaces;
mod obstacles;
mod plan;
mod root;
mod seccomp;
mod tree;
mod weak;
mod wire;
mod writes;

use std::collections::BTreeSet;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::process::ExitCode;
use std::sync::{Arc, Mutex};

use tokio::net::TcpSocket;
use tokio::process::Command;
use wstack_api::{Error, Result, lock};

use self::namespaces::Namespaces;
use self::weak::WeakSandbox;
use crate::{Child, Layout, Provenance, Remedy, Site, Streams};

pub enum System {
    Whole(Box<Mutex<Namespaces>>),
    Weak {
        sandbox: WeakSandbox,
        /// Why there are no namespaces.
        shortfall: Error,
    },
}

pub fn run_as_helper(arguments: &[String]) -> Option<ExitCode> {
    (arguments == [keeper::FLAG]).then(keeper::run)
}

impl System {
    /// May block.
    pub fn open(site: &Site) -> Result<Self> {
        let weak = WeakSandbox::new().map_err(|cause| obstacles::no_landlock(&cause))?;
        Ok(match Namespaces::open(site) {
            Ok(namespaces) => Self::Whole(Box::new(namespaces.into())),
            Err(cause) => Self::Weak {
                sandbox: weak,
                shortfall: Error::config(format!(
                    "this system gives wstack no namespaces: {cause}"
                ))
                .hint("`wstack doctor` shows how to get them"),
            },
        })
    }

    pub fn shortfall(&self) -> Option<&Error> {
        match self {
            Self::Whole(_) => None,
            Self::Weak { shortfall, .. } => Some(shortfall),
        }
    }

    pub fn remedy(&self, site: &Site) -> Option<Remedy> {
        self.shortfall()?;
        Some(obstacles::allow_namespaces(&site.program))
    }

    pub fn is_alive(&self) -> bool {
        self.with_namespaces(Namespaces::is_alive).unwrap_or(true)
    }

    pub fn is_separate(&self) -> bool {
        matches!(self, Self::Whole(_))
    }

    pub fn spawn(
        &self,
        command: Command,
        umask: Option<u32>,
        streams: Streams,
        layout: &Layout,
    ) -> io::Result<Child> {
        match self {
            Self::Whole(namespaces) => lock(namespaces).spawn(&command, umask, streams, layout),
            Self::Weak { sandbox, .. } => sandbox.spawn(command, streams, layout),
        }
    }

    pub fn listen(&self, address: SocketAddr) -> io::Result<TcpListener> {
        self.with_namespaces(|namespaces| namespaces.listen(address))
            .unwrap_or_else(no_loopback)
    }

    pub fn socket_for(&self, address: SocketAddr) -> io::Result<TcpSocket> {
        self.with_namespaces(|namespaces| namespaces.socket_for(address))
            .unwrap_or_else(no_loopback)
    }

    pub fn listening_ports(&self) -> BTreeSet<u16> {
        self.with_namespaces(Namespaces::listening_ports)
            .unwrap_or_default()
    }

    /// Returns true if the caller is to call [`tend`](Self::tend) from now on.
    pub fn begin_tending(&self) -> bool {
        self.with_namespaces(Namespaces::begin_tending)
            .unwrap_or(false)
    }

    /// Undoes what programs must not have done. Returns false once none is left.
    pub fn tend(&self) -> bool {
        self.with_namespaces(Namespaces::tend).unwrap_or(false)
    }

    pub fn consult(&self, provenance: Arc<dyn Provenance>) {
        self.with_namespaces(|namespaces| namespaces.consult(provenance));
    }

    pub fn expect_change(&self, path: &Path) {
        self.with_namespaces(|namespaces| namespaces.expect_change(path));
    }

    pub fn take_news(&self) -> Vec<String> {
        self.with_namespaces(Namespaces::take_news)
            .unwrap_or_default()
    }

    pub fn close(&self) {
        self.with_namespaces(Namespaces::close);
    }

    fn with_namespaces<T>(&self, act: impl FnOnce(&mut Namespaces) -> T) -> Option<T> {
        match self {
            Self::Whole(namespaces) => Some(act(&mut lock(namespaces))),
            Self::Weak { .. } => None,
        }
    }
}

fn no_loopback<T>() -> io::Result<T> {
    Err(io::Error::other("this sandbox has no loopback"))
}

/// Adds to an error what was being done.
trait Doing<T> {
    fn doing(self, what: impl std::fmt::Display) -> io::Result<T>;
}

impl<T, E: Into<io::Error>> Doing<T> for Result<T, E> {
    fn doing(self, what: impl std::fmt::Display) -> io::Result<T> {
        self.map_err(|cause| {
            let cause: io::Error = cause.into();
            io::Error::new(cause.kind(), format!("cannot {what}: {cause}"))
        })
    }
}
