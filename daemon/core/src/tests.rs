//! The plugin API's contract, seen from a plugin that uses all of it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Notify;
use wstack_api::hooks::*;
use wstack_api::protocol::{Outcome, SessionHeader, TurnReport};
use wstack_api::*;

use crate::agent_loop::AgentLoop;
use crate::permission::{Mode, RulePolicy};
use crate::*;

#[derive(Default)]
struct Log {
    points: Mutex<Vec<&'static str>>,
    streamed: Mutex<String>,
    turn_ended: Notify,
}

struct Probe {
    /// What to do beside logging, such as `panic at BeforeTool`.
    mischief: String,
    log: Arc<Log>,
}

#[derive(Deserialize, JsonSchema)]
struct Options {
    mischief: String,
}

impl Probe {
    async fn visit(&self, point: &'static str) -> Result<()> {
        lock(&self.log.points).push(point);
        match self.mischief.split_once(" at ") {
            Some(("panic", at)) if at == point => panic!("on purpose"),
            Some(("hang", at)) if at == point => std::future::pending().await,
            _ => Ok(()),
        }
    }
}

macro_rules! probe {
    (logs $($logged:ident)*; acts $($acting:ident)*) => {
        $(impl Hook<$logged> for Probe {
            async fn on(&self, _: &$logged, _: &Context) -> Result<<$logged as Point>::Verdict> {
                self.visit($logged::NAME).await.map(|()| Default::default())
            }
        })*

        impl Plugin for Probe {
            const NAME: &str = "probe";
            type Config = Options;

            fn start(Options { mischief }: Options, host: &Host) -> Result<Self> {
                assert_ne!(mischief, "panic at start");
                Ok(Self { mischief, log: host.project_shared() })
            }

            fn register(plugin: &mut Registry<Self>) {
                plugin$(.hook::<$logged>())*$(.hook::<$acting>())*.wrap_provider().tool::<Save>();
            }

            fn hook_time_limit(&self) -> Duration {
                Duration::from_millis(if self.mischief.starts_with("hang") { 50 } else { 60_000 })
            }
        }
    };
}

probe! {
    logs SessionStart SystemPrompt UserPrompt BeforeRun AgentStart BeforeIteration BeforeModel
        OnRetry Price AfterModel TokenUsage AfterIteration Checkpoint AgentComplete Metrics
        AfterRun;
    acts OnError BeforeTool AfterTool Stop StreamEvent OnEvent
}

impl Hook<OnError> for Probe {
    async fn on(&self, _: &OnError, _: &Context) -> Result<Recovery> {
        self.visit(OnError::NAME)
            .await
            .map(|()| Recovery::SwitchModel("script/backup".into()))
    }
}

impl Hook<BeforeTool> for Probe {
    async fn on(&self, call: &BeforeTool, _: &Context) -> Result<Verdict<Value>> {
        self.visit(BeforeTool::NAME).await?;
        Ok(match self.mischief.strip_prefix("rewrite to ") {
            Some(input) => Verdict::Change(input.parse().unwrap(), None),
            None if self.mischief == "end the turn" => {
                Verdict::EndTurn(format!("no {}", call.tool))
            }
            None => Verdict::Continue,
        })
    }
}

impl Hook<AfterTool> for Probe {
    async fn on(&self, call: &AfterTool, cx: &Context) -> Result<Verdict<String>> {
        self.visit(AfterTool::NAME).await?;
        Ok(match self.mischief.as_str() {
            "format" => {
                for path in call.effects.written_paths() {
                    std::fs::write(path.absolute(), "formatted").unwrap();
                }
                Verdict::Note("Formatted.".into())
            }
            "ask" => Verdict::Change(cx.ask_model("Summarise.", &call.output).await?.text(), None),
            _ => Verdict::Continue,
        })
    }
}

impl Hook<Stop> for Probe {
    async fn on(&self, _: &Stop, _: &Context) -> Result<StopVerdict> {
        self.visit(Stop::NAME).await?;
        Ok(if self.mischief == "nag" {
            StopVerdict::KeepWorking("Again.".into())
        } else {
            StopVerdict::Finish
        })
    }
}

impl Hook<StreamEvent> for Probe {
    async fn on(&self, delta: &StreamEvent, _: &Context) -> Result<()> {
        *lock(&self.log.streamed) += &delta.text;
        Ok(())
    }
}

impl Hook<OnEvent> for Probe {
    async fn on(&self, seen: &OnEvent, _: &Context) -> Result<()> {
        if let EventKind::TurnCompleted(_) = seen.event.kind {
            self.log.turn_ended.notify_one();
        }
        Ok(())
    }
}

