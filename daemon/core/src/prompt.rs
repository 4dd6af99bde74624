//! The system prompt and tool list. They are fixed at a session's first turn and at each summary,
//! so that caches hit.

mod coding;
mod instructions;

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Map, json};
use wstack_api::hooks::{SessionStart, SystemPrompt};
use wstack_api::protocol::{AgentMode, Section};
use wstack_api::{
    Context, ContextBackend, EventKind, Exposure, Profile, Request, Result, ToolSpec, blocking,
    schema,
};

pub use self::coding::CodingPrompt;
use crate::skills::{self, Skill};
use crate::turn::Turn;

/// Writes the system prompt, apart from what plugins add. It is asked at each turn, and may block.
pub trait SystemPromptBuilder: Send + Sync {
    /// A section that differs from the last turn's of the same name is appended to the
    /// conversation.
    fn sections(&self, briefing: &Briefing, cx: &Context) -> Result<Vec<Section>>;
}

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Briefing {
    pub profile: Profile,
    /// A file of instructions that hold in every project.
    pub user_instructions: Option<PathBuf>,
    pub mode: Option<AgentMode>,
    pub skills: Vec<Skill>,
}

/// Sections from `SessionStart` are named with this, and never change.
const OPENING: &str = "opening: ";

impl Turn {
    /// The parts of a request that stay the same from step to step.
    pub(crate) async fn prepare_request(self: &Arc<Self>) -> Result<Request> {
        let profile = self
            .session
            .recorder
            .read(|state| state.frozen.as_ref().map(|it| it.profile));
        match profile == Some(self.model()?.profile) {
            true => self.append_changes(self.sections().await?),
            false => self.record(self.freeze().await?),
        }
        self.frozen_request()
    }

    pub(crate) fn frozen_request(&self) -> Result<Request> {
        let frozen = self
            .session
            .recorder
            .read(|state| state.frozen.clone())
            .unwrap_or_default();
        let system: Vec<_> = frozen
            .sections
            .iter()
            .map(|section| section.text.as_str())
            .collect();
        let tools = frozen
            .tools
            .iter()
            .filter_map(|name| Some(self.session.plugins.tool(name).ok()?.1));
        let mut request = Request::new(&self.model()?.name, system.join("\n\n"), Vec::new());
        request.tools = tools
            .map(|tool| {
                if frozen.profile == Profile::Compact {
                    shorten(&tool)
                } else {
                    tool
                }
            })
            .collect();
        Ok(request)
    }

    /// The event that fixes the prompt as it would be now.
    pub(crate) async fn freeze(self: &Arc<Self>) -> Result<EventKind> {
        let (profile, mut sections) = (self.model()?.profile, self.sections().await?);
        match self.session.recorder.read(|state| state.frozen.clone()) {
            Some(earlier) => sections.extend(
                earlier
                    .sections
                    .into_iter()
                    .filter(|it| it.name.starts_with(OPENING)),
            ),
            None => {
                for (plugin, text) in self.poll(&SessionStart {}).await {
                    sections.extend(self.section(format!("{OPENING}{plugin}"), text).await);
                }
            }
        }
        let least = if profile == Profile::Compact {
            Exposure::Essential
        } else {
            Exposure::Listed
        };
        let tools = self
            .tools()
            .iter()
            .filter(|it| it.exposure >= least)
            .map(|it| it.name.clone())
            .collect();
        Ok(EventKind::PromptFrozen {
            profile,
            sections,
            tools,
        })
    }

    fn append_changes(&self, sections: Vec<Section>) {
        let mut known = self.session.recorder.read(|state| state.sections.clone());
        let changed: Vec<_> = sections
            .into_iter()
            .filter(|it| known.remove(&it.name).as_ref() != Some(&it.text))
            .collect();
        let gone = known
            .into_iter()
            .filter(|(name, text)| !text.is_empty() && !name.starts_with(OPENING));
        let gone = gone.map(|(name, _)| Section {
            name,
            text: String::new(),
        });
        changed
            .into_iter()
            .chain(gone)
            .for_each(|section| self.record(EventKind::SectionChanged(section)));
    }

    async fn sections(self: &Arc<Self>) -> Result<Vec<Section>> {
        let (turn, profile) = (self.clone(), self.model()?.profile);
        let own = blocking(move || {
            let (skills, problems) = skills::discover(&turn.setup.scope, &turn.setup.guidance);
            problems.into_iter().for_each(|problem| turn.warn(problem));
            let (user_instructions, mode) = (
                turn.setup.guidance.user_instructions.clone(),
                turn.setup.mode.clone(),
            );
            turn.setup.parts.prompt.sections(
                &Briefing {
                    profile,
                    user_instructions,
                    mode,
                    skills,
                },
                &turn.context(),
            )
        });
        let mut texts: Vec<_> = own
            .await?
            .into_iter()
            .map(|it| (it.name, Some(it.text)))
            .collect();
        let task = self.session.recorder.read(|state| state.task.clone());
        texts.extend(self.poll(&SystemPrompt { task }).await);
        let mut sections = Vec::new();
        for (name, text) in texts {
            sections.extend(self.section(name, text).await);
        }
        Ok(sections)
    }

    async fn section(self: &Arc<Self>, name: String, text: Option<String>) -> Option<Section> {
        Some(Section {
            name,
            text: self
                .scrub(text.filter(|text| !text.trim().is_empty())?)
                .await,
        })
    }
}

/// A tool in a few words: its first sentence and its required inputs.
fn shorten(tool: &ToolSpec) -> Arc<ToolSpec> {
    let fields = tool.input_schema["properties"]
        .as_object()
        .into_iter()
        .flatten();
    let required = fields.filter(|(name, _)| schema::is_required(&tool.input_schema, name));
    let properties: Map<_, _> = required
        .map(|(name, field)| (name.clone(), json!({ "type": field["type"] })))
        .collect();
    let schema = json!({ "type": "object", "properties": properties, "required": properties.keys().collect::<Vec<_>>() });
    Arc::new(ToolSpec::new(
        &tool.name,
        tool.description
            .split_inclusive('.')
            .next()
            .unwrap_or_default(),
        schema,
    ))
}
