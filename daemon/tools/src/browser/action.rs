//! What a person can do to a page, with real input events wherever Chromium has them.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use wstack_api::{Context, Error, Output, ProjectPath, Result};

use super::cdp::text;
use super::element::{Element, Need};
use super::secrets::Secret;
use super::selector::Selector;
use super::session::Session;
use super::tab::{Point, Tab};
use super::{evaluate, keys};

const DRAG_STEPS: u8 = 5;
const CHOOSER_TIME: Duration = Duration::from_secs(3);

/// Focuses a field and selects its text. One that takes no keys, such as a date, is set at once.
const BEGIN_ENTRY: &str = "const field = this.control ?? this;
    const isInput = field.matches('textarea, input:not([type=checkbox], [type=radio], [type=file], [type=submit], [type=button])');
    if (!isInput && !field.isContentEditable) return 'takes no text';
    if (field.readOnly) return 'is read-only';
    field.focus();
    if (given.isSecret) field.style.webkitTextSecurity = 'disc';
    if (!/^(date|time|month|week|color|range)/.test(field.type)) {
        isInput ? field.select() : getSelection().selectAllChildren(field);
        return field.getRootNode().activeElement?.contains(field) ? 'focused' : 'does not take the focus';
    }
    Object.getOwnPropertyDescriptor(HTMLInputElement.prototype, 'value').set.call(field, given.text);
    for (const type of ['input', 'change']) field.dispatchEvent(new Event(type, { bubbles: true, composed: true }));
    return field.value === given.text.toLowerCase() || field.value === given.text ? 'set' : `takes no such ${field.type}`";
/// Returns the label of the option that it chose, or else those of all options.
const CHOOSE: &str = "const field = this.control ?? this;
    if (field.localName !== 'select') return null;
    const options = [...field.options].filter(it => !it.matches(':disabled'));
    const option = options.find(it => it.value === given) ?? options.find(it => it.label.trim() === given.trim());
    if (!option) return options.map(it => it.label);
    field.selectedIndex = option.index;
    for (const type of ['input', 'change']) field.dispatchEvent(new Event(type, { bubbles: true, composed: true }));
    return option.label";

pub enum Action {
    Navigate(String),
    Snapshot,
    Screenshot {
        selector: Option<Selector>,
        full_page: bool,
    },
    Wait(Option<Selector>, Option<Duration>),
    Evaluate(String),
    Click(Selector),
    Type(Selector, String),
    /// Only into a page of the origin that was approved.
    TypeSecret {
        selector: Selector,
        secret: Secret,
        origin: String,
    },
    Select(Selector, String),
    Press(Vec<Value>),
    Hover(Selector),
    Drag(Selector, Selector),
    Upload(Selector, Vec<ProjectPath>),
}

impl Session {
    pub async fn perform(&mut self, action: Action, cx: &Context) -> Result<Output> {
        let began = Instant::now();
        let done = match action {
            Action::Snapshot => return self.snapshot().await,
            Action::Screenshot {
                selector,
                full_page,
            } => {
                return self.screenshot(selector, full_page, cx).await;
            }
            Action::Evaluate(expression) => return self.evaluate(&expression, began).await,
            Action::Wait(selector, limit) => {
                let done = self.wait(selector, limit).await?;
                return Ok(format!("{done}\n{}", self.whereabouts().await).into());
            }
            Action::Navigate(url) => self.navigate(&url).await.map(|()| String::new()),
            Action::Click(selector) => {
                let (element, at) = self.point_at(&selector, Need::Click).await?;
                element
                    .tab
                    .click(at)
                    .await
                    .map(|()| format!("Clicked {selector}."))
            }
            Action::Hover(selector) => {
                let (element, at) = self.point_at(&selector, Need::Reach).await?;
                element
                    .tab
                    .move_mouse(at, false)
                    .await
                    .map(|()| format!("The mouse is over {selector}."))
            }
            Action::Type(selector, text) => {
                let field = self.locate(&selector, Need::Entry, self.patience).await?;
                enter(&field, &selector, &text, false)
                    .await
                    .map(|()| format!("Filled in {selector}."))
            }
            Action::TypeSecret {
                selector,
                secret,
                origin,
            } => self.type_secret(&selector, &secret, &origin).await,
            Action::Select(selector, value) => self.select(&selector, value).await,
            Action::Press(events) => press(&self.tab()?, events)
                .await
                .map(|()| "Pressed.".into()),
            Action::Drag(from, to) => self.drag(&from, &to).await,
            Action::Upload(selector, files) => self.upload(&selector, &files).await,
        }?;
        match self.settle(began).await {
            Ok(()) => Ok(format!("{done}\n{}", self.whereabouts().await)
                .trim_start()
                .into()),
            Err(error) if done.is_empty() => Err(error),
            Err(mut error) => {
                error.message = format!("{done} But {}", error.message);
                Err(error)
            }
        }
    }