impl WrapProvider for Probe {
    async fn wrap(
        &self,
        request: &Request,
        stream: Stream<'_>,
        next: &dyn Provider,
        _: &Context,
    ) -> Result<Reply> {
        self.visit("ProviderWrapper").await?;
        next.complete(request, stream).await
    }
}

/// Writes a file, if the session knows it as it is.
#[derive(Deserialize, JsonSchema)]
struct Save {
    path: String,
}

impl Tool<Save> for Probe {
    const NAME: &str = "save";
    const ACCESS: Access = Access::CONFIRM;

    async fn prepare(&self, Save { path }: Save, cx: &Context) -> Result<Plan<'_>> {
        self.visit("prepare").await?;
        let file = cx.load(path).await?;
        let said = if cx.last_seen(&file.path) == file.digest() {
            "Saved."
        } else {
            "Stale."
        };
        Ok(Plan::write(file, "saved").say(said))
    }
}

/// Plays back `save` for a call, `fail` for an error, and any other word as text.
struct Script(Mutex<VecDeque<&'static str>>);

impl Provider for Script {
    fn complete<'a>(
        &'a self,
        request: &'a Request,
        stream: Stream<'a>,
    ) -> BoxFuture<'a, Result<Reply>> {
        let block = match lock(&self.0).pop_front().expect("the script has run out") {
            "fail" => Err(Error::failed("no such model")),
            "save" => Ok(Block::ToolCall(ToolCall::new(
                "",
                "save",
                json!({ "path": "file" }),
            ))),
            text => {
                stream(Delta::Text(text));
                Ok(Block::Text { text: text.into() })
            }
        };
        Box::pin(async { block.map(|block| Reply::new(request, vec![block])) })
    }
}

struct Trial {
    report: TurnReport,
    results: Vec<String>,
    log: Arc<Log>,
    health: String,
    wrote: bool,
    models: Vec<String>,
}

/// A session with the probe in it, and the setup for a turn.
struct Bench {
    root: tempfile::TempDir,
    project: Arc<ProjectScope>,
    session: Arc<Session>,
    setup: TurnSetup,
}

