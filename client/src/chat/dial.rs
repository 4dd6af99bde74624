//! Shift-Tab, which goes through ask, accept edits, auto and plan.

use std::time::Duration;

use tokio::time::Instant;
use wstack_protocol::Approvals;
use wstack_protocol::methods::{SwitchTurns, TurnOptions};

use crate::transcript::DEFAULT_MODE;

const PLAN_MODE: &str = "plan";
/// How long the dial must rest on wider approvals before they reach a request that waits. The way
/// to plan mode leads through them.
const REST_TIME: Duration = Duration::from_millis(600);

/// Changes the options of the chat's prompts, and keeps track of telling the session's turns.
pub struct Dial {
    /// The approvals that config gives.
    usual: Approvals,
    /// The mode that the dial left for plan mode, and goes back to.
    earlier_mode: Option<String>,
    /// When the daemon is to be told of the last change, unless it has been.
    due_at: Option<Instant>,
    /// Whether a change is on its way. They go one at a time, so that the last one holds.
    is_sending: bool,
}

impl Dial {
    /// Returns a dial that has not been moved.
    pub fn new(usual: Approvals) -> Self {
        Self {
            usual,
            earlier_mode: None,
            due_at: None,
            is_sending: false,
        }
    }

    /// Returns the approvals that a prompt with these options gets.
    pub fn approvals(&self, options: &TurnOptions) -> Approvals {
        options.approvals_or(self.usual)
    }

    /// Goes to the next position. `mode` is the present one, and `is_asking` says whether a request
    /// waits for approval.
    pub fn advance(&mut self, options: &mut TurnOptions, mode: Option<String>, is_asking: bool) {
        let next = match self.approvals(options) {
            _ if mode.as_deref() == Some(PLAN_MODE) => {
                let earlier = self.earlier_mode.take();
                options.mode = Some(earlier.unwrap_or_else(|| DEFAULT_MODE.into()));
                Approvals::Ask
            }
            Approvals::Ask => Approvals::AcceptEdits,
            Approvals::AcceptEdits => Approvals::Auto,
            Approvals::Auto => {
                self.earlier_mode = mode;
                options.mode = Some(PLAN_MODE.into());
                Approvals::Ask
            }
            _ => Approvals::Ask,
        };
        self.set(options, next);
        if is_asking && next != Approvals::Ask {
            self.due_at = Some(Instant::now() + REST_TIME);
        }
    }

    /// Goes straight to these approvals.
    pub fn set(&mut self, options: &mut TurnOptions, approvals: Approvals) {
        options.set_approvals(approvals);
        self.due_at = Some(Instant::now());
    }

    /// Returns when the next change can be sent, if one waits.
    pub fn due_at(&self) -> Option<Instant> {
        self.due_at.filter(|_| !self.is_sending)
    }

    /// Returns whether a change has gone to the daemon, which is yet to answer.
    pub fn is_sending(&self) -> bool {
        self.is_sending
    }

    /// Returns the request that tells a session of a change that is due. Without a session there is
    /// none, since the first prompt brings its options along.
    pub fn take(
        &mut self,
        options: &TurnOptions,
        session_id: Option<String>,
    ) -> Option<SwitchTurns> {
        self.due_at.take_if(|due_at| *due_at <= Instant::now())?;
        self.is_sending = session_id.is_some();
        Some(SwitchTurns {
            session_id: session_id?,
            approvals: Some(options.approvals()),
            mode: options.mode.clone(),
        })
    }

    /// Notes that the daemon has answered.
    pub fn confirm(&mut self) {
        self.is_sending = false;
    }
}
