//! One browser session: a context with its own cookies, storage, tabs and proxy.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::json;
use wstack_api::{Context, Output, Result};
use wstack_proxy::{Proxy, Refusals};

use super::action::Action;
use super::cdp::Listener;
use super::chromium::Chromium;
use super::element::Need;
use super::frame::OBJECT_GROUP;
use super::geometry::Viewport;
use super::guard::Guard;
use super::handles::Handles;
use super::input::Input;
use super::locate::Locator;
use super::monitor::Monitor;
use super::page::Page;
use super::screenshot::{Area, Screenshot};
use super::secrets::Secrets;
use super::selector::Selector;
use super::traffic::Traffic;
use super::{artifacts, evaluate, snapshot};
use crate::picture;

/// How long `browser_wait` waits unless it is given a limit.
const DEFAULT_WAIT: Duration = Duration::from_secs(10);

/// The choices that are made when a session opens.
pub struct Options {
    pub viewport: Viewport,
    /// Whether calls, requests and the console are logged to a file.
    pub trace: bool,
    /// How long an action waits for its element.
    pub patience: Duration,
}

/// Owns a browser context, and hands each call to the part that does its work.
///
/// A call is [`begin`](Self::begin), [`perform`](Self::perform) and [`finish`](Self::finish).
/// Dropping the session discards the context, and Chromium too if no other session uses it.
pub struct Session {
    pub id: String,
    pub page: Page,
    handles: Handles,
    patience: Duration,
    /// The file that the trace is written to, if there is one.
    pub trace: Option<PathBuf>,
    pub last_used: Instant,
    pub chromium: Arc<Chromium>,
    _proxy: Proxy,
}

impl Session {
    /// Makes a context in `chromium` that has its own proxy and one blank tab.
    pub async fn open(
        id: String,
        options: Options,
        chromium: Arc<Chromium>,
        secrets: Secrets,
        cx: &Context,
    ) -> Result<Self> {
        let browser = chromium.browser.clone();
        let guard = Arc::new(Guard::new(cx));
        // Chromium cannot reach a proxy over a Unix socket.
        let proxy = Proxy::with_login(guard.clone(), Refusals::Silent)?;
        let network = json!({
            "proxyServer": format!("http://{}", proxy.address()),
            // Loopback would otherwise be reached without the proxy.
            "proxyBypassList": "<-loopback>",
        });
        let context: String = browser
            .get("Target.createBrowserContext", network, "browserContextId")
            .await?;
        let monitor = Arc::new(Monitor {
            browser: browser.clone(),
            context: context.clone(),
            viewport: options.viewport,
            traffic: Traffic {
                guard,
                proxy_login: proxy.login().cloned(),
                secrets: secrets.clone(),
            },
            secrets,
            state: Default::default(),
        });
        let listener: Arc<dyn Listener> = monitor.clone();
        browser.listen(Arc::downgrade(&listener));
        let trace = artifacts::name(&id, "log", cx).filter(|_| options.trace);
        if trace.is_some() {
            monitor.change(|state| state.evidence.trace = Some(String::new()));
        }

        let session = Self {
            id,
            page: Page { monitor },
            handles: Handles::default(),
            patience: options.patience,
            trace,
            last_used: Instant::now(),
            chromium,
            _proxy: proxy,
        };
        let downloads =
            json!({ "behavior": "deny", "browserContextId": context, "eventsEnabled": true });
        browser
            .call("Browser.setDownloadBehavior", downloads)
            .await?;
        session.page.open_tab().await?;
        Ok(session)
    }

    /// Takes up a call's rules, and traces the call. A page that has failed to load since the last
    /// call becomes a note.
    pub fn begin(&self, call: &str, cx: &Context) {
        let monitor = &self.page.monitor;
        monitor.traffic.guard.adopt_rules(cx);
        let failure = self.page.take_load_failure();
        let call = self.page.secrets().line(call, 500);
        monitor.change(|state| {
            if let Some(failure) = failure {
                state
                    .evidence
                    .note(failure.to_string().replace("\nhint:", ";"));
            }
            state.evidence.trace("call", &call);
        });
    }

    /// Does a call's work.
    pub async fn perform(&mut self, action: Action, cx: &Context) -> Result<Output> {
        let began = Instant::now();
        match action {
            Action::Navigate(url) => {
                self.page.monitor.traffic.guard.expect(&url);
                self.page.navigate(&url).await?;
                self.page.settle(began).await?;
                Ok(self.page.describe().await.into())
            }
            Action::Snapshot => Ok(snapshot::take(&self.page, &mut self.handles).await?.into()),
            Action::Screenshot {
                selector,
                full_page,
            } => self.screenshot(selector, full_page, cx).await,
            Action::Wait { selector, limit } => {
                let done = self.wait(selector, limit).await?;
                Ok(format!("{done}\n{}", self.page.describe().await).into())
            }
            Action::Evaluate(expression) => self.evaluate(&expression, began).await,
            Action::Interact(interaction) => {
                let folder = self.chromium.folder.clone();
                let done = Input::new(self.locator(), folder)
                    .perform(interaction)
                    .await?;
                if let Err(mut error) = self.page.settle(began).await {
                    error.message = format!("{done} But {}", error.message);
                    return Err(error);
                }
                Ok(format!("{done}\n{}", self.page.describe().await).into())
            }
        }
    }

