use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use smart_default::SmartDefault;
use wstack_api::hooks::{AfterTool, Checkup};
use wstack_api::{
    Context, Counter, Error, Hook, Host, Plugin, ProjectPath, Registry, Result, Snapshot, Verdict,
    blocking,
};
use wstack_toolchain::{Formatter, Toolchain, check_up};

use super::saved::{self, Formatted};
use crate::outcome::{self, Outcomes};

pub struct FormatOnSave {
    config: Config,
    outcomes: Outcomes,
    by_organizer: Arc<Formatted>,
    formatted: Counter,
    covered: Counter,
}

/// Runs the project's formatter on each saved file: biome, prettier, ruff, rustfmt or gofmt.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// How long the formatter may run.
    #[default(5_000)]
    timeout_ms: u64,
    /// Skip a file that import-organizer has formatted and that has not changed since.
    #[default(true)]
    skip_when_covered_by: bool,
    /// How long ago import-organizer may have formatted a file that is skipped.
    #[default(30_000)]
    skip_ttl_ms: u64,
}

impl Plugin for FormatOnSave {
    const NAME: &str = "format-on-save";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        Ok(Self {
            config,
            outcomes: Outcomes::new(Self::NAME, host),
            by_organizer: host.project_shared(),
            formatted: host.counter("formatted"),
            covered: host.counter("covered"),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .hook::<AfterTool>()
            .hook::<Checkup>()
            .status_tool("format_on_save_status");
    }

    fn hook_time_limit(&self) -> Duration {
        outcome::hook_limit(self.config.timeout_ms)
    }
}

impl Hook<AfterTool> for FormatOnSave {
    async fn on(&self, call: &AfterTool, cx: &Context) -> Result<Verdict<String>> {
        let mut notes = Vec::new();
        for path in saved::paths(call) {
            if let Some(package) = Formatter::package_for(path, &cx.workspace().root) {
                let timeout = Duration::from_millis(self.config.timeout_ms);
                let tools = Toolchain::new(cx, package, timeout);
                notes.extend(self.outcomes.note(
                    cx,
                    tools.package.language,
                    self.format(path, &tools, cx).await,
                ));
            }
        }
        Ok(outcome::verdict(notes))
    }
}

impl Hook<Checkup> for FormatOnSave {
    async fn on(&self, _: &Checkup, cx: &Context) -> Result<Vec<Result<String>>> {
        Ok(check_up(cx, |tools| {
            let formatter = Formatter::of(&tools.package);
            Some(formatter.and_then(|formatter| tools.program_of(&formatter.to_string())))
        }))
    }
}

impl FormatOnSave {
    async fn format(
        &self,
        path: &ProjectPath,
        tools: &Toolchain<'_>,
        cx: &Context,
    ) -> Result<Option<String>> {
        let Some(before) = saved::text(path, cx).await? else {
            return Ok(None);
        };
        let recently = Duration::from_millis(self.config.skip_ttl_ms);
        if self.config.skip_when_covered_by && self.by_organizer.take(path, &before, recently) {
            self.covered.increment();
            return Ok(None);
        }
        let formatter = Formatter::of(&tools.package)?;
        let after = formatter
            .format_text(tools, path.absolute(), &before)
            .await?;
        if after == before {
            return Ok(None);
        }
        let file = path.clone();
        blocking(move || replace(&file, &before, &after)).await?;
        self.formatted.increment();
        Ok(Some(format!(
            "{formatter} reformatted {path}, so its text differs from what you sent."
        )))
    }
}

fn replace(path: &ProjectPath, before: &str, after: &str) -> Result<()> {
    if Snapshot::take(path.clone())?.bytes.as_deref() != Some(before.as_bytes()) {
        return Err(
            Error::conflict(format!("`{path}` changed while it was being formatted"))
                .hint("read it again"),
        );
    }
    wstack_api::replace_file(path.absolute(), after.as_bytes(), 0o666)
        .map_err(|cause| Error::io(format!("write `{path}`"), cause))
}
