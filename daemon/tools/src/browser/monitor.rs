//! Follows the tabs of one browser session, and answers what would make them wait.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::watch;
use wstack_api::Error;

use super::cdp::{Event, Listener, Target, text};
use super::evidence::Evidence;
use super::guard::Guard;
use super::secrets::Secrets;
use super::tab::{IsolatedFrame, Tab};
use super::traffic::Request;

const MAX_TABS: usize = 8;

pub struct Monitor {
    pub browser: Target,
    pub context: String,
    pub viewport: (u32, u32),
    pub guard: Arc<Guard>,
    pub proxy_password: String,
    pub secrets: Secrets,
    pub state: watch::Sender<State>,
}

#[derive(Default)]
pub struct State {
    /// Calls act on the last.
    pub tabs: Vec<Tab>,
    /// The protocol's sessions for the tabs, their isolated frames and their workers.
    attached: HashSet<String>,
    /// A page has asked for a navigation or a tab, which has yet to begin.
    pub expects_load: bool,
    /// Why the latest page that was asked for did not load.
    pub load_failure: Option<Error>,
    /// The input for which a page wants files, with the protocol's session for its target.
    pub file_chooser: Option<(String, i64)>,
    pub requests: HashMap<String, Request>,
    pub evidence: Evidence,
}

impl Listener for Monitor {
    fn hear(&self, event: &Event) {
        self.state.send_if_modified(|state| {
            let is_ours =
                event.from.session().is_empty() || state.attached.contains(event.from.session());
            match event.method.split_once('.').filter(|_| is_ours) {
                Some(("Target" | "Browser", _)) => self.hear_browser(event, state),
                Some(("Page" | "Inspector", _)) => self.hear_page(event, state),
                Some(("Runtime" | "Log", _)) => self.hear_console(event, state),
                Some(("Fetch" | "Network", _)) => self.hear_traffic(event, state),
                _ => {}
            }
            is_ours
        });
    }
}

