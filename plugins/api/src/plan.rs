//! What a tool says that it will do, and what it then tells the model.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;
use wstack_protocol::Sighting;

use crate::shell::Script;
use crate::{BoxFuture, Context, Effect, FileWrite, ProjectPath, Result, Snapshot, Workspace};

/// What a tool call will do, stated before anything happens.
///
/// Once guards and permissions agree, the host applies the writes and then runs the action.
#[must_use]
#[derive(Default)]
#[non_exhaustive]
pub struct Plan<'a> {
    /// Everything that the call will do.
    pub effects: Vec<Effect>,
    /// What a person is shown beside the tool's name. It is taken from the effects if it is not
    /// set.
    pub subject: Option<String>,
    /// The work that follows the writes.
    pub action: Action<'a>,
    /// The access by which this call is judged, in place of the tool's own.
    pub access: Option<crate::Access>,
    /// Whether the user chose the host that the call reaches. Otherwise an address that the model
    /// composed needs approval.
    pub is_host_configured: bool,
    /// The written files whose new content does not build on the old.
    pub replaced: Vec<ProjectPath>,
}

/// The work of a call that follows its writes.
#[non_exhaustive]
pub enum Action<'a> {
    /// Answers with something that is already known.
    Say(Output),
    /// Runs, and answers with the result.
    Run(Box<dyn FnOnce(Context) -> BoxFuture<'a, Result<Output>> + Send + 'a>),
    /// Hands the call to another tool, which goes through the pipeline under its own permission.
    Forward {
        /// The other tool's name.
        tool: String,
        /// The other tool's input.
        input: Value,
    },
}

impl Default for Action<'_> {
    fn default() -> Self {
        Self::Say(Output::default())
    }
}

impl<'a> Plan<'a> {
    /// Returns a plan with no effects outside wstack's own bookkeeping.
    pub fn new() -> Self {
        Self::default()
    }

    /// Returns a plan that reads a file, or the files under a directory.
    pub fn read(path: &ProjectPath) -> Self {
        Self::new().and(Effect::Read(path.clone()))
    }

    /// Returns a plan that makes one [write](Self::and_write).
    pub fn write(file: Snapshot, bytes: impl Into<Vec<u8>>) -> Self {
        Self::new().and_write(file, bytes)
    }

    /// Returns a plan that runs a script. Its redirections and the files that it is known to touch
    /// become effects too.
    pub fn run(script: Script, workspace: &Workspace) -> Self {
        let mut effects = script.file_effects(workspace);
        effects.insert(0, Effect::Run(Arc::new(script)));
        Self {
            effects,
            ..Self::default()
        }
    }

    /// Returns a plan that hands the call to another tool.
    pub fn forward(tool: String, input: Value) -> Self {
        Self {
            action: Action::Forward { tool, input },
            ..Self::default()
        }
    }

    /// Adds an effect.
    pub fn and(mut self, effect: Effect) -> Self {
        self.effects.push(effect);
        self
    }

    /// Adds a write of content that builds on the snapshot. The host refuses it if the file has
    /// changed since.
    pub fn and_write(self, file: Snapshot, bytes: impl Into<Vec<u8>>) -> Self {
        let after = Some(bytes.into().into());
        self.and(Effect::Write(FileWrite {
            path: file.path,
            before: file.bytes,
            after,
        }))
    }

    /// Writes content that does not build on the old. The host refuses it if the model has not seen
    /// all that would go.
    pub fn and_replace(mut self, file: Snapshot, bytes: impl Into<Vec<u8>>) -> Self {
        self.replaced.push(file.path.clone());
        self.and_write(file, bytes)
    }

    /// Adds the removal of a file.
    pub fn and_remove(self, file: Snapshot) -> Self {
        self.and(Effect::Write(FileWrite {
            path: file.path,
            before: file.bytes,
            after: None,
        }))
    }

    /// Sets what a person is shown beside the tool's name.
    pub fn about(self, subject: impl Into<String>) -> Self {
        Self {
            subject: Some(subject.into()),
            ..self
        }
    }

    /// Has this call judged as that of a `confirm` tool, though the tool usually runs unasked.
    pub fn confirm_if(self, is_needed: bool) -> Self {
        Self {
            access: is_needed.then_some(crate::Access::CONFIRM),
            ..self
        }
    }

    /// Has this call judged as that of a read-only tool, as suits a dry run. A write still asks.
    pub fn unasked(self) -> Self {
        Self {
            access: Some(crate::Access::READ_ONLY),
            ..self
        }
    }

    /// Says that the host of the call's address comes from the user's config, as a search service's
    /// does.
    pub fn at_configured_host(self) -> Self {
        Self {
            is_host_configured: true,
            ..self
        }
    }

    /// Answers with something already known.
    pub fn say(self, output: impl Into<Output>) -> Self {
        Self {
            action: Action::Say(output.into()),
            ..self
        }
    }

    /// Does the rest of the work, which must stay within the stated effects.
    pub fn then<F>(self, action: impl FnOnce(Context) -> F + Send + 'a) -> Self
    where
        F: Future<Output = Result<Output>> + Send + 'a,
    {
        Self {
            action: Action::Run(Box::new(|cx| Box::pin(action(cx)))),
            ..self
        }
    }
}

/// What a tool tells the model. The host removes secrets from it and caps its size.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Output {
    /// The result.
    pub text: String,
    /// Whether the model is told that the call failed.
    pub is_error: bool,
    /// The digest of each file whose content the model now knows.
    pub seen: BTreeMap<String, String>,
    /// What the model learns of files, each with the text that must reach it unchanged for that.
    pub sightings: Vec<(Sighting, String)>,
    /// Pictures for the models that take them. The text must make sense alone.
    pub images: Vec<wstack_protocol::Image>,
    /// Text from the web, whose addresses the model may then fetch unasked.
    pub links: String,
}

impl Output {
    /// Returns a value as indented JSON.
    pub fn json(value: &impl Serialize) -> Result<Self> {
        serde_json::to_string_pretty(value)
            .map(Self::from)
            .map_err(crate::Error::failed)
    }

    /// Adds a bracketed remark on a line of its own, such as what was left out.
    #[must_use]
    pub fn with_note(mut self, note: impl Into<Option<String>>) -> Self {
        if let Some(note) = note.into() {
            let separator = if self.text.is_empty() || self.text.ends_with('\n') {
                ""
            } else {
                "\n"
            };
            self.text += &format!("{separator}[{note}]");
        }
        self
    }

    /// Sets whether the model is told that the call failed.
    #[must_use]
    pub fn failed_if(self, is_error: bool) -> Self {
        Self { is_error, ..self }
    }

    /// Lets the model fetch the addresses in this text unasked. The model must not have written it.
    #[must_use]
    pub fn offering_addresses_in(mut self, text: &str) -> Self {
        self.links.extend([text, "\n"]);
        self
    }

    /// Records that the model knows this state of the file, which lets it edit the file.
    #[must_use]
    pub fn having_seen(mut self, file: &Snapshot) -> Self {
        self.seen.extend(
            file.digest()
                .map(|digest| (file.path.relative().to_owned(), digest)),
        );
        self
    }
}

impl From<String> for Output {
    fn from(text: String) -> Self {
        Self {
            text,
            ..Self::default()
        }
    }
}

impl From<&str> for Output {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}
