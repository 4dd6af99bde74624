//! Freezes the system prompt and the tool list, so that providers' caches hit.
//!
//! They are fixed at a session's first turn and at each summary. A change in between is appended to
//! the conversation.

use std::sync::{Arc, Mutex};

use serde_json::{Map, json};
use wstack_api::hooks::{SessionStart, SystemPrompt};
use wstack_api::protocol::{AgentMode, Section};
use wstack_api::{EventKind, Exposure, Profile, Request, Result, ToolSpec, blocking, lock, schema};

use crate::basics::Basics;
use crate::guidance::{Guidance, skills};
use crate::hooks::Hooks;
use crate::journal::Recorder;
use crate::prompt::{Briefing, SystemPromptBuilder};
use crate::scope::Scope;
use crate::session::Plugins;
use crate::setup::{CallSetup, Model};

/// The start of the name of a section from `SessionStart`, which never changes.
const OPENING: &str = "opening: ";

/// Gathers the system prompt from its builder and the plugins, and keeps the journal's copy.
pub(crate) struct SystemPrompts {
    model: Option<Model>,
    builder: Arc<dyn SystemPromptBuilder>,
    guidance: Arc<Guidance>,
    scope: Arc<Scope>,
    hooks: Arc<Hooks>,
    plugins: Arc<Plugins>,
    recorder: Arc<Recorder>,
    /// The mode that the sections were last written for.
    described_mode: Mutex<Option<AgentMode>>,
}

impl SystemPrompts {
    pub fn new(basics: &Basics, setup: &CallSetup, guidance: Arc<Guidance>) -> Self {
        Self {
            model: setup.model.clone(),
            builder: setup.parts.prompt.clone(),
            guidance,
            scope: basics.scope.clone(),
            hooks: basics.hooks.clone(),
            plugins: basics.session.plugins.clone(),
            recorder: basics.session.recorder.clone(),
            described_mode: basics.scope.settings.mode().into(),
        }
    }

    /// Tells the model if a person has changed the mode since the sections were last written.
    pub async fn follow_mode(&self) -> Result<()> {
        if *lock(&self.described_mode) != self.scope.settings.mode() {
            let profile = Model::required(&self.model)?.profile;
            self.append_changes(self.sections(profile).await?);
        }
        Ok(())
    }

    /// Brings the prompt up to date, and returns what stays the same in each of a turn's requests.
    pub async fn prepare_request(&self) -> Result<Request> {
        let profile = Model::required(&self.model)?.profile;
        let frozen_for = self
            .recorder
            .read(|state| Some(state.frozen.as_ref()?.profile));
        if frozen_for == Some(profile) {
            self.append_changes(self.sections(profile).await?);
        } else {
            self.recorder.record(self.freeze().await?);
        }
        self.frozen_request()
    }

    /// Returns a request with the frozen prompt and tools, and no messages.
    pub fn frozen_request(&self) -> Result<Request> {
        let model = Model::required(&self.model)?;
        let frozen = self
            .recorder
            .read(|state| state.frozen.clone())
            .unwrap_or_default();
        let texts: Vec<_> = frozen
            .sections
            .iter()
            .map(|section| section.text.as_str())
            .collect();
        let mut tools = Vec::new();
        for name in &frozen.tools {
            match self.plugins.tool(name) {
                Ok(tool) if frozen.profile == Profile::Compact => tools.push(shorten(&tool.spec)),
                Ok(tool) => tools.push(tool.spec),
                Err(_has_gone) => {}
            }
        }
        let mut request = Request::new(&model.name, texts.join("\n\n"), Vec::new());
        request.tools = tools.into();
        Ok(request)
    }

