//! Connects a sandbox's programs to the hosts that they may reach.
//!
//! An enclosure has no route out. Each session that uses it has a proxy on its loopback, which the
//! daemon serves for as long as the enclosure lasts, and which goes by that session's latest turn.
//!
//! | Module | Job |
//! |---|---|
//! | `exits` | Holds an enclosure's proxies, and its relays to the machine's loopback |
//! | `judge` | Decides about a host, by one turn's rules or by asking |
//! | `variables` | Tells programs of the proxy |

mod exits;
mod judge;
mod variables;

use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Weak};

use tokio::net::TcpSocket;
use wstack_api::{BoxFuture, Result, SandboxNetwork};
use wstack_sandbox::{Blocked, Enclosure, Gateway, Layout};
use wstack_tools::addresses;

use self::exits::{Exit, Exits};
use self::judge::HostJudge;
pub use self::judge::Terms;

/// One turn's use of its session's proxy.
pub struct TurnGateway {
    enclosure: Weak<Enclosure>,
    exit: Weak<Exit>,
    judge: Arc<HostJudge>,
    owner: String,
    is_separate: bool,
    variables: Vec<variables::Variable>,
}

impl TurnGateway {
    /// Returns a turn's gateway, and starts its session's proxy if that has none. `owner` is the
    /// session whose enclosure it is.
    pub fn open(
        enclosure: &Arc<Enclosure>,
        session_id: &str,
        owner: &str,
        terms: Terms,
    ) -> Result<Self> {
        let exit = enclosure.attached::<Exits>().of(session_id, enclosure)?;
        Ok(Self {
            enclosure: Arc::downgrade(enclosure),
            exit: Arc::downgrade(&exit),
            variables: variables::leading_to(exit.proxy(), &terms.env),
            judge: Arc::new(HostJudge::new(terms, exit.blocked())),
            owner: owner.into(),
            is_separate: enclosure.is_separate(),
        })
    }
}

impl SandboxNetwork for TurnGateway {
    fn has_own_loopback(&self) -> bool {
        self.is_separate
    }

    fn socket_for(&self, address: SocketAddr) -> io::Result<TcpSocket> {
        let enclosure = self.enclosure.upgrade();
        enclosure
            .ok_or(io::ErrorKind::NotConnected)?
            .socket_for(address)
    }

    fn admit<'a>(&'a self, address: &'a str) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            self.judge.admit(&addresses::parse(address)?).await?;
            Ok(())
        })
    }
}

impl Gateway for TurnGateway {
    fn lay_out(&self, layout: &mut Layout) {
        for variable in &self.variables {
            layout.set_variable(&variable.name, &variable.value);
        }
    }

    fn take_over(&self) {
        if let Some(enclosure) = self.enclosure.upgrade()
            && let Some(exit) = self.exit.upgrade()
        {
            enclosure
                .attached::<Exits>()
                .hand_over(&exit, &self.judge, &enclosure);
        }
    }

    fn ready(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.judge.find_local_registries())
    }

    fn take_blocked(&self) -> Vec<Blocked> {
        self.judge.blocked().take()
    }

    fn take_new_servers(&self) -> Vec<String> {
        let Some(enclosure) = self.enclosure.upgrade() else {
            return Vec::new();
        };
        let session = &self.owner;
        let describe = |port| {
            format!(
                "port {port} is private to the sandbox; to look at it from outside, the user can \
                 run `wstack forward {session} {port}`"
            )
        };
        let ports = enclosure.attached::<Exits>().take_new_ports(&enclosure);
        ports.into_iter().map(describe).collect()
    }
}

/// Returns the ports that an enclosure's programs listen on, which leaves out the daemon's own.
pub fn served_ports(enclosure: &Enclosure) -> BTreeSet<u16> {
    enclosure.attached::<Exits>().served_ports(enclosure)
}
