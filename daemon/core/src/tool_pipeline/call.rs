//! A tool call on its way through the pipeline, and what its tool proposes to do.

use std::sync::Arc;

use serde_json::Value;
use wstack_api::hooks::Approval;
use wstack_api::protocol::Presentation;
use wstack_api::{Action, Context, Effects, Error, Plan, ProjectPath, Result, ToolCall, ToolSpec};

use super::order::Place;
use crate::hooks::Note;

/// How often one call may be rewritten or forwarded.
const MAX_DETOURS: u32 = 8;

/// One call on its way. The tool and the input change when it is forwarded or rewritten.
pub(super) struct Call<'a> {
    pub id: &'a str,
    pub tool: String,
    pub input: Value,
    pub place: Place<'a>,
    pub cx: Context,
    /// How clients show the call. It is known once the tool has been found.
    pub presentation: Option<Presentation>,
    /// The effects of the latest plan.
    pub effects: Effects,
    /// What a person is shown beside the tool's name, without secrets. The guards set it.
    pub subject: String,
    /// What plugins have to tell the model, after the call's output.
    pub notes: Vec<Note>,
    pub is_rewritten: bool,
    detours: u32,
    approval: Option<HookApproval>,
}

/// A hook's word on approval, and the input that it is about.
struct HookApproval {
    approval: Approval,
    input: Value,
}

/// What there is to judge of a plan beside its effects.
pub(super) struct Proposal {
    /// The tool, with the access that holds for this call.
    pub tool: Arc<ToolSpec>,
    /// The tool's own words for what the call is about. They may hold secrets.
    pub subject: Option<String>,
    /// The written files whose new content does not build on the old.
    pub replaced: Vec<ProjectPath>,
    /// Whether the user chose the host that the call reaches.
    pub is_host_configured: bool,
    /// Where the call goes instead, if the tool only hands it on.
    pub forward: Option<Detour>,
}

/// A change of course, after which a call is planned and judged again.
#[derive(Clone)]
pub(super) enum Detour {
    /// A guard wants another input.
    Rewrite(Value),
    /// The tool hands the call to another.
    Forward { tool: String, input: Value },
}

/// What the guards are checking, which decides what may follow them.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Guarded {
    /// The call is shown, a person may be asked about it, and they may lift a guard's block.
    ToolCall,
    /// A plugin's write of its own file, which passes as it is or not at all.
    PrivateWrite,
}

impl<'a> Call<'a> {
    pub fn new(asked: &'a ToolCall, place: Place<'a>, cx: Context) -> Self {
        Self {
            id: &asked.id,
            tool: asked.name.clone(),
            input: asked.input.clone(),
            place,
            cx,
            presentation: None,
            effects: Effects::default(),
            subject: String::new(),
            notes: Vec::new(),
            is_rewritten: false,
            detours: 0,
            approval: None,
        }
    }

    /// Takes on a plan's effects, and splits the rest into what is judged and what is applied.
    pub fn adopt<'p>(&mut self, spec: &Arc<ToolSpec>, plan: Plan<'p>) -> (Proposal, Action<'p>) {
        self.effects = plan.effects.into();
        let mut tool = spec.clone();
        if let Some(access) = plan.access {
            Arc::make_mut(&mut tool).access = access;
        }
        let forward = match &plan.action {
            Action::Forward { tool, input } => Some(Detour::Forward {
                tool: tool.clone(),
                input: input.clone(),
            }),
            _ => None,
        };
        let proposal = Proposal {
            tool,
            subject: plan.subject,
            replaced: plan.replaced,
            is_host_configured: plan.is_host_configured,
            forward,
        };
        (proposal, plan.action)
    }

    /// Changes the tool or the input. Fails if that has happened too often.
    pub fn take_detour(&mut self, detour: Detour) -> Result<()> {
        if self.detours == MAX_DETOURS {
            let message = format!("the call was rewritten or forwarded {MAX_DETOURS} times");
            return Err(Error::failed(message));
        }
        self.detours += 1;
        self.presentation = None;
        match detour {
            Detour::Rewrite(input) => {
                self.input = input;
                self.is_rewritten = true;
            }
            Detour::Forward { tool, input } => {
                self.tool = tool;
                self.input = input;
            }
        }
        Ok(())
    }

    /// Notes a hook's word on approval for this input. No hook can take back another's demand for a
    /// person.
    pub fn note_approval(&mut self, approval: Approval, input: Value) {
        let earlier = self.approval.as_ref().map(|word| &word.approval);
        if !matches!(earlier, Some(Approval::Needed(_))) {
            self.approval = Some(HookApproval { approval, input });
        }
    }

    /// Takes the hooks' word on approval. One that was given holds only for the input it was about.
    pub fn take_approval(&mut self) -> Option<Approval> {
        let HookApproval { approval, input } = self.approval.take()?;
        let is_outdated = approval == Approval::Given && input != self.input;
        (!is_outdated).then_some(approval)
    }
}
