use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;
use wstack_api::hooks::SystemPrompt;
use wstack_api::{
    Access, Context, Counter, Error, Hook, Host, Plan, Plugin, Registry, Response, Result, SlashCommand, Tool,
};

use super::notebook::Notebook;
use super::one_line;

pub struct ContextPins {
    config: Config,
    pins: Notebook<Pin>,
    added: Counter,
    removed: Counter,
}

/// Keeps short facts in the system prompt of every session of a project, where no summary can lose them.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// A file for the pins, from the project's root. Empty keeps them in the project's state directory.
    file_path: String,
    /// How many pins a project may have. Beyond it, `pin_add` fails; no pin is dropped.
    #[default(20)]
    max_pins: usize,
    /// How long a pin's text, or its label, may be. A longer one is refused, not cut.
    #[default(500)]
    max_pin_chars: usize,
}

#[derive(Serialize, Deserialize)]
struct Pin {
    id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<String>,
    text: String,
}

impl Plugin for ContextPins {
    const NAME: &str = "context-pins";
    const ON_BY_DEFAULT: bool = true;
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        Ok(Self {
            pins: Notebook::open::<Self>(&config.file_path, host),
            config,
            added: host.counter("added"),
            removed: host.counter("removed"),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin.hook::<SystemPrompt>().tool::<Add>().tool::<Remove>().tool::<List>().command::<List>();
    }
}

impl Hook<SystemPrompt> for ContextPins {
    async fn on(&self, _: &SystemPrompt, cx: &Context) -> Result<Option<String>> {
        let lines =
            self.lines(cx).await.inspect_err(|error| cx.warn(format!("pins are left out: {error}")))?;
        Ok(lines.map(|lines| format!("Facts pinned for this project:\n{lines}")))
    }
}

impl ContextPins {
    async fn lines(&self, cx: &Context) -> Result<Option<String>> {
        let lines = self.pins.read(cx).await?.into_iter().map(|Pin { id, label, text }| match label {
            Some(label) => format!("- {id} ({label}): {text}"),
            None => format!("- {id}: {text}"),
        });
        Ok(lines.reduce(|all, line| all + "\n" + &line))
    }

    async fn listing(&self, cx: &Context) -> Result<String> {
        Ok(self.lines(cx).await?.unwrap_or_else(|| "This project has no pins; `pin_add` makes one.".into()))
    }
}

/// Pins a short fact to remember: it stays in the instructions of this project's sessions until it is removed.
#[derive(Deserialize, JsonSchema)]
struct Add {
    text: String,
    /// A name for it. A pin that already has this label gets the new text.
    label: Option<String>,
}

impl Tool<Add> for ContextPins {
    const NAME: &str = "pin_add";
    const ACCESS: Access = Access::BOOKKEEPING;

    async fn prepare(&self, Add { text, label }: Add, cx: &Context) -> Result<Plan<'_>> {
        cx.refuse_secrets(&format!("{} {text}", label.as_deref().unwrap_or_default())).await?;
        let line =
            |field, text: &str| one_line(field, text, self.config.max_pin_chars, "context-pins.maxPinChars");
        let label = label.filter(|it| !it.trim().is_empty()).map(|it| line("label", &it)).transpose()?;
        let (text, max_pins, added) = (line("text", &text)?, self.config.max_pins, self.added.clone());
        Ok(self.pins.change(cx, move |page| {
            let is_same =
                |pin: &&mut Pin| if label.is_some() { pin.label == label } else { pin.text == text };
            if let Some(pin) = page.entries.iter_mut().find(is_same) {
                pin.text = text;
                return Ok(format!("Updated {}.", pin.id));
            }
            if page.entries.len() >= max_pins {
                return Err(Error::limit(format!(
                    "this project may have {max_pins} pins, and has no room for more"
                ))
                .hint("remove one with `pin_remove`; the user can raise `extensions.context-pins.maxPins`"));
            }
            let id = page.new_id("pin");
            page.entries.push(Pin { id: id.clone(), label, text });
            added.increment();
            Ok(format!("Pinned as {id}."))
        }))
    }
}

/// Removes a pinned fact.
#[derive(Deserialize, JsonSchema)]
struct Remove {
    /// `pin-N`, or a label.
    id: String,
}

impl Tool<Remove> for ContextPins {
    const NAME: &str = "pin_remove";
    const ACCESS: Access = Access::BOOKKEEPING;

    async fn prepare(&self, Remove { id }: Remove, cx: &Context) -> Result<Plan<'_>> {
        let removed = self.removed.clone();
        Ok(self.pins.change(cx, move |page| {
            let by_label = || page.entries.iter().position(|pin| pin.label.as_ref() == Some(&id));
            let index =
                page.entries.iter().position(|pin| pin.id == id).or_else(by_label).ok_or_else(|| {
                    Error::not_found(format!("there is no pin `{id}`"))
                        .hint("`pin_list` has the ids and labels")
                })?;
            removed.increment();
            Ok(format!("Removed {}.", page.entries.remove(index).id))
        }))
    }
}

/// Lists this project's pinned facts.
#[derive(Deserialize, JsonSchema)]
struct List {}

impl Tool<List> for ContextPins {
    const NAME: &str = "pin_list";

    async fn prepare(&self, _: List, cx: &Context) -> Result<Plan<'_>> {
        Ok(Plan::new().say(self.listing(cx).await?))
    }
}

impl SlashCommand<List> for ContextPins {
    const NAME: &str = "pins";
    const HELP: &str = "Lists this project's pinned facts";

    async fn run(&self, _: &str, cx: &Context) -> Result<Response> {
        self.listing(cx).await.map(Response::Show)
    }
}
