//! Decides which hosts one turn's programs may reach.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, Weak};

use tokio::sync::OnceCell;
use url::Url;
use wstack_api::{Environment, Error, Result, Workspace, lock};
use wstack_core::permission::{HostAccess, Policy, Rule};
use wstack_core::{HostAnswer, HostQuestion, Session};
use wstack_proxy::{Route, Upstream, dial};
use wstack_sandbox::{Blocked, Network};
use wstack_tools::addresses::why_private;

use crate::base::project::Project;
use crate::base::sandbox::Registries;

/// How many refusals wait to be told. A program may try thousands of hosts.
const MAX_BLOCKED: usize = 10;
const HTTPS_PORT: u16 = 443;

/// What a turn's connections are judged by. It does not hold the session in memory.
pub struct Terms {
    /// Whether any host may be reached at all.
    pub network: Network,
    /// The allow and deny rules.
    pub policy: Arc<dyn Policy>,
    /// Where those rules hold.
    pub workspace: Workspace,
    /// The variables, which name the user's own proxy.
    pub env: Environment,
    /// The project, whose own settings never name a registry.
    pub project: Arc<Project>,
    /// Knows the hosts that are open unasked.
    pub registries: Arc<Registries>,
    /// The session whose running turn asks.
    pub session: Weak<Session>,
}

/// The refusals that nobody has been told of.
#[derive(Default)]
pub struct BlockedLog(Mutex<Vec<Blocked>>);

impl BlockedLog {
    /// Returns them, and forgets them.
    pub fn take(&self) -> Vec<Blocked> {
        std::mem::take(&mut lock(&self.0))
    }

    /// Notes that an allowed host could not be reached.
    pub fn add_failure(&self, url: &Url, error: &Error) {
        let host = url.host_str().unwrap_or_default();
        let mut explanation = format!(
            "the sandbox's proxy did not reach `{host}`: {}",
            error.message
        );
        if let Some(hint) = &error.hint {
            explanation += &format!("; {hint}");
        }
        self.add(Blocked {
            host: host.into(),
            explanation,
            unasked_rule: None,
        });
    }

    fn add(&self, blocked: Blocked) {
        let mut all = lock(&self.0);
        if all.len() < MAX_BLOCKED && !all.contains(&blocked) {
            all.push(blocked);
        }
    }
}

/// Judges hosts by one turn's terms, and connects to those that pass.
pub struct HostJudge {
    terms: Terms,
    blocked: Arc<BlockedLog>,
    local_registries: OnceCell<Vec<Url>>,
}

/// The one way to a host that has been admitted.
pub enum Admitted {
    /// The sockets that were judged. Resolving the name again could give others.
    Sockets(Vec<SocketAddr>),
    /// The user's own proxy, which resolves the name itself.
    Upstream(Upstream),
}

impl HostJudge {
    /// Returns a judge that notes its refusals in `blocked`.
    pub fn new(terms: Terms, blocked: Arc<BlockedLog>) -> Self {
        Self {
            terms,
            blocked,
            local_registries: OnceCell::new(),
        }
    }

    /// Whether it refuses every host.
    pub fn is_closed(&self) -> bool {
        self.terms.network == Network::Closed
    }

    /// Returns where its refusals are noted.
    pub fn blocked(&self) -> &BlockedLog {
        &self.blocked
    }

    /// Finds the registries on the machine's loopback, once.
    pub async fn find_local_registries(&self) {
        let Terms {
            project,
            env,
            registries,
            ..
        } = &self.terms;
        if !self.is_closed() {
            let find = || registries.on_loopback(project, env);
            self.local_registries.get_or_init(find).await;
        }
    }

    /// Returns the servers on the machine's loopback that programs may reach.
    pub fn local_servers(&self) -> Vec<Url> {
        if self.is_closed() {
            return Vec::new();
        }
        let mut servers = self.terms.policy.allowed_servers();
        servers.extend(self.local_registries.get().into_iter().flatten().cloned());
        servers.retain(|url| {
            let sockets = dial::loopback_sockets(url);
            sockets.is_some() && !matches!(self.by_rules(url), HostAccess::Denied(_))
        });
        servers
    }

    /// Connects to a host, if it is admitted.
    pub async fn connect(&self, url: &Url) -> Result<Route> {
        match self.admit(url).await? {
            Admitted::Upstream(upstream) => upstream.connect().await,
            Admitted::Sockets(sockets) => {
                let connected = dial::connect(&sockets).await;
                let stream = connected.map_err(|cause| dial::unreachable(url, &cause))?;
                Ok(Route::Direct(stream))
            }
        }
    }

