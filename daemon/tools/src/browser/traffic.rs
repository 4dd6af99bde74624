//! Lets a session's requests go on or fails them, and records how they ended.

use std::sync::Arc;
use std::time::Instant;

use serde_json::{Value, json};
use wstack_api::{Error, ErrorKind};
use wstack_proxy::Login;

use super::cdp::{Event, text};
use super::guard::Guard;
use super::secrets::Secrets;
use super::state::{Request, State};

/// Handles the network events of one session.
pub struct Traffic {
    /// The judge of each request.
    pub guard: Arc<Guard>,
    /// The login that the session's proxy asks for.
    pub proxy_login: Option<Login>,
    pub secrets: Secrets,
}

impl Traffic {
    /// Handles an event of the protocol's `Fetch` or `Network` domain.
    pub fn hear(&self, event: &Event, state: &mut State) {
        let params = &event.params;
        let id = text(&params["requestId"]);
        let url = text(params.get("url").unwrap_or(&params["request"]["url"]));
        match event.method.as_str() {
            "Fetch.requestPaused" => {
                if self.guard.request(url).is_ok() {
                    event
                        .from
                        .tell("Fetch.continueRequest", json!({ "requestId": id }));
                } else {
                    let refusal = json!({ "requestId": id, "errorReason": "BlockedByClient" });
                    event.from.tell("Fetch.failRequest", refusal);
                }
            }
            "Fetch.authRequired" => {
                let response = self.answer_challenge(&params["authChallenge"]);
                let answer = json!({ "requestId": id, "authChallengeResponse": response });
                event.from.tell("Fetch.continueWithAuth", answer);
            }
            "Network.webSocketCreated" => {
                _ = self.guard.request(url);
                let request = Request {
                    method: "WebSocket".into(),
                    url: url.into(),
                    is_page: false,
                    sent_by_script: None,
                };
                state.follow(id, request);
            }
            "Network.requestWillBeSent" if url.starts_with("http") => {
                let kind = text(&params["type"]);
                let is_top_frame = state.tabs.iter().any(|tab| tab.id == params["frameId"]);
                let request = Request {
                    method: text(&params["request"]["method"]).into(),
                    url: url.into(),
                    is_page: kind == "Document" && is_top_frame,
                    sent_by_script: matches!(kind, "Fetch" | "XHR").then(Instant::now),
                };
                state.follow(id, request);
            }
            "Network.responseReceived" | "Network.webSocketHandshakeResponseReceived" => {
                let status = params["response"]["status"].as_u64().unwrap_or_default();
                self.record_response(id, status, state);
            }
            "Network.loadingFailed" if params["canceled"] != true => {
                let cause = params["corsErrorStatus"]["corsError"]
                    .as_str()
                    .or(params["blockedReason"].as_str())
                    .unwrap_or(text(&params["errorText"]));
                self.record_failure(id, cause, state);
            }
            "Network.webSocketFrameError" => {
                self.record_failure(id, text(&params["errorMessage"]), state);
            }
            "Network.loadingFailed" | "Network.loadingFinished" | "Network.webSocketClosed" => {
                state.requests.remove(id);
            }
            _ => {}
        }
    }

    /// Logs in to the session's proxy, and declines a login that a site asks for.
    fn answer_challenge(&self, challenge: &Value) -> Value {
        match &self.proxy_login {
            Some(login) if challenge["source"] == "Proxy" => json!({
                "response": "ProvideCredentials",
                "username": login.user,
                "password": login.password,
            }),
            _ => json!({ "response": "CancelAuth" }),
        }
    }

    fn record_response(&self, id: &str, status: u64, state: &mut State) {
        let Some(request) = state.requests.get(id) else {
            return;
        };
        if is_for_icon(request) {
            return;
        }
        let has_failed = status >= 400;
        let evidence = &mut state.evidence;
        evidence.request(has_failed, format!("{}: {status}", self.describe(request)));
        if request.is_page && has_failed {
            evidence.note(format!("the server answered with status {status}"));
        }
    }

    fn record_failure(&self, id: &str, cause: &str, state: &mut State) {
        let Some(request) = state.requests.remove(id) else {
            return;
        };
        if is_for_icon(&request) {
            return;
        }
        let explained = self.guard.explain(&request.url);
        let error = explained.unwrap_or_else(|| Error::failed(cause));
        let reason = self.secrets.line(&error.message, 300);
        let line = format!("{}: {reason}", self.describe(&request));
        state.evidence.request(true, line);
        if request.is_page {
            state.load_failure = Some(error);
        } else if error.kind == ErrorKind::Denied {
            let mut note = format!("blocked a request: {reason}");
            if let Some(hint) = error.hint {
                note += &format!("; {hint}");
            }
            state.evidence.note(note);
        }
    }

    fn describe(&self, request: &Request) -> String {
        let method = self.secrets.line(&request.method, 20);
        format!("{method} {}", self.secrets.line(&request.url, 200))
    }
}

/// Whether a request is for the icon that Chromium asks every site for. Many have none.
fn is_for_icon(request: &Request) -> bool {
    !request.is_page && request.url.ends_with("/favicon.ico")
}
