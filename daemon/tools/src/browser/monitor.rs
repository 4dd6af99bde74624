//! Follows the tabs of one browser session, and answers what would make them wait.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::watch;
use wstack_api::Error;

use super::cdp::{Event, Listener, Target, text};
use super::console::Message;
use super::geometry::Viewport;
use super::secrets::Secrets;
use super::state::{FileChooser, State};
use super::tab::{IsolatedFrame, Tab};
use super::traffic::Traffic;

const MAX_TABS: usize = 8;

/// Keeps a session's [`State`] up to date from the browser's events, and lets calls wait on it.
pub struct Monitor {
    pub browser: Target,
    /// The id of the session's browser context.
    pub context: String,
    pub viewport: Viewport,
    pub traffic: Traffic,
    pub secrets: Secrets,
    pub state: watch::Sender<State>,
}

impl Listener for Monitor {
    fn hear(&self, event: &Event) {
        self.state.send_if_modified(|state| {
            let session = event.from.session();
            if !session.is_empty() && !state.attached.contains(session) {
                return false;
            }
            match event.method.split_once('.') {
                Some(("Target" | "Browser", _)) => self.hear_browser(event, state),
                Some(("Page" | "Inspector", _)) => self.hear_page(event, state),
                Some(("Runtime" | "Log", _)) => self.hear_console(event, state),
                Some(("Fetch" | "Network", _)) => self.traffic.hear(event, state),
                _ => {}
            }
            true
        });
    }
}

