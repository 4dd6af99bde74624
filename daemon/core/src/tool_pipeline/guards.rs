//! The guard sequence, which every planned call and every private write of a plugin passes.

use std::sync::Arc;

use serde_json::Value;
use wstack_api::hooks::{Approval, BeforeTool};
use wstack_api::{Access, Effect, Effects, Error, ErrorKind, Result, ToolSpec, secrets};

use super::call::{Call, Guarded, Proposal};
use super::observers::Observers;
use super::prompter::Prompter;
use crate::basics::Basics;
use crate::hooks::Hooks;
use crate::permission::Rule;
use crate::scope::{Scope, ScopeSettings};
use crate::session::{Family, Refusals};

/// The checks that come before permission, so that no rule and no approval lifts them.
pub(super) struct Guards {
    scope: Arc<Scope>,
    hooks: Arc<Hooks>,
    family: Family,
    refusals: Arc<Refusals>,
    prompter: Arc<Prompter>,
    observers: Arc<Observers>,
}

impl Guards {
    pub fn new(basics: &Basics, prompter: Arc<Prompter>, observers: Arc<Observers>) -> Self {
        Self {
            scope: basics.scope.clone(),
            hooks: basics.hooks.clone(),
            family: basics.family.clone(),
            refusals: basics.refusals.clone(),
            prompter,
            observers,
        }
    }

    /// Checks the mode, the secrets' markers and the `BeforeTool` hooks. Returns the input that a
    /// hook wants instead, if one does.
    pub async fn check(
        &self,
        call: &mut Call<'_>,
        proposal: &Proposal,
        guarded: Guarded,
    ) -> Result<Option<Value>> {
        // The mode is checked for the inner call.
        if proposal.forward.is_none() {
            check_mode(&self.scope.settings, &proposal.tool, &call.effects)?;
        }
        // The markers were checked in the input that the model wrote.
        if !call.is_rewritten {
            self.check_markers(&call.effects, &call.input)?;
        }
        match guarded {
            Guarded::ToolCall => self.show(call, proposal).await,
            // No request for permission follows, so the deny rules have their say here.
            Guarded::PrivateWrite => self
                .scope
                .settings
                .judge_approved(&proposal.tool, &call.effects)?,
        }
        self.run_hooks(call, proposal, guarded).await
    }

    /// Refuses to write, run or hand to another program a marker that the model saw in place of a
    /// secret. That would replace the secret or leave a broken copy of it, and so would a
    /// placeholder of the model's own making.
    fn check_markers(&self, effects: &Effects, input: &Value) -> Result<()> {
        let is_opaque = effects
            .iter()
            .any(|effect| matches!(effect, Effect::Opaque));
        let handed_over = if is_opaque {
            input.to_string()
        } else {
            String::new()
        };
        for marker in self.real_markers(effects) {
            if effects.adds(&marker) || handed_over.contains(&marker) {
                let message =
                    format!("{marker} stands for a real secret, and is not the file's text");
                return Err(Error::denied(message).hint(
                    "`edit` the other lines and leave the marker out; \
                     copy or move such a file with a command",
                ));
            }
        }
        if let Some(name) = effects.writes().find_map(secrets::replaced_by_placeholder) {
            let message = format!("this would replace the real value of {name} with a placeholder");
            return Err(
                Error::denied(message).hint("`edit` the other lines, and leave that one as it is")
            );
        }
        Ok(())
    }

    /// Returns the markers that this agent or one above it has seen, and those that stand for what
    /// a write replaces.
    fn real_markers(&self, effects: &Effects) -> Vec<String> {
        let mut markers = Vec::new();
        for session in self.family.parents().chain([&self.family.own]) {
            session
                .recorder
                .read(|state| markers.extend_from_slice(&state.markers));
        }
        for write in effects.writes() {
            if let Some(before) = &write.before
                && let Some(after) = &write.after
                && !secrets::markers(&String::from_utf8_lossy(after)).is_empty()
            {
                markers.extend(
                    self.scope
                        .redactor
                        .markers_for(&String::from_utf8_lossy(before)),
                );
            }
        }
        markers
    }

