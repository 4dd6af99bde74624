//! What is known about a browser session at one moment.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use wstack_api::Error;

use super::evidence::Evidence;
use super::tab::Tab;

/// The most requests that are followed. Those of a page that has gone may never be heard of again.
const MAX_FOLLOWED: usize = 2000;

/// A session's tabs, its open requests, and what its pages have logged.
#[derive(Default)]
pub struct State {
    /// The open tabs. Calls act on the last.
    pub tabs: Vec<Tab>,
    /// The protocol's sessions for the tabs, their isolated frames and their workers.
    pub attached: HashSet<String>,
    /// Whether a page has asked for a navigation or a tab that has yet to begin.
    pub expects_load: bool,
    /// Why the latest page that was asked for did not load.
    pub load_failure: Option<Error>,
    /// The input for which a page has last asked for files.
    pub file_chooser: Option<FileChooser>,
    /// The requests that have not ended, by their id.
    pub requests: HashMap<String, Request>,
    pub evidence: Evidence,
}

/// A file input for which a page wants files.
#[derive(Clone)]
pub struct FileChooser {
    /// The protocol's session for the input's target.
    pub session: String,
    /// The input's number in that target.
    pub node: i64,
}

/// A request that has not ended.
pub struct Request {
    pub method: String,
    pub url: String,
    /// Whether it loads the page of a tab.
    pub is_page: bool,
    /// When it was sent, if a script sent it. What an action does to the page often depends on the
    /// answer to such a request.
    pub sent_by_script: Option<Instant>,
}

impl State {
    /// Whether nothing is loading, and no request that a script has sent `since` then is open.
    pub fn is_quiet(&self, since: Option<Instant>) -> bool {
        !self.expects_load && self.has_loaded() && !self.has_requests(since)
    }

    /// Whether the tab that calls act on has loaded its page, or there is no tab.
    pub fn has_loaded(&self) -> bool {
        self.tabs.last().is_none_or(|tab| !tab.is_loading)
    }

    /// Whether a script waits for a request that it has sent `since` then, or at any time.
    pub fn has_requests(&self, since: Option<Instant>) -> bool {
        let mut times = self
            .requests
            .values()
            .filter_map(|request| request.sent_by_script);
        times.any(|sent| since.is_none_or(|since| sent >= since))
    }

    /// Starts to follow a request.
    pub fn follow(&mut self, id: &str, request: Request) {
        if self.requests.len() >= MAX_FOLLOWED {
            self.requests.clear();
        }
        self.requests.insert(id.into(), request);
    }
}
