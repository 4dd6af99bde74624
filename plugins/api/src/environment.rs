use std::fmt;
use std::path::Path;
use std::sync::Arc;

use wstack_protocol::methods::Variables;

/// Lists private origins that `fetch` and the browser may reach, with commas between them.
pub const PRIVATE_ORIGINS_VARIABLE: &str = "WRONGSTACK_BROWSER_PRIVATE_ORIGINS";

/// A session's variables, as its client sent them. Nothing reads the daemon's own.
#[derive(Clone, Default, PartialEq)]
pub struct Environment {
    public: Arc<Variables>,
    secret: Arc<Variables>,
    passed: Arc<[String]>,
    sealed: Arc<[String]>,
}

impl Environment {
    pub fn new(variables: Variables) -> Self {
        Self::with_secrets(variables, &[])
    }

    /// `names` are secret beside those that look it.
    pub fn with_secrets(variables: Variables, names: &[&str]) -> Self {
        let usable = |(name, value): &(String, String)| {
            !name.is_empty() && !name.contains(['=', '\0']) && !value.contains('\0')
        };
        let (secret, public): (Variables, Variables) =
            variables.into_iter().filter(usable).partition(|(name, value)| {
                is_secret(name, value) || names.iter().any(|it| is_same_name(it, name))
            });
        Self { public: public.into(), secret: secret.into(), ..Self::default() }
    }

    /// Adds secrets that the client did not send. No command gets those named in `sealed`, whatever is passed.
    #[must_use]
    pub fn with_stored(mut self, stored: Variables, sealed: impl Fn(&str) -> bool) -> Self {
        let missing: Vec<_> = stored.into_iter().filter(|(name, _)| self.get(name).is_none()).collect();
        self.sealed = missing.iter().map(|(name, _)| name.clone()).filter(|name| sealed(name)).collect();
        for (name, value) in missing {
            Arc::make_mut(&mut self.public).retain(|other, _| !is_same_name(other, &name));
            Arc::make_mut(&mut self.secret).insert(name, value);
        }
        self
    }

    /// Lets commands have these secrets. A name may end in `*`.
    #[must_use]
    pub fn passing(self, names: &[String]) -> Self {
        Self { passed: names.into(), ..self }
    }

    /// A variable that is set and not empty, secret or not.
    pub fn get(&self, name: &str) -> Option<&str> {
        let found = self.public.get(name).or_else(|| self.secret.get(name)).or_else(|| {
            let mut all = self.public.iter().chain(self.secret.iter());
            cfg!(windows).then(|| all.find(|(other, _)| is_same_name(other, name)))?.map(|(_, value)| value)
        });
        found.map(String::as_str).filter(|value| !value.is_empty())
    }

    /// What `~` stands for. On Windows, `HOME` may be a path that only some shell understands.
    pub fn user_home(&self) -> Option<&Path> {
        ["HOME", "USERPROFILE"]
            .iter()
            .filter_map(|name| self.get(name))
            .map(Path::new)
            .find(|it| it.is_absolute())
    }

    /// The variables that may be written to disk.
    pub fn public(&self) -> &Variables {
        &self.public
    }

    pub fn secrets(&self) -> &Variables {
        &self.secret
    }

    /// What a command inherits.
    pub fn for_commands(&self) -> impl Iterator<Item = (&String, &String)> {
        self.public.iter().chain(self.secret.iter().filter(|(name, _)| self.is_passed(name)))
    }

    /// The names of the variables that commands do not get.
    pub fn withheld(&self) -> impl Iterator<Item = &str> {
        self.secret.keys().map(String::as_str).filter(|name| !self.is_passed(name))
    }

    fn is_passed(&self, name: &str) -> bool {
        let admits = |pattern: &String| match pattern.strip_suffix('*') {
            Some(prefix) => name.get(..prefix.len()).is_some_and(|start| is_same_name(start, prefix)),
            None => is_same_name(pattern, name),
        };
        !self.sealed.iter().any(|it| is_same_name(it, name)) && self.passed.iter().any(admits)
    }
}

fn is_same_name(one: &str, other: &str) -> bool {
    if cfg!(windows) { one.eq_ignore_ascii_case(other) } else { one == other }
}

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.public.keys().chain(self.secret.keys())).finish()
    }
}

