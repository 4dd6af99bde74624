//! The passwords inside a variable's value, such as a connection string or a piece of JSON.
//!
//! Unlike in other text, a password counts here however weak it is, because nothing else in such a
//! value is like one.

use super::names::{self, Naming};
use super::{Scanner, assignments, values};

/// Last words of the names of connection strings.
const CONNECTION_WORDS: &[&str] = &["CONN", "CONNECT", "CONNECTION", "DSN", "STRING", "LOGON"];

/// The parts of the variable's value that are secret.
pub fn secrets_in<'a>(name: &str, value: &'a str) -> Vec<&'a str> {
    let mut parts = secret_fields(value);
    parts.extend(password_before_host(name, value));
    parts.retain(|part| !values::is_placeholder(part) && !values::is_switch(part));
    let scanner = Scanner::default();
    parts.extend(
        scanner
            .find(value)
            .into_iter()
            .map(|finding| &value[finding.range]),
    );
    parts
}

/// The values in `Pwd=…;`, `&password=…`, ` password=…` and `"client_secret": "…"`.
fn secret_fields(text: &str) -> Vec<&str> {
    let mut fields = Vec::new();
    for field in assignments::all(text) {
        if names::judge(field.name) < Naming::Credential && !field.name.eq_ignore_ascii_case("pwd")
        {
            continue;
        }
        let rest = &text[field.value.start..];
        let before = &text[..field.name_start];
        let end = if field.is_quoted {
            rest.find(&text[field.value.start - 1..field.value.start])
        } else if text[field.name_start + field.name.len()..].starts_with(':') {
            // Such as `token:8080` and `arn:aws:secret:name`.
            continue;
        } else if before.ends_with(['?', '&']) {
            rest.find('&')
        } else if before.ends_with(',') {
            rest.find(',')
        } else {
            rest.find(';').or(rest.find(' '))
        };
        fields.push(rest[..end.unwrap_or(rest.len())].trim_end_matches('\\'));
    }
    fields
}

/// The password in Go's `user:password@tcp(host)/name` and in Oracle's
/// `user/password@host:1521/name`.
fn password_before_host<'a>(name: &str, value: &'a str) -> Option<&'a str> {
    let value = value.strip_prefix("jdbc:oracle:thin:").unwrap_or(value);
    let (login, place) = value.rsplit_once('@')?;
    let (user, password) = login.split_once([':', '/'])?;
    let is_user = !user.is_empty()
        && user
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    let has_scheme = password.starts_with("//") || ["mailto", "sip", "sips"].contains(&user);
    if !is_user || has_scheme || value.contains(' ') || place.starts_with("sha256:") {
        return None;
    }
    // Without either of these, it may be `actions/checkout@v4`.
    let has_port = place
        .split([':', '/'])
        .nth(1)
        .is_some_and(|port| port.parse::<u16>().is_ok());
    let is_server = has_port || place.starts_with('/') || place.contains('(');
    let last_word = values::pieces(name)
        .last()
        .unwrap_or_default()
        .to_ascii_uppercase();
    (is_server || CONNECTION_WORDS.contains(&last_word.as_str())).then_some(password)
}
