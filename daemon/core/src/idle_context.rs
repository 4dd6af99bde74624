//! What happens for a session outside its turns: plugins' own work, and the hooks for its end.

use std::sync::{Arc, Weak};

use serde_json::json;
use wstack_api::hooks::{Approval, BeforeTool, SessionEnd};
use wstack_api::{Context, Effects, Error, IdleContext, Plan, Result, Snapshot, blocking};

use crate::turn::Turn;
use crate::{Control, Session, Setup, new_id, writes};

pub(crate) struct Rights {
    session: Weak<Session>,
    setup: Setup,
}

impl IdleContext for Rights {
    fn context(&self) -> Option<Context> {
        let mut turn = Turn::unshared(
            &self.session.upgrade()?,
            String::new(),
            self.setup.clone(),
            Control::default(),
        );
        turn.is_for_a_plugin = true;
        Some(Arc::new(turn).context())
    }
}

impl Turn {
    pub(crate) fn rights(&self) -> Rights {
        let setup = Setup {
            may_prompt: false,
            inbound: None,
            observers: Vec::new(),
            sponsors: Vec::new(),
            ..self.setup.clone()
        };
        Rights {
            session: Arc::downgrade(&self.session),
            setup,
        }
    }

    /// Judged as a call of `write` would be, without joining the conversation.
    pub(crate) async fn write_for_plugin(
        self: &Arc<Self>,
        file: Snapshot,
        text: String,
    ) -> Result<()> {
        let (_, tool) = self.session.plugins.tool("write")?;
        let input = json!({ "path": file.path.absolute(), "content": text });
        let effects = Effects::from(Plan::write(file, text).effects);
        self.check_mode(&tool, &effects)?;
        self.refuse_markers(&effects, &input)?;
        self.setup
            .policy
            .judge_approved(&tool, &effects, &self.setup.workspace)?;
        let event = BeforeTool {
            call_id: new_id(),
            tool: tool.name.clone(),
            input,
            effects: effects.clone(),
            is_rewritten: false,
        };
        for guard in self.hooked::<BeforeTool>() {
            let (rewrite, approval) = self.consult_fully(&guard, &event, &mut Vec::new()).await?;
            if rewrite.is_some_and(|it| it != event.input)
                || matches!(approval, Some(Approval::Needed(_)))
            {
                return Err(Error::denied(format!(
                    "{} does not let it pass as it is",
                    guard.name()
                )));
            }
        }
        let locks = self.session.locks.clone();
        blocking(move || writes::apply_privately(&effects, &locks)).await
    }

    pub(crate) fn watch_for_the_end(self: &Arc<Self>) {
        if !self.is_hooked::<SessionEnd>() {
            return;
        }
        let (session, setup, id) = (self.session.clone(), self.rights().setup, self.id.clone());
        *wstack_api::lock(&session.last_turn) = id.clone();
        tokio::spawn(async move {
            session.followers.closed().await;
            if session.open_turns().is_empty() && *wstack_api::lock(&session.last_turn) == id {
                Turn::new(&session, String::new(), setup, Control::default())
                    .tell(&SessionEnd {})
                    .await;
            }
        });
    }
}
