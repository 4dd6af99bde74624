mod report;
mod scripts;

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;
use wstack_api::hooks::{AfterTool, Checkup};
use wstack_api::{
    Access, Context, Counter, Effect, Error, Hook, Host, Output, Plan, Plugin, Process,
    ProjectPath, Registry, Result, Tool, Verdict, blocking,
};
use wstack_toolchain::Ran;

use self::report::{Finding, Level};
use crate::outcome::{self, Outcomes};

const MAX_SHOWN: usize = 200;

pub struct ShellCheck {
    config: Config,
    outcomes: Outcomes,
    findings: Counter,
}

/// Lints shell scripts with the `shellcheck` on the session's PATH.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// The lowest level to report, unless a call gives its own: `error`, `warning`, `info` or
    /// `style`.
    severity: Level,
    /// A finding of this level or above makes the call fail.
    severity_threshold: Level,
    /// Checks to leave out, such as `SC2086` or 2086.
    ignored_codes: Vec<Code>,
    /// Also lint each command that the model runs.
    auto_scan_on_bash: bool,
    /// How long shellcheck may run.
    #[default(60_000)]
    timeout_ms: u64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
enum Code {
    Name(String),
    Number(u32),
}

impl Plugin for ShellCheck {
    const NAME: &str = "shell-check";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        Ok(Self {
            config,
            outcomes: Outcomes::new(<Self as Plugin>::NAME, host),
            findings: host.counter("findings"),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin.hook::<AfterTool>().hook::<Checkup>().tool::<Check>();
    }

    fn hook_time_limit(&self) -> Duration {
        outcome::hook_limit(self.config.timeout_ms)
    }
}

/// Lints shell scripts with ShellCheck: the given files, or those under a directory.
#[derive(Deserialize, JsonSchema)]
struct Check {
    #[serde(default)]
    files: Vec<String>,
    /// Searched if there are no `files`; `.` if left out.
    directory: Option<String>,
    /// A glob for the files in it; `*.{sh,bash}` if left out.
    pattern: Option<String>,
    /// The lowest level to report.
    severity: Option<Level>,
    /// Apply the fixes that ShellCheck suggests, and report what remains.
    #[serde(default)]
    fix: bool,
    /// Also write the findings to this CSV file.
    report: Option<String>,
}

impl Tool<Check> for ShellCheck {
    const NAME: &str = "shellcheck";
    const ACCESS: Access = Access::BOOKKEEPING;

    /// ShellCheck only reads, so it runs here, and guards and the prompt see the fixes as writes.
    async fn prepare(&self, input: Check, cx: &Context) -> Result<Plan<'_>> {
        let level = input.severity.unwrap_or(self.config.severity);
        let mut paths: Vec<_> = input.files.iter().map(|it| cx.resolve(it)).collect();
        if paths.is_empty() {
            let (directory, pattern, cx) = (
                cx.resolve(input.directory.as_deref().unwrap_or(".")),
                input.pattern,
                cx.clone(),
            );
            paths = blocking(move || {
                scripts::under(&directory, pattern.as_deref().unwrap_or("*.{sh,bash}"), &cx)
            })
            .await?;
        }
        let (mut plan, mut found, mut fixed) = (Plan::new(), Vec::new(), Vec::new());
        for path in &paths {
            let file = cx.load(path.absolute()).await?;
            let bytes = file.bytes.clone();
            let mut source = bytes
                .ok_or_else(|| wstack_api::cannot_read(path, std::io::ErrorKind::NotFound.into()))?
                .to_vec();
            plan = plan.and(Effect::Read(path.clone()));
            if input.fix
                && let Some(repaired) = self.repair(path, &source, level, cx).await?
            {
                fixed.push(path.to_string());
                plan = plan.and_write(file, repaired.clone());
                source = repaired;
            }
            found.extend(self.lint(Some(path), &source, level, cx).await?);
        }
        let mut heading = format!(
            "Scripts checked: {}. Findings: {}.",
            paths.len(),
            found.len()
        );
        if !fixed.is_empty() {
            heading += &format!(" Fixed {}.", fixed.join(", "));
        }
        if let Some(name) = input.report {
            plan = plan.and_replace(cx.load(&name).await?, report::csv(&found)?);
            heading += &format!(" Wrote {name}.");
        }
        let failed = found
            .iter()
            .any(|it| it.level >= self.config.severity_threshold);
        let text = outcome::list(&heading, found.iter().map(Finding::to_string), MAX_SHOWN);
        Ok(plan.say(Output::from(text).failed_if(failed)))
    }
}

