use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use smart_default::SmartDefault;
use wstack_api::hooks::{AfterTool, Checkup};
use wstack_api::{Context, Counter, Hook, Host, Plugin, ProjectPath, Registry, Result, Verdict};
use wstack_toolchain::{Organizer, Toolchain, check_up};

use super::saved::{self, Formatted};
use crate::outcome::{self, Outcomes};

pub struct ImportOrganizer {
    config: Config,
    outcomes: Outcomes,
    formatted: Arc<Formatted>,
    organized: Counter,
}

/// Sorts the imports of each saved JavaScript, TypeScript or Python file, and removes unused ones.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// For JavaScript and TypeScript; the file is added to it. `--unsafe` removes unused imports,
    /// and also applies biome's other unsafe fixes, such as `==` to `===`.
    #[default("biome check --write --unsafe")]
    command: String,
    /// Runs instead if the program of `command` is missing, or is biome or ESLint in a project that
    /// does not name it.
    #[default("eslint --fix")]
    fallback_command: String,
    /// How long the command may run.
    #[default(10_000)]
    timeout_ms: u64,
    /// Tell format-on-save when biome has formatted the file too.
    #[default(true)]
    notify_format_on_save: bool,
}

impl Plugin for ImportOrganizer {
    const NAME: &str = "import-organizer";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        let (outcomes, organized) = (Outcomes::new(Self::NAME, host), host.counter("organized"));
        Ok(Self {
            config,
            outcomes,
            formatted: host.project_shared(),
            organized,
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .hook::<AfterTool>()
            .hook::<Checkup>()
            .status_tool("import_organizer_status");
    }

    fn hook_time_limit(&self) -> Duration {
        outcome::hook_limit(self.config.timeout_ms)
    }
}

impl Hook<AfterTool> for ImportOrganizer {
    async fn on(&self, call: &AfterTool, cx: &Context) -> Result<Verdict<String>> {
        let mut notes = Vec::new();
        for path in saved::paths(call) {
            if let Some(tools) =
                Toolchain::for_source(cx, path, Duration::from_millis(self.config.timeout_ms))
            {
                notes.extend(self.outcomes.note(
                    cx,
                    tools.package.language,
                    self.organize(path, &tools, cx).await,
                ));
            }
        }
        Ok(outcome::verdict(notes))
    }
}

impl Hook<Checkup> for ImportOrganizer {
    async fn on(&self, _: &Checkup, cx: &Context) -> Result<Vec<Result<String>>> {
        Ok(check_up(cx, |tools| {
            let chosen =
                Organizer::choose(tools, &self.config.command, &self.config.fallback_command);
            Some(
                chosen
                    .transpose()?
                    .and_then(|organizer| organizer.program()),
            )
        }))
    }
}

impl ImportOrganizer {
    async fn organize(
        &self,
        path: &ProjectPath,
        tools: &Toolchain<'_>,
        cx: &Context,
    ) -> Result<Option<String>> {
        let Config {
            command,
            fallback_command,
            ..
        } = &self.config;
        let Some(before) = saved::text(path, cx).await? else {
            return Ok(None);
        };
        let Some(organizer) = Organizer::choose(tools, command, fallback_command)? else {
            return Ok(None);
        };
        let done = organizer.organize(path.absolute()).await?;
        let after = saved::text(path, cx).await?.unwrap_or_default();
        if done.formatted && self.config.notify_format_on_save {
            self.formatted.record(path, &after);
        }
        let mut notes = Vec::new();
        if after != before {
            self.organized.increment();
            notes.push(format!(
                "{} rewrote {path}. Unused imports may be gone, so add an import together with its first use.",
                done.program
            ));
        }
        notes.extend(outcome::findings(
            &format!("{} could not fix:", done.program),
            &done.remaining,
            10,
            cx,
        ));
        Ok((!notes.is_empty()).then(|| notes.join("\n")))
    }
}
