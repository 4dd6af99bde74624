//! What a new session is made from.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use wstack_api::{BoxFuture, Environment, follow_links};
use wstack_protocol::methods::Variables;
use wstack_protocol::{Error, Origin, Result};

use crate::base::config::Config;
use crate::base::project::Project;

const MAX_NAME_CHARS: usize = 100;

/// A request for a session.
#[derive(Default)]
pub struct NewSession {
    /// The id, if it was given out before the session was made.
    pub id: Option<String>,
    /// The directory to work in, which also decides the project.
    pub cwd: PathBuf,
    /// The variables, secret ones included.
    pub env: Variables,
    /// The name by which people and agents can refer to it.
    pub name: Option<String>,
    /// Who it is made for.
    pub origin: Origin,
    /// The session that it works for, if it is a subagent.
    pub parent: Option<String>,
    /// The model, unless config is to choose.
    pub model: Option<String>,
    /// Whether its turns need no approvals, unless they say otherwise.
    pub yolo: bool,
    /// Whether its turns run as under `--auto`, unless they say otherwise.
    pub auto: bool,
    /// Makes the checkout that it works in, if it is to have one of its own.
    pub checkout: Option<Arc<dyn CheckoutMaker>>,
    /// The commit that the checkout starts at, instead of the one that `cwd` has checked out.
    /// Whoever names it also runs `worktree.setup`, since the commit may hold an agent's work.
    pub start: Option<String>,
    /// The checkout whose installed packages the new one gets, instead of the one around `cwd`.
    pub like: Option<PathBuf>,
    /// Replaces the first part of the system prompt.
    pub role: Option<String>,
}

/// Gives a new session a checkout and a branch of its own.
pub trait CheckoutMaker: Send + Sync {
    /// Makes the checkout, ready to be worked in.
    fn make<'a>(&'a self, request: CheckoutRequest<'a>) -> BoxFuture<'a, Result<Checkout>>;
}

/// The session that a checkout is for.
pub struct CheckoutRequest<'a> {
    /// The project to branch from.
    pub project: &'a Project,
    /// That project's config.
    pub config: &'a Config,
    /// The id that the session will have.
    pub session_id: &'a str,
    /// The session's name, if it has one.
    pub session_name: Option<&'a str>,
    /// The session's variables.
    pub env: &'a Environment,
    /// As in [`NewSession::start`].
    pub start: Option<&'a str>,
    /// As in [`NewSession::like`].
    pub like: Option<&'a Path>,
}

/// A checkout that was made for a session.
pub struct Checkout {
    /// Its root.
    pub path: PathBuf,
    /// The branch that it has checked out.
    pub branch: String,
    /// Where it began.
    pub base: Base,
}

/// Where a session's own checkout began.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Base {
    /// The commit.
    pub commit: String,
    /// The branch that was checked out where the session was asked for, unless none was.
    pub branch: Option<String>,
}

/// Fails if a session cannot have this name.
pub fn check_name(name: &str) -> Result<()> {
    if name.trim().is_empty()
        || name.chars().count() > MAX_NAME_CHARS
        || name.contains(char::is_control)
    {
        return Err(Error::invalid(format!(
            "a session's name must be one line of 1 to {MAX_NAME_CHARS} characters"
        )));
    }
    Ok(())
}

impl Checkout {
    /// Returns the directory here that matches `cwd` under `root`, or else this checkout's root.
    pub(super) fn counterpart(&self, cwd: &Path, root: &Path) -> PathBuf {
        let relative = cwd.strip_prefix(root).unwrap_or(Path::new(""));
        let inside = self.path.join(relative);
        follow_links(if inside.is_dir() { &inside } else { &self.path })
    }
}
