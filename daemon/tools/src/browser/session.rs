//! One browser session: a context with its own cookies, storage, tabs and proxy.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::json;
use wstack_api::{Context, Error, Output, Result};

use super::artifacts;
use super::cdp::{Listener, text};
use super::chromium::Chromium;
use super::frame::OBJECT_GROUP;
use super::guard::Guard;
use super::locate::Handles;
use super::monitor::{Monitor, State};
use super::proxy::Proxy;
use super::secrets::Secrets;
use super::tab::Tab;

/// A page that takes longer is shown as it is so far.
const LOAD_TIME: Duration = Duration::from_secs(20);
/// For a navigation that may never begin, and for requests that may never end.
const GRACE: Duration = Duration::from_secs(2);

pub struct Options {
    pub viewport: (u32, u32),
    pub trace: bool,
    /// How long an action waits for its element.
    pub patience: Duration,
}

/// Dropping it discards the context, and Chromium too if no other session uses it.
pub struct Session {
    pub id: String,
    pub monitor: Arc<Monitor>,
    pub handles: Handles,
    pub patience: Duration,
    pub trace: Option<PathBuf>,
    pub last_used: Instant,
    pub chromium: Arc<Chromium>,
    _proxy: Proxy,
}

impl Session {
    pub async fn open(
        id: String,
        options: Options,
        chromium: Arc<Chromium>,
        secrets: Secrets,
        cx: &Context,
    ) -> Result<Self> {
        let (browser, guard) = (chromium.browser.clone(), Arc::new(Guard::new(cx)));
        let proxy = Proxy::start(guard.clone()).await?;
        // Loopback would otherwise be reached without the proxy.
        let network = json!({ "proxyServer": format!("http://{}", proxy.address), "proxyBypassList": "<-loopback>" });
        let context = browser
            .get("Target.createBrowserContext", network, "browserContextId")
            .await?;
        let (
            Options {
                viewport,
                trace,
                patience,
            },
            proxy_password,
        ) = (options, proxy.password.clone());
        let state = Default::default();
        let monitor = Arc::new(Monitor {
            browser,
            context,
            viewport,
            guard,
            proxy_password,
            secrets,
            state,
        });
        monitor
            .browser
            .listen(Arc::downgrade(&(monitor.clone() as Arc<dyn Listener>)));
        let trace = artifacts::name(&id, "log", cx).filter(|_| trace);
        monitor.change(|state| state.evidence.trace = trace.is_some().then(String::new));

        let (handles, last_used) = (Handles::default(), Instant::now());
        let session = Self {
            id,
            monitor,
            handles,
            patience,
            trace,
            last_used,
            chromium,
            _proxy: proxy,
        };
        let downloads = json!({ "behavior": "deny", "browserContextId": session.monitor.context, "eventsEnabled": true });
        session
            .monitor
            .browser
            .call("Browser.setDownloadBehavior", downloads)
            .await?;
        session.open_tab().await?;
        Ok(session)
    }

    pub fn secrets(&self) -> &Secrets {
        &self.monitor.secrets
    }

    /// The one that calls act on, as it is now.
    pub fn tab(&self) -> Result<Tab> {
        self.monitor.browser.why_ended().map_or(Ok(()), Err)?;
        let none = || {
            Error::not_found("the session's tab has closed")
                .hint("`browser_navigate` opens another")
        };
        self.monitor
            .read(|state| state.tabs.last().cloned())
            .ok_or_else(none)
    }

    async fn open_tab(&self) -> Result<Tab> {
        let params = json!({ "url": "about:blank", "browserContextId": self.monitor.context });
        self.monitor
            .browser
            .call("Target.createTarget", params)
            .await?;
        self.monitor
            .until(LOAD_TIME, |state| !state.tabs.is_empty())
            .await;
        let tab = self.tab()?;
        // A renderer may crash if it is sent elsewhere while commands that set it up are
        // unanswered.
        tab.frames().await.map(|_| tab)
    }

    pub async fn navigate(&self, url: &str) -> Result<()> {
        let tab = match self.tab() {
            Ok(tab) => tab,
            Err(_) => self.open_tab().await?,
        };
        self.monitor.change(|state| {
            state.load_failure = None;
            state.requests.clear();
            state.evidence.start_afresh();
        });
        let answer = tab
            .target
            .call("Page.navigate", json!({ "url": url }))
            .await?;
        match text(&answer["errorText"]) {
            "" => {
                let has_arrived = |tab: &Tab| {
                    answer
                        .get("loaderId")
                        .is_none_or(|loader| *loader == tab.document)
                };
                self.monitor
                    .until(GRACE, |state| {
                        state.tabs.iter().any(has_arrived) || state.load_failure.is_some()
                    })
                    .await;
                Ok(())
            }
            _ if answer["isDownload"] == true => {
                self.monitor
                    .until(GRACE, |state| state.evidence.notes.count() > 0)
                    .await;
                Err(Error::denied("that address is a file, not a page")
                    .hint("read it with `fetch`"))
            }
            cause => {
                self.monitor
                    .until(GRACE, |state| {
                        state.load_failure.is_some() && state.is_quiet(None)
                    })
                    .await;
                let failure = self.monitor.change(|state| state.load_failure.take());
                Err(did_not_load(
                    failure.unwrap_or_else(|| Error::failed(cause)),
                ))
            }
        }
    }

