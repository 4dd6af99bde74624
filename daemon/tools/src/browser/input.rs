//! Does to a page what a person can, with real input events wherever Chromium has them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};
use wstack_api::{Error, ProjectPath, Result};

use super::action::Interaction;
use super::cdp::text;
use super::element::{Element, Need};
use super::geometry::Point;
use super::keys;
use super::locate::Locator;
use super::page::Page;
use super::secrets::Secret;
use super::selector::Selector;
use super::tab::Tab;

const DRAG_STEPS: u8 = 5;
/// How long a page has to ask for files after its button was clicked.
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
/// Chooses an option. Returns the label of the one that it chose, or else those of all options.
const CHOOSE: &str = "const field = this.control ?? this;
    if (field.localName !== 'select') return null;
    const options = [...field.options].filter(it => !it.matches(':disabled'));
    const option = options.find(it => it.value === given) ?? options.find(it => it.label.trim() === given.trim());
    if (!option) return options.map(it => it.label);
    field.selectedIndex = option.index;
    for (const type of ['input', 'change']) field.dispatchEvent(new Event(type, { bubbles: true, composed: true }));
    return option.label";

/// The mouse and keyboard of one page.
pub struct Input<'a> {
    page: &'a Page,
    locator: Locator<'a>,
    /// Where the copies of uploaded files go.
    folder: PathBuf,
}

/// An element that the mouse can reach, and the point at which it does.
struct Aim {
    element: Element,
    point: Point,
}

impl<'a> Input<'a> {
    /// Makes the input for the page in which `locator` finds elements.
    pub fn new(locator: Locator<'a>, folder: PathBuf) -> Self {
        Self {
            folder,
            page: locator.page,
            locator,
        }
    }

    /// Carries out an interaction, and returns a sentence that says what was done.
    pub async fn perform(&mut self, interaction: Interaction) -> Result<String> {
        match interaction {
            Interaction::Click(selector) => {
                let Aim { element, point } = self.aim(&selector, Need::Click).await?;
                element.tab.click(point).await?;
                Ok(format!("Clicked {selector}."))
            }
            Interaction::Hover(selector) => {
                let Aim { element, point } = self.aim(&selector, Need::Reach).await?;
                element.tab.move_mouse(point, false).await?;
                Ok(format!("The mouse is over {selector}."))
            }
            Interaction::Type { selector, text } => {
                let field = self.locator.locate(&selector, Need::Entry).await?;
                fill(&field, &selector, &text, false).await?;
                Ok(format!("Filled in {selector}."))
            }
            Interaction::TypeSecret {
                selector,
                secret,
                origin,
            } => self.type_secret(&selector, &secret, &origin).await,
            Interaction::Select { selector, value } => self.select(&selector, &value).await,
            Interaction::Press(events) => {
                press(&self.page.tab()?, events).await?;
                Ok("Pressed.".into())
            }
            Interaction::Drag { from, to } => self.drag(&from, &to).await,
            Interaction::Upload { selector, files } => self.upload(&selector, &files).await,
        }
    }

    async fn aim(&mut self, selector: &Selector, need: Need) -> Result<Aim> {
        let element = self.locator.locate(selector, need).await?;
        let point = element.middle(self.page.monitor.viewport).await?;
        Ok(Aim { element, point })
    }

    async fn type_secret(
        &mut self,
        selector: &Selector,
        secret: &Secret,
        origin: &str,
    ) -> Result<String> {
        let field = self.locator.locate(selector, Need::Entry).await?;
        let actual = &field.facts.origin;
        if actual != origin {
            let message = format!("{selector} belongs to `{actual}`, not to `{origin}`");
            let hint = "a secret goes only to the origin that the tab shows when the call is made";
            return Err(Error::denied(message).hint(hint));
        }
        self.page.secrets().add(secret);
        fill(&field, selector, &secret.value, true).await?;
        Ok(format!("Filled in {selector} from {}.", secret.name))
    }

    async fn select(&mut self, selector: &Selector, value: &str) -> Result<String> {
        let field = self.locator.locate(selector, Need::Entry).await?;
        let secrets = self.page.secrets();
        match field.run(CHOOSE, value.into()).await? {
            Value::String(label) => {
                let label = secrets.line(&label, 100);
                Ok(format!("Selected {label:?} in {selector}."))
            }
            labels @ Value::Array(_) => {
                let labels = secrets.line(&labels.to_string(), 1000);
                Err(
                    Error::not_found(format!("{selector} has no option {value:?}"))
                        .hint(format!("give a value or one of the labels {labels}")),
                )
            }
            _ => Err(Error::invalid(format!("{selector} is not a <select>"))
                .hint("open the list with `browser_click`, and click the option")),
        }
    }

