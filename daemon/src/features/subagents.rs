//! Sessions that work for another. Their tasks end before that session's turn does.

pub mod fleet;
mod task;
mod tools;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;
use wstack_api::Context;
use wstack_core::Sponsor;
use wstack_core::prompt::{Briefing, CodingPrompt, SystemPromptBuilder};
use wstack_protocol::{Amount, Result, Section};

use crate::base::config::ConfigSection;
use crate::daemon::Daemon;
use crate::sessions::Live;

/// The `subagents` key of a config file.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SubagentConfig {
    /// How many generations there may be; 0 allows none.
    #[default(2)]
    max_depth: usize,
    /// Tasks that one session may have open.
    #[default(8)]
    max_tasks: usize,
    /// For one task, whatever its parent asks for.
    max_cost_usd: Option<Amount>,
}

impl ConfigSection for SubagentConfig {
    const KEY: &'static str = "subagents";
}

/// A session's parent, then that one's parent, each with the caps of its latest turn.
pub async fn sponsors(daemon: &Daemon, live: &Live) -> Result<Vec<Sponsor>> {
    let (mut sponsors, mut next) = (Vec::new(), live.agent.summary().parent);
    while let Some(id) = next {
        let parent: Arc<Live> = daemon.session(&id).await?;
        let caps = match parent.inbox.running() {
            Some(job) => job.setup.call.limits.caps,
            // After a restart a subagent may be resumed before its parent.
            None => {
                let mut caps = daemon.configs.load(&parent.project)?.config.limits().caps;
                caps.per_turn = parent
                    .settings
                    .lock()
                    .await
                    .last_turn
                    .max_cost_usd
                    .or(caps.per_turn);
                caps
            }
        };
        next = parent.agent.summary().parent;
        sponsors.push(Sponsor {
            session: parent.agent.clone(),
            caps,
        });
    }
    Ok(sponsors)
}

/// The usual prompt, with another first part.
pub struct OwnRole(pub String);

impl SystemPromptBuilder for OwnRole {
    fn sections(&self, briefing: &Briefing, cx: &Context) -> Result<Vec<Section>> {
        let mut sections = CodingPrompt.sections(briefing, cx)?;
        sections
            .iter_mut()
            .take(1)
            .for_each(|role| role.text.clone_from(&self.0));
        Ok(sections)
    }
}
