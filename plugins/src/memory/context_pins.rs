use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;
use wstack_api::hooks::SystemPrompt;
use wstack_api::{
    Access, Context, Counter, Error, Hook, Host, Plan, Plugin, Registry, Response, Result,
    SlashCommand, Tool,
};

use super::notebook::Notebook;
use super::one_line;

pub struct ContextPins {
    config: Config,
    project_pins: Notebook<Pin>,
    session_pins: Notebook<Pin>,
    added: Counter,
    removed: Counter,
}

/// Keeps short facts in the system prompt of one session or of all sessions of a project, where no
/// summary can lose them.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// A file for the project's pins, from the project's root. Empty keeps them in the project's
    /// state directory.
    file_path: String,
    /// How many pins a project, or a session, may have. Beyond it, `pin_add` fails; no pin is
    /// dropped.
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

impl Pin {
    fn is_called(&self, name: &str) -> bool {
        self.id == name || self.label.as_deref() == Some(name)
    }
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Scope {
    #[default]
    Project,
    Session,
}

impl Scope {
    fn name(self) -> &'static str {
        match self {
            Self::Project => "project",
            Self::Session => "session",
        }
    }

    fn id_prefix(self) -> &'static str {
        match self {
            Self::Project => "pin",
            Self::Session => "session-pin",
        }
    }
}

impl Plugin for ContextPins {
    const NAME: &str = "context-pins";
    const ON_BY_DEFAULT: bool = true;
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        Ok(Self {
            project_pins: Notebook::open::<Self>(&config.file_path, host),
            session_pins: Notebook::of_session::<Self>(host),
            config,
            added: host.counter("added"),
            removed: host.counter("removed"),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .hook::<SystemPrompt>()
            .tool::<Add>()
            .tool::<Remove>()
            .tool::<List>()
            .command::<List>();
    }
}

impl Hook<SystemPrompt> for ContextPins {
    async fn on(&self, _: &SystemPrompt, cx: &Context) -> Result<Option<String>> {
        let lines = self
            .lines(cx)
            .await
            .inspect_err(|error| cx.warn(format!("pins are left out: {error}")))?;
        Ok(lines.map(|lines| format!("Facts pinned for this project:\n{lines}")))
    }
}

impl ContextPins {
    fn pins(&self, scope: Scope) -> &Notebook<Pin> {
        match scope {
            Scope::Project => &self.project_pins,
            Scope::Session => &self.session_pins,
        }
    }

    async fn lines(&self, cx: &Context) -> Result<Option<String>> {
        let mut pins = self.project_pins.read(cx).await?;
        pins.extend(self.session_pins.read(cx).await?);
        let lines = pins.into_iter().map(|Pin { id, label, text }| match label {
            Some(label) => format!("- {id} ({label}): {text}"),
            None => format!("- {id}: {text}"),
        });
        Ok(lines.reduce(|all, line| all + "\n" + &line))
    }

    async fn listing(&self, cx: &Context) -> Result<String> {
        Ok(self
            .lines(cx)
            .await?
            .unwrap_or_else(|| "This project has no pins; `pin_add` makes one.".into()))
    }
}

/// Pins a short fact to remember: it stays in the instructions of this project's sessions until it
/// is removed.
#[derive(Deserialize, JsonSchema)]
struct Add {
    text: String,
    /// A name for it. A pin that already has this label gets the new text.
    label: Option<String>,
    /// `project` by default, which needs approval. A `session` pin is for this session alone, and
    /// needs none.
    scope: Option<Scope>,
}

impl Tool<Add> for ContextPins {
    const NAME: &str = "pin_add";
    const ACCESS: Access = Access::BOOKKEEPING;

    async fn prepare(&self, Add { text, label, scope }: Add, cx: &Context) -> Result<Plan<'_>> {
        let scope = scope.unwrap_or_default();
        cx.refuse_secrets(&format!("{} {text}", label.as_deref().unwrap_or_default()))
            .await?;
        let line = |field, text: &str| {
            one_line(
                field,
                text,
                self.config.max_pin_chars,
                "context-pins.maxPinChars",
            )
        };
        let label = label
            .filter(|it| !it.trim().is_empty())
            .map(|it| line("label", &it))
            .transpose()?;
        let (text, max_pins, added) = (
            line("text", &text)?,
            self.config.max_pins,
            self.added.clone(),
        );
        let labelled = label
            .as_ref()
            .map(|label| format!(" as {label}"))
            .unwrap_or_default();
        let subject = format!("for this {}{labelled}: {text}", scope.name());
        let plan = self.pins(scope).change(cx, move |page| {
            let is_same =
                |pin: &&mut Pin| if label.is_some() { pin.label == label } else { pin.text == text };
            if let Some(pin) = page.entries.iter_mut().find(is_same) {
                pin.text = text;
                return Ok(format!("Updated {}.", pin.id));
            }
            if page.entries.len() >= max_pins {
                return Err(Error::limit(format!(
                    "this {} may have {max_pins} pins, and has no room for more",
                    scope.name()
                ))
                .hint("remove one with `pin_remove`; the user can raise `extensions.context-pins.maxPins`"));
            }
            let id = page.new_id(scope.id_prefix());
            page.entries.push(Pin { id: id.clone(), label, text });
            added.increment();
            Ok(format!("Pinned as {id}."))
        });
        Ok(plan.about(subject).confirm_if(scope == Scope::Project))
    }
}

/// Removes a pinned fact.
#[derive(Deserialize, JsonSchema)]
struct Remove {
    /// An id from `pin_list`, or a label. Removing a project's pin needs approval.
    id: String,
}

impl Tool<Remove> for ContextPins {
    const NAME: &str = "pin_remove";
    const ACCESS: Access = Access::BOOKKEEPING;

    async fn prepare(&self, Remove { id }: Remove, cx: &Context) -> Result<Plan<'_>> {
        let is_in_session = self
            .session_pins
            .read(cx)
            .await?
            .iter()
            .any(|pin| pin.is_called(&id));
        let scope = if is_in_session {
            Scope::Session
        } else {
            Scope::Project
        };
        let pins = self.pins(scope).read(cx).await?;
        let by_label = || pins.iter().find(|pin| pin.is_called(&id));
        let pin = pins
            .iter()
            .find(|pin| pin.id == id)
            .or_else(by_label)
            .ok_or_else(|| no_such_pin(&id))?;
        let (id, removed) = (pin.id.clone(), self.removed.clone());
        let plan = self.pins(scope).change(cx, move |page| {
            let index = page
                .entries
                .iter()
                .position(|pin| pin.id == id)
                .ok_or_else(|| no_such_pin(&id))?;
            page.entries.remove(index);
            removed.increment();
            Ok(format!("Removed {id}."))
        });
        Ok(plan
            .about(format!("{}: {}", pin.id, pin.text))
            .confirm_if(scope == Scope::Project))
    }
}

fn no_such_pin(name: &str) -> Error {
    Error::not_found(format!("there is no pin `{name}`")).hint("`pin_list` has the ids and labels")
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
