//! The Agent Client Protocol on standard input and output: an editor's way to the daemon's
//! sessions.

mod bridge;
mod calls;
mod editor;
mod modes;
mod narrator;
mod permission;
mod prompt;
mod session;
mod turns;

use std::sync::Arc;

use agent_client_protocol::v1::schema::{
    CancelNotification, InitializeRequest, ListSessionsRequest, LoadSessionRequest,
    NewSessionRequest, PromptRequest, SetSessionModeRequest,
};
use agent_client_protocol::{Agent, ErrorCode, Stdio, on_receive_notification, on_receive_request};
use wstack_protocol::methods::{TurnOptions, Variables};
use wstack_protocol::{Error, ErrorKind, Result};

use self::bridge::Bridge;
use self::session::Request;
use crate::link::Link;
use crate::signals::Interrupts;

/// The settings for each session, from the command line and the editor's environment.
pub struct Defaults {
    pub options: TurnOptions,
    pub env: Variables,
    pub worktree: bool,
}

/// Serves an editor until it has gone. Its turns carry on.
pub async fn serve(link: Link, defaults: Defaults) -> Result<()> {
    let bridge = &Arc::new(Bridge::new(link, defaults));
    let mut interrupts = Interrupts::catch()?;
    // A handler holds up all later messages, so whatever waits for the daemon gets a task.
    let agent = Agent
        .v1()
        .on_receive_request(
            async |request: InitializeRequest, responder, _| {
                responder.respond(bridge.initialize(request))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: NewSessionRequest, responder, editor| {
                tokio::spawn(bridge.clone().create(request, responder, editor));
                Ok(())
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: LoadSessionRequest, responder, editor| {
                tokio::spawn(bridge.clone().load(request, responder, editor));
                Ok(())
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: ListSessionsRequest, responder, _| {
                let bridge = bridge.clone();
                tokio::spawn(async move {
                    responder.respond_with_result(bridge.list(request).await.map_err(translate))
                });
                Ok(())
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: PromptRequest, responder, _| {
                bridge.pass_on(
                    &request.session_id,
                    Request::Prompt(request.prompt, responder),
                );
                Ok(())
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: SetSessionModeRequest, responder, _| {
                bridge.pass_on(
                    &request.session_id,
                    Request::SetMode(request.mode_id.to_string(), responder),
                );
                Ok(())
            },
            on_receive_request!(),
        )
        .on_receive_notification(
            async |cancel: CancelNotification, _| {
                bridge.pass_on(&cancel.session_id, Request::Cancel);
                Ok(())
            },
            on_receive_notification!(),
        );
    let served = tokio::select! {
        served = agent.connect_to(Stdio::new()) => served,
        () = interrupts.next() => Ok(()),
    };
    bridge.remove_unused_sessions().await;
    match served {
        // The crate keeps only the text of an I/O error.
        Err(cause) if !cause.to_string().contains("pipe") => Err(Error::failed(format!(
            "the connection to the editor broke: {cause}"
        ))),
        _ => Ok(()),
    }
}

/// Puts an error into the protocol's terms. Editors show only the message, so the hint is part of
/// it, and our own codes would mean other things to them.
fn translate(error: Error) -> agent_client_protocol::Error {
    let code = match error.kind {
        ErrorKind::Invalid => ErrorCode::INVALID_PARAMS,
        ErrorKind::NotFound => ErrorCode::RESOURCE_NOT_FOUND,
        _ => ErrorCode::INTERNAL_ERROR,
    };
    agent_client_protocol::Error::new(code, error.to_string())
}

/// Returns Markdown that shows the text as it is.
fn fenced(language: &str, text: &str) -> String {
    let backtick_runs = text.split(|character| character != '`');
    let longest = backtick_runs.map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest.max(2) + 1);
    let text = text.trim_end_matches('\n');
    format!("{fence}{language}\n{text}\n{fence}")
}
