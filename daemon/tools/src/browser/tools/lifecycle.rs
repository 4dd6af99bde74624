//! Opening, listing, navigating and closing.

use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;
use wstack_api::{Access, Context, Plan, Result, Tool};

use super::{TAGS, within};
use crate::browser::action::Action;
use crate::browser::geometry::Viewport;
use crate::browser::{Browser, installation};
use crate::web::addresses;
use crate::web::gate::Gate;
use crate::web::own_servers::OwnServers;

/// Opens a real headless browser (Chromium) with fresh cookies and storage, to use or test a web
/// page or app. Returns the `sessionId` that the other browser tools take; `browser_snapshot` then
/// shows the page.
#[derive(Deserialize, JsonSchema)]
pub struct Open {
    /// An http or https address to load.
    url: Option<String>,
    /// Of the viewport; 1440 by default.
    #[schemars(range(min = 320, max = 3840))]
    width: Option<u32>,
    /// Of the viewport; 900 by default.
    #[schemars(range(min = 240, max = 2160))]
    height: Option<u32>,
    /// Logs the session's calls, requests and console to a file that `browser_close` names. True by
    /// default.
    trace: Option<bool>,
}

impl Tool<Open> for Browser {
    const NAME: &str = "browser_open";
    const ACCESS: Access = Access::CONFIRM;
    const TAGS: &[&str] = TAGS;

    async fn prepare(&self, input: Open, cx: &Context) -> Result<Plan<'_>> {
        let viewport = Viewport {
            width: within("`width`", input.width.unwrap_or(1440), 320..=3840)?,
            height: within("`height`", input.height.unwrap_or(900), 240..=2160)?,
        };
        let url = match input.url.as_deref() {
            None | Some("" | "about:blank") => None,
            Some(text) => Some(address(text)?),
        };
        installation::find(self.sessions.config.executable.as_deref(), cx)?;
        self.sessions.check_room()?;
        let own_servers = OwnServers::of(cx);
        let plan = match &url {
            Some(url) if own_servers.covers(url) && cx.is_read_only() => own_servers.plan(url)?,
            Some(url) if own_servers.covers(url) => own_servers.plan(url)?.unasked(),
            Some(url) => Gate::plan(url, cx).await?,
            None => Plan::new().about("a blank page"),
        };
        let url = url.map(String::from);
        let trace = input.trace.unwrap_or(true);
        Ok(plan.then(move |cx| async move { self.sessions.open(url, viewport, trace, &cx).await }))
    }
}

/// Says whether a browser is installed and running, without starting it.
#[derive(Deserialize, JsonSchema)]
pub struct Status {}

impl Tool<Status> for Browser {
    const NAME: &str = "browser_status";
    const TAGS: &[&str] = TAGS;

    async fn prepare(&self, _: Status, cx: &Context) -> Result<Plan<'_>> {
        let config = &self.sessions.config;
        let program = match installation::find(config.executable.as_deref(), cx) {
            Ok(program) => program,
            Err(error) => return Ok(Plan::new().say(format!("Not available: {error}"))),
        };
        let state = match self.sessions.common.pool.running(&program).await {
            Some(running) => format!("Running: {}, process {}", running.version, running.pid),
            None => "Not running; `browser_open` starts it".into(),
        };
        let open = self.sessions.all().len();
        let most = config.max_sessions;
        Ok(Plan::new().say(format!(
            "Installed: {}\n{state}\nYour sessions: {open} of {most}",
            program.display()
        )))
    }
}

/// Lists your open browser sessions, each with its page.
#[derive(Deserialize, JsonSchema)]
pub struct List {}

impl Tool<List> for Browser {
    const NAME: &str = "browser_list";
    const TAGS: &[&str] = TAGS;

    async fn prepare(&self, _: List, _: &Context) -> Result<Plan<'_>> {
        let mut listing = String::new();
        for slot in self.sessions.all() {
            let Viewport { width, height } = slot.monitor.viewport;
            listing += &format!("{} {width}x{height} {}\n", slot.id, slot.monitor.address());
        }
        if listing.is_empty() {
            listing += "No browser session is open; `browser_open` opens one.";
        }
        Ok(Plan::new().say(listing))
    }
}

/// Goes to a URL in a browser session, or reloads it, and waits for the page to load.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Navigate {
    session_id: String,
    /// An http or https address.
    url: String,
}

impl Tool<Navigate> for Browser {
    const NAME: &str = "browser_navigate";
    const ACCESS: Access = Access::CONFIRM;
    const TAGS: &[&str] = TAGS;

    async fn prepare(&self, input: Navigate, cx: &Context) -> Result<Plan<'_>> {
        let url = address(&input.url)?;
        let own_servers = OwnServers::of(cx);
        let plan = if own_servers.covers(&url) {
            own_servers.plan(&url)?
        } else {
            Gate::plan(&url, cx).await?
        };
        let what = format!("go to {url}");
        let action = Action::Navigate(url.into());
        self.extend_plan(plan, &input.session_id, what, action, cx)
    }
}

/// Closes a browser session, and discards its cookies and storage.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Close {
    session_id: String,
}

impl Tool<Close> for Browser {
    const NAME: &str = "browser_close";
    const TAGS: &[&str] = TAGS;

    async fn prepare(&self, Close { session_id }: Close, _: &Context) -> Result<Plan<'_>> {
        let slot = self.sessions.find(&session_id)?;
        Ok(Plan::new()
            .about(session_id)
            .then(|cx| async move { slot.close(&cx).await }))
    }
}

/// Parses an address. It also takes `localhost:3000`, as an address bar does.
fn address(text: &str) -> Result<Url> {
    match text.trim() {
        bare if bare.starts_with("localhost") || bare.starts_with("127.0.0.1") => {
            addresses::parse(&format!("http://{bare}"))
        }
        file if file.starts_with("file:") => addresses::parse(file)
            .map_err(|error| error.hint("serve the folder over HTTP on localhost, and open that")),
        text => addresses::parse(text),
    }
}
