//! Reaches the tools that are not in the prompt.

mod batch;
mod help;
mod search;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use wstack_api::{Access, Context, Exposure, Host, Nothing, Plan, Plugin, Registry, Result, Tool};

pub struct Discovery;

impl Plugin for Discovery {
    const NAME: &str = "discovery";
    type Config = Nothing;

    fn start(_: Nothing, _: &Host) -> Result<Self> {
        Ok(Self)
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .tool::<search::Search>()
            .tool::<Use>()
            .tool::<batch::Batch>()
            .tool::<help::Help>();
    }
}

/// Calls a tool that `tool_search` found.
#[derive(Deserialize, JsonSchema)]
struct Use {
    tool: String,
    input: Option<Map<String, Value>>,
}

impl Tool<Use> for Discovery {
    const NAME: &str = "tool_use";
    const ACCESS: Access = Access::CONFIRM;
    const EXPOSURE: Exposure = Exposure::Listed;

    async fn prepare(&self, Use { tool, input }: Use, _: &Context) -> Result<Plan<'_>> {
        Ok(Plan::forward(tool, input.unwrap_or_default().into()))
    }
}
