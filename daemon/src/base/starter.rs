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

const CAVEAT: &str = "The starter model manages only small tasks, such as writing one short file. For real work, \
                      run `wstack auth set PROVIDER` with a key, or start Ollama with a larger model.";

pub struct Starter {
    program: PathBuf,
    folder: PathBuf,
    processes: Processes,
    connections: Arc<Connections>,
    /// Whoever holds this has the model. Taking the engine out means that a cancel ends it.
    idle: Arc<tokio::sync::Mutex<Option<Engine>>>,
    unloading: Mutex<Option<AbortOnDropHandle<()>>>,
}

impl Starter {
    pub fn new(
        home: &Home,
        daemon: Option<&Path>,
        processes: Processes,
        connections: Arc<Connections>,
    ) -> Self {
        let name = format!("wstack-local{}", std::env::consts::EXE_SUFFIX);
        Self {
            program: daemon.map_or_else(|| PathBuf::from(&name), |it| it.with_file_name(&name)),
            folder: home.path().join("local-model"),
            processes,
            connections,
            idle: Arc::default(),
            unloading: Mutex::default(),
        }
    }

    pub fn info() -> ModelInfo {
        let mut info = ModelInfo::default();
        (info.id, info.context_tokens) = (STARTER_MODEL.into(), Some(CONTEXT_TOKENS as u64));
        let free = Amount::default();
        info.price = Some(Rates {
            input: free,
            output: free,
            cache_read: None,
            cache_write: None,
        });
        info
    }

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

    /// `None` in a build without it.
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

    async fn load(&self, source: &Source, env: &Environment, stream: Stream<'_>) -> Result<Engine> {
        let mut engine = Engine::start(&self.program, &source.quantised, &self.processes)?;
        if !source.quantised.exists() {
            crate::base::storage::create_directory(&self.folder)?;
            let (weight_bytes, download_bytes) = (source.weight_bytes, source.missing_bytes());
            engine
                .ask(
                    &Order::CheckRoom {
                        folder: self.folder.clone(),
                        weight_bytes,
                        download_bytes,
                    },
                    stream,
                )
                .await?;
            download::fetch(source, env, &self.connections, stream).await?;
            let sha256 = source
                .downloads
                .iter()
                .map(|(name, it)| (name.clone(), it.sha256.clone()))
                .collect();
            let quantise = Order::Quantise {
                source: source.folder.clone(),
                sha256,
                target: source.quantised.clone(),
            };
            engine.ask(&quantise, stream).await?;
        }
        engine
            .ask(
                &Order::Load {
                    file: source.quantised.clone(),
                },
                stream,
            )
            .await?;
        if !source.downloads.is_empty() {
            _ = tokio::fs::remove_dir_all(&source.folder).await;
        }
        Ok(engine)
    }

    fn unload_after(&self, delay: Duration) {
        let idle = self.idle.clone();
        let unload = async move {
            tokio::time::sleep(delay).await;
            idle.try_lock().ok().and_then(|mut it| it.take());
        };
        *lock(&self.unloading) = Some(AbortOnDropHandle::new(tokio::spawn(unload)));
    }
}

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
            (reply.stop_reason, reply.usage) = (stop_reason, usage);
            let has_spoken = |it: &Arc<Message>| matches!(&**it, Message::Assistant { model, .. } if model == STARTER_MODEL);
            reply.warnings.extend(
                (!request.aside && !request.messages.iter().any(has_spoken)).then(|| CAVEAT.into()),
            );
            Ok(reply)
        })
    }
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
    let tools = request.tools.iter();
    Question {
        system: request.system.to_string(),
        tools: tools
            .map(
                |it| json!({ "name": it.name, "description": it.description, "parameters": it.input_schema }),
            )
            .collect(),
        turns: request.messages.iter().filter_map(turn).collect(),
        max_output_tokens: config.model_runtime.max_output_tokens.map(Into::into),
    }
}
