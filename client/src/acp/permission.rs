//! A request for approval, put to the editor.

use agent_client_protocol::v1::schema::{
    PermissionOption, PermissionOptionKind, RequestPermissionOutcome, RequestPermissionRequest,
    ToolCallUpdate,
};
use tokio::task::JoinHandle;
use wstack_protocol::methods::Respond;
use wstack_protocol::{Decision, ErrorKind, Level, PermissionRequest};

use super::editor::Editor;
use crate::link::Link;

/// Dropping it takes the question back, with `$/cancel_request`.
pub struct Question(JoinHandle<()>);

impl Question {
    pub fn ask(
        editor: &Editor,
        link: &Link,
        session_id: &str,
        request: PermissionRequest,
        call: ToolCallUpdate,
    ) -> Self {
        Self(tokio::spawn(ask(
            editor.clone(),
            link.clone(),
            session_id.into(),
            request,
            call,
        )))
    }
}

impl Drop for Question {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Without a choice the request stays open, for a terminal or for the cancel that follows.
async fn ask(
    editor: Editor,
    link: Link,
    session_id: String,
    request: PermissionRequest,
    call: ToolCallUpdate,
) {
    let mut choices = vec![
        (
            Decision::Once,
            PermissionOption::new("once", "Allow", PermissionOptionKind::AllowOnce),
        ),
        (
            Decision::Deny,
            PermissionOption::new("reject", "Reject", PermissionOptionKind::RejectOnce),
        ),
    ];
    if !request.always.is_empty() {
        let name = format!("Always allow {} in this project", request.always.join(", "));
        choices.insert(
            1,
            (
                Decision::Always,
                PermissionOption::new("always", name, PermissionOptionKind::AllowAlways),
            ),
        );
    }
    let options = choices.iter().map(|(_, option)| option.clone()).collect();
    let question = RequestPermissionRequest::new(editor.session.clone(), call, options);
    let choice = match editor
        .connection
        .send_request(question)
        .block_task()
        .await
        .map(|answer| answer.outcome)
    {
        Ok(RequestPermissionOutcome::Cancelled) => return,
        Ok(RequestPermissionOutcome::Selected(it)) => choices
            .iter()
            .find(|(_, option)| option.option_id == it.option_id),
        _ => None,
    };
    let Some((decision, _)) = choice else {
        let advice = format!(
            "The editor chose no answer; give one with `wstack approve {session_id}` or `wstack deny {session_id}`."
        );
        return editor.notice(Level::Warning, &advice);
    };
    let answer = Respond {
        session_id,
        request_id: Some(request.request_id),
        decision: *decision,
        reason: None,
    };
    // A conflict means that someone else was first.
    if let Some(error) = link
        .look(answer)
        .await
        .err()
        .filter(|error| error.kind != ErrorKind::Conflict)
    {
        editor.notice(Level::Warning, &error.to_string());
    }
}