    /// Waits for what an action has set off: a new page, and the requests of scripts. Fails if that
    /// page does.
    pub async fn settle(&self, began: Instant) -> Result<()> {
        let has_loaded = |state: &State| state.tabs.last().is_none_or(|tab| !tab.is_loading);
        // The answer to a request may lead to another page.
        for _ in 0..3 {
            let Ok(tab) = self.tab() else { break };
            tab.top().next_paint().await;
            if self.monitor.read(|state| state.is_quiet(Some(began))) {
                break;
            }
            self.monitor.until(GRACE, |state| !state.expects_load).await;
            self.monitor.change(|state| state.expects_load = false);
            if !self.monitor.until(LOAD_TIME, has_loaded).await
                || !self
                    .monitor
                    .until(GRACE, |state| !state.has_requests(Some(began)))
                    .await
            {
                break;
            }
        }
        self.monitor.browser.why_ended().map_or(Ok(()), Err)?;
        self.monitor
            .change(|state| state.load_failure.take())
            .map(did_not_load)
            .map_or(Ok(()), Err)
    }

    /// A line that says which page the tab shows.
    pub async fn whereabouts(&self) -> String {
        let Ok(tab) = self.tab() else {
            return "No tab is open.".into();
        };
        let title = Some(self.secrets().line(&tab.title().await, 100)).filter(|it| !it.is_empty());
        let title = title
            .map(|title| format!(" \"{title}\""))
            .unwrap_or_default();
        let loading = if tab.is_loading {
            ", still loading"
        } else {
            ""
        };
        format!(
            "Page: {}{title}{loading}",
            self.secrets().line(&tab.url, 500)
        )
    }

    /// Takes up a call's rules, and traces it.
    pub fn begin(&self, call: &str, cx: &Context) {
        self.monitor.guard.adopt_rules(cx);
        self.monitor.change(|state| {
            if let Some(failure) = state.load_failure.take() {
                state
                    .evidence
                    .note(did_not_load(failure).to_string().replace("\nhint:", ";"));
            }
            state
                .evidence
                .trace("call", &self.secrets().line(call, 500));
        });
    }

    /// A call's answer, with what else has happened since the last and without secrets.
    pub async fn finish(&mut self, outcome: Result<Output>, cx: &Context) -> Output {
        self.last_used = Instant::now();
        for root in self.tab().iter().flat_map(Tab::roots) {
            root.target.tell(
                "Runtime.releaseObjectGroup",
                json!({ "objectGroup": OBJECT_GROUP }),
            );
        }
        let (notes, unmentioned) = self.monitor.change(|State { evidence, .. }| {
            if let Err(error) = &outcome {
                evidence.trace("failed", &self.secrets().line(&error.message, 500));
            }
            (
                std::mem::take(&mut evidence.notes),
                std::mem::take(&mut evidence.unmentioned),
            )
        });
        let problems = (unmentioned > 0 && outcome.is_ok()).then(|| {
            format!("new console errors or failed requests: {unmentioned}; `browser_snapshot` lists them")
        });
        let output =
            outcome.unwrap_or_else(|error| Output::from(error.to_string()).failed_if(true));
        let mut output = notes
            .lines()
            .fold(output, Output::with_note)
            .with_note(problems);
        output.text = self.secrets().hide(&output.text);
        output.with_note(self.write_trace(cx).await.err().map(|error| error.message))
    }

    pub async fn write_trace(&self, cx: &Context) -> Result<()> {
        let lines = self
            .monitor
            .change(|state| state.evidence.trace.as_mut().map(std::mem::take));
        match self.trace.clone().zip(lines) {
            Some((path, lines)) => artifacts::extend_trace(path, cx.scrub(lines).await).await,
            None => Ok(()),
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.monitor.browser.tell(
            "Target.disposeBrowserContext",
            json!({ "browserContextId": self.monitor.context }),
        );
    }
}

impl State {
    pub fn is_quiet(&self, since: Option<Instant>) -> bool {
        !self.expects_load
            && self.tabs.last().is_none_or(|tab| !tab.is_loading)
            && !self.has_requests(since)
    }

    fn has_requests(&self, since: Option<Instant>) -> bool {
        self.requests
            .values()
            .any(|it| it.sent_by_script.is_some() && it.sent_by_script >= since)
    }
}

fn did_not_load(mut cause: Error) -> Error {
    if cause.message.starts_with("net::ERR_CERT") {
        cause =
            cause.hint("serve the page over plain HTTP, or have the user trust its certificate");
    }
    cause.message = format!("the page did not load: {}", cause.message);
    cause
}