impl Monitor {
    /// Looks at the state.
    pub fn read<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&self.state.borrow())
    }

    /// Changes the state, and wakes those that wait on it.
    pub fn change<T: Default>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut result = T::default();
        self.state.send_modify(|state| result = change(state));
        result
    }

    /// Waits until a condition holds, and returns whether it did so within `limit`.
    pub async fn until(&self, limit: Duration, holds: impl FnMut(&State) -> bool) -> bool {
        let mut changes = self.state.subscribe();
        tokio::time::timeout(limit, changes.wait_for(holds))
            .await
            .is_ok()
    }

    /// Returns the address of the page that calls act on, in a form that is fit to be shown.
    pub fn address(&self) -> String {
        self.read(|state| {
            let url = state.tabs.last().map_or("no page", |tab| &tab.url);
            self.secrets.line(url, 200)
        })
    }

    fn hear_browser(&self, event: &Event, state: &mut State) {
        let Event {
            method,
            from,
            params,
        } = event;
        let session = text(&params["sessionId"]);
        let info = &params["targetInfo"];
        let is_in_context = info["browserContextId"] == *self.context;
        match method.as_str() {
            "Target.attachedToTarget" if is_in_context || !from.session().is_empty() => {
                self.adopt(from.attached(session), from, info, state);
            }
            "Target.detachedFromTarget" if state.attached.remove(session) => forget(session, state),
            "Browser.downloadWillBegin"
                if state.tabs.iter().any(|tab| tab.id == params["frameId"]) =>
            {
                let name = self.secrets.line(text(&params["suggestedFilename"]), 100);
                let note = format!("the download of `{name}` was refused: downloads are off");
                state.evidence.note(note);
            }
            _ => {}
        }
    }

    /// Sets up a new tab, frame or worker. It is paused and takes commands in order, so it does
    /// nothing unwatched.
    fn adopt(&self, target: Target, parent: &Target, info: &Value, state: &mut State) {
        let is_tab = info["type"] == "page" && info["subtype"].is_null();
        let is_frame = info["type"] == "iframe";
        state.attached.insert(target.session().into());
        target.tell("Fetch.enable", json!({ "handleAuthRequests": true }));
        target.tell("Network.enable", json!({}));
        target.tell("Runtime.enable", json!({}));
        target.tell("Log.enable", json!({}));
        let auto_attach = json!({
            "autoAttach": true,
            "waitForDebuggerOnStart": true,
            "flatten": true,
            "filter": [{ "type": "worker" }, { "type": "iframe" }],
        });
        target.tell("Target.setAutoAttach", auto_attach);
        let enabled = json!({ "enabled": true });
        if is_tab || is_frame {
            target.tell("Page.enable", json!({}));
            target.tell("Page.setInterceptFileChooserDialog", enabled.clone());
        }
        if is_tab {
            let metrics = json!({
                "width": self.viewport.width,
                "height": self.viewport.height,
                "deviceScaleFactor": 1,
                "mobile": false,
            });
            target.tell("Emulation.setDeviceMetricsOverride", metrics);
            target.tell("Emulation.setFocusEmulationEnabled", enabled);
        }
        target.tell("Runtime.runIfWaitingForDebugger", json!({}));

        let id = text(&info["targetId"]);
        if is_tab {
            self.add_tab(Tab::new(target, id), state);
        } else if is_frame && let Some(tab) = tab_with(parent, &mut state.tabs) {
            tab.isolated.push(IsolatedFrame {
                id: id.into(),
                document: target.session().into(),
                parent_session: parent.session().into(),
                target,
            });
        }
    }

    fn add_tab(&self, tab: Tab, state: &mut State) {
        if state.tabs.len() == MAX_TABS {
            self.close_tab(&tab);
            let note = format!("a new tab was closed: a session may have {MAX_TABS}");
            state.evidence.note(note);
            return;
        }
        if !state.tabs.is_empty() {
            let note = "a new tab has opened, and calls now act on it; `browser_evaluate` with \
                        `window.close()` goes back";
            state.evidence.note(note.into());
        }
        state.tabs.push(tab);
    }

    fn close_tab(&self, tab: &Tab) {
        self.browser
            .tell("Target.closeTarget", json!({ "targetId": tab.id }));
    }

    fn hear_page(&self, event: &Event, state: &mut State) {
        let Event {
            method,
            from,
            params,
        } = event;
        if method == "Page.javascriptDialogOpening" {
            self.accept_dialog(event, state);
        }
        let Some(tab) = tab_with(from, &mut state.tabs) else {
            return;
        };
        let frame = &params["frame"];
        let is_top = tab.id == params["frameId"] || tab.id == frame["id"];
        match method.as_str() {
            "Page.windowOpen" => state.expects_load = true,
            "Page.frameRequestedNavigation" if is_top => state.expects_load = true,
            "Page.frameStartedLoading" if is_top => {
                tab.is_loading = true;
                state.expects_load = false;
            }
            "Page.frameStoppedLoading" if is_top => tab.is_loading = false,
            "Page.navigatedWithinDocument" if is_top => {
                tab.url = text(&params["url"]).into();
                state.expects_load = false;
            }
            "Page.frameNavigated" if is_top => {
                let unreachable = frame.get("unreachableUrl");
                let url = unreachable.unwrap_or(&frame["url"]);
                tab.url = [text(url), text(&frame["urlFragment"])].concat();
                tab.document = text(&frame["loaderId"]).into();
                tab.is_loading = true;
                state.expects_load = false;
                state
                    .evidence
                    .trace("page", &self.secrets.line(&tab.url, 500));
                if unreachable.is_some() && !tab.url.starts_with("http") {
                    state.load_failure = self.traffic.guard.explain(&tab.url);
                }
            }
            "Page.frameNavigated" => {
                let mut frames = tab.isolated.iter_mut();
                if let Some(isolated) = frames.find(|isolated| isolated.id == frame["id"]) {
                    isolated.document = text(&frame["loaderId"]).into();
                }
            }
            "Page.fileChooserOpened" => {
                state.file_chooser = params["backendNodeId"].as_i64().map(|node| FileChooser {
                    session: from.session().into(),
                    node,
                });
            }
            "Inspector.targetCrashed" if tab.target.session() == from.session() => {
                self.close_tab(tab);
                state.load_failure = Some(Error::failed("its tab has crashed"));
            }
            _ => {}
        }
    }

    fn accept_dialog(&self, event: &Event, state: &mut State) {
        let dialog = &event.params;
        let answer = json!({ "accept": true, "promptText": dialog["defaultPrompt"] });
        event.from.tell("Page.handleJavaScriptDialog", answer);
        let kind = text(&dialog["type"]);
        let message = self.secrets.line(text(&dialog["message"]), 300);
        let note = format!("accepted the page's {kind} dialog {message:?}");
        state.evidence.note(note);
    }

    fn hear_console(&self, event: &Event, state: &mut State) {
        if let Some(message) = Message::in_event(event) {
            let line = format!(
                "{}: {}",
                message.level,
                self.secrets.line(&message.text, 400)
            );
            state.evidence.console(message.is_error(), line);
        }
    }
}

/// Finds the tab that a target is, or is a frame of.
fn tab_with<'a>(target: &Target, tabs: &'a mut [Tab]) -> Option<&'a mut Tab> {
    tabs.iter_mut()
        .find(|tab| tab.root_with(target.session()).is_some())
}

/// Forgets the tab or the isolated frame that had this session of the protocol.
fn forget(session: &str, state: &mut State) {
    let is_gone = |tab: &Tab| tab.target.session() == session;
    if state.tabs.last().is_some_and(is_gone) {
        let note = match state.tabs.len() {
            1 => "the last tab has closed; `browser_navigate` opens another",
            _ => "the tab has closed; calls now act on the one before it",
        };
        state.evidence.note(note.into());
    }
    state.tabs.retain(|tab| !is_gone(tab));
    for tab in &mut state.tabs {
        tab.forget_frame(session);
    }
}