impl Hook<AfterTool> for ShellCheck {
    async fn on(&self, call: &AfterTool, cx: &Context) -> Result<Verdict<String>> {
        let Some(script) = call
            .effects
            .scripts()
            .next()
            .filter(|_| self.config.auto_scan_on_bash)
        else {
            return Ok(Verdict::Continue);
        };
        Ok(
            match self
                .lint(None, script.text.as_bytes(), self.config.severity, cx)
                .await
            {
                Ok(found) if found.is_empty() => Verdict::Continue,
                Ok(found) => Verdict::Note(outcome::list(
                    "About this command:",
                    found.iter().map(Finding::to_string),
                    5,
                )),
                Err(error) => Verdict::Note(outcome::skipped(&error)),
            },
        )
    }
}

impl Hook<Checkup> for ShellCheck {
    async fn on(&self, _: &Checkup, cx: &Context) -> Result<Vec<Result<String>>> {
        Ok(vec![wstack_toolchain::on_path("shellcheck", cx)])
    }
}

impl ShellCheck {
    async fn lint(
        &self,
        path: Option<&ProjectPath>,
        source: &[u8],
        level: Level,
        cx: &Context,
    ) -> Result<Vec<Finding>> {
        let ran = self.run("json1", path, source, level, cx).await?;
        let found = report::parse(
            &ran.stdout,
            &path.map_or("command".into(), ToString::to_string),
        )
        .ok_or_else(|| ran.failure())?;
        self.findings.add(found.len() as u64);
        Ok(found)
    }

    async fn repair(
        &self,
        path: &ProjectPath,
        source: &[u8],
        level: Level,
        cx: &Context,
    ) -> Result<Option<Vec<u8>>> {
        let ran = self.run("diff", Some(path), source, level, cx).await?;
        if ran.stdout.trim().is_empty() {
            return Ok(None);
        }
        // It ends with an empty line, which would count as context.
        let diff = format!("{}\n", ran.stdout.trim_end_matches('\n'));
        let patch = diffy::Patch::from_bytes(diff.as_bytes());
        let repaired = patch
            .ok()
            .and_then(|patch| diffy::apply_bytes(source, &patch).ok());
        repaired.map(Some).ok_or_else(|| {
            Error::failed(format!("shellcheck's fixes do not apply to `{path}`"))
                .hint("call it without `fix`, and edit the file")
        })
    }

    /// The text goes through standard input, so that a fixed script can be checked before it is
    /// saved.
    async fn run(
        &self,
        format: &str,
        path: Option<&ProjectPath>,
        source: &[u8],
        level: Level,
        cx: &Context,
    ) -> Result<Ran> {
        let mut process = Process::new(
            "shellcheck",
            [format!("--format={format}"), format!("--severity={level}")],
        );
        process
            .args
            .extend(self.config.ignored_codes.iter().map(|code| match code {
                Code::Name(name) => format!("--exclude={name}"),
                Code::Number(number) => format!("--exclude={number}"),
            }));
        let shell = path.map_or(Some("bash"), |it| scripts::shell_of(it, source));
        process.args.extend(
            shell
                .map(|it| format!("--shell={it}"))
                .into_iter()
                .chain(["-".into()]),
        );
        // From there it finds the script's `.shellcheckrc`.
        process.cwd = path.and_then(|it| it.absolute().parent()).map(Into::into);
        (process.stdin, process.timeout) = (
            Some(source.into()),
            Duration::from_millis(self.config.timeout_ms),
        );
        let ran = Ran::of(cx, process).await.and_then(|ran| {
            if ran.status > 1 {
                Err(ran.failure())
            } else {
                Ok(ran)
            }
        });
        self.outcomes.track(cx, "shellcheck", ran)
    }
}
