mod baseline;
mod judgement;
mod reports;

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use smart_default::SmartDefault;
use tokio::sync::Mutex;
use wstack_analysis::extensions;
use wstack_api::hooks::{AfterTool, AgentStart, BeforeTool};
use wstack_api::{
    Context, Counter, Error, Hook, Host, Plan, Plugin, ProjectPath, Registry, Result, Store, Tool,
    Verdict,
};
use wstack_toolchain::{CoverageReport, Language};

use self::baseline::State;
use self::judgement::{Figures, Judgement, Lines, Share};
use self::reports::{Report, USUAL_PATH};
use crate::code::changes::Severity;
use crate::code::scope::{Selection, usual_excluded_folders};
use crate::outcome::{self, Outcomes};
use crate::status::Status;

const BASELINE: &str = "baseline";
const EDITS: &str = "edits";

pub struct CoverageGate {
    config: Config,
    watched: Selection,
    project: Store,
    session: Store,
    /// Loaded on first use.
    state: Mutex<Option<State>>,
    outcomes: Outcomes,
    status: Status,
    checks: Counter,
    drops: Counter,
    stale: Counter,
}

/// Reads the coverage report that your tests write, and tells the model when its edits leave code
/// less tested. It runs no tests.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// The report, from the project's root or the edited file's package: lcov, Cobertura XML,
    /// Istanbul JSON or a Go profile. While this is the default, the newest report under a usual
    /// name such as `lcov.info` is read.
    #[default(USUAL_PATH.into())]
    coverage_path: String,
    /// The percentage that overall coverage must not fall below. A project that is already below it
    /// must not fall further.
    #[default(80.0)]
    threshold: f64,
    /// The percentage points that an edited file, or the whole project, may lose.
    #[default(1.0)]
    delta_threshold: f64,
    /// `warn` tells the model. `block` also makes an error of the call that wrote the report; the
    /// edit stays.
    mode: Severity,
    /// The extensions of the files whose edits are followed.
    #[default(extensions())]
    run_on_change: Vec<String>,
}

impl Plugin for CoverageGate {
    const NAME: &str = "test-coverage-gate";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        for (name, value) in [
            ("threshold", config.threshold),
            ("deltaThreshold", config.delta_threshold),
        ] {
            if !(0.0..=100.0).contains(&value) {
                return Err(Error::config(format!("`{name}` is {value}"))
                    .hint("give a percentage from 0 to 100"));
            }
        }
        Ok(Self {
            watched: Selection::new(&config.run_on_change, &usual_excluded_folders()),
            config,
            project: host.project_store(),
            session: host.session_store(),
            state: Mutex::default(),
            outcomes: Outcomes::new(NAME, host),
            status: Status::of::<Self>(host),
            checks: host.counter("checks"),
            drops: host.counter("drops"),
            stale: host.counter("stale"),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .hook::<AgentStart>()
            .hook::<BeforeTool>()
            .hook::<AfterTool>()
            .tool::<ShowStatus>();
    }
}

const NAME: &str = <CoverageGate as Plugin>::NAME;

impl Hook<AgentStart> for CoverageGate {
    /// The person has had the chance to object to a drop, so it is not held against the next task.
    async fn on(&self, _: &AgentStart, _: &Context) -> Result<()> {
        let mut state = self.state().await?;
        if state.has_dropped {
            *state = State::default();
            self.session.remove(EDITS).await?;
        }
        Ok(())
    }
}

impl Hook<BeforeTool> for CoverageGate {
    async fn on(&self, call: &BeforeTool, cx: &Context) -> Result<Verdict<Value>> {
        for path in call.effects.written_paths().filter(|it| self.watches(it)) {
            // This hook guards, and a failure to take notes must not stop an edit.
            _ = self
                .outcomes
                .track(cx, "edits", self.remember(path, cx).await);
        }
        Ok(Verdict::Continue)
    }
}

impl Hook<AfterTool> for CoverageGate {
    async fn on(&self, call: &AfterTool, cx: &Context) -> Result<Verdict<String>> {
        if call.effects.is_read_only() {
            return Ok(Verdict::Continue);
        }
        let mut state = self.state().await?;
        let report = reports::newest(&self.config.coverage_path, state.edits.keys(), cx);
        let note = match report {
            Some(report) if !state.has_seen(&report) && state.edits.is_empty() => {
                self.adopt(report, &mut state, cx).await?;
                None
            }
            Some(report)
                if !state.has_seen(&report) && report.is_newer_than(state.edits.keys(), cx) =>
            {
                return self.check(report, call, &mut state, cx).await;
            }
            _ if state.is_told
                || call.is_error
                || !call.effects.written_paths().any(|it| self.watches(it)) =>
            {
                None
            }
            report => {
                state.is_told = true;
                self.stale.increment();
                let problem = match report {
                    Some(report) => {
                        format!("`{}` is stale: it is older than this edit", report.path)
                    }
                    None => format!("there is no report at `{}`", self.config.coverage_path),
                };
                Some(format!(
                    "Coverage is not checked yet; {problem}. Run the tests with coverage when you have finished."
                ))
            }
        };
        Ok(outcome::verdict(note.into_iter().collect()))
    }
}

impl CoverageGate {
    fn watches(&self, path: &ProjectPath) -> bool {
        !self.config.run_on_change.is_empty()
            && path.is_in_project()
            && self.watched.admits(path.relative())
    }

