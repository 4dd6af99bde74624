//! The values that the host gives to a turn or to a direct tool call.
//!
//! Each is plain data that is written as one struct literal, so that it is complete when it is
//! built. A direct call takes a [`CallSetup`], and a turn takes a [`TurnSetup`], which holds one.

mod parts;

use std::sync::Arc;

use wstack_api::{Error, Profile, Provider, Result, Services};

pub use self::parts::Parts;
use crate::config::Config;
use crate::guidance::Guidance;
use crate::observer::CallObserver;
use crate::scope::ScopeSettings;
use crate::session::Sponsor;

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

impl CallSetup {
    /// Returns the setup for work that outlasts the turn. Nobody is asked in it, nobody observes
    /// it, and it holds no sponsor in memory.
    pub(crate) fn detached(&self) -> Self {
        let mut setup = self.clone();
        setup.audience.may_prompt = false;
        setup.audience.is_typing = false;
        setup.attachments.observers.clear();
        setup.attachments.sponsors.clear();
        setup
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

    /// Returns the model for work that cannot do without one.
    pub(crate) fn required(model: &Option<Self>) -> Result<&Self> {
        let missing = || Error::config("this session has no model").hint("name one with `--model`");
        model.as_ref().ok_or_else(missing)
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
    /// Whether this is a call that a person typed, which is its own approval.
    pub is_typing: bool,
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

/// Mail for a session. The journal holds the cursor, so a crash can neither lose nor repeat a
/// message.
pub trait Inbound: Send + Sync {
    /// Whether `fetch` might find something. It is asked at every step, so it must be quick.
    fn may_have(&self, after: u64) -> bool;

    /// Returns the text for the model, and the new cursor. May block.
    fn fetch(&self, after: u64) -> Result<Option<(String, u64)>>;

    /// Is told that what `fetch` returned is on disk. May block.
    fn delivered(&self) -> Result<()>;
}
