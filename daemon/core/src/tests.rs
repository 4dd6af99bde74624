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

use crate::permission::{Mode, RulePolicy};
use crate::{
    Attachments, Audience, Author, CallSetup, Config, Control, Guidance, Model, Parts, Resources,
    ScopeSettings, Selected, Session, TurnSetup,
};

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
    logs SessionStart SystemPrompt UserPrompt BeforeRun AgentStart BeforeIteration BeforeModel OnRetry Price AfterModel
        TokenUsage AfterIteration Checkpoint AgentComplete Metrics AfterRun;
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
                call.effects
                    .written_paths()
                    .for_each(|path| std::fs::write(path.absolute(), "formatted").unwrap());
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

async fn trial(mischief: &str, script: &[&'static str]) -> Result<Trial> {
    let root = tempfile::tempdir().unwrap();
    let project = Arc::new(ProjectScope::new(
        root.path().into(),
        Store::in_memory(),
        Arc::default(),
    ));
    let session = Session::create(
        "s".into(),
        SessionHeader::default(),
        Resources::new(project.clone()),
    )
    .await?;
    let probe = Selected {
        definition: PluginDefinition::of::<Probe>(),
        options: json!({ "mischief": mischief }),
    };
    session.use_plugins(&[probe], |_| false)?;
    let policy = Arc::new(RulePolicy {
        mode: Mode::Yolo,
        ..RulePolicy::default()
    });
    let provider = Arc::new(Script(Mutex::new(script.to_vec().into())));
    let setup = TurnSetup {
        call: CallSetup {
            scope: ScopeSettings {
                workspace: Workspace::new(root.path(), root.path(), None),
                env: Environment::default(),
                secrets: Vec::new(),
                umask: None,
                policy,
                trusted: false,
                mode: None,
                sandbox: None,
            },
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

    let turn = session.accept("go", None, setup.clone()).await?;
    let report = session
        .run_turn(&turn.turn_id, setup, Control::default())
        .await
        .unwrap();

    let messages = session.recorder.read(|state| state.messages.clone());
    let results = messages.iter().filter_map(|message| match &**message {
        Message::ToolResult { content, .. } => Some(content.clone()),
        _ => None,
    });
    Ok(Trial {
        report,
        results: results.collect(),
        log: Host::new("probe", &Store::in_memory(), &project).project_shared(),
        health: project.health("probe").report("probe").message,
        wrote: root.path().join("file").exists(),
        models: session.summary().spend.into_keys().collect(),
    })
}

#[tokio::test]
async fn the_points_fire_in_order() {
    let trial = trial("", &["fail", "save", "Done."]).await.unwrap();

    let expected = "UserPrompt BeforeRun AgentStart SystemPrompt SessionStart \
        BeforeIteration BeforeModel ProviderWrapper OnError OnRetry ProviderWrapper Price AfterModel TokenUsage \
        prepare BeforeTool AfterTool AfterIteration Checkpoint \
        BeforeIteration BeforeModel ProviderWrapper Price AfterModel TokenUsage AfterIteration Checkpoint \
        Stop AgentComplete Metrics AfterRun";
    assert_eq!(lock(&trial.log.points).join(" "), expected);
    assert_eq!(trial.models, ["script/backup", "script/main"]);
    trial.log.turn_ended.notified().await;
    assert_eq!(*lock(&trial.log.streamed), "Done.");
}

#[test]
fn every_other_spelling_of_a_point_is_known() {
    let spellings = "beforeLLMCall afterLLMCall beforeToolCall afterToolCall onAgentStart onAgentComplete onSubtaskCreate \
        onSubtaskComplete onCheckpoint onError onRetry beforeVerification afterVerification onTokenUsage onMetricsEmit \
        beforeRun afterRun onHandoff onStreamEvent";
    let points: std::collections::HashSet<_> = spellings
        .split(' ')
        .filter_map(PointName::find)
        .map(|it| it.name)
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
