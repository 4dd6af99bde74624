//! `--model local`: a small model that needs no key, in a process that runs only while it is of
//! use.

mod config;
mod download;
mod process;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;
use tokio_util::task::AbortOnDropHandle;
use wstack_api::{BoxFuture, Delta, Environment, Message, Provider, Reply, Request, Stream, lock};
use wstack_core::process::Processes;
use wstack_protocol::starter::{CONTEXT_TOKENS, News, Order, Question, Turn};
use wstack_protocol::{Amount, Error, Home, ModelInfo, Rates, Result, StarterOffer};
use wstack_providers::{Connections, STARTER_MODEL};

use self::config::Source;
pub use self::config::StarterConfig;
use self::process::Engine;
use crate::base::config::Config;
use crate::base::storage;

const CAVEAT: &str = "The starter model manages only small tasks, such as writing one short \
                      file. For real work, run `wstack auth set PROVIDER` with a key, or start \
                      Ollama with a larger model.";

/// The starter model, which all sessions share and use one at a time.
pub struct Starter {
    program: PathBuf,
    folder: PathBuf,
    processes: Processes,
    connections: Arc<Connections>,
    /// The engine, while it is not answering. Whoever holds the lock has the model, and takes the
    /// engine out so that a cancel ends it.
    idle: Arc<tokio::sync::Mutex<Option<Engine>>>,
    unloading: Mutex<Option<AbortOnDropHandle<()>>>,
}

impl Starter {
    /// Creates the handle. The engine's program is looked for beside `daemon`, the daemon's own.
    pub fn new(
        home: &Home,
        daemon: Option<&Path>,
        processes: Processes,
        connections: Arc<Connections>,
    ) -> Self {
        let name = format!("wstack-local{}", std::env::consts::EXE_SUFFIX);
        Self {
            program: daemon.map_or_else(
                || PathBuf::from(&name),
                |daemon| daemon.with_file_name(&name),
            ),
            folder: home.path().join("local-model"),
            processes,
            connections,
            idle: Arc::default(),
            unloading: Mutex::default(),
        }
    }

    /// Returns the model's context size and its price, which is nothing.
    pub fn info() -> ModelInfo {
        let mut info = ModelInfo::default();
        info.id = STARTER_MODEL.into();
        info.context_tokens = Some(CONTEXT_TOKENS as u64);
        let free = Amount::default();
        info.price = Some(Rates {
            input: free,
            output: free,
            cache_read: None,
            cache_write: None,
        });
        info
    }

    /// Returns the model as a provider for a session with this config and environment.
    pub fn provider(
        self: &Arc<Self>,
        config: &Arc<Config>,
        env: &Environment,
    ) -> Arc<dyn Provider> {
        Arc::new(ForSession {
            starter: self.clone(),
            config: config.clone(),
            env: env.clone(),
        })
    }

    /// Returns what using the model would download, or `None` in a build without it.
    pub fn offer(&self, config: &Config, env: &Environment) -> Option<StarterOffer> {
        let source = Source::of(config.section(), &self.folder, env)
            .ok()
            .filter(|_| self.program.is_file())?;
        let download_bytes = if source.quantised.exists() {
            0
        } else {
            source.missing_bytes()
        };
        Some(StarterOffer {
            model: STARTER_MODEL.into(),
            title: source.title,
            download_bytes,
        })
    }

