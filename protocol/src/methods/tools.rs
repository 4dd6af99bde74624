//! Calls without a model, approvals and rules.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Done, Variables};
use crate::{Decision, PermissionRequest, RuleAction, RuleInfo, ToolInfo, ToolResult};

table! {
    methods {
        "permission/respond": Respond => PermissionRequest,
        "permission/rules": ListRules => Vec<RuleInfo>,
        "permission/set": SetRule => Done,
        "tool/list": ListTools => Vec<ToolInfo>,
        "tool/call": CallTool => ToolResult,
        "tool/cancel": CancelTool => Done,
        "tool/testCommand": FindTestCommand => TestCommand,
    }
    subscriptions {}
}

wire_structs! {
    /// Lists the allow and deny rules that hold in a project.
    pub struct ListRules {
        pub cwd: PathBuf,
    }

    /// Saves a rule for a project, or without `action` removes it.
    pub struct SetRule {
        pub cwd: PathBuf,
        pub rule: String,
        pub action: Option<RuleAction>,
    }

    /// Lists the tools that a session in this directory has.
    pub struct ListTools {
        pub cwd: PathBuf,
        /// With it, MCP servers are started and their tools are listed too.
        pub env: Option<Variables>,
    }

    /// Runs one tool through the whole pipeline, with no model. Asking counts as approving.
    pub struct CallTool {
        pub cwd: PathBuf,
        pub env: Variables,
        pub name: String,
        #[serde(default)]
        pub input: Value,
        /// The project's standing session, if left out.
        pub session_id: Option<String>,
        /// Needed only for `tool/cancel`.
        pub call_id: Option<String>,
        pub umask: Option<u32>,
    }

    /// Works out from a project's manifests how its tests are run. It runs nothing.
    pub struct FindTestCommand {
        pub cwd: PathBuf,
    }

    pub struct TestCommand {
        /// A shell command for the project's root, such as `cargo test`, if the project has one.
        pub command: Option<String>,
    }

    /// Stops a running `tool/call`.
    pub struct CancelTool {
        pub call_id: String,
    }
}

/// Answers a waiting request. The first answer wins.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Respond {
    pub session_id: String,
    /// The oldest waiting request, if left out.
    pub request_id: Option<String>,
    pub decision: Decision,
    /// What the model is told with a denial.
    pub reason: Option<String>,
}
