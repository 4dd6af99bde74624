//! Requests for approval, put to the editor.

use agent_client_protocol::v1::schema::{
    PermissionOption, PermissionOptionKind, RequestPermissionOutcome, RequestPermissionRequest,
    ToolCallUpdate,
};
use tokio::task::JoinHandle;
use wstack_protocol::methods::Respond;
use wstack_protocol::{Decision, ErrorKind, Level, PermissionRequest};

use super::editor::Editor;
use crate::link::Link;
use crate::ui::parts;

/// One session's open requests, and the questions that the editor has been asked about them.
pub struct Approvals {
    asker: Asker,
    open: Vec<Approval>,
}

struct Approval {
    request: PermissionRequest,
    call: ToolCallUpdate,
    /// The task that waits for the editor's answer, once the editor has been asked.
    question: Option<JoinHandle<()>>,
}

impl Approvals {
    /// Returns an empty list for the session with this id.
    pub fn new(editor: Editor, link: Link, session_id: String) -> Self {
        Self {
            asker: Asker {
                editor,
                link,
                session_id,
            },
            open: Vec::new(),
        }
    }

    /// Adds a request without asking yet, since in a replay most are followed by their answers.
    pub fn add(&mut self, request: PermissionRequest, call: ToolCallUpdate) {
        self.open.push(Approval {
            request,
            call,
            question: None,
        });
    }

    /// Asks the editor about each request that it has not been asked about.
    pub fn ask(&mut self) {
        for approval in &mut self.open {
            if approval.question.is_none() {
                let asker = self.asker.clone();
                let asking = asker.ask(approval.request.clone(), approval.call.clone());
                approval.question = Some(tokio::spawn(asking));
            }
        }
    }

    /// Removes a request, and takes its question back.
    pub fn remove(&mut self, request_id: &str) {
        self.open
            .retain(|approval| approval.request.request_id != request_id);
    }

    /// Removes all requests, and takes their questions back.
    pub fn clear(&mut self) {
        self.open.clear();
    }
}

impl Drop for Approval {
    /// Ends the question's task, which sends the editor `$/cancel_request`.
    fn drop(&mut self) {
        if let Some(question) = &self.question {
            question.abort();
        }
    }
}

/// Carries a question to the editor, and its answer to the daemon.
#[derive(Clone)]
struct Asker {
    editor: Editor,
    link: Link,
    session_id: String,
}

/// An option that the editor shows, and what choosing it means.
struct Choice {
    option: PermissionOption,
    decision: Decision,
}

impl Asker {
    /// Asks and answers. If the editor makes no choice, the request stays open for a terminal or
    /// for the cancel that follows.
    async fn ask(self, request: PermissionRequest, call: ToolCallUpdate) {
        let choices = choices(&request);
        let options = choices.iter().map(|choice| choice.option.clone()).collect();
        let question = RequestPermissionRequest::new(self.editor.session.clone(), call, options);
        let answer = self.editor.connection.send_request(question).block_task();
        let choice = match answer.await.map(|answer| answer.outcome) {
            Ok(RequestPermissionOutcome::Cancelled) => return,
            Ok(RequestPermissionOutcome::Selected(selected)) => choices
                .iter()
                .find(|choice| choice.option.option_id == selected.option_id),
            _ => None,
        };
        let Some(choice) = choice else {
            let id = &self.session_id;
            let advice = format!(
                "The editor chose no answer; give one with `wstack approve {id}` or \
                 `wstack deny {id}`."
            );
            self.editor.notice(Level::Warning, &advice);
            return;
        };
        let answer = Respond {
            session_id: self.session_id,
            request_id: Some(request.request_id),
            decision: choice.decision,
            reason: None,
        };
        // A conflict means that someone else was first.
        if let Err(error) = self.link.call_if_running(answer).await
            && error.kind != ErrorKind::Conflict
        {
            self.editor.notice(Level::Warning, &error.to_string());
        }
    }
}

fn choices(request: &PermissionRequest) -> Vec<Choice> {
    let mut choices = vec![Choice {
        option: PermissionOption::new("once", "Allow", PermissionOptionKind::AllowOnce),
        decision: Decision::Once,
    }];
    for (decision, name) in parts::lasting_answers(request) {
        let id = match decision {
            Decision::Session => "session",
            Decision::Everywhere => "everywhere",
            _ => "always",
        };
        let option = PermissionOption::new(id, name, PermissionOptionKind::AllowAlways);
        choices.push(Choice { option, decision });
    }
    choices.push(Choice {
        option: PermissionOption::new("reject", "Reject", PermissionOptionKind::RejectOnce),
        decision: Decision::Deny,
    });
    choices
}