    /// Makes a call's answer from its outcome. That adds what else has happened since the last
    /// call, and hides secrets.
    pub async fn finish(&mut self, outcome: Result<Output>, cx: &Context) -> Output {
        self.last_used = Instant::now();
        if let Ok(tab) = self.page.tab() {
            for root in tab.roots() {
                let params = json!({ "objectGroup": OBJECT_GROUP });
                root.target.tell("Runtime.releaseObjectGroup", params);
            }
        }
        let secrets = self.page.secrets();
        let notes = self.page.monitor.change(|state| {
            let evidence = &mut state.evidence;
            if let Err(error) = &outcome {
                evidence.trace("failed", &secrets.line(&error.message, 500));
            }
            let mut notes: Vec<_> = std::mem::take(&mut evidence.notes).lines().collect();
            let problems = std::mem::take(&mut evidence.unmentioned);
            if problems > 0 && outcome.is_ok() {
                notes.push(format!(
                    "new console errors or failed requests: {problems}; `browser_snapshot` lists \
                     them"
                ));
            }
            notes
        });
        let mut output = match outcome {
            Ok(output) => output,
            Err(error) => Output::from(error.to_string()).failed_if(true),
        };
        for note in notes {
            output = output.with_note(note);
        }
        output.text = secrets.hide(&output.text);
        match self.write_trace(cx).await {
            Ok(()) => output,
            Err(error) => output.with_note(error.message),
        }
    }

    /// Appends what has been traced since the last call to the trace's file.
    pub async fn write_trace(&self, cx: &Context) -> Result<()> {
        let monitor = &self.page.monitor;
        let lines = monitor.change(|state| state.evidence.trace.as_mut().map(std::mem::take));
        match self.trace.clone().zip(lines) {
            Some((path, lines)) => artifacts::extend_trace(path, cx.scrub(lines).await).await,
            None => Ok(()),
        }
    }

    fn locator(&mut self) -> Locator<'_> {
        Locator {
            page: &self.page,
            handles: &mut self.handles,
            patience: self.patience,
        }
    }

    async fn screenshot(
        &mut self,
        selector: Option<Selector>,
        full_page: bool,
        cx: &Context,
    ) -> Result<Output> {
        let area = match selector {
            Some(selector) => {
                let element = self.locator().locate(&selector, Need::Picture).await?;
                Area::Element(element.bounds().await?)
            }
            None if full_page => Area::FullPage,
            None => Area::Viewport,
        };
        let shot = Screenshot::take(&self.page.tab()?, self.page.monitor.viewport, area).await?;
        let page = self.page.describe().await;
        let mut text = format!("Took a {}x{} screenshot.\n{page}", shot.width, shot.height);
        if let Some(path) = artifacts::name(&self.id, "png", cx) {
            text += &format!("\nSaved as {}", path.display());
            artifacts::save(path, shot.png.clone()).await?;
        }
        picture::attach(Output::from(text).with_note(shot.note), shot.png, cx).await
    }

    async fn wait(
        &mut self,
        selector: Option<Selector>,
        limit: Option<Duration>,
    ) -> Result<String> {
        if let Some(selector) = selector {
            let mut locator = self.locator();
            locator.patience = limit.unwrap_or(DEFAULT_WAIT);
            locator.locate(&selector, Need::Sight).await?;
            Ok(format!("{selector} is visible."))
        } else if let Some(limit) = limit {
            tokio::time::sleep(limit).await;
            Ok(format!("Waited {limit:?}."))
        } else {
            self.page.wait_until_quiet(DEFAULT_WAIT).await?;
            Ok("The page has loaded, and its scripts wait for no request.".into())
        }
    }

    /// Runs a script. The answer names the page only if the script has led to another.
    async fn evaluate(&self, expression: &str, began: Instant) -> Result<Output> {
        let page = &self.page;
        let before = page.tab()?;
        let mut output = evaluate::run(expression, &before.top(), page.secrets()).await?;
        page.settle(began).await?;
        let is_same_page = page
            .tab()
            .is_ok_and(|after| after.url == before.url && after.document == before.document);
        if !is_same_page {
            output.text += &format!("\n{}", page.describe().await);
        }
        Ok(output)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let monitor = &self.page.monitor;
        let params = json!({ "browserContextId": monitor.context });
        monitor.browser.tell("Target.disposeBrowserContext", params);
    }
}