impl Bench {
    async fn new(mischief: &str, script: &[&'static str]) -> Result<Self> {
        let root = tempfile::tempdir().unwrap();
        let project = ProjectScope::new(root.path().into(), Store::in_memory(), Arc::default());
        let project = Arc::new(project);
        let resources = Resources::new(project.clone());
        let session = Session::create("s".into(), SessionHeader::default(), resources).await?;
        let probe = Selected {
            definition: PluginDefinition::of::<Probe>(),
            options: json!({ "mischief": mischief }),
        };
        session.use_plugins(&[probe], |_| false)?;

        let scope = ScopeSettings {
            workspace: Workspace::new(root.path(), root.path(), None),
            env: Environment::default(),
            secrets: Vec::new(),
            umask: None,
            trusted: false,
            rights: LiveRights::new(ScopeRights::of(Arc::new(RulePolicy {
                mode: Mode::Yolo,
                ..RulePolicy::default()
            }))),
        };
        let provider = Arc::new(Script(Mutex::new(script.to_vec().into())));
        let setup = TurnSetup {
            call: CallSetup {
                scope,
                model: Some(Model::new("script/main", provider, Profile::Full)),
                limits: Config::default(),
                audience: Audience::default(),
                parts: Parts::default(),
                attachments: Attachments::default(),
            },
            author: Author::Person,
            guidance: Guidance::default(),
            inbound: None,
            warnings: Vec::new(),
        };
        Ok(Self {
            root,
            project,
            session,
            setup,
        })
    }

    async fn run(&self, driver: &dyn TurnDriver) -> Result<Trial> {
        let session = &self.session;
        let accepted = session.accept("go", None, self.setup.clone()).await?;
        let turn = session.run_turn_with(
            driver,
            &accepted.turn_id,
            self.setup.clone(),
            Control::default(),
        );
        let report = turn.await.unwrap();

        let messages = session.recorder.messages();
        let results = messages.iter().filter_map(|message| match &**message {
            Message::ToolResult { content, .. } => Some(content.clone()),
            _ => None,
        });
        Ok(Trial {
            report,
            results: results.collect(),
            log: Host::new("probe", &Store::in_memory(), &self.project).project_shared(),
            health: self.project.health("probe").report("probe").message,
            wrote: self.root.path().join("file").exists(),
            models: session.summary().spend.into_keys().collect(),
        })
    }
}

/// Runs one turn of the agent's own loop.
async fn trial(mischief: &str, script: &[&'static str]) -> Result<Trial> {
    Bench::new(mischief, script).await?.run(&AgentLoop).await
}

#[tokio::test]
async fn the_points_fire_in_order() {
    let trial = trial("", &["fail", "save", "Done."]).await.unwrap();

    let expected = "UserPrompt BeforeRun AgentStart SystemPrompt SessionStart \
        BeforeIteration BeforeModel ProviderWrapper OnError OnRetry \
        ProviderWrapper Price AfterModel TokenUsage \
        prepare BeforeTool AfterTool AfterIteration Checkpoint \
        BeforeIteration BeforeModel ProviderWrapper Price AfterModel TokenUsage \
        AfterIteration Checkpoint \
        Stop AgentComplete Metrics AfterRun";
    assert_eq!(lock(&trial.log.points).join(" "), expected);
    assert_eq!(trial.models, ["script/backup", "script/main"]);
    trial.log.turn_ended.notified().await;
    assert_eq!(*lock(&trial.log.streamed), "Done.");
}

#[test]
fn every_other_spelling_of_a_point_is_known() {
    let spellings = "beforeLLMCall afterLLMCall beforeToolCall afterToolCall onAgentStart \
        onAgentComplete onSubtaskCreate onSubtaskComplete onCheckpoint onError onRetry \
        beforeVerification afterVerification onTokenUsage onMetricsEmit beforeRun afterRun \
        onHandoff onStreamEvent";
    let points: std::collections::HashSet<_> = spellings
        .split(' ')
        .filter_map(PointName::find)
        .map(|point| point.name)
        .collect();

    assert_eq!(points.len(), 19);
    assert_eq!(
        PointName::find("PreToolUse"),
        PointName::find("beforeToolCall")
    );
}

#[tokio::test]
async fn a_guard_that_fails_blocks_and_an_observer_only_turns_unhealthy() {
    for (mischief, problem) in [
        ("panic at BeforeTool", "on purpose"),
        ("hang at BeforeTool", "no answer within 50 ms"),
    ] {
        let guard = trial(mischief, &["save", "Done."]).await.unwrap();
        assert!(
            !guard.wrote && guard.results[0].contains("the guard probe failed"),
            "{:?}",
            guard.results
        );
        assert!(guard.health.contains(problem), "{}", guard.health);
    }
    let observer = trial("panic at AfterTool", &["save", "Done."])
        .await
        .unwrap();
    assert_eq!(
        (observer.report.outcome, observer.results),
        (Outcome::Completed, vec!["Saved.".into()])
    );
    assert_eq!(observer.health, "AfterTool: internal error: on purpose");

    let unstarted = trial("panic at start", &[]).await.err().unwrap();
    assert!(
        unstarted
            .message
            .starts_with("the guard probe did not start")
    );
}

#[tokio::test]
async fn a_panic_ends_only_its_call_or_its_turn() {
    let in_tool = trial("panic at prepare", &["save", "Done."]).await.unwrap();
    assert_eq!(
        (in_tool.report.outcome, in_tool.wrote),
        (Outcome::Completed, false)
    );

    assert_eq!(
        trial("panic at ProviderWrapper", &[])
            .await
            .unwrap()
            .report
            .outcome,
        Outcome::Failed
    );
}

#[tokio::test]
async fn rewritten_input_is_validated_and_judged_again() {
    for (input, result) in [
        (r#"{"path":7}"#, "invalid input"),
        (r#"{"path":"../away"}"#, "outside the project"),
        (r#"{"path":"b"}"#, "Saved."),
    ] {
        let trial = trial(&format!("rewrite to {input}"), &["save", "Done."])
            .await
            .unwrap();
        assert!(
            !trial.wrote && trial.results[0].contains(result),
            "{:?}",
            trial.results
        );
    }
}

#[tokio::test]
async fn a_hook_can_end_a_turn_or_prolong_it_only_so_often() {
    let ended = trial("end the turn", &["save"]).await.unwrap();
    assert_eq!(
        (ended.report.outcome, ended.wrote),
        (Outcome::Stopped, false)
    );

    let nagged = trial("nag", &["Done."; 9]).await.unwrap();
    assert_eq!(
        (nagged.report.outcome, nagged.report.spend.calls),
        (Outcome::Stopped, 9)
    );
}

#[tokio::test]
async fn a_rewrite_by_an_after_hook_is_not_a_stale_read() {
    let trial = trial("format", &["save", "save", "Done."]).await.unwrap();

    assert_eq!(trial.results, ["Saved.\n\n[probe] Formatted."; 2]);
}

#[tokio::test]
async fn a_plugins_own_model_call_is_paid_for_and_stays_out_of_the_conversation() {
    let trial = trial("ask", &["save", "A summary.", "Done."])
        .await
        .unwrap();

    assert_eq!(
        (trial.results, trial.report.spend.calls),
        (vec!["A summary.".into()], 3)
    );
}

/// A driver that asks no model. It saves a file, and answers with what the tool said.
struct Saver;

impl TurnDriver for Saver {
    fn drive<'a>(&'a self, turn: &'a Turn) -> BoxFuture<'a, Result<Ending>> {
        Box::pin(async move {
            let cx = turn.context();
            assert_eq!(*cx.messages()[0], Message::user("go"));
            loop {
                turn.deliver_input().await?;
                let said = cx.call_tool("save", json!({ "path": "file" })).await?;
                turn.set_answer(said).await;
                if turn.may_finish().await? {
                    return Ok(Ending::Answered);
                }
            }
        })
    }
}

/// A driver that only waits to be stopped.
struct Dawdler;

impl TurnDriver for Dawdler {
    fn drive<'a>(&'a self, turn: &'a Turn) -> BoxFuture<'a, Result<Ending>> {
        Box::pin(async move {
            turn.context().cancellation().cancelled().await;
            Err(Error::failed("given up"))
        })
    }
}

/// An observer that lists the stages that it hears of.
#[derive(Default)]
struct Stages(Mutex<Vec<&'static str>>);

impl Stages {
    fn note<T: Send + 'static>(&self, stage: &'static str, answer: T) -> BoxFuture<'static, T> {
        lock(&self.0).push(stage);
        Box::pin(std::future::ready(answer))
    }
}

impl CallObserver for Stages {
    fn planned(&self, _: ObservedCall<'_>) {
        lock(&self.0).push("planned");
    }

    fn approved<'a>(&'a self, _: ObservedCall<'a>) -> BoxFuture<'a, Result<()>> {
        self.note("approved", Ok(()))
    }

    fn starting<'a>(&'a self, _: ObservedCall<'a>) -> BoxFuture<'a, Result<()>> {
        self.note("starting", Ok(()))
    }

    fn applied<'a>(&'a self, _: ObservedCall<'a>) -> BoxFuture<'a, Option<String>> {
        self.note("applied", None)
    }

    fn reviewed<'a>(&'a self, _: ObservedCall<'a>) -> BoxFuture<'a, ()> {
        self.note("reviewed", ())
    }

    fn turn_ended<'a>(&'a self, _: &'a str, _: &'a Context) -> BoxFuture<'a, ()> {
        self.note("turn_ended", ())
    }
}

#[tokio::test]
async fn another_driver_gets_the_same_hooks_observers_and_report() {
    let mut bench = Bench::new("", &[]).await.unwrap();
    let stages = Arc::new(Stages::default());
    bench.setup.call.attachments.observers.push(stages.clone());

    let trial = bench.run(&Saver).await.unwrap();

    assert_eq!(trial.report.outcome, Outcome::Completed);
    assert_eq!(trial.report.answer, "Saved.");
    assert!(trial.wrote && trial.models.is_empty());
    assert_eq!(
        lock(&trial.log.points).join(" "),
        "UserPrompt BeforeRun AgentStart prepare BeforeTool AfterTool \
         Stop AgentComplete Metrics AfterRun"
    );
    assert_eq!(
        lock(&stages.0).join(" "),
        "planned approved starting applied reviewed turn_ended"
    );
    assert!(bench.session.open_turns().is_empty());
}

#[tokio::test]
async fn another_driver_is_held_to_the_time_limit() {
    let mut bench = Bench::new("", &[]).await.unwrap();
    bench.setup.call.limits.timeout = Some(Duration::from_millis(20));

    let report = bench.run(&Dawdler).await.unwrap().report;

    assert_eq!(report.outcome, Outcome::Stopped);
    assert_eq!(
        report.error.unwrap().message,
        "the turn reached its time limit of 20ms"
    );
    assert!(bench.session.open_turns().is_empty());
}

#[tokio::test]
async fn a_turns_parts_do_not_keep_its_session_in_memory() {
    let bench = Bench::new("", &["save", "Done."]).await.unwrap();
    let trial = bench.run(&AgentLoop).await.unwrap();
    // The task that feeds the probe its events holds a context until it has seen the turn end.
    trial.log.turn_ended.notified().await;

    assert_eq!(Arc::strong_count(&bench.session), 1);
}
