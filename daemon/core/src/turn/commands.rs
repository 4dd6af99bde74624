//! Runs a slash command: a built-in one, a plugin's, or a prompt in a file.

use std::sync::Arc;

use wstack_api::{DEFAULT_MODE, Error, Response, Result, Spend, blocking};

use crate::basics::Basics;
use crate::control::Control;
use crate::guidance::Guidance;
use crate::guidance::commands::{self, Invocation};
use crate::hooks::Hooks;
use crate::model_client::{ModelClient, SystemPrompts};
use crate::scope::ScopeSettings;
use crate::session::Plugins;

/// Runs the command that a turn's prompt names.
pub(super) struct CommandRunner {
    scope: Arc<ScopeSettings>,
    guidance: Arc<Guidance>,
    plugins: Arc<Plugins>,
    hooks: Arc<Hooks>,
    prompts: Arc<SystemPrompts>,
    control: Control,
}

impl CommandRunner {
    pub fn new(basics: &Basics, guidance: Arc<Guidance>, prompts: Arc<SystemPrompts>) -> Self {
        Self {
            scope: basics.scope.settings.clone(),
            guidance,
            plugins: basics.session.plugins.clone(),
            hooks: basics.hooks.clone(),
            prompts,
            control: basics.control.clone(),
        }
    }

    /// Returns the text to show, or the prompt that the command stands for.
    pub async fn run(&self, command: Invocation<'_>, model: &ModelClient) -> Result<Response> {
        let Invocation { name, arguments } = command;
        if name == "plan" && !arguments.is_empty() {
            return Ok(Response::Prompt(arguments.into()));
        }
        if commands::is_built_in(name) {
            return self.run_built_in(command, model).await.map(Response::Show);
        }
        let cx = self.hooks.context();
        for plugin in self.plugins.all().iter() {
            let running = plugin.run_command(name, arguments, &cx);
            if let Some(response) = self.control.unless_stopped(running).await? {
                return response;
            }
        }
        let scope = self.scope.clone();
        let guidance = self.guidance.clone();
        let name = name.to_owned();
        let arguments = arguments.to_owned();
        let prompt = blocking(move || commands::expand(&scope, &guidance, &name, &arguments));
        prompt.await.map(Response::Prompt)
    }

    async fn run_built_in(&self, command: Invocation<'_>, model: &ModelClient) -> Result<String> {
        let Invocation { name, arguments } = command;
        match (name, arguments) {
            ("compact", focus) => self.compact(focus, model).await,
            ("context", "") => self.describe_context(model).await,
            ("cost", "") => Ok(self.describe_cost()),
            ("diag", "" | "plugins") => Ok(self.describe_plugins()),
            ("model", _) => Ok(format!("The model is {}.", model.model()?.name)),
            ("mode", "") => self.list_modes().await,
            ("mode" | "plan", _) => Ok(format!("The mode is {}.", self.mode_id())),
            ("help", "") => self.help().await,
            _ => {
                let error = Error::invalid(format!("`/{name}` does not take `{arguments}`"));
                Err(error.hint("see `/help`"))
            }
        }
    }

    async fn help(&self) -> Result<String> {
        let scope = self.scope.clone();
        let guidance = self.guidance.clone();
        let of_plugins = self.plugins.commands();
        let all = blocking(move || Ok(commands::list(&scope, &guidance, of_plugins))).await?;
        let rows = all.into_iter().map(|command| Row {
            label: format!("/{}", command.name),
            text: command.description,
        });
        Ok(table(rows.collect()))
    }

    fn mode_id(&self) -> String {
        let mode = self.scope.mode();
        mode.map_or_else(|| DEFAULT_MODE.into(), |mode| mode.id)
    }

    async fn list_modes(&self) -> Result<String> {
        let store = self.hooks.context().modes();
        let mut rows = Vec::new();
        for mode in blocking(move || store.all()).await? {
            let mark = if mode.id == self.mode_id() { '*' } else { ' ' };
            rows.push(Row {
                label: format!("{mark} {}", mode.id),
                text: mode.description,
            });
        }
        Ok(table(rows))
    }

    async fn compact(&self, focus: &str, model: &ModelClient) -> Result<String> {
        let Some(compacted) = model
            .window
            .compact_on_request(focus, &self.prompts)
            .await?
        else {
            return Ok(
                "This session has nothing to compact; `--continue` chooses the last one.".into(),
            );
        };
        Ok(compacted
            .summary
            .unwrap_or_else(|| "Old tool output is left out from now on.".into()))
    }

    async fn describe_context(&self, model: &ModelClient) -> Result<String> {
        let request = self.prompts.frozen_request()?;
        let crowding = model.window.measure(&request).await?;
        Ok(format!(
            "About {} of {} tokens ({}%): {} in the prompt and tools, the rest in {} messages.",
            crowding.tokens,
            crowding.window,
            crowding.tokens * 100 / crowding.window.max(1),
            crowding.preamble(),
            crowding.messages.len()
        ))
    }

    fn describe_cost(&self) -> String {
        let by_model = self.hooks.context().spend();
        let total = Spend::total(by_model.values());
        let mut rows = Vec::new();
        for (label, spend) in by_model.into_iter().chain([("total".to_owned(), total)]) {
            let text = format!(
                "{} · {} tokens in, {} out",
                spend.cost_text(),
                spend.usage.context_tokens(),
                spend.usage.output_tokens
            );
            rows.push(Row { label, text });
        }
        table(rows)
    }

    fn describe_plugins(&self) -> String {
        let mut rows = Vec::new();
        for plugin in self.plugins.all().iter() {
            let health = plugin.health().report(plugin.name());
            let mut text = health.message;
            for (name, count) in &health.counters {
                if *count > 0 {
                    text += &format!(" · {name} {count}");
                }
            }
            rows.push(Row {
                label: health.name,
                text,
            });
        }
        table(rows)
    }
}

struct Row {
    label: String,
    text: String,
}

/// Lays rows out in two columns.
fn table(rows: Vec<Row>) -> String {
    let widths = rows.iter().map(|row| row.label.chars().count());
    let width = widths.max().unwrap_or_default();
    let lines: Vec<_> = rows
        .iter()
        .map(|Row { label, text }| format!("{label:width$}  {text}"))
        .collect();
    lines.join("\n")
}
