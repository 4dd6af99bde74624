//! Passwords in addresses of any scheme.
//!
//! A URL parser is of no use here: people leave `@`, `/` and `#` in a password unescaped, and
//! drivers accept that.

use std::ops::Range;

use super::{Finding, values};

const LONGEST_LOGIN: usize = 2048;

/// The passwords in a text, but for placeholders and those that protect nothing.
pub fn find<'a>(text: &str) -> impl Iterator<Item = Finding<'a>> {
    memchr::memmem::find_iter(text.as_bytes(), "://").filter_map(|at| {
        let is_in_scheme = |letter: char| letter.is_ascii_alphanumeric() || letter == '+';
        let before_scheme = text[..at].trim_end_matches(is_in_scheme);
        let scheme = &text[before_scheme.len()..at];
        let start = at + "://".len();
        let address = address_at(&text[start..], before_scheme.ends_with('\''));
        let password = token_in(address).or_else(|| password_in(address, scheme))?;
        Some(Finding::new(
            kind(scheme),
            start + password.start..start + password.end,
        ))
    })
}

/// The address that starts the text, up to white space, a quote or the next address.
fn address_at(text: &str, is_in_single_quotes: bool) -> &str {
    let text = &text[..text.floor_char_boundary(LONGEST_LOGIN)];
    let ends_it = |&(at, letter): &(usize, char)| match letter {
        '"' | '`' => true,
        '\'' => is_in_single_quotes,
        ':' => text[at..].starts_with("://"),
        '\\' => text[at..].starts_with("\\n"),
        _ => letter.is_whitespace(),
    };
    text.char_indices()
        .find(ends_it)
        .map_or(text, |(end, _)| &text[..end])
}

/// A login that is one generated word, as in the addresses of git hosts and of a Sentry on one's
/// own server.
fn token_in(address: &str) -> Option<Range<usize>> {
    let (login, _) = address.split_once('@')?;
    let is_one_word = login
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    let is_token = is_one_word
        && login.len() >= 20
        && values::is_random(login)
        && !values::has_giveaway(login);
    is_token.then_some(0..login.len())
}

fn password_in(address: &str, scheme: &str) -> Option<Range<usize>> {
    let (user, rest) = address.split_once(':')?;
    // After `git@host:` comes a port or a path.
    if user.contains(['/', '[', '?', '#', '\\']) || user.starts_with("git@") {
        return None;
    }
    let length = password_length(rest)?;
    let password = &rest[..length];
    let is_digest = rest[length..].starts_with("@sha256:");
    let is_drive = user.len() == 1 && password.starts_with(['/', '\\']);
    let is_harmless =
        password == user || values::is_placeholder(password) || values::is_stock(password);
    if is_digest || is_drive || is_harmless || is_port_and_path(scheme, user, password) {
        return None;
    }
    let start = user.len() + 1;
    Some(start..start + length)
}

/// The password ends at the last `@`, unless that comes after what is plainly a host and its path.
fn password_length(rest: &str) -> Option<usize> {
    let mut end = None;
    for (at, _) in rest.match_indices('@') {
        end = Some(at);
        let after = &rest[at + 1..];
        let host = after.trim_start_matches(|letter: char| {
            letter.is_ascii_alphanumeric() || ".-".contains(letter)
        });
        let (host, after_host) = after.split_at(after.len() - host.len());
        let after_port =
            after_host.trim_start_matches(|letter: char| letter == ':' || letter.is_ascii_digit());
        if is_host(host) && after_port.starts_with(['/', '?', ',', ')', ']']) {
            break;
        }
    }
    end
}

/// Whether `user:password` is really a host with its port and more, as in
/// `http://localhost:4873/@scope/name`.
fn is_port_and_path(scheme: &str, user: &str, password: &str) -> bool {
    let Some(end) = password.find(['/', '?', '#', ',', ')', ']', '\'', '>', '<']) else {
        return false;
    };
    let port = &password[..end];
    let is_number = port.parse::<u16>().is_ok();
    let is_blank =
        port.eq_ignore_ascii_case("port") || !port.is_empty() && values::is_placeholder(port);
    let is_web = ["http", "https", "ws", "wss"].contains(&scheme);
    is_blank || is_number && (is_web || is_host(user))
}

fn is_host(name: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty()
            && label
                .bytes()
                .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    };
    name == "localhost" || name.len() > 4 && name.contains('.') && name.split('.').all(is_label)
}

fn kind(scheme: &str) -> &'static str {
    match scheme.split('+').next() {
        Some("mongodb") => "mongodb_uri",
        Some("postgres" | "postgresql") => "postgres_uri",
        Some("mysql") => "mysql_uri",
        Some("redis" | "rediss") => "redis_uri",
        _ => "url_password",
    }
}
