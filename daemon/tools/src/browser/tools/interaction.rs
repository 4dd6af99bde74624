//! The mouse, the keyboard and forms.

use schemars::JsonSchema;
use serde::Deserialize;
use wstack_api::protocol::text::headline;
use wstack_api::{Access, Context, Effect, Error, Plan, ProjectPath, Result, Tool, open_regular};

use super::{TAGS, within};
use crate::browser::action::{Action, Interaction};
use crate::browser::secrets::Secret;
use crate::browser::selector::Selector;
use crate::browser::{Browser, keys};

/// Clicks a button, link, checkbox or other element in the browser, once it is visible, enabled and
/// uncovered.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Click {
    session_id: String,
    /// A ref from `browser_snapshot` such as `e12`, CSS, `text=Save` or `role=button[name="Save"]`.
    selector: String,
}

impl Tool<Click> for Browser {
    const NAME: &str = "browser_click";
    const ACCESS: Access = Access::CONFIRM;
    const TAGS: &[&str] = TAGS;

    async fn prepare(&self, input: Click, cx: &Context) -> Result<Plan<'_>> {
        let selector = Selector::parse(&input.selector)?;
        let what = format!("click {selector}");
        let action = Action::Interact(Interaction::Click(selector));
        self.plan(&input.session_id, what, action, cx)
    }
}

/// Fills in a form field in the browser, replacing its text. Give `text`, or `secretEnv` for a
/// password.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Type {
    session_id: String,
    /// A ref from `browser_snapshot` such as `e12`, CSS or `label=Email`.
    selector: String,
    text: Option<String>,
    /// The upper-case name of an environment variable. Its value is typed, and is never shown or
    /// recorded.
    secret_env: Option<String>,
}

impl Tool<Type> for Browser {
    const NAME: &str = "browser_type";
    const ACCESS: Access = Access::CONFIRM;
    const TAGS: &[&str] = TAGS;

    async fn prepare(&self, input: Type, cx: &Context) -> Result<Plan<'_>> {
        let selector = Selector::parse(&input.selector)?;
        let secret_name = input.secret_env.filter(|name| !name.is_empty());
        match (input.text, secret_name) {
            (Some(text), None) => {
                let what = format!("type {:?} into {selector}", headline(&text, 200));
                let action = Action::Interact(Interaction::Type { selector, text });
                self.plan(&input.session_id, what, action, cx)
            }
            (text, Some(name)) if text.as_ref().is_none_or(String::is_empty) => {
                let secret = Secret::from_variable(&name, cx)?;
                let monitor = &self.sessions.find(&input.session_id)?.monitor;
                let origin = monitor.read(|state| state.tabs.last().map(|tab| tab.origin()));
                let what = format!("type the secret ${name} into {selector}");
                let action = Action::Interact(Interaction::TypeSecret {
                    selector,
                    secret,
                    origin: origin.unwrap_or_default(),
                });
                self.plan(&input.session_id, what, action, cx)
            }
            _ => Err(Error::invalid("give exactly one of `text` and `secretEnv`")),
        }
    }
}

/// Chooses an option of a `<select>` dropdown in the browser.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Select {
    session_id: String,
    /// A ref from `browser_snapshot` such as `e12`, CSS or `label=Country`.
    selector: String,
    /// The option's value or its label.
    value: String,
}

impl Tool<Select> for Browser {
    const NAME: &str = "browser_select";
    const ACCESS: Access = Access::CONFIRM;
    const TAGS: &[&str] = TAGS;

    async fn prepare(&self, input: Select, cx: &Context) -> Result<Plan<'_>> {
        let selector = Selector::parse(&input.selector)?;
        let value = input.value;
        let what = format!("select {:?} in {selector}", headline(&value, 200));
        let action = Action::Interact(Interaction::Select { selector, value });
        self.plan(&input.session_id, what, action, cx)
    }
}

