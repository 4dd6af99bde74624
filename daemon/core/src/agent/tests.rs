//! The agent as another program sees it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;
use wstack_api::protocol::{AgentMode, Amount, Memory, MemoryScope, ModelInfo, Outcome, Section};
use wstack_api::*;

use crate::compaction::{Compaction, Compactor, Crowding};
use crate::models::ModelsRegistry;
use crate::prompt::{Briefing, SystemPromptBuilder};
use crate::retry::{ErrorHandler, Failure, Remedy, RetryPolicy};
use crate::*;

/// Answers as the last message says, and keeps the requests.
#[derive(Default)]
struct Obedient(Mutex<Vec<Request>>);

impl Provider for Obedient {
    fn complete<'a>(
        &'a self,
        request: &'a Request,
        stream: Stream<'a>,
    ) -> BoxFuture<'a, Result<Reply>> {
        lock(&self.0).push(request.clone());
        Box::pin(async move {
            let call = || Block::ToolCall(ToolCall::new("", "missing", json!({})));
            match request.messages.last().map(|message| &**message) {
                Some(Message::User { text, .. }) if text == "fail" => Err(Error::failed("as told")),
                Some(Message::User { text, .. }) if text == "hang" => std::future::pending().await,
                Some(Message::User { text, .. }) if text == "call" => {
                    Ok(Reply::new(request, vec![call(), call(), call()]))
                }
                _ => {
                    for _ in 0..1000 {
                        stream(Delta::Text("a"));
                    }
                    let mut reply = Reply::new(
                        request,
                        vec![Block::Text {
                            text: "Done.".into(),
                        }],
                    );
                    reply.usage.output_tokens = 1_000_000;
                    Ok(reply)
                }
            }
        })
    }
}

impl Obedient {
    fn last(&self) -> Request {
        lock(&self.0).last().cloned().unwrap()
    }
}

async fn agent(change: impl FnOnce(AgentBuilder) -> AgentBuilder) -> (Agent, Arc<Obedient>) {
    let model = Arc::new(Obedient::default());
    let builder = Agent::builder(env!("CARGO_MANIFEST_DIR")).model("test/model", model.clone());
    (change(builder).build().await.unwrap(), model)
}

/// One replacement for every part that has no state.
struct Own;

impl SystemPromptBuilder for Own {
    fn sections(&self, _: &Briefing, _: &Context) -> Result<Vec<Section>> {
        Ok(vec![Section {
            name: "own".into(),
            text: "Be brief.".into(),
        }])
    }
}

impl SecretScrubber for Own {
    fn scrub(&self, text: &str, _: &[(&str, &str)]) -> Option<String> {
        Some(text.replace("codename", "[REDACTED:own]"))
    }
}

impl ErrorHandler for Own {
    fn remedy(&self, _: &Failure<'_>) -> Remedy {
        Remedy::Retry
    }
}

impl RetryPolicy for Own {
    fn delay(&self, failure: &Failure<'_>) -> Result<Duration> {
        if failure.attempt < 3 {
            Ok(Duration::ZERO)
        } else {
            Err(Error::failed("enough"))
        }
    }
}

impl TokenCounter for Own {
    fn message(&self, _: &Message) -> u64 {
        10
    }

    fn preamble(&self, _: &Request) -> u64 {
        5
    }
}

impl ModelsRegistry for Own {
    fn find(&self, _: &str) -> Option<ModelInfo> {
        serde_json::from_value(json!({ "inputTokens": 100, "price": { "input": 0, "output": 2 } }))
            .ok()
    }
}

#[tokio::test]
async fn the_prompt_scrubber_counter_and_registry_can_be_replaced() {
    let own = Arc::new(Own);
    let (agent, model) = agent(|builder| {
        builder
            .system_prompt_builder(own.clone())
            .secret_scrubber(own.clone())
            .token_counter(own.clone())
            .models_registry(own)
    })
    .await;

    assert_eq!(
        agent.run("the codename").await.unwrap().spend.cost_usd,
        Some(2.0)
    );

    assert_eq!(
        (&*model.last().system, &*model.last().messages[0]),
        ("Be brief.", &Message::user("the [REDACTED:own]"))
    );
    assert!(
        agent
            .run("/context")
            .await
            .unwrap()
            .answer
            .starts_with("About 25 of 100 tokens")
    );
}

