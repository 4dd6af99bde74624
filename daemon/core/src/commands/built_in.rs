use std::sync::Arc;

use wstack_api::{ContextBackend, Error, Result, Spend, blocking};

use crate::compaction::Urgency;
use crate::turn::Turn;

pub const ALL: &[(&str, &str)] = &[
    ("help", "Lists the commands and skills"),
    ("model", "Shows the model, or changes to the one named"),
    ("mode", "Lists the modes, or changes to the one named"),
    (
        "plan",
        "Changes to the read-only plan mode; words after it are the task",
    ),
    (
        "compact",
        "Replaces the conversation with a summary; words after it say what matters most",
    ),
    ("context", "Shows how full the model's context is"),
    ("cost", "Shows what the session has spent"),
    (
        "diag",
        "With `plugins`, shows their health and counters in this session",
    ),
];

impl Turn {
    pub(super) async fn run_built_in(
        self: &Arc<Self>,
        name: &str,
        arguments: &str,
    ) -> Result<String> {
        match (name, arguments) {
            ("compact", focus) => self.compact_now(focus).await,
            ("context", "") => self.describe_context().await,
            ("cost", "") => Ok(self.describe_cost()),
            ("diag", "" | "plugins") => Ok(self.describe_plugins()),
            ("model", _) => Ok(format!("The model is {}.", self.model()?.name)),
            ("mode", "") => self.list_modes().await,
            ("mode" | "plan", _) => Ok(format!("The mode is {}.", self.mode_id())),
            ("help", "") => self.help().await,
            _ => Err(
                Error::invalid(format!("`/{name}` does not take `{arguments}`"))
                    .hint("see `/help`"),
            ),
        }
    }

    async fn help(self: &Arc<Self>) -> Result<String> {
        let turn = self.clone();
        let commands = blocking(move || {
            Ok(super::list(
                &turn.setup.scope,
                &turn.setup.guidance,
                turn.session.plugins.commands(),
            ))
        });
        Ok(columns(
            commands
                .await?
                .into_iter()
                .map(|it| (format!("/{}", it.name), it.description)),
        ))
    }

    fn mode_id(&self) -> &str {
        self.setup
            .mode
            .as_ref()
            .map_or(wstack_api::DEFAULT_MODE, |mode| &mode.id)
    }

    async fn list_modes(&self) -> Result<String> {
        let store = self.modes();
        let mark = |id: &str| if id == self.mode_id() { '*' } else { ' ' };
        let modes = blocking(move || store.all()).await?.into_iter();
        Ok(columns(modes.map(|mode| {
            (format!("{} {}", mark(&mode.id), mode.id), mode.description)
        })))
    }

    async fn compact_now(self: &Arc<Self>, focus: &str) -> Result<String> {
        let mut request = self.frozen_request()?;
        self.ask_for_window(&request.model).await?;
        let mut crowding = self.crowding(&request);
        crowding.urgency = Urgency::Requested {
            focus: focus.into(),
        };
        let compacted = if crowding.messages.len() < 2 {
            None
        } else {
            self.compact(crowding, &mut request).await?
        };
        Ok(compacted.map_or_else(
            || "This session has nothing to compact; `--continue` chooses the last one.".into(),
            |it| {
                it.summary
                    .unwrap_or_else(|| "Old tool output is left out from now on.".into())
            },
        ))
    }

    async fn describe_context(&self) -> Result<String> {
        let request = self.frozen_request()?;
        self.ask_for_window(&request.model).await?;
        let crowding = self.crowding(&request);
        let (tokens, window) = (crowding.tokens, crowding.window);
        Ok(format!(
            "About {tokens} of {window} tokens ({}%): {} in the prompt and tools, the rest in {} messages.",
            tokens * 100 / window.max(1),
            crowding.preamble(),
            crowding.messages.len()
        ))
    }

    fn describe_cost(&self) -> String {
        let spend = self.spend();
        let total = ("total".to_owned(), Spend::total(spend.values()));
        columns(spend.into_iter().chain([total]).map(|(model, spend)| {
            let (input, output) = (spend.usage.context_tokens(), spend.usage.output_tokens);
            (
                model,
                format!("{} · {input} tokens in, {output} out", spend.cost_text()),
            )
        }))
    }

    fn describe_plugins(&self) -> String {
        columns(self.session.plugins.all().iter().map(|plugin| {
            let health = plugin.health().report(plugin.name());
            let counters = health.counters.iter().filter(|(_, count)| **count > 0);
            let counters: String = counters
                .map(|(name, count)| format!(" · {name} {count}"))
                .collect();
            (health.name, health.message + &counters)
        }))
    }
}

fn columns(rows: impl Iterator<Item = (String, String)>) -> String {
    let rows: Vec<_> = rows.collect();
    let width = rows
        .iter()
        .map(|(name, _)| name.chars().count())
        .max()
        .unwrap_or_default();
    rows.iter()
        .map(|(name, text)| format!("{name:width$}  {text}"))
        .collect::<Vec<_>>()
        .join("\n")
}