/// Presses a key or a keyboard shortcut in the browser, on whatever has the focus. Also scrolls the
/// page.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Press {
    session_id: String,
    /// Such as `Enter`, `Tab`, `Escape`, `PageDown`, `a` or `Control+a`.
    key: String,
}

impl Tool<Press> for Browser {
    const NAME: &str = "browser_press";
    const ACCESS: Access = Access::CONFIRM;
    const TAGS: &[&str] = TAGS;

    async fn prepare(&self, input: Press, cx: &Context) -> Result<Plan<'_>> {
        let what = format!("press {}", input.key);
        let action = Action::Interact(Interaction::Press(keys::events(&input.key)?));
        self.plan(&input.session_id, what, action, cx)
    }
}

/// Scrolls to an element in the browser and moves the mouse over it, as for a menu or a tooltip.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hover {
    session_id: String,
    /// A ref from `browser_snapshot` such as `e12`, CSS, `text=…` or `role=…`.
    selector: String,
}

impl Tool<Hover> for Browser {
    const NAME: &str = "browser_hover";
    const ACCESS: Access = Access::CONFIRM;
    const TAGS: &[&str] = TAGS;

    async fn prepare(&self, input: Hover, cx: &Context) -> Result<Plan<'_>> {
        let selector = Selector::parse(&input.selector)?;
        let what = format!("hover over {selector}");
        let action = Action::Interact(Interaction::Hover(selector));
        self.plan(&input.session_id, what, action, cx)
    }
}

/// Drags an element with the mouse and drops it on another, in the browser.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Drag {
    session_id: String,
    /// A ref from `browser_snapshot` such as `e12`, CSS, `text=…` or `role=…`.
    from: String,
    /// A selector, like `from`.
    to: String,
}

impl Tool<Drag> for Browser {
    const NAME: &str = "browser_drag";
    const ACCESS: Access = Access::CONFIRM;
    const TAGS: &[&str] = TAGS;

    async fn prepare(&self, input: Drag, cx: &Context) -> Result<Plan<'_>> {
        let from = Selector::parse(&input.from)?;
        let to = Selector::parse(&input.to)?;
        let what = format!("drag {from} to {to}");
        let action = Action::Interact(Interaction::Drag { from, to });
        self.plan(&input.session_id, what, action, cx)
    }
}

/// Uploads files of the project: attaches them to a file input in the browser.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Upload {
    session_id: String,
    /// The file input, even a hidden one, or the button that asks for files.
    selector: String,
    #[schemars(length(min = 1, max = 20))]
    files: Vec<String>,
}

impl Tool<Upload> for Browser {
    const NAME: &str = "browser_upload";
    const ACCESS: Access = Access::CONFIRM;
    const TAGS: &[&str] = TAGS;

    async fn prepare(&self, input: Upload, cx: &Context) -> Result<Plan<'_>> {
        within("the number of `files`", input.files.len(), 1..=20)?;
        let selector = Selector::parse(&input.selector)?;
        let mut plan = Plan::new();
        let mut files = Vec::new();
        for file in &input.files {
            let path = uploadable(file, cx)?;
            plan = plan.and(Effect::Read(path.clone()));
            files.push(path);
        }
        let names: Vec<_> = files.iter().map(ProjectPath::to_string).collect();
        let what = format!("upload {} to {selector}", names.join(", "));
        let action = Action::Interact(Interaction::Upload { selector, files });
        self.extend_plan(plan, &input.session_id, what, action, cx)
    }
}

/// Resolves a file to upload, which must be in the project. A rule that lets the model read a file
/// elsewhere does not let it be sent away.
fn uploadable(file: &str, cx: &Context) -> Result<ProjectPath> {
    let path = cx.resolve(file);
    if !path.is_in_project() {
        return Err(Error::denied(format!("`{file}` leads outside the project"))
            .hint("only the project's own files can be uploaded"));
    }
    open_regular(&path).map(|_| path)
}