impl Monitor {
    pub fn read<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&self.state.borrow())
    }

    pub fn change<T: Default>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut result = T::default();
        self.state.send_modify(|state| result = change(state));
        result
    }

    /// Of the page that calls act on, fit to be shown.
    pub fn address(&self) -> String {
        self.read(|state| {
            self.secrets
                .line(state.tabs.last().map_or("no page", |tab| &tab.url), 200)
        })
    }

    /// Whether it came to hold in time.
    pub async fn until(&self, limit: Duration, holds: impl FnMut(&State) -> bool) -> bool {
        tokio::time::timeout(limit, self.state.subscribe().wait_for(holds))
            .await
            .is_ok()
    }

    fn hear_browser(
        &self,
        Event {
            method,
            from,
            params,
        }: &Event,
        state: &mut State,
    ) {
        let session = text(&params["sessionId"]);
        match method.as_str() {
            "Target.attachedToTarget"
                if params["targetInfo"]["browserContextId"] == *self.context
                    || !from.session().is_empty() =>
            {
                self.adopt(from.attached(session), from, &params["targetInfo"], state);
            }
            "Target.detachedFromTarget" if state.attached.remove(session) => {
                if state
                    .tabs
                    .last()
                    .is_some_and(|tab| tab.target.session() == session)
                {
                    state.evidence.note(match state.tabs.len() {
                        1 => "the last tab has closed; `browser_navigate` opens another".into(),
                        _ => "the tab has closed; calls now act on the one before it".into(),
                    });
                }
                state.tabs.retain(|tab| tab.target.session() != session);
                for tab in &mut state.tabs {
                    tab.forget_frame(session);
                }
            }
            "Browser.downloadWillBegin"
                if state.tabs.iter().any(|tab| tab.id == params["frameId"]) =>
            {
                let name = self.secrets.line(text(&params["suggestedFilename"]), 100);
                state.evidence.note(format!(
                    "the download of `{name}` was refused: downloads are off"
                ));
            }
            _ => {}
        }
    }

    /// The target is paused, and takes commands in order, so it does nothing unwatched.
    fn adopt(&self, target: Target, parent: &Target, info: &Value, state: &mut State) {
        state.attached.insert(target.session().into());
        target.tell("Fetch.enable", json!({ "handleAuthRequests": true }));
        target.tell("Network.enable", json!({}));
        target.tell("Runtime.enable", json!({}));
        target.tell("Log.enable", json!({}));
        let filter = json!([{ "type": "worker" }, { "type": "iframe" }]);
        let attach = json!({ "autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true, "filter": filter });
        target.tell("Target.setAutoAttach", attach);
        let is_tab = info["type"] == "page" && info["subtype"].is_null();
        let is_frame = info["type"] == "iframe";
        if is_tab || is_frame {
            target.tell("Page.enable", json!({}));
            target.tell(
                "Page.setInterceptFileChooserDialog",
                json!({ "enabled": true }),
            );
        }
        if is_tab {
            let (width, height) = self.viewport;
            let metrics = json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
            target.tell("Emulation.setDeviceMetricsOverride", metrics);
            target.tell(
                "Emulation.setFocusEmulationEnabled",
                json!({ "enabled": true }),
            );
        }
        target.tell("Runtime.runIfWaitingForDebugger", json!({}));
        if is_tab && state.tabs.len() == MAX_TABS {
            self.browser.tell(
                "Target.closeTarget",
                json!({ "targetId": info["targetId"] }),
            );
            state.evidence.note(format!(
                "a new tab was closed: a session may have {MAX_TABS}"
            ));
        } else if is_tab {
            if !state.tabs.is_empty() {
                let back = "`browser_evaluate` with `window.close()` goes back";
                state.evidence.note(format!(
                    "a new tab has opened, and calls now act on it; {back}"
                ));
            }
            state.tabs.push(Tab::new(target, text(&info["targetId"])));
        } else if is_frame
            && let Some(tab) = state
                .tabs
                .iter_mut()
                .find(|tab| tab.root_with(parent.session()).is_some())
        {
            let document = target.session().into();
            let id = text(&info["targetId"]).into();
            tab.isolated.push(IsolatedFrame {
                target,
                id,
                document,
                parent_session: parent.session().into(),
            });
        }
    }

    fn hear_page(
        &self,
        Event {
            method,
            from,
            params,
        }: &Event,
        state: &mut State,
    ) {
        if method == "Page.javascriptDialogOpening" {
            from.tell(
                "Page.handleJavaScriptDialog",
                json!({ "accept": true, "promptText": params["defaultPrompt"] }),
            );
            let (kind, message) = (
                text(&params["type"]),
                self.secrets.line(text(&params["message"]), 300),
            );
            state
                .evidence
                .note(format!("accepted the page's {kind} dialog {message:?}"));
        }
        let Some(tab) = state
            .tabs
            .iter_mut()
            .find(|tab| tab.root_with(from.session()).is_some())
        else {
            return;
        };
        let is_top = tab.id == params["frameId"] || tab.id == params["frame"]["id"];
        match method.as_str() {
            "Page.windowOpen" => state.expects_load = true,
            "Page.frameRequestedNavigation" if is_top => state.expects_load = true,
            "Page.frameStartedLoading" if is_top => {
                (tab.is_loading, state.expects_load) = (true, false)
            }
            "Page.frameStoppedLoading" if is_top => tab.is_loading = false,
            "Page.navigatedWithinDocument" if is_top => {
                (tab.url, state.expects_load) = (text(&params["url"]).into(), false)
            }
            "Page.frameNavigated" if is_top => {
                let frame = &params["frame"];
                let url = frame.get("unreachableUrl").unwrap_or(&frame["url"]);
                tab.url = [text(url), text(&frame["urlFragment"])].concat();
                (tab.document, tab.is_loading, state.expects_load) =
                    (text(&frame["loaderId"]).into(), true, false);
                state
                    .evidence
                    .trace("page", &self.secrets.line(&tab.url, 500));
                if frame.get("unreachableUrl").is_some() && !tab.url.starts_with("http") {
                    state.load_failure = self.guard.explain(&tab.url);
                }
            }
            "Page.frameNavigated" => {
                if let Some(frame) = tab
                    .isolated
                    .iter_mut()
                    .find(|frame| frame.id == params["frame"]["id"])
                {
                    frame.document = text(&params["frame"]["loaderId"]).into();
                }
            }
            "Page.fileChooserOpened" => {
                state.file_chooser = params["backendNodeId"]
                    .as_i64()
                    .map(|node| (from.session().into(), node));
            }
            "Inspector.targetCrashed" if tab.target.session() == from.session() => {
                self.browser
                    .tell("Target.closeTarget", json!({ "targetId": tab.id }));
                state.load_failure = Some(Error::failed("its tab has crashed"));
            }
            _ => {}
        }
    }

    fn hear_console(&self, Event { method, params, .. }: &Event, state: &mut State) {
        let (level, message) = match method.as_str() {
            "Runtime.consoleAPICalled" => {
                let arguments = params["args"].as_array().into_iter().flatten();
                (
                    text(&params["type"]),
                    arguments.map(printed).collect::<Vec<_>>().join(" "),
                )
            }
            "Runtime.exceptionThrown" => ("uncaught", thrown(&params["exceptionDetails"])),
            // Failed requests have a list of their own.
            "Log.entryAdded"
                if params["entry"]["source"] != "network"
                    && params["entry"]["level"] != "verbose" =>
            {
                (
                    text(&params["entry"]["level"]),
                    text(&params["entry"]["text"]).into(),
                )
            }
            _ => return,
        };
        let is_error = matches!(level, "error" | "assert" | "uncaught");
        state.evidence.console(
            is_error,
            format!("{level}: {}", self.secrets.line(&message, 400)),
        );
    }
}

pub fn thrown(details: &Value) -> String {
    details
        .get("exception")
        .map_or_else(|| text(&details["text"]).into(), printed)
}

/// A value of the page, much as a console shows it.
fn printed(object: &Value) -> String {
    // Chromium cuts long strings in a preview, and part of a secret would not be recognised.
    let value = |it: &Value| {
        Some(text(&it["value"]))
            .filter(|it| !it.contains('…'))
            .unwrap_or("…")
            .to_owned()
    };
    let field = |it: &Value| format!("{}: {}", text(&it["name"]), value(it));
    match (
        object.get("value"),
        object["preview"]["properties"].as_array(),
    ) {
        (Some(Value::String(value)), _) => value.clone(),
        (Some(value), _) => value.to_string(),
        (_, Some(items)) if object["subtype"] == "array" => {
            format!(
                "[{}]",
                items.iter().map(value).collect::<Vec<_>>().join(", ")
            )
        }
        (_, Some(fields)) if object["subtype"].is_null() => {
            format!(
                "{{{}}}",
                fields.iter().map(field).collect::<Vec<_>>().join(", ")
            )
        }
        _ => text(object.get("description").unwrap_or(&object["type"])).into(),
    }
}
