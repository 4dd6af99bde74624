//! Who a message is from.

use wstack_protocol::{Mail, Origin, Rights, SessionSummary, USER};

/// How the address of a plugin starts.
const PLUGIN_PREFIX: &str = "plugin:";

/// The user or an agent, writing for themselves or through a plugin.
#[derive(Clone)]
pub struct Sender {
    /// The user has none.
    agent: Option<Agent>,
    plugin: Option<String>,
}

#[derive(Clone)]
struct Agent {
    address: String,
    session_id: String,
    /// Its rights as it sends.
    rights: Rights,
}

impl Sender {
    /// Returns the user as a sender.
    pub fn user() -> Self {
        Self {
            agent: None,
            plugin: None,
        }
    }

    /// Returns a session as a sender under its own address, whatever it was made for.
    pub fn agent(session: &SessionSummary, rights: Rights) -> Self {
        let agent = Agent {
            address: session.address(),
            session_id: session.id.clone(),
            rights,
        };
        Self {
            agent: Some(agent),
            plugin: None,
        }
    }

    /// Returns who a session's tool calls speak for. What a person types with `tool call` is
    /// theirs.
    pub fn session(session: &SessionSummary, rights: Rights) -> Self {
        match session.origin {
            Origin::Tools => Self::user(),
            _ => Self::agent(session, rights),
        }
    }

    /// Returns the same sender under a plugin's address. Its rights stay as they are.
    pub fn through_plugin(self, name: &str) -> Self {
        Self {
            plugin: Some(name.into()),
            ..self
        }
    }

    /// Returns the address that its messages come from.
    pub fn address(&self) -> String {
        match (&self.plugin, &self.agent) {
            (Some(plugin), _) => format!("{PLUGIN_PREFIX}{plugin}"),
            (None, Some(agent)) => agent.address.clone(),
            (None, None) => USER.into(),
        }
    }

    /// Returns the session that cannot be meant by a name in its mail. A plugin may write to the
    /// session that it runs in.
    pub(super) fn own_session(&self) -> Option<&str> {
        let agent = self.agent.as_ref().filter(|_| self.plugin.is_none())?;
        Some(&agent.session_id)
    }

    /// Fills in who a message is from.
    pub(super) fn sign(self, mail: &mut Mail) {
        mail.from = self.address();
        if let Some(agent) = self.agent {
            mail.sender_session_id = Some(agent.session_id);
            mail.sender_rights = Some(agent.rights);
        }
    }
}

/// Returns whether a stored message has a plugin's address.
pub fn is_from_plugin(mail: &Mail) -> bool {
    mail.from.starts_with(PLUGIN_PREFIX)
}
