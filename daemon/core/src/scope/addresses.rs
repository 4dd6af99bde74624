//! Decides where work may connect without asking.
//!
//! An address that the model composed can carry whatever it has read, so it is told from one that
//! the model was given. Some origins, such as a development server's, are closed until the user
//! opens them by name.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use linkify::{LinkFinder, LinkKind};
use serde_json::Value;
use url::{Position, Url};
use wstack_api::protocol::digest;
use wstack_api::{
    Access, AddressRules, Effect, Effects, EventKind, PRIVATE_ORIGINS_VARIABLE, Permission, Result,
    ToolSpec, Workspace, lock,
};

use super::settings::ScopeSettings;
use crate::permission::{HostAccess, Judgement, Policy};
use crate::session::Family;

/// How many addresses are taken from one prompt or one result. Any further one counts as composed.
const MAX_ADDRESSES: usize = 2000;
const DIGEST_CHARS: usize = 16;

/// The addresses that a family of sessions has been given, and the hosts that its people approved.
pub(crate) struct Addresses {
    settings: Arc<ScopeSettings>,
    family: Family,
}

impl Addresses {
    pub(super) fn new(settings: Arc<ScopeSettings>, family: Family) -> Self {
        Self { settings, family }
    }

    /// Notes the addresses in a text that a person wrote.
    pub fn note_prompt(&self, prompt: &str) {
        self.note(&addresses_in(prompt));
    }

    /// Notes the addresses that a page or a search has offered, but for those that it only repeats
    /// from the request. Any site with a search box would otherwise vouch for what the model typed
    /// into it.
    pub fn note_answer(&self, text: &str, effects: &Effects) {
        let requests: Vec<_> = fetched(effects)
            .map(|url| decoded_path_and_query(&url))
            .collect();
        let mut found = addresses_in(text);
        found.retain(|url| {
            let repeated = without_scheme(url).to_lowercase();
            !requests.iter().any(|request| request.contains(&repeated))
        });
        self.note(&found);
    }

    /// Returns the hosts that a call would reach at an address which the model composed, and nobody
    /// has approved.
    pub fn unapproved_hosts(&self, effects: &Effects) -> Vec<String> {
        let composed = fetched(effects).filter(|url| !self.is_known(url));
        composed.map(|url| host(&url).to_owned()).collect()
    }

    /// Records that a person has approved these hosts, for this session and for those that it works
    /// for.
    pub fn approve_hosts(&self, hosts: &[String]) {
        for session in self.family.sessions() {
            for host in hosts {
                session
                    .recorder
                    .record(EventKind::HostApproved { host: host.clone() });
            }
        }
    }

    /// Whether `fetch` could go to this address with nobody being asked for it.
    pub fn may_contact_unasked(&self, address: &str) -> bool {
        let effects = Effects::from(vec![Effect::Fetch(address.into())]);
        if self.unapproved_hosts(&effects).is_empty() {
            return true;
        }
        let fetch = needing_approval(&ToolSpec::new("fetch", "", Value::Null));
        matches!(self.settings.judge(&fetch, &effects), Judgement::Allow)
    }

    /// Returns the rules for origins, in a form that holds neither the session nor its sandbox.
    pub fn origins(&self) -> Origins {
        let listed = self.settings.env.get(PRIVATE_ORIGINS_VARIABLE);
        Origins {
            policy: self.settings.policy(),
            workspace: self.settings.workspace.clone(),
            listed: listed.unwrap_or_default().to_lowercase(),
            heeds_host_rules: !self.settings.is_network_closed(),
            opened: self.family.own.opened_origins.clone(),
        }
    }

    fn note(&self, addresses: &[Url]) {
        let all: BTreeSet<_> = addresses.iter().map(digest_of).collect();
        for session in self.family.sessions() {
            session.recorder.record_with(|state, batch| {
                let new = all
                    .iter()
                    .filter(|digest| !state.given_addresses.contains(*digest));
                let digests: Vec<_> = new.cloned().collect();
                if !digests.is_empty() {
                    batch.push(EventKind::AddressesGiven { digests });
                }
            });
        }
    }

    fn is_known(&self, url: &Url) -> bool {
        let digest = digest_of(url);
        let is_in_journal = self.family.sessions().any(|session| {
            session.recorder.read(|state| {
                state.approved_hosts.contains(host(url)) || state.given_addresses.contains(&digest)
            })
        });
        is_in_journal
            || self
                .origins()
                .is_approved(&url.origin().ascii_serialization())
    }
}