    async fn evaluate(&mut self, expression: &str, began: Instant) -> Result<Output> {
        let before = self.tab()?;
        let mut output = evaluate::run(expression, &before.top(), self.secrets()).await?;
        self.settle(began).await?;
        if !self
            .tab()
            .is_ok_and(|now| now.url == before.url && now.document == before.document)
        {
            output.text += &format!("\n{}", self.whereabouts().await);
        }
        Ok(output)
    }

    async fn wait(
        &mut self,
        selector: Option<Selector>,
        limit: Option<Duration>,
    ) -> Result<String> {
        let or_usual = limit.unwrap_or(Duration::from_secs(10));
        match (selector, limit) {
            (Some(selector), _) => self
                .locate(&selector, Need::Sight, or_usual)
                .await
                .map(|_| format!("{selector} is visible.")),
            (None, Some(limit)) => {
                tokio::time::sleep(limit).await;
                Ok(format!("Waited {limit:?}."))
            }
            (None, None) => match self.monitor.until(or_usual, |it| it.is_quiet(None)).await {
                true => Ok("The page has loaded, and its scripts wait for no request.".into()),
                false => Err(
                    Error::failed(format!("the page is still busy after {or_usual:?}"))
                        .hint("give a `selector` for what you are waiting for"),
                ),
            },
        }
    }

    async fn point_at(&mut self, selector: &Selector, need: Need) -> Result<(Element, Point)> {
        let element = self.locate(selector, need, self.patience).await?;
        let at = element.middle(self.monitor.viewport).await?;
        Ok((element, at))
    }

    async fn type_secret(
        &mut self,
        selector: &Selector,
        secret: &Secret,
        origin: &str,
    ) -> Result<String> {
        let field = self.locate(selector, Need::Entry, self.patience).await?;
        if field.facts.origin != origin {
            return Err(Error::denied(format!(
                "{selector} belongs to `{}`, not to `{origin}`",
                field.facts.origin
            ))
            .hint("a secret goes only to the origin that the tab shows when the call is made"));
        }
        self.secrets().add(secret);
        enter(&field, selector, &secret.value, true).await?;
        Ok(format!("Filled in {selector} from {}.", secret.name))
    }

    async fn select(&mut self, selector: &Selector, value: String) -> Result<String> {
        let field = self.locate(selector, Need::Entry, self.patience).await?;
        match field.run(CHOOSE, value.as_str().into()).await? {
            Value::String(label) => Ok(format!(
                "Selected {:?} in {selector}.",
                self.secrets().line(&label, 100)
            )),
            options @ Value::Array(_) => Err(Error::not_found(format!(
                "{selector} has no option {value:?}"
            ))
            .hint(format!(
                "give a value or one of the labels {}",
                self.secrets().line(&options.to_string(), 1000)
            ))),
            _ => Err(Error::invalid(format!("{selector} is not a <select>"))
                .hint("open the list with `browser_click`, and click the option")),
        }
    }