#[tokio::test]
async fn the_error_handler_and_retry_policy_can_be_replaced() {
    let (agent, model) = agent(|builder| {
        builder
            .error_handler(Arc::new(Own))
            .retry_policy(Arc::new(Own))
    })
    .await;

    assert_eq!(
        agent.run("fail").await.unwrap().error.unwrap().message,
        "enough"
    );

    assert_eq!(lock(&model.0).len(), 3);
}

#[tokio::test]
async fn the_stores_can_be_replaced_and_a_conversation_resumed_from_one() {
    let mut memory = Memory::default();
    memory.text = "Tabs here.".into();
    let mut mode = AgentMode::default();
    mode.id = "terse".into();
    mode.prompt = "Few words.".into();
    let memories = Arc::new(Mutex::new(std::collections::HashMap::from([(
        MemoryScope::User,
        vec![memory],
    )])));
    let modes = Arc::new(Mutex::new(vec![mode]));
    let journal = Arc::new(Mutex::new(Vec::new()));
    let (first, model) = agent(|builder| {
        builder
            .memory_store(memories)
            .mode_store(modes.clone())
            .session_store(journal.clone())
    })
    .await;
    first.set_mode("terse").unwrap();
    first.run("one").await.unwrap();
    assert!(
        model
            .last()
            .system
            .ends_with("- Tabs here.\n\nYou are in terse mode. Few words.")
    );

    let config = Arc::new(Mutex::new(Config::default()));
    let past = lock(&journal).clone();
    let (second, model) = agent(|builder| {
        builder
            .resume(past)
            .mode_store(modes)
            .config_store(config.clone())
            .token_counter(Arc::new(Own))
            .models_registry(Arc::new(Own))
    })
    .await;
    second.run("two").await.unwrap();
    assert_eq!(*model.last().messages[0], Message::user("one"));
    lock(&config).caps.per_day = Some(Amount(2.0));
    assert_eq!(second.run("three").await.unwrap().outcome, Outcome::Stopped);
}

struct CutAt(usize);

impl Compactor for CutAt {
    fn compact<'a>(&'a self, _: &'a Crowding, _: &'a Context) -> BoxFuture<'a, Result<Compaction>> {
        Box::pin(async {
            Ok(Compaction {
                summary: Some(("Short.".into(), self.0)),
                ..Compaction::default()
            })
        })
    }
}

#[tokio::test]
async fn wherever_a_compactor_cuts_a_call_stays_with_its_result() {
    // Each turn adds a prompt, three calls in one reply, their results and an answer.
    let kept_by_cut = [12, 11, 11, 11, 11, 7, 6, 5, 5, 5, 5, 1, 0, 0];
    for (cut, kept) in kept_by_cut.into_iter().enumerate() {
        let (agent, model) = agent(|builder| builder.compactor(Arc::new(CutAt(cut)))).await;
        for prompt in ["call", "call", "/compact", "next"] {
            assert_eq!(agent.run(prompt).await.unwrap().outcome, Outcome::Completed);
        }

        let mut unanswered = Vec::new();
        for message in &model.last().messages {
            match &**message {
                Message::ToolResult { call_id, .. } => {
                    assert_eq!(unanswered.pop().as_ref(), Some(call_id))
                }
                Message::Assistant { content, .. } if unanswered.is_empty() => unanswered.extend(
                    content
                        .iter()
                        .rev()
                        .filter_map(Block::as_call)
                        .map(|call| call.id.clone()),
                ),
                _ => assert_eq!(unanswered, [""; 0]),
            }
        }
        assert_eq!(
            model.last().messages.len(),
            kept + 1 + usize::from(cut > 0),
            "cut at {cut}"
        );
    }
}

