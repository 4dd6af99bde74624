//! Keeps what `secretEnv` has typed out of all that the tools say.

use std::sync::{Arc, Mutex};

use wstack_api::protocol::text::headline;
use wstack_api::secrets::{KnownValues, Reach};
use wstack_api::{Context, Error, Result, lock};

use super::BrowserLoan;

/// Anything shorter is also in ordinary text, where the marker would give it away.
const SHORTEST: usize = 4;
const LONGEST: usize = 8 << 10;

/// The value of a variable.
pub struct Secret {
    pub name: String,
    pub value: String,
}

impl Secret {
    pub fn from_variable(name: &str, cx: &Context) -> Result<Self> {
        let is_name = name.starts_with(|it: char| it.is_ascii_uppercase() || it == '_')
            && name
                .chars()
                .all(|it| it.is_ascii_uppercase() || it.is_ascii_digit() || it == '_');
        if !is_name {
            return Err(Error::invalid("`secretEnv` is not the name of a variable")
                .hint("give one in upper case, such as `TEST_PASSWORD`, and not its value"));
        }
        let value = cx.env().get(name).ok_or_else(|| {
            Error::not_found(format!("{name} is not set in the session's environment")).hint(
                format!("the user can export it, or store it with `wstack auth set {name}`"),
            )
        })?;
        let holds = |key: &String| {
            key.trim() == value.trim() || key.len() >= 16 && value.contains(key.trim())
        };
        if cx.service::<BrowserLoan>()?.provider_keys.iter().any(holds) {
            return Err(Error::denied(format!(
                "{name} holds a model provider's key, which no page may get"
            )));
        }
        if !(SHORTEST..=LONGEST).contains(&value.trim().len()) {
            return Err(Error::invalid(format!(
                "{name} cannot be kept secret: it is not {SHORTEST} to {LONGEST} bytes long"
            )));
        }
        Ok(Self {
            name: name.into(),
            value: value.into(),
        })
    }
}

/// All that one agent has typed, in any of its browser sessions: a server may show one what another
/// sent.
#[derive(Clone, Default)]
pub struct Secrets(Arc<Mutex<KnownValues>>);

impl Secrets {
    pub fn add(&self, secret: &Secret) {
        lock(&self.0).add(&secret.name, &secret.value, Reach::Anywhere);
    }

    pub fn hide(&self, text: &str) -> String {
        lock(&self.0).redact(text).unwrap_or_else(|| text.into())
    }

    /// A page's text as one short line. It is hidden first, since part of a secret would not be
    /// recognised.
    pub fn line(&self, text: &str, max_chars: usize) -> String {
        let text = self.hide(text);
        let words = text
            .split(|it: char| it.is_whitespace() || it.is_control())
            .filter(|it| !it.is_empty());
        headline(
            &words.take(max_chars).collect::<Vec<_>>().join(" "),
            max_chars,
        )
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};

    use super::*;

    #[test]
    fn a_secret_is_hidden_however_it_is_escaped_and_wherever_it_is_cut() {
        let secrets = Secrets::default();
        secrets.add(&Secret {
            name: "PW".into(),
            value: r#"a b&"é1"#.into(),
        });
        let base64 = BASE64_STANDARD_NO_PAD.encode(r#"a b&"é1"#);
        for spelling in [
            r#"a b&"é1"#,
            "a+b%26%22%C3%A91",
            "a%20b&%22%c3%a91",
            r#"a b&\"\u00e91"#,
            "a b&amp;&quot;é1",
            &base64,
        ] {
            assert_eq!(secrets.hide(&format!("<{spelling}>")), "<[REDACTED:PW]>");
        }
        assert_eq!(secrets.line("is\n a b&\"é1", 7), "is [RED…");
    }
}
