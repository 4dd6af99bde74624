use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use smart_default::SmartDefault;
use wstack_api::hooks::{
    AfterIteration, AfterRun, AfterTool, AgentStart, BeforeTool, Checkup, Stop, StopVerdict,
};
use wstack_api::{
    Context, Counter, Effects, Hook, Host, Plugin, ProjectPath, Registry, Result, Verdict, lock,
};
use wstack_toolchain::{
    Diagnostic, Language, Package, Severity, Task, Toolchain, TypeChecker, check_up, introduced,
};

use crate::outcome::{self, Outcomes};

/// How often `block` sends the model back before it ends the turn.
const MAX_RETURNS: u32 = 3;

pub struct TypeGate {
    config: Config,
    outcomes: Outcomes,
    state: Mutex<State>,
    runs: Counter,
    reported: Counter,
}

/// Lasts for one turn, so that what a person breaks between turns is not put down to the model.
#[derive(Default)]
struct State {
    in_turn: bool,
    /// The errors before the first edit; `None` if that check failed.
    baselines: BTreeMap<Package, Option<Vec<Diagnostic>>>,
    edited: BTreeSet<Package>,
    broken: BTreeSet<Package>,
}

/// Type-checks the project once after each step that edits it, and reports the errors that are new.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// The checker to run. It may print what tsc prints, Cargo's or pyright's JSON, or
    /// `file:line:column: message`. Empty picks tsc, mypy, pyright, `cargo check` or `go vet` from
    /// the nearest manifest.
    command: String,
    /// TypeScript's config, looked for from the edited file upwards.
    #[default("tsconfig.json")]
    ts_config_path: String,
    /// How long the checker may run.
    #[default(60_000)]
    timeout_ms: u64,
    /// `warn` tells the model. `block` sends it back to work while new errors remain, and after
    /// three times ends the turn as stopped short. The edits stay.
    fail_severity: Mode,
    /// The most errors to show.
    #[default(5)]
    max_errors: usize,
    /// The endings of the files whose change starts a check.
    #[default([".ts", ".tsx", ".mts", ".cts", ".js", ".jsx", ".mjs", ".cjs", ".py", ".pyi", ".rs", ".go"].map(String::from).into())]
    run_on_change: Vec<String>,
}

#[derive(Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Mode {
    #[default]
    Warn,
    Block,
}

