//! The way into the conversation for prompts, steering and mail.

use std::sync::Arc;

use wstack_api::hooks::UserPrompt;
use wstack_api::{Error, ErrorKind, EventKind, Occasion, Result, blocking};

use crate::basics::Basics;
use crate::control::Control;
use crate::guidance::Guidance;
use crate::guidance::commands::{self, Invocation};
use crate::hooks::{Hooks, Note};
use crate::journal::Recorder;
use crate::notices::Notices;
use crate::scope::Scope;
use crate::session::Plugins;
use crate::setup::{Author, Inbound};

/// Scrubs and checks the text that people and other agents send to a session.
pub(crate) struct Intake {
    scope: Arc<Scope>,
    hooks: Arc<Hooks>,
    notices: Arc<Notices>,
    recorder: Arc<Recorder>,
    plugins: Arc<Plugins>,
    control: Control,
    guidance: Arc<Guidance>,
    author: Author,
}

/// A prompt that the hooks have let in.
#[derive(Default)]
pub(super) struct Admitted {
    pub text: String,
    pub notes: Vec<Note>,
}

impl Intake {
    /// Builds the intake for a turn whose prompt `author` wrote.
    pub fn new(basics: &Basics, guidance: Arc<Guidance>, author: Author) -> Self {
        Self {
            scope: basics.scope.clone(),
            hooks: basics.hooks.clone(),
            notices: basics.notices.clone(),
            recorder: basics.session.recorder.clone(),
            plugins: basics.session.plugins.clone(),
            control: basics.control.clone(),
            guidance,
            author,
        }
    }

    /// Makes a turn's prompt fit to be stored. Fails if it names a command that does not exist.
    pub async fn prepare_prompt(&self, prompt: &str) -> Result<String> {
        let prompt = self.scrub_afresh(prompt).await?;
        self.command_in(&prompt).await?;
        self.note_addresses(&prompt);
        Ok(prompt)
    }

    /// Makes a steering prompt fit to be stored. Returns `None` for a command.
    pub(super) async fn prepare_steering(&self, prompt: &str) -> Result<Option<String>> {
        let prompt = self.scrub_afresh(prompt).await?;
        if self.command_in(&prompt).await?.is_some() {
            return Ok(None);
        }
        self.scope.addresses.note_prompt(&prompt);
        Ok(Some(prompt))
    }

    /// Returns the command that a prompt invokes, if any. It blocks briefly, and only for a prompt
    /// that starts like a command.
    pub(super) async fn command_in<'p>(&self, prompt: &'p str) -> Result<Option<Invocation<'p>>> {
        let Some(command) = Invocation::parse(prompt) else {
            return Ok(None);
        };
        self.plugins
            .wake(Occasion::Look, &self.hooks.context(), &self.control)
            .await?;
        let known = commands::list(
            &self.scope.settings,
            &self.guidance,
            self.plugins.commands(),
        );
        command.recognize(&known)
    }

    /// Takes a prompt through the `UserPrompt` hooks.
    pub(super) async fn admit(&self, prompt: String) -> Result<Admitted> {
        let passed = self.hooks.run_hooks(UserPrompt { prompt }).await?;
        // A hook may have added a secret.
        let text = self.scope.redactor.scrub(passed.event.prompt).await;
        Ok(Admitted {
            text,
            notes: passed.notes,
        })
    }

    /// Admits the prompt that a command stands for, which has not been prepared as a typed one has.
    pub(super) async fn admit_expansion(&self, text: String) -> Result<Admitted> {
        let text = self.scope.redactor.scrub(text).await;
        let admitted = self.admit(text).await?;
        self.note_addresses(&admitted.text);
        Ok(admitted)
    }

    /// Adds the waiting steering to the conversation. A prompt that a hook blocks is dropped, and
    /// the turn goes on.
    pub(super) async fn deliver_steering(&self) -> Result<()> {
        while let Some(prompt) = self.recorder.read(|state| state.steering.front().cloned()) {
            let admitted = match self.admit(prompt).await {
                Ok(admitted) => admitted,
                Err(block) if block.kind == ErrorKind::Denied => {
                    self.notices.warn(block.message);
                    Admitted::default()
                }
                Err(error) => return Err(error),
            };
            self.recorder.record(EventKind::ContextAdded {
                source: EventKind::STEERING_SOURCE.into(),
                text: admitted.text,
            });
            self.notices.add_notes(admitted.notes).await;
        }
        Ok(())
    }

    /// Adds new mail to the conversation. Trouble with the mailbox does not hold up the work.
    pub(super) async fn deliver_mail(&self, inbound: &Arc<dyn Inbound>) -> Result<()> {
        let cursor = self.recorder.read(|state| state.mail_cursor);
        if !inbound.may_have(cursor) {
            return Ok(());
        }
        let warn = |error: &Error| {
            self.notices
                .warn(format!("mail is held up: {}", error.message))
        };
        let mailbox = inbound.clone();
        let fetched = blocking(move || mailbox.fetch(cursor)).await;
        let Ok(Some((text, through))) = fetched.inspect_err(warn) else {
            return Ok(());
        };
        let text = self.scope.redactor.scrub(text).await;
        self.recorder
            .record(EventKind::MailDelivered { text, through });
        self.recorder.commit().await?;
        let mailbox = inbound.clone();
        if let Err(error) = blocking(move || mailbox.delivered()).await {
            warn(&error);
        }
        Ok(())
    }

    async fn scrub_afresh(&self, prompt: &str) -> Result<String> {
        self.scope.redactor.refresh().await?;
        Ok(self.scope.redactor.scrub(prompt.into()).await)
    }

    /// Lets the model fetch a prompt's addresses unasked, unless a model wrote the prompt.
    fn note_addresses(&self, prompt: &str) {
        if self.author == Author::Person {
            self.scope.addresses.note_prompt(prompt);
        }
    }
}