/// Which addresses are denied, and which closed origins have been opened.
pub(crate) struct Origins {
    policy: Arc<dyn Policy>,
    workspace: Workspace,
    /// The origins that the environment opens, separated by commas or spaces.
    listed: String,
    /// Whether a `host` rule opens an origin, which it does not under `--sandbox`.
    heeds_host_rules: bool,
    /// The origins that a person has opened for the session.
    opened: Arc<Mutex<BTreeSet<String>>>,
}

impl Origins {
    /// Opens an origin for the session.
    pub fn approve(&self, origin: &str) {
        lock(&self.opened).insert(origin.into());
    }

    fn is_opened_by_host_rule(&self, origin: &str) -> bool {
        let opens = |url| self.policy.judge_host(&url, &self.workspace) == HostAccess::Private;
        self.heeds_host_rules && Url::parse(origin).is_ok_and(opens)
    }
}

impl AddressRules for Origins {
    fn check(&self, address: &str) -> Result<()> {
        self.policy.check_address(address, &self.workspace)
    }

    fn is_approved(&self, origin: &str) -> bool {
        let mut listed = self.listed.split([',', ' ']);
        listed.any(|listed| listed.trim_end_matches('/') == origin)
            || lock(&self.opened).contains(origin)
            || self.policy.opens_origin(origin)
            || self.is_opened_by_host_rule(origin)
    }
}

/// Returns the tool as it is judged for a call to an unapproved host.
pub(crate) fn needing_approval(tool: &ToolSpec) -> ToolSpec {
    let mut tool = tool.clone();
    if tool.access.permission == Permission::Auto {
        tool.access = Access {
            permission: Permission::Confirm,
            ..tool.access
        };
    }
    tool
}

fn fetched(effects: &Effects) -> impl Iterator<Item = Url> {
    effects.iter().filter_map(|effect| match effect {
        Effect::Fetch(address) => Url::parse(address).ok(),
        _ => None,
    })
}

/// Finds the addresses in a text. It also finds `docs.rs/tokio`, as people write it, and an address
/// as Markdown or HTML escapes it.
fn addresses_in(text: &str) -> Vec<Url> {
    let text = text
        .replace("&amp;", "&")
        .replace("\\(", "(")
        .replace("\\)", ")");
    let mut finder = LinkFinder::new();
    finder.kinds(&[LinkKind::Url]).url_must_have_scheme(false);
    let links = finder.links(&text).take(MAX_ADDRESSES);
    links
        .filter_map(|link| parse_with_or_without_scheme(link.as_str()))
        .collect()
}

fn parse_with_or_without_scheme(link: &str) -> Option<Url> {
    let as_written = Url::parse(link).ok().filter(Url::has_host);
    as_written.or_else(|| Url::parse(&format!("https://{link}")).ok())
}

fn host(url: &Url) -> &str {
    url.host_str().unwrap_or_default()
}

/// Returns what the server gets to see. The scheme and a last slash can carry nothing of note, and
/// models change them.
fn without_scheme(url: &Url) -> &str {
    url[Position::BeforeHost..Position::AfterQuery].trim_end_matches('/')
}

/// Returns what the journal holds of an address, which may itself hold a secret.
fn digest_of(url: &Url) -> String {
    digest(without_scheme(url).as_bytes())[..DIGEST_CHARS].to_owned()
}

fn decoded_path_and_query(url: &Url) -> String {
    let written = &url[Position::BeforePath..Position::AfterQuery];
    percent_encoding::percent_decode_str(written)
        .decode_utf8_lossy()
        .to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_found_as_people_and_pages_write_them() {
        for (text, address) in [
            ("Read https://a.example/guide.", "https://a.example/guide"),
            (
                "(see <http://A.example:80/guide/#top>)",
                "https://a.example/guide",
            ),
            ("look at docs.rs/tokio, please", "https://docs.rs/tokio/"),
            ("`https://a.example/x`", "https://a.example/x"),
            (
                "[API](https://a.example/api?x=1) and more",
                "https://a.example/api?x=1",
            ),
            (
                "[API](https://a.example/api \"Title\")",
                "https://a.example/api",
            ),
            (
                r"[Rust](https://a.example/Rust_\(language\))",
                "https://a.example/Rust_(language)",
            ),
            (
                "<a href=\"https://a.example/?x=1&amp;y=2\">",
                "https://a.example/?x=1&y=2",
            ),
            (
                "{\"next\":\"https://a.example/2\",\"n\":1}",
                "https://a.example/2",
            ),
        ] {
            let found: Vec<_> = addresses_in(text).iter().map(digest_of).collect();
            assert_eq!(found, [digest_of(&Url::parse(address).unwrap())], "{text}");
        }
    }
}