    async fn drag(&mut self, from: &Selector, to: &Selector) -> Result<String> {
        // Before the button is down, so that a wrong selector leaves nothing half done.
        let goal = self.locate(to, Need::Picture, self.patience).await?;
        let (Element { tab, .. }, start) = self.point_at(from, Need::Reach).await?;
        tab.move_mouse(start, false).await?;
        tab.press_mouse(start).await?;
        let carry = async {
            // The drag must begin before the page scrolls to its goal.
            tab.move_mouse(
                Point {
                    x: start.x + 5.0,
                    y: start.y + 5.0,
                },
                true,
            )
            .await?;
            goal.obstacle(Need::Picture, self.monitor.viewport).await?;
            let end = goal.middle(self.monitor.viewport).await?;
            // A goal learns of the drag with one event, and accepts it with the next.
            for step in (1..=DRAG_STEPS).chain([DRAG_STEPS]) {
                let between = |from: f64, to: f64| {
                    from + (to - from) * f64::from(step) / f64::from(DRAG_STEPS)
                };
                tab.move_mouse(
                    Point {
                        x: between(start.x, end.x),
                        y: between(start.y, end.y),
                    },
                    true,
                )
                .await?;
            }
            Ok(end)
        };
        let end: Result<Point> = carry.await;
        tab.release_mouse(*end.as_ref().unwrap_or(&start)).await?;
        end.map(|_| format!("Dragged {from} to {to}."))
    }

    async fn upload(&mut self, selector: &Selector, files: &[ProjectPath]) -> Result<String> {
        let mut input = self.locate(selector, Need::Presence, self.patience).await?;
        if input
            .run("return this.matches('input[type=file]')", Value::Null)
            .await?
            != true
        {
            let (button, at) = self.point_at(selector, Need::Click).await?;
            self.monitor.change(|state| state.file_chooser = None);
            button.tab.click(at).await?;
            self.monitor
                .until(CHOOSER_TIME, |state| state.file_chooser.is_some())
                .await;
            let chooser = self.monitor.read(|state| state.file_chooser.clone());
            let node = chooser
                .and_then(|(session, number)| Some(button.tab.root_with(&session)?.node(number)));
            let node = node.ok_or_else(|| {
                Error::invalid(format!(
                    "{selector} is not a file input, and a click on it asked for no files"
                ))
                .hint("try `input[type=file]`; it may be hidden")
            })?;
            input = Element::of(node, &button.tab).await?;
        }
        if files.len() > 1 && input.run("return this.multiple", Value::Null).await? != true {
            return Err(Error::invalid(format!("{selector} takes only one file")));
        }
        let paths: Vec<_> = files
            .iter()
            .map(|file| file.absolute().to_string_lossy())
            .collect();
        input
            .call("DOM.setFileInputFiles", json!({ "files": paths }))
            .await?;
        let names: Vec<_> = files.iter().map(ProjectPath::to_string).collect();
        Ok(format!("Gave {} to {selector}.", names.join(", ")))
    }
}

async fn enter(field: &Element, selector: &Selector, entry: &str, is_secret: bool) -> Result<()> {
    let outcome = field
        .run(BEGIN_ENTRY, json!({ "text": entry, "isSecret": is_secret }))
        .await?;
    // Keys go to the process that the browser last heard has the focus.
    field.let_processes_agree().await;
    match text(&outcome) {
        "set" => Ok(()),
        "focused" if entry.is_empty() => press(&field.tab, keys::events("Delete")?).await,
        "focused" => field.tab.input("Input.insertText", json!({ "text": entry })).await,
        problem => Err(Error::invalid(format!("{selector} {problem}")).hint(
            "`browser_select` chooses an option, `browser_click` ticks a box, and dates look like 2030-12-31",
        )),
    }
}

async fn press(tab: &Tab, events: Vec<Value>) -> Result<()> {
    for event in events {
        tab.input("Input.dispatchKeyEvent", event).await?;
    }
    Ok(())
}
