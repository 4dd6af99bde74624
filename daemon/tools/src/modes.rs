use schemars::JsonSchema;
use serde::Deserialize;
use wstack_api::protocol::AgentMode;
use wstack_api::protocol::text::headline;
use wstack_api::{
    Access, Context, Error, Host, Nothing, Plan, Plugin, Registry, Result, Tool, blocking,
    built_in_modes,
};

const MAX_PROMPT_BYTES: usize = 16 << 10;

pub struct Modes;

impl Plugin for Modes {
    const NAME: &str = "modes";
    type Config = Nothing;

    fn start(_: Nothing, _: &Host) -> Result<Self> {
        Ok(Self)
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin.tool::<CreateMode>();
    }
}

/// Saves a way of working that the user can put a session in. It replaces a saved mode with the
/// same id.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct CreateMode {
    /// Lower-case letters, digits and hyphens.
    id: String,
    name: String,
    description: String,
    /// Joins the system prompt.
    prompt: String,
    tags: Option<Vec<String>>,
    tool_preferences: Option<Vec<String>>,
    suggested_skills: Option<Vec<String>>,
    /// Refuse every call that may change something.
    read_only: Option<bool>,
}

impl Tool<CreateMode> for Modes {
    const NAME: &str = "create_mode";
    const ACCESS: Access = Access::CONFIRM;

    async fn prepare(&self, input: CreateMode, cx: &Context) -> Result<Plan<'_>> {
        let id = &input.id;
        let is_plain = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || it == '-';
        if !(1..=40).contains(&id.len()) || !id.chars().all(is_plain) || id.starts_with('-') {
            return Err(
                Error::invalid(format!("`{}` cannot be a mode's id", headline(id, 60)))
                    .hint("use up to 40 lower-case letters, digits and hyphens"),
            );
        }
        if built_in_modes().iter().any(|mode| mode.id == *id) {
            return Err(
                Error::conflict(format!("`{id}` is a built-in mode")).hint("choose another id")
            );
        }
        if input.prompt.trim().is_empty() || input.prompt.len() > MAX_PROMPT_BYTES {
            return Err(Error::invalid(format!(
                "`prompt` must have text, up to {} KiB",
                MAX_PROMPT_BYTES >> 10
            )));
        }
        cx.refuse_secrets(&input.prompt).await?;
        let (subject, mode) = (format!("{id}: {}", input.prompt), AgentMode::from(input));
        Ok(Plan::new().about(subject).then(async move |cx| {
            let said = format!(
                "Saved. The user can choose it with `--mode {0}` or `/mode {0}`.",
                mode.id
            );
            blocking(move || cx.modes().save(mode))
                .await
                .map(|()| said.into())
        }))
    }
}

impl From<CreateMode> for AgentMode {
    fn from(input: CreateMode) -> Self {
        let mut mode = Self::default();
        (mode.id, mode.name, mode.description, mode.prompt) =
            (input.id, input.name, input.description, input.prompt);
        [mode.tags, mode.tool_preferences, mode.suggested_skills] =
            [input.tags, input.tool_preferences, input.suggested_skills]
                .map(Option::unwrap_or_default);
        mode.read_only = input.read_only.unwrap_or_default();
        mode
    }
}
