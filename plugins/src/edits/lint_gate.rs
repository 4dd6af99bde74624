use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use smart_default::SmartDefault;
use wstack_api::hooks::{AfterTool, BeforeTool, Checkup};
use wstack_api::{
    Context, Counter, FileWrite, Hook, Host, Plugin, ProjectPath, Registry, Result, Verdict,
};
use wstack_toolchain::{
    Diagnostic, Language, Linter, Severity, Task, TextLinter, Toolchain, check_up, introduced,
};

use super::saved;
use crate::outcome::{self, Outcomes};

const MAX_SHOWN: usize = 10;

pub struct LintGate {
    config: Config,
    outcomes: Outcomes,
    linted: Counter,
    blocked: Counter,
    fixed: Counter,
}

/// Lints what a file is about to become, and reports, refuses or fixes the problems that the change
/// adds.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// For JavaScript and TypeScript: `biome`, `eslint`, or `auto` for the project's own.
    linter: Choice,
    /// `warn` tells the model. `block` refuses the change, also if the linter could not run. `fix`
    /// applies safe fixes to a `write`, and warns about an `edit`.
    mode: Mode,
    /// The lowest level that counts: `error` or `warning`.
    severity: Level,
    /// How long the linter may run.
    #[default(10_000)]
    timeout_ms: u64,
    /// The only rules that `fix` applies, such as `lint/style/useConst`, `semi` or `F401`, with
    /// `format` for the formatter. Empty is all safe fixes.
    fix_rules: Vec<String>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Choice {
    #[default]
    Auto,
    Biome,
    Eslint,
}

#[derive(Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Mode {
    #[default]
    Warn,
    Block,
    Fix,
}

#[derive(Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Level {
    #[default]
    Error,
    Warning,
}

impl Plugin for LintGate {
    const NAME: &str = "lint-gate";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        Ok(Self {
            config,
            outcomes: Outcomes::new(Self::NAME, host),
            linted: host.counter("linted"),
            blocked: host.counter("blocked"),
            fixed: host.counter("fixed"),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .hook::<BeforeTool>()
            .hook::<AfterTool>()
            .hook::<Checkup>()
            .status_tool("lint_gate_status");
    }

    fn hook_time_limit(&self) -> Duration {
        outcome::hook_limit(self.config.timeout_ms)
    }
}

impl Hook<BeforeTool> for LintGate {
    async fn on(&self, call: &BeforeTool, cx: &Context) -> Result<Verdict<Value>> {
        let mut notes = Vec::new();
        for write in call.effects.writes() {
            let Some(tools) = self
                .tools(&write.path, cx)
                .filter(|it| it.package.language.lints_unsaved_text())
            else {
                continue;
            };
            let fixed = self.fixed_input(call, &write.path, &tools).await;
            if let Ok(Some(input)) = fixed {
                self.fixed.increment();
                let note = format!(
                    "The linter's fixes were applied; read {} before you edit it.",
                    write.path
                );
                return Ok(Verdict::Change(input, Some(note)));
            }
            let heading = format!("this change adds lint problems to {}:", write.path);
            let check = async {
                Ok(outcome::findings(
                    &heading,
                    &self.added_by(write, &tools).await?,
                    MAX_SHOWN,
                    cx,
                ))
            };
            let found = cx.verify(Self::NAME, check).await;
            if let (Err(error), Ok(_)) = (&fixed, &found) {
                notes.push(format!("No fixes were applied: {}", error.message));
            }
            notes.extend(self.outcomes.note(cx, tools.package.language, found));
        }
        // A guard that could not look blocks too.
        if self.config.mode == Mode::Block && !notes.is_empty() {
            self.blocked.increment();
            return Ok(Verdict::Block(format!(
                "{}\nNothing was written. Resolve this and try again.",
                notes.join("\n")
            )));
        }
        Ok(outcome::verdict(notes))
    }
}

impl Hook<AfterTool> for LintGate {
    async fn on(&self, call: &AfterTool, cx: &Context) -> Result<Verdict<String>> {
        let mut notes = Vec::new();
        for path in saved::paths(call) {
            let Some(tools) = self
                .tools(path, cx)
                .filter(|it| !it.package.language.lints_unsaved_text())
            else {
                continue;
            };
            self.linted.increment();
            let heading = format!("{path} has lint problems:");
            let check = async {
                Ok(outcome::findings(
                    &heading,
                    &self.lint(path, "", &tools).await?,
                    MAX_SHOWN,
                    cx,
                ))
            };
            let found = cx.verify(Self::NAME, check).await;
            notes.extend(self.outcomes.note(cx, tools.package.language, found));
        }
        Ok(outcome::verdict(notes))
    }
}

impl Hook<Checkup> for LintGate {
    async fn on(&self, _: &Checkup, cx: &Context) -> Result<Vec<Result<String>>> {
        let linting = |tools: &Toolchain<'_>| self.linter(tools)?.lint_files(tools, &[], false);
        Ok(check_up(cx, |tools| {
            Some(linting(tools).map(Task::program))
        }))
    }
}

impl LintGate {
    fn tools<'a>(&self, path: &ProjectPath, cx: &'a Context) -> Option<Toolchain<'a>> {
        let tools = Toolchain::for_source(cx, path, Duration::from_millis(self.config.timeout_ms))?;
        self.linter(&tools).is_ok().then_some(tools)
    }

    fn linter(&self, tools: &Toolchain<'_>) -> Result<Linter> {
        match (tools.package.language, &self.config.linter) {
            (Language::JavaScript, Choice::Biome) => Ok(Linter::Biome),
            (Language::JavaScript, Choice::Eslint) => Ok(Linter::Eslint),
            _ => Linter::for_edits(&tools.package),
        }
    }

    async fn lint(
        &self,
        path: &ProjectPath,
        source: &str,
        tools: &Toolchain<'_>,
    ) -> Result<Vec<Diagnostic>> {
        let lowest = if self.config.severity == Level::Error {
            Severity::Error
        } else {
            Severity::Warning
        };
        let linter = TextLinter {
            tools,
            linter: self.linter(tools)?,
            file: path.absolute(),
        };
        let found = linter.lint(source).await?;
        Ok(found
            .into_iter()
            .filter(|it| it.severity >= lowest)
            .collect())
    }

    /// Old problems are left out, or a file that has one could never be edited.
    async fn added_by(&self, write: &FileWrite, tools: &Toolchain<'_>) -> Result<Vec<Diagnostic>> {
        let Some(after) = &write.after else {
            return Ok(Vec::new());
        };
        let found = self
            .lint(&write.path, &String::from_utf8_lossy(after), tools)
            .await?;
        self.linted.increment();
        match write.before.as_ref().filter(|_| !found.is_empty()) {
            Some(before) => Ok(introduced(
                &self
                    .lint(&write.path, &String::from_utf8_lossy(before), tools)
                    .await?,
                found,
            )),
            None => Ok(found),
        }
    }

    async fn fixed_input(
        &self,
        call: &BeforeTool,
        path: &ProjectPath,
        tools: &Toolchain<'_>,
    ) -> Result<Option<Value>> {
        let fixable = self.config.mode == Mode::Fix && call.tool == "write";
        let Some(source) = call.input["content"].as_str().filter(|_| fixable) else {
            return Ok(None);
        };
        let mut input = call.input.clone();
        let linter = TextLinter {
            tools,
            linter: self.linter(tools)?,
            file: path.absolute(),
        };
        input["content"] = linter.fix(source, &self.config.fix_rules).await?.into();
        Ok((input != call.input).then_some(input))
    }
}