    /// Returns the event that fixes the prompt as it would be written at this moment.
    pub(super) async fn freeze(&self) -> Result<EventKind> {
        let profile = Model::required(&self.model)?.profile;
        let mut sections = self.sections(profile).await?;
        sections.extend(self.opening_sections().await);
        let least = match profile {
            Profile::Compact => Exposure::Essential,
            _ => Exposure::Listed,
        };
        let all_tools = self.plugins.tools();
        let listed = all_tools.iter().filter(|tool| tool.exposure >= least);
        let tools = listed.map(|tool| tool.name.clone()).collect();
        Ok(EventKind::PromptFrozen {
            profile,
            sections,
            tools,
        })
    }

    /// Returns what the `SessionStart` hooks said. They are asked only the first time.
    async fn opening_sections(&self) -> Vec<Section> {
        if let Some(mut earlier) = self.recorder.read(|state| state.frozen.clone()) {
            earlier
                .sections
                .retain(|section| section.name.starts_with(OPENING));
            return earlier.sections;
        }
        let answers = self.hooks.notify(&SessionStart {}).await;
        let sections = answers.into_iter().map(|answer| Section {
            name: format!("{OPENING}{}", answer.plugin),
            text: answer.value.unwrap_or_default(),
        });
        self.clean(sections.collect()).await
    }

    /// Tells the model of each section that has changed or gone since it last heard of it.
    fn append_changes(&self, sections: Vec<Section>) {
        let mut known = self.recorder.read(|state| state.sections.clone());
        for section in sections {
            if known.remove(&section.name).as_ref() != Some(&section.text) {
                self.recorder.record(EventKind::SectionChanged(section));
            }
        }
        for (name, text) in known {
            if !text.is_empty() && !name.starts_with(OPENING) {
                let gone = Section {
                    name,
                    text: String::new(),
                };
                self.recorder.record(EventKind::SectionChanged(gone));
            }
        }
    }

    /// Returns the builder's sections, and then those of the `SystemPrompt` hooks.
    async fn sections(&self, profile: Profile) -> Result<Vec<Section>> {
        let builder = self.builder.clone();
        let scope = self.scope.settings.clone();
        let guidance = self.guidance.clone();
        let cx = self.hooks.context();
        let mode = scope.mode();
        lock(&self.described_mode).clone_from(&mode);
        let mut sections = blocking(move || {
            let found = skills::discover(&scope, &guidance);
            for problem in found.problems {
                cx.warn(problem);
            }
            let briefing = Briefing {
                profile,
                user_instructions: guidance.user_instructions.clone(),
                mode,
                skills: found.skills,
            };
            builder.sections(&briefing, &cx)
        })
        .await?;
        let task = self.recorder.read(|state| state.task.clone());
        for answer in self.hooks.notify(&SystemPrompt { task }).await {
            sections.push(Section {
                name: answer.plugin,
                text: answer.value.unwrap_or_default(),
            });
        }
        Ok(self.clean(sections).await)
    }

    /// Drops the blank sections, and scrubs the rest.
    async fn clean(&self, sections: Vec<Section>) -> Vec<Section> {
        let mut clean = Vec::new();
        for Section { name, text } in sections {
            if !text.trim().is_empty() {
                let text = self.scope.redactor.scrub(text).await;
                clean.push(Section { name, text });
            }
        }
        clean
    }
}

/// Describes a tool in a few words: its first sentence and its required inputs.
fn shorten(tool: &ToolSpec) -> Arc<ToolSpec> {
    let mut properties = Map::new();
    for (name, field) in tool.input_schema["properties"]
        .as_object()
        .into_iter()
        .flatten()
    {
        if schema::is_required(&tool.input_schema, name) {
            properties.insert(name.clone(), json!({ "type": field["type"] }));
        }
    }
    let required: Vec<_> = properties.keys().collect();
    let schema = json!({ "type": "object", "properties": properties, "required": required });
    let first_sentence = tool
        .description
        .split_inclusive('.')
        .next()
        .unwrap_or_default();
    Arc::new(ToolSpec::new(&tool.name, first_sentence, schema))
}