impl Plugin for TypeGate {
    const NAME: &str = "type-gate";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        let (runs, reported) = (host.counter("runs"), host.counter("reported"));
        Ok(Self {
            config,
            outcomes: Outcomes::new(Self::NAME, host),
            state: Mutex::default(),
            runs,
            reported,
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .hook::<AgentStart>()
            .hook::<BeforeTool>()
            .hook::<AfterTool>()
            .hook::<Checkup>()
            .hook::<AfterIteration>();
        plugin
            .hook::<Stop>()
            .hook::<AfterRun>()
            .status_tool("type_gate_status");
    }

    fn hook_time_limit(&self) -> Duration {
        outcome::hook_limit(self.config.timeout_ms)
    }
}

impl Hook<AgentStart> for TypeGate {
    async fn on(&self, _: &AgentStart, _: &Context) -> Result<()> {
        *lock(&self.state) = State {
            in_turn: true,
            ..State::default()
        };
        Ok(())
    }
}

impl Hook<BeforeTool> for TypeGate {
    async fn on(&self, call: &BeforeTool, cx: &Context) -> Result<Verdict<Value>> {
        for package in self.packages(&call.effects, cx) {
            if !lock(&self.state).baselines.contains_key(&package) {
                let baseline = self.errors(&package, cx).await.ok();
                lock(&self.state).baselines.insert(package, baseline);
            }
        }
        Ok(Verdict::Continue)
    }
}

impl Hook<AfterTool> for TypeGate {
    async fn on(&self, call: &AfterTool, cx: &Context) -> Result<Verdict<String>> {
        // A command that fails may still have changed its files.
        if !call.is_error || call.effects.scripts().next().is_some() {
            lock(&self.state)
                .edited
                .extend(self.packages(&call.effects, cx));
        }
        if lock(&self.state).in_turn {
            return Ok(Verdict::Continue);
        }
        // Outside a turn, as in `wstack tool call`, there is no end of a step to wait for.
        let notes = self.check_edited(cx).await;
        let broken = std::mem::take(&mut *lock(&self.state)).broken;
        Ok(
            match self.config.fail_severity == Mode::Block && !broken.is_empty() {
                true => Verdict::Block(notes.join("\n")),
                false => outcome::verdict(notes),
            },
        )
    }
}

impl Hook<AfterIteration> for TypeGate {
    async fn on(&self, _: &AfterIteration, cx: &Context) -> Result<Verdict> {
        Ok(outcome::verdict(self.check_edited(cx).await))
    }
}

impl Hook<Stop> for TypeGate {
    async fn on(&self, stop: &Stop, cx: &Context) -> Result<StopVerdict> {
        if self.config.fail_severity == Mode::Warn {
            return Ok(StopVerdict::Finish);
        }
        // Checked again, since a command may have put things right unseen.
        let broken = lock(&self.state).broken.clone();
        lock(&self.state).edited.extend(broken);
        let report = self.check_edited(cx).await.join("\n");
        Ok(match lock(&self.state).broken.is_empty() {
            true => StopVerdict::Finish,
            false if stop.times_prolonged < MAX_RETURNS => {
                StopVerdict::KeepWorking(format!("{report}\nFix these before you finish."))
            }
            false => StopVerdict::EndTurn(format!(
                "`failSeverity` is `block`, and errors remain. {report}"
            )),
        })
    }
}

impl Hook<AfterRun> for TypeGate {
    async fn on(&self, _: &AfterRun, _: &Context) -> Result<()> {
        *lock(&self.state) = State::default();
        Ok(())
    }
}

impl Hook<Checkup> for TypeGate {
    async fn on(&self, _: &Checkup, cx: &Context) -> Result<Vec<Result<String>>> {
        let Config {
            command,
            ts_config_path,
            ..
        } = &self.config;
        Ok(check_up(cx, |tools| match command.as_str() {
            "" => {
                tools
                    .package
                    .type_scope(&tools.package.directory, ts_config_path)?;
                let checker = TypeChecker::of(tools, ts_config_path);
                let task = checker.and_then(|checker| checker.check(tools, false));
                Some(task.map(Task::program))
            }
            command => Some(tools.program_of(command)),
        }))
    }
}

impl TypeGate {
    fn packages(&self, effects: &Effects, cx: &Context) -> BTreeSet<Package> {
        let watched = |path: &&ProjectPath| {
            path.is_in_project()
                && self
                    .config
                    .run_on_change
                    .iter()
                    .any(|it| path.relative().ends_with(it))
        };
        let package = |path: &ProjectPath| {
            let (file, language) = (
                path.absolute(),
                Language::of(path.absolute()).unwrap_or(Language::JavaScript),
            );
            let package = Package::around(file, language, &cx.workspace().root);
            let is_unchecked = language == Language::Python
                && !package.declares("mypy")
                && !package.declares("pyright");
            if is_unchecked && self.config.command.is_empty() {
                return None;
            }
            // Plain JavaScript has no types to break. TypeScript without a config is worth hearing
            // about.
            let is_typescript = file
                .extension()
                .is_some_and(|it| it.to_string_lossy().contains("ts"));
            let expected = is_typescript || !self.config.command.is_empty();
            package
                .type_scope(file, &self.config.ts_config_path)
                .or(expected.then_some(package))
        };
        effects
            .written_paths()
            .filter(watched)
            .filter_map(package)
            .collect()
    }

    async fn errors(&self, package: &Package, cx: &Context) -> Result<Vec<Diagnostic>> {
        let tools = Toolchain::new(
            cx,
            package.clone(),
            Duration::from_millis(self.config.timeout_ms),
        );
        let checker = match self.config.command.as_str() {
            "" => TypeChecker::of(&tools, &self.config.ts_config_path)?,
            command => TypeChecker::Custom { command },
        };
        let found = tools.perform(checker.check(&tools, false)?).await?;
        self.runs.increment();
        Ok(found
            .into_iter()
            .filter(|it| it.severity == Severity::Error)
            .collect())
    }

    async fn check_edited(&self, cx: &Context) -> Vec<String> {
        let (edited, mut notes) = (std::mem::take(&mut lock(&self.state).edited), Vec::new());
        for package in edited {
            let mut own = None;
            let check = async {
                own = self.compare(&package, self.errors(&package, cx).await?, cx);
                Ok(own.clone())
            };
            let report = cx.verify(Self::NAME, check).await;
            // A hook's objection holds a turn back as an error does.
            if report.as_ref().is_ok_and(|report| *report != own) {
                lock(&self.state).broken.insert(package.clone());
            }
            notes.extend(self.outcomes.note(cx, package.language, report));
        }
        notes
    }

    fn compare(&self, package: &Package, errors: Vec<Diagnostic>, cx: &Context) -> Option<String> {
        let mut state = lock(&self.state);
        let Some(Some(baseline)) = state.baselines.get(package) else {
            let heading = "Type errors, which may be older than your edits:";
            return outcome::findings(heading, &errors, self.config.max_errors, cx);
        };
        let new = introduced(baseline, errors);
        self.reported.add(new.len() as u64);
        match new.is_empty() {
            true => state.broken.remove(package),
            false => state.broken.insert(package.clone()),
        };
        outcome::findings(
            "Type errors that were not there before your edits:",
            &new,
            self.config.max_errors,
            cx,
        )
    }
}