#[tokio::test]
async fn listeners_miss_nothing_and_cannot_break_the_turn() {
    let (agent, _) = agent(|builder| builder).await;
    let deltas = Arc::new(Mutex::new(String::new()));
    let _failing = agent.events().listen(|_| Err(Error::failed("on purpose")));
    let _panicking = agent.events().listen(|event| {
        if event.seq == Some(3) {
            panic!("on purpose")
        } else {
            Ok(())
        }
    });
    let seen = deltas.clone();
    let _counting = agent.events().listen(move |event| {
        if let EventKind::TextDelta { text, .. } = &event.kind {
            lock(&seen).push_str(text);
        }
        Ok(())
    });

    assert_eq!(agent.run("go").await.unwrap().answer, "Done.");

    assert_eq!(lock(&deltas).len(), 1000);
}

#[tokio::test]
async fn a_cancelled_turn_cleans_up_in_reverse_order_and_a_dropped_one_does_no_harm() {
    let (agent, _) = agent(|builder| builder).await;
    let control = Control::default();
    let log = Arc::new(Mutex::new(Vec::new()));
    let [_, withdrawn, _, _] = [1, 2, 3, 4].map(|number| {
        let log = log.clone();
        control.on_end(async move {
            lock(&log).push(number);
            assert_ne!(number, 3, "on purpose");
        })
    });
    withdrawn.withdraw();
    let handle = control.clone();
    let _cancelling = agent.events().listen(move |event| {
        matches!(event.kind, EventKind::PromptFrozen { .. }).then(|| handle.cancel());
        Ok(())
    });

    assert_eq!(
        agent.run_with("hang", control).await.unwrap().outcome,
        Outcome::Cancelled
    );
    assert_eq!(*lock(&log), [4, 3, 1]);

    let control = Control::default();
    let (cleaned, cleaning) = tokio::sync::oneshot::channel();
    control.on_end(async { _ = cleaned.send(()) });
    assert!(
        tokio::time::timeout(Duration::from_millis(50), agent.run_with("hang", control))
            .await
            .is_err()
    );
    cleaning.await.unwrap();
    assert_eq!(agent.run("go").await.unwrap().answer, "Done.");
}

enum Layer {
    Renames,
    PanicsFirst,
    FailsLast,
}

impl Middleware<Request, Reply> for Layer {
    fn handle<'a>(
        &'a self,
        mut request: Request,
        next: Next<'a, Request, Reply>,
    ) -> BoxFuture<'a, Result<Reply>> {
        Box::pin(async move {
            request.model += "+";
            match self {
                Self::Renames => next.run(request).await,
                Self::PanicsFirst => panic!("on purpose"),
                Self::FailsLast => next.run(request).await.and(Err(Error::failed("too late"))),
            }
        })
    }
}

#[tokio::test]
async fn the_error_boundary_skips_a_broken_layer_without_repeating_or_hiding_the_work() {
    let layers = || {
        Pipeline::default()
            .with("a", Layer::Renames)
            .with("b", Layer::PanicsFirst)
            .with("c", Layer::FailsLast)
    };
    let (lenient, model) =
        agent(|builder| builder.middleware(layers().on_error(|_, _| Boundary::Skip))).await;
    assert_eq!(lenient.run("go").await.unwrap().answer, "Done.");
    assert_eq!(
        lenient.run("fail").await.unwrap().error.unwrap().message,
        "as told"
    );
    assert_eq!(
        lock(&model.0)
            .iter()
            .map(|request| &*request.model)
            .collect::<Vec<_>>(),
        ["test/model++"; 2]
    );

    let judge = |name: &str, _: &Error| {
        if name == "c" {
            Boundary::Propagate
        } else {
            Boundary::Skip
        }
    };
    let (strict, _) = agent(|builder| builder.middleware(layers().on_error(judge))).await;
    assert_eq!(
        strict.run("go").await.unwrap().error.unwrap().message,
        "too late"
    );
}