    async fn drag(&mut self, from: &Selector, to: &Selector) -> Result<String> {
        // The goal is found before the button is down, so that a wrong selector leaves nothing half
        // done.
        let goal = self.locator.locate(to, Need::Picture).await?;
        let source = self.aim(from, Need::Reach).await?;
        let tab = &source.element.tab;
        let start = source.point;
        tab.move_mouse(start, false).await?;
        tab.press_mouse(start).await?;
        match self.carry(tab, start, &goal).await {
            Ok(end) => tab.release_mouse(end).await?,
            Err(error) => {
                tab.release_mouse(start).await?;
                return Err(error);
            }
        }
        Ok(format!("Dragged {from} to {to}."))
    }

    /// Moves the mouse to `goal` with its button held, and returns where it has ended.
    async fn carry(&self, tab: &Tab, start: Point, goal: &Element) -> Result<Point> {
        let viewport = self.page.monitor.viewport;
        // The drag must begin before the page scrolls to its goal.
        let nudged = Point {
            x: start.x + 5.0,
            y: start.y + 5.0,
        };
        tab.move_mouse(nudged, true).await?;
        goal.obstacle(Need::Picture, viewport).await?;
        let end = goal.middle(viewport).await?;
        // A goal learns of the drag with one event and accepts it with the next, so the last step
        // is made twice.
        for step in (1..=DRAG_STEPS).chain([DRAG_STEPS]) {
            tab.move_mouse(start.towards(end, step, DRAG_STEPS), true)
                .await?;
        }
        Ok(end)
    }

    async fn upload(&mut self, selector: &Selector, files: &[ProjectPath]) -> Result<String> {
        let mut input = self.locator.locate(selector, Need::Presence).await?;
        let is_file_input = "return this.matches('input[type=file]')";
        if input.run(is_file_input, Value::Null).await? != true {
            input = self.click_for_file_input(selector).await?;
        }
        if files.len() > 1 && input.run("return this.multiple", Value::Null).await? != true {
            return Err(Error::invalid(format!("{selector} takes only one file")));
        }
        let mut paths = Vec::new();
        for file in files {
            let file = file.clone();
            let folder = self.folder.clone();
            let copy = wstack_api::blocking(move || copy_for_upload(&file, &folder)).await?;
            paths.push(copy.to_string_lossy().into_owned());
        }
        input
            .call("DOM.setFileInputFiles", json!({ "files": paths }))
            .await?;
        let names: Vec<_> = files.iter().map(ProjectPath::to_string).collect();
        Ok(format!("Gave {} to {selector}.", names.join(", ")))
    }

    /// Clicks a button, and returns the input for which the page then asks for files.
    async fn click_for_file_input(&mut self, button: &Selector) -> Result<Element> {
        let Aim { element, point } = self.aim(button, Need::Click).await?;
        let tab = &element.tab;
        let monitor = &self.page.monitor;
        monitor.change(|state| state.file_chooser = None);
        tab.click(point).await?;
        monitor
            .until(CHOOSER_TIME, |state| state.file_chooser.is_some())
            .await;
        if let Some(chooser) = monitor.read(|state| state.file_chooser.clone())
            && let Some(root) = tab.root_with(&chooser.session)
        {
            return Element::of(root.node(chooser.node), tab).await;
        }
        let message = format!("{button} is not a file input, and a click on it asked for no files");
        Err(Error::invalid(message).hint("try `input[type=file]`; it may be hidden"))
    }
}

/// Replaces the text of a field with `entry`.
async fn fill(field: &Element, selector: &Selector, entry: &str, is_secret: bool) -> Result<()> {
    let given = json!({ "text": entry, "isSecret": is_secret });
    let outcome = field.run(BEGIN_ENTRY, given).await?;
    // Keys go to the process that the browser last heard has the focus.
    field.let_processes_agree().await;
    match text(&outcome) {
        "set" => Ok(()),
        "focused" if entry.is_empty() => press(&field.tab, keys::events("Delete")?).await,
        "focused" => {
            field
                .tab
                .input("Input.insertText", json!({ "text": entry }))
                .await
        }
        problem => Err(Error::invalid(format!("{selector} {problem}")).hint(
            "`browser_select` chooses an option, `browser_click` ticks a box, and dates look like \
             2030-12-31",
        )),
    }
}

async fn press(tab: &Tab, events: Vec<Value>) -> Result<()> {
    for event in events {
        tab.input("Input.dispatchKeyEvent", event).await?;
    }
    Ok(())
}

/// Copies a file into a new folder, under the same name. Chromium only opens a file when the page
/// reads it, and a command could have put a link to a private file in its place by then.
fn copy_for_upload(file: &ProjectPath, folder: &Path) -> Result<PathBuf> {
    let mut original = wstack_api::open_regular(file)?;
    let mut copy = || {
        let own = tempfile::tempdir_in(folder)?.keep();
        let path = own.join(file.absolute().file_name().unwrap_or_default());
        std::io::copy(&mut original, &mut std::fs::File::create_new(&path)?)?;
        std::io::Result::Ok(path)
    };
    copy().map_err(|cause| Error::io(format!("copy `{file}` for the browser"), cause))
}
