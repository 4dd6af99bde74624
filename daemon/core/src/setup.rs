//! The values that the host gives to a turn or to a direct tool call.
//!
//! Each is plain data that is written as one struct literal, so that it is complete when it is
//! built. A direct call takes a [`CallSetup`], and a turn takes a [`TurnSetup`], which holds one.

use std::path::PathBuf;
use std::sync::Arc;

use wstack_api::protocol::AgentMode;
use wstack_api::{Environment, Profile, Provider, Services, Workspace};

use crate::permission::Policy;
use crate::{CallObserver, Config, Inbound, Parts, Sandbox, Sponsor};

/// Everything that a turn runs with.
#[derive(Clone)]
pub struct TurnSetup {
    /// What the turn's tools and hooks run with.
    pub call: CallSetup,
    /// Who wrote the prompt. Only the addresses in a person's prompt may be fetched unasked.
    pub author: Author,
    /// Where the skills, commands and instructions are.
    pub guidance: Guidance,
    /// The session's mail, which is delivered between steps.
    pub inbound: Option<Arc<dyn Inbound>>,
    /// What the person is told when the turn starts.
    pub warnings: Vec<String>,
}

/// Everything that a tool or a hook runs with, in a turn or outside one.
#[derive(Clone)]
pub struct CallSetup {
    /// Where the work happens, and with which rights.
    pub scope: ScopeSettings,
    /// The model, if there is one. Most tools and some commands need none.
    pub model: Option<Model>,
    /// The limits on steps, time, retries, context and spending.
    pub limits: Config,
    /// Who can answer.
    pub audience: Audience,
    /// The replaceable pieces, such as the stores and the compactor.
    pub parts: Parts,
    /// What the host attaches.
    pub attachments: Attachments,
}

/// Where work happens and what it may do.
#[derive(Clone)]
pub struct ScopeSettings {
    /// The project and the working directory.
    pub workspace: Workspace,
    /// The variables. Commands inherit those that are not secret.
    pub env: Environment,
    /// Further values to keep out of the conversation, such as the keys in config.
    pub secrets: Vec<String>,
    /// The umask for new files and commands, if it is not this process's own.
    pub umask: Option<u32>,
    /// Decides which calls pass, which need approval and which are denied.
    pub policy: Arc<dyn Policy>,
    /// Whether programs that the repository chooses may run unasked.
    pub trusted: bool,
    /// The mode, such as `plan`, unless it is the default one.
    pub mode: Option<AgentMode>,
    /// Confines every program that a tool or a hook runs.
    pub sandbox: Option<Arc<Sandbox>>,
}

impl ScopeSettings {
    /// Whether the mode refuses every call that could change something.
    pub fn is_read_only(&self) -> bool {
        self.mode.as_ref().is_some_and(|mode| mode.read_only)
    }
}

/// A model and the provider that serves it.
#[derive(Clone)]
#[non_exhaustive]
pub struct Model {
    /// The name, as `provider/model`.
    pub name: String,
    /// The provider, which also gets the requests for which a plugin has chosen another model.
    pub provider: Arc<dyn Provider>,
    /// How large a prompt and tool list the model can use.
    pub profile: Profile,
}

impl Model {
    /// Pairs a `provider/model` name with its provider.
    pub fn new(name: impl Into<String>, provider: Arc<dyn Provider>, profile: Profile) -> Self {
        Self {
            name: name.into(),
            provider,
            profile,
        }
    }
}

/// Who wrote a prompt, or made a direct tool call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Author {
    /// A person typed it.
    Person,
    /// It comes from a model, as a subagent's task does, or from a command that a model ran.
    Agent,
}

/// Who is there to answer. The default is that nobody can be asked.
#[derive(Debug, Clone, Copy, Default)]
pub struct Audience {
    /// Whether anyone could answer a permission request.
    pub may_prompt: bool,
    /// Whether a provider's outage is outwaited even while someone follows the session.
    pub unattended: bool,
}

/// Where the user keeps skills, commands and instructions. The project's are in its workspace.
#[derive(Debug, Clone)]
pub struct Guidance {
    /// Whether skills are offered at all.
    pub skills: bool,
    /// The folders that may hold the user's own `skills` and `commands`.
    pub user_folders: Vec<PathBuf>,
    /// A file of instructions that hold in every project.
    pub user_instructions: Option<PathBuf>,
}

impl Default for Guidance {
    fn default() -> Self {
        Self {
            skills: true,
            user_folders: Vec::new(),
            user_instructions: None,
        }
    }
}

/// What the program around the agent attaches to a turn or a call.
#[derive(Clone, Default)]
pub struct Attachments {
    /// What tools and hooks can get from [`Context::service`](wstack_api::Context::service).
    pub services: Services,
    /// Those who follow each tool call, such as undo.
    pub observers: Vec<Arc<dyn CallObserver>>,
    /// The sessions that this one works for: its parent, then that one's parent.
    pub sponsors: Vec<Sponsor>,
}
