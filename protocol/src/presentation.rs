//! What a tool says about how its calls are shown, so that no client has to know tools by name.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How clients show a tool's calls. It has no bearing on permissions, and no model sees it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Presentation {
    /// What the call does.
    pub kind: ToolKind,
    /// What its result holds.
    pub output: OutputKind,
}

impl Presentation {
    /// For a tool that fits none of the other kinds.
    pub const OTHER: Self = Self::new(ToolKind::Other, OutputKind::Log);
    /// For a tool that reads files.
    pub const READ: Self = Self::new(ToolKind::Read, OutputKind::Material);
    /// For a tool that finds files, text or other tools.
    pub const SEARCH: Self = Self::new(ToolKind::Search, OutputKind::Material);
    /// For a tool that changes files.
    pub const EDIT: Self = Self::new(ToolKind::Edit, OutputKind::Log);
    /// For a tool that runs a program.
    pub const RUN: Self = Self::new(ToolKind::Run, OutputKind::Log);
    /// For a tool that gets something from the web.
    pub const FETCH: Self = Self::new(ToolKind::Fetch, OutputKind::Report);
    /// For a tool that keeps the agent's task list.
    pub const PLAN: Self = Self::new(ToolKind::Plan, OutputKind::Checklist);

    const fn new(kind: ToolKind, output: OutputKind) -> Self {
        Self { kind, output }
    }

    /// Returns the same kind of call, with a result that is a [report](OutputKind::Report).
    #[must_use]
    pub const fn with_report(self) -> Self {
        Self::new(self.kind, OutputKind::Report)
    }
}

/// What a tool call does, in the terms that a person would use.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum ToolKind {
    /// Reads files. An input `offset` is taken as the first line that is read.
    Read,
    /// Finds files, text or tools.
    Search,
    /// Changes files. The change is shown from the inputs `old_string` and `new_string`, `patch`
    /// or `content`, where the tool has them.
    Edit,
    /// Runs a program.
    Run,
    /// Gets something from the web.
    Fetch,
    /// Keeps the agent's task list, which is shown from the input `todos`.
    Plan,
    /// Anything else, including a kind from a later version.
    #[default]
    #[serde(other)]
    Other,
}

/// What a successful call's result holds, which decides how much of it a person is shown.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum OutputKind {
    /// Text for the model to work from, such as a file's lines. Terminals do not show it.
    Material,
    /// Findings for the model, such as a web page. The chat counts the lines, and `run` shows the
    /// last few.
    Report,
    /// A short list, which is shown whole.
    Checklist,
    /// What a program printed, or a word on what was done. The last few lines are shown.
    #[default]
    #[serde(other)]
    Log,
}
