//! A session's environment variables, with its secrets kept apart.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use wstack_protocol::methods::Variables;

use crate::secrets::is_secret_variable;

/// The variable that lists the private origins which `fetch` and the browser may reach, with commas
/// between them.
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
    /// Takes a client's variables, and sets apart those that look secret.
    pub fn new(variables: Variables) -> Self {
        Self::with_secrets(variables, &[])
    }

    /// Does as [`new`](Self::new), and also takes the variables in `names` for secrets.
    pub fn with_secrets(variables: Variables, names: &[&str]) -> Self {
        let usable = |(name, value): &(String, String)| {
            !name.is_empty() && !name.contains(['=', '\0']) && !value.contains('\0')
        };
        let (secret, public): (Variables, Variables) = variables
            .into_iter()
            .filter(usable)
            .partition(|(name, value)| {
                is_secret_variable(name, value)
                    || names.iter().any(|secret| is_same_name(secret, name))
            });
        Self {
            public: public.into(),
            secret: secret.into(),
            ..Self::default()
        }
    }

    /// Adds secrets that the client did not send. No command gets those named in `sealed`, whatever
    /// is passed.
    #[must_use]
    pub fn with_stored(mut self, stored: Variables, sealed: impl Fn(&str) -> bool) -> Self {
        let missing: Vec<_> = stored
            .into_iter()
            .filter(|(name, _)| self.get(name).is_none())
            .collect();
        self.sealed = missing
            .iter()
            .map(|(name, _)| name.clone())
            .filter(|name| sealed(name))
            .collect();
        for (name, value) in missing {
            Arc::make_mut(&mut self.public).retain(|other, _| !is_same_name(other, &name));
            Arc::make_mut(&mut self.secret).insert(name, value);
        }
        self
    }

    /// Returns whether a variable holds a provider's key that was stored, and not sent by the
    /// client.
    pub fn is_stored_key(&self, name: &str) -> bool {
        self.sealed.iter().any(|sealed| is_same_name(sealed, name))
    }

    /// Lets commands have these secrets. A name may end in `*`.
    #[must_use]
    pub fn passing(self, names: &[String]) -> Self {
        Self {
            passed: names.into(),
            ..self
        }
    }

    /// Replaces the `PATH`.
    #[must_use]
    pub fn with_search_path(mut self, path: String) -> Self {
        let public = Arc::make_mut(&mut self.public);
        public.retain(|name, _| !is_same_name(name, "PATH"));
        public.insert("PATH".into(), path);
        self
    }

    /// Replaces the variables that are not secret.
    #[must_use]
    pub fn with_public(self, variables: Variables) -> Self {
        Self {
            public: variables.into(),
            ..self
        }
    }

    /// Returns the value of a variable that is set and not empty, whether it is secret or not.
    pub fn get(&self, name: &str) -> Option<&str> {
        let found = self
            .public
            .get(name)
            .or_else(|| self.secret.get(name))
            .or_else(|| {
                let mut all = self.public.iter().chain(self.secret.iter());
                cfg!(windows)
                    .then(|| all.find(|(other, _)| is_same_name(other, name)))?
                    .map(|(_, value)| value)
            });
        found.map(String::as_str).filter(|value| !value.is_empty())
    }

    /// Returns the folder that `~` stands for. On Windows, `HOME` may be a path that only some
    /// shell understands, so `USERPROFILE` is tried too.
    pub fn user_home(&self) -> Option<&Path> {
        ["HOME", "USERPROFILE"]
            .iter()
            .filter_map(|name| self.get(name))
            .map(Path::new)
            .find(|home| home.is_absolute())
    }

    /// Returns the variables that may be written to disk.
    pub fn public(&self) -> &Variables {
        &self.public
    }

    /// Returns the variables that must never be written to disk.
    pub fn secrets(&self) -> &Variables {
        &self.secret
    }

    /// Returns the variables that a command inherits.
    pub fn for_commands(&self) -> impl Iterator<Item = (&String, &String)> {
        self.public
            .iter()
            .chain(self.secret.iter().filter(|(name, _)| self.is_passed(name)))
    }

    /// Returns the names of the variables that commands do not get.
    pub fn withheld(&self) -> impl Iterator<Item = &str> {
        self.secret
            .keys()
            .map(String::as_str)
            .filter(|name| !self.is_passed(name))
    }

    /// Returns whether commands would get a secret of this name.
    pub fn is_passed(&self, name: &str) -> bool {
        let admits = |pattern: &String| match pattern.strip_suffix('*') {
            Some(prefix) => name
                .get(..prefix.len())
                .is_some_and(|start| is_same_name(start, prefix)),
            None => is_same_name(pattern, name),
        };
        !self.is_stored_key(name) && self.passed.iter().any(admits)
    }
}

fn is_same_name(one: &str, other: &str) -> bool {
    if cfg!(windows) {
        one.eq_ignore_ascii_case(other)
    } else {
        one == other
    }
}

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list()
            .entries(self.public.keys().chain(self.secret.keys()))
            .finish()
    }
}