    /// Judges a host by its name, and then by its addresses. It may wait for a person.
    pub async fn admit(&self, url: &Url) -> Result<Admitted> {
        if self.is_closed() {
            let why = "`--sandbox` closes the network. The user can pass `--auto` instead, which \
                       asks about each host";
            return Err(self.block(url, why, None));
        }
        let mut access = self.unless_denied(url, url)?;
        if access == HostAccess::Unlisted && self.is_registry(url).await {
            access = HostAccess::Private;
        }
        let upstream = Upstream::for_address(url, &self.terms.env);
        // Even a lookup tells the name's owner something, so none is made before the approval.
        if dial::known_sockets(url).is_none() {
            if access == HostAccess::Unlisted {
                self.ask(url, None).await?;
                access = match self.unless_denied(url, url)? {
                    HostAccess::Private => HostAccess::Private,
                    _ => HostAccess::Public,
                };
            }
            if let Some(upstream) = upstream.clone()? {
                return Ok(Admitted::Upstream(upstream));
            }
        }
        let sockets = dial::look_up(url).await?;
        self.admit_sockets(url, &sockets, access).await?;
        Ok(upstream?.map_or(Admitted::Sockets(sockets), Admitted::Upstream))
    }

    async fn admit_sockets(
        &self,
        url: &Url,
        sockets: &[SocketAddr],
        access: HostAccess,
    ) -> Result<()> {
        let private = why_private(url, sockets).map_err(|error| {
            let why = format!("{}, which no rule opens", error.message);
            self.block(url, &why, None)
        })?;
        for socket in sockets {
            let mut by_number = url.clone();
            _ = by_number.set_ip_host(socket.ip().to_canonical());
            self.unless_denied(url, &by_number)?;
        }
        let needs_approval = match access {
            HostAccess::Private => false,
            HostAccess::Public => private.is_some() && !self.is_registry(url).await,
            _ => true,
        };
        if needs_approval {
            self.ask(url, private).await?;
        }
        Ok(())
    }

    fn by_rules(&self, url: &Url) -> HostAccess {
        self.terms.policy.judge_host(url, &self.terms.workspace)
    }

    /// Returns what the rules say of `judged`, and blocks the connection to `url` if one denies it.
    fn unless_denied(&self, url: &Url, judged: &Url) -> Result<HostAccess> {
        match self.by_rules(judged) {
            HostAccess::Denied(rule) => {
                let why =
                    format!("the rule `{rule}` denies it. Only the user can change the rules");
                Err(self.block(url, &why, None))
            }
            access => Ok(access),
        }
    }

    async fn is_registry(&self, url: &Url) -> bool {
        let Terms {
            project,
            env,
            registries,
            ..
        } = &self.terms;
        let is_same =
            |other: &Url| other.host() == url.host() && dial::port_of(other) == dial::port_of(url);
        registries.of(project, env).await.iter().any(is_same)
    }

    /// Fails unless a person allows the host. `private` says why its address is a private one,
    /// which is opened only on the one port.
    async fn ask(&self, url: &Url, private: Option<String>) -> Result<()> {
        let mut subject = url.host_str().unwrap_or_default().to_owned();
        let mut reason = "a sandboxed program wants to reach this host".to_owned();
        let port = dial::port_of(url);
        let mut rule_for_https = None;
        if let Some(private) = private {
            subject += &format!(":{port}");
            reason += &format!(", and {private}");
        } else if port == HTTPS_PORT && dial::known_sockets(url).is_none() {
            // The address is not known yet, and a company's host would otherwise ask twice.
            rule_for_https = Some(Rule::new("host", Some(&format!("{subject}:{port}")))?);
            reason += " by HTTPS, even if its address is a private one";
        }
        reason += "; yes allows it for this session";
        let rule = Rule::new("host", Some(&subject))?;
        let question = HostQuestion {
            subject,
            rules: [rule.clone()].into_iter().chain(rule_for_https).collect(),
            reason,
        };
        let session = self.terms.session.upgrade();
        let answer = match session.and_then(|session| session.ask_about_host(question)) {
            Some(answer) => answer.await,
            None => HostAnswer::Nobody,
        };
        match answer {
            HostAnswer::Allowed => Ok(()),
            HostAnswer::Refused(reason) => {
                let reason = reason.map(|reason| format!(" ({reason})"));
                let why = format!(
                    "the user refused it{}. Do not try to reach it another way; the user can still \
                     run `wstack permissions allow '{rule}'`",
                    reason.unwrap_or_default()
                );
                Err(self.block(url, &why, None))
            }
            HostAnswer::Nobody => {
                let why = format!(
                    "nobody was there to approve it. The user can allow it with `--allow \
                     '{rule}'` or `wstack permissions allow '{rule}'`"
                );
                Err(self.block(url, &why, Some(&rule)))
            }
        }
    }

    /// Notes a refusal for the model and the person, and returns it for the program.
    fn block(&self, url: &Url, why: &str, unasked_rule: Option<&Rule>) -> Error {
        let host = url.host_str().unwrap_or_default();
        let port = dial::port_of(url);
        let explanation = format!("the sandbox blocked a connection to `{host}:{port}`: {why}");
        self.blocked.add(Blocked {
            host: host.into(),
            explanation: explanation.clone(),
            unasked_rule: unasked_rule.map(Rule::to_string),
        });
        Error::denied(explanation)
    }
}
