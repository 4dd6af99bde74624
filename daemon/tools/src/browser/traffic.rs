//! Lets a session's requests go on or fails them, and records how they ended.

use std::time::Instant;

use serde_json::json;
use wstack_api::{Error, ErrorKind};

use super::cdp::{Event, text};
use super::monitor::{Monitor, State};
use super::proxy;

/// Requests of a page that has gone may never be heard of again.
const MAX_FOLLOWED: usize = 2000;

pub struct Request {
    method: String,
    url: String,
    is_page: bool,
    /// When a script sent it. What an action does to the page often depends on the answer.
    pub sent_by_script: Option<Instant>,
}

impl Monitor {
    pub(super) fn hear_traffic(
        &self,
        Event {
            method,
            from,
            params,
        }: &Event,
        state: &mut State,
    ) {
        let id = text(&params["requestId"]);
        let url = text(params.get("url").unwrap_or(&params["request"]["url"]));
        match method.as_str() {
            "Fetch.requestPaused" => match self.guard.request(url) {
                Ok(()) => from.tell("Fetch.continueRequest", json!({ "requestId": id })),
                Err(_) => from.tell(
                    "Fetch.failRequest",
                    json!({ "requestId": id, "errorReason": "BlockedByClient" }),
                ),
            },
            "Fetch.authRequired" => {
                let answer = match params["authChallenge"]["source"] == "Proxy" {
                    true => {
                        json!({ "response": "ProvideCredentials", "username": proxy::USER, "password": self.proxy_password })
                    }
                    false => json!({ "response": "CancelAuth" }),
                };
                from.tell(
                    "Fetch.continueWithAuth",
                    json!({ "requestId": id, "authChallengeResponse": answer }),
                );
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
                let is_page = params["type"] == "Document"
                    && state.tabs.iter().any(|tab| tab.id == params["frameId"]);
                let sent_by_script =
                    matches!(text(&params["type"]), "Fetch" | "XHR").then(Instant::now);
                let method = text(&params["request"]["method"]).into();
                state.follow(
                    id,
                    Request {
                        method,
                        url: url.into(),
                        is_page,
                        sent_by_script,
                    },
                );
            }
            "Network.responseReceived" | "Network.webSocketHandshakeResponseReceived" => {
                self.answered(
                    id,
                    params["response"]["status"].as_u64().unwrap_or_default(),
                    state,
                );
            }
            "Network.loadingFailed" if params["canceled"] != true => {
                let causes = [
                    &params["corsErrorStatus"]["corsError"],
                    &params["blockedReason"],
                    &params["errorText"],
                ];
                self.failed(
                    id,
                    causes.iter().find_map(|it| it.as_str()).unwrap_or_default(),
                    state,
                );
            }
            "Network.webSocketFrameError" => self.failed(id, text(&params["errorMessage"]), state),
            "Network.loadingFailed" | "Network.loadingFinished" | "Network.webSocketClosed" => {
                state.requests.remove(id);
            }
            _ => {}
        }
    }

    fn answered(&self, id: &str, status: u64, state: &mut State) {
        let Some(request) = state.requests.get(id).filter(|it| !it.is_for_icon()) else {
            return;
        };
        state
            .evidence
            .request(status >= 400, format!("{}: {status}", self.name(request)));
        if request.is_page && status >= 400 {
            state
                .evidence
                .note(format!("the server answered with status {status}"));
        }
    }

    fn failed(&self, id: &str, cause: &str, state: &mut State) {
        let Some(request) = state.requests.remove(id).filter(|it| !it.is_for_icon()) else {
            return;
        };
        let error = self
            .guard
            .explain(&request.url)
            .unwrap_or_else(|| Error::failed(cause));
        let reason = self.secrets.line(&error.message, 300);
        state
            .evidence
            .request(true, format!("{}: {reason}", self.name(&request)));
        if request.is_page {
            state.load_failure = Some(error);
        } else if error.kind == ErrorKind::Denied {
            let hint = error
                .hint
                .map(|hint| format!("; {hint}"))
                .unwrap_or_default();
            state
                .evidence
                .note(format!("blocked a request: {reason}{hint}"));
        }
    }

    fn name(&self, request: &Request) -> String {
        format!(
            "{} {}",
            self.secrets.line(&request.method, 20),
            self.secrets.line(&request.url, 200)
        )
    }
}

impl Request {
    /// Chromium asks every site for one, and many have none.
    fn is_for_icon(&self) -> bool {
        !self.is_page && self.url.ends_with("/favicon.ico")
    }
}

impl State {
    fn follow(&mut self, id: &str, request: Request) {
        if self.requests.len() >= MAX_FOLLOWED {
            self.requests.clear();
        }
        self.requests.insert(id.into(), request);
    }
}
