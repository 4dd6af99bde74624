//! Tells an address that the model was given from one that it composed, which can carry whatever it
//! has read.

use std::collections::{BTreeSet, HashSet};

use linkify::{LinkFinder, LinkKind};
use url::{Position, Url};
use wstack_api::protocol::digest;
use wstack_api::{Access, AddressRules, Effect, Effects, EventKind, Permission, ToolSpec};

use crate::permission::Judgement;
use crate::turn::Turn;

/// Of one prompt or one result. Any further address counts as composed.
const MAX_ADDRESSES: usize = 2000;
const DIGEST_CHARS: usize = 16;

/// The part of a session's state that says where it may go unasked.
#[derive(Default)]
pub(crate) struct KnownAddresses {
    pub digests: HashSet<String>,
    pub approved_hosts: HashSet<String>,
}

impl KnownAddresses {
    fn covers(&self, url: &Url) -> bool {
        self.approved_hosts.contains(host(url)) || self.digests.contains(&digest_of(url))
    }
}

impl Turn {
    /// Notes the addresses in a text that a person wrote.
    pub fn note_addresses_in_prompt(&self, prompt: &str) {
        self.note_addresses(addresses_in(prompt));
    }

    /// Notes the addresses that a page or a search has offered, but for those that it only repeats
    /// from the request. Any site with a search box would otherwise vouch for what the model typed
    /// into it.
    pub fn note_addresses_in_answer(&self, text: &str, effects: &Effects) {
        let requests: Vec<_> = fetched(effects)
            .map(|url| decoded_path_and_query(&url))
            .collect();
        let mut found = addresses_in(text);
        found.retain(|url| {
            let repeated = without_scheme(url).to_lowercase();
            !requests.iter().any(|request| request.contains(&repeated))
        });
        self.note_addresses(found);
    }

    fn note_addresses(&self, addresses: Vec<Url>) {
        let all: BTreeSet<_> = addresses.iter().map(digest_of).collect();
        for session in self.sessions() {
            session.recorder.record_with(|state| {
                let digests: Vec<_> = all
                    .iter()
                    .filter(|digest| !state.addresses.digests.contains(*digest))
                    .cloned()
                    .collect();
                (
                    (!digests.is_empty()).then_some(EventKind::AddressesGiven { digests }),
                    (),
                )
            });
        }
    }

    /// The hosts that a call would reach at an address which the model composed, and nobody has
    /// approved.
    pub fn unapproved_hosts(&self, effects: &Effects) -> Vec<String> {
        let composed = fetched(effects).filter(|url| !self.is_known(url));
        composed.map(|url| host(&url).to_owned()).collect()
    }

    /// A person has approved these, for this session and for those that it works for.
    pub fn approve_hosts(&self, hosts: &[String]) {
        for session in self.sessions() {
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
        let fetch = needing_approval(&ToolSpec::new("fetch", "", serde_json::Value::Null));
        matches!(
            self.setup
                .policy
                .judge(&fetch, &effects, &self.setup.workspace),
            Judgement::Allow
        )
    }

    fn is_known(&self, url: &Url) -> bool {
        self.sessions()
            .any(|session| session.recorder.read(|state| state.addresses.covers(url)))
            || self
                .origins()
                .is_approved(&url.origin().ascii_serialization())
    }
}

/// The tool as it is judged for a call to an unapproved host.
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

/// Also finds `docs.rs/tokio`, as people write it, and an address as Markdown or HTML escapes it.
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

/// What the server gets to see. The scheme and a last slash can carry nothing of note, and models
/// change them.
fn without_scheme(url: &Url) -> &str {
    url[Position::BeforeHost..Position::AfterQuery].trim_end_matches('/')
}

/// The journal holds digests, since an address may hold a secret.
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
