//! The page that a session's calls act on: loading it, and waiting for it to settle.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::json;
use wstack_api::{Error, Result};

use super::cdp::text;
use super::monitor::Monitor;
use super::secrets::Secrets;
use super::state::State;
use super::tab::Tab;

/// How long a page may take to load. One that takes longer is shown as it is so far.
const LOAD_TIME: Duration = Duration::from_secs(20);
/// How long to wait for a navigation that may never begin, or for requests that may never end.
const GRACE: Duration = Duration::from_secs(2);
/// How many pages in a row one action is followed through. The answer to a request may lead to
/// another page.
const MAX_LOADS: usize = 3;

/// Whatever the session's latest tab shows.
pub struct Page {
    /// What is known about the session's tabs and requests.
    pub monitor: Arc<Monitor>,
}

impl Page {
    /// Returns the secrets that must be kept out of anything taken from the page.
    pub fn secrets(&self) -> &Secrets {
        &self.monitor.secrets
    }

    /// Returns the tab that calls act on, as it is at this moment.
    pub fn tab(&self) -> Result<Tab> {
        self.check_browser()?;
        let tab = self.monitor.read(|state| state.tabs.last().cloned());
        tab.ok_or_else(|| {
            Error::not_found("the session's tab has closed")
                .hint("`browser_navigate` opens another")
        })
    }

    /// Opens a blank tab, which becomes the one that calls act on.
    pub async fn open_tab(&self) -> Result<Tab> {
        let monitor = &self.monitor;
        let params = json!({ "url": "about:blank", "browserContextId": monitor.context });
        monitor.browser.call("Target.createTarget", params).await?;
        monitor
            .until(LOAD_TIME, |state| !state.tabs.is_empty())
            .await;
        let tab = self.tab()?;
        // A renderer may crash if it is sent elsewhere while commands that set it up are
        // unanswered.
        tab.frames().await?;
        Ok(tab)
    }

    /// Starts to load `url`, and returns once the new page has replaced the old one.
    pub async fn navigate(&self, url: &str) -> Result<()> {
        let monitor = &self.monitor;
        let tab = match self.tab() {
            Ok(tab) => tab,
            Err(_) => self.open_tab().await?,
        };
        monitor.change(|state| {
            state.load_failure = None;
            state.requests.clear();
            state.evidence.start_afresh();
        });
        let answer = tab
            .target
            .call("Page.navigate", json!({ "url": url }))
            .await?;
        let cause = text(&answer["errorText"]);
        if cause.is_empty() {
            let loader = answer.get("loaderId");
            let has_arrived = |tab: &Tab| loader.is_none_or(|loader| *loader == tab.document);
            let is_decided =
                |state: &State| state.tabs.iter().any(has_arrived) || state.load_failure.is_some();
            monitor.until(GRACE, is_decided).await;
            return Ok(());
        }
        if answer["isDownload"] == true {
            monitor
                .until(GRACE, |state| state.evidence.notes.count() > 0)
                .await;
            let error = Error::denied("that address is a file, not a page");
            return Err(error.hint("read it with `fetch`"));
        }
        let has_failed = |state: &State| state.load_failure.is_some() && state.is_quiet(None);
        monitor.until(GRACE, has_failed).await;
        let failure = self.take_load_failure();
        Err(failure.unwrap_or_else(|| did_not_load(Error::failed(cause))))
    }

    /// Waits for what an action has set off since it `began`: a new page, and the requests of
    /// scripts. Fails if that page does not load.
    pub async fn settle(&self, began: Instant) -> Result<()> {
        let monitor = &self.monitor;
        for _ in 0..MAX_LOADS {
            let Ok(tab) = self.tab() else {
                break;
            };
            tab.top().next_paint().await;
            if monitor.read(|state| state.is_quiet(Some(began))) {
                break;
            }
            monitor.until(GRACE, |state| !state.expects_load).await;
            monitor.change(|state| state.expects_load = false);
            if !monitor.until(LOAD_TIME, State::has_loaded).await {
                break;
            }
            let is_answered = |state: &State| !state.has_requests(Some(began));
            if !monitor.until(GRACE, is_answered).await {
                break;
            }
        }
        self.check_browser()?;
        match self.take_load_failure() {
            Some(error) => Err(error),
            None => Ok(()),
        }
    }

    /// Waits until the page has loaded and its scripts wait for no request.
    pub async fn wait_until_quiet(&self, limit: Duration) -> Result<()> {
        if self
            .monitor
            .until(limit, |state| state.is_quiet(None))
            .await
        {
            return Ok(());
        }
        Err(
            Error::failed(format!("the page is still busy after {limit:?}"))
                .hint("give a `selector` for what you are waiting for"),
        )
    }

    /// Returns the error for a page that did not load, if no call has reported that yet.
    pub fn take_load_failure(&self) -> Option<Error> {
        let cause = self.monitor.change(|state| state.load_failure.take())?;
        Some(did_not_load(cause))
    }

    /// Returns a line that says which page the tab shows.
    pub async fn describe(&self) -> String {
        let Ok(tab) = self.tab() else {
            return "No tab is open.".into();
        };
        let title = self.secrets().line(&tab.title().await, 100);
        let mut line = format!("Page: {}", self.secrets().line(&tab.url, 500));
        if !title.is_empty() {
            line += &format!(" \"{title}\"");
        }
        if tab.is_loading {
            line += ", still loading";
        }
        line
    }

    fn check_browser(&self) -> Result<()> {
        match self.monitor.browser.why_ended() {
            Some(error) => Err(error),
            None => Ok(()),
        }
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