    /// Starts an engine with the model loaded, after downloading and quantising it if need be.
    async fn load(&self, source: &Source, env: &Environment, stream: Stream<'_>) -> Result<Engine> {
        let mut engine = Engine::start(&self.program, &source.quantised, &self.processes)?;
        if !source.quantised.exists() {
            storage::create_directory(&self.folder)?;
            let check_room = Order::CheckRoom {
                folder: self.folder.clone(),
                weight_bytes: source.weight_bytes,
                download_bytes: source.missing_bytes(),
            };
            engine.ask(&check_room, stream).await?;
            download::fetch(source, env, &self.connections, stream).await?;
            let sha256 = source
                .downloads
                .iter()
                .map(|(name, file)| (name.clone(), file.sha256.clone()))
                .collect();
            let quantise = Order::Quantise {
                source: source.folder.clone(),
                sha256,
                target: source.quantised.clone(),
            };
            engine.ask(&quantise, stream).await?;
        }
        let file = source.quantised.clone();
        engine.ask(&Order::Load { file }, stream).await?;
        if !source.downloads.is_empty() {
            _ = tokio::fs::remove_dir_all(&source.folder).await;
        }
        Ok(engine)
    }

    fn unload_after(&self, delay: Duration) {
        let idle = self.idle.clone();
        let unload = async move {
            tokio::time::sleep(delay).await;
            if let Ok(mut engine) = idle.try_lock() {
                *engine = None;
            }
        };
        *lock(&self.unloading) = Some(AbortOnDropHandle::new(tokio::spawn(unload)));
    }
}

/// The starter model, as one session's provider.
struct ForSession {
    starter: Arc<Starter>,
    config: Arc<Config>,
    env: Environment,
}

impl Provider for ForSession {
    fn complete<'a>(
        &'a self,
        request: &'a Request,
        stream: Stream<'a>,
    ) -> BoxFuture<'a, Result<Reply>> {
        Box::pin(async move {
            let Self {
                starter,
                config,
                env,
            } = self;
            let mut idle = match starter.idle.try_lock() {
                Ok(idle) => idle,
                Err(_) => {
                    stream(Delta::Progress {
                        doing: "Waiting for another session to finish with the model",
                        percent: 0,
                    });
                    starter.idle.lock().await
                }
            };
            let source = Source::of(config.section(), &starter.folder, env)?;
            let mut loaded = idle.take();
            if let Some(engine) = &mut loaded
                && !engine.serves(&source.quantised).await
            {
                loaded = None;
            }
            let mut engine = match loaded {
                Some(engine) => engine,
                None => starter.load(&source, env, stream).await?,
            };
            let answer = engine
                .ask(&Order::Answer(question(request, config)), stream)
                .await;
            *idle = Some(engine);
            drop(idle);
            starter.unload_after(Duration::from_secs(
                config.section::<StarterConfig>().idle_seconds.into(),
            ));

            let News::Answered {
                content,
                stop_reason,
                usage,
            } = answer?
            else {
                return Err(Error::failed("the starter model gave no answer"));
            };
            let mut reply = Reply::new(request, content);
            reply.stop_reason = stop_reason;
            reply.usage = usage;
            if !request.aside && !has_spoken(request) {
                reply.warnings.push(CAVEAT.into());
            }
            Ok(reply)
        })
    }
}

/// Returns whether the starter model has answered in this conversation before.
fn has_spoken(request: &Request) -> bool {
    request.messages.iter().any(|message| match &**message {
        Message::Assistant { model, .. } => model == STARTER_MODEL,
        _ => false,
    })
}

fn question(request: &Request, config: &Config) -> Question {
    let turn = |message: &Arc<Message>| match &**message {
        Message::User { text, .. } => Some(Turn::User(text.clone())),
        Message::Assistant { content, .. } => Some(Turn::Assistant(content.clone())),
        Message::ToolResult {
            content, is_error, ..
        } => Some(Turn::Result {
            text: content.clone(),
            is_error: *is_error,
        }),
        _ => None,
    };
    let tools = request.tools.iter().map(|tool| {
        json!({
            "name": tool.name,
            "description": tool.description,
            "parameters": tool.input_schema,
        })
    });
    Question {
        system: request.system.to_string(),
        tools: tools.collect(),
        turns: request.messages.iter().filter_map(turn).collect(),
        max_output_tokens: config.model_runtime.max_output_tokens.map(Into::into),
    }
}
