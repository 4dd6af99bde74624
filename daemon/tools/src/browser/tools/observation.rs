//! Looking at a page, waiting for it, and asking it.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use wstack_api::{Access, Context, Error, Plan, Presentation, Result, Tool};

use super::{TAGS, within};
use crate::browser::Browser;
use crate::browser::action::Action;
use crate::browser::selector::Selector;

/// Reads the browser's page as an accessibility tree, with its console errors and failed network
/// requests. Controls have refs, such as `e12`, which work as selectors until another page loads.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    session_id: String,
}

impl Tool<Snapshot> for Browser {
    const NAME: &str = "browser_snapshot";
    const PRESENTATION: Presentation = Presentation::OTHER.with_report();
    const TAGS: &[&str] = TAGS;

    async fn prepare(&self, input: Snapshot, cx: &Context) -> Result<Plan<'_>> {
        self.plan(&input.session_id, "snapshot".into(), Action::Snapshot, cx)
    }
}

/// Takes a screenshot of the browser's viewport, shows you the image, and saves it as a PNG outside
/// the project.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Screenshot {
    session_id: String,
    /// The whole page, up to 8000 pixels of it.
    full_page: Option<bool>,
    /// Only this element: a ref such as `e12`, CSS, `text=…` or `role=…`.
    selector: Option<String>,
}

impl Tool<Screenshot> for Browser {
    const NAME: &str = "browser_screenshot";
    const ACCESS: Access = Access::CONFIRM;
    const TAGS: &[&str] = TAGS;

    async fn prepare(&self, input: Screenshot, cx: &Context) -> Result<Plan<'_>> {
        let selector = optional(input.selector)?;
        let full_page = input.full_page.unwrap_or_default();
        let what = match &selector {
            Some(_) if full_page => {
                return Err(Error::invalid("give `fullPage` or `selector`, not both"));
            }
            Some(selector) => format!("screenshot of {selector}"),
            None => "screenshot".into(),
        };
        let action = Action::Screenshot {
            selector,
            full_page,
        };
        self.plan(&input.session_id, what, action, cx)
    }
}

/// Waits until an element of the browser's page is visible. Without a selector it waits for
/// `timeoutMs`; with neither, until the page has loaded and its requests are answered.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Wait {
    session_id: String,
    /// CSS, `text=Saved` or `role=alert`.
    selector: Option<String>,
    /// 10000 by default.
    #[schemars(range(max = 30_000))]
    timeout_ms: Option<u64>,
}

impl Tool<Wait> for Browser {
    const NAME: &str = "browser_wait";
    const TAGS: &[&str] = TAGS;

    async fn prepare(&self, input: Wait, cx: &Context) -> Result<Plan<'_>> {
        if let Some(millis) = input.timeout_ms {
            within("`timeoutMs`", millis, 0..=30_000)?;
        }
        let limit = input.timeout_ms.map(Duration::from_millis);
        let selector = optional(input.selector)?;
        let what = match &selector {
            Some(selector) => format!("wait for {selector}"),
            None => "wait".into(),
        };
        let action = Action::Wait { selector, limit };
        self.plan(&input.session_id, what, action, cx)
    }
}

/// Runs JavaScript in the browser's page and returns the result: a string as it is, an element as
/// HTML, anything else as JSON. A promise is awaited and a function is called.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Evaluate {
    session_id: String,
    /// Such as `document.title`. It may have several statements, and use `await`.
    #[schemars(length(max = 16_384))]
    expression: String,
}

impl Tool<Evaluate> for Browser {
    const NAME: &str = "browser_evaluate";
    const ACCESS: Access = Access::CONFIRM;
    const TAGS: &[&str] = TAGS;

    async fn prepare(&self, input: Evaluate, cx: &Context) -> Result<Plan<'_>> {
        let length = input.expression.trim().chars().count();
        within("the length of `expression`", length, 1..=16_384)?;
        let what = format!("evaluate `{}`", input.expression);
        let action = Action::Evaluate(input.expression);
        self.plan(&input.session_id, what, action, cx)
    }
}

/// Parses a selector that may be absent. Models that must fill in every field give an empty string
/// for none.
fn optional(selector: Option<String>) -> Result<Option<Selector>> {
    match selector.as_deref() {
        None | Some("") => Ok(None),
        Some(text) => Selector::parse(text).map(Some),
    }
}
