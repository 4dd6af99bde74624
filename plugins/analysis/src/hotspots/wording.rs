//! What names and literal texts say of themselves.

use std::net::Ipv4Addr;

use super::Rule;
use crate::markup::words;

pub fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|it| it == word)
}

pub fn has_word(name: &str, list: &str) -> bool {
    words(name).iter().any(|it| is_among(it, list))
}

/// A bare `token` or `key` is not one, since parsers and maps have those.
pub fn is_credential(name: &str) -> bool {
    const TOKENS: &str = "access auth refresh bearer api session id oauth jwt secret csrf github gitlab slack bot npm";
    const ABOUT_ONE: &str = "has is use uses need needs require requires show hide no with without ask prompt \
        missing invalid valid masked redacted hashed encrypted num max min";
    let words = words(name);
    let is_one = match Vec::from_iter(words.iter().map(String::as_str))[..] {
        [.., kind, "token"] => is_among(kind, TOKENS),
        [.., kind, "key"] => is_among(kind, "api secret private signing encryption master"),
        [.., last] => is_among(
            last,
            "password passwd passphrase secret apikey credentials authorization jwt",
        ),
        [] => false,
    };
    is_one && !words.iter().any(|it| is_among(it, ABOUT_ONE))
}

/// A literal that could be a credential, and is not a prompt, a mask or a field's name.
pub fn could_be_credential(text: &str) -> bool {
    text.len() >= 6 && !text.contains([' ', '*', '…', '<', '[']) && !is_credential(text)
}

/// The injections that a function or a variable of this name rules out.
pub fn safe_for(name: &str) -> &'static [Rule] {
    const CLEANERS: &str = "escape escaped esc escapestring quote quoted sanitize sanitized sanitise sanitised \
        purify dompurify bleach xss";
    let words = words(name);
    let has = |list| words.iter().any(|it| is_among(it, list));
    match has(CLEANERS) {
        true if has("html xml dompurify xss bleach markupsafe") => &[Rule::Html],
        true if has("shell shlex shellescape") => &[Rule::Shell],
        true if has("sql mysql pq identifier ident") => &[Rule::Sql],
        true => &Rule::INJECTIONS,
        false if has("stringify dumps repr") => &[Rule::Eval],
        false if has("html") && has("inner outer safe trusted") => &[Rule::Html],
        false if has("placeholders qmarks") => &[Rule::Sql],
        false => &[],
    }
}

/// The name of a setting that says where requests go, as opposed to a link or an identifier.
pub fn is_endpoint(name: &str) -> bool {
    const SERVICES: &str =
        "api base server service backend webhook upload download auth login token registry";
    let last = words(name).pop().unwrap_or_default();
    is_among(&last, "endpoint baseurl")
        || is_among(&last, "url base host") && has_word(name, SERVICES)
}

pub fn is_sql(text: &str) -> bool {
    let text = text.to_lowercase();
    let words = Vec::from_iter(text.trim_start_matches(['(', ' ']).split_whitespace());
    let has = |word| words.contains(&word);
    match words[..] {
        ["select" | "pragma" | "truncate", _, ..] | ["delete", "from", ..] => true,
        ["insert" | "replace" | "merge", ..] => has("into"),
        ["update", ..] => has("set"),
        ["create" | "drop" | "alter", ..] => words
            .iter()
            .take(4)
            .any(|it| is_among(it, "table index view database schema user role trigger")),
        _ => {
            has("select") && has("from")
                || has("where") && text.contains('=')
                || text.contains(" order by ")
        }
    }
}

/// The host of an unencrypted address, unless it is local, private, an example or a namespace.
pub fn plain_host(text: &str) -> Option<&str> {
    const LEFT_ALONE: &str = "localhost local localdomain internal lan svc test example invalid onion \
        example.com example.org example.net w3.org xmlsoap.org purl.org json-schema.org schema.org";
    let rest = text
        .strip_prefix("http://")
        .or_else(|| text.strip_prefix("ws://"))?;
    let host = rest
        .split(['/', '?', '#', ' ', '…'])
        .next()?
        .rsplit('@')
        .next()?
        .split(':')
        .next()?;
    let is_within = |domain| {
        host.strip_suffix(domain)
            .is_some_and(|it| it.is_empty() || it.ends_with('.'))
    };
    let is_public = match host.parse::<Ipv4Addr>() {
        Ok(ip) => {
            !(ip.is_loopback() || ip.is_private() || ip.is_link_local() || ip.is_unspecified())
        }
        Err(_) => {
            host.chars()
                .all(|it| it.is_alphanumeric() || ".-".contains(it))
                && host
                    .rsplit_once('.')
                    .is_some_and(|(_, top)| top.starts_with(char::is_alphabetic))
                && !LEFT_ALONE.split(' ').any(is_within)
        }
    };
    is_public.then_some(host)
}
