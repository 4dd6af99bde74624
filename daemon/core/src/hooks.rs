//! Dispatches hook points to a session's plugins.
//!
//! There are two verbs. With [`Hooks::run_hooks`] a plugin may change the event or block it. With
//! [`Hooks::notify`] it is told, and cannot stop the work.

mod watcher;

use std::convert::Infallible;
use std::sync::{Arc, Weak};

use wstack_api::hooks::{
    AfterModel, Approval, BeforeModel, Handoff, Point, SubtaskCreate, UserPrompt,
};
use wstack_api::protocol::Outcome;
use wstack_api::{Context, ContextBackend, Error, Instance, Reply, Request, Result, Verdict};

pub(crate) use self::watcher::watch_events;
use crate::control::Control;
use crate::session::Plugins;

/// Asks or tells the plugins, one after another in hook order.
pub(crate) struct Hooks {
    plugins: Arc<Plugins>,
    control: Control,
    /// The runtime that owns this part. A strong reference would be a cycle.
    runtime: Weak<dyn ContextBackend>,
    hearers: Hearers,
}

/// Which plugins' hooks run.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Hearers {
    All,
    /// For work that a plugin has started, since a third party's hook may be waiting for it.
    FirstPartyOnly,
}

/// Something that a plugin tells the model.
pub(crate) struct Note {
    pub plugin: String,
    pub text: String,
}

/// An event that no hook has blocked.
pub(crate) struct Passed<E> {
    /// The event, as the hooks have left it.
    pub event: E,
    pub notes: Vec<Note>,
}

/// What one hook wants, if it does not block.
pub(crate) struct Consent<C> {
    pub change: Option<C>,
    pub note: Option<Note>,
    /// The hook's word on approval. A third party's is dropped.
    pub approval: Option<Approval>,
}

/// What one plugin answered when it was notified.
pub(crate) struct Answer<V> {
    pub plugin: String,
    pub value: V,
}

impl Hooks {
    pub fn new(
        plugins: Arc<Plugins>,
        control: Control,
        runtime: Weak<dyn ContextBackend>,
        hearers: Hearers,
    ) -> Self {
        Self {
            plugins,
            control,
            runtime,
            hearers,
        }
    }

    /// Takes an event through every hook, each seeing the changes of those before it. A block is an
    /// error.
    pub async fn run_hooks<E, C>(&self, mut event: E) -> Result<Passed<E>>
    where
        E: Point<Verdict = Verdict<C>>,
        C: Change<E> + Send,
    {
        self.control.check()?;
        let mut notes = Vec::new();
        for plugin in self.plugins_at::<E>() {
            let consent = self.run_hook(&plugin, &event).await?;
            notes.extend(consent.note);
            if let Some(change) = consent.change {
                change.apply_to(&mut event);
            }
        }
        Ok(Passed { event, notes })
    }

    /// Runs one plugin's hook, for a caller that must act between one hook and the next. A block is
    /// an error of the kind `Denied`, and so is the failure of a guard.
    pub async fn run_hook<E, C>(&self, plugin: &Instance, event: &E) -> Result<Consent<C>>
    where
        E: Point<Verdict = Verdict<C>>,
        C: Send,
    {
        let name = plugin.name();
        let cx = self.context();
        let mut verdict = match self.control.unless_stopped(plugin.fire(event, &cx)).await? {
            Ok(verdict) => verdict,
            Err(error) => {
                log_failure::<E>(plugin, &error);
                if E::GUARDS {
                    let message =
                        format!("blocked because the guard {name} failed: {}", error.message);
                    return Err(
                        Error::denied(message).hint("the user can look at `wstack plugins health`")
                    );
                }
                Verdict::Continue
            }
        };
        let mut consent = Consent {
            change: None,
            note: None,
            approval: None,
        };
        if let Verdict::WithApproval(approval, inner) = verdict {
            if !plugin.definition().is_third_party() {
                consent.approval = Some(approval);
            }
            verdict = *inner;
        }
        let note = |text| Note {
            plugin: name.into(),
            text,
        };
        match verdict {
            Verdict::Note(text) => consent.note = Some(note(text)),
            Verdict::Change(change, text) => {
                consent.change = Some(change);
                consent.note = text.map(note);
            }
            Verdict::Block(reason) => {
                return Err(Error::denied(format!("blocked by {name}: {reason}")));
            }
            Verdict::EndTurn(reason) => {
                let error = Error::limit(format!("{name} ended the turn: {reason}"));
                self.control.stop(Outcome::Stopped, error.clone());
                return Err(error);
            }
            _ => {}
        }
        Ok(consent)
    }

    /// Tells every hook of an event, and returns their answers. A hook that fails is left out, and
    /// its plugin has turned unhealthy.
    pub async fn notify<E: Point>(&self, event: &E) -> Vec<Answer<E::Verdict>> {
        let mut answers = Vec::new();
        for plugin in self.plugins_at::<E>() {
            if let Some(value) = notify_plugin(&plugin, event, &self.context()).await {
                answers.push(Answer {
                    plugin: plugin.name().into(),
                    value,
                });
            }
        }
        answers
    }

    /// Returns the plugins whose hooks run at this point, in order.
    pub fn plugins_at<E: Point>(&self) -> Vec<Arc<Instance>> {
        let is_heard = |plugin: &Instance| {
            self.hearers == Hearers::All || !plugin.definition().is_third_party()
        };
        self.plugins
            .all()
            .iter()
            .filter(|plugin| plugin.handles::<E>() && is_heard(plugin))
            .cloned()
            .collect()
    }

    /// Whether any plugin has a hook at this point, so that its event is worth building.
    pub fn is_hooked<E: Point>(&self) -> bool {
        self.plugins
            .all()
            .iter()
            .any(|plugin| plugin.handles::<E>())
    }

    /// Returns the context that hooks and tools are given.
    pub fn context(&self) -> Context {
        let runtime = self.runtime.upgrade();
        Context::new(runtime.expect("a part is used only while its runtime is held"))
    }
}

impl Note {
    /// Returns the text as the model gets it, after the plugin's name.
    pub fn labelled(&self) -> String {
        format!("[{}] {}", self.plugin, self.text)
    }
}

/// A value that a hook may put in place of a part of the event `E`.
pub(crate) trait Change<E> {
    fn apply_to(self, event: &mut E);
}

impl<E> Change<E> for Infallible {
    fn apply_to(self, _: &mut E) {}
}

impl Change<UserPrompt> for String {
    fn apply_to(self, event: &mut UserPrompt) {
        event.prompt = self;
    }
}

impl Change<BeforeModel> for Request {
    fn apply_to(self, event: &mut BeforeModel) {
        event.request = self;
    }
}

impl Change<AfterModel> for Reply {
    fn apply_to(self, event: &mut AfterModel) {
        event.reply = self;
    }
}

impl Change<SubtaskCreate> for String {
    fn apply_to(self, event: &mut SubtaskCreate) {
        event.task = self;
    }
}

impl Change<Handoff> for String {
    fn apply_to(self, event: &mut Handoff) {
        event.message = self;
    }
}

async fn notify_plugin<E: Point>(plugin: &Instance, event: &E, cx: &Context) -> Option<E::Verdict> {
    let answer = plugin.fire(event, cx).await;
    answer
        .inspect_err(|error| log_failure::<E>(plugin, error))
        .ok()
}

fn log_failure<E: Point>(plugin: &Instance, error: &Error) {
    tracing::warn!(
        plugin = plugin.name(),
        hook = E::NAME,
        "hook failed: {}",
        error.message
    );
}