pub(crate) fn is_secret(name: &str, value: &str) -> bool {
    (has_secret_name(&name.to_ascii_uppercase()) || has_secret_shape(value)) && !is_development_address(value)
}

/// Such as `http://localhost:3000` and `postgres://app:app@localhost/app`, which a project's tests need.
fn is_development_address(value: &str) -> bool {
    let Some((_, rest)) = value.split_once("://").filter(|_| !value.contains('?')) else { return false };
    let (login, place) = rest.rsplit_once('@').unwrap_or(("", rest));
    login.split_once(':').is_none_or(|(user, password)| user == password)
        && matches!(place.split([':', '/']).next(), Some("localhost" | "127.0.0.1"))
}

/// Judges whole words, so that `GIT_AUTHOR_NAME` and `TOKENIZERS_PARALLELISM` pass.
fn has_secret_name(name: &str) -> bool {
    const WORDS: &[&str] = &[
        "KEY",
        "KEYS",
        "AUTH",
        "AUTHORIZATION",
        "BEARER",
        "COOKIE",
        "PRIVATE",
        "PASS",
        "PAT",
        "SSHPASS",
        "WEBHOOK",
    ];
    const ENDINGS: &[&str] = &[
        "TOKEN",
        "SECRET",
        "SECRETS",
        "PASSWORD",
        "PASSWD",
        "PASSPHRASE",
        "APIKEY",
        "CREDENTIAL",
        "CREDENTIALS",
    ];
    // Git fails outright when it has `GIT_CONFIG_COUNT` without these keys.
    if ["SSH_AUTH_SOCK", PRIVATE_ORIGINS_VARIABLE].contains(&name) || name.starts_with("GIT_CONFIG_KEY_") {
        return false;
    }
    name.ends_with("_PWD")
        || name == "BW_SESSION"
        || name.starts_with("OP_SESSION_")
        || (name.split(|it: char| !it.is_ascii_alphanumeric()))
            .any(|word| WORDS.contains(&word) || ENDINGS.iter().any(|ending| word.ends_with(ending)))
}

fn has_secret_shape(value: &str) -> bool {
    const PREFIXES: &[&str] = &[
        "sk-",
        "sk_live_",
        "sk_test_",
        "ghp_",
        "gho_",
        "ghs_",
        "github_pat_",
        "glpat-",
        "xoxb-",
        "xoxp-",
        "AKIA",
        "AIza",
        "hf_",
        "gsk_",
        "eyJ",
    ];
    let login = value.split_once("://").and_then(|(_, rest)| rest.split('/').next()?.rsplit_once('@'));
    value.len() >= 20 && PREFIXES.iter().any(|prefix| value.starts_with(prefix))
        || value.contains("PRIVATE KEY-----")
        || ["password=", "bearer ", "bearer%20"].iter().any(|sign| value.to_ascii_lowercase().contains(sign))
        || login.is_some_and(|(user, _)| user.contains(':'))
}

#[cfg(test)]
mod tests {
    use super::is_secret;

    #[test]
    fn secrets_are_known_by_name_or_by_shape() {
        for name in ["NPM_TOKEN", "PGPASSWORD", "AWS_SECRET_ACCESS_KEY", "npm_config__authToken", "MYSQL_PWD"]
        {
            assert!(is_secret(name, "x"), "{name}");
        }
        for name in
            ["GIT_AUTHOR_NAME", "SSH_AUTH_SOCK", "XAUTHORITY", "KEYBOARD", "PWD", "OLDPWD", "GOPRIVATE"]
        {
            assert!(!is_secret(name, "x"), "{name}");
        }
        assert!(is_secret("DATABASE_URL", "postgres://app:hunter2@db/app"));
        assert!(!is_secret("DATABASE_URL", "postgres://app@db:5432/app"));
        assert!(!is_secret("DATABASE_URL", "postgres://app:app@localhost/app"));
        assert!(
            is_secret("SLACK_WEBHOOK_URL", "https://example.invalid/a")
                && is_secret("CONN", "Server=x;Password=y")
        );
        assert!(!is_secret("AUTH_URL", "http://localhost:3000"));
    }
}
