//! A person's change to the approvals or the mode of turns that have already been accepted.

use std::sync::Arc;

use wstack_api::{DEFAULT_MODE, ModeStore};
use wstack_core::ScopeSettings;
use wstack_protocol::methods::TurnOptions;
use wstack_protocol::{Approvals, Result};

use super::queue::QueuedTurn;
use super::setup::Confinement;
use super::turn_handle::Standing;
use super::{OpenSession, SetupBuilder, rights};

/// What is to change. Whatever it leaves out stays as each turn has it.
#[derive(Clone, PartialEq)]
pub struct Switch {
    /// Which calls run without asking.
    pub approvals: Option<Approvals>,
    /// The id of a mode.
    pub mode: Option<String>,
    /// Whether it comes from the session's parent, and so is only for the tasks that it gave.
    pub is_from_parent: bool,
}

/// What a switch makes of one turn.
pub(super) struct Switched {
    /// The scope, as if the turn had been set up this way.
    pub scope: ScopeSettings,
    pub standing: Standing,
    /// Why the turn gets less than was asked for.
    pub warning: Option<String>,
}

impl Switch {
    /// Returns the switch that brings a subagent's tasks in line with its parent's turn.
    pub fn to_parents(options: &TurnOptions) -> Self {
        Self {
            approvals: Some(options.approvals()),
            mode: options.mode.clone(),
            is_from_parent: true,
        }
    }

    /// Works out a turn's new rights, and opens the sandbox if they need one.
    pub(super) async fn prepare(
        &self,
        turn: &QueuedTurn,
        session: &OpenSession,
        setups: &SetupBuilder,
    ) -> Result<Switched> {
        let call = &turn.setup.call;
        let mut options = Arc::unwrap_or_clone(turn.handle.options());
        let mode = match &self.mode {
            Some(id) => setups.modes.find(id)?,
            None => call.scope.mode(),
        };
        options.mode = Some(mode.as_ref().map_or(DEFAULT_MODE, |mode| &mode.id).into());

        let confinement = Confinement {
            enclosures: &setups.enclosures,
            registries: &setups.registries,
            session,
            scratch: None,
            sponsors: &call.attachments.sponsors,
            scope: &call.scope,
            rules: &turn.rules,
            is_required: options.sandbox == Some(true),
        };
        let asked_for = self.approvals.unwrap_or(options.approvals());
        let confined = confinement.apply(asked_for, mode).await?;
        options.set_approvals(confined.approvals);
        let is_less = confined.approvals != asked_for;
        Ok(Switched {
            warning: confined.warning(asked_for).filter(|_| is_less),
            standing: Standing {
                rights: rights::of(&options, confined.scope.is_read_only()),
                options: Arc::new(options),
            },
            scope: confined.scope,
        })
    }
}