    /// Gives the call its subject, and shows its plan to the observers, before anyone is asked.
    async fn show(&self, call: &mut Call<'_>, proposal: &Proposal) {
        let subject = proposal
            .subject
            .clone()
            .unwrap_or_else(|| subject_of(&call.effects));
        call.subject = self.scope.redactor.scrub(subject).await;
        self.observers.planned(call);
    }

    /// Runs the `BeforeTool` hooks, up to the first one that wants another input.
    async fn run_hooks(
        &self,
        call: &mut Call<'_>,
        proposal: &Proposal,
        guarded: Guarded,
    ) -> Result<Option<Value>> {
        let event = BeforeTool {
            call_id: call.id.into(),
            tool: call.tool.clone(),
            input: call.input.clone(),
            effects: call.effects.clone(),
            is_rewritten: call.is_rewritten,
        };
        let mut notes = Vec::new();
        for plugin in self.hooks.plugins_at::<BeforeTool>() {
            // Scripts and shell hooks hear only of the call that `tool_use` stands for.
            if plugin.is_dynamic() && proposal.forward.is_some() {
                continue;
            }
            let consent = match self.hooks.run_hook(&plugin, &event).await {
                Ok(consent) => consent,
                Err(block) if block.kind == ErrorKind::Denied && guarded == Guarded::ToolCall => {
                    self.appeal(call, plugin.name(), block).await?;
                    continue;
                }
                Err(error) => return Err(error),
            };
            let rewrite = consent.change.filter(|input| *input != call.input);
            let needs_person = matches!(consent.approval, Some(Approval::Needed(_)));
            if guarded == Guarded::PrivateWrite && (rewrite.is_some() || needs_person) {
                let message = format!("{} does not let it pass as it is", plugin.name());
                return Err(Error::denied(message));
            }
            if let Some(approval) = consent.approval {
                let input = rewrite.as_ref().unwrap_or(&call.input).clone();
                call.note_approval(approval, input);
            }
            if rewrite.is_some() {
                // The other guards' notes are dropped, since they speak again about the new input.
                call.notes.extend(consent.note);
                return Ok(rewrite);
            }
            notes.extend(consent.note);
        }
        call.notes.append(&mut notes);
        Ok(None)
    }

    /// Lets a saved rule, or a person who is attached, lift a guard's block. Otherwise it stands.
    async fn appeal(&self, call: &Call<'_>, guard: &str, block: Error) -> Result<()> {
        call.place.wait_for_earlier_calls().await;
        self.refusals.check_reply()?;
        if self.scope.settings.policy().lifts(guard, &call.subject) {
            return Ok(());
        }
        let always = Rule::lifting(guard, &call.subject);
        self.prompter.appeal(call, block, always).await
    }
}

/// Refuses, in a read-only mode, a call that is not known only to read.
pub(super) fn check_mode(
    settings: &ScopeSettings,
    tool: &ToolSpec,
    effects: &Effects,
) -> Result<()> {
    let Some(mode) = settings.mode().filter(|mode| mode.read_only) else {
        return Ok(());
    };
    let changes_something_else =
        tool.access == Access::CONFIRM && effects.scripts().next().is_none();
    if !effects.is_unknown() && !effects.may_change_files() && !changes_something_else {
        return Ok(());
    }
    let message = format!(
        "{} mode is read-only, and this call is not known only to read",
        mode.id
    );
    Err(Error::denied(message)
        .hint("describe the change instead; the user can leave the mode with `--mode default`"))
}

/// Says what a call is about: its script, or else the paths and addresses in its effects.
fn subject_of(effects: &Effects) -> String {
    if let Some(script) = effects.scripts().next() {
        return script.text.clone();
    }
    let names = effects.iter().filter_map(|effect| match effect {
        Effect::Read(path) | Effect::Modify(path) => Some(path.to_string()),
        Effect::Write(write) => Some(write.path.to_string()),
        Effect::Fetch(address) => Some(address.clone()),
        _ => None,
    });
    names.collect::<Vec<_>>().join(", ")
}