    async fn check(
        &self,
        report: Report,
        call: &AfterTool,
        state: &mut State,
        cx: &Context,
    ) -> Result<Verdict<String>> {
        let (mut judgement, mut own) = (Judgement::default(), None);
        state.is_told = false;
        let check = async {
            let coverage = self.read(report, state, cx).await?;
            judgement = self.judge(&coverage, call.is_error, state, cx).await?;
            own = judgement.failure();
            Ok(own.clone())
        };
        let verified = cx.verify(NAME, check).await;
        let failure = match self.outcomes.track(cx, "report", verified) {
            Ok(failure) => failure,
            Err(error) => return Ok(Verdict::Note(outcome::skipped(&error))),
        };
        let is_certain = failure != own || failure.is_some() && judgement.doubt.is_none();
        let notes = Vec::from_iter(failure.into_iter().chain(judgement.remarks));
        Ok(match self.config.mode {
            // A block takes the place of the call's output, which is mostly that of the tests.
            Severity::Block if is_certain => Verdict::Block(format!(
                "{}\nThe change has already been made. Add tests, or tell the user.\n\n{}",
                notes.join("\n"),
                call.output
            )),
            _ => outcome::verdict(notes),
        })
    }

    async fn judge(
        &self,
        coverage: &CoverageReport,
        run_failed: bool,
        state: &mut State,
        cx: &Context,
    ) -> Result<Judgement> {
        // Edits in another language wait for a report of their own.
        let language = |path: &String| Language::of(path.as_ref());
        let languages = BTreeSet::from_iter(coverage.0.keys().map(language));
        let mut changed = BTreeMap::new();
        for (path, before) in state
            .edits
            .iter()
            .filter(|(path, _)| languages.contains(&language(path)))
        {
            let now = Lines::of(
                &cx.load(cx.workspace().root.join(path))
                    .await?
                    .bytes
                    .unwrap_or_default(),
            );
            if now != *before {
                changed.insert(path.clone(), now.changed_since(before));
            }
        }
        let judgement = Judgement::of(
            coverage,
            &state.baseline,
            &changed,
            run_failed,
            &self.config,
            cx,
        );
        self.checks.increment();
        state.has_dropped = judgement.failure().is_some();
        if state.has_dropped {
            self.drops.increment();
        } else {
            self.accept(coverage, cx).await?;
            state
                .edits
                .retain(|path, _| !languages.contains(&language(path)));
            state.baseline.extend(
                coverage
                    .0
                    .iter()
                    .map(|(path, it)| (path.clone(), Share::of(it))),
            );
            self.session.put(EDITS, &state.edits).await?;
        }
        Ok(judgement)
    }
}

/// Shows the coverage baseline, the report in use, the edits that wait for a new report, and the
/// options and counters of the test-coverage-gate plugin.
#[derive(Deserialize, JsonSchema)]
struct ShowStatus {}

impl Tool<ShowStatus> for CoverageGate {
    const NAME: &str = "coverage_gate_status";

    async fn prepare(&self, _: ShowStatus, cx: &Context) -> Result<Plan<'_>> {
        let baseline: Figures = self.project.get(BASELINE).await?.unwrap_or_default();
        let state = self.state().await?;
        let report = reports::newest(&self.config.coverage_path, state.edits.keys(), cx);
        let percent = baseline
            .values()
            .copied()
            .sum::<Share>()
            .percent()
            .map(|it| (it * 10.0).round() / 10.0);
        let figures = json!({
            "report": report.map(|it| json!({ "path": it.path.to_string(), "isStale": !it.is_newer_than(state.edits.keys(), cx) })),
            "baseline": { "files": baseline.len(), "percent": percent },
            "pendingEdits": Vec::from_iter(state.edits.keys()),
        });
        self.status.show(&self.config, figures)
    }
}
