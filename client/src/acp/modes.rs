//! The modes that an editor offers: the agent's own, and `auto`, which stands for approvals.

use agent_client_protocol::v1::schema::SessionMode;
use wstack_protocol::methods::TurnOptions;
use wstack_protocol::{AgentMode, Approvals, Error, Result};

use crate::transcript::DEFAULT_MODE;

const AUTO: &str = "auto";

/// Translates between the editor's one choice, and a turn's mode and approvals.
pub struct Modes {
    agents: Vec<AgentMode>,
    /// The approvals that the flags and the config give.
    usual: Approvals,
}

/// What one of the editor's modes asks of a turn.
pub struct Meaning {
    /// The id of the agent's mode.
    pub mode: String,
    pub approvals: Approvals,
}

impl Modes {
    /// Returns the choices, given the agent's modes and the approvals that the editor starts with.
    pub fn new(agents: Vec<AgentMode>, usual: Approvals) -> Self {
        Self { agents, usual }
    }

    /// Describes the choices for the editor.
    pub fn offered(&self) -> Vec<SessionMode> {
        let describe = |mode: &AgentMode| {
            SessionMode::new(mode.id.clone(), &mode.name).description(mode.description.clone())
        };
        let mut offered: Vec<_> = self.agents.iter().map(describe).collect();
        if !self.is_agents(AUTO) {
            let description = "Edits and runs commands without asking, in a sandbox";
            offered.push(SessionMode::new(AUTO, "Auto").description(description.to_owned()));
        }
        offered
    }

    /// Returns the id to show for a session in `mode` whose prompts have these options.
    pub fn shown<'a>(&self, mode: &'a str, options: &TurnOptions) -> &'a str {
        let is_auto = options.approvals_or(self.usual) == Approvals::Auto;
        if is_auto && mode == DEFAULT_MODE && !self.is_agents(AUTO) {
            AUTO
        } else {
            mode
        }
    }

    /// Returns what the editor means by an id.
    pub fn meaning(&self, id: &str) -> Result<Meaning> {
        if id == AUTO && !self.is_agents(AUTO) {
            return Ok(Meaning {
                mode: DEFAULT_MODE.into(),
                approvals: Approvals::Auto,
            });
        }
        self.check(id)?;
        let leaves_auto = id == DEFAULT_MODE && self.usual == Approvals::Auto;
        Ok(Meaning {
            mode: id.into(),
            approvals: if leaves_auto {
                Approvals::Ask
            } else {
                self.usual
            },
        })
    }

    /// Fails unless the agent has a mode with this id.
    pub fn check(&self, id: &str) -> Result<()> {
        if self.is_agents(id) {
            return Ok(());
        }
        let ids: Vec<_> = self.agents.iter().map(|mode| mode.id.as_str()).collect();
        Err(Error::invalid(format!("there is no mode `{id}`"))
            .hint(format!("the modes are {}", ids.join(", "))))
    }

    fn is_agents(&self, id: &str) -> bool {
        self.agents.iter().any(|mode| mode.id == id)
    }
}
